--
-- Widening all that will hold IDs
--
-- A bigint may refer to an int and the reverse, so each table can be widened alone, with all its
-- columns at once.  Tables that a view reads together are widened together: the view may need
-- their types to agree, and a materialized one is then rebuilt only once.  A few small tables also
-- share a swap, since each swap makes every session plan its queries anew.
--

CREATE OR REPLACE FUNCTION idgen_internal.joined_by_views(rel regclass, tables regclass[])
RETURNS regclass[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached (rel) AS (
            SELECT joined_by_views.rel::oid
            UNION
            SELECT next.oid
            FROM reached r
            CROSS JOIN idgen_internal.view_neighbors(r.rel) neighbor
            JOIN pg_class next ON next.oid = neighbor
            WHERE next.relkind IN ('v', 'm') OR next.oid = ANY (tables)
        )
        SELECT r.rel::regclass
        FROM reached r
        WHERE r.rel = ANY (tables));
END
$$;
COMMENT ON FUNCTION idgen_internal.joined_by_views IS
    'one of some tables, and the others that its views lead to';

CREATE OR REPLACE FUNCTION idgen_internal.view_neighbors(rel regclass)
RETURNS SETOF regclass
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN QUERY
    SELECT w.ev_class::regclass
    FROM idgen_internal.partition_tree(rel) member
    JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, member)
    JOIN pg_rewrite w ON (w.tableoid, w.oid) = (d.classid, d.objid)
    WHERE w.rulename = '_RETURN'
    UNION
    SELECT coalesce(pg_partition_root(named), named)
    FROM idgen_internal.relations_named_in(rel) named;
END
$$;
COMMENT ON FUNCTION idgen_internal.view_neighbors IS
    'the views that name a relation, and the relations that it names if it is a view';

-- Other extensions' tables are left alone, even if they refer to a key.
CREATE OR REPLACE FUNCTION idgen_internal.columns_for_widening(scope idgen_internal.scope)
RETURNS idgen_internal.table_column[]
LANGUAGE sql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT h
        FROM unnest(idgen_internal.key_holders_in(scope)) h
        JOIN idgen_internal.user_columns() c USING (rel, name)
        WHERE CASE WHEN c.is_narrow THEN NOT c.is_accepted OR h = ANY (scope.added)
                   ELSE c.is_serial AND idgen_internal.narrow_sequences(ARRAY[h]) <> '{}' END
        ORDER BY h.rel::text COLLATE "C", h.name)
$$;
COMMENT ON FUNCTION idgen_internal.columns_for_widening IS
    'the holders of keys that are narrow, or whose sequences are';

CREATE OR REPLACE FUNCTION idgen_internal.tables_to_resume(tables regclass[])
RETURNS regclass[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (
        SELECT array_agg(c.rel ORDER BY c.rel::oid::text <> c.migration)
        FROM idgen_internal.copies c
        WHERE c.rel = ANY (tables)
          AND c.migration = ANY (tables::oid[]::text[])
        GROUP BY c.migration
        LIMIT 1);
END
$$;
COMMENT ON FUNCTION idgen_internal.tables_to_resume IS
    'those of some tables that an unfinished call was copying, its key table first; or null';

-- The tables are in the order in which to take them.
CREATE OR REPLACE FUNCTION idgen_internal.tables_for_next_swap(tables regclass[])
RETURNS regclass[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    most_tables CONSTANT int := 5;
    most_bytes CONSTANT bigint := pg_size_bytes('8 MB');
    chosen regclass[] := idgen_internal.joined_by_views(tables[1], tables);
    larger regclass[];
    rel regclass;
BEGIN
    FOREACH rel IN ARRAY tables LOOP
        CONTINUE WHEN rel = ANY (chosen);
        larger := chosen || idgen_internal.joined_by_views(rel, tables);

        EXIT WHEN (SELECT count(*) > most_tables OR sum(pg_table_size(member)) > most_bytes
                   FROM unnest(larger) root
                   CROSS JOIN idgen_internal.partition_tree(root) member);
        chosen := larger;
    END LOOP;
    RETURN chosen;
END
$$;
COMMENT ON FUNCTION idgen_internal.tables_for_next_swap IS
    'the first of some tables, with those that must or may share its swap';

CREATE OR REPLACE FUNCTION idgen_internal.widening_jobs(
    options idgen_internal.migration,
    columns idgen_internal.table_column[])
RETURNS idgen_internal.migration[]
LANGUAGE plpgsql VOLATILE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    jobs idgen_internal.migration[] := ARRAY[]::idgen_internal.migration[];
    tables regclass[];
    together regclass[];
    own_columns idgen_internal.table_column[];
BEGIN
    WHILE cardinality(columns) > 0 LOOP
        tables := ARRAY(SELECT c.rel FROM unnest(columns) c);
        together := coalesce(idgen_internal.tables_to_resume(tables),
                             idgen_internal.tables_for_next_swap(tables));
        SELECT array_agg((c.rel, c.name)::idgen_internal.table_column
                         ORDER BY array_position(together, c.rel))
                   FILTER (WHERE c.rel = ANY (together)),
               array_agg((c.rel, c.name)::idgen_internal.table_column ORDER BY c.ordinality)
                   FILTER (WHERE c.rel <> ALL (together))
        INTO own_columns, columns
        FROM unnest(columns) WITH ORDINALITY c;
        jobs := jobs || idgen_internal.widening_job(options, own_columns);
    END LOOP;
    RETURN jobs;
END
$$;
COMMENT ON FUNCTION idgen_internal.widening_jobs IS 'a job for each swap that some columns need';

-- An earlier call may have ended after a swap, and before the work that follows it.
CREATE OR REPLACE FUNCTION idgen_internal.finishing_job(
    job idgen_internal.migration,
    scope idgen_internal.scope)
RETURNS idgen_internal.migration
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    job.tables := ARRAY(
        SELECT DISTINCT idgen_internal.partition_tree(h.rel)
        FROM unnest(idgen_internal.key_holders_in(scope)) h);
    job.key_table := job.tables[1];
    job.task := 'drop logs';
    job.is_done := job.key_table IS NULL;
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.finishing_job IS
    'a job that finishes all that was swapped in a scope';

CREATE OR REPLACE FUNCTION idgen_internal.quiet_migration_step(job idgen_internal.migration)
RETURNS idgen_internal.migration
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET client_min_messages = warning
AS $$
BEGIN
    job := idgen_internal.migration_step(job);
    job.report := NULL;
    RETURN job;
END
$$;
COMMENT ON FUNCTION idgen_internal.quiet_migration_step IS
    'takes the next step of one among many jobs; the view idgen_migrations has their progress';

CREATE OR REPLACE FUNCTION idgen_internal.report_remaining_integers(scope idgen_internal.scope)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    remaining CONSTANT idgen_internal.table_column[] := ARRAY(
        SELECT (c.rel, c.name)::idgen_internal.table_column
        FROM idgen_internal.user_columns() c
        WHERE c.is_narrow
          AND NOT c.has_foreign_key
          AND NOT c.is_accepted
          AND c.rel IN (SELECT unnest(scope.tables))
        EXCEPT
        SELECT h
        FROM unnest(idgen_internal.key_holders_in(scope) || scope.skipped) h);
BEGIN
    IF cardinality(remaining) > 0 THEN
        RAISE NOTICE USING
            MESSAGE = 'these integer columns stay narrow, since they are not named like references',
            DETAIL = idgen_internal.columns_by_table(remaining),
            HINT = 'If one holds keys, repeat the call with add => ''{table.column}''.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.report_remaining_integers IS
    'lists the narrow columns that nothing shows to hold a key';

-- Refuses the call if it cannot succeed.  Otherwise it says what the call involves.
CREATE OR REPLACE FUNCTION idgen_internal.review_widen_all(
    options idgen_internal.migration,
    scope idgen_internal.scope,
    dry_run boolean)
RETURNS idgen_internal.migration[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    columns CONSTANT idgen_internal.table_column[] := idgen_internal.columns_for_widening(scope);
    jobs CONSTANT idgen_internal.migration[] := idgen_internal.widening_jobs(options, columns);
    amount CONSTANT text := format(
        '%s of %s', idgen_internal.counted(cardinality(columns), 'column'),
        idgen_internal.counted(cardinality(idgen_internal.tables_of(columns)), 'table'));
BEGIN
    PERFORM idgen_internal.check_widening(jobs, dry_run, 'cannot widen the tables');

    IF cardinality(columns) = 0 THEN
        RAISE NOTICE 'no key or reference is left to widen';
    ELSIF dry_run THEN
        RAISE NOTICE 'this would widen %', amount
            USING DETAIL = idgen_internal.columns_by_table(columns);
    ELSE
        RAISE NOTICE 'widening %', amount;
    END IF;
    PERFORM idgen_internal.report_space(jobs);
    PERFORM idgen_internal.report_remaining_integers(scope);
    PERFORM idgen_internal.report_other_schemas(scope);
    RETURN jobs;
END
$$;
COMMENT ON FUNCTION idgen_internal.review_widen_all IS
    'checks and describes the work of idgen_widen_all, and returns its jobs';

CREATE OR REPLACE FUNCTION idgen_internal.conclude_widen_all(
    scope idgen_internal.scope,
    dry_run boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    left_to_widen CONSTANT idgen_internal.table_column[] :=
        idgen_internal.columns_for_widening(scope);
    -- After a dry run, the findings that the real call would cure are still there.
    findings CONSTANT idgen_internal.finding[] := ARRAY(
        SELECT f
        FROM idgen_internal.findings(scope) f
        WHERE NOT dry_run
           OR (f.objid, f.objsubid) NOT IN (
               SELECT a.attrelid, a.attnum
               FROM unnest(left_to_widen) c
               JOIN pg_attribute a ON (a.attrelid, a.attname) = (c.rel, c.name)));
    errors CONSTANT idgen_internal.finding[] := idgen_internal.errors_for_switch(findings, scope);
BEGIN
    PERFORM idgen_internal.report_warnings(findings);

    IF cardinality(errors) > 0 THEN
        RAISE WARNING USING
            MESSAGE = format('idgen_check() has %s that widening does not cure',
                             idgen_internal.counted(cardinality(errors), 'error')),
            DETAIL = idgen_internal.error_details(errors),
            HINT = 'idgen_migrate_all() refuses until each is cured or accepted.';
    END IF;
    IF cardinality(left_to_widen) = 0 THEN
        RAISE NOTICE 'the tables are wide'
            USING HINT = 'Restart the application and test it.  Then call idgen_migrate_all() '
                         'with the same schemas and skip.';
    ELSIF NOT dry_run THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'could not widen all columns, because the schema has changed meanwhile',
            DETAIL = idgen_internal.columns_by_table(left_to_widen),
            HINT = 'Repeat the call.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.conclude_widen_all IS
    'checks the result of idgen_widen_all, and says what is left to do';

-- A procedure that commits can have no SET clause, so every name here is qualified.  A swap gives
-- a table a new OID, so the scope is worked out again from the names.
CREATE OR REPLACE PROCEDURE @extschema@.idgen_widen_all(
    schemas name[] DEFAULT NULL,
    add text[] DEFAULT NULL,
    skip text[] DEFAULT NULL,
    dry_run boolean DEFAULT false,
    force boolean DEFAULT false,
    batch_rows int DEFAULT 50000,
    pause interval DEFAULT '0',
    lock_wait interval DEFAULT '100 ms',
    retry_for interval DEFAULT '1 hour')
LANGUAGE plpgsql
AS $$
DECLARE
    options idgen_internal.migration;
    jobs idgen_internal.migration[];
    job idgen_internal.migration;
BEGIN
    CALL idgen_internal.check_not_null(
        'idgen_widen_all',
        pg_catalog.num_nulls(dry_run, force, batch_rows, pause, lock_wait, retry_for));
    options := idgen_internal.new_migration(NULL, force, batch_rows, pause, lock_wait, retry_for);

    IF NOT dry_run THEN
        CALL idgen_internal.this_call_needs_autocommit();
        job := idgen_internal.finishing_job(options, idgen_internal.new_scope(schemas, add, skip));
        CALL idgen_internal.run_steps('idgen_internal.quiet_migration_step', job, retry_for);
    END IF;

    jobs := idgen_internal.review_widen_all(options, idgen_internal.new_scope(schemas, add, skip),
                                            dry_run);
    IF NOT dry_run THEN
        COMMIT AND CHAIN;
        FOREACH job IN ARRAY jobs LOOP
            CALL idgen_internal.run_steps('idgen_internal.quiet_migration_step', job, retry_for);
        END LOOP;
    END IF;
    PERFORM idgen_internal.conclude_widen_all(idgen_internal.new_scope(schemas, add, skip),
                                              dry_run);
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_widen_all(
    name[], text[], text[], boolean, boolean, int, interval, interval, interval) IS
    'widens every serial key and every reference while the tables are in use; commits step by step';
