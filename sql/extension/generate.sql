--
-- Making IDs
--

CREATE OR REPLACE FUNCTION @extschema@.idgen_next() RETURNS bigint
AS 'MODULE_PATHNAME', '@EXTENSION@_next' LANGUAGE C VOLATILE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_next() IS 'a new ID';

CREATE OR REPLACE FUNCTION @extschema@.idgen_next_batch(n int) RETURNS bigint[]
AS 'MODULE_PATHNAME', '@EXTENSION@_next_batch' LANGUAGE C VOLATILE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_next_batch(int) IS 'n new IDs, ascending';

CREATE OR REPLACE FUNCTION @extschema@.idgen_last() RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.idgen_last() IS 'the last ID that this session drew';

CREATE OR REPLACE FUNCTION @extschema@.idgen_accept_clock() RETURNS boolean
AS 'MODULE_PATHNAME', '@EXTENSION@_accept_clock' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION @extschema@.idgen_accept_clock() IS 'resumes under a clock that is behind the last ID; false if it is not behind';

CREATE OR REPLACE FUNCTION @extschema@.idgen_read_status(
    OUT state text, OUT scope text, OUT worker_id int, OUT datacenter int, OUT registry text,
    OUT lease_remaining interval, OUT clock_skew interval, OUT clock_behind interval,
    OUT ids_issued bigint, OUT sequence_waits bigint, OUT clock_waits bigint, OUT clock_refusals bigint,
    OUT lease_refusals bigint, OUT claims bigint, OUT renewals bigint, OUT registry_failures bigint,
    OUT last_error text, OUT last_error_at timestamptz)
AS 'MODULE_PATHNAME', '@EXTENSION@_read_status' LANGUAGE C VOLATILE PARALLEL SAFE;

CREATE OR REPLACE FUNCTION idgen_internal.current_state() RETURNS text
AS 'MODULE_PATHNAME', '@EXTENSION@_current_state' LANGUAGE C VOLATILE PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.current_state IS 'the state in idgen_status, for any role';
