--
-- The horizon: the lowest ID that can still commit
--
-- A transaction takes an XID before it makes an ID, and then holds a lock on the counter until
-- it ends, also after a rollback to a savepoint, and while it is prepared.  Call it a holder.
-- A reader notes the lowest ID still to be made, and then lists the holders' XIDs.  Once those
-- have ended, every lower ID is settled.  It takes both signs to be a holder: a lock alone may
-- be that of a reader of pg_sequences, and an XID alone that of any writer on the server.
--
-- A reader waits for the holders only briefly.  If some remain, it leaves a note for the next
-- reader, and falls back on an older bound.  The notes are in sequences, so as to outlast the
-- reader's session and its rollback.  Each value stays true for good, so it does no harm when
-- one reader overwrites another's.
--
-- Bounds and notes are values of the counter.  They become IDs in the two bound_for functions.
--

CREATE UNLOGGED SEQUENCE IF NOT EXISTS idgen_internal.settled_bound MINVALUE 0;
COMMENT ON SEQUENCE idgen_internal.settled_bound IS 'every ID below this is settled';

CREATE UNLOGGED SEQUENCE IF NOT EXISTS idgen_internal.pending_bound MINVALUE 0;
COMMENT ON SEQUENCE idgen_internal.pending_bound IS
    'a millisecond, then the low bits of an XID: earlier IDs are settled once it has no holder';

CREATE UNLOGGED SEQUENCE IF NOT EXISTS idgen_internal.last_horizon MINVALUE 0;
COMMENT ON SEQUENCE idgen_internal.last_horizon IS 'the highest result of idgen_horizon';

CREATE OR REPLACE VIEW idgen_internal.last_horizon_lock AS SELECT 1 AS unused;
COMMENT ON VIEW idgen_internal.last_horizon_lock IS
    'locked by the session that raises last_horizon';

CREATE OR REPLACE FUNCTION idgen_internal.low_bits(value bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN value & ((1::bigint << @COUNTER_SHIFT@) - 1);
COMMENT ON FUNCTION idgen_internal.low_bits IS 'the bits below the time in a value of the counter';

CREATE OR REPLACE FUNCTION idgen_internal.start_of_ms(value bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN value >> @COUNTER_SHIFT@ << @COUNTER_SHIFT@;
COMMENT ON FUNCTION idgen_internal.start_of_ms IS
    'the lowest value of the counter that has the same time as this one';

-- Sequence functions would take the lock of a holder, so this reads the sequences as tables, and
-- rolls back to release even that lock.  After a crash or a restore, the counter is unset and the
-- next ID comes after the mark.  That is read first, since it moves again once the counter is set.
CREATE OR REPLACE FUNCTION idgen_internal.lowest_next_value()
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    value bigint;
    mark bigint;
BEGIN
    value := (SELECT last_value FROM idgen_internal.counter);
    IF idgen_internal.is_unset(value) THEN
        mark := (SELECT last_value FROM idgen_internal.high_water_mark);
        value := (SELECT last_value FROM idgen_internal.counter);
    END IF;
    IF idgen_internal.is_unset(value) THEN
        value := mark | idgen_internal.low_bits(-1);
    END IF;
    RAISE SQLSTATE 'ID000';
EXCEPTION WHEN SQLSTATE 'ID000' THEN
    RETURN least(value, @MAX_BIGINT@ - 1) + 1;
END
$$;
COMMENT ON FUNCTION idgen_internal.lowest_next_value() IS
    'a bound below which no more IDs will be made';

--
-- Notes
--

-- A read-only transaction cannot set a sequence, so it keeps notes for its own session.
-- idgen_accept_clock() gives the counter a new file, and so voids them.
CREATE OR REPLACE FUNCTION idgen_internal.session_note(note regclass)
RETURNS text
LANGUAGE sql STABLE
RETURN note::text || pg_relation_filenode('idgen_internal.counter')::text;
COMMENT ON FUNCTION idgen_internal.session_note(regclass) IS
    'the name of the setting that stands in for this sequence';

CREATE OR REPLACE FUNCTION idgen_internal.write_note(note regclass, value bigint)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        PERFORM set_config(idgen_internal.session_note(note), value::text, false);
    ELSE
        PERFORM setval(note, value);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.write_note(regclass, bigint) IS
    'keeps a bound for later readers';

-- Any role can forge its session's notes, so those never reach the sequences.
CREATE OR REPLACE FUNCTION idgen_internal.read_note(note regclass, bound bigint)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_value bigint;
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        own_value := nullif(current_setting(idgen_internal.session_note(note), true), '')::bigint;
    END IF;
    RETURN (SELECT max(value)
            FROM (VALUES (pg_sequence_last_value(note)), (own_value)) AS notes (value)
            WHERE value > 0 AND idgen_internal.start_of_ms(value) <= bound);
END
$$;
COMMENT ON FUNCTION idgen_internal.read_note(regclass, bigint) IS
    'what an earlier reader kept, or null if that has a later time than the generator''s bound';

--
-- Holders
--

-- pg_locks shows the low half of an XID, and the whole is the one nearest to a recent XID.
CREATE OR REPLACE FUNCTION idgen_internal.holders(OUT pid int, OUT xid bigint)
RETURNS SETOF record
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    recent CONSTANT bigint := pg_snapshot_xmax(pg_current_snapshot())::text::bigint;
    database_id CONSTANT oid := (SELECT oid FROM pg_database WHERE datname = current_database());
BEGIN
    RETURN QUERY
    SELECT max(l.pid), min(recent + (l.transactionid::text::bigint - recent)::bit(32)::int)
    FROM pg_lock_status() AS l
    WHERE l.granted
      AND (l.locktype = 'transactionid' AND l.mode = 'ExclusiveLock'
           OR l.relation = 'idgen_internal.counter'::regclass
              AND l.database = database_id
              AND l.mode = 'RowExclusiveLock')
    GROUP BY l.virtualtransaction
    HAVING count(l.relation) > 0 AND count(l.transactionid) > 0;
END
$$;
COMMENT ON FUNCTION idgen_internal.holders() IS
    'the open transactions that have made IDs; a prepared one has no process';

-- The note has only the low bits of an XID.  Of the XIDs that these may stand for, the latest that
-- can have been assigned is the safe one.
CREATE OR REPLACE FUNCTION idgen_internal.is_pending(note bigint, xids bigint[])
RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    newest CONSTANT bigint := greatest(xids[cardinality(xids)],
                                       pg_snapshot_xmax(pg_current_snapshot())::text::bigint);
BEGIN
    RETURN xids[1] <= newest - idgen_internal.low_bits(newest - note);
END
$$;
COMMENT ON FUNCTION idgen_internal.is_pending(bigint, bigint[]) IS
    'whether a value of pending_bound waits for one of these holders, which are in order';

-- A snapshot is cheap to watch, but only the locks decide.  A commit shows in snapshots before it
-- has told other sessions of a new partition, and it releases its locks after that.
CREATE OR REPLACE FUNCTION idgen_internal.await_holders(xids bigint[], patience interval)
RETURNS bigint[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deadline CONSTANT timestamptz := clock_timestamp() + patience;
    is_late boolean;
BEGIN
    IF pg_current_xact_id_if_assigned()::text::bigint = ANY (xids) THEN
        RETURN xids;
    END IF;
    LOOP
        is_late := clock_timestamp() >= deadline;
        IF is_late OR (SELECT bool_and(pg_visible_in_snapshot(x::text::xid8, pg_current_snapshot()))
                       FROM unnest(xids) AS x) THEN
            xids := ARRAY(SELECT xid
                          FROM idgen_internal.holders()
                          WHERE xid = ANY (xids)
                          ORDER BY xid);
        END IF;
        EXIT WHEN xids = '{}' OR is_late;
        PERFORM idgen_internal.sleep_ms(1);
    END LOOP;
    RETURN xids;
END
$$;
COMMENT ON FUNCTION idgen_internal.await_holders(bigint[], interval) IS
    'waits for these transactions to end, unless one is the caller; returns the rest, in order';

--
-- Finding the horizon
--

-- A setting that was made and then undone is empty, and one that was never made is null.
CREATE OR REPLACE FUNCTION idgen_internal.report_missing_note(own_note text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF own_note = '' THEN
        RAISE lock_not_available USING
            MESSAGE = 'could not find the horizon',
            DETAIL = 'A transaction that has made IDs is still open after 1 s, and this read-only '
                     'session has lost what it knew, to a rollback or to DISCARD ALL.',
            HINT = 'Try again, or poll in a read-write transaction.';
    END IF;
    RAISE WARNING 'a read-only reader can follow the horizon only within its session' USING
        DETAIL = 'Beside writers that overlap and take over 1 s, it gets no new rows if it '
                 'reconnects for each poll.',
        HINT = 'Commit and keep the session, or poll in a read-write transaction.';
END
$$;
COMMENT ON FUNCTION idgen_internal.report_missing_note(text) IS
    'warns a read-only reader that it needs its session, or fails if it has lost a note before';

-- A read-only session that has no note may be unable to keep one, and so waits for longer.
CREATE OR REPLACE FUNCTION idgen_internal.settle(bound bigint)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pending bigint;
    settled bigint;
    xids bigint[];
    own_note text;
    lacks_note boolean;
BEGIN
    -- Listing the holders locks and copies the whole lock table, so do it only after new IDs.
    IF bound = pg_sequence_last_value('idgen_internal.settled_bound') THEN
        RETURN bound;
    END IF;

    -- Only a list that is made after the note is read has all the note's holders.
    pending := idgen_internal.read_note('idgen_internal.pending_bound', bound);
    xids := ARRAY(SELECT xid FROM idgen_internal.holders() ORDER BY xid);
    IF xids <> '{}' THEN
        settled := idgen_internal.read_note('idgen_internal.settled_bound', bound);
        IF idgen_internal.is_pending(pending, xids) THEN
            RETURN settled;
        END IF;

        own_note := current_setting(
            idgen_internal.session_note('idgen_internal.pending_bound'), true);
        lacks_note := current_setting('transaction_read_only')::boolean
                      AND coalesce(own_note, '') = '';
        xids := idgen_internal.await_holders(
            xids, CASE WHEN lacks_note THEN interval '1 s' ELSE interval '100 ms' END);
    END IF;

    IF xids = '{}' THEN
        settled := bound;
    ELSE
        IF lacks_note THEN
            PERFORM idgen_internal.report_missing_note(own_note);
        END IF;
        settled := greatest(settled, idgen_internal.start_of_ms(pending));
        PERFORM idgen_internal.write_note(
            'idgen_internal.pending_bound',
            idgen_internal.start_of_ms(bound) | idgen_internal.low_bits(xids[cardinality(xids)]));
    END IF;
    IF settled IS NOT NULL THEN
        PERFORM idgen_internal.write_note('idgen_internal.settled_bound', settled);
    END IF;
    RETURN settled;
END
$$;
COMMENT ON FUNCTION idgen_internal.settle(bigint) IS
    'given a bound below which every ID has been made, the highest known to be settled, or null';

-- Rolling the block back releases the lock at once, and undoes no setval.  A new lock, here or in
-- lowest_next_value, also tells the session of new partitions, which a cached plan would miss.
CREATE OR REPLACE FUNCTION idgen_internal.raise_last_horizon(horizon bigint)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    BEGIN
        IF NOT current_setting('transaction_read_only')::boolean THEN
            LOCK idgen_internal.last_horizon_lock IN SHARE UPDATE EXCLUSIVE MODE;
        END IF;
        horizon := greatest(horizon, idgen_internal.read_note('idgen_internal.last_horizon',
                                                              idgen_internal.lowest_next_value()));
        PERFORM idgen_internal.write_note('idgen_internal.last_horizon', horizon);
        IF NOT current_setting('transaction_read_only')::boolean THEN
            RAISE SQLSTATE 'ID000';
        END IF;
    EXCEPTION WHEN SQLSTATE 'ID000' THEN
        NULL;
    END;
    RETURN horizon;
END
$$;
COMMENT ON FUNCTION idgen_internal.raise_last_horizon(bigint) IS
    'the greater of this horizon and the last, so that it never falls';

CREATE OR REPLACE FUNCTION idgen_internal.check_can_poll()
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot poll on a standby',
            DETAIL = 'Only the primary knows which IDs can still commit.',
            HINT = 'Poll on the primary.';
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'cannot poll at this isolation level',
            DETAIL = 'The transaction''s snapshot would hide the rows that have committed since '
                     'it began.',
            HINT = 'Use READ COMMITTED.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_can_poll() IS
    'refuses where a horizon cannot hold for the next query';

-- After a crash or a promotion, the next ID will lead the clock.
CREATE OR REPLACE FUNCTION idgen_internal.is_ahead_of_new_ids(id bigint)
RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    value CONSTANT bigint := (SELECT last_value FROM idgen_internal.counter);
    max_lead_ms CONSTANT bigint := idgen_internal.max_lead_ms(idgen_internal.settings());
BEGIN
    IF idgen_internal.is_emptied(value) THEN
        RETURN idgen_internal.ms_of(id) >= idgen_internal.clock_ms() + max_lead_ms;
    END IF;
    RETURN idgen_internal.counter_value_of(id) > value;
END
$$;
COMMENT ON FUNCTION idgen_internal.is_ahead_of_new_ids(bigint) IS
    'whether a new ID could be at or below this one, which is ahead of the clock';

-- Rows can come from elsewhere, and must not wait for this database's first ID.  While the counter
-- is unset, the mark decides where IDs start, so a reader can pass those rows once it has moved the
-- mark past them.  That writes to the log, and so is done only every few seconds.  Rolling the
-- block back releases the lock, and undoes no setval.
CREATE OR REPLACE FUNCTION idgen_internal.bring_mark_to_clock()
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    past_ms CONSTANT bigint := idgen_internal.clock_ms() - 1;
BEGIN
    IF pg_sequence_last_value('idgen_internal.last_id') IS NOT NULL
       OR current_setting('transaction_read_only')::boolean
       OR past_ms NOT BETWEEN 0 AND @MAX_MS@ - 1
    THEN
        RETURN;
    END IF;

    BEGIN
        LOCK idgen_internal.counter_lock IN SHARE UPDATE EXCLUSIVE MODE NOWAIT;
        IF idgen_internal.is_unset((SELECT last_value FROM idgen_internal.counter))
           AND past_ms - idgen_internal.last_used_ms() > @RECENT_MS_UNDER_LOAD@
        THEN
            PERFORM setval('idgen_internal.high_water_mark', past_ms << @COUNTER_SHIFT@);
        END IF;
        RAISE SQLSTATE 'ID000';
    EXCEPTION WHEN SQLSTATE 'ID000' OR lock_not_available THEN
        NULL;
    END;
END
$$;
COMMENT ON FUNCTION idgen_internal.bring_mark_to_clock() IS
    'before the first ID since an installation or a crash, rules out IDs of the past';

CREATE OR REPLACE FUNCTION idgen_internal.bound_for_poll(after bigint)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bound bigint;
BEGIN
    PERFORM idgen_internal.check_can_poll();
    PERFORM idgen_internal.bring_mark_to_clock();
    bound := idgen_internal.lowest_next_value();
    IF after >= idgen_internal.first_id_from(bound)
       AND idgen_internal.ms_of(after) > idgen_internal.clock_ms()
       AND idgen_internal.is_ahead_of_new_ids(after) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot poll after %s, which is ahead of the new IDs', after),
            DETAIL = 'The position is from another server, or from before the clock was set back.',
            HINT = 'After idgen_accept_clock(), go on from the position that its warning gave.';
    END IF;

    bound := idgen_internal.settle(bound);
    RETURN idgen_internal.first_id_from(bound);
END
$$;
COMMENT ON FUNCTION idgen_internal.bound_for_poll(bigint) IS
    'the horizon for a later snapshot, or null; refuses a position that new IDs are below';

-- The result should be no row's ID, lest a caller that compares with > and < miss that row.  So it
-- is the last value of a millisecond, or else the next value of a counter whose time is no longer
-- recent, which whoever takes it throws away.
CREATE OR REPLACE FUNCTION idgen_internal.bound_for_caller()
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    newest_ms bigint;
    age_ms bigint;
    bound bigint;
    settled bigint;
BEGIN
    PERFORM idgen_internal.check_can_poll();

    -- To include the newest IDs, wait until the counter has moved on or is no longer recent.
    FOR attempt IN 0 .. @RECENT_MS@ LOOP
        age_ms := idgen_internal.clock_ms();
        bound := idgen_internal.lowest_next_value();
        age_ms := age_ms - (bound >> @COUNTER_SHIFT@);
        newest_ms := coalesce(newest_ms, bound >> @COUNTER_SHIFT@);
        EXIT WHEN bound >> @COUNTER_SHIFT@ <> newest_ms OR age_ms < 0 OR age_ms >= @RECENT_MS@;
        PERFORM idgen_internal.sleep_ms(1);
    END LOOP;

    settled := idgen_internal.settle(bound);
    IF settled IS NULL THEN
        RAISE lock_not_available USING
            MESSAGE = 'could not find the horizon',
            DETAIL = 'A transaction that has made IDs is open, and no horizon is known from '
                     'before it began.',
            HINT = 'Try again. idgen_horizon_holders() lists such transactions.';
    END IF;

    IF settled = bound
       AND bound = idgen_internal.lowest_next_value()
       AND age_ms >= @RECENT_MS@
       AND idgen_internal.low_bits(bound) <> 0 THEN
        settled := idgen_internal.first_id_from(settled);
    ELSE
        settled := idgen_internal.first_id_from(idgen_internal.start_of_ms(settled)) - 1;
    END IF;
    settled := idgen_internal.raise_last_horizon(
        idgen_internal.counter_value_of(greatest(settled, 0)));
    RETURN idgen_internal.first_id_from(settled);
END
$$;
COMMENT ON FUNCTION idgen_internal.bound_for_caller() IS 'the result of idgen_horizon';

CREATE OR REPLACE FUNCTION idgen_internal.restart_polling()
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bound CONSTANT bigint := idgen_internal.lowest_next_value();
    last_safe_id CONSTANT bigint := idgen_internal.first_id_from(bound) - 1;
BEGIN
    PERFORM setval('idgen_internal.settled_bound', 0);
    PERFORM setval('idgen_internal.pending_bound', 0);
    PERFORM setval('idgen_internal.last_horizon', 0);
    PERFORM idgen_internal.note_accepted_clock(last_safe_id);
    RAISE WARNING 'new IDs sort before some older ones' USING
        HINT = format('Set each reader that polls by ID back to position %s, if it is past that.',
                      last_safe_id);
END
$$;
COMMENT ON FUNCTION idgen_internal.restart_polling() IS
    'after the generator has gone back: forgets the bounds, and tells readers what to do';

CREATE OR REPLACE PROCEDURE @extschema@.idgen_horizon(OUT horizon bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    horizon := idgen_internal.bound_for_caller();
END
$$;

CREATE OR REPLACE FUNCTION @extschema@.idgen_horizon_holders(
    OUT pid int, OUT gid text, OUT since timestamptz)
RETURNS SETOF record
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT h.pid, p.gid, coalesce(a.xact_start, p.prepared)
    FROM idgen_internal.holders() AS h
    LEFT JOIN pg_stat_activity AS a ON a.pid = h.pid
    LEFT JOIN pg_prepared_xacts AS p ON p.transaction = h.xid::text::xid8::xid
    ORDER BY 3;
END
$$;
