--
-- Between times and IDs
--

-- A role that is granted one public function must not need the others.  These two
-- call them with their owner's rights, and compute only from their arguments.
CREATE OR REPLACE FUNCTION idgen_internal.time_of(id bigint) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @extschema@.idgen_timestamp(id);
END
$$;
COMMENT ON FUNCTION idgen_internal.time_of IS 'idgen_timestamp, for any role';

CREATE OR REPLACE FUNCTION idgen_internal.first_id_at(ts timestamptz) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN @extschema@.idgen_bound(ts);
END
$$;
COMMENT ON FUNCTION idgen_internal.first_id_at IS 'idgen_bound, for any role';

CREATE OR REPLACE FUNCTION idgen_internal.start_time(ids int8range) RETURNS timestamptz
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(idgen_internal.time_of(lower(ids)), '-infinity')
$$;
COMMENT ON FUNCTION idgen_internal.start_time IS 'the time of the first ID of a range';

CREATE OR REPLACE FUNCTION idgen_internal.end_time(ids int8range) RETURNS timestamptz
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(idgen_internal.time_of(upper(ids) - 1) + interval '1 millisecond', 'infinity')
$$;
COMMENT ON FUNCTION idgen_internal.end_time IS 'the first millisecond after all IDs of a range';

CREATE OR REPLACE FUNCTION idgen_internal.end_of_ids() RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT idgen_internal.time_of(9223372036854775807) + interval '1 millisecond'
$$;
COMMENT ON FUNCTION idgen_internal.end_of_ids IS 'the first millisecond that no ID can carry';

-- One day of IDs, or about 360 trillion, which no sequence counts up to.
CREATE OR REPLACE FUNCTION idgen_internal.serial_key_limit() RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 362387865600000;
COMMENT ON FUNCTION idgen_internal.serial_key_limit IS 'the value below which a key is taken for an old serial key';

CREATE OR REPLACE FUNCTION idgen_internal.range_condition(key_column name, ids int8range) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws(' AND ', quote_ident(key_column) || ' >= ' || quote_literal(lower(ids)) || '::bigint',
                              quote_ident(key_column) || ' < ' || quote_literal(upper(ids)) || '::bigint')
$$;
COMMENT ON FUNCTION idgen_internal.range_condition IS 'SQL for "the column is in this range", which can use an index';

GRANT EXECUTE ON ROUTINE
    idgen_internal.time_of, idgen_internal.first_id_at, idgen_internal.start_time, idgen_internal.end_time,
    idgen_internal.end_of_ids, idgen_internal.serial_key_limit, idgen_internal.range_condition
TO PUBLIC;
