-- Upgrades a shared registry to format 2 while its generators run.  Run it as
-- the registry's owner or a superuser; running it again does no harm.
--
--     psql -f idgen-registry-upgrade.sql DATABASE

\set ON_ERROR_STOP on
BEGIN;
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL client_min_messages = warning;

-- Generators queue behind our locks, so give up soon; the script can be rerun.
SET LOCAL lock_timeout = '3s';

DO $$
BEGIN
    IF to_regclass('idgen_registry.workers') IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = 'this database has no registry to upgrade',
            HINT = 'Connect to the registry''s database, or create a registry with idgen-registry.sql.';
    ELSIF EXISTS (SELECT FROM pg_extension WHERE extname = 'idgen_registry') THEN
        RAISE wrong_object_type USING
            MESSAGE = 'this is a server''s embedded registry, which the server upgrades itself';
    ELSIF idgen_registry.format_version() > 2 THEN
        RAISE feature_not_supported USING MESSAGE = 'this registry is newer than this script';
    END IF;

    -- The calls run with their owner's rights, so new ones need the same owner.
    PERFORM set_config('role', pg_get_userbyid(relowner), true)
    FROM pg_class WHERE oid = 'idgen_registry.workers'::regclass;
END
$$;

\ir registry/from_format_1.sql
\ir registry/routines.sql
COMMIT;
