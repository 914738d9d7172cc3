--
-- What a change of tables affects, and how each object follows it
--
-- PostgreSQL binds an object to its table by OID.  So when a new table takes an old one's
-- name, all that hangs on the old one must be defined again.  When ALTER TABLE widens a column
-- in place, that is true only of what uses the column.  Either way, an object that has to be
-- dropped takes its own dependents with it.
--

-- An identity's sequence goes with its table, and so do the row type and its array type.
CREATE OR REPLACE FUNCTION idgen_internal.direct_dependents(class oid, id oid)
RETURNS TABLE (classid oid, objid oid, objsubid int, used_column name, uses_type boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rel CONSTANT oid := CASE WHEN class = 'pg_class'::regclass THEN id END;
BEGIN
    RETURN QUERY
    WITH used (classid, objid) AS (
        VALUES (class, id)
        UNION ALL
        SELECT t.tableoid, unnest(ARRAY[t.oid, t.typarray])
        FROM pg_class c
        JOIN pg_type t ON t.oid = c.reltype
        WHERE c.oid = rel
        UNION ALL
        SELECT d.classid, d.objid
        FROM pg_depend d
        JOIN pg_sequence s ON s.seqrelid = d.objid
        WHERE (d.classid, d.refclassid, d.refobjid, d.deptype) = (class, class, rel, 'i')
    )
    -- A view stands for its rule and for its columns.
    SELECT coalesce(v.tableoid, d.classid),
           coalesce(v.oid, d.objid),
           CASE WHEN v.oid IS NULL THEN d.objsubid ELSE 0 END,
           a.attname,
           d.refclassid = 'pg_type'::regclass
    FROM used u
    JOIN pg_depend d ON (d.refclassid, d.refobjid) = (u.classid, u.objid)
    LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (rel, d.refobjsubid)
    LEFT JOIN pg_rewrite r ON (r.tableoid, r.oid, r.rulename) = (d.classid, d.objid, '_RETURN')
    LEFT JOIN pg_class v
        ON v.oid = CASE d.classid WHEN 'pg_class'::regclass THEN d.objid ELSE r.ev_class END
       AND v.relkind IN ('v', 'm')
    WHERE d.deptype <> 'i'
      AND (coalesce(v.tableoid, d.classid), coalesce(v.oid, d.objid)) <> (class, id);
END
$$;
COMMENT ON FUNCTION idgen_internal.direct_dependents IS
    'what would have to be dropped with a relation or a function, one step deep';

-- "types_change" says that what the object reads changes its type.
CREATE OR REPLACE FUNCTION idgen_internal.must_be_dropped(
    class oid,
    id oid,
    types_change boolean,
    uses_type boolean,
    is_swap boolean)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF class = 'pg_proc'::regclass THEN
        RETURN uses_type;
    ELSIF class <> 'pg_class'::regclass THEN
        RETURN false;
    END IF;

    RETURN (SELECT CASE c.relkind
                   WHEN 'v' THEN types_change OR uses_type
                   WHEN 'm' THEN NOT (is_swap AND c.relispopulated)
                   ELSE false END
            FROM pg_class c
            WHERE c.oid = id);
END
$$;
COMMENT ON FUNCTION idgen_internal.must_be_dropped IS
    'whether a view or a function cannot be bound anew where it is';

CREATE OR REPLACE FUNCTION idgen_internal.action_for(
    o idgen_internal.object,
    is_dropped boolean,
    is_own boolean,  -- it is a part of one of the changed tables
    is_swap boolean)
RETURNS idgen_internal.object_action
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    action text;
BEGIN
    CASE o.kind
    WHEN 'table', 'sequence' THEN
        action := 'keep';
    WHEN 'view', 'function' THEN
        action := CASE WHEN is_dropped THEN 'recreate' ELSE 'replace' END;
    WHEN 'materialized view' THEN
        action := CASE WHEN is_dropped THEN 'recreate' ELSE 'postpone' END;
    WHEN 'policy', 'trigger', 'rule', 'publication' THEN
        action := 'recreate';
    WHEN 'default' THEN
        action := CASE WHEN is_own AND NOT is_swap THEN 'keep' ELSE 'recreate' END;
    WHEN 'foreign key' THEN
        action := CASE WHEN is_swap THEN 'recreate' ELSE 'keep' END;
    WHEN 'generated column' THEN
        action := CASE WHEN is_own AND is_swap THEN 'keep' ELSE 'refuse' END;
    WHEN 'constraint' THEN
        -- The old rows may break a constraint that is not valid, so a copy gets it last.
        SELECT CASE WHEN NOT is_own THEN 'refuse'
                    WHEN is_swap AND NOT k.convalidated THEN 'recreate'
                    ELSE 'keep' END
        INTO action
        FROM pg_constraint k
        WHERE k.oid = o.objid;
    WHEN 'index', 'statistics' THEN
        SELECT CASE WHEN is_own THEN 'keep'
                    WHEN c.relkind = 'm' THEN 'recreate'
                    ELSE 'refuse' END
        INTO action
        FROM pg_class c
        WHERE c.oid = o.rel;
    ELSE
        action := 'refuse';
    END CASE;
    RETURN action::idgen_internal.object_action;
END
$$;
COMMENT ON FUNCTION idgen_internal.action_for IS 'how an object follows a change of its table';

-- With is_swap, other relations take the place of these.  Without it, the columns are widened
-- in place.  Each object comes after those that it needs.  Otherwise the order goes by names,
-- so that a plan that was made on a copy of the database fits the original.
CREATE OR REPLACE FUNCTION idgen_internal.affected_objects(
    relations regclass[],
    widened idgen_internal.table_column[],
    is_swap boolean)
RETURNS idgen_internal.object[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    -- This ends the search among views that were redefined to read each other.
    max_depth CONSTANT int := 1000;
    class_of_relations CONSTANT oid := 'pg_class'::regclass;
    result idgen_internal.object[] := ARRAY[]::idgen_internal.object[];
    reached record;
    o idgen_internal.object;
BEGIN
    FOR reached IN
        WITH RECURSIVE dependents (classid, objid, objsubid, depth, is_dropped) AS (
            SELECT d.classid, d.objid, d.objsubid, 1,
                   idgen_internal.must_be_dropped(d.classid, d.objid, w.name IS NOT NULL,
                                                  d.uses_type, is_swap)
            FROM unnest(relations) r (rel)
            CROSS JOIN idgen_internal.direct_dependents(class_of_relations, r.rel) d
            LEFT JOIN unnest(widened) w ON (w.rel, w.name) = (r.rel, d.used_column)
            WHERE is_swap OR w.name IS NOT NULL
            UNION
            SELECT d.classid, d.objid, d.objsubid, below.depth + 1,
                   idgen_internal.must_be_dropped(d.classid, d.objid, true, d.uses_type, is_swap)
            FROM dependents below
            CROSS JOIN idgen_internal.direct_dependents(below.classid, below.objid) d
            WHERE below.is_dropped
              AND below.depth < max_depth
        ),
        -- The index of a constraint depends on the constraint alone.
        everything AS (
            TABLE dependents
            UNION ALL
            SELECT class_of_relations, i.indexrelid, 0, 1, false
            FROM pg_index i
            WHERE i.indrelid = ANY (relations)
              AND is_swap
        ),
        objects AS MATERIALIZED (
            SELECT idgen_internal.object_of(e.classid, e.objid) AS object,
                   e.objsubid,
                   max(e.depth) AS depth,
                   bool_or(e.is_dropped) AS is_dropped
            FROM everything e
            GROUP BY e.classid, e.objid, e.objsubid
        )
        SELECT *
        FROM objects x
        WHERE (x.object).kind IS NOT NULL
        ORDER BY x.depth,
                 idgen_internal.partition_depth((x.object).rel),
                 (x.object).label COLLATE "C"
    LOOP
        o := reached.object;
        IF reached.objsubid > 0 THEN
            -- A column that stores rows of a changed relation
            o.kind := 'other';
            o.label := pg_describe_object(o.classid, o.objid, reached.objsubid);
        END IF;
        o.action := idgen_internal.action_for(o, reached.is_dropped,
                                              (o.rel = ANY (relations)) IS TRUE, is_swap);
        result := result || o;
    END LOOP;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.affected_objects IS
    'all that hangs on some relations or columns, in the order in which it can be created';
