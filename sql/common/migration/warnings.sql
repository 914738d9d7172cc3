--
-- Moving a key to idgen_next(): what the plan cannot carry over
--

CREATE OR REPLACE FUNCTION idgen_internal.migration_default_warnings(key_table regclass, key_column name) RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    WITH col AS (
        SELECT c.*, a.attidentity, e.oid AS default_oid, pg_get_expr(e.adbin, e.adrelid) AS expression
        FROM idgen_internal.migration_columns(key_table, key_column) c
             JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.rel, c.attnum)
             LEFT JOIN pg_attrdef e ON (e.adrelid, e.adnum) = (c.rel, c.attnum)
    ), kept AS (SELECT DISTINCT seq FROM idgen_internal.migration_sequences(key_table, key_column) WHERE tie <> 'i')

    SELECT 'lastval() and currval() will not return the new key: use RETURNING.'
    UNION ALL
    SELECT format('Column %s is GENERATED ALWAYS, but will accept explicit values.', label)
    FROM col WHERE is_key AND attidentity = 'a' AND NOT inherited
    UNION ALL
    SELECT format('Column %s loses its default, %s.', label, expression) FROM col
    WHERE is_key AND expression !~ '^nextval[(]''[^'']*''::regclass[)]$'
      AND expression <> idgen_internal.next_function()::text
    UNION ALL
    SELECT format('Column %s refers to the key, but still makes values of its own.', label)
    FROM col WHERE NOT is_key AND NOT inherited AND (attidentity <> '' OR expression LIKE '%nextval(%')
    UNION ALL
    SELECT format('Sequence %s is kept: drop it once nothing calls it.', seq) FROM kept
    UNION ALL
    SELECT format('Sequence %s is shared with %s, which will go on using it.', seq, use.name)
    FROM kept, LATERAL (
        SELECT pg_describe_object(classid, objid, objsubid) FROM pg_depend
        WHERE (refclassid, refobjid) = ('pg_class'::regclass, seq)
          AND NOT EXISTS (SELECT FROM col WHERE is_key AND (classid, objid) = ('pg_attrdef'::regclass, default_oid))
        UNION
        SELECT 'function ' || f FROM idgen_internal.migration_functions_naming(seq) f
    ) use (name) WHERE strpos(use.name, 'idgen_shadow_') = 0
$$;
COMMENT ON FUNCTION idgen_internal.migration_default_warnings IS 'what changes with a key''s default';

-- The modifier of numeric holds its precision and scale, and that of varchar its length, each plus 4.
CREATE OR REPLACE FUNCTION idgen_internal.is_too_small_for_ids(type regtype, modifier int) RETURNS boolean
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN type = ANY ('{int2, int4, float4, float8, int2[], int4[], float4[], float8[]}'::regtype[])
       OR modifier >= 4 AND CASE WHEN type = ANY ('{numeric, numeric[]}'::regtype[]) THEN ((modifier - 4) >> 16) - ((modifier - 4) & 2047) < 19
                                 ELSE type = ANY ('{varchar, bpchar, varchar[], bpchar[]}'::regtype[]) AND modifier - 4 < 19 END;
COMMENT ON FUNCTION idgen_internal.is_too_small_for_ids IS 'whether a type would refuse or round a number of 19 digits';

-- No constraint reveals these, so each is a guess.
CREATE OR REPLACE FUNCTION idgen_internal.migration_usage_warnings(key_table regclass, key_column name) RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    WITH col AS (SELECT * FROM idgen_internal.migration_columns(key_table, key_column)),
    related AS (
        SELECT p.oid::regprocedure AS name,
               concat_ws(' ', pg_get_function_arguments(p.oid), pg_get_function_result(p.oid), p.prosrc) AS source
        FROM pg_proc p
        WHERE p.oid IN (SELECT idgen_internal.migration_functions_naming(rel) FROM col WHERE NOT inherited
                        UNION SELECT tgfoid FROM pg_trigger JOIN col ON tgrelid = rel WHERE NOT tgisinternal)
    ), likely (pattern) AS (
        -- For categories.id: category_id, "CategoryId", parent_category_ids
        SELECT regexp_replace(relname, '(ies|es|s)$|[[:punct:]]', '', 'gi') || '(y|e|s|es|ies)?'
               || regexp_replace(key_column, '[[:punct:]]', '', 'g') || 's?$'
        FROM pg_class WHERE oid = key_table
    )
    SELECT format('Function %s may keep the key in a narrow integer.', name)
    FROM related WHERE source ~* E'\\m(int|int2|int4|integer|smallint)\\M'
    UNION ALL
    SELECT format('Function %s may read the key with lastval() or currval().', name)
    FROM related WHERE source ~* E'\\m(lastval|currval)\\M'
    UNION ALL
    SELECT format('Column %s.%I has no foreign key and stays narrow, but its name suggests that it holds the key.',
                  t.oid::regclass, a.attname)
    FROM likely, pg_attribute a JOIN pg_class t ON t.oid = a.attrelid
    WHERE t.relkind IN ('r', 'p', 'f') AND a.attinhcount = 0
      AND t.relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
      AND idgen_internal.is_too_small_for_ids(a.atttypid, a.atttypmod)
      AND (regexp_replace(a.attname, '[[:punct:]]', '', 'g') ~* pattern
           OR a.attname IN (SELECT attname FROM col WHERE attname NOT IN (key_column, 'id')))
      AND (t.oid, a.attnum) NOT IN (SELECT rel, attnum FROM col)
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE (conrelid, contype) = (t.oid, 'f') AND a.attnum = ANY (conkey))
    UNION ALL
    -- The pairs of Rails and Laravel (target_type, target_id), and of Django
    SELECT format('Column %s.%I stays narrow, but beside column %I it may hold the keys of any table.',
                  t.oid::regclass, a.attname, kind.attname)
    FROM pg_attribute a JOIN pg_class t ON t.oid = a.attrelid JOIN pg_attribute kind ON kind.attrelid = t.oid
    WHERE t.relkind IN ('r', 'p', 'f') AND a.attinhcount = 0
      AND t.relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
      AND a.attname ~* '.id$' AND idgen_internal.is_too_small_for_ids(a.atttypid, a.atttypmod)
      AND (lower(kind.attname) IN (SELECT lower(left(a.attname, -2)) || unnest('{type, kind, class, table}'::text[]))
           OR (a.attname, kind.attname) = ('object_id', 'content_type_id'))
      AND (t.oid, a.attnum) NOT IN (SELECT rel, attnum FROM col)
      AND NOT EXISTS (SELECT FROM pg_constraint WHERE (conrelid, contype) = (t.oid, 'f') AND a.attnum = ANY (conkey))
    UNION ALL
    SELECT format('Check constraint %I on column %s must accept 19-digit values.', c.conname, label)
    FROM col JOIN pg_attribute a ON (a.attrelid, a.attnum) = (rel, col.attnum)
         JOIN pg_constraint c ON (c.conrelid = rel AND a.attnum = ANY (c.conkey)) OR c.contypid = a.atttypid
    WHERE c.contype = 'c' AND c.conislocal
    UNION ALL
    SELECT format('Policy %I on table %s may compare the key with a narrow integer.', polname, polrelid::regclass)
    FROM idgen_internal.migration_policies(key_table, key_column) p
    WHERE idgen_internal.policy_clauses(p) ~ '::(integer|smallint)' OR EXISTS (
        SELECT FROM pg_depend JOIN pg_proc f ON (f.tableoid, f.oid) = (refclassid, refobjid)
        WHERE (classid, objid) = ('pg_policy'::regclass, p.oid) AND prorettype = ANY ('{int2, int4, int2[], int4[]}'::regtype[]))
    UNION ALL
    SELECT format('Column %s is in publication %I: widen it on the subscribers first.', label, p.pubname)
    FROM col JOIN pg_publication_tables p ON format('%I.%I', p.schemaname, p.tablename) = rel::text WHERE narrow
    UNION ALL
    SELECT format('Column %s is in a foreign table: widen it on the remote server first.', label)
    FROM col JOIN pg_foreign_table ON ftrelid = rel WHERE narrow
$$;
COMMENT ON FUNCTION idgen_internal.migration_usage_warnings IS 'what may break on a key''s new values';

CREATE OR REPLACE FUNCTION idgen_internal.migration_row_warnings(key_table regclass, key_column name) RETURNS SETOF text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    has_serial_keys boolean := true;  -- unless the rows can be seen
BEGIN
    IF idgen_internal.can_read_as_owner(key_table) THEN
        has_serial_keys := idgen_internal.as_owner(key_table, format(
            'EXISTS (SELECT 1 FROM %s WHERE %s)', key_table,
            idgen_internal.range_condition(key_column, int8range(NULL, idgen_internal.serial_key_limit()))));
    END IF;
    IF has_serial_keys THEN
        RETURN NEXT format('Old rows keep their keys, which idgen_timestamp() reads as %s: backfill them if their time matters.',
                           to_char(idgen_internal.time_of(0) AT TIME ZONE INTERVAL '0', 'YYYY-MM-DD'));
        RETURN NEXT format('A loop in steps from min(%1$I) to max(%1$I) will never end: page with ORDER BY and LIMIT.', key_column);
    END IF;
    IF EXISTS (SELECT FROM idgen_internal.migration_columns(key_table, key_column) WHERE narrow) THEN
        RETURN NEXT 'Prepared statements that return a widened column will fail with "cached plan must not change result type": '
                    'have clients reconnect.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_row_warnings IS 'what changes for the rows that a table has, and for their readers';
