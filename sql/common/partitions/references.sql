--
-- Foreign keys to and from a partitioned table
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

CREATE OR REPLACE FUNCTION idgen_internal.referenced_tables(parent regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT confrelid::regclass FROM pg_constraint WHERE (conrelid, contype) = (parent, 'f')
$$;
COMMENT ON FUNCTION idgen_internal.referenced_tables IS 'the tables that a table''s foreign keys refer to, and their partitions';

-- partition_add keeps PostgreSQL from reading these tables, but cannot for a role that may read all.
CREATE OR REPLACE FUNCTION idgen_internal.check_referenced_tables(parent regclass) RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_internal.check_trusted(t) FROM idgen_internal.referenced_tables(parent) t WHERE pg_has_role('pg_read_all_data', 'USAGE');
END
$$;
COMMENT ON FUNCTION idgen_internal.check_referenced_tables IS 'refuses if a new partition would run a referenced table''s code';

-- A detached partition keeps its foreign keys.  They would stop the rows that it refers
-- to from expiring, and a cascade would delete from the archive.
CREATE OR REPLACE FUNCTION idgen_internal.drop_keys_to_expiring_tables(detached regclass) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    foreign_key name;
BEGIN
    FOR foreign_key IN SELECT conname FROM pg_constraint
                       WHERE (conrelid, contype, conparentid) = (detached, 'f', 0) AND (idgen_internal.policy_of(confrelid)).retain IS NOT NULL
    LOOP
        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', detached, foreign_key);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_keys_to_expiring_tables IS 'drops a table''s foreign keys to tables that have a retention';
