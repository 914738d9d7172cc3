--
-- Attaching a partition beside a large default one
--
-- Attaching scans the default partition, which is locked meanwhile.  So a large one first
-- gets a fence: a CHECK constraint, validated while traffic goes on, that proves the scan
-- needless.  A fence refuses the rows outside it, so it leaves room for the IDs that are
-- being made, and is dropped as soon as possible.
--

-- A foreign table never counts as empty, since attaching a partition does not scan it, and could hide its rows.
CREATE OR REPLACE FUNCTION idgen_internal.default_bytes(parent regclass) RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
DECLARE
    source CONSTANT regclass := idgen_internal.partition_default(parent);
BEGIN
    IF source IS NULL THEN
        RETURN 0;
    ELSIF idgen_internal.is_citus_relation(source) THEN
        RETURN pg_catalog.citus_relation_size(source);
    END IF;
    RETURN (SELECT sum(pg_relation_size(rel) + (relkind = 'f')::int) FROM idgen_internal.partition_tree(source) rel JOIN pg_class ON oid = rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.default_bytes IS 'the size of the default partition, or zero';

CREATE OR REPLACE FUNCTION idgen_internal.needs_fence(bytes bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN bytes > 4 * 1024 * 1024;
COMMENT ON FUNCTION idgen_internal.needs_fence IS 'whether a default partition of this size is too large to scan under a lock';

-- The name tells one fence from another, so that a step relies on no other than its own.
CREATE OR REPLACE FUNCTION idgen_internal.fence_name(fence int8multirange) RETURNS name
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN 'idgen_fence_' || left(encode(sha256(convert_to(fence::text, 'UTF8')), 'hex'), 12);
COMMENT ON FUNCTION idgen_internal.fence_name IS 'the name of the constraint that limits a default partition to these IDs';

CREATE OR REPLACE FUNCTION idgen_internal.fences(parent regclass) RETURNS TABLE (name name, is_valid boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT oid := idgen_internal.partition_default(parent);
BEGIN
    RETURN QUERY SELECT conname, convalidated FROM pg_constraint WHERE conrelid = source AND starts_with(conname, 'idgen_fence_');
END
$$;
COMMENT ON FUNCTION idgen_internal.fences IS 'the fences on a table''s default partition';

CREATE OR REPLACE FUNCTION idgen_internal.is_fenced(parent regclass, fence int8multirange) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN fence IS NULL OR EXISTS (SELECT FROM idgen_internal.fences(parent) WHERE name = idgen_internal.fence_name(fence) AND is_valid);
COMMENT ON FUNCTION idgen_internal.is_fenced IS 'whether the fence that a step needs, if any, is in place and valid';

CREATE OR REPLACE FUNCTION idgen_internal.set_fence(parent regclass, fence int8multirange) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT regclass := idgen_internal.partition_default(parent);
    key_column CONSTANT name := idgen_internal.partition_key(parent);
    old name;
BEGIN
    PERFORM idgen_internal.check_trusted(source);
    FOR old IN SELECT name FROM idgen_internal.fences(parent) LOOP
        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', source, old);
    END LOOP;
    IF fence IS NOT NULL AND source IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s ADD CONSTRAINT %I CHECK (%s %s (%s)) NOT VALID', source, idgen_internal.fence_name(fence),
                       CASE WHEN NOT lower_inf(fence) THEN format('%I IS NOT NULL AND', key_column) END,
                       pg_get_partition_constraintdef(parent) || ' AND',
                       (SELECT string_agg(idgen_internal.range_condition(key_column, ids), ' OR ') FROM unnest(fence) ids));
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.set_fence IS 'limits new rows of the default partition to these IDs, or with null to none in particular';

CREATE OR REPLACE FUNCTION idgen_internal.validate_fence(parent regclass) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fence name;
BEGIN
    PERFORM idgen_internal.check_trusted(idgen_internal.partition_default(parent));
    FOR fence IN SELECT name FROM idgen_internal.fences(parent) LOOP
        EXECUTE format('ALTER TABLE %s VALIDATE CONSTRAINT %I', idgen_internal.partition_default(parent), fence);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.validate_fence IS 'proves that every row of the default partition is within its fence';
