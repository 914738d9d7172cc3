-- Creates a shared registry: who may make IDs on which worker ID, and until when.
--
--     psql -f registry.sql DATABASE
--     SELECT idgen_registry.init(datacenters => '{1}');
--     SELECT idgen_registry.allow('role_of_the_generators');
--
-- It needs PostgreSQL 15 or later and the right to create a schema: no library
-- and no superuser.

\set ON_ERROR_STOP on
BEGIN;

-- Views and SQL functions bind their names now, and must not bind a user's.
SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
BEGIN
    IF to_regnamespace('idgen_registry') IS NOT NULL THEN
        RAISE duplicate_schema USING
            MESSAGE = 'this database already has a schema idgen_registry',
            HINT = 'To upgrade a registry, run idgen-registry-upgrade.sql. A new one needs a database that holds no other, embedded or shared.';
    END IF;
END
$$;

\ir registry/tables.sql
\ir registry/routines.sql
\ir registry/privileges.sql
COMMIT;
