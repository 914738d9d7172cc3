--
-- How an extension is removed
--
-- Only an extension's own scripts may drop its members, or bring them back.  So each version has
-- a twin without the tools, and an update script leads each way.
--

CREATE OR REPLACE FUNCTION idgen_internal.drop_tools()
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    suffix CONSTANT text := '-without-tools';
    version CONSTANT text :=
        (SELECT e.extversion FROM pg_extension e WHERE e.extname = '@EXTENSION@');
BEGIN
    IF right(version, length(suffix)) = suffix THEN
        RETURN false;
    END IF;

    EXECUTE format('ALTER EXTENSION @EXTENSION@ UPDATE TO %L', version || suffix);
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
    DROP EXTENSION @EXTENSION@;
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_rest IS 'drops all of idgen that drop_tools leaves';

GRANT EXECUTE ON FUNCTION idgen_internal.drop_tools, idgen_internal.drop_rest TO PUBLIC;
