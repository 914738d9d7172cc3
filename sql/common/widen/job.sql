--
-- Widening any columns of some tables while they are in use
--
-- Each table is copied, and all the copies take their tables' places at once.  Until then, the
-- tables have only gained a trigger.  docs/swap.md has the protocol, and why it is right.
--

DO $$
BEGIN
    IF to_regtype('idgen_internal.migration') IS NOT NULL THEN
        RETURN;
    END IF;

    CREATE TYPE idgen_internal.migration_task AS ENUM (
        'start',
        'build copies',   -- each as far as its indexes
        'verify copies',  -- each until it is compared, and has no backlog
        'await snapshots',
        'await imported snapshots',
        'swap',
        'drop logs',
        'finish');        -- materialized views and foreign keys
    COMMENT ON TYPE idgen_internal.migration_task IS 'what a call is at, in its order';

    CREATE TYPE idgen_internal.migration AS (
        -- What was asked for
        key_table regclass,  -- the table that the migration is known by
        key_column name,     -- the key that gets idgen_next(), if any
        widened idgen_internal.table_column[],
        sequences text[],    -- the narrow ones, if there is no key to switch
        force boolean,
        batch_rows int,
        batch_pause interval,
        lock_wait interval,
        retry_for interval,

        -- Where the call is
        task idgen_internal.migration_task,
        tables regclass[],  -- those that the task has still to see to
        behind_since timestamptz,  -- since when it has done nothing but catch up
        catch_ups int,
        writers_turn interval,  -- the pause after the last half replay
        replays numeric,    -- of all copies, when the snapshots were noted
        snapshots text[],
        next_xid xid,

        -- For run_steps
        is_done boolean,
        report text,
        pause interval);
    COMMENT ON TYPE idgen_internal.migration IS 'what one step of a migration passes to the next';
END
$$;

CREATE OR REPLACE FUNCTION idgen_internal.raise_altered(rel regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = rel AND c.relname !~ '^idgen_old_') THEN
        RAISE undefined_table USING MESSAGE = 'the table was dropped or replaced meanwhile';
    END IF;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('could not finish the migration of table %s, because its tables were '
                         'altered meanwhile', rel),
        HINT = 'Repeat the call to start over, or call idgen_undo_migration().';
END
$$;
COMMENT ON FUNCTION idgen_internal.raise_altered IS 'stops a migration whose copies no longer fit';

-- The copies of an earlier call are used if each table has one that still fits.
CREATE OR REPLACE FUNCTION idgen_internal.start_widening(job idgen_internal.migration)
RETURNS idgen_internal.migration
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    retry_for CONSTANT interval := idgen_internal.step_retry_for(job.retry_for);
    tables CONSTANT regclass[] := idgen_internal.tables_of(job.widened);
    copies idgen_internal.copies[];
    fitting bigint;
    rel regclass;
BEGIN
    PERFORM idgen_internal.take_turn(ARRAY[job.key_table] || tables, retry_for);
    SELECT count(*)
    INTO fitting
    FROM unnest(tables) t
    WHERE idgen_internal.copy_fits(t, job.widened);

    copies := idgen_internal.copies_around(tables || job.key_table);
    IF fitting = cardinality(tables) THEN
        copies := ARRAY(SELECT c FROM unnest(copies) c WHERE c.rel <> ALL (tables));
    END IF;
    copies := copies || idgen_internal.stray_copies(tables || job.key_table);

    IF cardinality(copies) > 0 THEN
        PERFORM idgen_internal.drop_copies(copies, job.lock_wait, retry_for);
        job.report := 'dropped the working tables of an earlier call, which are of no use now';
        RETURN job;
    ELSIF fitting < cardinality(tables) THEN
        PERFORM idgen_internal.create_copies(job.widened, 'copy');
        FOREACH rel IN ARRAY tables LOOP
            PERFORM idgen_internal.as_owner(rel, format('idgen_internal.create_log(%L)', rel::oid));
        END LOOP;

        PERFORM idgen_internal.with_locks('{}', tables, 'NULL', job.lock_wait, retry_for);
        FOREACH rel IN ARRAY tables LOOP
            PERFORM idgen_internal.start_logging(rel, idgen_internal.columns_of(rel, job.widened),
                                                 job.key_table);
            PERFORM idgen_internal.as_owner(rel,
                                            format('idgen_internal.resume_progress(%L)', rel::oid));
        END LOOP;
        job.report := 'began to log the writes to ' || array_to_string(tables, ', ');
    END IF;

    job.tables := tables;
    job.task := 'build copies';
    IF cardinality(tables) = 0 THEN
        job.task := 'swap';
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.start_widening IS 'gives each table a copy and a log';

-- ENABLE TRIGGER ALL leaves a trigger that a replicating session would pass by.
CREATE OR REPLACE FUNCTION idgen_internal.restore_trigger(
    c idgen_internal.copies,
    lock_wait interval,
    retry_for interval)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF (SELECT t.tgenabled = 'A' FROM pg_trigger t WHERE t.oid = c.trigger_id) THEN
        RETURN false;
    END IF;

    PERFORM idgen_internal.with_locks('{}', ARRAY[c.rel], 'NULL', lock_wait, retry_for);
    EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER idgen_migration', c.rel);
    RETURN true;
END
$$;
COMMENT ON FUNCTION idgen_internal.restore_trigger IS
    'makes a table log every write again, if its trigger was disabled; false if it was not';

CREATE OR REPLACE FUNCTION idgen_internal.progress_report(rel regclass, p idgen_internal.progress)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN p.stage = 'copying' OR p.stage >= 'comparing' AND p.mark IS NOT NULL
            THEN format('%s %s%% of table %s',
                        CASE p.stage WHEN 'copying' THEN 'copied' ELSE 'compared' END,
                        idgen_internal.percent_done(p) / 10 * 10, rel) END;
COMMENT ON FUNCTION idgen_internal.progress_report IS 'the progress of a copy, in tenths';

-- After a half replay, the writers must have time for a whole transaction.  Nothing says how long
-- that is, so the pause doubles each time.
CREATE OR REPLACE FUNCTION idgen_internal.note_catch_up(
    job idgen_internal.migration,
    rel regclass,
    p idgen_internal.progress)
RETURNS idgen_internal.migration
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    quiet_catch_ups CONSTANT int := 2;
    least_catch_ups CONSTANT int := 20;
    shortest_turn CONSTANT interval := interval '100 ms';
    longest_turn CONSTANT interval := interval '5 minutes';
BEGIN
    job.behind_since := coalesce(job.behind_since, clock_timestamp());
    job.catch_ups := coalesce(job.catch_ups, 0) + 1;

    IF job.catch_ups > least_catch_ups AND clock_timestamp() > job.behind_since + job.retry_for THEN
        RAISE object_in_use USING
            MESSAGE = format('could not catch up with the writes to table %s', rel),
            HINT = 'Repeat the call when there are fewer writes, or with a longer retry_for.';
    ELSIF job.catch_ups > quiet_catch_ups THEN
        job.report := format('catching up with the writes to table %s', rel);
    END IF;

    IF idgen_internal.is_half_replay(p) THEN
        job.writers_turn := greatest(shortest_turn, 2 * job.writers_turn);
        job.writers_turn := least(job.writers_turn, longest_turn);
        job.pause := job.writers_turn;
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.note_catch_up IS
    'counts a replay, and gives up if the call has done nothing else for too long';

CREATE OR REPLACE FUNCTION idgen_internal.advance_next_table(job idgen_internal.migration)
RETURNS idgen_internal.migration
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    retry_for CONSTANT interval := idgen_internal.step_retry_for(job.retry_for);
    rel CONSTANT regclass := job.tables[1];
    c CONSTANT idgen_internal.copies := idgen_internal.copy_of(rel);
    is_partition CONSTANT boolean := (SELECT t.relispartition FROM pg_class t WHERE t.oid = rel);
    before idgen_internal.progress;
    after idgen_internal.progress;
BEGIN
    IF NOT idgen_internal.copy_fits(rel, job.widened) THEN
        PERFORM idgen_internal.raise_altered(job.key_table);
    ELSIF idgen_internal.restore_trigger(c, job.lock_wait, retry_for) THEN
        job.report := format('enabled the trigger on table %s again', rel);
        RETURN job;
    END IF;

    before := idgen_internal.lock_progress(c.copy);
    IF job.task = 'build copies' AND before.stage >= 'replaying' THEN
        job.tables := job.tables[2:];
        RETURN job;
    END IF;

    -- A batch that a crash loses is copied again, so its commit need not wait for the disk.  It
    -- waits for a synchronous standby, lest that fall behind and hold up the application.
    IF before.stage = 'copying' AND current_setting('synchronous_standby_names') = '' THEN
        SET LOCAL synchronous_commit = off;
    END IF;

    PERFORM idgen_internal.as_owner_without_ddl(c, format(
        'idgen_internal.advance_copy(%L, %L, %L, %L)',
        rel::oid, job.batch_rows, job.lock_wait, retry_for));
    after := idgen_internal.lock_progress(c.copy);

    IF after.steps IS NOT DISTINCT FROM before.steps THEN
        PERFORM idgen_internal.raise_altered(job.key_table);
    ELSIF after.replays > before.replays THEN
        RETURN idgen_internal.note_catch_up(job, rel, after);
    ELSIF after.stage = 'replaying' AND NOT is_partition THEN
        -- PostgreSQL does this as the owner, and goes on to the partitions.
        EXECUTE format('ANALYZE %s', c.copy);
    ELSIF after.done_pages > coalesce(before.done_pages, 0)
          OR after.mark <> coalesce(before.mark, '') THEN
        job.report := idgen_internal.progress_report(rel, after);
        job.pause := job.batch_pause;
        job.behind_since := NULL;
        job.catch_ups := 0;
    END IF;

    IF after.stage = 'ready' THEN
        job.tables := job.tables[2:];
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.advance_next_table IS
    'takes one step with the first table that the task has not finished';

CREATE OR REPLACE FUNCTION idgen_internal.count_replays(tables regclass[])
RETURNS numeric
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT coalesce(sum(p.replays), 0)
            FROM unnest(tables) rel
            CROSS JOIN idgen_internal.copy_of(rel) c
            CROSS JOIN idgen_internal.progress_of(c.copy) p);
END
$$;
COMMENT ON FUNCTION idgen_internal.count_replays IS
    'a number that grows whenever a migration writes to the finished copy of any of these tables';

CREATE OR REPLACE FUNCTION idgen_internal.widening_step(job idgen_internal.migration)
RETURNS idgen_internal.migration
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF job.task = 'start' THEN
        RETURN idgen_internal.start_widening(job);
    ELSIF job.task IN ('build copies', 'verify copies') AND cardinality(job.tables) > 0 THEN
        RETURN idgen_internal.advance_next_table(job);
    END IF;

    job.tables := idgen_internal.tables_of(job.widened);
    CASE job.task
    WHEN 'build copies' THEN
        job.task := 'verify copies';
    WHEN 'verify copies' THEN
        -- The replays are counted first, so that none of them is later than the snapshots.
        job.replays := idgen_internal.count_replays(job.tables);
        job.next_xid := pg_snapshot_xmax(pg_current_snapshot())::xid;
        job.snapshots := ARRAY(SELECT h.transaction FROM idgen_internal.snapshot_holders() h);
        job.task := 'await snapshots';
    WHEN 'await snapshots' THEN
        -- Before it ended, one of them may have passed its snapshot on.
        PERFORM idgen_internal.check_no_old_snapshot(job.key_table, job.snapshots, job.next_xid);
        job.snapshots := ARRAY(SELECT h.transaction FROM idgen_internal.snapshot_holders() h);
        job.task := 'await imported snapshots';
    WHEN 'await imported snapshots' THEN
        PERFORM idgen_internal.check_no_old_snapshot(job.key_table, job.snapshots, job.next_xid);
        job.task := 'swap';
    END CASE;
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.widening_step IS 'takes the next step before the swap';
