--
-- Creating and detaching partitions without a policy
--

-- One fence for all ranges saves a scan of the default partition for each.
CREATE OR REPLACE FUNCTION idgen_internal.add_all(
    parent regclass,
    model regclass,
    names text[],
    children oid[],
    ranges int8range[],
    has_locks boolean)
RETURNS oid[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source CONSTANT regclass := idgen_internal.partition_default(parent);
    bytes CONSTANT bigint := idgen_internal.tree_bytes(source);
    is_fenced CONSTANT boolean := cardinality(ranges) > 1 AND bytes > 0;
BEGIN
    -- A scan cannot be given up halfway, so a long one starts only if nobody soon waits for it.
    IF bytes > pg_size_bytes('64 MB') THEN
        PERFORM pg_sleep_for('200 ms');
        IF idgen_internal.holds_others_up('0') THEN
            RAISE program_limit_exceeded USING
                MESSAGE = format('could not scan default partition %s without holding up other '
                                 'sessions', source),
                HINT = 'Try again when the table is idle, or leave the partitions to '
                       'idgen_maintain(), which scans while traffic goes on.';
        END IF;
    END IF;

    IF is_fenced THEN
        PERFORM idgen_internal.drop_fences(parent, NULL);
        PERFORM idgen_internal.set_fence(
            parent, source, '{(,)}' - int8multirange(VARIADIC ranges), admits_rows => false);
        PERFORM idgen_internal.validate_fences(parent);
    END IF;

    FOR i IN 1 .. cardinality(ranges) LOOP
        IF has_locks AND i > 1 AND idgen_internal.holds_others_up() THEN
            RAISE program_limit_exceeded USING
                MESSAGE = format('could not attach %s partitions to table %s without holding up '
                                 'other sessions', cardinality(ranges), parent),
                HINT = format('Create at most %s in one transaction, or leave them to '
                              'idgen_maintain().', greatest(1, i / 2));
        END IF;
        children[i] := idgen_internal.add_partition(
            parent, model, names[i], children[i], ranges[i]);
    END LOOP;

    IF is_fenced THEN
        PERFORM idgen_internal.drop_fences(parent, source);
    END IF;
    RETURN children;
END
$$;
COMMENT ON FUNCTION idgen_internal.add_all IS 'adds a partition for each range; needs the locks';

CREATE OR REPLACE FUNCTION idgen_internal.create_all(
    parent regclass,
    names text[],
    ranges int8range[])
RETURNS oid[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    wanted CONSTANT int8multirange := int8multirange(VARIADIC ranges);
    model CONSTANT regclass := idgen_internal.partition_newest(parent);
    exclusive CONSTANT regclass[] := idgen_internal.locks_to_attach(parent, lower(ranges[1]));
    shared CONSTANT regclass[] := idgen_internal.linked_tables(parent);
    stray_id bigint;
    children oid[];
    work text;
BEGIN
    IF idgen_internal.default_bytes(parent) > 0 THEN
        stray_id := lower(wanted * idgen_internal.ids_in_default(parent, ARRAY[wanted]));
    END IF;
    IF stray_id IS NOT NULL THEN
        RAISE check_violation USING
            MESSAGE = format('default partition %s holds rows that belong in a new partition',
                             idgen_internal.partition_default(parent)),
            DETAIL = format('One has the ID %s, from %s.',
                            stray_id, idgen_internal.time_of(stray_id)),
            HINT = 'Give the table a policy with idgen_set_partitioning(), and idgen_maintain() '
                   'will give them a partition.';
    END IF;

    children := ARRAY(
        SELECT idgen_internal.build_partition(parent, model, name)::oid FROM unnest(names) name);
    work := format('idgen_internal.add_all(%L, %L, %L, %L, %L, %L)', parent::oid, model::oid,
                   names, children, ranges, cardinality(exclusive || shared) > 0);
    RETURN idgen_internal.with_locks(exclusive, shared, work)::oid[];
END
$$;
COMMENT ON FUNCTION idgen_internal.create_all IS
    'creates a partition for each range, or none; runs as the owner';

-- Under REPEATABLE READ, the catalogs do not show what another caller has made meanwhile, but
-- these functions do.
CREATE OR REPLACE FUNCTION idgen_internal.was_attached_meanwhile(parent regclass, name text)
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT parent IN (SELECT a.relid FROM pg_partition_ancestors(to_regclass(name)) a)
       AND NOT EXISTS (SELECT FROM pg_inherits i WHERE i.inhrelid = to_regclass(name))
$$;
COMMENT ON FUNCTION idgen_internal.was_attached_meanwhile IS
    'whether a table has a partition of this name that the snapshot does not show';

CREATE OR REPLACE FUNCTION @extschema@.idgen_create_partitions(
    parent regclass,
    step interval,
    from_time timestamptz,
    to_time timestamptz,
    time_zone text DEFAULT 'UTC')
RETURNS SETOF regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    p idgen_internal.policy;
    schema regnamespace;
    covered int8multirange;
    names text[];
    missing int8range[];
    existing record;
    work text;
BEGIN
    -- Were it strict, a scheduled job could do nothing for months, unnoticed.
    IF num_nulls(parent, step, from_time, to_time, time_zone) > 0 THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'arguments of idgen_create_partitions must not be null';
    END IF;
    PERFORM idgen_internal.partition_key(parent);
    PERFORM idgen_internal.check_owner(parent);
    PERFORM idgen_internal.partition_check_span(step, from_time, to_time);

    -- Callers take turns; reads and writes go on.
    PERFORM idgen_internal.citus_use_one_connection(parent);
    EXECUTE idgen_internal.lock_statement(parent, 'SHARE UPDATE EXCLUSIVE MODE');
    p := idgen_internal.policy_of(parent);
    p.parent := parent;
    schema := idgen_internal.partition_schema(p);
    covered := idgen_internal.partition_coverage(parent);

    WITH uncovered AS (
        SELECT period.ids,
               format('%s.%I', schema, idgen_internal.partition_name(c.relname, period.label)) name
        FROM idgen_internal.partition_periods(step, from_time, to_time, time_zone) period
        JOIN pg_class c ON c.oid = parent
        WHERE NOT covered @> period.ids
    )
    SELECT array_agg(u.name ORDER BY u.ids), array_agg(u.ids ORDER BY u.ids)
    INTO names, missing
    FROM uncovered u
    WHERE NOT idgen_internal.was_attached_meanwhile(parent, u.name);

    -- ATTACH PARTITION would find this too, but only after all the tables were made.
    SELECT b.*
    INTO existing
    FROM idgen_internal.partition_bounds(parent) b
    WHERE b.ids && ANY (missing)
    ORDER BY b.ids
    LIMIT 1;
    IF FOUND THEN
        RAISE invalid_object_definition USING
            MESSAGE = format('a new partition would overlap partition %s', existing.partition),
            DETAIL = format('That partition runs from %s to %s.',
                            idgen_internal.start_time(existing.ids),
                            idgen_internal.end_time(existing.ids)),
            HINT = 'Use the step and time zone that it was made with, or fill the rest of the '
                   'period by hand.';
    END IF;

    work := format('idgen_internal.create_all(%L, %L, %L)', parent::oid, names, missing);
    RETURN QUERY SELECT unnest(idgen_internal.as_owner(parent, work)::oid[])::regclass;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_create_partitions(
    regclass, interval, timestamptz, timestamptz, text) IS
    'creates the partitions that are missing between two times, and returns them';

CREATE OR REPLACE FUNCTION @extschema@.idgen_detach_partition(partition regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rel CONSTANT regclass := partition;
    parent CONSTANT regclass := (SELECT min(i.inhparent) FROM pg_inherits i WHERE i.inhrelid = rel);
    ids int8range;
BEGIN
    IF parent IS NOT NULL THEN
        PERFORM idgen_internal.partition_key(parent);
        PERFORM idgen_internal.check_owner(parent);
        PERFORM idgen_internal.take_turn(ARRAY[parent], retry_for => '10 s');
        SELECT b.ids
        INTO ids
        FROM idgen_internal.partition_bounds(parent) b
        WHERE b.partition = rel;
    END IF;
    IF ids IS NULL THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a partition for a range of IDs',
                             coalesce(rel::text, 'null'));
    END IF;

    PERFORM idgen_internal.as_owner(parent, format(
        'idgen_internal.remove_partition(%L, lock_wait => %L, retry_for => %L)',
        idgen_internal.new_step('detach', parent, rel, ids), '100 ms', '10 s'));
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_detach_partition(regclass) IS
    'makes a partition an ordinary table, with short locks; keeps its rows';
