--
-- Moving a key to idgen_next(): the checks that both methods share
--

CREATE OR REPLACE FUNCTION idgen_internal.migration_review(key_table regclass, key_column name, force boolean, online boolean) RETURNS text[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message CONSTANT text := format('cannot migrate column %s.%I', key_table, key_column);
    blockers text[];
    hints text[];
    failures text[];
    findings text[];
BEGIN
    SELECT array_agg(finding) FILTER (WHERE proven AND NOT force), array_agg(finding) INTO failures, findings
    FROM idgen_internal.migration_probe(key_table, key_column);

    SELECT array_agg(blocker), array_agg(hint) INTO blockers, hints
    FROM (SELECT * FROM idgen_internal.migration_blockers(key_table, key_column)
          UNION ALL SELECT * FROM idgen_internal.shadow_blockers(key_table, key_column) WHERE online
          UNION ALL SELECT * FROM idgen_internal.copy_blockers(idgen_internal.narrow_tables(key_table, key_column)) WHERE online
          UNION ALL SELECT unnest(failures), 'Change what fails on a 19-digit key, or pass force => true to migrate all the same.') b;
    PERFORM idgen_internal.refuse(message, blockers, hints);

    RETURN ARRAY(SELECT unnest(findings) COLLATE "C"
                 UNION SELECT idgen_internal.migration_default_warnings(key_table, key_column)
                 UNION SELECT idgen_internal.migration_row_warnings(key_table, key_column)
                 UNION SELECT idgen_internal.migration_usage_warnings(key_table, key_column) ORDER BY 1);
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_review IS 'refuses a migration that would fail or break something, and else returns its warnings';
