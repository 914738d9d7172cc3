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

CREATE OR REPLACE FUNCTION idgen_internal.narrow_tables(key_table regclass, key_column name)
RETURNS regclass[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT DISTINCT col.rel
        FROM idgen_internal.migration_columns(key_table, key_column) col
        WHERE col.narrow
        ORDER BY col.rel)
$$;
COMMENT ON FUNCTION idgen_internal.narrow_tables IS
    'the tables that must be widened, with their partitions';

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

CREATE OR REPLACE FUNCTION idgen_internal.migration_sequences(key_table regclass, key_column name)
RETURNS TABLE (
    seq regclass,
    rel regclass,
    tie "char")         -- i: identity; a: OWNED BY; n: named in the default
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN QUERY
    WITH key AS (
        SELECT col.rel, col.attnum
        FROM idgen_internal.migration_columns(key_table, key_column) col
        WHERE col.is_key
    )
    SELECT s.seqrelid::regclass, key.rel, d.deptype
    FROM key
    JOIN pg_depend d ON d.refobjid = key.rel AND d.refobjsubid = key.attnum
    JOIN pg_sequence s ON s.seqrelid = d.objid
    WHERE d.refclassid = 'pg_class'::regclass
      AND d.classid = 'pg_class'::regclass

    UNION ALL
    SELECT s.seqrelid::regclass, key.rel, d.deptype
    FROM key
    JOIN pg_attrdef e ON e.adrelid = key.rel AND e.adnum = key.attnum
    JOIN pg_depend d ON d.objid = e.oid
    JOIN pg_sequence s ON s.seqrelid = d.refobjid
    WHERE d.classid = 'pg_attrdef'::regclass
      AND d.refclassid = 'pg_class'::regclass;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_sequences IS 'the sequences behind a key';

-- A view is deeper than every view that it reads.
CREATE OR REPLACE FUNCTION idgen_internal.migration_readers(key_table regclass, key_column name)
RETURNS TABLE (
    rel regclass,
    depth int,
    narrow boolean)     -- reads a narrow column, through plain views alone
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- This ends the search among views that were redefined to read each other.
    max_depth CONSTANT int := 1000;
BEGIN
    RETURN QUERY
    WITH RECURSIVE reached (rel, attnum, depth, narrow) AS (
        SELECT col.rel::oid, col.attnum, 0, col.narrow
        FROM idgen_internal.migration_columns(key_table, key_column) col
        UNION
        SELECT v.oid, NULL, r.depth + 1, r.narrow AND v.relkind = 'v'
        FROM reached r
        JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = r.rel
        JOIN pg_rewrite w ON d.classid = 'pg_rewrite'::regclass AND w.oid = d.objid
        JOIN pg_class v ON v.oid = w.ev_class
        WHERE w.rulename = '_RETURN'
          AND (r.attnum IS NULL OR r.attnum = d.refobjsubid)
          AND v.oid <> r.rel
          AND r.depth < max_depth
    )
    SELECT r.rel::regclass, r.depth, r.narrow
    FROM reached r
    WHERE r.depth > 0;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_readers IS
    'the views and materialized views that read a key, once for each way in which they do';
