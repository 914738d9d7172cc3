--
-- Tables partitioned by a range of IDs.  All of this runs with its caller's rights.
--

CREATE OR REPLACE FUNCTION idgen_internal.partition_key(parent regclass) RETURNS name
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key_column name;
BEGIN
    -- Going by the operator class admits domains over bigint.
    SELECT a.attname INTO key_column
    FROM pg_partitioned_table p
    JOIN pg_attribute a ON a.attrelid = p.partrelid AND a.attnum = p.partattrs[0]
    JOIN pg_opclass o ON o.oid = p.partclass[0]
    WHERE p.partrelid = parent AND p.partstrat = 'r' AND p.partnatts = 1 AND o.opcintype = 'bigint'::regtype;

    IF NOT FOUND THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not partitioned by a range of IDs', parent),
            DETAIL = coalesce('Its partition key is ' || pg_get_partkeydef(parent) || '.',
                              'It is not a partitioned table.'),
            HINT = 'Create the table with PARTITION BY RANGE on one bigint column.';
    END IF;
    RETURN key_column;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_key(regclass) IS 'the column of IDs that a table is partitioned by, or an error';

CREATE OR REPLACE FUNCTION idgen_partitions(parent regclass)
RETURNS TABLE (partition regclass, from_time timestamptz, to_time timestamptz,
               from_id bigint, to_id bigint, is_default boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 100 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_internal.partition_key(parent);

    -- A bound names no column, and without a relation pg_get_expr takes no lock.
    FOR partition, from_id, to_id, is_default IN
        SELECT c.oid, substring(bound FROM 'FROM [(]''?(-?[0-9]+)')::bigint,
               substring(bound FROM 'TO [(]''?(-?[0-9]+)')::bigint, bound = 'DEFAULT'
        FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid, pg_get_expr(c.relpartbound, 0) bound
        WHERE i.inhparent = parent
        ORDER BY 4, 2 NULLS FIRST
    LOOP
        from_time := coalesce(@extschema@.idgen_timestamp(from_id), '-infinity');
        to_time := coalesce(@extschema@.idgen_timestamp(to_id), 'infinity');
        IF is_default THEN
            from_time := NULL;
            to_time := NULL;
        ELSIF @extschema@.idgen_bound(to_time) < to_id THEN
            -- A bound inside a millisecond: keep every row's time below to_time.
            to_time := to_time + interval '1 millisecond';
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_partitions(regclass) IS 'each partition of a table, with its bounds as times and as IDs';

-- Returns the to_char pattern that tells one period of this length from the next.
CREATE OR REPLACE FUNCTION idgen_internal.partition_pattern(step interval) RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    months numeric;
    days numeric;
    seconds numeric;
BEGIN
    IF step NOT BETWEEN '1 millisecond' AND '100 years' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('step "%s" is out of range', step),
            DETAIL = 'It must be between 1 millisecond and 100 years.';
    END IF;

    months := 12 * extract(year FROM step) + extract(month FROM step);
    days := extract(day FROM step);
    seconds := extract(epoch FROM step - date_trunc('day', step));
    IF (months <> 0)::int + (days <> 0)::int + (seconds <> 0)::int > 1 OR seconds % 0.001 <> 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('step "%s" is not a whole number of months, of days or of milliseconds', step),
            HINT = 'Use a step such as ''3 months'', ''1 week'' or ''6 hours''.';
    END IF;

    RETURN CASE
        WHEN months % 12 <> 0 THEN 'YYYY_MM'
        WHEN months <> 0 THEN 'YYYY'
        WHEN days <> 0 THEN 'YYYY_MM_DD'
        WHEN seconds % 60 = 0 THEN 'YYYY_MM_DD_HH24MI"z"'
        WHEN seconds % 1 = 0 THEN 'YYYY_MM_DD_HH24MISS"z"'
        ELSE 'YYYY_MM_DD_HH24MISS_MS"z"'
    END;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_pattern(interval) IS 'checks a step, and returns the pattern that names its periods';

-- Periods lie on a grid that depends on the step and the zone alone, so that
-- those of one call line up with those of any other.  The SET clause undoes the
-- set_config.  AT TIME ZONE would read a name such as CET as an abbreviation,
-- whose meaning is up to the session.
CREATE OR REPLACE FUNCTION idgen_internal.partition_periods(step interval, from_time timestamptz, to_time timestamptz, time_zone text)
RETURNS TABLE (label text, ids int8range)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    origin CONSTANT timestamp := '2001-01-01';  -- a Monday
    pattern CONSTANT text := idgen_internal.partition_pattern(step);
    months CONSTANT int := 12 * extract(year FROM step) + extract(month FROM step);
    start timestamp;
    from_id bigint;
    to_id bigint;
BEGIN
    BEGIN
        PERFORM set_config('timezone', time_zone, true);
    EXCEPTION WHEN invalid_parameter_value THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('time zone "%s" not recognized', time_zone),
            HINT = 'Use a name from pg_timezone_names.';
    END;

    IF months <> 0 THEN
        start := origin + step * floor((12 * (extract(year FROM from_time) - extract(year FROM origin))
                                        + extract(month FROM from_time) - 1) / months);
    ELSIF extract(day FROM step) <> 0 THEN
        start := date_bin(step, from_time::timestamp, origin);
    ELSE
        -- Local hours repeat and go missing, so these are counted and named in UTC.
        start := date_bin(step, from_time, origin::timestamptz) AT TIME ZONE INTERVAL '0';
        PERFORM set_config('timezone', 'UTC', true);
    END IF;

    -- Where clocks go back over midnight, a date shows before its day begins.
    IF start::timestamptz > from_time THEN
        start := start - step;
    END IF;

    WHILE start::timestamptz < to_time LOOP
        from_id := @extschema@.idgen_bound(start::timestamptz);
        to_id := nullif(@extschema@.idgen_bound((start + step)::timestamptz), 9223372036854775807);
        label := to_char(start, pattern);
        ids := int8range(from_id, to_id);
        RETURN NEXT;
        start := start + step;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_periods(interval, timestamptz, timestamptz, text) IS 'the periods that cover a span of time';

CREATE OR REPLACE FUNCTION idgen_internal.partition_check_span(step interval, from_time timestamptz, to_time timestamptz) RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    max_steps CONSTANT int := 1000;
    ids_begin CONSTANT timestamptz := @extschema@.idgen_timestamp(0);
    ids_end CONSTANT timestamptz := @extschema@.idgen_timestamp(9223372036854775807) + interval '1 millisecond';
    steps numeric;
BEGIN
    PERFORM idgen_internal.partition_pattern(step);
    IF from_time >= to_time THEN
        RAISE invalid_parameter_value USING MESSAGE = 'from_time must be before to_time';
    END IF;
    IF from_time < ids_begin OR to_time > ids_end THEN
        RAISE SQLSTATE 'ID003' USING
            MESSAGE = 'cannot create partitions: time is out of range',
            DETAIL = format('IDs carry times from %s until %s.', ids_begin, ids_end),
            HINT = 'Give times within that range.';
    END IF;

    steps := ceil(extract(epoch FROM to_time - from_time) / extract(epoch FROM step));
    IF steps > max_steps THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'too many partitions for one call',
            DETAIL = format('The span is %s steps long, and the limit is %s.', steps, max_steps),
            HINT = 'Use a longer step, or cover the span in several transactions.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_check_span(interval, timestamptz, timestamptz) IS 'refuses a span that cannot be partitioned';

-- ATTACH PARTITION would find these too, but only after making all the earlier tables.
CREATE OR REPLACE FUNCTION idgen_internal.partition_check_free(parent regclass, wanted int8range[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    all_wanted CONSTANT int8multirange := int8multirange(VARIADIC wanted);
    existing record;
    stray_id bigint;
BEGIN
    FOR existing IN SELECT * FROM @extschema@.idgen_partitions(parent) LOOP
        IF existing.is_default THEN
            EXECUTE format('SELECT %1$I FROM %2$s WHERE %1$I >= lower($1) AND $1 @> %1$I::bigint LIMIT 1',
                           idgen_internal.partition_key(parent), existing.partition)
            INTO stray_id USING all_wanted;
            IF stray_id IS NOT NULL THEN
                RAISE check_violation USING
                    MESSAGE = format('default partition %s holds rows that belong in a new partition', existing.partition),
                    DETAIL = format('One has the ID %s, from %s.', stray_id, @extschema@.idgen_timestamp(stray_id)),
                    HINT = 'In one transaction, move those rows aside, create the partitions and insert the rows again.';
            END IF;
        ELSIF int8range(existing.from_id, existing.to_id) && all_wanted THEN
            RAISE invalid_object_definition USING
                MESSAGE = format('a new partition would overlap partition %s', existing.partition),
                DETAIL = format('That partition runs from %s to %s.', existing.from_time, existing.to_time),
                HINT = 'Use the step and time zone that it was made with, or fill the rest of the period by hand.';
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_check_free(regclass, int8range[]) IS 'refuses ranges of IDs that are partly taken';

CREATE OR REPLACE FUNCTION idgen_internal.partition_name(parent_name text, label text) RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    max_bytes CONSTANT int := current_setting('max_identifier_length');
    prefix text := parent_name;
    suffix text := '_' || label;
BEGIN
    -- Two names that are cut short may be the same; their digests are not.
    IF octet_length(prefix || suffix) > max_bytes THEN
        suffix := '_' || left(encode(sha256(convert_to(parent_name, getdatabaseencoding())), 'hex'), 8) || suffix;
    END IF;
    WHILE octet_length(prefix || suffix) > max_bytes LOOP
        prefix := left(prefix, -1);
    END LOOP;
    RETURN prefix || suffix;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_name(text, text) IS 'the name of a table''s partition for a period';

-- CREATE TABLE ... PARTITION OF would lock the parent against reads and writes.
CREATE OR REPLACE FUNCTION idgen_internal.partition_add(parent regclass, label text, ids int8range) RETURNS regclass
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    child text;
    storage text;
    owner regrole;
BEGIN
    SELECT format('%s.%I', c.relnamespace::regnamespace, idgen_internal.partition_name(c.relname, label)),
           concat(' USING ' || quote_ident(a.amname), ' TABLESPACE ' || quote_ident(t.spcname)), c.relowner
    INTO child, storage, owner
    FROM pg_class c LEFT JOIN pg_am a ON a.oid = c.relam LEFT JOIN pg_tablespace t ON t.oid = c.reltablespace
    WHERE c.oid = parent;

    EXECUTE format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED'
                   ' INCLUDING STORAGE INCLUDING COMPRESSION)%s', child, parent, storage);
    EXECUTE format('ALTER TABLE %s OWNER TO %s', child, owner);
    EXECUTE format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%L) TO (%s)',
                   parent, child, lower(ids), coalesce(quote_literal(upper(ids)), 'MAXVALUE'));
    RETURN child::regclass;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_add(regclass, text, int8range) IS 'creates and attaches one partition';

CREATE OR REPLACE FUNCTION idgen_create_partitions(parent regclass, step interval, from_time timestamptz, to_time timestamptz,
                                        time_zone text DEFAULT 'UTC')
RETURNS SETOF regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    covered int8multirange;
    labels text[];
    missing int8range[];
BEGIN
    -- Were it strict, a scheduled job could do nothing for months, unnoticed.
    IF num_nulls(parent, step, from_time, to_time, time_zone) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'arguments of idgen_create_partitions must not be null';
    END IF;
    PERFORM idgen_internal.partition_key(parent);
    IF NOT pg_has_role((SELECT relowner FROM pg_class WHERE oid = parent), 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', parent);
    END IF;
    PERFORM idgen_internal.partition_check_span(step, from_time, to_time);

    -- Callers take turns; reads and writes go on.
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', parent);

    SELECT coalesce(range_agg(int8range(p.from_id, p.to_id)), '{}') INTO covered
    FROM @extschema@.idgen_partitions(parent) p
    WHERE NOT p.is_default;

    SELECT array_agg(p.label ORDER BY p.ids), array_agg(p.ids ORDER BY p.ids) INTO labels, missing
    FROM idgen_internal.partition_periods(step, from_time, to_time, time_zone) p
    WHERE NOT covered @> p.ids;

    IF missing IS NOT NULL THEN
        PERFORM idgen_internal.partition_check_free(parent, missing);
        FOR i IN 1 .. cardinality(missing) LOOP
            RETURN NEXT idgen_internal.partition_add(parent, labels[i], missing[i]);
        END LOOP;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_create_partitions(regclass, interval, timestamptz, timestamptz, text) IS 'creates the partitions that are missing between two times, and returns them';

GRANT EXECUTE ON FUNCTION
    idgen_internal.partition_key, idgen_internal.partition_pattern, idgen_internal.partition_periods,
    idgen_internal.partition_check_span, idgen_internal.partition_check_free, idgen_internal.partition_name,
    idgen_internal.partition_add
TO PUBLIC;
