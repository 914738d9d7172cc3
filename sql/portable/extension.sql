\ir edition.sql
\ir ../common/dump.sql
\ir ../common/remove/extension.sql
