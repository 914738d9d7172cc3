--
-- IDs for rows that are older than their generator
--

-- No generator makes an ID that has all the bits of the mask, whatever the sequence bits.  The
-- other bits below the time number the rows of one millisecond.  Not strict: a null key helps
-- nobody.
CREATE OR REPLACE FUNCTION @extschema@.idgen_backfill_id(ts timestamptz, ordinal bigint, slice int DEFAULT 1, slices int DEFAULT 1)
RETURNS bigint
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids_per_ms constant int := @BACKFILLS_PER_MS@;
    slice_size int;
BEGIN
    IF num_nulls(ts, ordinal, slice, slices) > 0 THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'cannot make a backfill ID from a null argument',
            HINT = 'Give a row that has no time a stand-in, with coalesce().';
    ELSIF slice NOT BETWEEN 1 AND slices OR slices > ids_per_ms THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('slice %s of %s is out of range', slice, slices),
            DETAIL = format('Slices are numbered from 1, and there can be at most %s.', ids_per_ms);
    END IF;

    slice_size := ids_per_ms / slices;
    IF ordinal NOT BETWEEN 1 AND slice_size THEN
        RAISE numeric_value_out_of_range USING
            MESSAGE = format('ordinal %s is out of range', ordinal),
            DETAIL = format('The rows of one millisecond are numbered from 1 to at most %s.', slice_size),
            HINT = 'Number each millisecond''s rows afresh, and spread a crowded one over its neighbors.';
    END IF;

    RETURN idgen_internal.make_id(ts, 0, 0, @MIN_SEQUENCE_BITS@) + @BACKFILL_MASK@
           + ((slice - 1) * slice_size + ordinal - 1) * @BACKFILL_STEP@;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_backfill_id(timestamptz, bigint, int, int) IS
    'an ID that no generator makes, for the ordinal-th row of the millisecond of ts';
