--
-- Moving one key to idgen_next(): what the names of columns say against it
--

-- The key's own partitions inherit its name, and are not among the user's columns.
CREATE OR REPLACE FUNCTION idgen_internal.narrow_namesakes(key_table regclass, key_column name)
RETURNS SETOF idgen_internal.table_column
LANGUAGE sql STABLE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.rel, c.name
    FROM idgen_internal.columns_named_after(
        ARRAY[(key_table, key_column)::idgen_internal.table_column]) n
    JOIN idgen_internal.user_columns() c USING (rel, name)
    JOIN pg_class t ON t.oid = c.rel
    WHERE idgen_internal.is_too_small_for_ids(c.type, c.modifier)
      AND NOT c.is_accepted
      AND t.relnamespace = ANY (idgen_internal.default_schemas())
      -- Where each tenant has a schema, the column means the table of that name beside it.
      AND NOT EXISTS (
          SELECT
          FROM pg_class key
          JOIN pg_class nearer
              ON (nearer.relname, nearer.relnamespace) = (key.relname, t.relnamespace)
          WHERE key.oid = key_table
            AND nearer.oid <> key_table)
$$;
COMMENT ON FUNCTION idgen_internal.narrow_namesakes IS
    'the columns that are named after a key''s table, have no foreign key, and cannot hold an ID';

-- orders.order_id is a key, and so is any other column that is unique and named after no table.
CREATE OR REPLACE FUNCTION idgen_internal.looks_like_reference(rel regclass, column_name name)
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH col AS (
        SELECT c.*
        FROM idgen_internal.user_columns() c
        WHERE (c.rel, c.name) = (looks_like_reference.rel, column_name)
          AND NOT c.is_serial
          AND NOT c.has_foreign_key
          AND lower(c.name) <> 'id'
    ),
    namesakes AS (
        SELECT t.oid AS rel
        FROM col
        CROSS JOIN idgen_internal.user_tables() t
        CROSS JOIN idgen_internal.reference_names(t.relname, 'id') ending
        WHERE ending IN (SELECT idgen_internal.name_endings(column_name))
    )
    SELECT EXISTS (
        SELECT
        FROM col
        WHERE CASE WHEN EXISTS (SELECT FROM pg_index i
                                WHERE (i.indrelid, i.indnkeyatts, i.indkey[0])
                                      = (col.rel, 1, col.attnum)
                                  AND i.indisunique)
                        OR col.is_primary AND col.rel IN (TABLE namesakes)
                   THEN EXISTS (TABLE namesakes) AND col.rel NOT IN (TABLE namesakes)
                   ELSE EXISTS (TABLE namesakes)
                        OR idgen_internal.is_named_like_reference(col.name) END
          AND (idgen_internal.key_record_of(col.rel, col.name)).position IS NULL)
$$;
COMMENT ON FUNCTION idgen_internal.looks_like_reference IS
    'whether a column with no foreign key seems to hold the keys of other rows';

CREATE OR REPLACE FUNCTION idgen_internal.name_blockers(key_table regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('Column %s.%I looks like a reference, so that its default would invent values.',
                  key_table, key_column),
           format('To make it wide and no more, run %s  If it is a key, pass force => true.',
                  idgen_internal.widen_statement(key_table, key_column))
    WHERE idgen_internal.looks_like_reference(key_table, key_column)

    UNION ALL
    SELECT format('Column %s.%I is named after the table and has no foreign key, so it would stay '
                  'too narrow for an ID.', n.rel, n.name),
           'Widen such columns first, with idgen_widen().  If they hold other values, pass '
           'force => true.'
    FROM idgen_internal.narrow_namesakes(key_table, key_column) n
$$;
COMMENT ON FUNCTION idgen_internal.name_blockers IS
    'why a migration of one key would probably break the application';

-- A column that is named after another table is no suspect.
CREATE OR REPLACE FUNCTION idgen_internal.name_warnings(
    key_table regclass,
    key_column name,
    force boolean)
RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    WITH other_keys (keys) AS (
        SELECT ARRAY(SELECT (c.rel, c.name)::idgen_internal.table_column
                     FROM idgen_internal.user_columns() c
                     WHERE c.is_whole_key
                       AND c.rel <> key_table)
    ),
    suspects AS (
        SELECT n.rel, n.name
        FROM unnest(idgen_internal.narrow_among(ARRAY(
            SELECT idgen_internal.columns_named_like_references(
                ARRAY[(key_table, key_column)::idgen_internal.table_column])))) n
        JOIN pg_class t ON t.oid = n.rel
        WHERE t.relnamespace = ANY (idgen_internal.default_schemas())
        EXCEPT
        SELECT n.rel, n.name
        FROM other_keys o
        CROSS JOIN idgen_internal.columns_named_after(o.keys) n
        EXCEPT
        VALUES (key_table, key_column)
        UNION
        SELECT n.rel, n.name
        FROM idgen_internal.narrow_namesakes(key_table, key_column) n
        WHERE force
    )
    SELECT format('These columns have no foreign key and stay narrow, but may hold the key: %s.  '
                  'Widen those that do with idgen_widen().',
                  idgen_internal.listing(array_agg(format('%s.%I', s.rel, s.name))))
    FROM suspects s
    HAVING count(*) > 0
$$;
COMMENT ON FUNCTION idgen_internal.name_warnings IS
    'the narrow columns whose names leave open whether they hold a key';
