--
-- Findings that the definitions of columns and of partitioning policies show
--

CREATE OR REPLACE FUNCTION idgen_internal.column_finding(
    kind idgen_internal.finding_kind,
    is_error boolean,
    rel regclass,
    column_name name,
    problem text,
    remedy text)
RETURNS idgen_internal.finding
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    attnum CONSTANT int :=
        (SELECT a.attnum FROM pg_attribute a WHERE (a.attrelid, a.attname) = (rel, column_name));
BEGIN
    RETURN (kind, is_error, 'pg_class'::regclass::oid, rel::oid, attnum, problem, remedy);
END
$$;
COMMENT ON FUNCTION idgen_internal.column_finding IS 'a finding about a column';

CREATE OR REPLACE FUNCTION idgen_internal.tool_call(tool name, arguments text)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statement CONSTANT text := format('CALL %s(%s);', idgen_internal.public_name(tool), arguments);
BEGIN
    IF EXISTS (SELECT FROM pg_proc p WHERE p.proname = tool) THEN
        RETURN statement;
    END IF;
    RETURN 'Put the migration tools back (see docs/install.md), and run ' || statement;
END
$$;
COMMENT ON FUNCTION idgen_internal.tool_call IS
    'a remedy that calls one of the migration tools, which may have been removed';

CREATE OR REPLACE FUNCTION idgen_internal.widen_statement(rel regclass, column_name name)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN idgen_internal.tool_call('idgen_widen', format('%L, %L', rel, ARRAY[column_name]));
END
$$;
COMMENT ON FUNCTION idgen_internal.widen_statement IS 'the statement that widens a column';

CREATE OR REPLACE FUNCTION idgen_internal.narrow_column_findings(
    scope idgen_internal.scope,
    holders idgen_internal.table_column[])
RETURNS SETOF idgen_internal.finding
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    keys CONSTANT idgen_internal.table_column[] := idgen_internal.keys_of(scope);
BEGIN
    RETURN QUERY
    WITH narrow AS (
        SELECT h.rel,
               h.name,
               CASE WHEN (h.rel, h.name) IN (SELECT * FROM unnest(keys))
                    THEN 'The key is too narrow for an ID.'
                    WHEN (h.rel, h.name) IN (SELECT * FROM unnest(scope.added))
                    THEN 'The column is listed in add, but is too narrow for an ID.'
                    WHEN c.has_foreign_key IS NOT FALSE
                    THEN 'The column refers to a key, but is too narrow for an ID.'
                    ELSE 'The column is named like a reference, but is too narrow for an ID.'
               END AS problem,
               CASE WHEN idgen_internal.wider_type(a.atttypid) IS NULL
                    THEN 'Change the column to a domain over bigint.'
                    ELSE idgen_internal.widen_statement(h.rel, h.name) END AS remedy
        FROM unnest(holders) h
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (h.rel, h.name)
        LEFT JOIN idgen_internal.user_columns() c ON (c.rel, c.name) = (h.rel, h.name)
        WHERE idgen_internal.is_narrow(a.atttypid)
    )
    SELECT f.*
    FROM narrow n
    CROSS JOIN idgen_internal.column_finding('narrow column', true, n.rel, n.name, n.problem,
                                             n.remedy) f;
END
$$;
COMMENT ON FUNCTION idgen_internal.narrow_column_findings IS
    'the columns that would refuse an ID';

-- A short string is usually a code of the application's own, unless it is named after a table.
CREATE OR REPLACE FUNCTION idgen_internal.small_type_findings(scope idgen_internal.scope)
RETURNS SETOF idgen_internal.finding
LANGUAGE sql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH keys (all_keys) AS MATERIALIZED (
        SELECT idgen_internal.keys_of(scope)
    ),
    namesakes AS (
        SELECT n.rel, n.name
        FROM keys
        CROSS JOIN idgen_internal.columns_named_after(keys.all_keys) n
    ),
    columns AS MATERIALIZED (
        SELECT c.*, t.typcategory, t.typrelid
        FROM keys
        CROSS JOIN idgen_internal.user_columns() c
        JOIN pg_type t ON t.oid = c.type
        WHERE cardinality(keys.all_keys) > 0
          AND NOT c.is_integer
          AND NOT c.has_foreign_key
          AND c.rel IN (SELECT unnest(scope.tables))
          AND (c.rel, c.name) NOT IN (SELECT * FROM unnest(scope.skipped))
    )
    SELECT idgen_internal.column_finding(
        'narrow column', true, c.rel, c.name,
        format('The column is named like a reference, but type %s cannot hold an ID.',
               format_type(c.type, c.modifier)),
        'Give the column a type that can, such as bigint or text.')
    FROM columns c
    WHERE idgen_internal.is_too_small_for_ids(c.type, c.modifier)
      AND ((c.rel, c.name) IN (TABLE namesakes)
           OR c.typcategory = 'N' AND idgen_internal.is_named_like_reference(c.name))

    UNION ALL
    SELECT idgen_internal.column_finding(
        'narrow column', true, c.rel, c.name,
        format('Field %s of the column''s type, %s, is too narrow for an ID.',
               idgen_internal.listing(array_agg(quote_ident(field.attname))), c.type),
        'Give the column a type whose field is bigint.')
    FROM columns c
    JOIN pg_attribute field ON field.attrelid = c.typrelid AND field.attnum > 0
    WHERE idgen_internal.is_narrow(field.atttypid)
      AND idgen_internal.is_named_like_reference(field.attname)
    GROUP BY c.rel, c.name, c.type
$$;
COMMENT ON FUNCTION idgen_internal.small_type_findings IS
    'the references that would refuse or round an ID, and that idgen_widen cannot widen';

CREATE OR REPLACE FUNCTION idgen_internal.skipped_column_findings(scope idgen_internal.scope)
RETURNS SETOF idgen_internal.finding
LANGUAGE sql STABLE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT idgen_internal.column_finding(
        'narrow column', false, n.rel, n.name,
        format('The column is skipped and stays narrow, but is named after table %s.', n.key_table),
        'If it holds that table''s keys, widen it, or skip that table too.')
    FROM idgen_internal.columns_named_after(idgen_internal.keys_of(scope)) n
    JOIN unnest(idgen_internal.narrow_among(scope.skipped)) skipped USING (rel, name)
    WHERE cardinality(scope.skipped) > 0
$$;
COMMENT ON FUNCTION idgen_internal.skipped_column_findings IS
    'the skipped columns that seem to hold a key that is not skipped';

CREATE OR REPLACE FUNCTION idgen_internal.serial_key_findings(keys idgen_internal.table_column[])
RETURNS SETOF idgen_internal.finding
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT idgen_internal.column_finding(
        'narrow column', false, k.rel, k.name,
        'The key is still serial, and too narrow to be switched.',
        'Adopt it with idgen_widen_all() and idgen_migrate_all(), or accept this finding.')
    FROM unnest(keys) k
$$;
COMMENT ON FUNCTION idgen_internal.serial_key_findings IS
    'a warning for each of some keys that were left serial';

CREATE OR REPLACE FUNCTION idgen_internal.empty_scope_findings(scope idgen_internal.scope)
RETURNS SETOF idgen_internal.finding
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'not read'::idgen_internal.finding_kind, false, d.tableoid, d.oid, 0,
           format('No schema was checked, because role %I owns no table.', current_user),
           'Connect as the tables'' owner, or pass schemas.'
    FROM pg_database d
    WHERE d.datname = current_database()
      AND cardinality(scope.schemas) = 0
      AND EXISTS (SELECT FROM idgen_internal.user_tables())
$$;
COMMENT ON FUNCTION idgen_internal.empty_scope_findings IS
    'a warning if a database has tables, and none of them is in a scope';

CREATE OR REPLACE FUNCTION idgen_internal.narrow_client_findings(scope idgen_internal.scope)
RETURNS SETOF idgen_internal.finding
LANGUAGE sql STABLE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'narrow client'::idgen_internal.finding_kind, false, t.tableoid, t.oid, 0,
           format('The table is left alone, because %s casts its keys to int.', c.client),
           'If your version does not, name the table''s key in add.'
    FROM idgen_internal.tables_with_narrow_client() c
    JOIN pg_class t ON t.oid = c.rel
    WHERE t.relnamespace = ANY (scope.schemas)
      AND c.rel <> ALL (scope.tables)
      AND c.rel NOT IN (SELECT s.rel FROM unnest(scope.skipped) s)
      AND c.rel NOT IN (SELECT k.rel FROM idgen_internal.adopted_keys() k)
$$;
COMMENT ON FUNCTION idgen_internal.narrow_client_findings IS
    'the tables that keep their serial keys for the sake of a library';

-- The record of runs is lost in a crash, so a lack of partitions counts as a sign too.
CREATE OR REPLACE FUNCTION idgen_internal.maintenance_findings(scope idgen_internal.scope)
RETURNS SETOF idgen_internal.finding
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    longest_day CONSTANT interval := interval '26 hours';
    remedy CONSTANT text := format('Schedule CALL %s(), and see the view idgen_partitioning.',
                                   idgen_internal.public_name('idgen_maintain'));
BEGIN
    RETURN QUERY
    WITH policies AS (
        SELECT DISTINCT t.parent,
               idgen_internal.partition_headroom(t.parent) AS headroom,
               (idgen_internal.policy_of(t.parent)).ahead,
               (idgen_internal.last_run(t.parent)).last_run
        FROM idgen_internal.policy_triggers t
        WHERE coalesce(pg_partition_root(t.parent), t.parent) = ANY (scope.tables)
          AND NOT idgen_internal.is_citus_copy(t.parent)
    )
    SELECT 'no maintenance'::idgen_internal.finding_kind, p.headroom = '0',
           'pg_class'::regclass::oid, p.parent::oid, 0,
           CASE WHEN p.headroom = '0'
                THEN 'Nobody maintains the partitioning policy, and new IDs have no partition.'
                ELSE 'Nobody has maintained the partitioning policy of late.' END,
           remedy
    FROM policies p
    WHERE p.headroom < p.ahead / 2
       OR p.last_run < now() - greatest(longest_day, p.ahead / 2);
END
$$;
COMMENT ON FUNCTION idgen_internal.maintenance_findings IS
    'the partitioning policies that nobody maintains';
