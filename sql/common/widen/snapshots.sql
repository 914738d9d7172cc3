--
-- Waiting for the snapshots that must not meet a copy
--
-- A transaction that took its snapshot before the swap, and touches the table only after it,
-- reads the copy through that snapshot.  pg_dump does.  The mirror's rows are right for it,
-- but it would miss those that the migration wrote later than the snapshot.
--

-- Autovacuum has no user.
CREATE OR REPLACE FUNCTION idgen_internal.snapshot_holders()
RETURNS TABLE (transaction text, pid int, oldest_xid xid)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();

    RETURN QUERY
    SELECT l.virtualxid, a.pid, a.backend_xmin
    FROM pg_stat_activity a
    JOIN pg_locks l ON l.pid = a.pid AND l.virtualxid = l.virtualtransaction
    WHERE a.datname = current_database()
      AND a.pid <> pg_backend_pid()
      AND a.backend_xmin IS NOT NULL
      AND a.usesysid IS NOT NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.snapshot_holders IS
    'the other transactions that have a snapshot of this database';

CREATE OR REPLACE FUNCTION idgen_internal.running_dump()
RETURNS int
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();

    RETURN (SELECT min(a.pid)
            FROM pg_stat_activity a
            WHERE a.datname = current_database()
              AND a.application_name = 'pg_dump');
END
$$;
COMMENT ON FUNCTION idgen_internal.running_dump IS
    'a process that is dumping this database, if any';

-- "transactions" had a snapshot after the last replay, when next_xid had not been given out.
-- A standby tells of its oldest snapshot only with hot_standby_feedback, and through its slot if
-- it has one.
CREATE OR REPLACE FUNCTION idgen_internal.check_no_old_snapshot(
    rel regclass,
    transactions text[],
    next_xid xid)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    message CONSTANT text := format('could not replace table %s beside an older transaction', rel);
    holder int;
BEGIN
    SELECT min(h.pid)
    INTO holder
    FROM idgen_internal.snapshot_holders() h
    WHERE h.transaction = ANY (transactions)
      AND age(h.oldest_xid) > age(next_xid);
    IF holder IS NOT NULL THEN
        RAISE lock_not_available USING
            MESSAGE = message,
            DETAIL = format('Process %s has a snapshot in which the new table would lack rows.',
                            holder),
            HINT = 'Try again when that transaction has ended.';
    END IF;

    SELECT min(r.pid)
    INTO holder
    FROM pg_stat_replication r
    LEFT JOIN pg_replication_slots s ON s.active_pid = r.pid
    WHERE age(coalesce(r.backend_xmin, s.xmin)) > age(next_xid);
    IF holder IS NOT NULL THEN
        RAISE lock_not_available USING
            MESSAGE = message,
            DETAIL = format('The standby that is served by process %s may have a snapshot in '
                            'which the new table would lack rows.', holder),
            HINT = 'A long write in any database and a delayed replay look the same.  '
                   'Turning off hot_standby_feedback there ends the wait.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_no_old_snapshot IS
    'fails as for a lock while a snapshot from before the last replay may be in use';
