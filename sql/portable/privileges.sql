--
-- Who may use what, in the portable edition alone
--

\ir ../common/privileges.sql

REVOKE ALL ON FUNCTION @extschema@.idgen_accept_clock(), @extschema@.idgen_read_status() FROM PUBLIC;
GRANT USAGE ON SCHEMA idgen_portable TO PUBLIC;
GRANT EXECUTE ON FUNCTION idgen_portable.version(), idgen_internal.current_state(), idgen_internal.is_held(bigint),
                          idgen_internal.bound_for_poll(bigint), idgen_internal.bound_for_caller() TO PUBLIC;
GRANT EXECUTE ON FUNCTION idgen_internal.consumers_for_monitor(regclass) TO pg_monitor;
