--
-- Partitioning policies
--
-- A policy is the argument of a trigger on its table, and the trigger does nothing.
-- That makes it part of the table's definition: PostgreSQL itself keeps it through a
-- rename, writes it into every dump, and drops it with the table.  CREATE TABLE ...
-- LIKE does not copy it, so an archive of the same shape gets no retention.
--

CREATE OR REPLACE FUNCTION idgen_internal.partitioning_policy() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_policy IS 'does nothing; a trigger''s argument is the partitioning policy of its table';

CREATE OR REPLACE VIEW idgen_internal.policy_triggers AS
SELECT t.oid AS policy_id, t.tgrelid::pg_catalog.regclass AS parent, c.relowner AS owner, t.tgname AS trigger_name, t.tgargs AS arguments
FROM pg_catalog.pg_trigger t JOIN pg_catalog.pg_class c ON c.oid = t.tgrelid
WHERE t.tgfoid = 'idgen_internal.partitioning_policy()'::pg_catalog.regprocedure::pg_catalog.oid AND t.tgparentid = 0::pg_catalog.oid;
COMMENT ON VIEW idgen_internal.policy_triggers IS 'the triggers that hold partitioning policies';

CREATE OR REPLACE FUNCTION idgen_internal.policy_of(parent regclass,
    OUT step interval, OUT ahead interval, OUT retain interval, OUT time_zone text, OUT detach boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET IntervalStyle = postgres AS $$
BEGIN
    SELECT p.* INTO step, ahead, retain, time_zone, detach
    FROM idgen_internal.policy_triggers t,
         json_to_record(convert_from(rtrim(t.arguments, decode('00', 'hex')), getdatabaseencoding())::json)
             p (step interval, ahead interval, retain interval, time_zone text, detach boolean)
    WHERE t.parent = policy_of.parent ORDER BY t.policy_id LIMIT 1;
END
$$;
COMMENT ON FUNCTION idgen_internal.policy_of IS 'the partitioning policy of a table; nulls if it has none';

-- Days and months are those of the policy's zone.  The SET clause undoes the set_config.
CREATE OR REPLACE FUNCTION idgen_internal.policy_cutoff(at timestamptz, retain interval, time_zone text) RETURNS timestamptz
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
BEGIN
    PERFORM set_config('timezone', time_zone, true);
    RETURN least(at - retain, at);
END
$$;
COMMENT ON FUNCTION idgen_internal.policy_cutoff IS 'the time before which rows have expired; null if none ever does';

CREATE OR REPLACE FUNCTION idgen_internal.policy_check(step interval, ahead interval, retain interval, time_zone text) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_internal.partition_periods(step, now(), now(), time_zone);
    IF ahead NOT BETWEEN '1 millisecond' AND least(1000 * step, '400 years') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('ahead "%s" is out of range', ahead),
            DETAIL = 'It must be more than zero, and at most 1000 steps.';
    ELSIF retain NOT BETWEEN '1 millisecond' AND '100 years' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('retain "%s" is out of range', retain),
            DETAIL = 'It must be between 1 millisecond and 100 years.',
            HINT = 'To keep every partition, leave it out.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.policy_check IS 'refuses a policy that cannot be followed';

CREATE OR REPLACE FUNCTION idgen_internal.policy_store(parent regclass, policy json) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    existing name;
    unsafe_triggers CONSTANT text := current_setting('citus.enable_unsafe_triggers', true);
BEGIN
    PERFORM idgen_internal.take_turn(parent);
    existing := (SELECT t.trigger_name FROM idgen_internal.policy_triggers t WHERE t.parent = policy_store.parent
                 ORDER BY t.policy_id LIMIT 1);

    -- Citus refuses triggers because they fire on each shard, which is harmless here.
    PERFORM set_config('citus.enable_unsafe_triggers', 'on', true) WHERE unsafe_triggers IS NOT NULL;
    IF policy IS NOT NULL THEN
        EXECUTE format('CREATE %s TRIGGER %I AFTER TRUNCATE ON %s EXECUTE FUNCTION idgen_internal.partitioning_policy(%L)',
                       CASE WHEN existing IS NOT NULL THEN 'OR REPLACE' END, coalesce(existing, 'idgen_partitioning'), parent, policy);
    ELSIF existing IS NOT NULL THEN
        EXECUTE format('DROP TRIGGER %I ON %s', existing, parent);
    END IF;
    PERFORM set_config('citus.enable_unsafe_triggers', unsafe_triggers, true) WHERE unsafe_triggers IS NOT NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.policy_store IS 'writes the policy of a table, or with null removes it';

-- One step, so that a retry holds no lock from an earlier attempt.
CREATE OR REPLACE FUNCTION idgen_internal.step_set_policy(parent regclass, policy json) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET IntervalStyle = postgres AS $$
DECLARE
    wanted record;
    is_new boolean;
    calls text[];
    call text;
BEGIN
    PERFORM idgen_internal.take_turn(parent);
    SELECT * INTO wanted
    FROM json_to_record(policy) p (step interval, ahead interval, retain interval, time_zone text, detach boolean);
    is_new := wanted::text <> idgen_internal.policy_of(parent)::text;
    calls := ARRAY(
        SELECT p.call FROM idgen_internal.plan_creation(parent, wanted.step, wanted.ahead, wanted.retain, wanted.time_zone, true) p
        GROUP BY p.call ORDER BY bool_or(p.locks_parent) DESC, min(lower(p.ids)));

    -- Storing the policy waits for writers and holds up new ones, so it comes last if it can.
    -- But attaching locks the default partition and the tables at the other end of foreign
    -- keys, and a writer that waited for those would never finish.
    IF is_new AND (idgen_internal.partition_default(parent) IS NOT NULL
                   OR EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND parent IN (conrelid, confrelid))) THEN
        PERFORM idgen_internal.policy_store(parent, policy);
        is_new := false;
    END IF;
    FOREACH call IN ARRAY calls LOOP
        PERFORM idgen_internal.evaluate(call);
    END LOOP;
    IF is_new THEN
        PERFORM idgen_internal.policy_store(parent, policy);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.step_set_policy IS 'stores a policy, and creates the partitions from now on that no row is waiting for';

CREATE OR REPLACE FUNCTION @extschema@.idgen_set_partitioning(parent regclass, step interval, ahead interval DEFAULT NULL,
                                                  retain interval DEFAULT NULL, time_zone text DEFAULT 'UTC',
                                                  detach boolean DEFAULT false)
RETURNS SETOF regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10 SET search_path = pg_catalog, pg_temp SET IntervalStyle = postgres AS $$
DECLARE
    target record;
    before regclass[];
    clock_checked_at timestamptz;
BEGIN
    IF num_nulls(parent, step, time_zone, detach) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'only the arguments ahead and retain of idgen_set_partitioning may be null';
    END IF;
    PERFORM idgen_internal.partition_key(parent);
    PERFORM idgen_internal.check_owner(parent);
    PERFORM idgen_internal.partition_pattern(step);
    ahead := coalesce(ahead, 4 * step);
    PERFORM idgen_internal.policy_check(step, ahead, retain, time_zone);

    SELECT relowner::regrole AS owner, relnamespace::regnamespace AS schema, relpersistence INTO target FROM pg_class WHERE oid = parent;
    IF target.relpersistence = 't' THEN
        RAISE wrong_object_type USING MESSAGE = format('cannot set a policy on temporary table %s', parent);
    ELSIF NOT has_schema_privilege(target.owner, target.schema, 'CREATE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %s cannot create partitions in schema %s', target.owner, target.schema),
            DETAIL = 'Maintenance runs with the rights of the table''s owner.',
            HINT = format('GRANT CREATE ON SCHEMA %s TO %s.', target.schema, target.owner);
    END IF;

    before := ARRAY(SELECT partition FROM idgen_internal.partition_bounds(parent));
    IF (idgen_internal.policy_of(parent)).step IS NULL THEN
        clock_checked_at := idgen_internal.clock_vouched_for(parent);
    END IF;
    PERFORM idgen_internal.step_with_retries(parent, format('idgen_internal.step_set_policy(%L, %L)', parent::oid,
        json_build_object('step', step, 'ahead', ahead, 'retain', retain, 'time_zone', time_zone, 'detach', detach)));
    IF clock_checked_at IS NOT NULL THEN
        PERFORM idgen_internal.clock_record(parent, clock_checked_at, NULL, NULL);
    END IF;

    RETURN QUERY SELECT partition FROM idgen_internal.partition_bounds(parent) WHERE partition <> ALL (before) ORDER BY ids;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_set_partitioning(regclass, interval, interval, interval, text, boolean) IS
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
    PERFORM idgen_internal.step_with_retries(parent, format('idgen_internal.policy_store(%L, NULL)', parent::oid));
    RETURN true;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_unset_partitioning(regclass) IS 'removes the policy of a table and keeps its partitions; false if it had none';
