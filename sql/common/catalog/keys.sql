--
-- A key, and the columns, sequences and views that are tied to it
--
-- A migration asks these often, so they are in PL/pgSQL, which plans a query only once.
--

CREATE OR REPLACE FUNCTION idgen_internal.columns_tied_to(source_table oid, source_column name)
RETURNS TABLE (rel oid, attname name)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN QUERY
    WITH source AS (
        SELECT a.attnum, a.attlen < 8 AS narrow
        FROM pg_attribute a
        WHERE a.attrelid = source_table
          AND a.attname = source_column
    )
    SELECT child.inhrelid, source_column
    FROM pg_inherits child
    WHERE child.inhparent = source_table

    UNION ALL
    -- An inherited column can be widened only through its parent.
    SELECT parent.inhparent, source_column
    FROM source
    JOIN pg_inherits parent ON parent.inhrelid = source_table
    WHERE source.narrow

    UNION ALL
    -- pg_constraint has no index on the referenced table, but pg_depend has.
    SELECT referring.attrelid, referring.attname
    FROM pg_depend d
    JOIN pg_constraint k ON k.oid = d.objid
    JOIN pg_attribute referring
        ON referring.attrelid = k.conrelid
       AND referring.attnum = k.conkey[array_position(k.confkey, d.refobjsubid::smallint)]
    WHERE d.refclassid = 'pg_class'::regclass
      AND d.refobjid = source_table
      AND d.refobjsubid = (SELECT source.attnum FROM source)
      AND d.classid = 'pg_constraint'::regclass
      AND k.confrelid = source_table;
END
$$;
COMMENT ON FUNCTION idgen_internal.columns_tied_to IS
    'the columns that must follow a column, because they inherit it or refer to it';

CREATE OR REPLACE FUNCTION idgen_internal.migration_columns(key_table regclass, key_column name)
RETURNS TABLE (
    rel regclass,
    attnum smallint,
    attname name,
    label text,         -- schema.table.column, quoted
    is_key boolean,     -- the key itself, or its copy in a partition or child
    narrow boolean,     -- must be widened
    inherited boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE reached (rel, attname) AS (
        SELECT key_table::oid, key_column
        UNION
        SELECT tied.rel, tied.attname
        FROM reached r
        JOIN pg_attribute a ON a.attrelid = r.rel AND a.attname = r.attname
        CROSS JOIN idgen_internal.columns_tied_to(a.attrelid, a.attname) tied
    )
    SELECT r.rel::regclass,
           a.attnum,
           a.attname,
           format('%s.%I', r.rel::regclass, a.attname),
           a.attname = key_column AND r.rel IN (SELECT idgen_internal.partition_tree(key_table)),
           a.attlen < 8,
           a.attinhcount > 0
    FROM reached r
    JOIN pg_attribute a ON a.attrelid = r.rel AND a.attname = r.attname;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_columns IS
    'a key and the columns that will hold its values';

CREATE OR REPLACE FUNCTION idgen_internal.id_columns(rel regclass) RETURNS name[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT a.attname
        FROM pg_attrdef e
        JOIN pg_attribute a ON a.attrelid = e.adrelid AND a.attnum = e.adnum
        WHERE e.adrelid = rel
          AND pg_get_expr(e.adbin, e.adrelid) = idgen_internal.next_function()::text
        ORDER BY a.attnum)
$$;
COMMENT ON FUNCTION idgen_internal.id_columns IS 'a table''s columns with DEFAULT idgen_next()';

CREATE OR REPLACE FUNCTION idgen_internal.linked_by_keys(rel regclass) RETURNS regclass[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH root (rel) AS (
        SELECT linked_by_keys.rel
        UNION
        SELECT coalesce(pg_partition_root(col.rel), col.rel)
        FROM unnest(idgen_internal.id_columns(linked_by_keys.rel)) key_column
        CROSS JOIN idgen_internal.migration_columns(linked_by_keys.rel, key_column) col
    )
    SELECT ARRAY(SELECT DISTINCT idgen_internal.partition_tree(root.rel) FROM root)
$$;
COMMENT ON FUNCTION idgen_internal.linked_by_keys IS
    'a table and those that hold its IDs, with their partitions';

CREATE OR REPLACE FUNCTION idgen_internal.sequences_of(rel regclass, column_name name)
RETURNS TABLE (
    seq regclass,
    tie "char")         -- i: identity; a: OWNED BY; n: named in the default
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    column_number CONSTANT int :=
        (SELECT a.attnum FROM pg_attribute a WHERE (a.attrelid, a.attname) = (rel, column_name));
BEGIN
    RETURN QUERY
    SELECT s.seqrelid::regclass, d.deptype
    FROM pg_depend d
    JOIN pg_sequence s ON s.seqrelid = d.objid
    WHERE (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, rel, column_number)
      AND d.classid = 'pg_class'::regclass

    UNION ALL
    SELECT s.seqrelid::regclass, d.deptype
    FROM pg_attrdef e
    JOIN pg_depend d ON d.objid = e.oid
    JOIN pg_sequence s ON s.seqrelid = d.refobjid
    WHERE (e.adrelid, e.adnum) = (rel, column_number)
      AND d.classid = 'pg_attrdef'::regclass
      AND d.refclassid = 'pg_class'::regclass;
END
$$;
COMMENT ON FUNCTION idgen_internal.sequences_of IS 'the sequences behind a column of one table';

CREATE OR REPLACE FUNCTION idgen_internal.migration_sequences(key_table regclass, key_column name)
RETURNS TABLE (seq regclass, rel regclass, tie "char")
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN QUERY
    SELECT s.seq, member, s.tie
    FROM idgen_internal.partition_tree(key_table) member
    CROSS JOIN idgen_internal.sequences_of(member, key_column) s;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_sequences IS
    'the sequences behind a key, in its table and in all below that';

CREATE OR REPLACE FUNCTION idgen_internal.tables_with_no_partition_for(
    key_table regclass,
    key_column name,
    id bigint)
RETURNS SETOF regclass
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    WITH divided_by_key AS MATERIALIZED (
        SELECT col.rel
        FROM idgen_internal.migration_columns(key_table, key_column) col
        JOIN pg_partitioned_table p ON p.partrelid = col.rel AND p.partattrs[0] = col.attnum
        WHERE NOT col.narrow
          AND p.partnatts = 1
          AND p.partstrat <> 'h'
          AND p.partdefid = 0
          -- A partition that is itself a range of IDs may be meant for other days.
          AND NOT EXISTS (
              SELECT
              FROM pg_partition_ancestors(col.rel) ancestor
              JOIN pg_partitioned_table above ON above.partrelid = ancestor.relid
              JOIN pg_attribute a ON a.attrelid = above.partrelid AND a.attnum = above.partattrs[0]
              WHERE ancestor.relid <> col.rel
                AND above.partstrat <> 'h'
                AND a.attname = col.attname)
    )
    SELECT t.rel
    FROM divided_by_key t
    WHERE NOT idgen_internal.partition_coverage(t.rel) @> id
$$;
COMMENT ON FUNCTION idgen_internal.tables_with_no_partition_for IS
    'the tables that are partitioned by a key or a reference to it, and have no place for an ID';

CREATE OR REPLACE FUNCTION idgen_internal.narrow_among(columns idgen_internal.table_column[])
RETURNS idgen_internal.table_column[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT c
        FROM unnest(columns) c
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (c.rel, c.name)
        WHERE idgen_internal.is_narrow(a.atttypid)
        ORDER BY c.rel, c.name);
END
$$;
COMMENT ON FUNCTION idgen_internal.narrow_among IS 'those of some columns that are narrow';

CREATE OR REPLACE FUNCTION idgen_internal.narrow_tables(columns idgen_internal.table_column[])
RETURNS regclass[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN idgen_internal.tables_of(idgen_internal.narrow_among(columns));
COMMENT ON FUNCTION idgen_internal.narrow_tables IS
    'the tables in which any of these columns is narrow';

CREATE OR REPLACE FUNCTION idgen_internal.with_partitions(columns idgen_internal.table_column[])
RETURNS idgen_internal.table_column[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT (member, c.name)::idgen_internal.table_column AS each_column
        FROM unnest(columns) c
        CROSS JOIN idgen_internal.partition_tree(c.rel) member
        ORDER BY each_column);
END
$$;
COMMENT ON FUNCTION idgen_internal.with_partitions IS
    'some columns, and the same columns in all tables below theirs';

-- A sequence that was restarted or set has not been called since, and pg_sequence_last_value
-- then returns null.
CREATE OR REPLACE FUNCTION idgen_internal.last_drawn(seq regclass)
RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    result bigint;
BEGIN
    IF has_sequence_privilege(seq, 'SELECT') THEN
        EXECUTE format('SELECT last_value - CASE WHEN is_called THEN 0 ELSE $1 END FROM %s', seq)
        INTO result
        USING (SELECT s.seqincrement FROM pg_sequence s WHERE s.seqrelid = seq);
    END IF;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.last_drawn IS
    'the value before a sequence''s next; null if the current role may not read it';
