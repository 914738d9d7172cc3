--
-- Probes: functions whose bodies are strings
--
-- PostgreSQL does not know what such a body uses, and so lets a column change under it.  But it
-- checks a new SQL function against the tables, without running it.  So each statement of a body
-- is made an SQL function on the twins, with the body's variables as its parameters.
--

-- This is no parser.  A piece that it cuts wrongly fails on narrow twins too, and is ignored.
CREATE OR REPLACE FUNCTION idgen_internal.statements_in(source text)
RETURNS TABLE (statement text, is_result boolean)
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE ROWS 5
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    query CONSTANT text := E'(?:^|\\m(?:begin|then|else|in|for))\\s*?(return\\s+query\\s+)?'
                            '((?:select|perform|insert|update|delete|with)\\M.*)$';
    value CONSTANT text := E'(?::=|\\mreturn(?:\\s+next)?\\s)(.*)$';
    condition CONSTANT text := E'\\m(?:if|elsif|while)\\M(.*?)(?:\\mthen\\M|$)';
    targets CONSTANT text :=
        E'(?<!insert\\s{1,8})\\minto\\s+(strict\\s+)?[\\w."]+(\\s*,\\s*[\\w."]+)*';
    piece text;
    parts text[];
BEGIN
    FOR piece IN SELECT regexp_split_to_table(source, E';|\\mloop\\M', 'i') LOOP
        parts := regexp_match(piece, query, 'i');
        is_result := parts[1] IS NOT NULL;
        statement := regexp_replace(regexp_replace(parts[2], '^perform', 'SELECT', 'i'),
                                    targets, '', 'i');
        statement := coalesce(statement, 'SELECT ' || (regexp_match(piece, value, 'i'))[1]);
        IF statement IS NOT NULL THEN
            RETURN NEXT;
        END IF;

        RETURN QUERY
        SELECT 'SELECT ' || found_condition[1], false
        FROM regexp_matches(piece, condition, 'gi') found_condition;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.statements_in IS
    'the queries and expressions of a PL/pgSQL body as SQL, and which follow RETURN QUERY';

-- An SQL function cannot have a parameter of type record, so each gets only those that it names.
CREATE OR REPLACE FUNCTION idgen_internal.parameters_for(
    function_id oid,
    statement text,
    trigger_table regclass)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH variables AS (
        SELECT v.*
        FROM idgen_internal.variables_of(function_id) WITH ORDINALITY v
        UNION ALL
        SELECT 'variable', unnest(ARRAY['new', 'old']), trigger_table::text, NULL
        WHERE trigger_table IS NOT NULL
    )
    SELECT string_agg(concat_ws(' ', CASE WHEN v.name !~ '^[$]' THEN v.name END,
                                regexp_replace(v.type, '%rowtype', '', 'i')),
                      ', ' ORDER BY v.ordinality)
    FROM variables v
    WHERE v.kind = 'parameter'
       OR lower(btrim(v.name, '"'))
          = ANY (regexp_split_to_array(lower(statement), '[^[:alnum:]_$]+'))
$$;
COMMENT ON FUNCTION idgen_internal.parameters_for IS
    'the variables that a statement of a function needs, as a list of parameters';

-- RETURN QUERY takes no cast, not even from bigint to int, and neither does a call of int4abs.
CREATE OR REPLACE FUNCTION idgen_internal.result_checks(f pg_proc, query text)
RETURNS TABLE (statement text, meaning text)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
AS $$
    WITH named_columns AS (
        SELECT row_number() OVER (ORDER BY v.ordinality) AS place, v.name, v.type
        FROM idgen_internal.variables_of(f.oid) WITH ORDINALITY v
        WHERE v.kind = 'result column'
    ),
    result_columns AS (
        SELECT c.place, 'result column ' || c.name AS label, c.type
        FROM named_columns c
        UNION ALL
        SELECT 1, 'result', f.prorettype::regtype::text
        WHERE NOT EXISTS (TABLE named_columns)
    )
    SELECT format('SELECT pg_catalog.int4abs(q.c%s) FROM (%s) q (%s)', c.place, query,
                  (SELECT string_agg('c' || n, ', ') FROM generate_series(1, c.place) n)),
           format('RETURN QUERY would give a bigint for its %s, which is declared as %s',
                  c.label, c.type)
    FROM result_columns c
    WHERE c.type IN ('integer', 'smallint')
$$;
COMMENT ON FUNCTION idgen_internal.result_checks IS
    'queries that fail if the query of a RETURN QUERY has a bigint where the result is narrow';

CREATE OR REPLACE FUNCTION idgen_internal.function_checks(f pg_proc, trigger_table regclass)
RETURNS TABLE (parameters text, result text, body text, meaning text)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 5
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    CASE (SELECT l.lanname FROM pg_language l WHERE l.oid = f.prolang)
    WHEN 'sql' THEN
        RETURN QUERY
        SELECT pg_get_function_arguments(f.oid), coalesce(pg_get_function_result(f.oid), 'void'),
               f.prosrc COLLATE "default", NULL;
    WHEN 'plpgsql' THEN
        RETURN QUERY
        WITH pieces AS (
            SELECT * FROM idgen_internal.statements_in(idgen_internal.source_of(f.oid))
        ),
        checks AS (
            SELECT p.statement, NULL AS meaning
            FROM pieces p
            UNION
            SELECT c.*
            FROM pieces p
            CROSS JOIN idgen_internal.result_checks(f, p.statement) c
            WHERE p.is_result
        )
        SELECT idgen_internal.parameters_for(f.oid, c.statement, trigger_table), 'void',
               c.statement, c.meaning
        FROM checks c;
    ELSE
        RETURN;
    END CASE;
END
$$;
COMMENT ON FUNCTION idgen_internal.function_checks IS
    'the SQL functions that stand for a function; none if it is in another language';

-- A function is tried as the owner of a table that it uses, if its author has that role's rights.
-- The swap itself carries over one that has a standard body.
CREATE OR REPLACE FUNCTION idgen_internal.function_probes(tables regclass[], twins jsonb)
RETURNS TABLE (rel regclass, subject text, statement text, schemas text[], meaning text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    f pg_proc;
    used record;
    trigger_table regclass;
    c record;
    each_table regclass;
BEGIN
    FOR used IN
        SELECT u.function_id, array_agg(u.rel ORDER BY u.rel) AS tables
        FROM idgen_internal.functions_using(tables) u
        JOIN pg_proc p ON p.oid = u.function_id
        JOIN pg_class t ON t.oid = u.rel
        WHERE p.prosqlbody IS NULL
          AND twins ? u.rel::text
          AND idgen_internal.has_rights_of(p.proowner, t.relowner)
        GROUP BY u.function_id
    LOOP
        f := (SELECT p FROM pg_proc p WHERE p.oid = used.function_id);
        rel := used.tables[1];
        subject := format('Function %s', f.oid::regprocedure);
        schemas := ARRAY(
            SELECT o.option_value
            FROM pg_options_to_table(f.proconfig) o
            WHERE o.option_name = 'search_path'
              AND o.option_value <> '""');
        trigger_table := (
            SELECT min(t.tgrelid)
            FROM pg_trigger t
            WHERE t.tgfoid = f.oid
              AND t.tgrelid = ANY (used.tables));

        FOR c IN SELECT * FROM idgen_internal.function_checks(f, trigger_table) LOOP
            FOREACH each_table IN ARRAY used.tables LOOP
                SELECT idgen_internal.replace_relation(c.parameters, each_table, twin),
                       idgen_internal.replace_relation(c.result, each_table, twin),
                       idgen_internal.replace_relation(c.body, each_table, twin)
                INTO c.parameters, c.result, c.body
                FROM jsonb_extract_path_text(twins, each_table::text) twin;
            END LOOP;

            statement := format('CREATE FUNCTION pg_temp.idgen_probe(%s) RETURNS %s '
                                'LANGUAGE sql AS %L', c.parameters, c.result, c.body);
            meaning := c.meaning;
            RETURN NEXT;
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.function_probes IS
    'SQL that checks each statement of the functions that use these tables against their twins';
