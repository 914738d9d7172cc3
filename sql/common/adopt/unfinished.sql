--
-- Migrations that are under way or were interrupted: seeing them, and undoing them
--

-- A standby cannot see a copy's progress, and a crash or a restore loses it.
CREATE OR REPLACE VIEW @extschema@.idgen_migrations AS
SELECT coalesce(key_table.oid::regclass, c.rel) AS key_table,
       c.rel AS affected_table,
       CASE WHEN p.stage IS NOT NULL AND c.is_original THEN p.stage::text COLLATE "C"
            WHEN NOT pg_is_in_recovery() THEN 'interrupted' END AS stage,
       CASE WHEN p.stage = 'copying' THEN idgen_internal.percent_done(p)
            WHEN p.stage > 'recopying' THEN 100 END AS percent_copied
FROM idgen_internal.copies c
LEFT JOIN pg_class key_table ON key_table.oid::text = c.migration AND c.is_original
LEFT JOIN idgen_internal.progress_of(c.copy) p ON true
WHERE c.rel IS NOT NULL
UNION ALL
SELECT k.conrelid, k.conrelid, 'partitioning', NULL
FROM pg_constraint k
WHERE k.conname = 'idgen_first_partition'
UNION ALL
SELECT t.oid, s.original, 'refreshing', NULL
FROM idgen_internal.successor_views s
CROSS JOIN idgen_internal.relations_read_by(s.successor) below (rel)
JOIN pg_class t ON t.oid = below.rel AND t.relkind IN ('r', 'p')
UNION ALL
SELECT DISTINCT k.confrelid, k.conrelid, 'validating', NULL::int
FROM pg_constraint k
JOIN pg_description d ON (d.classoid, d.objoid) = (k.tableoid, k.oid)
WHERE k.contype = 'f'
  AND starts_with(d.description, idgen_internal.validation_mark());
COMMENT ON VIEW @extschema@.idgen_migrations IS
    'the tables on which idgen_migrate or idgen_partition_table has not finished';

-- In a restored dump, a copy no longer knows the table that its migration is for.
CREATE OR REPLACE FUNCTION idgen_internal.copies_to_undo(rel regclass)
RETURNS idgen_internal.copies[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT idgen_internal.copies_around(rel || ARRAY(
        SELECT c.rel
        FROM idgen_internal.foreign_keys_to(copies_to_undo.rel) k
        JOIN idgen_internal.copies c ON c.rel = k.conrelid
        WHERE NOT c.is_original))
$$;
COMMENT ON FUNCTION idgen_internal.copies_to_undo IS
    'the copies of a table''s unfinished migration';

-- Nothing can be taken back after the swap.  Then the way to leave nothing behind is to finish.
CREATE OR REPLACE FUNCTION idgen_internal.undo_step(job idgen_internal.migration)
RETURNS idgen_internal.migration
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rel CONSTANT regclass := job.key_table;
    retry_for CONSTANT interval := idgen_internal.step_retry_for(job.retry_for);
    copies CONSTANT idgen_internal.copies[] := idgen_internal.copies_to_undo(rel);
    tables CONSTANT regclass[] := idgen_internal.linked_by_keys(rel);
    strays CONSTANT idgen_internal.copies[] := idgen_internal.stray_copies(tables);
    taken_effect CONSTANT text :=
        format('the migration of table %s has taken effect, so it is finished and not undone', rel);
BEGIN
    PERFORM idgen_internal.check_owner(rel);
    PERFORM idgen_internal.refuse(format('cannot undo the migration of table %s', rel),
                                  array_agg(b.blocker), array_agg(b.hint))
    FROM idgen_internal.former_owner_blockers(ARRAY[rel]) b;

    IF cardinality(copies) > 0 THEN
        PERFORM idgen_internal.drop_copies(copies, job.lock_wait, retry_for);
        job.report := format('dropped the copies and the triggers of the migration of table %s',
                             rel);
    ELSIF (idgen_internal.first_partition_check(rel)).bound IS NOT NULL THEN
        PERFORM idgen_internal.drop_first_partition_check(rel, job.lock_wait, retry_for);
        job.report := format('dropped the check on the keys of table %s', rel);
    ELSIF cardinality(strays) > 0 THEN
        PERFORM idgen_internal.drop_copies(strays, job.lock_wait, retry_for);
        job.report := 'dropped the working tables of an earlier call';

        -- Only a swap takes the copy and leaves the log.
        IF job.task = 'start' AND EXISTS (SELECT FROM unnest(strays) c WHERE c.copy IS NULL) THEN
            RAISE WARNING '%', taken_effect;
        END IF;
    ELSE
        job.report := idgen_internal.finish_swap(tables, job.lock_wait, job.retry_for);
        job.is_done := job.report IS NULL;
        IF job.task = 'start' AND job.is_done THEN
            RAISE NOTICE 'table % has no unfinished migration', rel;
        ELSIF job.task = 'start' THEN
            RAISE WARNING '%', taken_effect;
        END IF;
    END IF;

    job.task := 'finish';
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.undo_step IS 'takes the next step in undoing a migration';

CREATE OR REPLACE PROCEDURE @extschema@.idgen_undo_migration(
    key_table regclass,
    lock_wait interval DEFAULT '100 ms',
    retry_for interval DEFAULT '1 hour')
LANGUAGE plpgsql
AS $$
DECLARE
    job idgen_internal.migration;
BEGIN
    CALL idgen_internal.check_not_null('idgen_undo_migration',
                                       pg_catalog.num_nulls(key_table, lock_wait, retry_for));
    job := idgen_internal.new_migration(key_table, false, NULL, NULL, lock_wait, retry_for);

    CALL idgen_internal.this_call_needs_autocommit();
    CALL idgen_internal.run_steps('idgen_internal.undo_step', job, retry_for);
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_undo_migration(regclass, interval, interval) IS
    'removes what an unfinished idgen_migrate or idgen_partition_table has made';
