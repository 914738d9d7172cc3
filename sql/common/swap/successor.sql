--
-- Building the relation that will take another's place
--
-- A successor gets what decides how rows are stored and planned for: columns and valid checks
-- here, and then indexes.  Defaults, triggers, policies and privileges follow in the swap.
--

CREATE OR REPLACE FUNCTION idgen_internal.working_name(rel regclass, kind text)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT format('%s.idgen_%s_%s', c.relnamespace::regnamespace, kind, c.oid)
            FROM pg_class c
            WHERE c.oid = rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.working_name IS
    'the qualified name of one of a table''s working objects';

-- Newer minor releases keep a column's version among its options, which must not be copied.
CREATE OR REPLACE FUNCTION idgen_internal.option_list(options text[], prefix text DEFAULT '')
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT string_agg(format('%s%I = %L', prefix, o.option_name, o.option_value), ', ')
            FROM pg_options_to_table(options) o
            WHERE o.option_name <> 'pg_attver');
END
$$;
COMMENT ON FUNCTION idgen_internal.option_list IS 'stored options as a list for SET or WITH';

CREATE OR REPLACE FUNCTION idgen_internal.storage_clauses(rel regclass)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    method name;
    options text;
BEGIN
    SELECT m.amname,
           concat_ws(', ', idgen_internal.option_list(c.reloptions),
                     idgen_internal.option_list(toast.reloptions, 'toast.'))
    INTO method, options
    FROM pg_class c
    LEFT JOIN pg_class toast ON toast.oid = c.reltoastrelid
    LEFT JOIN pg_am m ON m.oid = c.relam
    WHERE c.oid = rel;

    RETURN concat(' USING ' || quote_ident(method), ' WITH (' || nullif(options, '') || ')');
END
$$;
COMMENT ON FUNCTION idgen_internal.storage_clauses IS
    'the USING and WITH clauses of a table or a view';

-- A constraint's definition has no place for a tablespace, but this setting serves every kind.
CREATE OR REPLACE FUNCTION idgen_internal.in_tablespace_of(rel regclass, statement text)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tablespace CONSTANT name := (
        SELECT t.spcname
        FROM pg_class c
        JOIN pg_tablespace t ON t.oid = c.reltablespace
        WHERE c.oid = rel);
BEGIN
    IF tablespace IS NULL THEN
        RETURN statement;
    END IF;
    RETURN format('SET LOCAL default_tablespace = %L; %s; SET LOCAL default_tablespace = %L',
                  tablespace, statement, '');
END
$$;
COMMENT ON FUNCTION idgen_internal.in_tablespace_of IS
    'makes a statement create its relation in the tablespace of another';

-- This is for when LIKE will not do: ALTER TABLE cannot widen what a generated column uses.
CREATE OR REPLACE FUNCTION idgen_internal.column_definitions(
    original idgen_internal.object,
    widened name[])
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    a pg_attribute;
    definitions text[] := ARRAY[]::text[];
    type text;
    generation text;
    is_not_null boolean;
BEGIN
    FOR a IN
        SELECT *
        FROM pg_attribute c
        WHERE c.attrelid = original.rel
          AND c.attnum > 0
          AND NOT c.attisdropped
        ORDER BY c.attnum
    LOOP
        type := CASE WHEN a.attname = ANY (widened) THEN idgen_internal.wider_type(a.atttypid)::text
                     ELSE format_type(a.atttypid, a.atttypmod) END;

        SELECT format('GENERATED ALWAYS AS (%s) %s',
                      idgen_internal.expression_text(d.adbin, d.adrelid, original.path),
                      CASE a.attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END)
        INTO generation
        FROM pg_attrdef d
        WHERE (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
          AND a.attgenerated <> '';

        -- From PostgreSQL 18 on, this is a constraint, which has a name and may be NOT VALID.
        is_not_null := a.attnotnull AND NOT EXISTS (
            SELECT FROM pg_constraint k
            WHERE (k.conrelid, k.contype, k.conkey[1]) = (a.attrelid, 'n', a.attnum));

        definitions := definitions || concat_ws(
            ' ', quote_ident(a.attname), type,
            'COLLATE ' || nullif(a.attcollation, 0)::regcollation,
            generation,
            CASE WHEN is_not_null THEN 'NOT NULL' END);
    END LOOP;
    RETURN array_to_string(definitions, ', ');
END
$$;
COMMENT ON FUNCTION idgen_internal.column_definitions IS
    'the columns of a table for CREATE TABLE, with some of them widened';

-- No statistics target is -1 before PostgreSQL 17, and null from then on.
CREATE OR REPLACE FUNCTION idgen_internal.column_settings(original regclass, successor text)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    actions text;
BEGIN
    SELECT string_agg(format('ALTER COLUMN %I %s', a.attname, s.setting), ', ' ORDER BY a.attnum)
    INTO actions
    FROM pg_attribute a
    JOIN pg_type t ON t.oid = a.atttypid
    CROSS JOIN unnest(ARRAY[
        'SET STATISTICS ' || nullif(a.attstattarget, -1),
        'SET (' || idgen_internal.option_list(a.attoptions) || ')',
        'SET COMPRESSION ' || CASE a.attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
        'SET STORAGE ' || CASE nullif(a.attstorage, t.typstorage)
                          WHEN 'p' THEN 'PLAIN'
                          WHEN 'e' THEN 'EXTERNAL'
                          WHEN 'm' THEN 'MAIN'
                          WHEN 'x' THEN 'EXTENDED' END]) s (setting)
    WHERE a.attrelid = original
      AND a.attnum > 0
      AND s.setting IS NOT NULL;

    RETURN 'ALTER TABLE ONLY ' || successor || ' ' || actions;
END
$$;
COMMENT ON FUNCTION idgen_internal.column_settings IS
    'the statement that restores how columns are stored and analyzed; null if none is needed';

CREATE OR REPLACE FUNCTION idgen_internal.feeds_generated_column(rel regclass, columns name[])
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_attribute a
        JOIN pg_depend d
            ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, rel, a.attnum)
        JOIN pg_attrdef e ON (e.tableoid, e.oid) = (d.classid, d.objid)
        WHERE a.attrelid = rel
          AND a.attname = ANY (columns)
          AND e.adnum <> a.attnum);
END
$$;
COMMENT ON FUNCTION idgen_internal.feeds_generated_column IS
    'whether a generated column uses any of these columns';

-- LIKE copies parsed expressions, and so is exact.  But it takes a constraint that is not valid
-- for one that is.
CREATE OR REPLACE FUNCTION idgen_internal.actions_after_like(rel regclass, widened name[])
RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT format('DROP CONSTRAINT IF EXISTS %I', k.conname)
    FROM pg_constraint k
    WHERE k.conrelid = rel
      AND k.contype IN ('c', 'n')
      AND (NOT k.convalidated OR k.conname = 'idgen_first_partition');

    RETURN QUERY
    SELECT format('ALTER COLUMN %I TYPE %s', a.attname, idgen_internal.wider_type(a.atttypid))
    FROM pg_attribute a
    WHERE a.attrelid = rel
      AND a.attname = ANY (widened);
END
$$;
COMMENT ON FUNCTION idgen_internal.actions_after_like IS
    'the ALTER TABLE actions that finish a table that was created LIKE another';

CREATE OR REPLACE FUNCTION idgen_internal.actions_after_list(rel regclass)
RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    path CONSTANT text := (idgen_internal.relation_object(rel)).path;
    check_id oid;
    k idgen_internal.object;
BEGIN
    FOR check_id IN
        SELECT c.oid
        FROM pg_constraint c
        WHERE c.conrelid = rel
          AND c.contype IN ('c', 'n')
          AND c.convalidated
    LOOP
        k := idgen_internal.object_of('pg_constraint'::regclass, check_id);
        k.path := path;
        RETURN NEXT format('ADD CONSTRAINT %I %s', k.name, idgen_internal.definition(k));
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.actions_after_list IS
    'the ALTER TABLE actions that finish a table that was created from column_definitions';

-- Without a partition_key, the successor is partitioned or stored as the original is.
CREATE OR REPLACE FUNCTION idgen_internal.create_table_like(
    rel regclass,
    successor text,
    widened name[],
    partition_key text DEFAULT NULL,
    with_indexes boolean DEFAULT false)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    original CONSTANT idgen_internal.object := idgen_internal.relation_object(rel);
    persistence CONSTANT "char" := (SELECT c.relpersistence FROM pg_class c WHERE c.oid = rel);
    columns text;
    actions text[];
    statements text[];
BEGIN
    IF idgen_internal.feeds_generated_column(rel, widened) THEN
        columns := idgen_internal.column_definitions(original, widened);
        actions := ARRAY(SELECT idgen_internal.actions_after_list(rel));
    ELSE
        columns := format('LIKE %s INCLUDING CONSTRAINTS INCLUDING GENERATED %s',
                          rel, CASE WHEN with_indexes THEN 'INCLUDING INDEXES' END);
        actions := ARRAY(SELECT idgen_internal.actions_after_like(rel, widened));
    END IF;

    partition_key := coalesce(partition_key, idgen_internal.definition(original));
    statements := ARRAY[idgen_internal.in_tablespace_of(rel, format(
        'CREATE %s TABLE %s (%s)%s',
        CASE persistence WHEN 'u' THEN 'UNLOGGED' END, successor, columns,
        coalesce(' PARTITION BY ' || partition_key, idgen_internal.storage_clauses(rel))))];
    statements := statements
        || ARRAY(SELECT format('ALTER TABLE %s %s', successor, unnest(actions)))
        || idgen_internal.column_settings(rel, successor);

    PERFORM idgen_internal.run_changes(ARRAY(
        SELECT idgen_internal.owner_change('create copies', original, unnest(statements))));
    RETURN successor::regclass;
END
$$;
COMMENT ON FUNCTION idgen_internal.create_table_like IS
    'creates an empty table with the columns and valid checks of another, as its owner';
