--
-- Who may use what.  This comes last in each edition's script.
--

-- Default privileges apply to idgen's objects as to any others, and REVOKE ... FROM
-- PUBLIC leaves them.  So take back all that they could give on the internal objects,
-- but for the right to read, without which a backup role could not run pg_dump.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH schemas AS (SELECT * FROM pg_namespace WHERE nspname IN ('idgen_internal', 'idgen_portable')),
        objects (name, owner, acl, kept) AS (
            SELECT 'SCHEMA ' || oid::regnamespace, nspowner, nspacl, 'USAGE' FROM schemas
            UNION ALL
            SELECT CASE relkind WHEN 'S' THEN 'SEQUENCE ' ELSE 'TABLE ' END || oid::regclass, relowner, relacl, 'SELECT'
            FROM pg_class WHERE relnamespace IN (SELECT oid FROM schemas)
            UNION ALL
            SELECT 'ROUTINE ' || oid::regprocedure, proowner, coalesce(proacl, acldefault('f', proowner)), NULL
            FROM pg_proc WHERE pronamespace IN (SELECT oid FROM schemas) AND (prosecdef OR pronamespace::regnamespace::text = 'idgen_portable')
        )
        SELECT format('REVOKE %s ON %s FROM %s CASCADE', privilege_type, name, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM objects, aclexplode(acl) WHERE grantee <> owner AND privilege_type IS DISTINCT FROM kept
        UNION ALL
        -- Operators are granted these by name, so only the roles of default privileges lose them.
        SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', name, grantee::regrole)
        FROM pg_default_acl, aclexplode(defaclacl),
             LATERAL (VALUES ('f', 'FUNCTION @extschema@.idgen_accept_clock()'),
                             ('f', 'FUNCTION @extschema@.idgen_read_status()')) guarded (kind, name)
        WHERE defaclobjtype = kind::"char" AND grantee NOT IN (0, defaclrole)
          AND defaclnamespace IN (0, '@extschema@'::regnamespace)
          AND defaclrole = (SELECT proowner FROM pg_proc WHERE oid = '@extschema@.idgen_accept_clock()'::regprocedure)
        UNION ALL
        -- These run with their caller's rights, on behalf of the public routines.
        SELECT format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', oid::regprocedure)
        FROM pg_proc WHERE pronamespace = 'idgen_internal'::regnamespace AND NOT prosecdef
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

GRANT USAGE ON SCHEMA idgen_internal TO PUBLIC;

-- The planner's rewrites, idgen_between and saved migration plans call these as their caller.
GRANT EXECUTE ON ROUTINE
    @extschema@.idgen_timestamp(bigint), @extschema@.idgen_bound(timestamptz),
    @extschema@.idgen_parts(bigint, int), @extschema@.idgen_make(timestamptz, int, int, int),
    @extschema@.idgen_migration_recheck(regclass, name, text), @extschema@.idgen_migration_compare(),
    @extschema@.idgen_migration_record(regclass, name),
    @extschema@.idgen_migration_lock(regclass, name), @extschema@.idgen_migration_run_as(regrole, regnamespace, text, text)
TO PUBLIC;

GRANT EXECUTE ON FUNCTION @extschema@.idgen_read_status() TO pg_monitor;
GRANT SELECT ON @extschema@.idgen_status TO pg_monitor;

-- This allows nothing on a view.  Without it, GRANT ... ON ALL TABLES would fail for a plain role.
GRANT REFERENCES ON @extschema@.idgen_status TO PUBLIC;

-- Any role that owns a database must be able to dump and restore it.
GRANT SELECT, UPDATE ON SEQUENCE idgen_internal.@EXTENSION@_epoch_ms_must_match_the_dump TO PUBLIC;
GRANT SELECT ON SEQUENCE idgen_internal.idgen_reserved_worker_id, idgen_internal.high_water_mark TO PUBLIC;
GRANT UPDATE ON SEQUENCE idgen_internal.idgen_reserved_worker_id, idgen_internal.high_water_mark TO pg_database_owner;
GRANT SELECT ON SEQUENCE idgen_internal.latest_accepted_position, idgen_internal.earlier_accepted_position TO PUBLIC;

-- A privilege to write a whole table or view would also allow locking it against everybody.
GRANT SELECT ON @extschema@.idgen_partitioning, idgen_internal.policy_triggers, idgen_internal.own_runs,
                @extschema@.idgen_migrations, idgen_internal.copies, idgen_internal.successor_views,
                idgen_internal.progress, idgen_internal.own_progress TO PUBLIC;
GRANT INSERT (copy) ON idgen_internal.new_progress TO PUBLIC;
GRANT INSERT (is_wanted) ON idgen_internal.progress_cleanup TO PUBLIC;
GRANT UPDATE (stage, done_pages, total_pages, file, mark, steps, replays, differences)
    ON idgen_internal.own_progress TO PUBLIC;
GRANT INSERT (policy_id, table_id) ON idgen_internal.new_runs TO PUBLIC;
GRANT UPDATE (last_run, last_error, kept, remedies, was_canceled) ON idgen_internal.own_runs TO PUBLIC;
GRANT SELECT ON idgen_internal.maintenance_runs TO pg_monitor;
GRANT SELECT ON @extschema@.idgen_consumers, idgen_internal.consumed_tables TO PUBLIC;
