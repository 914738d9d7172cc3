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

CREATE OR REPLACE FUNCTION idgen_internal.migration_functions_naming(rel regclass)
RETURNS SETOF regprocedure
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    WITH user_function AS MATERIALIZED (
        SELECT p.oid, p.prosrc
        FROM pg_proc p
        WHERE p.pronamespace <> ALL (ARRAY(
                  SELECT n.oid
                  FROM pg_namespace n
                  WHERE n.nspname IN ('pg_catalog', 'information_schema',
                                      'idgen_internal', 'idgen_portable')))
          AND NOT starts_with(p.proname, 'idgen_')
    )
    SELECT f.oid
    FROM pg_class c
    JOIN user_function f ON strpos(lower(f.prosrc), lower(c.relname)) > 0
    WHERE c.oid = rel
      -- A name inside a string may have its punctuation escaped.
      AND f.prosrc ~* format(E'(?<!\\w)%s(?!\\w)',
                             regexp_replace(c.relname, '[[:punct:]]', '.', 'g'))
      AND NOT EXISTS (
          SELECT
          FROM pg_depend membership
          WHERE membership.classid = 'pg_proc'::regclass
            AND membership.objid = f.oid
            AND membership.deptype = 'e')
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
