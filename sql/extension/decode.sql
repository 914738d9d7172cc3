--
-- Reading and composing IDs.  None of these needs the library to be preloaded.
--

CREATE OR REPLACE FUNCTION @extschema@.idgen_timestamp(id bigint) RETURNS timestamptz
AS 'MODULE_PATHNAME', '@EXTENSION@_timestamp' LANGUAGE C IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_timestamp(bigint) IS 'the time at which an ID was made';

CREATE OR REPLACE FUNCTION @extschema@.idgen_timestamp(id bigint, epoch timestamptz) RETURNS timestamptz
AS 'MODULE_PATHNAME', '@EXTENSION@_timestamp_since' LANGUAGE C IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_timestamp(bigint, timestamptz) IS 'the time in an ID of a system with another epoch';

CREATE OR REPLACE FUNCTION @extschema@.idgen_bound(ts timestamptz) RETURNS bigint
AS 'MODULE_PATHNAME', '@EXTENSION@_bound' LANGUAGE C IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_bound(timestamptz) IS 'the lowest ID whose time is at or after ts';

-- The forms without sequence_bits follow idgen.sequence_bits, so are only stable.

CREATE OR REPLACE FUNCTION @extschema@.idgen_parts(id bigint,
    OUT created_at timestamptz, OUT datacenter int, OUT worker_id int, OUT sequence int)
AS 'MODULE_PATHNAME', '@EXTENSION@_parts' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_parts(bigint) IS 'the fields of an ID with the configured number of sequence bits';

CREATE OR REPLACE FUNCTION @extschema@.idgen_parts(id bigint, sequence_bits int,
    OUT created_at timestamptz, OUT datacenter int, OUT worker_id int, OUT sequence int)
AS 'MODULE_PATHNAME', '@EXTENSION@_parts' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_parts(bigint, int) IS 'the fields of an ID with the given number of sequence bits';

CREATE OR REPLACE FUNCTION @extschema@.idgen_make(ts timestamptz, worker_id int, sequence int) RETURNS bigint
AS 'MODULE_PATHNAME', '@EXTENSION@_make' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_make(timestamptz, int, int) IS 'the ID with these fields and the configured number of sequence bits; reserves nothing';

CREATE OR REPLACE FUNCTION @extschema@.idgen_make(ts timestamptz, worker_id int, sequence int, sequence_bits int) RETURNS bigint
AS 'MODULE_PATHNAME', '@EXTENSION@_make' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_make(timestamptz, int, int, int) IS 'the ID with these fields and the given number of sequence bits; reserves nothing';

-- idgen's own routines call these twins: their schema cannot be renamed under them,
-- and a role that is granted one public function needs no other.

CREATE OR REPLACE FUNCTION idgen_internal.time_of(id bigint) RETURNS timestamptz
AS 'MODULE_PATHNAME', '@EXTENSION@_timestamp' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.time_of IS 'the same as idgen_timestamp';

CREATE OR REPLACE FUNCTION idgen_internal.first_id_at(ts timestamptz) RETURNS bigint
AS 'MODULE_PATHNAME', '@EXTENSION@_bound' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.first_id_at IS 'the same as idgen_bound';

CREATE OR REPLACE FUNCTION idgen_internal.make_id(ts timestamptz, worker_id int, sequence int, sequence_bits int) RETURNS bigint
AS 'MODULE_PATHNAME', '@EXTENSION@_make' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.make_id IS 'the same as idgen_make';
