--
-- Working with the rights of a table's owner
--
-- To read or alter a table is to run its owner's code: triggers, check constraints
-- and index expressions, some of it as early as planning.  A superuser's scheduled
-- job must not run that code as a superuser.
--

CREATE OR REPLACE FUNCTION idgen_internal.check_owner(rel regclass) RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT pg_has_role((SELECT relowner FROM pg_class WHERE oid = rel), 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', rel);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_owner IS 'refuses a caller who does not own a table';

CREATE OR REPLACE FUNCTION idgen_internal.check_trusted(rel regclass) RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    other record;
BEGIN
    SELECT c.oid::regclass AS rel, c.relowner::regrole AS owner INTO other
    FROM idgen_internal.partition_tree(rel) t JOIN pg_class c ON c.oid = t
    WHERE NOT pg_has_role(c.relowner, current_user, 'USAGE') LIMIT 1;
    IF FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('cannot work on table %s, which belongs to role %s', other.rel, other.owner),
            DETAIL = format('Its triggers, constraints and indexes would run with the rights of role %I.', current_user),
            HINT = 'Give it the same owner as the partitioned table.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_trusted IS 'refuses a table whose owner has fewer rights than the current role';

CREATE OR REPLACE FUNCTION idgen_internal.evaluate(expression text, raise_result boolean) RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT (%s)::text', expression) INTO result;
    IF raise_result THEN
        RAISE SQLSTATE 'ID0R1' USING MESSAGE = 'result for the calling role', DETAIL = coalesce(result, '');
    END IF;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.evaluate IS 'evaluates an expression; row security raises an error rather than hide a row';

-- SET ROLE would not do, for the owner's code could reset it.  A SECURITY DEFINER
-- function would let it leave settings, cursors and deferred triggers behind.  But
-- PostgreSQL refreshes a materialized view as its owner, in a security-restricted
-- operation that allows none of this.  The view never outlives the transaction.
-- It is not read either, because the owner's code could have added an expression.
CREATE OR REPLACE FUNCTION idgen_internal.evaluate_as_owner(rel regclass, expression text, raise_result boolean) RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole;
    schema regnamespace;
    view_name text;
    view regclass;
BEGIN
    SELECT relowner, relnamespace INTO owner, schema FROM pg_class WHERE oid = rel;
    IF NOT FOUND THEN
        RAISE undefined_table USING MESSAGE = 'the table was dropped during maintenance';
    END IF;
    PERFORM idgen_internal.citus_use_one_connection(rel);
    IF pg_get_userbyid(owner) = current_user THEN
        RETURN idgen_internal.evaluate(expression, false);
    END IF;

    view_name := format('%s.idgen_as_owner_%s', schema, pg_backend_pid());
    EXECUTE format('CREATE MATERIALIZED VIEW %s AS SELECT idgen_internal.evaluate(%L, %L) IS NULL WITH NO DATA',
                   view_name, expression, raise_result);
    view := view_name;
    EXECUTE format('ALTER MATERIALIZED VIEW %s OWNER TO %s', view, owner);
    EXECUTE format('REFRESH MATERIALIZED VIEW %s', view);
    EXECUTE format('DROP MATERIALIZED VIEW %s', view);
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.evaluate_as_owner IS 'evaluates an expression with the rights of a table''s owner, and no others';

-- The result comes out in an error, which also undoes whatever the owner's code did.
CREATE OR REPLACE FUNCTION idgen_internal.read_as_owner(rel regclass, expression text) RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
DECLARE
    result text;
BEGIN
    RETURN idgen_internal.evaluate_as_owner(rel, expression, true);
EXCEPTION WHEN SQLSTATE 'ID0R1' THEN
    GET STACKED DIAGNOSTICS result = PG_EXCEPTION_DETAIL;
    RETURN nullif(result, '');
END
$$;
COMMENT ON FUNCTION idgen_internal.read_as_owner IS 'the value of an expression, read with the rights of a table''s owner';

GRANT EXECUTE ON ROUTINE
    idgen_internal.check_owner, idgen_internal.check_trusted, idgen_internal.evaluate, idgen_internal.evaluate_as_owner,
    idgen_internal.read_as_owner
TO PUBLIC;
