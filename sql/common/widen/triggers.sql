--
-- Logging the writes to a table, and mirroring them
--
-- The table's trigger only logs ctids.  A transaction's first entry also adds it to the pending
-- ones, which queues the mirror: a deferred trigger that replays the transaction's own entries
-- just before it commits.  By then the table satisfies its unique constraints, whatever other
-- triggers and deferred checks did on the way, and so will the copy.
--
-- The mirror is what lets a snapshot from before the swap read the copy: both tables get each
-- write in the same transaction.  But it never fails a commit, and never waits for long.  What
-- it cannot bring over stays in the log.
--
-- Both functions run as the table's owner, so that writers need no right to the working tables.
-- Both first check that their names still mean the same tables.  After a rename or a restore
-- they do nothing, and the migration starts over.
--

CREATE OR REPLACE FUNCTION idgen_internal.names_hold(VARIADIC relations regclass[])
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT string_agg(format('to_regclass(%L)::oid = %L', rel, rel::oid), ' AND ')
            FROM unnest(relations) rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.names_hold IS 'SQL for "these relations still have their names"';

CREATE OR REPLACE FUNCTION idgen_internal.log_body(c idgen_internal.copies)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN format($body$
BEGIN
    IF TG_LEVEL = 'ROW' AND %1$s THEN
        IF TG_OP <> 'INSERT' THEN
            INSERT INTO %2$s VALUES (pg_current_xact_id(), OLD.ctid, false);
        END IF;
        IF TG_OP <> 'DELETE' THEN
            INSERT INTO %2$s VALUES (pg_current_xact_id(), NEW.ctid, true);
        END IF;
        INSERT INTO %3$s VALUES (pg_current_xact_id(), false) ON CONFLICT DO NOTHING;
    END IF;
    RETURN NULL;
END
$body$, idgen_internal.names_hold(c.log, c.pending), c.log, c.pending);
COMMENT ON FUNCTION idgen_internal.log_body IS 'the source of the function that logs a write';

-- Checks that were put off would fail the commit itself.
CREATE OR REPLACE FUNCTION idgen_internal.immediate_checks(c idgen_internal.copies)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT string_agg(format('SET CONSTRAINTS %s.%I IMMEDIATE;', c.schema,
                                     idgen_internal.interim_name(o, c.copy)), ' ')
            FROM pg_constraint k
            CROSS JOIN idgen_internal.relation_object(k.conindid) o
            WHERE k.conrelid = c.rel
              AND k.contype IN ('p', 'u', 'x')
              AND k.condeferrable);
END
$$;
COMMENT ON FUNCTION idgen_internal.immediate_checks IS
    'the statements that make the deferrable constraints of a copy check at once';

-- Mirrors read the index pages that other mirrors write to, and PostgreSQL would take that for a
-- conflict between SERIALIZABLE transactions.  It fails none for conflicts that all run in the
-- order of the commits, so such mirrors take turns.  One that would wait long takes the risk.
CREATE OR REPLACE FUNCTION idgen_internal.take_turn_to_commit()
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '50ms'
AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('idgen'), hashtext('mirror'));
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.take_turn_to_commit IS
    'waits a moment for the commit of the SERIALIZABLE transaction that mirrored last';

-- As a statement trigger, this function learns that someone else has written to a working table.
--
-- SET CONSTRAINTS ALL IMMEDIATE would fire the mirror for each row, so it defers itself again.
-- A first try may also come too early: before its statement has logged every row, or before the
-- table's own deferred check has waited for a rival.  It then goes to the end of the queue.
CREATE OR REPLACE FUNCTION idgen_internal.mirror_body(c idgen_internal.copies)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN format($body$
#variable_conflict use_column
DECLARE
    idgen_is_complete boolean;
BEGIN
    IF TG_LEVEL = 'STATEMENT' THEN
        UPDATE idgen_internal.own_progress p SET mark = NULL WHERE p.copy = %2$L;
        RETURN NULL;
    ELSIF (%1$s) IS NOT TRUE THEN
        RETURN NULL;
    END IF;

    SET CONSTRAINTS %8$s DEFERRED;
    IF ((idgen_internal.progress_of(%2$L::oid)).stage >= 'comparing') IS NOT TRUE THEN
        RETURN NULL;
    ELSIF current_setting('transaction_isolation') = 'serializable' THEN
        PERFORM idgen_internal.take_turn_to_commit();
    END IF;

    BEGIN
        LOCK TABLE %3$s IN ROW EXCLUSIVE MODE;
        %6$s
        %7$s INTO idgen_is_complete;
        IF idgen_is_complete THEN
            DELETE FROM %4$s l WHERE l.writer = pg_current_xact_id();
            DELETE FROM %5$s p WHERE p.writer = pg_current_xact_id();
        ELSIF NOT NEW.is_retry THEN
            RAISE no_data_found;
        END IF;
    EXCEPTION
        WHEN unique_violation OR exclusion_violation OR no_data_found THEN
            UPDATE %5$s p
            SET is_retry = true
            WHERE p.writer = pg_current_xact_id()
              AND NOT p.is_retry;
        WHEN OTHERS THEN
            NULL;  -- the entries stay in the log
    END;
    RETURN NULL;
END
$body$,
    idgen_internal.names_hold(c.rel, c.copy, c.log, c.pending),
    c.copy::oid, c.copy, c.log, c.pending,
    idgen_internal.immediate_checks(c),
    idgen_internal.replay_statement(c, format(
        'entries AS (SELECT l.row_id, l.is_new FROM %s l WHERE l.writer = pg_current_xact_id())',
        c.log)),
    idgen_internal.working_name(c.rel, 'mirror'));
COMMENT ON FUNCTION idgen_internal.mirror_body IS
    'the source of the function that replays a transaction''s own writes';

CREATE OR REPLACE FUNCTION idgen_internal.create_trigger_function(
    name text,
    settings text,
    body text)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    owner CONSTANT oid := quote_ident(current_user)::regrole;
BEGIN
    EXECUTE format('CREATE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER '
                   'SET search_path = pg_catalog, pg_temp %s AS %L', name, settings, body);
    PERFORM idgen_internal.execute_all(ARRAY(
        SELECT idgen_internal.privilege_statements(
            format('FUNCTION %s()', name), 'f', owner,
            ARRAY[makeaclitem(owner, owner, 'EXECUTE', false)])));
END
$$;
COMMENT ON FUNCTION idgen_internal.create_trigger_function IS
    'creates a function that runs as the current role, and that no other can put in a trigger';

-- Runs as the table's owner.
CREATE OR REPLACE FUNCTION idgen_internal.create_log(rel regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- The timeout bounds how long a commit waits for a replay.  Whatever the writer's session has
    -- set, rows are found by their ctids.
    mirror_settings CONSTANT text := 'SET lock_timeout = ''200ms'' '
                                     'SET row_security = off '
                                     'SET jit = off '
                                     'SET enable_seqscan = off '
                                     'SET enable_nestloop = on '
                                     'SET enable_tidscan = on '
                                     'SET enable_indexscan = on';
    log CONSTANT text := idgen_internal.working_name(rel, 'log');
    pending CONSTANT text := idgen_internal.working_name(rel, 'pending');
    mirror CONSTANT text := idgen_internal.working_name(rel, 'mirror');
    mirror_trigger CONSTANT name := 'idgen_mirror_' || rel::oid;
    c idgen_internal.copies;
    working_table regclass;
BEGIN
    EXECUTE format('CREATE TABLE %s (writer xid8, row_id tid, is_new boolean)', log);
    EXECUTE format('CREATE INDEX ON %s (writer)', log);
    EXECUTE format('CREATE TABLE %s (writer xid8 PRIMARY KEY, is_retry boolean)', pending);

    c.rel := rel;
    c.schema := (SELECT t.relnamespace FROM pg_class t WHERE t.oid = rel);
    c.copy := idgen_internal.working_name(rel, 'copy')::regclass;
    c.log := log::regclass;
    c.pending := pending::regclass;
    PERFORM idgen_internal.create_trigger_function(log, '', idgen_internal.log_body(c));
    PERFORM idgen_internal.create_trigger_function(mirror, mirror_settings,
                                                   idgen_internal.mirror_body(c));

    EXECUTE format('CREATE CONSTRAINT TRIGGER %I AFTER INSERT OR UPDATE ON %s INITIALLY DEFERRED '
                   'FOR EACH ROW EXECUTE FUNCTION %s()', mirror_trigger, pending, mirror);
    EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', pending, mirror_trigger);

    FOREACH working_table IN ARRAY ARRAY[c.copy, c.log, c.pending] LOOP
        PERFORM idgen_internal.revoke_from_others(working_table);
        EXECUTE format('CREATE TRIGGER idgen_guard AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE '
                       'ON %s WHEN (pg_trigger_depth() = 0) EXECUTE FUNCTION %s()',
                       working_table, mirror);
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER idgen_guard', working_table);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.create_log IS
    'creates the log of a table that has a copy, and the functions that write to both';

-- Needs a lock that keeps writers out.  A partitioned table has no rows to log.  Its trigger only
-- ties it to its copy, and is of a kind that its partitions do not inherit.
CREATE OR REPLACE FUNCTION idgen_internal.start_logging(
    rel regclass,
    widened name[],
    key_table regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    has_rows CONSTANT boolean := (SELECT c.relkind = 'r' FROM pg_class c WHERE c.oid = rel);
BEGIN
    EXECUTE format('CREATE TRIGGER idgen_migration AFTER %s ON %s FOR EACH %s '
                   'EXECUTE FUNCTION %s(%L)',
                   CASE WHEN has_rows THEN 'INSERT OR UPDATE OR DELETE' ELSE 'TRUNCATE' END,
                   rel,
                   CASE WHEN has_rows THEN 'ROW' ELSE 'STATEMENT' END,
                   idgen_internal.working_name(rel, 'log'),
                   format('%s %s', key_table::oid, idgen_internal.definition_digest(rel, widened)));
    EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER idgen_migration', rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.start_logging IS 'makes a table log its writes';
