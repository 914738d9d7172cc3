--
-- What differs between the two kinds of ID, as src/extension/kind.h has it
--
-- The generator counts in the 64-bit layout.  A short ID stands for a value of the counter in
-- datacenter 0 that is a multiple of the step; src/core/short_id.h shows the bits.  The planner
-- inlines the conversions, which leave a 64-bit ID as it is.
--

-- A value that is too large for a short ID has the last millisecond, so that decoding never fails.
-- The planner would not inline least() and greatest() into a strict function.
CREATE OR REPLACE FUNCTION idgen_internal.ms_of(id bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
\if :IS_SHORT
RETURN int8larger(int8smaller(id >> @TIME_SHIFT@, @MAX_MS@), -@MAX_MS@ - 1);
\else
RETURN id >> @TIME_SHIFT@;
\endif
COMMENT ON FUNCTION idgen_internal.ms_of IS 'the time of an ID, in milliseconds from the epoch';

CREATE OR REPLACE FUNCTION idgen_internal.first_id_in(ms numeric)
RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN ms > @MAX_MS@ THEN @MAX_BIGINT@
    WHEN ms < -@MAX_MS@ THEN @MIN_BIGINT@
    ELSE ms::bigint << @TIME_SHIFT@
END;
COMMENT ON FUNCTION idgen_internal.first_id_in IS
    'the lowest ID of a whole millisecond from the epoch, or the end of bigint if it has none';

CREATE OR REPLACE FUNCTION idgen_internal.id_of(value bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
\if :IS_SHORT
RETURN (value >> @COUNTER_SHIFT@ << @TIME_SHIFT@)
       | ((value >> @DROPPED_BITS@) & (@IDS_PER_MS@ - 1)::bigint);
\else
RETURN value;
\endif
COMMENT ON FUNCTION idgen_internal.id_of IS 'the ID for a value of the counter that has one';

CREATE OR REPLACE FUNCTION idgen_internal.first_id_from(value bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
\if :IS_SHORT
RETURN (value >> @COUNTER_SHIFT@ << @TIME_SHIFT@)
       + least(((value & ((1 << @COUNTER_SHIFT@) - 1)) + @COUNTER_STEP@ - 1) >> @DROPPED_BITS@,
               @IDS_PER_MS@);
\else
RETURN value;
\endif
COMMENT ON FUNCTION idgen_internal.first_id_from IS
    'the lowest ID that this value of the counter, or a higher one, can give';

CREATE OR REPLACE FUNCTION idgen_internal.counter_value_of(id bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
\if :IS_SHORT
RETURN CASE
    WHEN id >> @TIME_SHIFT@ > @MAX_MS@ THEN @MAX_BIGINT@
    WHEN id >> @TIME_SHIFT@ < -@MAX_MS@ THEN @MIN_BIGINT@
    ELSE (id >> @TIME_SHIFT@ << @COUNTER_SHIFT@) | ((id & (@IDS_PER_MS@ - 1)) << @DROPPED_BITS@)
END;
\else
RETURN id;
\endif
COMMENT ON FUNCTION idgen_internal.counter_value_of IS
    'the value of the counter that an ID stands for, or the end of bigint if it is out of range';
