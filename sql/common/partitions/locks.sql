--
-- Taking locks without holding up the application
--
-- While a request for a strong lock waits, reads and writes queue behind it.  So a
-- step gives up quickly, lets go of everything, and tries again after a pause.
--

-- The first lock waits for the application's transactions to drain, and gets twice the
-- step's timeout.  A transaction that holds one of the tables and waits for another
-- defeats one order every time, so each attempt takes the tables in another.
CREATE OR REPLACE FUNCTION idgen_internal.lock_exclusively(tables regclass[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    step_timeout CONSTANT text := current_setting('lock_timeout');
    rel regclass;
BEGIN
    PERFORM idgen_internal.set_lock_timeout(2 * step_timeout::interval);
    FOR rel IN SELECT t FROM unnest(tables) t WHERE has_table_privilege(t, 'UPDATE, DELETE, TRUNCATE') ORDER BY random() LOOP
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS EXCLUSIVE MODE', rel);
        PERFORM set_config('lock_timeout', step_timeout, true);
    END LOOP;
    PERFORM set_config('lock_timeout', step_timeout, true);
END
$$;
COMMENT ON FUNCTION idgen_internal.lock_exclusively IS 'locks tables against reads and writes, or soon gives up';

-- A step may wait for several locks in a row, so each gets half of lock_wait.
CREATE OR REPLACE FUNCTION idgen_internal.step_with_retries(parent regclass, step text, lock_wait interval DEFAULT '100 ms',
                                                            retry_for interval DEFAULT '10 seconds') RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    deadline CONSTANT timestamptz := clock_timestamp() + retry_for;
BEGIN
    PERFORM idgen_internal.set_lock_timeout(lock_wait / 2);
    LOOP
        BEGIN
            PERFORM idgen_internal.as_owner(parent, step);
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() >= deadline THEN
                RAISE lock_not_available USING
                    MESSAGE = format('could not get the locks to change table %s within %s', parent, retry_for),
                    HINT = 'Look for a long transaction on it, or on a table that a foreign key links to it, and try again.';
            END IF;
        END;
        PERFORM pg_sleep(0.25 + random() / 2);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.step_with_retries IS 'runs a step as the table''s owner, again and again until it gets its locks';
