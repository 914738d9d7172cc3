--
-- Moving a key to idgen_next() in one transaction that locks its tables: the plan
--

-- One statement, and so one rewrite, serves all the columns of a table.  ALTER TABLE prints and
-- parses the table's indexes and checks again, so it too needs the path for their operators.
CREATE OR REPLACE FUNCTION idgen_internal.rewrite_changes(widened idgen_internal.table_column[])
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    t record;
    o idgen_internal.object;
BEGIN
    FOR t IN
        SELECT w.rel,
               string_agg(format('ALTER COLUMN %I TYPE %s',
                                 w.name, idgen_internal.wider_type(a.atttypid)),
                          ', ' ORDER BY w.name) AS actions
        FROM unnest(widened) w
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (w.rel, w.name)
        WHERE a.attinhcount = 0
        GROUP BY w.rel
        ORDER BY w.rel::text COLLATE "C"
    LOOP
        o := idgen_internal.relation_object(t.rel);
        o.path := idgen_internal.operator_path(
            o.classid, ARRAY(SELECT idgen_internal.partition_tree(t.rel)::oid));
        RETURN NEXT idgen_internal.owner_change('alter columns', o,
                                                format('ALTER TABLE %s %s', t.rel, t.actions));
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.rewrite_changes IS 'the changes that widen columns in place';

CREATE OR REPLACE FUNCTION idgen_internal.objects_of_columns(widened idgen_internal.table_column[])
RETURNS idgen_internal.object[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN idgen_internal.affected_objects(idgen_internal.tables_of(widened), widened,
                                       is_swap => false);
COMMENT ON FUNCTION idgen_internal.objects_of_columns IS 'what a widening in place affects';

CREATE OR REPLACE FUNCTION idgen_internal.plan_changes(key_table regclass, key_column name)
RETURNS idgen_internal.change[]
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    widened CONSTANT idgen_internal.table_column[] :=
        idgen_internal.narrow_columns(key_table, key_column);
    objects CONSTANT idgen_internal.object[] := idgen_internal.objects_of_columns(widened);
    changes idgen_internal.change[] :=
        ARRAY(SELECT idgen_internal.dependent_changes(objects, is_swap => false))
        || ARRAY(SELECT idgen_internal.rewrite_changes(widened))
        || ARRAY(SELECT idgen_internal.switch_changes(key_table, key_column));
    o idgen_internal.object;
    refresh idgen_internal.change;
BEGIN
    FOREACH o IN ARRAY objects LOOP
        CONTINUE WHEN o.kind <> 'materialized view'
                      OR NOT (SELECT c.relispopulated FROM pg_class c WHERE c.oid = o.rel);

        -- Before PostgreSQL 17, its functions may rely on the path with which sessions start.
        refresh := idgen_internal.caller_change('refresh', o,
                                                'REFRESH MATERIALIZED VIEW ' || o.rel);
        refresh.path := 'DEFAULT';
        changes := changes || refresh;
    END LOOP;
    RETURN idgen_internal.in_order(changes);
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_changes IS 'the DDL of a plan, in its order';

-- A saved plan holds this digest, so any change to the text of these statements makes it stale.
-- The record of the key, and the width of a sequence that it leaves behind, do not.
CREATE OR REPLACE FUNCTION idgen_internal.plan_digest(changes idgen_internal.change[])
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    digits CONSTANT int := 16;
    statements text;
BEGIN
    SELECT string_agg(concat(c.sql, nullif(c.path, 'pg_catalog, pg_temp')), ';'
                      ORDER BY c.ordinality)
    INTO statements
    FROM unnest(changes) WITH ORDINALITY c
    WHERE c.phase NOT IN ('record the key', 'widen sequences');

    RETURN left(encode(sha256(convert_to(statements, 'UTF8')), 'hex'), digits);
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_digest IS 'a fingerprint of the DDL of a plan';

CREATE OR REPLACE FUNCTION idgen_internal.change_steps(c idgen_internal.change)
RETURNS TABLE (statement text, lock text, rewrites boolean)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    usual_path CONSTANT text := 'pg_catalog, pg_temp';
    change_lock CONSTANT text := CASE WHEN c.phase IN ('detach sequences', 'widen sequences')
                                      THEN 'SHARE ROW EXCLUSIVE' ELSE 'ACCESS EXCLUSIVE' END;
    is_rewrite CONSTANT boolean := c.phase = 'alter columns';
BEGIN
    IF pg_get_userbyid(c.owner) <> current_user THEN
        RETURN QUERY VALUES (
            format('CALL %s(%L, %L, %L, %L)', idgen_internal.public_name('idgen_migration_run_as'),
                   c.owner::regrole, c.schema::regnamespace, c.path, c.sql),
            change_lock, is_rewrite);
    ELSIF c.path <> usual_path THEN
        RETURN QUERY VALUES ('SET LOCAL search_path = ' || c.path, NULL, false),
                            (c.sql, change_lock, is_rewrite),
                            ('SET LOCAL search_path = ' || usual_path, NULL, false);
    ELSE
        RETURN QUERY VALUES (c.sql, change_lock, is_rewrite);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.change_steps IS 'the steps of a plan that make one change';

-- Forced policies would hide rows from the recheck, and from the validation of foreign keys.
CREATE OR REPLACE FUNCTION idgen_internal.forced_tables(key_table regclass, key_column name)
RETURNS regclass[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        WITH columns AS (
            SELECT *
            FROM idgen_internal.migration_columns(key_table, key_column) c
            WHERE c.is_key OR c.narrow
        ),
        tables (rel) AS (
            SELECT c.rel::oid
            FROM columns c
            UNION
            SELECT unnest(ARRAY[k.conrelid, k.confrelid])
            FROM idgen_internal.keys_around(ARRAY(SELECT c.rel FROM columns c WHERE c.narrow)) k
        )
        SELECT c.oid::regclass
        FROM tables t
        JOIN pg_class c ON c.oid = t.rel
        JOIN pg_roles owner ON owner.oid = c.relowner
        WHERE c.relrowsecurity AND c.relforcerowsecurity
          AND NOT (owner.rolsuper OR owner.rolbypassrls)
          AND pg_has_role(c.relowner, 'USAGE')
        ORDER BY c.oid::regclass::text COLLATE "C");
END
$$;
COMMENT ON FUNCTION idgen_internal.forced_tables IS
    'the tables whose row security a plan must lift from their owners';

CREATE OR REPLACE FUNCTION idgen_internal.has_foreign_part(rel regclass)
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN EXISTS (SELECT FROM idgen_internal.partition_tree(rel) part
               JOIN pg_foreign_table f ON f.ftrelid = part);
COMMENT ON FUNCTION idgen_internal.has_foreign_part IS
    'whether ANALYZE of a table would read a foreign table whole';

CREATE OR REPLACE FUNCTION idgen_internal.plan_steps(
    key_table regclass,
    key_column name,
    findings text[])
RETURNS TABLE (statement text, lock text, rewrites boolean, warnings text[])
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    exclusive CONSTANT text := 'ACCESS EXCLUSIVE';
    none CONSTANT text[] := ARRAY[]::text[];
    changes CONSTANT idgen_internal.change[] := idgen_internal.plan_changes(key_table, key_column);
    forced CONSTANT regclass[] := idgen_internal.forced_tables(key_table, key_column);
    analyzed text;
    change idgen_internal.change;
BEGIN
    SELECT string_agg(DISTINCT c.rel::text COLLATE "C", ', ')
    INTO analyzed
    FROM idgen_internal.migration_columns(key_table, key_column) c
    WHERE c.narrow
      AND NOT c.inherited
      AND NOT idgen_internal.has_foreign_part(c.rel);

    -- This fails in a caller's transaction whose snapshot is fixed, where the recheck could
    -- miss rows.
    RETURN QUERY VALUES
        ('BEGIN ISOLATION LEVEL READ COMMITTED', NULL, false,
         ARRAY['Keep psql''s ON_ERROR_ROLLBACK off, or it will skip a step that fails and commit '
               'the rest.']),
        ('SET LOCAL search_path = pg_catalog, pg_temp', NULL, false, none),
        (format('CALL %s(%L::regclass, %L::name)',
                idgen_internal.public_name('idgen_migration_lock'), key_table, key_column),
         exclusive, false, none);

    RETURN QUERY
    SELECT format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', rel), exclusive, false, none
    FROM unnest(forced) rel;

    RETURN QUERY VALUES
        (format('CALL %s(%L::regclass, %L::name, %L::text)',
                idgen_internal.public_name('idgen_migration_recheck'), key_table, key_column,
                idgen_internal.plan_digest(changes)),
         'ACCESS SHARE', false, none);

    IF EXISTS (SELECT FROM unnest(changes) c
               WHERE c.phase IN ('create views and functions', 'create parts')) THEN
        RETURN QUERY VALUES ('SET LOCAL check_function_bodies = off', NULL, false, none),
                            ('SET LOCAL array_nulls = on', NULL, false, none),
                            ('SET LOCAL xmloption = content', NULL, false, none);
    END IF;

    FOREACH change IN ARRAY changes LOOP
        RETURN QUERY
        SELECT s.*, CASE change.phase WHEN 'set the default' THEN findings ELSE none END
        FROM idgen_internal.change_steps(change) s;
    END LOOP;

    IF EXISTS (SELECT FROM unnest(changes) c WHERE c.phase = 'alter columns') THEN
        RETURN QUERY VALUES
            (format('CALL %s()', idgen_internal.public_name('idgen_migration_compare')),
             'ACCESS SHARE', false, none);
    END IF;
    IF analyzed IS NOT NULL THEN
        RETURN QUERY VALUES ('ANALYZE ' || analyzed, 'SHARE UPDATE EXCLUSIVE', false, none);
    END IF;

    RETURN QUERY
    SELECT format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', rel), exclusive, false, none
    FROM unnest(forced) rel;

    RETURN QUERY VALUES ('COMMIT', NULL, false, none);
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_steps IS 'the steps of a plan, in their order';

-- The planner overrates the recursive catalog queries, and would compile them.
CREATE OR REPLACE FUNCTION @extschema@.idgen_migration_plan(
    key_table regclass,
    key_column name,
    force boolean DEFAULT false)
RETURNS TABLE (step int, statement text, lock text, rewrites boolean, warnings text[])
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    findings text[];
BEGIN
    CALL idgen_internal.migration_check_arguments(key_table, key_column);
    IF idgen_internal.is_migrated(key_table, key_column) THEN
        RETURN;
    END IF;

    SELECT idgen_internal.migration_review(key_table, key_column, force IS TRUE,
                                           array_agg(b.blocker), array_agg(b.hint))
    INTO findings
    FROM idgen_internal.rewrite_blockers(idgen_internal.narrow_columns(key_table, key_column)) b;

    RETURN QUERY
    SELECT s.ordinality::int, s.statement || ';', s.lock, s.rewrites, s.warnings
    FROM idgen_internal.plan_steps(key_table, key_column, findings) WITH ORDINALITY s;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_migration_plan(regclass, name, boolean) IS
    'the statements that move a key to idgen_next(); runs none of them';
