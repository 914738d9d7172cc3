--
-- The record of each table's last maintenance
--
-- No unfinished work is kept here, so losing it is safe.  It is unlogged so that a
-- publication FOR ALL TABLES leaves it out: it describes this server alone.
--

CREATE UNLOGGED TABLE IF NOT EXISTS idgen_internal.maintenance_runs (
    policy_id oid,
    table_id oid,
    last_run timestamptz,
    last_error text,
    clock_checked_at timestamptz,  -- see clock.sql for these three
    clock_jumped_from timestamptz,
    clock_jumped_to timestamptz,
    PRIMARY KEY (policy_id, table_id)
);
COMMENT ON TABLE idgen_internal.maintenance_runs IS 'the last maintenance of each table that has a partitioning policy';

CREATE OR REPLACE VIEW idgen_internal.own_runs WITH (security_barrier) AS
SELECT * FROM idgen_internal.maintenance_runs r
WHERE EXISTS (SELECT FROM idgen_internal.policy_triggers t
              WHERE t.policy_id = r.policy_id AND t.parent::pg_catalog.oid = r.table_id AND pg_catalog.pg_has_role(t.owner, 'USAGE'::text))
WITH CHECK OPTION;
COMMENT ON VIEW idgen_internal.own_runs IS 'the rows of maintenance_runs that the current role may write';
GRANT SELECT, INSERT, UPDATE ON idgen_internal.own_runs TO PUBLIC;
GRANT SELECT ON idgen_internal.maintenance_runs TO pg_monitor;

CREATE OR REPLACE FUNCTION idgen_internal.run_of(rel regclass) RETURNS idgen_internal.maintenance_runs
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    policy CONSTANT oid := (SELECT min(policy_id) FROM idgen_internal.policy_triggers WHERE parent = rel);
    run idgen_internal.maintenance_runs;
BEGIN
    IF pg_is_in_recovery() THEN
        NULL;  -- a standby cannot read an unlogged table
    ELSIF has_table_privilege('idgen_internal.maintenance_runs', 'SELECT') THEN
        SELECT * INTO run FROM idgen_internal.maintenance_runs WHERE (policy_id, table_id) = (policy, rel::oid);
    ELSE
        SELECT * INTO run FROM idgen_internal.own_runs WHERE (policy_id, table_id) = (policy, rel::oid);
    END IF;
    RETURN run;
END
$$;
COMMENT ON FUNCTION idgen_internal.run_of IS 'what is on record for a table; nulls if nothing is';

CREATE OR REPLACE FUNCTION idgen_internal.run_record(rel regclass, errors jsonb[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO idgen_internal.own_runs (policy_id, table_id, last_run, last_error)
    SELECT policy_id, parent, clock_timestamp(),
           (SELECT string_agg(e ->> 'message', E'\n') FROM unnest(errors) e WHERE (e ->> 'table_id')::oid = rel)
    FROM idgen_internal.policy_triggers WHERE parent = rel AND pg_has_role(owner, 'USAGE')
    ON CONFLICT (policy_id, table_id) DO UPDATE SET last_run = excluded.last_run, last_error = excluded.last_error;
END
$$;
COMMENT ON FUNCTION idgen_internal.run_record IS 'records the end of a table''s maintenance, with those errors that are its own';

CREATE OR REPLACE FUNCTION idgen_internal.clock_record(rel regclass, checked_at timestamptz, jumped_from timestamptz,
                                                       jumped_to timestamptz)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO idgen_internal.own_runs (policy_id, table_id, clock_checked_at, clock_jumped_from, clock_jumped_to)
    SELECT policy_id, parent, checked_at, jumped_from, jumped_to FROM idgen_internal.policy_triggers WHERE parent = rel
    ON CONFLICT (policy_id, table_id) DO UPDATE
    SET clock_checked_at = checked_at, clock_jumped_from = jumped_from, clock_jumped_to = jumped_to;
END
$$;
COMMENT ON FUNCTION idgen_internal.clock_record IS 'records how far the clock is believed for a table';

CREATE OR REPLACE FUNCTION idgen_internal.runs_forget_dropped() RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM idgen_internal.maintenance_runs WHERE ctid IN (
        SELECT ctid FROM idgen_internal.maintenance_runs
        WHERE (policy_id, table_id) NOT IN (SELECT policy_id, parent::oid FROM idgen_internal.policy_triggers)
        FOR UPDATE SKIP LOCKED)
$$;
COMMENT ON FUNCTION idgen_internal.runs_forget_dropped IS 'deletes the records of policies that no longer exist';

GRANT EXECUTE ON ROUTINE
    idgen_internal.run_of, idgen_internal.run_record, idgen_internal.clock_record, idgen_internal.runs_forget_dropped
TO PUBLIC;
