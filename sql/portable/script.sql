-- @EXTENSION@ @VERSION@, portable edition, for PostgreSQL 15 to 19.
-- Its IDs count from Unix millisecond @EPOCH_MS@.
--
-- Run this file as the owner of the database.  It installs idgen into the first
-- schema of the search_path, or upgrades it where it is.  The file is a single
-- statement, so it succeeds or changes nothing.  If idgen_remove_tools() has removed
-- the migration tools, they stay out unless you SET idgen_portable.install_tools = on.
DO $install$
DECLARE
    caller_settings constant pg_catalog.jsonb := (
        SELECT pg_catalog.jsonb_object_agg(name, pg_catalog.current_setting(name))
        FROM pg_catalog.unnest('{search_path, client_min_messages, check_function_bodies, lock_timeout}'::pg_catalog.text[]) name);
    target pg_catalog.name := pg_catalog.current_schema();
    foreign_object pg_catalog.record;
    has_run boolean;
    wants_tools boolean;
    stored_epoch_ms bigint;
    failure_detail pg_catalog.text;
    failure_hint pg_catalog.text;
    check_kind constant pg_catalog.text := $script$
\ir ../common/one_kind.sql
$script$;
    before_1_2 constant pg_catalog.text := $script$
\ir ../upgrade/1.2-before.sql
\ir ../upgrade/1.2-portable.sql
$script$;
    check_1_2_is_idle constant pg_catalog.text := $script$
\ir ../upgrade/1.3-unfinished.sql
$script$;
    before_1_3 constant pg_catalog.text := $script$
\ir ../upgrade/1.3-before.sql
\ir ../upgrade/1.3-portable.sql
$script$;
    script pg_catalog.text := $script$
\ir edition.sql
\ir removal.sql
$script$;
    after_1_2 constant pg_catalog.text := $script$
\ir ../upgrade/1.2-after.sql
$script$;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;
    wants_tools := coalesce(nullif(current_setting('idgen_portable.install_tools', true), ''), 'off');

    IF current_setting('server_version_num')::int < 150000 THEN
        RAISE feature_not_supported USING MESSAGE = 'idgen needs PostgreSQL 15 or later';
    END IF;
    EXECUTE check_kind;
    IF EXISTS (SELECT FROM pg_extension WHERE extname = '@EXTENSION@') THEN
        RAISE duplicate_object USING
            MESSAGE = '@EXTENSION@ is already installed as an extension',
            HINT = 'Upgrade it with ALTER EXTENSION @EXTENSION@ UPDATE.';
    END IF;

    target := coalesce(
        (SELECT n.nspname FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
         WHERE p.proname = 'idgen_read_status' AND pg_get_userbyid(p.proowner) = current_user LIMIT 1),
        target);
    IF target IS NULL THEN
        RAISE invalid_schema_name USING
            MESSAGE = 'no schema has been selected to install idgen in',
            HINT = 'Put an existing schema first in the search_path.';
    ELSIF target ~ '["$''\\]' THEN
        RAISE invalid_text_representation USING
            MESSAGE = format('cannot install idgen in schema %I', target),
            DETAIL = 'The name must not contain a quote, a dollar sign or a backslash.';
    END IF;

    -- Replacing an object keeps its owner, who could then change it.  So look before the
    -- script runs, and again afterwards, for one that another session made meanwhile.
    FOREACH has_run IN ARRAY ARRAY[false, true] LOOP
        SELECT pg_describe_object(tableoid, oid, 0) AS name, pg_get_userbyid(owner) AS owner INTO foreign_object
        FROM (SELECT tableoid, oid, nspowner FROM pg_namespace WHERE nspname IN ('idgen_internal', 'idgen_portable')
              UNION ALL
              SELECT tableoid, oid, proowner FROM pg_proc
              WHERE pronamespace = quote_ident(target)::regnamespace AND starts_with(proname, 'idgen_')
              UNION ALL
              SELECT tableoid, oid, relowner FROM pg_class
              WHERE relnamespace = quote_ident(target)::regnamespace AND starts_with(relname, 'idgen_') AND relkind = 'v'
             ) o (tableoid, oid, owner)
        WHERE pg_get_userbyid(owner) <> current_user;
        IF FOUND THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('cannot install idgen: %s belongs to role %I', foreign_object.name, foreign_object.owner),
                HINT = 'To upgrade, run this file as that role. If the object is not idgen''s, rename it.';
        END IF;
        EXIT WHEN has_run;

        IF to_regprocedure('idgen_portable.version()') IS NOT NULL THEN
            SELECT seqmin INTO STRICT stored_epoch_ms FROM pg_sequence
            WHERE seqrelid = 'idgen_internal.@EXTENSION@_epoch_ms_must_match_the_dump'::regclass;
            IF string_to_array(idgen_portable.version(), '.')::int[] > string_to_array('@VERSION@', '.')::int[] THEN
                RAISE object_not_in_prerequisite_state USING
                    MESSAGE = format('cannot replace idgen %s with the older @VERSION@', idgen_portable.version());
            ELSIF stored_epoch_ms <> @EPOCH_MS@ THEN
                RAISE object_not_in_prerequisite_state USING
                    MESSAGE = 'cannot upgrade idgen with a file that has another epoch',
                    DETAIL = format('The database''s epoch is %s, and the file''s is @EPOCH_MS@.', stored_epoch_ms),
                    HINT = format('Build the file with "make portable EPOCH_MS=%s".', stored_epoch_ms);
            ELSIF idgen_portable.version() = '1.1' THEN
                script := before_1_2 || before_1_3 || script || after_1_2;
            ELSIF idgen_portable.version() = '1.2' THEN
                script := check_1_2_is_idle || before_1_3 || script;
            ELSIF to_regprocedure('idgen_internal.check_no_migration()') IS NULL AND NOT wants_tools THEN
                script := script || 'SELECT idgen_internal.drop_tools(may_be_in_use => false);';
            END IF;
        END IF;

        -- Run the script as CREATE EXTENSION would.
        SET LOCAL client_min_messages = warning;
        SET LOCAL check_function_bodies = off;
        EXECUTE replace(script, '@extschema@', quote_ident(target));
    END LOOP;

    -- A migration tool's transaction goes on after this statement.
    PERFORM pg_catalog.set_config(key, value, true) FROM pg_catalog.jsonb_each_text(caller_settings);
EXCEPTION WHEN OTHERS THEN
    -- Raise the error anew, or its context would quote the whole script.
    GET STACKED DIAGNOSTICS failure_detail = PG_EXCEPTION_DETAIL, failure_hint = PG_EXCEPTION_HINT;
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM,
        DETAIL = pg_catalog.concat_ws(' ', nullif(failure_detail, ''), 'Nothing was changed.'),
        HINT = coalesce(nullif(failure_hint, ''), 'See docs/portable.md.');
END
$install$;
