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
    keys CONSTANT idgen_internal.table_column[] :=
        ARRAY[(key_table, key_column)::idgen_internal.table_column];
    holders CONSTANT idgen_internal.table_column[] :=
        idgen_internal.holders_of(key_table, key_column);
    failures text[];
    findings text[];
BEGIN
    SELECT array_agg(p.finding) FILTER (WHERE p.proven AND NOT force), array_agg(p.finding)
    INTO failures, findings
    FROM idgen_internal.probe_failures(keys, holders, use_ids => true) p;

    WITH causes (blocker, hint) AS (
        SELECT * FROM unnest(blockers, hints)
        UNION ALL
        SELECT * FROM idgen_internal.migration_blockers(key_table, key_column)
        UNION ALL
        SELECT * FROM idgen_internal.name_blockers(key_table, key_column) WHERE NOT force
        UNION ALL
        SELECT unnest(failures),
               'Change what fails on an ID, or pass force => true to migrate all the same.'
    )
    SELECT array_agg(c.blocker), array_agg(c.hint)
    INTO blockers, hints
    FROM causes c;
    PERFORM idgen_internal.refuse(format('cannot migrate column %s.%I', key_table, key_column),
                                  blockers, hints);

    RETURN ARRAY(
        SELECT unnest(findings) COLLATE "C"
        UNION
        SELECT idgen_internal.switch_warnings(keys, holders)
        UNION
        SELECT idgen_internal.widening_warnings(
            idgen_internal.narrow_columns(key_table, key_column))
        UNION
        SELECT idgen_internal.name_warnings(key_table, key_column, force)
        UNION
        SELECT idgen_internal.finding_warnings(
            idgen_internal.code_findings('{}', keys, holders)
            || idgen_internal.other_scheme_finding(key_table, key_column, s.scheme, s.highest))
        FROM idgen_internal.scheme_of_key(key_table, key_column) s
        ORDER BY 1);
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_review IS
    'refuses a migration that would fail or break something, and else returns its warnings';
