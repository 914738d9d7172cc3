--
-- The locks that a plan takes and the checks that it makes while it runs
--
-- A plan may be run long after it was made.  Saved plans call the public procedures here by name.
--

-- ALTER TABLE names the indexes of partitions anew, and the plan itself changes the key's default.
CREATE OR REPLACE FUNCTION idgen_internal.expected_after_plan(widened idgen_internal.table_column[])
RETURNS idgen_internal.description[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    objects CONSTANT idgen_internal.object[] := idgen_internal.objects_of_columns(widened) || ARRAY(
        SELECT idgen_internal.relation_object(i.indexrelid)
        FROM pg_index i
        WHERE i.indrelid = ANY (idgen_internal.tables_of(widened)));
BEGIN
    RETURN idgen_internal.describe(ARRAY(
        SELECT DISTINCT o
        FROM unnest(objects) o
        WHERE NOT o.is_inherited
          AND NOT (o.action IS NOT DISTINCT FROM 'keep' AND o.kind IN ('default', 'sequence'))
          AND has_schema_privilege(o.schema, 'USAGE') IS NOT FALSE));
END
$$;
COMMENT ON FUNCTION idgen_internal.expected_after_plan IS 'the facts that a plan must leave true';

-- A table that was rewritten looks empty to an older snapshot, and pg_dump takes its snapshot
-- before its locks.
CREATE OR REPLACE FUNCTION idgen_internal.refuse_beside_dump()
RETURNS trigger
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    dump CONSTANT int := idgen_internal.running_dump();
BEGIN
    IF dump IS NOT NULL THEN
        RAISE object_in_use USING
            MESSAGE = 'cannot rewrite tables while pg_dump is running',
            DETAIL = format('Process %s would dump them without their rows.', dump),
            HINT = 'Run the plan again when the dump has ended.';
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.refuse_beside_dump IS
    'fails a transaction that has rewritten tables, if they may be being dumped';

CREATE OR REPLACE FUNCTION idgen_internal.watch_for_dump()
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    action CONSTANT text := 'FOR EACH ROW EXECUTE FUNCTION idgen_internal.refuse_beside_dump()';
BEGIN
    IF to_regclass('pg_temp.idgen_rewrite') IS NULL
       AND has_database_privilege(current_database(), 'TEMPORARY') THEN
        PERFORM idgen_internal.execute_all(ARRAY[
            'CREATE TEMPORARY TABLE idgen_rewrite () ON COMMIT DROP',
            'CREATE TRIGGER at_once AFTER INSERT ON pg_temp.idgen_rewrite ' || action,
            'CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON pg_temp.idgen_rewrite '
                'INITIALLY DEFERRED ' || action,
            'INSERT INTO pg_temp.idgen_rewrite DEFAULT VALUES']);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.watch_for_dump IS
    'looks for pg_dump now, and again at the commit';

-- LOCK TABLE would hold one table while it waited for the next, and PostgreSQL would end that
-- deadlock by failing the application's transaction.
CREATE OR REPLACE PROCEDURE @extschema@.idgen_migration_lock(key_table regclass, key_column name)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    widened CONSTANT idgen_internal.table_column[] :=
        idgen_internal.narrow_columns(key_table, key_column);
    relations regclass[];
BEGIN
    CALL idgen_internal.migration_check_arguments(key_table, key_column);

    WITH objects AS (
        SELECT * FROM unnest(idgen_internal.objects_of_columns(widened))
    ),
    used (rel) AS (
        SELECT unnest(idgen_internal.switch_locks(key_table, key_column)
                      || idgen_internal.tables_of(widened))
        UNION
        SELECT o.rel
        FROM objects o
        UNION
        SELECT k.confrelid
        FROM objects o
        JOIN pg_constraint k ON (k.tableoid, k.oid, k.contype) = (o.classid, o.objid, 'f')
    )
    SELECT array_agg(DISTINCT part)
    INTO relations
    FROM used u
    CROSS JOIN idgen_internal.partition_tree(u.rel) part;

    PERFORM idgen_internal.lock_for_swap(relations, lock_wait => '500 ms', retry_for => '5 s');
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_migration_lock(regclass, name) IS
    'the step of a plan that locks all that it changes, or gives up after 5 seconds';

CREATE OR REPLACE PROCEDURE @extschema@.idgen_migration_recheck(
    key_table regclass,
    key_column name,
    digest text)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    message CONSTANT text := format('cannot migrate column %s.%I', key_table, key_column);
    widened CONSTANT idgen_internal.table_column[] :=
        idgen_internal.narrow_columns(key_table, key_column);
BEGIN
    PERFORM idgen_internal.refuse(message, array_agg(b.blocker), array_agg(b.hint))
    FROM idgen_internal.rewrite_blockers(widened) b;

    IF row_security_active(key_table)
       OR idgen_internal.is_migrated(key_table, key_column)
       OR digest IS DISTINCT FROM
          idgen_internal.plan_digest(idgen_internal.plan_changes(key_table, key_column)) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the plan for column %s.%I is out of date', key_table, key_column),
            DETAIL = 'The schema, or the version of idgen, has changed since the plan was made.',
            HINT = 'Call idgen_migration_plan() again.';
    END IF;

    PERFORM idgen_internal.refuse(message, array_agg(b.blocker), array_agg(b.hint))
    FROM idgen_internal.migration_blockers(key_table, key_column) b;

    IF cardinality(widened) > 0 THEN
        PERFORM idgen_internal.watch_for_dump();
        PERFORM set_config('idgen_internal.expected_after_plan',
                           idgen_internal.expected_after_plan(widened)::text, true);
    END IF;
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_migration_recheck(regclass, name, text) IS
    'the step of a plan that checks that it still holds, and notes what each object means';

CREATE OR REPLACE PROCEDURE @extschema@.idgen_migration_compare()
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    expected CONSTANT text := current_setting('idgen_internal.expected_after_plan', true);
BEGIN
    IF coalesce(expected, '') = '' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'idgen_migration_recheck has not run in this transaction',
            HINT = 'Run all the statements of a plan in one transaction.';
    END IF;
    PERFORM idgen_internal.check_descriptions(expected::idgen_internal.description[]);
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_migration_compare() IS
    'the step of a plan that checks that each object means what it did';

CREATE OR REPLACE PROCEDURE @extschema@.idgen_migration_run_as(
    role regrole,
    schema regnamespace,
    path text,
    statement text)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF num_nulls(role, schema, path, statement) > 0 THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'the arguments of idgen_migration_run_as must not be null';
    END IF;
    PERFORM idgen_internal.as_role(
        role, schema, format('idgen_internal.execute_under(%L, %L)', path, statement));
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_migration_run_as(regrole, regnamespace, text, text) IS
    'a step of a plan that runs with the rights of an object''s owner, and no others';
