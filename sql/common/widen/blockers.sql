--
-- What keeps columns from being widened
--

CREATE OR REPLACE FUNCTION idgen_internal.column_blockers(widened idgen_internal.table_column[])
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    WITH columns AS (
        SELECT format('%s.%I', w.rel, w.name) AS label, a.*, t.reloftype
        FROM unnest(widened) w
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (w.rel, w.name)
        JOIN pg_class t ON t.oid = w.rel
    )
    SELECT format('Column %s is part of a partition key, whose type cannot change.', c.label),
           'Copy the rows to a new partitioned table that has a bigint column.'
    FROM columns c
    JOIN pg_depend d
        ON (d.classid, d.objid, d.objsubid) = ('pg_class'::regclass, c.attrelid, c.attnum)
    WHERE d.deptype = 'i'
    UNION ALL
    SELECT format('Column %s has the narrow domain %s.', c.label, c.atttypid::regtype),
           'Change the column to a domain over bigint.'
    FROM columns c
    WHERE idgen_internal.wider_type(c.atttypid) IS NULL
      AND c.attinhcount = 0
    UNION ALL
    SELECT format('Column %s is inherited from more than one table.', c.label),
           'Leave it one parent with ALTER TABLE ... NO INHERIT, and add the others again '
           'afterwards.'
    FROM columns c
    WHERE c.attinhcount > 1
    UNION ALL
    SELECT format('Column %s is defined by type %s.', c.label, c.reloftype::regtype),
           'Untie the table from the type with ALTER TABLE ... NOT OF.'
    FROM columns c
    WHERE c.reloftype <> 0;
END
$$;
COMMENT ON FUNCTION idgen_internal.column_blockers IS
    'why the definition of a column keeps it narrow, by any method';

CREATE OR REPLACE FUNCTION idgen_internal.former_owner_blockers(tables regclass[])
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT format('Table %s has an unfinished migration, whose copy belongs to role %s.',
                  c.rel, c.owner::regrole),
           'Have a member of both owners call idgen_undo_migration().'::text
    FROM idgen_internal.copies c
    WHERE c.rel = ANY (tables)
      AND NOT pg_has_role(c.owner, 'USAGE');
END
$$;
COMMENT ON FUNCTION idgen_internal.former_owner_blockers IS
    'the copies that the current role cannot drop, since their tables have changed owners';

CREATE OR REPLACE FUNCTION idgen_internal.copy_blockers(tables regclass[], key_table regclass)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT format('Row security is forced on the owner of table %s, who would copy only some rows.',
                  t.oid::regclass),
           'Give the owner BYPASSRLS meanwhile.  If the application does not connect as the '
           'owner, ALTER TABLE ... NO FORCE ROW LEVEL SECURITY will also do.'
    FROM pg_class t
    JOIN pg_roles owner ON owner.oid = t.relowner
    WHERE t.oid = ANY (tables)
      AND t.relrowsecurity AND t.relforcerowsecurity
      AND NOT (owner.rolsuper OR owner.rolbypassrls)
    UNION ALL
    SELECT format('The owner of table %s lacks the %s privilege on it.',
                  t.oid::regclass, privilege),
           format('Run GRANT %s ON %s TO %s.', privilege, t.oid::regclass, t.relowner::regrole)
    FROM pg_class t
    CROSS JOIN unnest(ARRAY['SELECT', 'TRIGGER']) privilege
    WHERE t.oid = ANY (tables)
      AND NOT has_table_privilege(t.relowner, t.oid, privilege)
    UNION ALL
    SELECT format('Publication %I would send the copies of the tables to its subscribers.',
                  p.pubname),
           'Make the publication list its tables by name.'
    FROM pg_class t
    CROSS JOIN pg_publication p
    LEFT JOIN pg_publication_namespace n ON (n.pnpubid, n.pnnspid) = (p.oid, t.relnamespace)
    WHERE t.oid = ANY (tables)
      AND (p.puballtables OR n.oid IS NOT NULL)
    UNION ALL
    SELECT format('Table %s is part of the unfinished migration of table %s.',
                  c.rel, other.oid::regclass),
           'Finish that one, or call idgen_undo_migration() for it.'
    FROM unnest(tables) rel
    CROSS JOIN idgen_internal.copy_of(rel) c
    JOIN pg_class other ON other.oid::text = c.migration
    WHERE other.oid <> key_table
    UNION ALL
    SELECT * FROM idgen_internal.former_owner_blockers(tables);
END
$$;
COMMENT ON FUNCTION idgen_internal.copy_blockers IS 'why these tables cannot have copies';

-- pgoutput sends only what a publication lists.  Other plugins send every table, unless their
-- client filters them, which cannot be seen from here.
CREATE OR REPLACE FUNCTION idgen_internal.slot_blockers()
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT format('Replication slot %I, with plugin %s, would get every row again under the name '
                  'of a copy.', s.slot_name, s.plugin),
           'Have the slot''s client skip tables whose names start with idgen_, and pass '
           'force => true.'::text
    FROM pg_replication_slots s
    WHERE s.database = current_database()
      AND s.plugin <> 'pgoutput';
END
$$;
COMMENT ON FUNCTION idgen_internal.slot_blockers IS 'the streams of changes that would see a copy';

-- Each condition is true of a row that the copy would refuse or change.  An index's is never true,
-- but it fails where building the index would.
CREATE OR REPLACE FUNCTION idgen_internal.row_conditions(rel regclass, path text)
RETURNS TABLE (subject text, condition text)
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT format('check constraint %I', k.conname),
           format('NOT (%s)', idgen_internal.expression_text(k.conbin, rel, path))
    FROM pg_constraint k
    WHERE (k.conrelid, k.contype) = (rel, 'c')
      AND k.convalidated
    UNION ALL
    SELECT format('generated column %I', a.attname),
           format('%I::text COLLATE "C" IS DISTINCT FROM ((%s)::%s)::text COLLATE "C"',
                  a.attname, idgen_internal.expression_text(d.adbin, rel, path),
                  format_type(coalesce(idgen_internal.wider_type(a.atttypid), a.atttypid),
                              a.atttypmod))
    FROM pg_attrdef d
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.adrelid, d.adnum)
    WHERE d.adrelid = rel
      AND a.attgenerated = 's'
    UNION ALL
    SELECT format('index %s', i.indexrelid::regclass),
           format('CASE WHEN %s THEN num_nulls(%s) < 0 END',
                  coalesce(idgen_internal.expression_text(i.indpred, rel, path), 'true'),
                  coalesce(idgen_internal.expression_text(i.indexprs, rel, path), 'NULL::int'))
    FROM pg_index i
    WHERE i.indrelid = rel
      AND EXISTS (SELECT FROM pg_depend d
                  WHERE (d.classid, d.objid) = ('pg_class'::regclass, i.indexrelid)
                    AND d.refclassid = 'pg_proc'::regclass);
END
$$;
COMMENT ON FUNCTION idgen_internal.row_conditions IS
    'the expressions of a table that are evaluated for each row of its copy';

CREATE OR REPLACE FUNCTION idgen_internal.widened_rows(rel regclass, widened name[])
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT format('(SELECT tableoid, %s FROM ONLY %s) t',
                          string_agg(format('%1$I%2$s AS %1$I', a.attname,
                                            CASE WHEN a.attname = ANY (widened)
                                            THEN '::' || idgen_internal.wider_type(a.atttypid) END),
                                     ', '),
                          rel)
            FROM pg_attribute a
            WHERE a.attrelid = rel
              AND a.attnum > 0
              AND NOT a.attisdropped);
END
$$;
COMMENT ON FUNCTION idgen_internal.widened_rows IS
    'a table for a FROM clause, as it will be with these columns widened';

-- A function's body looks its names up when it runs, and finds only pg_catalog here, as it will in
-- the copy.  So the query is parsed under the path for its operators, and run without that.
CREATE OR REPLACE FUNCTION idgen_internal.finds_row(query text, path text)
RETURNS boolean
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
SET array_nulls = on
SET xmloption = content
SET constraint_exclusion = off
AS $$
DECLARE
    found_rows refcursor;
    is_found boolean;
BEGIN
    PERFORM pg_catalog.set_config('search_path', path, true);
    OPEN found_rows FOR EXECUTE query;
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    MOVE found_rows;
    is_found := FOUND;
    CLOSE found_rows;
    RETURN is_found;
END
$$;
COMMENT ON FUNCTION idgen_internal.finds_row IS 'whether a query on stored expressions has a row';

-- Inserting a row evaluates its checks and generated columns again, which a rewrite does not.
CREATE OR REPLACE FUNCTION idgen_internal.row_blockers(rel regclass, widened name[])
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    path CONSTANT text := (idgen_internal.relation_object(rel)).path;
    e record;
    query text;
BEGIN
    FOR e IN SELECT * FROM idgen_internal.row_conditions(rel, path) LOOP
        query := format('SELECT FROM %s WHERE %s',
                        idgen_internal.widened_rows(rel, widened), e.condition);
        BEGIN
            CONTINUE WHEN NOT idgen_internal.as_owner(
                rel, format('idgen_internal.finds_row(%L, %L)', query, path))::boolean;
            blocker := format('Some rows of table %s no longer agree with %s.', rel, e.subject);
            hint := 'Correct those rows, or use idgen_migration_plan(), which keeps them as they '
                    'are.';
        EXCEPTION
            WHEN lock_not_available OR deadlock_detected THEN
                RAISE;
            WHEN OTHERS THEN  -- the user's code may raise anything
                blocker := format('The %s of table %s fails on the widened rows: %s.',
                                  e.subject, rel, SQLERRM);
                hint := 'If its function relies on the search_path, give it one with '
                        'ALTER FUNCTION ... SET search_path.  Otherwise make it take bigint.';
        END;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.row_blockers IS
    'why the copy of a table would refuse or change some rows; reads the table';
