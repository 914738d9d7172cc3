--
-- Putting the copies in the place of their tables
--

-- Writers lock a table before its working tables, so this does too.
CREATE OR REPLACE FUNCTION idgen_internal.lock_for_widening(
    job idgen_internal.migration,
    others regclass[])
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    retry_for CONSTANT interval := idgen_internal.step_retry_for(job.retry_for);
    working_tables CONSTANT regclass[] := ARRAY(
        SELECT unnest(ARRAY[c.copy, c.log, c.pending])
        FROM unnest(job.tables) rel
        CROSS JOIN idgen_internal.copy_of(rel) c
        WHERE c.copy IS NOT NULL);
BEGIN
    PERFORM idgen_internal.take_turn(working_tables, retry_for);
    PERFORM idgen_internal.lock_for_swap(
        idgen_internal.swap_locks(job.tables, job.widened) || others, job.lock_wait, retry_for);
    IF cardinality(working_tables) > 0 THEN
        EXECUTE format('LOCK TABLE %s', array_to_string(working_tables, ', '));
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.lock_for_widening IS
    'takes the locks for swap_copies, and locks some other relations with them';

-- Needs the locks.  The copies are in the order of tables_of.
CREATE OR REPLACE FUNCTION idgen_internal.put_copies_in_place(
    widened idgen_internal.table_column[],
    copies regclass[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    root regclass;
BEGIN
    FOR root IN
        SELECT c.oid
        FROM pg_class c
        WHERE c.oid = ANY (copies)
          AND NOT c.relispartition
    LOOP
        EXECUTE format('ALTER TABLE %s DROP COLUMN idgen_ctid', root);
    END LOOP;
    IF cardinality(copies) > 0 THEN
        PERFORM idgen_internal.replace_relations(idgen_internal.tables_of(widened), copies,
                                                 widened);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.put_copies_in_place IS 'replaces tables with their copies';

-- Needs the locks.  Nothing is replayed under them: if a copy lacks a write, or may, the job goes
-- back to verifying.  Otherwise its task is then to drop the logs, and its tables are new.
CREATE OR REPLACE FUNCTION idgen_internal.swap_copies(job idgen_internal.migration)
RETURNS idgen_internal.migration
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key_table CONSTANT text := job.key_table;
    is_ready boolean := idgen_internal.count_replays(job.tables) = coalesce(job.replays, 0);
    copies idgen_internal.copies[] := ARRAY[]::idgen_internal.copies[];
    c idgen_internal.copies;
    rel regclass;
BEGIN
    FOREACH rel IN ARRAY job.tables LOOP
        IF NOT idgen_internal.copy_fits(rel, job.widened) THEN
            PERFORM idgen_internal.raise_altered(job.key_table);
        END IF;
        c := idgen_internal.copy_of(rel);
        copies := copies || c;
        IF is_ready THEN
            is_ready := idgen_internal.as_owner(
                rel, format('idgen_internal.is_ready_to_swap(%L)', c))::boolean;
        END IF;
    END LOOP;

    IF is_ready IS NOT TRUE THEN
        job.task := 'verify copies';
        job.report := 'catching up with the latest writes';
        RETURN job;
    END IF;

    -- The logs can be dropped once the locks are gone.
    FOREACH c IN ARRAY copies LOOP
        EXECUTE format('DROP TRIGGER idgen_migration ON %s', c.rel);
        EXECUTE format('DROP TRIGGER IF EXISTS idgen_guard ON %s', c.copy);
    END LOOP;
    job.tables := ARRAY(SELECT each_copy.copy FROM unnest(copies) each_copy);
    PERFORM idgen_internal.put_copies_in_place(job.widened, job.tables);

    job.key_table := key_table::regclass;
    job.task := 'drop logs';
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_copies IS
    'puts the copies in the place of their tables, if each is known to equal its table';
