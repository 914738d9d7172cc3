--
-- IDs and their ranges, for idgen's own routines
--

CREATE OR REPLACE FUNCTION idgen_internal.next_id() RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL UNSAFE
RETURN @extschema@.idgen_next();
COMMENT ON FUNCTION idgen_internal.next_id IS 'calls idgen_next, whatever its schema is now named';

CREATE OR REPLACE FUNCTION idgen_internal.next_function() RETURNS regprocedure
LANGUAGE sql STABLE PARALLEL SAFE
RETURN '@extschema@.idgen_next()'::regprocedure;
COMMENT ON FUNCTION idgen_internal.next_function IS 'the function idgen_next';

CREATE OR REPLACE FUNCTION idgen_internal.public_name(name name) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%s.%I', pronamespace::regnamespace, name) FROM pg_proc WHERE oid = idgen_internal.next_function()
$$;
COMMENT ON FUNCTION idgen_internal.public_name IS 'the qualified name of a public object, for statements that users are to run';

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
    SELECT idgen_internal.time_of(@MAX_BIGINT@) + interval '1 millisecond'
$$;
COMMENT ON FUNCTION idgen_internal.end_of_ids IS 'the first millisecond that no ID can carry';

-- One day of IDs, which no sequence counts up to: 360 trillion, or 350 billion short ones.
CREATE OR REPLACE FUNCTION idgen_internal.serial_key_limit() RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 24 * 60 * 60 * 1000 * @IDS_PER_MS@::bigint;
COMMENT ON FUNCTION idgen_internal.serial_key_limit IS 'the value below which a key is taken for an old serial key';

CREATE OR REPLACE FUNCTION idgen_internal.range_condition(key_column name, ids int8range) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws(' AND ', CASE WHEN ids = '(,)' THEN 'true' END,
                              quote_ident(key_column) || ' >= ' || quote_literal(lower(ids)) || '::bigint',
                              quote_ident(key_column) || ' < ' || quote_literal(upper(ids)) || '::bigint')
$$;
COMMENT ON FUNCTION idgen_internal.range_condition IS 'SQL for "the column is in this range", which can use an index';
