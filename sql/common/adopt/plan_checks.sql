--
-- What ALTER TABLE cannot do, and the checks that a plan makes while it runs
--
-- A plan may be run long after it was made.  Saved plans call the public procedures here by name.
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
    SELECT * FROM idgen_internal.rewrite_key_blockers(widened)
    UNION ALL
    SELECT * FROM idgen_internal.stored_row_blockers(idgen_internal.tables_of(widened))
$$;
COMMENT ON FUNCTION idgen_internal.rewrite_blockers IS 'why columns cannot be widened in place';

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
    dump int;
BEGIN
    PERFORM pg_stat_clear_snapshot();
    SELECT a.pid
    INTO dump
    FROM pg_stat_activity a
    WHERE a.datname = current_database()
      AND a.application_name = 'pg_dump';

    IF FOUND THEN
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

CREATE OR REPLACE PROCEDURE @extschema@.idgen_migration_recheck(
    key_table regclass,
    key_column name,
    digest text)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET jit = off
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
