--
-- The embedded registry
--
-- It has one client, the server's background worker, whose requests arrive in
-- order.  That server's IDs are unique because of its shared memory; the tables
-- matter only to whoever comes next, after a crash or on a promoted standby.  So
-- leases are long, and the worker puts back whatever is missing from the tables.
-- Their rows are not dumped: they describe this server alone.
--
-- A promoted standby may have missed any of the old primary's requests, and that
-- primary may still be running.  So datacenter 0's worker IDs are dealt into
-- four banks, and each promotion moves on to the next.
--

CREATE OR REPLACE FUNCTION idgen_registry.bank_size(sequence_bits int) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN greatest(1, (1 << (17 - sequence_bits)) / 4);
COMMENT ON FUNCTION idgen_registry.bank_size IS 'internal: how many worker IDs a bank has';

-- The top machine bit is the lowest bit of the count, so that a server and its
-- successor differ even with 16 sequence bits, or with different numbers of them.
CREATE OR REPLACE FUNCTION idgen_registry.bank(promotions int, sequence_bits int) RETURNS int4range
LANGUAGE sql IMMUTABLE
RETURN (SELECT int4range(first, first + idgen_registry.bank_size(sequence_bits))
        FROM (VALUES ((((promotions & 1) << 16) | ((promotions & 2) << 14)) >> sequence_bits)) bank (first));
COMMENT ON FUNCTION idgen_registry.bank IS 'internal: the worker IDs of a server that is so many promotions from the first';

-- A crash ties up a worker ID until its lease expires.  Each other one that is
-- free lets a lease be 32 times as long; the last is leased only for as long as
-- a restart may wait.  The spare (see pick_embedded_worker) does not count.  A small
-- bank cannot afford that, is often down to its last, and waits longer.
CREATE OR REPLACE FUNCTION idgen_registry.embedded_term_limit_ms(s idgen_registry.settings, others_free bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN least((s).lease_ms, CASE WHEN idgen_registry.bank_size((s).sequence_bits) < 8
                                THEN 4000::bigint << (5 * least(others_free, 4))::int
                                ELSE 750::bigint << (5 * least(greatest(others_free - 1, 0), 4))::int END);
COMMENT ON FUNCTION idgen_registry.embedded_term_limit_ms IS 'internal: the longest lease while so many other worker IDs are free';

CREATE OR REPLACE FUNCTION idgen_registry.embedded_term_ms(s idgen_registry.settings, worker_id int, age_ms bigint, now_ms bigint)
RETURNS bigint
LANGUAGE sql STABLE
RETURN (SELECT least(greatest(120000, 4 * age_ms), idgen_registry.embedded_term_limit_ms(s, count(*)))
        FROM idgen_registry.workers w, idgen_registry.bank_size((s).sequence_bits) size
        WHERE w.worker_id / size = embedded_term_ms.worker_id / size AND w.worker_id <> embedded_term_ms.worker_id
          AND w.ceiling_ms <= now_ms);
COMMENT ON FUNCTION idgen_registry.embedded_term_ms IS 'internal: how long a lease of this age is renewed for';

-- Cuts short a lease that a crash left.  The time on record is at most 3 s old,
-- unless recording it failed; IDs repeat only if it did, and the clock has since
-- gone back as well.  A row without a time on record is left alone.
CREATE OR REPLACE FUNCTION idgen_registry.cut_short(s idgen_registry.settings, worker_id int) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    UPDATE idgen_registry.workers w
    SET ceiling_ms = least(ceiling_ms, greatest(seen_ms, idgen_registry.clock_ms((s).epoch_unix_ms)) + 4000)
    WHERE w.worker_id = cut_short.worker_id AND token_hash IS NOT NULL AND seen_ms IS NOT NULL;
END;
COMMENT ON FUNCTION idgen_registry.cut_short IS 'internal: lowers the ceiling of a lease whose holder is gone';

CREATE OR REPLACE FUNCTION idgen_registry.free_embedded(s idgen_registry.settings, worker_id int) RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Any role can hold the lock that "connected" shows.
    IF EXISTS (SELECT FROM idgen_registry.leases l JOIN pg_stat_activity USING (pid)
               WHERE l.worker_id = free_embedded.worker_id AND connected) THEN
        RAISE object_in_use USING MESSAGE = format('this server is using worker ID %s', worker_id);
    END IF;
    PERFORM idgen_registry.cut_short(s, worker_id);
    RETURN (SELECT greatest(clock_timestamp(), idgen_registry.time_of(ceiling_ms, s.epoch_unix_ms))
            FROM idgen_registry.workers w WHERE w.worker_id = free_embedded.worker_id);
END
$$;
COMMENT ON FUNCTION idgen_registry.free_embedded IS 'internal: free_worker for the embedded registry';

-- Begins every request: fills tables that are new or were emptied, and follows
-- the server's sequence bits, which change only while no old lease has a holder.
CREATE OR REPLACE FUNCTION idgen_registry.open_embedded(epoch_unix_ms bigint, sequence_bits int)
RETURNS idgen_registry.settings
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s idgen_registry.settings;
BEGIN
    LOCK TABLE idgen_registry.workers IN ROW EXCLUSIVE MODE;
    IF NOT EXISTS (SELECT FROM idgen_registry.settings WHERE embedded) THEN
        INSERT INTO idgen_registry.settings (embedded, epoch_unix_ms, sequence_bits, lease_ms, datacenter_mask, created_ms, lineage)
        VALUES (true, epoch_unix_ms, sequence_bits, 86400000, 1, idgen_registry.clock_ms(epoch_unix_ms), '')
        ON CONFLICT (only_row) DO UPDATE
        SET embedded = true, epoch_unix_ms = excluded.epoch_unix_ms, lease_ms = excluded.lease_ms, grace_ms = 0,
            datacenter_mask = 1;
    END IF;
    s := idgen_registry.read_settings();

    IF s.sequence_bits <> sequence_bits THEN
        -- With more bits, a few long leases could cover a whole bank for a day.
        PERFORM idgen_registry.cut_short(s, worker_id) FROM idgen_registry.workers WHERE sequence_bits > s.sequence_bits;
        PERFORM idgen_registry.change_sequence_bits(s.sequence_bits, sequence_bits);
        s.sequence_bits := sequence_bits;
    END IF;

    INSERT INTO idgen_registry.workers (worker_id)
    SELECT generate_series(0, (1 << (17 - sequence_bits)) - 1) EXCEPT SELECT worker_id FROM idgen_registry.workers;
    RETURN s;
END
$$;
COMMENT ON FUNCTION idgen_registry.open_embedded IS 'internal: sets the embedded registry up, or mends it';

-- The best worker ID is one that does not raise the floor, and was not the last in use.
--
-- A clock that is far ahead uses up each worker ID that it is given, and nothing
-- shows that it is wrong.  So that idgen_accept_clock() has somewhere to go, clean
-- restarts keep to the half of the bank that was used last.  Crashes can take more,
-- but leave the one with the lowest ceiling, the spare, unless no other comes free soon.
CREATE OR REPLACE FUNCTION idgen_registry.pick_embedded_worker(bank int4range, after_ms bigint, free_by_ms bigint)
RETURNS int
LANGUAGE sql
RETURN (SELECT worker_id
        FROM (SELECT worker_id, ceiling_ms, row_number() OVER (ORDER BY ceiling_ms, random()) AS place
              FROM idgen_registry.workers WHERE bank @> worker_id) w
        ORDER BY greatest(ceiling_ms, CASE place WHEN 1 THEN free_by_ms + 1000 ELSE after_ms END),
                 place <= (upper(bank) - lower(bank)) / 2, ceiling_ms = after_ms, random()
        LIMIT 1);
COMMENT ON FUNCTION idgen_registry.pick_embedded_worker IS 'internal: chooses the worker ID to claim, or to wait for';

-- last_ms is the time of the server's last ID, and lead_ms how far IDs may run
-- ahead of its clock.
CREATE OR REPLACE FUNCTION idgen_registry.claim_embedded(
    epoch_unix_ms bigint, sequence_bits int, clock_ms bigint, last_ms bigint, lead_ms int, promotions int,
    host text, accept_clock boolean, dry_run boolean)
RETURNS idgen_registry.reply
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s constant idgen_registry.settings := idgen_registry.open_embedded(epoch_unix_ms, sequence_bits);
    mismatch constant text := idgen_registry.explain_mismatch(s, epoch_unix_ms, sequence_bits);
    bank constant int4range := idgen_registry.bank(promotions, sequence_bits);
    after_ms bigint := clock_ms;
    free_by_ms constant bigint := clock_ms + lead_ms;  -- IDs that may lead the clock need not wait for it to pass a ceiling
    start_ms bigint;
    w idgen_registry.workers;
BEGIN
    IF mismatch IS NOT NULL THEN
        RETURN idgen_registry.answer(s, 'mismatch', mismatch);
    END IF;

    -- New IDs come after the latest on record.  If that is another bank's, it is from another
    -- machine, whose clock may have been a little ahead, and which went on after its last
    -- record.  So we start 2 s after it, but only as far as the lead allows.
    IF NOT accept_clock THEN
        SELECT greatest(0, last_ms, CASE WHEN own_ms IS NOT DISTINCT FROM latest_ms THEN own_ms ELSE
                        greatest(own_ms, latest_ms - idgen_registry.max_skew_ms(), least(latest_ms + 2000, free_by_ms)) END)
        INTO after_ms
        FROM (SELECT max(seen_ms) FILTER (WHERE bank @> worker_id), max(seen_ms) FROM idgen_registry.workers) seen (own_ms, latest_ms);
    END IF;
    IF after_ms > clock_ms + lead_ms THEN
        RETURN idgen_registry.answer(s, 'clock_behind', 'the clock is behind the latest time on record',
                                     floor_ms => after_ms);
    END IF;

    SELECT * INTO w FROM idgen_registry.workers
    WHERE worker_id = (SELECT idgen_registry.pick_embedded_worker(bank, after_ms, free_by_ms));
    IF w.ceiling_ms > free_by_ms THEN
        RETURN idgen_registry.answer(s, 'full', format(
            'earlier leases still hold every worker ID that this server can use; worker ID %s comes free in %s',
            w.worker_id, idgen_registry.seconds(w.ceiling_ms - free_by_ms)),
            floor_ms => least(clock_ms + w.ceiling_ms - free_by_ms, idgen_registry.last_ms()));
    ELSIF dry_run THEN
        RETURN idgen_registry.answer(s, 'ok');
    END IF;

    UPDATE idgen_registry.workers SET seen_ms = CASE WHEN worker_id = w.worker_id THEN after_ms END
    WHERE worker_id = w.worker_id OR accept_clock;

    -- The floor is not the clock, which may be wrong until the first ID is made.
    w.floor_ms := greatest(w.ceiling_ms, after_ms);
    start_ms := greatest(w.floor_ms, clock_ms);
    PERFORM idgen_registry.set_lock(w.worker_id, true);
    RETURN idgen_registry.start_lease(s, w.worker_id, w.floor_ms,
        start_ms + idgen_registry.embedded_term_ms(s, w.worker_id, 0, start_ms), host, pg_backend_pid());
END
$$;
COMMENT ON FUNCTION idgen_registry.claim_embedded IS 'internal: claim, for the server''s own background worker';

-- Records the last ID's time, and sets the ceiling.  Nobody else can have taken
-- the worker ID, so a lease may have expired, or be missing from the table.  Its
-- holder may also have lowered the ceiling, after a clock that was ahead.
CREATE OR REPLACE FUNCTION idgen_registry.renew_embedded(
    epoch_unix_ms bigint, sequence_bits int, clock_ms bigint, last_ms bigint,
    worker_id int, token uuid, ceiling_ms bigint, host text)
RETURNS idgen_registry.reply
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s constant idgen_registry.settings := idgen_registry.open_embedded(epoch_unix_ms, sequence_bits);
    hash constant bytea := sha256(uuid_send(token));
    start_ms constant bigint := greatest(clock_ms, last_ms);
    w idgen_registry.workers;
BEGIN
    SELECT * INTO w FROM idgen_registry.workers r
    WHERE r.worker_id = renew_embedded.worker_id AND (r.token_hash = hash OR r.ceiling_ms <= renew_embedded.ceiling_ms);
    PERFORM idgen_registry.set_lock(worker_id, FOUND);
    IF w.worker_id IS NULL THEN
        RETURN idgen_registry.answer(s, 'lost', 'the registry has a later lease on it');
    END IF;

    -- A lease that is put back is taken to be as old as its remaining term suggests.
    w.claimed_ms := least(clock_ms, CASE WHEN w.token_hash = hash AND w.claimed_ms >= 0 THEN w.claimed_ms
                                         ELSE clock_ms - (ceiling_ms - start_ms) / 4 END);
    w.ceiling_ms := greatest(ceiling_ms, start_ms + idgen_registry.embedded_term_ms(s, worker_id, clock_ms - w.claimed_ms, start_ms));

    UPDATE idgen_registry.workers r
    SET ceiling_ms = w.ceiling_ms, claimed_ms = w.claimed_ms, seen_ms = greatest(r.seen_ms, last_ms), token_hash = hash,
        host = renew_embedded.host, pid = pg_backend_pid()
    WHERE r.worker_id = w.worker_id;
    RETURN idgen_registry.answer(s, 'ok', worker_id => worker_id, ceiling_ms => w.ceiling_ms);
END
$$;
COMMENT ON FUNCTION idgen_registry.renew_embedded IS 'internal: renew, for the server''s own background worker';

-- The one client is a superuser, so nothing here needs to run as its owner.
ALTER FUNCTION idgen_registry.claim SECURITY INVOKER;
ALTER FUNCTION idgen_registry.renew SECURITY INVOKER;
ALTER FUNCTION idgen_registry.release SECURITY INVOKER;
ALTER FUNCTION idgen_registry.lineage SECURITY INVOKER;
