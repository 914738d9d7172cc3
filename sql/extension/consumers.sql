--
-- What consumers need of the C edition; see src/extension/polling
--

CREATE OR REPLACE FUNCTION idgen_internal.is_held(id bigint)
RETURNS boolean
LANGUAGE C VOLATILE PARALLEL UNSAFE
AS 'MODULE_PATHNAME', '@EXTENSION@_is_held';
COMMENT ON FUNCTION idgen_internal.is_held IS
    'whether an ID has been made, and the horizon waits for this transaction to commit it';

CREATE OR REPLACE FUNCTION idgen_internal.bound_for_poll(after bigint)
RETURNS bigint
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', '@EXTENSION@_bound_for_poll';
COMMENT ON FUNCTION idgen_internal.bound_for_poll(bigint) IS
    'the horizon for a later snapshot; refuses a position that new IDs are below';

CREATE OR REPLACE FUNCTION idgen_internal.pause(ms int)
RETURNS void
LANGUAGE C VOLATILE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'idgen_pause';
COMMENT ON FUNCTION idgen_internal.pause IS 'sleeps, whatever the system clock does';

CREATE OR REPLACE FUNCTION idgen_internal.consumers_as_owner(source regclass)
RETURNS text
LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'idgen_consumers_as_owner';
COMMENT ON FUNCTION idgen_internal.consumers_as_owner IS
    'calls describe_consumers as the table''s owner, for that owner and for pg_monitor';

CREATE OR REPLACE FUNCTION idgen_internal.note_accepted_clock(accepted_at timestamptz)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    accepted CONSTANT bigint := idgen_internal.first_id_at(accepted_at) - 1;
    earlier CONSTANT bigint := (SELECT s.last_value FROM idgen_internal.latest_accepted_position s);
BEGIN
    IF accepted <> earlier THEN
        PERFORM setval('idgen_internal.earlier_accepted_position', earlier);
        PERFORM setval('idgen_internal.latest_accepted_position', accepted);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.note_accepted_clock IS
    'records in this database that IDs went back to a time; needs the rights of idgen''s owner';

CREATE OR REPLACE FUNCTION idgen_internal.copy_accepted_clock()
RETURNS void
LANGUAGE C VOLATILE PARALLEL UNSAFE
AS 'MODULE_PATHNAME', 'idgen_copy_accepted_clock';
COMMENT ON FUNCTION idgen_internal.copy_accepted_clock IS
    'calls note_accepted_clock, if this server has accepted a clock since it started';

CREATE OR REPLACE FUNCTION idgen_internal.accepted_position()
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.copy_accepted_clock();
    RETURN (SELECT s.last_value FROM idgen_internal.latest_accepted_position s);
END
$$;
COMMENT ON FUNCTION idgen_internal.accepted_position IS
    'the position from which IDs went on after the last idgen_accept_clock(), or 0';
