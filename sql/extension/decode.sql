--
-- Reading and composing IDs.  None of these needs the library to be preloaded.
--

CREATE OR REPLACE FUNCTION idgen_timestamp(id bigint) RETURNS timestamptz
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION idgen_timestamp(bigint) IS 'the time at which an ID was made';

CREATE OR REPLACE FUNCTION idgen_timestamp(id bigint, epoch timestamptz) RETURNS timestamptz
AS 'MODULE_PATHNAME', 'idgen_timestamp_since' LANGUAGE C IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION idgen_timestamp(bigint, timestamptz) IS 'the time in an ID of a system with another epoch';

CREATE OR REPLACE FUNCTION idgen_bound(ts timestamptz) RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION idgen_bound(timestamptz) IS 'the lowest ID whose time is at or after ts';

-- The forms without sequence_bits follow idgen.sequence_bits, so are only stable.

CREATE OR REPLACE FUNCTION idgen_parts(id bigint,
    OUT created_at timestamptz, OUT datacenter int, OUT worker_id int, OUT sequence int)
AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION idgen_parts(bigint) IS 'the fields of an ID with the configured number of sequence bits';

CREATE OR REPLACE FUNCTION idgen_parts(id bigint, sequence_bits int,
    OUT created_at timestamptz, OUT datacenter int, OUT worker_id int, OUT sequence int)
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION idgen_parts(bigint, int) IS 'the fields of an ID with the given number of sequence bits';

CREATE OR REPLACE FUNCTION idgen_make(ts timestamptz, worker_id int, sequence int) RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION idgen_make(timestamptz, int, int) IS 'the ID with these fields and the configured number of sequence bits; reserves nothing';

CREATE OR REPLACE FUNCTION idgen_make(ts timestamptz, worker_id int, sequence int, sequence_bits int) RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION idgen_make(timestamptz, int, int, int) IS 'the ID with these fields and the given number of sequence bits; reserves nothing';

-- Other functions call these as their caller, whom default privileges may not cover.
GRANT EXECUTE ON FUNCTION
    idgen_timestamp(bigint), idgen_bound(timestamptz), idgen_parts(bigint, int), idgen_make(timestamptz, int, int, int)
TO PUBLIC;
