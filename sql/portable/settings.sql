--
-- The generator's settings
--
-- idgen_internal.settings() returns them as one JSON object:
--
--   worker_id, sequence_bits   what goes into each ID
--   max_clock_lead_ms          how far IDs may run ahead of the clock, if not 5 s
--   max_clock_wait_ms          how much further the clock may be behind for a call to wait
--   reserved_for               in a fleet, the database that owns the worker ID
--   used                       each worker ID used before, and until when
--
-- They are the body of an immutable function, and no table's row.  So they cost
-- nothing to read, need no snapshot, and are neither replicated nor truncated.
-- A cached plan is renewed only if its own text calls settings(), so helpers in
-- SQL take them as an argument.  The three numbers that every session needs have
-- functions of their own, which are cheaper to plan, and renew any plan.
--

CREATE SCHEMA IF NOT EXISTS idgen_portable;
COMMENT ON SCHEMA idgen_portable IS
    'what operators need in the portable edition of idgen alone';

CREATE OR REPLACE FUNCTION idgen_portable.version() RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN '@VERSION@';
COMMENT ON FUNCTION idgen_portable.version() IS 'the version of the portable edition';

-- The planner inlines a stable function, which is cheaper than running an immutable one.
CREATE OR REPLACE FUNCTION idgen_internal.store_number(name text, expression text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION %s() RETURNS bigint '
                   'LANGUAGE sql STABLE PARALLEL SAFE RETURN %s', name, expression);
END
$$;
COMMENT ON FUNCTION idgen_internal.store_number IS
    'defines a function that the planner replaces with the value of this expression';

-- A millisecond starts in the lower half of the sequence numbers.  Among short IDs, it also starts
-- below the first value that belongs to backfill.
CREATE OR REPLACE FUNCTION idgen_internal.store_settings(settings jsonb)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sequence_bits CONSTANT int := (settings -> 'sequence_bits')::int;
    sequence_count CONSTANT bigint := 1 << sequence_bits;
    start_limit CONSTANT bigint := least(sequence_count, @IDS_PER_MS@) / 2;
    worker_id CONSTANT text := CASE
        WHEN settings ? 'reserved_for' THEN format('idgen_internal.worker_id(%L)', settings)
        ELSE format('(%L::bigint # (idgen_internal.timeline_bits() & %L::bigint))',
                    settings -> 'worker_id', (1 << idgen_internal.bank_bits(settings)) - 1)
    END;
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION idgen_internal.settings() RETURNS jsonb '
                   'LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN %L::jsonb', settings);
    PERFORM idgen_internal.store_number(
        'idgen_internal.worker_bits', format('%s << %s', worker_id, sequence_bits));
    PERFORM idgen_internal.store_number(
        'idgen_internal.worker_mask',
        format('%L::bigint', (1 << @COUNTER_SHIFT@) - sequence_count));
    PERFORM idgen_internal.store_number(
        'idgen_internal.start_mask', format('%L::bigint', start_limit - @COUNTER_STEP@));
END
$$;
COMMENT ON FUNCTION idgen_internal.store_settings(jsonb) IS 'replaces the settings';

DO $$
BEGIN
    IF pg_catalog.to_regprocedure('idgen_internal.settings()') IS NULL THEN
        PERFORM idgen_internal.store_settings(
            '{"worker_id": 0, "sequence_bits": 12, "max_clock_wait_ms": 10, "used": {}}');
    ELSIF pg_catalog.to_regprocedure('idgen_internal.worker_bits()') IS NULL THEN
        PERFORM idgen_internal.store_settings(idgen_internal.settings());
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.settings() IS 'the generator''s settings';
COMMENT ON FUNCTION idgen_internal.worker_bits() IS
    'the worker ID in its place in the counter, or null in a copy of a fleet''s database';
COMMENT ON FUNCTION idgen_internal.worker_mask() IS
    'the bits of the counter that hold the worker ID';
COMMENT ON FUNCTION idgen_internal.start_mask() IS
    'the bits of the counter that are random at the start of a millisecond';

CREATE OR REPLACE FUNCTION idgen_internal.max_lead_ms(settings jsonb)
RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN coalesce((settings -> 'max_clock_lead_ms')::bigint, 5000);
COMMENT ON FUNCTION idgen_internal.max_lead_ms IS 'how far IDs may run ahead of the clock';
