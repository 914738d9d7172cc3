--
-- Creating and detaching partitions without a policy
--

-- One fence for all ranges saves a scan of the default partition for each.
CREATE OR REPLACE FUNCTION idgen_internal.attach_all(parent regclass, model oid, names text[], children oid[], ranges int8range[], has_locks boolean) RETURNS oid[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bytes CONSTANT bigint := idgen_internal.default_bytes(parent);
    is_fenced CONSTANT boolean := cardinality(ranges) > 1 AND bytes > 0;
BEGIN
    -- A scan cannot be given up halfway, so a long one starts only if nobody soon waits for its lock.
    IF bytes > pg_size_bytes('64 MB') THEN
        PERFORM pg_sleep(0.2);
        IF idgen_internal.holds_others_up('0') THEN
            RAISE program_limit_exceeded USING
                MESSAGE = format('could not scan default partition %s without holding up other sessions', idgen_internal.partition_default(parent)),
                HINT = 'Try again when the table is idle, or leave the partitions to idgen_maintain(), which scans while traffic goes on.';
        END IF;
    END IF;
    PERFORM idgen_internal.set_fence(parent, '{(,)}' - int8multirange(VARIADIC ranges)), idgen_internal.validate_fence(parent) WHERE is_fenced;
    FOR i IN 1 .. cardinality(ranges) LOOP
        IF has_locks AND i > 1 AND idgen_internal.holds_others_up() THEN
            RAISE program_limit_exceeded USING
                MESSAGE = format('could not attach %s partitions to table %s without holding up other sessions', cardinality(ranges), parent),
                HINT = format('Create at most %s in one transaction, or leave them to idgen_maintain().', greatest(1, i / 2));
        END IF;
        children[i] := idgen_internal.add_partition(parent, model, names[i], children[i], ranges[i]);
    END LOOP;
    PERFORM idgen_internal.set_fence(parent, NULL) WHERE is_fenced;
    RETURN children;
END
$$;
COMMENT ON FUNCTION idgen_internal.attach_all IS 'attaches a table for each range; needs the locks';

CREATE OR REPLACE FUNCTION idgen_internal.create_all(parent regclass, names text[], ranges int8range[]) RETURNS oid[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model CONSTANT regclass := idgen_internal.partition_newest(parent);
    exclusive CONSTANT regclass[] := idgen_internal.locks_to_attach(parent, lower(ranges[1]));
    shared CONSTANT regclass[] := idgen_internal.linked_tables(parent);
    stray_id bigint;
    children oid[];
BEGIN
    IF idgen_internal.default_bytes(parent) > 0 THEN
        stray_id := lower(int8multirange(VARIADIC ranges) * idgen_internal.ids_in_default(parent, ARRAY(SELECT unnest(int8multirange(VARIADIC ranges)))));
    END IF;
    IF stray_id IS NOT NULL THEN
        RAISE check_violation USING
            MESSAGE = format('default partition %s holds rows that belong in a new partition', idgen_internal.partition_default(parent)),
            DETAIL = format('One has the ID %s, from %s.', stray_id, idgen_internal.time_of(stray_id)),
            HINT = 'Give the table a policy with idgen_set_partitioning(), and idgen_maintain() will give them a partition.';
    END IF;
    children := ARRAY(SELECT idgen_internal.build_partition(parent, model, name) FROM unnest(names) name);
    children := idgen_internal.with_locks(exclusive, shared, format('idgen_internal.attach_all(%L, %L, %L, %L, %L, %L)',
                                                                parent::oid, model::oid, names, children, ranges, exclusive || shared <> '{}'));
    RETURN children;
END
$$;
COMMENT ON FUNCTION idgen_internal.create_all IS 'creates a partition for each range, or none; runs as the owner';

CREATE OR REPLACE FUNCTION @extschema@.idgen_create_partitions(parent regclass, step interval, from_time timestamptz, to_time timestamptz,
                                                   time_zone text DEFAULT 'UTC')
RETURNS SETOF regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    p idgen_internal.policy;
    schema regnamespace;
    covered int8multirange;
    names text[];
    missing int8range[];
    existing record;
BEGIN
    -- Were it strict, a scheduled job could do nothing for months, unnoticed.
    IF num_nulls(parent, step, from_time, to_time, time_zone) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'arguments of idgen_create_partitions must not be null';
    END IF;
    PERFORM idgen_internal.partition_key(parent), idgen_internal.check_owner(parent), idgen_internal.partition_check_span(step, from_time, to_time);

    -- Callers take turns; reads and writes go on.
    PERFORM idgen_internal.citus_use_one_connection(parent);
    EXECUTE idgen_internal.lock_statement(parent, 'SHARE UPDATE EXCLUSIVE MODE');
    p := idgen_internal.policy_of(parent);
    p.parent := parent;
    schema := idgen_internal.partition_schema(p);
    covered := idgen_internal.partition_coverage(parent);

    -- Under REPEATABLE READ, the catalogs do not show what another caller made meanwhile, but these functions do.
    SELECT array_agg(name ORDER BY ids), array_agg(ids ORDER BY ids) INTO names, missing
    FROM idgen_internal.partition_periods(step, from_time, to_time, time_zone), pg_class c,
         format('%s.%I', schema, idgen_internal.partition_name(c.relname, label)) name
    WHERE c.oid = parent AND NOT covered @> ids
      AND NOT EXISTS (SELECT FROM to_regclass(name) child, pg_partition_ancestors(child) up
                      WHERE up.relid = parent AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = child));

    -- ATTACH PARTITION would find this too, but only after all the tables were made.
    SELECT * INTO existing FROM idgen_internal.partition_bounds(parent) WHERE ids && ANY (missing) ORDER BY ids LIMIT 1;
    IF FOUND THEN
        RAISE invalid_object_definition USING
            MESSAGE = format('a new partition would overlap partition %s', existing.partition),
            DETAIL = format('That partition runs from %s to %s.',
                            idgen_internal.start_time(existing.ids), idgen_internal.end_time(existing.ids)),
            HINT = 'Use the step and time zone that it was made with, or fill the rest of the period by hand.';
    END IF;
    RETURN QUERY SELECT unnest(idgen_internal.as_owner(
        parent, format('idgen_internal.create_all(%L, %L, %L)', parent::oid, names, missing))::oid[])::regclass;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_create_partitions(regclass, interval, timestamptz, timestamptz, text) IS
    'creates the partitions that are missing between two times, and returns them';

CREATE OR REPLACE FUNCTION @extschema@.idgen_detach_partition(partition regclass) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parent CONSTANT regclass := (SELECT min(inhparent) FROM pg_inherits WHERE inhrelid = partition);
    ids int8range;
BEGIN
    IF parent IS NOT NULL THEN
        PERFORM idgen_internal.partition_key(parent), idgen_internal.check_owner(parent), idgen_internal.take_turn(ARRAY[parent], '10 seconds');
        ids := (SELECT b.ids FROM idgen_internal.partition_bounds(parent) b WHERE b.partition = idgen_detach_partition.partition);
    END IF;
    IF ids IS NULL THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a partition for a range of IDs', coalesce(partition::text, 'null'));
    END IF;
    PERFORM idgen_internal.as_owner(parent, format('idgen_internal.remove_partition(%L, %L, %L)',
                                                   idgen_internal.new_step('detach', parent, partition, ids), '100 ms', '10 seconds'));
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_detach_partition(regclass) IS 'makes a partition an ordinary table, with short locks; keeps its rows';
