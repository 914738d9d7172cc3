--
-- What the planner needs to turn a condition on idgen_timestamp(id) into a bound
-- on id.  These show in plans; queries have no need to call them.
--

CREATE OR REPLACE FUNCTION idgen_internal.idgen_timestamp_support(internal) RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.idgen_timestamp_support(internal) IS 'internal: tells the planner hook that a query decodes IDs';
ALTER FUNCTION @extschema@.idgen_timestamp(bigint) SUPPORT idgen_internal.idgen_timestamp_support;

CREATE OR REPLACE FUNCTION idgen_internal.idgen_bound_ge(ts timestamptz) RETURNS bigint
AS 'MODULE_PATHNAME', '@EXTENSION@_bound_ge' LANGUAGE C IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.idgen_bound_ge(timestamptz) IS 'internal: the lowest ID whose time is at or after ts, or null';

CREATE OR REPLACE FUNCTION idgen_internal.idgen_bound_gt(ts timestamptz) RETURNS bigint
AS 'MODULE_PATHNAME', '@EXTENSION@_bound_gt' LANGUAGE C IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.idgen_bound_gt(timestamptz) IS 'internal: the lowest ID whose time is after ts, or null';

CREATE OR REPLACE FUNCTION idgen_internal.idgen_bound_le(ts timestamptz) RETURNS bigint
AS 'MODULE_PATHNAME', '@EXTENSION@_bound_le' LANGUAGE C IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.idgen_bound_le(timestamptz) IS 'internal: the highest ID whose time is at or before ts, or null';

CREATE OR REPLACE FUNCTION idgen_internal.idgen_bound_lt(ts timestamptz) RETURNS bigint
AS 'MODULE_PATHNAME', '@EXTENSION@_bound_lt' LANGUAGE C IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.idgen_bound_lt(timestamptz) IS 'internal: the highest ID whose time is before ts, or null';

CREATE OR REPLACE FUNCTION idgen_internal.idgen_row_bound(strategy int, ts timestamptz, id bigint) RETURNS bigint
AS 'MODULE_PATHNAME', '@EXTENSION@_row_bound' LANGUAGE C IMMUTABLE LEAKPROOF PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.idgen_row_bound(int, timestamptz, bigint) IS 'internal: the limit on IDs in a comparison with the row (ts, id), or null';

CREATE OR REPLACE FUNCTION idgen_internal.idgen_invert(regprocedure, time_position int, strategy int, VARIADIC limit_and_arguments "any") RETURNS timestamptz
AS 'MODULE_PATHNAME' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.idgen_invert(regprocedure, int, int, "any") IS 'internal: the limit on a time, given one on a monotone function of it';

CREATE OR REPLACE FUNCTION idgen_internal.idgen_instant(timestamp) RETURNS timestamptz
AS 'MODULE_PATHNAME', 'idgen_instant_of_timestamp' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.idgen_instant(timestamp) IS 'internal: a cast that overflows to infinity';

CREATE OR REPLACE FUNCTION idgen_internal.idgen_instant(date) RETURNS timestamptz
AS 'MODULE_PATHNAME', 'idgen_instant_of_date' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.idgen_instant(date) IS 'internal: a cast that overflows to infinity';
