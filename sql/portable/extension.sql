\ir edition.sql
\ir ../common/dump.sql

-- IDs can lead the clock, so a restored database needs the mark to start above them.
SELECT pg_catalog.pg_extension_config_dump('idgen_internal.high_water_mark', '');

\ir ../common/remove/extension.sql
