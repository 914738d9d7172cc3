-- The planner's functions leave the user's schema.

\ir ../common/schema.sql
ALTER FUNCTION @extschema@.idgen_timestamp_support(internal) SET SCHEMA idgen_internal;
ALTER FUNCTION @extschema@.idgen_bound_ge(timestamptz) SET SCHEMA idgen_internal;
ALTER FUNCTION @extschema@.idgen_bound_gt(timestamptz) SET SCHEMA idgen_internal;
ALTER FUNCTION @extschema@.idgen_bound_le(timestamptz) SET SCHEMA idgen_internal;
ALTER FUNCTION @extschema@.idgen_bound_lt(timestamptz) SET SCHEMA idgen_internal;
ALTER FUNCTION @extschema@.idgen_instant(timestamp) SET SCHEMA idgen_internal;
ALTER FUNCTION @extschema@.idgen_instant(date) SET SCHEMA idgen_internal;
