--
-- Moving a key to idgen_next() while its table is in use
--
-- Each step is a transaction, and finds out from the catalogs what is left to do.  Until the
-- swap, the user's tables have only gained a trigger.  All of them are swapped at once.
--

CREATE OR REPLACE FUNCTION idgen_internal.shadow_blockers(key_table regclass, key_column name) RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
    SELECT b.blocker, b.hint || E'\nOr else use idgen_migration_plan(), which locks the tables while it rewrites them.'
    FROM idgen_internal.narrow_tables(key_table, key_column) tables, LATERAL (
        SELECT * FROM idgen_internal.swap_blockers(tables)
        UNION ALL
        SELECT v.* FROM idgen_internal.keys_around(tables) k, idgen_internal.validation_blockers(k) v WHERE k.convalidated AND k.confrelid <> ALL (tables)
        UNION ALL
        SELECT format('Publication %I would send the copies of the tables to its subscribers.', name), 'Make the publication list its tables by name.'
        FROM idgen_internal.publications_of(tables) WHERE NOT by_name
        UNION ALL
        SELECT format('Table %s is part of the unfinished migration of table %s.', rel, s.key_table), 'Finish that one, or call idgen_undo_migration() for it.'
        FROM idgen_internal.shadows_of(tables) s JOIN pg_class c ON c.oid = s.key_table WHERE s.key_table <> shadow_blockers.key_table
    ) b
$$;
COMMENT ON FUNCTION idgen_internal.shadow_blockers IS 'why the tables cannot be widened while they are in use';

-- Inserting a row evaluates its checks and generated columns again, which a rewrite does not.
CREATE OR REPLACE FUNCTION idgen_internal.copy_blockers(tables regclass[]) RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    e record;
BEGIN
    FOR e IN SELECT oid::regclass AS rel, x.* FROM pg_class c, LATERAL (
                 SELECT format('check constraint %I', conname), format('NOT (%s)', pg_get_expr(conbin, conrelid)), false
                 FROM pg_constraint WHERE (conrelid, contype, convalidated) = (c.oid, 'c', true)
                 UNION ALL
                 SELECT format('generated column %I', attname),
                        format('%I::text IS DISTINCT FROM ((%s)::%s)::text', attname, pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod)), true
                 FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum, attgenerated) = (adrelid, adnum, 's')
                 WHERE adrelid = c.oid AND EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (d.tableoid, d.oid)
                                                     AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass))) x (name, is_stale, is_generated)
             WHERE oid = ANY (tables) AND relkind = 'r' AND pg_has_role(relowner, 'USAGE')
    LOOP
        IF NOT idgen_internal.can_read_as_owner(e.rel) THEN
            RETURN QUERY SELECT format('Row security keeps %s of table %s from being compared with its expression.', e.name, e.rel),
                                'Use idgen_migration_plan(), which keeps generated values.' WHERE e.is_generated;
        ELSIF idgen_internal.as_owner(e.rel, format('EXISTS (SELECT FROM ONLY %s WHERE %s)', e.rel, e.is_stale))::boolean THEN
            RETURN QUERY SELECT format('Some rows of table %s no longer agree with %s.', e.rel, e.name),
                                'Correct those rows, or use idgen_migration_plan(), which keeps them as they are.';
        END IF;
    END LOOP;
EXCEPTION WHEN undefined_function OR undefined_table OR undefined_object THEN
    RETURN QUERY SELECT format('The %s of table %s relies on the search_path: %s.', e.name, e.rel, SQLERRM),
                        'Give its function a path with ALTER FUNCTION ... SET search_path.';
END
$$;
COMMENT ON FUNCTION idgen_internal.copy_blockers IS 'the rows that a copy would refuse or change; reads the tables';

CREATE OR REPLACE FUNCTION idgen_internal.check_migration(key_table regclass, key_column name, force boolean, dry_run boolean) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tables regclass[];
    line text;
BEGIN
    CALL idgen_internal.migration_check_arguments(key_table, key_column);
    PERFORM idgen_internal.check_owner(key_table);
    IF idgen_internal.migration_digest(key_table, key_column) IS NULL THEN
        RAISE NOTICE 'column %.% already takes its values from idgen_next()', key_table, quote_ident(key_column);
        RETURN;
    END IF;
    FOREACH line IN ARRAY idgen_internal.migration_review(key_table, key_column, force, online => true) LOOP
        RAISE WARNING '%', line;
    END LOOP;

    tables := idgen_internal.narrow_tables(key_table, key_column);
    FOR line IN SELECT format('copy table %s, and build its indexes: %s', oid::regclass, pg_size_pretty(pg_total_relation_size(oid)))
                FROM pg_class WHERE oid = ANY (tables) AND relkind = 'r' AND dry_run
                UNION ALL
                SELECT 'under a short lock: ' || split_part(statement, E'\n', 1) FROM idgen_internal.migration_changes(key_table, key_column) WHERE dry_run
                UNION ALL
                SELECT format('validate foreign key %I of table %s', conname, conrelid::regclass) FROM idgen_internal.keys_around(tables) WHERE dry_run
                UNION ALL
                SELECT format('this needs about %s of free disk space, and writes as much to the write-ahead log',
                              pg_size_pretty(coalesce(round(1.5 * sum(pg_total_relation_size(rel))), 0))) FROM unnest(tables) rel HAVING dry_run OR count(*) > 0
    LOOP
        RAISE NOTICE '%', line;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_migration IS 'refuses a migration that cannot succeed, and otherwise says what it involves';

-- These are the steps of the locking plan that remain once every column is wide.
CREATE OR REPLACE FUNCTION idgen_internal.switch_statements(key_table regclass, key_column name) RETURNS text[]
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT statement FROM idgen_internal.migration_changes(key_table, key_column) WHERE NOT rewrites AND statement ~ '^ALTER (TABLE|SEQUENCE) ' ORDER BY n)
           || ARRAY(SELECT idgen_internal.migration_sequence_changes(key_table, key_column))
$$;
COMMENT ON FUNCTION idgen_internal.switch_statements IS 'the statements that give a key its new default';

CREATE OR REPLACE FUNCTION idgen_internal.shadows_fit(key_column name, tables regclass[]) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    digest CONSTANT text := idgen_internal.definition_digest(tables, key_column);
BEGIN
    RETURN (SELECT count(*) FROM idgen_internal.shadows_of(tables) WHERE definition = digest) = cardinality(tables);
END
$$;
COMMENT ON FUNCTION idgen_internal.shadows_fit IS 'whether each of these tables has a shadow, and none has been altered since';

CREATE OR REPLACE FUNCTION idgen_internal.check_unaltered(key_table regclass, key_column name, tables regclass[]) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF tables <> idgen_internal.narrow_tables(key_table, key_column) OR NOT idgen_internal.shadows_fit(key_column, tables) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('could not finish the migration of table %s, because its tables were altered meanwhile', key_table),
            HINT = 'Call idgen_migrate() again to start over, or idgen_undo_migration().';
    END IF;
    RETURN NOT EXISTS (SELECT FROM idgen_internal.shadows_of(tables) WHERE storage <> idgen_internal.storage_mark(rel));
END
$$;
COMMENT ON FUNCTION idgen_internal.check_unaltered IS 'fails if the shadows no longer fit the tables; false if only their rows are of no use';

CREATE OR REPLACE FUNCTION idgen_internal.swap_shadows(key_table regclass, key_column name, tables regclass[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shadows CONSTANT idgen_internal.shadows[] := ARRAY(SELECT idgen_internal.shadows_of(tables));
    views regclass[];
    depths int[];
    switch text[];
BEGIN
    IF NOT idgen_internal.check_unaltered(key_table, key_column, tables) THEN
        RETURN;
    ELSIF (SELECT sum(idgen_internal.replay(s, '25 ms')) FROM unnest(shadows) s) > 0 THEN
        RETURN;
    END IF;
    SELECT coalesce(array_agg(rel), '{}'), array_agg(depth) INTO views, depths FROM idgen_internal.migration_views(key_table, key_column);
    switch := idgen_internal.switch_statements(key_table, key_column);
    PERFORM idgen_internal.check_key_values(key_table, key_column);
    PERFORM idgen_internal.execute_all(ARRAY(SELECT format('DROP FUNCTION %s() CASCADE; DROP TABLE %1$s; DROP POLICY idgen_mirror ON %s', log, shadow) FROM unnest(shadows)));
    PERFORM idgen_internal.close_table(shadow) FROM unnest(shadows);

    PERFORM idgen_internal.execute_phases(idgen_internal.swap_statements(tables, views, '{}') || ARRAY(
        SELECT (phase, owner, schema, sql)::idgen_internal.statement FROM (
            SELECT 10::numeric, NULL::oid, NULL::oid, 'DROP VIEW ' || nullif(array_to_string(views, ', '), '')
            UNION ALL
            SELECT 20, NULL, NULL, concat(CASE WHEN NOT relispartition THEN format('ALTER TABLE %s DROP idgen_ctid; ', shadow) END,
                                          format('ALTER TABLE %s RENAME TO idgen_old_%s; ALTER TABLE %s RENAME TO %I', rel, oid, shadow, relname))
            FROM unnest(shadows) JOIN pg_class ON oid = rel
            UNION ALL
            SELECT 40, NULL, NULL, 'DROP TABLE ' || string_agg(format('%s.idgen_old_%s', relnamespace::regnamespace, oid), ', ') FROM pg_class WHERE oid = ANY (tables)
            UNION ALL
            SELECT 41, NULL, NULL, concat(format('ALTER INDEX %s.idgen_index_%s RENAME TO %I', relnamespace::regnamespace, oid, relname),
                                          CASE WHEN indisclustered THEN format('; ALTER TABLE %s CLUSTER ON %I', indrelid::regclass, relname) END)
            FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = ANY (tables)
            UNION ALL
            SELECT 55, relowner, relnamespace, unnest(switch) FROM pg_class WHERE oid = key_table
            UNION ALL
            -- A session keeps the meaning of %TYPE in a function until that is altered.
            SELECT 56, NULL, NULL, format('ALTER ROUTINE %s SECURITY %s', p.oid::regprocedure, CASE WHEN prosecdef THEN 'DEFINER' ELSE 'INVOKER' END)
            FROM pg_proc p WHERE prosrc ~* '%type' AND pg_has_role(proowner, 'USAGE') AND pronamespace <> 'idgen_internal'::regnamespace
                             AND EXISTS (SELECT FROM pg_class WHERE oid = ANY (tables) AND strpos(lower(prosrc), lower(relname)) > 0)
            UNION ALL
            SELECT 60 + depth, relowner, relnamespace, idgen_internal.migration_view_statements(rel) FROM unnest(views, depths) v (rel, depth) JOIN pg_class ON oid = rel
        ) s (phase, owner, schema, sql)));
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_shadows IS 'puts the shadows in the place of their tables, and switches the key, unless they were out of date; needs the locks';

-- Forced row security hides the keys from the checks that came before the lock.
CREATE OR REPLACE FUNCTION idgen_internal.check_key_values(key_table regclass, key_column name) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT idgen_internal.can_read_as_owner(key_table) AND (SELECT attlen = 8 FROM pg_attribute WHERE (attrelid, attname) = (key_table, key_column)) THEN
        EXECUTE format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', key_table);
        PERFORM idgen_internal.refuse(format('cannot migrate column %s.%I', key_table, key_column), array_agg(blocker), array_agg(hint))
        FROM idgen_internal.migration_value_blockers(key_table, key_column);
        EXECUTE format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', key_table);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_key_values IS 'refuses keys above the IDs of today that row security has hidden so far; needs the lock';

-- A unique index can be built only once a replay has made the shadow consistent.
CREATE OR REPLACE FUNCTION idgen_internal.build_shadow(s idgen_internal.shadows, batch_rows int, lock_wait interval) RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    i pg_index;
    report text;
BEGIN
    IF s.copied_pages < s.pages THEN
        s := idgen_internal.copy_batch(s, batch_rows, lock_wait);
        RETURN format('copied %s%% of table %s', 10 * (10 * s.copied_pages / s.pages), s.rel);
    ELSIF s.stage = 'copying' THEN
        PERFORM idgen_internal.execute_as_owner(s.rel, format('CREATE INDEX ON %s (idgen_ctid)', s.shadow)) WHERE s.trigger_id IS NOT NULL;
        s.stage := 'replaying';
    ELSIF s.stage = 'replaying' THEN
        PERFORM idgen_internal.replay(s, lock_wait);
        s.stage := 'indexing';
    ELSE
        SELECT * INTO i FROM pg_index WHERE indrelid = s.rel AND NOT EXISTS (
            SELECT FROM pg_index n JOIN pg_class c ON c.oid = n.indexrelid WHERE n.indrelid = s.shadow AND relname = 'idgen_index_' || pg_index.indexrelid)
        ORDER BY indexrelid LIMIT 1;
        IF FOUND THEN
            report := format('built index %s', i.indexrelid::regclass);
            PERFORM idgen_internal.execute_as_owner(s.rel, idgen_internal.index_statement(i, s.shadow::text, ('idgen_index_' || i.indexrelid)::name));
        ELSE
            PERFORM idgen_internal.execute_as_owner(s.rel, format('ANALYZE %s', s.shadow)) WHERE NOT (SELECT relispartition FROM pg_class WHERE oid = s.rel);
            s.stage := 'ready';
        END IF;
    END IF;
    PERFORM idgen_internal.save_progress(s);
    RETURN coalesce(report, '');
END
$$;
COMMENT ON FUNCTION idgen_internal.build_shadow IS 'takes the next step towards a complete shadow, and says what it did';

-- Returns the key's table, which is a new one after a swap.
CREATE OR REPLACE FUNCTION idgen_internal.switch_key(j idgen_internal.job, tables regclass[]) RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name CONSTANT text := j.rel::regclass;
BEGIN
    PERFORM idgen_internal.refuse(format('could not finish the migration of table %s', name), array_agg(blocker), array_agg(hint))
    FROM (SELECT * FROM idgen_internal.shadow_blockers(j.rel, j.key_column)
          UNION ALL SELECT * FROM idgen_internal.migration_dependent_blockers(j.rel, j.key_column)
          UNION ALL SELECT * FROM idgen_internal.migration_view_blockers(j.rel, j.key_column)) b;
    PERFORM idgen_internal.with_locks(
        idgen_internal.swap_locks(tables) || ARRAY(SELECT idgen_internal.partition_tree(j.rel)
                                                   UNION SELECT seq FROM idgen_internal.migration_sequences(j.rel, j.key_column)
                                                   UNION SELECT rel FROM idgen_internal.migration_views(j.rel, j.key_column)
                                                   UNION SELECT unnest(ARRAY[shadow, log]) FROM idgen_internal.shadows_of(tables)),
        '{}', format('idgen_internal.swap_shadows(%L, %L, %L)', j.rel, j.key_column, tables::oid[]), j.lock_wait, j.retry_for);
    RETURN name::regclass;
END
$$;
COMMENT ON FUNCTION idgen_internal.switch_key IS 'takes the locks for swap_shadows';

CREATE OR REPLACE FUNCTION idgen_internal.migration_step(j idgen_internal.job, batch_rows int, retry_for interval) RETURNS idgen_internal.job
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT regclass[] := idgen_internal.narrow_tables(j.rel, j.key_column);
    has_waited CONSTANT boolean := j.waited_at IS NOT NULL;
    s idgen_internal.shadows;
BEGIN
    -- Two calls take turns.  A long step must not hold this lock on a user's table, which autovacuum needs.
    PERFORM idgen_internal.take_turn(ARRAY[coalesce((SELECT log FROM idgen_internal.shadows_of(tables) LIMIT 1), j.rel)], j.retry_for);
    SELECT * INTO s FROM idgen_internal.shadows_of(tables)
    ORDER BY stage IN ('ready', 'mirroring'), (SELECT count(*) FROM pg_partition_ancestors(rel)) DESC, rel LIMIT 1;

    IF (s.rel IS NULL OR j.steps = 0 AND NOT idgen_internal.shadows_fit(j.key_column, tables))
       AND idgen_internal.drop_shadows(tables || j.rel::regclass, j.lock_wait, j.retry_for) THEN
        j.report := 'dropped the copies of an earlier call, since the tables have been altered';
    ELSIF tables = '{}' AND idgen_internal.migration_digest(j.rel, j.key_column) IS NULL THEN
        j.report := idgen_internal.finish_key(idgen_internal.linked_by_keys(j.rel), j.lock_wait, j.retry_for);
    ELSIF s.rel IS NULL AND tables <> '{}' THEN
        PERFORM idgen_internal.as_owner(rel, format('idgen_internal.create_shadow(%L, %L)', rel::oid, columns))
        FROM (SELECT rel, array_agg(attname) AS columns FROM idgen_internal.migration_columns(j.rel, j.key_column) WHERE narrow
              GROUP BY rel ORDER BY (SELECT count(*) FROM pg_partition_ancestors(rel)), rel) t;
        PERFORM idgen_internal.with_locks('{}', tables, format('idgen_internal.start_logging(%L, %L, %L)', j.rel, j.key_column, tables::oid[]),
                                          j.lock_wait, j.retry_for);
        j.report := 'began to log the writes to ' || array_to_string(tables, ', ');
    ELSIF NOT idgen_internal.check_unaltered(j.rel, j.key_column, tables) THEN
        PERFORM idgen_internal.drop_shadows(tables, j.lock_wait, j.retry_for);
        j.report := 'a table was truncated or rewritten, or its triggers were disabled, so the copy starts over';
    ELSIF s.stage NOT IN ('ready', 'mirroring') THEN
        j.report := idgen_internal.build_shadow(s, batch_rows, j.lock_wait);
        j.was_batch := s.copied_pages < s.pages;
    ELSIF (s.log::oid, s.stage)::text IS DISTINCT FROM j.waited_at AND tables <> '{}' THEN
        j.waited_at := (s.log::oid, s.stage);
        j.snapshots := ARRAY(SELECT transaction FROM idgen_internal.snapshot_holders());
        j.next_xid := pg_snapshot_xmax(pg_current_snapshot())::xid;
    ELSIF s.stage = 'ready' THEN
        IF (SELECT sum(idgen_internal.replay(r, j.lock_wait)) FROM idgen_internal.shadows_of(tables) r) > 1000 IS NOT TRUE THEN
            PERFORM idgen_internal.with_locks('{}', tables, format('idgen_internal.start_mirroring(%L)', tables::oid[]), j.lock_wait, least(j.retry_for, '1 s'));
            j.report := 'caught up with the writes';
        END IF;
    ELSIF (SELECT sum(idgen_internal.count_rows('SELECT count(*) FROM ' || log)) FROM idgen_internal.shadows_of(tables)) > 1000 THEN
        PERFORM idgen_internal.replay(r, j.lock_wait) FROM idgen_internal.shadows_of(tables) r;
        j.waited_at := NULL;
    ELSE
        j.rel := idgen_internal.switch_key(j, tables);
        IF idgen_internal.migration_digest(j.rel, j.key_column) IS NULL THEN
            j.report := format('column %s.%I now takes its values from idgen_next()', j.rel::regclass, j.key_column);
        ELSE
            j.report := 'catching up with the latest writes';
            j.waited_at := NULL;
        END IF;
    END IF;

    IF has_waited AND j.waited_at IS NULL THEN
        IF clock_timestamp() > j.postponed_since + retry_for THEN
            j.failure := format('could not replace table %s beside writes that its copy cannot follow at once, such as those that defer a unique check; '
                                'pause them and call again', j.rel::regclass);
        END IF;
        j.postponed_since := coalesce(j.postponed_since, clock_timestamp());
    END IF;
    RETURN j;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_step IS 'takes the next step of a migration';

CREATE OR REPLACE FUNCTION idgen_internal.check_batches(batch_rows int, pause interval) RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF batch_rows NOT BETWEEN 1 AND 10000000 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('batch_rows %s is out of range', batch_rows), DETAIL = 'It must be between 1 and 10 million.';
    ELSIF pause NOT BETWEEN '0' AND '1 minute' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('pause "%s" is out of range', pause), DETAIL = 'It must be between zero and 1 minute.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_batches IS 'checks a user''s arguments for throttling';

CREATE OR REPLACE PROCEDURE @extschema@.idgen_migrate(key_table regclass, key_column name, dry_run boolean DEFAULT false, force boolean DEFAULT false,
    batch_rows int DEFAULT 50000, pause interval DEFAULT '0', lock_wait interval DEFAULT '100 ms', retry_for interval DEFAULT '1 hour')
LANGUAGE plpgsql AS $$
BEGIN
    IF dry_run IS NULL OR force IS NULL OR batch_rows IS NULL OR pause IS NULL OR lock_wait IS NULL OR retry_for IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the arguments of idgen_migrate must not be null';
    END IF;
    PERFORM idgen_internal.check_batches(batch_rows, pause), idgen_internal.check_lock_waits(lock_wait, retry_for);
    IF NOT dry_run THEN
        CALL idgen_internal.this_call_needs_autocommit();
    END IF;
    PERFORM idgen_internal.check_migration(key_table, key_column, force, dry_run);
    IF NOT dry_run THEN
        CALL idgen_internal.run_job(key_table, key_column, pg_catalog.format('idgen_internal.migration_step($1, %s, %L)', batch_rows, retry_for),
                                    lock_wait, retry_for, pause);
    END IF;
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_migrate(regclass, name, boolean, boolean, int, interval, interval, interval) IS
    'moves a key to idgen_next(), and widens it while its table is in use; commits step by step';
