--
-- Changing the worker ID and the settings
--
-- A change of the worker ID calls stop_generator() and then start_generator().  The first
-- waits for the transactions that have made IDs, and holds new ones back until the commit.
-- Only idgen_accept_clock() sets the counter back, so a rollback of another change repeats no ID.
--

-- Of the ways to lock a sequence, this one leaves its value to no transaction.
CREATE OR REPLACE FUNCTION idgen_internal.lock_counter()
RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    ALTER SEQUENCE idgen_internal.counter OWNED BY NONE
$$;
COMMENT ON FUNCTION idgen_internal.lock_counter IS
    'keeps other sessions from making IDs until the commit';

CREATE OR REPLACE FUNCTION idgen_internal.last_used_ms()
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mark CONSTANT bigint := (SELECT last_value FROM idgen_internal.high_water_mark);
BEGIN
    IF pg_is_in_recovery() THEN
        RETURN mark >> @COUNTER_SHIFT@;  -- a standby cannot read the counter
    END IF;
    RETURN idgen_internal.last_ms((SELECT last_value FROM idgen_internal.counter), mark);
END
$$;
COMMENT ON FUNCTION idgen_internal.last_used_ms IS 'the last millisecond that may have an ID';

-- "used" maps "sequence_bits/worker_id" to the last millisecond spent there.  The bits that follow
-- the timeline count as sequence bits, since any of their values may have been used.
CREATE OR REPLACE FUNCTION idgen_internal.stop_generator(OUT settings jsonb, OUT counter_ms bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    holder text;
    bank_bits int;
    used_key text;
BEGIN
    PERFORM idgen_internal.with_locks(
        '{}', '{idgen_internal.counter}', 'idgen_internal.lock_counter()', '100 ms', '5 s');
    counter_ms := idgen_internal.last_used_ms();
    settings := idgen_internal.settings();
    bank_bits := idgen_internal.bank_bits(settings);
    used_key := format('%s/%s',
                       (settings -> 'sequence_bits')::int + bank_bits,
                       (settings -> 'worker_id')::int >> bank_bits);
    settings := jsonb_set(settings, ARRAY['used', used_key], to_jsonb(counter_ms));
EXCEPTION WHEN lock_not_available THEN
    GET STACKED DIAGNOSTICS holder = PG_EXCEPTION_DETAIL;
    RAISE lock_not_available USING
        MESSAGE = 'could not pause the generator within 5 s',
        DETAIL = 'A transaction that has made IDs is still open. ' || holder,
        HINT = 'Try again when it has ended.';
END
$$;
COMMENT ON FUNCTION idgen_internal.stop_generator() IS
    'holds IDs back until the commit; returns the settings and the last time used';

-- Worker IDs with different sequence bits overlap if the shorter is a prefix of the longer.
CREATE OR REPLACE FUNCTION idgen_internal.used_until_ms(settings jsonb)
RETURNS bigint
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bank_bits CONSTANT int := idgen_internal.bank_bits(settings);
    new_bits CONSTANT int := (settings -> 'sequence_bits')::int + bank_bits;
    new_worker_id CONSTANT int := (settings -> 'worker_id')::int >> bank_bits;
BEGIN
    RETURN (
        WITH used AS (
            SELECT split_part(key, '/', 1)::int AS bits,
                   split_part(key, '/', 2)::int AS worker_id,
                   value::bigint AS until_ms
            FROM jsonb_each(settings -> 'used'))
        SELECT coalesce(max(until_ms), 0)
        FROM used
        WHERE worker_id >> greatest(new_bits - bits, 0)
              = new_worker_id >> greatest(bits - new_bits, 0));
END
$$;
COMMENT ON FUNCTION idgen_internal.used_until_ms(jsonb) IS
    'the last millisecond spent on the worker ID of these settings';

CREATE OR REPLACE FUNCTION idgen_internal.with_local_worker_id(settings jsonb)
RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    worker_count CONSTANT int := 1 << (@DATACENTER_SHIFT@ - (settings -> 'sequence_bits')::int);
    local_settings CONSTANT jsonb := settings - 'reserved_for';
BEGIN
    RETURN (SELECT candidate
            FROM generate_series(0, worker_count - 1) AS worker_id
            CROSS JOIN jsonb_set(local_settings, '{worker_id}', to_jsonb(worker_id)) AS candidate
            ORDER BY idgen_internal.used_until_ms(candidate), worker_id
            LIMIT 1);
END
$$;
COMMENT ON FUNCTION idgen_internal.with_local_worker_id(jsonb) IS
    'the settings outside a fleet, with the worker ID of datacenter 0 that has been free longest';

-- The counter's next values may look like IDs under the new settings, so its millisecond is closed.
-- A counter that a crash has emptied stays so, or the next ID would not take the lead.
CREATE OR REPLACE FUNCTION idgen_internal.start_generator(settings jsonb, after_ms bigint)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    value CONSTANT bigint := (SELECT last_value FROM idgen_internal.counter);
BEGIN
    IF NOT idgen_internal.is_emptied(value) THEN
        PERFORM idgen_internal.close_millisecond(value >> @COUNTER_SHIFT@);
    END IF;
    after_ms := greatest(after_ms, idgen_internal.used_until_ms(settings));
    IF after_ms > idgen_internal.last_used_ms() THEN
        PERFORM setval('idgen_internal.high_water_mark', after_ms << @COUNTER_SHIFT@);
    END IF;
    PERFORM idgen_internal.store_settings(settings);
END
$$;
COMMENT ON FUNCTION idgen_internal.start_generator(jsonb, bigint) IS
    'resumes with these settings, later than after_ms and than any earlier use of the worker ID';

CREATE OR REPLACE FUNCTION @extschema@.idgen_accept_clock()
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    settings jsonb;
    clock_ms bigint;
BEGIN
    IF idgen_internal.current_state() <> 'clock_behind' THEN
        PERFORM idgen_internal.set_back_consumers();
        RETURN false;
    END IF;

    settings := (idgen_internal.stop_generator()).settings;
    IF settings -> 'reserved_for' IS NOT NULL THEN
        RAISE SQLSTATE 'ID001' USING
            MESSAGE = 'cannot accept the clock on a reserved worker ID',
            HINT = 'In one transaction, call idgen_portable.leave_fleet(), idgen_accept_clock(), '
                   'and idgen_portable.join_fleet() with a new reservation.';
    END IF;

    settings := idgen_internal.with_local_worker_id(settings);
    clock_ms := idgen_internal.clock_ms();
    IF idgen_internal.used_until_ms(settings) >= clock_ms THEN
        RAISE SQLSTATE 'ID001' USING
            MESSAGE = 'could not accept the clock: every worker ID has been used at a later time',
            HINT = 'IDs resume when the clock catches up.';
    END IF;
    ALTER SEQUENCE idgen_internal.counter RESTART;
    ALTER SEQUENCE idgen_internal.high_water_mark RESTART;
    PERFORM idgen_internal.start_generator(settings, clock_ms - 1);
    PERFORM idgen_internal.close_millisecond(clock_ms - 1);
    PERFORM idgen_internal.restart_polling();
    PERFORM idgen_internal.set_back_consumers();
    RETURN true;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_accept_clock() IS
    'resumes under a clock that is behind the last ID; false if it is not behind';

CREATE OR REPLACE FUNCTION idgen_portable.join_fleet(
    worker_id int, sequence_bits int, epoch timestamptz, not_before timestamptz,
    follow_failover boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own_epoch CONSTANT timestamptz := idgen_internal.time_of(0);
    lag CONSTANT interval :=
        CASE WHEN isfinite(not_before) THEN not_before - clock_timestamp() END;
    identity jsonb := idgen_internal.database_identity();
    datacenter int;
    first_id bigint;
    stopped record;
BEGIN
    IF num_nulls(worker_id, sequence_bits, epoch, not_before, follow_failover) > 0 THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'cannot join a fleet with a null argument',
            HINT = 'Pass the row that idgen_registry.reserve() returned.';
    ELSIF epoch <> own_epoch THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'cannot join a fleet that has another epoch',
            DETAIL = format('This database''s epoch is %s, and the fleet''s is %s.',
                            own_epoch, epoch);
    END IF;
    IF @IS_SHORT@ AND sequence_bits BETWEEN @MIN_SEQUENCE_BITS@ AND @MAX_SEQUENCE_BITS@ THEN
        datacenter := worker_id >> (@DATACENTER_SHIFT@ - sequence_bits);
    END IF;
    IF datacenter >= @DATACENTERS@ THEN
        RAISE SQLSTATE 'ID001' USING
            MESSAGE = format('cannot join a fleet with worker ID %s, which does not fit in 53 bits',
                             worker_id),
            DETAIL = format('It is in datacenter %s, and idgen53 has room for datacenter 0 alone.',
                            datacenter),
            HINT = 'Reserve it from a registry that was set up with idgen_registry.init(ARRAY[0]).';
    END IF;
    -- This checks the range of the other arguments.
    first_id := idgen_internal.make_id(
        greatest(not_before, own_epoch), worker_id, 0, sequence_bits);

    -- No ID can be made until not_before, so wait while the old worker ID still serves.
    IF lag > '5 s' THEN
        RAISE SQLSTATE 'ID002' USING
            MESSAGE = 'could not join the fleet: system clock is behind the reservation',
            DETAIL = format('The reservation begins in %s s.', round(extract(epoch FROM lag), 3)),
            HINT = 'Correct the clock of this server, or of the registry.';
    END IF;
    PERFORM pg_sleep(extract(epoch FROM lag));

    IF follow_failover THEN
        identity := identity - 'timeline';
    ELSIF identity ->> 'timeline' IS NULL THEN
        RAISE WARNING 'this server does not show its timeline' USING
            DETAIL = 'A restored dump will be detected, but not a restored snapshot or a '
                     'promoted standby.',
            HINT = 'In such a copy, call idgen_portable.leave_fleet() before it takes writes.';
    ELSE
        RAISE NOTICE USING
            MESSAGE = 'after a failover, this database will make no IDs until join_fleet() is '
                      'called again',
            HINT = 'To go on through a failover, pass follow_failover => true. A restored backup '
                   'then goes on too.';
    END IF;

    stopped := idgen_internal.stop_generator();
    PERFORM idgen_internal.start_generator(
        stopped.settings || jsonb_build_object(
            'worker_id', worker_id, 'sequence_bits', sequence_bits, 'reserved_for', identity),
        greatest(stopped.counter_ms, idgen_internal.ms_of(first_id)));
    EXECUTE format('ALTER SEQUENCE idgen_internal.idgen_reserved_worker_id RESTART %s', worker_id);
END
$$;
COMMENT ON FUNCTION idgen_portable.join_fleet(int, int, timestamptz, timestamptz, boolean) IS
    'makes IDs on a worker ID that idgen_registry.reserve() has reserved';

CREATE OR REPLACE FUNCTION idgen_portable.leave_fleet()
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stopped CONSTANT record := idgen_internal.stop_generator();
BEGIN
    ALTER SEQUENCE idgen_internal.idgen_reserved_worker_id RESTART -1;
    PERFORM idgen_internal.start_generator(
        CASE WHEN stopped.settings -> 'reserved_for' IS NULL THEN stopped.settings
             ELSE idgen_internal.with_local_worker_id(stopped.settings) END,
        stopped.counter_ms);
END
$$;
COMMENT ON FUNCTION idgen_portable.leave_fleet() IS
    'gives up the reserved worker ID; IDs are then unique within this database alone';

CREATE OR REPLACE FUNCTION idgen_portable.configure(
    sequence_bits int DEFAULT NULL, max_clock_wait interval DEFAULT NULL,
    max_clock_lead interval DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    settings jsonb;
    counter_ms bigint;
BEGIN
    PERFORM idgen_internal.check_range(
        'sequence_bits', sequence_bits, @MIN_SEQUENCE_BITS@, @MAX_SEQUENCE_BITS@);
    IF max_clock_wait NOT BETWEEN '0' AND '10 s' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('max_clock_wait %s is out of range', max_clock_wait),
            DETAIL = 'It must be between 0 and 10 s.';
    ELSIF max_clock_lead NOT BETWEEN '0' AND '1 hour' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('max_clock_lead %s is out of range', max_clock_lead),
            DETAIL = 'It must be between 0 and 1 hour.';
    END IF;

    -- This takes a lock that keeps other changes out, and lets IDs through.
    EXECUTE format('COMMENT ON SEQUENCE idgen_internal.counter IS %L',
                   obj_description('idgen_internal.counter'::regclass, 'pg_class'));
    settings := idgen_internal.settings();
    IF sequence_bits <> (settings -> 'sequence_bits')::int THEN
        SELECT * INTO settings, counter_ms FROM idgen_internal.stop_generator();
        IF settings -> 'reserved_for' IS NOT NULL THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = 'cannot change sequence_bits in a fleet',
                DETAIL = 'The registry sets it.';
        END IF;
        settings := idgen_internal.with_local_worker_id(
            settings || jsonb_build_object('sequence_bits', sequence_bits));
        IF idgen_internal.used_until_ms(settings)
           > greatest(counter_ms, idgen_internal.clock_ms()) THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('cannot change sequence_bits to %s yet', sequence_bits),
                DETAIL = 'Every worker ID of that size has been used at a time that is still to '
                         'come.';
        END IF;
        PERFORM idgen_internal.start_generator(settings, counter_ms);
    END IF;
    PERFORM idgen_internal.store_settings(settings || jsonb_strip_nulls(jsonb_build_object(
        'max_clock_wait_ms', round(extract(epoch FROM max_clock_wait) * 1000),
        'max_clock_lead_ms', round(extract(epoch FROM max_clock_lead) * 1000))));
END
$$;
COMMENT ON FUNCTION idgen_portable.configure(int, interval, interval) IS
    'changes the settings that are named';
