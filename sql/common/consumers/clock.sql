--
-- Following idgen_accept_clock()
--
-- That call lets new IDs sort before older ones, and so perhaps below a consumer's position.  It
-- cannot move the consumers itself: they belong to other roles, and may be in the middle of a
-- batch.  So it records the position from which the new IDs start.  Each consumer stores the
-- record that it last saw, and goes back when it finds a newer one.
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
