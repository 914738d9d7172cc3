--
-- Setting and removing a policy
--

-- A policy that was confirmed before keeps what it has seen, so that setting it again, as each
-- deploy may, adopts no stranger and believes no wrong clock.
CREATE OR REPLACE FUNCTION idgen_internal.new_policy(parent regclass, step interval, ahead interval, retain interval, time_zone text,
                                                     detach boolean, partition_schema regnamespace) RETURNS idgen_internal.policy
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_first CONSTANT boolean := NOT EXISTS (SELECT FROM idgen_internal.policy_triggers t WHERE t.parent = new_policy.parent);
    p idgen_internal.policy;
BEGIN
    BEGIN
        p := idgen_internal.policy_of(parent);
    EXCEPTION WHEN data_exception THEN
        NULL;  -- a trigger that was written by hand
    END;
    IF p.known IS NOT NULL THEN
        p := idgen_internal.observe(p);
    END IF;

    SELECT parent, 'idgen_partitioning', step, ahead, retain, time_zone, coalesce(detach, p.detach, false),
           coalesce((SELECT nspname FROM pg_namespace WHERE oid = partition_schema), p.partition_schema),
           true, p.is_enabled IS NOT false, idgen_internal.referrer_names(parent), NULL
    INTO p.parent, p.trigger_name, p.step, p.ahead, p.retain, p.time_zone, p.detach, p.partition_schema,
         p.is_confirmed, p.is_enabled, p.referrers, p.referrer_lost_at;
    RETURN idgen_internal.observe(CASE WHEN p.known IS NULL THEN idgen_internal.first_seal(p, is_first) ELSE p END);
END
$$;
COMMENT ON FUNCTION idgen_internal.new_policy IS 'the policy that a call asks for, with its seal; not yet stored';

CREATE OR REPLACE FUNCTION idgen_internal.check_schema(parent regclass, schema regnamespace) RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner CONSTANT regrole := (SELECT relowner FROM pg_class WHERE oid = parent);
BEGIN
    IF schema = pg_my_temp_schema() OR (SELECT relpersistence = 't' FROM pg_class WHERE oid = parent) THEN
        RAISE wrong_object_type USING MESSAGE = format('cannot set a policy on %s with temporary partitions', parent);
    ELSIF NOT (has_schema_privilege(owner, schema, 'CREATE') AND has_schema_privilege(owner, schema, 'USAGE')) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %s cannot create partitions in schema %s', owner, schema),
            DETAIL = 'Maintenance runs with the rights of the table''s owner.',
            HINT = format('Run GRANT USAGE, CREATE ON SCHEMA %s TO %s.', schema, owner);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_schema IS 'refuses a schema in which maintenance could not create a table''s partitions';

CREATE OR REPLACE FUNCTION idgen_internal.announce(p idgen_internal.policy) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET IntervalStyle = postgres_verbose AS $$
DECLARE
    expired CONSTANT idgen_internal.step[] := ARRAY(SELECT idgen_internal.expired_partitions(p, idgen_internal.cutoff_id(p)));
    s idgen_internal.step;
    publication name;
BEGIN
    IF p.retain IS NOT NULL THEN
        RAISE NOTICE 'the next run of idgen_maintain will % %', CASE WHEN p.detach THEN 'detach' ELSE 'drop' END,
                     (SELECT coalesce(string_agg(partition::regclass::text, ', '), 'no partition of ' || p.parent::regclass)
                      FROM unnest(expired) WHERE kind <> 'keep')
            USING DETAIL = format('A partition expires when all of it is %s old.', ltrim(p.retain::text, '@ '));
    END IF;
    FOR s IN SELECT * FROM unnest(expired) WHERE kind = 'keep' LOOP
        RAISE NOTICE '%', s.note USING HINT = 'To resolve this, run: ' || s.remedy;
    END LOOP;

    FOR publication IN
        SELECT pubname FROM pg_publication u
        WHERE NOT pubviaroot AND (puballtables OR EXISTS (
            SELECT FROM pg_class c WHERE c.oid IN (SELECT relid FROM pg_partition_ancestors(p.parent) UNION SELECT idgen_internal.partition_tree(p.parent))
            AND (c.oid IN (SELECT prrelid FROM pg_publication_rel WHERE prpubid = u.oid)
                 OR c.relnamespace IN (SELECT pnnspid FROM pg_publication_namespace WHERE pnpubid = u.oid))))
    LOOP
        RAISE WARNING 'subscribers to publication % will not get the rows of new partitions of %', quote_ident(publication), p.parent::regclass USING
            HINT = format('Run ALTER PUBLICATION %I SET (publish_via_partition_root = true), and refresh each subscription with copy_data = false.', publication);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.announce IS 'tells the caller what a policy will remove, and whom it will leave out';

-- The steps after the first are left to maintenance as soon as they hold somebody up.
CREATE OR REPLACE FUNCTION idgen_internal.store_policy(p idgen_internal.policy, steps idgen_internal.step[], is_changed boolean) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_internal.write_trigger(p.parent, idgen_internal.policy_argument(p)) WHERE is_changed;
    IF is_changed AND NOT p.is_enabled THEN
        EXECUTE format('ALTER TABLE %s DISABLE TRIGGER %I', p.parent::regclass, p.trigger_name);
    END IF;
    p.known := p.known + idgen_internal.partition_coverage(p.parent);
    PERFORM idgen_internal.write_seal(p);
    FOR i IN 1 .. cardinality(steps) LOOP
        IF i > 1 AND idgen_internal.holds_others_up() THEN
            RAISE WARNING 'other sessions were waiting for table %, so some of its partitions are left to maintenance', p.parent::regclass
                USING HINT = format('Run CALL %s(%L).', idgen_internal.public_name('idgen_maintain'), p.parent::regclass);
            EXIT;
        END IF;
        PERFORM idgen_internal.run_step(steps[i], '25 ms', '0', false);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.store_policy IS 'stores a policy and runs its first steps; needs the locks';

-- All of this is one transaction, whose locks last until its end.  So what needs none is done first.
CREATE OR REPLACE FUNCTION idgen_internal.set_policy(p idgen_internal.policy, is_changed boolean) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parent CONSTANT regclass := p.parent;
    present_id CONSTANT bigint := idgen_internal.first_id_at(date_trunc('milliseconds', clock_timestamp()));
    creates idgen_internal.step[] := ARRAY(SELECT s FROM idgen_internal.plan_partitions(p) s
                                           WHERE kind = 'create' AND fence IS NULL AND NOT ids << int8range(present_id, NULL));
    moves CONSTANT idgen_internal.step[] := ARRAY(SELECT s FROM idgen_internal.plan_care(p) s WHERE kind IN ('close', 'set schema'));
    exclusive regclass[] := '{}';
    shared regclass[] := '{}';
BEGIN
    IF creates <> '{}' THEN
        exclusive := idgen_internal.locks_to_attach(parent, lower((creates[1]).ids));
        shared := idgen_internal.linked_tables(parent);
    END IF;
    IF exclusive || shared = '{}' THEN
        PERFORM idgen_internal.create_partition(s, '100 ms', '10 seconds') FROM unnest(creates) s;
        creates := '{}';
    END IF;
    PERFORM idgen_internal.with_locks(exclusive || ARRAY(SELECT parent WHERE moves <> '{}'), shared || ARRAY(SELECT parent WHERE is_changed),
                                      format('idgen_internal.store_policy(%L, %L, %L)', p, creates || moves, is_changed));
END
$$;
COMMENT ON FUNCTION idgen_internal.set_policy IS 'stores a policy, and creates the partitions from now on; runs as the owner';

-- The settings fix the text in which a policy is handed to as_owner.
CREATE OR REPLACE FUNCTION idgen_internal.set_partitioning(parent regclass, step interval, ahead interval, retain interval, time_zone text,
                                                           detach boolean, partition_schema regnamespace) RETURNS SETOF regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp SET IntervalStyle = postgres SET DateStyle = ISO SET jit = off AS $$
DECLARE
    p idgen_internal.policy;
    before regclass[];
    is_changed boolean;
BEGIN
    IF num_nulls(parent, step, time_zone) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the arguments parent, step and time_zone of idgen_set_partitioning must not be null';
    END IF;
    PERFORM idgen_internal.partition_key(parent), idgen_internal.check_owner(parent), idgen_internal.partition_pattern(step);
    ahead := coalesce(ahead, 4 * step);
    PERFORM idgen_internal.check_policy(step, ahead, retain, time_zone);

    PERFORM idgen_internal.take_turn(ARRAY[parent], '10 seconds');
    before := ARRAY(SELECT partition FROM idgen_internal.partition_bounds(parent));
    p := idgen_internal.new_policy(parent, step, ahead, retain, time_zone, detach, partition_schema);
    PERFORM idgen_internal.check_schema(parent, idgen_internal.partition_schema(p));
    PERFORM idgen_internal.announce(p);
    SELECT array_agg((trigger_name, arguments)::text) IS DISTINCT FROM ARRAY[(
        p.trigger_name, convert_to(idgen_internal.policy_argument(p)::text, getdatabaseencoding()) || decode('00', 'hex'))::text]
    INTO is_changed FROM idgen_internal.policy_triggers t WHERE t.parent = p.parent;

    -- A remedy from the last run could bring the old policy back, or delete rows for its sake.
    UPDATE idgen_internal.own_runs SET kept = NULL, remedies = NULL WHERE is_changed AND table_id = parent::oid;
    PERFORM idgen_internal.as_owner(parent, format('idgen_internal.set_policy(%L, %L)', p, is_changed));
    RETURN QUERY SELECT partition FROM idgen_internal.partition_bounds(parent) WHERE partition <> ALL (before) ORDER BY ids;
END
$$;
COMMENT ON FUNCTION idgen_internal.set_partitioning IS 'does the work of idgen_set_partitioning';

CREATE OR REPLACE FUNCTION @extschema@.idgen_set_partitioning(parent regclass, step interval, ahead interval DEFAULT NULL,
    retain interval DEFAULT NULL, time_zone text DEFAULT 'UTC', detach boolean DEFAULT NULL, partition_schema regnamespace DEFAULT NULL)
RETURNS SETOF regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM idgen_internal.set_partitioning(parent, step, ahead, retain, time_zone, detach, partition_schema)
$$;
COMMENT ON FUNCTION @extschema@.idgen_set_partitioning(regclass, interval, interval, interval, text, boolean, regnamespace) IS
    'records how idgen_maintain is to partition a table, and creates and returns its first partitions';

CREATE OR REPLACE FUNCTION @extschema@.idgen_unset_partitioning(parent regclass) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF parent IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'argument of idgen_unset_partitioning must not be null';
    END IF;
    PERFORM idgen_internal.check_owner(parent);
    IF NOT EXISTS (SELECT FROM idgen_internal.policy_triggers t WHERE t.parent = idgen_unset_partitioning.parent) THEN
        RETURN false;
    END IF;

    -- No later run would drop a fence.
    PERFORM idgen_internal.as_owner(parent, format('idgen_internal.with_locks(%L, %L, %L)',
        ARRAY(SELECT parent::oid UNION SELECT idgen_internal.partition_default(parent) FROM idgen_internal.fences(parent)), '{}',
        format('concat(idgen_internal.write_trigger(%L, NULL), (SELECT idgen_internal.set_fence(%1$L, NULL) FROM idgen_internal.fences(%1$L) LIMIT 1))',
               parent::oid)));
    RETURN true;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_unset_partitioning(regclass) IS 'removes the policy of a table and keeps its partitions; false if it had none';
