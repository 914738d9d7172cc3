--
-- Probes: the temporary tables on which they run
--
-- A twin has the columns of its table, and five rows that differ only in the key.
--

-- A role may run code that such an author wrote, since the author gains nothing by it.
CREATE OR REPLACE FUNCTION idgen_internal.has_rights_of(author oid, role oid) RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN pg_has_role(author, role, 'USAGE');
COMMENT ON FUNCTION idgen_internal.has_rights_of IS 'whether one role has all rights of another';

-- A twin has its table's name if it can, so that the user's code finds it by that name.
CREATE OR REPLACE FUNCTION idgen_internal.probe_twins(
    key_columns idgen_internal.table_column[],
    holders idgen_internal.table_column[])
RETURNS TABLE (rel regclass, owner oid, twin text, keys name[], inherited boolean, own_key name)
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    WITH original AS (
        SELECT c.oid,
               c.relname,
               c.relowner,
               array_agg(a.attname ORDER BY a.attnum) AS keys,
               bool_and(a.attinhcount > 0) AS inherited,
               min(key.name) AS own_key,
               row_number() OVER (PARTITION BY c.relname ORDER BY min(key.name) IS NULL, c.oid) = 1
                   AS keeps_name
        FROM unnest(holders) h
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (h.rel, h.name)
        JOIN pg_class c ON c.oid = h.rel
        LEFT JOIN unnest(key_columns) key ON (key.rel, key.name) = (h.rel, h.name)
        WHERE c.relkind <> 'f'
          AND pg_has_role(c.relowner, 'USAGE')
        GROUP BY c.oid, c.relname, c.relowner
    )
    SELECT t.oid,
           t.relowner,
           format('pg_temp.%I',
                  CASE WHEN t.keeps_name THEN t.relname ELSE 'idgen_twin_' || t.oid END),
           t.keys,
           t.inherited,
           t.own_key
    FROM original t
$$;
COMMENT ON FUNCTION idgen_internal.probe_twins IS
    'the tables to probe, the names of their twins, and their columns that will hold IDs';

-- This runs as the caller, since as_owner may make no temporary table.  With no default, no
-- constraint and no row, it evaluates nothing.
CREATE OR REPLACE FUNCTION idgen_internal.create_twin(
    rel regclass,
    twin text,
    keys name[],
    widen boolean,
    owner regrole)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    columns text;
BEGIN
    SELECT string_agg(
               format('%I %s',
                      a.attname,
                      CASE WHEN a.attname <> ALL (keys)
                                OR idgen_internal.is_narrow(a.atttypid) AND NOT widen
                           THEN format_type(a.atttypid, a.atttypmod)
                           WHEN a.attlen < 0 THEN 'bigint[]'
                           ELSE 'bigint' END),
               ', ' ORDER BY a.attnum)
    INTO columns
    FROM pg_attribute a
    WHERE a.attrelid = rel
      AND a.attnum > 0
      AND NOT a.attisdropped;

    EXECUTE format('CREATE TABLE %s (%s)', twin, columns);
    EXECUTE format('ALTER TABLE %s OWNER TO %s', twin, owner);
END
$$;
COMMENT ON FUNCTION idgen_internal.create_twin IS 'makes the empty twin of a table';

CREATE OR REPLACE FUNCTION idgen_internal.primary_key_column(rel regclass) RETURNS name
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT a.attname
    FROM pg_constraint k
    JOIN pg_attribute a ON a.attrelid = k.conrelid AND k.conkey = ARRAY[a.attnum]
    WHERE k.conrelid = rel
      AND k.contype = 'p'
$$;
COMMENT ON FUNCTION idgen_internal.primary_key_column IS
    'the column of a table''s primary key, if that has just one';

-- This runs as the twin's owner.  The other columns are those of one real row, or else null.
CREATE OR REPLACE FUNCTION idgen_internal.fill_twin(
    rel regclass,
    twin text,
    keys name[],
    first_key bigint)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    row_count CONSTANT int := 5;
    primary_key CONSTANT name := idgen_internal.primary_key_column(rel);
    may_sample boolean;
    fields text;
BEGIN
    -- Planning a query evaluates the index expressions of each partition.
    SELECT has_table_privilege(rel, 'SELECT')
           AND NOT row_security_active(rel)
           AND bool_and(pg_has_role(c.relowner, current_user, 'USAGE'))
    INTO may_sample
    FROM idgen_internal.partition_tree(rel) member
    JOIN pg_class c ON c.oid = member;

    SELECT string_agg(CASE WHEN a.attname <> ALL (keys) THEN format('sample.%I', a.attname)
                           WHEN a.attlen < 0 THEN 'ARRAY[key.value]'
                           ELSE 'key.value' END,
                      ', ' ORDER BY a.attnum)
    INTO fields
    FROM pg_attribute a
    WHERE a.attrelid = rel
      AND a.attnum > 0
      AND NOT a.attisdropped;

    EXECUTE format('INSERT INTO %s SELECT %s FROM generate_series($1, $2) key (value) '
                   'LEFT JOIN (TABLE %s LIMIT 1) sample ON true',
                   twin, fields, CASE WHEN may_sample THEN rel::text ELSE twin END)
    USING first_key, first_key + row_count - 1;

    -- A view may group by the primary key.
    IF primary_key = ANY (keys) THEN
        EXECUTE format('ALTER TABLE %s ADD PRIMARY KEY (%I)', twin, primary_key);
    END IF;
    EXECUTE format('ANALYZE %s', twin);
END
$$;
COMMENT ON FUNCTION idgen_internal.fill_twin IS 'gives a twin five rows with consecutive keys';
