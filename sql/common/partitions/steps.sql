--
-- The steps of maintenance
--
-- Each runs as the table's owner, and is a transaction of its own: killed, it leaves
-- nothing behind.  Each looks again once it has its turn, since another run or an
-- operator may have acted after the step was planned.
--

CREATE OR REPLACE FUNCTION idgen_internal.has_rows(rel regclass, key_column name, ids int8range) RETURNS boolean
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    result boolean;
BEGIN
    PERFORM idgen_internal.check_trusted(rel);
    EXECUTE format('SELECT EXISTS (SELECT 1 FROM %s WHERE %s)', rel, idgen_internal.range_condition(key_column, ids)) INTO result;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.has_rows IS 'whether a table has a row in a range of IDs';

CREATE OR REPLACE FUNCTION idgen_internal.step_create(parent regclass, labels text[], ranges int8range[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    covered int8multirange;
BEGIN
    PERFORM idgen_internal.take_turn(parent);
    PERFORM idgen_internal.take_turn(idgen_internal.partition_default(parent));
    PERFORM idgen_internal.check_trusted(idgen_internal.partition_default(parent));
    PERFORM idgen_internal.check_referenced_tables(parent);

    covered := idgen_internal.partition_coverage(parent);
    SELECT array_agg(idgen_internal.partition_free_label(parent, label)), array_agg(ids) INTO labels, ranges
    FROM unnest(labels, ranges) p (label, ids) WHERE NOT ids && covered;
    PERFORM idgen_internal.partition_add_all(parent, labels, ranges);
END
$$;
COMMENT ON FUNCTION idgen_internal.step_create IS 'creates partitions that no row is waiting for';

-- The parent is locked so that no statement goes on with the old list of partitions:
-- an insert would be refused by the default partition, and a query would miss the rows.
CREATE OR REPLACE FUNCTION idgen_internal.step_move(parent regclass, label text, ids int8range) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source regclass;
    referenced regclass;
BEGIN
    PERFORM idgen_internal.take_turn(parent);
    IF ids && idgen_internal.partition_coverage(parent) THEN
        RETURN;
    END IF;
    source := idgen_internal.partition_default(parent);
    IF source IS NULL THEN
        PERFORM idgen_internal.step_create(parent, ARRAY[label], ARRAY[ids]);
        RETURN;
    END IF;
    PERFORM idgen_internal.check_referenced_tables(parent);
    PERFORM idgen_internal.take_turn(source);
    PERFORM idgen_internal.lock_exclusively(parent || ARRAY(SELECT conrelid::regclass FROM idgen_internal.foreign_keys_to(source)));
    EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', source);

    -- ATTACH PARTITION would ask for these only after the rows are copied, and might not get them.
    FOR referenced IN SELECT t FROM idgen_internal.referenced_tables(parent) t WHERE has_table_privilege(t, 'UPDATE, DELETE, TRUNCATE') LOOP
        EXECUTE format('LOCK TABLE ONLY %s IN SHARE ROW EXCLUSIVE MODE', referenced);
    END LOOP;

    label := idgen_internal.partition_free_label(parent, label);
    IF idgen_internal.has_rows(source, idgen_internal.partition_key(parent), ids) THEN
        PERFORM idgen_internal.move_rows(parent, label, ids);
    ELSE
        PERFORM idgen_internal.partition_add(parent, idgen_internal.partition_newest(parent), label, ids);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.step_move IS 'creates a partition whose rows are in the default partition, or on their way there';

-- While DETACH PARTITION CONCURRENTLY waits for older transactions, it holds no lock on the
-- table, and other roles cannot see its statement.  The wait itself is all that shows.
CREATE OR REPLACE FUNCTION idgen_internal.detach_may_be_running() RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
                   WHERE locktype = 'virtualxid' AND NOT granted AND datname = current_database())
$$;
COMMENT ON FUNCTION idgen_internal.detach_may_be_running IS 'whether a pending detach may still be finished by whoever began it';

CREATE OR REPLACE FUNCTION idgen_internal.step_finish_detach(parent regclass, partition regclass) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_internal.take_turn(parent);
    IF NOT EXISTS (SELECT FROM pg_inherits WHERE (inhparent, inhrelid) = (parent, partition) AND inhdetachpending)
       OR idgen_internal.detach_may_be_running() THEN
        RETURN;
    END IF;

    -- This waits for every older query.  Without foreign keys, nobody waits behind it.
    IF NOT EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND partition IN (conrelid, confrelid)) THEN
        PERFORM set_config('lock_timeout', '2s', true);
    END IF;
    EXECUTE format('ALTER TABLE %s DETACH PARTITION %s FINALIZE', parent, partition);
END
$$;
COMMENT ON FUNCTION idgen_internal.step_finish_detach IS 'completes a DETACH PARTITION CONCURRENTLY that was interrupted';

CREATE OR REPLACE FUNCTION idgen_internal.holds_serial_keys(parent regclass, partition regclass, ids int8range) RETURNS boolean
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN lower(ids) >= idgen_internal.serial_key_limit() THEN false
                ELSE idgen_internal.has_rows(partition, idgen_internal.partition_key(parent),
                                             int8range(NULL, idgen_internal.serial_key_limit())) END
$$;
COMMENT ON FUNCTION idgen_internal.holds_serial_keys IS 'whether a partition has rows whose keys carry no time';

CREATE OR REPLACE FUNCTION idgen_internal.table_referring_to(parent regclass, partition regclass, ids int8range) RETURNS regclass
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT conrelid::regclass FROM idgen_internal.foreign_keys_to(partition)
    WHERE idgen_internal.foreign_key_is_used(oid, partition, idgen_internal.partition_key(parent), ids)
    LIMIT 1
$$;
COMMENT ON FUNCTION idgen_internal.table_referring_to IS 'a table with rows that refer to a partition''s, or null';

-- DETACH PARTITION CONCURRENTLY cannot run in a procedure, nor beside a default partition.
CREATE OR REPLACE FUNCTION idgen_internal.step_retire(parent regclass, partition regclass, cutoff_id bigint) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    policy record;
    bounds record;
    referring regclass;
    dependents text;
BEGIN
    PERFORM idgen_internal.take_turn(parent);
    policy := idgen_internal.policy_of(parent);
    SELECT * INTO bounds FROM idgen_internal.partition_bounds(parent) b
    WHERE b.partition = step_retire.partition AND upper(b.ids) <= cutoff_id
      AND upper(b.ids) <= idgen_internal.first_id_at(idgen_internal.policy_cutoff(clock_timestamp(), policy.retain, policy.time_zone));
    IF NOT FOUND OR (bounds.is_detaching AND idgen_internal.detach_may_be_running()) THEN
        RETURN;
    END IF;
    PERFORM idgen_internal.take_turn(partition);
    PERFORM idgen_internal.check_trusted(partition);

    -- DETACH PARTITION checks the references again, but only with the application locked out.
    referring := idgen_internal.table_referring_to(parent, partition, bounds.ids);
    IF referring IS NOT NULL THEN
        RAISE foreign_key_violation USING
            MESSAGE = format('partition %s is kept, because rows of table %s refer to it', partition, referring),
            HINT = 'Delete the rows that refer to it, and the next run will retire it.';
    END IF;

    IF bounds.is_detaching THEN
        PERFORM idgen_internal.step_finish_detach(parent, partition);
        IF (SELECT relispartition FROM pg_class WHERE oid = partition) THEN
            RETURN;
        END IF;
    ELSE
        PERFORM idgen_internal.take_turn(idgen_internal.partition_default(parent));
        PERFORM idgen_internal.lock_exclusively(
            parent || ARRAY(SELECT conrelid::regclass FROM idgen_internal.foreign_keys_to(partition)));
        -- A plain DROP does not lock the tables that the partition refers to.
        IF policy.detach OR EXISTS (SELECT FROM idgen_internal.foreign_keys_to(partition)) THEN
            EXECUTE format('ALTER TABLE %s DETACH PARTITION %s', parent, partition);
        END IF;
    END IF;

    EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', partition);
    IF idgen_internal.holds_serial_keys(parent, partition, bounds.ids) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('partition %s is kept, because it now holds serial keys', partition);
    ELSIF policy.detach THEN
        PERFORM idgen_internal.drop_keys_to_expiring_tables(partition);
    ELSE
        EXECUTE format('DROP TABLE %s', partition);
    END IF;
EXCEPTION WHEN dependent_objects_still_exist THEN
    GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
    RAISE dependent_objects_still_exist USING
        MESSAGE = format('partition %s is kept, because other objects depend on it', partition),
        DETAIL = dependents,
        HINT = 'Make them use the partitioned table, and the next run will retire it.';
END
$$;
COMMENT ON FUNCTION idgen_internal.step_retire IS 'drops or detaches a partition that has expired';

CREATE OR REPLACE FUNCTION idgen_internal.step_report_clock(parent regclass, jump_seconds float8) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('expired partitions of %s are kept, because the clock may be %s ahead', parent,
                         date_trunc('minute', justify_hours(make_interval(secs => jump_seconds)))),
        DETAIL = 'For that long the table got no row, and maintenance did not run.',
        HINT = format('If the clock is right, run CALL idgen_maintain(%L, trust_clock => true).', parent);
END
$$;
COMMENT ON FUNCTION idgen_internal.step_report_clock IS 'says why partitions that seem to have expired are kept';

CREATE OR REPLACE FUNCTION idgen_internal.step_validate(foreign_key oid) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mark CONSTANT text := idgen_internal.move_validation_mark();
    k record;
BEGIN
    PERFORM idgen_internal.take_turn((SELECT conrelid FROM pg_constraint WHERE oid = foreign_key));
    SELECT conrelid::regclass AS rel, confrelid, conname, comment INTO k
    FROM pg_constraint, obj_description(oid, 'pg_constraint') comment WHERE oid = foreign_key AND starts_with(comment, mark);
    IF FOUND THEN
        PERFORM idgen_internal.check_trusted(k.rel), idgen_internal.check_trusted(k.confrelid);
        EXECUTE format('ALTER TABLE %s VALIDATE CONSTRAINT %I', k.rel, k.conname);
        EXECUTE format('COMMENT ON CONSTRAINT %I ON %s IS %L', k.conname, k.rel, substr(k.comment, length(mark) + 1));
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.step_validate IS 'validates a foreign key that a move added again; holds up no read or write';

CREATE OR REPLACE FUNCTION idgen_internal.step_analyze_if_empty(partition regclass) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_empty boolean;
BEGIN
    PERFORM idgen_internal.check_trusted(partition);
    EXECUTE format('SELECT NOT EXISTS (SELECT 1 FROM %s)', partition) INTO is_empty;
    IF is_empty THEN
        EXECUTE format('ANALYZE (SKIP_LOCKED) %s', partition);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.step_analyze_if_empty IS 'corrects the estimate of a partition''s rows, if it has none';
