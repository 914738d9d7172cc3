--
-- What an operator does: setting up, changing settings, reserving and freeing
--

CREATE OR REPLACE FUNCTION idgen_registry.duration_ms(name text, duration interval, low interval, high interval) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF duration IS NULL OR duration NOT BETWEEN low AND high THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s must be between %s and %s', name, low, high);
    END IF;
    RETURN extract(epoch FROM duration) * 1000;
END
$$;
COMMENT ON FUNCTION idgen_registry.duration_ms IS 'internal: checks a duration';

CREATE OR REPLACE FUNCTION idgen_registry.check_sequence_bits(sequence_bits int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF sequence_bits IS NULL OR sequence_bits NOT BETWEEN 8 AND 16 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'sequence_bits must be between 8 and 16';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_registry.check_sequence_bits IS 'internal: checks a number of sequence bits';

CREATE OR REPLACE FUNCTION idgen_registry.configure(
    lease interval DEFAULT NULL, grace interval DEFAULT NULL,
    sequence_bits int DEFAULT NULL, auto_quarantine boolean DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A quarantine that is already due must go by the old lease.
    s idgen_registry.settings := idgen_registry.check_lineage(idgen_registry.read_settings());
    now_ms bigint;
BEGIN
    IF sequence_bits <> s.sequence_bits THEN
        PERFORM idgen_registry.check_sequence_bits(sequence_bits);
        LOCK TABLE idgen_registry.workers IN EXCLUSIVE MODE;
        s := idgen_registry.read_settings();
        now_ms := idgen_registry.clock_ms(s.epoch_unix_ms);
        IF s.quarantine_until_ms >= now_ms
            OR EXISTS (SELECT FROM idgen_registry.workers WHERE token_hash IS NOT NULL AND ceiling_ms >= now_ms) THEN
            RAISE object_in_use USING
                MESSAGE = 'cannot change sequence_bits while a lease may be live',
                HINT = 'Stop every generator of this registry, free its reserved worker IDs, and let any quarantine end.';
        END IF;
        PERFORM idgen_registry.change_sequence_bits(s.sequence_bits, sequence_bits);
    END IF;
    IF lease IS NOT NULL THEN
        UPDATE idgen_registry.settings SET lease_ms = idgen_registry.duration_ms('lease', lease, '1 s', '1 day');
    END IF;
    IF grace IS NOT NULL THEN
        UPDATE idgen_registry.settings SET grace_ms = idgen_registry.duration_ms('grace', grace, '0', '1 h');
    END IF;
    IF auto_quarantine IS NOT NULL THEN
        UPDATE idgen_registry.settings SET auto_quarantine = configure.auto_quarantine;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_registry.configure IS 'changes the settings that are given';

CREATE OR REPLACE FUNCTION idgen_registry.add_datacenters(datacenters int[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s constant idgen_registry.settings := idgen_registry.read_settings();
    machines constant int := 1 << (17 - s.sequence_bits);
BEGIN
    IF (cardinality(datacenters) > 0 AND 0 <= ALL (datacenters) AND 31 >= ALL (datacenters)) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'datacenters must be one or more numbers between 0 and 31';
    END IF;
    IF 0 = ANY (datacenters) THEN
        RAISE WARNING 'datacenter 0 is also used by every embedded registry and by the portable edition'
            USING HINT = 'IDs from this registry can repeat theirs. Use the numbers 1 to 30.';
    END IF;
    IF 31 = ANY (datacenters) THEN
        RAISE WARNING 'datacenter 31 is also used by idgen_backfill_id()'
            USING HINT = 'IDs from this registry can repeat backfilled ones. Use the numbers 1 to 30.';
    END IF;

    INSERT INTO idgen_registry.workers (worker_id)
    SELECT datacenter * machines + machine
    FROM unnest(datacenters) datacenter, generate_series(0, machines - 1) machine
    ON CONFLICT DO NOTHING;

    UPDATE idgen_registry.settings
    SET datacenter_mask = datacenter_mask | (SELECT bit_or(1::bigint << d) FROM unnest(datacenters) d);
END
$$;
COMMENT ON FUNCTION idgen_registry.add_datacenters IS 'takes over more datacenter numbers, which no other registry may own';

CREATE OR REPLACE FUNCTION idgen_registry.init(
    datacenters int[], sequence_bits int DEFAULT 12, lease interval DEFAULT '15 min', grace interval DEFAULT '5 s',
    epoch timestamptz DEFAULT '2020-01-01 00:00:00+00')
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_extension WHERE extname = 'idgen_registry') THEN
        RAISE duplicate_object USING
            MESSAGE = 'this is a server''s embedded registry, which is already initialized or will be by the server',
            HINT = 'For a shared registry, run idgen-registry.sql in another database.';
    ELSIF EXISTS (SELECT FROM idgen_registry.settings) THEN
        RAISE duplicate_object USING
            MESSAGE = 'the registry is already initialized',
            HINT = 'Change it with idgen_registry.configure() or idgen_registry.add_datacenters().';
    ELSIF num_nulls(lease, grace, epoch) > 0 OR NOT isfinite(epoch) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'lease, grace and epoch must be finite and not null';
    END IF;
    PERFORM idgen_registry.check_sequence_bits(sequence_bits);

    INSERT INTO idgen_registry.settings (epoch_unix_ms, sequence_bits, created_ms, lineage, lineage_checked_ms)
    SELECT unix_ms, sequence_bits, now_ms, idgen_registry.lineage(), now_ms
    FROM CAST(extract(epoch FROM epoch) * 1000 AS bigint) unix_ms, idgen_registry.clock_ms(unix_ms) now_ms;
    PERFORM idgen_registry.configure(lease, grace), idgen_registry.add_datacenters(datacenters);

    IF NOT idgen_registry.detects_failover(idgen_registry.lineage()) THEN
        RAISE WARNING 'this registry cannot detect a failover or a point-in-time restore'
            USING DETAIL = 'The server withholds the functions that show its timeline. A restored dump is still detected.',
                  HINT = 'After either, call idgen_registry.start_quarantine() before generators can connect.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_registry.init IS 'sets up a new registry';

CREATE OR REPLACE FUNCTION idgen_registry.allow(generators regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('GRANT USAGE ON SCHEMA idgen_registry TO %s', generators);
    EXECUTE format('GRANT EXECUTE ON FUNCTION idgen_registry.claim, idgen_registry.renew, idgen_registry.release TO %s',
                   generators);
END
$$;
COMMENT ON FUNCTION idgen_registry.allow IS 'lets a role claim, renew and release, and do nothing else';

-- Naming the worker ID puts back a reservation that a failover lost, and so is
-- allowed during the quarantine.
CREATE OR REPLACE FUNCTION idgen_registry.reserve(
    holder text, lost_worker_id int DEFAULT NULL,
    OUT worker_id int, OUT sequence_bits int, OUT epoch timestamptz, OUT not_before timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s constant idgen_registry.settings := idgen_registry.check_lineage(idgen_registry.read_settings());
    now_ms constant bigint := idgen_registry.clock_ms(s.epoch_unix_ms);
BEGIN
    IF (length(btrim(holder)) BETWEEN 1 AND 255) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'holder must be a name of 1 to 255 characters';
    ELSIF s.embedded THEN
        RAISE wrong_object_type USING MESSAGE = 'cannot reserve a worker ID at a server''s embedded registry';
    ELSIF now_ms <= s.quarantine_until_ms AND lost_worker_id IS NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE =
            'the registry is in quarantine for another ' || idgen_registry.seconds(s.quarantine_until_ms - now_ms);
    END IF;

    -- Giving the same worker ID again would let a restored copy share it.
    SELECT w.worker_id INTO worker_id FROM idgen_registry.workers w WHERE w.reserved AND w.host = btrim(holder);
    IF FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('worker ID %s is already reserved for "%s"', worker_id, btrim(holder)),
            HINT = 'Each database needs a worker ID of its own, under a name of its own.';
    END IF;

    IF lost_worker_id IS NULL THEN
        worker_id := idgen_registry.pick_free_worker(s, now_ms, NULL);
    ELSE
        SELECT w.worker_id INTO worker_id FROM idgen_registry.workers w
        WHERE w.worker_id = lost_worker_id AND (w.token_hash IS NULL OR w.ceiling_ms + s.grace_ms < now_ms) FOR NO KEY UPDATE;
        IF NOT FOUND THEN
            RAISE object_in_use USING
                MESSAGE = format('worker ID %s is taken, or is not this registry''s', lost_worker_id),
                HINT = 'Reserve a new one, and move the database to it at once.';
        END IF;
    END IF;
    IF worker_id IS NULL THEN
        RAISE configuration_limit_exceeded USING
            MESSAGE = idgen_registry.explain_full(s, now_ms),
            HINT = 'Add worker IDs with idgen_registry.add_datacenters().';
    END IF;
    PERFORM idgen_registry.start_lease(s, worker_id, now_ms, idgen_registry.last_ms(), btrim(holder), NULL);
    UPDATE idgen_registry.workers w SET reserved = true WHERE w.worker_id = reserve.worker_id;

    sequence_bits := s.sequence_bits;
    epoch := idgen_registry.time_of(0, s.epoch_unix_ms);
    not_before := idgen_registry.time_of(now_ms, s.epoch_unix_ms);
END
$$;
COMMENT ON FUNCTION idgen_registry.reserve IS 'sets a worker ID aside, until it is freed, for a database with the portable edition';

-- A holder may be cut off rather than gone, so its lease still runs to its ceiling.
-- Only a ceiling that no renewal can have set is lowered: a reservation's, whose
-- holder the operator has stopped, or one that format 1 took from a faulty caller.
CREATE OR REPLACE FUNCTION idgen_registry.free_worker(worker_id int) RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s constant idgen_registry.settings := idgen_registry.check_lineage(idgen_registry.read_settings());
    latest_ms constant bigint := idgen_registry.clock_ms(s.epoch_unix_ms) + idgen_registry.max_skew_ms();
    longest_lease_ms constant bigint := 86400000;
    w idgen_registry.workers;
BEGIN
    SELECT * INTO w FROM idgen_registry.workers r WHERE r.worker_id = free_worker.worker_id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING MESSAGE = format('this registry has no worker ID %s', coalesce(worker_id::text, 'null'));
    ELSIF s.embedded THEN
        RETURN idgen_registry.free_embedded(s, worker_id);
    ELSIF w.reserved THEN
        w.ceiling_ms := latest_ms;
    ELSIF w.ceiling_ms > latest_ms + longest_lease_ms + idgen_registry.max_skew_ms() THEN
        w.ceiling_ms := latest_ms + s.lease_ms;
    END IF;

    -- Should a failover lose this, the holder could still renew within the grace period.
    w.ceiling_ms := w.ceiling_ms + CASE WHEN w.token_hash IS NULL OR w.reserved THEN 0 ELSE s.grace_ms END;
    UPDATE idgen_registry.workers r
    SET ceiling_ms = w.ceiling_ms, token_hash = NULL, reserved = false
    WHERE r.worker_id = w.worker_id;
    RETURN greatest(clock_timestamp(), idgen_registry.time_of(greatest(w.ceiling_ms, w.held_until_ms), s.epoch_unix_ms));
END
$$;
COMMENT ON FUNCTION idgen_registry.free_worker IS 'ends a reservation or the renewals of a lease, and returns when the worker ID is free';
