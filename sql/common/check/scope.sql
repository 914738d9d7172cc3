--
-- The schemas, tables and columns that a call on a whole application is about
--

-- A partition goes with its parent.
CREATE OR REPLACE FUNCTION idgen_internal.user_tables()
RETURNS SETOF pg_class
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.*
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p')
      AND NOT c.relispartition
      AND n.nspname !~ '^(pg_|information_schema$|idgen_(internal|portable|registry)$)'
      AND NOT starts_with(c.relname, 'idgen_')
      AND NOT EXISTS (
          SELECT
          FROM pg_depend membership
          WHERE (membership.classid, membership.objid) = (c.tableoid, c.oid)
            AND membership.deptype = 'e')
$$;
COMMENT ON FUNCTION idgen_internal.user_tables IS
    'the tables that are neither PostgreSQL''s nor an extension''s';

-- graphile-worker casts these keys to int in its own queries.  Its schema can have any name.
CREATE OR REPLACE FUNCTION idgen_internal.tables_with_narrow_client()
RETURNS TABLE (rel regclass, client text)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 3
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.oid, 'graphile-worker'
    FROM unnest(ARRAY['', '_private_']) prefix
    CROSS JOIN unnest(ARRAY['jobs', 'job_queues', 'tasks']) name
    JOIN pg_class crontabs ON crontabs.relname = (prefix || 'known_crontabs')::name
    JOIN pg_class c ON (c.relname, c.relnamespace) = ((prefix || name)::name, crontabs.relnamespace)
$$;
COMMENT ON FUNCTION idgen_internal.tables_with_narrow_client IS
    'the tables of libraries that are known to fail on IDs, however wide the columns are';

-- The lower the better.  People type a name as SQL has it, as it is stored, or in another case.
CREATE OR REPLACE FUNCTION idgen_internal.name_distance(stored name, typed text)
RETURNS int
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN CASE WHEN btrim(typed) IN (stored::text, format('"%s"', replace(stored, '"', '""'))) THEN 0
            WHEN lower(btrim(typed)) = stored::text THEN 1
            WHEN lower(btrim(typed)) = lower(stored::text) THEN 2 END;
COMMENT ON FUNCTION idgen_internal.name_distance IS
    'how far a name as it was typed is from a stored one; null if they differ';

CREATE OR REPLACE FUNCTION idgen_internal.find_name(typed text, names name[], object text)
RETURNS name
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    nearest CONSTANT name[] := ARRAY(
        SELECT n
        FROM unnest(names) n
        CROSS JOIN idgen_internal.name_distance(n, typed) distance
        WHERE distance IS NOT NULL
        ORDER BY distance
        FETCH FIRST ROW WITH TIES);
BEGIN
    IF cardinality(nearest) > 1 THEN
        RAISE ambiguous_column USING
            MESSAGE = format('%s is ambiguous', object),
            DETAIL = format('It could mean %s.', array_to_string(nearest, ' or '));
    END IF;
    RETURN nearest[1];
END
$$;
COMMENT ON FUNCTION idgen_internal.find_name IS
    'the one of some names that was typed, or null; "object" is for the error';

-- A managed service keeps schemas of its own, which the application's owner must not be asked
-- to change.  A role that only monitors owns nothing, and sees what has been adopted.
CREATE OR REPLACE FUNCTION idgen_internal.default_schemas()
RETURNS regnamespace[]
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT DISTINCT t.relnamespace::regnamespace
        FROM idgen_internal.user_tables() t
        WHERE pg_has_role(t.relowner, 'USAGE')
           OR t.oid IN (SELECT k.rel FROM idgen_internal.adopted_keys() k)
           OR t.oid IN (SELECT p.parent FROM idgen_internal.policy_triggers p))
$$;
COMMENT ON FUNCTION idgen_internal.default_schemas IS
    'the schemas in which the current role owns a table, or some table uses idgen';

CREATE OR REPLACE FUNCTION idgen_internal.find_schemas(schemas name[])
RETURNS regnamespace[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    names CONSTANT name[] := ARRAY(SELECT n.nspname FROM pg_namespace n);
    typed name;
    schema name;
    result regnamespace[] := ARRAY[]::regnamespace[];
BEGIN
    IF cardinality(schemas) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the list of schemas is empty',
            HINT = 'To take in all of your schemas, leave the argument out.';
    END IF;

    FOREACH typed IN ARRAY schemas LOOP
        schema := idgen_internal.find_name(typed, names, format('schema "%s"', typed));
        IF schema IS NULL THEN
            RAISE invalid_schema_name USING MESSAGE = format('schema "%s" does not exist', typed);
        END IF;
        result := result || quote_ident(schema)::regnamespace;
    END LOOP;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.find_schemas IS 'the schemas that a user has named';

-- An entry is [schema.]table or [schema.]table.column.  Without a schema, it means the tables of
-- that name in all of the schemas.
CREATE OR REPLACE FUNCTION idgen_internal.readings_of(entry text, schemas regnamespace[])
RETURNS TABLE (rel regclass, column_name name, has_schema boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts CONSTANT text[] :=
        ARRAY(SELECT part[1] FROM regexp_matches(entry, '(?:"[^"]*"|[^."])+', 'g') part);
BEGIN
    RETURN QUERY
    WITH forms (length, schema_part, table_part, column_part) AS (
        VALUES (1, NULL, parts[1], NULL),
               (2, parts[1], parts[2], NULL),
               (2, NULL, parts[1], parts[2]),
               (3, parts[1], parts[2], parts[3])
    ),
    readings AS (
        SELECT c.oid::regclass AS rel,
               a.attname,
               f.schema_part IS NOT NULL AS has_schema,
               CASE WHEN f.schema_part IS NOT NULL
                    THEN idgen_internal.name_distance(n.nspname, f.schema_part)
                    WHEN n.oid = ANY (schemas) THEN 0 END
               + idgen_internal.name_distance(c.relname, f.table_part)
               + CASE WHEN f.column_part IS NULL THEN 0
                      ELSE idgen_internal.name_distance(a.attname, f.column_part) END AS distance
        FROM forms f
        JOIN pg_class c ON idgen_internal.name_distance(c.relname, f.table_part) IS NOT NULL
        JOIN pg_namespace n ON n.oid = c.relnamespace
        LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND f.column_part <> ''
        WHERE f.length = cardinality(parts)
          AND c.relkind IN ('r', 'p')
    )
    SELECT coalesce(pg_partition_root(r.rel), r.rel), r.attname, r.has_schema
    FROM readings r
    WHERE r.distance IS NOT NULL
    ORDER BY r.distance
    FETCH FIRST ROW WITH TIES;
END
$$;
COMMENT ON FUNCTION idgen_internal.readings_of IS
    'the tables or columns that an entry of "add" or "skip" can mean';

CREATE OR REPLACE FUNCTION idgen_internal.find_columns(
    argument text,
    entries text[],
    schemas regnamespace[])
RETURNS idgen_internal.table_column[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    entry text;
    meaning record;
    result idgen_internal.table_column[] := ARRAY[]::idgen_internal.table_column[];
BEGIN
    FOREACH entry IN ARRAY coalesce(entries, '{}') LOOP
        SELECT count(DISTINCT r.has_schema) AS forms,
               bool_or(r.column_name IS NULL) AS is_table,
               array_agg((r.rel, a.attname)::idgen_internal.table_column) AS columns
        INTO meaning
        FROM idgen_internal.readings_of(entry, schemas) r
        LEFT JOIN pg_attribute a
            ON a.attrelid = r.rel
           AND a.attnum > 0
           AND a.attname = coalesce(r.column_name, a.attname);

        IF meaning.forms = 0 THEN
            RAISE undefined_object USING
                MESSAGE = format('"%s" in %s names no table or column', entry, argument),
                HINT = 'Write each entry as table or table.column.  You can put its schema first.';
        ELSIF meaning.forms > 1 THEN
            RAISE ambiguous_column USING
                MESSAGE = format('"%s" in %s names both a table and a column', entry, argument),
                HINT = 'Write a column as schema.table.column.';
        ELSIF meaning.is_table AND argument = 'add' THEN
            RAISE wrong_object_type USING
                MESSAGE = format('"%s" in add names a table, and not a column', entry),
                HINT = 'Write each entry as table.column.';
        END IF;
        result := result || meaning.columns;
    END LOOP;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.find_columns IS 'the columns that "add" or "skip" names';

CREATE OR REPLACE FUNCTION idgen_internal.new_scope(schemas name[], add text[], skip text[])
RETURNS idgen_internal.scope
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    scope idgen_internal.scope;
    added idgen_internal.table_column;
BEGIN
    scope.schemas := coalesce(idgen_internal.find_schemas(schemas),
                              idgen_internal.default_schemas());
    scope.added := idgen_internal.find_columns('add', add, scope.schemas);
    scope.skipped := idgen_internal.find_columns('skip', skip, scope.schemas);

    FOREACH added IN ARRAY scope.added LOOP
        PERFORM idgen_internal.check_integer_column(added.rel, added.name);
        IF added.rel NOT IN (SELECT t.oid FROM idgen_internal.user_tables() t) THEN
            RAISE wrong_object_type USING
                MESSAGE = format('table %s in add belongs to PostgreSQL or to an extension',
                                 added.rel);
        ELSIF added = ANY (scope.skipped) THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('column %s.%I is in both add and skip', added.rel, added.name);
        END IF;
    END LOOP;

    scope.tables := ARRAY(
        SELECT t.oid
        FROM idgen_internal.user_tables() t
        WHERE t.relnamespace = ANY (scope.schemas)
          AND t.oid NOT IN (SELECT c.rel FROM idgen_internal.tables_with_narrow_client() c)
          AND EXISTS (
              SELECT
              FROM pg_attribute a
              WHERE a.attrelid = t.oid
                AND a.attnum > 0
                AND (a.attrelid, a.attname) NOT IN (SELECT * FROM unnest(scope.skipped)))
        UNION
        SELECT a.rel
        FROM unnest(scope.added) a);
    RETURN scope;
END
$$;
COMMENT ON FUNCTION idgen_internal.new_scope IS 'a scope from a user''s arguments, which it checks';
