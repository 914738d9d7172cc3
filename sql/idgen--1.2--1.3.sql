\ir upgrade/1.3-unfinished.sql
\ir upgrade/1.3-before.sql
\ir extension/idgen.sql
