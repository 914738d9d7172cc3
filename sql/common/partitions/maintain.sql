--
-- Running maintenance
--
-- A run is a job for run_steps.  It goes through its tasks, each of which is one phase of one
-- table.  The plan of a task gives steps, and each step is a transaction.
--

-- A table comes after those that refer to it, whose retention may free its partitions.
CREATE OR REPLACE FUNCTION idgen_internal.tables_to_maintain(rel regclass)
RETURNS regclass[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    tables regclass[];
    others text;
BEGIN
    IF rel IS NOT NULL THEN
        PERFORM idgen_internal.check_owner(rel);
        IF NOT EXISTS (SELECT FROM idgen_internal.policy_triggers t WHERE t.parent = rel) THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('table %s has no partitioning policy', rel),
                HINT = 'Give it one with idgen_set_partitioning().';
        END IF;
        RETURN ARRAY(SELECT rel WHERE NOT idgen_internal.is_citus_copy(rel));
    END IF;

    tables := ARRAY(
        WITH RECURSIVE foreign_keys AS (
            SELECT k.conrelid, k.confrelid
            FROM pg_constraint k
            WHERE (k.contype, k.conparentid) = ('f', 0)
        ), referrers (parent, referrer) AS (
            SELECT t.parent, t.parent::oid
            FROM idgen_internal.policy_triggers t
            WHERE pg_has_role(t.owner, 'USAGE')
              AND NOT idgen_internal.is_citus_copy(t.parent)
            UNION
            SELECT r.parent, k.conrelid
            FROM referrers r
            JOIN foreign_keys k ON k.confrelid = r.referrer
        )
        SELECT r.parent
        FROM referrers r
        GROUP BY r.parent
        ORDER BY count(*), r.parent::text COLLATE "C");

    IF tables = '{}' THEN
        SELECT string_agg(DISTINCT t.owner::regrole::text, ', ')
        INTO others
        FROM idgen_internal.policy_triggers t
        WHERE NOT pg_has_role(t.owner, 'USAGE');
        IF others IS NOT NULL THEN
            RAISE WARNING 'role % owns no table that has a partitioning policy',
                quote_ident(current_user)
            USING
                DETAIL = format('The tables that have one belong to %s.', others),
                HINT = 'Run maintenance as their owner, or as a member of that role.';
        END IF;
    END IF;
    RETURN tables;
END
$$;
COMMENT ON FUNCTION idgen_internal.tables_to_maintain IS
    'the one table, or else all of the current role''s that have a policy';

-- Every table gets its empty partitions before any slow work starts, which may never end.  A
-- table whose last run was canceled comes last of all, lest it be the cause each time.
CREATE OR REPLACE FUNCTION idgen_internal.schedule(only_parent regclass)
RETURNS idgen_internal.maintenance_task[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    tables CONSTANT regclass[] := idgen_internal.tables_to_maintain(only_parent);
    canceled CONSTANT oid[] :=
        ARRAY(SELECT r.table_id FROM idgen_internal.own_runs r WHERE r.was_canceled);
BEGIN
    RETURN ARRAY(
        SELECT (t.parent, phase)::idgen_internal.maintenance_task
        FROM unnest(tables) WITH ORDINALITY t (parent, place)
        CROSS JOIN unnest(enum_range(NULL::idgen_internal.maintenance_phase)) phase
        ORDER BY t.parent = ANY (canceled), phase, t.place);
END
$$;
COMMENT ON FUNCTION idgen_internal.schedule IS 'the phases of each table, in the order of a run';

-- This runs as the table's owner, and is a transaction of its own: killed, it leaves nothing.
CREATE OR REPLACE FUNCTION idgen_internal.run_step(
    s idgen_internal.step,
    lock_wait interval,
    retry_for interval,
    trust_clock boolean)
RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent CONSTANT regclass := s.parent;
    partition CONSTANT regclass := s.partition;
    tables regclass[];
    work text;
BEGIN
    PERFORM idgen_internal.take_turn(ARRAY[parent, partition], retry_for);
    CASE s.kind
        WHEN 'create' THEN
            PERFORM idgen_internal.create_partition(s, lock_wait, retry_for);
        WHEN 'repair' THEN
            RETURN idgen_internal.repair(s, lock_wait, retry_for);
        WHEN 'drop', 'detach' THEN
            RETURN idgen_internal.retire(s, lock_wait, retry_for);
        WHEN 'finish detach' THEN
            IF idgen_internal.is_detach_abandoned(partition) THEN
                PERFORM idgen_internal.remove_partition(s, lock_wait, retry_for);
            END IF;
        WHEN 'set fence' THEN
            PERFORM idgen_internal.fence_in(s, lock_wait, retry_for);
        WHEN 'validate fence' THEN
            PERFORM idgen_internal.validate_fences(parent);
        WHEN 'drop fence' THEN
            tables := idgen_internal.fenced_tables(parent);
            work := format('idgen_internal.drop_fences(%L, NULL)', s.parent);
            PERFORM idgen_internal.with_locks(tables, '{}', work, lock_wait, retry_for);
        WHEN 'validate' THEN
            PERFORM idgen_internal.validate_keys(parent, partition, retry_for);
        WHEN 'join keys' THEN
            PERFORM idgen_internal.join_keys(parent, partition, lock_wait, retry_for);
        WHEN 'seal' THEN
            PERFORM idgen_internal.write_seal(
                idgen_internal.observe(idgen_internal.policy_of(parent), trust_clock));
        WHEN 'close' THEN
            tables := ARRAY(
                SELECT c.rel
                FROM idgen_internal.partition_closing_statements(
                    ARRAY(SELECT idgen_internal.partition_tree(partition)), parent) c
                WHERE c.needs_lock);
            work := format('idgen_internal.close_partition(%L, %L)', s.partition, s.parent);
            PERFORM idgen_internal.with_locks(tables, '{}', work, lock_wait, retry_for);
            RAISE NOTICE 'partition % is no longer more open than table %', partition, parent;
        WHEN 'set schema' THEN
            work := format('idgen_internal.set_schema(%L)', s);
            PERFORM idgen_internal.with_locks(ARRAY[partition], '{}', work, lock_wait, retry_for);
        WHEN 'analyze' THEN
            PERFORM idgen_internal.check_trusted(parent);
            EXECUTE format('ANALYZE (SKIP_LOCKED) %s', parent);
    END CASE;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.run_step IS
    'does one step; returns a report if it keeps a partition instead';

CREATE OR REPLACE FUNCTION idgen_internal.was_canceled(
    reports idgen_internal.step[],
    rel regclass DEFAULT NULL)
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN EXISTS (
        SELECT
        FROM unnest(reports) r
        WHERE r.error_code = idgen_internal.sqlstate_of('query_canceled')
          AND (rel IS NULL OR r.parent = rel));
END
$$;
COMMENT ON FUNCTION idgen_internal.was_canceled IS
    'whether the work on a table, or else on any, was canceled';

-- The owner's code may raise any error, even that of a cancel.  So each is reported, and raised
-- at the end of the run.  After a cancel, the other tables still get the partitions that need no
-- wait.  A fence is dropped whatever has happened.
CREATE OR REPLACE FUNCTION idgen_internal.try_step(
    s idgen_internal.step,
    run idgen_internal.maintenance_job)
RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    lock_not_available CONSTANT text := idgen_internal.sqlstate_of('lock_not_available');
    retry_for interval := run.retry_for;
    work text;
    detail text;
    hint text;
BEGIN
    IF s.kind IN ('keep', 'fail') THEN
        RETURN s;
    ELSIF s.kind <> 'drop fence' THEN
        IF idgen_internal.was_canceled(run.reports, s.parent) OR EXISTS (
            SELECT
            FROM unnest(run.reports) r
            WHERE (r.parent, r.label, r.error_code) = (s.parent, s.kind, lock_not_available))
        THEN
            RETURN NULL;
        ELSIF idgen_internal.was_canceled(run.reports) THEN
            retry_for := '0';
        END IF;
    END IF;

    work := format('idgen_internal.run_step(%L, %L, %L, %L)',
                   s, run.lock_wait, retry_for, run.trust_clock);
    RETURN idgen_internal.outcome(s, idgen_internal.as_owner(s.parent, work));
EXCEPTION WHEN OTHERS OR assert_failure OR query_canceled THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RETURN idgen_internal.failure(s, SQLSTATE, SQLERRM, detail, hint);
END
$$;
COMMENT ON FUNCTION idgen_internal.try_step IS
    'runs a step as the table''s owner, unless its like has just failed; returns its report';

CREATE OR REPLACE FUNCTION idgen_internal.advice(report idgen_internal.step)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN (report).kind <> 'keep' THEN (report).remedy
    WHEN starts_with((report).remedy, '-- ') THEN substr((report).remedy, length('-- ') + 1)
    ELSE 'To resolve this, run: ' || (report).remedy
END;
COMMENT ON FUNCTION idgen_internal.advice IS
    'the remedy of a report as a hint; a remedy that is no statement is an SQL comment';

CREATE OR REPLACE FUNCTION idgen_internal.raise_failures(reports idgen_internal.step[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    query_canceled CONSTANT text := idgen_internal.sqlstate_of('query_canceled');
    failures CONSTANT idgen_internal.step[] :=
        ARRAY(SELECT r FROM unnest(reports) r WHERE r.error_code IS NOT NULL);
    summary record;
BEGIN
    IF cardinality(failures) = 0 THEN
        RETURN;
    END IF;

    SELECT string_agg(DISTINCT f.parent::regclass::text, ', ') AS tables,
           string_agg(format('%s: %s.', f.parent::regclass, f.note), E'\n') AS details,
           string_agg(DISTINCT idgen_internal.advice(f), E'\n') AS hints
    INTO summary
    FROM unnest(failures) f;

    RAISE USING
        ERRCODE = CASE WHEN idgen_internal.was_canceled(failures) THEN query_canceled
                       ELSE (failures[1]).error_code END,
        MESSAGE = format('could not finish the maintenance of %s', summary.tables),
        DETAIL = summary.details,
        HINT = coalesce(summary.hints, 'The next run will go on from here.');
END
$$;
COMMENT ON FUNCTION idgen_internal.raise_failures IS
    'raises one error for all those of a run, with the SQLSTATE of a cancel or else of the first';

CREATE OR REPLACE FUNCTION idgen_internal.maintenance_step(run idgen_internal.maintenance_job)
RETURNS idgen_internal.maintenance_job
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    is_canceled CONSTANT boolean := idgen_internal.was_canceled(run.reports);
    task idgen_internal.maintenance_task;
    report idgen_internal.step;
BEGIN
    IF cardinality(run.steps) > 0 THEN
        report := idgen_internal.try_step(run.steps[1], run);
        run.steps := run.steps[2:];
        IF report.kind IS NOT NULL THEN
            run.reports := run.reports || report;
        END IF;
        IF report.kind = 'keep' AND report.error_code IS NULL THEN
            RAISE WARNING '%: %', report.parent::regclass, report.note
                USING HINT = idgen_internal.advice(report);
        END IF;
        RETURN run;
    ELSIF run.tasks_done = cardinality(run.tasks) THEN
        PERFORM idgen_internal.raise_failures(run.reports);
        run.is_done := true;
        RETURN run;
    END IF;

    -- Most tasks have nothing to do, and need no transaction of their own.
    WHILE cardinality(run.steps) = 0 AND run.tasks_done < cardinality(run.tasks) LOOP
        run.tasks_done := run.tasks_done + 1;
        task := run.tasks[run.tasks_done];
        IF task.phase = 'record' THEN
            CONTINUE WHEN is_canceled AND NOT idgen_internal.was_canceled(run.reports, task.parent);
            PERFORM idgen_internal.record_run(task.parent, run.reports);
            EXIT;
        ELSIF task.phase <= 'create' OR NOT is_canceled THEN
            run.steps := idgen_internal.plan(task.parent, task.phase, run.trust_clock);
        END IF;
    END LOOP;
    RETURN run;
END
$$;
COMMENT ON FUNCTION idgen_internal.maintenance_step IS
    'takes the next step of a run, or else plans some';

CREATE OR REPLACE FUNCTION idgen_internal.preview(only_parent regclass, trust_clock boolean)
RETURNS TABLE (
    parent regclass, action text, partition text,
    from_time timestamptz, to_time timestamptz, note text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    phases idgen_internal.maintenance_phase[];
    phase idgen_internal.maintenance_phase;
BEGIN
    FOREACH parent IN ARRAY idgen_internal.tables_to_maintain(only_parent) LOOP
        -- The plan of a repair also has the partitions that the phase before it would create.
        phases := '{tidy, repair, validate, retire, care}';
        IF idgen_internal.default_bytes(parent) = 0 THEN
            phases := array_replace(phases, 'repair', 'create');
        END IF;

        FOREACH phase IN ARRAY phases LOOP
            RETURN QUERY
            SELECT preview.parent, s.kind,
                   coalesce(s.partition::regclass::text,
                            idgen_internal.free_name(preview.parent, s.schema, s.label)),
                   idgen_internal.start_time(s.ids), idgen_internal.end_time(s.ids),
                   s.note || coalesce('. ' || idgen_internal.advice(s), '')
            FROM unnest(idgen_internal.plan(preview.parent, phase, trust_clock)) s
            WHERE s.kind NOT IN ('seal', 'join keys', 'set fence', 'validate fence', 'drop fence');
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.preview IS 'the steps of a run that a user would notice';

CREATE OR REPLACE FUNCTION @extschema@.idgen_maintenance_plan(only_parent regclass DEFAULT NULL)
RETURNS TABLE (
    parent regclass, action text, partition text,
    from_time timestamptz, to_time timestamptz, note text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM idgen_internal.preview(only_parent, false)
$$;
COMMENT ON FUNCTION @extschema@.idgen_maintenance_plan(regclass) IS
    'what idgen_maintain would do now; does none of it';

-- A procedure that commits can have no SET clause.  So every name here is qualified, and the
-- work is left to functions that have one.
CREATE OR REPLACE PROCEDURE @extschema@.idgen_maintain(
    parent regclass DEFAULT NULL,
    dry_run boolean DEFAULT false,
    lock_wait interval DEFAULT '100 ms',
    retry_for interval DEFAULT '10 seconds',
    trust_clock boolean DEFAULT false)
LANGUAGE plpgsql
AS $$
DECLARE
    line pg_catalog.record;
    run idgen_internal.maintenance_job;
BEGIN
    IF dry_run IS NULL OR lock_wait IS NULL OR retry_for IS NULL OR trust_clock IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'only the argument parent of idgen_maintain may be null';
    END IF;
    PERFORM idgen_internal.check_lock_waits(lock_wait, retry_for);

    IF dry_run THEN
        FOR line IN SELECT * FROM idgen_internal.preview(parent, trust_clock) LOOP
            RAISE NOTICE '%: %',
                line.parent, pg_catalog.concat_ws(': ', line.action, line.partition, line.note);
        END LOOP;
        RETURN;
    ELSIF pg_catalog.pg_is_in_recovery() THEN
        RETURN;
    END IF;

    CALL idgen_internal.this_call_needs_autocommit();
    run.lock_wait := lock_wait;
    run.retry_for := retry_for;
    run.trust_clock := trust_clock;
    run.tasks := idgen_internal.schedule(parent);
    run.tasks_done := 0;
    run.steps := '{}';
    run.reports := '{}';

    -- Each step retries its own locks, and one that fails must not hold up the other tables.
    CALL idgen_internal.run_steps('idgen_internal.maintenance_step', run, retry_for => '0');
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_maintain(regclass, boolean, interval, interval, boolean) IS
    'creates and retires partitions as their tables'' policies say; commits step by step';
