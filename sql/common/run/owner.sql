--
-- Working with the rights of a table's owner
--
-- To read or alter a table is to run its owner's code: triggers, check constraints and index
-- expressions, some of it as early as planning.  A superuser's scheduled job must not run that
-- code as a superuser.  So whatever touches a user's table goes through as_owner, and calls
-- check_trusted on any other table that it touches.
--

CREATE OR REPLACE FUNCTION idgen_internal.check_owner(rel regclass)
RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    owner CONSTANT oid := (SELECT c.relowner FROM pg_class c WHERE c.oid = rel);
BEGIN
    IF NOT pg_has_role(owner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', rel);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_owner IS 'refuses a caller who does not own a table';

CREATE OR REPLACE FUNCTION idgen_internal.check_trusted(rel regclass)
RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    other record;
BEGIN
    SELECT c.oid::regclass AS rel, c.relowner::regrole AS owner
    INTO other
    FROM idgen_internal.partition_tree(rel) member
    JOIN pg_class c ON c.oid = member
    WHERE NOT pg_has_role(c.relowner, current_user, 'USAGE')
    LIMIT 1;

    IF FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('cannot work on table %s, which belongs to role %s',
                             other.rel, other.owner),
            DETAIL = format('Its triggers, constraints and indexes would run with the rights '
                            'of role %I.', current_user),
            HINT = format('Run ALTER TABLE %s OWNER TO %I.', other.rel, current_user);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_trusted IS
    'refuses a table whose owner has fewer rights than the current role';

CREATE OR REPLACE FUNCTION idgen_internal.evaluate(expression text)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = off
AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT (%s)::text', expression) INTO result;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.evaluate(text) IS
    'evaluates an expression; row security raises an error rather than hide a row';

CREATE OR REPLACE FUNCTION idgen_internal.evaluate_into_comment(expression text, view_name text)
RETURNS boolean
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    result CONSTANT json := to_json(idgen_internal.evaluate(expression));
BEGIN
    EXECUTE format('COMMENT ON MATERIALIZED VIEW %s IS %L', view_name, result);
    RETURN true;
END
$$;
COMMENT ON FUNCTION idgen_internal.evaluate_into_comment IS
    'the part of as_role that runs as the other role';

-- The caller must have the role's rights.  The result is text of that role's choosing: cast it
-- to a built-in type or quote it, and never run it.
--
-- SET ROLE would not do, for the owner's code could reset it.  A SECURITY DEFINER function would
-- let it leave settings, cursors and deferred triggers behind.  But PostgreSQL refreshes a
-- materialized view as its owner, in a security-restricted operation that allows none of this.
-- The view never outlives the transaction.  The result is its comment, since the owner's code
-- could have put an index on its rows.
CREATE OR REPLACE FUNCTION idgen_internal.as_role(
    role regrole,
    schema regnamespace,
    expression text)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    view_name CONSTANT text := format('%s.idgen_as_owner_%s', schema, pg_backend_pid());
    view regclass;
    result text;
BEGIN
    IF pg_get_userbyid(role) = current_user THEN
        RETURN idgen_internal.evaluate(expression);
    END IF;

    EXECUTE format('CREATE MATERIALIZED VIEW %s AS '
                   'SELECT idgen_internal.evaluate_into_comment(%L, %1$L) WITH NO DATA',
                   view_name, expression);
    view := view_name::regclass;
    EXECUTE format('ALTER MATERIALIZED VIEW %s OWNER TO %s', view, role);
    EXECUTE format('REFRESH MATERIALIZED VIEW %s', view);
    result := obj_description(view, 'pg_class')::json #>> '{}';
    EXECUTE format('DROP MATERIALIZED VIEW %s', view);
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.as_role IS
    'evaluates an expression with the rights of a role that may create objects in a schema';

CREATE OR REPLACE FUNCTION idgen_internal.as_owner(rel regclass, expression text)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    owner oid;
    schema oid;
BEGIN
    SELECT c.relowner, c.relnamespace
    INTO owner, schema
    FROM pg_class c
    WHERE c.oid = rel;

    IF NOT FOUND THEN
        RAISE undefined_table USING MESSAGE = 'the table was dropped meanwhile';
    END IF;
    PERFORM idgen_internal.citus_use_one_connection(rel);
    RETURN idgen_internal.as_role(owner, schema, expression);
END
$$;
COMMENT ON FUNCTION idgen_internal.as_owner IS
    'evaluates an expression with the rights of a table''s owner, and no others';

-- Becoming another role takes a write.
CREATE OR REPLACE FUNCTION idgen_internal.can_read_as_owner(rel regclass)
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT (r.rolname = current_user
            OR pg_has_role(r.oid, 'USAGE') AND current_setting('transaction_read_only') = 'off')
       AND (r.rolsuper OR r.rolbypassrls OR NOT (c.relrowsecurity AND c.relforcerowsecurity))
    FROM pg_class c
    JOIN pg_roles r ON r.oid = c.relowner
    WHERE c.oid = rel
$$;
COMMENT ON FUNCTION idgen_internal.can_read_as_owner IS
    'whether as_owner can see every row of a table';
