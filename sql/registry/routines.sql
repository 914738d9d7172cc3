-- Every statement below can run again, so the same text ends each upgrade.

CREATE OR REPLACE FUNCTION idgen_registry.format_version() RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 3;
COMMENT ON FUNCTION idgen_registry.format_version IS 'version of the tables and calls of this registry';

\ir replication.sql
\ir helpers.sql
\ir quarantine.sql
\ir requests.sql
\ir administration.sql
\ir views.sql
