--
-- A change of schema as a list of statements, in named phases
--
-- All statements are collected before the first one runs, while every object still has its
-- name.  PostgreSQL can run a user's code as early as it parses an expression.  So a statement
-- that holds one runs as the owner of its object, and any other runs as the caller.
--

DO $$
BEGIN
    IF to_regtype('idgen_internal.change') IS NOT NULL THEN
        RETURN;
    END IF;

    -- The parts of a relation are its policies, triggers, rules, defaults and the like.
    CREATE TYPE idgen_internal.phase AS ENUM (
        'create copies',
        'drop foreign keys',
        'drop parts',
        'drop views and functions',
        'rename old objects',
        'rename new objects',
        'hand over sequences',
        'record the key',
        'drop identities',
        'detach sequences',
        'alter columns',
        'set the default',
        'create views and functions',
        'attach the old table',
        'create parts',
        'restore settings',
        'restore access',
        'add foreign keys',
        'refresh',
        'widen sequences');
    COMMENT ON TYPE idgen_internal.phase IS 'the phases of a change of schema, in their order';

    CREATE TYPE idgen_internal.change AS (
        phase idgen_internal.phase,
        sql text,
        label text,  -- what it is about, for an error
        owner oid,   -- the role that must run it, if any
        schema oid,
        path text);
    COMMENT ON TYPE idgen_internal.change IS 'a statement, its phase, and how to run it';
END
$$;

CREATE OR REPLACE FUNCTION idgen_internal.caller_change(
    phase idgen_internal.phase,
    o idgen_internal.object,
    sql text)
RETURNS idgen_internal.change
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (phase, sql, o.label, NULL, NULL, 'pg_catalog, pg_temp')::idgen_internal.change;
COMMENT ON FUNCTION idgen_internal.caller_change IS 'a statement that runs no code of a user''s';

CREATE OR REPLACE FUNCTION idgen_internal.owner_change(
    phase idgen_internal.phase,
    o idgen_internal.object,
    sql text)
RETURNS idgen_internal.change
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (phase, sql, o.label, o.owner, o.schema, o.path)::idgen_internal.change;
COMMENT ON FUNCTION idgen_internal.owner_change IS
    'a statement that runs as the owner of an object, under the path that finds its operators';

-- The settings make constants read as they were printed, and undo what the statement sets.
CREATE OR REPLACE FUNCTION idgen_internal.execute_under(path text, statement text)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET default_tablespace = ''
SET check_function_bodies = off
SET array_nulls = on
SET xmloption = content
SET client_min_messages = warning
AS $$
BEGIN
    PERFORM pg_catalog.set_config('search_path', path, true);
    EXECUTE statement;
END
$$;
COMMENT ON FUNCTION idgen_internal.execute_under IS 'runs a statement under a search_path';

CREATE OR REPLACE FUNCTION idgen_internal.execute_all(statements text[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statement text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        PERFORM idgen_internal.execute_under('pg_catalog, pg_temp', statement);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.execute_all IS 'runs statements in order, and skips nulls';

CREATE OR REPLACE FUNCTION idgen_internal.execute_as_owner(rel regclass, VARIADIC statements text[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.as_owner(rel, format('idgen_internal.execute_all(%L)', statements));
END
$$;
COMMENT ON FUNCTION idgen_internal.execute_as_owner IS
    'runs statements with the rights of a table''s owner';

CREATE OR REPLACE FUNCTION idgen_internal.execute_changes(changes idgen_internal.change[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    change idgen_internal.change;
BEGIN
    FOREACH change IN ARRAY changes LOOP
        PERFORM idgen_internal.execute_under(change.path, change.sql);
    END LOOP;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR feature_not_supported THEN
    RAISE USING
        ERRCODE = SQLSTATE,
        MESSAGE = format('cannot carry over %s: %s', change.label, SQLERRM),
        HINT = 'Remove that cause, or drop the object and create it again afterwards.';
END
$$;
COMMENT ON FUNCTION idgen_internal.execute_changes IS
    'runs changes as the current role, and names the object in an error';

CREATE OR REPLACE FUNCTION idgen_internal.in_order(changes idgen_internal.change[])
RETURNS idgen_internal.change[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT (c.phase, c.sql, c.label, c.owner, c.schema, c.path)::idgen_internal.change
        FROM unnest(changes) WITH ORDINALITY c
        WHERE c.sql IS NOT NULL
        ORDER BY c.phase, c.ordinality);
END
$$;
COMMENT ON FUNCTION idgen_internal.in_order IS 'changes by phase, and within one as they were';

CREATE OR REPLACE FUNCTION idgen_internal.run_batch(
    changes idgen_internal.change[],
    role oid,
    schema oid)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF role IS NULL THEN
        PERFORM idgen_internal.execute_changes(changes);
    ELSE
        PERFORM idgen_internal.as_role(role, schema,
                                       format('idgen_internal.execute_changes(%L)', changes));
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.run_batch IS
    'runs changes as a role, or with null as the caller';

-- Becoming a role is slow, so neighbors that have one owner run together.
CREATE OR REPLACE FUNCTION idgen_internal.run_changes(changes idgen_internal.change[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    change idgen_internal.change;
    previous idgen_internal.change;
    batch idgen_internal.change[] := ARRAY[]::idgen_internal.change[];
BEGIN
    FOREACH change IN ARRAY idgen_internal.in_order(changes) LOOP
        IF change.owner IS DISTINCT FROM previous.owner THEN
            PERFORM idgen_internal.run_batch(batch, previous.owner, previous.schema);
            batch := '{}';
        END IF;
        batch := batch || change;
        previous := change;
    END LOOP;
    PERFORM idgen_internal.run_batch(batch, previous.owner, previous.schema);
END
$$;
COMMENT ON FUNCTION idgen_internal.run_changes IS 'runs changes by phase, each as its role';
