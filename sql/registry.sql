-- The idgen registry: who may make IDs on which worker ID, and until when.
--
--     psql -f registry.sql DATABASE
--     SELECT idgen_registry.init(datacenters => '{1}');
--     SELECT idgen_registry.allow('role_of_the_generators');
--
-- It needs PostgreSQL 15 or later and the right to create a schema: no library
-- and no superuser.  The embedded registry is this same file, less the psql
-- command and the transaction, as an extension.
--
-- A lease is a grant of the span (floor, ceiling] of ID time on one worker ID.
-- A ceiling is durable before its holder hears of it, falls only when the holder
-- gives it up, and lies below the next floor.  So spans never overlap; clocks
-- and advisory locks decide only who gets a worker ID and how soon.
--
-- Times named *_ms count milliseconds from the epoch of the IDs.

\set ON_ERROR_STOP on
BEGIN;

DO $$
BEGIN
    IF pg_catalog.to_regnamespace('idgen_registry') IS NOT NULL THEN
        RAISE duplicate_schema USING
            MESSAGE = 'this database already has a schema idgen_registry',
            HINT = 'A shared registry needs a database that holds no other registry, embedded or shared.';
    END IF;
END
$$;

CREATE SCHEMA idgen_registry;
COMMENT ON SCHEMA idgen_registry IS 'leases of idgen worker IDs';

CREATE FUNCTION idgen_registry.format_version() RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 1;
COMMENT ON FUNCTION idgen_registry.format_version IS 'version of the tables and calls of this registry';

--
-- Tables
--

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
    quarantine_until_ms bigint NOT NULL DEFAULT -1
);
COMMENT ON TABLE idgen_registry.settings IS 'the one row of settings; change it through the functions only';

-- Room on each page and no index but the key keep renewals HOT, so the table
-- holds its size without vacuum.
CREATE TABLE idgen_registry.workers (
    worker_id int PRIMARY KEY,
    floor_ms bigint NOT NULL DEFAULT -1,
    ceiling_ms bigint NOT NULL DEFAULT -1,
    seen_ms bigint,    -- the holder's latest clock; null once an earlier one is accepted
    token_hash bytea,  -- null once released
    host text,
    pid int
) WITH (fillfactor = 25);
COMMENT ON TABLE idgen_registry.workers IS 'the latest grant on each worker ID; change it through the functions only';

-- A publication FOR ALL TABLES must not carry one registry's rows into another.
CREATE FUNCTION idgen_registry.ignore_change() RETURNS trigger
LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
COMMENT ON FUNCTION idgen_registry.ignore_change IS 'internal: drops changes that arrive by logical replication';

CREATE TRIGGER ignore_replication BEFORE INSERT OR UPDATE OR DELETE ON idgen_registry.settings
    FOR EACH ROW EXECUTE FUNCTION idgen_registry.ignore_change();
CREATE TRIGGER ignore_replication BEFORE INSERT OR UPDATE OR DELETE ON idgen_registry.workers
    FOR EACH ROW EXECUTE FUNCTION idgen_registry.ignore_change();
ALTER TABLE idgen_registry.settings ENABLE REPLICA TRIGGER ignore_replication;
ALTER TABLE idgen_registry.workers ENABLE REPLICA TRIGGER ignore_replication;

CREATE TYPE idgen_registry.reply AS (
    outcome text,  -- ok, lost, clock_behind, full, quarantined, skewed or mismatch
    detail text,
    worker_id int,
    token uuid,
    floor_ms bigint,
    ceiling_ms bigint,
    datacenter_mask bigint,
    created_ms bigint,
    clock_ms bigint
);
COMMENT ON TYPE idgen_registry.reply IS 'the answer to claim, renew and release';

--
-- Internals.  Those in PL/pgSQL run under their callers' search_path.
--

CREATE FUNCTION idgen_registry.max_skew_ms() RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN 5000;
COMMENT ON FUNCTION idgen_registry.max_skew_ms IS 'internal: how far a generator''s clock may be from the registry''s';

CREATE FUNCTION idgen_registry.clock_ms(epoch_unix_ms bigint) RETURNS bigint
LANGUAGE sql
RETURN floor(extract(epoch FROM clock_timestamp()) * 1000) - epoch_unix_ms;
COMMENT ON FUNCTION idgen_registry.clock_ms IS 'internal: the registry''s clock';

-- pg_control_checkpoint() would show the old timeline just after a promotion.
CREATE FUNCTION idgen_registry.lineage() RETURNS text
LANGUAGE sql
RETURN (SELECT concat_ws('/', system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8),
                         oid, 'idgen_registry.workers'::regclass::oid)
        FROM pg_control_system(), pg_database
        WHERE datname = current_database());
COMMENT ON FUNCTION idgen_registry.lineage IS 'internal: changes with a failover or a restore';

-- A young lease is short, so that a crash loop ties up few worker IDs; a
-- settled one is long, so that it outlives an outage of the registry.
CREATE FUNCTION idgen_registry.reach_ms(age_ms bigint, lease_ms bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN least(greatest(10000, 4 * age_ms), lease_ms);
COMMENT ON FUNCTION idgen_registry.reach_ms IS 'internal: how far ahead a lease of this age reaches';

CREATE FUNCTION idgen_registry.lock_space() RETURNS int
LANGUAGE sql IMMUTABLE
RETURN x'69646765'::int;  -- "idge"
COMMENT ON FUNCTION idgen_registry.lock_space IS 'internal: the first key of the advisory locks; the second is the worker ID';

-- Session locks stack, and unlocking one that is not held draws a WARNING,
-- which generators take for failure.  Searching pg_locks would cost more as the
-- fleet grows, so each session notes what it holds in a setting.
CREATE FUNCTION idgen_registry.set_lock(worker_id int, wanted boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    note constant text := 'idgen_registry.holds_' || worker_id;
    held constant boolean := current_setting(note, true) IS NOT DISTINCT FROM 'true';
BEGIN
    IF wanted AND NOT held THEN
        PERFORM set_config(note, pg_try_advisory_lock(idgen_registry.lock_space(), worker_id)::text, false);
    ELSIF held AND NOT wanted THEN
        PERFORM pg_advisory_unlock(idgen_registry.lock_space(), worker_id), set_config(note, 'false', false);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_registry.set_lock IS 'internal: takes or drops this session''s lock on a worker ID';

CREATE FUNCTION idgen_registry.read_settings() RETURNS idgen_registry.settings
LANGUAGE plpgsql AS $$
DECLARE
    s idgen_registry.settings;
BEGIN
    IF current_setting('session_replication_role') = 'replica' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot change the registry while session_replication_role is "replica"';
    END IF;

    -- Keeps the split from changing under the caller.
    LOCK TABLE idgen_registry.workers IN ROW EXCLUSIVE MODE;

    SELECT * INTO s FROM idgen_registry.settings;
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the registry is not initialized',
            HINT = 'Call idgen_registry.init().';
    END IF;

    -- As a function attribute this would be undone before the commit.  The
    -- embedded registry must not hang on a dead standby, and need not: rows
    -- reach a standby only after the grant of their IDs.
    PERFORM set_config('synchronous_commit', CASE WHEN s.embedded THEN 'local' ELSE 'on' END, true);
    RETURN s;
END
$$;
COMMENT ON FUNCTION idgen_registry.read_settings IS 'internal: begins every call, and makes its commit durable';

CREATE FUNCTION idgen_registry.answer(
    s idgen_registry.settings, outcome text, detail text DEFAULT '', worker_id int DEFAULT NULL,
    token uuid DEFAULT NULL, floor_ms bigint DEFAULT NULL, ceiling_ms bigint DEFAULT NULL)
RETURNS idgen_registry.reply
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (outcome, detail, worker_id, token, floor_ms, ceiling_ms,
            s.datacenter_mask, s.created_ms, idgen_registry.clock_ms(s.epoch_unix_ms));
END
$$;
COMMENT ON FUNCTION idgen_registry.answer IS 'internal: builds a reply';

CREATE FUNCTION idgen_registry.skew_complaint(s idgen_registry.settings, skew_ms bigint) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN NOT (s).embedded AND abs(skew_ms) > idgen_registry.max_skew_ms() THEN
    format('the generator''s clock is %s s %s the registry''s, and the limit is %s s',
           round(abs(skew_ms) / 1000.0, 3), CASE WHEN skew_ms > 0 THEN 'ahead of' ELSE 'behind' END,
           idgen_registry.max_skew_ms() / 1000)
END;
COMMENT ON FUNCTION idgen_registry.skew_complaint IS 'internal: why a clock is refused, or null';

-- After a failover or a restore, grants may be missing from the tables.  None
-- of them reaches further than a lease beyond its holder's clock.
CREATE FUNCTION idgen_registry.check_lineage(INOUT s idgen_registry.settings, now_ms bigint)
LANGUAGE plpgsql AS $$
BEGIN
    IF s.embedded OR s.lineage = idgen_registry.lineage() THEN
        RETURN;
    END IF;
    UPDATE idgen_registry.settings
    SET lineage = idgen_registry.lineage(),
        quarantine_until_ms = greatest(quarantine_until_ms,
            CASE WHEN auto_quarantine THEN now_ms + lease_ms + idgen_registry.max_skew_ms() END)
    RETURNING * INTO STRICT s;
END
$$;
COMMENT ON FUNCTION idgen_registry.check_lineage IS 'internal: starts a quarantine after a failover or a restore';

-- Returns false if a grant is live.  Each new worker ID inherits the highest
-- ceiling among the old ones whose bit patterns it shares.
CREATE FUNCTION idgen_registry.try_resplit(new_bits int) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    s idgen_registry.settings;
    old_workers idgen_registry.workers[];
BEGIN
    LOCK TABLE idgen_registry.workers IN EXCLUSIVE MODE;
    s := idgen_registry.read_settings();
    IF EXISTS (SELECT FROM idgen_registry.workers
               WHERE token_hash IS NOT NULL AND ceiling_ms >= idgen_registry.clock_ms(s.epoch_unix_ms)) THEN
        RETURN false;
    END IF;

    WITH deleted AS (DELETE FROM idgen_registry.workers w RETURNING w)
    SELECT array_agg(w) INTO old_workers FROM deleted;

    INSERT INTO idgen_registry.workers (worker_id, floor_ms, ceiling_ms, seen_ms)
    SELECT new_id, max(w.ceiling_ms), max(w.ceiling_ms), max(w.seen_ms)
    FROM unnest(old_workers) w,
         generate_series((w.worker_id << s.sequence_bits) >> new_bits,
                         (((w.worker_id + 1) << s.sequence_bits) - 1) >> new_bits) new_id
    GROUP BY new_id;

    UPDATE idgen_registry.settings SET sequence_bits = new_bits;
    RETURN true;
END
$$;
COMMENT ON FUNCTION idgen_registry.try_resplit IS 'internal: changes the split between machine and sequence bits';

-- The embedded registry has one client, whose split it follows when it can.
CREATE FUNCTION idgen_registry.mismatch(s idgen_registry.settings, epoch_unix_ms bigint, sequence_bits int, pid int)
RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    IF s.embedded AND pid <> pg_backend_pid() THEN
        RETURN 'this is a server''s embedded registry, not a shared one';
    ELSIF epoch_unix_ms <> s.epoch_unix_ms THEN
        RETURN format('the generator''s epoch is %s, the registry''s %s (Unix time in ms)',
                      epoch_unix_ms, s.epoch_unix_ms);
    ELSIF sequence_bits = s.sequence_bits THEN
        RETURN NULL;
    ELSIF s.embedded THEN
        IF idgen_registry.try_resplit(sequence_bits) THEN
            RETURN NULL;
        END IF;
    END IF;
    RETURN format('the generator has %s sequence bits, the registry %s', sequence_bits, s.sequence_bits)
        || CASE WHEN s.embedded THEN ' until its last lease runs out' ELSE '' END;
END
$$;
COMMENT ON FUNCTION idgen_registry.mismatch IS 'internal: why a generator does not fit this registry, or null';

-- Returns a worker ID that is free at now_ms, its row and its advisory lock held
-- until commit, or null.  Locking in the WHERE clause would take every lock.
CREATE FUNCTION idgen_registry.pick_worker(s idgen_registry.settings, now_ms bigint, avoid_worker_id int) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    candidate int;
BEGIN
    FOR candidate IN
        SELECT worker_id FROM idgen_registry.workers
        WHERE ceiling_ms < now_ms - s.grace_ms
        ORDER BY worker_id IS NOT DISTINCT FROM avoid_worker_id, random()
    LOOP
        -- Any role can take an advisory lock, and must not stop its server's IDs so.
        CONTINUE WHEN NOT (s.embedded OR pg_try_advisory_xact_lock(idgen_registry.lock_space(), candidate));

        -- The list may be stale by now; this test, under the row lock, decides.
        PERFORM FROM idgen_registry.workers
        WHERE worker_id = candidate AND ceiling_ms < now_ms - s.grace_ms
        FOR NO KEY UPDATE SKIP LOCKED;
        IF FOUND THEN
            RETURN candidate;
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_registry.pick_worker IS 'internal: chooses a free worker ID at random';

CREATE FUNCTION idgen_registry.full_complaint(s idgen_registry.settings, now_ms bigint) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT format('all %s worker IDs are taken; ', count(*))
            || coalesce('unless it is renewed, the first comes free in '
                        || round((min(ceiling_ms) FILTER (WHERE ceiling_ms >= now_ms - (s).grace_ms)
                                  + (s).grace_ms - now_ms + 1) / 1000.0, 3) || ' s',
                        'one comes free when its holder''s session ends')
        FROM idgen_registry.workers);
COMMENT ON FUNCTION idgen_registry.full_complaint IS 'internal: says when a worker ID will be free';

--
-- The calls of generators
--

CREATE FUNCTION idgen_registry.claim(
    epoch_unix_ms bigint, sequence_bits int, clock_ms bigint, host text, pid int,
    avoid_worker_id int DEFAULT -1, accept_clock boolean DEFAULT false, dry_run boolean DEFAULT false)
RETURNS idgen_registry.reply
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s idgen_registry.settings := idgen_registry.read_settings();
    registry_ms constant bigint := idgen_registry.clock_ms(s.epoch_unix_ms);
    earlier_ms constant bigint := least(clock_ms, registry_ms);
    token constant uuid := gen_random_uuid();
    complaint text;
    chosen int;
    w idgen_registry.workers;
BEGIN
    complaint := idgen_registry.mismatch(s, epoch_unix_ms, sequence_bits, pid);
    IF complaint IS NOT NULL THEN
        RETURN idgen_registry.answer(s, 'mismatch', complaint);
    END IF;
    complaint := idgen_registry.skew_complaint(s, clock_ms - registry_ms);
    IF complaint IS NOT NULL THEN
        RETURN idgen_registry.answer(s, 'skewed', complaint);
    END IF;

    -- A claim that waits for a dead synchronous standby outlives its connection.
    -- Make the caller's retries time out behind it, not pile up beside it.
    IF NOT s.embedded THEN
        PERFORM pg_advisory_xact_lock(idgen_registry.lock_space() + 1, hashtext(host || pid));
    END IF;

    s := idgen_registry.check_lineage(s, greatest(clock_ms, registry_ms));
    IF earlier_ms <= s.quarantine_until_ms THEN
        RETURN idgen_registry.answer(s, 'quarantined', format(
            'in quarantine for another %s s', round((s.quarantine_until_ms - earlier_ms) / 1000.0, 3)));
    END IF;

    -- With no second clock to ask, trust the latest time on record.  That row is
    -- also the one to avoid, as a standby may have missed its renewals.
    IF s.embedded THEN
        SELECT * INTO w FROM idgen_registry.workers
        ORDER BY seen_ms DESC NULLS LAST, floor_ms DESC, worker_id LIMIT 1;
        IF clock_ms < w.seen_ms AND NOT accept_clock THEN
            RETURN idgen_registry.answer(s, 'clock_behind', 'the clock is behind the latest time on record',
                                         floor_ms => w.seen_ms);
        END IF;
        avoid_worker_id := w.worker_id;
    END IF;

    IF dry_run THEN
        SELECT worker_id INTO chosen FROM idgen_registry.workers WHERE ceiling_ms < earlier_ms - s.grace_ms LIMIT 1;
    ELSE
        chosen := idgen_registry.pick_worker(s, earlier_ms, avoid_worker_id);
    END IF;
    IF chosen IS NULL THEN
        RETURN idgen_registry.answer(s, 'full', idgen_registry.full_complaint(s, earlier_ms));
    ELSIF dry_run THEN
        RETURN idgen_registry.answer(s, 'ok');
    END IF;

    IF s.embedded AND accept_clock THEN
        UPDATE idgen_registry.workers SET seen_ms = NULL;
    END IF;

    -- The old ceiling is behind the caller's clock, so that is the floor.
    UPDATE idgen_registry.workers
    SET floor_ms = clock_ms, ceiling_ms = clock_ms + idgen_registry.reach_ms(0, s.lease_ms), seen_ms = clock_ms,
        token_hash = sha256(uuid_send(token)), host = left(claim.host, 255), pid = claim.pid
    WHERE worker_id = chosen
    RETURNING * INTO STRICT w;

    PERFORM idgen_registry.set_lock(chosen, true);
    RETURN idgen_registry.answer(s, 'ok', '', chosen, token, w.floor_ms, w.ceiling_ms);
END
$$;
COMMENT ON FUNCTION idgen_registry.claim IS 'grants a span of time on a free worker ID; a dry run only says whether it could';

-- The holder brings its own ceiling, since a failover may have lost renewals.
-- Every success writes, even if nothing changes: only a commit that wrote waits
-- for the synchronous standby.
CREATE FUNCTION idgen_registry.renew(worker_id int, token uuid, clock_ms bigint, ceiling_ms bigint)
RETURNS idgen_registry.reply
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s idgen_registry.settings := idgen_registry.read_settings();
    registry_ms constant bigint := idgen_registry.clock_ms(s.epoch_unix_ms);
    complaint constant text := idgen_registry.skew_complaint(s, clock_ms - registry_ms);
    new_ceiling_ms bigint;
BEGIN
    IF complaint IS NOT NULL THEN
        RETURN idgen_registry.answer(s, 'skewed', complaint);
    END IF;
    s := idgen_registry.check_lineage(s, greatest(clock_ms, registry_ms));

    -- Past the grace, the worker ID may have gone to a claim that a failover lost.
    UPDATE idgen_registry.workers w
    SET ceiling_ms = greatest(w.ceiling_ms, renew.ceiling_ms,
                              clock_ms + idgen_registry.reach_ms(clock_ms - w.floor_ms, s.lease_ms)),
        seen_ms = greatest(w.seen_ms, clock_ms)
    WHERE w.worker_id = renew.worker_id AND w.token_hash = sha256(uuid_send(token))
      AND clock_ms <= renew.ceiling_ms AND registry_ms <= renew.ceiling_ms + s.grace_ms
    RETURNING w.ceiling_ms INTO new_ceiling_ms;

    PERFORM idgen_registry.set_lock(worker_id, new_ceiling_ms IS NOT NULL);
    IF new_ceiling_ms IS NULL THEN
        RETURN idgen_registry.answer(s, 'lost', 'it has lapsed, or the registry does not know it');
    END IF;
    RETURN idgen_registry.answer(s, 'ok', worker_id => worker_id, ceiling_ms => new_ceiling_ms);
END
$$;
COMMENT ON FUNCTION idgen_registry.renew IS 'raises the ceiling of a grant';

CREATE FUNCTION idgen_registry.release(worker_id int, token uuid, last_ms bigint)
RETURNS idgen_registry.reply
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s constant idgen_registry.settings := idgen_registry.read_settings();
BEGIN
    UPDATE idgen_registry.workers w
    SET ceiling_ms = greatest(w.floor_ms, last_ms),
        seen_ms = CASE WHEN w.seen_ms IS NOT NULL THEN greatest(w.seen_ms, last_ms) END,
        token_hash = NULL
    WHERE w.worker_id = release.worker_id AND w.token_hash = sha256(uuid_send(token));
    IF NOT FOUND THEN
        RETURN idgen_registry.answer(s, 'lost', 'the registry does not know it');
    END IF;

    PERFORM idgen_registry.set_lock(worker_id, false);
    RETURN idgen_registry.answer(s, 'ok');
END
$$;
COMMENT ON FUNCTION idgen_registry.release IS 'ends a grant at the time of its last ID';

--
-- The calls of operators
--

CREATE FUNCTION idgen_registry.duration_ms(name text, duration interval, low interval, high interval) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    IF duration IS NULL OR duration NOT BETWEEN low AND high THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s must be between %s and %s', name, low, high);
    END IF;
    RETURN extract(epoch FROM duration) * 1000;
END
$$;
COMMENT ON FUNCTION idgen_registry.duration_ms IS 'internal: checks a duration';

CREATE FUNCTION idgen_registry.check_sequence_bits(sequence_bits int) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF sequence_bits IS NULL OR sequence_bits NOT BETWEEN 8 AND 16 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'sequence_bits must be between 8 and 16';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_registry.check_sequence_bits IS 'internal: checks a split';

CREATE FUNCTION idgen_registry.configure(
    lease interval DEFAULT NULL, grace interval DEFAULT NULL,
    sequence_bits int DEFAULT NULL, auto_quarantine boolean DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s idgen_registry.settings := idgen_registry.read_settings();
BEGIN
    -- A quarantine that is already due must be as long as the old lease.
    s := idgen_registry.check_lineage(s, idgen_registry.clock_ms(s.epoch_unix_ms));

    IF sequence_bits <> s.sequence_bits THEN
        PERFORM idgen_registry.check_sequence_bits(sequence_bits);
        IF s.quarantine_until_ms >= idgen_registry.clock_ms(s.epoch_unix_ms)
            OR NOT idgen_registry.try_resplit(sequence_bits) THEN
            RAISE object_in_use USING
                MESSAGE = 'cannot change sequence_bits while a lease may be live',
                HINT = 'Stop every generator of this registry, and let any quarantine end.';
        END IF;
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

CREATE FUNCTION idgen_registry.add_datacenters(datacenters int[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s constant idgen_registry.settings := idgen_registry.read_settings();
    machines constant int := 1 << (17 - s.sequence_bits);
BEGIN
    IF (cardinality(datacenters) > 0 AND 0 <= ALL (datacenters) AND 31 >= ALL (datacenters)) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'datacenters must be one or more numbers between 0 and 31';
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

CREATE FUNCTION idgen_registry.init(
    datacenters int[], sequence_bits int DEFAULT 12, lease interval DEFAULT '15 min', grace interval DEFAULT '5 s',
    epoch timestamptz DEFAULT '2020-01-01 00:00:00+00')
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM idgen_registry.settings) THEN
        RAISE duplicate_object USING
            MESSAGE = 'the registry is already initialized',
            HINT = 'Change it with idgen_registry.configure() or idgen_registry.add_datacenters().';
    ELSIF num_nulls(lease, grace, epoch) > 0 OR NOT isfinite(epoch) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'lease, grace and epoch must be finite and not null';
    END IF;
    PERFORM idgen_registry.check_sequence_bits(sequence_bits);

    INSERT INTO idgen_registry.settings (epoch_unix_ms, sequence_bits, created_ms, lineage)
    SELECT unix_ms, sequence_bits, idgen_registry.clock_ms(unix_ms), idgen_registry.lineage()
    FROM CAST(extract(epoch FROM epoch) * 1000 AS bigint) unix_ms;
    PERFORM idgen_registry.configure(lease, grace), idgen_registry.add_datacenters(datacenters);
END
$$;
COMMENT ON FUNCTION idgen_registry.init IS 'sets up a new registry';

CREATE FUNCTION idgen_registry.allow(generators regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('GRANT USAGE ON SCHEMA idgen_registry TO %s', generators);
    EXECUTE format('GRANT EXECUTE ON FUNCTION idgen_registry.claim, idgen_registry.renew, idgen_registry.release TO %s',
                   generators);
END
$$;
COMMENT ON FUNCTION idgen_registry.allow IS 'lets a role claim, renew and release, and do nothing else';

CREATE FUNCTION idgen_registry.start_quarantine(duration interval DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s constant idgen_registry.settings := idgen_registry.read_settings();
    lost_reach_ms constant bigint :=
        idgen_registry.duration_ms('duration', coalesce(duration, s.lease_ms * interval '1 ms'), '0', '1 day');
BEGIN
    UPDATE idgen_registry.settings
    SET quarantine_until_ms = greatest(quarantine_until_ms,
        idgen_registry.clock_ms(epoch_unix_ms) + lost_reach_ms + idgen_registry.max_skew_ms());
END
$$;
COMMENT ON FUNCTION idgen_registry.start_quarantine IS 'refuses claims until unknown leases of this length (default: the lease) have run out';

CREATE FUNCTION idgen_registry.lift_quarantine() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s constant idgen_registry.settings := idgen_registry.read_settings();
BEGIN
    PERFORM idgen_registry.check_lineage(s, idgen_registry.clock_ms(s.epoch_unix_ms));
    UPDATE idgen_registry.settings SET quarantine_until_ms = -1;
END
$$;
COMMENT ON FUNCTION idgen_registry.lift_quarantine IS 'takes claims again; safe only if no grant was lost';

--
-- Views.  Without LIMIT 1 the planner expects hundreds of rows of settings,
-- enough to set the JIT compiler going.
--

CREATE FUNCTION idgen_registry.time_of(ms bigint, epoch_unix_ms bigint) RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN to_timestamp((ms + epoch_unix_ms) / 1000.0);
COMMENT ON FUNCTION idgen_registry.time_of IS 'internal: turns ID time into a timestamp';

CREATE VIEW idgen_registry.leases AS
SELECT w.worker_id,
       w.worker_id >> (17 - s.sequence_bits) AS datacenter,
       w.host,
       w.pid,
       idgen_registry.time_of(w.floor_ms, s.epoch_unix_ms) AS leased_at,
       idgen_registry.time_of(w.ceiling_ms, s.epoch_unix_ms) AS expires_at,
       w.worker_id::oid IN (
           SELECT l.objid FROM pg_locks l JOIN pg_database d ON d.oid = l.database
           WHERE l.locktype = 'advisory' AND l.classid = idgen_registry.lock_space()::oid AND l.objsubid = 2
             AND l.granted AND d.datname = current_database()) AS connected
FROM idgen_registry.workers w, (TABLE idgen_registry.settings LIMIT 1) s
WHERE w.token_hash IS NOT NULL AND w.ceiling_ms >= idgen_registry.clock_ms(s.epoch_unix_ms);
COMMENT ON VIEW idgen_registry.leases IS 'the live leases';

CREATE VIEW idgen_registry.status AS
SELECT idgen_registry.format_version() AS format_version,
       ARRAY(SELECT d FROM generate_series(0, 31) d WHERE (s.datacenter_mask >> d) & 1 = 1) AS datacenters,
       idgen_registry.time_of(0, s.epoch_unix_ms) AS epoch,
       s.sequence_bits,
       s.lease_ms * interval '1 ms' AS lease,
       s.grace_ms * interval '1 ms' AS grace,
       w.worker_ids,
       w.worker_ids - w.free AS in_use,
       w.free,
       s.auto_quarantine,
       CASE WHEN s.quarantine_until_ms >= now_ms
            THEN idgen_registry.time_of(s.quarantine_until_ms, s.epoch_unix_ms) END AS quarantined_until
FROM (TABLE idgen_registry.settings LIMIT 1) s,
     idgen_registry.clock_ms(s.epoch_unix_ms) now_ms,
     LATERAL (SELECT count(*) AS worker_ids, count(*) FILTER (WHERE ceiling_ms < now_ms - s.grace_ms) AS free
              FROM idgen_registry.workers) w;
COMMENT ON VIEW idgen_registry.status IS 'the settings, how full the registry is, and any quarantine';

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA idgen_registry FROM PUBLIC;
GRANT USAGE ON SCHEMA idgen_registry TO pg_monitor;
GRANT SELECT ON idgen_registry.leases, idgen_registry.status TO pg_monitor;
GRANT EXECUTE ON FUNCTION idgen_registry.format_version, idgen_registry.clock_ms, idgen_registry.time_of,
    idgen_registry.lock_space TO pg_monitor;

COMMIT;
