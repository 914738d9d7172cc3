--
-- Moving a key to idgen_next(): tables that other extensions manage
--

CREATE OR REPLACE FUNCTION idgen_internal.migration_citus_blockers(key_table regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    undistribute CONSTANT text := 'Make the table local with undistribute_table(), migrate, and distribute it again.';
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN;
    END IF;

    RETURN QUERY
    SELECT format('Column %s.%I is the distribution column, which Citus cannot alter.', key_table, key_column), undistribute
    FROM pg_dist_partition WHERE logicalrelid = key_table AND column_to_column_name(logicalrelid, partkey) = key_column
    UNION ALL
    SELECT format('Column %s must be widened, but Citus manages its table.', label), undistribute
    FROM idgen_internal.migration_columns(key_table, key_column)
    WHERE narrow AND NOT inherited AND idgen_internal.is_citus_relation(rel)
    UNION ALL
    SELECT format('Column %s.%I is an identity, which Citus cannot drop.', rel, key_column),
           'Copy the rows to a new table whose key has DEFAULT idgen_next().'
    FROM idgen_internal.migration_sequences(key_table, key_column)
    WHERE tie = 'i' AND idgen_internal.is_citus_relation(rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_citus_blockers IS 'the steps of a plan that Citus would refuse';

-- pg_partman makes every partition up to the highest key, and measures retention from there.
CREATE OR REPLACE FUNCTION idgen_internal.migration_partman_blockers(key_table regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    config CONSTANT regclass := (SELECT c.oid FROM pg_extension e JOIN pg_class c ON c.relnamespace = e.extnamespace
                                 WHERE (e.extname, c.relname) = ('pg_partman', 'part_config'));
    is_managed boolean;
    col record;
BEGIN
    FOR col IN SELECT k.label, k.attname, n.nspname || '.' || c.relname AS parent_table
               FROM idgen_internal.migration_columns(key_table, key_column) k
                    JOIN pg_class c ON c.oid = k.rel JOIN pg_namespace n ON n.oid = c.relnamespace
               WHERE config IS NOT NULL
                 AND EXISTS (SELECT FROM pg_partitioned_table WHERE (partrelid, partstrat, partattrs[0]) = (k.rel, 'r', k.attnum))
    LOOP
        BEGIN
            EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE parent_table = $1)', config) INTO is_managed USING col.parent_table;
            RETURN QUERY
            SELECT format('pg_partman partitions by column %s, and would take every old partition for expired.', col.label),
                   'Delete the table''s row from part_config, and use idgen_set_partitioning(), which keeps serial keys.'
            WHERE is_managed;
        EXCEPTION WHEN insufficient_privilege THEN
            RETURN QUERY
            SELECT format('pg_partman may partition by column %s, but the current role may not read %s.', col.label, config),
                   'Have the SELECT privilege on part_config granted to it, and USAGE on its schema.';
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_partman_blockers IS 'why pg_partman would drop old rows once the key holds IDs';

CREATE OR REPLACE FUNCTION idgen_internal.is_timescaledb_chunk(rel regclass) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'timescaledb') THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM timescaledb_information.chunks WHERE format('%I.%I', chunk_schema, chunk_name) = rel::text);
END
$$;
COMMENT ON FUNCTION idgen_internal.is_timescaledb_chunk IS 'whether a table is a chunk, whose own checks only bound its range';

-- TimescaleDB measures chunks and retention in units of the key.
CREATE OR REPLACE FUNCTION idgen_internal.migration_timescaledb_blockers(key_table regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids_per_second CONSTANT bigint := 1000::bigint << 22;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'timescaledb') THEN
        RETURN;
    END IF;

    RETURN QUERY
    WITH dimension AS (
        SELECT k.label, d.*
        FROM idgen_internal.migration_columns(key_table, key_column) k
             JOIN pg_class c ON c.oid = k.rel JOIN pg_namespace n ON n.oid = c.relnamespace
             JOIN timescaledb_information.dimensions d
                 ON (d.hypertable_schema, d.hypertable_name, d.column_name) = (n.nspname, c.relname, k.attname)
        WHERE d.integer_interval IS NOT NULL
    )
    SELECT format('Column %s is the range of a hypertable whose retention policy would then drop every old row.', label),
           'Call remove_retention_policy(), and add it again only after a backfill has given the old rows IDs.'
    FROM dimension JOIN timescaledb_information.jobs j USING (hypertable_schema, hypertable_name)
    WHERE j.proc_name = 'policy_retention' AND dimension_number = 1
    UNION ALL
    SELECT format('Column %s is the range of a hypertable whose chunks, %s wide, would hold less than a second of IDs.',
                  label, integer_interval),
           'Make the column bigint, and pass a width such as idgen_span(''1 day'') to set_chunk_time_interval().'
    FROM dimension WHERE integer_interval < ids_per_second;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_timescaledb_blockers IS 'why a hypertable would lose rows, or get a chunk for each';
