--
-- The view idgen_consumers, and the age of the horizon
--
-- To read a table is to run its owner's code, and pg_monitor has no right to read it anyway.  So
-- each edition has a consumers_as_owner(), which calls describe_consumers() as the owner.
--

-- A serial key tells no time, so such a row has waited since the consumer last moved.
CREATE OR REPLACE FUNCTION idgen_internal.consumer_lag(
    t idgen_internal.consumed_tables,
    after bigint,
    moved_at timestamptz,
    OUT lag interval,
    OUT error text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = on
SET lock_timeout = '100ms'
AS $$
DECLARE
    unread bigint;
    waiting_since timestamptz;
BEGIN
    PERFORM idgen_internal.check_trusted(t.source);
    IF NOT idgen_internal.sees_every_row(t.source) THEN
        error := format('cannot read the lag, since row security may hide rows from the owner; '
                        'run CREATE POLICY lag ON %s FOR SELECT TO %I USING (true), or give the '
                        'owner BYPASSRLS', t.source, current_user);
        RETURN;
    END IF;

    EXECUTE format('SELECT min(%1$I) FROM %2$s WHERE %1$I > $1', t.key_column, t.source)
    INTO unread
    USING after;
    waiting_since := CASE WHEN unread < idgen_internal.serial_key_limit() THEN moved_at
                          ELSE idgen_internal.time_of(unread) END;
    lag := greatest(clock_timestamp() - waiting_since, '0');
EXCEPTION
    WHEN lock_not_available THEN
        error := format('could not read the lag, since table %s is locked', t.source);
    WHEN insufficient_privilege THEN
        error := SQLERRM;
END
$$;
COMMENT ON FUNCTION idgen_internal.consumer_lag IS
    'the age of the first row after a position, or zero; or else why the rows cannot be read';

CREATE OR REPLACE FUNCTION idgen_internal.describe_consumers(source regclass)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = off
AS $$
DECLARE
    t idgen_internal.consumed_tables;
BEGIN
    SELECT c.*
    INTO t
    FROM idgen_internal.consumed_tables c
    WHERE c.source = describe_consumers.source;
    PERFORM idgen_internal.check_trusted(t.positions);

    RETURN (
        SELECT jsonb_agg(jsonb_build_object(
            'consumer', p.consumer,
            'after', p.after,
            'moved_at', p.moved_at,
            'lag', behind.lag,
            'error', behind.error))
        FROM idgen_internal.read_positions(t.positions) p
        CROSS JOIN idgen_internal.consumer_lag(t, p.after, p.moved_at) behind);
END
$$;
COMMENT ON FUNCTION idgen_internal.describe_consumers IS
    'the consumers of a table, as an array of objects; runs as the owner';

CREATE OR REPLACE FUNCTION idgen_internal.consumer_status(source regclass)
RETURNS TABLE (consumer text, after bigint, lag interval, moved_at timestamptz, error text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE ROWS 3
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT c.consumer, c.after, c.lag, c.moved_at, c.error
    FROM jsonb_to_recordset(idgen_internal.consumers_as_owner(source)::jsonb)
        c (consumer text, after bigint, moved_at timestamptz, lag interval, error text);
EXCEPTION WHEN OTHERS THEN
    -- The owner's code may raise any error, which must not hide the other tables.
    error := SQLERRM;
    RETURN NEXT;
END
$$;
COMMENT ON FUNCTION idgen_internal.consumer_status IS 'one table''s rows of idgen_consumers';

CREATE OR REPLACE VIEW @extschema@.idgen_consumers AS
SELECT t.source, s.consumer, s.after AS position, s.lag, s.moved_at, t.key_column, t.positions,
       s.error
FROM idgen_internal.consumed_tables t
CROSS JOIN idgen_internal.consumer_status(t.source) s
WHERE pg_has_role(t.owner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW @extschema@.idgen_consumers IS
    'each consumer, its position, and the age of the oldest row that it has yet to get';

-- With no transaction to wait for, the horizon is the next ID, however long ago the last was made.
CREATE OR REPLACE FUNCTION @extschema@.idgen_horizon_age()
RETURNS interval
LANGUAGE sql VOLATILE PARALLEL UNSAFE
BEGIN ATOMIC
    SELECT CASE WHEN count(*) = 0 THEN interval '0'
                ELSE greatest(clock_timestamp() - coalesce(
                    idgen_internal.time_of(idgen_internal.bound_for_poll(0)), min(h.since)), '0')
           END
    FROM @extschema@.idgen_horizon_holders() h;
END;
COMMENT ON FUNCTION @extschema@.idgen_horizon_age() IS
    'how far the horizon is behind the clock; zero if no transaction holds it back';
