--
-- Setting and removing a policy
--

-- An argument that is left out keeps its value, but for "retain": to keep rows is always safe.
-- A policy that was confirmed before keeps what it has seen, so that setting it again, as each
-- deploy may, adopts no stranger and believes no wrong clock.
CREATE OR REPLACE FUNCTION idgen_internal.new_policy(
    parent regclass,
    step interval,
    ahead interval,
    retain interval,
    time_zone text,
    detach boolean,
    partition_schema regnamespace)
RETURNS idgen_internal.policy
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    steps_ahead CONSTANT int := 4;
    is_first CONSTANT boolean := NOT EXISTS (
        SELECT FROM idgen_internal.policy_triggers t WHERE t.parent = new_policy.parent);
    p idgen_internal.policy;
    proposed idgen_internal.policy;
BEGIN
    BEGIN
        p := idgen_internal.checked_policy(parent);
    EXCEPTION WHEN data_exception THEN
        p := NULL;  -- a trigger that was written by hand
    END;
    IF p.retain IS NOT NULL AND retain IS NULL THEN
        RAISE NOTICE 'table % will now keep its partitions for ever', parent
            USING HINT = 'To go on retiring them, pass retain again.';
    END IF;

    -- Partitions are judged by the old "retain", and the time since the last run by both.
    IF p.known IS NOT NULL THEN
        proposed := p;
        proposed.retain := retain;
        p.uncounted := (idgen_internal.count_time(proposed)).uncounted;
        p := idgen_internal.observe(p);
    END IF;

    p.parent := parent;
    p.trigger_name := 'idgen_partitioning';
    p.ahead := coalesce(ahead, CASE WHEN p.step = step THEN p.ahead END, steps_ahead * step);
    p.step := step;
    p.retain := retain;
    p.time_zone := coalesce(time_zone, p.time_zone, 'UTC');
    p.detach := coalesce(detach, p.detach, false);
    p.partition_schema := coalesce(
        (SELECT n.nspname FROM pg_namespace n WHERE n.oid = partition_schema), p.partition_schema);
    p.is_confirmed := true;
    p.is_enabled := p.is_enabled IS NOT false;
    p.referrers := idgen_internal.referrer_names(parent);
    p.referrer_lost_at := NULL;

    IF p.known IS NULL THEN
        p := idgen_internal.first_seal(p, is_first);
    END IF;
    RETURN idgen_internal.observe(p);
END
$$;
COMMENT ON FUNCTION idgen_internal.new_policy IS
    'the policy that a call asks for, with its seal; not yet stored';

CREATE OR REPLACE FUNCTION idgen_internal.check_schema(parent regclass, schema regnamespace)
RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    owner regrole;
    is_temporary boolean;
BEGIN
    SELECT c.relowner, c.relpersistence = 't'
    INTO owner, is_temporary
    FROM pg_class c
    WHERE c.oid = parent;

    IF is_temporary OR schema = pg_my_temp_schema() THEN
        RAISE wrong_object_type USING
            MESSAGE = format('cannot set a policy on %s with temporary partitions', parent);
    ELSIF NOT has_schema_privilege(owner, schema, 'CREATE')
       OR NOT has_schema_privilege(owner, schema, 'USAGE')
    THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %s cannot create partitions in schema %s', owner, schema),
            DETAIL = 'Maintenance runs with the rights of the table''s owner.',
            HINT = format('Run GRANT USAGE, CREATE ON SCHEMA %s TO %s.', schema, owner);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_schema IS
    'refuses a schema in which maintenance could not create a table''s partitions';

CREATE OR REPLACE FUNCTION idgen_internal.announce(p idgen_internal.policy)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET IntervalStyle = postgres_verbose
AS $$
DECLARE
    expired CONSTANT idgen_internal.step[] := ARRAY(SELECT idgen_internal.expired_partitions(p));
    partitions CONSTANT text := (
        SELECT string_agg(e.partition::regclass::text, ', ')
        FROM unnest(expired) e
        WHERE e.kind <> 'keep');
    s idgen_internal.step;
BEGIN
    IF p.retain IS NOT NULL THEN
        RAISE NOTICE 'the next run of idgen_maintain will % %',
            CASE WHEN p.detach THEN 'detach' ELSE 'drop' END,
            coalesce(partitions, format('no partition of %s', p.parent::regclass))
        USING DETAIL = format('A partition expires when all of it is %s old.',
                              ltrim(p.retain::text, '@ '));
    END IF;
    FOR s IN SELECT * FROM unnest(expired) e WHERE e.kind = 'keep' LOOP
        RAISE NOTICE '%', s.note USING HINT = idgen_internal.advice(s);
    END LOOP;
    FOR s IN SELECT * FROM idgen_internal.stream_reports(p.parent) LOOP
        RAISE WARNING '%', s.note USING HINT = idgen_internal.advice(s);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.announce IS
    'tells the caller what a policy will remove, and whom it will leave out';

-- The steps after the first are left to maintenance as soon as they hold somebody up.
CREATE OR REPLACE FUNCTION idgen_internal.store_policy(
    p idgen_internal.policy,
    steps idgen_internal.step[],
    is_changed boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent CONSTANT regclass := p.parent;
BEGIN
    IF is_changed THEN
        PERFORM idgen_internal.write_trigger(parent, idgen_internal.policy_argument(p));
        IF NOT p.is_enabled THEN
            EXECUTE format('ALTER TABLE %s DISABLE TRIGGER %I', parent, p.trigger_name);
        END IF;
    END IF;
    p.known := p.known + idgen_internal.partition_coverage(parent);
    PERFORM idgen_internal.write_seal(p);

    FOR i IN 1 .. cardinality(steps) LOOP
        IF i > 1 AND idgen_internal.holds_others_up() THEN
            RAISE WARNING 'other sessions were waiting for table %, so some of its partitions '
                          'are left to maintenance', parent
            USING HINT = format('Run CALL %s(%L).',
                                idgen_internal.public_name('idgen_maintain'), parent);
            EXIT;
        END IF;
        PERFORM idgen_internal.run_step(
            steps[i], lock_wait => '25 ms', retry_for => '0', trust_clock => false);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.store_policy IS
    'stores a policy and runs its first steps; needs the locks';

-- All of this is one transaction, whose locks last until its end.  So what needs none is done
-- first.
CREATE OR REPLACE FUNCTION idgen_internal.set_policy(p idgen_internal.policy, is_changed boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent CONSTANT regclass := p.parent;
    from_now CONSTANT int8range :=
        int8range(idgen_internal.first_id_at(date_trunc('milliseconds', clock_timestamp())), NULL);
    creates idgen_internal.step[] := ARRAY(
        SELECT s
        FROM idgen_internal.plan_partitions(p, idgen_internal.default_bytes(parent)) s
        WHERE s.kind = 'create'
          AND s.fence IS NULL
          AND s.ids && from_now);
    moves CONSTANT idgen_internal.step[] := ARRAY(
        SELECT s
        FROM idgen_internal.plan_care(p) s
        WHERE s.kind IN ('close', 'set schema'));
    exclusive regclass[] := '{}'::regclass[];
    shared regclass[] := '{}'::regclass[];
BEGIN
    IF cardinality(creates) > 0 THEN
        exclusive := idgen_internal.locks_to_attach(parent, lower((creates[1]).ids));
        shared := idgen_internal.linked_tables(parent);
    END IF;
    IF cardinality(exclusive || shared) = 0 THEN
        PERFORM idgen_internal.create_partition(s, lock_wait => '100 ms', retry_for => '10 s')
        FROM unnest(creates) s;
        creates := '{}';
    END IF;

    IF cardinality(moves) > 0 THEN
        exclusive := exclusive || parent;
    END IF;
    IF is_changed THEN
        shared := shared || parent;
    END IF;
    PERFORM idgen_internal.with_locks(
        exclusive, shared,
        format('idgen_internal.store_policy(%L, %L, %L)', p, creates || moves, is_changed));
END
$$;
COMMENT ON FUNCTION idgen_internal.set_policy IS
    'stores a policy, and creates the partitions from now on; runs as the owner';

-- The settings fix the text in which a policy is handed to as_owner.
CREATE OR REPLACE FUNCTION idgen_internal.set_partitioning(
    parent regclass,
    step interval,
    ahead interval,
    retain interval,
    time_zone text,
    detach boolean,
    partition_schema regnamespace)
RETURNS SETOF regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET IntervalStyle = postgres
SET DateStyle = ISO
SET jit = off
AS $$
DECLARE
    p idgen_internal.policy;
    before regclass[];
    is_changed boolean;
BEGIN
    IF parent IS NULL OR step IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'the arguments parent and step of idgen_set_partitioning must not be null';
    END IF;
    PERFORM idgen_internal.partition_key(parent);
    PERFORM idgen_internal.check_owner(parent);
    PERFORM idgen_internal.partition_pattern(step);
    PERFORM idgen_internal.check_policy(step, ahead, retain, time_zone);

    PERFORM idgen_internal.take_turn(ARRAY[parent], retry_for => '10 s');
    before := ARRAY(SELECT b.partition FROM idgen_internal.partition_bounds(parent) b);
    p := idgen_internal.new_policy(
        parent, step, ahead, retain, time_zone, detach, partition_schema);
    PERFORM idgen_internal.check_schema(parent, idgen_internal.partition_schema(p));
    PERFORM idgen_internal.announce(p);

    -- A remedy from the last run could bring the old policy back, or delete rows for its sake.
    is_changed := NOT idgen_internal.has_trigger_for(p);
    IF is_changed THEN
        UPDATE idgen_internal.own_runs r
        SET kept = NULL, remedies = NULL
        WHERE r.table_id = parent::oid;
    END IF;
    PERFORM idgen_internal.as_owner(
        parent, format('idgen_internal.set_policy(%L, %L)', p, is_changed));

    RETURN QUERY
    SELECT b.partition
    FROM idgen_internal.partition_bounds(parent) b
    WHERE b.partition <> ALL (before)
    ORDER BY b.ids;
END
$$;
COMMENT ON FUNCTION idgen_internal.set_partitioning IS 'does the work of idgen_set_partitioning';

CREATE OR REPLACE FUNCTION @extschema@.idgen_set_partitioning(
    parent regclass,
    step interval,
    ahead interval DEFAULT NULL,
    retain interval DEFAULT NULL,
    time_zone text DEFAULT NULL,
    detach boolean DEFAULT NULL,
    partition_schema regnamespace DEFAULT NULL)
RETURNS SETOF regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT *
    FROM idgen_internal.set_partitioning(
        parent, step, ahead, retain, time_zone, detach, partition_schema)
$$;
COMMENT ON FUNCTION @extschema@.idgen_set_partitioning(
    regclass, interval, interval, interval, text, boolean, regnamespace) IS
    'records how idgen_maintain is to partition a table, and creates its first partitions';

-- No later run would drop a fence.
CREATE OR REPLACE FUNCTION idgen_internal.remove_policy(parent regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.write_trigger(parent, NULL);
    PERFORM idgen_internal.drop_fences(parent, NULL);
END
$$;
COMMENT ON FUNCTION idgen_internal.remove_policy IS
    'removes the policy of a table and its fences; needs the locks';

CREATE OR REPLACE FUNCTION @extschema@.idgen_unset_partitioning(parent regclass)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rel CONSTANT regclass := parent;
    tables regclass[];
    work text;
BEGIN
    IF rel IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'argument of idgen_unset_partitioning must not be null';
    END IF;
    PERFORM idgen_internal.check_owner(rel);
    IF NOT EXISTS (SELECT FROM idgen_internal.policy_triggers t WHERE t.parent = rel) THEN
        RETURN false;
    END IF;

    tables := rel || idgen_internal.fenced_tables(rel);
    work := format('idgen_internal.remove_policy(%L)', rel::oid);
    PERFORM idgen_internal.as_owner(
        rel, format('idgen_internal.with_locks(%L, %L, %L)', tables::oid[], '{}', work));
    RETURN true;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_unset_partitioning(regclass) IS
    'removes the policy of a table and keeps its partitions; false if it had none';
