--
-- The requests of generators: claim, renew and release
--

CREATE OR REPLACE FUNCTION idgen_registry.explain_skew(skew_ms bigint) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN abs(skew_ms) > idgen_registry.max_skew_ms() THEN
    format('the generator''s clock is %s %s the registry''s, and the limit is %s s',
           idgen_registry.seconds(abs(skew_ms)), CASE WHEN skew_ms > 0 THEN 'ahead of' ELSE 'behind' END,
           idgen_registry.max_skew_ms() / 1000)
END;
COMMENT ON FUNCTION idgen_registry.explain_skew IS 'internal: why a clock is refused, or null';

CREATE OR REPLACE FUNCTION idgen_registry.explain_mismatch(
    s idgen_registry.settings, epoch_unix_ms bigint, sequence_bits int) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN epoch_unix_ms <> (s).epoch_unix_ms THEN
        format('the generator''s epoch is %s, the registry''s %s (Unix time in ms)', epoch_unix_ms, (s).epoch_unix_ms)
    WHEN sequence_bits <> (s).sequence_bits THEN
        format('the generator has %s sequence bits, the registry %s', sequence_bits, (s).sequence_bits)
END;
COMMENT ON FUNCTION idgen_registry.explain_mismatch IS 'internal: why a generator does not fit this registry, or null';

CREATE OR REPLACE FUNCTION idgen_registry.explain_old_generator() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'this registry no longer serves idgen 1.0; upgrade the generator';
COMMENT ON FUNCTION idgen_registry.explain_old_generator IS 'internal: why a generator that keeps no counter is refused';

-- A lease that is being renewed may be the first to expire, but never will.
CREATE OR REPLACE FUNCTION idgen_registry.explain_full(s idgen_registry.settings, now_ms bigint) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT format('all %s worker IDs are taken', count(*))
            || coalesce(', ' || nullif(count(*) FILTER (WHERE held_until_ms >= now_ms), 0) || ' of them held since a failover', '')
            || coalesce('; the first whose holder has stopped comes free in ' || idgen_registry.seconds(
                            min(greatest(until_ms + 1, now_ms)) FILTER (WHERE NOT reserved AND NOT idgen_registry.is_being_renewed(w, now_ms))
                            - now_ms),
                        '; none comes free until its holder stops')
        FROM idgen_registry.workers w, idgen_registry.taken_until_ms(w, (s).grace_ms) until_ms);
COMMENT ON FUNCTION idgen_registry.explain_full IS 'internal: says when a worker ID will be free';

-- Returns a worker ID that is free at now_ms, with its row locked, or null.
CREATE OR REPLACE FUNCTION idgen_registry.pick_free_worker(s idgen_registry.settings, now_ms bigint, avoid_worker_id int)
RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT worker_id FROM idgen_registry.workers w
            WHERE idgen_registry.taken_until_ms(w, s.grace_ms) < now_ms
            ORDER BY worker_id IS NOT DISTINCT FROM avoid_worker_id, random()
            LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED);
END
$$;
COMMENT ON FUNCTION idgen_registry.pick_free_worker IS 'internal: chooses a free worker ID at random';

CREATE OR REPLACE FUNCTION idgen_registry.start_lease(
    s idgen_registry.settings, worker_id int, floor_ms bigint, ceiling_ms bigint, host text, pid int)
RETURNS idgen_registry.reply
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    token constant uuid := gen_random_uuid();
    now_ms constant bigint := idgen_registry.clock_ms(s.epoch_unix_ms);
BEGIN
    UPDATE idgen_registry.workers w
    SET floor_ms = start_lease.floor_ms, ceiling_ms = start_lease.ceiling_ms, token_hash = sha256(uuid_send(token)),
        host = left(start_lease.host, 255), pid = start_lease.pid, claimed_ms = now_ms, written_ms = now_ms,
        counter = 0, contested = false
    WHERE w.worker_id = start_lease.worker_id;
    RETURN idgen_registry.answer(s, 'ok', '', worker_id, token, floor_ms, ceiling_ms);
END
$$;
COMMENT ON FUNCTION idgen_registry.start_lease IS 'internal: records a new lease on a free worker ID';

-- A claim that waits for a dead synchronous standby outlives its connection, so
-- make the caller's retries time out behind it, not pile up beside it.  Any role
-- can hold the advisory lock that hints at such a claim, so wait for its row.
CREATE OR REPLACE FUNCTION idgen_registry.await_earlier_claim(s idgen_registry.settings, host text, pid int, now_ms bigint)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(idgen_registry.lock_space() + 1, hashtext(host || pid)) THEN
        PERFORM FROM idgen_registry.workers w WHERE idgen_registry.taken_until_ms(w, s.grace_ms) < now_ms
        ORDER BY worker_id FOR NO KEY UPDATE;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_registry.await_earlier_claim IS 'internal: waits while a claim of the same process has not committed';

-- A generator of idgen 1.0 could not renew, so it gets no lease.  Only the text of
-- its statement tells it apart, or that it calls from inside the server.  If it
-- were served, it would not fail, but tie up another worker ID every 10 s.
CREATE OR REPLACE FUNCTION idgen_registry.claim(
    epoch_unix_ms bigint, sequence_bits int, clock_ms bigint, host text, pid int,
    avoid_worker_id int DEFAULT -1, accept_clock boolean DEFAULT false, dry_run boolean DEFAULT false)
RETURNS idgen_registry.reply
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s idgen_registry.settings := idgen_registry.read_settings();
    refusal text := CASE
        WHEN strpos(current_query(), 'idgen_registry.claim($1::int8, $2::int4, $3::int8, $4::pg_catalog.text') > 0
            OR (s.embedded AND pid = pg_backend_pid()) THEN idgen_registry.explain_old_generator()
        WHEN s.embedded THEN 'this is a server''s embedded registry, not a shared one'
        ELSE idgen_registry.explain_mismatch(s, epoch_unix_ms, sequence_bits) END;
    earlier_ms bigint;
    chosen int;
BEGIN
    IF refusal IS NOT NULL THEN
        RETURN idgen_registry.answer(s, 'mismatch', refusal);
    END IF;

    refusal := idgen_registry.explain_skew(clock_ms - idgen_registry.clock_ms(s.epoch_unix_ms));
    IF refusal IS NOT NULL THEN
        RETURN idgen_registry.answer(s, 'skewed', refusal);
    END IF;

    s := idgen_registry.check_lineage(s);
    earlier_ms := least(clock_ms, idgen_registry.clock_ms(s.epoch_unix_ms));
    IF earlier_ms <= s.quarantine_until_ms THEN
        RETURN idgen_registry.answer(s, 'quarantined',
            'in quarantine for another ' || idgen_registry.seconds(s.quarantine_until_ms - earlier_ms));
    END IF;

    PERFORM idgen_registry.await_earlier_claim(s, host, pid, earlier_ms);
    IF dry_run THEN
        SELECT worker_id INTO chosen FROM idgen_registry.workers w
        WHERE idgen_registry.taken_until_ms(w, s.grace_ms) < earlier_ms LIMIT 1;
    ELSE
        chosen := idgen_registry.pick_free_worker(s, earlier_ms, avoid_worker_id);
    END IF;
    IF chosen IS NULL THEN
        RETURN idgen_registry.answer(s, 'full', idgen_registry.explain_full(s, earlier_ms));
    ELSIF dry_run THEN
        -- A spare registry has no other write to show how little a failover lost.
        UPDATE idgen_registry.settings SET lineage_checked_ms = earlier_ms WHERE lineage_checked_ms < earlier_ms - 10000;
        RETURN idgen_registry.answer(s, 'ok');
    END IF;

    -- The old ceiling is behind the caller's clock, so that is the floor.
    PERFORM idgen_registry.set_lock(chosen, true);
    RETURN idgen_registry.start_lease(s, chosen, clock_ms, clock_ms + idgen_registry.term_ms(0, s.lease_ms), host, pid);
END
$$;
COMMENT ON FUNCTION idgen_registry.claim IS 'leases a span of time on a free worker ID; a dry run only says whether it could';

-- 32 renewals take longer than TCP goes on sending for a closed connection.
CREATE OR REPLACE FUNCTION idgen_registry.add_nonce(nonces bigint[], nonce bigint) RETURNS bigint[]
LANGUAGE sql IMMUTABLE
RETURN (nonce || array_remove(nonces, nonce))[:32];
COMMENT ON FUNCTION idgen_registry.add_nonce IS 'internal: remembers the nonce of an accepted request';

-- Locks a worker ID's row, and answers null if the caller holds its lease.
--
-- A restored snapshot of a generator's memory has the token too.  So each request
-- carries a counter, which the holder raises after every confirmed renewal, and
-- a random nonce drawn for that counter.  A lower counter, or the same one with
-- another nonce, is a second copy.  A request with no counter is refused, except
-- at an embedded registry, which no copy can reach.
CREATE OR REPLACE FUNCTION idgen_registry.check_holder(
    s idgen_registry.settings, worker_id int, token uuid, counter bigint, nonce bigint, ceiling_ms bigint)
RETURNS idgen_registry.reply
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hash constant bytea := sha256(uuid_send(token));
    w idgen_registry.workers;
    now_ms bigint;
BEGIN
    SELECT * INTO w FROM idgen_registry.workers r WHERE r.worker_id = check_holder.worker_id FOR NO KEY UPDATE;
    now_ms := idgen_registry.clock_ms(s.epoch_unix_ms);

    IF counter = 0 AND NOT s.embedded THEN
        RETURN idgen_registry.answer(s, 'mismatch', idgen_registry.explain_old_generator());
    ELSIF w.token_hash = hash AND (s.embedded OR counter > w.counter OR (counter, nonce) = (w.counter, w.nonces[1])) THEN
        -- A failover may have lost renewals, but none that reached further.
        IF ceiling_ms > greatest(w.ceiling_ms, w.held_until_ms, now_ms + s.lease_ms + 2 * idgen_registry.max_skew_ms()) THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('time %s is beyond any lease that worker ID %s can have', ceiling_ms, worker_id);
        END IF;
        RETURN NULL;
    ELSIF s.embedded OR (hash IN (w.token_hash, w.released_token_hash)) IS NOT TRUE THEN
        RETURN idgen_registry.answer(s, 'lost', 'the registry does not know it');
    END IF;

    -- A nonce that we have seen may be the holder's own request, arriving late.
    IF nonce <> ALL (w.nonces) THEN
        UPDATE idgen_registry.workers r
        SET copy_detected_ms = now_ms, contested = r.contested OR r.token_hash IS NOT DISTINCT FROM hash
        WHERE r.worker_id = w.worker_id;
    END IF;
    RETURN idgen_registry.answer(s, 'copied', format('another running copy of this generator holds worker ID %s', worker_id));
END
$$;
COMMENT ON FUNCTION idgen_registry.check_holder IS 'internal: the refusal for a caller that does not hold a lease, or null';

-- A restored snapshot often has the clock that it was taken with, so even a
-- request that renews nothing must find copies, and be remembered.  If another
-- copy has been stopped since the last renewal, this one stops too: it may be
-- the one that is behind, and would repeat the other's IDs.
CREATE OR REPLACE FUNCTION idgen_registry.refuse_skewed_renewal(
    s idgen_registry.settings, worker_id int, token uuid, counter bigint, nonce bigint, skew text)
RETURNS idgen_registry.reply
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    refusal constant idgen_registry.reply := idgen_registry.check_holder(s, worker_id, token, counter, nonce, 0);
    lease_contested boolean;
BEGIN
    IF refusal.outcome = 'copied' THEN
        RETURN refusal;
    ELSIF refusal.outcome IS NULL THEN
        UPDATE idgen_registry.workers w
        SET counter = refuse_skewed_renewal.counter, nonces = idgen_registry.add_nonce(w.nonces, nonce)
        WHERE w.worker_id = refuse_skewed_renewal.worker_id
        RETURNING w.contested INTO lease_contested;
    END IF;
    IF lease_contested THEN
        RETURN idgen_registry.answer(s, 'copied', format('another running copy of this generator held worker ID %s', worker_id));
    END IF;
    RETURN idgen_registry.answer(s, 'skewed', skew);
END
$$;
COMMENT ON FUNCTION idgen_registry.refuse_skewed_renewal IS 'internal: the refusal for a holder whose clock is wrong';

-- The holder brings its own ceiling, since a failover may have lost renewals.
-- Every success writes, even if nothing changes: only a commit that wrote waits
-- for the synchronous standby.
CREATE OR REPLACE FUNCTION idgen_registry.renew(
    worker_id int, token uuid, clock_ms bigint, ceiling_ms bigint, counter bigint DEFAULT 0, nonce bigint DEFAULT 0)
RETURNS idgen_registry.reply
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s idgen_registry.settings := idgen_registry.read_settings();
    skew constant text := idgen_registry.explain_skew(clock_ms - idgen_registry.clock_ms(s.epoch_unix_ms));
    refusal idgen_registry.reply;
    now_ms bigint;
    limit_ms bigint;
BEGIN
    IF s.embedded THEN
        RETURN idgen_registry.answer(s, 'lost', 'this is a server''s embedded registry, not a shared one');
    ELSIF skew IS NOT NULL THEN
        RETURN idgen_registry.refuse_skewed_renewal(s, worker_id, token, counter, nonce, skew);
    END IF;

    s := idgen_registry.check_lineage(s);
    refusal := idgen_registry.check_holder(s, worker_id, token, counter, nonce, ceiling_ms);
    now_ms := idgen_registry.clock_ms(s.epoch_unix_ms);

    -- Past the grace, the worker ID may have gone to a claim that a failover lost.
    IF refusal IS NULL AND (clock_ms > ceiling_ms OR now_ms > ceiling_ms + s.grace_ms) THEN
        refusal := idgen_registry.answer(s, 'lost', 'it has expired');
    END IF;
    PERFORM idgen_registry.set_lock(worker_id, refusal IS NULL);
    IF refusal.outcome IS NOT NULL THEN
        RETURN refusal;
    END IF;

    limit_ms := idgen_registry.term_limit_ms(s, now_ms);

    -- A quarantine relies on the age by our clock.  A lease that began under
    -- format 1 has only its floor to go by.
    UPDATE idgen_registry.workers w
    SET ceiling_ms = greatest(w.ceiling_ms, renew.ceiling_ms,
            clock_ms + idgen_registry.term_ms(least(now_ms - w.claimed_ms, clock_ms - w.floor_ms), limit_ms)),
        written_ms = now_ms, counter = renew.counter,
        nonces = idgen_registry.add_nonce(w.nonces, nonce), contested = false
    WHERE w.worker_id = renew.worker_id
    RETURNING w.ceiling_ms INTO STRICT ceiling_ms;
    RETURN idgen_registry.answer(s, 'ok', worker_id => worker_id, ceiling_ms => ceiling_ms);
END
$$;
COMMENT ON FUNCTION idgen_registry.renew IS 'raises the ceiling of a lease';

-- The token's hash is kept, so that a copy which renews it is told to stop.
CREATE OR REPLACE FUNCTION idgen_registry.release(
    worker_id int, token uuid, last_ms bigint, counter bigint DEFAULT 0, nonce bigint DEFAULT 0)
RETURNS idgen_registry.reply
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s constant idgen_registry.settings := idgen_registry.read_settings();
    refusal constant idgen_registry.reply := idgen_registry.check_holder(s, worker_id, token, counter, nonce, last_ms);
BEGIN
    IF refusal.outcome IS NOT NULL THEN
        RETURN refusal;
    END IF;

    PERFORM idgen_registry.set_lock(worker_id, false);
    UPDATE idgen_registry.workers w
    SET ceiling_ms = greatest(w.floor_ms, last_ms),
        seen_ms = CASE WHEN w.seen_ms IS NOT NULL THEN greatest(w.seen_ms, last_ms) END,
        token_hash = NULL, released_token_hash = w.token_hash, nonces = idgen_registry.add_nonce(w.nonces, nonce)
    WHERE w.worker_id = release.worker_id;
    RETURN idgen_registry.answer(s, 'ok');
END
$$;
COMMENT ON FUNCTION idgen_registry.release IS 'ends a lease at the time of its last ID';
