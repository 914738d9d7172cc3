--
-- What a name says about the values behind it
--
-- Many schemas have no foreign keys, so a column's name may be the only sign that it holds a key.
--

CREATE OR REPLACE FUNCTION idgen_internal.snake_case(name text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN btrim(lower(regexp_replace(name COLLATE "default",
                                  '(?<=[[:lower:][:digit:]])(?=[[:upper:]])|[[:punct:] ]+',
                                  '_', 'g')),
             '_');
COMMENT ON FUNCTION idgen_internal.snake_case IS 'a name as words in lower case: author_id';

-- author_id, authorId, id_author, tag_ids, fk_author, created_by, assigned_to, inherited_from
CREATE OR REPLACE FUNCTION idgen_internal.is_named_like_reference(name text)
RETURNS boolean
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN idgen_internal.snake_case(name) ~ '(^|_)(ids?|fk)[0-9]*(_|$)|_by$|ed_(to|into|from)$'
   AND idgen_internal.snake_case(name)
       !~ '_(count|length|size)$|(^|_)(order|sort|group|increment|multiply|divide)_by$';
COMMENT ON FUNCTION idgen_internal.is_named_like_reference IS
    'whether a name has one of the common styles for a reference';

CREATE OR REPLACE FUNCTION idgen_internal.name_endings(name text)
RETURNS SETOF text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    words CONSTANT text[] := string_to_array(idgen_internal.snake_case(name), '_');
BEGIN
    FOR first_word IN 1 .. cardinality(words) LOOP
        RETURN NEXT array_to_string(words[first_word:], '');
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.name_endings IS
    'a name from each of its words on, run together: parentorderid, orderid, id';

-- A table's first words may be a prefix, as in Django's auth_user.  A singular that is no word
-- does no harm, since no column is named after it.
CREATE OR REPLACE FUNCTION idgen_internal.reference_names(table_name name, key_column name)
RETURNS SETOF text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE ROWS 20
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key CONSTANT text := replace(idgen_internal.snake_case(key_column), '_', '');
    plurals CONSTANT text[] := ARRAY['$', 's$', 'es$', 'ies$', 'people$', 'children$'];
    singulars CONSTANT text[] := ARRAY['', '', '', 'y', 'person', 'child'];
BEGIN
    RETURN QUERY
    WITH nouns AS (
        SELECT DISTINCT regexp_replace(ending, form.plural, form.singular) AS noun
        FROM idgen_internal.name_endings(table_name) ending
        CROSS JOIN unnest(plurals, singulars) form (plural, singular)
    )
    SELECT DISTINCT
           unnest(ARRAY[n.noun || 'id', n.noun || 'ids', n.noun || key, 'id' || n.noun])
    FROM nouns n
    WHERE length(n.noun) > 2;
END
$$;
COMMENT ON FUNCTION idgen_internal.reference_names IS
    'the endings of names that are after a table: categoryid and idcategory for categories';

CREATE OR REPLACE FUNCTION idgen_internal.listing(items text[])
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    most_items CONSTANT int := 20;
    sorted CONSTANT text[] := ARRAY(
        SELECT DISTINCT item COLLATE "C" AS name
        FROM unnest(items) item
        ORDER BY name);
BEGIN
    IF cardinality(sorted) > most_items THEN
        RETURN format('%s and %s more', array_to_string(sorted[:most_items], ', '),
                      cardinality(sorted) - most_items);
    END IF;
    RETURN array_to_string(sorted, ', ');
END
$$;
COMMENT ON FUNCTION idgen_internal.listing IS 'some names for a message, or the first of many';
