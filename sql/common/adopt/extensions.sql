--
-- Moving a key to idgen_next(): tables that other extensions manage
--

CREATE OR REPLACE FUNCTION idgen_internal.migration_citus_blockers(
    key_table regclass,
    key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    undistribute CONSTANT text :=
        'Make the table local with undistribute_table(), migrate, and distribute it again.';
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN;
    END IF;

    RETURN QUERY
    SELECT format('Column %s.%I is the distribution column, which Citus cannot alter.',
                  key_table, key_column),
           undistribute
    FROM pg_dist_partition p
    WHERE p.logicalrelid = key_table
      AND column_to_column_name(p.logicalrelid, p.partkey) = key_column;

    RETURN QUERY
    SELECT format('Column %s must be widened, but Citus manages its table.', col.label),
           undistribute
    FROM idgen_internal.migration_columns(key_table, key_column) col
    WHERE col.narrow
      AND NOT col.inherited
      AND idgen_internal.is_citus_relation(col.rel);

    RETURN QUERY
    SELECT format('Column %s.%I is an identity, which Citus cannot drop.', s.rel, key_column),
           'Copy the rows to a new table whose key has DEFAULT idgen_next().'
    FROM idgen_internal.migration_sequences(key_table, key_column) s
    WHERE s.tie = 'i'
      AND idgen_internal.is_citus_relation(s.rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_citus_blockers IS
    'the steps of a plan that Citus would refuse';

-- pg_partman makes every partition up to the highest key, and measures retention from there.
CREATE OR REPLACE FUNCTION idgen_internal.migration_partman_blockers(
    key_table regclass,
    key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    config regclass;
    range_key record;
    is_managed boolean;
BEGIN
    SELECT c.oid INTO config
    FROM pg_extension e
    JOIN pg_class c ON c.relnamespace = e.extnamespace
    WHERE e.extname = 'pg_partman'
      AND c.relname = 'part_config';
    IF NOT FOUND THEN
        RETURN;
    END IF;

    FOR range_key IN
        SELECT col.label, n.nspname || '.' || c.relname AS parent_table
        FROM idgen_internal.migration_columns(key_table, key_column) col
        JOIN pg_partitioned_table p ON p.partrelid = col.rel AND p.partattrs[0] = col.attnum
        JOIN pg_class c ON c.oid = col.rel
        JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE p.partstrat = 'r'
    LOOP
        BEGIN
            EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE parent_table = $1)', config)
            INTO is_managed
            USING range_key.parent_table;
            IF is_managed THEN
                blocker := format('pg_partman partitions by column %s, and would take every old '
                                  'partition for expired.', range_key.label);
                hint := 'Delete the table''s row from part_config, and use '
                        'idgen_set_partitioning(), which keeps serial keys.';
                RETURN NEXT;
            END IF;
        EXCEPTION WHEN insufficient_privilege THEN
            blocker := format('pg_partman may partition by column %s, but the current role may '
                              'not read %s.', range_key.label, config);
            hint := 'Have the SELECT privilege on part_config granted to it, and USAGE on its '
                    'schema.';
            RETURN NEXT;
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_partman_blockers IS
    'why pg_partman would drop old rows once the key holds IDs';

CREATE OR REPLACE FUNCTION idgen_internal.is_timescaledb_chunk(rel regclass) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension e WHERE e.extname = 'timescaledb') THEN
        RETURN false;
    END IF;
    RETURN EXISTS (
        SELECT
        FROM timescaledb_information.chunks c
        WHERE format('%I.%I', c.chunk_schema, c.chunk_name) = rel::text);
END
$$;
COMMENT ON FUNCTION idgen_internal.is_timescaledb_chunk IS
    'whether a table is a chunk, whose own checks only bound its range';

-- TimescaleDB measures chunks and retention in units of the key.
CREATE OR REPLACE FUNCTION idgen_internal.migration_timescaledb_blockers(
    key_table regclass,
    key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    ids_per_second CONSTANT bigint := 1000 * @IDS_PER_MS@::bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension e WHERE e.extname = 'timescaledb') THEN
        RETURN;
    END IF;

    RETURN QUERY
    WITH dimension AS (
        SELECT col.label, d.*
        FROM idgen_internal.migration_columns(key_table, key_column) col
        JOIN pg_class c ON c.oid = col.rel
        JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN timescaledb_information.dimensions d
            ON d.hypertable_schema = n.nspname
           AND d.hypertable_name = c.relname
           AND d.column_name = col.attname
        WHERE d.integer_interval IS NOT NULL
    )
    SELECT format('Column %s is the range of a hypertable whose retention policy would then '
                  'drop every old row.', d.label),
           'Call remove_retention_policy(), and add it again only after a backfill has given '
           'the old rows IDs.'
    FROM dimension d
    JOIN timescaledb_information.jobs j USING (hypertable_schema, hypertable_name)
    WHERE j.proc_name = 'policy_retention'
      AND d.dimension_number = 1

    UNION ALL
    SELECT format('Column %s is the range of a hypertable whose chunks, %s wide, would hold '
                  'less than a second of IDs.', d.label, d.integer_interval),
           'Make the column bigint, and pass a width such as idgen_span(''1 day'') to '
           'set_chunk_time_interval().'
    FROM dimension d
    WHERE d.integer_interval < ids_per_second;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_timescaledb_blockers IS
    'why a hypertable would lose rows, or get a chunk for each';
