--
-- Foreign keys to and from a partitioned table
--

CREATE OR REPLACE FUNCTION idgen_internal.referrer_names(parent regclass) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT coalesce(pg_partition_root(conrelid), conrelid)::text FROM idgen_internal.foreign_keys_to(parent) ORDER BY 1);
END
$$;
COMMENT ON FUNCTION idgen_internal.referrer_names IS 'the tables that refer to a partitioned table';

CREATE OR REPLACE FUNCTION idgen_internal.referenced_tables(parent regclass) RETURNS regclass[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT DISTINCT confrelid::regclass FROM pg_constraint WHERE (conrelid, contype) = (parent, 'f'))
$$;
COMMENT ON FUNCTION idgen_internal.referenced_tables IS 'the tables that a table''s foreign keys refer to, and their partitions';

CREATE OR REPLACE FUNCTION idgen_internal.linked_tables(parent regclass) RETURNS regclass[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT idgen_internal.referenced_tables(parent) || ARRAY(SELECT conrelid::regclass FROM idgen_internal.foreign_keys_to(parent))
$$;
COMMENT ON FUNCTION idgen_internal.linked_tables IS 'the other tables that attaching or detaching a partition locks';

-- A foreign key binds the partitions of its table, but no table that inherits from it.
CREATE OR REPLACE FUNCTION idgen_internal.referring_rows(k pg_constraint) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat(CASE WHEN relkind = 'r' AND relhassubclass THEN 'ONLY ' END, oid::regclass, ' f') FROM pg_class WHERE oid = k.conrelid
$$;
COMMENT ON FUNCTION idgen_internal.referring_rows IS 'SQL for the rows that a foreign key binds, under the name f';

-- It compares with the key's own operators.  The range lets an index on the referring column help.
CREATE OR REPLACE FUNCTION idgen_internal.reference_condition(k pg_constraint, key_column name, ids int8range) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(concat(format('p.%I OPERATOR(%s.%s) f.%I', p.attname, o.oprnamespace::regnamespace, o.oprname, f.attname),
                             CASE WHEN p.attname = key_column THEN format(' AND f.%I >= %s', f.attname, lower(ids))
                                                                   || format(' AND f.%I < %s', f.attname, upper(ids)) END), ' AND ')
    FROM unnest(k.confkey, k.conkey, k.conpfeqop) c (referenced, referring, operator)
         JOIN pg_operator o ON o.oid = c.operator
         JOIN pg_attribute p ON (p.attrelid, p.attnum) = (k.confrelid, c.referenced)
         JOIN pg_attribute f ON (f.attrelid, f.attnum) = (k.conrelid, c.referring)
$$;
COMMENT ON FUNCTION idgen_internal.reference_condition IS 'SQL for "row f refers to row p"; with a key column, for those in a range';

CREATE OR REPLACE FUNCTION idgen_internal.cascades_from(rel regclass) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE reached (rel) AS (
        SELECT conrelid FROM idgen_internal.foreign_keys_to(rel) WHERE confdeltype = 'c'
        UNION
        SELECT conrelid FROM reached, idgen_internal.foreign_keys_to(reached.rel) WHERE confdeltype = 'c'
    )
    SELECT string_agg(rel::regclass::text, ', ' ORDER BY rel::regclass::text) FROM reached
$$;
COMMENT ON FUNCTION idgen_internal.cascades_from IS 'the tables that lose rows when one is deleted from this table, or null';

CREATE OR REPLACE FUNCTION idgen_internal.retention_digest(parent regclass) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    SELECT left(encode(sha256(convert_to(concat(idgen_internal.policy_argument(p), p.is_enabled, ARRAY(
        SELECT (conrelid::regclass, pg_get_constraintdef(oid), idgen_internal.cascades_from(conrelid)) FROM idgen_internal.foreign_keys_to(parent)
    )), 'UTF8')), 'hex'), 12) FROM idgen_internal.policy_of(parent) p
$$;
COMMENT ON FUNCTION idgen_internal.retention_digest IS 'a digest of a table''s policy, the foreign keys to it, and their cascades';

-- A remedy that changes rows may be run long after it was written.  It ends with this, when it holds its locks.
CREATE OR REPLACE FUNCTION idgen_internal.remedy_check(parent regclass) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('IF idgen_internal.retention_digest(%L) <> %L THEN RAISE object_not_in_prerequisite_state USING MESSAGE = %L; END IF',
                  parent, idgen_internal.retention_digest(parent), 'this remedy is out of date; call idgen_maintain() for a new one')
$$;
COMMENT ON FUNCTION idgen_internal.remedy_check IS 'the statement that fails once the retention_digest of a table has changed';
