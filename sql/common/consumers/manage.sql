--
-- Creating, moving and dropping consumers
--

CREATE OR REPLACE FUNCTION idgen_internal.check_consumer_arguments(source regclass, consumer text)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    max_length CONSTANT int := 200;
BEGIN
    IF source IS NULL OR consumer IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'the table and the name of a consumer must not be null';
    ELSIF consumer ~ '^$|^[[:space:]]|[[:space:]]$' OR length(consumer) > max_length THEN
        RAISE invalid_name USING
            MESSAGE = format('invalid name for a consumer: %L', left(consumer, max_length)),
            DETAIL = format('A name has 1 to %s characters, and no space at either end.',
                            max_length);
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'cannot change a consumer at this isolation level',
            HINT = 'Use READ COMMITTED.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_consumer_arguments IS
    'refuses a call that cannot name a consumer, or that would not see the others';

-- An ID carries the start of its millisecond, so a time includes all of its own.  Serial keys
-- lie before the epoch.
CREATE OR REPLACE FUNCTION idgen_internal.requested_position(after bigint, from_time timestamptz)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF after IS NOT NULL AND from_time IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'cannot give both after and from_time';
    ELSIF from_time > clock_timestamp() THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('from_time %s is in the future', from_time),
            DETAIL = 'The consumer would skip the rows that are inserted until then.';
    ELSIF from_time <= idgen_internal.time_of(0) THEN
        RETURN idgen_internal.first_position();
    ELSIF from_time IS NOT NULL THEN
        RETURN idgen_internal.first_id_at(date_trunc('milliseconds', from_time)) - 1;
    ELSIF after IS NOT NULL THEN
        PERFORM idgen_internal.bound_for_poll(after);  -- refuses one ahead of the new IDs
    END IF;
    RETURN after;
END
$$;
COMMENT ON FUNCTION idgen_internal.requested_position IS
    'the position that an ID or a time stands for; null if neither is given';

-- The caller has the table locked against retention.
CREATE OR REPLACE FUNCTION idgen_internal.check_not_overtaken(
    source regclass,
    key_column name,
    after bigint)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    retired CONSTANT bigint := idgen_internal.retired_position(source, key_column);
BEGIN
    IF after > 0 AND after < retired THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot start a consumer of table %s after %s, which retention has '
                             'overtaken', source, after),
            DETAIL = format('Rows up to %s have been removed.', idgen_internal.time_of(retired)),
            HINT = format('Pass after => %s, or from_time => ''-infinity'' for every row that '
                          'is left.', retired);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_not_overtaken IS
    'refuses a position that is followed by rows that retention has removed';

CREATE OR REPLACE FUNCTION idgen_internal.check_consumable(source regclass, key_column name)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    problem record;
BEGIN
    SELECT p.reason, p.cure
    INTO problem
    FROM pg_class c
    JOIN pg_attribute a ON (a.attrelid, a.attname) = (c.oid, key_column)
    CROSS JOIN LATERAL (VALUES
        (c.relpersistence = 't',
         'It is temporary.', 'Use an ordinary table.'),
        (c.relispartition,
         'It is a partition.', format('Consume table %s.', pg_partition_root(source))),
        (c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits i WHERE i.inhparent = source),
         'Other tables inherit from it, and would not have its guard.',
         'Consume each of them, or use partitions.'),
        (NOT a.attnotnull,
         format('A row whose column %I is null would be missed.', key_column),
         format('Run ALTER TABLE %s ALTER COLUMN %I SET NOT NULL.', source, key_column)),
        (NOT idgen_internal.has_index_on(source, key_column),
         format('No index starts with column %I, so each batch would read the whole table.',
                key_column),
         format('Run CREATE INDEX ON %s (%I).', source, key_column))
    ) p (applies, reason, cure)
    WHERE c.oid = source
      AND p.applies
    LIMIT 1;

    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot create a consumer of table %s', source),
            DETAIL = problem.reason,
            HINT = problem.cure;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_consumable IS
    'refuses a table that can be polled, but cannot have consumers';

CREATE OR REPLACE FUNCTION idgen_internal.add_consumer(
    source regclass,
    consumer text,
    after bigint,
    key_column name)
RETURNS boolean
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET check_function_bodies = on  -- see dumps.sql
AS $$
DECLARE
    positions regclass := (
        SELECT t.positions
        FROM idgen_internal.consumed_tables t
        WHERE t.source = add_consumer.source);
    is_first CONSTANT boolean := positions IS NULL;
BEGIN
    IF is_first THEN
        positions := idgen_internal.create_positions(source);
    END IF;
    PERFORM idgen_internal.check_trusted(positions);
    IF consumer = ANY (idgen_internal.consumer_names(source)) THEN
        RETURN false;
    END IF;

    PERFORM idgen_internal.check_not_overtaken(source, key_column, after);
    EXECUTE format('INSERT INTO %s (consumer, position, moved_at, seen_accepted) '
                   'VALUES ($1, $2, clock_timestamp(), $3)', positions)
    USING consumer, after, idgen_internal.accepted_position();

    -- The locks wait for the transactions that have written rows past no guard.
    IF is_first THEN
        PERFORM idgen_internal.with_locks(
            '{}', ARRAY(SELECT idgen_internal.partition_tree(source)),
            format('idgen_internal.create_guard(%L, %L, %L)', source, key_column, positions));
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION idgen_internal.add_consumer IS
    'adds a consumer unless it exists, and with the first the guard; runs as the owner';

CREATE OR REPLACE FUNCTION @extschema@.idgen_create_consumer(
    source regclass,
    consumer text,
    after bigint DEFAULT NULL,
    from_time timestamptz DEFAULT NULL,
    key_column name DEFAULT NULL)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    row_type CONSTANT regtype := (SELECT c.reltype FROM pg_class c WHERE c.oid = source);
    start bigint;
    key name;
    is_new boolean;
BEGIN
    PERFORM idgen_internal.check_consumer_arguments(source, consumer);
    PERFORM idgen_internal.check_owner(source);
    start := coalesce(idgen_internal.requested_position(after, from_time),
                      idgen_internal.first_position());
    PERFORM idgen_internal.take_turn(ARRAY[source], retry_for => '10 s');

    SELECT t.key_column
    INTO key
    FROM idgen_internal.consumed_tables t
    WHERE t.source = idgen_create_consumer.source;
    IF key <> key_column THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the consumers of table %s go by column %I', source, key),
            HINT = 'Leave key_column out, or drop the other consumers first.';
    END IF;
    key := idgen_internal.key_to_poll(row_type, coalesce(key, key_column, ''));
    PERFORM idgen_internal.check_consumable(source, key);

    is_new := idgen_internal.as_owner(source, format(
        'idgen_internal.add_consumer(%L, %L, %L, %L)', source, consumer, start, key))::boolean;
    IF NOT is_new THEN
        RAISE NOTICE 'table % already has consumer %, which keeps its position',
            source, quote_literal(consumer);
    END IF;
    RETURN is_new;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_create_consumer(regclass, text, bigint, timestamptz, name) IS
    'creates a consumer at a table''s first row, after an ID or at a time; false if it exists';

CREATE OR REPLACE FUNCTION @extschema@.idgen_move_consumer(
    source regclass,
    consumer text,
    after bigint DEFAULT NULL,
    from_time timestamptz DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET check_function_bodies = on  -- see dumps.sql
AS $$
DECLARE
    t idgen_internal.consumed_tables;
    accepted CONSTANT bigint := idgen_internal.accepted_position();
    new_position bigint;
    old_position bigint;
BEGIN
    PERFORM idgen_internal.check_consumer_arguments(source, consumer);
    t := idgen_internal.table_to_consume(source);
    new_position := idgen_internal.requested_position(after, from_time);
    IF new_position IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'cannot move a consumer without after or from_time',
            HINT = 'To replay every row, pass from_time => ''-infinity''.';
    END IF;

    -- The first lock keeps retention out, and the second waits for a batch in progress.
    EXECUTE format('SELECT FROM %s LIMIT 0', source);
    EXECUTE format('SELECT idgen_internal.true_position(position, seen_accepted) FROM %s '
                   'WHERE consumer = $1 FOR UPDATE', t.positions)
    INTO old_position
    USING consumer;

    IF old_position IS NULL THEN
        PERFORM idgen_internal.refuse_unknown_consumer(source, consumer);
    ELSIF new_position < old_position THEN
        PERFORM idgen_internal.check_not_overtaken(source, t.key_column, new_position);
    END IF;
    EXECUTE format('UPDATE %s SET position = $2, seen_accepted = $3, moved_at = clock_timestamp() '
                   'WHERE consumer = $1', t.positions)
    USING consumer, new_position, accepted;
    RETURN old_position;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_move_consumer(regclass, text, bigint, timestamptz) IS
    'lets a consumer go on after an ID or from a time, and returns its old position';

CREATE OR REPLACE FUNCTION idgen_internal.remove_consumer(
    source regclass,
    consumer text,
    if_exists boolean)
RETURNS boolean
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    positions CONSTANT regclass := (
        SELECT t.positions
        FROM idgen_internal.consumed_tables t
        WHERE t.source = remove_consumer.source);
    names text[];
BEGIN
    PERFORM idgen_internal.check_trusted(positions);
    names := idgen_internal.consumer_names(source);

    -- The guard also goes if no consumer is left, as after a TRUNCATE of the positions.
    IF positions IS NOT NULL AND consumer = ALL (names) THEN
        PERFORM idgen_internal.with_locks(
            positions || ARRAY(SELECT idgen_internal.partition_tree(source)), '{}',
            format('idgen_internal.drop_guard(%L, %L)', source, positions));
    ELSIF consumer = ANY (names) THEN
        EXECUTE format('DELETE FROM %s WHERE consumer = $1', positions) USING consumer;
    ELSIF if_exists THEN
        RETURN false;
    ELSE
        PERFORM idgen_internal.refuse_unknown_consumer(source, consumer);
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION idgen_internal.remove_consumer IS
    'removes a consumer, and with the last the guard; runs as the owner';

CREATE OR REPLACE FUNCTION @extschema@.idgen_drop_consumer(
    source regclass,
    consumer text,
    if_exists boolean DEFAULT false)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.check_consumer_arguments(source, consumer);
    PERFORM idgen_internal.check_owner(source);
    PERFORM idgen_internal.take_turn(ARRAY[source], retry_for => '10 s');
    RETURN idgen_internal.as_owner(source, format(
        'idgen_internal.remove_consumer(%L, %L, %L)', source, consumer, if_exists IS TRUE
    ))::boolean;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_drop_consumer(regclass, text, boolean) IS
    'drops a consumer; the last one takes the table''s guard and its positions with it';
