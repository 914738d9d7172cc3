--
-- Retiring partitions: dropping or detaching them
--

CREATE OR REPLACE FUNCTION idgen_internal.detach_statement(partition regclass)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('SELECT %s(%L)', idgen_internal.public_name('idgen_detach_partition'), partition)
$$;
COMMENT ON FUNCTION idgen_internal.detach_statement IS
    'the statement with which a user makes a partition an ordinary table';

-- These are reported even before a partition expires, so that there is time to act.
CREATE OR REPLACE FUNCTION idgen_internal.retention_stop(p idgen_internal.policy)
RETURNS idgen_internal.step
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT p.is_confirmed THEN
        RETURN idgen_internal.new_step(
            'keep', p.parent,
            note => 'every partition is kept, because the table''s owner has not confirmed its '
                    'policy',
            remedy => idgen_internal.policy_statement(p));
    ELSIF p.serial_until = 'infinity' THEN
        RETURN idgen_internal.new_step(
            'keep', p.parent,
            note => 'every partition is kept, because the key takes its values from a sequence, '
                    'so that new rows look old',
            remedy => idgen_internal.sequence_remedy(p.parent));
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.retention_stop IS
    'the report that a table needs its owner before any partition is retired, or null';

CREATE OR REPLACE FUNCTION idgen_internal.unless_protected(
    s idgen_internal.step,
    p idgen_internal.policy)
RETURNS idgen_internal.step
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF lower_inf(s.ids) OR lower(s.ids) < idgen_internal.serial_key_limit() THEN
        RETURN idgen_internal.keep(
            s, 'it may hold serial keys, though all of its IDs have expired',
            idgen_internal.detach_statement(s.partition));
    ELSIF p.strangers && s.ids THEN
        RETURN idgen_internal.keep(
            s, 'it had already expired when maintenance first saw it, or comes from another epoch '
               'or kind of ID',
            idgen_internal.detach_statement(s.partition));
    ELSIF NOT p.is_enabled THEN
        RETURN idgen_internal.keep(
            s, 'the trigger of the policy is disabled',
            format('ALTER TABLE %s ENABLE TRIGGER %I', p.parent::regclass, p.trigger_name));
    ELSIF p.referrer_lost_at IS NOT NULL THEN
        RETURN idgen_internal.keep(
            s, 'a foreign key to the table went missing within the last day, as during a restore',
            idgen_internal.policy_statement(p));
    END IF;
    RETURN s;
END
$$;
COMMENT ON FUNCTION idgen_internal.unless_protected IS
    'the step that retires a partition that is old enough, or the reason to keep it';

-- What may go is decided here, and nowhere else.  The policy must have just been observed.  The
-- rows of a foreign table are not ours to expire, nor those that somebody began to detach.
CREATE OR REPLACE FUNCTION idgen_internal.expired_partitions(p idgen_internal.policy)
RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    cutoff_id CONSTANT bigint := idgen_internal.cutoff_id(p);
    stop idgen_internal.step := idgen_internal.retention_stop(p);
    s idgen_internal.step :=
        idgen_internal.new_step(CASE WHEN p.detach THEN 'detach' ELSE 'drop' END, p.parent);
    counted_cutoff timestamptz;
BEGIN
    IF p.retain IS NULL THEN
        RETURN;
    END IF;

    -- Only the oldest partition that must wait is reported, since all later ones wait too.
    FOR s.partition, s.ids IN
        SELECT b.partition, b.ids
        FROM idgen_internal.partition_bounds(p.parent) b
        WHERE upper(b.ids) <= cutoff_id
          AND NOT b.is_detaching
        ORDER BY b.ids
    LOOP
        CONTINUE WHEN idgen_internal.has_foreign_table(s.partition);
        IF stop.kind IS NOT NULL THEN
            stop.error_code := idgen_internal.sqlstate_of('object_not_in_prerequisite_state');
            EXIT;
        END IF;

        counted_cutoff := coalesce(counted_cutoff, idgen_internal.cutoff_time(p, p.uncounted));
        IF p.serial_until > counted_cutoff THEN
            stop := idgen_internal.keep(
                s, format('the key took its values from a sequence until %s, so that new rows '
                          'look old', date_trunc('second', p.serial_until)),
                '-- Retention goes on once the time in "retain" has passed since then.');
            EXIT;
        ELSIF upper(s.ids) > idgen_internal.first_id_at(counted_cutoff) THEN
            stop := idgen_internal.keep(
                s, 'maintenance has not seen the time in "retain" pass since it ended',
                format('-- Wait, or check the server''s clock and run %s.',
                       format('CALL %s(%L, trust_clock => true)',
                              idgen_internal.public_name('idgen_maintain'), p.parent::regclass)));
            EXIT;
        ELSIF s.ids @> ANY (p.sequence_values) AND p.sequence_moved_at > counted_cutoff THEN
            RETURN NEXT idgen_internal.keep(
                s, format('a sequence was counting among its keys as late as %s, so that new '
                          'rows may look old', date_trunc('second', p.sequence_moved_at)),
                '-- Take keys from idgen_next() alone. The partition goes once the sequence has '
                'stood still for the time in "retain".');
            CONTINUE;
        END IF;
        RETURN NEXT idgen_internal.unless_protected(s, p);
    END LOOP;

    IF stop.kind IS NOT NULL THEN
        RETURN NEXT stop;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.expired_partitions IS
    'the steps that retire the partitions that have expired, and the reasons to keep others';

-- One null ends a reference, so the other columns of a key, such as a tenant, stay unless the
-- key says otherwise.
CREATE OR REPLACE FUNCTION idgen_internal.columns_to_clear(k pg_constraint, key_column name)
RETURNS name[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    columns smallint[] := k.confdelsetcols;
BEGIN
    IF k.confdeltype = 'c' THEN  -- CASCADE
        RETURN '{}'::name[];
    ELSIF columns IS NULL AND k.confmatchtype = 's' AND k.confdeltype <> 'n' THEN
        SELECT array_agg(pair.referring)
        INTO columns
        FROM unnest(k.confkey, k.conkey) pair (referenced, referring)
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (k.confrelid, pair.referenced)
        WHERE a.attname = key_column;
    END IF;

    RETURN ARRAY(
        SELECT a.attname
        FROM pg_attribute a
        WHERE a.attrelid = k.conrelid
          AND a.attnum = ANY (coalesce(columns, k.conkey))
          AND NOT a.attnotnull);
END
$$;
COMMENT ON FUNCTION idgen_internal.columns_to_clear IS
    'the columns to set to null so as to end a reference; none if the row must be deleted';

CREATE OR REPLACE FUNCTION idgen_internal.keep_for_key(s idgen_internal.step, k pg_constraint)
RETURNS idgen_internal.step
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    referring CONSTANT regclass := k.conrelid;
    partition CONSTANT regclass := s.partition;
    target CONSTANT text := idgen_internal.referring_rows(k);
    condition CONSTANT text := idgen_internal.reference_condition(k, NULL, NULL);
    last_check CONSTANT text := format('PERFORM idgen_internal.check_remedy(%L, %L)',
                                       s.parent::regclass,
                                       idgen_internal.retention_digest(s.parent));
    reason text := format('rows of table %s refer to it', referring);
    assignments text;
    change text;
BEGIN
    SELECT string_agg(format('%I = NULL', name), ', ')
    INTO assignments
    FROM unnest(idgen_internal.columns_to_clear(k, idgen_internal.partition_key(s.parent))) name;

    IF assignments IS NOT NULL THEN
        change := format('UPDATE %s SET %s FROM %s p WHERE %s',
                         target, assignments, partition, condition);
    ELSE
        change := format('DELETE FROM %s USING %s p WHERE %s', target, partition, condition);
        reason := concat(reason, ', and deleting those cascades to '
                                 || idgen_internal.cascades_from(referring));
    END IF;
    RETURN idgen_internal.keep(
        s, reason, idgen_internal.one_statement(ARRAY[referring, partition], change, last_check),
        idgen_internal.sqlstate_of('foreign_key_violation'));
END
$$;
COMMENT ON FUNCTION idgen_internal.keep_for_key IS
    'the report that rows refer to a partition through a foreign key';

-- DETACH PARTITION checks this again, also behind row security, but with the application
-- locked out.
CREATE OR REPLACE FUNCTION idgen_internal.unless_referred_to(s idgen_internal.step)
RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '2s'
AS $$
DECLARE
    key_column CONSTANT name := idgen_internal.partition_key(s.parent);
    k pg_constraint;
    owner oid;
    is_referred_to boolean;
BEGIN
    PERFORM idgen_internal.check_trusted(s.partition);
    FOR k IN SELECT * FROM idgen_internal.foreign_keys_to(s.partition) LOOP
        owner := (SELECT c.relowner FROM pg_class c WHERE c.oid = k.conrelid);
        IF NOT pg_has_role(owner, current_user, 'USAGE') THEN
            RETURN idgen_internal.keep(
                s, format('table %s, which belongs to another role, may refer to it',
                          k.conrelid::regclass),
                format('ALTER TABLE %s OWNER TO %I', k.conrelid::regclass, current_user),
                idgen_internal.sqlstate_of('insufficient_privilege'));
        END IF;
        PERFORM idgen_internal.check_trusted(k.conrelid);
        CONTINUE WHEN row_security_active(k.conrelid) OR row_security_active(s.partition);

        EXECUTE format('SELECT EXISTS (SELECT 1 FROM %s JOIN %s p ON %s)',
                       idgen_internal.referring_rows(k), s.partition::regclass,
                       idgen_internal.reference_condition(k, key_column, s.ids))
        INTO is_referred_to;
        IF is_referred_to THEN
            RETURN idgen_internal.keep_for_key(s, k);
        END IF;
    END LOOP;
    RETURN s;
END
$$;
COMMENT ON FUNCTION idgen_internal.unless_referred_to IS
    'the step that retires a partition, or the report that rows refer to it';

CREATE OR REPLACE FUNCTION idgen_internal.take_out(s idgen_internal.step)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    partition CONSTANT regclass := s.partition;
    report idgen_internal.step;
    key name;
BEGIN
    IF s.kind <> 'finish detach' THEN
        report := idgen_internal.keep_if_unread(s);
        IF report.kind = 'keep' THEN
            RAISE restrict_violation USING
                MESSAGE = report.note,
                HINT = ltrim(report.remedy, '- ');
        END IF;
        PERFORM idgen_internal.record_retired(s);
    END IF;

    IF s.kind <> 'drop' OR EXISTS (SELECT FROM idgen_internal.foreign_keys_to(partition)) THEN
        EXECUTE format('ALTER TABLE %s DETACH PARTITION %s %s', s.parent::regclass, partition,
                       CASE s.kind WHEN 'finish detach' THEN 'FINALIZE' END);
    END IF;

    IF s.kind = 'drop' THEN
        EXECUTE format('DROP TABLE %s', partition);
        RETURN;
    ELSIF s.kind = 'detach' THEN
        -- It loses its foreign keys to tables that expire, which it would hold back for ever.
        FOR key IN
            SELECT k.conname
            FROM pg_constraint k
            WHERE (k.conrelid, k.contype, k.conparentid) = (partition, 'f', 0)
              AND (idgen_internal.policy_of(k.confrelid)).retain IS NOT NULL
        LOOP
            EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', partition, key);
        END LOOP;
    END IF;
    PERFORM idgen_internal.close_detached(partition, s.parent);
END
$$;
COMMENT ON FUNCTION idgen_internal.take_out IS 'drops or detaches a partition; needs the locks';

-- DETACH PARTITION CONCURRENTLY cannot run in a procedure, nor beside a default partition.
CREATE OR REPLACE FUNCTION idgen_internal.remove_partition(
    s idgen_internal.step,
    lock_wait interval,
    retry_for interval)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    referrers CONSTANT regclass[] :=
        ARRAY(SELECT k.conrelid FROM idgen_internal.foreign_keys_to(s.partition) k);
    report CONSTANT text := format('%s partition %s of table %s',
                                   CASE s.kind WHEN 'drop' THEN 'dropped' ELSE 'detached' END,
                                   s.partition::regclass, s.parent::regclass);
    detail CONSTANT text := format('It held the IDs from %s until %s.',
                                   idgen_internal.start_time(s.ids),
                                   idgen_internal.end_time(s.ids));
    p idgen_internal.policy := idgen_internal.policy_of(s.parent);
    tables regclass[] := ARRAY(SELECT idgen_internal.partition_tree(s.partition));
    work text := format('idgen_internal.take_out(%L)', s);
BEGIN
    PERFORM idgen_internal.check_trusted(rel) FROM unnest(referrers || s.partition::regclass) rel;
    p.known := p.known - multirange(s.ids);
    p.strangers := p.strangers - multirange(s.ids);
    PERFORM idgen_internal.write_seal(p);

    IF s.kind <> 'finish detach' THEN
        tables := s.parent::regclass || tables;
    END IF;
    tables := tables || idgen_internal.partition_default(s.parent) || referrers;

    -- A plain DROP does not lock the tables that the partition refers to.
    IF s.kind <> 'drop' OR referrers <> '{}' THEN
        tables := tables || idgen_internal.referenced_tables(s.partition);
    END IF;
    IF referrers <> '{}' THEN
        work := format('idgen_internal.without_row_security(%L, %L)',
                       referrers::oid[] || s.partition, work);
    END IF;
    PERFORM idgen_internal.with_locks(array_remove(tables, NULL), '{}', work, lock_wait, retry_for);

    RAISE LOG 'idgen %', report USING DETAIL = detail;
    RAISE NOTICE '%', report USING DETAIL = detail;
END
$$;
COMMENT ON FUNCTION idgen_internal.remove_partition IS
    'takes the locks, drops or detaches a partition, and logs that';

-- It decides again, since the policy, the clock or the partition may have changed after the plan.
CREATE OR REPLACE FUNCTION idgen_internal.retire(
    s idgen_internal.step,
    lock_wait interval,
    retry_for interval)
RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    p CONSTANT idgen_internal.policy := idgen_internal.observe(idgen_internal.policy_of(s.parent));
    cause text;
    hint text;
    k pg_constraint;
BEGIN
    IF s IN (SELECT e FROM idgen_internal.expired_partitions(p) e) THEN
        PERFORM idgen_internal.remove_partition(s, lock_wait, retry_for);
    END IF;
    RETURN NULL;
EXCEPTION
    WHEN foreign_key_violation THEN
        GET STACKED DIAGNOSTICS cause = CONSTRAINT_NAME;
        SELECT key.*
        INTO k
        FROM idgen_internal.foreign_keys_to(s.partition) key
        LEFT JOIN pg_constraint named
            ON named.conname = cause AND key.oid IN (named.oid, named.conparentid)
        ORDER BY named.oid IS NULL
        LIMIT 1;
        RETURN idgen_internal.keep_for_key(s, k);
    WHEN restrict_violation THEN
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
        RETURN idgen_internal.new_step('keep', s.parent, s.partition, s.ids,
                                       note => SQLERRM, remedy => '-- ' || hint);
    WHEN dependent_objects_still_exist THEN
        GET STACKED DIAGNOSTICS cause = PG_EXCEPTION_DETAIL;
        RETURN idgen_internal.keep(
            s, format('other objects depend on it (%s)', replace(cause, E'\n', '; ')),
            idgen_internal.detach_statement(s.partition), SQLSTATE);
END
$$;
COMMENT ON FUNCTION idgen_internal.retire IS
    'the step that drops or detaches an expired partition; returns the reason if it keeps it';

-- While DETACH PARTITION CONCURRENTLY waits for older transactions, it holds no lock on the
-- table, and other roles cannot see its statement.  The wait itself is all that shows.
CREATE OR REPLACE FUNCTION idgen_internal.is_detach_abandoned(partition regclass)
RETURNS boolean
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (SELECT FROM pg_inherits i WHERE i.inhrelid = partition AND i.inhdetachpending)
       AND NOT EXISTS (
           SELECT
           FROM pg_locks l
           JOIN pg_stat_activity a ON a.pid = l.pid
           WHERE l.locktype = 'virtualxid'
             AND NOT l.granted
             AND a.datname = current_database())
$$;
COMMENT ON FUNCTION idgen_internal.is_detach_abandoned IS
    'whether a partition is half detached, and nobody is at work on it';
