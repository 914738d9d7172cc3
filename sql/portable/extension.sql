\ir edition.sql
\ir ../common/dump.sql
