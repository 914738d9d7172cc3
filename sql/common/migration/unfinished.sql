--
-- Migrations that are under way or were interrupted: seeing them, and undoing them
--

CREATE OR REPLACE VIEW @extschema@.idgen_migrations AS
SELECT key_table, rel AS affected_table, stage, CASE WHEN pages > 0 THEN (100 * copied_pages / pages)::int ELSE 100 END AS percent_copied
FROM idgen_internal.shadows
UNION ALL
SELECT conrelid, conrelid, 'partitioning', NULL FROM pg_constraint WHERE conname = 'idgen_first_partition'
UNION ALL
SELECT DISTINCT confrelid, conrelid, 'validating', NULL::int
FROM pg_constraint k JOIN pg_description d ON (d.classoid, d.objoid) = (k.tableoid, k.oid)
WHERE contype = 'f' AND starts_with(description, idgen_internal.validation_mark());
COMMENT ON VIEW @extschema@.idgen_migrations IS 'the tables on which idgen_migrate or idgen_partition_table has not finished';

-- Nothing can be taken back after the swap.  Then the way to leave nothing behind is to finish the foreign keys.
CREATE OR REPLACE FUNCTION idgen_internal.undo_step(j idgen_internal.job) RETURNS idgen_internal.job
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rel CONSTANT regclass := j.rel;
BEGIN
    PERFORM idgen_internal.check_owner(rel);
    IF idgen_internal.drop_shadows(ARRAY[rel], j.lock_wait, j.retry_for) THEN
        j.report := format('dropped the copies and the triggers of the migration of table %s', rel);
    ELSIF (idgen_internal.first_partition_check(rel)).bound IS NOT NULL THEN
        PERFORM idgen_internal.set_first_partition_check(j, NULL);
        j.report := format('dropped the check on the keys of table %s', rel);
    ELSE
        j.report := idgen_internal.finish_key(idgen_internal.linked_by_keys(rel), j.lock_wait, j.retry_for);
        IF j.steps = 0 AND j.report IS NULL THEN
            RAISE NOTICE 'table % has no unfinished migration', rel;
        ELSIF j.steps = 0 THEN
            RAISE WARNING 'the migration of table % has taken effect, so it is finished and not undone', rel;
        END IF;
    END IF;
    RETURN j;
END
$$;
COMMENT ON FUNCTION idgen_internal.undo_step IS 'takes the next step in undoing a migration';

CREATE OR REPLACE PROCEDURE @extschema@.idgen_undo_migration(key_table regclass, lock_wait interval DEFAULT '100 ms', retry_for interval DEFAULT '1 hour')
LANGUAGE plpgsql AS $$
BEGIN
    IF key_table IS NULL OR lock_wait IS NULL OR retry_for IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the arguments of idgen_undo_migration must not be null';
    END IF;
    PERFORM idgen_internal.check_lock_waits(lock_wait, retry_for);
    CALL idgen_internal.this_call_needs_autocommit();
    CALL idgen_internal.run_job(key_table, NULL, 'idgen_internal.undo_step($1)', lock_wait, retry_for);
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_undo_migration(regclass, interval, interval) IS
    'removes what an unfinished idgen_migrate or idgen_partition_table has made';
