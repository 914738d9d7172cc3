--
-- What depends on a table: its partitions, and the objects that would not follow its name
--

-- Unlike pg_partition_tree, this takes no lock, and also lists a table that is no partition.
CREATE OR REPLACE FUNCTION idgen_internal.partition_tree(root regclass)
RETURNS SETOF regclass
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    level oid[] := ARRAY[root];
BEGIN
    WHILE cardinality(level) > 0 LOOP
        RETURN QUERY SELECT unnest(level)::regclass;
        level := ARRAY(
            SELECT DISTINCT i.inhrelid
            FROM pg_class c
            JOIN pg_inherits i ON i.inhparent = c.oid
            WHERE c.oid = ANY (level)
              AND c.relhassubclass);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_tree IS 'a table and all tables below it';

-- Another session's temporary objects are nobody's to drop.  The limit on the depth ends the
-- search among views that read each other.
CREATE OR REPLACE FUNCTION idgen_internal.bound_objects(rel regclass)
RETURNS TABLE (object text, depth int)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE bound (classid, objid, depth) AS (
        SELECT 'pg_class'::regclass::oid, rel::oid, 0
        UNION
        SELECT coalesce(v.tableoid, d.classid), coalesce(v.oid, d.objid), b.depth + 1
        FROM bound b
        JOIN pg_depend d ON (d.refclassid, d.refobjid) = (b.classid, b.objid)
        LEFT JOIN pg_rewrite w ON (w.tableoid, w.oid, w.rulename) = (d.classid, d.objid, '_RETURN')
        LEFT JOIN pg_class v ON v.oid = w.ev_class
        LEFT JOIN pg_policy p ON (p.tableoid, p.oid) = (d.classid, d.objid)
        LEFT JOIN pg_trigger t ON (t.tableoid, t.oid) = (d.classid, d.objid)
        WHERE b.depth < 100
          AND d.deptype <> 'i'
          AND v.oid IS DISTINCT FROM b.objid
          AND (d.classid IN ('pg_rewrite'::regclass, 'pg_proc'::regclass)
               OR p.polrelid <> rel
               OR t.tgparentid = 0 AND NOT t.tgisinternal)
    )
    SELECT format('%s %s', o.type, o.identity), max(b.depth)
    FROM bound b
    CROSS JOIN pg_identify_object(b.classid, b.objid, 0) o
    WHERE b.depth > 0
      AND starts_with(o.schema, 'pg_temp') IS NOT TRUE
    GROUP BY o.type, o.identity
$$;
COMMENT ON FUNCTION idgen_internal.bound_objects IS
    'the views, functions, triggers, rules and other tables'' policies above a table';
