--
-- Moving a key to idgen_next() while its table is in use
--
-- This is a widening of the key and of all that refers to it, whose swap also sets the default.
--

CREATE OR REPLACE FUNCTION idgen_internal.online_blockers(job idgen_internal.migration)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tables CONSTANT regclass[] := idgen_internal.tables_of(job.widened);
BEGIN
    RETURN QUERY SELECT * FROM idgen_internal.swap_blockers(tables, job.widened);
    RETURN QUERY SELECT * FROM idgen_internal.copy_blockers(tables, job.key_table);
    IF cardinality(tables) > 0 AND NOT job.force THEN
        RETURN QUERY SELECT * FROM idgen_internal.slot_blockers();
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.online_blockers IS
    'what the catalogs show against widening some tables while they are in use';

CREATE OR REPLACE FUNCTION idgen_internal.data_blockers(widened idgen_internal.table_column[])
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tables CONSTANT regclass[] := idgen_internal.tables_of(widened);
    rel regclass;
BEGIN
    FOREACH rel IN ARRAY tables LOOP
        RETURN QUERY
        SELECT * FROM idgen_internal.row_blockers(rel, idgen_internal.columns_of(rel, widened));
    END LOOP;

    RETURN QUERY SELECT * FROM idgen_internal.orphan_blockers(tables, '{}');
    RETURN QUERY
    SELECT *
    FROM idgen_internal.rebuild_blockers(
        idgen_internal.affected_objects(tables, widened, is_swap => true));
END
$$;
COMMENT ON FUNCTION idgen_internal.data_blockers IS
    'the rows that would fail a copy, a foreign key or a materialized view; reads the tables';

CREATE OR REPLACE FUNCTION idgen_internal.swap_empty_copies(job idgen_internal.migration)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key_table CONSTANT text := job.key_table;
    tables CONSTANT regclass[] := idgen_internal.tables_of(job.widened);
    copies CONSTANT regclass[] := idgen_internal.create_copies(job.widened, 'copy_trial');
BEGIN
    FOR i IN 1 .. cardinality(tables) LOOP
        PERFORM idgen_internal.build_indexes(tables[i], copies[i]);
    END LOOP;

    PERFORM idgen_internal.lock_for_swap(
        idgen_internal.swap_locks(tables, job.widened)
            || idgen_internal.switch_locks(job.key_table, job.key_column),
        job.lock_wait, job.retry_for);
    PERFORM idgen_internal.put_copies_in_place(job.widened, copies);
    IF job.key_column IS NOT NULL THEN
        PERFORM idgen_internal.switch_key(key_table::regclass, job.key_column);
    END IF;
    PERFORM idgen_internal.rehearse_views(copies, job.lock_wait);
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_empty_copies IS
    'the swap of a migration, for a rehearsal that rolls it back';

CREATE OR REPLACE FUNCTION idgen_internal.describe_migration(
    widened idgen_internal.table_column[],
    switch idgen_internal.change[])
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tables CONSTANT regclass[] := idgen_internal.tables_of(widened);
    objects CONSTANT idgen_internal.object[] :=
        idgen_internal.affected_objects(tables, widened, is_swap => true);
BEGIN
    RETURN QUERY
    SELECT format('copy table %s, build its indexes, and compare: %s',
                  c.oid::regclass, pg_size_pretty(pg_total_relation_size(c.oid)))
    FROM pg_class c
    WHERE c.oid = ANY (tables)
      AND c.relkind = 'r';

    RETURN QUERY
    SELECT format('under a short lock: widen column %s.%I', w.rel, w.name)
    FROM unnest(widened) w;

    RETURN QUERY
    SELECT 'under a short lock: ' || c.sql
    FROM unnest(idgen_internal.in_order(switch)) c;

    RETURN QUERY SELECT idgen_internal.describe_finish(tables, objects, '{}');
END
$$;
COMMENT ON FUNCTION idgen_internal.describe_migration IS 'the steps of a migration, for a dry run';

CREATE OR REPLACE FUNCTION idgen_internal.trial_blockers(
    job idgen_internal.migration,
    dry_run boolean)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT * FROM idgen_internal.data_blockers(job.widened);

    IF NOT FOUND THEN
        job.retry_for := idgen_internal.rehearsal_patience(dry_run, job.retry_for);
        RETURN QUERY
        SELECT *
        FROM idgen_internal.rehearse(format('idgen_internal.swap_empty_copies(%L)', job),
                                     job.retry_for);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.trial_blockers IS
    'what the rows show against a migration, or else the rehearsal of its swap';

-- Refuses the migration if it cannot succeed.  Otherwise it says what the migration involves.
CREATE OR REPLACE FUNCTION idgen_internal.check_migration(
    job idgen_internal.migration,
    dry_run boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET IntervalStyle = postgres
SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    message CONSTANT text := format('cannot migrate column %s.%I', job.key_table, job.key_column);
    blockers text[];
    hints text[];
    warnings text[];
    line text;
BEGIN
    SELECT array_agg(b.blocker), array_agg(b.hint)
    INTO blockers, hints
    FROM idgen_internal.online_blockers(job) b;

    IF blockers IS NOT NULL
       AND NOT EXISTS (SELECT FROM idgen_internal.rewrite_blockers(job.widened)) THEN
        hints[1] := concat_ws(E'\n', hints[1], 'You can also use idgen_migration_plan(), which '
                                               'locks the tables while it rewrites them.');
    END IF;
    warnings := idgen_internal.migration_review(job.key_table, job.key_column, job.force,
                                                blockers, hints);

    -- The real swap of a wide key is as quick to fail as a rehearsal.
    IF (dry_run OR cardinality(job.widened) > 0) AND idgen_internal.can_rehearse() THEN
        PERFORM idgen_internal.refuse(message, array_agg(b.blocker), array_agg(b.hint))
        FROM idgen_internal.trial_blockers(job, dry_run) b;
    END IF;

    warnings := warnings || ARRAY(
        SELECT idgen_internal.swap_warnings(idgen_internal.tables_of(job.widened), job.widened));
    FOREACH line IN ARRAY warnings LOOP
        RAISE WARNING '%', line;
    END LOOP;

    IF dry_run THEN
        FOR line IN
            SELECT idgen_internal.describe_migration(
                job.widened,
                ARRAY(SELECT idgen_internal.switch_changes(job.key_table, job.key_column)))
        LOOP
            RAISE NOTICE '%', line;
        END LOOP;
    END IF;

    PERFORM idgen_internal.report_space(ARRAY[job]);
END
$$;
COMMENT ON FUNCTION idgen_internal.check_migration IS
    'the dry run, with which a real call starts too';

CREATE OR REPLACE FUNCTION idgen_internal.swap_and_switch(job idgen_internal.migration)
RETURNS idgen_internal.migration
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.refuse(
        format('could not finish the migration of table %s', job.key_table),
        array_agg(b.blocker), array_agg(b.hint))
    FROM idgen_internal.online_blockers(job) b;

    PERFORM idgen_internal.lock_for_widening(
        job, idgen_internal.switch_locks(job.key_table, job.key_column));
    IF idgen_internal.narrow_columns(job.key_table, job.key_column) <> job.widened THEN
        PERFORM idgen_internal.raise_altered(job.key_table);
    END IF;

    job := idgen_internal.swap_copies(job);
    IF job.task > 'swap' THEN
        PERFORM idgen_internal.switch_key(job.key_table, job.key_column);
        PERFORM idgen_internal.discard_cached_plans(job.tables[1]);
        job.report := format('column %s.%I now takes its values from idgen_next()',
                             job.key_table, job.key_column);
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_and_switch IS
    'the step that puts the copies in place, and gives the key its default';

-- Planning a query on the catalogs costs more than running it, so each is planned once.
CREATE OR REPLACE FUNCTION idgen_internal.migration_step(job idgen_internal.migration)
RETURNS idgen_internal.migration
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = job.key_table) THEN
        PERFORM idgen_internal.raise_altered(job.key_table);
    END IF;

    CASE job.task
    WHEN 'swap' THEN
        IF job.key_column IS NULL THEN
            job := idgen_internal.swap_and_widen_sequences(job);
        ELSIF NOT idgen_internal.is_migrated(job.key_table, job.key_column) THEN
            job := idgen_internal.swap_and_switch(job);
        ELSIF cardinality(job.widened) > 0 THEN
            PERFORM idgen_internal.raise_altered(job.key_table);
        ELSE
            job.task := 'drop logs';
        END IF;
    WHEN 'drop logs' THEN
        job.tables := job.tables || idgen_internal.linked_by_keys(job.key_table);
        PERFORM idgen_internal.drop_copies(idgen_internal.stray_copies(job.tables), job.lock_wait,
                                           idgen_internal.step_retry_for(job.retry_for));
        job.task := 'finish';
    WHEN 'finish' THEN
        job.report := idgen_internal.finish_swap(job.tables, job.lock_wait, job.retry_for);
        job.is_done := job.report IS NULL;
    ELSE
        job := idgen_internal.widening_step(job);
    END CASE;
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_step IS
    'takes the next step of idgen_migrate or idgen_widen';

CREATE OR REPLACE FUNCTION idgen_internal.new_migration(
    key_table regclass,
    force boolean,
    batch_rows int,
    pause interval,
    lock_wait interval,
    retry_for interval)
RETURNS idgen_internal.migration
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    max_batch_rows CONSTANT int := 10000000;
    job idgen_internal.migration;
BEGIN
    IF batch_rows NOT BETWEEN 1 AND max_batch_rows THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('batch_rows %s is out of range', batch_rows),
            DETAIL = 'It must be between 1 and 10 million.';
    ELSIF pause NOT BETWEEN '0' AND '1 minute' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('pause "%s" is out of range', pause),
            DETAIL = 'It must be between zero and 1 minute.';
    END IF;
    PERFORM idgen_internal.check_lock_waits(lock_wait, retry_for);

    job.key_table := key_table;
    job.force := force;
    job.batch_rows := batch_rows;
    job.batch_pause := pause;
    job.lock_wait := lock_wait;
    job.retry_for := retry_for;
    job.task := 'start';
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.new_migration IS
    'a job from a user''s arguments, which it checks';

-- A procedure that commits can have no SET clause, so every name here is qualified.
CREATE OR REPLACE PROCEDURE @extschema@.idgen_migrate(
    key_table regclass,
    key_column name,
    dry_run boolean DEFAULT false,
    force boolean DEFAULT false,
    batch_rows int DEFAULT 50000,
    pause interval DEFAULT '0',
    lock_wait interval DEFAULT '100 ms',
    retry_for interval DEFAULT '1 hour')
LANGUAGE plpgsql
AS $$
DECLARE
    job idgen_internal.migration;
BEGIN
    CALL idgen_internal.check_not_null(
        'idgen_migrate',
        pg_catalog.num_nulls(dry_run, force, batch_rows, pause, lock_wait, retry_for));
    job := idgen_internal.new_migration(key_table, force, batch_rows, pause, lock_wait, retry_for);
    IF NOT dry_run THEN
        CALL idgen_internal.this_call_needs_autocommit();
    END IF;

    CALL idgen_internal.migration_check_arguments(key_table, key_column);
    PERFORM idgen_internal.check_owner(key_table);
    job.key_column := key_column;
    job.widened := idgen_internal.narrow_columns(key_table, key_column);

    IF idgen_internal.is_migrated(key_table, key_column) THEN
        RAISE NOTICE 'column %.% already takes its values from idgen_next()',
                     idgen_internal.qualified_name(key_table), pg_catalog.quote_ident(key_column);
    ELSE
        PERFORM idgen_internal.check_migration(job, dry_run);
    END IF;

    IF NOT dry_run THEN
        COMMIT AND CHAIN;
        CALL idgen_internal.run_steps('idgen_internal.migration_step', job, retry_for);
    END IF;
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_migrate(
    regclass, name, boolean, boolean, int, interval, interval, interval) IS
    'moves a key to idgen_next(), and widens it while its table is in use; commits step by step';
