--
-- A policy, a step and a run of maintenance, as rows
--

DO $$
BEGIN
    IF to_regtype('idgen_internal.policy') IS NOT NULL THEN
        RETURN;
    END IF;

    CREATE TYPE idgen_internal.policy AS (
        parent oid,
        trigger_name name,

        -- What the owner set
        step interval,
        ahead interval,
        retain interval,
        time_zone text,
        detach boolean,
        partition_schema name,

        is_confirmed boolean,  -- the trigger agrees with its seal
        is_enabled boolean,

        -- What maintenance has seen, as observe.sql and age.sql explain; null without a seal
        known int8multirange,
        strangers int8multirange,
        epoch timestamptz,
        id_bits int,
        checked_at timestamptz,
        uncounted tstzmultirange,
        serial_until timestamptz,
        sequence_values bigint[],
        sequence_moved_at timestamptz,
        referrers text[],
        referrer_lost_at timestamptz,

        retired jsonb);  -- the highest IDs that were removed; see readers.sql
    COMMENT ON TYPE idgen_internal.policy IS 'the partitioning policy of a table, with its seal';

    -- The kinds 'keep' and 'fail' only report.  With an error_code, they make the run fail.
    CREATE TYPE idgen_internal.step AS (
        kind text,
        parent oid,
        partition oid,
        ids int8range,
        schema oid,            -- where a partition goes
        label text,            -- the end of a new partition's name
        fence int8multirange,  -- the IDs that the default partition is proven to lie within
        note text,             -- what is kept or has failed
        remedy text,           -- the statement or the hint that resolves it
        error_code text);
    COMMENT ON TYPE idgen_internal.step IS
        'one transaction of maintenance, or the reason why there is none';

    CREATE TYPE idgen_internal.maintenance_phase AS ENUM (
        'tidy', 'create', 'repair', 'validate', 'retire', 'care', 'record');
    COMMENT ON TYPE idgen_internal.maintenance_phase IS 'the parts of a run, in their order';

    CREATE TYPE idgen_internal.maintenance_task AS (
        parent oid,
        phase idgen_internal.maintenance_phase);
    COMMENT ON TYPE idgen_internal.maintenance_task IS 'one phase of one table';

    CREATE TYPE idgen_internal.maintenance_job AS (
        -- For run_steps
        is_done boolean,
        report text,
        pause interval,

        -- The caller's arguments
        lock_wait interval,
        retry_for interval,
        trust_clock boolean,

        tasks idgen_internal.maintenance_task[],
        tasks_done int,
        steps idgen_internal.step[],  -- what is left of the last task's plan
        reports idgen_internal.step[]);
    COMMENT ON TYPE idgen_internal.maintenance_job IS 'a run of maintenance, and how far it is';
END
$$;

CREATE OR REPLACE FUNCTION idgen_internal.new_step(
    kind text,
    parent oid,
    partition oid DEFAULT NULL,
    ids int8range DEFAULT NULL,
    schema oid DEFAULT NULL,
    label text DEFAULT NULL,
    fence int8multirange DEFAULT NULL,
    note text DEFAULT NULL,
    remedy text DEFAULT NULL,
    error_code text DEFAULT NULL)
RETURNS idgen_internal.step
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CAST((kind, parent, partition, ids, schema, label, fence, note, remedy, error_code)
            AS idgen_internal.step);
COMMENT ON FUNCTION idgen_internal.new_step IS 'a step from its named fields';

CREATE OR REPLACE FUNCTION idgen_internal.keep(
    s idgen_internal.step,
    reason text,
    remedy text,
    error_code text DEFAULT NULL)
RETURNS idgen_internal.step
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT idgen_internal.new_step(
        'keep', s.parent, s.partition, s.ids,
        note => format('partition %s is kept, because %s', s.partition::regclass, reason),
        remedy => remedy,
        error_code => error_code)
$$;
COMMENT ON FUNCTION idgen_internal.keep IS 'the report that takes the place of a step';

CREATE OR REPLACE FUNCTION idgen_internal.sqlstate_of(condition text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN CASE condition
    WHEN 'foreign_key_violation' THEN '23503'
    WHEN 'insufficient_privilege' THEN '42501'
    WHEN 'lock_not_available' THEN '55P03'
    WHEN 'object_not_in_prerequisite_state' THEN '55000'
    WHEN 'query_canceled' THEN '57014'
    WHEN 'undefined_function' THEN '42883'
    WHEN 'undefined_table' THEN '42P01'
END;
COMMENT ON FUNCTION idgen_internal.sqlstate_of IS 'the code of an error that reports use';

-- What comes back from as_owner is of the owner's choosing, so only its words are taken.
CREATE OR REPLACE FUNCTION idgen_internal.outcome(s idgen_internal.step, result text)
RETURNS idgen_internal.step
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    returned CONSTANT idgen_internal.step := result::idgen_internal.step;
BEGIN
    IF returned.kind IS DISTINCT FROM 'keep' THEN
        RETURN NULL;
    END IF;
    RETURN idgen_internal.new_step(
        'keep', s.parent, s.partition, s.ids,
        note => returned.note,
        remedy => returned.remedy,
        error_code => substring(returned.error_code FROM '^[1-9A-Z][0-9A-Z]{4}$'));
END
$$;
COMMENT ON FUNCTION idgen_internal.outcome IS
    'the report that a step returned when it ran as the owner, or null';

CREATE OR REPLACE FUNCTION idgen_internal.failure(
    s idgen_internal.step,
    error_code text,
    message text,
    detail text,
    hint text)
RETURNS idgen_internal.step
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF error_code IN (idgen_internal.sqlstate_of('undefined_function'),
                      idgen_internal.sqlstate_of('undefined_table'))
    THEN
        hint := 'Only pg_catalog is on the search_path.  Give a function that needs more its '
                'own, with ALTER FUNCTION ... SET search_path.';
    END IF;
    RETURN idgen_internal.new_step(
        'fail', s.parent, s.partition, s.ids,
        label => s.kind,
        note => concat(message, '. ' || rtrim(nullif(detail, ''), '.')),
        remedy => nullif(hint, ''),
        error_code => error_code);
END
$$;
COMMENT ON FUNCTION idgen_internal.failure IS
    'the report of a step that ended in an error; its label is the kind of that step';
