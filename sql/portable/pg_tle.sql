-- @EXTENSION@ @VERSION@, portable edition, for a database that has the extension pg_tle.
-- Its IDs count from Unix millisecond @EPOCH_MS@.
--
-- Run this file as a member of pgtle_admin.  It registers @EXTENSION@, after which the
-- database's owner can run CREATE EXTENSION @EXTENSION@, or ALTER EXTENSION @EXTENSION@ UPDATE.
DO $register$
DECLARE
    caller_path constant pg_catalog.text := pg_catalog.current_setting('search_path');
    versions pg_catalog.text[];
    registered_script pg_catalog.text;
    check_kind constant pg_catalog.text := $script$
\ir ../common/one_kind.sql
$script$;
    script constant pg_catalog.text := $script$
\ir extension.sql
$script$;
    update_from_1_1 constant pg_catalog.text := $script$
\ir idgen--1.1--1.3.sql
$script$;
    update_from_1_2 constant pg_catalog.text := $script$
\ir idgen--1.2--1.3.sql
$script$;
    remove_tools constant pg_catalog.text := $script$
\ir without_tools.sql
$script$;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;

    EXECUTE check_kind;
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_tle') THEN
        RAISE undefined_object USING
            MESSAGE = 'this database does not have the extension pg_tle',
            HINT = 'Run CREATE EXTENSION pg_tle, or install idgen with the file @EXTENSION@-portable.sql.';
    ELSIF to_regnamespace('idgen_internal') IS NOT NULL AND NOT EXISTS (SELECT FROM pg_extension WHERE extname = '@EXTENSION@') THEN
        RAISE duplicate_object USING
            MESSAGE = '@EXTENSION@ is already installed, and not as an extension',
            HINT = 'Upgrade it with the file @EXTENSION@-portable.sql.';
    END IF;

    versions := ARRAY(SELECT version FROM pgtle.available_extension_versions() WHERE name = '@EXTENSION@' AND version ~ '^[0-9.]+$');
    IF versions = '{}' THEN
        PERFORM pgtle.install_extension('@EXTENSION@', '@VERSION@', '@ID_BITS@-bit, time-ordered, fleet-wide unique IDs', script);
    ELSIF EXISTS (SELECT FROM unnest(versions) v WHERE string_to_array(v, '.')::int[] > string_to_array('@VERSION@', '.')::int[]) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'a newer @EXTENSION@ than @VERSION@ is already registered';
    ELSIF '@VERSION@' = ANY (versions) THEN
        registered_script := pgtle."@EXTENSION@--@VERSION@.sql"();
        IF registered_script <> script THEN
            RAISE duplicate_object USING
                MESSAGE = 'another build of @EXTENSION@ @VERSION@ is already registered',
                DETAIL = 'It may have another epoch. This file''s is @EPOCH_MS@.',
                HINT = 'If the extension is not in use, remove it with pgtle.uninstall_extension(''@EXTENSION@'').';
        END IF;
    ELSE
        PERFORM pgtle.install_extension_version_sql('@EXTENSION@', '@VERSION@', script);
        PERFORM pgtle.install_update_path('@EXTENSION@', '1.1', '@VERSION@', update_from_1_1);
        PERFORM pgtle.install_update_path('@EXTENSION@', '1.2', '@VERSION@', update_from_1_2);

        -- install_extension() would set the default too, but a dump would then create the
        -- extension before the new script.
        PERFORM pgtle.set_default_version('@EXTENSION@', '@VERSION@');
    END IF;

    IF '@VERSION@' <> ALL (versions) THEN
        PERFORM pgtle.install_update_path('@EXTENSION@', '@VERSION@', '@VERSION@-without-tools', remove_tools);
        PERFORM pgtle.install_update_path('@EXTENSION@', '@VERSION@-without-tools', '@VERSION@', script);
    END IF;

    -- A migration tool's transaction goes on after this statement.
    PERFORM set_config('search_path', caller_path, true);
END
$register$;
