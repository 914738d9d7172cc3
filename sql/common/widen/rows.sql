--
-- The statements that write rows to a copy
--
-- All of them keep one rule true, under every snapshot: at each ctid that has been copied and is
-- not in the log, the copy has just what the table has.  Each is a single statement, so that it
-- reads the table and the log under one snapshot.  All run as the table's owner.
--

CREATE OR REPLACE FUNCTION idgen_internal.stored_columns(rel regclass, prefix text DEFAULT '')
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT string_agg(prefix || quote_ident(a.attname), ', ' ORDER BY a.attnum)
            FROM pg_attribute a
            WHERE a.attrelid = rel
              AND a.attnum > 0
              AND NOT a.attisdropped
              AND a.attgenerated = '');
END
$$;
COMMENT ON FUNCTION idgen_internal.stored_columns IS
    'the columns of a table that an insert can set';

-- The caller adds the conditions on the table, which is "t".
CREATE OR REPLACE FUNCTION idgen_internal.insert_statement(c idgen_internal.copies)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN format('INSERT INTO %s (%s, idgen_ctid) SELECT %s, t.ctid FROM ONLY %s t',
              c.copy, idgen_internal.stored_columns(c.rel),
              idgen_internal.stored_columns(c.rel, 't.'), c.rel);
COMMENT ON FUNCTION idgen_internal.insert_statement IS 'the statement that copies rows of a table';

CREATE OR REPLACE FUNCTION idgen_internal.first_ctid(page bigint)
RETURNS tid
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN format('(%s,0)', page)::tid;
COMMENT ON FUNCTION idgen_internal.first_ctid IS 'a ctid below those of a page, above earlier ones';

CREATE OR REPLACE FUNCTION idgen_internal.copy_pages(
    c idgen_internal.copies,
    first_page bigint,
    end_page bigint)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
AS $$
BEGIN
    EXECUTE format('%s WHERE t.ctid >= $1 AND t.ctid < $2', idgen_internal.insert_statement(c))
    USING idgen_internal.first_ctid(first_page), idgen_internal.first_ctid(end_page);
END
$$;
COMMENT ON FUNCTION idgen_internal.copy_pages IS 'copies the rows of some pages of a table';

-- The copy may have unique indexes by now, which only one snapshot of the whole table satisfies.
CREATE OR REPLACE FUNCTION idgen_internal.refill_copy(c idgen_internal.copies)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('TRUNCATE %s', c.copy);
    EXECUTE format('WITH writers AS (DELETE FROM %s), entries AS (DELETE FROM %s) %s',
                   c.pending, c.log, idgen_internal.insert_statement(c));
END
$$;
COMMENT ON FUNCTION idgen_internal.refill_copy IS
    'empties a copy and its log, and copies every row';

-- "entries" defines the WITH query of that name: the entries of the log to bring over.
-- Counting the removed rows makes them go first, for the sake of unique indexes.  The result says
-- whether the copy had each row that the entries say was there.
CREATE OR REPLACE FUNCTION idgen_internal.replay_statement(c idgen_internal.copies, entries text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN format($sql$
    WITH %s,
    changed AS (
        SELECT e.row_id, bool_or(e.is_new) AS is_new
        FROM entries e
        GROUP BY e.row_id
        ORDER BY e.row_id
    ),
    removed AS (
        DELETE FROM %s c
        USING changed
        WHERE c.idgen_ctid = changed.row_id
        RETURNING changed.is_new
    ),
    added AS (
        %s
        JOIN changed ON t.ctid = changed.row_id
        WHERE (SELECT count(*) FROM removed) >= 0
    )
    SELECT (SELECT count(*) FROM removed r WHERE NOT r.is_new)
         = (SELECT count(*) FROM changed WHERE NOT changed.is_new)
    $sql$, entries, c.copy, idgen_internal.insert_statement(c));
COMMENT ON FUNCTION idgen_internal.replay_statement IS
    'the statement that makes a copy equal to its table at the ctids of some entries';

-- A log keeps its size long after a backlog is gone, so it is read through its index alone.
CREATE OR REPLACE FUNCTION idgen_internal.awaits_replay(c idgen_internal.copies)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN format('writer = ANY (ARRAY(SELECT p.writer FROM %s p ORDER BY p.writer))', c.pending);
COMMENT ON FUNCTION idgen_internal.awaits_replay IS 'SQL for "this entry has not reached the copy"';

-- Needs a lock on the copy that keeps the mirror out.
CREATE OR REPLACE FUNCTION idgen_internal.replay_log(c idgen_internal.copies)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
AS $$
BEGIN
    EXECUTE idgen_internal.replay_statement(c, format(
        'writers AS (DELETE FROM %1$s WHERE %3$s), '
        'entries AS (DELETE FROM %2$s WHERE %3$s RETURNING row_id, is_new)',
        c.pending, c.log, idgen_internal.awaits_replay(c)));
END
$$;
COMMENT ON FUNCTION idgen_internal.replay_log IS 'brings every logged write over to a copy';

-- A REPEATABLE READ writer cannot see a row that was replayed after its snapshot, and so leaves
-- its write to the next replay.  For a row that is written without pause, that would never end.
-- Once the outdated row is gone and none has replaced it, the next writer's mirror succeeds.
-- Needs the same lock.
CREATE OR REPLACE FUNCTION idgen_internal.remove_logged_rows(c idgen_internal.copies)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
AS $$
BEGIN
    EXECUTE format($sql$
        WITH removed AS (
            DELETE FROM %1$s c
            WHERE c.idgen_ctid = ANY (ARRAY(SELECT l.row_id FROM %2$s l WHERE %3$s))
        )
        DELETE FROM %2$s l
        WHERE %3$s
          AND NOT EXISTS (SELECT FROM ONLY %4$s t WHERE t.ctid = l.row_id)
        $sql$, c.copy, c.log, idgen_internal.awaits_replay(c), c.rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.remove_logged_rows IS
    'the first half of a replay; the rows that the table still has stay in the log';

CREATE OR REPLACE FUNCTION idgen_internal.backlog(c idgen_internal.copies, at_most int)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET enable_bitmapscan = off
AS $$
DECLARE
    result bigint;
BEGIN
    EXECUTE format($sql$
        WITH writers AS (
            SELECT p.writer
            FROM %s p
            ORDER BY p.writer
            LIMIT $1
        ),
        entries AS (
            SELECT
            FROM %s l
            WHERE l.writer = ANY (ARRAY(TABLE writers))
            LIMIT $1
        )
        SELECT greatest((SELECT count(*) FROM writers), (SELECT count(*) FROM entries))
        $sql$, c.pending, c.log)
    INTO result
    USING at_most;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.backlog IS
    'the number of entries that await a replay, counted only up to a limit';
