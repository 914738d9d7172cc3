--
-- Moving rows from the default partition to a new one
--

-- Returns the statements that enable them again.
CREATE OR REPLACE FUNCTION idgen_internal.move_disable_triggers(partition regclass) RETURNS text[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t record;
    undo text[] := '{}';
BEGIN
    FOR t IN SELECT rel, tgname, CASE tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END AS mode
             FROM idgen_internal.partition_tree(partition) rel JOIN pg_trigger ON tgrelid = rel
             WHERE NOT tgisinternal AND tgenabled <> 'D'
    LOOP
        EXECUTE format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', t.rel, t.tgname);
        undo := undo || format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I', t.rel, t.mode, t.tgname);
    END LOOP;
    RETURN undo;
END
$$;
COMMENT ON FUNCTION idgen_internal.move_disable_triggers IS 'disables the user''s triggers on a partition';

CREATE OR REPLACE FUNCTION idgen_internal.move_validation_mark() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '(idgen_maintain will validate this) ';
COMMENT ON FUNCTION idgen_internal.move_validation_mark IS 'how the comment of a foreign key starts between a move and its validation';

-- Deleting a row that is referred to would cascade, or fail, and only a superuser may
-- disable the triggers of a foreign key.  Returns the statements that add the keys again.
-- Validation reads the whole referring table, so it is left to a step that locks nobody
-- out.  A partitioned table cannot put it off.
CREATE OR REPLACE FUNCTION idgen_internal.move_drop_foreign_keys(source regclass, key_column name, ids int8range) RETURNS text[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k record;
    undo text[] := '{}';
BEGIN
    FOR k IN SELECT oid, conrelid::regclass AS rel, conname, obj_description(oid, 'pg_constraint') AS comment, confrelid,
                    convalidated AND (SELECT relkind = 'r' FROM pg_class c WHERE c.oid = conrelid) AS validate_later
             FROM idgen_internal.foreign_keys_to(source)
    LOOP
        CONTINUE WHEN NOT idgen_internal.foreign_key_is_used(k.oid, source, key_column, ids);
        IF k.confrelid IN (SELECT idgen_internal.partition_tree(source)::oid) THEN
            RAISE foreign_key_violation USING
                MESSAGE = format('cannot move rows out of %s, because rows of table %s refer to it', source, k.rel),
                HINT = 'Make the foreign key refer to the partitioned table.';
        END IF;
        PERFORM idgen_internal.check_trusted(k.confrelid);
        undo := undo || format('ALTER TABLE %s ADD CONSTRAINT %I %s %s', k.rel, k.conname, pg_get_constraintdef(k.oid),
                               CASE WHEN k.validate_later THEN 'NOT VALID' END)
                     || format('COMMENT ON CONSTRAINT %I ON %s IS %L', k.conname, k.rel,
                               concat(CASE WHEN k.validate_later THEN idgen_internal.move_validation_mark() END, k.comment));
        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', k.rel, k.conname);
    END LOOP;
    RETURN undo;
END
$$;
COMMENT ON FUNCTION idgen_internal.move_drop_foreign_keys IS 'drops the foreign keys that refer to rows about to be moved';

CREATE OR REPLACE FUNCTION idgen_internal.move_check_publications(source regclass) RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    publication name;
BEGIN
    SELECT p.pubname INTO publication
    FROM pg_publication p, pg_get_publication_tables(p.pubname::text) t
    WHERE p.pubinsert <> p.pubdelete
      AND t.relid IN (SELECT relid FROM pg_partition_ancestors(source) UNION SELECT idgen_internal.partition_tree(source));
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot move rows out of %s, which is in publication %I', source, publication),
            DETAIL = 'A move is a delete and an insert, and subscribers would get only one of them.',
            HINT = 'Have the publication publish both inserts and deletes while the rows are moved.';
    END IF;

    -- A publication lists a table by name or by its schema.
    SELECT p.pubname INTO publication
    FROM pg_publication p, pg_class c,
         LATERAL (SELECT c.oid IN (SELECT idgen_internal.partition_tree(source)::oid)) t (is_source)
    WHERE p.pubdelete
      AND c.oid IN (SELECT relid FROM pg_partition_ancestors(source) UNION SELECT idgen_internal.partition_tree(source))
      AND ((p.oid, c.oid) IN (SELECT prpubid, prrelid FROM pg_publication_rel)
           OR (p.oid, c.relnamespace) IN (SELECT pnpubid, pnnspid FROM pg_publication_namespace))
    GROUP BY p.pubname HAVING bool_and(is_source);
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot move rows out of %s, which is in publication %I', source, publication),
            DETAIL = 'The new partition would not be, so subscribers would lose the rows.',
            HINT = 'Publish the partitioned table instead of its partitions.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.move_check_publications IS 'refuses a move that would lose or repeat rows on a subscriber';

-- The rows wait in a table that is never published, and go into the partition only
-- once it is attached.  A subscriber would otherwise get the deletes alone.
CREATE OR REPLACE FUNCTION idgen_internal.move_rows(parent regclass, label text, ids int8range) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT regclass := idgen_internal.partition_default(parent);
    key_column CONSTANT name := idgen_internal.partition_key(parent);
    holding CONSTANT text := idgen_internal.partition_qualified_name(parent, idgen_internal.partition_free_label(parent, 'moving'));
    columns CONSTANT text := (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                              WHERE attrelid = parent AND attnum > 0 AND NOT attisdropped AND attgenerated = '');
    target regclass;
    undo text[];
    statement text;
    deleted bigint;
    inserted bigint;
BEGIN
    PERFORM idgen_internal.move_check_publications(source);
    SET CONSTRAINTS ALL IMMEDIATE;  -- a table with checks pending cannot be altered
    undo := idgen_internal.move_drop_foreign_keys(source, key_column, ids);
    undo := idgen_internal.move_disable_triggers(source) || undo;

    EXECUTE format('CREATE UNLOGGED TABLE %s (LIKE %s INCLUDING GENERATED)', holding, parent);
    EXECUTE format('WITH moved AS (DELETE FROM %s WHERE %s RETURNING %s) INSERT INTO %s (%3$s) SELECT * FROM moved',
                   source, idgen_internal.range_condition(key_column, ids), columns, holding);
    GET DIAGNOSTICS deleted = ROW_COUNT;

    target := idgen_internal.partition_add(parent, idgen_internal.partition_newest(parent), label, ids);
    undo := idgen_internal.move_disable_triggers(target) || undo;
    EXECUTE format('INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %2$s FROM %s', target, columns, holding);
    GET DIAGNOSTICS inserted = ROW_COUNT;
    IF inserted <> deleted THEN
        RAISE data_corrupted USING MESSAGE = format('only %s of %s rows arrived in partition %s', inserted, deleted, target);
    END IF;

    EXECUTE format('DROP TABLE %s', holding);
    FOREACH statement IN ARRAY undo LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.move_rows IS 'creates a partition and moves its rows there; the parent must be locked';
