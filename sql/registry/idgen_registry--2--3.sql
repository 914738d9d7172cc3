\ir routines.sql
\ir embedded.sql
\ir privileges.sql
