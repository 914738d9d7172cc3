--
-- Moving a key to idgen_next(): what the move touches
--

CREATE OR REPLACE FUNCTION idgen_internal.migration_columns(key_table regclass, key_column name)
RETURNS TABLE (
    rel regclass, attnum smallint, attname name,
    label text,         -- schema.table.column, quoted
    is_key boolean,     -- the key itself, or its copy in a partition or child
    narrow boolean,     -- must be widened
    inherited boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE family (rel) AS (
        SELECT key_table::oid
        UNION
        SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = rel
    ), visited (rel, attname) AS (
        SELECT key_table::oid, key_column
        UNION
        SELECT next.*
        FROM visited r JOIN pg_attribute a ON (a.attrelid, a.attname) = (r.rel, r.attname), LATERAL (
            SELECT inhrelid, a.attname FROM pg_inherits WHERE inhparent = r.rel
            UNION ALL
            -- An inherited column can be widened only through its parent.
            SELECT inhparent, a.attname FROM pg_inherits WHERE inhrelid = r.rel AND a.attlen < 8
            UNION ALL
            SELECT f.attrelid, f.attname
            FROM pg_depend d
                 JOIN pg_constraint c ON (d.classid, d.objid) = (c.tableoid, c.oid) AND c.confrelid = r.rel
                 JOIN pg_attribute f
                     ON (f.attrelid, f.attnum) = (c.conrelid, c.conkey[array_position(c.confkey, a.attnum)])
            WHERE (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, r.rel, a.attnum)
        ) next
    )
    SELECT r.rel, a.attnum, a.attname, format('%s.%I', r.rel::regclass, a.attname),
           a.attname = key_column AND r.rel IN (TABLE family), a.attlen < 8, a.attinhcount > 0
    FROM visited r JOIN pg_attribute a ON (a.attrelid, a.attname) = (r.rel, r.attname)
$$;
COMMENT ON FUNCTION idgen_internal.migration_columns IS 'a key and the columns that will hold its values';

CREATE OR REPLACE FUNCTION idgen_internal.narrow_tables(key_table regclass, key_column name) RETURNS regclass[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT DISTINCT rel FROM idgen_internal.migration_columns(key_table, key_column) WHERE narrow ORDER BY 1)
$$;
COMMENT ON FUNCTION idgen_internal.narrow_tables IS 'the tables that must be widened, with their partitions';

CREATE OR REPLACE FUNCTION idgen_internal.linked_by_keys(rel regclass) RETURNS regclass[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT idgen_internal.partition_tree(rel)
                 UNION
                 SELECT idgen_internal.partition_tree(coalesce(pg_partition_root(c.rel), c.rel))
                 FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum), idgen_internal.migration_columns(attrelid, attname) c
                 WHERE attrelid = linked_by_keys.rel AND pg_get_expr(adbin, adrelid) = idgen_internal.next_function()::text)
$$;
COMMENT ON FUNCTION idgen_internal.linked_by_keys IS 'a table and those that hold its IDs, with their partitions';

CREATE OR REPLACE FUNCTION idgen_internal.migration_sequences(key_table regclass, key_column name)
RETURNS TABLE (seq regclass, rel regclass, tie "char")  -- i: identity; a: OWNED BY; n: named in the default
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT s.oid, k.rel, tied.deptype
    FROM idgen_internal.migration_columns(key_table, key_column) k, LATERAL (
        SELECT objid, deptype FROM pg_depend
        WHERE (classid, refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, classid, k.rel, k.attnum)
        UNION ALL
        SELECT d.refobjid, d.deptype
        FROM pg_attrdef e JOIN pg_depend d ON (d.classid, d.objid) = (e.tableoid, e.oid)
        WHERE (e.adrelid, e.adnum, d.refclassid) = (k.rel, k.attnum, 'pg_class'::regclass)
    ) tied JOIN pg_class s ON s.oid = tied.objid AND s.relkind = 'S'
    WHERE k.is_key
$$;
COMMENT ON FUNCTION idgen_internal.migration_sequences IS 'the sequences behind a key';

-- A view is deeper than every view that it reads.  The bound ends the search
-- among views that were redefined to read each other.
CREATE OR REPLACE FUNCTION idgen_internal.migration_readers(key_table regclass, key_column name)
RETURNS TABLE (rel regclass, depth int, narrow boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE visited (rel, attnum, depth, narrow) AS (
        SELECT rel::oid, attnum, 0, narrow FROM idgen_internal.migration_columns(key_table, key_column)
        UNION
        SELECT v.oid, NULL, r.depth + 1, r.narrow AND v.relkind = 'v'
        FROM visited r
             JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, r.rel)
             JOIN pg_rewrite w ON (d.classid, d.objid) = (w.tableoid, w.oid) AND w.rulename = '_RETURN'
             JOIN pg_class v ON v.oid = w.ev_class
        WHERE (r.attnum IS NULL OR r.attnum = d.refobjsubid) AND v.oid <> r.rel AND r.depth < 1000
    )
    SELECT rel, depth, narrow FROM visited WHERE depth > 0
$$;
COMMENT ON FUNCTION idgen_internal.migration_readers IS 'the views and materialized views that read a key, once for each way in which they do';

CREATE OR REPLACE FUNCTION idgen_internal.migration_views(key_table regclass, key_column name)
RETURNS TABLE (rel regclass, depth int)
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    SELECT rel, max(depth) FROM idgen_internal.migration_readers(key_table, key_column) WHERE narrow GROUP BY rel
$$;
COMMENT ON FUNCTION idgen_internal.migration_views IS 'the views that must be dropped while a key is widened';

CREATE OR REPLACE FUNCTION idgen_internal.migration_policies(key_table regclass, key_column name) RETURNS SETOF pg_policy
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM pg_policy WHERE (tableoid, oid) IN (
        SELECT classid, objid FROM idgen_internal.migration_columns(key_table, key_column)
               JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, attnum) WHERE narrow)
$$;
COMMENT ON FUNCTION idgen_internal.migration_policies IS 'the policies of row security that must be dropped while a key is widened';

-- The catalogs record nothing of what a body in a string uses, so search its text.
CREATE OR REPLACE FUNCTION idgen_internal.migration_functions_naming(rel regclass) RETURNS SETOF regprocedure
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    SELECT p.oid
    FROM pg_class c, pg_proc p
    WHERE c.oid = rel
      AND p.pronamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema', 'idgen_internal', 'idgen_portable')
      AND NOT starts_with(p.proname, 'idgen_')
      AND strpos(lower(p.prosrc), lower(c.relname)) > 0
      AND p.prosrc ~* format(E'(?<!\\w)%s(?!\\w)', regexp_replace(c.relname, '[[:punct:]]', '.', 'g'))
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (p.tableoid, p.oid, 'e'))
$$;
COMMENT ON FUNCTION idgen_internal.migration_functions_naming IS 'the user''s functions whose text names a relation';
