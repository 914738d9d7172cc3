--
-- The generator's status.  What only a lease or shared memory could tell is null.
--

CREATE OR REPLACE FUNCTION @extschema@.idgen_read_status(
    OUT state text, OUT scope text, OUT worker_id int, OUT datacenter int, OUT registry text,
    OUT lease_remaining interval, OUT clock_skew interval, OUT clock_behind interval,
    OUT ids_issued bigint, OUT sequence_waits bigint, OUT clock_waits bigint, OUT clock_refusals bigint,
    OUT lease_refusals bigint, OUT claims bigint, OUT renewals bigint, OUT registry_failures bigint,
    OUT last_error text, OUT last_error_at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    counter_ms constant bigint := idgen_internal.last_used_ms();
    clock_ms constant bigint := idgen_internal.clock_ms();
    settings constant jsonb := idgen_internal.settings();
BEGIN
    scope := CASE WHEN settings -> 'reserved_for' IS NULL THEN 'database' ELSE 'fleet' END;
    clock_behind := greatest(counter_ms - clock_ms, 0) * interval '1 ms';
    IF pg_is_in_recovery() THEN
        state := 'standby';
        RETURN;
    END IF;

    clock_refusals := (SELECT last_value * is_called::int FROM idgen_internal.clock_refusals);
    lease_refusals := (SELECT last_value * is_called::int FROM idgen_internal.lease_refusals);
    last_error := idgen_internal.reservation_error(settings);
    IF last_error IS NOT NULL THEN
        state := 'no_lease';
        RETURN;
    END IF;

    state := idgen_internal.generator_state(counter_ms, clock_ms, settings);
    worker_id := idgen_internal.worker_id(settings);
    datacenter := worker_id >> (@DATACENTER_SHIFT@ - (settings -> 'sequence_bits')::int);
END
$$;

CREATE OR REPLACE FUNCTION idgen_internal.current_state() RETURNS text
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN (@extschema@.idgen_read_status()).state;
COMMENT ON FUNCTION idgen_internal.current_state IS 'the state in idgen_status, for any role';
