--
-- Findings in stored expressions: defaults, policies, views, rules and indexes
--
-- A key can come from outside the tables, as in current_setting('app.user')::int, where no change
-- of a column reaches it.  To print an expression locks its tables, so its parsed tree is searched
-- first.  PostgreSQL prints a cast of anything but a constant after a parenthesis.
--

CREATE OR REPLACE FUNCTION idgen_internal.may_yield_narrow(tree pg_node_tree)
RETURNS boolean
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
-- These are the OIDs of smallint, integer and their arrays.
RETURN tree::text ~ ':(func)?resulttype (21|23|1005|1007) ';
COMMENT ON FUNCTION idgen_internal.may_yield_narrow IS
    'whether an expression has a cast or a call whose result is a narrow integer';

CREATE OR REPLACE FUNCTION idgen_internal.narrow_functions_of(class regclass, id oid)
RETURNS text[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT lower(f.proname::text COLLATE "default")
        FROM pg_depend d
        JOIN pg_proc f ON (f.tableoid, f.oid) = (d.refclassid, d.refobjid)
        WHERE (d.classid, d.objid) = (class, id)
          AND idgen_internal.is_narrow(f.prorettype));
END
$$;
COMMENT ON FUNCTION idgen_internal.narrow_functions_of IS
    'the names of the user''s functions that an object calls for a narrow integer';

CREATE OR REPLACE FUNCTION idgen_internal.columns_with_narrow_default(
    columns idgen_internal.table_column[])
RETURNS SETOF idgen_internal.table_column
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.rel, c.name
    FROM unnest(columns) c
    JOIN pg_attribute a ON (a.attrelid, a.attname) = (c.rel, c.name)
    JOIN pg_attrdef e ON (e.adrelid, e.adnum) = (a.attrelid, a.attnum)
    WHERE a.attinhcount = 0
      AND CASE WHEN idgen_internal.may_yield_narrow(e.adbin)
               THEN pg_get_expr(e.adbin, CASE WHEN a.attgenerated = '' THEN 0 ELSE e.adrelid END)
                    ~ '[)]::(integer|smallint)'
                    OR idgen_internal.narrow_functions_of(e.tableoid, e.oid) <> '{}' END
$$;
COMMENT ON FUNCTION idgen_internal.columns_with_narrow_default IS
    'those of some columns whose default or generation goes through a narrow integer';

CREATE OR REPLACE FUNCTION idgen_internal.default_findings(holders idgen_internal.table_column[])
RETURNS SETOF idgen_internal.finding
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT idgen_internal.column_finding(
        'narrow expression', true, c.rel, c.name,
        'The column''s default or generation goes through a narrow integer.',
        'Make its cast, or the result of its function, bigint.')
    FROM idgen_internal.columns_with_narrow_default(holders) c

    UNION ALL
    SELECT idgen_internal.column_finding(
        'sequence function', true, h.rel, h.name,
        'The column''s default calls lastval() or currval(), which do not return an ID.',
        'Set the column in a BEFORE INSERT trigger.')
    FROM unnest(holders) h
    JOIN pg_attribute a ON (a.attrelid, a.attname) = (h.rel, h.name)
    JOIN pg_attrdef e ON (e.adrelid, e.adnum) = (a.attrelid, a.attnum)
    WHERE CASE WHEN a.attgenerated = '' THEN pg_get_expr(e.adbin, 0) ~ '(last|curr)val[(]' END
$$;
COMMENT ON FUNCTION idgen_internal.default_findings IS
    'the holders of keys whose own defaults would fail on IDs';

CREATE OR REPLACE FUNCTION idgen_internal.names_compared_with_narrow(
    definition text,
    narrow_functions text[])
RETURNS SETOF text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    end_of_term CONSTANT text := E' (?:and|or|where|on|from|when|then|union|group|order) |;';
    terms CONSTANT text[] :=
        regexp_split_to_array(idgen_internal.bare_words(definition), end_of_term);
    term text;
    sides text[];
BEGIN
    FOREACH term IN ARRAY terms LOOP
        sides := regexp_match(term, '^(.*) (?:=|<>|in) (.*)$');

        RETURN QUERY
        SELECT name[1]
        FROM (VALUES (regexp_match(sides[1], E'(\\w+)$'), sides[2]),
                     (regexp_match(sides[2], E'^(\\w+)'), sides[1])) pair (name, other_side)
        WHERE other_side ~ '[)]::(integer|smallint)'
           OR EXISTS (SELECT FROM unnest(narrow_functions) f
                      WHERE strpos(other_side, f || '(') > 0);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.names_compared_with_narrow IS
    'the columns that a printed query or expression compares with a narrow cast or call';

CREATE OR REPLACE FUNCTION idgen_internal.comparison_findings(holders idgen_internal.table_column[])
RETURNS SETOF idgen_internal.finding
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    WITH readers AS MATERIALIZED (
        SELECT d.classid, d.objid, array_agg(lower(h.name::text COLLATE "default")) AS columns
        FROM unnest(holders) h
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (h.rel, h.name)
        JOIN pg_depend d
            ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, h.rel, a.attnum)
        GROUP BY d.classid, d.objid
    ),
    definitions (kind, classid, objid, columns, narrow_functions, definition) AS MATERIALIZED (
        SELECT 'policy', p.tableoid, p.oid, r.columns,
               idgen_internal.narrow_functions_of(r.classid, r.objid),
               concat_ws(';', pg_get_expr(p.polqual, p.polrelid),
                         pg_get_expr(p.polwithcheck, p.polrelid))
        FROM readers r
        JOIN pg_policy p ON (p.tableoid, p.oid) = (r.classid, r.objid)
        WHERE idgen_internal.may_yield_narrow(p.polqual)
           OR idgen_internal.may_yield_narrow(p.polwithcheck)
        UNION ALL
        SELECT 'view', 'pg_class'::regclass, w.ev_class, r.columns,
               idgen_internal.narrow_functions_of(r.classid, r.objid), pg_get_viewdef(w.ev_class)
        FROM readers r
        JOIN pg_rewrite w ON (w.tableoid, w.oid, w.rulename) = (r.classid, r.objid, '_RETURN')
        WHERE idgen_internal.may_yield_narrow(w.ev_action)
    )
    SELECT 'narrow expression'::idgen_internal.finding_kind, true, d.classid, d.objid, 0,
           format('The %s compares %s with a narrow integer, from a cast or a function.',
                  d.kind, idgen_internal.listing(array_agg(name))),
           'Make the cast, or the result of the function, bigint.'
    FROM definitions d
    CROSS JOIN idgen_internal.names_compared_with_narrow(d.definition, d.narrow_functions) name
    WHERE name = ANY (d.columns)
    GROUP BY d.kind, d.classid, d.objid
$$;
COMMENT ON FUNCTION idgen_internal.comparison_findings IS
    'the policies of row security and the views that compare a key with a narrow integer';

-- Once a key is wide, the parser casts it for each narrow column that a rule puts it in.  A printed
-- rule leaves that cast out, so this reads the tree, in which a column is a VAR with its number.
-- In INSERT ... SELECT, that number is the column's place in the select list.
CREATE OR REPLACE FUNCTION idgen_internal.rule_findings(holders idgen_internal.table_column[])
RETURNS SETOF idgen_internal.finding
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'narrow expression'::idgen_internal.finding_kind, true, r.tableoid, r.oid, 0,
           format('Rule %I turns %s into a narrow integer.',
                  r.rulename, idgen_internal.listing(array_agg(quote_ident(h.name)))),
           'Widen the column that the rule fills, or make its cast bigint.'
    FROM pg_rewrite r
    JOIN pg_depend d ON (d.classid, d.objid) = (r.tableoid, r.oid)
    JOIN pg_attribute a
        ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, a.attrelid, a.attnum)
    JOIN unnest(holders) h ON (h.rel, h.name) = (a.attrelid, a.attname)
    CROSS JOIN LATERAL (
        SELECT concat_ws('|', a.attnum, string_agg(place[1], '|')) AS numbers
        FROM regexp_matches(
            r.ev_action::text,
            format(':resno ([0-9]+) :resname [^:]* :ressortgroupref [0-9]+ '
                   ':resorigtbl %s :resorigcol %s ', a.attrelid, a.attnum),
            'g') place) key
    WHERE r.rulename <> '_RETURN'
      AND r.ev_action::text ~ format(':funcid (%s|%s) [^{]*[{]VAR :varno [0-9]+ :varattno (%s) ',
                                     'int4(bigint)'::regprocedure::oid,
                                     'int2(bigint)'::regprocedure::oid, key.numbers)
    GROUP BY r.tableoid, r.oid, r.rulename
$$;
COMMENT ON FUNCTION idgen_internal.rule_findings IS
    'the rules that put a wide key into a narrow column, or cast it';

CREATE OR REPLACE FUNCTION idgen_internal.json_index_findings(schemas regnamespace[])
RETURNS SETOF idgen_internal.finding
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    WITH indexes AS MATERIALIZED (
        SELECT i.indexrelid, pg_get_expr(i.indexprs, i.indrelid) AS expressions
        FROM idgen_internal.user_tables() t
        JOIN pg_index i ON i.indrelid = t.oid
        WHERE t.relnamespace = ANY (schemas)
          AND idgen_internal.may_yield_narrow(i.indexprs)
    )
    SELECT 'narrow expression'::idgen_internal.finding_kind, true,
           'pg_class'::regclass, i.indexrelid, 0,
           format('The index casts field %s to a narrow integer.',
                  idgen_internal.listing(array_agg(field[1]))),
           'Build it again with a cast to bigint, and change the queries that use it.'
    FROM indexes i
    CROSS JOIN regexp_matches(i.expressions,
                              E'''(\\w+)''::text[)]+::(?:integer|smallint)', 'g') field
    WHERE idgen_internal.is_named_like_reference(field[1])
    GROUP BY i.indexrelid
$$;
COMMENT ON FUNCTION idgen_internal.json_index_findings IS
    'the indexes that cast a reference in a JSON or hstore value to a narrow integer';
