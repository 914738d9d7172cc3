--
-- Who may use what, in the C edition alone
--

\ir ../common/privileges.sql

-- These two check for a grant to the caller's own role themselves.  If PUBLIC had no
-- privilege on them, GRANT ... ON ALL FUNCTIONS would fail for a plain role.
GRANT EXECUTE ON FUNCTION @extschema@.idgen_accept_clock(), @extschema@.idgen_read_status() TO PUBLIC;

-- Nothing reads it in this edition, so any role that restores a dump may set it.
GRANT UPDATE ON SEQUENCE idgen_internal.idgen_reserved_worker_id TO PUBLIC;
