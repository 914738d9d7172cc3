--
-- Attaching a partition without a long scan under its lock
--
-- Attaching scans the default partition, which is locked meanwhile.  So a large one first gets a
-- fence: a CHECK constraint, validated while traffic goes on, that proves the scan needless.
--
-- A fence outlasts a run that is killed, so it must refuse no row.  It admits a row outside its
-- range, and records that breach in a sequence of its own:
--
--   CHECK (key within the range OR NOT relies_on_fence() AND idgen_fence_N(breaches))
--
-- A step gets its locks, sees that the sequence is unused, and turns relies_on_fence() on.
-- PostgreSQL then reduces the constraint to the range, and takes that for its proof.
--

-- This is not truly immutable.  It is declared so, that ATTACH PARTITION may simplify with it.
CREATE OR REPLACE FUNCTION idgen_internal.relies_on_fence()
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN current_setting('idgen_internal.relies_on_fence', true) IS NOT DISTINCT FROM 'on';
END
$$;
COMMENT ON FUNCTION idgen_internal.relies_on_fence IS
    'whether this transaction has locked a fenced table, and found no breach';

-- A foreign table never counts as empty: attaching does not scan it, and could hide its rows.
CREATE OR REPLACE FUNCTION idgen_internal.tree_bytes(rel regclass)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '2s'
AS $$
BEGIN
    IF rel IS NULL THEN
        RETURN 0;
    ELSIF idgen_internal.is_citus_relation(rel) THEN
        RETURN idgen_internal.citus_bytes(rel);
    END IF;
    RETURN (
        SELECT sum(pg_relation_size(c.oid) + (c.relkind = 'f')::int)::bigint
        FROM idgen_internal.partition_tree(rel) member
        JOIN pg_class c ON c.oid = member);
END
$$;
COMMENT ON FUNCTION idgen_internal.tree_bytes IS 'the size of a table and those below it';

CREATE OR REPLACE FUNCTION idgen_internal.citus_bytes(rel regclass)
RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN pg_catalog.citus_relation_size(rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.citus_bytes IS 'the size of the shards of a table';

CREATE OR REPLACE FUNCTION idgen_internal.default_bytes(parent regclass)
RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL UNSAFE
RETURN idgen_internal.tree_bytes(idgen_internal.partition_default(parent));
COMMENT ON FUNCTION idgen_internal.default_bytes IS 'the size of the default partition, or zero';

CREATE OR REPLACE FUNCTION idgen_internal.needs_fence(bytes bigint)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN bytes > pg_size_bytes('4 MB');
COMMENT ON FUNCTION idgen_internal.needs_fence IS
    'whether a partition of this size is too large to scan under a lock';

-- The name tells one fence from another, so that a step relies on no other than its own.
CREATE OR REPLACE FUNCTION idgen_internal.fence_name(fence int8multirange)
RETURNS name
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN 'idgen_fence_' || left(encode(sha256(convert_to(fence::text, 'UTF8')), 'hex'), 12);
COMMENT ON FUNCTION idgen_internal.fence_name IS 'the name of the fence around these IDs';

CREATE OR REPLACE FUNCTION idgen_internal.fences(parent regclass)
RETURNS TABLE (rel regclass, name name, is_valid boolean, breaches regclass)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN QUERY
    SELECT k.conrelid::regclass, k.conname, k.convalidated,
           (SELECT s.seqrelid::regclass
            FROM pg_depend d
            JOIN pg_sequence s ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, s.seqrelid)
            WHERE (d.classid, d.objid) = (k.tableoid, k.oid))
    FROM pg_constraint k
    WHERE starts_with(k.conname, 'idgen_fence_')
      AND (SELECT true FROM pg_inherits i WHERE (i.inhrelid, i.inhparent) = (k.conrelid, parent));
END
$$;
COMMENT ON FUNCTION idgen_internal.fences IS 'the fences on the partitions of a table';

CREATE OR REPLACE FUNCTION idgen_internal.is_fenced(parent regclass, fence int8multirange)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT fence IS NULL OR EXISTS (
        SELECT
        FROM idgen_internal.fences(parent) f
        WHERE f.rel = idgen_internal.partition_default(parent)
          AND f.name = idgen_internal.fence_name(fence)
          AND f.is_valid
          AND pg_sequence_last_value(f.breaches) IS NULL)
$$;
COMMENT ON FUNCTION idgen_internal.is_fenced IS
    'whether the fence that a step needs, if any, is valid and has no breach';

-- The lock on the default partition keeps out every row that could still breach the fence.  It
-- lasts until the commit, and so does the setting.
CREATE OR REPLACE FUNCTION idgen_internal.rely_on_fence(parent regclass, fence int8multirange)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE idgen_internal.lock_statement(
        idgen_internal.partition_default(parent), 'ACCESS EXCLUSIVE MODE');
    IF NOT idgen_internal.is_fenced(parent, fence) THEN
        RAISE check_violation USING
            MESSAGE = format('a row with an unexpected key has just reached partition %s',
                             idgen_internal.partition_default(parent));
    END IF;
    PERFORM set_config('idgen_internal.relies_on_fence', 'on', true);
END
$$;
COMMENT ON FUNCTION idgen_internal.rely_on_fence IS
    'lets the fence of a default partition stand in for a scan, unless it was breached';

CREATE OR REPLACE FUNCTION idgen_internal.drop_fences(parent regclass, only_on regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    fence record;
    recorder regprocedure;
BEGIN
    FOR fence IN
        SELECT * FROM idgen_internal.fences(parent) f WHERE only_on IS NULL OR f.rel = only_on
    LOOP
        PERFORM idgen_internal.check_trusted(fence.rel);
        SELECT p.oid
        INTO recorder
        FROM pg_constraint k
        JOIN pg_depend d ON (d.classid, d.objid) = (k.tableoid, k.oid)
        JOIN pg_proc p ON (p.tableoid, p.oid) = (d.refclassid, d.refobjid)
        WHERE (k.conrelid, k.conname) = (fence.rel, fence.name)
          AND starts_with(p.proname, 'idgen_fence_');

        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', fence.rel, fence.name);
        IF fence.breaches IS NOT NULL THEN
            EXECUTE format('DROP SEQUENCE %s', fence.breaches);
        END IF;
        IF recorder IS NOT NULL THEN
            EXECUTE format('DROP FUNCTION %s', recorder);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_fences IS
    'drops the fences of one partition of a table, or with null of all; needs their locks';

-- nextval() would change the writer's lastval(), and the right to call setval() would let a role
-- undo a breach.  So a function of the owner's does that, and can do nothing else.
CREATE OR REPLACE FUNCTION idgen_internal.create_breach_record(rel regclass, key_column name)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    name CONSTANT text := (
        SELECT format('%s.idgen_fence_%s', c.relnamespace::regnamespace, c.oid)
        FROM pg_class c
        WHERE c.oid = rel);
BEGIN
    EXECUTE format('CREATE SEQUENCE %s OWNED BY %s.%I', name, rel, key_column);
    PERFORM idgen_internal.close_table(name::regclass);
    EXECUTE format('GRANT SELECT ON SEQUENCE %s TO PUBLIC', name);  -- for pg_dump

    EXECUTE format($sql$
        CREATE OR REPLACE FUNCTION %s(breaches regclass) RETURNS boolean SECURITY DEFINER
        RETURN (SELECT setval(c.oid::regclass, 1) > 0
                FROM pg_class c
                WHERE c.oid = breaches
                  AND starts_with(c.relname, 'idgen_fence_'))
        $sql$, name);
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s(regclass) TO PUBLIC', name);
    RETURN format('%1$s(%1$L)', name);
END
$$;
COMMENT ON FUNCTION idgen_internal.create_breach_record IS
    'creates the sequence that records a row outside a fence, and returns the call that marks it';

-- A fence needs no way through if no row can come before it is dropped, or none can lie outside.
CREATE OR REPLACE FUNCTION idgen_internal.set_fence(
    parent regclass,
    rel regclass,
    fence int8multirange,
    admits_rows boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key_column CONSTANT name := idgen_internal.partition_key(parent);
    condition text;
BEGIN
    PERFORM idgen_internal.check_trusted(rel);
    PERFORM idgen_internal.drop_fences(parent, rel);

    SELECT string_agg(idgen_internal.range_condition(key_column, ids), ' OR ')
    INTO condition
    FROM unnest(fence) ids;
    IF lower_inf(fence) THEN
        condition := format('(%I IS NULL OR %s)', key_column, condition);
    ELSE
        condition := format('%I IS NOT NULL AND (%s)', key_column, condition);
    END IF;
    condition := concat_ws(' AND ', pg_get_partition_constraintdef(parent), condition);

    IF admits_rows THEN
        condition := format('%s OR NOT idgen_internal.relies_on_fence() AND %s',
                            condition, idgen_internal.create_breach_record(rel, key_column));
    END IF;
    EXECUTE format('ALTER TABLE %s ADD CONSTRAINT %I CHECK (%s) NOT VALID',
                   rel, idgen_internal.fence_name(fence), condition);
END
$$;
COMMENT ON FUNCTION idgen_internal.set_fence IS
    'gives a partition a fence around these IDs, in the place of any other; needs its lock';

CREATE OR REPLACE FUNCTION idgen_internal.validate_fences(parent regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    fence record;
BEGIN
    FOR fence IN SELECT * FROM idgen_internal.fences(parent) LOOP
        PERFORM idgen_internal.check_trusted(fence.rel);
        EXECUTE format('ALTER TABLE %s VALIDATE CONSTRAINT %I', fence.rel, fence.name);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.validate_fences IS
    'checks every row of the fenced partitions of a table; holds up no read or write';

CREATE OR REPLACE FUNCTION idgen_internal.fenced_tables(parent regclass)
RETURNS regclass[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(SELECT idgen_internal.partition_tree(f.rel) FROM idgen_internal.fences(parent) f)
$$;
COMMENT ON FUNCTION idgen_internal.fenced_tables IS 'the tables that dropping the fences locks';

CREATE OR REPLACE FUNCTION idgen_internal.fence_in(
    s idgen_internal.step,
    lock_wait interval,
    retry_for interval)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    admits_rows boolean := false;
BEGIN
    IF s.partition = idgen_internal.partition_default(s.parent) THEN
        -- The workers of Citus could not record a breach.
        admits_rows := NOT idgen_internal.is_citus_relation(s.partition);
    ELSIF NOT EXISTS (
        SELECT
        FROM idgen_internal.partition_bounds(s.parent) b
        WHERE b.partition = s.partition
          AND s.fence @> b.ids)
    THEN
        RETURN;  -- another run has changed it since the plan
    END IF;

    PERFORM idgen_internal.with_locks(
        ARRAY(SELECT idgen_internal.partition_tree(s.partition)), '{}',
        format('idgen_internal.set_fence(%L, %L, %L, %L)',
               s.parent, s.partition, s.fence, admits_rows),
        lock_wait, retry_for);
END
$$;
COMMENT ON FUNCTION idgen_internal.fence_in IS 'the step that gives a partition a fence';
