--
-- What idgen_partition_table needs for the parent that it puts in a table's place
--
-- Both functions run as the owner, under the locks of the swap.
--

CREATE OR REPLACE FUNCTION idgen_internal.prepare_parent(p idgen_internal.policy)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    first_policy CONSTANT idgen_internal.policy := idgen_internal.new_policy(
        p.parent, p.step, p.ahead, p.retain, p.time_zone, p.detach,
        to_regnamespace(quote_ident(p.partition_schema)));
BEGIN
    PERFORM idgen_internal.store_policy(first_policy, '{}', true);
END
$$;
COMMENT ON FUNCTION idgen_internal.prepare_parent IS
    'stores the first policy of a table that has no partition yet';

-- With a default partition, no insert fails before maintenance is scheduled.
CREATE OR REPLACE FUNCTION idgen_internal.finish_parent(parent regclass, first_partition regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    schema CONSTANT oid := (SELECT c.relnamespace FROM pg_class c WHERE c.oid = parent);
    name CONSTANT text := idgen_internal.free_name(parent, schema, 'default');
BEGIN
    PERFORM idgen_internal.add_partition(parent, first_partition, name, built => NULL, ids => NULL);
    PERFORM idgen_internal.close_partition(first_partition, parent);
END
$$;
COMMENT ON FUNCTION idgen_internal.finish_parent IS
    'gives a new parent its default partition, and closes its first one';
