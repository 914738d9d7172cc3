--
-- The horizon: the lowest ID that can still commit
--
-- A transaction that has made an ID holds a lock on the counter until it ends,
-- also after a rollback to a savepoint, and while it is prepared.  So a reader
-- notes the lowest ID still to be made, and then lists the holders.  Once those
-- have ended, every lower ID is settled.
--
-- It waits for them only briefly.  If some remain, it leaves a note for the next
-- reader, and falls back on an older bound.  The notes are in sequences, so as to
-- outlast the reader's session and its rollback.  Each value stays true for good,
-- so it does no harm when one reader overwrites another's.
--

CREATE UNLOGGED SEQUENCE IF NOT EXISTS idgen_internal.settled_bound MINVALUE 0;
COMMENT ON SEQUENCE idgen_internal.settled_bound IS 'every ID below this is settled';

CREATE UNLOGGED SEQUENCE IF NOT EXISTS idgen_internal.pending_bound MINVALUE 0;
COMMENT ON SEQUENCE idgen_internal.pending_bound IS
    '(ms << 22) | low bits of an XID: the IDs before ms are settled once the holders up to that XID have ended';

CREATE UNLOGGED SEQUENCE IF NOT EXISTS idgen_internal.last_horizon MINVALUE 0;
COMMENT ON SEQUENCE idgen_internal.last_horizon IS 'the highest result of idgen_horizon';

CREATE OR REPLACE VIEW idgen_internal.last_horizon_lock AS SELECT 1 AS unused;
COMMENT ON VIEW idgen_internal.last_horizon_lock IS 'locked by the session that raises last_horizon';

-- Sequence functions would take the lock of a holder, so this reads the sequences as tables, and rolls
-- back to release even that lock.  After a crash the counter is lost, and the next ID comes after the
-- mark, unless a session has just set the mark and is about to set the counter.  Then there is no telling.
CREATE OR REPLACE FUNCTION idgen_internal.lowest_next_id() RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    value bigint;
    mark bigint;
BEGIN
    value := (SELECT last_value FROM idgen_internal.counter);
    IF value >> 22 = 0 THEN
        mark := (SELECT last_value FROM idgen_internal.high_water_mark);
        IF NOT EXISTS (SELECT FROM pg_locks WHERE relation = 'idgen_internal.counter_lock'::regclass AND mode = 'ShareUpdateExclusiveLock'
                         AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) THEN
            value := (SELECT CASE WHEN last_value >> 22 = 0 THEN mark | 4194303 ELSE last_value END FROM idgen_internal.counter);
        ELSE
            value := NULL;
        END IF;
    END IF;
    RAISE SQLSTATE 'ID000';
EXCEPTION WHEN SQLSTATE 'ID000' THEN
    RETURN value + (value < 9223372036854775807)::int;
END
$$;
COMMENT ON FUNCTION idgen_internal.lowest_next_id() IS 'a bound below which no more IDs will be made, or null';

-- A read-only transaction cannot set a sequence, so it keeps notes for its own session.
-- idgen_accept_clock() gives the counter a new file, and so voids them.
CREATE OR REPLACE FUNCTION idgen_internal.session_note(note regclass) RETURNS text
LANGUAGE sql STABLE
RETURN note::text || pg_relation_filenode('idgen_internal.counter')::text;
COMMENT ON FUNCTION idgen_internal.session_note(regclass) IS 'the name of the setting that stands in for this sequence';

CREATE OR REPLACE FUNCTION idgen_internal.write_note(note regclass, value bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        PERFORM set_config(idgen_internal.session_note(note), value::text, false);
    ELSE
        PERFORM setval(note, value);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.write_note(regclass, bigint) IS 'keeps a bound for later readers';

-- Any role can forge its session's notes, so those never reach the sequences.
CREATE OR REPLACE FUNCTION idgen_internal.read_note(note regclass) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT max(value)
            FROM (VALUES (pg_sequence_last_value(note)),
                         (CASE WHEN current_setting('transaction_read_only')::boolean
                               THEN nullif(current_setting(idgen_internal.session_note(note), true), '')::bigint END)) notes (value)
            WHERE value > 0 AND value >> 22 <= idgen_internal.lowest_next_id() >> 22);
END
$$;
COMMENT ON FUNCTION idgen_internal.read_note(regclass) IS 'a bound that an earlier reader kept, unless it is ahead of the generator; or null';

CREATE OR REPLACE FUNCTION idgen_internal.counter_holders() RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT virtualtransaction FROM pg_lock_status()
                 WHERE relation = 'idgen_internal.counter'::regclass AND mode = 'RowExclusiveLock' AND granted
                   AND database = (SELECT oid FROM pg_database WHERE datname = current_database()));
END
$$;
COMMENT ON FUNCTION idgen_internal.counter_holders() IS 'the virtual IDs of the open transactions that have made IDs';

CREATE OR REPLACE FUNCTION idgen_internal.describe_holders(holders text[], OUT pid int, OUT xid bigint) RETURNS SETOF record
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT max(l.pid), min(near + (l.transactionid::text::bigint - near)::bit(32)::int) FILTER (WHERE l.mode = 'ExclusiveLock' AND l.granted)
    FROM pg_locks l, CAST(pg_snapshot_xmax(pg_current_snapshot())::text AS bigint) near
    WHERE l.virtualtransaction = ANY (holders)
    GROUP BY l.virtualtransaction;
END
$$;
COMMENT ON FUNCTION idgen_internal.describe_holders(text[]) IS 'the process and the 64-bit XID of each that is still open, where it has them';

-- The snapshot comes after the list, so no XID in the note is above "newest".  Its
-- low bits may stand for several XIDs, of which the latest is the safe one.
CREATE OR REPLACE FUNCTION idgen_internal.is_pending(note bigint, holders text[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    xids constant bigint[] := ARRAY(SELECT xid FROM idgen_internal.describe_holders(holders) WHERE xid IS NOT NULL ORDER BY xid);
    newest constant bigint := greatest(xids[cardinality(xids)], pg_snapshot_xmax(pg_current_snapshot())::text::bigint);
BEGIN
    RETURN coalesce(xids[1] <= newest - ((newest - note) & ((1 << 22) - 1)), false);
END
$$;
COMMENT ON FUNCTION idgen_internal.is_pending(bigint, text[]) IS 'whether a value of pending_bound waits for one of these holders';

CREATE OR REPLACE FUNCTION idgen_internal.await_holders(holders text[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deadline constant timestamptz := clock_timestamp() + interval '100 ms';
BEGIN
    IF EXISTS (SELECT FROM idgen_internal.describe_holders(holders) WHERE pid = pg_backend_pid()) THEN
        RETURN holders;
    END IF;
    LOOP
        holders := ARRAY(SELECT unnest(holders) INTERSECT SELECT unnest(idgen_internal.counter_holders()));
        EXIT WHEN holders = '{}' OR clock_timestamp() >= deadline;
        PERFORM idgen_internal.sleep_ms(1);
    END LOOP;
    RETURN holders;
END
$$;
COMMENT ON FUNCTION idgen_internal.await_holders(text[]) IS 'waits briefly for these to end, unless one is the caller; returns the rest';

CREATE OR REPLACE FUNCTION idgen_internal.settle(bound bigint) RETURNS bigint
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pending bigint;
    holders text[];
    settled bigint;
BEGIN
    -- Listing the holders locks and copies the whole lock table, so do it only if IDs have been made.
    IF bound = pg_sequence_last_value('idgen_internal.settled_bound') THEN
        RETURN bound;
    END IF;

    holders := idgen_internal.counter_holders();
    IF holders <> '{}' THEN
        -- Only a list that is made after the note is read has all the note's holders.
        pending := idgen_internal.read_note('idgen_internal.pending_bound');
        settled := idgen_internal.read_note('idgen_internal.settled_bound');
        IF pending IS NOT NULL AND idgen_internal.is_pending(pending, idgen_internal.counter_holders()) THEN
            RETURN settled;
        END IF;
        holders := idgen_internal.await_holders(holders);
    END IF;

    settled := CASE WHEN holders = '{}' THEN bound ELSE greatest(settled, pending >> 22 << 22) END;
    IF settled IS NOT NULL THEN
        PERFORM idgen_internal.write_note('idgen_internal.settled_bound', settled);
    END IF;
    IF holders <> '{}' THEN
        IF current_setting('transaction_read_only')::boolean
           AND coalesce(current_setting(idgen_internal.session_note('idgen_internal.pending_bound'), true), '') = '' THEN
            RAISE WARNING 'a read-only reader can follow the horizon only within its session' USING
                DETAIL = 'Beside writers that overlap, it gets no new rows if it reconnects or rolls back for each poll.',
                HINT = 'Commit and keep the session, or poll in a read-write transaction.';
        END IF;
        PERFORM idgen_internal.write_note('idgen_internal.pending_bound', (bound >> 22 << 22) | (max(xid) & ((1 << 22) - 1)))
        FROM idgen_internal.describe_holders(holders) HAVING bool_and(xid IS NOT NULL);
    END IF;
    RETURN settled;
END
$$;
COMMENT ON FUNCTION idgen_internal.settle(bigint) IS
    'given a bound below which every ID has been made, returns the highest known to be settled, or null';

-- Rolling the block back releases the lock at once, and undoes no setval.  A new lock, here or in
-- read_note, also tells the session of new partitions, which a cached plan would otherwise miss.
CREATE OR REPLACE FUNCTION idgen_internal.raise_last_horizon(horizon bigint) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        horizon := greatest(horizon, idgen_internal.read_note('idgen_internal.last_horizon'));
        PERFORM idgen_internal.write_note('idgen_internal.last_horizon', horizon);
        RETURN horizon;
    END IF;
    BEGIN
        LOCK idgen_internal.last_horizon_lock IN SHARE UPDATE EXCLUSIVE MODE;
        horizon := setval('idgen_internal.last_horizon', greatest(horizon, idgen_internal.read_note('idgen_internal.last_horizon')));
        RAISE SQLSTATE 'ID000';
    EXCEPTION WHEN SQLSTATE 'ID000' THEN
        RETURN horizon;
    END;
END
$$;
COMMENT ON FUNCTION idgen_internal.raise_last_horizon(bigint) IS 'the greater of this horizon and the last, so that it never falls';

CREATE OR REPLACE FUNCTION idgen_internal.check_can_poll() RETURNS void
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
            DETAIL = 'The transaction''s snapshot would hide the rows that have committed since it began.',
            HINT = 'Use READ COMMITTED.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_can_poll() IS 'refuses where a horizon cannot hold for the next query';

CREATE OR REPLACE FUNCTION idgen_internal.bound_for_poll(after bigint) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bound bigint;
BEGIN
    PERFORM idgen_internal.check_can_poll();
    bound := idgen_internal.lowest_next_id();
    IF after >= bound AND after >> 22 > idgen_internal.clock_ms() THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot poll after %s, which is ahead of the new IDs', after),
            DETAIL = 'The position is from another server, or from before the clock was set back.',
            HINT = 'After idgen_accept_clock(), go on from the position that its warning gave.';
    END IF;
    RETURN idgen_internal.settle(bound);
END
$$;
COMMENT ON FUNCTION idgen_internal.bound_for_poll(bigint) IS 'the horizon for a later snapshot, or null; refuses a position that new IDs are below';

-- The result should be no row's ID, lest a caller that compares with > and < miss that row.  So it is
-- the last value of a millisecond, or else the next value of a counter that has stood still for
-- longer than is_fresh() allows, which whoever takes it throws away.
CREATE OR REPLACE FUNCTION idgen_internal.bound_for_caller() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fresh_ms CONSTANT int := 10;
    newest_ms bigint;
    age_ms bigint;
    bound bigint;
    settled bigint;
BEGIN
    PERFORM idgen_internal.check_can_poll();

    -- To include the newest IDs, wait until the counter has moved on or is stale.
    FOR attempt IN 0 .. fresh_ms + 1 LOOP
        age_ms := idgen_internal.clock_ms();
        bound := idgen_internal.lowest_next_id();
        age_ms := age_ms - (bound >> 22);
        newest_ms := coalesce(newest_ms, bound >> 22);
        EXIT WHEN bound >> 22 <> newest_ms OR age_ms NOT BETWEEN 0 AND fresh_ms;
        PERFORM idgen_internal.sleep_ms(1);
    END LOOP;

    settled := idgen_internal.settle(bound);
    IF settled IS NULL THEN
        RAISE lock_not_available USING
            MESSAGE = 'could not find the horizon',
            DETAIL = 'A transaction that has made IDs is open, and no horizon is known from before it began.',
            HINT = 'Try again. idgen_horizon_holders() lists such transactions.';
    ELSIF settled <> bound OR bound <> idgen_internal.lowest_next_id() OR age_ms <= fresh_ms OR bound & 4194303 = 0 THEN
        settled := (settled >> 22 << 22) - 1;
    END IF;
    RETURN idgen_internal.raise_last_horizon(greatest(settled, 0));
END
$$;
COMMENT ON FUNCTION idgen_internal.bound_for_caller() IS 'the result of idgen_horizon';

CREATE OR REPLACE FUNCTION idgen_internal.restart_polling() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM setval('idgen_internal.settled_bound', 0), setval('idgen_internal.pending_bound', 0),
            setval('idgen_internal.last_horizon', 0);
    RAISE WARNING 'new IDs sort before some older ones' USING
        HINT = format('Set each reader that polls by ID back to position %s, if it is past that.',
                      idgen_internal.lowest_next_id() - 1);
END
$$;
COMMENT ON FUNCTION idgen_internal.restart_polling() IS 'after the generator has gone back: forgets the bounds, and tells readers what to do';

CREATE OR REPLACE PROCEDURE @extschema@.idgen_horizon(OUT horizon bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    horizon := idgen_internal.bound_for_caller();
END
$$;

CREATE OR REPLACE FUNCTION @extschema@.idgen_horizon_holders(OUT pid int, OUT gid text, OUT since timestamptz)
RETURNS SETOF record
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT h.pid, p.gid, coalesce(a.xact_start, p.prepared)
    FROM idgen_internal.describe_holders(idgen_internal.counter_holders()) h
    LEFT JOIN pg_stat_activity a ON a.pid = h.pid
    LEFT JOIN pg_prepared_xacts p ON p.transaction = h.xid::text::xid8::xid
    ORDER BY 3;
END
$$;
