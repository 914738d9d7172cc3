--
-- Closing partitions, so that none is a way around its table
--
-- Other roles keep only SELECT, and only where the table grants it.  Row security with no policy
-- would show them an empty partition, and a backup would succeed without its rows.  So under row
-- security a partition gets policies that raise an error.
--

CREATE OR REPLACE FUNCTION idgen_internal.refuse_direct_access()
RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE insufficient_privilege USING
        MESSAGE = 'cannot use a partition directly, since its table has row security',
        HINT = 'Query through the table.  Make backups, and add foreign keys under forced row '
               'security, as a role that has BYPASSRLS.';
END
$$;
COMMENT ON FUNCTION idgen_internal.refuse_direct_access IS
    'raises the error of a closed partition';

-- The restrictive policy overrules any of the partition's own, and PostgreSQL evaluates it only
-- beside a permissive one.  Release 1.2 wrote an idgen_closed that raised no error.
CREATE OR REPLACE FUNCTION idgen_internal.partition_closing_statements(
    partitions regclass[],
    parent regclass)
RETURNS TABLE (rel regclass, statement text, needs_lock boolean)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    names CONSTANT name[] := '{idgen_closed, idgen_refusal}'::name[];
    create_policy CONSTANT text :=
        'CREATE POLICY %I ON %s AS %s USING (idgen_internal.refuse_direct_access())';
    has_row_security CONSTANT boolean :=
        (SELECT c.relrowsecurity FROM pg_class c WHERE c.oid = parent);
    partition regclass;
    existing name[];
BEGIN
    RETURN QUERY SELECT * FROM idgen_internal.closing_statements(partitions, parent);

    FOR partition, existing IN
        SELECT c.oid, ARRAY(SELECT p.polname
                            FROM pg_policy p
                            WHERE p.polrelid = c.oid
                              AND p.polname = ANY (names))
        FROM pg_class c
        WHERE c.oid = ANY (partitions)
          AND c.relkind IN ('r', 'p')
          AND (c.relrowsecurity OR has_row_security)
    LOOP
        CONTINUE WHEN existing @> names;
        RETURN QUERY
        SELECT partition, format('DROP POLICY %I ON %s', old, partition), true
        FROM unnest(existing) old
        UNION ALL
        VALUES (partition, format(create_policy, names[1], partition, 'RESTRICTIVE'), true),
               (partition, format(create_policy, names[2], partition, 'PERMISSIVE'), true);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_closing_statements IS
    'what would leave these partitions no more open than their table';

CREATE OR REPLACE FUNCTION idgen_internal.close_partition(partition regclass, parent regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tree CONSTANT regclass[] := ARRAY(SELECT idgen_internal.partition_tree(partition));
    statement text;
BEGIN
    FOR statement IN
        SELECT s.statement FROM idgen_internal.partition_closing_statements(tree, parent) s
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.close_partition IS
    'leaves a partition no more open than its table';

-- No run looks at it again, so it must keep no privilege that its table could lose later.
CREATE OR REPLACE FUNCTION idgen_internal.close_detached(partition regclass, parent regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tree CONSTANT regclass[] := ARRAY(SELECT idgen_internal.partition_tree(partition));
    statement text;
BEGIN
    PERFORM idgen_internal.close_partition(partition, parent);
    FOR statement IN SELECT s.statement FROM idgen_internal.revoking_statements(tree, NULL) s LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.close_detached IS
    'leaves a table that was a partition to its owner alone';
