--
-- Findings in the user's functions
--
-- The catalogs record nothing of what a body in a string does, so these go by its words.
--

CREATE OR REPLACE FUNCTION idgen_internal.functions_using(rels regclass[])
RETURNS TABLE (function_id oid, rel regclass)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH words AS MATERIALIZED (
        SELECT DISTINCT f.oid, word
        FROM idgen_internal.user_functions() f
        CROSS JOIN regexp_split_to_table(lower(idgen_internal.source_of(f.oid)),
                                         '[^[:alnum:]_$]+') word
    )
    SELECT w.oid, c.oid::regclass
    FROM pg_class c
    JOIN words w ON w.word = lower(c.relname::text COLLATE "default")
    WHERE c.oid IN (SELECT unnest(rels))
    UNION
    SELECT f.oid, t.tgrelid
    FROM idgen_internal.user_functions() f
    JOIN pg_trigger t ON t.tgfoid = f.oid
    WHERE t.tgrelid IN (SELECT unnest(rels))
    UNION
    SELECT f.oid, c.oid
    FROM idgen_internal.user_functions() f
    JOIN pg_class c ON c.reltype = ANY (f.proargtypes)
    WHERE c.oid IN (SELECT unnest(rels))
$$;
COMMENT ON FUNCTION idgen_internal.functions_using IS
    'the user''s functions that name one of these tables, take its rows, or serve its triggers';

-- "source" is in lower case, and its names have no quotes and no qualifiers.  Each pattern finds
-- two lists, whose items go together by their places.
CREATE OR REPLACE FUNCTION idgen_internal.names_that_meet(source text, columns text[])
RETURNS SETOF text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- With this taken out, "n int := (SELECT max(id)" reads as "n := id".
    wrapping CONSTANT text :=
        E'\\m(?:max|min|array_agg|any) ?[(]|(?<=[=(]) ?[(]?select |'
         ' (?:constant )?(?:int[24]?|integer|smallint)(?:\\[\\])?(?= ?:=)';
    patterns CONSTANT text[] := ARRAY[
        E'([\\w$]+) ?(?::=|=|<>) ?([\\w$]+)(?![\\w$(])',
        E'\\mfor (\\w+(?: ?, ?\\w+)*) in [(]?select ([^;]+)',
        E'\\minsert into \\w+ ?[(]([^()]+)[)] ?values ?[(]([^;]+)',
        E'\\m(?:select|returning) ([^;]+) into (?:strict )?(\\w+(?: ?, ?\\w+)*)'];
    plain CONSTANT text := regexp_replace(source, wrapping, '', 'g');
BEGIN
    RETURN QUERY
    WITH pairs AS (
        SELECT btrim(split_part(item.one, ')', 1)) AS one,
               btrim(split_part(item.other, ')', 1)) AS other
        FROM unnest(patterns) pattern
        CROSS JOIN regexp_matches(plain, pattern, 'g') list
        CROSS JOIN unnest(string_to_array(split_part(list[1], ' from ', 1), ','),
                          string_to_array(split_part(list[2], ' from ', 1), ',')) item (one, other)
    )
    SELECT p.other
    FROM pairs p
    WHERE p.one = ANY (columns)
      AND p.other IS NOT NULL
    UNION
    SELECT p.one
    FROM pairs p
    WHERE p.other = ANY (columns)
      AND p.one IS NOT NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.names_that_meet IS
    'the names that a function compares with one of these columns, or sets from one';

CREATE OR REPLACE FUNCTION idgen_internal.returned_names(source text, language name)
RETURNS SETOF text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    opening CONSTANT text := CASE language
        WHEN 'sql' THEN E'(?:(?:^|;|atomic|return [(]) ?select|\\mreturning|^ ?return)'
        ELSE E'\\mreturn(?: next| query select| ?[(] ?select)?' END;
    first_value CONSTANT text :=
        E' (?:distinct )?(?:(?:max|min|coalesce|array_agg) ?[(])*(\\w+)[)]* ?(?:$|[;,]|from |as )';
BEGIN
    RETURN QUERY
    SELECT name[1]
    FROM regexp_matches(source, opening || first_value, 'g') name;
END
$$;
COMMENT ON FUNCTION idgen_internal.returned_names IS
    'the columns and variables whose values a function returns';

-- "columns" are the holders in the tables that the function uses.  The keys of "holder_names" and
-- "other_names" are the names, run together, that do and do not stand for a key in this database.
CREATE OR REPLACE FUNCTION idgen_internal.narrow_parts(
    f pg_proc,
    columns text[],
    holder_names jsonb,
    other_names jsonb)
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    narrow_type CONSTANT text := E'(?:int[24]?|integer|smallint)\\M';
    narrow_cast CONSTANT text := E'(\\w+)[)]?(?: ?:: ?| as )' || narrow_type;
    source CONSTANT text := idgen_internal.bare_words(idgen_internal.source_of(f.oid));
    language CONSTANT name := (SELECT l.lanname FROM pg_language l WHERE l.oid = f.prolang);
    key_names text[] := columns || ARRAY(SELECT idgen_internal.names_that_meet(source, columns));
    candidate record;
    endings text[];
BEGIN
    FOR candidate IN
        SELECT v.name,
               format('%s %s', v.kind, v.name) AS part,
               v.type ~* ('^' || narrow_type) AS is_narrow
        FROM idgen_internal.variables_of(f.oid) v
        UNION ALL
        SELECT f.proname, 'the result', true
        WHERE idgen_internal.is_narrow(f.prorettype)
          AND NOT coalesce(f.proargmodes && '{o, b, t}', false)
    LOOP
        endings := ARRAY(SELECT idgen_internal.name_endings(candidate.name));
        IF holder_names ?| endings
           OR cardinality(columns) > 0
              AND idgen_internal.is_named_like_reference(candidate.name)
              AND NOT other_names ?| endings
        THEN
            -- A function such as count_by_user_id takes a key, and returns none.
            CONTINUE WHEN candidate.part = 'the result'
                          AND idgen_internal.snake_case(f.proname) ~ '_(by|for|of|from)_';
            key_names := key_names || lower(btrim(candidate.name, '"'));
        END IF;

        IF candidate.is_narrow AND lower(btrim(candidate.name, '"')) = ANY (key_names) THEN
            RETURN NEXT candidate.part;
        END IF;
    END LOOP;

    IF idgen_internal.is_narrow(f.prorettype)
       AND key_names && ARRAY(SELECT idgen_internal.returned_names(source, language)) THEN
        RETURN NEXT 'the result';
    END IF;

    RETURN QUERY
    SELECT format('the cast of %s', operand[1])
    FROM regexp_matches(source, narrow_cast, 'g') operand
    WHERE operand[1] = ANY (columns);
END
$$;
COMMENT ON FUNCTION idgen_internal.narrow_parts IS
    'the parameters, variables, casts and result in which a function keeps a key in an int';

CREATE OR REPLACE FUNCTION idgen_internal.narrow_function_findings(
    schemas regnamespace[],
    keys idgen_internal.table_column[],
    holders idgen_internal.table_column[])
RETURNS SETOF idgen_internal.finding
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    holder_names jsonb;
    other_names jsonb;
BEGIN
    -- The last word alone, such as "id", says nothing of which key is meant.
    WITH names AS (
        SELECT replace(idgen_internal.snake_case(c.name), '_', '') AS name,
               bool_or((c.rel, c.name) IN (SELECT * FROM unnest(holders))) AS is_holder
        FROM idgen_internal.user_columns() c
        WHERE c.is_integer
        GROUP BY 1
        UNION ALL
        SELECT idgen_internal.reference_names(t.relname, k.name), true
        FROM unnest(keys) k
        JOIN pg_class t ON t.oid = k.rel
    )
    SELECT coalesce(jsonb_object_agg(n.name, true) FILTER (WHERE n.is_holder), '{}') - 'id',
           coalesce(jsonb_object_agg(n.name, true) FILTER (WHERE NOT n.is_holder), '{}') - 'id'
    INTO holder_names, other_names
    FROM names n;

    RETURN QUERY
    WITH used AS (
        SELECT u.function_id, array_agg(DISTINCT lower(h.name::text COLLATE "default")) AS columns
        FROM idgen_internal.functions_using(ARRAY(SELECT h.rel FROM unnest(holders) h)) u
        JOIN unnest(holders) h USING (rel)
        GROUP BY u.function_id
    ),
    narrow AS (
        SELECT f.oid,
               string_agg(DISTINCT part COLLATE "C", ', ') AS parts,
               bool_or(part !~ '^(variable|the cast)') AS changes_signature
        FROM idgen_internal.user_functions() f
        LEFT JOIN used u ON u.function_id = f.oid
        CROSS JOIN idgen_internal.narrow_parts(f, coalesce(u.columns, '{}'),
                                               holder_names, other_names) part
        WHERE u.columns IS NOT NULL
           OR f.pronamespace = ANY (schemas)
        GROUP BY f.oid
    )
    SELECT 'narrow function'::idgen_internal.finding_kind, true, 'pg_proc'::regclass::oid, n.oid, 0,
           format('The function keeps a key in a narrow integer: %s.', n.parts) COLLATE "default",
           concat(format('Change these to bigint: %s.', n.parts),
                  CASE WHEN n.changes_signature
                       THEN ' PostgreSQL cannot do that in place, so drop the function and create '
                            'the wide one in one transaction.' END) COLLATE "default"
    FROM narrow n;
END
$$;
COMMENT ON FUNCTION idgen_internal.narrow_function_findings IS
    'the functions that keep a key in a narrow integer';

-- After a switch these fail, return null, or return a number that some other insert has drawn.
CREATE OR REPLACE FUNCTION idgen_internal.sequence_function_findings(
    schemas regnamespace[],
    keys idgen_internal.table_column[])
RETURNS SETOF idgen_internal.finding
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    WITH callers AS MATERIALIZED (
        SELECT f.oid, f.pronamespace, source
        FROM idgen_internal.user_functions() f
        CROSS JOIN lower(idgen_internal.source_of(f.oid)) source
        WHERE source ~ E'\\m(lastval|currval|pg_get_serial_sequence)\\s*[(]'
          AND cardinality(keys) > 0
    ),
    -- A sequence is usually named after its table, so the match takes in both.
    judged AS (
        SELECT c.*,
               EXISTS (
                   SELECT
                   FROM unnest(keys) k
                   JOIN pg_class t ON t.oid = k.rel
                   WHERE strpos(c.source, lower(t.relname::text COLLATE "default")) > 0
                      OR EXISTS (SELECT FROM pg_trigger g
                                 WHERE (g.tgrelid, g.tgfoid) = (t.oid, c.oid))) AS uses_key
        FROM callers c
    )
    SELECT 'sequence function'::idgen_internal.finding_kind, j.uses_key,
           'pg_proc'::regclass, j.oid, 0,
           'The function uses lastval(), currval() or pg_get_serial_sequence(), which do not work '
           'on a key that takes IDs.',
           'Take a new key from INSERT ... RETURNING, or from idgen_next().'
    FROM judged j
    WHERE j.uses_key
       OR j.pronamespace = ANY (schemas)
$$;
COMMENT ON FUNCTION idgen_internal.sequence_function_findings IS
    'the functions that count on a key''s sequence';
