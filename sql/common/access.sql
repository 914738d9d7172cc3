--
-- Keeping a table from being more open than the one whose rows it holds
--
-- PostgreSQL checks the privileges and the row security of the table that a query
-- names, and a new table gets default privileges.  So a partition or a copy is a way
-- around both, until it is closed.
--

-- A table keeps the privileges that its model grants too, which pg_dump needs.  It gets
-- the model's row security and no policy, so that a restricted role sees no row.  Policies of its own are overruled.
CREATE OR REPLACE FUNCTION idgen_internal.closing_statements(tables regclass[], model regclass)
RETURNS TABLE (rel regclass, statement text, needs_lock boolean)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    WITH privileges AS (
        SELECT c.oid, c.relowner, c.relnamespace, acl.attname, p.*
        FROM pg_class c,
             LATERAL (SELECT NULL::name, c.relacl WHERE c.relacl IS NOT NULL
                      UNION ALL
                      SELECT a.attname, a.attacl FROM pg_attribute a
                      WHERE a.attrelid = c.oid AND a.attacl IS NOT NULL AND NOT a.attisdropped) acl (attname, items),
             aclexplode(acl.items) p
        WHERE c.oid = ANY (tables || model)
    ), allowed AS MATERIALIZED (SELECT * FROM privileges WHERE oid = model)
    -- Only its grantor can revoke a privilege, but the owner can take away the right to grant it.
    SELECT DISTINCT p.oid::regclass,
           CASE WHEN p.grantor = p.relowner
                THEN format('REVOKE %s ON %s FROM %s CASCADE', concat(p.privilege_type, ' (' || quote_ident(p.attname) || ')'),
                            p.oid::regclass, coalesce(nullif(p.grantee, 0)::regrole::text, 'PUBLIC'))
                ELSE format('REVOKE GRANT OPTION FOR %s ON %s FROM %s CASCADE', p.privilege_type, p.oid::regclass, p.grantor::regrole)
           END, false
    FROM privileges p
    WHERE p.oid IS DISTINCT FROM model AND p.grantee <> p.relowner AND p.grantee IS DISTINCT FROM (SELECT relowner FROM pg_class WHERE oid = model)
      AND NOT EXISTS (SELECT FROM allowed a
                      WHERE a.privilege_type = p.privilege_type AND a.grantee IN (p.grantee, 0) AND a.is_grantable >= p.is_grantable
                        AND (a.attname IS NULL OR a.attname = p.attname)
                        AND (a.relnamespace = p.relnamespace OR has_schema_privilege(p.grantee, a.relnamespace, 'USAGE')))
    UNION ALL
    SELECT c.oid::regclass, format('ALTER TABLE %s %s ROW LEVEL SECURITY', c.oid::regclass, action), true
    FROM pg_class c LEFT JOIN pg_class m ON m.oid = model,
         LATERAL (SELECT 'ENABLE' WHERE coalesce(m.relrowsecurity, true) AND NOT c.relrowsecurity
                  UNION ALL
                  SELECT 'FORCE' WHERE m.relrowsecurity AND m.relforcerowsecurity AND NOT c.relforcerowsecurity) a (action)
    WHERE c.oid = ANY (tables) AND c.relkind IN ('r', 'p')
    UNION ALL
    SELECT polrelid::regclass, format('CREATE POLICY idgen_closed ON %s AS RESTRICTIVE USING (false)', polrelid::regclass), true
    FROM pg_policy WHERE polrelid = ANY (tables) AND (SELECT relrowsecurity FROM pg_class WHERE oid = model)
    GROUP BY polrelid HAVING bool_or(polpermissive) AND NOT bool_or(polname = 'idgen_closed');
END
$$;
COMMENT ON FUNCTION idgen_internal.closing_statements IS 'what would leave these tables no more open than the model, or without one to their owner alone';

CREATE OR REPLACE FUNCTION idgen_internal.close_table(rel regclass, model regclass DEFAULT NULL) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN SELECT s.statement FROM idgen_internal.closing_statements(ARRAY(SELECT idgen_internal.partition_tree(rel)), model) s LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.close_table IS 'leaves a table no more open than the model, or without one to its owner alone';

-- Forced row security binds the owner too.  Lifting it locks the table until the
-- commit, so no other session sees it lifted.
CREATE OR REPLACE FUNCTION idgen_internal.without_row_security(tables regclass[], expression text) RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    forced CONSTANT regclass[] := ARRAY(SELECT oid FROM pg_class WHERE oid = ANY (tables) AND row_security_active(oid));
    rel regclass;
    result text;
BEGIN
    FOREACH rel IN ARRAY forced LOOP
        EXECUTE format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', rel);
    END LOOP;
    result := idgen_internal.evaluate(expression);
    FOR rel IN SELECT oid FROM pg_class WHERE oid = ANY (forced) LOOP
        EXECUTE format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', rel);
    END LOOP;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.without_row_security IS 'evaluates an expression while the owner sees every row of these tables';

-- Forced row security would hide rows from the owner, so it is lifted for the length of the block.
-- A table cannot be altered while it has deferred checks.
CREATE OR REPLACE FUNCTION idgen_internal.one_statement(tables regclass[], VARIADIC statements text[]) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN count(*) = 0 AND cardinality(statements) = 1 THEN statements[1] ELSE 'DO ' || quote_literal(concat(
        'BEGIN ', string_agg(format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY; ', oid::regclass), ''), array_to_string(statements, '; '),
        '; SET CONSTRAINTS ALL IMMEDIATE' || string_agg(format('; ALTER TABLE %s FORCE ROW LEVEL SECURITY', oid::regclass), ''), '; END')) END
    FROM pg_class WHERE oid = ANY (tables) AND relrowsecurity AND relforcerowsecurity
$$;
COMMENT ON FUNCTION idgen_internal.one_statement IS 'these statements as one, in which the owner sees every row of these tables';
