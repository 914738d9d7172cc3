--
-- What the other routines share
--

CREATE OR REPLACE FUNCTION idgen_registry.max_skew_ms() RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN 5000;
COMMENT ON FUNCTION idgen_registry.max_skew_ms IS 'internal: how far a generator''s clock may be from the registry''s';

CREATE OR REPLACE FUNCTION idgen_registry.last_ms() RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN (1::bigint << 41) - 1;
COMMENT ON FUNCTION idgen_registry.last_ms IS 'internal: the last time that an ID can hold';

CREATE OR REPLACE FUNCTION idgen_registry.clock_ms(epoch_unix_ms bigint) RETURNS bigint
LANGUAGE sql
RETURN floor(extract(epoch FROM clock_timestamp()) * 1000) - epoch_unix_ms;
COMMENT ON FUNCTION idgen_registry.clock_ms IS 'internal: the registry''s clock';

CREATE OR REPLACE FUNCTION idgen_registry.time_of(ms bigint, epoch_unix_ms bigint) RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN to_timestamp((ms + epoch_unix_ms) / 1000.0);
COMMENT ON FUNCTION idgen_registry.time_of IS 'internal: turns ID time into a timestamp';

CREATE OR REPLACE FUNCTION idgen_registry.seconds(ms bigint) RETURNS text
LANGUAGE sql STABLE
RETURN round(ms / 1000.0, 3) || ' s';
COMMENT ON FUNCTION idgen_registry.seconds IS 'internal: a duration for a message';

-- A young lease is short, so that a crash loop ties up few worker IDs; an old
-- one is long, so that it outlives an outage of the registry.  It grows slowly in
-- its first minute, because a quarantine must outlast every claim that a failover
-- may have lost.
CREATE OR REPLACE FUNCTION idgen_registry.term_ms(age_ms bigint, lease_ms bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN least(greatest(10000, age_ms - 10000, 4 * (age_ms - 55000)), lease_ms);
COMMENT ON FUNCTION idgen_registry.term_ms IS 'internal: how long a lease of this age is renewed for';

-- The grace period lets a holder renew late, so one that has released needs none.
CREATE OR REPLACE FUNCTION idgen_registry.taken_until_ms(w idgen_registry.workers, grace_ms bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN greatest((w).ceiling_ms + CASE WHEN (w).token_hash IS NULL THEN 0 ELSE grace_ms END, (w).held_until_ms);
COMMENT ON FUNCTION idgen_registry.taken_until_ms IS 'internal: the time after which a worker ID is free';

-- A running holder renews every 3 s.
CREATE OR REPLACE FUNCTION idgen_registry.is_being_renewed(w idgen_registry.workers, now_ms bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (w).token_hash IS NOT NULL AND NOT (w).reserved AND (w).written_ms >= now_ms - 7000;
COMMENT ON FUNCTION idgen_registry.is_being_renewed IS 'internal: whether the holder of a lease seems to be running';

-- A holder that is killed ties up its worker ID for its term.  Once the free ones
-- could not replace all the holders, a term is 5 s for each of them, so that a
-- holder can be replaced every few seconds for ever.
CREATE OR REPLACE FUNCTION idgen_registry.term_limit_ms(s idgen_registry.settings, now_ms bigint) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plenty constant bigint := s.lease_ms / 5000 + 1;
    free constant bigint := count(*) FROM (
        SELECT FROM idgen_registry.workers w WHERE idgen_registry.taken_until_ms(w, s.grace_ms) < now_ms LIMIT plenty) f;
BEGIN
    IF free = plenty
        OR NOT EXISTS (SELECT FROM idgen_registry.workers w WHERE idgen_registry.is_being_renewed(w, now_ms) OFFSET free) THEN
        RETURN s.lease_ms;
    END IF;
    RETURN least(s.lease_ms, greatest(10000, 5000 * free));
END
$$;
COMMENT ON FUNCTION idgen_registry.term_limit_ms IS 'internal: the longest term, given how full the registry is';

CREATE OR REPLACE FUNCTION idgen_registry.lock_space() RETURNS int
LANGUAGE sql IMMUTABLE
RETURN x'69646765'::int;  -- "idge"
COMMENT ON FUNCTION idgen_registry.lock_space IS 'internal: the first key of the advisory locks; the second is the worker ID';

-- The lock only shows that a holder is connected.  Any role can take it, so no
-- request waits for it or fails without it.
--
-- Session locks stack, and unlocking one that is not held draws a WARNING,
-- which generators take for failure.  Searching pg_locks would cost more as the
-- fleet grows, so each session notes what it holds in a setting.  Behind a
-- pooler both would pass to other clients, so there we take no lock.
CREATE OR REPLACE FUNCTION idgen_registry.set_lock(worker_id int, wanted boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    note constant text := 'idgen_registry.holds_' || worker_id;
    held constant boolean := current_setting(note, true) IS NOT DISTINCT FROM 'true';
BEGIN
    IF wanted AND NOT held AND current_setting('idgen_registry.pooled', true) IS DISTINCT FROM 'true' THEN
        PERFORM set_config(note, pg_try_advisory_lock(idgen_registry.lock_space(), worker_id)::text, false);
    ELSIF held AND NOT wanted THEN
        PERFORM pg_advisory_unlock(idgen_registry.lock_space(), worker_id), set_config(note, 'false', false);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_registry.set_lock IS 'internal: takes or drops this session''s lock on a worker ID';

CREATE OR REPLACE FUNCTION idgen_registry.read_settings() RETURNS idgen_registry.settings
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s idgen_registry.settings;
BEGIN
    IF current_setting('session_replication_role') = 'replica' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot change the registry while session_replication_role is "replica"';
    END IF;

    -- Keeps the sequence bits from changing under the caller.
    LOCK TABLE idgen_registry.workers IN ROW EXCLUSIVE MODE;

    SELECT * INTO s FROM idgen_registry.settings;
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the registry is not initialized',
            HINT = 'Call idgen_registry.init().';
    END IF;

    -- As a function attribute this would be undone before the commit.  The
    -- embedded registry must not hang on a dead standby, and need not: a
    -- promoted standby uses another bank.
    PERFORM set_config('synchronous_commit', CASE WHEN s.embedded THEN 'local' ELSE 'on' END, true);
    RETURN s;
END
$$;
COMMENT ON FUNCTION idgen_registry.read_settings IS 'internal: begins every call, and makes its commit durable';

CREATE OR REPLACE FUNCTION idgen_registry.answer(
    s idgen_registry.settings, outcome text, detail text DEFAULT '', worker_id int DEFAULT NULL,
    token uuid DEFAULT NULL, floor_ms bigint DEFAULT NULL, ceiling_ms bigint DEFAULT NULL)
RETURNS idgen_registry.reply
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (outcome, detail, worker_id, token, floor_ms, ceiling_ms,
            s.datacenter_mask, s.created_ms, idgen_registry.clock_ms(s.epoch_unix_ms),
            idgen_registry.format_version(), split_part(s.lineage, '/', 1));
END
$$;
COMMENT ON FUNCTION idgen_registry.answer IS 'internal: builds a reply';

-- Each new worker ID inherits the highest ceiling among the old ones whose bit
-- patterns it shares.  The caller has locked out all other calls.
CREATE OR REPLACE FUNCTION idgen_registry.change_sequence_bits(old_bits int, new_bits int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old_workers idgen_registry.workers[];
BEGIN
    WITH deleted AS (DELETE FROM idgen_registry.workers w RETURNING w)
    SELECT array_agg(w) INTO old_workers FROM deleted;

    INSERT INTO idgen_registry.workers (worker_id, floor_ms, ceiling_ms, seen_ms, written_ms, held_until_ms)
    SELECT new_id, max(w.ceiling_ms), max(w.ceiling_ms), max(w.seen_ms), max(w.written_ms), max(w.held_until_ms)
    FROM unnest(old_workers) w,
         generate_series((w.worker_id << old_bits) >> new_bits,
                         (((w.worker_id + 1) << old_bits) - 1) >> new_bits) new_id
    GROUP BY new_id;

    UPDATE idgen_registry.settings SET sequence_bits = new_bits;
END
$$;
COMMENT ON FUNCTION idgen_registry.change_sequence_bits IS 'internal: renumbers the worker IDs for another number of sequence bits';
