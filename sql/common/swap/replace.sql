--
-- Putting new relations in the place of old ones, in one short transaction
--
-- Widening, partitioning and the rebuilding of a materialized view all end here.  Each object
-- is described before the swap and compared afterwards, and an old object is dropped only if
-- PostgreSQL finds that nothing uses it.
--

CREATE OR REPLACE FUNCTION idgen_internal.keys_around(tables regclass[])
RETURNS SETOF pg_constraint
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT *
    FROM pg_constraint k
    WHERE k.contype = 'f'
      AND k.conparentid = 0
      -- pg_constraint has no index on the referenced table, but pg_depend has.
      AND k.oid = ANY (ARRAY(
          SELECT d.objid
          FROM pg_depend d
          WHERE d.refclassid = 'pg_class'::regclass
            AND d.refobjid = ANY (tables)
            AND d.classid = 'pg_constraint'::regclass))
      AND (k.conrelid = ANY (tables) OR k.confrelid = ANY (tables))
    ORDER BY k.oid;
END
$$;
COMMENT ON FUNCTION idgen_internal.keys_around IS
    'the foreign keys from and to some tables, in the order in which their actions run';

CREATE OR REPLACE FUNCTION idgen_internal.swap_locks(
    relations regclass[],
    widened idgen_internal.table_column[])
RETURNS regclass[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        WITH tables (rel) AS (
            SELECT unnest(relations)
            UNION
            SELECT unnest(ARRAY[k.conrelid, k.confrelid])
            FROM idgen_internal.keys_around(relations) k
            UNION
            SELECT o.rel
            FROM unnest(idgen_internal.affected_objects(relations, widened, is_swap => true)) o
            WHERE o.action IN ('replace', 'recreate')
        )
        SELECT idgen_internal.partition_tree(t.rel)
        FROM tables t
        UNION
        SELECT s.seq
        FROM unnest(relations) r (rel)
        CROSS JOIN idgen_internal.owned_sequences(r.rel) s);
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_locks IS
    'the tables, views and sequences that a swap locks';

-- The swap goes on to lock what the current role can lock only by changing it, such as another
-- role's table at the end of a foreign key.  The application must not wait behind that for long.
CREATE OR REPLACE FUNCTION idgen_internal.lock_for_swap(
    relations regclass[],
    lock_wait interval,
    retry_for interval)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.with_locks(relations, '{}', 'NULL', lock_wait, retry_for);
    PERFORM idgen_internal.set_lock_timeout(lock_wait / 2);
END
$$;
COMMENT ON FUNCTION idgen_internal.lock_for_swap IS
    'locks relations against all use, and keeps the transaction''s later waits short';

CREATE OR REPLACE FUNCTION idgen_internal.foreign_key_changes(relations regclass[], kept oid[])
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    k pg_constraint;
    o idgen_internal.object;
BEGIN
    FOR k IN SELECT * FROM idgen_internal.keys_around(relations) LOOP
        CONTINUE WHEN k.oid = ANY (kept);
        o := idgen_internal.object_of('pg_constraint'::regclass, k.oid);
        RETURN NEXT idgen_internal.caller_change('drop foreign keys', o, format(
            'ALTER TABLE %s DROP CONSTRAINT %I', o.rel, o.name));
        RETURN NEXT idgen_internal.caller_change('add foreign keys', o,
                                                 idgen_internal.add_statement(k));
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.foreign_key_changes IS
    'the changes that move foreign keys to new tables, and leave their validation for later';

-- A cached plan may hold an old row type, as in NULL::orders, and only a change of operators
-- discards every plan.  That goes for this session's too, so a swap does this last.
CREATE OR REPLACE FUNCTION idgen_internal.discard_cached_plans(rel regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    schema CONSTANT regnamespace := (SELECT c.relnamespace FROM pg_class c WHERE c.oid = rel);
BEGIN
    EXECUTE format('CREATE OPERATOR %1$s.#@#@# '
                   '(FUNCTION = booleq, LEFTARG = bool, RIGHTARG = bool); '
                   'DROP OPERATOR %1$s.#@#@# (bool, bool)', schema);
END
$$;
COMMENT ON FUNCTION idgen_internal.discard_cached_plans IS
    'makes every session plan anew once the swap of a relation commits';

-- A session keeps the meaning of %TYPE until its function is altered.  The body of an SQL function
-- can only quote that word, as pg_tle's do, which hold scripts and cannot be altered.
CREATE OR REPLACE FUNCTION idgen_internal.recompile_changes(relations regclass[])
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    o CONSTANT idgen_internal.object := idgen_internal.relation_object(relations[1]);
    f record;
BEGIN
    FOR f IN
        SELECT p.oid::regprocedure AS name, p.prosecdef
        FROM pg_proc p
        JOIN pg_language l ON l.oid = p.prolang
        WHERE p.pronamespace NOT IN ('pg_catalog'::regnamespace, 'idgen_internal'::regnamespace)
          AND l.lanname <> 'sql'
          AND p.prosrc ~* '%type'
          AND pg_has_role(p.proowner, 'USAGE')
          AND has_schema_privilege(p.pronamespace, 'USAGE')
          AND EXISTS (SELECT FROM pg_class c
                      WHERE c.oid = ANY (relations)
                        AND strpos(lower(p.prosrc), lower(c.relname)) > 0)
    LOOP
        RETURN NEXT idgen_internal.caller_change('restore settings', o, format(
            'ALTER ROUTINE %s SECURITY %s',
            f.name, CASE WHEN f.prosecdef THEN 'DEFINER' ELSE 'INVOKER' END));
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.recompile_changes IS
    'the changes that make open sessions compile the functions that name these relations anew';

CREATE OR REPLACE FUNCTION idgen_internal.swap_changes(
    relations regclass[],
    successors regclass[],
    objects idgen_internal.object[])
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    o idgen_internal.object;
    successor regclass;
BEGIN
    -- A function is named by the types of its arguments, so it is renamed before they are.
    RETURN QUERY SELECT * FROM idgen_internal.dependent_changes(objects, is_swap => true);

    FOREACH o IN ARRAY objects LOOP
        IF o.action = 'postpone' THEN
            RETURN QUERY SELECT * FROM idgen_internal.successor_view_changes(o);
        ELSIF o.action = 'keep' AND o.kind NOT IN ('table', 'sequence') THEN
            IF o.kind IN ('index', 'statistics') THEN
                successor := successors[array_position(relations, o.rel)];
                RETURN QUERY SELECT * FROM idgen_internal.renaming_changes(o, successor);
            END IF;
            RETURN QUERY SELECT * FROM idgen_internal.access_changes(o);
        END IF;
    END LOOP;

    FOR i IN 1 .. cardinality(relations) LOOP
        RETURN QUERY SELECT * FROM idgen_internal.handover_changes(relations[i], successors[i]);
    END LOOP;
    RETURN QUERY SELECT * FROM idgen_internal.recompile_changes(relations);
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_changes IS 'what every swap does, but for the foreign keys';

-- Before PostgreSQL 18, a partitioned table gets its foreign keys back only once they are valid.
-- The query of a materialized view is compared when its successor is created, and not again.
CREATE OR REPLACE FUNCTION idgen_internal.expected_after_swap(
    relations regclass[],
    successors regclass[],
    objects idgen_internal.object[])
RETURNS idgen_internal.description[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    o idgen_internal.object;
    compared idgen_internal.object[] := ARRAY[]::idgen_internal.object[];
    descriptions idgen_internal.description[] := ARRAY[]::idgen_internal.description[];
    rel regclass;
BEGIN
    FOREACH rel IN ARRAY relations LOOP
        o := idgen_internal.relation_object(rel);
        o.kind := 'table';
        compared := compared || o;
    END LOOP;

    FOREACH o IN ARRAY objects LOOP
        IF o.action = 'postpone' THEN
            descriptions := descriptions || idgen_internal.expected_of_successor_view(o);
            CONTINUE;
        ELSIF o.kind = 'foreign key' THEN
            rel := coalesce(successors[array_position(relations, o.rel)], o.rel);
            CONTINUE WHEN (SELECT c.relkind = 'p' FROM pg_class c WHERE c.oid = rel);
        END IF;
        compared := compared || o;
    END LOOP;
    RETURN idgen_internal.describe(compared) || descriptions;
END
$$;
COMMENT ON FUNCTION idgen_internal.expected_after_swap IS 'the facts that a swap must leave true';

-- Needs the locks.  An old table that "other_changes" make a partition is not dropped.
CREATE OR REPLACE FUNCTION idgen_internal.replace_relations(
    relations regclass[],
    successors regclass[],
    widened idgen_internal.table_column[],
    kept_keys oid[] DEFAULT '{}',
    other_changes idgen_internal.change[] DEFAULT '{}')
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    objects CONSTANT idgen_internal.object[] :=
        idgen_internal.affected_objects(relations, widened, is_swap => true);
    expected CONSTANT idgen_internal.description[] :=
        idgen_internal.expected_after_swap(relations, successors, objects);
    changes CONSTANT idgen_internal.change[] :=
        ARRAY(SELECT idgen_internal.swap_changes(relations, successors, objects))
        || ARRAY(SELECT idgen_internal.foreign_key_changes(relations, kept_keys))
        || other_changes;
    remaining_user text;
BEGIN
    PERFORM idgen_internal.revoke_from_others(successor) FROM unnest(successors) successor;
    PERFORM idgen_internal.run_changes(changes);
    PERFORM idgen_internal.check_descriptions(expected);

    -- A materialized view goes on reading the old objects until its successor is built.
    IF EXISTS (SELECT FROM unnest(objects) o WHERE o.action = 'postpone') THEN
        PERFORM idgen_internal.guard_old_relation(rel)
        FROM unnest(relations) rel
        WHERE (pg_partition_root(rel) = ANY (successors)) IS NOT TRUE;
        RETURN;
    END IF;

    remaining_user := idgen_internal.drop_unused(
        idgen_internal.objects_set_aside(relations, objects));
    IF remaining_user IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'an object would stay bound to an old table',
            DETAIL = remaining_user,
            HINT = 'Drop the object, and create it again afterwards.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.replace_relations IS
    'puts successors in the place of relations, and fails if anything would change its meaning';
