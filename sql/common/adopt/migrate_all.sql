--
-- Switching every key of an application, once all that will hold IDs is wide
--
-- Each key is switched in a transaction of its own, so the application waits for one table at most.
--

-- To switch a key is the cure for its lost default, and for its sequence that is running out.
CREATE OR REPLACE FUNCTION idgen_internal.errors_for_switch(
    findings idgen_internal.finding[],
    scope idgen_internal.scope)
RETURNS idgen_internal.finding[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT f
        FROM unnest(findings) f
        WHERE f.is_error
          AND (f.kind NOT IN ('lost default', 'running out')
               OR (f.objid, f.objsubid) NOT IN (
                   SELECT a.attrelid, a.attnum
                   FROM idgen_internal.serial_keys(scope) k
                   JOIN pg_attribute a ON (a.attrelid, a.attname) = (k.rel, k.name))))
$$;
COMMENT ON FUNCTION idgen_internal.errors_for_switch IS
    'those of some findings on which idgen_migrate_all refuses';

-- A column that was skipped or accepted is no error, but its foreign key would still get IDs.
CREATE OR REPLACE FUNCTION idgen_internal.switch_blockers(key_table regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT format('Key %s.%I needs these columns to be wide: %s.',
                  key_table, key_column, idgen_internal.listing(array_agg(c.label))),
           'Widen them with idgen_widen(), even if they were skipped or accepted, or else skip '
           'the key.'::text
    FROM idgen_internal.migration_columns(key_table, key_column) c
    WHERE c.narrow
      AND NOT c.inherited
    HAVING count(*) > 0;

    IF NOT FOUND THEN
        RETURN QUERY SELECT * FROM idgen_internal.migration_blockers(key_table, key_column);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.switch_blockers IS 'what keeps a key from being switched alone';

-- An accepted loss of the default means that the key is to keep its sequence.
CREATE OR REPLACE FUNCTION idgen_internal.keys_to_switch(scope idgen_internal.scope)
RETURNS idgen_internal.table_column[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT k
        FROM idgen_internal.serial_keys(scope) k
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (k.rel, k.name)
        WHERE (a.attrelid, a.attnum, 'lost default')
              NOT IN (SELECT f.objid, f.objsubid, f.kind FROM idgen_internal.accepted_findings() f)
        ORDER BY k.rel::text COLLATE "C", k.name)
$$;
COMMENT ON FUNCTION idgen_internal.keys_to_switch IS 'the keys that idgen_migrate_all switches';

CREATE OR REPLACE FUNCTION idgen_internal.check_switches(
    scope idgen_internal.scope,
    keys idgen_internal.table_column[],
    force boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    holders CONSTANT idgen_internal.table_column[] :=
        idgen_internal.with_partitions(idgen_internal.key_holders_in(scope));
    failures text[];
    doubts text[];
    blockers text[];
    hints text[];
    line text;
BEGIN
    SELECT array_agg(f.finding) FILTER (WHERE f.proven AND NOT force),
           array_agg(f.finding ORDER BY f.finding)
    INTO failures, doubts
    FROM idgen_internal.probe_failures(keys, holders, use_ids => true) f;

    WITH causes (blocker, hint) AS (
        SELECT b.*
        FROM unnest(keys) k
        CROSS JOIN idgen_internal.switch_blockers(k.rel, k.name) b
        UNION ALL
        SELECT unnest(failures),
               'Change what fails on an ID, or pass force => true to switch all the same.'
    )
    SELECT array_agg(c.blocker), array_agg(c.hint)
    INTO blockers, hints
    FROM causes c;
    PERFORM idgen_internal.refuse('cannot switch the keys', blockers, hints);

    FOR line IN SELECT idgen_internal.switch_warnings(keys, holders) LOOP
        RAISE WARNING '%', line;
    END LOOP;
    IF doubts IS NOT NULL THEN
        RAISE WARNING 'some code is not known to work on IDs'
            USING DETAIL = array_to_string(doubts, E'\n');
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_switches IS
    'refuses all of some keys if one cannot take IDs, and otherwise gives their warnings';

-- Refuses the call if it cannot succeed.  Otherwise it says what the call involves.
CREATE OR REPLACE FUNCTION idgen_internal.review_migrate_all(
    scope idgen_internal.scope,
    dry_run boolean,
    force boolean)
RETURNS idgen_internal.table_column[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    findings CONSTANT idgen_internal.finding[] := ARRAY(SELECT idgen_internal.findings(scope));
    errors CONSTANT idgen_internal.finding[] := idgen_internal.errors_for_switch(findings, scope);
    keys CONSTANT idgen_internal.table_column[] := idgen_internal.keys_to_switch(scope);
BEGIN
    IF cardinality(errors) > 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot switch the keys while idgen_check() has %s',
                             idgen_internal.counted(cardinality(errors), 'error')),
            DETAIL = idgen_internal.error_details(errors),
            HINT = 'Follow the remedies, or mark a false finding with idgen_accept_finding().  If '
                   'you gave idgen_widen_all() schemas or skip, give them here too.';
    END IF;

    IF cardinality(keys) > 0 THEN
        PERFORM idgen_internal.check_switches(scope, keys, force);
    END IF;
    PERFORM idgen_internal.report_warnings(findings);
    PERFORM idgen_internal.report_other_schemas(scope);

    IF cardinality(keys) = 0 THEN
        RAISE NOTICE 'no serial key is left to switch';
    ELSIF dry_run THEN
        RAISE NOTICE 'this would switch %', idgen_internal.counted(cardinality(keys), 'key')
            USING DETAIL = idgen_internal.columns_by_table(keys);
    END IF;
    RETURN keys;
END
$$;
COMMENT ON FUNCTION idgen_internal.review_migrate_all IS
    'checks and describes the work of idgen_migrate_all, and returns its keys';

-- With nothing to widen, the swap only checks under the locks that all is still wide.
CREATE OR REPLACE FUNCTION idgen_internal.switch_step(job idgen_internal.migration)
RETURNS idgen_internal.migration
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    job.widened := '{}';
    job.tables := '{}';
    job := idgen_internal.swap_and_switch(job);

    IF NOT idgen_internal.is_migrated(job.key_table, job.key_column) THEN
        PERFORM idgen_internal.raise_altered(job.key_table);
    END IF;
    job.report := NULL;
    job.is_done := true;
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.switch_step IS 'the one step that switches a wide key';

CREATE OR REPLACE FUNCTION idgen_internal.conclude_migrate_all(keys idgen_internal.table_column[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF cardinality(keys) > 0 THEN
        RAISE NOTICE 'switched % to idgen_next()', idgen_internal.counted(cardinality(keys), 'key')
            USING HINT = 'idgen_revert() takes a key back.  Run idgen_check() after each change '
                         'of the schema.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.conclude_migrate_all IS 'ends the report of idgen_migrate_all';

-- A procedure that commits can have no SET clause, so every name here is qualified.
CREATE OR REPLACE PROCEDURE @extschema@.idgen_migrate_all(
    schemas name[] DEFAULT NULL,
    add text[] DEFAULT NULL,
    skip text[] DEFAULT NULL,
    dry_run boolean DEFAULT false,
    force boolean DEFAULT false,
    lock_wait interval DEFAULT '100 ms',
    retry_for interval DEFAULT '1 hour')
LANGUAGE plpgsql
AS $$
DECLARE
    job idgen_internal.migration;
    keys idgen_internal.table_column[];
    key idgen_internal.table_column;
BEGIN
    CALL idgen_internal.check_not_null(
        'idgen_migrate_all', pg_catalog.num_nulls(dry_run, force, lock_wait, retry_for));
    job := idgen_internal.new_migration(NULL, force, NULL, NULL, lock_wait, retry_for);
    IF NOT dry_run THEN
        CALL idgen_internal.this_call_needs_autocommit();
    END IF;

    keys := idgen_internal.review_migrate_all(idgen_internal.new_scope(schemas, add, skip),
                                              dry_run, force);
    IF NOT dry_run THEN
        COMMIT AND CHAIN;
        FOREACH key IN ARRAY keys LOOP
            job.key_table := key.rel;
            job.key_column := key.name;
            CALL idgen_internal.run_steps('idgen_internal.switch_step', job, retry_for);
        END LOOP;
        PERFORM idgen_internal.conclude_migrate_all(keys);
    END IF;
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_migrate_all(
    name[], text[], text[], boolean, boolean, interval, interval) IS
    'moves every serial key to idgen_next(), once all is wide; commits key by key';
