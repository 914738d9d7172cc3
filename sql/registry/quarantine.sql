--
-- Quarantine: after a failover or a restore, claims and renewals may be missing
-- from the tables, so no worker ID is given out until those would have expired.
--

-- A provider may withhold either function; "?" then stands for its value.
-- Running as the owner gives every caller the same answer.
-- pg_control_checkpoint() would show the old timeline just after a promotion.
CREATE OR REPLACE FUNCTION idgen_registry.lineage() RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cluster text;
    timeline text;
BEGIN
    BEGIN
        cluster := (pg_control_system()).system_identifier;
    EXCEPTION WHEN insufficient_privilege OR undefined_function OR feature_not_supported
                OR object_not_in_prerequisite_state THEN
        cluster := '?';
    END;
    BEGIN
        timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
    EXCEPTION WHEN insufficient_privilege OR undefined_function OR feature_not_supported
                OR object_not_in_prerequisite_state THEN
        timeline := '?';
    END;
    RETURN (SELECT concat_ws('/', cluster, timeline, oid, 'idgen_registry.workers'::regclass::oid)
            FROM pg_database WHERE datname = current_database());
END
$$;
COMMENT ON FUNCTION idgen_registry.lineage IS 'internal: changes with a failover or a restore';

CREATE OR REPLACE FUNCTION idgen_registry.detects_failover(lineage text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN split_part(lineage, '/', 2) <> '?';
COMMENT ON FUNCTION idgen_registry.detects_failover IS 'internal: whether a lineage includes the timeline';

-- How long after now_ms a lease claimed at claimed_ms can last, whatever
-- renewals were lost.  Either time may be out by the skew, and so may the
-- holder's clock.  A claim in the future shows that no clock can be trusted.
CREATE OR REPLACE FUNCTION idgen_registry.lost_term_ms(claimed_ms bigint, now_ms bigint, lease_ms bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN idgen_registry.max_skew_ms() +
    CASE WHEN claimed_ms > now_ms + idgen_registry.max_skew_ms() THEN lease_ms
         ELSE idgen_registry.term_ms(now_ms - claimed_ms + 2 * idgen_registry.max_skew_ms(), lease_ms) END;
COMMENT ON FUNCTION idgen_registry.lost_term_ms IS 'internal: the longest that a lease can last unseen';

-- Whatever was lost came after the last write that survived.  A lease that was
-- live then may have lost renewals, so its worker ID is held for as long as a
-- lease of its age can last.  Any other worker ID can have lost only a younger
-- claim, and waits for that.  A lost reservation never expires, so only the
-- operator can cover it, by making it again.
--
-- Every routine that sets written_ms calls this first, or the loss would seem
-- to be over before it is measured.
CREATE OR REPLACE FUNCTION idgen_registry.check_lineage(INOUT s idgen_registry.settings)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lineage_now constant text := idgen_registry.lineage();
    now_ms bigint;
    last_write_ms bigint;
BEGIN
    IF s.embedded OR s.lineage = lineage_now THEN
        RETURN;
    END IF;

    -- Another call may have been first.
    SELECT * INTO STRICT s FROM idgen_registry.settings FOR NO KEY UPDATE;
    IF s.lineage = lineage_now THEN
        RETURN;
    END IF;

    now_ms := idgen_registry.clock_ms(s.epoch_unix_ms);
    IF s.auto_quarantine THEN
        SELECT greatest(max(written_ms), s.lineage_checked_ms) INTO last_write_ms FROM idgen_registry.workers;

        UPDATE idgen_registry.workers w
        SET held_until_ms = greatest(held_until_ms, now_ms + idgen_registry.lost_term_ms(claimed_ms, now_ms, s.lease_ms))
        WHERE token_hash IS NOT NULL AND NOT reserved
          AND greatest(ceiling_ms, held_until_ms) + s.grace_ms + idgen_registry.max_skew_ms() >= last_write_ms;

        s.quarantine_until_ms :=
            greatest(s.quarantine_until_ms, now_ms + idgen_registry.lost_term_ms(last_write_ms, now_ms, s.lease_ms));
    END IF;

    UPDATE idgen_registry.settings
    SET lineage = lineage_now, lineage_checked_ms = now_ms, quarantine_until_ms = s.quarantine_until_ms
    RETURNING * INTO STRICT s;
END
$$;
COMMENT ON FUNCTION idgen_registry.check_lineage IS 'internal: starts a quarantine after a failover or a restore';

CREATE OR REPLACE FUNCTION idgen_registry.start_quarantine(duration interval DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s constant idgen_registry.settings := idgen_registry.read_settings();
    lost_term_ms constant bigint :=
        idgen_registry.duration_ms('duration', coalesce(duration, s.lease_ms * interval '1 ms'), '0', '1 day');
BEGIN
    UPDATE idgen_registry.settings
    SET quarantine_until_ms = greatest(quarantine_until_ms,
        idgen_registry.clock_ms(epoch_unix_ms) + lost_term_ms + idgen_registry.max_skew_ms());
END
$$;
COMMENT ON FUNCTION idgen_registry.start_quarantine IS 'refuses claims until unknown leases of this length (default: the lease) have run out';

CREATE OR REPLACE FUNCTION idgen_registry.lift_quarantine() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_registry.check_lineage(idgen_registry.read_settings());
    UPDATE idgen_registry.settings SET quarantine_until_ms = -1;
    UPDATE idgen_registry.workers SET held_until_ms = -1 WHERE held_until_ms <> -1;
END
$$;
COMMENT ON FUNCTION idgen_registry.lift_quarantine IS 'takes claims again; safe only if no write was lost';
