--
-- What consumers need of the portable edition, beside its horizon
--

CREATE OR REPLACE FUNCTION idgen_internal.pause(ms int)
RETURNS void
LANGUAGE sql VOLATILE STRICT PARALLEL SAFE
RETURN pg_sleep_for(ms * interval '1 ms');
COMMENT ON FUNCTION idgen_internal.pause IS 'sleeps';

-- Only pg_monitor may call this.  It has the rights of idgen's owner, and gives them up for those
-- of the table's, so it fails unless the first role is a member of the second.
CREATE OR REPLACE FUNCTION idgen_internal.consumers_for_monitor(source regclass)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.check_owner(source);
    RETURN idgen_internal.as_owner(source, format('idgen_internal.describe_consumers(%L)', source));
END
$$;
COMMENT ON FUNCTION idgen_internal.consumers_for_monitor(regclass) IS
    'calls describe_consumers as the table''s owner, for pg_monitor';

CREATE OR REPLACE FUNCTION idgen_internal.consumers_as_owner(source regclass)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    owner CONSTANT oid := (SELECT c.relowner FROM pg_class c WHERE c.oid = source);
BEGIN
    IF NOT pg_has_role(owner, 'USAGE') THEN
        RETURN idgen_internal.consumers_for_monitor(source);
    END IF;
    RETURN idgen_internal.as_owner(source, format('idgen_internal.describe_consumers(%L)', source));
END
$$;
COMMENT ON FUNCTION idgen_internal.consumers_as_owner IS
    'calls describe_consumers as the table''s owner, for that owner and for pg_monitor';

CREATE OR REPLACE FUNCTION idgen_internal.accepted_position()
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT s.last_value FROM idgen_internal.latest_accepted_position s);
END
$$;
COMMENT ON FUNCTION idgen_internal.accepted_position IS
    'the position from which IDs went on after the last idgen_accept_clock(), or 0';

-- Unlike setval, RESTART takes effect at the commit, together with the generator's new state.
CREATE OR REPLACE FUNCTION idgen_internal.note_accepted_clock(accepted bigint)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('ALTER SEQUENCE idgen_internal.earlier_accepted_position RESTART WITH %s',
                   idgen_internal.accepted_position());
    EXECUTE format('ALTER SEQUENCE idgen_internal.latest_accepted_position RESTART WITH %s',
                   accepted);
END
$$;
COMMENT ON FUNCTION idgen_internal.note_accepted_clock IS
    'records that IDs went back to a position; needs the rights of idgen''s owner';
