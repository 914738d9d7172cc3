--
-- Removing the migration tools, or all of idgen
--
-- Each form of installation defines drop_tools() and drop_rest(): an extension in extension.sql,
-- and the plain script in ../../portable/removal.sql.  ../../objects.awk lists what they drop.
-- Nothing cascades, so PostgreSQL itself refuses to drop what a user's object depends on.
--

CREATE OR REPLACE FUNCTION idgen_internal.public_schema()
RETURNS regnamespace
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT p.pronamespace FROM pg_proc p WHERE p.oid = idgen_internal.next_function());
COMMENT ON FUNCTION idgen_internal.public_schema IS 'the schema of idgen''s public objects';

CREATE OR REPLACE FUNCTION idgen_internal.check_installer()
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    installer CONSTANT regrole := coalesce(
        (SELECT e.extowner FROM pg_extension e WHERE e.extname = '@EXTENSION@'),
        (SELECT n.nspowner FROM pg_namespace n WHERE n.nspname = 'idgen_internal'));
BEGIN
    IF NOT pg_has_role(installer, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'must be owner of @EXTENSION@',
            HINT = format('Make the call as role %s, which installed it.', installer);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_installer IS 'refuses a caller who did not install idgen';

CREATE OR REPLACE FUNCTION idgen_internal.drop_objects(objects text)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    schema CONSTANT text := idgen_internal.public_schema();
    object text;
BEGIN
    FOREACH object IN ARRAY string_to_array(btrim(objects, E' \n'), E'\n') LOOP
        EXECUTE 'DROP ' || format(object, schema);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_objects IS 'drops the objects that the lines name';

CREATE OR REPLACE PROCEDURE @extschema@.idgen_remove_tools()
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    dependents text;
BEGIN
    PERFORM idgen_internal.check_installer();
    IF idgen_internal.drop_tools() THEN
        RAISE NOTICE 'removed the migration tools';
    ELSE
        RAISE NOTICE 'the migration tools are already removed';
    END IF;
EXCEPTION WHEN dependent_objects_still_exist THEN
    GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
    RAISE dependent_objects_still_exist USING
        MESSAGE = 'cannot remove the migration tools because other objects depend on them',
        DETAIL = dependents,
        HINT = 'Drop those objects first.';
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_remove_tools() IS
    'removes the routines that widen, migrate and partition existing tables';

-- PostgreSQL records no dependency of a body in quotes, so the bodies that remain are searched for
-- the names that went.  Once drop_rest() has run, no routine of idgen's is left to call.
CREATE OR REPLACE PROCEDURE @extschema@.idgen_uninstall(force boolean DEFAULT false)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '1s'  -- the application may be waiting behind a call that was a mistake
AS $$
DECLARE
    schema CONSTANT regnamespace := idgen_internal.public_schema();
    routines CONSTANT pg_proc[] := ARRAY(SELECT p FROM pg_proc p WHERE p.pronamespace = schema);
    views CONSTANT pg_class[] :=
        ARRAY(SELECT c FROM pg_class c WHERE c.relnamespace = schema AND c.relkind = 'v');
    dropped_names text;
    dependents text;
BEGIN
    IF force IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'the argument of idgen_uninstall must not be null';
    END IF;

    PERFORM idgen_internal.check_installer();
    PERFORM idgen_internal.drop_tools();
    PERFORM idgen_internal.forget_notes();
    PERFORM idgen_internal.drop_rest();

    WITH dropped (name) AS (
        SELECT r.proname
        FROM unnest(routines) r
        WHERE NOT EXISTS (SELECT FROM pg_proc p WHERE p.oid = r.oid)
        UNION
        SELECT v.relname
        FROM unnest(views) v
        WHERE NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = v.oid)
    )
    SELECT '\m(idgen_internal|idgen_portable|' || string_agg(d.name, '|') || ')\M'
    INTO dropped_names
    FROM dropped d;

    SELECT string_agg(format('Routine %s names %s.', p.oid::regprocedure, used.names[1]), E'\n'
                      ORDER BY p.oid::regprocedure::text)
    INTO dependents
    FROM pg_proc p
    JOIN pg_language l ON l.oid = p.prolang
    CROSS JOIN regexp_match(p.prosrc, dropped_names, 'i') used (names)
    WHERE l.lanname NOT IN ('c', 'internal')
      AND p.pronamespace::regnamespace::text NOT IN ('pgtle', 'idgen_registry')
      AND used.names IS NOT NULL;

    IF dependents IS NOT NULL AND NOT force THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot uninstall idgen because routines may still use it',
            DETAIL = dependents,
            HINT = 'Change those routines. If they only mention it, pass force => true.';
    END IF;
    RAISE NOTICE 'removed @EXTENSION@ from this database';
EXCEPTION WHEN dependent_objects_still_exist THEN
    GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
    RAISE dependent_objects_still_exist USING
        MESSAGE = 'cannot uninstall idgen because other objects depend on it',
        DETAIL = dependents,
        HINT = 'Give each key its sequence back with idgen_revert, remove each partitioning policy '
               'with idgen_unset_partitioning and each consumer with idgen_drop_consumer, and '
               'drop or change the other objects.';
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_uninstall(boolean) IS
    'removes idgen from this database, unless something still uses it';
