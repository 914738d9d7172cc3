--
-- What depends on a table: its partitions, and the objects that would not follow its name to a new one
--

-- Unlike pg_partition_tree, this takes no lock, and also lists a table that is no partition.
CREATE OR REPLACE FUNCTION idgen_internal.partition_tree(root regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE tree (rel) AS (
        SELECT root::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = rel
    )
    SELECT rel::regclass FROM tree
$$;
COMMENT ON FUNCTION idgen_internal.partition_tree IS 'a table and all tables below it';

CREATE OR REPLACE FUNCTION idgen_internal.table_users(tables regclass[]) RETURNS TABLE (classid oid, objid oid, uses_type boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 20 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT d.classid, d.objid, bool_or(d.refclassid = 'pg_type'::regclass)
    FROM pg_class c JOIN pg_type t ON t.oid = c.reltype,
         LATERAL (VALUES (c.tableoid, c.oid), (t.tableoid, t.oid), (t.tableoid, t.typarray)
                  UNION ALL
                  SELECT c.tableoid, s.objid FROM pg_depend s JOIN pg_sequence ON seqrelid = s.objid
                  WHERE (s.classid, s.refclassid, s.refobjid, s.deptype) = (c.tableoid, c.tableoid, c.oid, 'i')) used (class, id)
         JOIN pg_depend d ON (d.refclassid, d.refobjid) = (used.class, used.id) AND d.deptype <> 'i'
    WHERE c.oid = ANY (tables) GROUP BY 1, 2;
END
$$;
COMMENT ON FUNCTION idgen_internal.table_users IS 'the objects that depend on some tables, their row types or their identities';

-- Another session's temporary objects are nobody's to drop.  The bound ends the search among views that read each other.
CREATE OR REPLACE FUNCTION idgen_internal.bound_objects(rel regclass) RETURNS TABLE (object text, depth int)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE bound (classid, objid, depth) AS (
        SELECT tableoid, oid, 0 FROM pg_class WHERE oid = rel
        UNION
        SELECT coalesce(v.tableoid, d.classid), coalesce(v.oid, d.objid), depth + 1
        FROM bound b JOIN pg_depend d ON (d.refclassid, d.refobjid) = (b.classid, b.objid) AND d.deptype <> 'i'
             LEFT JOIN pg_rewrite w ON (w.tableoid, w.oid, w.rulename) = (d.classid, d.objid, '_RETURN') LEFT JOIN pg_class v ON v.oid = w.ev_class
        WHERE depth < 100 AND v.oid IS DISTINCT FROM b.objid
          AND (d.classid IN ('pg_rewrite'::regclass, 'pg_proc'::regclass)
               OR EXISTS (SELECT FROM pg_policy WHERE (tableoid, oid) = (d.classid, d.objid) AND polrelid <> rel)
               OR EXISTS (SELECT FROM pg_trigger WHERE (tableoid, oid, tgparentid, tgisinternal) = (d.classid, d.objid, 0, false)))
    )
    SELECT format('%s %s', type, identity), max(depth) FROM bound, pg_identify_object(classid, objid, 0)
    WHERE depth > 0 AND schema ~ '^pg_temp' IS NOT TRUE GROUP BY 1
$$;
COMMENT ON FUNCTION idgen_internal.bound_objects IS 'the views, functions, triggers, rules and other tables'' policies above a table; drop the deepest first';
