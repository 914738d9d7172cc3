--
-- What the generator keeps between calls; generate.sql explains it
--

CREATE UNLOGGED SEQUENCE IF NOT EXISTS idgen_internal.counter
    MINVALUE 0 INCREMENT @COUNTER_STEP@;
COMMENT ON SEQUENCE idgen_internal.counter IS 'the last ID, or a value that could not become one';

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
        COMMENT ON VIEW idgen_internal.counter_lock IS
            'locked by the session that sets the counter';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION idgen_internal.last_mark()
RETURNS bigint
LANGUAGE sql
RETURN coalesce(pg_sequence_last_value('idgen_internal.high_water_mark'), 0);
COMMENT ON FUNCTION idgen_internal.last_mark IS 'the high-water mark';

CREATE OR REPLACE FUNCTION idgen_internal.is_emptied(value bigint)
RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN value >> @COUNTER_SHIFT@ = 0;
COMMENT ON FUNCTION idgen_internal.is_emptied IS
    'whether a value of the counter or the mark has no time, as after a crash or a restart by hand';

CREATE OR REPLACE FUNCTION idgen_internal.is_unset(value bigint)
RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN value >> @COUNTER_SHIFT@ <= 1;
COMMENT ON FUNCTION idgen_internal.is_unset IS
    'whether a value of the counter is emptied, or in millisecond 1, where an installation puts it';

CREATE OR REPLACE FUNCTION idgen_internal.is_unused(value bigint, mark bigint)
RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN idgen_internal.is_emptied(value) AND idgen_internal.is_emptied(mark);
COMMENT ON FUNCTION idgen_internal.is_unused IS
    'whether neither the counter nor the mark has a time';
