--
-- What ALTER TABLE cannot do, and so a plan cannot
--

CREATE OR REPLACE FUNCTION idgen_internal.rewrite_key_blockers(
    widened idgen_internal.table_column[])
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    WITH columns AS (
        SELECT w.rel, w.name, a.attnum
        FROM unnest(widened) w
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (w.rel, w.name)
    ),
    keys AS (
        SELECT * FROM idgen_internal.keys_around(idgen_internal.tables_of(widened))
    )
    -- A change of type creates the column's foreign keys anew.
    SELECT b.blocker, b.hint
    FROM columns c
    JOIN pg_constraint k ON (k.conrelid, k.contype, k.conparentid) = (c.rel, 'f', 0)
    CROSS JOIN idgen_internal.reference_blockers(k) b
    WHERE c.attnum = ANY (k.conkey)
    UNION ALL
    -- ALTER TABLE drops the parent's index before it has seen to such a key, and fails.
    SELECT format('Foreign key %I of table %s refers to partition %s.',
                  k.conname, k.conrelid::regclass, c.rel),
           'Drop a foreign key to a single partition, and add it again afterwards.'
    FROM columns c
    JOIN keys k ON k.confrelid = c.rel AND c.attnum = ANY (k.confkey)
    JOIN pg_class i ON i.oid = k.conindid
    WHERE i.relispartition
    UNION ALL
    -- ALTER TABLE rebuilds the index, but only those foreign keys whose own columns change.
    SELECT format('Foreign key %I of table %s needs index %s, which includes column %s.%I.',
                  k.conname, k.conrelid::regclass, k.conindid::regclass, c.rel, c.name),
           'Drop a foreign key whose index includes the column, and add it again afterwards.'
    FROM columns c
    JOIN keys k ON k.confrelid = c.rel
    JOIN pg_index i ON i.indexrelid = k.conindid AND c.attnum = ANY (i.indkey)
    WHERE NOT EXISTS (SELECT FROM columns other
                      WHERE other.rel = k.confrelid
                        AND other.attnum = ANY (k.confkey));
END
$$;
COMMENT ON FUNCTION idgen_internal.rewrite_key_blockers IS
    'the foreign keys on which ALTER TABLE would fail';

CREATE OR REPLACE FUNCTION idgen_internal.stored_row_blockers(tables regclass[])
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    without_storage CONSTANT "char"[] := '{c, f, v}'::"char"[];
BEGIN
    RETURN QUERY
    -- The types that contain a table's rows, down to the columns that store them
    WITH RECURSIVE holders (rel, type, stored_in) AS (
        SELECT c.oid::regclass, c.reltype, NULL COLLATE "default"
        FROM pg_class c
        WHERE c.oid = ANY (tables)
        UNION
        SELECT h.rel,
               CASE WHEN d.classid = 'pg_type'::regclass THEN d.objid
                    WHEN c.relkind = ANY (without_storage) THEN c.reltype END,
               CASE WHEN c.relkind <> ALL (without_storage)
                    THEN pg_describe_object(d.classid, d.objid, d.objsubid) END
        FROM holders h
        JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_type'::regclass, h.type)
        LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid)
    )
    SELECT format('Rows of table %s are stored in %s.', h.rel, h.stored_in),
           'Give a column that stores rows another type, such as jsonb.'::text
    FROM holders h
    WHERE h.stored_in IS NOT NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.stored_row_blockers IS
    'the columns that store rows of these tables, whose types therefore cannot change';

CREATE OR REPLACE FUNCTION idgen_internal.rewrite_blockers(widened idgen_internal.table_column[])
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM idgen_internal.object_blockers(idgen_internal.objects_of_columns(widened))
    UNION ALL
    SELECT format('Table %s is part of an unfinished migration, and would go on logging.',
                  c.rel),
           'Call idgen_undo_migration() for it first.'
    FROM idgen_internal.copies c
    WHERE c.rel = ANY (idgen_internal.tables_of(widened))
    UNION ALL
    SELECT * FROM idgen_internal.rewrite_key_blockers(widened)
    UNION ALL
    SELECT * FROM idgen_internal.partition_expression_blockers(idgen_internal.tables_of(widened))
    UNION ALL
    SELECT * FROM idgen_internal.stored_row_blockers(idgen_internal.tables_of(widened))
$$;
COMMENT ON FUNCTION idgen_internal.rewrite_blockers IS 'why columns cannot be widened in place';
