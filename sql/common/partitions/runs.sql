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

-- With INSERT and UPDATE on one view, ON CONFLICT would reach the rows that it hides.
CREATE OR REPLACE VIEW idgen_internal.new_runs AS SELECT policy_id, table_id FROM idgen_internal.own_runs;
COMMENT ON VIEW idgen_internal.new_runs IS 'adds a row to own_runs';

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
    INSERT INTO idgen_internal.new_runs SELECT policy_id, parent FROM idgen_internal.policy_triggers
    WHERE parent = rel AND pg_has_role(owner, 'USAGE') ON CONFLICT DO NOTHING;
    UPDATE idgen_internal.own_runs
    SET last_run = clock_timestamp(),
        last_error = (SELECT string_agg(e ->> 'message', E'\n') FROM unnest(errors) e WHERE (e ->> 'table_id')::oid = rel)
    WHERE table_id = rel;
END
$$;
COMMENT ON FUNCTION idgen_internal.run_record IS 'records the end of a table''s maintenance, with those errors that are its own';

CREATE OR REPLACE FUNCTION idgen_internal.clock_record(rel regclass, checked_at timestamptz, jumped_from timestamptz,
                                                       jumped_to timestamptz)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO idgen_internal.new_runs SELECT policy_id, parent FROM idgen_internal.policy_triggers
    WHERE parent = rel AND pg_has_role(owner, 'USAGE') ON CONFLICT DO NOTHING;
    UPDATE idgen_internal.own_runs SET clock_checked_at = checked_at, clock_jumped_from = jumped_from, clock_jumped_to = jumped_to
    WHERE table_id = rel;
END
$$;
COMMENT ON FUNCTION idgen_internal.clock_record IS 'records how far the clock is believed for a table';

