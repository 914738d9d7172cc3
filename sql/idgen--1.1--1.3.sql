\ir upgrade/1.2-before.sql
\ir upgrade/1.3-before.sql
\ir extension/idgen.sql
\ir upgrade/1.2-after.sql
