--
-- Making IDs
--
-- One sequence, the counter, holds the last ID in the 64-bit layout.  A call takes its next
-- value.  If that has a recent time and this database's worker ID, it is the ID.  If not, the
-- call throws it away, and sets the counter to the start of a later millisecond.
--
-- No ID repeats, for these reasons:
--
-- 1. nextval never returns a value twice while the counter only moves forward.  It goes back
--    only among the values without a time, which never become IDs.
-- 2. The counter is set only by the session that holds counter_lock, and only to a millisecond
--    after last_ms().  Other sessions can take values meanwhile, but too few to get there:
--    without the lock, a call takes at most five while the counter stays in one millisecond.
-- 3. The counter is unlogged, so that no publication copies it.  The high-water mark goes into
--    the write-ahead log before the first ID of each millisecond, and so before any commit of
--    that ID.  Whichever of the two a crash or a tool sets back, the other one still holds.
-- 4. A crash or a promotion empties the counter, and can lose the newest marks as well.  So IDs
--    then resume a whole lead ahead of the clock.  That is above the lost IDs, unless the
--    clock is further behind them than the lead allows.
-- 5. A dump holds the mark, so a restored database starts above the dump's IDs.
--
-- Nobody queues for the lock.  Whoever finds it taken sleeps, and then settles for an older time.
--
-- Every session plans the code that it runs, and every transaction sets up each operator anew.
-- So the work is split by how often it is needed: idgen_next() only accepts a value,
-- start_millisecond() follows a sound clock, and next_id_slowly() does the rest.  The planner
-- inlines the helpers that are written in SQL, and folds what depends on the settings alone.
--

--
-- Reading the clock and the counter
--

-- Rounding to the microsecond before dividing undoes the error of the double.
CREATE OR REPLACE FUNCTION idgen_internal.clock_ms()
RETURNS bigint
LANGUAGE sql
RETURN (date_part('epoch', clock_timestamp()) * 1000000::float8)::bigint / 1000
       - @EPOCH_MS@::bigint;
COMMENT ON FUNCTION idgen_internal.clock_ms() IS 'the system clock, in milliseconds from the epoch';

-- Among short IDs, backfill has some values of every worker ID.
CREATE OR REPLACE FUNCTION idgen_internal.is_id(value bigint)
RETURNS boolean
LANGUAGE sql STABLE
RETURN value & idgen_internal.worker_mask() = idgen_internal.worker_bits()
\if :IS_SHORT
   AND value & (@BACKFILL_MASK@::bigint << @DROPPED_BITS@)
       <> @BACKFILL_MASK@::bigint << @DROPPED_BITS@
\endif
;
COMMENT ON FUNCTION idgen_internal.is_id IS
    'whether a value of the counter is an ID of this database''s worker ID';

-- The margin is for the values that other sessions take while the counter is being set.
CREATE OR REPLACE FUNCTION idgen_internal.last_ms(value bigint, mark bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN greatest(least(value, @MAX_BIGINT@ - @COUNTER_MARGIN@) + @COUNTER_MARGIN@::bigint, mark)
       >> @COUNTER_SHIFT@;
COMMENT ON FUNCTION idgen_internal.last_ms IS 'the last millisecond that may have an ID';

CREATE OR REPLACE FUNCTION idgen_internal.has_moved_on(value bigint)
RETURNS boolean
LANGUAGE sql
RETURN pg_sequence_last_value('idgen_internal.counter') >> @COUNTER_SHIFT@
       <> value >> @COUNTER_SHIFT@;
COMMENT ON FUNCTION idgen_internal.has_moved_on IS
    'whether the counter has left the millisecond of this value';

CREATE OR REPLACE FUNCTION idgen_internal.generator_state(
    last_ms bigint, clock_ms bigint, settings jsonb)
RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN clock_ms NOT BETWEEN 0 AND @MAX_MS@ THEN 'clock_out_of_range'
    WHEN last_ms - clock_ms - idgen_internal.max_lead_ms(settings)
         > (settings -> 'max_clock_wait_ms')::bigint THEN 'clock_behind'
    ELSE 'ready'
END;
COMMENT ON FUNCTION idgen_internal.generator_state IS
    'whether the clock allows IDs, as idgen_status puts it';

--
-- Setting the counter
--

-- Nothing comes of random(), which a session can seed.
CREATE OR REPLACE FUNCTION idgen_internal.advance_counter(
    ms bigint, worker_bits bigint, start_mask bigint)
RETURNS bigint
LANGUAGE sql
RETURN setval('idgen_internal.counter',
              setval('idgen_internal.high_water_mark', ms << @COUNTER_SHIFT@)
              | worker_bits
              | (hashfloat8extended(date_part('epoch', clock_timestamp()), pg_backend_pid())
                 & start_mask));
COMMENT ON FUNCTION idgen_internal.advance_counter IS
    'takes the first ID of a later millisecond, at a random sequence number; needs counter_lock';

-- It goes to a datacenter number that no generator has.
CREATE OR REPLACE FUNCTION idgen_internal.close_millisecond(ms bigint)
RETURNS bigint
LANGUAGE sql
RETURN setval('idgen_internal.counter',
              greatest((ms << @COUNTER_SHIFT@) | (@UNUSED_DATACENTER@ << @DATACENTER_SHIFT@),
                       pg_sequence_last_value('idgen_internal.counter')));
COMMENT ON FUNCTION idgen_internal.close_millisecond IS
    'moves the counter past the IDs of a millisecond; no other session may be making any';

-- Without this, a new database would look like one that lost its first marks in a crash.
SELECT pg_catalog.setval('idgen_internal.high_water_mark', idgen_internal.close_millisecond(1))
FROM idgen_internal.high_water_mark AS mark
CROSS JOIN idgen_internal.counter
WHERE idgen_internal.is_unused(counter.last_value, mark.last_value);

--
-- What a transaction has drawn
--

-- The horizon follows a transaction by its XID, so it must have one before it draws.
--
-- The age is tested in the same expression, so that no planning comes in between.  width_bucket
-- tests both limits with one reading of the clock, in fewer steps than clock_ms() takes.  The
-- limits are half a microsecond early, to allow for the error of the double.
CREATE OR REPLACE FUNCTION idgen_internal.take_value(max_age_ms float8)
RETURNS bigint
LANGUAGE sql
RETURN CASE
    WHEN pg_current_xact_id() IS NOT NULL
     AND width_bucket((nextval('idgen_internal.counter') >> @COUNTER_SHIFT@)::float8
                      - date_part('epoch', clock_timestamp()) * 1000::float8,
                      '-@EPOCH_MS@'::float8 + '0.0005'::float8,
                      '-@EPOCH_MS@'::float8 + '0.0005'::float8 - max_age_ms,
                      1) = 1
    THEN currval('idgen_internal.counter')
END;
COMMENT ON FUNCTION idgen_internal.take_value IS
    'the next value of the counter, or null if its time is still to come or is too old';

-- A local setting is the only state that ends with its transaction.  lastval() follows the last
-- nextval, and the counter's value is not a short ID.
CREATE OR REPLACE FUNCTION idgen_internal.record_id(id bigint)
RETURNS bigint
LANGUAGE sql
RETURN CASE
    WHEN (current_setting('idgen_internal.first_id', true) <> ''
          OR set_config('idgen_internal.first_id', id::text, true) IS NOT NULL)
\if :IS_SHORT
     AND nextval('idgen_internal.last_id') IS NOT NULL
\endif
    THEN setval('idgen_internal.last_id', id)
END;
COMMENT ON FUNCTION idgen_internal.record_id IS
    'returns a new ID, and keeps it as the session''s last, and perhaps its transaction''s first';

-- The upper limit is the counter, since DISCARD SEQUENCES makes a session forget its last ID.
CREATE OR REPLACE FUNCTION idgen_internal.is_since_first_id(id bigint)
RETURNS boolean
LANGUAGE sql
RETURN CASE
    WHEN id >= nullif(current_setting('idgen_internal.first_id', true), '')::bigint
    THEN idgen_internal.counter_value_of(id) <= pg_sequence_last_value('idgen_internal.counter')
    ELSE false
END;
COMMENT ON FUNCTION idgen_internal.is_since_first_id IS
    'whether an ID lies between the first that this transaction has drawn and the counter';

-- A role that forges its first ID can only make readers miss its own rows.
CREATE OR REPLACE FUNCTION idgen_internal.is_held(id bigint)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    RETURN idgen_internal.is_since_first_id(id) IS TRUE;
END
$$;
COMMENT ON FUNCTION idgen_internal.is_held(bigint) IS
    'whether an ID has been made, and this transaction keeps the horizon from passing it';

--
-- The rare cases
--

CREATE OR REPLACE FUNCTION idgen_internal.refuse_id(state text, counter_ms bigint, clock_ms bigint)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
BEGIN
    CASE state
    WHEN 'no_lease' THEN
        PERFORM nextval('idgen_internal.lease_refusals');
        RAISE SQLSTATE 'ID001' USING
            MESSAGE = 'could not make an ID: no worker ID is reserved for this database',
            DETAIL = idgen_internal.reservation_error(idgen_internal.settings()),
            HINT = 'If the original has stopped for good, call idgen_portable.join_fleet() with '
                   'the same worker ID. Otherwise call it with a new reservation, or call '
                   'idgen_portable.leave_fleet().';
    WHEN 'clock_behind' THEN
        PERFORM nextval('idgen_internal.clock_refusals');
        RAISE SQLSTATE 'ID002' USING
            MESSAGE = 'could not make an ID: system clock is behind the last ID',
            DETAIL = format('The clock is %s s behind %s, the latest time used.',
                            round((counter_ms - clock_ms) / 1000.0, 3),
                            idgen_internal.time_of(counter_ms << @TIME_SHIFT@)),
            HINT = 'IDs resume when the clock catches up. If it is right now and was ahead '
                   'before, call idgen_accept_clock().';
    WHEN 'clock_stopped' THEN
        PERFORM nextval('idgen_internal.clock_refusals');
        RAISE SQLSTATE 'ID002' USING
            MESSAGE = 'could not make an ID: system clock does not advance',
            DETAIL = format('It stands at %s, and the IDs of that millisecond are used up.',
                            clock_timestamp()),
            HINT = 'If a test has frozen the clock, let it run or move it forward.';
    WHEN 'clock_out_of_range' THEN
        RAISE SQLSTATE 'ID003' USING
            MESSAGE = 'cannot make an ID: system clock is out of range',
            DETAIL = idgen_internal.time_range_detail(
                to_timestamp((clock_ms + @EPOCH_MS@) / 1000.0)),
            HINT = 'Correct the system clock.';
    END CASE;
END
$$;
COMMENT ON FUNCTION idgen_internal.refuse_id IS 'raises the error for a state other than ready';

-- pg_sleep watches the clock, and would never return if that stood still.
CREATE OR REPLACE FUNCTION idgen_internal.sleep_ms(ms int)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    started CONSTANT timestamptz := clock_timestamp();
    max_looks CONSTANT int := 2000000;
BEGIN
    FOR look IN 1 .. max_looks LOOP
        IF clock_timestamp() <> started THEN
            PERFORM pg_sleep(ms / 1000.0);
            RETURN;
        END IF;
    END LOOP;
    PERFORM idgen_internal.refuse_id('clock_stopped', NULL, NULL);
END
$$;
COMMENT ON FUNCTION idgen_internal.sleep_ms IS 'sleeps, or fails if the clock does not advance';

CREATE OR REPLACE FUNCTION idgen_internal.longer_pause(ms int)
RETURNS int
LANGUAGE sql IMMUTABLE
RETURN least(2 * ms, 32);
COMMENT ON FUNCTION idgen_internal.longer_pause IS
    'how long to sleep next, so that a crowd leaves a processor to the holder of counter_lock';

-- A value that leads the clock counts only in a millisecond that the mark has.
CREATE OR REPLACE FUNCTION idgen_internal.is_usable(value bigint, max_age_ms bigint)
RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ms CONSTANT bigint := value >> @COUNTER_SHIFT@;
    age_ms CONSTANT bigint := idgen_internal.clock_ms() - ms;
BEGIN
    RETURN idgen_internal.is_id(value)
       AND ms = idgen_internal.last_mark() >> @COUNTER_SHIFT@
       AND age_ms >= -idgen_internal.max_lead_ms(idgen_internal.settings())
       AND age_ms < max_age_ms;
END
$$;
COMMENT ON FUNCTION idgen_internal.is_usable IS
    'whether a value of the counter is an ID, with a time that is neither too old nor too early';

-- If a tool has set both sequences back, the present millisecond may have been used.
CREATE OR REPLACE FUNCTION idgen_internal.first_free_ms(
    value bigint, mark bigint, clock_ms bigint, max_lead_ms bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN greatest(
    idgen_internal.last_ms(value, mark) + 1,
    least(@MAX_MS@, clock_ms + CASE
        WHEN idgen_internal.is_unused(value, mark) THEN least(1, max_lead_ms)
        WHEN idgen_internal.is_emptied(value) THEN max_lead_ms
        ELSE 0
    END));
COMMENT ON FUNCTION idgen_internal.first_free_ms IS
    'the millisecond that the counter may be set to';

-- Load alone must not push IDs ahead of the clock.  So a millisecond that is used up is left only
-- after a sleep, and not for one that the clock is about to reach.  The next then starts at 0.
CREATE OR REPLACE FUNCTION idgen_internal.try_later_millisecond(value bigint, has_slept boolean)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    max_lead_ms CONSTANT bigint := idgen_internal.max_lead_ms(idgen_internal.settings());
    value_ms CONSTANT bigint := value >> @COUNTER_SHIFT@;
    clock_ms CONSTANT bigint := idgen_internal.clock_ms();
    ms CONSTANT bigint :=
        idgen_internal.first_free_ms(value, idgen_internal.last_mark(), clock_ms, max_lead_ms);
BEGIN
    IF ms > least(clock_ms + max_lead_ms, @MAX_MS@) OR clock_ms > @MAX_MS@ THEN
        RETURN NULL;
    ELSIF value_ms >= clock_ms AND NOT (has_slept AND ms > clock_ms + 1) THEN
        RETURN NULL;
    END IF;

    -- A reader that finds the counter unset goes by the mark, so the mark must not move first.
    IF idgen_internal.is_unset(value) THEN
        PERFORM idgen_internal.close_millisecond(ms - 1);
    END IF;
    RETURN idgen_internal.advance_counter(
        ms,
        idgen_internal.worker_bits(),
        CASE WHEN has_slept AND ms = value_ms + 1 THEN 0 ELSE idgen_internal.start_mask() END);
END
$$;
COMMENT ON FUNCTION idgen_internal.try_later_millisecond IS
    'the first ID of a millisecond after this value''s, or null if too soon; needs counter_lock';

-- Refused calls take values too.  Enough of them would give an emptied counter a time, and the
-- next ID would then take no lead.  The caller's error releases the lock.
CREATE OR REPLACE FUNCTION idgen_internal.keep_counter_empty()
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    LOCK idgen_internal.counter_lock IN SHARE UPDATE EXCLUSIVE MODE NOWAIT;
    IF idgen_internal.is_emptied(pg_sequence_last_value('idgen_internal.counter')) THEN
        PERFORM setval('idgen_internal.counter', 0);
    END IF;
EXCEPTION WHEN lock_not_available THEN
    NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.keep_counter_empty IS
    'takes back the values that refused calls have drawn from an emptied counter';

-- It starts with a new value, since the caller's may be a result of idgen_horizon.  Rolling the
-- inner block back releases the lock at once, even on a cancel, and undoes no setval.
CREATE OR REPLACE FUNCTION idgen_internal.next_id_slowly()
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    value bigint := nextval('idgen_internal.counter');
    last_ms bigint;
    clock_ms bigint;
    state text;
    first_value bigint;
    has_slept boolean := false;
    max_age_ms bigint := @RECENT_MS@;
    pause_ms int := 1;
BEGIN
    LOOP
        last_ms := idgen_internal.last_ms(value, idgen_internal.last_mark());
        clock_ms := idgen_internal.clock_ms();
        state := CASE
            WHEN idgen_internal.worker_id(idgen_internal.settings()) IS NULL THEN 'no_lease'
            ELSE idgen_internal.generator_state(last_ms, clock_ms, idgen_internal.settings())
        END;
        IF state <> 'ready' THEN
            IF idgen_internal.is_emptied(value) THEN
                PERFORM idgen_internal.keep_counter_empty();
            END IF;
            PERFORM idgen_internal.refuse_id(state, last_ms, clock_ms);
        END IF;
        EXIT WHEN idgen_internal.is_usable(value, max_age_ms);

        BEGIN
            LOCK idgen_internal.counter_lock IN SHARE UPDATE EXCLUSIVE MODE NOWAIT;
            value := nextval('idgen_internal.counter');
            first_value := CASE
                WHEN idgen_internal.is_usable(value, @RECENT_MS@) THEN value
                ELSE idgen_internal.try_later_millisecond(value, has_slept)
            END;
            RAISE SQLSTATE 'ID000';
        EXCEPTION
            WHEN SQLSTATE 'ID000' THEN
                IF first_value IS NOT NULL THEN
                    RETURN first_value;
                END IF;
                pause_ms := 1;
            WHEN lock_not_available THEN
                max_age_ms := @RECENT_MS_UNDER_LOAD@;
                pause_ms := CASE WHEN has_slept THEN idgen_internal.longer_pause(pause_ms)
                                 ELSE pause_ms END;
        END;

        PERFORM idgen_internal.sleep_ms(pause_ms);
        has_slept := true;
        IF idgen_internal.has_moved_on(value) THEN
            value := nextval('idgen_internal.counter');
        END IF;
    END LOOP;
    RETURN value;
END
$$;
COMMENT ON FUNCTION idgen_internal.next_id_slowly IS
    'a value for an ID, when the clock is not simply past the counter: leads it, waits or refuses';

--
-- The common cases
--

-- An unset counter is left to next_id_slowly(), which deals with crashes and restores.  The limits
-- of width_bucket lie between whole milliseconds, since they must never be equal.  The last test
-- keeps the margin of last_ms(), which is slow to plan.
CREATE OR REPLACE FUNCTION idgen_internal.is_past(value bigint)
RETURNS boolean
LANGUAGE sql
RETURN CASE
    WHEN NOT idgen_internal.is_unset(value)
     AND width_bucket(idgen_internal.clock_ms()::float8,
                      (value >> @COUNTER_SHIFT@)::float8 + '0.5'::float8,
                      '@MAX_MS@.75'::float8,
                      1) = 1
    THEN (value + '@COUNTER_MARGIN@'::bigint) >> @COUNTER_SHIFT@ = value >> @COUNTER_SHIFT@
    ELSE false
END;
COMMENT ON FUNCTION idgen_internal.is_past IS
    'whether the clock has simply moved on from a value of the counter, and is still in range';

-- The first statement loads the view's definition, which is slow in a new session.
CREATE OR REPLACE FUNCTION idgen_internal.take_counter_lock()
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    LOCK idgen_internal.counter_lock IN ACCESS SHARE MODE NOWAIT;
    LOCK idgen_internal.counter_lock IN SHARE UPDATE EXCLUSIVE MODE NOWAIT;
END
$$;
COMMENT ON FUNCTION idgen_internal.take_counter_lock IS 'locks counter_lock, or fails at once';

-- If the mark still has the value's millisecond, nobody has set the counter since.  The clock is
-- read again at the last moment, and may have stepped back by then.
--
-- A session that loses its processor while it holds the lock slows all the others.  So the lock
-- is taken only once the expression has been planned, and the mark has been read a first time.
CREATE OR REPLACE FUNCTION idgen_internal.follow_clock(value bigint, worker_bits bigint)
RETURNS bigint
LANGUAGE sql
RETURN CASE
    WHEN worker_bits IS NOT NULL
     AND pg_sequence_last_value('idgen_internal.high_water_mark') IS NOT NULL
     AND NOT idgen_internal.has_moved_on(value)
     AND idgen_internal.take_counter_lock() IS NOT NULL
     AND pg_sequence_last_value('idgen_internal.high_water_mark') >> @COUNTER_SHIFT@
         = value >> @COUNTER_SHIFT@
    THEN idgen_internal.advance_counter(
        int8larger(idgen_internal.clock_ms(), (value >> @COUNTER_SHIFT@) + 1::bigint),
        worker_bits,
        idgen_internal.start_mask())
END;
COMMENT ON FUNCTION idgen_internal.follow_clock IS
    'given a value whose time is past, the first ID of the present millisecond, or null';

-- Rolling the inner block back releases the lock.  If a pause does not free the lock, its holder is
-- waiting for a processor, and may do so for long.  So the call settles for an older time if it
-- can.  If not, it waits here, since a crowd that plans next_id_slowly() keeps the holder waiting.
CREATE OR REPLACE FUNCTION idgen_internal.start_millisecond(value bigint, worker_bits bigint)
RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    new_value bigint;
    pause_ms int;
BEGIN
    WHILE idgen_internal.is_past(value) LOOP
        BEGIN
            new_value := idgen_internal.follow_clock(value, worker_bits);
            RAISE SQLSTATE 'ID000';
        EXCEPTION
            WHEN SQLSTATE 'ID000' THEN
                IF new_value IS NOT NULL THEN
                    RETURN new_value;
                END IF;
                EXIT;
            WHEN lock_not_available THEN
                NULL;
        END;

        IF pause_ms IS NULL THEN
            PERFORM pg_catalog.pg_sleep('0.001');
            new_value := idgen_internal.take_value('@RECENT_MS_UNDER_LOAD@');
            IF idgen_internal.is_id(new_value) THEN
                RETURN new_value;
            END IF;
            pause_ms := 1;
        ELSE
            pause_ms := idgen_internal.longer_pause(pause_ms);
            PERFORM idgen_internal.sleep_ms(pause_ms);
        END IF;
    END LOOP;

    IF idgen_internal.has_moved_on(value) THEN
        RETURN NULL;
    END IF;
    RETURN idgen_internal.next_id_slowly();
END
$$;
COMMENT ON FUNCTION idgen_internal.start_millisecond IS
    'a value for an ID in place of this one, or null if another session has set the counter';

-- A SET clause would add a third to its cost.  It needs none as long as it uses no operator and
-- qualifies every name.  The value is taken in a statement of its own: that waits for a change of
-- the worker ID, which the next statement then sees, and it fails on a standby before the
-- timeline is planned.
CREATE OR REPLACE FUNCTION @extschema@.idgen_next()
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    value bigint;
BEGIN
    LOOP
        value := idgen_internal.take_value('@RECENT_MS@');
        EXIT WHEN idgen_internal.is_id(value);
        value := idgen_internal.start_millisecond(
            pg_catalog.currval('idgen_internal.counter'), idgen_internal.worker_bits());
        EXIT WHEN value IS NOT NULL;
    END LOOP;
    RETURN idgen_internal.record_id(idgen_internal.id_of(value));
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_next() IS 'a new ID';

CREATE OR REPLACE FUNCTION @extschema@.idgen_next_batch(n int)
RETURNS bigint[]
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

CREATE OR REPLACE FUNCTION @extschema@.idgen_last()
RETURNS bigint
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
