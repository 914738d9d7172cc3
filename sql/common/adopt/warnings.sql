--
-- Moving a key to idgen_next(): what may break, though nothing proves that it will
--

CREATE OR REPLACE FUNCTION idgen_internal.is_working_name(name name) RETURNS boolean
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN name ~ '^idgen_[a-z_]+_[0-9]+$';
COMMENT ON FUNCTION idgen_internal.is_working_name IS
    'whether this names a table or function that an unfinished migration works with';

CREATE OR REPLACE FUNCTION idgen_internal.default_warnings(keys idgen_internal.table_column[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH col AS MATERIALIZED (
        SELECT c.*,
               a.attidentity,
               e.oid AS default_oid,
               pg_get_expr(e.adbin, 0) AS expression
        FROM unnest(keys) k
        CROSS JOIN idgen_internal.migration_columns(k.rel, k.name) c
        JOIN pg_attribute a ON a.attrelid = c.rel AND a.attnum = c.attnum
        LEFT JOIN pg_attrdef e ON e.adrelid = c.rel AND e.adnum = c.attnum AND a.attgenerated = ''
    ), kept AS (
        SELECT DISTINCT s.seq
        FROM unnest(keys) k
        CROSS JOIN idgen_internal.migration_sequences(k.rel, k.name) s
        WHERE s.tie <> 'i'
    ), passing_default (oid) AS (
        SELECT col.default_oid
        FROM col
        WHERE col.is_key
          AND col.default_oid IS NOT NULL
        UNION
        SELECT e.oid
        FROM pg_attrdef e
        JOIN pg_class t ON t.oid = e.adrelid
        WHERE idgen_internal.is_working_name(t.relname)
    )
    SELECT 'lastval() and currval() will not return the new key: use RETURNING.'

    UNION ALL
    SELECT format('These columns will no longer be GENERATED ALWAYS, and so will accept explicit '
                  'values: %s.',
                  idgen_internal.listing(array_agg(col.label)))
    FROM col
    WHERE col.is_key
      AND col.attidentity = 'a'
      AND NOT col.inherited
    HAVING count(*) > 0

    UNION ALL
    SELECT format('Column %s loses its default, %s.', col.label, col.expression)
    FROM col
    WHERE col.is_key
      AND col.expression !~ '^nextval[(]''[^'']*''::regclass[)]$'
      AND col.expression <> idgen_internal.next_function()::text

    UNION ALL
    SELECT format('These columns refer to a key, but still make values of their own: %s.',
                  idgen_internal.listing(array_agg(col.label)))
    FROM col
    WHERE NOT col.is_key
      AND NOT col.inherited
      AND (col.attidentity <> '' OR col.expression LIKE '%nextval(%')
    HAVING count(*) > 0

    UNION ALL
    SELECT format('Sequence %s is shared with %s, which will go on using it.',
                  kept.seq, idgen_internal.listing(array_agg(u.description)))
    FROM kept
    CROSS JOIN idgen_internal.sequence_users(kept.seq) u
    WHERE u.classid <> 'pg_attrdef'::regclass
       OR u.objid NOT IN (TABLE passing_default)
    GROUP BY kept.seq
$$;
COMMENT ON FUNCTION idgen_internal.default_warnings IS
    'what changes with the defaults of some keys';

CREATE OR REPLACE FUNCTION idgen_internal.constraint_warnings(holders idgen_internal.table_column[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH col AS (
        SELECT a.*
        FROM unnest(holders) h
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (h.rel, h.name)
    ), key_check AS (
        SELECT col.attrelid, k.conname, k.contype, k.conislocal
        FROM col
        JOIN pg_constraint k ON k.conrelid = col.attrelid AND col.attnum = ANY (k.conkey)
        UNION ALL
        SELECT col.attrelid, k.conname, k.contype, k.conislocal
        FROM col
        JOIN pg_constraint k ON k.contypid = col.atttypid
    )
    SELECT format('These check constraints must accept IDs: %s.',
                  idgen_internal.listing(
                      array_agg(format('%I on %s', k.conname, k.attrelid::regclass))))
    FROM key_check k
    WHERE k.contype = 'c'
      AND k.conislocal
    HAVING count(*) > 0
$$;
COMMENT ON FUNCTION idgen_internal.constraint_warnings IS 'the checks that IDs will have to pass';

CREATE OR REPLACE FUNCTION idgen_internal.widening_warnings(widened idgen_internal.table_column[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH col AS (
        SELECT w.rel, format('%s.%I', w.rel, w.name) AS label
        FROM unnest(widened) w
    ), published AS MATERIALIZED (
        SELECT p.pubname, format('%I.%I', p.schemaname, p.tablename) AS table_name
        FROM pg_publication_tables p
    )
    SELECT 'Prepared statements that return a widened column will fail with '
           '"cached plan must not change result type": have clients reconnect.'
    WHERE cardinality(widened) > 0

    UNION ALL
    SELECT format('These columns are in publication %I, so widen them on the subscribers first: '
                  '%s.', p.pubname, idgen_internal.listing(array_agg(col.label)))
    FROM col
    JOIN published p ON p.table_name = col.rel::text
    GROUP BY p.pubname

    UNION ALL
    SELECT format('Column %s is in a foreign table: widen it on the remote server first.',
                  col.label)
    FROM col
    JOIN pg_foreign_table f ON f.ftrelid = col.rel
$$;
COMMENT ON FUNCTION idgen_internal.widening_warnings IS 'what may break on wider columns';

CREATE OR REPLACE FUNCTION idgen_internal.finding_warnings(findings idgen_internal.finding[])
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%s: %s %s',
                  idgen_internal.listing(
                      array_agg(idgen_internal.object_label(f.classid, f.objid, f.objsubid))),
                  f.problem,
                  CASE WHEN count(DISTINCT f.remedy) = 1 THEN min(f.remedy)
                       ELSE 'idgen_check() has a remedy for each.' END)
    FROM idgen_internal.unless_accepted(findings) f
    WHERE f.kind IS NOT NULL
    GROUP BY f.problem
$$;
COMMENT ON FUNCTION idgen_internal.finding_warnings IS
    'findings of idgen_check as lines of a report, one for each problem';

CREATE OR REPLACE FUNCTION idgen_internal.may_have_serial_keys(key_table regclass, key_column name)
RETURNS boolean
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    is_serial CONSTANT text := idgen_internal.range_condition(
        key_column, int8range(NULL, idgen_internal.serial_key_limit()));
BEGIN
    IF NOT idgen_internal.can_read_as_owner(key_table) THEN
        RETURN true;
    END IF;
    RETURN idgen_internal.as_owner(
        key_table, format('EXISTS (SELECT 1 FROM %s WHERE %s)', key_table, is_serial))::boolean;
END
$$;
COMMENT ON FUNCTION idgen_internal.may_have_serial_keys IS
    'whether a key has small values, or cannot be read';

CREATE OR REPLACE FUNCTION idgen_internal.row_warnings(keys idgen_internal.table_column[])
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    epoch CONSTANT timestamp := idgen_internal.time_of(0) AT TIME ZONE INTERVAL '0';
    key idgen_internal.table_column;
BEGIN
    FOREACH key IN ARRAY keys LOOP
        CONTINUE WHEN NOT idgen_internal.may_have_serial_keys(key.rel, key.name);

        RETURN NEXT format('Old rows keep their keys, which idgen_timestamp() reads as %s: '
                           'backfill them if their time matters.', to_char(epoch, 'YYYY-MM-DD'));
        RETURN NEXT format('If the application loops in steps from min(%1$I) to max(%1$I), that '
                           'will never end: page with ORDER BY and LIMIT.', key.name);
        RETURN;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.row_warnings IS
    'what changes for the rows that some tables have';

CREATE OR REPLACE FUNCTION idgen_internal.switch_warnings(
    keys idgen_internal.table_column[],
    holders idgen_internal.table_column[])
RETURNS SETOF text
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT idgen_internal.default_warnings(keys)
    UNION ALL
    SELECT idgen_internal.row_warnings(keys)
    UNION ALL
    SELECT idgen_internal.constraint_warnings(holders)
$$;
COMMENT ON FUNCTION idgen_internal.switch_warnings IS 'what may break once some keys take IDs';
