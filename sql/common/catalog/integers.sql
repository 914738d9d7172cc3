--
-- Which types can hold an ID
--

-- A domain has the output function of its base type.
CREATE OR REPLACE FUNCTION idgen_internal.integer_size(type regtype)
RETURNS int
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (
        SELECT element.typlen
        FROM pg_type t
        JOIN pg_type element ON element.oid = CASE t.typlen WHEN -1 THEN t.typelem ELSE t.oid END
        WHERE t.oid = type
          AND element.typoutput = ANY ('{int2out, int4out, int8out}'::regproc[]));
END
$$;
COMMENT ON FUNCTION idgen_internal.integer_size IS
    'the bytes of an integer type, or of an array''s integers; null for any other type';

CREATE OR REPLACE FUNCTION idgen_internal.is_narrow(type regtype)
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN (idgen_internal.integer_size(type) < idgen_internal.integer_size('bigint')) IS TRUE;
COMMENT ON FUNCTION idgen_internal.is_narrow IS
    'whether a type holds integers, but too few bits for an ID';

CREATE OR REPLACE FUNCTION idgen_internal.is_too_small_for_ids(type regtype, modifier int)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    id_digits CONSTANT int := @ID_DIGITS@;
    header_size CONSTANT int := 4;
    declared CONSTANT int := modifier - header_size;
    -- The modifier of numeric holds its precision above its scale.
    precision_shift CONSTANT int := 16;
    scale_mask CONSTANT int := 2047;
BEGIN
    IF idgen_internal.is_narrow(type) OR type = ANY ('{float4, float4[]}'::regtype[]) THEN
        RETURN true;
    ELSIF type = ANY ('{float8, float8[]}'::regtype[]) THEN
        RETURN NOT @IS_SHORT@;
    ELSIF declared < 0 THEN
        RETURN false;
    ELSIF type = ANY ('{numeric, numeric[]}'::regtype[]) THEN
        RETURN (declared >> precision_shift) - (declared & scale_mask) < id_digits;
    END IF;
    RETURN type = ANY ('{varchar, bpchar, varchar[], bpchar[]}'::regtype[])
       AND declared < id_digits;
END
$$;
COMMENT ON FUNCTION idgen_internal.is_too_small_for_ids IS
    'whether a type would refuse or round an ID';
