--
-- Giving a successor the indexes and the statistics objects of its original
--

-- A partitioned table's index adopts the like ones of its partitions.
CREATE OR REPLACE FUNCTION idgen_internal.index_statements(
    original idgen_internal.object,
    successor text,
    name name)
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    after_the_names CONSTANT text := '^(?:[^"]|"[^"]*")*? (USING .*)$';
    deferral CONSTANT text := '(?: DEFERRABLE(?: INITIALLY DEFERRED)?)?$';
    index record;
    source idgen_internal.object := original;
    definition text;
    deferred text;
    statement text;
BEGIN
    SELECT i.indisunique, k.oid AS constraint_id, k.contype,
           ' WITH (' || idgen_internal.option_list(c.reloptions) || ')' AS options
    INTO index
    FROM pg_index i
    JOIN pg_class c ON c.oid = i.indexrelid
    LEFT JOIN pg_constraint k
        ON (k.conrelid, k.conindid) = (i.indrelid, i.indexrelid) AND k.contype IN ('p', 'u', 'x')
    WHERE i.indexrelid = original.objid;

    IF index.constraint_id IS NULL THEN
        statement := format('CREATE %sINDEX %I ON %s %s',
                            CASE WHEN index.indisunique THEN 'UNIQUE ' END, name, successor,
                            substring(idgen_internal.definition(original) FROM after_the_names));
    ELSE
        -- Only the definition of an exclusion constraint has the options of its index.
        source.kind := 'constraint';
        source.objid := index.constraint_id;
        definition := idgen_internal.definition(source);
        deferred := substring(definition FROM deferral);
        statement := format('ALTER TABLE %s ADD CONSTRAINT %I %s%s%s',
                            successor, name, regexp_replace(definition, deferral, ''),
                            CASE WHEN index.contype <> 'x' THEN index.options END, deferred);
    END IF;
    RETURN NEXT idgen_internal.in_tablespace_of(original.objid, statement);

    RETURN QUERY
    SELECT format('ALTER INDEX %s.%I ALTER COLUMN %s SET STATISTICS %s',
                  original.schema::regnamespace, name, a.attnum, a.attstattarget)
    FROM pg_attribute a
    WHERE a.attrelid = original.objid
      AND a.attstattarget >= 0;
END
$$;
COMMENT ON FUNCTION idgen_internal.index_statements IS
    'the statements that give another relation the like of an index, or of its constraint';

CREATE OR REPLACE FUNCTION idgen_internal.statistics_statements(
    original idgen_internal.object,
    successor text,
    name name)
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    s CONSTANT pg_statistic_ext := (SELECT x FROM pg_statistic_ext x WHERE x.oid = original.objid);
    full_name CONSTANT text := format('%s.%I', s.stxnamespace::regnamespace, name);
    kinds CONSTANT text := concat_ws(', ',
                                     CASE WHEN 'd' = ANY (s.stxkind) THEN 'ndistinct' END,
                                     CASE WHEN 'f' = ANY (s.stxkind) THEN 'dependencies' END,
                                     CASE WHEN 'm' = ANY (s.stxkind) THEN 'mcv' END);
BEGIN
    RETURN NEXT format('CREATE STATISTICS %s%s ON %s FROM %s',
                       full_name, ' (' || nullif(kinds, '') || ')',
                       idgen_internal.definition(original), successor);
    IF s.stxstattarget >= 0 THEN
        RETURN NEXT format('ALTER STATISTICS %s SET STATISTICS %s', full_name, s.stxstattarget);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.statistics_statements IS
    'the statements that give another relation the like of a statistics object';

-- Indexes and statistics objects have names that are unique in their schema.  So those of a
-- successor have an interim name until the swap.
CREATE OR REPLACE FUNCTION idgen_internal.interim_name(o idgen_internal.object, successor regclass)
RETURNS name
LANGUAGE sql STABLE PARALLEL SAFE
RETURN format('idgen_%s_%s_%s', o.kind, successor::oid, o.objid);
COMMENT ON FUNCTION idgen_internal.interim_name IS
    'the name of a successor''s index or statistics object';

CREATE OR REPLACE FUNCTION idgen_internal.missing_indexes(rel regclass, successor regclass)
RETURNS SETOF idgen_internal.object
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    present CONSTANT name[] := ARRAY(
        SELECT c.relname
        FROM pg_index i
        JOIN pg_class c ON c.oid = i.indexrelid
        WHERE i.indrelid = successor
        UNION ALL
        SELECT s.stxname
        FROM pg_statistic_ext s
        WHERE s.stxrelid = successor);
BEGIN
    RETURN QUERY
    WITH wanted (classid, objid) AS (
        SELECT 'pg_class'::regclass::oid, i.indexrelid
        FROM pg_index i
        WHERE i.indrelid = rel
        UNION ALL
        SELECT s.tableoid, s.oid
        FROM pg_statistic_ext s
        WHERE s.stxrelid = rel
    )
    SELECT o.*
    FROM wanted w
    CROSS JOIN idgen_internal.object_of(w.classid, w.objid) o
    WHERE o.kind IS NOT NULL
      AND idgen_internal.interim_name(o, successor) <> ALL (present)
    ORDER BY o.objid;
END
$$;
COMMENT ON FUNCTION idgen_internal.missing_indexes IS
    'the indexes and statistics objects of a relation that its successor still lacks';

CREATE OR REPLACE FUNCTION idgen_internal.index_changes(
    phase idgen_internal.phase,
    original idgen_internal.object,
    successor regclass,
    name name)
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statements text[];
BEGIN
    IF original.kind = 'index' THEN
        statements := ARRAY(
            SELECT idgen_internal.index_statements(original, successor::text, name));
    ELSE
        statements := ARRAY(
            SELECT idgen_internal.statistics_statements(original, successor::text, name));
    END IF;

    RETURN QUERY
    SELECT c.*
    FROM unnest(statements) statement
    CROSS JOIN idgen_internal.owner_change(phase, original, statement) c;
END
$$;
COMMENT ON FUNCTION idgen_internal.index_changes IS
    'the changes that give a relation the like of an index or a statistics object';

CREATE OR REPLACE FUNCTION idgen_internal.build_index(o idgen_internal.object, successor regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.run_changes(ARRAY(
        SELECT idgen_internal.index_changes('create copies', o, successor,
                                            idgen_internal.interim_name(o, successor))));
END
$$;
COMMENT ON FUNCTION idgen_internal.build_index IS
    'gives a successor the like of one index or statistics object';

CREATE OR REPLACE FUNCTION idgen_internal.build_indexes(rel regclass, successor regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    o idgen_internal.object;
BEGIN
    FOR o IN SELECT * FROM idgen_internal.missing_indexes(rel, successor) LOOP
        PERFORM idgen_internal.build_index(o, successor);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.build_indexes IS
    'gives a successor all the indexes and statistics objects of its original';
