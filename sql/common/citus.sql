--
-- Tables that Citus manages
--

CREATE OR REPLACE FUNCTION idgen_internal.is_citus_relation(rel regclass) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_catalog.pg_dist_partition WHERE logicalrelid = rel)
           OR EXISTS (SELECT FROM pg_catalog.pg_dist_object WHERE (classid, objid) = ('pg_class'::regclass, rel));
END
$$;
COMMENT ON FUNCTION idgen_internal.is_citus_relation IS 'whether Citus manages a table or a sequence';

CREATE OR REPLACE FUNCTION idgen_internal.is_citus_copy(rel regclass) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN false;
    END IF;
    RETURN relation_is_a_known_shard(rel)
           OR (idgen_internal.is_citus_relation(rel) AND EXISTS (SELECT FROM pg_catalog.pg_dist_local_group WHERE groupid <> 0));
END
$$;
COMMENT ON FUNCTION idgen_internal.is_citus_copy IS 'whether a table is a shard, or a worker''s copy of the coordinator''s table';

-- Citus refuses a change that involves a reference table, once the transaction has used
-- several connections to a node.  The setting lasts until the commit.
CREATE OR REPLACE FUNCTION idgen_internal.citus_use_one_connection(rel regclass) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF idgen_internal.is_citus_relation(rel) THEN
        PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true)
        WHERE EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND rel IN (conrelid, confrelid));
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.citus_use_one_connection IS 'lets Citus change the partitions of a table that has foreign keys';
