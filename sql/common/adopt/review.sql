--
-- Moving a key to idgen_next(): the checks that both methods share
--

CREATE OR REPLACE FUNCTION idgen_internal.migration_blockers(key_table regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM idgen_internal.migration_key_blockers(key_table, key_column)
    UNION ALL
    SELECT *
    FROM idgen_internal.column_blockers(idgen_internal.narrow_columns(key_table, key_column))
    UNION ALL
    SELECT * FROM idgen_internal.migration_citus_blockers(key_table, key_column)
    UNION ALL
    SELECT * FROM idgen_internal.migration_partman_blockers(key_table, key_column)
    UNION ALL
    SELECT * FROM idgen_internal.migration_timescaledb_blockers(key_table, key_column)
    UNION ALL
    SELECT * FROM idgen_internal.migration_generator_blockers()
    UNION ALL
    SELECT * FROM idgen_internal.migration_value_blockers(key_table, key_column)
$$;
COMMENT ON FUNCTION idgen_internal.migration_blockers IS
    'what prevents a migration by either method';

-- The arguments "blockers" and "hints" are those of the method.
CREATE OR REPLACE FUNCTION idgen_internal.migration_review(
    key_table regclass,
    key_column name,
    force boolean,
    blockers text[],
    hints text[])
RETURNS text[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    failures text[];
    findings text[];
BEGIN
    SELECT array_agg(p.finding) FILTER (WHERE p.proven AND NOT force), array_agg(p.finding)
    INTO failures, findings
    FROM idgen_internal.migration_probe(key_table, key_column) p;

    WITH causes (blocker, hint) AS (
        SELECT * FROM unnest(blockers, hints)
        UNION ALL
        SELECT * FROM idgen_internal.migration_blockers(key_table, key_column)
        UNION ALL
        SELECT unnest(failures),
               'Change what fails on a 19-digit key, or pass force => true to migrate all the same.'
    )
    SELECT array_agg(c.blocker), array_agg(c.hint)
    INTO blockers, hints
    FROM causes c;
    PERFORM idgen_internal.refuse(format('cannot migrate column %s.%I', key_table, key_column),
                                  blockers, hints);

    RETURN ARRAY(
        SELECT unnest(findings) COLLATE "C"
        UNION
        SELECT idgen_internal.migration_default_warnings(key_table, key_column)
        UNION
        SELECT idgen_internal.migration_row_warnings(key_table, key_column)
        UNION
        SELECT idgen_internal.migration_usage_warnings(key_table, key_column)
        ORDER BY 1);
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_review IS
    'refuses a migration that would fail or break something, and else returns its warnings';
