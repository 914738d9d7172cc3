--
-- Running work on a live table as a series of short transactions
--
-- A step finds out from the catalogs what is left to do, so a job that is killed loses nothing.
--

DO $$
BEGIN
    IF to_regtype('idgen_internal.job') IS NOT NULL THEN
        RETURN;
    END IF;

    CREATE TYPE idgen_internal.job AS (
        rel oid, key_column name, started_at timestamptz, steps bigint,
        lock_wait interval, retry_for interval,  -- for the locks of one step
        blocked_since timestamptz,

        -- What a step sets
        report text,        -- what it did; empty if that is not worth a notice, and null if nothing was left to do
        was_batch boolean,
        snapshots text[],   -- the transactions that must end before the next step
        next_xid xid,       -- the snapshots on standbys must have passed this, too
        waited_at text,     -- the stage for which it has asked so
        postponed_since timestamptz,  -- when it first had to go back and ask again
        failure text        -- an error to raise once the step has committed
    );
    COMMENT ON TYPE idgen_internal.job IS 'what one step of a migration passes to the next';
END
$$;

-- Autovacuum has no user.
CREATE OR REPLACE FUNCTION idgen_internal.snapshot_holders() RETURNS TABLE (transaction text, pid int)
LANGUAGE sql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_stat_clear_snapshot();
    SELECT virtualxid, pid FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE virtualxid = virtualtransaction AND datname = current_database() AND pid <> pg_backend_pid()
      AND backend_xmin IS NOT NULL AND usesysid IS NOT NULL
$$;
COMMENT ON FUNCTION idgen_internal.snapshot_holders IS 'the other transactions that have a snapshot of this database';

-- A standby tells of its oldest snapshot only with hot_standby_feedback, and through its slot if it has one.
CREATE OR REPLACE FUNCTION idgen_internal.wait_for_snapshots(j idgen_internal.job) RETURNS idgen_internal.job
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    holder text;
BEGIN
    SELECT array_agg(transaction), 'Process ' || min(pid) || ' has a snapshot' INTO j.snapshots, holder
    FROM idgen_internal.snapshot_holders() WHERE transaction = ANY (j.snapshots);
    holder := coalesce(holder, (SELECT 'The standby that is served by process ' || min(pid) || ' may have a snapshot'
                                FROM pg_stat_replication LEFT JOIN pg_replication_slots s ON active_pid = pid
                                WHERE age(coalesce(backend_xmin, s.xmin)) > age(j.next_xid)));
    IF holder IS NOT NULL THEN
        PERFORM pg_sleep(0.02);
        RAISE lock_not_available USING
            MESSAGE = format('could not replace table %s beside an older transaction', j.rel::regclass),
            DETAIL = holder || ' in which the new table would lack rows.',
            HINT = CASE WHEN j.snapshots IS NOT NULL THEN 'Try again when that transaction has ended.'
                        ELSE 'A long write in any database and a delayed replay look the same.  Turning off hot_standby_feedback there ends the wait.' END;
    END IF;
    j.next_xid := NULL;
    RETURN j;
END
$$;
COMMENT ON FUNCTION idgen_internal.wait_for_snapshots IS 'fails as for a lock while any of a job''s older transactions has its snapshot';

-- Flushing as it goes keeps a copy from piling up in the kernel, behind which commits would wait.
-- The other settings fix the text in which definitions are read and written again.
CREATE OR REPLACE FUNCTION idgen_internal.take_job_step(j idgen_internal.job, step text, retry_for interval) RETURNS idgen_internal.job
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET jit = off SET backend_flush_after = '512kB'
SET DateStyle = ISO SET IntervalStyle = postgres SET extra_float_digits = 3 SET standard_conforming_strings = on AS $$
DECLARE
    last_report CONSTANT text := j.report;
    detail text;
BEGIN
    IF j.failure IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = j.failure;
    ELSIF j.key_column IS NOT NULL AND NOT EXISTS (SELECT FROM pg_class WHERE oid = j.rel) THEN
        RAISE undefined_table USING MESSAGE = 'the table was dropped or replaced meanwhile';
    END IF;

    BEGIN
        j.report := '';
        j.was_batch := false;
        j.blocked_since := coalesce(j.blocked_since, clock_timestamp());
        j.retry_for := least(retry_for, '5 seconds');
        j := idgen_internal.wait_for_snapshots(j);
        EXECUTE format('SELECT * FROM %s', step) INTO j USING j;
        j.steps := j.steps + 1;
        j.blocked_since := NULL;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
        IF clock_timestamp() >= j.blocked_since + retry_for THEN
            RAISE;
        ELSIF clock_timestamp() >= j.blocked_since + '1 second' THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
            j.report := 'waiting: ' || coalesce(nullif(detail, ''), SQLERRM);
        END IF;
    END;
    IF j.report NOT IN ('', last_report) THEN
        RAISE NOTICE '%', j.report;
    END IF;
    RETURN j;
END
$$;
COMMENT ON FUNCTION idgen_internal.take_job_step IS 'evaluates a step, whose $1 is the job; one that lacks its locks is left for the next time';

-- A procedure that commits can have no SET clause, so every name here is qualified.
CREATE OR REPLACE PROCEDURE idgen_internal.run_job(rel regclass, key_column name, step text, lock_wait interval, retry_for interval, pause interval DEFAULT '0')
LANGUAGE plpgsql AS $$
DECLARE
    j idgen_internal.job;
BEGIN
    SELECT rel, key_column, pg_catalog.clock_timestamp(), 0, lock_wait, '' INTO j.rel, j.key_column, j.started_at, j.steps, j.lock_wait, j.report;
    WHILE j.report IS NOT NULL LOOP
        COMMIT AND CHAIN;
        PERFORM pg_catalog.pg_sleep_for(pause) WHERE j.was_batch;
        j := idgen_internal.take_job_step(j, step, retry_for);
    END LOOP;
END
$$;
COMMENT ON PROCEDURE idgen_internal.run_job IS 'takes steps, each in a transaction of its own, until none is left';
