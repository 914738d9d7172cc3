--
-- What the generator keeps between calls; generate.sql explains it
--

CREATE UNLOGGED SEQUENCE IF NOT EXISTS idgen_internal.counter MINVALUE 0;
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
        COMMENT ON VIEW idgen_internal.counter_lock IS 'locked by the session that sets the counter';
    END IF;
END
$$;
