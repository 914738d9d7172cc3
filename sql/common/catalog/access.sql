--
-- Keeping a table from being more open than the one whose rows it holds
--
-- PostgreSQL applies the privileges, row security, rules and statement triggers of the table
-- that a query names, and a new table gets default privileges.  So a partition or a copy is a
-- way around all of these, until it is closed.  The table that it is measured by is its model.
--

CREATE OR REPLACE FUNCTION idgen_internal.granted_privileges(tables regclass[])
RETURNS TABLE (
    rel regclass, owner oid, schema oid, column_name name,
    grantor oid, grantee oid, privilege text, is_grantable boolean)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN QUERY
    WITH lists (table_id, attname, acl) AS (
        SELECT c.oid, NULL::name, c.relacl
        FROM pg_class c
        WHERE c.oid = ANY (tables)
          AND c.relacl IS NOT NULL
        UNION ALL
        SELECT a.attrelid, a.attname, a.attacl
        FROM pg_attribute a
        WHERE a.attrelid = ANY (tables)
          AND a.attacl IS NOT NULL
          AND NOT a.attisdropped
    )
    SELECT c.oid::regclass, c.relowner, c.relnamespace, l.attname,
           p.grantor, p.grantee, p.privilege_type, p.is_grantable
    FROM lists l
    JOIN pg_class c ON c.oid = l.table_id
    CROSS JOIN aclexplode(l.acl) p
    WHERE p.grantee <> c.relowner;
END
$$;
COMMENT ON FUNCTION idgen_internal.granted_privileges IS
    'the privileges that roles other than the owner have on some tables and their columns';

-- A role keeps SELECT if the model grants it too, since pg_dump reads each table by itself.
-- Only its grantor can revoke a privilege, but the owner can take away the right to grant it.
CREATE OR REPLACE FUNCTION idgen_internal.revoking_statements(tables regclass[], model regclass)
RETURNS TABLE (rel regclass, statement text)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    everybody CONSTANT oid := 0;
    model_owner CONSTANT oid := (SELECT c.relowner FROM pg_class c WHERE c.oid = model);
BEGIN
    RETURN QUERY
    WITH readers AS MATERIALIZED (
        SELECT m.*
        FROM idgen_internal.granted_privileges(ARRAY[model]) m
        WHERE m.privilege = 'SELECT'
    )
    SELECT DISTINCT p.rel,
        CASE WHEN p.grantor = p.owner THEN
            format('REVOKE %s%s ON %s FROM %s CASCADE',
                   p.privilege, ' (' || quote_ident(p.column_name) || ')', p.rel,
                   coalesce(nullif(p.grantee, everybody)::regrole::text, 'PUBLIC'))
        ELSE
            format('REVOKE GRANT OPTION FOR %s ON %s FROM %s CASCADE',
                   p.privilege, p.rel, p.grantor::regrole)
        END
    FROM idgen_internal.granted_privileges(tables) p
    WHERE p.rel IS DISTINCT FROM model
      AND p.grantee IS DISTINCT FROM model_owner
      AND NOT EXISTS (
          SELECT
          FROM readers r
          WHERE r.privilege = p.privilege
            AND r.grantee IN (p.grantee, everybody)
            AND r.is_grantable >= p.is_grantable
            AND (r.column_name IS NULL OR r.column_name = p.column_name)
            AND (r.schema = p.schema OR has_schema_privilege(p.grantee, r.schema, 'USAGE')));
END
$$;
COMMENT ON FUNCTION idgen_internal.revoking_statements IS
    'what would let other roles do no more with some tables than read what the model lets them';

CREATE OR REPLACE FUNCTION idgen_internal.closing_statements(tables regclass[], model regclass)
RETURNS TABLE (rel regclass, statement text, needs_lock boolean)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    is_enabled boolean;
    is_forced boolean;
BEGIN
    RETURN QUERY
    SELECT r.rel, r.statement, false
    FROM idgen_internal.revoking_statements(tables, model) r;

    SELECT m.relrowsecurity, m.relforcerowsecurity
    INTO is_enabled, is_forced
    FROM pg_class m
    WHERE m.oid = model;
    IF NOT is_enabled THEN
        RETURN;
    END IF;

    RETURN QUERY
    SELECT c.oid::regclass,
           format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY%s', c.oid::regclass,
                  CASE WHEN is_forced THEN ', FORCE ROW LEVEL SECURITY' END),
           true
    FROM pg_class c
    WHERE c.oid = ANY (tables)
      AND c.relkind IN ('r', 'p')
      AND (NOT c.relrowsecurity OR is_forced AND NOT c.relforcerowsecurity);
END
$$;
COMMENT ON FUNCTION idgen_internal.closing_statements IS 'the statements of close_table';

-- The table gets the model's row security and no policy, so a restricted role sees no row.
CREATE OR REPLACE FUNCTION idgen_internal.close_table(rel regclass, model regclass DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tree CONSTANT regclass[] := ARRAY(SELECT idgen_internal.partition_tree(rel));
    statement text;
BEGIN
    FOR statement IN SELECT s.statement FROM idgen_internal.closing_statements(tree, model) s LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.close_table IS
    'leaves a table to its owner and the readers of the model, or without one to its owner alone';

-- Forced row security binds the owner too.  Lifting it locks the table until the commit, so no
-- other session sees it lifted.
CREATE OR REPLACE FUNCTION idgen_internal.without_row_security(tables regclass[], expression text)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    forced CONSTANT regclass[] := ARRAY(
        SELECT c.oid
        FROM pg_class c
        WHERE c.oid = ANY (tables)
          AND row_security_active(c.oid));
    rel regclass;
    result text;
BEGIN
    FOREACH rel IN ARRAY forced LOOP
        EXECUTE format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', rel);
    END LOOP;
    result := idgen_internal.evaluate(expression);

    -- The expression may have dropped some.
    FOR rel IN SELECT c.oid FROM pg_class c WHERE c.oid = ANY (forced) LOOP
        EXECUTE format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', rel);
    END LOOP;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.without_row_security IS
    'evaluates an expression while the owner sees every row of these tables';

CREATE OR REPLACE FUNCTION idgen_internal.one_statement(
    tables regclass[],
    VARIADIC statements text[])
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    lift text[];
    restore text[];
BEGIN
    SELECT array_agg(format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', c.oid::regclass)),
           array_agg(format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', c.oid::regclass))
    INTO lift, restore
    FROM pg_class c
    WHERE c.oid = ANY (tables)
      AND c.relrowsecurity
      AND c.relforcerowsecurity;

    IF lift IS NOT NULL THEN
        -- A table cannot be altered while it has deferred checks.
        statements := lift || statements || ARRAY['SET CONSTRAINTS ALL IMMEDIATE'] || restore;
    ELSIF cardinality(statements) = 1 THEN
        RETURN statements[1];
    END IF;
    RETURN format('DO %L', format('BEGIN %s; END', array_to_string(statements, '; ')));
END
$$;
COMMENT ON FUNCTION idgen_internal.one_statement IS
    'these statements as one, in which the owner sees every row of these tables';
