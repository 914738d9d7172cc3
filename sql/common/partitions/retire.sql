--
-- Retiring partitions: dropping or detaching them
--

CREATE OR REPLACE FUNCTION idgen_internal.keep(s idgen_internal.step, reason text, remedy text, error_code text DEFAULT NULL)
RETURNS idgen_internal.step
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT idgen_internal.new_step('keep', s.parent, s.partition, s.ids, remedy => remedy, error_code => error_code,
                                   note => format('partition %s is kept, because %s', s.partition::regclass, reason))
$$;
COMMENT ON FUNCTION idgen_internal.keep IS 'the report that takes the place of a step';

CREATE OR REPLACE FUNCTION idgen_internal.detach_statement(partition regclass) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT %s(%L)', idgen_internal.public_name('idgen_detach_partition'), partition)
$$;
COMMENT ON FUNCTION idgen_internal.detach_statement IS 'the statement with which a user makes a partition an ordinary table';

-- Rules 1 and 3 are decided here, and nowhere else.  The policy must have just been observed.
-- The rows of a foreign table are not ours to expire, nor those that somebody began to detach.
CREATE OR REPLACE FUNCTION idgen_internal.expired_partitions(p idgen_internal.policy, cutoff_id bigint) RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET IntervalStyle = postgres AS $$
DECLARE
    s idgen_internal.step := idgen_internal.new_step(CASE WHEN p.detach THEN 'detach' ELSE 'drop' END, p.parent);
BEGIN
    FOR s.partition, s.ids IN SELECT partition, ids FROM idgen_internal.partition_bounds(p.parent)
                              WHERE upper(ids) <= cutoff_id AND NOT is_detaching ORDER BY ids
    LOOP
        CONTINUE WHEN EXISTS (SELECT FROM idgen_internal.partition_tree(s.partition) rel JOIN pg_class ON oid = rel WHERE relkind = 'f');
        RETURN NEXT CASE
            WHEN lower_inf(s.ids) OR lower(s.ids) < idgen_internal.serial_key_limit() THEN
                idgen_internal.keep(s, 'it may hold serial keys, though all of its IDs have expired', idgen_internal.detach_statement(s.partition))
            WHEN p.strangers && s.ids THEN
                idgen_internal.keep(s, 'it had already expired when maintenance first saw it, or comes from another epoch', idgen_internal.detach_statement(s.partition))
            WHEN NOT p.is_confirmed THEN
                idgen_internal.keep(s, 'the table''s owner has not confirmed its policy', idgen_internal.policy_statement(p), '55000')
            WHEN NOT p.is_enabled THEN
                idgen_internal.keep(s, 'the trigger of the policy is disabled',
                                    format('ALTER TABLE %s ENABLE TRIGGER %I', p.parent::regclass, p.trigger_name))
            WHEN idgen_internal.first_id_at(p.jumped_to) > cutoff_id THEN
                idgen_internal.keep(s, format('the clock may be %s ahead', date_trunc('minute', p.jumped_to - p.jumped_from)),
                                    format('CALL %s(%L, trust_clock => true)', idgen_internal.public_name('idgen_maintain'), p.parent::regclass), '55000')
            WHEN p.referrer_lost_at IS NOT NULL THEN
                idgen_internal.keep(s, 'a foreign key to the table went missing within the last day, as during a restore', idgen_internal.policy_statement(p))
            ELSE s END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.expired_partitions IS 'for each partition that has expired, the step that retires it or the reason to keep it';

-- One null ends a reference, so the other columns of a key, such as a tenant, stay unless the key says otherwise.
CREATE OR REPLACE FUNCTION idgen_internal.keep_for_key(s idgen_internal.step, k pg_constraint) RETURNS idgen_internal.step
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT idgen_internal.keep(s,
        concat(format('rows of table %s refer to it', rel), CASE WHEN nulls IS NULL THEN ', and deleting those cascades to ' || idgen_internal.cascades_from(rel) END),
        idgen_internal.one_statement(ARRAY[rel, s.partition::regclass],
            CASE WHEN nulls IS NULL THEN format('DELETE FROM %s USING', target) ELSE format('UPDATE %s SET %s FROM', target, nulls) END
            || format(' %s p WHERE %s', s.partition::regclass, idgen_internal.reference_condition(k, NULL, NULL)), idgen_internal.remedy_check(s.parent)), '23503')
    FROM (SELECT k.conrelid::regclass, idgen_internal.referring_rows(k), string_agg(format('%I = NULL', attname), ', ') FROM pg_attribute
          WHERE attrelid = k.conrelid AND NOT attnotnull AND k.confdeltype <> 'c' AND attnum = ANY (coalesce(k.confdelsetcols, (
              SELECT ARRAY[referring] FROM unnest(k.confkey, k.conkey) c (referenced, referring) JOIN pg_attribute p ON p.attnum = referenced
              WHERE (p.attrelid, p.attname) = (k.confrelid, idgen_internal.partition_key(s.parent)) AND k.confmatchtype = 's' AND k.confdeltype <> 'n'
          ), k.conkey))) r (rel, target, nulls)
$$;
COMMENT ON FUNCTION idgen_internal.keep_for_key IS 'the report that rows refer to a partition through a foreign key';

-- DETACH PARTITION checks this again, also behind row security, but with the application locked out.
CREATE OR REPLACE FUNCTION idgen_internal.unless_referred_to(s idgen_internal.step) RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
DECLARE
    k pg_constraint;
BEGIN
    PERFORM idgen_internal.check_trusted(s.partition);
    FOR k IN SELECT * FROM idgen_internal.foreign_keys_to(s.partition) LOOP
        IF NOT pg_has_role((SELECT relowner FROM pg_class WHERE oid = k.conrelid), current_user, 'USAGE') THEN
            RETURN idgen_internal.keep(s, format('table %s, which belongs to another role, may refer to it', k.conrelid::regclass),
                                       format('ALTER TABLE %s OWNER TO %I', k.conrelid::regclass, current_user), '42501');
        END IF;
        PERFORM idgen_internal.check_trusted(k.conrelid);
        CONTINUE WHEN row_security_active(k.conrelid) OR row_security_active(s.partition);
        IF idgen_internal.evaluate(format('EXISTS (SELECT 1 FROM %s JOIN %s p ON %s)', idgen_internal.referring_rows(k), s.partition::regclass,
                                          idgen_internal.reference_condition(k, idgen_internal.partition_key(s.parent), s.ids)))::boolean THEN
            RETURN idgen_internal.keep_for_key(s, k);
        END IF;
    END LOOP;
    RETURN s;
END
$$;
COMMENT ON FUNCTION idgen_internal.unless_referred_to IS 'the step that retires a partition, or the report that rows refer to it';

-- A detached table loses its foreign keys to tables that expire, which it would hold back for ever.
CREATE OR REPLACE FUNCTION idgen_internal.take_out(s idgen_internal.step) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    partition CONSTANT regclass := s.partition;
    key name;
BEGIN
    IF s.kind <> 'drop' OR EXISTS (SELECT FROM idgen_internal.foreign_keys_to(partition)) THEN
        EXECUTE format('ALTER TABLE %s DETACH PARTITION %s %s', s.parent::regclass, partition, CASE s.kind WHEN 'finish detach' THEN 'FINALIZE' END);
    END IF;
    IF s.kind = 'drop' THEN
        EXECUTE format('DROP TABLE %s', partition);
        RETURN;
    END IF;
    FOR key IN SELECT conname FROM pg_constraint WHERE conrelid = partition AND contype = 'f' AND conparentid = 0
               AND s.kind = 'detach' AND (idgen_internal.policy_of(confrelid)).retain IS NOT NULL
    LOOP
        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', partition, key);
    END LOOP;
    PERFORM idgen_internal.close_detached(partition, s.parent);
END
$$;
COMMENT ON FUNCTION idgen_internal.take_out IS 'drops or detaches a partition; needs the locks';

-- DETACH PARTITION CONCURRENTLY cannot run in a procedure, nor beside a default partition.
-- A plain DROP does not lock the tables that the partition refers to.
CREATE OR REPLACE FUNCTION idgen_internal.remove_partition(s idgen_internal.step, lock_wait interval, retry_for interval) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name CONSTANT text := s.partition::regclass;
    referrers CONSTANT regclass[] := ARRAY(SELECT conrelid FROM idgen_internal.foreign_keys_to(s.partition));
    p idgen_internal.policy := idgen_internal.policy_of(s.parent);
    report CONSTANT text := format('%s partition %s of table %s', CASE s.kind WHEN 'drop' THEN 'dropped' ELSE 'detached' END, name, s.parent::regclass);
    detail CONSTANT text := format('It held the IDs from %s until %s.', idgen_internal.start_time(s.ids), idgen_internal.end_time(s.ids));
BEGIN
    PERFORM idgen_internal.check_trusted(t) FROM unnest(referrers || s.partition::regclass) t;
    p.known := p.known - multirange(s.ids);
    p.strangers := p.strangers - multirange(s.ids);
    PERFORM idgen_internal.write_seal(p);
    PERFORM idgen_internal.with_locks(
        ARRAY(SELECT s.parent::regclass WHERE s.kind <> 'finish detach' UNION SELECT idgen_internal.partition_default(s.parent)
              UNION SELECT idgen_internal.partition_tree(s.partition)
              UNION SELECT unnest(referrers || idgen_internal.referenced_tables(s.partition)) WHERE s.kind <> 'drop' OR referrers <> '{}'),
        '{}', format('idgen_internal.without_row_security(%L, %L)', CASE WHEN referrers <> '{}' THEN referrers::oid[] || s.partition ELSE '{}' END,
                     format('idgen_internal.take_out(%L)', s)), lock_wait, retry_for);
    RAISE LOG 'idgen %', report USING DETAIL = detail;
    RAISE NOTICE '%', report USING DETAIL = detail;
END
$$;
COMMENT ON FUNCTION idgen_internal.remove_partition IS 'takes the locks, drops or detaches a partition, and logs that';

-- It decides again, since the policy, the clock or the partition may have changed after the plan.
CREATE OR REPLACE FUNCTION idgen_internal.retire(s idgen_internal.step, lock_wait interval, retry_for interval) RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p CONSTANT idgen_internal.policy := idgen_internal.policy_of(s.parent);
    cutoff_id CONSTANT bigint := idgen_internal.cutoff_id(p);
    cause text;
BEGIN
    IF s IN (SELECT e FROM idgen_internal.expired_partitions(idgen_internal.observe(p), cutoff_id) e) THEN
        PERFORM idgen_internal.remove_partition(s, lock_wait, retry_for);
    END IF;
    RETURN NULL;
EXCEPTION
    WHEN foreign_key_violation THEN
        GET STACKED DIAGNOSTICS cause = CONSTRAINT_NAME;
        RETURN (SELECT idgen_internal.keep_for_key(s, k) FROM idgen_internal.foreign_keys_to(s.partition) k
                ORDER BY EXISTS (SELECT FROM pg_constraint WHERE conname = cause AND k.oid IN (oid, conparentid)) DESC LIMIT 1);
    WHEN dependent_objects_still_exist THEN
        GET STACKED DIAGNOSTICS cause = PG_EXCEPTION_DETAIL;
        RETURN idgen_internal.keep(s, format('other objects depend on it (%s)', replace(cause, E'\n', '; ')),
                                   idgen_internal.detach_statement(s.partition), SQLSTATE);
END
$$;
COMMENT ON FUNCTION idgen_internal.retire IS 'the step that drops or detaches an expired partition; returns the reason if it keeps it';

-- While DETACH PARTITION CONCURRENTLY waits for older transactions, it holds no lock on the
-- table, and other roles cannot see its statement.  The wait itself is all that shows.
CREATE OR REPLACE FUNCTION idgen_internal.is_detach_abandoned(partition regclass) RETURNS boolean
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = partition AND inhdetachpending)
           AND NOT EXISTS (SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
                           WHERE locktype = 'virtualxid' AND NOT granted AND datname = current_database())
$$;
COMMENT ON FUNCTION idgen_internal.is_detach_abandoned IS 'whether a partition is half detached, and nobody is at work on it';
