--
-- Loading a dump into a table that has consumers
--
-- A dump's rows can arrive after the guard's triggers: in a dump of data alone, and for partitions
-- in any parallel restore.  So they are admitted while every position came from a dump as well, or
-- lies before the first row.  A consumer that has moved in this database may be past them.
--
-- A session keeps a dump's settings after the load.  So the functions that move a consumer turn
-- check_function_bodies back on.
--

CREATE OR REPLACE FUNCTION idgen_internal.is_restoring()
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN NOT current_setting('check_function_bodies')::boolean
   AND NOT current_setting('row_security')::boolean;
COMMENT ON FUNCTION idgen_internal.is_restoring IS
    'whether this session loads a dump, as told by two settings that every dump turns off';

-- This fills a generated column, since that is the only kind which a dump leaves out and a restore
-- works out anew.  It is marked immutable for that use alone.
CREATE OR REPLACE FUNCTION idgen_internal.is_moved_here(new_position bigint)
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN new_position > idgen_internal.first_position() AND NOT idgen_internal.is_restoring();
END
$$;
COMMENT ON FUNCTION idgen_internal.is_moved_here IS
    'whether a position that is being written passes rows, and does not come from a dump';

-- The lock keeps the consumers where they are until the rows commit.  A local setting lasts just as
-- long, and spares the transaction's other rows the queries.  FOR SHARE makes a repeatable read
-- fail if its snapshot hides a move.
CREATE OR REPLACE FUNCTION idgen_internal.check_can_restore(rel regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    checked_setting CONSTANT text := 'idgen_restore.checked_' || rel::oid;
    guarded idgen_internal.consumed_tables;
    consumer text;
BEGIN
    IF current_setting(checked_setting, true) = 'on' THEN
        RETURN;
    END IF;

    guarded := idgen_internal.consumed_table_of(rel);
    PERFORM idgen_internal.table_to_consume(guarded.source);  -- checks the privileges
    EXECUTE format('LOCK %s IN SHARE MODE', guarded.positions);
    EXECUTE format('SELECT min(consumer) FILTER (WHERE is_moved_here) '
                   'FROM (SELECT * FROM %s FOR SHARE) locked', guarded.positions)
    INTO consumer;

    IF consumer IS NOT NULL THEN
        RAISE check_violation USING
            MESSAGE = format('cannot load a dump that the consumers of table %s could miss',
                             guarded.source),
            DETAIL = format('Consumer %L has already moved, and may be past the dump''s rows.',
                            consumer),
            HINT = format('Stop the workers, and move each consumer back with from_time => '
                          '''-infinity''. Then load the dump without the data of table %s. For '
                          'other ways, see docs/troubleshooting.md.', guarded.positions);
    END IF;
    PERFORM set_config(checked_setting, 'on', true);
END
$$;
COMMENT ON FUNCTION idgen_internal.check_can_restore IS
    'refuses a dump''s rows for a table or a partition, if a consumer may have passed them';
