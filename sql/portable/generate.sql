--
-- Making IDs
--
-- One sequence, the counter, holds (ms << 22) | n: the millisecond in use, and
-- how many values were taken in it.  A call takes the next value.  If ms is the
-- present and n fits the sequence bits, that value and the worker ID are the ID.
--
-- No ID repeats, because nextval never returns a value twice, and the counter is
-- never set back to one that can be used.  It is set by one session at a time,
-- under counter_lock: to n = 0 of a later millisecond, or from an unusable n to a
-- lower one that is still unusable.  Other sessions' nextval can meanwhile raise
-- n, but not ms, since at least 6 spare bits lie between them.
--

CREATE SEQUENCE IF NOT EXISTS idgen_internal.counter MINVALUE 0;
COMMENT ON SEQUENCE idgen_internal.counter IS 'the millisecond in use, and how many IDs were made in it';

-- A sequence is the only state of a session that a rollback leaves alone.
CREATE UNLOGGED SEQUENCE IF NOT EXISTS idgen_internal.last_id MINVALUE 0;
COMMENT ON SEQUENCE idgen_internal.last_id IS 'its currval is the last ID of the session';

CREATE UNLOGGED SEQUENCE IF NOT EXISTS idgen_internal.clock_refusals;
COMMENT ON SEQUENCE idgen_internal.clock_refusals IS 'counts the calls that failed with ID002';

CREATE UNLOGGED SEQUENCE IF NOT EXISTS idgen_internal.lease_refusals;
COMMENT ON SEQUENCE idgen_internal.lease_refusals IS 'counts the calls that failed with ID001';

-- Unlike an advisory lock, a lock on this is open to its owner alone.  Unlike a
-- table, it is never vacuumed.  An upgrade leaves it alone, so as to stop no call.
DO $$
BEGIN
    IF pg_catalog.to_regclass('idgen_internal.counter_lock') IS NULL THEN
        CREATE VIEW idgen_internal.counter_lock AS SELECT 1 AS unused;
        COMMENT ON VIEW idgen_internal.counter_lock IS 'locked by the session that sets the counter';
    END IF;
END
$$;

-- The planner inlines the helpers below, and folds what depends on the settings
-- alone.  Every operator that remains is set up anew in each transaction, and
-- shows in the cost of a single-row insert.

-- Rounding to the microsecond before dividing undoes the error of the double.
CREATE OR REPLACE FUNCTION idgen_internal.clock_ms() RETURNS bigint
LANGUAGE sql
RETURN (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) * 1000000::float8)::bigint / 1000 - @EPOCH_MS@::bigint;
COMMENT ON FUNCTION idgen_internal.clock_ms() IS 'the system clock, in milliseconds from the epoch';

-- One comparison tests both ms and the spare bits.
CREATE OR REPLACE FUNCTION idgen_internal.is_usable(value bigint, clock_ms bigint, settings jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN NOT idgen_internal.is_copy(settings)
   AND value >> (settings -> 'sequence_bits'::text)::int = clock_ms * (1 << (22 - (settings -> 'sequence_bits'::text)::int));
COMMENT ON FUNCTION idgen_internal.is_usable(bigint, bigint, jsonb) IS 'whether a value of the counter can become an ID now';

-- The range is checked because << would wrap silently.
CREATE OR REPLACE FUNCTION idgen_internal.can_advance(value bigint, clock_ms bigint, settings jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN NOT idgen_internal.is_copy(settings) AND value >> 22 < clock_ms AND clock_ms < (1::bigint << 41);
COMMENT ON FUNCTION idgen_internal.can_advance(bigint, bigint, jsonb) IS 'whether the counter may move from this value to the clock';

CREATE OR REPLACE FUNCTION idgen_internal.advance_counter(clock_ms bigint) RETURNS bigint
LANGUAGE sql
RETURN pg_catalog.setval('idgen_internal.counter', clock_ms << 22);
COMMENT ON FUNCTION idgen_internal.advance_counter(bigint) IS 'takes the first value of a later millisecond; needs counter_lock';

CREATE OR REPLACE FUNCTION idgen_internal.add_worker_id(value bigint, settings jsonb) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN value | ((settings -> 'worker_id'::text)::bigint << (settings -> 'sequence_bits'::text)::int);
COMMENT ON FUNCTION idgen_internal.add_worker_id(bigint, jsonb) IS 'the ID for a value of the counter';

CREATE OR REPLACE FUNCTION idgen_internal.used_up(ms bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN (ms << 22) | (1::bigint << 16);
COMMENT ON FUNCTION idgen_internal.used_up(bigint) IS 'the value of the counter that allows no more IDs in a millisecond';

-- Without this, millions of refused calls would carry from n into ms.
CREATE OR REPLACE FUNCTION idgen_internal.clear_spare_bits(value bigint) RETURNS bigint
LANGUAGE sql
RETURN CASE WHEN value > idgen_internal.used_up(value >> 22)
            THEN pg_catalog.setval('idgen_internal.counter', idgen_internal.used_up(value >> 22)) END;
COMMENT ON FUNCTION idgen_internal.clear_spare_bits(bigint) IS 'gives back unusable values of the counter; needs counter_lock';

CREATE OR REPLACE FUNCTION idgen_internal.generator_state(counter_ms bigint, clock_ms bigint, settings jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN clock_ms < 0 OR clock_ms >= (1::bigint << 41) THEN 'clock_out_of_range'
            WHEN counter_ms - clock_ms > (settings -> 'max_clock_wait_ms'::text)::bigint THEN 'clock_behind'
            ELSE 'ready' END;
COMMENT ON FUNCTION idgen_internal.generator_state(bigint, bigint, jsonb) IS 'whether the clock allows IDs, as idgen_status puts it';

CREATE OR REPLACE FUNCTION idgen_internal.refuse_id(state text, counter_ms bigint, clock_ms bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
BEGIN
    CASE state
    WHEN 'no_lease' THEN
        RAISE SQLSTATE 'ID001' USING
            MESSAGE = 'could not make an ID: no worker ID is reserved for this database',
            DETAIL = idgen_internal.reservation_error(idgen_internal.settings()),
            HINT = 'If the original has stopped for good, call idgen_portable.join_fleet() with the same worker ID. '
                   'Otherwise call it with a new reservation, or call idgen_portable.leave_fleet().';
    WHEN 'clock_behind' THEN
        RAISE SQLSTATE 'ID002' USING
            MESSAGE = 'could not make an ID: system clock is behind the last ID',
            DETAIL = format('The clock is %s s behind %s, the latest time used.',
                            round((counter_ms - clock_ms) / 1000.0, 3), idgen_internal.time_of(counter_ms << 22)),
            HINT = 'IDs resume when the clock catches up. If it is right now and was ahead before, call idgen_accept_clock().';
    WHEN 'clock_out_of_range' THEN
        RAISE SQLSTATE 'ID003' USING
            MESSAGE = 'cannot make an ID: system clock is out of range',
            DETAIL = idgen_internal.time_range_detail(to_timestamp((clock_ms + @EPOCH_MS@) / 1000.0)),
            HINT = 'Correct the system clock.';
    END CASE;
END
$$;
COMMENT ON FUNCTION idgen_internal.refuse_id(text, bigint, bigint) IS 'raises the error for a state other than ready';

CREATE OR REPLACE FUNCTION idgen_internal.wait_or_refuse(value bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    counter_ms constant bigint := value >> 22;
    clock_ms constant bigint := idgen_internal.clock_ms();
    state constant text := CASE WHEN idgen_internal.is_copy(idgen_internal.settings()) THEN 'no_lease'
                                ELSE idgen_internal.generator_state(counter_ms, clock_ms, idgen_internal.settings()) END;
BEGIN
    IF state <> 'ready' THEN
        PERFORM CASE state WHEN 'no_lease' THEN nextval('idgen_internal.lease_refusals')
                           WHEN 'clock_behind' THEN nextval('idgen_internal.clock_refusals') END;
        PERFORM idgen_internal.refuse_id(state, counter_ms, clock_ms);
    ELSIF counter_ms >= clock_ms AND NOT idgen_internal.is_usable(value, clock_ms, idgen_internal.settings()) THEN
        PERFORM pg_sleep(0.001);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.wait_or_refuse(bigint) IS 'after a value that gave no ID: returns when to try again, or fails';

-- A SET clause would double the cost of this function.  It needs none as long as
-- it uses no operator and qualifies every name.  nextval comes first, in a
-- statement of its own: it waits for a change of the settings, which the later
-- statements then see, and it fails on a standby before is_copy() is planned.
CREATE OR REPLACE FUNCTION @extschema@.idgen_next() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    value bigint;
    clock_ms bigint;
    usable boolean;
BEGIN
    LOOP
        value := pg_catalog.nextval('idgen_internal.counter');
        clock_ms := idgen_internal.clock_ms();
        EXIT WHEN idgen_internal.is_usable(value, clock_ms, idgen_internal.settings());

        -- About once a millisecond, look again under the lock.  Rolling this block
        -- back releases the lock at once, even on a cancel, and undoes no setval.
        -- With a time from before the wait, the counter would trail the clock, and
        -- every later call would queue here too.
        BEGIN
            LOCK idgen_internal.counter_lock IN SHARE UPDATE EXCLUSIVE MODE;
            value := pg_catalog.nextval('idgen_internal.counter');
            clock_ms := idgen_internal.clock_ms();
            IF idgen_internal.can_advance(value, clock_ms, idgen_internal.settings()) THEN
                value := idgen_internal.advance_counter(clock_ms);
                usable := true;
            ELSIF idgen_internal.is_usable(value, clock_ms, idgen_internal.settings()) THEN
                usable := true;
            ELSE
                PERFORM idgen_internal.clear_spare_bits(value);
            END IF;
            RAISE SQLSTATE 'ID000';
        EXCEPTION WHEN SQLSTATE 'ID000' THEN
            EXIT WHEN usable;
        END;
        PERFORM idgen_internal.wait_or_refuse(value);
    END LOOP;
    RETURN pg_catalog.setval('idgen_internal.last_id', idgen_internal.add_worker_id(value, idgen_internal.settings()));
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
