--
-- Doing a batch of work as a table's owner, with no DDL
--
-- as_owner creates and drops a view, so for each batch it would fire the database's event
-- triggers.  ANALYZE fires none, and it too runs a table's expressions as that table's owner, in
-- a security-restricted operation.  So a table of one row gets a statistics expression that does
-- the work.  Nothing is returned this way; a step leaves its result in the progress table.
--

-- The request is gone once it is done, and any other ANALYZE finds none.
CREATE OR REPLACE FUNCTION idgen_internal.do_requested_work(dummy int)
RETURNS int
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    expression CONSTANT text := current_setting('idgen_internal.requested_work', true);
BEGIN
    IF expression <> '' THEN
        PERFORM set_config('idgen_internal.requested_work', '', true);
        PERFORM idgen_internal.evaluate(expression);
    END IF;
    RETURN dummy;
END
$$;
COMMENT ON FUNCTION idgen_internal.do_requested_work IS
    'the part of as_owner_without_ddl that runs as the owner';

CREATE OR REPLACE FUNCTION idgen_internal.as_owner_without_ddl(
    c idgen_internal.copies,
    expression text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    runner CONSTANT text := idgen_internal.working_name(c.rel, 'runner');
BEGIN
    IF pg_get_userbyid(c.owner) = current_user THEN
        PERFORM idgen_internal.evaluate(expression);
        RETURN;
    END IF;

    IF to_regclass(runner) IS NULL THEN
        PERFORM idgen_internal.execute_as_owner(
            c.rel,
            format('CREATE TABLE %s AS SELECT 1 AS dummy', runner),
            format('CREATE STATISTICS %1$s ON (idgen_internal.do_requested_work(dummy)) FROM %1$s',
                   runner));
        PERFORM idgen_internal.revoke_from_others(runner::regclass);
    END IF;

    PERFORM set_config('idgen_internal.requested_work', expression, true);
    EXECUTE format('ANALYZE %s', runner);
    PERFORM set_config('idgen_internal.requested_work', '', true);
END
$$;
COMMENT ON FUNCTION idgen_internal.as_owner_without_ddl IS
    'evaluates an expression with the rights of a copy''s owner, and no others';
