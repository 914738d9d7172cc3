--
-- idgen_poll, as src/extension/polling/poll.c has it
--
-- The two functions that read the table keep the caller's search_path, on which
-- its row security may rely.  So they qualify every name.
--

-- A table has the name of its row type.  A cast to text would not qualify a temporary one.
CREATE OR REPLACE FUNCTION idgen_internal.poll_query(row_type regtype, key name, columns text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN format('SELECT %s FROM %s WHERE %3$I OPERATOR(pg_catalog.>) $1 AND %3$I OPERATOR(pg_catalog.<) $2 '
                  'ORDER BY %3$I FETCH FIRST ($3) ROWS WITH TIES',
                  columns, (pg_identify_object('pg_type'::regclass, row_type, 0)).identity, key);
END
$$;
COMMENT ON FUNCTION idgen_internal.poll_query(regtype, name, text) IS 'the query for $3 rows with IDs above $1 and below $2';

CREATE OR REPLACE FUNCTION idgen_internal.is_stale(snapshot pg_snapshot) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN snapshot::text <> pg_current_snapshot()::text;
END
$$;
COMMENT ON FUNCTION idgen_internal.is_stale(pg_snapshot) IS 'whether any transaction has ended since this snapshot was taken';

CREATE OR REPLACE FUNCTION idgen_internal.first_unseen(query text, after bigint, below bigint, max_rows int, seen bigint[])
RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    unseen bigint;
BEGIN
    EXECUTE pg_catalog.format('(%s) EXCEPT SELECT pg_catalog.unnest($4) ORDER BY 1 LIMIT 1', query)
    INTO unseen USING after, below, max_rows, seen;
    RETURN unseen;
END
$$;
COMMENT ON FUNCTION idgen_internal.first_unseen(text, bigint, bigint, int, bigint[]) IS
    'the lowest ID that the query finds under a new snapshot and that is not among those seen';

CREATE OR REPLACE FUNCTION idgen_internal.gap_ahead(row_type regtype, key name, after bigint, below bigint)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT regclass := (SELECT t.typrelid FROM pg_type t WHERE t.oid = row_type);
    retired CONSTANT bigint := idgen_internal.retired_position(source, key);
BEGIN
    RETURN CASE WHEN after > 0 AND after < retired AND retired < below THEN retired END;
END
$$;
COMMENT ON FUNCTION idgen_internal.gap_ahead(regtype, name, bigint, bigint) IS
    'the highest ID that retention has removed, if a poll would pass it; or null';

-- The horizon holds only for a new snapshot.  But the caller may join our rows to
-- others under its old one, and would drop a row whose partner it cannot see.  So
-- this function is stable, which gives it the caller's snapshot, and it ends
-- before the first row that only a new one shows.  A query for no rows first takes
-- the locks: whoever it waits for may rewrite a partition, which then looks empty
-- to the old snapshot.  It may also retire one, and then the rows end at the gap.
--
-- With a low estimate, a bitmap scan would sort the whole backlog for each batch.
CREATE OR REPLACE FUNCTION @extschema@.idgen_poll(source anyelement, after bigint, max_rows int DEFAULT 1000,
    key_column name DEFAULT NULL) RETURNS SETOF anyelement
LANGUAGE plpgsql STABLE SET enable_bitmapscan = off AS $$
DECLARE
    row_type constant pg_catalog.regtype := pg_catalog.pg_typeof(source);
    key pg_catalog.name;
    below bigint;
    row_query pg_catalog.text;
    id_query pg_catalog.text;
    seen bigint[];
    gap bigint;
BEGIN
    IF max_rows IS NULL OR max_rows OPERATOR(pg_catalog.<) 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_rows must be at least 1';
    ELSIF after IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'the position must not be null',
            HINT = 'Start at @MIN_BIGINT@, and keep the old position after a poll that returns no '
                   'row.';
    END IF;
    key := idgen_internal.key_to_poll(row_type, coalesce(key_column, ''));
    below := idgen_internal.bound_for_poll(after);
    row_query := idgen_internal.poll_query(row_type, key, '*');

    EXECUTE row_query USING after, below, 0;
    gap := idgen_internal.gap_ahead(row_type, key, after, below);
    below := coalesce(gap, below);
    IF idgen_internal.is_stale(pg_catalog.pg_current_snapshot()) THEN
        id_query := idgen_internal.poll_query(row_type, key, pg_catalog.format('%I::bigint', key));
        EXECUTE pg_catalog.format('SELECT ARRAY(%s)', id_query) INTO seen USING after, below, max_rows;
        below := coalesce(idgen_internal.first_unseen(id_query, after, below, max_rows, seen), below);
    END IF;
    RETURN QUERY EXECUTE row_query USING after, below, max_rows;
    IF NOT FOUND AND gap IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = pg_catalog.format('cannot poll after %s, which retention has overtaken', after),
            DETAIL = 'Rows that follow this position have been removed.',
            HINT = pg_catalog.format('To go on without them, resume at position %s.', gap);
    END IF;
END
$$;
