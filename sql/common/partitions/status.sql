--
-- The record of each table's last maintenance, and the view idgen_partitioning
--
-- No decision rests on the record, so losing it is safe.  It is unlogged so that a publication
-- FOR ALL TABLES leaves it out: it describes this server alone.
--

CREATE UNLOGGED TABLE IF NOT EXISTS idgen_internal.maintenance_runs (
    policy_id oid,
    table_id oid,
    last_run timestamptz,
    last_error text,
    kept text[],
    remedies text[],
    was_canceled boolean,
    PRIMARY KEY (policy_id, table_id)
);
COMMENT ON TABLE idgen_internal.maintenance_runs IS
    'the last maintenance of each table that has a partitioning policy';

CREATE OR REPLACE VIEW idgen_internal.own_runs WITH (security_barrier) AS
SELECT r.*
FROM idgen_internal.maintenance_runs r
WHERE EXISTS (
    SELECT
    FROM idgen_internal.policy_triggers t
    WHERE (t.policy_id, t.parent::oid) = (r.policy_id, r.table_id)
      AND pg_has_role(t.owner, 'USAGE'))
WITH CHECK OPTION;
COMMENT ON VIEW idgen_internal.own_runs IS
    'the rows of maintenance_runs that the current role may write';

-- With INSERT and UPDATE on one view, ON CONFLICT would reach the rows that it hides.
CREATE OR REPLACE VIEW idgen_internal.new_runs AS
SELECT r.policy_id, r.table_id
FROM idgen_internal.own_runs r;
COMMENT ON VIEW idgen_internal.new_runs IS 'adds a row to own_runs';

CREATE OR REPLACE FUNCTION idgen_internal.record_run(rel regclass, reports idgen_internal.step[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    policy CONSTANT oid := (
        SELECT min(t.policy_id)
        FROM idgen_internal.policy_triggers t
        WHERE t.parent = rel
          AND pg_has_role(t.owner, 'USAGE'));
BEGIN
    IF policy IS NULL THEN
        RETURN;
    END IF;
    INSERT INTO idgen_internal.new_runs VALUES (policy, rel) ON CONFLICT DO NOTHING;

    UPDATE idgen_internal.own_runs run
    SET (last_run, last_error, kept, remedies, was_canceled) = (
        SELECT clock_timestamp(),
               string_agg(r.note, E'\n') FILTER (WHERE r.error_code IS NOT NULL),
               array_agg(r.note) FILTER (WHERE r.kind = 'keep'),
               array_agg(r.remedy) FILTER (WHERE r.kind = 'keep'),
               bool_or(r.error_code = idgen_internal.sqlstate_of('query_canceled'))
        FROM unnest(reports) r
        WHERE r.parent = rel)
    WHERE (run.policy_id, run.table_id) = (policy, rel::oid);
END
$$;
COMMENT ON FUNCTION idgen_internal.record_run IS
    'records the end of a table''s maintenance, with those reports that are its own';

CREATE OR REPLACE FUNCTION idgen_internal.last_run(rel regclass)
RETURNS idgen_internal.maintenance_runs
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    policy CONSTANT oid :=
        (SELECT min(t.policy_id) FROM idgen_internal.policy_triggers t WHERE t.parent = rel);
    run idgen_internal.maintenance_runs;
BEGIN
    IF pg_is_in_recovery() THEN
        RETURN run;  -- a standby cannot read an unlogged table
    ELSIF has_table_privilege('idgen_internal.maintenance_runs', 'SELECT') THEN
        SELECT r.*
        INTO run
        FROM idgen_internal.maintenance_runs r
        WHERE (r.policy_id, r.table_id) = (policy, rel::oid);
    ELSE
        SELECT r.*
        INTO run
        FROM idgen_internal.own_runs r
        WHERE (r.policy_id, r.table_id) = (policy, rel::oid);
    END IF;
    RETURN run;
END
$$;
COMMENT ON FUNCTION idgen_internal.last_run IS 'what is on record for a table; nulls if nothing is';

CREATE OR REPLACE FUNCTION idgen_internal.partition_headroom(parent regclass)
RETURNS interval
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(
        (SELECT least(idgen_internal.end_time(ids), idgen_internal.end_of_ids()) - now()
         FROM unnest(idgen_internal.partition_coverage(parent)) ids
         WHERE ids @> idgen_internal.first_id_at(date_trunc('milliseconds', now()))),
        '0')
$$;
COMMENT ON FUNCTION idgen_internal.partition_headroom IS
    'the time until a new ID has no partition but the default one';

-- To count is to run the owner's code, so a role with other rights gets an estimate.
CREATE OR REPLACE FUNCTION idgen_internal.rows_in_default(parent regclass)
RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = off
SET lock_timeout = '100ms'
AS $$
DECLARE
    source CONSTANT regclass := idgen_internal.partition_default(parent);
    result bigint;
BEGIN
    IF source IS NOT NULL THEN
        PERFORM idgen_internal.check_trusted(source);
        EXECUTE format('SELECT count(*) FROM %s', source) INTO result;
    END IF;
    RETURN result;
EXCEPTION WHEN insufficient_privilege OR lock_not_available THEN
    RETURN (
        SELECT sum(pg_stat_get_live_tuples(member))::bigint
        FROM idgen_internal.partition_tree(source) member);
END
$$;
COMMENT ON FUNCTION idgen_internal.rows_in_default IS
    'the number of rows in the default partition; null without one';

CREATE OR REPLACE FUNCTION idgen_internal.policy_status(
    parent regclass,
    OUT step interval,
    OUT ahead interval,
    OUT retain interval,
    OUT time_zone text,
    OUT detach boolean,
    OUT headroom interval,
    OUT default_rows bigint,
    OUT last_run timestamptz,
    OUT last_error text,
    OUT partition_schema name,
    OUT kept text[],
    OUT remedies text[])
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT p.step, p.ahead, p.retain, p.time_zone, p.detach, p.partition_schema
    INTO step, ahead, retain, time_zone, detach, partition_schema
    FROM idgen_internal.policy_of(policy_status.parent) p;

    SELECT r.last_run, r.last_error, r.kept, r.remedies
    INTO last_run, last_error, kept, remedies
    FROM idgen_internal.last_run(parent) r;

    headroom := idgen_internal.partition_headroom(parent);
    default_rows := idgen_internal.rows_in_default(parent);
EXCEPTION WHEN data_exception OR syntax_error_or_access_rule_violation THEN
    -- A trigger that was written by hand, or a table just dropped, must not hide the others.
    last_error := SQLERRM;
END
$$;
COMMENT ON FUNCTION idgen_internal.policy_status IS 'one row of the view idgen_partitioning';

CREATE OR REPLACE VIEW @extschema@.idgen_partitioning AS
SELECT t.parent, s.*
FROM (SELECT DISTINCT p.parent, p.owner FROM idgen_internal.policy_triggers p) t
CROSS JOIN idgen_internal.policy_status(t.parent) s
WHERE (pg_has_role(t.owner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE'))
  AND NOT idgen_internal.is_citus_copy(t.parent);
COMMENT ON VIEW @extschema@.idgen_partitioning IS
    'each partitioning policy, and how well its table is kept';
