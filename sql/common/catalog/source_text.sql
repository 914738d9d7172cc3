--
-- Searching the text of functions and queries
--
-- The catalogs record nothing of what a body in a string uses, so these go by its words.
--

CREATE OR REPLACE FUNCTION idgen_internal.migration_pattern(literal text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN regexp_replace(literal, '([[:punct:]])', E'\\\\\\1', 'g');
COMMENT ON FUNCTION idgen_internal.migration_pattern IS
    'a regular expression that matches just this text';

CREATE OR REPLACE FUNCTION idgen_internal.without_comments(source text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN regexp_replace(source, '--.*|/[*]([^*]|[[:space:]]|[*]+[^*/])*[*]+/', ' ', 'gn');
COMMENT ON FUNCTION idgen_internal.without_comments IS
    'the source of a function, less its comments';

-- The functions in the schema pgtle only hold the scripts of pg_tle's extensions.
CREATE OR REPLACE FUNCTION idgen_internal.user_functions()
RETURNS SETOF pg_proc
LANGUAGE sql STABLE PARALLEL SAFE ROWS 50
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT p.*
    FROM pg_proc p
    WHERE p.pronamespace <> ALL (ARRAY(
              SELECT n.oid
              FROM pg_namespace n
              WHERE n.nspname ~ '^(pg_|information_schema$|idgen_(internal|portable|registry)$)'
                 OR n.nspname = 'pgtle'))
      AND p.prokind IN ('f', 'p')
      AND NOT starts_with(p.proname, 'idgen_')
      AND NOT EXISTS (
          SELECT
          FROM pg_depend membership
          WHERE (membership.classid, membership.objid) = (p.tableoid, p.oid)
            AND membership.deptype = 'e')
$$;
COMMENT ON FUNCTION idgen_internal.user_functions IS
    'the functions and procedures that are neither PostgreSQL''s nor an extension''s';

CREATE OR REPLACE FUNCTION idgen_internal.source_of(function_id oid)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (
        SELECT coalesce(pg_get_function_sqlbody(p.oid), idgen_internal.without_comments(p.prosrc))
        FROM pg_proc p
        WHERE p.oid = function_id);
END
$$;
COMMENT ON FUNCTION idgen_internal.source_of IS 'the body of a function, less its comments';

CREATE OR REPLACE FUNCTION idgen_internal.bare_words(source text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN regexp_replace(regexp_replace(replace(lower(source), '"', ''),
                                     E'\\m\\w+[.]|[(]\\w+[)][.]', '', 'g'),
                      E'\\s+', ' ', 'g');
COMMENT ON FUNCTION idgen_internal.bare_words IS
    'source in lower case and on one line, whose names have no quotes and no qualifiers';

CREATE OR REPLACE FUNCTION idgen_internal.variables_of(function_id oid)
RETURNS TABLE (kind text, name text, type text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 5
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    declaration CONSTANT text :=
        E'^\\s*?("[^"]+"|\\w+)\\s+?(?:constant\\s+?)?(\\S.*?)'
         '\\s*?(?:\\m(?:not\\s+null|default|collate)\\M|:?=|$)';
BEGIN
    RETURN QUERY
    SELECT CASE WHEN a.mode IN ('o', 't') THEN 'result column' ELSE 'parameter' END,
           coalesce(quote_ident(nullif(a.name, '')), '$' || a.place) COLLATE "default",
           a.type::regtype::text
    FROM pg_proc p
    CROSS JOIN unnest(coalesce(p.proallargtypes, p.proargtypes::oid[]), p.proargnames,
                      p.proargmodes) WITH ORDINALITY a (type, name, mode, place)
    WHERE p.oid = function_id
    ORDER BY a.place;

    RETURN QUERY
    SELECT 'variable', part[1], regexp_replace(part[2], E'^constant\\s+', '', 'i')
    FROM regexp_matches(idgen_internal.source_of(function_id) COLLATE "default",
                        E'\\mdeclare\\M(.*?)\\mbegin\\M', 'gi') section
    CROSS JOIN regexp_split_to_table(section[1], E';|\\mdeclare\\M', 'i') statement
    CROSS JOIN regexp_match(statement, declaration, 'i') part
    WHERE part IS NOT NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.variables_of IS
    'the parameters and result columns of a function, and what its DECLARE sections have';

CREATE OR REPLACE FUNCTION idgen_internal.migration_functions_naming(rel regclass)
RETURNS SETOF regprocedure
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT f.oid
    FROM pg_class c
    JOIN idgen_internal.user_functions() f ON strpos(lower(f.prosrc), lower(c.relname)) > 0
    WHERE c.oid = rel
      -- A name inside a string may have its punctuation escaped.
      AND f.prosrc ~* format(E'(?<!\\w)%s(?!\\w)',
                             regexp_replace(c.relname, '[[:punct:]]', '.', 'g'))
$$;
COMMENT ON FUNCTION idgen_internal.migration_functions_naming IS
    'the user''s functions whose text names a relation';

CREATE OR REPLACE FUNCTION idgen_internal.assigns_column(trigger_function oid, column_name name)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    field CONSTANT text := format('"?%s"?', idgen_internal.migration_pattern(column_name));
    statement_start CONSTANT text := E'(;|\\m(begin|then|else|loop))\\s*';
    -- A "=" inside a CASE expression compares.
    becomes CONSTANT text := E'\\s*(:=|=(?![^;]*\\mend\\M)|=(?=[^;]*\\mcase\\M))';
    -- Keeping the old value is for updates.
    not_old_value CONSTANT text := format(E'(?!\\s*old[.]%s\\s*;)', field);
    into_list CONSTANT text := E'\\minto\\s+(strict\\s+)?([\\w."]+\\s*,\\s*)*';
    source text;
BEGIN
    SELECT idgen_internal.without_comments(p.prosrc) INTO source
    FROM pg_proc p
    WHERE p.oid = trigger_function;

    RETURN source ~* (statement_start || 'new[.]' || field || becomes || not_old_value)
        OR source ~* (into_list || 'new[.]' || field || E'(?!\\w)');
END
$$;
COMMENT ON FUNCTION idgen_internal.assigns_column IS
    'whether the source of a trigger function sets this column of the new row';
