--
-- Tables
--
-- A lease is the span (floor, ceiling] of ID time on one worker ID.  A ceiling
-- is durable before its holder hears of it, and is not above the next floor.  It
-- falls only when the holder gives it up, or is known to be gone (free_worker and
-- cut_short).  So spans never overlap; clocks decide only who gets a worker ID
-- and how soon.
--
-- Times named *_ms count milliseconds from the epoch of the IDs.
--

CREATE SCHEMA idgen_registry;
COMMENT ON SCHEMA idgen_registry IS 'leases of idgen worker IDs';

CREATE TABLE idgen_registry.settings (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    embedded boolean NOT NULL DEFAULT false,
    epoch_unix_ms bigint NOT NULL,
    sequence_bits int NOT NULL,
    lease_ms bigint NOT NULL DEFAULT 0,
    grace_ms bigint NOT NULL DEFAULT 0,
    datacenter_mask bigint NOT NULL DEFAULT 0,
    created_ms bigint NOT NULL,  -- of two owners of a datacenter, generators refuse the younger
    lineage text NOT NULL,
    auto_quarantine boolean NOT NULL DEFAULT true,
    quarantine_until_ms bigint NOT NULL DEFAULT -1,
    lineage_checked_ms bigint NOT NULL DEFAULT -1
);
COMMENT ON TABLE idgen_registry.settings IS 'the one row of settings; change it through the functions only';

-- Room on each page and no index but the key keep renewals HOT, so the table
-- holds its size without vacuum.
CREATE TABLE idgen_registry.workers (
    worker_id int PRIMARY KEY,
    floor_ms bigint NOT NULL DEFAULT -1,
    ceiling_ms bigint NOT NULL DEFAULT -1,
    seen_ms bigint,    -- embedded: the last ID's time; null once an earlier clock is accepted
    token_hash bytea,  -- null once released
    host text,
    pid int,
    reserved boolean NOT NULL DEFAULT false,

    -- On the registry's clock
    claimed_ms bigint NOT NULL DEFAULT -1,
    written_ms bigint NOT NULL DEFAULT -1,     -- the latest claim or renewal
    held_until_ms bigint NOT NULL DEFAULT -1,  -- after a failover; no release lowers it
    copy_detected_ms bigint,

    -- What tells the holder from a copy of it
    counter bigint NOT NULL DEFAULT 0,
    nonces bigint[] NOT NULL DEFAULT '{}',  -- of the latest requests, newest first
    contested boolean NOT NULL DEFAULT false,  -- a copy has been stopped since the latest claim or renewal
    released_token_hash bytea
) WITH (fillfactor = 25);
COMMENT ON TABLE idgen_registry.workers IS 'the latest lease on each worker ID; change it through the functions only';

CREATE TYPE idgen_registry.reply AS (
    outcome text,  -- ok, lost, copied, clock_behind, full, quarantined, skewed or mismatch
    detail text,
    worker_id int,
    token uuid,
    floor_ms bigint,
    ceiling_ms bigint,
    datacenter_mask bigint,
    created_ms bigint,
    clock_ms bigint,
    format_version int,
    system_identifier text
);
COMMENT ON TYPE idgen_registry.reply IS 'the answer to claim, renew and release';
