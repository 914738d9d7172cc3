--
-- Privileges
--

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA idgen_registry FROM PUBLIC;

GRANT USAGE ON SCHEMA idgen_registry TO pg_monitor;
GRANT SELECT ON idgen_registry.leases, idgen_registry.status TO pg_monitor;

-- Functions in a view run with the reader's rights.  These show nothing secret.
GRANT EXECUTE ON FUNCTION idgen_registry.format_version, idgen_registry.clock_ms, idgen_registry.time_of,
    idgen_registry.lock_space, idgen_registry.last_ms, idgen_registry.taken_until_ms, idgen_registry.detects_failover
TO PUBLIC;

-- After an upgrade, whoever may claim may still renew and release.
DO $$
BEGIN
    PERFORM idgen_registry.allow(a.grantee::regrole)
    FROM pg_proc p, aclexplode(p.proacl) a
    WHERE p.oid = 'idgen_registry.claim'::regproc AND a.grantee <> p.proowner;
    IF current_setting('idgen_registry.open_to_all', true) = 'true' THEN
        GRANT EXECUTE ON FUNCTION idgen_registry.claim, idgen_registry.renew, idgen_registry.release TO PUBLIC;
    END IF;
END
$$;
