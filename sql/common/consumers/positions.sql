--
-- The table of positions, which lies beside a table that has consumers and has the same owner
--

CREATE OR REPLACE FUNCTION idgen_internal.first_position()
RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '@MIN_BIGINT@'::bigint;
COMMENT ON FUNCTION idgen_internal.first_position IS 'the position before a table''s first row';

-- To write this table is to skip rows, so default privileges give no more than the right to read
-- it, which backups need.
CREATE OR REPLACE FUNCTION idgen_internal.create_positions(source regclass)
RETURNS regclass
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    schema CONSTANT oid := (SELECT c.relnamespace FROM pg_class c WHERE c.oid = source);
    name CONSTANT text := idgen_internal.free_name(source, schema, 'positions');
    statement text;
BEGIN
    EXECUTE format('CREATE TABLE %s ('
                   'consumer text PRIMARY KEY, '
                   'position bigint NOT NULL, '
                   'moved_at timestamptz NOT NULL, '
                   'seen_accepted bigint NOT NULL, '
                   'is_moved_here boolean '
                       'GENERATED ALWAYS AS (idgen_internal.is_moved_here(position)) STORED)',
                   name);
    EXECUTE format('COMMENT ON TABLE %s IS %L', name,
                   'the positions of a table''s consumers; see the view idgen_consumers');

    FOR statement IN
        SELECT s.statement FROM idgen_internal.revoking_statements(ARRAY[name::regclass], source) s
    LOOP
        EXECUTE statement;
    END LOOP;
    RETURN name::regclass;
END
$$;
COMMENT ON FUNCTION idgen_internal.create_positions IS
    'creates an empty table of positions; runs as the owner';

-- A hidden position would look like a dropped consumer, or like one that a rival holds.
CREATE OR REPLACE FUNCTION idgen_internal.check_no_row_security(positions regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF row_security_active(positions) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('row security on table %s may hide consumers from role %I',
                             positions, current_user),
            HINT = format('Run ALTER TABLE %s DISABLE ROW LEVEL SECURITY, and limit its use '
                          'with grants.', positions);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_no_row_security IS
    'refuses a table of positions whose row security applies to the current role';

CREATE OR REPLACE FUNCTION idgen_internal.read_positions(positions regclass)
RETURNS TABLE (consumer text, after bigint, moved_at timestamptz)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE ROWS 3
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.check_no_row_security(positions);
    FOR consumer, after, moved_at IN EXECUTE format(
        'SELECT consumer, idgen_internal.true_position(position, seen_accepted), moved_at '
        'FROM %s ORDER BY consumer', positions)
    LOOP
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.read_positions IS 'each consumer in a table of positions';

CREATE OR REPLACE FUNCTION idgen_internal.consumer_names(source regclass)
RETURNS text[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT p.consumer
        FROM idgen_internal.consumed_tables t
        CROSS JOIN idgen_internal.read_positions(t.positions) p
        WHERE t.source = consumer_names.source);
END
$$;
COMMENT ON FUNCTION idgen_internal.consumer_names IS 'the names of a table''s consumers';

CREATE OR REPLACE FUNCTION idgen_internal.refuse_unknown_consumer(source regclass, consumer text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    names CONSTANT text := (
        SELECT string_agg(quote_literal(name), ', ')
        FROM unnest(idgen_internal.consumer_names(source)) name);
BEGIN
    RAISE undefined_object USING
        MESSAGE = format('table %s has no consumer %L', source, consumer),
        DETAIL = coalesce('Its consumers are ' || names || '.', 'It has no consumers.'),
        HINT = 'Create one with idgen_create_consumer().';
END
$$;
COMMENT ON FUNCTION idgen_internal.refuse_unknown_consumer IS
    'raises the error for a name that is no consumer''s';

CREATE OR REPLACE FUNCTION idgen_internal.table_to_consume(source regclass)
RETURNS idgen_internal.consumed_tables
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    t idgen_internal.consumed_tables;
BEGIN
    SELECT c.*
    INTO t
    FROM idgen_internal.consumed_tables c
    WHERE c.source = table_to_consume.source;

    -- A statement that was parsed before a swap names the old table, so clients should retry.
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table %s has no consumers', source),
            HINT = 'Create one with idgen_create_consumer(). If the table has just been migrated '
                   'or partitioned, send the statement again, and prepare it anew.';
    ELSIF NOT has_table_privilege(t.positions, 'SELECT')
       OR NOT has_table_privilege(t.positions, 'UPDATE')
    THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for the consumers of table %s', source),
            HINT = format('Have its owner run GRANT SELECT, UPDATE ON %s TO %I.',
                          t.positions, current_user);
    END IF;
    PERFORM idgen_internal.check_no_row_security(t.positions);
    RETURN t;
END
$$;
COMMENT ON FUNCTION idgen_internal.table_to_consume IS
    'a table that has consumers, unless the current role may not use them';
