--
-- Taking one copy through its stages, a transaction at a time
--
-- All of this runs as the table's owner.  None of it holds a lock on the table that a read or a
-- write would wait for.  A replay locks the copy instead, which keeps the mirror out.
--

CREATE OR REPLACE FUNCTION idgen_internal.short_backlog()
RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 2000;
COMMENT ON FUNCTION idgen_internal.short_backlog IS
    'the most entries that are replayed while commits wait';

CREATE OR REPLACE FUNCTION idgen_internal.has_long_backlog(c idgen_internal.copies)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
RETURN idgen_internal.backlog(c, idgen_internal.short_backlog() + 1)
       > idgen_internal.short_backlog();
COMMENT ON FUNCTION idgen_internal.has_long_backlog IS 'whether a replay would hold commits up';

CREATE OR REPLACE FUNCTION idgen_internal.page_count(rel regclass)
RETURNS bigint
LANGUAGE sql VOLATILE STRICT PARALLEL SAFE
RETURN pg_relation_size(rel) / current_setting('block_size')::int;
COMMENT ON FUNCTION idgen_internal.page_count IS 'the number of pages that a table has';

CREATE OR REPLACE FUNCTION idgen_internal.end_of_batch(
    rel regclass,
    p idgen_internal.progress,
    batch_rows int)
RETURNS bigint
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    usual_rows_per_page CONSTANT float8 := 100;
    rows_per_page CONSTANT float8 := (
        SELECT greatest(1, c.reltuples / c.relpages)
        FROM pg_class c
        WHERE c.oid = rel
          AND c.reltuples > 0
          AND c.relpages > 0);
BEGIN
    RETURN least(p.total_pages,
                 p.done_pages + ceil(batch_rows / coalesce(rows_per_page, usual_rows_per_page)));
END
$$;
COMMENT ON FUNCTION idgen_internal.end_of_batch IS 'the page after the next batch of a table';

CREATE OR REPLACE FUNCTION idgen_internal.has_ctid_index(c idgen_internal.copies)
RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_index i
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, i.indkey[0])
        WHERE i.indrelid = c.copy
          AND a.attname = 'idgen_ctid');
END
$$;
COMMENT ON FUNCTION idgen_internal.has_ctid_index IS 'whether all rows have been copied once';

-- Batches go in the order of the pages, so the highest ctid in the copy shows where to go on.
CREATE OR REPLACE FUNCTION idgen_internal.find_progress(c idgen_internal.copies)
RETURNS idgen_internal.progress
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    p idgen_internal.progress;
    last_ctid tid;
BEGIN
    p.copy := c.copy;
    p.file := pg_relation_filenode(c.rel);
    p.total_pages := idgen_internal.page_count(c.rel);
    p.done_pages := 0;
    p.steps := 0;
    p.replays := 0;
    p.differences := 0;

    IF p.file IS NULL OR idgen_internal.has_ctid_index(c) THEN
        p.stage := 'indexing';
    ELSE
        p.stage := 'copying';
        EXECUTE format('SELECT max(idgen_ctid) FROM %s', c.copy) INTO last_ctid;
        p.done_pages := coalesce(substring(last_ctid::text FROM '[0-9]+')::bigint + 1, 0);
        p.total_pages := greatest(p.total_pages, p.done_pages);
    END IF;
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.find_progress IS
    'the progress of a copy that is new, or whose record was lost in a crash or a failover';

CREATE OR REPLACE FUNCTION idgen_internal.resume_progress(rel regclass)
RETURNS idgen_internal.progress
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    c CONSTANT idgen_internal.copies := idgen_internal.copy_of(rel);
    p idgen_internal.progress := idgen_internal.lock_progress(c.copy);
BEGIN
    IF p.stage IS NULL THEN
        p := idgen_internal.find_progress(c);
        PERFORM idgen_internal.save_progress(p);
    END IF;
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.resume_progress IS
    'locks and returns the progress of a table''s copy, and records it first if need be';

CREATE OR REPLACE FUNCTION idgen_internal.reject_copy(
    c idgen_internal.copies,
    p idgen_internal.progress,
    evidence text)
RETURNS idgen_internal.progress
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    max_differences CONSTANT int := 3;
BEGIN
    p.differences := p.differences + 1;
    IF p.differences > max_differences THEN
        RAISE data_corrupted USING
            MESSAGE = format('could not make an exact copy of table %s', c.rel),
            DETAIL = evidence,
            HINT = 'The table is unchanged.  Call idgen_undo_migration(), and check its indexes '
                   'and its generated columns.';
    END IF;

    RAISE WARNING 'the copy of table % differs from the table, and is made again', c.rel
        USING DETAIL = evidence;
    p.stage := 'recopying';
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.reject_copy IS 'reports a wrong copy, and has it made again';

CREATE OR REPLACE FUNCTION idgen_internal.lock_copy(
    c idgen_internal.copies,
    lock_wait interval,
    retry_for interval)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.with_locks('{}', ARRAY[c.copy], 'NULL', lock_wait, retry_for);
END
$$;
COMMENT ON FUNCTION idgen_internal.lock_copy IS
    'waits for the mirrors that are at work on a copy, and keeps others out until the commit';

-- Batches come from different snapshots.  Only after a replay is the copy a state that the table
-- has been in, on which unique indexes can be built.
CREATE OR REPLACE FUNCTION idgen_internal.finish_copying(c idgen_internal.copies)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT idgen_internal.has_ctid_index(c) THEN
        EXECUTE format('CREATE UNIQUE INDEX ON %s (idgen_ctid)', c.copy);
    END IF;
    PERFORM idgen_internal.replay_log(c);
END
$$;
COMMENT ON FUNCTION idgen_internal.finish_copying IS 'makes a full copy consistent';

CREATE OR REPLACE FUNCTION idgen_internal.is_half_replay(p idgen_internal.progress)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN p.stage >= 'comparing' AND p.replays % 4 = 0;
COMMENT ON FUNCTION idgen_internal.is_half_replay IS
    'whether the latest replay is one that only removes rows, as every fourth does';

-- The backlog is measured once the lock is held.  If it is long, the mirror is turned off and the
-- lock let go, so that no commit waits for the replay.
CREATE OR REPLACE FUNCTION idgen_internal.replay_beside_mirror(
    c idgen_internal.copies,
    p idgen_internal.progress,
    lock_wait interval,
    retry_for interval)
RETURNS idgen_internal.progress
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.lock_copy(c, lock_wait, retry_for);
    p.replays := p.replays + 1;

    IF idgen_internal.has_long_backlog(c) THEN
        p.stage := 'replaying';
    ELSIF idgen_internal.is_half_replay(p) THEN
        PERFORM idgen_internal.remove_logged_rows(c);
    ELSE
        PERFORM idgen_internal.replay_log(c);
    END IF;
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.replay_beside_mirror IS
    'brings over the few writes that the mirror has left in the log';

CREATE OR REPLACE FUNCTION idgen_internal.compare_batch(
    c idgen_internal.copies,
    p idgen_internal.progress,
    batch_rows int)
RETURNS idgen_internal.progress
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    mark CONSTANT text := idgen_internal.safeguard_mark(c);
    end_page bigint;
    difference tid;
BEGIN
    IF p.mark IS DISTINCT FROM mark THEN
        p.mark := mark;
        p.stage := 'comparing';
        p.done_pages := 0;
        p.total_pages := idgen_internal.page_count(c.rel);
    ELSIF p.stage = 'ready' THEN
        RETURN p;
    END IF;

    end_page := idgen_internal.end_of_batch(c.rel, p, batch_rows);
    difference := idgen_internal.compare_pages(c, p.done_pages, end_page,
                                               is_last => end_page = p.total_pages);
    IF difference IS NOT NULL THEN
        RETURN idgen_internal.reject_copy(c, p, format('They differ at ctid %s.', difference));
    END IF;

    p.done_pages := end_page;
    IF p.done_pages = p.total_pages THEN
        p.stage := 'ready';
        p.differences := 0;
    END IF;
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.compare_batch IS
    'compares the next pages of a table with its copy, if any are left or in doubt';

CREATE OR REPLACE FUNCTION idgen_internal.work_on_stage(
    c idgen_internal.copies,
    p idgen_internal.progress,
    batch_rows int,
    lock_wait interval,
    retry_for interval)
RETURNS idgen_internal.progress
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    end_page bigint;
    index idgen_internal.object;
BEGIN
    CASE p.stage
    WHEN 'copying' THEN
        IF p.done_pages < p.total_pages THEN
            end_page := idgen_internal.end_of_batch(c.rel, p, batch_rows);
            PERFORM idgen_internal.copy_pages(c, p.done_pages, end_page);
            p.done_pages := end_page;
        ELSE
            PERFORM idgen_internal.finish_copying(c);
            p.stage := 'indexing';
        END IF;

    WHEN 'recopying' THEN
        p.file := pg_relation_filenode(c.rel);
        PERFORM idgen_internal.refill_copy(c);
        PERFORM idgen_internal.finish_copying(c);
        p.replays := p.replays + 1;
        p.stage := 'indexing';

    WHEN 'indexing' THEN
        SELECT * INTO index FROM idgen_internal.missing_indexes(c.rel, c.copy) LIMIT 1;
        IF FOUND THEN
            PERFORM idgen_internal.build_index(index, c.copy);
            RAISE NOTICE 'built %', index.label;
        ELSE
            p.stage := 'replaying';
        END IF;

    WHEN 'replaying' THEN
        IF idgen_internal.has_long_backlog(c) THEN
            PERFORM idgen_internal.lock_copy(c, lock_wait, retry_for);
            PERFORM idgen_internal.replay_log(c);
            p.replays := p.replays + 1;
        ELSE
            p.stage := 'comparing';
            p.mark := NULL;
        END IF;

    WHEN 'comparing', 'ready' THEN
        IF idgen_internal.backlog(c, at_most => 1) > 0 THEN
            p := idgen_internal.replay_beside_mirror(c, p, lock_wait, retry_for);
        ELSE
            p := idgen_internal.compare_batch(c, p, batch_rows);
        END IF;
    END CASE;
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.work_on_stage IS 'does the next piece of a copy''s stage';

-- Flushing as it goes keeps a copy from piling up in the kernel, where commits would wait
-- behind it.  Row security raises an error rather than hide a row.
CREATE OR REPLACE FUNCTION idgen_internal.advance_copy(
    rel regclass,
    batch_rows int,
    lock_wait interval,
    retry_for interval)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET backend_flush_after = '512kB'
SET row_security = off
SET enable_nestloop = on
SET enable_tidscan = on
SET enable_indexscan = on
AS $$
DECLARE
    c CONSTANT idgen_internal.copies := idgen_internal.copy_of(rel);
    p idgen_internal.progress;
BEGIN
    -- The lock keeps the table in its file.
    EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', rel);
    SET CONSTRAINTS ALL IMMEDIATE;
    p := idgen_internal.resume_progress(rel);

    IF p.stage <> 'recopying' AND p.file IS DISTINCT FROM pg_relation_filenode(rel) THEN
        RAISE NOTICE 'table % was truncated or rewritten, so it is copied again', rel;
        p.stage := 'recopying';
    ELSE
        BEGIN
            p := idgen_internal.work_on_stage(c, p, batch_rows, lock_wait, retry_for);
        EXCEPTION WHEN unique_violation OR exclusion_violation THEN
            p := idgen_internal.reject_copy(c, p, format('It broke a constraint: %s.', SQLERRM));
        END;
    END IF;

    p.steps := p.steps + 1;
    PERFORM idgen_internal.save_progress(p);
END
$$;
COMMENT ON FUNCTION idgen_internal.advance_copy IS 'takes the next step of one table''s copy';

-- Needs locks on the table and on its working tables.
CREATE OR REPLACE FUNCTION idgen_internal.is_ready_to_swap(c idgen_internal.copies)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    p CONSTANT idgen_internal.progress := idgen_internal.progress_of(c.copy);
BEGIN
    RETURN (p.stage = 'ready' AND p.mark = idgen_internal.safeguard_mark(c)) IS TRUE
           AND idgen_internal.backlog(c, at_most => 1) = 0;
END
$$;
COMMENT ON FUNCTION idgen_internal.is_ready_to_swap IS
    'whether a copy was found equal to its table, and has had every write since';
