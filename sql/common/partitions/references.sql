--
-- Foreign keys that refer to the rows of a partition
--

CREATE OR REPLACE FUNCTION idgen_internal.foreign_keys_to(partition regclass) RETURNS SETOF pg_catalog.pg_constraint
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM pg_constraint
    WHERE contype = 'f' AND conparentid = 0
      AND confrelid IN (SELECT relid FROM pg_partition_ancestors(partition) UNION SELECT idgen_internal.partition_tree(partition))
    ORDER BY conrelid, conname
$$;
COMMENT ON FUNCTION idgen_internal.foreign_keys_to IS 'the foreign keys to a partition, or to a table above or below it';

CREATE OR REPLACE FUNCTION idgen_internal.foreign_key_is_used(foreign_key oid, partition regclass, key_column name, ids int8range)
RETURNS boolean
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    referencing regclass;
    matches text;
    in_range text;
    used boolean;
BEGIN
    -- Compare with the key's own operators.  The range lets an index on the referencing column help.
    SELECT c.conrelid,
           string_agg(format('p.%I OPERATOR(%s.%s) f.%I', p.attname, o.oprnamespace::regnamespace, o.oprname, f.attname), ' AND '),
           min(idgen_internal.range_condition(f.attname, ids)) FILTER (WHERE p.attname = key_column)
    INTO referencing, matches, in_range
    FROM pg_constraint c, unnest(c.confkey, c.conkey, c.conpfeqop) k (referenced, referring, operator)
         JOIN pg_operator o ON o.oid = k.operator, pg_attribute p, pg_attribute f
    WHERE c.oid = foreign_key
      AND (p.attrelid, p.attnum) = (c.confrelid, k.referenced) AND (f.attrelid, f.attnum) = (c.conrelid, k.referring)
    GROUP BY c.conrelid;

    PERFORM idgen_internal.check_trusted(referencing);
    -- Citus cannot run a subquery that has no columns.
    EXECUTE format('SELECT EXISTS (SELECT 1 FROM (SELECT * FROM %s WHERE %s) f JOIN (SELECT * FROM %s WHERE %s) p ON %s)',
                   referencing, coalesce(in_range, 'true'), partition, idgen_internal.range_condition(key_column, ids), matches)
    INTO used;
    RETURN used;
END
$$;
COMMENT ON FUNCTION idgen_internal.foreign_key_is_used IS 'whether any row refers, by a foreign key, to a partition''s rows in a range';

GRANT EXECUTE ON ROUTINE
    idgen_internal.foreign_keys_to, idgen_internal.foreign_key_is_used
TO PUBLIC;
