--
-- How far each copy has come
--
-- The table is idgen's, and not one of the owner's beside the copy: even to read an owner's
-- table is to run the owner's code, and any role may read idgen_migrations.  It is unlogged so
-- that a publication FOR ALL TABLES leaves it out.  After a crash or a failover, the copy itself
-- shows where to go on (stages.sql), and is compared again.
--

DO $$
BEGIN
    IF to_regtype('idgen_internal.stage') IS NULL THEN
        CREATE TYPE idgen_internal.stage AS ENUM (
            'copying',    -- the table is copied in batches of pages
            'recopying',  -- the copy turned out wrong, and is filled again
            'indexing',
            'replaying',  -- a long backlog of writes is brought over
            'comparing',  -- from here on, each writer brings its own writes over
            'ready');
        COMMENT ON TYPE idgen_internal.stage IS 'the stages of a copy, in their order';
    END IF;
END
$$;

CREATE UNLOGGED TABLE IF NOT EXISTS idgen_internal.progress (
    copy oid PRIMARY KEY,
    stage idgen_internal.stage,
    done_pages bigint,   -- of those to copy, or later to compare
    total_pages bigint,
    file oid,            -- the table's, whose ctids the copy holds
    mark text,           -- safeguard_mark() when the comparison began
    steps bigint,
    replays bigint,      -- how often the migration has written to the finished copy
    differences int      -- how often in a row the copy was found wrong
);
COMMENT ON TABLE idgen_internal.progress IS 'the progress of each table that is being widened';

CREATE OR REPLACE VIEW idgen_internal.own_progress WITH (security_barrier) AS
SELECT *
FROM idgen_internal.progress p
WHERE pg_has_role((SELECT c.relowner FROM pg_class c WHERE c.oid = p.copy), 'USAGE')
WITH CHECK OPTION;
COMMENT ON VIEW idgen_internal.own_progress IS
    'the rows of progress that the current role may write';

-- With INSERT and UPDATE on one view, ON CONFLICT would reach the rows that it hides.
CREATE OR REPLACE VIEW idgen_internal.new_progress AS
SELECT p.copy
FROM idgen_internal.own_progress p;
COMMENT ON VIEW idgen_internal.new_progress IS 'adds a row to own_progress';

-- The privilege to delete would also allow locking the table against everybody.
CREATE OR REPLACE VIEW idgen_internal.progress_cleanup AS
SELECT true AS is_wanted;
CREATE OR REPLACE RULE delete_finished AS
ON INSERT TO idgen_internal.progress_cleanup DO INSTEAD
DELETE FROM idgen_internal.progress p
WHERE NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = p.copy AND c.relname ~ '^idgen_copy_');
COMMENT ON VIEW idgen_internal.progress_cleanup IS
    'an insert here deletes the progress of the copies that are gone';

CREATE OR REPLACE FUNCTION idgen_internal.forget_progress()
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- Rules are off in a replica's session.  A row that stays is harmless, and goes next time.
    IF current_setting('session_replication_role') <> 'replica' THEN
        INSERT INTO idgen_internal.progress_cleanup VALUES (true);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.forget_progress IS
    'deletes the progress of copies that are gone';

CREATE OR REPLACE FUNCTION idgen_internal.progress_of(copy regclass)
RETURNS idgen_internal.progress
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    result idgen_internal.progress;
BEGIN
    -- A standby cannot read an unlogged table.
    IF NOT pg_is_in_recovery() THEN
        SELECT * INTO result FROM idgen_internal.progress p WHERE p.copy = progress_of.copy;
    END IF;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.progress_of IS
    'the progress of a copy; nulls if none is on record';

-- The lock on the row makes two calls take turns.
CREATE OR REPLACE FUNCTION idgen_internal.lock_progress(copy_id regclass)
RETURNS idgen_internal.progress
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    result idgen_internal.progress;
BEGIN
    INSERT INTO idgen_internal.new_progress VALUES (copy_id) ON CONFLICT DO NOTHING;

    SELECT *
    INTO STRICT result
    FROM idgen_internal.own_progress p
    WHERE p.copy = copy_id
    FOR UPDATE;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.lock_progress IS
    'locks and returns the progress of a copy, which has no stage if it is new or was lost';

CREATE OR REPLACE FUNCTION idgen_internal.save_progress(new idgen_internal.progress)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    UPDATE idgen_internal.own_progress p
    SET stage = new.stage,
        done_pages = new.done_pages,
        total_pages = new.total_pages,
        file = new.file,
        mark = new.mark,
        steps = new.steps,
        replays = new.replays,
        differences = new.differences
    WHERE p.copy = new.copy;
END
$$;
COMMENT ON FUNCTION idgen_internal.save_progress IS 'records the progress of a copy';

CREATE OR REPLACE FUNCTION idgen_internal.percent_done(p idgen_internal.progress)
RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN p.total_pages = 0 THEN 100 ELSE 100 * p.done_pages / p.total_pages END;
COMMENT ON FUNCTION idgen_internal.percent_done IS 'how much of a table is copied or compared';
