--
-- idgen_consume
--
-- A call finds its batch without locking the position.  It then moves the position, provided that
-- no rival holds it or has moved it.  So a call that finds nothing writes nothing.
--

DO $$
BEGIN
    IF to_regtype('idgen_internal.batch') IS NOT NULL THEN
        RETURN;
    END IF;

    CREATE TYPE idgen_internal.batch AS (
        source regclass,
        key_column name,
        positions regclass,
        consumer text,
        stored_position bigint,
        stored_accepted bigint,
        accepted bigint,  -- accepted_position(), from before the horizon was read
        after bigint,     -- the batch has the IDs above this one,
        last_id bigint);  -- up to this one; null if it is empty
    COMMENT ON TYPE idgen_internal.batch IS 'the next rows of a consumer, as a range of IDs';
END
$$;

-- Whatever a policy's condition, it could hide a row today that another caller may read.
CREATE OR REPLACE FUNCTION idgen_internal.sees_every_row(source regclass)
RETURNS boolean
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    everybody CONSTANT oid := 0;
BEGIN
    IF NOT row_security_active(source) THEN
        RETURN true;
    END IF;

    RETURN (
        WITH applied AS (
            SELECT p.polpermissive AS is_permissive,
                   pg_get_expr(p.polqual, p.polrelid) = 'true' AS admits_all
            FROM pg_policy p
            WHERE p.polrelid = source
              AND p.polcmd IN ('r', '*')  -- SELECT, ALL
              AND p.polqual IS NOT NULL
              AND EXISTS (SELECT FROM unnest(p.polroles) role
                          WHERE role = everybody OR pg_has_role(role, 'USAGE'))
        )
        SELECT EXISTS (SELECT FROM applied WHERE is_permissive AND admits_all)
           AND NOT EXISTS (SELECT FROM applied WHERE NOT is_permissive AND NOT admits_all));
END
$$;
COMMENT ON FUNCTION idgen_internal.sees_every_row IS
    'whether row security can hide no row of a table from the current role';

-- The caller has the table locked, so that neither answer changes before it commits.
CREATE OR REPLACE FUNCTION idgen_internal.check_complete(t idgen_internal.consumed_tables)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.check_guarded(t.source);
    IF NOT idgen_internal.sees_every_row(t.source) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('cannot consume table %s, whose row security may hide rows from '
                             'role %I', t.source, current_user),
            DETAIL = 'The position would pass those rows for every caller.',
            HINT = format('Use a role that bypasses row security, or one that no restrictive '
                          'policy binds and that has a policy such as CREATE POLICY consume '
                          'ON %s FOR SELECT TO %I USING (true).', t.source, current_user);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_complete IS
    'refuses to consume a table of which the current role might not get every row';

-- Returns null if the table has lost its consumers, as when a migration has replaced it.  With a
-- low estimate, a bitmap scan would sort the whole backlog for each batch.
CREATE OR REPLACE FUNCTION idgen_internal.find_batch(
    t idgen_internal.consumed_tables,
    consumer text,
    max_rows int)
RETURNS idgen_internal.batch
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_bitmapscan = off
AS $$
DECLARE
    b idgen_internal.batch;
    id_query text;
    horizon bigint;
BEGIN
    SELECT c.source, c.key_column, c.positions, consumer,
           format('SELECT max(id) FROM (SELECT %1$I AS id FROM %2$s WHERE %1$I > $1 AND %1$I < $2 '
                  'ORDER BY 1 LIMIT $3) batch', c.key_column, c.source)
    INTO b.source, b.key_column, b.positions, b.consumer, id_query
    FROM idgen_internal.consumed_tables c
    WHERE c.source = t.source;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;

    -- Lock the table before its positions, as DDL does, or the two could deadlock.  This may wait
    -- for a change to the table.
    EXECUTE format('SELECT FROM ONLY %s LIMIT 0', b.source);
    IF NOT EXISTS (SELECT FROM idgen_internal.consumed_tables c WHERE c.source = b.source) THEN
        RETURN NULL;
    END IF;

    -- A dump that is being loaded has the positions locked, and its rows belong in the batch.
    EXECUTE format('LOCK %s IN ROW EXCLUSIVE MODE', b.positions);
    EXECUTE format('SELECT position, seen_accepted FROM %s WHERE consumer = $1', b.positions)
    INTO b.stored_position, b.stored_accepted
    USING consumer;
    IF b.stored_position IS NULL THEN
        PERFORM idgen_internal.refuse_unknown_consumer(b.source, consumer);
    END IF;

    b.accepted := idgen_internal.accepted_position();
    b.after := b.stored_position;
    IF b.accepted <> b.stored_accepted THEN
        b.after := idgen_internal.true_position(b.stored_position, b.stored_accepted);
    END IF;
    horizon := idgen_internal.bound_for_poll(b.after);
    EXECUTE id_query INTO b.last_id USING b.after, coalesce(horizon, b.after), max_rows;
    RETURN b;
END
$$;
COMMENT ON FUNCTION idgen_internal.find_batch IS
    'the next batch of a consumer below the horizon, under a new snapshot';

CREATE OR REPLACE FUNCTION idgen_internal.batch_query(b idgen_internal.batch, columns text)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN format('SELECT %1$s FROM %2$s WHERE %3$I > $1 AND %3$I <= $2 ORDER BY %3$I',
                  columns, b.source, b.key_column);
END
$$;
COMMENT ON FUNCTION idgen_internal.batch_query IS 'the query for the IDs above $1 and up to $2';

CREATE OR REPLACE FUNCTION idgen_internal.last_seen_id(b idgen_internal.batch, seen bigint[])
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    committed bigint[];
BEGIN
    EXECUTE format('SELECT ARRAY(%s)', idgen_internal.batch_query(b, format('%I', b.key_column)))
    INTO committed
    USING b.after, b.last_id;
    IF committed = seen THEN
        RETURN b.last_id;
    END IF;

    RETURN (
        WITH unseen (id) AS (
            SELECT unnest(committed)
            EXCEPT
            SELECT unnest(seen)
        )
        SELECT max(id)
        FROM unnest(committed) id
        WHERE id < ALL (SELECT u.id FROM unseen u));
END
$$;
COMMENT ON FUNCTION idgen_internal.last_seen_id IS
    'the last ID of a batch up to which every row is among those seen, or null';

CREATE OR REPLACE FUNCTION idgen_internal.take_batch(source anyelement, b idgen_internal.batch)
RETURNS SETOF anyelement
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET check_function_bodies = on  -- see dumps.sql
AS $$
DECLARE
    all_columns CONSTANT text := format('%s.*', pg_typeof(source));
    is_taken boolean;
BEGIN
    EXECUTE format(
        'UPDATE %1$s SET position = $4, seen_accepted = $5, moved_at = clock_timestamp() '
        'WHERE consumer = (SELECT consumer FROM %1$s '
                          'WHERE (consumer, position, seen_accepted) = ($1, $2, $3) '
                          'FOR UPDATE SKIP LOCKED) '
        'RETURNING true', b.positions)
    INTO is_taken
    USING b.consumer, b.stored_position, b.stored_accepted, b.last_id, b.accepted;

    -- If a clock was accepted meanwhile, the horizon may be from either side of that.
    IF is_taken AND b.accepted = idgen_internal.accepted_position() THEN
        RETURN QUERY EXECUTE idgen_internal.batch_query(b, all_columns) USING b.after, b.last_id;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.take_batch IS
    'moves a position past a batch and returns its rows; if it returns none, roll it back';

-- Nothing tells a function what else its statement reads, so this goes by the text that the client
-- sent, and admits one form: columns or their aggregates from the call, with no other clause.
CREATE OR REPLACE FUNCTION idgen_internal.is_plain_call(statement text)
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    name CONSTANT text := $re$ (\w+ | "[^"]+") $re$;
    arguments CONSTANT text := $re$ \( ([\w\s,.:=>*] | \$\d | '[^'\\]*' | "[^"]+")* \) $re$;
    aggregate CONSTANT text := '(count | array_agg | string_agg | jsonb?_agg)' || arguments;
    output CONSTANT text := format($re$ \s* (\* | %s | %s) \s* $re$, name, aggregate);
BEGIN
    RETURN coalesce(statement ~* format(
        $re$(?x) ^ \s* (BEGIN \s* ; \s*)?
            SELECT %1$s (, %1$s)*
            FROM \s+ (%2$s \.)? idgen_consume \s* %3$s \s*
            (; \s* COMMIT)? [\s;]* $ $re$,
        output, name, arguments), false);
END
$$;
COMMENT ON FUNCTION idgen_internal.is_plain_call IS
    'whether a statement does nothing but return the rows of idgen_consume';

-- The caller may join our rows to others, and would drop a row whose partner its snapshot does
-- not show.  So the batch ends before the first row that this snapshot lacks.  After a wait, that
-- is its first row: the call then returns nothing, unless the statement is a plain call.
--
-- Only a stable function has its caller's snapshot, which is why this one is marked so, although
-- it moves the position.  The planner never calls a function that returns a set.
--
-- An attempt that finds nothing is rolled back.  That releases its locks, so that a waiting
-- consumer holds up no maintenance and no migration.
CREATE OR REPLACE FUNCTION @extschema@.idgen_consume(
    source anyelement,
    consumer text,
    max_rows int DEFAULT 1000,
    wait interval DEFAULT '0')
RETURNS SETOF anyelement
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    pause_ms CONSTANT int := 8;
    started CONSTANT timestamptz := clock_timestamp();
    paused interval := interval '0';  -- ends the wait even if the clock goes back
    t idgen_internal.consumed_tables;
    b idgen_internal.batch;
    may_join boolean;
    seen bigint[];
    has_unseen_rows boolean := false;
BEGIN
    IF max_rows IS NULL OR max_rows < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_rows must be at least 1';
    ELSIF wait IS NULL OR wait < '0' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'wait must not be null or negative';
    END IF;
    t := idgen_internal.table_to_consume(idgen_internal.table_to_poll(pg_typeof(source)));
    IF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING
            MESSAGE = 'cannot consume in a read-only transaction',
            HINT = 'A consumer stores its position, so use a read-write one on the primary.';
    END IF;
    may_join := wait = '0' OR NOT idgen_internal.is_plain_call(current_query());

    LOOP
        BEGIN
            b := idgen_internal.find_batch(t, consumer, max_rows);
            IF b.last_id IS NOT NULL OR (b.source IS NOT NULL AND paused = '0') THEN
                PERFORM idgen_internal.check_complete(t);
            END IF;

            IF b.last_id IS NOT NULL AND may_join THEN
                EXECUTE format('SELECT ARRAY(%s)',
                               idgen_internal.batch_query(b, format('%I', b.key_column)))
                INTO seen
                USING b.after, b.last_id;
                b.last_id := idgen_internal.last_seen_id(b, seen);
                has_unseen_rows := b.last_id IS NULL;
            END IF;

            IF b.last_id IS NOT NULL THEN
                RETURN QUERY EXECUTE 'SELECT * FROM idgen_internal.take_batch($1, $2)'
                USING source, b;
                EXIT WHEN FOUND;
            END IF;
            RAISE SQLSTATE 'ID000';
        EXCEPTION WHEN SQLSTATE 'ID000' THEN
            EXIT WHEN b.source IS NULL OR has_unseen_rows;
            EXIT WHEN greatest(paused, clock_timestamp() - started) >= wait;
        END;
        PERFORM idgen_internal.pause(pause_ms);
        paused := paused + pause_ms * interval '1 ms';
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_consume(anyelement, text, int, interval) IS
    'the next rows of a table for a consumer, whose position moves when the caller commits';
