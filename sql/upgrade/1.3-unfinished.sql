-- From 1.2, in both editions: stop while a migration is unfinished
--
-- Release 1.2 keeps its progress in a form that 1.3 does not read, so only 1.2 can finish or
-- undo what it has begun.

SET LOCAL search_path = pg_catalog, pg_temp;

-- This changes nothing.  Its lock waits for a step of idgen_migrate that has not committed yet.
ALTER VIEW idgen_internal.shadows RESET (security_barrier);

DO $$
DECLARE
    tables text;
    statements text;
BEGIN
    SELECT string_agg(DISTINCT m.affected_table::text, ', ' ORDER BY m.affected_table::text)
    INTO tables
    FROM @extschema@.idgen_migrations m
    JOIN pg_class c ON c.oid = m.affected_table;

    IF tables IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot update idgen while a migration is unfinished',
            DETAIL = format('The view idgen_migrations lists these tables: %s.', tables),
            HINT = 'Finish each migration by repeating its call, or remove it with '
                   'CALL idgen_undo_migration(table). Then update again.';
    END IF;

    -- Release 1.2 cannot find working tables that have lost their comments or their original.
    -- The log has a function of the same name, and dropping that drops the original's trigger.
    WITH working_tables AS (
        SELECT c.oid::regclass::text AS name,
               starts_with(c.relname, 'idgen_log_') AS is_log
        FROM pg_class c
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = 'idgen_ctid'
        WHERE c.relname ~ '^idgen_(shadow|log)_[0-9]+$'
          AND c.relkind IN ('r', 'p')
          AND c.relpersistence <> 't'
    )
    SELECT string_agg(w.name, ', ' ORDER BY w.name),
           string_agg(format('DROP FUNCTION IF EXISTS %s() CASCADE; ', w.name), '' ORDER BY w.name)
               FILTER (WHERE w.is_log)
    INTO tables, statements
    FROM working_tables w;

    IF tables IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot update idgen while a migration is unfinished',
            DETAIL = format('These working tables have lost the record of their progress: %s. '
                            'They hold only copies.', tables),
            HINT = format('Remove them, and then update again: %sDROP TABLE %s;',
                          statements, tables);
    END IF;
END
$$;
