--
-- The generator's settings
--
-- idgen_internal.settings() returns them as one JSON object:
--
--   worker_id, sequence_bits   what goes into each ID
--   max_clock_wait_ms          how far the clock may be behind for a call to wait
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

-- The timeline is null where the server hides its write-ahead log.
CREATE OR REPLACE FUNCTION idgen_internal.database_identity() RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    timeline text;
BEGIN
    BEGIN
        timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
    EXCEPTION WHEN OTHERS THEN
        timeline := NULL;
    END;
    RETURN jsonb_build_object(
        'cluster', (pg_control_system()).system_identifier::text,
        'database', (SELECT oid FROM pg_database WHERE datname = current_database()),
        'timeline', timeline);
END
$$;
COMMENT ON FUNCTION idgen_internal.database_identity() IS 'what tells this database from a copy of it';

CREATE OR REPLACE FUNCTION idgen_internal.reservation_error(settings jsonb) RETURNS text
LANGUAGE sql
RETURN CASE WHEN settings -> 'reserved_for'::text IS NULL
            THEN (SELECT pg_catalog.format('This database was restored from a dump of the holder of worker ID %s.', last_value)
                  FROM idgen_internal.idgen_reserved_worker_id WHERE last_value >= 0::bigint)
            WHEN NOT idgen_internal.database_identity() @> (settings -> 'reserved_for'::text)
            THEN pg_catalog.format('Worker ID %s was reserved for another cluster, database or timeline, of which this is a copy.',
                                   settings -> 'worker_id'::text) END;
COMMENT ON FUNCTION idgen_internal.reservation_error(jsonb) IS 'why this database must not use its worker ID, or null';

-- The check reads the control file, which costs more than all the rest of an ID.
-- Calling it immutable makes a session run it once, as it plans the caller.  That
-- is right on a primary, whose identity cannot change while a session lasts.
CREATE OR REPLACE FUNCTION idgen_internal.is_copy(settings jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN idgen_internal.reservation_error(settings) IS NOT NULL;
COMMENT ON FUNCTION idgen_internal.is_copy(jsonb) IS 'whether the worker ID was reserved for another database';
