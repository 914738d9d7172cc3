--
-- Privileges
--

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA idgen_registry FROM PUBLIC;

-- Take back what the owner's default privileges gave away.  A role that could
-- write the tables, or put a trigger on one, could make IDs repeat.
DO $$
DECLARE
    name text;
BEGIN
    FOR name IN
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_default_acl, aclexplode(defaclacl), pg_class workers
        WHERE workers.oid = 'idgen_registry.workers'::regclass
          AND defaclrole = workers.relowner AND defaclnamespace = 0 AND grantee <> defaclrole
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA idgen_registry FROM %s CASCADE', name);
        EXECUTE format('REVOKE ALL ON ALL TABLES IN SCHEMA idgen_registry FROM %s CASCADE', name);
        EXECUTE format('REVOKE ALL ON ALL FUNCTIONS IN SCHEMA idgen_registry FROM %s CASCADE', name);
    END LOOP;
END
$$;

GRANT USAGE ON SCHEMA idgen_registry TO pg_monitor;
GRANT SELECT ON idgen_registry.leases, idgen_registry.status TO pg_monitor;

-- Functions in a view run with the reader's rights.  These show nothing secret.
GRANT EXECUTE ON FUNCTION idgen_registry.format_version, idgen_registry.clock_ms, idgen_registry.time_of,
    idgen_registry.lock_space, idgen_registry.last_ms, idgen_registry.taken_until_ms, idgen_registry.detects_failover
TO PUBLIC;
