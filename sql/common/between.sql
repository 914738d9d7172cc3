--
-- A range of time as a condition on IDs
--

-- The planner replaces a call by this body, which then prunes partitions and
-- uses an index on id.  STRICT or a SET clause would prevent that.
CREATE OR REPLACE FUNCTION @extschema@.idgen_between(id bigint, from_time timestamptz, to_time timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN id >= @extschema@.idgen_bound(from_time) AND id < @extschema@.idgen_bound(to_time);
COMMENT ON FUNCTION @extschema@.idgen_between(bigint, timestamptz, timestamptz) IS
    'whether an ID was made at or after from_time, and before to_time';
