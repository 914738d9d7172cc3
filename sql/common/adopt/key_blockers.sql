--
-- Moving a key to idgen_next(): what keeps it from taking IDs, however wide it is
--

CREATE OR REPLACE FUNCTION idgen_internal.sequence_users(seq regclass)
RETURNS TABLE (classid oid, objid oid, description text)
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT d.classid, d.objid, pg_describe_object(d.classid, d.objid, d.objsubid)
    FROM pg_depend d
    WHERE d.refclassid = 'pg_class'::regclass
      AND d.refobjid = seq
    UNION
    SELECT 'pg_proc'::regclass, routine, 'function ' || routine
    FROM idgen_internal.migration_functions_naming(seq) routine
$$;
COMMENT ON FUNCTION idgen_internal.sequence_users IS
    'the objects that depend on a sequence, and the functions that name it';

CREATE OR REPLACE FUNCTION idgen_internal.migration_key_blockers(
    key_table regclass,
    key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH col AS (
        SELECT * FROM idgen_internal.migration_columns(key_table, key_column)
    )
    SELECT format('Column %s is inherited.', col.label),
           'Migrate the topmost table that has the column.'
    FROM col
    WHERE col.is_key
      AND col.rel = key_table
      AND col.inherited

    UNION ALL
    SELECT format('Column %s is generated from other columns.', col.label),
           'Make it an ordinary column with ALTER COLUMN ... DROP EXPRESSION.'
    FROM col
    JOIN pg_attribute a ON a.attrelid = col.rel AND a.attnum = col.attnum
    WHERE col.is_key
      AND a.attgenerated <> ''

    UNION ALL
    SELECT format('Column %s takes its values from table %s.', col.label, k.confrelid::regclass),
           'Migrate the key that it refers to.'
    FROM col
    JOIN pg_constraint k ON k.conrelid = col.rel AND col.attnum = ANY (k.conkey)
    WHERE col.is_key
      AND k.contype = 'f'
      AND k.conparentid = 0
      AND NOT EXISTS (
          SELECT
          FROM col referenced
          WHERE referenced.rel = k.confrelid
            AND referenced.attnum = k.confkey[array_position(k.conkey, col.attnum)])

    UNION ALL
    SELECT format('Table %s belongs to role %s.', col.rel, c.relowner::regrole),
           'Use a role that is a member of every owner.'
    FROM col
    JOIN pg_class c ON c.oid = col.rel
    WHERE (col.is_key OR col.narrow)
      AND NOT pg_has_role(c.relowner, 'USAGE')

    UNION ALL
    SELECT format('Identity sequence %s would be dropped, but %s uses it.', s.seq, u.description),
           'Make what uses an identity sequence call idgen_next() instead.'
    FROM idgen_internal.migration_sequences(key_table, key_column) s
    CROSS JOIN idgen_internal.sequence_users(s.seq) u
    WHERE s.tie = 'i'
$$;
COMMENT ON FUNCTION idgen_internal.migration_key_blockers IS
    'why a key''s default cannot be replaced';

-- Making an ID would change idgen_last().  So one is asked for only when it will be refused,
-- to learn the cause and the cure.
CREATE OR REPLACE FUNCTION idgen_internal.migration_generator_blockers()
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    state text;
    detail text;
BEGIN
    state := idgen_internal.current_state();
    IF state NOT IN ('ready', 'standby') THEN
        PERFORM idgen_internal.next_id();
    END IF;
EXCEPTION
    -- ID000 is the class of the generator's own errors.
    WHEN SQLSTATE 'ID000' OR object_not_in_prerequisite_state THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
        blocker := rtrim(format('This server makes no IDs (%s). %s', SQLERRM, detail));
        RETURN NEXT;
    WHEN insufficient_privilege OR read_only_sql_transaction THEN
        blocker := format('This server makes no IDs: its state is %s.', state);
        hint := 'Call idgen_next() to see the cause.';
        RETURN NEXT;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_generator_blockers IS
    'why this server cannot make IDs';

CREATE OR REPLACE FUNCTION idgen_internal.migration_value_blockers(
    key_table regclass,
    key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    new_id CONSTANT bigint := idgen_internal.first_id_at(clock_timestamp() + interval '1 ms');
    highest bigint;
BEGIN
    IF NOT has_column_privilege(key_table, key_column, 'SELECT') THEN
        blocker := format('The current role may not read column %s.%I.', key_table, key_column);
        hint := 'Have the SELECT privilege granted to it.';
        RETURN NEXT;
    -- Where row security would hide rows, the caller must lift it and check again.
    ELSIF idgen_internal.can_read_as_owner(key_table) THEN
        highest := idgen_internal.as_owner(
            key_table, format('SELECT max(%I) FROM %s', key_column, key_table))::bigint;
    END IF;

    IF highest >= new_id THEN
        blocker := format(
            'Column %s.%I holds %s, above the IDs of today, so a later ID could repeat a value.',
            key_table, key_column, highest);
        hint := 'If the keys are IDs with an earlier epoch, build idgen with that epoch as '
                'EPOCH_MS. Otherwise give those rows lower values, as with idgen_backfill_id().';
        RETURN NEXT;
    END IF;

    RETURN QUERY
    SELECT format('Table %s has no partition for the IDs of today.', rel),
           'Add partitions with idgen_create_partitions(), or a default partition.'
    FROM idgen_internal.tables_with_no_partition_for(key_table, key_column, new_id) rel;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_value_blockers IS
    'why new IDs would not fit into a table';
