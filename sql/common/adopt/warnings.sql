--
-- Moving a key to idgen_next(): what may break, though nothing proves that it will
--

CREATE OR REPLACE FUNCTION idgen_internal.is_working_name(name name) RETURNS boolean
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN name ~ '^idgen_[a-z_]+_[0-9]+$';
COMMENT ON FUNCTION idgen_internal.is_working_name IS
    'whether this names a table or function that an unfinished migration works with';

CREATE OR REPLACE FUNCTION idgen_internal.migration_default_warnings(
    key_table regclass,
    key_column name)
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH col AS (
        SELECT c.*,
               a.attidentity,
               e.oid AS default_oid,
               pg_get_expr(e.adbin, e.adrelid) AS expression
        FROM idgen_internal.migration_columns(key_table, key_column) c
        JOIN pg_attribute a ON a.attrelid = c.rel AND a.attnum = c.attnum
        LEFT JOIN pg_attrdef e ON e.adrelid = c.rel AND e.adnum = c.attnum
    ), kept AS (
        SELECT DISTINCT s.seq
        FROM idgen_internal.migration_sequences(key_table, key_column) s
        WHERE s.tie <> 'i'
    ), passing_default (oid) AS (
        SELECT col.default_oid
        FROM col
        WHERE col.is_key
        UNION
        SELECT e.oid
        FROM pg_attrdef e
        JOIN pg_class t ON t.oid = e.adrelid
        WHERE idgen_internal.is_working_name(t.relname)
    )
    SELECT 'lastval() and currval() will not return the new key: use RETURNING.'

    UNION ALL
    SELECT format('Column %s is GENERATED ALWAYS, but will accept explicit values.', col.label)
    FROM col
    WHERE col.is_key
      AND col.attidentity = 'a'
      AND NOT col.inherited

    UNION ALL
    SELECT format('Column %s loses its default, %s.', col.label, col.expression)
    FROM col
    WHERE col.is_key
      AND col.expression !~ '^nextval[(]''[^'']*''::regclass[)]$'
      AND col.expression <> idgen_internal.next_function()::text

    UNION ALL
    SELECT format('Column %s refers to the key, but still makes values of its own.', col.label)
    FROM col
    WHERE NOT col.is_key
      AND NOT col.inherited
      AND (col.attidentity <> '' OR col.expression LIKE '%nextval(%')

    UNION ALL
    SELECT format('Sequence %s is kept: drop it once nothing calls it.', kept.seq)
    FROM kept

    UNION ALL
    SELECT format('Sequence %s is shared with %s, which will go on using it.',
                  kept.seq, u.description)
    FROM kept
    CROSS JOIN idgen_internal.sequence_users(kept.seq) u
    WHERE NOT EXISTS (
        SELECT
        FROM passing_default e
        WHERE u.classid = 'pg_attrdef'::regclass
          AND u.objid = e.oid)
$$;
COMMENT ON FUNCTION idgen_internal.migration_default_warnings IS
    'what changes with a key''s default';

CREATE OR REPLACE FUNCTION idgen_internal.is_too_small_for_ids(type regtype, modifier int)
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    id_digits CONSTANT int := 19;
    header_size CONSTANT int := 4;
    declared CONSTANT int := modifier - header_size;
    -- The modifier of numeric holds its precision above its scale.
    precision_shift CONSTANT int := 16;
    scale_mask CONSTANT int := 2047;
BEGIN
    IF type = ANY ('{int2, int4, float4, float8}'::regtype[])
       OR type = ANY ('{int2[], int4[], float4[], float8[]}'::regtype[]) THEN
        RETURN true;
    ELSIF declared < 0 THEN
        RETURN false;
    ELSIF type = ANY ('{numeric, numeric[]}'::regtype[]) THEN
        RETURN (declared >> precision_shift) - (declared & scale_mask) < id_digits;
    END IF;
    RETURN type = ANY ('{varchar, bpchar, varchar[], bpchar[]}'::regtype[])
       AND declared < id_digits;
END
$$;
COMMENT ON FUNCTION idgen_internal.is_too_small_for_ids IS
    'whether a type would refuse or round a number of 19 digits';

CREATE OR REPLACE FUNCTION idgen_internal.migration_function_warnings(
    key_table regclass,
    key_column name)
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH col AS (
        SELECT * FROM idgen_internal.migration_columns(key_table, key_column)
    ), holder (rel) AS (
        SELECT col.rel FROM col
        UNION
        SELECT v.rel FROM idgen_internal.migration_readers(key_table, key_column) v
    ), related (oid) AS (
        SELECT idgen_internal.migration_functions_naming(col.rel)::oid
        FROM col
        WHERE NOT col.inherited
        UNION
        SELECT t.tgfoid
        FROM holder
        JOIN pg_trigger t ON t.tgrelid = holder.rel
        WHERE NOT t.tgisinternal
        UNION
        -- These have standard bodies.
        SELECT d.objid
        FROM holder
        JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = holder.rel
        WHERE d.classid = 'pg_proc'::regclass
    ), routine AS (
        SELECT p.oid::regprocedure AS name,
               concat_ws(' ',
                         pg_get_function_arguments(p.oid),
                         pg_get_function_result(p.oid),
                         coalesce(pg_get_function_sqlbody(p.oid), p.prosrc)) AS source
        FROM related
        JOIN pg_proc p ON p.oid = related.oid
        WHERE NOT idgen_internal.is_working_name(p.proname)
    )
    SELECT format('Function %s may keep the key in a narrow integer.', routine.name)
    FROM routine
    WHERE routine.source ~* E'\\m(int|int2|int4|integer|smallint)\\M'

    UNION ALL
    SELECT format('Function %s may read the key with lastval() or currval().', routine.name)
    FROM routine
    WHERE routine.source ~* E'\\m(lastval|currval)\\M'
$$;
COMMENT ON FUNCTION idgen_internal.migration_function_warnings IS
    'the functions whose words suggest that they will break on a key''s new values';

CREATE OR REPLACE FUNCTION idgen_internal.migration_column_warnings(
    key_table regclass,
    key_column name)
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH col AS (
        SELECT * FROM idgen_internal.migration_columns(key_table, key_column)
    ), user_column AS MATERIALIZED (
        SELECT a.attrelid::regclass AS rel, a.attnum, a.attname, a.atttypid, a.atttypmod
        FROM pg_class t
        JOIN pg_attribute a ON a.attrelid = t.oid
        WHERE t.relkind IN ('r', 'p', 'f')
          AND t.relnamespace <> 'pg_catalog'::regnamespace
          AND t.relnamespace <> 'information_schema'::regnamespace
          AND NOT idgen_internal.is_working_name(t.relname)
          AND a.attnum > 0
          AND a.attinhcount = 0
    ), stays_narrow AS (
        SELECT u.rel, u.attname
        FROM user_column u
        WHERE idgen_internal.is_too_small_for_ids(u.atttypid, u.atttypmod)
          AND (u.rel, u.attnum) NOT IN (SELECT col.rel, col.attnum FROM col)
          AND NOT EXISTS (
              SELECT
              FROM pg_constraint k
              WHERE k.conrelid = u.rel
                AND k.contype = 'f'
                AND u.attnum = ANY (k.conkey))
    ), likely_name (pattern) AS (
        -- For categories.id: category_id, "CategoryId", parent_category_ids
        SELECT format('%s(y|e|s|es|ies)?%ss?$',
                      regexp_replace(t.relname, '(ies|es|s)$|[[:punct:]]', '', 'gi'),
                      regexp_replace(key_column, '[[:punct:]]', '', 'g'))
        FROM pg_class t
        WHERE t.oid = key_table
    )
    SELECT format('Column %s.%I has no foreign key and stays narrow, but its name suggests that '
                  'it holds the key.', n.rel, n.attname)
    FROM stays_narrow n
    CROSS JOIN likely_name
    WHERE regexp_replace(n.attname, '[[:punct:]]', '', 'g') ~* likely_name.pattern
       OR n.attname IN (SELECT col.attname FROM col WHERE col.attname NOT IN (key_column, 'id'))

    UNION ALL
    -- The pairs of Rails and Laravel (target_type, target_id), and of Django
    SELECT format('Column %s.%I stays narrow, but beside column %I it may hold the keys of any '
                  'table.', n.rel, n.attname, kind.attname)
    FROM stays_narrow n
    JOIN pg_attribute kind ON kind.attrelid = n.rel
    WHERE n.attname ~* '.id$'
      AND (lower(kind.attname) IN (
               SELECT lower(left(n.attname, -length('id'))) || suffix
               FROM unnest(ARRAY['type', 'kind', 'class', 'table']) suffix)
           OR (n.attname = 'object_id' AND kind.attname = 'content_type_id'))
$$;
COMMENT ON FUNCTION idgen_internal.migration_column_warnings IS
    'the narrow columns with no foreign key whose names suggest that they hold a key';

CREATE OR REPLACE FUNCTION idgen_internal.migration_policy_warnings(
    key_table regclass,
    key_column name)
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH policy AS MATERIALIZED (
        SELECT p.*
        FROM pg_policy p
        JOIN pg_class t ON t.oid = p.polrelid
        WHERE NOT idgen_internal.is_working_name(t.relname)
          AND p.oid IN (
              SELECT d.objid
              FROM idgen_internal.migration_columns(key_table, key_column) col
              JOIN pg_depend d ON d.refobjid = col.rel AND d.refobjsubid = col.attnum
              WHERE col.narrow
                AND d.refclassid = 'pg_class'::regclass
                AND d.classid = 'pg_policy'::regclass)
    )
    SELECT format('Policy %I on table %s may compare the key with a narrow integer.',
                  p.polname, p.polrelid::regclass)
    FROM policy p
    WHERE pg_get_expr(p.polqual, p.polrelid) ~ '::(integer|smallint)'
       OR pg_get_expr(p.polwithcheck, p.polrelid) ~ '::(integer|smallint)'
       OR EXISTS (
           SELECT
           FROM pg_depend d
           JOIN pg_proc f ON d.refclassid = 'pg_proc'::regclass AND f.oid = d.refobjid
           WHERE d.classid = 'pg_policy'::regclass
             AND d.objid = p.oid
             AND f.prorettype = ANY ('{int2, int4, int2[], int4[]}'::regtype[]))
$$;
COMMENT ON FUNCTION idgen_internal.migration_policy_warnings IS
    'the policies of row security that read a key and also have a narrow integer';

CREATE OR REPLACE FUNCTION idgen_internal.migration_usage_warnings(
    key_table regclass,
    key_column name)
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH col AS (
        SELECT * FROM idgen_internal.migration_columns(key_table, key_column)
    ), key_check AS (
        SELECT col.label, k.conname, k.contype, k.conislocal
        FROM col
        JOIN pg_constraint k ON k.conrelid = col.rel AND col.attnum = ANY (k.conkey)
        UNION ALL
        SELECT col.label, k.conname, k.contype, k.conislocal
        FROM col
        JOIN pg_attribute a ON a.attrelid = col.rel AND a.attnum = col.attnum
        JOIN pg_constraint k ON k.contypid = a.atttypid
    ), published AS MATERIALIZED (
        SELECT p.pubname, format('%I.%I', p.schemaname, p.tablename) AS table_name
        FROM pg_publication_tables p
    )
    SELECT idgen_internal.migration_function_warnings(key_table, key_column)
    UNION ALL
    SELECT idgen_internal.migration_column_warnings(key_table, key_column)
    UNION ALL
    SELECT idgen_internal.migration_policy_warnings(key_table, key_column)

    UNION ALL
    SELECT format('Check constraint %I on column %s must accept 19-digit values.',
                  k.conname, k.label)
    FROM key_check k
    WHERE k.contype = 'c'
      AND k.conislocal

    UNION ALL
    SELECT format('Column %s is in publication %I: widen it on the subscribers first.',
                  col.label, p.pubname)
    FROM col
    JOIN published p ON p.table_name = col.rel::text
    WHERE col.narrow

    UNION ALL
    SELECT format('Column %s is in a foreign table: widen it on the remote server first.',
                  col.label)
    FROM col
    JOIN pg_foreign_table f ON f.ftrelid = col.rel
    WHERE col.narrow
$$;
COMMENT ON FUNCTION idgen_internal.migration_usage_warnings IS
    'what may break on a key''s new values';

CREATE OR REPLACE FUNCTION idgen_internal.migration_row_warnings(
    key_table regclass,
    key_column name)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    is_serial CONSTANT text := idgen_internal.range_condition(
        key_column, int8range(NULL, idgen_internal.serial_key_limit()));
    epoch CONSTANT timestamp := idgen_internal.time_of(0) AT TIME ZONE INTERVAL '0';
    may_have_serial_keys boolean := true;
BEGIN
    IF idgen_internal.can_read_as_owner(key_table) THEN
        may_have_serial_keys := idgen_internal.as_owner(
            key_table, format('EXISTS (SELECT 1 FROM %s WHERE %s)', key_table, is_serial))::boolean;
    END IF;

    IF may_have_serial_keys THEN
        RETURN NEXT format('Old rows keep their keys, which idgen_timestamp() reads as %s: '
                           'backfill them if their time matters.', to_char(epoch, 'YYYY-MM-DD'));
        RETURN NEXT format('A loop in steps from min(%1$I) to max(%1$I) will never end: '
                           'page with ORDER BY and LIMIT.', key_column);
    END IF;
    IF idgen_internal.narrow_tables(key_table, key_column) <> '{}' THEN
        RETURN NEXT 'Prepared statements that return a widened column will fail with '
                    '"cached plan must not change result type": have clients reconnect.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_row_warnings IS
    'what changes for the rows that a table has, and for their readers';
