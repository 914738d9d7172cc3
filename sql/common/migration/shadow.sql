--
-- Widening a table while it is in use: its shadow
--
-- A shadow is a copy with wide columns, and one more that holds each row's ctid in the original.
-- So a table needs no key, and is copied in the order of its pages.  A trigger logs the ctids
-- that change.  To replay the log is to copy those rows again, all under one snapshot, after
-- which the shadow equals the table as of that snapshot.
--
-- A transaction that took its snapshot before the swap will read the shadow through it, and must
-- not miss what was replayed later.  So for the last moments, the trigger mirrors each write
-- into the shadow itself.  Whatever it cannot mirror, it logs, and then the swap waits again for
-- the snapshots that are older than the replay.
--
-- The comment on the log holds the progress, and so commits with each step.
--

CREATE OR REPLACE VIEW idgen_internal.shadows AS
SELECT coalesce(t.tgrelid, state[2]::oid)::regclass AS rel, state[1]::oid::regclass AS key_table,
       shadow.oid::regclass AS shadow, log.oid::regclass AS log, log.relowner AS owner, t.oid AS trigger_id,
       state[3] AS stage, state[4]::bigint AS copied_pages, state[5]::bigint AS pages, state[6] AS definition, state[7] AS storage
FROM pg_class log
     JOIN pg_class shadow ON (shadow.relname, shadow.relnamespace, shadow.relowner)
                           = (replace(log.relname, 'log', 'shadow')::name, log.relnamespace, log.relowner)
     LEFT JOIN (pg_proc f JOIN pg_trigger t ON t.tgfoid = f.oid) ON (f.proname, f.pronamespace, f.proowner) = (log.relname, log.relnamespace, log.relowner),
     regexp_match(obj_description(log.oid, 'pg_class'),
                  '^idgen migrates ([0-9]{1,10}) and ([0-9]{1,10}): ([a-z]+), ([0-9]{1,10}) of ([0-9]{1,10}) pages, ([0-9a-f]+) ([0-9/]*)$') state
WHERE log.relname ~ '^idgen_log_[0-9]+$' AND log.relkind = 'r' AND greatest(state[1]::bigint, state[2]::bigint) < 4294967296;
COMMENT ON VIEW idgen_internal.shadows IS 'each table that is being widened, with its shadow, its log and its progress';

-- Any role that may create tables can make up a shadow, but not one that the table's owner owns.
CREATE OR REPLACE FUNCTION idgen_internal.shadows_of(tables regclass[]) RETURNS SETOF idgen_internal.shadows
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT s.* FROM idgen_internal.shadows s JOIN pg_class c ON c.oid = s.rel
                 WHERE s.rel = ANY (tables) AND s.owner = c.relowner ORDER BY s.rel;
END
$$;
COMMENT ON FUNCTION idgen_internal.shadows_of IS 'the shadows of these tables';

CREATE OR REPLACE FUNCTION idgen_internal.save_progress(s idgen_internal.shadows) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('COMMENT ON TABLE %s IS %L', s.log, format('idgen migrates %s and %s: %s, %s of %s pages, %s %s',
                   s.key_table::oid, s.rel::oid, s.stage, s.copied_pages, s.pages, s.definition, s.storage));
END
$$;
COMMENT ON FUNCTION idgen_internal.save_progress IS 'records how far a shadow has come';

CREATE OR REPLACE FUNCTION idgen_internal.definition_digest(tables regclass[], key_column name) RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp SET DateStyle = ISO SET IntervalStyle = postgres SET TimeZone = UTC SET extra_float_digits = 3 AS $$
BEGIN
    RETURN (SELECT left(encode(sha256(convert_to(key_column || string_agg(part, ' ' ORDER BY c.oid, part COLLATE "C"), 'UTF8')), 'hex'), 16)
            FROM pg_class c, LATERAL (
                SELECT (c.oid, relname, relnamespace, relowner, reltablespace, relpersistence, relam, reloptions, pg_get_expr(relpartbound, c.oid),
                        (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid))::text
                UNION ALL
                SELECT (attnum, attname, atttypid, atttypmod, attcollation, attnotnull, attgenerated, attstorage, attcompression, pg_get_expr(adbin, adrelid))::text
                FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attrelid = c.oid AND attnum > 0
                UNION ALL
                SELECT (conname, conindid, pg_get_constraintdef(oid))::text FROM pg_constraint WHERE conrelid = c.oid AND contype NOT IN ('f', 't') AND convalidated
                UNION ALL
                SELECT (indexrelid, pg_get_indexdef(indexrelid))::text FROM pg_index WHERE indrelid = c.oid) p (part)
            WHERE c.oid = ANY (tables));
END
$$;
COMMENT ON FUNCTION idgen_internal.definition_digest IS 'a fingerprint of what the shadows of these tables were made from';

-- TRUNCATE and VACUUM FULL give a table a new file.  Disabling a trigger, even for a moment, gives it a new xmin.
CREATE OR REPLACE FUNCTION idgen_internal.storage_mark(rel regclass) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws('/', relfilenode, (SELECT xmin FROM pg_trigger WHERE (tgrelid, tgname) = (rel, 'idgen_migration'))) FROM pg_class WHERE oid = rel
$$;
COMMENT ON FUNCTION idgen_internal.storage_mark IS 'changes whenever rows may have changed their ctids without being logged';

CREATE OR REPLACE FUNCTION idgen_internal.stored_columns(rel regclass, prefix text DEFAULT '') RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(prefix || quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
    WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
$$;
COMMENT ON FUNCTION idgen_internal.stored_columns IS 'the columns of a table that an insert can set';

-- The function runs as the table's owner, so that writers need no right to the log.  Another trigger may have changed
-- the new row already, so the mirror looks whether it is still there.  It defers no check, which could fail a commit.
CREATE OR REPLACE FUNCTION idgen_internal.logger_statement(rel regclass, log text, mirror regclass) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('CREATE OR REPLACE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS %L', log,
        concat('#variable_conflict use_variable', E'\nBEGIN\n', CASE WHEN mirror IS NOT NULL THEN format($body$
            BEGIN
                %4$s
                IF TG_OP <> 'INSERT' THEN
                    DELETE FROM %1$s WHERE idgen_ctid = OLD.ctid;
                    IF NOT FOUND THEN INSERT INTO %5$s VALUES (OLD.ctid); END IF;
                END IF;
                IF TG_OP <> 'DELETE' AND (row_security_active(TG_RELID) OR EXISTS (SELECT FROM ONLY %6$s t WHERE t.ctid = NEW.ctid)) THEN
                    INSERT INTO %1$s (%2$s, idgen_ctid) VALUES (%3$s, NEW.ctid);
                END IF;
                RETURN NULL;
            EXCEPTION WHEN OTHERS THEN NULL;  -- the replay will see to it
            END;$body$, mirror, idgen_internal.stored_columns(rel), idgen_internal.stored_columns(rel, 'NEW.'),
            (SELECT string_agg(format('SET CONSTRAINTS %s.%I IMMEDIATE;', connamespace::regnamespace, conname), ' ')
             FROM pg_constraint WHERE conrelid = mirror AND condeferrable), log, rel) END, format($body$
            IF TG_OP <> 'INSERT' THEN INSERT INTO %1$s VALUES (OLD.ctid); END IF;
            IF TG_OP <> 'DELETE' THEN INSERT INTO %1$s VALUES (NEW.ctid); END IF;
            RETURN NULL;
        END$body$, log)))
$$;
COMMENT ON FUNCTION idgen_internal.logger_statement IS 'the statement that defines the trigger function of a table, with or without mirroring';

-- Others get no privilege, since a REVOKE on the table would not reach it.  pg_read_all_data meets the table's row security.
CREATE OR REPLACE FUNCTION idgen_internal.create_shadow(rel regclass, narrow_columns name[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c CONSTANT pg_class := (SELECT c FROM pg_class c WHERE oid = rel);
    shadow CONSTANT text := format('%s.idgen_shadow_%s', c.relnamespace::regnamespace, c.oid);
    log CONSTANT text := format('%s.idgen_log_%s', c.relnamespace::regnamespace, c.oid);
BEGIN
    PERFORM idgen_internal.execute_all(ARRAY[
        idgen_internal.table_statement(rel, shadow, pg_get_partkeydef(rel)),
        format('ALTER TABLE %s %s ADD idgen_ctid tid', shadow, (SELECT string_agg(format('ALTER %I TYPE bigint,', name), '') FROM unnest(narrow_columns) name)),
        (SELECT format('ALTER TABLE %s.idgen_shadow_%s ATTACH PARTITION %s %s', relnamespace::regnamespace, oid, shadow, pg_get_expr(c.relpartbound, rel))
         FROM pg_inherits JOIN pg_class ON oid = inhparent WHERE inhrelid = rel),
        format('CREATE TABLE %s (idgen_ctid tid)', log),
        format('CREATE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql AS %L', log, 'BEGIN END'),
        idgen_internal.logger_statement(rel, log, NULL)]);
    PERFORM idgen_internal.close_table(shadow::regclass, rel), idgen_internal.close_table(log::regclass, rel);
    PERFORM idgen_internal.execute_all(ARRAY(
        SELECT format('REVOKE %s ON %s FROM %s CASCADE', privilege_type, oid::regclass, idgen_internal.role_name(grantee))
        FROM pg_class, aclexplode(relacl) WHERE oid IN (shadow::regclass, log::regclass) AND grantee <> relowner
        UNION ALL SELECT idgen_internal.grant_statements(format('FUNCTION %s()', log), c.relowner, ARRAY[makeaclitem(c.relowner, c.relowner, 'EXECUTE', false)])
        UNION ALL VALUES (format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', log)),
                         (format('CREATE POLICY idgen_mirror ON %s TO CURRENT_USER USING (pg_trigger_depth() > 0)', shadow))));
END
$$;
COMMENT ON FUNCTION idgen_internal.create_shadow IS 'creates the empty shadow of a table, its log and their function; runs as the owner';

CREATE OR REPLACE FUNCTION idgen_internal.start_logging(key_table regclass, key_column name, tables regclass[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s idgen_internal.shadows;
BEGIN
    SELECT key_table, 'copying', 0, idgen_internal.definition_digest(tables, key_column) INTO s.key_table, s.stage, s.copied_pages, s.definition;
    FOR s.rel, s.log IN SELECT oid, format('%s.idgen_log_%s', relnamespace::regnamespace, oid) FROM pg_class WHERE oid = ANY (tables) LOOP
        IF (SELECT relkind = 'r' FROM pg_class WHERE oid = s.rel) THEN
            EXECUTE format('CREATE TRIGGER idgen_migration AFTER INSERT OR UPDATE OR DELETE ON %1$s FOR EACH ROW EXECUTE FUNCTION %2$s();'
                           'ALTER TABLE %1$s ENABLE ALWAYS TRIGGER idgen_migration', s.rel, s.log);
        END IF;
        s.pages := pg_relation_size(s.rel) / current_setting('block_size')::int;
        s.storage := idgen_internal.storage_mark(s.rel);
        PERFORM idgen_internal.save_progress(s);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.start_logging IS 'makes the tables log their writes; needs a lock that keeps writers out';

CREATE OR REPLACE FUNCTION idgen_internal.count_rows(statement text) RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET enable_hashjoin = off SET enable_mergejoin = off SET enable_seqscan = off SET jit = off AS $$
DECLARE
    result bigint;
BEGIN
    EXECUTE statement INTO result;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.count_rows IS 'runs a statement that returns a count, and reads neither table whole';

-- Lifting forced row security locks the table for as long as the statement runs.
CREATE OR REPLACE FUNCTION idgen_internal.write_shadow(rel regclass, shadow regclass, statement text, lock_wait interval) RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    work CONSTANT text := format('idgen_internal.without_row_security(%L, %L)', ARRAY[rel::oid, shadow::oid], format('idgen_internal.count_rows(%L)', statement));
BEGIN
    IF row_security_active(rel) THEN
        RETURN idgen_internal.with_locks(ARRAY[rel], '{}', work, lock_wait);
    END IF;
    RETURN idgen_internal.evaluate(work);
END
$$;
COMMENT ON FUNCTION idgen_internal.write_shadow IS 'runs a statement that copies rows to a shadow; runs as the owner';

CREATE OR REPLACE FUNCTION idgen_internal.copy_batch(s idgen_internal.shadows, batch_rows int, lock_wait interval) RETURNS idgen_internal.shadows
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first_page CONSTANT bigint := s.copied_pages;
    rows_per_page CONSTANT float8 := (SELECT CASE WHEN reltuples > 0 AND relpages > 0 THEN greatest(1, reltuples / relpages) ELSE 100 END FROM pg_class WHERE oid = s.rel);
BEGIN
    s.copied_pages := least(s.pages, first_page + ceil(CASE WHEN idgen_internal.can_read_as_owner(s.rel) THEN batch_rows ELSE least(batch_rows, 5000) END / rows_per_page));
    PERFORM idgen_internal.as_owner(s.rel, format('idgen_internal.write_shadow(%L, %L, %L, %L)', s.rel::oid, s.shadow::oid, format(
        'WITH copied AS (INSERT INTO %1$s (%2$s, idgen_ctid) SELECT %2$s, ctid FROM ONLY %3$s WHERE ctid >= ''(%4$s,0)'' AND ctid < ''(%5$s,0)'') SELECT 0',
        s.shadow, idgen_internal.stored_columns(s.rel), s.rel, first_page, s.copied_pages), lock_wait));
    PERFORM idgen_internal.save_progress(s);
    RETURN s;
END
$$;
COMMENT ON FUNCTION idgen_internal.copy_batch IS 'copies the next pages of a table to its shadow';

-- The count of the deleted rows makes the deletes come first, for the sake of unique indexes.
CREATE OR REPLACE FUNCTION idgen_internal.replay(s idgen_internal.shadows, lock_wait interval) RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT idgen_internal.as_owner(s.rel, format('idgen_internal.write_shadow(%L, %L, %L, %L)', s.rel::oid, s.shadow::oid, format(
        'WITH logged AS (DELETE FROM %1$s RETURNING idgen_ctid), changed AS (SELECT DISTINCT idgen_ctid FROM logged),'
        ' deleted AS (DELETE FROM %2$s s USING changed c WHERE s.idgen_ctid = c.idgen_ctid RETURNING 1),'
        ' inserted AS (INSERT INTO %2$s (%3$s, idgen_ctid) SELECT %4$s, t.ctid FROM changed c JOIN ONLY %5$s t ON t.ctid = c.idgen_ctid'
        '              WHERE (SELECT count(*) FROM deleted) >= 0 RETURNING 1)'
        ' SELECT greatest((SELECT count(*) FROM deleted), (SELECT count(*) FROM inserted))',
        s.log, s.shadow, idgen_internal.stored_columns(s.rel), idgen_internal.stored_columns(s.rel, 't.'), s.rel), lock_wait))::bigint
    WHERE s.trigger_id IS NOT NULL
$$;
COMMENT ON FUNCTION idgen_internal.replay IS 'brings a shadow up to date, and returns the number of rows that this took';

CREATE OR REPLACE FUNCTION idgen_internal.start_mirroring(tables regclass[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s idgen_internal.shadows;
BEGIN
    FOR s IN SELECT * FROM idgen_internal.shadows_of(tables) LOOP
        s.stage := 'mirroring';
        PERFORM idgen_internal.replay(s, '25 ms'), idgen_internal.save_progress(s);
        PERFORM idgen_internal.execute_as_owner(s.rel, idgen_internal.logger_statement(s.rel, s.log::text, s.shadow));
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.start_mirroring IS 'makes the tables write to their shadows; needs a lock that keeps writers out';

CREATE OR REPLACE FUNCTION idgen_internal.drop_shadows(tables regclass[], lock_wait interval, retry_for interval) RETURNS boolean
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own CONSTANT idgen_internal.shadows[] := ARRAY(SELECT idgen_internal.shadows_of(tables));
    doomed idgen_internal.shadows[];
BEGIN
    doomed := ARRAY(SELECT s FROM idgen_internal.shadows s WHERE pg_has_role(owner, 'USAGE')
                    AND (key_table IN (SELECT key_table FROM unnest(own)) OR key_table = ANY (tables)));
    IF doomed = '{}' THEN
        RETURN false;
    END IF;
    PERFORM idgen_internal.with_locks(ARRAY(SELECT unnest(ARRAY[CASE WHEN trigger_id IS NOT NULL THEN rel END, shadow, log]) FROM unnest(doomed)), '{}',
        format('idgen_internal.execute_all(%L)', (
            SELECT ARRAY['DROP FUNCTION IF EXISTS ' || string_agg(log || '()', ', ') || ' CASCADE', 'DROP TABLE ' || string_agg(log || ', ' || shadow, ', ')]
            FROM unnest(doomed))), lock_wait, retry_for);
    RETURN true;
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_shadows IS 'removes all that the migration of any of these tables has made; false if there was nothing';
