--
-- Foreign keys to and from a partitioned table
--

CREATE OR REPLACE FUNCTION idgen_internal.referrer_names(parent regclass)
RETURNS text[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT coalesce(pg_partition_root(k.conrelid), k.conrelid)::text AS name
        FROM idgen_internal.foreign_keys_to(parent) k
        ORDER BY name);
END
$$;
COMMENT ON FUNCTION idgen_internal.referrer_names IS 'the tables that refer to a partitioned table';

CREATE OR REPLACE FUNCTION idgen_internal.referenced_tables(parent regclass)
RETURNS regclass[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT DISTINCT k.confrelid::regclass
        FROM pg_constraint k
        WHERE (k.conrelid, k.contype) = (parent, 'f'))
$$;
COMMENT ON FUNCTION idgen_internal.referenced_tables IS
    'the tables that a table''s foreign keys refer to, and their partitions';

CREATE OR REPLACE FUNCTION idgen_internal.linked_tables(parent regclass)
RETURNS regclass[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT idgen_internal.referenced_tables(parent)
        || ARRAY(SELECT k.conrelid::regclass FROM idgen_internal.foreign_keys_to(parent) k)
$$;
COMMENT ON FUNCTION idgen_internal.linked_tables IS
    'the other tables that attaching or detaching a partition locks';

-- A foreign key binds the partitions of its table, but no table that inherits from it.
CREATE OR REPLACE FUNCTION idgen_internal.referring_rows(k pg_constraint)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%s%s f', CASE WHEN c.relkind = 'r' AND c.relhassubclass THEN 'ONLY ' END,
                  c.oid::regclass)
    FROM pg_class c
    WHERE c.oid = k.conrelid
$$;
COMMENT ON FUNCTION idgen_internal.referring_rows IS
    'SQL for the rows that a foreign key binds, under the name f';

-- It compares with the key's own operators.  The range lets an index on the referring column help.
CREATE OR REPLACE FUNCTION idgen_internal.reference_condition(
    k pg_constraint,
    key_column name,
    ids int8range)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(
        concat(format('p.%I OPERATOR(%s.%s) f.%I',
                      p.attname, o.oprnamespace::regnamespace, o.oprname, f.attname),
               CASE WHEN p.attname = key_column
                    THEN format(' AND f.%1$I >= %2$s AND f.%1$I < %3$s',
                                f.attname, lower(ids), upper(ids)) END),
        ' AND ')
    FROM unnest(k.confkey, k.conkey, k.conpfeqop) pair (referenced, referring, operator)
    JOIN pg_operator o ON o.oid = pair.operator
    JOIN pg_attribute p ON (p.attrelid, p.attnum) = (k.confrelid, pair.referenced)
    JOIN pg_attribute f ON (f.attrelid, f.attnum) = (k.conrelid, pair.referring)
$$;
COMMENT ON FUNCTION idgen_internal.reference_condition IS
    'SQL for "row f refers to row p"; with a key column, for those in a range';

CREATE OR REPLACE FUNCTION idgen_internal.cascades_from(rel regclass)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE reached (table_id) AS (
        SELECT k.conrelid
        FROM idgen_internal.foreign_keys_to(rel) k
        WHERE k.confdeltype = 'c'
        UNION
        SELECT k.conrelid
        FROM reached r
        JOIN idgen_internal.foreign_keys_to(r.table_id) k ON k.confdeltype = 'c'
    )
    SELECT string_agg(r.table_id::regclass::text, ', ' ORDER BY r.table_id::regclass::text)
    FROM reached r
$$;
COMMENT ON FUNCTION idgen_internal.cascades_from IS
    'the tables that lose rows when one is deleted from this table, or null';

CREATE OR REPLACE FUNCTION idgen_internal.retention_digest(parent regclass)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off
AS $$
DECLARE
    digest_length CONSTANT int := 12;
    p CONSTANT idgen_internal.policy := idgen_internal.policy_of(parent);
    keys CONSTANT text[] := ARRAY(
        SELECT (k.conrelid::regclass, pg_get_constraintdef(k.oid),
                idgen_internal.cascades_from(k.conrelid))::text
        FROM idgen_internal.foreign_keys_to(parent) k);
    facts CONSTANT text := concat(idgen_internal.policy_argument(p), p.is_enabled, keys);
BEGIN
    RETURN left(encode(sha256(convert_to(facts, 'UTF8')), 'hex'), digest_length);
END
$$;
COMMENT ON FUNCTION idgen_internal.retention_digest IS
    'a digest of a table''s policy, the foreign keys to it, and their cascades';

-- A remedy that changes rows may be run long after it was written.  It ends with this check,
-- when it holds its locks.
CREATE OR REPLACE FUNCTION idgen_internal.check_remedy(parent regclass, digest text)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF idgen_internal.retention_digest(parent) <> digest THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'this remedy is out of date',
            HINT = 'Call idgen_maintain() for a new one.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_remedy IS
    'fails once the retention_digest of a table has changed';
