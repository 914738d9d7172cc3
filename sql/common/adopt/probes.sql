--
-- Trying the tables' code on wide columns, and on real IDs
--
-- Each affected table gets a temporary twin.  A probe is some SQL that tries one trigger,
-- function, expression or view on the twins.  One that fails there, but not so on the present
-- types and on small keys, proves that the change would break it.  All of this is rolled back, and
-- takes no lock that delays the application.
--
-- Probes are passed as a JSON array of objects, which have the columns of probes_of.
-- Each role's probes run apart, on twins of its own, so that no role can leave code for another.
--

CREATE OR REPLACE FUNCTION idgen_internal.probes_of(
    keys idgen_internal.table_column[],
    holders idgen_internal.table_column[])
RETURNS TABLE (
    rel oid,            -- the probe runs as the owner of this relation
    kind text,          -- expression, trigger, function or view
    subject text,
    statement text,
    schemas text[],     -- what the statement needs on the search_path
    obstacle text,      -- why the probe must not run, or null
    meaning text)       -- what its failure means, if the error would not say
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    WITH twin AS MATERIALIZED (
        SELECT * FROM idgen_internal.probe_twins(keys, holders)
    ), twin_names (by_table) AS (
        SELECT coalesce(jsonb_object_agg(t.rel::text, t.twin), '{}') FROM twin t
    )
    SELECT t.rel, 'expression', p.subject, p.statement, p.schemas, NULL, NULL
    FROM twin t
    CROSS JOIN idgen_internal.expression_probes(t.rel, t.twin, t.keys) p

    UNION ALL
    SELECT t.rel, 'trigger', p.subject, p.statement, p.schemas, p.obstacle, NULL
    FROM twin t
    CROSS JOIN idgen_internal.trigger_probes(t.rel, t.twin, t.keys, t.own_key) p

    UNION ALL
    SELECT p.rel, 'function', p.subject, p.statement, p.schemas, NULL, p.meaning
    FROM twin_names n
    CROSS JOIN idgen_internal.function_probes(idgen_internal.narrow_tables(holders), n.by_table) p

    UNION ALL
    SELECT p.rel, 'view', p.subject, p.statement, p.schemas, p.obstacle, NULL
    FROM twin_names n
    CROSS JOIN idgen_internal.view_probes(holders, n.by_table) p
$$;
COMMENT ON FUNCTION idgen_internal.probes_of IS 'all that there is to try for some keys';

CREATE OR REPLACE FUNCTION idgen_internal.probe_check_cost(plan json) RETURNS void
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    max_cost CONSTANT float8 := 100000;  -- about a second
BEGIN
    IF (plan #>> '{0, Plan, Total Cost}')::float8 > max_cost THEN
        RAISE program_limit_exceeded USING MESSAGE = 'it would take too long to read';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.probe_check_cost IS 'fails if a query would be slow';

CREATE OR REPLACE FUNCTION idgen_internal.try_probe(kind text, statement text, path text)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = on
SET client_min_messages = error
SET check_function_bodies = on
SET lock_timeout = '100ms'
AS $$
DECLARE
    explain_statement CONSTANT text :=
        CASE WHEN kind = 'view' THEN 'EXPLAIN (FORMAT JSON) ' || statement END;
    plan json;
    succeeded boolean := false;
    context text;
BEGIN
    PERFORM set_config('search_path', path, true);
    IF explain_statement IS NOT NULL THEN
        EXECUTE explain_statement INTO plan;
        PERFORM idgen_internal.probe_check_cost(plan);
    END IF;
    EXECUTE statement;
    succeeded := true;
    RAISE transaction_rollback;
EXCEPTION WHEN OTHERS OR assert_failure THEN  -- the user's code may raise anything
    IF succeeded THEN
        RETURN NULL;
    END IF;
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
    -- Keep the frames of the user's code alone, since the others quote probes.
    context := replace(split_part(context, 'try_probe(text,text,text)', 1), statement, '');
    RETURN jsonb_build_object('code', SQLSTATE, 'message', SQLERRM, 'context', context);
END
$$;
COMMENT ON FUNCTION idgen_internal.try_probe IS
    'runs a probe and undoes it; returns its error, if any';

-- This runs as the twins' owner.  A trigger finds its tables by the search_path with which
-- sessions start.  Other probes get no more schemas than they need, since a function in one could
-- be taken for a built-in one.
CREATE OR REPLACE FUNCTION idgen_internal.try_probes(twins jsonb, probes jsonb, first_key bigint)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    usual_path CONSTANT text :=
        (SELECT nullif(s.reset_val, '') FROM pg_settings s WHERE s.name = 'search_path');
    probe record;
    path text[];
    error jsonb;
    errors jsonb[] := ARRAY[]::jsonb[];
BEGIN
    PERFORM idgen_internal.fill_twin(t.rel, t.twin, t.keys, first_key)
    FROM jsonb_to_recordset(twins) t (rel oid, twin text, keys name[]);

    FOR probe IN
        SELECT p.kind, p.statement, p.schemas, c.relnamespace::regnamespace AS own_schema
        FROM jsonb_array_elements(probes) WITH ORDINALITY element (fields, n)
        CROSS JOIN jsonb_to_record(element.fields)
            p (rel oid, kind text, statement text, schemas text[])
        LEFT JOIN pg_class c ON c.oid = p.rel
        ORDER BY element.n
    LOOP
        IF probe.kind IN ('trigger', 'function') THEN
            path := ARRAY['pg_temp', usual_path, probe.own_schema::text] || probe.schemas;
        ELSE
            path := ARRAY['pg_catalog'] || probe.schemas || ARRAY['pg_temp'];
        END IF;
        error := idgen_internal.try_probe(probe.kind, probe.statement, array_to_string(path, ', '));
        errors := array_append(errors, error);
    END LOOP;
    RETURN to_jsonb(errors);
END
$$;
COMMENT ON FUNCTION idgen_internal.try_probes IS
    'fills twins and runs probes on them; returns an error or a null for each probe, in order';

-- Filling a twin evaluates its table's domains, so a role gets no twin of a table whose owner
-- lacks its rights.  A function may call another, which may name any table, but seldom a partition.
CREATE OR REPLACE FUNCTION idgen_internal.twins_for_probes(twins jsonb, probes jsonb, role oid)
RETURNS jsonb
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH need AS (
        SELECT string_agg(p.statement, ' ') AS statements,
               bool_or(p.kind IN ('trigger', 'function')) AS calls_functions
        FROM jsonb_to_recordset(probes) p (kind text, statement text)
    ), named (rel) AS (
        SELECT DISTINCT u.rel::oid
        FROM idgen_internal.functions_using(
            ARRAY(SELECT t.rel FROM jsonb_to_recordset(twins) t (rel oid))) u
    )
    SELECT coalesce(jsonb_agg(t), '[]')
    FROM jsonb_to_recordset(twins) t (rel oid, owner oid, twin text, keys name[], inherited boolean)
    CROSS JOIN need
    WHERE idgen_internal.has_rights_of(t.owner, role)
      AND (need.calls_functions AND NOT t.inherited AND t.rel IN (TABLE named)
           OR strpos(need.statements, t.twin) > 0)
$$;
COMMENT ON FUNCTION idgen_internal.twins_for_probes IS 'the twins that a role''s probes need';

CREATE OR REPLACE FUNCTION idgen_internal.run_probes(
    twins jsonb,
    probes jsonb,
    role regrole,
    widen boolean,
    first_key bigint)
RETURNS TABLE (probe jsonb, code text, message text, context text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    needed CONSTANT jsonb := idgen_internal.twins_for_probes(twins, probes, role);
    errors jsonb;
    common_error jsonb;
BEGIN
    BEGIN
        PERFORM idgen_internal.create_twin(t.rel, t.twin, t.keys, widen, role)
        FROM jsonb_to_recordset(needed) t (rel oid, twin text, keys name[]);

        errors := idgen_internal.as_owner(
            (probes -> 0 ->> 'rel')::oid,
            format('idgen_internal.try_probes(%L, %L, %s)', needed, probes, first_key))::jsonb;
        RAISE transaction_rollback;
    EXCEPTION
        WHEN read_only_sql_transaction OR insufficient_privilege OR duplicate_table THEN
            common_error := jsonb_build_object('code', SQLSTATE, 'message', SQLERRM);
        WHEN transaction_rollback THEN
            IF errors IS NULL THEN
                RAISE;
            END IF;
    END;

    -- The role's code may have forged the errors, so they are only ever read as text.
    RETURN QUERY
    WITH outcome AS (
        SELECT p.fields, coalesce(common_error, errors -> (p.n::int - 1)) AS error
        FROM jsonb_array_elements(probes) WITH ORDINALITY p (fields, n)
    )
    SELECT o.fields, o.error ->> 'code', o.error ->> 'message', o.error ->> 'context'
    FROM outcome o
    WHERE o.error ? 'code';
END
$$;
COMMENT ON FUNCTION idgen_internal.run_probes IS
    'runs one role''s probes on twins whose keys start at a value; returns those that fail';

-- The narrow tables are those that the migration will widen.
CREATE OR REPLACE FUNCTION idgen_internal.probe_error_is_proof(
    kind text,
    code text,
    context text,
    narrow_tables regclass[])
RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key_replaced CONSTANT text := '27000';  -- triggered_data_change_violation
    keys_collide CONSTANT text := '23505';  -- unique_violation
    key_too_wide CONSTANT text[] := ARRAY[
        '22001',    -- string_data_right_truncation
        '22003',    -- numeric_value_out_of_range
        '22008',    -- datetime_field_overflow
        '22015',    -- interval_field_overflow
        '23514',    -- check_violation
        '42804',    -- datatype_mismatch
        '42846',    -- cannot_coerce
        '42883',    -- undefined_function
        '42P13'];   -- invalid_function_definition
BEGIN
    IF code = key_replaced THEN
        RETURN true;
    ELSIF kind <> 'trigger' THEN
        RETURN code = keys_collide OR code = ANY (key_too_wide);
    ELSIF code = ANY (key_too_wide) THEN
        RETURN NOT idgen_internal.probe_missed_twin(narrow_tables, context);
    END IF;
    RETURN false;
END
$$;
COMMENT ON FUNCTION idgen_internal.probe_error_is_proof IS
    'whether an error that small keys do not cause shows that a migration would break something';

CREATE OR REPLACE FUNCTION idgen_internal.judge_probes(
    twins jsonb,
    probes jsonb,
    role regrole,
    narrow_tables regclass[],
    use_ids boolean)
RETURNS TABLE (subject text, statement text, message text, proven boolean)
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    WITH first_id (value) AS (
        -- It has as many digits as any ID, and the keys of a twin differ in the last digit alone.
        SELECT greatest(idgen_internal.first_id_at(now()),
                        left('1234567890123456789', @ID_DIGITS@)::bigint) / 10 * 10
        WHERE use_ids
        UNION ALL
        SELECT 1
        WHERE NOT use_ids
    ), with_ids AS MATERIALIZED (
        SELECT f.*, f.probe ->> 'kind' AS kind
        FROM first_id
        CROSS JOIN idgen_internal.run_probes(twins, probes, role, true, first_id.value) f
    ), with_small_keys AS MATERIALIZED (
        SELECT f.*
        FROM idgen_internal.run_probes(
            twins, (SELECT jsonb_agg(w.probe) FROM with_ids w), role, false, first_key => 1) f
    ), judged AS (
        SELECT f.*,
               (f.probe, f.code, f.message) NOT IN (
                   SELECT s.probe, s.code, s.message FROM with_small_keys s)
               AND idgen_internal.probe_error_is_proof(f.kind, f.code, f.context, narrow_tables)
                   AS proven
        FROM with_ids f
    )
    SELECT j.probe ->> 'subject', j.probe ->> 'statement',
           coalesce(j.probe ->> 'meaning', j.message), j.proven
    FROM judged j
    WHERE j.proven
       OR j.kind = 'trigger'
       -- Rows that differ only in the key may well break a constraint (class 23) with any key.
       -- A piece that was cut from a function may be no statement at all.
       OR j.kind <> 'function' AND NOT starts_with(j.code, '23')
$$;
COMMENT ON FUNCTION idgen_internal.judge_probes IS
    'those of a role''s probes that fail on IDs, and whether the IDs are the cause';

-- Without use_ids, the columns are wide but their values are small.  The rehearsal of the swap
-- then tries all but the functions.
CREATE OR REPLACE FUNCTION idgen_internal.probe_failures(
    keys idgen_internal.table_column[],
    holders idgen_internal.table_column[],
    use_ids boolean)
RETURNS TABLE (finding text, proven boolean)
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    WITH probe AS MATERIALIZED (
        SELECT *
        FROM idgen_internal.probes_of(keys, holders) p
        WHERE use_ids OR p.kind IN ('trigger', 'function')
    ), scope AS MATERIALIZED (
        SELECT jsonb_agg(to_jsonb(t) || jsonb_build_object('rel', t.rel::oid)) AS twins,
               idgen_internal.narrow_tables(holders) AS narrow_tables
        FROM idgen_internal.probe_twins(keys, holders) t
    ), batch AS (
        SELECT c.relowner AS role, jsonb_agg(p ORDER BY c.relkind IN ('v', 'm')) AS probes
        FROM probe p
        JOIN pg_class c ON c.oid = p.rel
        WHERE p.obstacle IS NULL
        GROUP BY c.relowner
    ), failure AS (
        SELECT f.subject, f.statement, f.message, f.proven
        FROM batch b
        CROSS JOIN scope s
        CROSS JOIN idgen_internal.judge_probes(s.twins, b.probes, b.role, s.narrow_tables,
                                               use_ids) f
        UNION ALL
        SELECT p.subject, p.statement, p.obstacle, false
        FROM probe p
        WHERE p.obstacle IS NOT NULL
    )
    SELECT DISTINCT ON (f.subject)
           format('%s %s on %s: %s.',
                  f.subject,
                  CASE WHEN f.proven THEN 'fails' ELSE 'could not be tried' END,
                  CASE WHEN use_ids THEN 'an ID' ELSE 'the wide columns' END,
                  f.message),
           f.proven
    FROM failure f
    ORDER BY f.subject, f.proven DESC, f.statement
$$;
COMMENT ON FUNCTION idgen_internal.probe_failures IS
    'the triggers, functions, expressions and views that would fail, or could not be tried';
