--
-- Taking locks without holding up the application
--
-- While a request for a strong lock waits, reads and writes queue behind it.  So an attempt soon
-- gives up and lets go of everything.  It then waits outside the queue for the transactions that
-- were in its way, and tries again.
--

CREATE OR REPLACE FUNCTION idgen_internal.set_lock_timeout(duration interval)
RETURNS text
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
RETURN set_config(
    'lock_timeout', greatest(1, ceil(1000 * extract(epoch FROM duration)))::text, true);
COMMENT ON FUNCTION idgen_internal.set_lock_timeout IS
    'sets lock_timeout until the end of a calling function that has a SET clause for it';

CREATE OR REPLACE FUNCTION idgen_internal.check_lock_waits(lock_wait interval, retry_for interval)
RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF lock_wait NOT BETWEEN '1 millisecond' AND '1 hour' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('lock_wait "%s" is out of range', lock_wait),
            DETAIL = 'It must be between 1 millisecond and 1 hour.';
    ELSIF retry_for NOT BETWEEN '0' AND '1 day' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('retry_for "%s" is out of range', retry_for),
            DETAIL = 'It must be between zero and 1 day.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_lock_waits IS 'checks a user''s arguments for with_locks';

-- A role may alter a table that it may not lock, as with a foreign key to another role's.  The
-- statement then takes the lock itself.
CREATE OR REPLACE FUNCTION idgen_internal.lockable(tables regclass[])
RETURNS regclass[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT c.oid::regclass
        FROM pg_class c
        WHERE c.oid = ANY (tables)
          AND has_schema_privilege(c.relnamespace, 'USAGE')
          AND CASE
                  WHEN c.relkind IN ('r', 'p') THEN
                      has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE')
                  WHEN c.relkind IN ('v', 'm', 'S') THEN
                      pg_has_role(c.relowner, 'USAGE')
              END
        ORDER BY c.relispartition, c.oid);
END
$$;
COMMENT ON FUNCTION idgen_internal.lockable IS
    'those of these tables, views and sequences that the current role may lock, partitions last';

CREATE OR REPLACE FUNCTION idgen_internal.lock_statement(rel regclass, mode text)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    lock_table CONSTANT text := format('LOCK TABLE ONLY %s IN %s', rel, mode);
    owner regrole;
BEGIN
    -- LOCK refuses a sequence or a materialized view, and goes on from a view to its tables.
    SELECT c.relowner
    INTO owner
    FROM pg_class c
    WHERE c.oid = rel
      AND c.relkind IN ('v', 'm', 'S');
    IF FOUND THEN
        RETURN format('ALTER TABLE %s OWNER TO %s', rel, owner);
    END IF;

    -- Citus would take the lock on the workers too, where it blocks the connections that this
    -- transaction opens as the table's owner.
    IF idgen_internal.is_citus_relation(rel) THEN
        RETURN format('SET LOCAL citus.enable_ddl_propagation = off; %s; '
                      'SET LOCAL citus.enable_ddl_propagation = %L',
                      lock_table, current_setting('citus.enable_ddl_propagation'));
    END IF;
    RETURN lock_table;
END
$$;
COMMENT ON FUNCTION idgen_internal.lock_statement IS
    'a statement that locks a table in this mode, or else a view or a sequence against all use';

-- This lock delays no read or write, so the wait may be long.  It must be longer than
-- deadlock_timeout, after which PostgreSQL cancels an autovacuum in the way.
CREATE OR REPLACE FUNCTION idgen_internal.take_turn(tables regclass[], retry_for interval)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '2s'
AS $$
DECLARE
    shortest_wait CONSTANT interval := current_setting('deadlock_timeout')::interval + '1 second';
    rel regclass;
BEGIN
    PERFORM idgen_internal.set_lock_timeout(greatest(retry_for, shortest_wait));
    FOREACH rel IN ARRAY tables LOOP
        -- Each is looked up in its turn, since the holder of the last may have dropped it.
        IF EXISTS (SELECT FROM pg_class c WHERE c.oid = rel AND c.relkind IN ('r', 'p'))
           AND idgen_internal.lockable(ARRAY[rel]) <> '{}'
        THEN
            EXECUTE idgen_internal.lock_statement(rel, 'SHARE UPDATE EXCLUSIVE MODE');
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.take_turn(regclass[], interval) IS
    'waits for other maintenance of tables, and keeps it out until the commit';

CREATE OR REPLACE FUNCTION idgen_internal.holds_others_up(waited interval DEFAULT '100 ms')
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (
        SELECT
        FROM pg_locks l
        WHERE NOT l.granted
          AND l.mode <> 'ShareUpdateExclusiveLock'
          AND l.waitstart < clock_timestamp() - waited
          AND pg_backend_pid() = ANY (pg_blocking_pids(l.pid)))
$$;
COMMENT ON FUNCTION idgen_internal.holds_others_up IS
    'whether a read or a write has waited that long for this transaction';

CREATE OR REPLACE FUNCTION idgen_internal.lock_holders(
    access_exclusive regclass[],
    share_row_exclusive regclass[])
RETURNS TABLE (transaction text, pid int, rel regclass)
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT l.virtualtransaction, l.pid, l.relation::regclass
    FROM pg_locks l
    JOIN pg_database d ON d.oid = l.database
    WHERE d.datname = current_database()
      AND l.granted
      AND l.pid IS DISTINCT FROM pg_backend_pid()
      AND l.mode <> 'SIReadLock'
      AND (l.relation IN (SELECT unnest(access_exclusive))
           OR l.relation IN (SELECT unnest(share_row_exclusive))
              AND l.mode NOT IN ('AccessShareLock', 'RowShareLock'))
$$;
COMMENT ON FUNCTION idgen_internal.lock_holders IS
    'the transactions that are in the way of these locks';

CREATE OR REPLACE FUNCTION idgen_internal.wait_for_holders(
    access_exclusive regclass[],
    share_row_exclusive regclass[],
    deadline timestamptz)
RETURNS interval
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    shortest_nap CONSTANT interval := interval '2 ms';
    longest_nap CONSTANT interval := interval '50 ms';
    started CONSTANT timestamptz := clock_timestamp();
    failure CONSTANT text := format('could not get the locks to change table %s',
                                    (access_exclusive || share_row_exclusive)[1]);
    holders text[];
    pids int[];
    in_the_way text;
BEGIN
    LOOP
        SELECT array_agg(h.transaction), array_agg(h.pid),
               min(format('Table %s is in use by %s.', h.rel,
                          coalesce('process ' || h.pid, 'a prepared transaction')))
        INTO holders, pids, in_the_way
        FROM idgen_internal.lock_holders(access_exclusive, share_row_exclusive) h
        WHERE holders IS NULL OR h.transaction = ANY (holders);

        IF clock_timestamp() >= deadline THEN
            RAISE lock_not_available USING
                MESSAGE = failure,
                DETAIL = coalesce(in_the_way, 'A table that it is linked to is in use.'),
                HINT = 'Try again when that transaction has ended.';
        END IF;
        EXIT WHEN holders IS NULL;

        -- PostgreSQL cannot see this deadlock, since we are in no queue.
        IF idgen_internal.holds_others_up() AND EXISTS (
            SELECT FROM unnest(pids) pid WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid)))
        THEN
            RAISE lock_not_available USING
                MESSAGE = failure,
                DETAIL = 'A transaction that uses the table waits for a lock that this '
                         'transaction took earlier.',
                HINT = 'Change each table in a transaction of its own.';
        END IF;
        PERFORM pg_sleep_for(least(longest_nap, shortest_nap + (clock_timestamp() - started) / 4));
    END LOOP;
    RETURN clock_timestamp() - started;
END
$$;
COMMENT ON FUNCTION idgen_internal.wait_for_holders IS
    'waits, in no queue, for those who now hold conflicting locks; returns how long it took';

-- List every table that the expression will lock, partitions included.
--
-- The first lock waits for the application's transactions to end.  That takes lock_wait at most,
-- unless they have twice been seen to need longer.  A later lock is free at once, or its holder
-- is probably queued behind the first.  So that wait is short, and the next attempt starts with
-- that table, as the application does.  If the application has several orders, only luck helps,
-- so most attempts hardly wait at all.  All waits for later locks end before deadlock_timeout,
-- so that no deadlock aborts the application.
CREATE OR REPLACE FUNCTION idgen_internal.with_locks(
    access_exclusive regclass[],
    share_row_exclusive regclass[],
    expression text,
    lock_wait interval DEFAULT '100 ms',
    retry_for interval DEFAULT '10 seconds')
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '100ms'
AS $$
DECLARE
    longest_wait CONSTANT interval := 0.8 * current_setting('deadlock_timeout')::interval;
    later_wait CONSTANT interval := least(lock_wait / 4, '25 ms');
    longest_rest CONSTANT interval := interval '250 ms';
    share_of_patient_attempts CONSTANT float8 := 0.1;
    hasty CONSTANT float8 := 0.02;
    tables CONSTANT regclass[] := idgen_internal.lockable(access_exclusive || share_row_exclusive);
    patience float8 := 1;
    last_drain interval := interval '0';  -- how long the last attempt's holders took to end
    drain interval;
    usual_wait interval := interval '0';
    deadline timestamptz;
    started timestamptz;
    wait interval;
    rel regclass;  -- after a failed attempt, the table that was busy
    mode text;
    result text;
BEGIN
    PERFORM idgen_internal.take_turn(tables, retry_for);
    deadline := clock_timestamp() + retry_for;
    LOOP
        started := clock_timestamp();
        wait := greatest(lock_wait, usual_wait);
        BEGIN
            FOR rel, mode IN
                SELECT c.oid,
                       CASE WHEN c.oid IN (SELECT unnest(access_exclusive))
                            THEN 'ACCESS EXCLUSIVE MODE'
                            ELSE 'SHARE ROW EXCLUSIVE MODE' END
                FROM pg_class c
                WHERE c.oid = ANY (tables)
                ORDER BY c.oid IS DISTINCT FROM rel, c.relispartition, random()
            LOOP
                PERFORM idgen_internal.set_lock_timeout(wait);
                EXECUTE idgen_internal.lock_statement(
                    rel, CASE WHEN wait > '0' THEN mode ELSE mode || ' NOWAIT' END);
                wait := least(greatest(later_wait, usual_wait) * patience,
                              started + longest_wait - clock_timestamp());
            END LOOP;
            rel := NULL;
            wait := least(greatest(later_wait, usual_wait),
                          started + longest_wait - clock_timestamp());
            PERFORM idgen_internal.set_lock_timeout(wait);
            result := idgen_internal.evaluate(expression);
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            wait := clock_timestamp() - started;
        END;

        drain := idgen_internal.wait_for_holders(access_exclusive, share_row_exclusive, deadline);
        IF greatest(drain, last_drain) < longest_wait THEN
            usual_wait := least(2 * least(drain, last_drain), longest_wait);
        ELSE
            usual_wait := '0';
        END IF;
        last_drain := drain;

        IF usual_wait > lock_wait OR random() < share_of_patient_attempts THEN
            patience := 1;
        ELSE
            patience := hasty;
        END IF;

        -- The application gets one to three times as long as it was held up.
        PERFORM pg_sleep_for(least(wait, longest_rest) * (1 + 2 * random()));
    END LOOP;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.with_locks IS
    'evaluates an expression under these locks, which last until the commit';

-- PostgreSQL's error for a commit inside a caller's transaction gives no cure, and cannot be
-- caught.  So it is raised here, where its context shows this name.
CREATE OR REPLACE PROCEDURE idgen_internal.this_call_needs_autocommit()
LANGUAGE plpgsql
AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
END
$$;
COMMENT ON PROCEDURE idgen_internal.this_call_needs_autocommit IS
    'begins a transaction that sees what others commit while it waits for locks';
