--
-- The guard: two triggers that refuse a row that a consumer could miss
--
-- The horizon waits for the transaction that made an ID, and for no other.  So a row is safe only
-- if that transaction writes it.  The test is the triggers' WHEN clause, so a good row queues no
-- event and calls no trigger function.
--
-- The triggers also say that a table has consumers.  Their WHEN clause names the key and the table
-- of positions, and PostgreSQL keeps both through renames and dumps.  A constraint trigger's FROM
-- clause would not do: DETACH PARTITION leaves such a trigger behind, and ATTACH then fails.
--

CREATE OR REPLACE FUNCTION idgen_internal.refuse_missable_row()
RETURNS trigger
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    guarded record;
BEGIN
    IF idgen_internal.is_restoring() THEN
        PERFORM idgen_internal.check_can_restore(TG_RELID);
        RETURN NULL;
    END IF;

    guarded := idgen_internal.consumed_table_of(TG_RELID);
    RAISE check_violation USING
        MESSAGE = format('cannot write a row that the consumers of table %s could miss',
                         guarded.source),
        DETAIL = format('Its value in column %I is not an ID that this transaction has made.',
                        guarded.key_column),
        HINT = 'Leave the column to its default, or call idgen_next() in the same transaction. '
               'If the keys are made elsewhere, add a column with DEFAULT idgen_next(), and '
               'consume by that. To load old rows, see docs/polling.md#loading-old-rows.',
        SCHEMA = TG_TABLE_SCHEMA,
        TABLE = TG_TABLE_NAME,
        COLUMN = guarded.key_column,
        CONSTRAINT = TG_NAME;
END
$$;
COMMENT ON FUNCTION idgen_internal.refuse_missable_row IS 'raises the error of the guard';

CREATE OR REPLACE VIEW idgen_internal.consumed_tables AS
SELECT t.tgrelid::regclass AS source,
       other.refobjid::regclass AS positions,
       a.attname AS key_column,
       c.relowner AS owner
FROM pg_trigger t
JOIN pg_class c ON c.oid = t.tgrelid
JOIN pg_depend own
    ON (own.classid, own.objid, own.refclassid) = (t.tableoid, t.oid, c.tableoid)
   AND own.refobjid = c.oid
JOIN pg_depend other
    ON (other.classid, other.objid, other.refclassid) = (t.tableoid, t.oid, c.tableoid)
   AND other.refobjid <> c.oid
JOIN pg_attribute a ON (a.attrelid, a.attnum) = (own.refobjid, own.refobjsubid)
WHERE t.tgfoid = 'idgen_internal.refuse_missable_row()'::regprocedure
  AND t.tgtype & 4 <> 0  -- on INSERT
  AND t.tgparentid = 0;
COMMENT ON VIEW idgen_internal.consumed_tables IS 'the tables that have consumers';

CREATE OR REPLACE FUNCTION idgen_internal.consumed_table_of(rel regclass)
RETURNS idgen_internal.consumed_tables
LANGUAGE plpgsql VOLATILE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN (
        SELECT c
        FROM idgen_internal.consumed_tables c
        WHERE c.source = ANY (rel || ARRAY(SELECT pg_partition_ancestors(rel)))
        LIMIT 1);
END
$$;
COMMENT ON FUNCTION idgen_internal.consumed_table_of IS
    'the table whose consumers read this table or partition';

-- This reads the catalog by index, since pg_partition_tree() would lock every partition.
CREATE OR REPLACE FUNCTION idgen_internal.check_guarded(source regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET jit = off
AS $$
DECLARE
    triggers_per_table CONSTANT int := 2;
    gap record;
BEGIN
    WITH RECURSIVE tree (rel, parent) AS (
        SELECT source::oid, NULL::oid
        UNION ALL
        SELECT child, tree.rel
        FROM tree
        CROSS JOIN unnest(ARRAY(SELECT i.inhrelid FROM pg_inherits i WHERE i.inhparent = tree.rel))
            child
    )
    SELECT tree.rel::regclass, tree.parent::regclass, guard.disabled
    INTO gap
    FROM tree
    CROSS JOIN LATERAL (
        SELECT count(*) AS triggers,
               min(t.tgname::text) FILTER (WHERE t.tgenabled NOT IN ('O', 'A')) AS disabled
        FROM pg_trigger t
        WHERE t.tgrelid = tree.rel
          AND t.tgfoid = 'idgen_internal.refuse_missable_row()'::regprocedure
    ) guard
    WHERE guard.disabled IS NOT NULL
       OR guard.triggers < triggers_per_table
    LIMIT 1;

    IF NOT FOUND THEN
        RETURN;
    ELSIF gap.disabled IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot consume table %s while its guard is disabled', source),
            HINT = format('Run ALTER TABLE %s ENABLE TRIGGER %I.', gap.rel, gap.disabled);
    ELSIF gap.parent IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot consume table %s while table %s inherits from it',
                             source, gap.rel),
            DETAIL = 'The guard does not cover that table.',
            HINT = format('Run ALTER TABLE %s NO INHERIT %s.', gap.rel, gap.parent);
    END IF;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('cannot consume table %s, whose guard has lost a trigger', source),
        HINT = 'Note the positions in idgen_consumers, drop the consumers, and create them again.';
END
$$;
COMMENT ON FUNCTION idgen_internal.check_guarded IS
    'refuses to consume a table that a row can enter without passing the guard';

CREATE OR REPLACE FUNCTION idgen_internal.create_guard(
    source regclass,
    key_column name,
    positions regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    create_trigger CONSTANT text :=
        'CREATE TRIGGER %I AFTER %s ON %s FOR EACH ROW WHEN (%s AND %L::regclass IS NOT NULL) '
        'EXECUTE FUNCTION idgen_internal.refuse_missable_row()';
    is_missable CONSTANT text := format('NOT idgen_internal.is_held(NEW.%I)', key_column);
    has_changed CONSTANT text := format('NEW.%1$I <> OLD.%1$I', key_column);
BEGIN
    EXECUTE format(create_trigger, 'idgen_guard_insert', 'INSERT', source, is_missable, positions);
    EXECUTE format(create_trigger, 'idgen_guard_update', 'UPDATE', source,
                   concat(has_changed, ' AND ', is_missable), positions);
END
$$;
COMMENT ON FUNCTION idgen_internal.create_guard IS 'creates the triggers of the guard';

CREATE OR REPLACE FUNCTION idgen_internal.drop_guard(source regclass, positions regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    name name;
BEGIN
    FOR name IN
        SELECT t.tgname
        FROM pg_trigger t
        WHERE t.tgrelid = source
          AND t.tgfoid = 'idgen_internal.refuse_missable_row()'::regprocedure
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', name, source);
    END LOOP;
    EXECUTE format('DROP TABLE %s', positions);
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_guard IS
    'drops the triggers of the guard, and the table of positions; needs the locks';
