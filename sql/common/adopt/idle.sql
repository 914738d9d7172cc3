--
-- The check that the migration tools are not in use, before they are removed
--

CREATE OR REPLACE FUNCTION idgen_internal.unfinished_tables()
RETURNS SETOF regclass
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT m.affected_table FROM @extschema@.idgen_migrations m;
END;
COMMENT ON FUNCTION idgen_internal.unfinished_tables IS 'the tables that idgen_migrations lists';

-- A table's log calls the tools at every write, and only they can take it away.
CREATE OR REPLACE FUNCTION idgen_internal.check_no_migration()
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- An older snapshot would miss a migration that has begun since.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'cannot remove the migration tools at this isolation level',
            HINT = 'Make the call after BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;

    -- This changes nothing.  Its lock waits for a step that has not committed, and stops the next.
    ALTER VIEW idgen_internal.copies RESET (security_barrier);

    PERFORM idgen_internal.refuse('cannot remove the migration tools while they are in use',
                                  array_agg(b.blocker), array_agg(b.hint))
    FROM (
        SELECT format('The migration of table %s is unfinished.', rel),
               'Finish each migration by repeating its call, or call idgen_undo_migration(table).'
        FROM idgen_internal.unfinished_tables() rel
        UNION ALL
        SELECT format('A migration has left %s, which holds only copies.', left_over.tables),
               format('Run DROP FUNCTION IF EXISTS %1$s.idgen_log_%2$s(), %1$s.idgen_mirror_%2$s() '
                      'CASCADE; DROP TABLE %3$s;', c.schema, c.number, left_over.tables)
        FROM idgen_internal.copies c
        CROSS JOIN concat_ws(', ', c.copy, c.log, c.pending) left_over (tables)
        WHERE c.rel IS NULL
          AND left_over.tables <> ''
    ) b (blocker, hint);
END
$$;
COMMENT ON FUNCTION idgen_internal.check_no_migration IS
    'refuses while a migration is unfinished, and lets none begin until the transaction ends';
