--
-- Following idgen_accept_clock()
--
-- That call lets new IDs sort before older ones, and so perhaps below a consumer's position.  So
-- it records the position from which the new IDs start.  Each consumer stores the record that it
-- last saw, and goes back when it finds a newer one.  That covers a consumer which is in the middle
-- of a batch.  One that is stopped may outlast the record, which no dump holds, so the call also
-- sets back the stored positions.
--
-- The record is in sequences, since a table would join every publication FOR ALL TABLES.  Each
-- edition writes them in its own way, and has an accepted_position() to read the latest.
--

CREATE SEQUENCE IF NOT EXISTS idgen_internal.latest_accepted_position MINVALUE 0;
COMMENT ON SEQUENCE idgen_internal.latest_accepted_position IS
    'the position from which IDs went on after the last idgen_accept_clock(), or 0';

CREATE SEQUENCE IF NOT EXISTS idgen_internal.earlier_accepted_position MINVALUE 0;
COMMENT ON SEQUENCE idgen_internal.earlier_accepted_position IS
    'the same for the call before the last';

-- A tool that resets every sequence leaves small numbers, which are no record.
CREATE OR REPLACE FUNCTION idgen_internal.true_position(stored bigint, seen_accepted bigint)
RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    latest CONSTANT bigint := idgen_internal.accepted_position();
    earlier bigint;
BEGIN
    IF latest = seen_accepted OR latest < idgen_internal.serial_key_limit() THEN
        RETURN stored;
    END IF;

    SELECT s.last_value
    INTO earlier
    FROM idgen_internal.earlier_accepted_position s
    WHERE s.last_value <> seen_accepted
      AND s.last_value >= idgen_internal.serial_key_limit();
    RETURN least(stored, latest, earlier);
END
$$;
COMMENT ON FUNCTION idgen_internal.true_position IS
    'a stored position, set back for the clocks that were accepted since it was stored';

CREATE OR REPLACE FUNCTION idgen_internal.set_back_positions(positions regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('UPDATE %s '
                   'SET position = idgen_internal.true_position(position, seen_accepted), '
                       'seen_accepted = $1 '
                   'WHERE seen_accepted <> $1', positions)
    USING idgen_internal.accepted_position();
END
$$;
COMMENT ON FUNCTION idgen_internal.set_back_positions IS
    'stores the true position of each consumer in a table of positions; runs as the owner';

-- A batch may be waiting for an ID, so the wait for it ends before a deadlock would be detected.
CREATE OR REPLACE FUNCTION idgen_internal.set_back_consumers()
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '500ms'
AS $$
DECLARE
    t record;
BEGIN
    IF idgen_internal.accepted_position() < idgen_internal.serial_key_limit()
       OR current_setting('transaction_read_only')::boolean
    THEN
        RETURN;
    END IF;

    FOR t IN SELECT c.source, c.positions FROM idgen_internal.consumed_tables c LOOP
        BEGIN
            PERFORM idgen_internal.check_owner(t.positions);
            PERFORM idgen_internal.as_owner(
                t.positions, format('idgen_internal.set_back_positions(%L)', t.positions));
        EXCEPTION WHEN OTHERS OR assert_failure THEN
            -- The owner's code may raise any error, which must not keep IDs from resuming.
            RAISE WARNING 'could not set back the consumers of table %: %', t.source, SQLERRM
            USING
                DETAIL = 'Each goes back by itself with its next batch.',
                HINT = 'Before you move the database by a dump, let each read a batch, or correct '
                       'the cause and call idgen_accept_clock() again.';
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.set_back_consumers IS
    'sets back the consumers of this database that have not seen the last accepted clock';
