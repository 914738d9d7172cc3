--
-- The keys of an application, and the columns that hold their values
--
-- "author_id" does not say which table it means, and need not: a column that is wide for nothing
-- costs four bytes a row.  Other integer columns are left alone, since some drivers return a
-- bigint as a string, which would break sums.
--

CREATE OR REPLACE FUNCTION idgen_internal.user_columns()
RETURNS TABLE (
    rel regclass,
    name name,
    attnum smallint,
    type regtype,
    modifier int,
    is_integer boolean,
    is_narrow boolean,
    is_serial boolean,       -- an identity too
    is_primary boolean,      -- it is a part of the primary key
    is_whole_key boolean,    -- it is all of the primary key
    has_foreign_key boolean,
    is_accepted boolean)     -- a user has accepted that it is narrow
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH columns AS MATERIALIZED (
        SELECT a.attrelid, a.attname, a.attnum, a.atttypid, a.atttypmod, a.attidentity,
               a.attgenerated
        FROM idgen_internal.user_tables() t
        JOIN pg_attribute a ON a.attrelid = t.oid
        WHERE a.attnum > 0
          AND NOT a.attisdropped
          AND a.attinhcount = 0
    ),
    types AS MATERIALIZED (
        SELECT used.atttypid,
               idgen_internal.integer_size(used.atttypid) IS NOT NULL AS is_integer,
               idgen_internal.is_narrow(used.atttypid) AS is_narrow
        FROM (SELECT DISTINCT c.atttypid FROM columns c) used
    )
    SELECT c.attrelid,
           c.attname,
           c.attnum,
           c.atttypid,
           c.atttypmod,
           t.is_integer,
           t.is_narrow,
           -- With no table named, pg_get_expr takes no lock, and cannot print a generated column.
           CASE WHEN e.oid IS NULL OR c.attgenerated <> '' THEN c.attidentity <> ''
                ELSE pg_get_expr(e.adbin, 0) ~ '^[(]?nextval[(].*::regclass[)]([)]::[a-z]+)?$' END,
           (c.attnum = ANY (primary_key.conkey)) IS TRUE,
           (ARRAY[c.attnum] = primary_key.conkey) IS TRUE,
           (c.attrelid, c.attnum) IN (
               SELECT k.conrelid, unnest(k.conkey)
               FROM pg_constraint k
               WHERE k.contype = 'f'),
           (c.attrelid, c.attnum) IN (
               SELECT f.objid, f.objsubid
               FROM idgen_internal.accepted_findings() f
               WHERE f.kind = 'narrow column')
    FROM columns c
    JOIN types t USING (atttypid)
    LEFT JOIN pg_attrdef e ON (e.adrelid, e.adnum) = (c.attrelid, c.attnum)
    LEFT JOIN pg_constraint primary_key
        ON (primary_key.conrelid, primary_key.contype) = (c.attrelid, 'p')
$$;
COMMENT ON FUNCTION idgen_internal.user_columns IS
    'the columns of the user''s tables, but for inherited ones';

CREATE OR REPLACE FUNCTION idgen_internal.adopted_keys()
RETURNS TABLE (rel regclass, name name, has_default boolean)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH keys (rel, attnum, has_default) AS (
        SELECT e.adrelid, e.adnum, true
        FROM pg_depend d
        JOIN pg_attrdef e ON (e.tableoid, e.oid) = (d.classid, d.objid)
        WHERE (d.refclassid, d.refobjid) = ('pg_proc'::regclass, idgen_internal.next_function())
        UNION ALL
        SELECT k.conrelid, k.conkey[r.position], false
        FROM pg_constraint k
        JOIN pg_description note ON (note.classoid, note.objoid) = (k.tableoid, k.oid)
        CROSS JOIN idgen_internal.key_records(note.objoid) r
        WHERE k.contype = 'p'
          AND r.is_reverted IS NOT TRUE
    )
    SELECT a.attrelid, a.attname, bool_or(k.has_default)
    FROM keys k
    JOIN idgen_internal.user_tables() t ON t.oid = k.rel
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (k.rel, k.attnum)
    WHERE a.attinhcount = 0
      AND idgen_internal.integer_size(a.atttypid) IS NOT NULL
    GROUP BY a.attrelid, a.attname
$$;
COMMENT ON FUNCTION idgen_internal.adopted_keys IS
    'the columns whose default calls idgen_next(), and those on record as having had it';

-- A serial column that has a foreign key takes its values from there.
CREATE OR REPLACE FUNCTION idgen_internal.serial_keys(scope idgen_internal.scope)
RETURNS SETOF idgen_internal.table_column
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.rel, c.name
    FROM idgen_internal.user_columns() c
    WHERE c.is_integer
      AND c.is_serial
      AND c.is_primary
      AND NOT c.has_foreign_key
      AND NOT (c.is_narrow AND c.is_accepted)
      AND c.rel IN (SELECT unnest(scope.tables))
      AND (c.rel, c.name) NOT IN (SELECT * FROM unnest(scope.skipped))
    ORDER BY c.rel::text COLLATE "C", c.name
$$;
COMMENT ON FUNCTION idgen_internal.serial_keys IS
    'the serial and identity primary keys that are to take idgen_next()';

CREATE OR REPLACE FUNCTION idgen_internal.keys_of(scope idgen_internal.scope)
RETURNS idgen_internal.table_column[]
LANGUAGE sql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT k
        FROM idgen_internal.serial_keys(scope) k
        UNION
        SELECT (k.rel, k.name)::idgen_internal.table_column
        FROM idgen_internal.adopted_keys() k)
$$;
COMMENT ON FUNCTION idgen_internal.keys_of IS
    'the keys that are to take IDs in a scope, and those that have taken them anywhere';

CREATE OR REPLACE FUNCTION idgen_internal.has_column_prefix(rel regclass)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT count(*) > 1 AND count(DISTINCT split_part(a.attname, '_', 1)) = 1
            FROM pg_attribute a
            WHERE a.attrelid = rel
              AND a.attnum > 0
              AND NOT a.attisdropped);
END
$$;
COMMENT ON FUNCTION idgen_internal.has_column_prefix IS
    'whether the names of all of a table''s columns start with the same word';

-- This also finds a name whose words are run together, such as hostid, and one that is the key's
-- own, such as customer_no.  Where all columns have a prefix, the table's name may stand without
-- "id", as in MediaWiki's rev_page.
CREATE OR REPLACE FUNCTION idgen_internal.columns_named_after(keys idgen_internal.table_column[])
RETURNS TABLE (rel regclass, name name, key_table regclass)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH candidates AS MATERIALIZED (
        SELECT c.rel, c.name
        FROM idgen_internal.user_columns() c
        WHERE NOT c.has_foreign_key
          AND NOT (c.is_serial AND c.is_primary)
          AND (c.is_integer OR idgen_internal.is_too_small_for_ids(c.type, c.modifier))
          AND (c.rel, c.name) NOT IN (SELECT * FROM unnest(keys))
    ),
    endings AS MATERIALIZED (
        SELECT c.rel, c.name, idgen_internal.name_endings(c.name) AS ending
        FROM candidates c
        UNION ALL
        SELECT c.rel, c.name, idgen_internal.name_endings(c.name) || 'id'
        FROM candidates c
        WHERE c.name ~ '._.'
          AND idgen_internal.has_column_prefix(c.rel)
    ),
    namesakes (rel, name, key_table) AS (
        SELECT e.rel, e.name, k.rel
        FROM unnest(keys) k
        JOIN pg_class t ON t.oid = k.rel
        CROSS JOIN idgen_internal.reference_names(t.relname, k.name) wanted
        JOIN endings e ON e.ending = wanted
        UNION
        SELECT c.rel, c.name, k.rel
        FROM unnest(keys) k
        JOIN candidates c USING (name)
        WHERE lower(k.name) <> 'id'
    )
    SELECT n.rel, n.name, min(n.key_table::oid)
    FROM namesakes n
    GROUP BY n.rel, n.name
$$;
COMMENT ON FUNCTION idgen_internal.columns_named_after IS
    'the columns with no foreign key that are named after one of these keys or its table';

-- A primary key called "id" is a table's own, unless the table is named like orders_archive.
CREATE OR REPLACE FUNCTION idgen_internal.columns_named_like_references(
    keys idgen_internal.table_column[])
RETURNS SETOF idgen_internal.table_column
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH key_tables AS MATERIALIZED (
        SELECT '_' || t.relname || '_' AS words
        FROM unnest(keys) k
        JOIN pg_class t ON t.oid = k.rel
    ),
    named_after AS (
        SELECT n.rel, n.name
        FROM idgen_internal.columns_named_after(keys) n
    )
    SELECT c.rel, c.name
    FROM idgen_internal.user_columns() c
    JOIN pg_class t ON t.oid = c.rel
    WHERE c.is_integer
      AND cardinality(keys) > 0
      AND NOT c.has_foreign_key
      AND NOT (c.is_serial AND c.is_primary)
      AND NOT (c.is_narrow AND c.is_accepted)
      AND CASE WHEN c.is_whole_key AND lower(c.name) = 'id'
               THEN EXISTS (SELECT FROM key_tables k
                            WHERE strpos('_' || t.relname || '_', k.words) > 0)
               ELSE idgen_internal.is_named_like_reference(c.name)
                    OR (c.rel, c.name) IN (TABLE named_after) END
$$;
COMMENT ON FUNCTION idgen_internal.columns_named_like_references IS
    'the integer columns with no foreign key whose names suggest that they hold some key';

-- A foreign key counts if either of its ends is in the scope.  A column whose foreign key leads
-- to no holder can get no ID, whatever its name is.
CREATE OR REPLACE FUNCTION idgen_internal.key_holders_in(scope idgen_internal.scope)
RETURNS idgen_internal.table_column[]
LANGUAGE sql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    WITH RECURSIVE sources AS (
        SELECT k.rel, k.name
        FROM unnest(idgen_internal.keys_of(scope)) k
        UNION
        SELECT n.rel, n.name
        FROM idgen_internal.columns_named_like_references(idgen_internal.keys_of(scope)) n
        WHERE n.rel IN (SELECT unnest(scope.tables))
          AND (n.rel, n.name) NOT IN (SELECT * FROM unnest(scope.skipped))
        UNION
        SELECT a.rel, a.name
        FROM unnest(scope.added) a
    ),
    reached (rel, name, starts_in_scope) AS (
        SELECT s.rel::oid, s.name, s.rel IN (SELECT unnest(scope.tables))
        FROM sources s
        UNION
        SELECT tied.rel, tied.attname, r.starts_in_scope
        FROM reached r
        CROSS JOIN idgen_internal.columns_tied_to(r.rel, r.name) tied
    )
    SELECT ARRAY(
        SELECT DISTINCT (r.rel, r.name)::idgen_internal.table_column
        FROM reached r
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (r.rel, r.name)
        JOIN pg_class t ON t.oid = r.rel
        WHERE a.attinhcount = 0
          AND NOT starts_with(t.relname, 'idgen_')
          AND (r.starts_in_scope OR r.rel IN (SELECT unnest(scope.tables)))
          AND (r.rel, r.name) NOT IN (SELECT * FROM unnest(scope.skipped)))
$$;
COMMENT ON FUNCTION idgen_internal.key_holders_in IS
    'the columns that must be wide: keys, what refers to them, and what is named as if it did';
