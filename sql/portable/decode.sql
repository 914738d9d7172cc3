--
-- Reading and composing IDs, as src/extension/functions/decode.c does
--
-- The work is done in idgen_internal, where idgen's own routines can call it by name.
--

CREATE OR REPLACE FUNCTION idgen_internal.check_range(name text, value int, low int, high int) RETURNS void
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value NOT BETWEEN low AND high THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s %s is out of range', name, value),
            DETAIL = format('It must be between %s and %s.', low, high);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_range(text, int, int, int) IS 'refuses an argument that is out of range';

CREATE OR REPLACE FUNCTION idgen_internal.kept_bits(sequence_bits int) RETURNS int
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_internal.check_range('sequence_bits', sequence_bits, @MIN_SEQUENCE_BITS@, @MAX_SEQUENCE_BITS@);
    RETURN sequence_bits - @DROPPED_BITS@;
END
$$;
COMMENT ON FUNCTION idgen_internal.kept_bits IS 'checks a number of sequence bits, and returns how many of them an ID has';

-- Exact, since a double holds every count of microseconds below 2^53.  The sum is
-- made without a time zone so that it is immutable, which lets the planner inline it.
CREATE OR REPLACE FUNCTION idgen_internal.time_of(id bigint) RETURNS timestamptz
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN pg_catalog.timezone(interval '0', timestamp 'epoch' + (idgen_internal.ms_of(id) + @EPOCH_MS@::bigint)::float8 * interval '1 ms');
COMMENT ON FUNCTION idgen_internal.time_of IS 'the same as idgen_timestamp';

CREATE OR REPLACE FUNCTION @extschema@.idgen_timestamp(id bigint) RETURNS timestamptz
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN idgen_internal.time_of(id);
COMMENT ON FUNCTION @extschema@.idgen_timestamp(bigint) IS 'the time at which an ID was made';

-- It never fails: past the range of timestamptz lies infinity.  A value that is too large for a
-- short ID is read as another system's 64-bit ID.
CREATE OR REPLACE FUNCTION @extschema@.idgen_timestamp(id bigint, epoch timestamptz) RETURNS timestamptz
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (SELECT CASE WHEN NOT pg_catalog.isfinite(epoch) THEN epoch
                    WHEN epoch > timestamptz '294276-12-31 23:59:59.999999+00' - greatest(age, '0') THEN 'infinity'
                    WHEN epoch < timestamptz '4714-11-24 00:00:00+00 BC' - least(age, '0') THEN '-infinity'
                    ELSE epoch + age END
        FROM (VALUES (CASE WHEN id >> @TIME_SHIFT@ > @MAX_MS@ THEN id >> @COUNTER_SHIFT@
                           ELSE idgen_internal.ms_of(id) END::float8 * interval '1 ms')) v (age));
COMMENT ON FUNCTION @extschema@.idgen_timestamp(bigint, timestamptz) IS 'the time in an ID of a system with another epoch';

CREATE OR REPLACE FUNCTION idgen_internal.ms_since_epoch(ts timestamptz) RETURNS numeric
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN extract(epoch FROM pg_catalog.timezone(interval '0', ts)) * 1000::numeric - @EPOCH_MS@::numeric;
COMMENT ON FUNCTION idgen_internal.ms_since_epoch(timestamptz) IS 'a time in milliseconds from the epoch, with its fraction';

CREATE OR REPLACE FUNCTION idgen_internal.first_id_at(ts timestamptz) RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN idgen_internal.first_id_in(pg_catalog.ceil(idgen_internal.ms_since_epoch(ts)));
COMMENT ON FUNCTION idgen_internal.first_id_at IS 'the same as idgen_bound';

-- Were this a call of its twin, plans would show the twin's name.
CREATE OR REPLACE FUNCTION @extschema@.idgen_bound(ts timestamptz) RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN idgen_internal.first_id_in(pg_catalog.ceil(idgen_internal.ms_since_epoch(ts)));
COMMENT ON FUNCTION @extschema@.idgen_bound(timestamptz) IS 'the lowest ID whose time is at or after ts';

CREATE OR REPLACE FUNCTION idgen_internal.time_range_detail(ts timestamptz) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET datestyle = 'ISO'
RETURN pg_catalog.format('An ID holds a time from %s to %s, not %s.',
                         idgen_internal.time_of(0), idgen_internal.time_of(@MAX_BIGINT@), ts);
COMMENT ON FUNCTION idgen_internal.time_range_detail(timestamptz) IS 'the detail of the error for a time that no ID can hold';

CREATE OR REPLACE FUNCTION idgen_internal.parts_of(id bigint, sequence_bits int,
    OUT created_at timestamptz, OUT datacenter int, OUT worker_id int, OUT sequence int)
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    below_time constant int := id & (@IDS_PER_MS@ - 1);
    kept_bits constant int := idgen_internal.kept_bits(sequence_bits);
BEGIN
    created_at := idgen_internal.time_of(id);
    datacenter := below_time >> @DATACENTER_SHIFT@;
    worker_id := below_time >> kept_bits;
    sequence := id & ((1 << kept_bits) - 1);
END
$$;
COMMENT ON FUNCTION idgen_internal.parts_of IS 'the same as idgen_parts';

CREATE OR REPLACE FUNCTION @extschema@.idgen_parts(id bigint, sequence_bits int,
    OUT created_at timestamptz, OUT datacenter int, OUT worker_id int, OUT sequence int)
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN idgen_internal.parts_of(id, sequence_bits);
COMMENT ON FUNCTION @extschema@.idgen_parts(bigint, int) IS 'the fields of an ID with the given number of sequence bits';

CREATE OR REPLACE FUNCTION idgen_internal.make_id(ts timestamptz, worker_id int, sequence int, sequence_bits int) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ms constant numeric := floor(idgen_internal.ms_since_epoch(ts));
    kept_bits constant int := idgen_internal.kept_bits(sequence_bits);
BEGIN
    PERFORM idgen_internal.check_range('worker_id', worker_id, 0, (@IDS_PER_MS@ - 1) >> kept_bits),
            idgen_internal.check_range('sequence', sequence, 0, (1 << kept_bits) - 1);
    IF ms NOT BETWEEN 0 AND @MAX_MS@ THEN
        RAISE SQLSTATE 'ID003' USING
            MESSAGE = 'cannot make an ID: time is out of range',
            DETAIL = idgen_internal.time_range_detail(ts),
            HINT = 'Give a time within that range.';
    END IF;
    RETURN (ms::bigint << @TIME_SHIFT@) | (worker_id << kept_bits) | sequence;
END
$$;
COMMENT ON FUNCTION idgen_internal.make_id IS 'the same as idgen_make';

CREATE OR REPLACE FUNCTION @extschema@.idgen_make(ts timestamptz, worker_id int, sequence int, sequence_bits int) RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN idgen_internal.make_id(ts, worker_id, sequence, sequence_bits);
COMMENT ON FUNCTION @extschema@.idgen_make(timestamptz, int, int, int) IS
    'the ID with these fields and the given number of sequence bits; reserves nothing';

-- The forms without sequence_bits follow the settings, so are only stable.

CREATE OR REPLACE FUNCTION @extschema@.idgen_parts(id bigint,
    OUT created_at timestamptz, OUT datacenter int, OUT worker_id int, OUT sequence int)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT * INTO created_at, datacenter, worker_id, sequence
    FROM idgen_internal.parts_of(id, (idgen_internal.settings() -> 'sequence_bits')::int);
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_parts(bigint) IS 'the fields of an ID with the configured number of sequence bits';

CREATE OR REPLACE FUNCTION @extschema@.idgen_make(ts timestamptz, worker_id int, sequence int) RETURNS bigint
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN idgen_internal.make_id(ts, worker_id, sequence, (idgen_internal.settings() -> 'sequence_bits')::int);
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_make(timestamptz, int, int) IS
    'the ID with these fields and the configured number of sequence bits; reserves nothing';
