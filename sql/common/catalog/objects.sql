--
-- Database objects as rows: their kind, name, owner and definition
--

DO $$
BEGIN
    IF to_regtype('idgen_internal.object') IS NOT NULL THEN
        RETURN;
    END IF;

    CREATE TYPE idgen_internal.table_column AS (rel regclass, name name);
    COMMENT ON TYPE idgen_internal.table_column IS 'a column of a table';

    CREATE TYPE idgen_internal.object_kind AS ENUM (
        'table', 'view', 'materialized view', 'sequence', 'function',
        'index', 'constraint', 'foreign key', 'statistics', 'default', 'generated column',
        'policy', 'trigger', 'rule', 'publication', 'other');
    COMMENT ON TYPE idgen_internal.object_kind IS 'the kinds of object that can hang on a table';

    CREATE TYPE idgen_internal.object_action AS ENUM (
        'keep',      -- it is built with the new table, or ALTER TABLE sees to it
        'replace',   -- CREATE OR REPLACE binds it anew, so what depends on it is not touched
        'recreate',  -- it is dropped, and created again
        'postpone',  -- a materialized view stays on the old table until its successor is built
        'refuse');
    COMMENT ON TYPE idgen_internal.object_action IS 'how an object follows a change of its table';

    CREATE TYPE idgen_internal.object AS (
        kind idgen_internal.object_kind,
        classid oid,
        objid oid,
        rel regclass,          -- the relation that it is, or that it is a part of
        name name,
        label text,            -- for messages
        owner oid,
        schema oid,
        path text,             -- the search_path that finds its operators
        is_inherited boolean,  -- PostgreSQL made it for a partition or a child
        action idgen_internal.object_action);
    COMMENT ON TYPE idgen_internal.object IS 'a table, or something that hangs on one';
END
$$;

-- IS DISTINCT FROM, NULLIF, CASE x WHEN and JOIN USING cannot name their operator's schema.
-- Under a path that lacks it, citext would silently be compared as text.
CREATE OR REPLACE FUNCTION idgen_internal.operator_path(class oid, objects oid[])
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    operators oid[];
    schemas text[];
BEGIN
    WITH users (classid, objid) AS (
        SELECT class, unnest(objects)
        UNION
        SELECT part.classid, part.objid
        FROM pg_depend part
        WHERE part.refclassid = class
          AND part.refobjid = ANY (objects)
          AND part.deptype IN ('a', 'i')
    )
    SELECT array_agg(operator)
    INTO operators
    FROM users u
    CROSS JOIN unnest(ARRAY(
        SELECT d.refobjid
        FROM pg_depend d
        WHERE (d.classid, d.objid) = (u.classid, u.objid)
          AND d.refclassid = 'pg_operator'::regclass)) operator;

    IF operators IS NOT NULL THEN
        SELECT array_agg(DISTINCT o.oprnamespace::regnamespace::text COLLATE "C")
        INTO schemas
        FROM pg_operator o
        WHERE o.oid = ANY (operators)
          AND o.oprnamespace <> 'pg_catalog'::regnamespace;
    END IF;

    RETURN concat_ws(', ', 'pg_catalog', array_to_string(schemas, ', '), 'pg_temp');
END
$$;
COMMENT ON FUNCTION idgen_internal.operator_path IS
    'a search_path that finds the operators of some objects and of their parts';

-- Returns null for what PostgreSQL makes and drops together with another object, and for
-- what a migration itself has hung on a relation.
CREATE OR REPLACE FUNCTION idgen_internal.object_of(class oid, id oid)
RETURNS idgen_internal.object
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    o idgen_internal.object;
    kind text;
BEGIN
    o.is_inherited := false;

    CASE class::regclass
    WHEN 'pg_class'::regclass THEN
        SELECT CASE WHEN c.relkind IN ('r', 'p', 'f') THEN 'table'
                    WHEN c.relkind IN ('i', 'I') THEN 'index'
                    WHEN c.relkind = 'v' THEN 'view'
                    WHEN c.relkind = 'm' THEN 'materialized view'
                    WHEN c.relkind = 'S' THEN 'sequence'
                    ELSE 'other' END,
               coalesce(i.indrelid, c.oid), c.relname, c.relispartition
        INTO kind, o.rel, o.name, o.is_inherited
        FROM pg_class c
        LEFT JOIN pg_index i ON i.indexrelid = c.oid
        WHERE c.oid = id;
    WHEN 'pg_constraint'::regclass THEN
        SELECT CASE k.contype WHEN 'f' THEN 'foreign key' ELSE 'constraint' END,
               nullif(k.conrelid, 0), k.conname, k.coninhcount > 0
        INTO kind, o.rel, o.name, o.is_inherited
        FROM pg_constraint k
        WHERE k.oid = id
          AND k.contype <> 't'
          AND k.conname <> 'idgen_first_partition'
          AND (k.contype <> 'f' OR k.conparentid = 0);
    WHEN 'pg_attrdef'::regclass THEN
        SELECT CASE a.attgenerated WHEN '' THEN 'default' ELSE 'generated column' END,
               d.adrelid, a.attname
        INTO kind, o.rel, o.name
        FROM pg_attrdef d
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.adrelid, d.adnum)
        WHERE d.oid = id;
    WHEN 'pg_statistic_ext'::regclass THEN
        SELECT 'statistics', s.stxrelid, s.stxname
        INTO kind, o.rel, o.name
        FROM pg_statistic_ext s
        WHERE s.oid = id
          AND s.stxname !~ '^idgen_copy_[0-9]+$';
    WHEN 'pg_policy'::regclass THEN
        SELECT 'policy', p.polrelid, p.polname
        INTO kind, o.rel, o.name
        FROM pg_policy p
        WHERE p.oid = id;
    WHEN 'pg_trigger'::regclass THEN
        SELECT 'trigger', t.tgrelid, t.tgname, t.tgparentid <> 0
        INTO kind, o.rel, o.name, o.is_inherited
        FROM pg_trigger t
        WHERE t.oid = id
          AND NOT t.tgisinternal
          AND t.tgname <> 'idgen_migration';
    WHEN 'pg_rewrite'::regclass THEN
        SELECT 'rule', r.ev_class, r.rulename
        INTO kind, o.rel, o.name
        FROM pg_rewrite r
        WHERE r.oid = id;
    WHEN 'pg_publication_rel'::regclass THEN
        SELECT 'publication', r.prrelid, p.pubname, p.pubowner
        INTO kind, o.rel, o.name, o.owner
        FROM pg_publication_rel r
        JOIN pg_publication p ON p.oid = r.prpubid
        WHERE r.oid = id;
    WHEN 'pg_proc'::regclass THEN
        SELECT CASE WHEN f.prokind IN ('f', 'p') THEN 'function' ELSE 'other' END,
               f.proname, f.proowner, f.pronamespace
        INTO kind, o.name, o.owner, o.schema
        FROM pg_proc f
        WHERE f.oid = id;
    ELSE
        kind := 'other';
    END CASE;

    IF kind IS NULL THEN
        RETURN NULL;
    ELSIF o.owner IS NULL THEN
        SELECT c.relowner, c.relnamespace
        INTO o.owner, o.schema
        FROM pg_class c
        WHERE c.oid = o.rel;
    END IF;
    o.kind := kind::idgen_internal.object_kind;
    o.classid := class;
    o.objid := id;
    o.label := pg_describe_object(class, id, 0);
    o.path := idgen_internal.operator_path(class, ARRAY[id]);
    RETURN o;
END
$$;
COMMENT ON FUNCTION idgen_internal.object_of IS 'the object at an address of pg_depend';

CREATE OR REPLACE FUNCTION idgen_internal.relation_object(rel regclass)
RETURNS idgen_internal.object
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN idgen_internal.object_of('pg_class'::regclass, rel);
COMMENT ON FUNCTION idgen_internal.relation_object IS 'a relation as an object';

-- The text is meant to be parsed under the same path.  The settings keep constants exact,
-- and the same in every session.
CREATE OR REPLACE FUNCTION idgen_internal.expression_text(
    tree pg_node_tree,
    rel regclass,
    path text)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET DateStyle = ISO
SET IntervalStyle = postgres
SET TimeZone = UTC
SET extra_float_digits = 3
AS $$
BEGIN
    PERFORM pg_catalog.set_config('search_path', path, true);
    RETURN pg_catalog.pg_get_expr(tree, rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.expression_text IS 'a stored expression as SQL';

-- The same holds here.  The result is whatever PostgreSQL's function for that kind returns.
CREATE OR REPLACE FUNCTION idgen_internal.definition(o idgen_internal.object)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET DateStyle = ISO
SET IntervalStyle = postgres
SET TimeZone = UTC
SET extra_float_digits = 3
AS $$
DECLARE
    reader CONSTANT text := CASE o.kind
        WHEN 'table' THEN 'pg_get_partkeydef'
        WHEN 'view' THEN 'pg_get_viewdef'
        WHEN 'materialized view' THEN 'pg_get_viewdef'
        WHEN 'function' THEN 'pg_get_functiondef'
        WHEN 'index' THEN 'pg_get_indexdef'
        WHEN 'constraint' THEN 'pg_get_constraintdef'
        WHEN 'statistics' THEN 'pg_get_statisticsobjdef_columns'
        WHEN 'trigger' THEN 'pg_get_triggerdef'
        WHEN 'rule' THEN 'pg_get_ruledef' END;
    query CONSTANT text := format('SELECT pg_catalog.%I($1)', reader);
    result text;
BEGIN
    PERFORM pg_catalog.set_config('search_path', o.path, true);
    EXECUTE query INTO result USING o.objid;
    RETURN pg_catalog.rtrim(result, ';');
END
$$;
COMMENT ON FUNCTION idgen_internal.definition IS 'the definition of an object as SQL';

CREATE OR REPLACE FUNCTION idgen_internal.partition_depth(rel regclass)
RETURNS bigint
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT count(*) FROM pg_partition_ancestors(rel));
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_depth IS
    'a number that is higher for a partition than for its parent';

CREATE OR REPLACE FUNCTION idgen_internal.wider_type(type regtype)
RETURNS regtype
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN CASE WHEN type IN ('smallint'::regtype, 'integer'::regtype) THEN 'bigint'::regtype
            WHEN type IN ('smallint[]'::regtype, 'integer[]'::regtype) THEN 'bigint[]'::regtype END;
COMMENT ON FUNCTION idgen_internal.wider_type IS 'what a type is widened to; null if it is not';

CREATE OR REPLACE FUNCTION idgen_internal.tables_of(columns idgen_internal.table_column[])
RETURNS regclass[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT c.rel
        FROM unnest(columns) c
        GROUP BY c.rel
        ORDER BY idgen_internal.partition_depth(c.rel) DESC, c.rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.tables_of IS 'the tables of some columns, partitions first';

CREATE OR REPLACE FUNCTION idgen_internal.qualified_name(rel regclass)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN (pg_identify_object('pg_class'::regclass, rel, 0)).identity;
COMMENT ON FUNCTION idgen_internal.qualified_name IS 'a relation with its schema, under any path';
