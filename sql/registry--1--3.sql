-- Upgrades a shared registry of any earlier format while its generators run.  Run
-- it as the registry's owner or a superuser; running it again does no harm.
--
--     psql -f idgen-registry-upgrade.sql DATABASE
--
-- It calls none of the registry's routines.  Their owner can rewrite them, and
-- could so run code in a superuser's session.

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
    ELSIF substring(pg_get_function_sqlbody('idgen_registry.format_version'::regproc) FROM '[0-9]+')::int > 3 THEN
        RAISE feature_not_supported USING MESSAGE = 'this registry is newer than this script';
    ELSIF EXISTS (SELECT FROM pg_proc p JOIN pg_class c ON c.relnamespace = p.pronamespace
                  WHERE c.oid = 'idgen_registry.workers'::regclass AND p.proowner <> c.relowner) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema idgen_registry holds a function that does not belong to the registry''s owner',
            HINT = 'The registry might call it. Find it with \df+ idgen_registry.*, and drop it.';
    END IF;

    -- The calls run with their owner's rights, so new ones need the same owner.
    PERFORM set_config('role', pg_get_userbyid(relowner), true)
    FROM pg_class WHERE oid = 'idgen_registry.workers'::regclass;
END
$$;

-- In the order in which calls take them.
LOCK TABLE idgen_registry.workers, idgen_registry.settings;

-- Note who may claim, since what follows drops and revokes.  0 stands for PUBLIC.
DO $$
BEGIN
    PERFORM set_config('idgen_registry.generators', ARRAY(
        SELECT grantee FROM pg_proc p, aclexplode(p.proacl)
        WHERE p.oid = 'idgen_registry.claim'::regproc AND grantee <> p.proowner)::text, true);
    PERFORM set_config('idgen_registry.schema_users', ARRAY(
        SELECT grantee FROM pg_namespace n, aclexplode(n.nspacl)
        WHERE n.nspname = 'idgen_registry' AND privilege_type = 'USAGE')::text, true);
END
$$;

\ir registry/from_format_1.sql
\ir registry/routines.sql
\ir registry/privileges.sql

-- Whoever could claim can still claim, renew and release.  That includes a role
-- that had the right from default privileges, since a fleet may be running on it.
DO $$
DECLARE
    generator oid;
    name text;
BEGIN
    FOREACH generator IN ARRAY current_setting('idgen_registry.generators')::oid[] LOOP
        name := CASE generator WHEN 0 THEN 'PUBLIC' ELSE generator::regrole::text END;
        EXECUTE 'GRANT EXECUTE ON FUNCTION idgen_registry.claim, idgen_registry.renew, idgen_registry.release TO ' || name;
        IF generator = ANY (current_setting('idgen_registry.schema_users')::oid[]) THEN
            EXECUTE 'GRANT USAGE ON SCHEMA idgen_registry TO ' || name;
        END IF;
        IF EXISTS (SELECT FROM pg_default_acl, aclexplode(defaclacl)
                   WHERE defaclrole = to_regrole(quote_ident(current_user)) AND defaclnamespace = 0
                     AND grantee = generator) THEN
            RAISE WARNING '% can still lease worker IDs, perhaps only because of default privileges', name
                USING DETAIL = 'Its other privileges on the registry are revoked.',
                      HINT = format('If no generator logs in as it, run REVOKE ALL ON ALL FUNCTIONS IN SCHEMA idgen_registry FROM %s.', name);
        END IF;
    END LOOP;
END
$$;
COMMIT;
