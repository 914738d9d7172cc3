--
-- Running maintenance
--

-- A table comes after those that refer to it, whose retention may free its partitions.
CREATE OR REPLACE FUNCTION idgen_internal.tables_to_maintain(rel regclass) RETURNS regclass[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF rel IS NULL THEN
        RETURN ARRAY(
            WITH RECURSIVE foreign_keys AS (SELECT conrelid, confrelid FROM pg_constraint WHERE contype = 'f' AND conparentid = 0),
            referrers (parent, referrer) AS (
                SELECT parent, parent::oid FROM idgen_internal.policy_triggers
                WHERE pg_has_role(owner, 'USAGE') AND NOT idgen_internal.is_citus_copy(parent)
                UNION
                SELECT parent, conrelid FROM referrers JOIN foreign_keys ON confrelid = referrer
            )
            SELECT parent FROM referrers GROUP BY parent ORDER BY count(*), parent::text COLLATE "C");
    END IF;
    PERFORM idgen_internal.check_owner(rel);
    IF NOT EXISTS (SELECT FROM idgen_internal.policy_triggers WHERE parent = rel) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table %s has no partitioning policy', rel),
            HINT = 'Give it one with idgen_set_partitioning().';
    END IF;
    RETURN ARRAY(SELECT rel WHERE NOT idgen_internal.is_citus_copy(rel));
END
$$;
COMMENT ON FUNCTION idgen_internal.tables_to_maintain IS 'the one table, or else all of the current role''s that have a policy';

-- Every table gets its empty partitions before any slow work starts, which may never end.
-- A table whose last run was canceled comes last of all, lest it be the cause each time.
CREATE OR REPLACE FUNCTION idgen_internal.schedule(only_parent regclass) RETURNS TABLE (parent regclass, phase text, is_quick boolean, is_last boolean)
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT t.rel, p.phase, p.n <= 2, p.phase = 'care'
    FROM unnest(idgen_internal.tables_to_maintain(only_parent)) WITH ORDINALITY t (rel, n),
         unnest('{tidy, create, repair, validate, retire, care}'::text[]) WITH ORDINALITY p (phase, n)
    ORDER BY t.rel IN (SELECT table_id FROM idgen_internal.own_runs WHERE was_canceled), p.n, t.n
$$;
COMMENT ON FUNCTION idgen_internal.schedule IS 'the phases of each table, in the order of a run';

-- This runs as the table's owner, and is a transaction of its own: killed, it leaves nothing behind.
CREATE OR REPLACE FUNCTION idgen_internal.run_step(s idgen_internal.step, lock_wait interval, retry_for interval, trust_clock boolean)
RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parent CONSTANT regclass := s.parent;
    partition CONSTANT regclass := s.partition;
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
            PERFORM idgen_internal.remove_partition(s, lock_wait, retry_for) WHERE idgen_internal.is_detach_abandoned(partition);
        WHEN 'set fence', 'drop fence' THEN
            PERFORM idgen_internal.with_locks(ARRAY(SELECT idgen_internal.partition_tree(idgen_internal.partition_default(parent))), '{}',
                                              format('idgen_internal.set_fence(%L, %L)', s.parent, s.fence), lock_wait, retry_for)
            WHERE s.fence IS NOT NULL OR EXISTS (SELECT FROM idgen_internal.fences(parent));
        WHEN 'validate fence' THEN
            PERFORM idgen_internal.validate_fence(parent);
        WHEN 'validate' THEN
            PERFORM idgen_internal.validate_keys(parent, partition, retry_for);
        WHEN 'join keys' THEN
            PERFORM idgen_internal.join_keys(parent, partition, lock_wait, retry_for);
        WHEN 'seal' THEN
            PERFORM idgen_internal.write_seal(idgen_internal.observe(idgen_internal.policy_of(parent), trust_clock));
        WHEN 'close' THEN
            PERFORM idgen_internal.with_locks(ARRAY(SELECT rel FROM idgen_internal.closing_statements(ARRAY[partition], parent) WHERE needs_lock), '{}',
                                              format('idgen_internal.close_table(%L, %L)', s.partition, s.parent), lock_wait, retry_for);
            RAISE NOTICE 'partition % is no longer more open than table %', partition, parent;
        WHEN 'set schema' THEN
            PERFORM idgen_internal.with_locks(ARRAY[partition], '{}', format('idgen_internal.set_schema(%L)', s), lock_wait, retry_for);
        WHEN 'analyze' THEN
            PERFORM idgen_internal.check_trusted(parent);
            EXECUTE format('ANALYZE (SKIP_LOCKED) %s', parent);
    END CASE;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.run_step IS 'does one step; returns a report if it keeps a partition instead';

CREATE OR REPLACE FUNCTION idgen_internal.was_canceled(reports idgen_internal.step[], rel regclass DEFAULT NULL) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN EXISTS (SELECT FROM unnest(reports) WHERE error_code = '57014' AND (rel IS NULL OR parent = rel));
COMMENT ON FUNCTION idgen_internal.was_canceled IS 'whether the work on a table, or else on any, was canceled';

-- The owner's code may raise any error, even that of a cancel.  So each is reported, and raised at the end of the
-- run.  After a cancel, the other tables still get the partitions that need no wait.  No fence is left if it can be helped.
CREATE OR REPLACE FUNCTION idgen_internal.try_step(s idgen_internal.step, reports idgen_internal.step[],
    lock_wait interval, retry_for interval, trust_clock boolean) RETURNS idgen_internal.step[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    report idgen_internal.step;
    detail text;
    hint text;
BEGIN
    IF s.kind IN ('keep', 'fail') THEN
        report := s;
    ELSIF s.kind = 'drop fence' OR NOT EXISTS (
        SELECT FROM unnest(reports) r WHERE r.parent = s.parent AND (r.error_code = '57014' OR r.error_code = '55P03' AND r.label = s.kind)
    ) THEN
        report := idgen_internal.outcome(s, idgen_internal.as_owner(s.parent, format('idgen_internal.run_step(%L, %L, %L, %L)', s, lock_wait,
            CASE WHEN idgen_internal.was_canceled(reports) AND s.kind <> 'drop fence' THEN '0' ELSE retry_for END, trust_clock)));
    END IF;
    IF report.kind = 'keep' AND report.error_code IS NULL THEN
        RAISE WARNING '%: %', s.parent::regclass, report.note USING HINT = 'To resolve this, run: ' || report.remedy;
    END IF;
    RETURN CASE WHEN report.kind IS NULL THEN reports ELSE reports || report END;
EXCEPTION WHEN OTHERS OR assert_failure OR query_canceled THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RETURN reports || idgen_internal.failure(s, SQLSTATE, SQLERRM, detail, hint);
END
$$;
COMMENT ON FUNCTION idgen_internal.try_step IS 'runs a step as the table''s owner, unless its like has just failed; adds to the reports';

CREATE OR REPLACE FUNCTION idgen_internal.raise_failures(reports idgen_internal.step[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    failed record;
BEGIN
    SELECT string_agg(DISTINCT parent::regclass::text, ', ') AS tables, (array_agg(error_code ORDER BY error_code <> '57014', ordinality))[1] AS code,
           string_agg(format('%s: %s.', parent::regclass, note), E'\n') AS details,
           string_agg(DISTINCT CASE kind WHEN 'keep' THEN 'To resolve this, run: ' ELSE '' END || remedy, E'\n') AS hints
    INTO failed FROM unnest(reports) WITH ORDINALITY WHERE error_code IS NOT NULL;
    IF failed.tables IS NOT NULL THEN
        RAISE USING ERRCODE = failed.code, MESSAGE = format('could not finish the maintenance of %s', failed.tables),
                    DETAIL = failed.details, HINT = coalesce(failed.hints, 'The next run will go on from here.');
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.raise_failures IS 'raises one error for all those of a run, with the SQLSTATE of a cancel or else of the first';

CREATE OR REPLACE FUNCTION idgen_internal.preview(only_parent regclass, trust_clock boolean)
RETURNS TABLE (parent regclass, action text, partition text, from_time timestamptz, to_time timestamptz, note text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    SELECT rel, s.kind, coalesce(s.partition::regclass::text, idgen_internal.free_name(rel, s.schema, s.label)),
           idgen_internal.start_time(s.ids), idgen_internal.end_time(s.ids),
           s.note || coalesce(CASE s.kind WHEN 'keep' THEN '. To resolve this, run: ' ELSE '. ' END || s.remedy, '')
    FROM unnest(idgen_internal.tables_to_maintain(only_parent)) rel,
         unnest(ARRAY['tidy', CASE WHEN idgen_internal.default_bytes(rel) = 0 THEN 'create' ELSE 'repair' END, 'validate', 'retire', 'care']) phase,
         unnest(idgen_internal.plan(rel, phase, trust_clock)) s
    WHERE s.kind NOT IN ('seal', 'join keys', 'set fence', 'validate fence', 'drop fence')
$$;
COMMENT ON FUNCTION idgen_internal.preview IS 'the steps of a run that a user would notice';

CREATE OR REPLACE FUNCTION @extschema@.idgen_maintenance_plan(only_parent regclass DEFAULT NULL)
RETURNS TABLE (parent regclass, action text, partition text, from_time timestamptz, to_time timestamptz, note text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM idgen_internal.preview(only_parent, false)
$$;
COMMENT ON FUNCTION @extschema@.idgen_maintenance_plan(regclass) IS 'what idgen_maintain would do now; does none of it';

-- A procedure that commits can have no SET clause.  So every name here is qualified,
-- and the work is left to functions that have one.
CREATE OR REPLACE PROCEDURE @extschema@.idgen_maintain(parent regclass DEFAULT NULL, dry_run boolean DEFAULT false,
                                           lock_wait interval DEFAULT '100 ms', retry_for interval DEFAULT '10 seconds',
                                           trust_clock boolean DEFAULT false)
LANGUAGE plpgsql AS $$
DECLARE
    job pg_catalog.record;
    s idgen_internal.step;
    reports idgen_internal.step[] := '{}';
    is_canceled boolean := false;
BEGIN
    IF dry_run IS NULL OR lock_wait IS NULL OR retry_for IS NULL OR trust_clock IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'only the argument parent of idgen_maintain may be null';
    END IF;
    PERFORM idgen_internal.check_lock_waits(lock_wait, retry_for);
    IF dry_run THEN
        FOR job IN SELECT * FROM idgen_internal.preview(parent, trust_clock) LOOP
            RAISE NOTICE '%: %', job.parent, pg_catalog.concat_ws(': ', job.action, job.partition, job.note);
        END LOOP;
        RETURN;
    ELSIF pg_catalog.pg_is_in_recovery() THEN
        RETURN;
    END IF;

    CALL idgen_internal.this_call_needs_autocommit();
    FOR job IN SELECT * FROM idgen_internal.schedule(parent) LOOP
        CONTINUE WHEN is_canceled AND NOT job.is_quick;
        FOREACH s IN ARRAY idgen_internal.plan(job.parent, job.phase, trust_clock) LOOP
            COMMIT AND CHAIN;
            reports := idgen_internal.try_step(s, reports, lock_wait, retry_for, trust_clock);
            is_canceled := idgen_internal.was_canceled(reports);
        END LOOP;
        COMMIT AND CHAIN;
        IF job.is_last OR is_canceled AND idgen_internal.was_canceled(reports, job.parent) THEN
            PERFORM idgen_internal.record_run(job.parent, reports);
            COMMIT AND CHAIN;
        END IF;
    END LOOP;
    PERFORM idgen_internal.raise_failures(reports);
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_maintain(regclass, boolean, interval, interval, boolean) IS
    'creates and retires partitions as their tables'' policies say; commits step by step';
