--
-- The copy of a table, and its other working objects
--
-- A table N that is being widened has these, in its own schema and with its own owner:
--
--   idgen_copy_N     its rows with the wide columns, and each row's ctid in the table
--   idgen_log_N      the ctids that each transaction has written to
--   idgen_pending_N  the transactions whose entries in the log have not reached the copy
--   idgen_log_N()    the function of the table's trigger, idgen_migration
--   idgen_mirror_N() the function of the triggers on the three tables above
--   idgen_runner_N   only if another role does the work (as_owner.sql)
--
-- Rows are matched by ctid, so a table needs no key.  The argument of the trigger says which
-- migration the copy is for, and has a digest of the definition that it was made from.
--

-- Any role that may create objects can make up a copy, but not one that the table's owner owns.
-- A copy without a table has lost its trigger.  One that is not original came from a dump.
CREATE OR REPLACE VIEW idgen_internal.copies AS
SELECT t.tgrelid::regclass AS rel,
       copy.oid::regclass AS copy,
       log.oid::regclass AS log,
       pending.oid::regclass AS pending,
       f.proowner AS owner,
       f.pronamespace::regnamespace AS schema,
       name.number,
       f.oid AS function_id,
       t.oid AS trigger_id,
       name.number = t.tgrelid::text AS is_original,
       argument.parts[1] AS migration,
       argument.parts[2] AS digest
FROM pg_proc f
CROSS JOIN substring(f.proname::text FROM '[0-9]+$') name (number)
LEFT JOIN pg_class copy
    ON (copy.relname, copy.relnamespace, copy.relowner, copy.relkind IN ('r', 'p'))
     = (('idgen_copy_' || name.number)::name, f.pronamespace, f.proowner, true)
LEFT JOIN pg_class log
    ON (log.relname, log.relnamespace, log.relowner, log.relkind)
     = (f.proname, f.pronamespace, f.proowner, 'r')
LEFT JOIN pg_class pending
    ON (pending.relname, pending.relnamespace, pending.relowner, pending.relkind)
     = (('idgen_pending_' || name.number)::name, f.pronamespace, f.proowner, 'r')
LEFT JOIN pg_trigger t ON (t.tgfoid, t.tgname) = (f.oid, 'idgen_migration')
LEFT JOIN regexp_match(encode(t.tgargs, 'escape'), '^([0-9]+) ([0-9a-f]+)') argument (parts) ON true
WHERE f.prorettype = 'trigger'::regtype
  AND f.proname ~ '^idgen_log_[0-9]+$';
COMMENT ON VIEW idgen_internal.copies IS 'the working objects of each table that is being widened';

CREATE OR REPLACE FUNCTION idgen_internal.copy_of(rel regclass)
RETURNS idgen_internal.copies
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    log_function CONSTANT oid :=
        (SELECT t.tgfoid FROM pg_trigger t WHERE (t.tgrelid, t.tgname) = (rel, 'idgen_migration'));
    owner CONSTANT oid := (SELECT t.relowner FROM pg_class t WHERE t.oid = rel);
    c idgen_internal.copies;
BEGIN
    SELECT *
    INTO c
    FROM idgen_internal.copies each_copy
    WHERE (each_copy.function_id, each_copy.rel) = (log_function, copy_of.rel);

    IF c.is_original AND c.owner = owner AND num_nulls(c.copy, c.log, c.pending) = 0 THEN
        RETURN c;
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.copy_of IS
    'the working objects of a table; nulls if it lacks any';

CREATE OR REPLACE FUNCTION idgen_internal.columns_of(
    rel regclass,
    columns idgen_internal.table_column[])
RETURNS name[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(SELECT c.name FROM unnest(columns) c WHERE c.rel = columns_of.rel ORDER BY c.name);
END
$$;
COMMENT ON FUNCTION idgen_internal.columns_of IS 'those of some columns that belong to one table';

-- This covers all that goes into a copy or into its triggers.  The rest is read in the swap.
CREATE OR REPLACE FUNCTION idgen_internal.definition_digest(rel regclass, widened name[])
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    definition text;
BEGIN
    WITH parts (part) AS (
        SELECT concat_ws(' ', c.oid, c.relname, n.nspname, c.relowner, c.reltablespace, c.relam,
                         c.relpersistence, c.relrowsecurity, c.relpartbound, c.reloptions,
                         toast.reloptions, widened)
        FROM pg_class c
        JOIN pg_namespace n ON n.oid = c.relnamespace
        LEFT JOIN pg_class toast ON toast.oid = c.reltoastrelid
        WHERE c.oid = rel
        UNION ALL
        SELECT concat_ws(' ', a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation,
                         a.attnotnull, a.attstorage, a.attcompression, a.attstattarget,
                         a.attoptions, generation.adbin)
        FROM pg_attribute a
        LEFT JOIN pg_attrdef generation
            ON (generation.adrelid, generation.adnum) = (a.attrelid, a.attnum)
           AND a.attgenerated <> ''
        WHERE a.attrelid = rel
          AND a.attnum > 0
        UNION ALL
        SELECT concat_ws(' ', k.oid, k.conname)
        FROM pg_constraint k
        WHERE k.conrelid = rel
          AND k.contype NOT IN ('f', 't')
          AND k.convalidated
        UNION ALL
        SELECT concat_ws(' ', x.oid, x.reloptions, x.reltablespace)
        FROM pg_index i
        JOIN pg_class x ON x.oid = i.indexrelid
        WHERE i.indrelid = rel
        UNION ALL
        SELECT concat_ws(' ', s.oid, s.stxnamespace, s.stxstattarget)
        FROM pg_statistic_ext s
        WHERE s.stxrelid = rel
        UNION ALL
        SELECT concat_ws(' ', i.inhparent, i.inhrelid)
        FROM pg_inherits i
        WHERE i.inhrelid = rel OR i.inhparent = rel
    )
    SELECT string_agg(p.part, E'\n' ORDER BY p.part COLLATE "C")
    INTO definition
    FROM parts p;

    RETURN encode(sha256(convert_to(definition, 'UTF8')), 'hex');
END
$$;
COMMENT ON FUNCTION idgen_internal.definition_digest IS
    'a fingerprint of what the copy of a table is made from';

CREATE OR REPLACE FUNCTION idgen_internal.copy_fits(
    rel regclass,
    widened idgen_internal.table_column[])
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN ((idgen_internal.copy_of(rel)).digest
        = idgen_internal.definition_digest(rel, idgen_internal.columns_of(rel, widened))) IS TRUE;
COMMENT ON FUNCTION idgen_internal.copy_fits IS
    'whether a table has a copy with these columns widened, and has not been altered since';

-- Others get no privilege, since a REVOKE on the table would not reach its copy.  A role that may
-- read all tables meets the table's row security here too, with no policy to let it through.
-- "kind" starts the copies' names, so that a rehearsal can have copies beside the real ones.
CREATE OR REPLACE FUNCTION idgen_internal.create_copies(
    widened idgen_internal.table_column[],
    kind text)
RETURNS regclass[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET DateStyle = ISO
SET IntervalStyle = postgres
SET extra_float_digits = 3
AS $$
DECLARE
    tables CONSTANT regclass[] := idgen_internal.tables_of(widened);
    copies regclass[] := ARRAY[]::regclass[];
    rel regclass;
    copy regclass;
    child record;
BEGIN
    FOREACH rel IN ARRAY tables LOOP
        copy := idgen_internal.create_table_like(rel, idgen_internal.working_name(rel, kind),
                                                 idgen_internal.columns_of(rel, widened));
        PERFORM idgen_internal.execute_as_owner(
            rel, format('ALTER TABLE %s ADD COLUMN idgen_ctid tid', copy));

        FOR child IN
            SELECT c.oid, pg_get_expr(c.relpartbound, c.oid) AS bound
            FROM pg_inherits i
            JOIN pg_class c ON c.oid = i.inhrelid
            WHERE i.inhparent = rel
        LOOP
            PERFORM idgen_internal.execute_as_owner(rel, format(
                'ALTER TABLE %s ATTACH PARTITION %s %s',
                copy, idgen_internal.working_name(child.oid, kind), child.bound));
        END LOOP;

        IF (SELECT c.relrowsecurity FROM pg_class c WHERE c.oid = rel) THEN
            EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', copy);
        END IF;
        PERFORM idgen_internal.revoke_from_others(copy);
        copies := copies || copy;
    END LOOP;
    RETURN copies;
END
$$;
COMMENT ON FUNCTION idgen_internal.create_copies IS
    'creates an empty copy of each table of these columns, in the order of tables_of';

CREATE OR REPLACE FUNCTION idgen_internal.drop_log(c idgen_internal.copies)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET client_min_messages = warning
AS $$
BEGIN
    -- Only triggers can depend on these functions.
    EXECUTE format('DROP FUNCTION IF EXISTS %1$s.idgen_log_%2$s(), '
                   '%1$s.idgen_mirror_%2$s() CASCADE', c.schema, c.number);
    EXECUTE format('DROP TABLE IF EXISTS %1$s.idgen_log_%2$s, %1$s.idgen_pending_%2$s, '
                   '%1$s.idgen_runner_%2$s', c.schema, c.number);
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_log IS
    'drops the working objects of a table, but for its copy';

-- A swap leaves these for its next step to drop.  So does dropping a table or its trigger.
CREATE OR REPLACE FUNCTION idgen_internal.stray_copies(tables regclass[])
RETURNS idgen_internal.copies[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT c
        FROM idgen_internal.copies c
        WHERE c.rel IS NULL
          AND c.owner IN (SELECT t.relowner FROM pg_class t WHERE t.oid = ANY (tables))
          AND pg_has_role(c.owner, 'USAGE'));
END
$$;
COMMENT ON FUNCTION idgen_internal.stray_copies IS
    'the working objects of these tables'' owners that belong to no table any more';

CREATE OR REPLACE FUNCTION idgen_internal.copies_around(tables regclass[])
RETURNS idgen_internal.copies[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    migrations CONSTANT text[] := tables::oid[]::text[] || ARRAY(
        SELECT c.migration
        FROM idgen_internal.copies c
        WHERE c.rel = ANY (tables));
BEGIN
    RETURN ARRAY(
        SELECT c
        FROM idgen_internal.copies c
        WHERE c.migration = ANY (migrations)
          AND pg_has_role(c.owner, 'USAGE'));
END
$$;
COMMENT ON FUNCTION idgen_internal.copies_around IS
    'all copies of the migrations that are for any of these tables, or take one in';

CREATE OR REPLACE FUNCTION idgen_internal.drop_copies(
    copies idgen_internal.copies[],
    lock_wait interval,
    retry_for interval)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    doomed CONSTANT text := (SELECT string_agg(c.copy::text, ', ') FROM unnest(copies) c);
    each_copy idgen_internal.copies;
BEGIN
    PERFORM idgen_internal.take_turn(
        ARRAY(SELECT unnest(ARRAY[c.copy, c.log, c.pending]) FROM unnest(copies) c), retry_for);
    PERFORM idgen_internal.lock_for_swap(
        ARRAY(SELECT c.rel FROM unnest(copies) c WHERE c.rel IS NOT NULL), lock_wait, retry_for);

    FOREACH each_copy IN ARRAY copies LOOP
        PERFORM idgen_internal.drop_log(each_copy);
    END LOOP;
    IF doomed IS NOT NULL THEN
        EXECUTE 'DROP TABLE ' || doomed;
    END IF;
    PERFORM idgen_internal.forget_progress();
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_copies IS 'drops copies with all their working objects';
