--
-- All findings, for idgen_check() and for the calls that go by it
--

CREATE OR REPLACE FUNCTION idgen_internal.object_label(class oid, id oid, column_number int)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF class = 'pg_proc'::regclass THEN
        RETURN id::regprocedure;
    END IF;
    RETURN (pg_identify_object(class, id, column_number)).identity;
END
$$;
COMMENT ON FUNCTION idgen_internal.object_label IS 'an object as idgen_check names it';

CREATE OR REPLACE FUNCTION idgen_internal.unless_accepted(findings idgen_internal.finding[])
RETURNS SETOF idgen_internal.finding
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT f.*
    FROM unnest(findings) f
    WHERE (f.classid, f.objid, f.objsubid, f.kind::text)
          NOT IN (SELECT * FROM idgen_internal.accepted_findings())
$$;
COMMENT ON FUNCTION idgen_internal.unless_accepted IS 'those of some findings that still count';

CREATE OR REPLACE FUNCTION idgen_internal.code_findings(
    schemas regnamespace[],
    keys idgen_internal.table_column[],
    holders idgen_internal.table_column[])
RETURNS idgen_internal.finding[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(SELECT idgen_internal.narrow_function_findings(schemas, keys, holders))
        || ARRAY(SELECT idgen_internal.sequence_function_findings(schemas, keys))
        || ARRAY(SELECT idgen_internal.default_findings(holders))
        || ARRAY(SELECT idgen_internal.comparison_findings(holders))
        || ARRAY(SELECT idgen_internal.rule_findings(holders))
        || ARRAY(SELECT idgen_internal.json_index_findings(schemas) WHERE cardinality(keys) > 0)
$$;
COMMENT ON FUNCTION idgen_internal.code_findings IS
    'the functions and expressions that would fail once these keys and their holders have IDs';

-- Once some key takes IDs, the question is what can go wrong today.  A narrow serial key does no
-- harm until it is switched, and neither do the columns that hold its values.
CREATE OR REPLACE FUNCTION idgen_internal.keys_left_serial(scope idgen_internal.scope)
RETURNS idgen_internal.table_column[]
LANGUAGE sql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT idgen_internal.narrow_among(ARRAY(
        SELECT k
        FROM idgen_internal.serial_keys(scope) k
        WHERE EXISTS (SELECT FROM idgen_internal.adopted_keys() a WHERE a.rel = ANY (scope.tables))
          AND (k.rel, k.name) NOT IN (SELECT a.rel, a.name FROM idgen_internal.adopted_keys() a)))
$$;
COMMENT ON FUNCTION idgen_internal.keys_left_serial IS
    'the narrow serial keys of a scope in which other keys take IDs';

CREATE OR REPLACE FUNCTION idgen_internal.without_keys(
    scope idgen_internal.scope,
    keys idgen_internal.table_column[])
RETURNS idgen_internal.scope
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF cardinality(keys) > 0 THEN
        scope.skipped := scope.skipped || keys;
        scope.skipped := scope.skipped || ARRAY(
            SELECT (n.rel, n.name)::idgen_internal.table_column
            FROM idgen_internal.columns_named_after(keys) n
            EXCEPT
            SELECT (n.rel, n.name)::idgen_internal.table_column
            FROM idgen_internal.columns_named_after(idgen_internal.keys_of(scope)) n);
    END IF;
    RETURN scope;
END
$$;
COMMENT ON FUNCTION idgen_internal.without_keys IS
    'a scope that skips some keys, and the columns that are named after them alone';

CREATE OR REPLACE FUNCTION idgen_internal.findings(scope idgen_internal.scope)
RETURNS SETOF idgen_internal.finding
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    left_serial CONSTANT idgen_internal.table_column[] := idgen_internal.keys_left_serial(scope);
    id_scope CONSTANT idgen_internal.scope := idgen_internal.without_keys(scope, left_serial);
    holders CONSTANT idgen_internal.table_column[] := idgen_internal.key_holders_in(id_scope);
    keys CONSTANT idgen_internal.table_column[] := ARRAY(
        SELECT k
        FROM unnest(idgen_internal.keys_of(id_scope)) k
        WHERE k.rel IN (SELECT unnest(scope.tables)));
BEGIN
    RETURN QUERY
    SELECT *
    FROM idgen_internal.unless_accepted(
        ARRAY(SELECT idgen_internal.narrow_column_findings(id_scope, holders))
        || ARRAY(SELECT idgen_internal.small_type_findings(id_scope))
        || ARRAY(SELECT idgen_internal.skipped_column_findings(scope))
        || ARRAY(SELECT idgen_internal.serial_key_findings(left_serial))
        || idgen_internal.code_findings(scope.schemas, keys, holders)
        || ARRAY(SELECT idgen_internal.empty_scope_findings(scope))
        || ARRAY(SELECT idgen_internal.narrow_client_findings(scope))
        || ARRAY(SELECT idgen_internal.key_value_findings(scope))
        || ARRAY(SELECT idgen_internal.misread_key_findings(scope))
        || ARRAY(SELECT idgen_internal.running_out_findings(scope))
        || ARRAY(SELECT idgen_internal.maintenance_findings(scope)));
END
$$;
COMMENT ON FUNCTION idgen_internal.findings IS 'what is wrong in a scope, and is not accepted';

CREATE OR REPLACE FUNCTION @extschema@.idgen_check(
    schemas name[] DEFAULT NULL,
    add text[] DEFAULT NULL,
    skip text[] DEFAULT NULL)
RETURNS TABLE (severity text, object text, problem text, remedy text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN f.is_error THEN 'error' ELSE 'warning' END, label, f.problem, f.remedy
    FROM idgen_internal.findings(idgen_internal.new_scope(schemas, add, skip)) f
    CROSS JOIN idgen_internal.object_label(f.classid, f.objid, f.objsubid) label
    ORDER BY f.is_error DESC, f.kind, label COLLATE "C"
$$;
COMMENT ON FUNCTION @extschema@.idgen_check(name[], text[], text[]) IS
    'what stands in the way of IDs, or has undone them; changes nothing';
