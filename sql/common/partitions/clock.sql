--
-- Guarding retention against a clock that is far ahead
--
-- A run of maintenance and a row of the table each show that a moment really came.
-- A long stretch with neither may be a jump of the clock, and then nothing is retired.
-- Once the clock has run for the whole of "retain" since the last such stretch, every
-- row from before it has expired whichever it was, and retention goes on.
--

-- Reads the partitions one by one, to stop early and to pass by the parent's row security.
CREATE OR REPLACE FUNCTION idgen_internal.row_id(parent regclass, min_or_max text, wanted int8range, with_default boolean)
RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key_column CONSTANT name := idgen_internal.partition_key(parent);
    source record;
    id bigint;
    result bigint;
BEGIN
    FOR source IN
        SELECT oid::regclass AS partition, NULL::int8range AS ids, NULL::bigint AS place FROM pg_class
        WHERE oid = idgen_internal.partition_default(parent) AND relkind <> 'f' AND with_default
        UNION ALL
        SELECT partition, ids, coalesce(lower(ids * wanted), 0) * CASE min_or_max WHEN 'min' THEN 1 ELSE -1 END
        FROM idgen_internal.partition_bounds(parent) WHERE ids && wanted AND NOT is_foreign
        ORDER BY place NULLS FIRST
    LOOP
        PERFORM idgen_internal.check_trusted(source.partition);
        EXECUTE format('SELECT %I(%I) FROM %s WHERE %s', min_or_max, key_column, source.partition,
                       idgen_internal.range_condition(key_column, wanted)) INTO id;
        result := CASE min_or_max WHEN 'min' THEN least(result, id) ELSE greatest(result, id) END;
        EXIT WHEN id IS NOT NULL AND source.ids IS NOT NULL;
    END LOOP;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.row_id IS 'the lowest or highest ID that a table has in a range';

CREATE OR REPLACE FUNCTION idgen_internal.row_time(parent regclass, min_or_max text, until timestamptz, after timestamptz DEFAULT NULL,
                                                   with_default boolean DEFAULT true)
RETURNS timestamptz
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    from_id CONSTANT bigint := greatest(idgen_internal.first_id_at(after + interval '1 millisecond'), idgen_internal.serial_key_limit());
    to_id CONSTANT bigint := idgen_internal.first_id_at(until);
BEGIN
    IF from_id >= to_id THEN
        RETURN NULL;
    END IF;
    RETURN idgen_internal.time_of(idgen_internal.as_owner(
        parent, format('idgen_internal.row_id(%L, %L, %L, %L)', parent::oid, min_or_max, int8range(from_id, to_id), with_default))::bigint);
END
$$;
COMMENT ON FUNCTION idgen_internal.row_time IS 'the time of the first or last row between two times, serial keys aside';

-- Whoever declares a policy vouches for the clock, but only up to the newest row that has a
-- partition of its own.  A row that was made after a jump goes to the default partition.
CREATE OR REPLACE FUNCTION idgen_internal.clock_vouched_for(parent regclass) RETURNS timestamptz
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(idgen_internal.row_time(parent, 'max', clock_timestamp(), with_default => false),
                    idgen_internal.row_time(parent, 'min', clock_timestamp()), clock_timestamp())
$$;
COMMENT ON FUNCTION idgen_internal.clock_vouched_for IS 'the time up to which a new policy believes the clock';

-- Without a cutoff nothing expires, but a jump is still noted, for a later policy may have one.
CREATE OR REPLACE FUNCTION idgen_internal.clock_check(parent regclass, cutoff timestamptz,
    OUT checked_at timestamptz, OUT jumped_from timestamptz, OUT jumped_to timestamptz)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    run CONSTANT idgen_internal.maintenance_runs := idgen_internal.run_of(parent);
    present CONSTANT timestamptz := clock_timestamp();
    -- Hourly runs always pass.  Rows alone are weaker evidence, so a lost record allows more.
    longest_silence CONSTANT interval := greatest(
        least((present - cutoff) / 2, CASE WHEN run.clock_checked_at IS NOT NULL OR cutoff IS NULL THEN interval '32 days' END),
        '90 minutes');
    believed timestamptz := run.clock_checked_at;
    next timestamptz;
BEGIN
    checked_at := present;
    IF believed > present AND run.clock_jumped_from IS NOT NULL THEN
        believed := run.clock_jumped_from;  -- the clock was put back, so look at the jump anew
    ELSE
        jumped_from := run.clock_jumped_from;
        jumped_to := run.clock_jumped_to;
    END IF;

    -- A silence that ended before the cutoff no longer matters.
    IF believed IS NULL OR present - believed > longest_silence THEN
        believed := coalesce(greatest(believed, CASE WHEN cutoff IS NOT NULL THEN idgen_internal.row_time(parent, 'max', cutoff) END),
                             idgen_internal.row_time(parent, 'min', present), present);
    END IF;
    WHILE present - believed > longest_silence LOOP
        next := idgen_internal.row_time(parent, 'max', believed + longest_silence, believed);
        IF next IS NULL THEN
            next := coalesce(idgen_internal.row_time(parent, 'min', present, believed), present);
            jumped_from := coalesce(jumped_from, believed);
            jumped_to := next;
        END IF;
        believed := next;
    END LOOP;

    IF jumped_to <= cutoff THEN
        jumped_from := NULL;
        jumped_to := NULL;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.clock_check IS 'the stretch that the clock may have jumped over; nulls if there is none';
