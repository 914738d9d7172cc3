--
-- Making IDs
--
-- One sequence, the counter, holds the last ID.  A call takes its next value.  If that has
-- the present millisecond and this database's worker ID, it is the ID.
--
-- No ID repeats, because nextval never returns a value twice, and the counter is only set
-- forward: to a later millisecond, by the one session that holds counter_lock.  Other
-- sessions can meanwhile take values, but too few to reach that millisecond.
--
-- Nobody queues for the lock.  Whoever finds it taken uses the value in hand if that is
-- fresh enough, and otherwise sleeps and looks again.
--
-- The counter is unlogged, so that no publication copies it.  The high-water mark goes into
-- the write-ahead log before the first ID of each millisecond, and so before any commit of
-- that ID.  Whichever of the two a crash or a tool sets back, the other one still holds.
--

-- The planner inlines the helpers in SQL, and folds what depends on the settings alone.
-- Every operator that remains is set up anew in each transaction, and shows in the cost
-- of a single-row insert.

-- Rounding to the microsecond before dividing undoes the error of the double.
CREATE OR REPLACE FUNCTION idgen_internal.clock_ms() RETURNS bigint
LANGUAGE sql
RETURN (date_part('epoch', clock_timestamp()) * 1000000::float8)::bigint / 1000 - @EPOCH_MS@::bigint;
COMMENT ON FUNCTION idgen_internal.clock_ms() IS 'the system clock, in milliseconds from the epoch';

-- One comparison tests both the millisecond and the worker ID.
CREATE OR REPLACE FUNCTION idgen_internal.is_id_of(value bigint, ms bigint, worker_id bigint, settings jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN value >> (settings -> 'sequence_bits')::int = ms * (1::bigint << (22 - (settings -> 'sequence_bits')::int)) + worker_id;
COMMENT ON FUNCTION idgen_internal.is_id_of IS 'whether a value of the counter has this millisecond and worker ID';

-- The margin is for the values that other sessions take while the counter is being set.
CREATE OR REPLACE FUNCTION idgen_internal.last_ms(value bigint, mark bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN greatest(least(value, 9223372036854710271) + 65536::bigint, mark) >> 22;
COMMENT ON FUNCTION idgen_internal.last_ms IS 'the last millisecond that may have an ID';

-- Nothing comes of random(), which a session can seed.  The mark's bits 20 and 21 tell its timeline.
CREATE OR REPLACE FUNCTION idgen_internal.advance_counter(ms bigint, worker_id bigint, timeline bigint, sequence_mask bigint, settings jsonb)
RETURNS bigint
LANGUAGE sql
RETURN setval('idgen_internal.counter',
              setval('idgen_internal.high_water_mark', (ms << 22) | (timeline << 20)) - (timeline << 20)
              + (worker_id << (settings -> 'sequence_bits')::int)
              + (hashfloat8extended(date_part('epoch', clock_timestamp()), pg_backend_pid()) & sequence_mask));
COMMENT ON FUNCTION idgen_internal.advance_counter IS 'takes the first ID of a later millisecond; needs counter_lock';

CREATE OR REPLACE FUNCTION idgen_internal.generator_state(last_ms bigint, clock_ms bigint, settings jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN clock_ms < 0 OR clock_ms >= (1::bigint << 41) THEN 'clock_out_of_range'
            WHEN last_ms - clock_ms > idgen_internal.max_lead_ms(settings) + (settings -> 'max_clock_wait_ms')::bigint THEN 'clock_behind'
            ELSE 'ready' END;
COMMENT ON FUNCTION idgen_internal.generator_state IS 'whether the clock allows IDs, as idgen_status puts it';

CREATE OR REPLACE FUNCTION idgen_internal.refuse_id(state text, counter_ms bigint, clock_ms bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
BEGIN
    CASE state
    WHEN 'no_lease' THEN
        PERFORM nextval('idgen_internal.lease_refusals');
        RAISE SQLSTATE 'ID001' USING
            MESSAGE = 'could not make an ID: no worker ID is reserved for this database',
            DETAIL = idgen_internal.reservation_error(idgen_internal.settings()),
            HINT = 'If the original has stopped for good, call idgen_portable.join_fleet() with the same worker ID. '
                   'Otherwise call it with a new reservation, or call idgen_portable.leave_fleet().';
    WHEN 'clock_behind' THEN
        PERFORM nextval('idgen_internal.clock_refusals');
        RAISE SQLSTATE 'ID002' USING
            MESSAGE = 'could not make an ID: system clock is behind the last ID',
            DETAIL = format('The clock is %s s behind %s, the latest time used.',
                            round((counter_ms - clock_ms) / 1000.0, 3), idgen_internal.time_of(counter_ms << 22)),
            HINT = 'IDs resume when the clock catches up. If it is right now and was ahead before, call idgen_accept_clock().';
    WHEN 'clock_stopped' THEN
        PERFORM nextval('idgen_internal.clock_refusals');
        RAISE SQLSTATE 'ID002' USING
            MESSAGE = 'could not make an ID: system clock does not advance',
            DETAIL = format('It stands at %s, and the IDs of that millisecond are used up.', clock_timestamp()),
            HINT = 'If a test has frozen the clock, let it run or move it forward.';
    WHEN 'clock_out_of_range' THEN
        RAISE SQLSTATE 'ID003' USING
            MESSAGE = 'cannot make an ID: system clock is out of range',
            DETAIL = idgen_internal.time_range_detail(to_timestamp((clock_ms + @EPOCH_MS@) / 1000.0)),
            HINT = 'Correct the system clock.';
    END CASE;
END
$$;
COMMENT ON FUNCTION idgen_internal.refuse_id IS 'raises the error for a state other than ready';

-- pg_sleep watches the clock, and would never return if that stood still.
CREATE OR REPLACE FUNCTION idgen_internal.sleep_ms(ms int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    started CONSTANT timestamptz := clock_timestamp();
BEGIN
    FOR look IN 1 .. 2000000 LOOP
        IF clock_timestamp() <> started THEN
            PERFORM pg_sleep(ms / 1000.0);
            RETURN;
        END IF;
    END LOOP;
    PERFORM idgen_internal.refuse_id('clock_stopped', NULL, NULL);
END
$$;
COMMENT ON FUNCTION idgen_internal.sleep_ms IS 'sleeps, or fails if the clock does not advance';

-- IDs may have been made after the mark that a promoted standby received, by a faster clock.  So
-- it starts 3 s ahead.  If a tool has set both sequences back, the present millisecond may be used.
CREATE OR REPLACE FUNCTION idgen_internal.first_free_ms(value bigint, mark bigint, clock_ms bigint, timeline bigint, settings jsonb)
RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN greatest(idgen_internal.last_ms(value, mark) + 1, clock_ms + CASE
    WHEN value >> 22 < mark >> 22 AND (mark >> 20) & 3 <> timeline THEN least(3000, idgen_internal.max_lead_ms(settings))
    WHEN mark > 0 AND idgen_internal.last_ms(value, mark) = 0 THEN least(1, idgen_internal.max_lead_ms(settings))
    ELSE 0 END);
COMMENT ON FUNCTION idgen_internal.first_free_ms IS 'the millisecond that the counter may be set to';

-- Rolling the inner block back releases the lock at once, even on a cancel, and undoes no setval.
-- A millisecond that is used up is left only after a sleep, so that a lead does not grow.
CREATE OR REPLACE FUNCTION idgen_internal.next_id_slowly(value bigint, worker_id bigint) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    settings CONSTANT jsonb := idgen_internal.settings();
    timeline CONSTANT bigint := idgen_internal.timeline_bits();
    max_lead_ms CONSTANT bigint := idgen_internal.max_lead_ms(settings);
    clock_ms bigint;
    mark bigint;
    ms bigint;
    state text;
    sleeps int := 0;
    is_busy boolean;
    is_set boolean;
BEGIN
    LOOP
        clock_ms := idgen_internal.clock_ms();
        mark := coalesce(pg_sequence_last_value('idgen_internal.high_water_mark'), 0);
        state := CASE WHEN worker_id IS NULL THEN 'no_lease'
                      ELSE idgen_internal.generator_state(idgen_internal.last_ms(value, mark), clock_ms, settings) END;
        IF state <> 'ready' THEN
            PERFORM idgen_internal.refuse_id(state, idgen_internal.last_ms(value, mark), clock_ms);
        ELSIF idgen_internal.is_id_of(value, mark >> 22, worker_id, settings) AND (mark >> 22) - clock_ms BETWEEN 0 AND max_lead_ms THEN
            RETURN value;
        END IF;

        BEGIN
            LOCK idgen_internal.counter_lock IN SHARE UPDATE EXCLUSIVE MODE NOWAIT;
            value := nextval('idgen_internal.counter');
            mark := coalesce(pg_sequence_last_value('idgen_internal.high_water_mark'), 0);
            clock_ms := idgen_internal.clock_ms();
            ms := idgen_internal.first_free_ms(value, mark, clock_ms, timeline, settings);
            is_set := idgen_internal.is_id_of(value, mark >> 22, worker_id, settings) AND (mark >> 22) - clock_ms BETWEEN 0 AND max_lead_ms;
            IF NOT is_set AND ms - clock_ms <= max_lead_ms AND ms < (1::bigint << 41)
               AND (ms = clock_ms OR value >> 22 < clock_ms OR sleeps > 0 AND ms > clock_ms + 1) THEN
                value := idgen_internal.advance_counter(ms, worker_id, timeline, CASE WHEN sleeps > 0 AND ms = (value >> 22) + 1 THEN 0
                                                        ELSE idgen_internal.start_mask(settings) END, settings);
                is_set := true;
            END IF;
            RAISE SQLSTATE 'ID000';
        EXCEPTION
            WHEN SQLSTATE 'ID000' THEN is_busy := false;
            WHEN lock_not_available THEN is_busy := true;
        END;
        IF is_set THEN
            RETURN value;
        END IF;

        sleeps := sleeps + 1;
        PERFORM idgen_internal.sleep_ms(CASE WHEN is_busy THEN 1 << least(sleeps - 1, 5) ELSE 1 END);
        IF pg_sequence_last_value('idgen_internal.counter') >> 22 <> value >> 22 THEN
            value := nextval('idgen_internal.counter');
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.next_id_slowly IS 'makes an ID when the clock is not simply past the counter: leads it, waits or refuses';

CREATE OR REPLACE FUNCTION idgen_internal.is_past(value bigint, clock_ms bigint, worker_id bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN value >> 22 > 0::bigint AND value >> 22 < clock_ms AND clock_ms < (1::bigint << 41) AND worker_id IS NOT NULL;
COMMENT ON FUNCTION idgen_internal.is_past IS 'whether the clock has simply moved on from a value of the counter';

CREATE OR REPLACE FUNCTION idgen_internal.agrees_with_mark(value bigint) RETURNS boolean
LANGUAGE sql
RETURN (value + 65536::bigint) >> 22 = pg_sequence_last_value('idgen_internal.high_water_mark') >> 22;
COMMENT ON FUNCTION idgen_internal.agrees_with_mark IS 'whether nobody has set the counter since it had this value; needs counter_lock';

-- If a pause did not free the lock, its holder is waiting for a processor, and may do so for long.
CREATE OR REPLACE FUNCTION idgen_internal.is_fresh(value bigint, clock_ms bigint, worker_id bigint, pause float8, settings jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (value & 4194303::bigint) >> (settings -> 'sequence_bits')::int = worker_id
   AND clock_ms - (value >> 22) <= CASE WHEN pause IS NULL THEN 10::bigint ELSE 5000::bigint END;
COMMENT ON FUNCTION idgen_internal.is_fresh IS 'whether a value of the counter is an ID, and recent enough to use while the lock is taken';

CREATE OR REPLACE FUNCTION idgen_internal.longer_pause(pause float8) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN least(coalesce(pause + pause, 0.001::float8), 0.25::float8);
COMMENT ON FUNCTION idgen_internal.longer_pause IS 'the seconds to sleep after another try';

-- This function has the two common cases: the millisecond is the same, or the next one begins.
--
-- A SET clause would double its cost.  It needs none as long as it uses no operator and
-- qualifies every name.  nextval comes first, in a statement of its own: it waits for a change
-- of the worker ID, which the later statements then see, and it fails on a standby before
-- the timeline is planned.  The counter's last value in this session is the ID, and so is lastval().
CREATE OR REPLACE FUNCTION @extschema@.idgen_next() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    value bigint := pg_catalog.nextval('idgen_internal.counter');
    worker_id bigint := idgen_internal.worker_id(idgen_internal.settings());
    clock_ms bigint;
    pause pg_catalog.float8;
    was_overtaken boolean;
BEGIN
    WHILE idgen_internal.is_id_of(value, idgen_internal.clock_ms(), worker_id, idgen_internal.settings()) IS NOT TRUE LOOP
        clock_ms := idgen_internal.clock_ms();
        IF was_overtaken OR NOT idgen_internal.is_past(value, clock_ms, worker_id) THEN
            -- The value in hand may be a result of idgen_horizon.
            value := idgen_internal.next_id_slowly(pg_catalog.nextval('idgen_internal.counter'), worker_id);
            EXIT;
        END IF;

        BEGIN
            LOCK idgen_internal.counter_lock IN SHARE UPDATE EXCLUSIVE MODE NOWAIT;
            value := CASE WHEN idgen_internal.agrees_with_mark(value) THEN idgen_internal.advance_counter(
                clock_ms, worker_id, idgen_internal.timeline_bits(), idgen_internal.start_mask(idgen_internal.settings()), idgen_internal.settings()) END;
            RAISE SQLSTATE 'ID000';
        EXCEPTION
            WHEN SQLSTATE 'ID000' THEN
                EXIT WHEN value IS NOT NULL;
                was_overtaken := true;
            WHEN lock_not_available THEN
                EXIT WHEN idgen_internal.is_fresh(value, clock_ms, worker_id, pause, idgen_internal.settings());
                pause := idgen_internal.longer_pause(pause);
                PERFORM pg_catalog.pg_sleep(pause);
        END;
        value := pg_catalog.nextval('idgen_internal.counter');
    END LOOP;
    RETURN pg_catalog.setval('idgen_internal.last_id', value);
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_next() IS 'a new ID';

CREATE OR REPLACE FUNCTION @extschema@.idgen_next_batch(n int) RETURNS bigint[]
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF n NOT BETWEEN 0 AND 1000000 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('batch size %s is out of range', n),
            HINT = 'Ask for 0 to 1000000 IDs at a time.';
    END IF;
    RETURN ARRAY(SELECT idgen_internal.next_id() FROM (SELECT generate_series(1, n)) s);
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_next_batch(int) IS 'n new IDs, ascending';

CREATE OR REPLACE FUNCTION @extschema@.idgen_last() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN currval('idgen_internal.last_id');
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = 'this session has not drawn an ID yet',
        HINT = 'Call idgen_next() first, or use INSERT ... RETURNING.';
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_last() IS 'the last ID that this session drew';
