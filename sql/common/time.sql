--
-- Times and widths as IDs, for tools that partition by an integer
--

CREATE OR REPLACE FUNCTION @extschema@.idgen_span(width interval) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids_per_ms constant numeric := @IDS_PER_MS@;
    ms constant numeric := extract(epoch FROM width) * 1000;
BEGIN
    IF abs(ms) >= @MAX_MS@ + 1 THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('interval "%s" is out of range for a width in IDs', width),
            DETAIL = 'The IDs cover a little over 25451 days.';
    ELSIF extract(year FROM width) <> 0 OR extract(month FROM width) <> 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('interval "%s" has no fixed width', width),
            DETAIL = 'Months and years vary in length.',
            HINT = 'Give the width in days, such as ''30 days''.';
    ELSIF ms <> trunc(ms) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('interval "%s" is not a whole number of milliseconds', width);
    END IF;
    RETURN ms * ids_per_ms;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_span(interval) IS 'the difference between two IDs made that far apart; a day is 24 hours';

CREATE OR REPLACE FUNCTION @extschema@.idgen_now() RETURNS bigint
LANGUAGE sql STABLE PARALLEL SAFE
RETURN @extschema@.idgen_bound(pg_catalog.now());
COMMENT ON FUNCTION @extschema@.idgen_now() IS 'the lowest ID whose time is at or after the start of the transaction; reserves nothing';
