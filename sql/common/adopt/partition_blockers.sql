--
-- Partitioning a table: what a partitioned table could not have, or would do otherwise
--

-- A key to a partitioned table gets a hidden constraint for each partition.  Before PostgreSQL 18
-- those have the usual names, shortened to fit; from then on, the key's name and a number.  A dump
-- may be restored into either.
CREATE OR REPLACE FUNCTION idgen_internal.may_take_name(k pg_constraint, name name) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    max_length CONSTANT int := current_setting('max_identifier_length')::int;
    number CONSTANT text := substring(name FROM '_[0-9]+$');
    suffix CONSTANT text := substring(name FROM '_fkey[0-9]*$');
    table_name CONSTANT text := (SELECT c.relname FROM pg_class c WHERE c.oid = k.conrelid);
    room CONSTANT int := max_length - length('_') - length(suffix);
    columns text;
    table_room int;
BEGIN
    SELECT string_agg(a.attname, '_' ORDER BY array_position(k.conkey, a.attnum)) INTO columns
    FROM pg_attribute a
    WHERE a.attrelid = k.conrelid
      AND a.attnum = ANY (k.conkey);

    -- PostgreSQL shortens the longer of the two parts first.
    table_room := least(length(table_name), greatest(room - length(columns), (room + 1) / 2));
    RETURN name IN (
        left(table_name, table_room) || '_' || left(columns, room - table_room) || suffix,
        left(k.conname, max_length - length(number)) || number);
END
$$;
COMMENT ON FUNCTION idgen_internal.may_take_name IS
    'whether restoring a foreign key to a partitioned table may use up another key''s name';

CREATE OR REPLACE FUNCTION idgen_internal.stored_queries_on(rel regclass)
RETURNS TABLE (object text, source text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    WITH dependent AS (
        SELECT DISTINCT d.classid, d.objid
        FROM pg_depend d
        WHERE d.refclassid = 'pg_class'::regclass
          AND d.refobjid = rel
    )
    SELECT pg_describe_object(d.classid, d.objid, 0),
           CASE d.classid
               WHEN 'pg_rewrite'::regclass THEN pg_get_ruledef(d.objid)
               WHEN 'pg_proc'::regclass THEN pg_get_function_sqlbody(d.objid)
           END
    FROM dependent d
    WHERE d.classid IN ('pg_rewrite'::regclass, 'pg_proc'::regclass)

    UNION ALL
    SELECT pg_describe_object(d.classid, d.objid, 0),
           concat(pg_get_expr(p.polqual, p.polrelid), pg_get_expr(p.polwithcheck, p.polrelid))
    FROM dependent d
    JOIN pg_policy p ON d.classid = 'pg_policy'::regclass AND p.oid = d.objid

    UNION ALL
    SELECT pg_describe_object(f.tableoid, f.oid, 0), idgen_internal.without_comments(f.prosrc)
    FROM idgen_internal.migration_functions_naming(rel) routine
    JOIN pg_proc f ON f.oid = routine
$$;
COMMENT ON FUNCTION idgen_internal.stored_queries_on IS
    'the text of the views, rules, policies and functions that use a table';

-- A parent has no rows of its own, and a ctid repeats in each partition.
CREATE OR REPLACE FUNCTION idgen_internal.query_blockers(rel regclass)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    names_table CONSTANT text := (
        SELECT format(E'[\\s(]+("?%s"?[.])?"?%s"?(?![\\w.])',
                      idgen_internal.migration_pattern(n.nspname),
                      idgen_internal.migration_pattern(c.relname))
        FROM pg_class c
        JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = rel);
    reads_only CONSTANT text :=
        E'(\\m(from|join|using|truncate|table)\\s|[,(])\\s*only' || names_table;
    updates_only CONSTANT text := E'\\mupdate\\s+only' || names_table || E'.*\\mset\\M';
    compares_ctid CONSTANT text := E'\\mctid\\s*(=|in\\M)|=\\s*(\\w+[.])?ctid\\M';
BEGIN
    RETURN QUERY
    WITH statement AS (
        SELECT q.object, string_to_table(q.source, ';') AS sql
        FROM idgen_internal.stored_queries_on(rel) q
    )
    SELECT format('The query in %s would find no rows, since it says ONLY.', s.object),
           'Leave ONLY out.'
    FROM statement s
    WHERE s.sql ~* reads_only
       OR s.sql ~* updates_only

    UNION
    SELECT format('The query in %s would find other rows too, since it goes by ctid.', s.object),
           'Find rows by their key, or by tableoid and ctid.'
    FROM statement s
    WHERE s.sql ~* names_table
      AND s.sql ~* compares_ctid
      AND s.sql !~* E'\\mtableoid\\M';
END
$$;
COMMENT ON FUNCTION idgen_internal.query_blockers IS
    'the stored queries whose results would change if a table were partitioned';

CREATE OR REPLACE FUNCTION idgen_internal.partitioning_key_blockers(rel regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH key AS (
        SELECT a.*
        FROM pg_attribute a
        WHERE a.attrelid = rel
          AND a.attname = key_column
    )
    SELECT format('Column %s.%I must be a bigint column that is not generated.', rel, key_column),
           'Call idgen_migrate() first.'
    FROM key
    WHERE key.attlen <> 8
       OR key.attgenerated <> ''

    UNION ALL
    SELECT format('Column %s.%I may be null.', rel, key_column),
           'Make the column NOT NULL.'
    FROM key
    WHERE NOT key.attnotnull

    UNION ALL
    SELECT format('Unique index %s does not have column %I in its key.',
                  i.indexrelid::regclass, key_column),
           'A partitioned table can keep values unique only together with its key: '
           'add the key to the index, or drop the index.'
    FROM key
    JOIN pg_index i ON i.indrelid = key.attrelid
    WHERE i.indisunique
      AND key.attnum <> ALL (i.indkey[0:i.indnkeyatts - 1])
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_key_blockers IS
    'why a column cannot be the partition key of its table';

CREATE OR REPLACE FUNCTION idgen_internal.partitioning_constraint_blockers(rel regclass)
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('Table %s has the exclusion constraint %I.', rel, k.conname),
           'Drop the constraint, and add it to each partition afterwards.'
    FROM pg_constraint k
    WHERE k.conrelid = rel
      AND k.contype = 'x'

    UNION ALL
    SELECT format('Constraint %I of table %s is NO INHERIT.', k.conname, rel),
           'Add the constraint again without NO INHERIT.'
    FROM pg_constraint k
    WHERE k.conrelid = rel
      AND k.contype IN ('c', 'n')
      AND k.connoinherit

    UNION ALL
    SELECT format('Constraint %I of table %s is not valid.', k.conname, rel),
           CASE WHEN pg_get_constraintdef(k.oid) LIKE '% NOT ENFORCED'
                THEN 'Drop a constraint that is NOT ENFORCED, and add it again afterwards.'
                ELSE 'Validate it with ALTER TABLE ... VALIDATE CONSTRAINT.' END
    FROM pg_constraint k
    WHERE k.conrelid = rel
      AND k.contype IN ('f', 'n')
      AND NOT k.convalidated
      AND k.conparentid = 0

    UNION ALL
    SELECT format('A restore would lose foreign key %I of table %s, since PostgreSQL would use '
                  'its name for another.', other.conname, other.conrelid::regclass),
           format('Run ALTER TABLE %s RENAME CONSTRAINT %I TO %I.',
                  other.conrelid::regclass,
                  other.conname,
                  regexp_replace(other.conname, '_(fkey)?([0-9]*)$', E'_fk\\2'))
    FROM pg_constraint k
    JOIN pg_constraint other ON other.conrelid = k.conrelid AND other.oid <> k.oid
    WHERE k.confrelid = rel
      AND k.conparentid = 0
      AND other.contype = 'f'
      AND other.conparentid = 0
      AND idgen_internal.may_take_name(k, other.conname)
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_constraint_blockers IS
    'the constraints that keep a table from being partitioned';

CREATE OR REPLACE FUNCTION idgen_internal.partitioning_trigger_blockers(
    rel regclass,
    key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- The bits of tgtype
    for_each_row CONSTANT int := 1;
    fires_before CONSTANT int := 2;
    on_insert CONSTANT int := 4;
    before_each_insert CONSTANT int := for_each_row | fires_before | on_insert;
BEGIN
    RETURN QUERY
    SELECT format('Trigger %I of table %s sets column %I, which would fail once the row has a '
                  'partition.', t.tgname, rel, key_column),
           'Leave the key to the column''s default, and have inserts omit it rather than give null.'
    FROM pg_trigger t
    WHERE t.tgrelid = rel
      AND t.tgtype & before_each_insert = before_each_insert
      AND t.tgenabled <> 'D'
      AND idgen_internal.assigns_column(t.tgfoid, key_column);

    RETURN QUERY
    SELECT format('Row trigger %I of table %s has a transition table.', t.tgname, rel),
           'Make it a statement trigger.'
    FROM pg_trigger t
    WHERE t.tgrelid = rel
      AND t.tgtype & for_each_row <> 0
      AND coalesce(t.tgoldtable, t.tgnewtable) IS NOT NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_trigger_blockers IS
    'the triggers that keep a table from being partitioned';

CREATE OR REPLACE FUNCTION idgen_internal.partitioning_blockers(rel regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('Table %s is %s.',
                  rel, CASE WHEN c.relispartition THEN 'a partition' ELSE 'unlogged' END),
           'Make it an ordinary table.'
    FROM pg_class c
    WHERE c.oid = rel
      AND (c.relispartition OR c.relpersistence = 'u')
    UNION ALL
    SELECT * FROM idgen_internal.partitioning_key_blockers(rel, key_column)
    UNION ALL
    SELECT * FROM idgen_internal.partitioning_constraint_blockers(rel)
    UNION ALL
    SELECT * FROM idgen_internal.partitioning_trigger_blockers(rel, key_column)
    UNION ALL
    SELECT * FROM idgen_internal.partitioning_stream_blockers(rel)
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_blockers IS
    'what a partitioned table could not have';
