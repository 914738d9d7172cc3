--
-- Taking locks without holding up the application
--
-- While a request for a strong lock waits, reads and writes queue behind it.  So an
-- attempt soon gives up and lets go of everything.  It then waits outside the queue
-- for the transactions that were in its way, and tries again.
--

CREATE OR REPLACE FUNCTION idgen_internal.set_lock_timeout(duration interval) RETURNS text
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
RETURN set_config('lock_timeout', greatest(1, ceil(1000 * extract(epoch FROM duration)))::text, true);
COMMENT ON FUNCTION idgen_internal.set_lock_timeout IS 'sets lock_timeout until the end of a calling function that has a SET clause for it';

CREATE OR REPLACE FUNCTION idgen_internal.check_lock_waits(lock_wait interval, retry_for interval) RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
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

-- A role may alter a table that it may not lock, as with a foreign key to another role's.
-- The statement then takes the lock itself.
CREATE OR REPLACE FUNCTION idgen_internal.lockable(tables regclass[]) RETURNS regclass[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT oid FROM pg_class
                 WHERE oid = ANY (tables) AND has_schema_privilege(relnamespace, 'USAGE')
                   AND CASE WHEN relkind IN ('r', 'p') THEN has_table_privilege(oid, 'UPDATE, DELETE, TRUNCATE')
                            WHEN relkind IN ('v', 'S') THEN pg_has_role(relowner, 'USAGE') END
                 ORDER BY relispartition, oid);
END
$$;
COMMENT ON FUNCTION idgen_internal.lockable IS 'those of these tables, views and sequences that the current role may lock, partitions last';

-- LOCK refuses a sequence, and goes on from a view to all of its tables.  Citus would take it on
-- the workers too, where it blocks the connections that this transaction opens as the table's owner.
CREATE OR REPLACE FUNCTION idgen_internal.lock_statement(rel regclass, mode text) RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((SELECT format('ALTER TABLE %s OWNER TO %s', rel, relowner::regrole) FROM pg_class WHERE oid = rel AND relkind IN ('v', 'S')),
                    format(CASE WHEN idgen_internal.is_citus_relation(rel)
                                THEN 'SET LOCAL citus.enable_ddl_propagation = off; %s; SET LOCAL citus.enable_ddl_propagation = %L'
                                ELSE '%s' END,
                           format('LOCK TABLE ONLY %s IN %s', rel, mode), current_setting('citus.enable_ddl_propagation', true)));
END
$$;
COMMENT ON FUNCTION idgen_internal.lock_statement IS 'a statement that locks a table in this mode, or else a view or a sequence against all use';

-- This lock delays no read or write, so the wait may be long.  It must be longer
-- than deadlock_timeout, after which PostgreSQL cancels an autovacuum in the way.
CREATE OR REPLACE FUNCTION idgen_internal.take_turn(tables regclass[], retry_for interval) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
DECLARE
    rel regclass;
BEGIN
    PERFORM idgen_internal.set_lock_timeout(greatest(retry_for, current_setting('deadlock_timeout')::interval + '1 second'));
    FOREACH rel IN ARRAY tables LOOP
        CONTINUE WHEN idgen_internal.lockable(ARRAY[rel]) = '{}'  -- also if the last holder dropped it
                      OR (SELECT relkind IN ('v', 'S') FROM pg_class WHERE oid = rel);
        EXECUTE idgen_internal.lock_statement(rel, 'SHARE UPDATE EXCLUSIVE MODE');
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.take_turn(regclass[], interval) IS 'waits for other maintenance of tables, and keeps it out until the commit';

CREATE OR REPLACE FUNCTION idgen_internal.lock_holders(access_exclusive regclass[], share_row_exclusive regclass[])
RETURNS TABLE (transaction text, pid int, rel regclass)
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT virtualtransaction, pid, relation::regclass FROM pg_locks
    WHERE granted AND pid IS DISTINCT FROM pg_backend_pid() AND mode <> 'SIReadLock'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND (relation = ANY (access_exclusive) OR relation = ANY (share_row_exclusive) AND mode NOT IN ('AccessShareLock', 'RowShareLock'))
$$;
COMMENT ON FUNCTION idgen_internal.lock_holders IS 'the transactions that are in the way of these locks';

CREATE OR REPLACE FUNCTION idgen_internal.wait_for_holders(access_exclusive regclass[], share_row_exclusive regclass[], deadline timestamptz)
RETURNS interval
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    started CONSTANT timestamptz := clock_timestamp();
    holders text[];
    in_the_way text;
    pids int[];
BEGIN
    LOOP
        SELECT array_agg(transaction), min(format('Table %s is in use by %s.', rel, coalesce('process ' || pid, 'a prepared transaction'))), array_agg(pid)
        INTO holders, in_the_way, pids
        FROM idgen_internal.lock_holders(access_exclusive, share_row_exclusive) WHERE holders IS NULL OR transaction = ANY (holders);
        IF clock_timestamp() >= deadline THEN
            RAISE lock_not_available USING
                MESSAGE = format('could not get the locks to change table %s', (access_exclusive || share_row_exclusive)[1]),
                DETAIL = coalesce(in_the_way, 'A table that it is linked to is in use.'),
                HINT = 'Try again when that transaction has ended.';
        END IF;
        EXIT WHEN holders IS NULL;

        -- PostgreSQL cannot see this deadlock, since we are in no queue.
        IF idgen_internal.holds_others_up() AND EXISTS (SELECT FROM unnest(pids) pid WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))) THEN
            RAISE lock_not_available USING
                MESSAGE = format('could not get the locks to change table %s', (access_exclusive || share_row_exclusive)[1]),
                DETAIL = 'A transaction that uses the table waits for a lock that this transaction took earlier.',
                HINT = 'Change each table in a transaction of its own.';
        END IF;
        PERFORM pg_sleep(least(0.05, 0.002 + extract(epoch FROM clock_timestamp() - started) / 4));
    END LOOP;
    RETURN clock_timestamp() - started;
END
$$;
COMMENT ON FUNCTION idgen_internal.wait_for_holders IS 'waits, in no queue, for those who now hold conflicting locks; returns how long it took';

-- List every table that the expression will lock, partitions included.
--
-- The first lock waits for the application's transactions to end.  That takes lock_wait
-- at most, unless they have twice been seen to need longer.  A later lock is free at once,
-- or its holder is probably queued behind the first.  So that wait is short, and the
-- next attempt starts with that table, as the application does.  If the application has
-- several orders, only luck helps, so most attempts hardly wait at all.  All waits for later
-- locks end before deadlock_timeout, so that no deadlock aborts the application.
CREATE OR REPLACE FUNCTION idgen_internal.with_locks(access_exclusive regclass[], share_row_exclusive regclass[], expression text,
    lock_wait interval DEFAULT '100 ms', retry_for interval DEFAULT '10 seconds')
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    longest_wait CONSTANT interval := 0.8 * current_setting('deadlock_timeout')::interval;
    later_wait CONSTANT interval := least(lock_wait / 4, '25 ms');
    patience float8 := 1;
    tables CONSTANT regclass[] := idgen_internal.lockable(access_exclusive || share_row_exclusive);
    deadline timestamptz;
    started timestamptz;
    drains interval[] := '{0, 0}';  -- how long the holders took to end, after the last two attempts
    usual_wait interval := '0';
    wait interval;
    rel regclass;
BEGIN
    PERFORM idgen_internal.take_turn(tables, retry_for);
    deadline := clock_timestamp() + retry_for;
    LOOP
        started := clock_timestamp();
        wait := greatest(lock_wait, usual_wait);
        BEGIN
            FOR rel IN SELECT t FROM unnest(tables) t JOIN pg_class c ON c.oid = t
                       ORDER BY t IS DISTINCT FROM rel, c.relispartition, random()
            LOOP
                PERFORM idgen_internal.set_lock_timeout(wait);
                EXECUTE idgen_internal.lock_statement(rel, concat(CASE WHEN rel = ANY (access_exclusive) THEN 'ACCESS' ELSE 'SHARE ROW' END,
                                                                  ' EXCLUSIVE MODE', CASE WHEN wait <= '0' THEN ' NOWAIT' END));
                wait := least(greatest(later_wait, usual_wait) * patience, started + longest_wait - clock_timestamp());
            END LOOP;
            rel := NULL;
            PERFORM idgen_internal.set_lock_timeout(least(greatest(later_wait, usual_wait), started + longest_wait - clock_timestamp()));
            RETURN idgen_internal.evaluate(expression);
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            wait := clock_timestamp() - started;
        END;

        drains := drains[2:] || idgen_internal.wait_for_holders(access_exclusive, share_row_exclusive, deadline);
        usual_wait := CASE WHEN greatest(drains[1], drains[2]) < longest_wait THEN least(2 * least(drains[1], drains[2]), longest_wait)
                           ELSE '0' END;
        patience := CASE WHEN random() < 0.1 OR usual_wait > lock_wait THEN 1 ELSE 0.02 END;
        PERFORM pg_sleep(extract(epoch FROM least(wait, '250 ms')) * (1 + 2 * random()));
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.with_locks IS 'evaluates an expression under these locks, which last until the commit';

CREATE OR REPLACE FUNCTION idgen_internal.holds_others_up(waited interval DEFAULT '100 ms') RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_locks
                   WHERE NOT granted AND mode <> 'ShareUpdateExclusiveLock' AND waitstart < clock_timestamp() - waited
                     AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))
$$;
COMMENT ON FUNCTION idgen_internal.holds_others_up IS 'whether a read or a write has waited that long for this transaction';

-- PostgreSQL's error for a commit inside a caller's transaction gives no cure, and cannot be caught.
-- So it is raised here, where its context shows this name.
CREATE OR REPLACE PROCEDURE idgen_internal.this_call_needs_autocommit()
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
END
$$;
COMMENT ON PROCEDURE idgen_internal.this_call_needs_autocommit IS 'begins a transaction that sees what others commit while it waits for locks';
