--
-- How the plain script's objects are removed; see ../common/remove/remove.sql
--

-- It replaces itself, so that its list goes with the tools.
CREATE OR REPLACE FUNCTION idgen_internal.drop_tools(may_be_in_use boolean DEFAULT true)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF may_be_in_use THEN
        PERFORM idgen_internal.check_no_migration();
    END IF;
    PERFORM idgen_internal.drop_objects('
\objects tools edition.sql
    ');

    CREATE OR REPLACE FUNCTION idgen_internal.drop_tools(may_be_in_use boolean DEFAULT true)
    RETURNS boolean
    LANGUAGE sql
    RETURN false;

    RETURN true;
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_tools IS
    'drops the migration tools; false if they were gone';

CREATE OR REPLACE FUNCTION idgen_internal.drop_rest()
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    DROP FUNCTION idgen_internal.drop_tools, idgen_internal.drop_rest;
    PERFORM idgen_internal.drop_objects('
\objects rest edition.sql
    ');
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_rest IS 'drops all of idgen that drop_tools leaves';

GRANT EXECUTE ON FUNCTION idgen_internal.drop_tools, idgen_internal.drop_rest TO PUBLIC;
