--
-- Partitioning a table while it is in use
--

DO $$
BEGIN
    IF to_regtype('idgen_internal.partitioning') IS NULL THEN
        CREATE TYPE idgen_internal.partitioning AS (
            policy idgen_internal.policy,
            key_column name,
            lock_wait interval,
            retry_for interval,
            started_at timestamptz,
            has_partitions boolean,
            failure text,  -- an error to raise once the step has committed

            -- For run_steps
            is_done boolean,
            report text,
            pause interval);
        COMMENT ON TYPE idgen_internal.partitioning IS
            'what one step of idgen_partition_table passes to the next';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION idgen_internal.parent_blockers(rel regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT * FROM idgen_internal.partitioning_blockers(rel, key_column)
    UNION ALL
    SELECT * FROM idgen_internal.swap_blockers(ARRAY[rel], '{}', idgen_internal.outgoing_keys(rel))
    UNION ALL
    SELECT format('Table %s is part of the unfinished migration of table %s.',
                  c.rel, coalesce(key_table.oid, c.rel)::regclass),
           'Finish that one, or call idgen_undo_migration() for it.'
    FROM idgen_internal.copies c
    LEFT JOIN pg_class key_table ON key_table.oid::text = c.migration AND c.is_original
    WHERE c.rel = parent_blockers.rel
$$;
COMMENT ON FUNCTION idgen_internal.parent_blockers IS
    'what the catalogs show against putting a partitioned table in the place of this one';

CREATE OR REPLACE FUNCTION idgen_internal.swap_in_empty_parent(
    job idgen_internal.partitioning,
    bound bigint)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rel CONSTANT regclass := (job.policy).parent;
    stand_in CONSTANT regclass := idgen_internal.create_table_like(
        rel, idgen_internal.working_name(rel, 'copy_trial'), '{}', with_indexes => true);
    parent regclass;
BEGIN
    PERFORM idgen_internal.lock_for_swap(idgen_internal.swap_locks(ARRAY[rel], '{}'),
                                         job.lock_wait, job.retry_for);
    parent := idgen_internal.swap_in_parent(job.policy, job.key_column, stand_in, bound);
    PERFORM idgen_internal.rehearse_views(ARRAY[parent], job.lock_wait);
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_in_empty_parent IS
    'the swap of a partitioning, for a rehearsal that rolls it back';

CREATE OR REPLACE FUNCTION idgen_internal.check_partitioning_arguments(p idgen_internal.policy)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    steps_ahead CONSTANT int := 4;
    rel CONSTANT regclass := p.parent;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = rel AND c.relkind IN ('r', 'p')) THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a table', rel);
    END IF;
    PERFORM idgen_internal.check_owner(rel);
    PERFORM idgen_internal.partition_pattern(p.step);

    IF p.step < '1 hour' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('step was read as %s, which is shorter than an hour', p.step),
            DETAIL = 'PostgreSQL reads a bare number as seconds, and "M" as minutes.',
            HINT = 'Spell out the unit, as in ''1 day''.  idgen_set_partitioning() can shorten '
                   'the step afterwards.';
    END IF;
    PERFORM idgen_internal.check_policy(p.step, coalesce(p.ahead, steps_ahead * p.step), p.retain,
                                        p.time_zone);
    PERFORM idgen_internal.check_schema(rel, idgen_internal.partition_schema(p));
END
$$;
COMMENT ON FUNCTION idgen_internal.check_partitioning_arguments IS
    'refuses a table or a policy that idgen_partition_table cannot take';

CREATE OR REPLACE FUNCTION idgen_internal.partitioning_warnings(rel regclass)
RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    for_each_row CONSTANT int := 1;  -- a bit of tgtype
BEGIN
    RETURN QUERY
    SELECT format('Trigger %I reads the name of its table, which will be that of a partition.',
                  t.tgname)
    FROM pg_trigger t
    JOIN pg_proc f ON f.oid = t.tgfoid
    WHERE t.tgrelid = rel
      AND t.tgtype & for_each_row <> 0
      AND f.oid <> 'idgen_internal.refuse_missable_row()'::regprocedure
      AND f.prosrc ~* 'tg_(table_name|relname|relid)';

    RETURN QUERY SELECT idgen_internal.swap_warnings(ARRAY[rel], '{}');
    RETURN NEXT format('Your applications must not use ONLY, ctid or RETURNING xmax on table %s '
                       'once it is partitioned.', rel);
    RETURN NEXT format('A backup with pg_dump -t must also name the partitions of table %s, or it '
                       'will have no rows.', rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_warnings IS 'what may break on a partitioned table';

CREATE OR REPLACE FUNCTION idgen_internal.describe_partitioning(
    p idgen_internal.policy,
    bound bigint)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rel CONSTANT regclass := p.parent;
BEGIN
    RETURN NEXT format('read table %s once, to check that its keys are older than %s: %s',
                       rel, idgen_internal.time_of(bound), pg_size_pretty(pg_relation_size(rel)));
    RETURN NEXT format('under a short lock: put a partitioned table in its place, with %s as the '
                       'first partition',
                       idgen_internal.free_name(rel, idgen_internal.partition_schema(p), 'old'));
    RETURN QUERY
    SELECT idgen_internal.describe_finish(
        ARRAY[rel], idgen_internal.affected_objects(ARRAY[rel], '{}', is_swap => true),
        idgen_internal.outgoing_keys(rel));
    RETURN NEXT 'create the next partitions';
    RETURN NEXT 'this copies no row, and needs disk space for the empty partitions alone';
END
$$;
COMMENT ON FUNCTION idgen_internal.describe_partitioning IS
    'the steps of a partitioning, for a dry run';

-- Without an index on the key, this reads the table.
CREATE OR REPLACE FUNCTION idgen_internal.future_key_blockers(
    rel regclass,
    key_column name,
    bound bigint)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET constraint_exclusion = off
AS $$
DECLARE
    highest bigint;
BEGIN
    IF idgen_internal.can_read_as_owner(rel) THEN
        highest := idgen_internal.as_owner(
            rel, format('SELECT max(%I) FROM %s', key_column, rel))::bigint;
    END IF;

    IF highest >= bound THEN
        blocker := format('Column %s.%I holds %s, which is an ID of the future.',
                          rel, key_column, highest);
        hint := 'Give those rows lower keys.';
        RETURN NEXT;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.future_key_blockers IS
    'the keys that would lie beyond the first partition';

-- Refuses a table that cannot be partitioned.  Otherwise it says what that involves, and returns
-- the column to partition by.
CREATE OR REPLACE FUNCTION idgen_internal.check_partitioning(
    job idgen_internal.partitioning,
    dry_run boolean)
RETURNS name
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET IntervalStyle = postgres
SET DateStyle = ISO
SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    rel CONSTANT regclass := (job.policy).parent;
    message CONSTANT text := format('cannot partition table %s', rel);
    bound bigint;
    line text;
BEGIN
    PERFORM idgen_internal.check_partitioning_arguments(job.policy);
    IF EXISTS (SELECT FROM pg_partitioned_table t WHERE t.partrelid = rel) THEN
        job.key_column := idgen_internal.partition_key(rel);
        RAISE NOTICE 'table % is partitioned already, so only its policy is set', rel;
        RETURN job.key_column;
    END IF;

    job.key_column := idgen_internal.id_column(rel, job.key_column);
    bound := idgen_internal.first_bound(job.policy, job.started_at);
    PERFORM idgen_internal.refuse(message, array_agg(b.blocker), array_agg(b.hint))
    FROM (SELECT * FROM idgen_internal.parent_blockers(rel, job.key_column)
          UNION ALL
          SELECT * FROM idgen_internal.query_blockers(rel)
          UNION ALL
          SELECT * FROM idgen_internal.future_key_blockers(rel, job.key_column, bound)) b;

    IF idgen_internal.can_rehearse() THEN
        PERFORM idgen_internal.refuse(message, array_agg(b.blocker), array_agg(b.hint))
        FROM (SELECT *
              FROM idgen_internal.orphan_blockers(ARRAY[rel], idgen_internal.outgoing_keys(rel))
              UNION ALL
              SELECT *
              FROM idgen_internal.rebuild_blockers(
                  idgen_internal.affected_objects(ARRAY[rel], '{}', is_swap => true))) b;

        job.retry_for := idgen_internal.rehearsal_patience(dry_run, job.retry_for);
        PERFORM idgen_internal.refuse(message, array_agg(b.blocker), array_agg(b.hint))
        FROM idgen_internal.rehearse(
            format('idgen_internal.swap_in_empty_parent(%L, %L)', job, bound), job.retry_for) b;
    END IF;

    FOR line IN SELECT idgen_internal.partitioning_warnings(rel) LOOP
        RAISE WARNING '%', line;
    END LOOP;
    IF dry_run THEN
        FOR line IN SELECT idgen_internal.describe_partitioning(job.policy, bound) LOOP
            RAISE NOTICE '%', line;
        END LOOP;
    END IF;
    RETURN job.key_column;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_partitioning IS
    'the dry run, with which a real call starts too';

CREATE OR REPLACE FUNCTION idgen_internal.is_usable_bound(p idgen_internal.policy, bound bigint)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF (clock_timestamp() < idgen_internal.lapse_time(bound)) IS NOT TRUE THEN
        RETURN false;
    END IF;
    RETURN bound = lower((idgen_internal.period_at(p, idgen_internal.time_of(bound))).ids);
END
$$;
COMMENT ON FUNCTION idgen_internal.is_usable_bound IS
    'whether a bound starts one of a policy''s periods, and its check has not lapsed';

-- pg_dump lists the tables before it locks them.  With --inserts it would then read ONLY the new
-- parent, which has no rows of its own.
CREATE OR REPLACE FUNCTION idgen_internal.check_no_dump()
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    dump CONSTANT int := idgen_internal.running_dump();
BEGIN
    IF dump IS NOT NULL THEN
        RAISE lock_not_available USING
            MESSAGE = 'could not partition a table while pg_dump is running',
            DETAIL = format('Process %s might dump the table without its rows.', dump),
            HINT = 'Try again when the dump has ended.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_no_dump IS 'fails as for a lock while pg_dump is running';

CREATE OR REPLACE FUNCTION idgen_internal.partition_under_lock(
    job idgen_internal.partitioning,
    bound bigint)
RETURNS idgen_internal.partitioning
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    retry_for CONSTANT interval := idgen_internal.step_retry_for(job.retry_for);
    rel CONSTANT regclass := (job.policy).parent;
    end_time CONSTANT timestamptz := idgen_internal.time_of(bound);
BEGIN
    PERFORM idgen_internal.check_no_dump();
    PERFORM idgen_internal.lock_for_swap(idgen_internal.swap_locks(ARRAY[rel], '{}'),
                                         job.lock_wait, retry_for);
    PERFORM idgen_internal.refuse(format('cannot partition table %s', rel),
                                  array_agg(b.blocker), array_agg(b.hint))
    FROM idgen_internal.parent_blockers(rel, job.key_column) b;

    IF clock_timestamp() >= idgen_internal.lapse_time(bound)
       OR idgen_internal.highest_key(rel, job.key_column) >= bound THEN
        PERFORM idgen_internal.drop_first_partition_check(rel, job.lock_wait, retry_for);
        RETURN job;
    END IF;

    job.policy.parent := idgen_internal.swap_in_parent(job.policy, job.key_column, rel, bound);
    PERFORM idgen_internal.discard_cached_plans(rel);
    PERFORM idgen_internal.check_no_dump();
    job.report := concat(
        format('table %s is partitioned, and its rows until %s are in partition %s',
               (job.policy).parent::regclass, end_time, rel),
        '; maintenance will keep that partition, and say how to remove it from '
            || (end_time + (job.policy).retain) || ' on');
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_under_lock IS
    'the step that swaps the parent in, unless the table''s check has lapsed';

CREATE OR REPLACE FUNCTION idgen_internal.finish_partitioning(job idgen_internal.partitioning)
RETURNS idgen_internal.partitioning
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    p CONSTANT idgen_internal.policy := job.policy;
    parent CONSTANT regclass := p.parent;
BEGIN
    job.report := idgen_internal.finish_swap(ARRAY(SELECT idgen_internal.partition_tree(parent)),
                                             job.lock_wait, job.retry_for);
    IF job.report IS NOT NULL THEN
        RETURN job;
    ELSIF job.has_partitions THEN
        -- Autovacuum never analyzes a parent.  PostgreSQL does this as the owner.
        EXECUTE format('ANALYZE (SKIP_LOCKED) %s', parent);
        job.is_done := true;
        RETURN job;
    END IF;

    SELECT format('created %s partitions', count(*))
    INTO job.report
    FROM idgen_internal.set_partitioning(parent, p.step, p.ahead, p.retain, p.time_zone, p.detach,
                                         to_regnamespace(quote_ident(p.partition_schema)));
    job.has_partitions := true;
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.finish_partitioning IS 'takes the next step after the swap';

CREATE OR REPLACE FUNCTION idgen_internal.partitioning_step(job idgen_internal.partitioning)
RETURNS idgen_internal.partitioning
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    retry_for CONSTANT interval := idgen_internal.step_retry_for(job.retry_for);
    rel CONSTANT regclass := (job.policy).parent;
    kind CONSTANT "char" := (SELECT c.relkind FROM pg_class c WHERE c.oid = rel);
    key_check record;
BEGIN
    IF job.failure IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = job.failure;
    ELSIF kind = 'p' THEN
        RETURN idgen_internal.finish_partitioning(job);
    END IF;

    PERFORM idgen_internal.take_turn(ARRAY[rel], retry_for);
    IF NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = rel AND NOT c.relispartition) THEN
        RAISE undefined_table USING MESSAGE = 'the table was dropped or replaced meanwhile';
    END IF;

    key_check := idgen_internal.first_partition_check(rel);
    IF NOT idgen_internal.is_usable_bound(job.policy, key_check.bound) THEN
        PERFORM idgen_internal.drop_first_partition_check(rel, job.lock_wait, retry_for);
        PERFORM idgen_internal.add_first_partition_check(
            rel, job.key_column, idgen_internal.first_bound(job.policy, job.started_at));
        job.report := format('checking the keys of table %s', rel);
        RETURN job;
    ELSIF key_check.is_valid THEN
        RETURN idgen_internal.partition_under_lock(job, key_check.bound);
    END IF;

    BEGIN
        PERFORM idgen_internal.execute_as_owner(
            rel, format('ALTER TABLE %s VALIDATE CONSTRAINT idgen_first_partition', rel));
    EXCEPTION WHEN check_violation THEN
        PERFORM idgen_internal.drop_first_partition_check(rel, job.lock_wait, retry_for);
        job.failure := format(
            'cannot partition table %s, because column %I holds IDs of the future',
            rel, job.key_column);
    END;
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_step IS
    'takes the next step in partitioning a table';

-- A procedure that commits can have no SET clause, so every name here is qualified.
CREATE OR REPLACE PROCEDURE @extschema@.idgen_partition_table(
    parent regclass,
    step interval,
    ahead interval DEFAULT NULL,
    retain interval DEFAULT NULL,
    time_zone text DEFAULT NULL,
    detach boolean DEFAULT NULL,
    partition_schema regnamespace DEFAULT NULL,
    key_column name DEFAULT NULL,
    dry_run boolean DEFAULT false,
    lock_wait interval DEFAULT '100 ms',
    retry_for interval DEFAULT '1 hour')
LANGUAGE plpgsql
AS $$
DECLARE
    p idgen_internal.policy;
    job idgen_internal.partitioning;
BEGIN
    IF parent IS NULL OR step IS NULL
       OR dry_run IS NULL OR lock_wait IS NULL OR retry_for IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'the arguments parent, step, dry_run, lock_wait and retry_for of '
                      'idgen_partition_table must not be null';
    END IF;
    PERFORM idgen_internal.check_lock_waits(lock_wait, retry_for);
    IF NOT dry_run THEN
        CALL idgen_internal.this_call_needs_autocommit();
    END IF;

    p.parent := parent;
    p.step := step;
    p.ahead := ahead;
    p.retain := retain;
    p.time_zone := coalesce(time_zone, (idgen_internal.policy_of(parent)).time_zone, 'UTC');
    p.detach := detach;
    p.partition_schema := (SELECT n.nspname
                           FROM pg_catalog.pg_namespace n
                           WHERE n.oid OPERATOR(pg_catalog.=) partition_schema);

    job.policy := p;
    job.key_column := key_column;
    job.lock_wait := lock_wait;
    job.retry_for := retry_for;
    job.started_at := pg_catalog.clock_timestamp();
    job.key_column := idgen_internal.check_partitioning(job, dry_run);

    IF NOT dry_run THEN
        COMMIT AND CHAIN;
        CALL idgen_internal.run_steps('idgen_internal.partitioning_step', job, retry_for);
    END IF;
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_partition_table(
    regclass, interval, interval, interval, text, boolean, regnamespace, name, boolean,
    interval, interval) IS
    'partitions a table by its IDs while it is in use, and sets its policy; commits step by step';
