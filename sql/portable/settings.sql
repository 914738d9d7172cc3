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
-- SQL take them as an argument.
--

CREATE SCHEMA IF NOT EXISTS idgen_portable;
COMMENT ON SCHEMA idgen_portable IS 'what operators need in the portable edition of idgen alone';

CREATE OR REPLACE FUNCTION idgen_portable.version() RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN '@VERSION@';
COMMENT ON FUNCTION idgen_portable.version() IS 'the version of the portable edition';

CREATE OR REPLACE FUNCTION idgen_internal.store_settings(settings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION idgen_internal.settings() RETURNS jsonb '
                   'LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN %L::jsonb', settings);
END
$$;
COMMENT ON FUNCTION idgen_internal.store_settings(jsonb) IS 'replaces the settings';

SELECT idgen_internal.store_settings('{"worker_id": 0, "sequence_bits": 12, "max_clock_wait_ms": 10, "used": {}}')
WHERE pg_catalog.to_regprocedure('idgen_internal.settings()') IS NULL;
COMMENT ON FUNCTION idgen_internal.settings() IS 'the generator''s settings';

CREATE OR REPLACE FUNCTION idgen_internal.max_lead_ms(settings jsonb) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN coalesce((settings -> 'max_clock_lead_ms')::bigint, 5000);
COMMENT ON FUNCTION idgen_internal.max_lead_ms IS 'how far IDs may run ahead of the clock';

CREATE OR REPLACE FUNCTION idgen_internal.start_mask(settings jsonb) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN (1 << ((settings -> 'sequence_bits')::int - 1)) - 1;
COMMENT ON FUNCTION idgen_internal.start_mask IS 'the lower half of the sequence numbers, in which a millisecond starts';
