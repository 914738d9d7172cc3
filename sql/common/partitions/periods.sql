--
-- Dividing time into the periods of partitions, and naming them
--

CREATE OR REPLACE FUNCTION idgen_internal.highest_id()
RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 9223372036854775807;
COMMENT ON FUNCTION idgen_internal.highest_id IS
    'the highest bigint, which is also the bound of any time after the last ID';

CREATE OR REPLACE FUNCTION idgen_internal.max_steps()
RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 1000;
COMMENT ON FUNCTION idgen_internal.max_steps IS
    'how many partitions one transaction can create, with a lock table of the default size';

CREATE OR REPLACE FUNCTION idgen_internal.partition_pattern(step interval)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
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
            MESSAGE = format('step "%s" is not a whole number of months, of days or of '
                             'milliseconds', step),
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
COMMENT ON FUNCTION idgen_internal.partition_pattern(interval) IS
    'checks a step, and returns the to_char pattern that tells one period from the next';

-- Periods lie on a grid that depends on the step and the zone alone, so that those of one call
-- line up with those of any other.  The SET clause undoes the set_config.  AT TIME ZONE would
-- read a name such as CET as an abbreviation, whose meaning is up to the session.
CREATE OR REPLACE FUNCTION idgen_internal.partition_periods(
    step interval,
    from_time timestamptz,
    to_time timestamptz,
    time_zone text)
RETURNS TABLE (label text, ids int8range)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET timezone = 'UTC'
AS $$
DECLARE
    origin CONSTANT timestamp := timestamp '2001-01-01';  -- a Monday
    pattern CONSTANT text := idgen_internal.partition_pattern(step);
    months CONSTANT numeric := 12 * extract(year FROM step) + extract(month FROM step);
    months_since_origin numeric;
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
        months_since_origin := 12 * (extract(year FROM from_time) - extract(year FROM origin))
                               + extract(month FROM from_time) - 1;
        start := origin + step * floor(months_since_origin / months);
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
        from_id := idgen_internal.first_id_at(start::timestamptz);
        to_id := idgen_internal.first_id_at((start + step)::timestamptz);
        label := to_char(start, pattern);
        ids := int8range(from_id, nullif(to_id, idgen_internal.highest_id()));
        RETURN NEXT;
        start := start + step;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_periods IS 'the periods that cover a span of time';

CREATE OR REPLACE FUNCTION idgen_internal.partition_check_span(
    step interval,
    from_time timestamptz,
    to_time timestamptz)
RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    ids_begin CONSTANT timestamptz := idgen_internal.time_of(0);
    ids_end CONSTANT timestamptz := idgen_internal.end_of_ids();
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
    IF steps > idgen_internal.max_steps() THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'too many partitions for one call',
            DETAIL = format('The span is %s steps long, and the limit is %s.',
                            steps, idgen_internal.max_steps()),
            HINT = 'Use a longer step, or cover the span in several transactions.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_check_span IS
    'refuses a span that cannot be partitioned';

CREATE OR REPLACE FUNCTION idgen_internal.partition_name(parent_name text, label text)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    max_bytes CONSTANT int := current_setting('max_identifier_length')::int;
    digest_length CONSTANT int := 8;
    prefix text := parent_name;
    suffix text := '_' || label;
    digest text;
BEGIN
    -- Two names that are cut short may be the same; their digests are not.
    IF octet_length(prefix || suffix) > max_bytes THEN
        digest := encode(sha256(convert_to(parent_name, getdatabaseencoding())), 'hex');
        suffix := '_' || left(digest, digest_length) || suffix;
    END IF;
    WHILE octet_length(prefix || suffix) > max_bytes LOOP
        prefix := left(prefix, -1);
    END LOOP;
    RETURN prefix || suffix;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_name(text, text) IS
    'the name of a table''s partition for a period';

CREATE OR REPLACE FUNCTION idgen_internal.period_at(p idgen_internal.policy, at timestamptz)
RETURNS TABLE (label text, ids int8range)
LANGUAGE sql VOLATILE PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM idgen_internal.partition_periods(p.step, at, at + '1 microsecond', p.time_zone)
$$;
COMMENT ON FUNCTION idgen_internal.period_at IS 'the period of a policy that holds a time';

CREATE OR REPLACE FUNCTION idgen_internal.missing_periods(
    p idgen_internal.policy,
    wanted int8range,
    covered int8multirange)
RETURNS TABLE (label text, ids int8range)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT period.label, part
    FROM unnest(multirange(wanted) - covered) gap
    CROSS JOIN idgen_internal.partition_periods(
        p.step, idgen_internal.start_time(gap), idgen_internal.end_time(gap), p.time_zone) period
    JOIN unnest(multirange(period.ids) - covered) part ON part && gap
$$;
COMMENT ON FUNCTION idgen_internal.missing_periods IS
    'the periods that touch a range, less the parts that have a partition';
