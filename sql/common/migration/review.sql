--
-- Moving a key to idgen_next(): the checks that both methods share
--

CREATE OR REPLACE PROCEDURE idgen_internal.migration_check_arguments(key_table regclass, key_column name)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key_type pg_type;
BEGIN
    IF key_table IS NULL OR key_column IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'table and column must not be null';
    ELSIF NOT EXISTS (SELECT FROM pg_class WHERE oid = key_table AND relkind IN ('r', 'p')) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a table', key_table),
            HINT = 'Name the ordinary or partitioned table that stores the key.';
    END IF;

    SELECT t.* INTO key_type FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE (a.attrelid, a.attname) = (key_table, key_column) AND a.attnum > 0;
    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of table %s does not exist', key_column, key_table),
            HINT = 'Give the name as it is stored, with no double quotes.';
    -- A domain has the output function of its base type.
    ELSIF key_type.typoutput <> ALL ('{int2out, int4out, int8out}'::regproc[]) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column %s.%I is not an integer column', key_table, key_column),
            DETAIL = format('Its type is %s.', key_type.oid::regtype),
            HINT = 'Change its type to bigint, or add a new column with DEFAULT idgen_next().';
    END IF;
END
$$;
COMMENT ON PROCEDURE idgen_internal.migration_check_arguments IS 'checks that a table has an integer column of this name';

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
    FROM idgen_internal.migration_rehearse(key_table, key_column);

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
