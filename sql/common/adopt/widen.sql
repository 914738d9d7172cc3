--
-- Widening columns, and changing no value and no default
--

-- A sequence that cycles would come round later if it were wider.  The names outlast a swap,
-- which gives an identity a new sequence.
CREATE OR REPLACE FUNCTION idgen_internal.narrow_sequences(columns idgen_internal.table_column[])
RETURNS text[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT s.seq::text
        FROM unnest(columns) c
        CROSS JOIN idgen_internal.sequences_of(c.rel, c.name) s
        JOIN pg_sequence q ON q.seqrelid = s.seq
        WHERE idgen_internal.is_narrow(q.seqtypid)
          AND NOT q.seqcycle);
END
$$;
COMMENT ON FUNCTION idgen_internal.narrow_sequences IS 'the sequences to widen with some columns';

CREATE OR REPLACE FUNCTION idgen_internal.widening_job(
    job idgen_internal.migration,
    columns idgen_internal.table_column[])
RETURNS idgen_internal.migration
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    job.key_table := columns[1].rel;
    job.widened := idgen_internal.narrow_among(idgen_internal.with_partitions(columns));
    job.sequences := idgen_internal.narrow_sequences(idgen_internal.with_partitions(columns));
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.widening_job IS
    'a job with the options of another, which widens these columns in one swap';

CREATE OR REPLACE FUNCTION idgen_internal.widening_blockers(job idgen_internal.migration)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT * FROM idgen_internal.column_blockers(job.widened);
    RETURN QUERY SELECT * FROM idgen_internal.online_blockers(job);

    RETURN QUERY
    SELECT format('Sequence %s belongs to role %s.', c.oid::regclass, c.relowner::regrole),
           'Use a role that is a member of every owner.'::text
    FROM pg_class c
    WHERE c.oid = ANY (job.sequences::regclass[])
      AND NOT pg_has_role(c.relowner, 'USAGE');

    RETURN QUERY
    SELECT format('The default or generation of column %s.%I goes through a narrow integer, and '
                  'would still fail on larger values.', c.rel, c.name),
           'Make such a cast, or the result of such a function, bigint.  To widen all the same, '
           'pass force => true.'::text
    FROM idgen_internal.columns_with_narrow_default(job.widened) c
    WHERE NOT job.force;
END
$$;
COMMENT ON FUNCTION idgen_internal.widening_blockers IS
    'what the catalogs show against a job that only widens';

-- The reads are rolled back, which lets go of their tables: a transaction can hold only so many.
CREATE OR REPLACE FUNCTION idgen_internal.try_widening(
    job idgen_internal.migration,
    dry_run boolean,
    OUT blockers text[],
    OUT hints text[])
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT array_agg(b.blocker), array_agg(b.hint)
    INTO blockers, hints
    FROM idgen_internal.trial_blockers(job, dry_run) b;
    RAISE SQLSTATE 'ID0R1';
EXCEPTION WHEN SQLSTATE 'ID0R1' THEN
    RETURN;
END
$$;
COMMENT ON FUNCTION idgen_internal.try_widening IS 'the trial_blockers of one among many jobs';

-- Refuses all of the jobs if one cannot succeed, and otherwise gives their warnings.
CREATE OR REPLACE FUNCTION idgen_internal.check_widening(
    jobs idgen_internal.migration[],
    dry_run boolean,
    message text)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET IntervalStyle = postgres
SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    widened CONSTANT idgen_internal.table_column[] :=
        ARRAY(SELECT unnest(j.widened) FROM unnest(jobs) j);
    blockers text[];
    hints text[];
    line text;
BEGIN
    PERFORM idgen_internal.refuse(message, array_agg(b.blocker), array_agg(b.hint))
    FROM unnest(jobs) job
    CROSS JOIN idgen_internal.widening_blockers(job) b;

    IF cardinality(widened) > 0 AND idgen_internal.can_rehearse() THEN
        WITH causes (blocker, hint) AS (
            SELECT f.finding,
                   'Change such code so that it takes both int and bigint: make its parameters and '
                   'results bigint, and cast the columns that it returns with ::bigint.  To widen '
                   'all the same, pass force => true.'
            FROM idgen_internal.probe_failures('{}', widened, use_ids => false) f
            WHERE f.proven
              AND NOT jobs[1].force
            UNION ALL
            SELECT unnest(t.blockers), unnest(t.hints)
            FROM unnest(jobs) job
            CROSS JOIN idgen_internal.try_widening(job, dry_run) t
        )
        SELECT array_agg(c.blocker), array_agg(c.hint)
        INTO blockers, hints
        FROM causes c;
        PERFORM idgen_internal.refuse(message, blockers, hints);
    END IF;

    FOR line IN
        SELECT idgen_internal.widening_warnings(widened)
        UNION ALL
        SELECT idgen_internal.swap_warnings(idgen_internal.tables_of(widened), widened)
    LOOP
        RAISE WARNING '%', line;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_widening IS
    'the dry run of a widening, with which a real call starts too';

CREATE OR REPLACE FUNCTION idgen_internal.swap_and_widen_sequences(job idgen_internal.migration)
RETURNS idgen_internal.migration
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    sequence text;
BEGIN
    PERFORM idgen_internal.refuse(format('could not finish widening table %s', job.key_table),
                                  array_agg(b.blocker), array_agg(b.hint))
    FROM idgen_internal.online_blockers(job) b;

    PERFORM idgen_internal.lock_for_widening(job, job.sequences::regclass[]);
    job := idgen_internal.swap_copies(job);
    IF job.task > 'swap' THEN
        FOREACH sequence IN ARRAY job.sequences LOOP
            EXECUTE format('ALTER SEQUENCE %s AS bigint', sequence::regclass);
        END LOOP;
        PERFORM idgen_internal.discard_cached_plans(job.tables[1]);
        IF cardinality(job.widened) + cardinality(job.sequences) > 0 THEN
            job.report := format('widened table %s', job.key_table);
        END IF;
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_and_widen_sequences IS
    'the step that puts the copies in place, and widens their sequences';

CREATE OR REPLACE FUNCTION idgen_internal.columns_to_widen(rel regclass, columns name[])
RETURNS idgen_internal.table_column[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    names CONSTANT name[] :=
        ARRAY(SELECT a.attname FROM pg_attribute a WHERE a.attrelid = rel AND a.attnum > 0);
    typed name;
    stored name;
    result idgen_internal.table_column[];
BEGIN
    PERFORM idgen_internal.check_table(rel);
    PERFORM idgen_internal.check_owner(rel);
    IF cardinality(columns) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the list of columns is empty';
    END IF;

    FOREACH typed IN ARRAY columns LOOP
        stored := idgen_internal.find_name(typed, names, format('column "%s"', typed));
        IF stored IS NULL THEN
            RAISE undefined_column USING
                MESSAGE = format('column "%s" of table %s does not exist', typed, rel);
        ELSIF (SELECT a.attinhcount > 0
               FROM pg_attribute a
               WHERE (a.attrelid, a.attname) = (rel, stored)) THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('cannot widen column %s.%I, which is inherited', rel, stored),
                HINT = 'Widen the topmost table that has the column.';
        END IF;
        PERFORM idgen_internal.check_integer_column(rel, stored);
        result := result || (rel, stored)::idgen_internal.table_column;
    END LOOP;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.columns_to_widen IS
    'the columns that a user has named for idgen_widen, which it checks';

CREATE OR REPLACE FUNCTION idgen_internal.review_widening(
    job idgen_internal.migration,
    dry_run boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    line text;
BEGIN
    IF cardinality(job.widened) + cardinality(job.sequences) = 0 THEN
        RAISE NOTICE 'these columns of table % are wide already', job.key_table;
        RETURN;
    END IF;
    PERFORM idgen_internal.check_widening(ARRAY[job], dry_run,
                                          format('cannot widen table %s', job.key_table));

    IF dry_run THEN
        FOR line IN
            SELECT idgen_internal.describe_migration(job.widened, '{}')
            UNION ALL
            SELECT 'under a short lock: widen sequence ' || unnest(job.sequences)
        LOOP
            RAISE NOTICE '%', line;
        END LOOP;
    END IF;
    PERFORM idgen_internal.report_space(ARRAY[job]);
END
$$;
COMMENT ON FUNCTION idgen_internal.review_widening IS 'checks and describes the job of idgen_widen';

-- A procedure that commits can have no SET clause, so every name here is qualified.
CREATE OR REPLACE PROCEDURE @extschema@.idgen_widen(
    target_table regclass,
    columns name[],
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
        'idgen_widen',
        pg_catalog.num_nulls(target_table, columns, dry_run, force, batch_rows, pause, lock_wait,
                             retry_for));
    job := idgen_internal.new_migration(NULL, force, batch_rows, pause, lock_wait, retry_for);
    IF NOT dry_run THEN
        CALL idgen_internal.this_call_needs_autocommit();
    END IF;

    job := idgen_internal.widening_job(job, idgen_internal.columns_to_widen(target_table, columns));
    PERFORM idgen_internal.review_widening(job, dry_run);

    IF NOT dry_run THEN
        COMMIT AND CHAIN;
        CALL idgen_internal.run_steps('idgen_internal.migration_step', job, retry_for);
    END IF;
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_widen(
    regclass, name[], boolean, boolean, int, interval, interval, interval) IS
    'widens columns to bigint while their table is in use; commits step by step';
