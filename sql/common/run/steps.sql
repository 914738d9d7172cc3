--
-- Running long work as a series of short transactions
--
-- A job is a row of any composite type that has these three fields:
--
--   is_done  boolean   true once no step is left
--   report   text      a notice for the user, or null; it is not repeated while it stays the same
--   pause    interval  how long to rest before the next step, or null
--
-- A step function takes the job, does one transaction's work, and returns the job.  The job
-- lives in memory only.  What must outlast the call belongs in the database, where the step
-- commits it together with its work, so that a call can be killed anywhere and repeated.
--

-- A step that could not get a lock is rolled back, and taken again until the deadline.
CREATE OR REPLACE FUNCTION idgen_internal.take_step(
    step_function regproc,
    INOUT job anyelement,
    INOUT blocked_since timestamptz,
    retry_for interval)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    quiet_wait CONSTANT interval := interval '1 second';
    retry_pause CONSTANT interval := interval '50 ms';
    started CONSTANT timestamptz := clock_timestamp();
    state record := job;
    last_report CONSTANT text := state.report;
    detail text;
BEGIN
    state.report := NULL;
    state.pause := NULL;
    job := state;
    BEGIN
        EXECUTE format('SELECT * FROM %s($1)', step_function) INTO job USING job;
        state := job;
        blocked_since := NULL;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
        blocked_since := coalesce(blocked_since, started);
        IF clock_timestamp() >= blocked_since + retry_for THEN
            RAISE;
        ELSIF clock_timestamp() >= blocked_since + quiet_wait THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
            state.report := 'waiting: ' || coalesce(nullif(detail, ''), SQLERRM);
        END IF;
        state.pause := retry_pause * (1 + random());
        job := state;
    END;

    IF state.report IS NOT NULL AND state.report IS DISTINCT FROM last_report THEN
        RAISE NOTICE '%', state.report;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.take_step IS 'takes the next step of a job, and reports it';

-- A procedure that commits can have no SET clause, so every name here is qualified.
CREATE OR REPLACE PROCEDURE idgen_internal.run_steps(
    step_function regproc,
    job anyelement,
    retry_for interval)
LANGUAGE plpgsql
AS $$
DECLARE
    state pg_catalog.record := job;
    blocked_since pg_catalog.timestamptz;
    outcome pg_catalog.record;
BEGIN
    WHILE state.is_done IS NOT TRUE LOOP
        outcome := idgen_internal.take_step(step_function, job, blocked_since, retry_for);
        job := outcome.job;
        state := job;
        blocked_since := outcome.blocked_since;
        COMMIT AND CHAIN;

        IF state.pause IS NOT NULL THEN
            PERFORM pg_catalog.pg_sleep_for(state.pause);
        END IF;
    END LOOP;
END
$$;
COMMENT ON PROCEDURE idgen_internal.run_steps IS
    'takes the steps of a job, each in a transaction of its own, until none is left';
