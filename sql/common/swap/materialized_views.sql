--
-- Rebuilding the materialized views of a table that was replaced
--
-- A materialized view cannot be bound anew, and filling one under the swap's locks would take
-- too long.  So the swap leaves it on the old table, and creates an empty successor on the new
-- one.  The successor is filled afterwards, and takes its name in a swap of its own.
--

-- The tie is a statistics object on the view that has the successor's name.  It follows a rename,
-- survives a dump, and goes if the view is dropped.
CREATE OR REPLACE VIEW idgen_internal.successor_views AS
SELECT original.oid::regclass AS original,
       successor.oid::regclass AS successor
FROM pg_statistic_ext tie
JOIN pg_class original ON (original.oid, original.relkind) = (tie.stxrelid, 'm')
JOIN pg_class successor
    ON (successor.relname, successor.relnamespace, successor.relowner, successor.relkind)
     = (tie.stxname, tie.stxnamespace, original.relowner, 'm')
WHERE tie.stxname ~ '^idgen_copy_[0-9]+$';
COMMENT ON VIEW idgen_internal.successor_views IS 'the materialized views that await their rebuild';

-- A successor from an earlier swap has no data, so this swap recreates it like any view.
CREATE OR REPLACE FUNCTION idgen_internal.successor_view_changes(o idgen_internal.object)
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    successor CONSTANT text := idgen_internal.working_name(o.rel, 'copy');
BEGIN
    IF NOT EXISTS (SELECT FROM idgen_internal.successor_views s WHERE s.original = o.rel) THEN
        RETURN NEXT idgen_internal.owner_change(
            'create parts', o, idgen_internal.materialized_view_statement(o, successor));
        RETURN NEXT idgen_internal.owner_change(
            'create parts', o, format('CREATE STATISTICS %s ON (true) FROM %s', successor, o.rel));
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.successor_view_changes IS
    'the changes that give a materialized view an empty successor';

CREATE OR REPLACE FUNCTION idgen_internal.expected_of_successor_view(o idgen_internal.object)
RETURNS idgen_internal.description[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT (o.label, 'rule',
                ARRAY[n.nspname, 'idgen_copy_' || o.objid, r.rulename], '{}',
                idgen_internal.object_facts(r.tableoid, r.oid))::idgen_internal.description
        FROM pg_rewrite r
        JOIN pg_namespace n ON n.oid = o.schema
        WHERE r.ev_class = o.rel
          AND NOT EXISTS (SELECT FROM idgen_internal.successor_views s WHERE s.original = o.rel));
END
$$;
COMMENT ON FUNCTION idgen_internal.expected_of_successor_view IS
    'the facts that the query of a new successor must have';

CREATE OR REPLACE FUNCTION idgen_internal.relations_read_by(view regclass)
RETURNS SETOF regclass
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 5
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE used (classid, objid) AS (
        SELECT 'pg_class'::regclass::oid, view::oid
        UNION
        SELECT d.refclassid, d.refobjid
        FROM used u
        LEFT JOIN pg_rewrite r
            ON (u.classid, u.objid, '_RETURN') = ('pg_class'::regclass, r.ev_class, r.rulename)
        JOIN pg_depend d
            ON (d.classid, d.objid) = (coalesce(r.tableoid, u.classid), coalesce(r.oid, u.objid))
    )
    SELECT u.objid::regclass
    FROM used u
    WHERE u.classid = 'pg_class'::regclass
      AND u.objid <> view;
END
$$;
COMMENT ON FUNCTION idgen_internal.relations_read_by IS 'the relations below a view, at any depth';

-- A view comes after those that it reads, since it has more below it.
CREATE OR REPLACE FUNCTION idgen_internal.views_to_rebuild(tables regclass[])
RETURNS SETOF idgen_internal.successor_views
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT s.original, s.successor
    FROM idgen_internal.successor_views s
    CROSS JOIN idgen_internal.relations_read_by(s.successor) below (rel)
    GROUP BY s.original, s.successor
    HAVING bool_or(below.rel = ANY (tables))
    ORDER BY count(*), s.original;
END
$$;
COMMENT ON FUNCTION idgen_internal.views_to_rebuild IS
    'the materialized views whose successors read any of these tables';

-- Before PostgreSQL 17, the view's functions may rely on the path with which sessions start.
CREATE OR REPLACE FUNCTION idgen_internal.fill_view(original regclass, successor regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = on
AS $$
DECLARE
    usual_path CONSTANT text :=
        (SELECT s.reset_val FROM pg_settings s WHERE s.name = 'search_path');
BEGIN
    -- PostgreSQL does each of these as the view's owner.
    PERFORM idgen_internal.revoke_from_others(successor);
    PERFORM idgen_internal.execute_all(
        ARRAY[idgen_internal.column_settings(original, successor::text)]);
    PERFORM idgen_internal.execute_under(usual_path, 'REFRESH MATERIALIZED VIEW ' || successor);
    PERFORM idgen_internal.build_indexes(original, successor);
    EXECUTE format('ANALYZE %s', successor);
END
$$;
COMMENT ON FUNCTION idgen_internal.fill_view IS
    'gives the successor of a materialized view its rows, indexes and statistics';

CREATE OR REPLACE FUNCTION idgen_internal.fill_successor(view idgen_internal.successor_views)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.fill_view(view.original, view.successor);
EXCEPTION
    WHEN lock_not_available OR deadlock_detected THEN
        RAISE;
    WHEN OTHERS THEN  -- the user's query may raise anything
        RAISE USING
            ERRCODE = SQLSTATE,
            MESSAGE = format('could not rebuild materialized view %s: %s', view.original, SQLERRM),
            HINT = 'The migration has taken effect.  Correct the cause or drop the view, and '
                   'repeat the call.';
END
$$;
COMMENT ON FUNCTION idgen_internal.fill_successor IS 'fill_view, with the cure in its error';

CREATE OR REPLACE FUNCTION idgen_internal.changed_columns(original regclass, successor regclass)
RETURNS idgen_internal.table_column[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT (original, before.attname)::idgen_internal.table_column
        FROM pg_attribute before
        JOIN pg_attribute after ON (after.attrelid, after.attname) = (successor, before.attname)
        WHERE before.attrelid = original
          AND before.atttypid <> after.atttypid);
END
$$;
COMMENT ON FUNCTION idgen_internal.changed_columns IS
    'the columns of a relation that have another type in its successor';

-- A REFRESH of the old view would read the old table.  Commenting takes a lock that lets readers
-- through, and makes a REFRESH wait until the name is the successor's.
CREATE OR REPLACE FUNCTION idgen_internal.hold_back_refresh(view regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('COMMENT ON MATERIALIZED VIEW %s IS %L',
                   view, obj_description(view, 'pg_class'));
END
$$;
COMMENT ON FUNCTION idgen_internal.hold_back_refresh IS
    'keeps others from refreshing a materialized view until the commit';

-- Returns what it did, or null if no view is left.  A rehearsal leaves the successor empty.
CREATE OR REPLACE FUNCTION idgen_internal.rebuild_next_view(
    tables regclass[],
    with_data boolean,
    lock_wait interval,
    retry_for interval)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    view idgen_internal.successor_views;
    widened idgen_internal.table_column[];
    report text;
BEGIN
    PERFORM idgen_internal.hold_back_refresh(v.original)
    FROM idgen_internal.views_to_rebuild(tables) v;

    SELECT * INTO view FROM idgen_internal.views_to_rebuild(tables) LIMIT 1;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    report := format('rebuilt materialized view %s', view.original);

    IF with_data THEN
        PERFORM idgen_internal.fill_successor(view);
    ELSE
        PERFORM idgen_internal.build_indexes(view.original, view.successor);
    END IF;

    widened := idgen_internal.changed_columns(view.original, view.successor);
    PERFORM idgen_internal.lock_for_swap(idgen_internal.swap_locks(ARRAY[view.original], widened),
                                         lock_wait, retry_for);
    PERFORM idgen_internal.replace_relations(ARRAY[view.original], ARRAY[view.successor], widened);
    IF with_data THEN
        PERFORM idgen_internal.discard_cached_plans(view.successor);
    END IF;
    RETURN report;
END
$$;
COMMENT ON FUNCTION idgen_internal.rebuild_next_view IS
    'fills the successor of one materialized view of these tables, and puts it in its place';

-- Rebuilding one view may postpone those above it in turn.
CREATE OR REPLACE FUNCTION idgen_internal.postponed_views(objects idgen_internal.object[])
RETURNS SETOF idgen_internal.object
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE views (rel) AS (
        SELECT o.rel
        FROM unnest(objects) o
        WHERE o.action = 'postpone'
        UNION
        SELECT above.rel
        FROM views below
        CROSS JOIN unnest(idgen_internal.affected_objects(
            ARRAY[below.rel],
            ARRAY(SELECT (below.rel, a.attname)::idgen_internal.table_column
                  FROM pg_attribute a
                  WHERE a.attrelid = below.rel
                    AND idgen_internal.wider_type(a.atttypid) IS NOT NULL),
            is_swap => true)) above
        WHERE above.action = 'postpone'
    )
    SELECT o.*
    FROM views v
    CROSS JOIN idgen_internal.relation_object(v.rel) o;
END
$$;
COMMENT ON FUNCTION idgen_internal.postponed_views IS
    'the materialized views that are rebuilt after a swap';

-- The view's query and its unique indexes must work on today's rows, or the rebuild would fail
-- after the swap.  The trial is rolled back, and locks nothing against the application.
CREATE OR REPLACE FUNCTION idgen_internal.rebuild_blockers(objects idgen_internal.object[])
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    o idgen_internal.object;
    trial text;
BEGIN
    FOR o IN SELECT * FROM idgen_internal.postponed_views(objects) LOOP
        trial := idgen_internal.working_name(o.rel, 'copy_trial');
        BEGIN
            PERFORM idgen_internal.run_changes(ARRAY[idgen_internal.owner_change(
                'create copies', o, idgen_internal.materialized_view_statement(o, trial))]);
            PERFORM idgen_internal.fill_view(o.rel, trial::regclass);
            RAISE SQLSTATE 'ID0R1';
        EXCEPTION
            WHEN SQLSTATE 'ID0R1' THEN
                NULL;
            WHEN lock_not_available OR deadlock_detected THEN
                RAISE;
            WHEN OTHERS THEN  -- the user's query may raise anything
                blocker := format('Materialized view %s cannot be refreshed: %s.', o.rel, SQLERRM);
                hint := 'Correct what keeps a materialized view from being refreshed, or drop it.';
                RETURN NEXT;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.rebuild_blockers IS
    'the materialized views that could not be rebuilt; runs their queries';
