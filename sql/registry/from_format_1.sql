--
-- From format 1: what replacing the routines cannot do.
--

-- First, because newer minor releases refuse to add a column to a row type that
-- the body of a SQL function uses.
DO $$
BEGIN
    IF to_regproc('idgen_registry.try_resplit') IS NOT NULL THEN
        -- renew and release come back with more arguments.
        DROP FUNCTION idgen_registry.renew, idgen_registry.release, idgen_registry.check_lineage,
            idgen_registry.try_resplit, idgen_registry.mismatch, idgen_registry.skew_complaint,
            idgen_registry.full_complaint, idgen_registry.pick_worker, idgen_registry.reach_ms;
        ALTER TYPE idgen_registry.reply ADD ATTRIBUTE format_version int, ADD ATTRIBUTE system_identifier text;

        -- These are now open to all.
        REVOKE ALL ON ALL FUNCTIONS IN SCHEMA idgen_registry FROM pg_monitor;
    END IF;
END
$$;

-- No write is dated yet, so a failover that format 1 has not noticed still gets
-- the longest quarantine.
ALTER TABLE idgen_registry.settings ADD IF NOT EXISTS lineage_checked_ms bigint NOT NULL DEFAULT -1;
ALTER TABLE idgen_registry.workers
    ADD IF NOT EXISTS reserved boolean NOT NULL DEFAULT false,
    ADD IF NOT EXISTS claimed_ms bigint NOT NULL DEFAULT -1,
    ADD IF NOT EXISTS written_ms bigint NOT NULL DEFAULT -1,
    ADD IF NOT EXISTS held_until_ms bigint NOT NULL DEFAULT -1,
    ADD IF NOT EXISTS copy_detected_ms bigint,
    ADD IF NOT EXISTS counter bigint NOT NULL DEFAULT 0,
    ADD IF NOT EXISTS nonces bigint[] NOT NULL DEFAULT '{}',
    ADD IF NOT EXISTS contested boolean NOT NULL DEFAULT false,
    ADD IF NOT EXISTS released_token_hash bytea;
COMMENT ON TABLE idgen_registry.workers IS 'the latest lease on each worker ID; change it through the functions only';
