--
-- Probes: generated columns, indexes, checks, policies and domains
--

-- IS DISTINCT FROM, NULLIF, CASE x WHEN and JOIN USING cannot name their operator's schema.
CREATE OR REPLACE FUNCTION idgen_internal.probe_schemas(catalog regclass, object oid)
RETURNS text[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT DISTINCT o.oprnamespace::regnamespace::text
        FROM pg_depend d
        JOIN pg_operator o ON o.oid = d.refobjid
        WHERE d.classid = catalog
          AND d.objid = object
          AND d.refclassid = 'pg_operator'::regclass)
$$;
COMMENT ON FUNCTION idgen_internal.probe_schemas IS
    'the schemas of the operators that an object uses, which its probe needs on the search_path';

CREATE OR REPLACE FUNCTION idgen_internal.probe_check_distinct(results text[]) RETURNS void
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- An expression that only sorts keys into classes, such as id % 2, fails on small keys too.
    IF (SELECT count(DISTINCT result) FROM unnest(results) result) IN (1, 2) THEN
        RAISE unique_violation USING MESSAGE = 'different keys get the same value';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.probe_check_distinct IS
    'fails if an expression does not tell keys apart';

CREATE OR REPLACE FUNCTION idgen_internal.expression_probes(rel regclass, twin text, keys name[])
RETURNS TABLE (subject text, statement text, schemas text[])
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
AS $$
    WITH key AS (
        SELECT a.*
        FROM pg_attribute a
        WHERE a.attrelid = rel
          AND a.attname = ANY (keys)
    ), dependent AS (
        SELECT DISTINCT d.classid::regclass AS catalog, d.objid
        FROM key
        JOIN pg_depend d ON d.refobjid = rel AND d.refobjsubid = key.attnum
        WHERE d.refclassid = 'pg_class'::regclass
    )
    SELECT format('Generated column %s.%I', rel, a.attname),
           format('SELECT idgen_internal.probe_check_distinct('
                  'pg_catalog.array_agg(((%s)::%s)::text)) FROM %s',
                  pg_get_expr(e.adbin, rel), format_type(a.atttypid, a.atttypmod), twin),
           idgen_internal.probe_schemas(d.catalog, d.objid)
    FROM dependent d
    JOIN pg_attrdef e ON d.catalog = 'pg_attrdef'::regclass AND e.oid = d.objid
    JOIN pg_attribute a ON a.attrelid = e.adrelid AND a.attnum = e.adnum
    WHERE e.adrelid = rel
      AND a.attgenerated <> ''
      AND a.attinhcount = 0

    UNION ALL
    SELECT format('Index %s', i.indexrelid::regclass),
           format('CREATE %s INDEX ON %s %s',
                  CASE WHEN i.indisunique THEN 'UNIQUE' END,
                  twin,
                  idgen_internal.index_definition(i)),
           idgen_internal.probe_schemas(d.catalog, d.objid)
    FROM dependent d
    JOIN pg_index i ON d.catalog = 'pg_class'::regclass AND i.indexrelid = d.objid
    JOIN pg_class c ON c.oid = i.indexrelid
    WHERE i.indrelid = rel
      AND NOT c.relispartition
      AND (i.indexprs IS NOT NULL
           OR i.indpred IS NOT NULL
           OR EXISTS (SELECT FROM pg_opclass o WHERE o.oid = ANY (i.indclass) AND NOT o.opcdefault))

    UNION ALL
    SELECT format('Check constraint %I on table %s', k.conname, rel),
           format('ALTER TABLE %s ADD CHECK (%s)', twin, pg_get_expr(k.conbin, rel)),
           idgen_internal.probe_schemas(d.catalog, d.objid)
    FROM dependent d
    JOIN pg_constraint k ON d.catalog = 'pg_constraint'::regclass AND k.oid = d.objid
    WHERE k.conrelid = rel
      AND k.contype = 'c'
      AND k.conislocal
      AND NOT idgen_internal.is_timescaledb_chunk(rel)

    UNION ALL
    SELECT format('Policy %I on table %s', p.polname, rel),
           format('SELECT pg_catalog.count(%s) FROM %s %I',
                  pg_get_expr(clause, rel), twin, c.relname),
           idgen_internal.probe_schemas(d.catalog, d.objid)
    FROM dependent d
    JOIN pg_policy p ON d.catalog = 'pg_policy'::regclass AND p.oid = d.objid
    JOIN pg_class c ON c.oid = p.polrelid
    JOIN LATERAL (VALUES (p.polqual), (p.polwithcheck)) clauses (clause) ON clause IS NOT NULL
    WHERE p.polrelid = rel

    UNION ALL
    SELECT format('Domain %s', key.atttypid::regtype),
           format('SELECT count(%I::%s) FROM %s', key.attname, key.atttypid::regtype, twin),
           '{}'
    FROM key
    WHERE key.attlen = 8
      AND key.atttypid <> 'bigint'::regtype
      AND key.attinhcount = 0
$$;
COMMENT ON FUNCTION idgen_internal.expression_probes IS
    'SQL that evaluates on a twin each stored expression that reads its table''s key';
