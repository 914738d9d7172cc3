--
-- The old tables, views and functions that a swap has set aside
--
-- They are dropped in the swap, unless a materialized view still reads them.  Until then they
-- must not be taken for the real ones.
--

-- PostgreSQL refuses to drop what is in use, so nothing that still has a user can be lost here.
CREATE OR REPLACE FUNCTION idgen_internal.drop_unused(objects idgen_internal.object[])
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    o idgen_internal.object;
    in_use idgen_internal.object[];
    last_user text;
BEGIN
    LOOP
        in_use := '{}';
        FOREACH o IN ARRAY objects LOOP
            BEGIN
                EXECUTE 'DROP ' || idgen_internal.sql_name(o);
            EXCEPTION WHEN dependent_objects_still_exist THEN
                GET STACKED DIAGNOSTICS last_user = PG_EXCEPTION_DETAIL;
                in_use := in_use || o;
            END;
        END LOOP;
        EXIT WHEN cardinality(in_use) IN (0, cardinality(objects));
        objects := in_use;
    END LOOP;
    RETURN CASE WHEN cardinality(in_use) > 0 THEN last_user END;
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_unused IS
    'drops those of some objects that nothing else uses; returns the user of one that is left';

-- Dependents come first, and a partition goes with its parent.
CREATE OR REPLACE FUNCTION idgen_internal.objects_set_aside(
    relations regclass[],
    objects idgen_internal.object[])
RETURNS idgen_internal.object[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    result idgen_internal.object[] := ARRAY[]::idgen_internal.object[];
    o idgen_internal.object;
    rel regclass;
BEGIN
    FOR i IN REVERSE cardinality(objects) .. 1 LOOP
        o := objects[i];
        IF o.action = 'recreate' AND o.kind IN ('view', 'materialized view', 'function') THEN
            result := result || o;
        END IF;
    END LOOP;

    FOREACH rel IN ARRAY relations LOOP
        o := idgen_internal.relation_object(rel);
        IF NOT o.is_inherited THEN
            result := result || o;
        END IF;
    END LOOP;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.objects_set_aside IS
    'the relations and functions that a swap leaves under another name, in the order to drop them';

-- A successor whose view was dropped goes too.
CREATE OR REPLACE FUNCTION idgen_internal.drop_old_objects()
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '100ms'
AS $$
DECLARE
    objects idgen_internal.object[];
BEGIN
    WITH addresses (classid, objid) AS (
        SELECT f.tableoid, f.oid
        FROM pg_proc f
        WHERE f.proname ~ '^idgen_old_[0-9]+$'
        UNION ALL
        SELECT c.tableoid, c.oid
        FROM pg_class c
        WHERE c.relname ~ '^idgen_old_[0-9]+$'
          AND c.relkind IN ('r', 'p', 'v', 'm')
          AND NOT c.relispartition
        UNION ALL
        SELECT c.tableoid, c.oid
        FROM pg_class c
        WHERE c.relname ~ '^idgen_copy_[0-9]+$'
          AND c.relkind = 'm'
          AND c.oid NOT IN (SELECT s.successor FROM idgen_internal.successor_views s)
    )
    SELECT array_agg(o ORDER BY o.kind DESC, o.objid DESC)
    INTO objects
    FROM addresses a
    CROSS JOIN idgen_internal.object_of(a.classid, a.objid) o
    WHERE pg_has_role(o.owner, 'USAGE');

    PERFORM idgen_internal.drop_unused(objects);
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_old_objects IS
    'drops the old tables, views and functions that no materialized view needs any more';

-- A function with a standard body binds its table by OID before it waits for the swap's lock.
CREATE OR REPLACE FUNCTION idgen_internal.refuse_write()
RETURNS trigger
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE serialization_failure USING
        MESSAGE = 'could not write to a table that has just been replaced',
        HINT = 'The transaction might succeed if retried.';
END
$$;
COMMENT ON FUNCTION idgen_internal.refuse_write IS 'keeps rows out of a table that will be dropped';

-- This is declared immutable so that the planner calls it, for any query on the relation whose
-- statistics hold it.  A refresh has a transaction ID and a strong lock on its view.  The one with
-- which a restore ends must pass.
CREATE OR REPLACE FUNCTION idgen_internal.refuse_refresh(rel regclass, complete_until timestamptz)
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    view regclass;
BEGIN
    IF statement_timestamp() <= complete_until
       OR pg_current_xact_id_if_assigned() IS NULL
       OR idgen_internal.is_restoring()
    THEN
        RETURN true;
    END IF;

    SELECT c.oid
    INTO view
    FROM pg_locks l
    JOIN pg_class c ON (c.oid, c.relkind) = (l.relation, 'm')
    WHERE l.pid = pg_backend_pid()
      AND l.mode IN ('ExclusiveLock', 'AccessExclusiveLock')
      AND rel IN (SELECT idgen_internal.relations_read_by(c.oid));

    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('materialized view %s cannot be refreshed until its migration is '
                             'finished', view),
            DETAIL = 'It still reads a table that has been replaced.',
            HINT = 'If the migration was interrupted, repeat its call.';
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION idgen_internal.refuse_refresh IS
    'keeps a materialized view from being refreshed from a table that may lack rows by now';

CREATE OR REPLACE FUNCTION idgen_internal.guard_against_refresh(
    rel regclass,
    complete_until timestamptz)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET DateStyle = ISO
AS $$
BEGIN
    PERFORM idgen_internal.execute_as_owner(rel, format(
        'CREATE STATISTICS %s ON (idgen_internal.refuse_refresh(%L, %L)) FROM %s',
        idgen_internal.working_name(rel, 'old'), rel, complete_until, rel));
END
$$;
COMMENT ON FUNCTION idgen_internal.guard_against_refresh IS
    'makes the refresh of a view that is bound to a relation fail after a time';

-- A refresh that waited for the swap is still right.
CREATE OR REPLACE FUNCTION idgen_internal.guard_old_relation(rel regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    grace CONSTANT interval := interval '1 second';
BEGIN
    PERFORM idgen_internal.guard_against_refresh(rel, clock_timestamp() + grace);

    IF (SELECT c.relkind <> 'm' FROM pg_class c WHERE c.oid = rel) THEN
        EXECUTE format('CREATE TRIGGER idgen_guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE '
                       'ON %s EXECUTE FUNCTION idgen_internal.refuse_write()', rel);
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER idgen_guard', rel);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.guard_old_relation IS
    'makes a write to an old relation fail, and a refresh from it';

-- An old table's guard is dropped with it, but a first partition stays.
CREATE OR REPLACE FUNCTION idgen_internal.unguard_partitions(tables regclass[], retry_for interval)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    guard pg_statistic_ext;
BEGIN
    FOR guard IN
        SELECT s.*
        FROM pg_statistic_ext s
        WHERE s.stxname ~ '^idgen_old_[0-9]+$'
          AND pg_partition_root(s.stxrelid) = ANY (tables)
    LOOP
        PERFORM idgen_internal.take_turn(ARRAY[guard.stxrelid::regclass], retry_for);
        EXECUTE format('DROP STATISTICS IF EXISTS %s.%I',
                       guard.stxnamespace::regnamespace, guard.stxname);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.unguard_partitions IS
    'drops the guard against a refresh from the partitions of some tables, whose views are rebuilt';
