--
-- Moving a key to idgen_next(): what the move touches
--

CREATE OR REPLACE FUNCTION idgen_internal.migration_views(key_table regclass, key_column name)
RETURNS TABLE (rel regclass, depth int)
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    SELECT rel, max(depth) FROM idgen_internal.migration_readers(key_table, key_column) WHERE narrow GROUP BY rel
$$;
COMMENT ON FUNCTION idgen_internal.migration_views IS 'the views that must be dropped while a key is widened';

CREATE OR REPLACE FUNCTION idgen_internal.migration_policies(key_table regclass, key_column name) RETURNS SETOF pg_policy
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM pg_policy WHERE (tableoid, oid) IN (
        SELECT classid, objid FROM idgen_internal.migration_columns(key_table, key_column)
               JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, rel, attnum) WHERE narrow)
$$;
COMMENT ON FUNCTION idgen_internal.migration_policies IS 'the policies of row security that must be dropped while a key is widened';
