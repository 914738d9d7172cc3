--
-- Reading the partitions of a table from the catalogs
--

CREATE OR REPLACE FUNCTION idgen_internal.partition_key(parent regclass)
RETURNS name
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key_column name;
BEGIN
    -- Going by the operator class admits domains over bigint.
    SELECT a.attname
    INTO key_column
    FROM pg_partitioned_table p
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (p.partrelid, p.partattrs[0])
    JOIN pg_opclass o ON o.oid = p.partclass[0]
    WHERE p.partrelid = parent
      AND p.partstrat = 'r'
      AND p.partnatts = 1
      AND o.opcintype = 'bigint'::regtype;

    IF NOT FOUND THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not partitioned by a range of IDs', parent),
            DETAIL = coalesce('Its partition key is ' || pg_get_partkeydef(parent) || '.',
                              'It is not a partitioned table.'),
            HINT = 'Create the table with PARTITION BY RANGE on one bigint column, or convert an '
                   'ordinary table with idgen_partition_table().';
    END IF;
    RETURN key_column;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_key(regclass) IS
    'the column of IDs that a table is partitioned by, or an error';

-- A bound names no column, and without a relation pg_get_expr takes no lock.
CREATE OR REPLACE FUNCTION idgen_internal.partition_bounds(parent regclass)
RETURNS TABLE (partition regclass, ids int8range, is_foreign boolean, is_detaching boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 100
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN QUERY
    SELECT c.oid::regclass,
           int8range(nullif(word[4], 'MINVALUE')::bigint, nullif(word[6], 'MAXVALUE')::bigint),
           c.relkind = 'f',
           i.inhdetachpending
    FROM pg_inherits i
    JOIN pg_class c ON c.oid = i.inhrelid
    CROSS JOIN string_to_array(translate(pg_get_expr(c.relpartbound, 0), '''()', ''), ' ') word
    WHERE i.inhparent = parent
      AND word[3] = 'FROM';  -- FOR VALUES FROM low TO high
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_bounds IS
    'the range of IDs of each partition but the default one';

CREATE OR REPLACE FUNCTION idgen_internal.partition_default(parent regclass)
RETURNS regclass
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT nullif(p.partdefid, 0) FROM pg_partitioned_table p WHERE p.partrelid = parent);
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_default IS 'the default partition of a table, or null';

CREATE OR REPLACE FUNCTION idgen_internal.partition_coverage(parent regclass)
RETURNS int8multirange
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (
        SELECT coalesce(range_agg(b.ids), '{}')
        FROM idgen_internal.partition_bounds(parent) b
        WHERE NOT b.is_detaching);
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_coverage IS
    'the IDs that have a partition other than the default one';

CREATE OR REPLACE FUNCTION idgen_internal.has_foreign_table(partition regclass)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN EXISTS (
        SELECT
        FROM idgen_internal.partition_tree(partition) member
        JOIN pg_class c ON c.oid = member
        WHERE c.relkind = 'f');
END
$$;
COMMENT ON FUNCTION idgen_internal.has_foreign_table IS
    'whether a partition is a foreign table, or has one below it';

CREATE OR REPLACE FUNCTION @extschema@.idgen_partitions(parent regclass)
RETURNS TABLE (
    partition regclass, from_time timestamptz, to_time timestamptz,
    from_id bigint, to_id bigint, is_default boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 100
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.partition_key(parent);
    RETURN QUERY
    SELECT b.partition, idgen_internal.start_time(b.ids), idgen_internal.end_time(b.ids),
           lower(b.ids), upper(b.ids), false
    FROM idgen_internal.partition_bounds(parent) b
    ORDER BY b.ids;

    partition := idgen_internal.partition_default(parent);
    is_default := true;
    IF partition IS NOT NULL THEN
        RETURN NEXT;
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_partitions(regclass) IS
    'each partition of a table, with its bounds as times and as IDs';
