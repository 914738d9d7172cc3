--
-- Probes: views and materialized views
--
-- A view's query is made to read the twins, and the views below it become WITH queries.
--

CREATE OR REPLACE FUNCTION idgen_internal.relations_named_in(view regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT DISTINCT d.refobjid
    FROM pg_rewrite w
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid
    WHERE w.ev_class = view
      AND w.rulename = '_RETURN'
      AND d.refclassid = 'pg_class'::regclass
      AND d.refobjid <> view
$$;
COMMENT ON FUNCTION idgen_internal.relations_named_in IS
    'the relations that a view''s query names';

-- Reading a view runs the code of every relation below it.  So it is read as that one among
-- their owners whose rights all the others have.  If there is none, reader is null.
CREATE OR REPLACE FUNCTION idgen_internal.view_probe_setting(
    view regclass,
    OUT reader regclass,
    OUT schemas text[])
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE below (rel) AS (
        SELECT view
        UNION
        SELECT idgen_internal.relations_named_in(below.rel) FROM below
    ), relation AS (
        SELECT c.oid, c.relowner
        FROM below
        JOIN pg_class c ON c.oid = below.rel
    ), author AS (
        SELECT DISTINCT r.relowner FROM relation r
    ), least_privileged AS (
        SELECT r.oid
        FROM relation r
        WHERE (SELECT bool_and(idgen_internal.has_rights_of(a.relowner, r.relowner)) FROM author a)
        ORDER BY r.oid = view DESC, r.oid DESC
        LIMIT 1
    )
    SELECT (SELECT r.oid FROM least_privileged r),
           ARRAY(SELECT DISTINCT unnest(idgen_internal.probe_schemas('pg_rewrite', w.oid))
                 FROM below
                 JOIN pg_rewrite w ON w.ev_class = below.rel
                 WHERE w.rulename = '_RETURN')
$$;
COMMENT ON FUNCTION idgen_internal.view_probe_setting IS
    'the relation as whose owner a view is probed, and the schemas of the operators involved';

CREATE OR REPLACE FUNCTION idgen_internal.replace_relation(query text, rel regclass, stand_in text)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT regexp_replace(
        query,
        format('(?<![[:alnum:]_"])%s(?![[:alnum:]_$"])',
               idgen_internal.migration_pattern(rel::text)),
        replace(stand_in, E'\\', E'\\\\'),
        'g')
$$;
COMMENT ON FUNCTION idgen_internal.replace_relation IS
    'a query with another name in place of a relation''s qualified name';

-- twins and lower_queries are objects whose keys are the names of relations.
CREATE OR REPLACE FUNCTION idgen_internal.query_on_twins(
    view regclass,
    twins jsonb,
    lower_queries jsonb)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    query text := rtrim(pg_get_viewdef(view), ';');
    with_queries text[];
    source record;
BEGIN
    FOR source IN
        SELECT rel,
               quote_ident(c.relname) AS alias,
               twins ->> rel::text AS twin,
               lower_queries ->> rel::text AS query
        FROM idgen_internal.relations_named_in(view) rel
        JOIN pg_class c ON c.oid = rel
    LOOP
        IF source.twin IS NOT NULL THEN
            query := idgen_internal.replace_relation(query, source.rel, source.twin);
        ELSIF source.query IS NOT NULL THEN
            query := idgen_internal.replace_relation(query, source.rel, source.alias);
            with_queries := with_queries || format('%s AS (%s)', source.alias, source.query);
        END IF;
    END LOOP;
    RETURN format('%s SELECT * FROM (%s) v', 'WITH ' || array_to_string(with_queries, ', '), query);
END
$$;
COMMENT ON FUNCTION idgen_internal.query_on_twins IS
    'the query of a view, reading the twins in place of their tables';

-- A view is deeper than every view that it reads.
CREATE OR REPLACE FUNCTION idgen_internal.views_reading(columns idgen_internal.table_column[])
RETURNS TABLE (rel regclass, depth int)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- This ends the search among views that were redefined to read each other.
    max_depth CONSTANT int := 1000;
BEGIN
    RETURN QUERY
    WITH RECURSIVE reached (rel, attnum, depth) AS (
        SELECT a.attrelid, a.attnum, 0
        FROM unnest(columns) c
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (c.rel, c.name)
        UNION
        SELECT v.oid, NULL, r.depth + 1
        FROM reached r
        JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = r.rel
        JOIN pg_rewrite w ON d.classid = 'pg_rewrite'::regclass AND w.oid = d.objid
        JOIN pg_class v ON v.oid = w.ev_class
        WHERE w.rulename = '_RETURN'
          AND (r.attnum IS NULL OR r.attnum = d.refobjsubid)
          AND v.oid <> r.rel
          AND r.depth < max_depth
    )
    SELECT r.rel::regclass, max(r.depth)
    FROM reached r
    WHERE r.depth > 0
    GROUP BY r.rel;
END
$$;
COMMENT ON FUNCTION idgen_internal.views_reading IS
    'the views and materialized views that read any of these columns, at any depth';

-- twins is an object whose keys are the names of tables.
CREATE OR REPLACE FUNCTION idgen_internal.view_probes(
    holders idgen_internal.table_column[],
    twins jsonb)
RETURNS TABLE (rel regclass, subject text, statement text, schemas text[], obstacle text)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    queries jsonb := jsonb_build_object();
    view record;
    query text;
BEGIN
    FOR view IN
        SELECT r.rel, c.relowner
        FROM idgen_internal.views_reading(holders) r
        JOIN pg_class c ON c.oid = r.rel
        ORDER BY r.depth
    LOOP
        query := idgen_internal.query_on_twins(view.rel, twins, queries);
        queries := queries || jsonb_build_object(view.rel::text, query);
        CONTINUE WHEN NOT pg_has_role(view.relowner, 'USAGE');

        SELECT s.reader, s.schemas INTO rel, schemas
        FROM idgen_internal.view_probe_setting(view.rel) s;
        subject := format('View %s', view.rel);
        statement := format('SELECT pg_catalog.count((v.*)::text) FROM (%s) v', query);
        obstacle := CASE WHEN rel IS NULL THEN 'it reads another role''s table or view' END;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.view_probes IS
    'SQL that computes every column of each view of a key from the twins';
