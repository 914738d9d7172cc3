--
-- Findings that the values of keys and sequences show
--

-- To plan a query is to run the owner's code, so this runs as the owner.  It lets go of each
-- table at once, since a transaction can hold only so many locks.
CREATE OR REPLACE FUNCTION idgen_internal.read_keys(tables oid[], columns name[], query text)
RETURNS bigint[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = off
SET lock_timeout = '100ms'
AS $$
DECLARE
    value bigint;
    result bigint[] := ARRAY[]::bigint[];
BEGIN
    FOR i IN 1 .. cardinality(tables) LOOP
        value := NULL;
        BEGIN
            PERFORM idgen_internal.check_trusted(tables[i]);
            EXECUTE format(query, columns[i], tables[i]::regclass) INTO value;
            RAISE transaction_rollback;
        EXCEPTION
            WHEN transaction_rollback OR lock_not_available
                 OR syntax_error_or_access_rule_violation THEN
                result := array_append(result, value);
        END;
    END LOOP;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.read_keys IS
    'the result of a query for each key; null for one that cannot be read now';

-- The query is a format of a column and its table.  To become another role takes a write, which is
-- rolled back.
CREATE OR REPLACE FUNCTION idgen_internal.query_keys(keys idgen_internal.table_column[], query text)
RETURNS TABLE (rel regclass, name name, value bigint)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    batch record;
    values_read bigint[];
BEGIN
    FOR batch IN
        SELECT t.relowner, t.relnamespace, array_agg(t.oid) AS tables, array_agg(k.name) AS columns
        FROM unnest(keys) k
        JOIN pg_class t ON t.oid = k.rel
        GROUP BY t.relowner, t.relnamespace
    LOOP
        values_read := NULL;
        IF pg_has_role(batch.relowner, 'USAGE') THEN
            BEGIN
                values_read := idgen_internal.as_role(
                    batch.relowner, batch.relnamespace,
                    format('idgen_internal.read_keys(%L, %L, %L)',
                           batch.tables, batch.columns, query)
                )::bigint[];
                RAISE transaction_rollback;
            EXCEPTION
                WHEN transaction_rollback OR read_only_sql_transaction OR insufficient_privilege
                THEN NULL;
            END;
        END IF;

        RETURN QUERY
        SELECT k.rel::regclass, k.name, k.value
        FROM unnest(batch.tables, batch.columns, values_read) k (rel, name, value)
        WHERE k.rel IS NOT NULL;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.query_keys IS
    'the result of a query for each of some keys; null where the current role cannot read it';

-- Nothing in an ID names its scheme.  But the newest key of a table is seldom old, and never in
-- the future, so the scheme that reads it as the latest past time is the likeliest.
CREATE OR REPLACE FUNCTION idgen_internal.likeliest_scheme(newest bigint)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH schemes (name, epoch, time_shift, tick) AS (
        VALUES ('Discord', timestamptz '2015-01-01 00:00+00', 22, interval '1 ms'),
               ('Mastodon', '1970-01-01 00:00+00', 16, '1 ms'),
               ('Sonyflake', '2014-09-01 00:00+00', 24, '10 ms'),
               ('Twitter', '2010-11-04 01:42:54.657+00', 22, '1 ms'),
               ('yitter', '2020-02-19 18:20:02+00', 12, '1 ms')
    ),
    readings (name, unix_time) AS (
        SELECT s.name,
               extract(epoch FROM s.epoch) + (newest >> s.time_shift) * extract(epoch FROM s.tick)
        FROM schemes s
        UNION ALL
        SELECT 'idgen', extract(epoch FROM idgen_internal.time_of(newest))
    )
    SELECT r.name
    FROM readings r
    WHERE r.unix_time < extract(epoch FROM now() + interval '1 day')
      AND r.unix_time > extract(epoch FROM now() - interval '5 years')
      AND newest >= idgen_internal.serial_key_limit()
    ORDER BY r.unix_time DESC
    LIMIT 1
$$;
COMMENT ON FUNCTION idgen_internal.likeliest_scheme IS
    'the generator that probably made a key, which may be idgen; null for a mere number';

-- A restore script may have set a sequence to the highest ID, but some sequences start high.
CREATE OR REPLACE FUNCTION idgen_internal.is_counted(value bigint, start bigint)
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN start >= idgen_internal.serial_key_limit() OR idgen_internal.likeliest_scheme(value) IS NULL;
COMMENT ON FUNCTION idgen_internal.is_counted IS
    'whether a value is one that a sequence has counted to, and no ID';

CREATE OR REPLACE FUNCTION idgen_internal.other_scheme_finding(
    key_table regclass,
    key_column name,
    scheme text,
    highest bigint)
RETURNS idgen_internal.finding
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT idgen_internal.column_finding(
        'other scheme', false, key_table, key_column,
        format('The keys up to %s look like IDs of another scheme, %s. idgen_timestamp() '
               'misreads the newest as %s.',
               highest, scheme,
               to_char(idgen_internal.time_of(highest) AT TIME ZONE 'UTC', 'YYYY-MM-DD')),
        'Backfill all rows up to that key before you query or partition by its time.')
    WHERE scheme <> 'idgen'
$$;
COMMENT ON FUNCTION idgen_internal.other_scheme_finding IS
    'the finding for a key that holds the IDs of this scheme; nulls if that is idgen';

-- A key that was born with idgen_next() has no record, so only its values show what it was.
CREATE OR REPLACE FUNCTION idgen_internal.key_value_findings(scope idgen_internal.scope)
RETURNS SETOF idgen_internal.finding
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key record;
    r idgen_internal.key_record;
    unread text[];
BEGIN
    FOR key IN
        WITH keys AS MATERIALIZED (
            SELECT c.*, adopted.has_default
            FROM idgen_internal.user_columns() c
            LEFT JOIN idgen_internal.adopted_keys() adopted USING (rel, name)
            WHERE (adopted.has_default IS NOT NULL
                   OR c.is_whole_key AND c.type = 'bigint'::regtype AND NOT c.has_foreign_key)
              AND c.rel IN (SELECT unnest(scope.tables))
              AND (c.rel, c.name) NOT IN (SELECT * FROM unnest(scope.skipped))
        )
        SELECT k.*, h.value AS highest
        FROM keys k
        LEFT JOIN idgen_internal.query_keys(
            ARRAY(SELECT (u.rel, u.name)::idgen_internal.table_column
                  FROM keys u
                  WHERE u.has_default IS NULL),
            'SELECT coalesce(max(%I), 0) FROM %s') h USING (rel, name)
    LOOP
        r := idgen_internal.key_record_of(key.rel, key.name);
        IF r.position IS NULL THEN
            r.scheme := idgen_internal.likeliest_scheme(key.highest);
            r.highest := key.highest;
            IF key.has_default IS NULL AND key.highest IS NULL THEN
                unread := unread || format('%s.%I', key.rel, key.name);
            END IF;
        END IF;

        IF NOT key.has_default OR r.position IS NULL AND key.is_serial AND r.scheme = 'idgen' THEN
            RETURN NEXT idgen_internal.column_finding(
                'lost default', true, key.rel, key.name,
                'The key has lost DEFAULT idgen_next(), so the keys of new rows carry no time.',
                idgen_internal.tool_call('idgen_migrate', format('%L, %L', key.rel, key.name)));
        END IF;
        IF r.scheme <> 'idgen' THEN
            RETURN NEXT idgen_internal.other_scheme_finding(key.rel, key.name, r.scheme, r.highest);
        END IF;
    END LOOP;

    IF unread IS NOT NULL THEN
        RETURN QUERY
        SELECT 'not read'::idgen_internal.finding_kind, false, d.tableoid, d.oid, 0,
               format('The values of these keys were not checked: %s.',
                      idgen_internal.listing(unread)),
               'Call idgen_check() as the tables'' owner, when no table is locked.'
        FROM pg_database d
        WHERE d.datname = current_database();
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.key_value_findings IS
    'the keys that have lost idgen_next(), or that hold the IDs of another scheme';

-- A 64-bit database reads a short ID as one of its first 25 days, in which a table has backfilled
-- IDs at most.  Other IDs that read as the future are 64 bits wide, or from an earlier epoch.
CREATE OR REPLACE FUNCTION idgen_internal.misread_key_problem(
    value bigint,
    r idgen_internal.key_record)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    short_time_shift CONSTANT int := 12;
    tomorrow CONSTANT timestamptz := now() + interval '1 day';
    problem CONSTANT text :=
        format('Key %s reads as %s, ', value,
               to_char(idgen_internal.time_of(value) AT TIME ZONE 'UTC', 'YYYY-MM-DD'));
BEGIN
    IF idgen_internal.time_of(value) > tomorrow THEN
        RETURN problem || CASE
            WHEN @IS_SHORT@ AND value >= idgen_internal.short_id_limit()
            THEN 'like a 64-bit ID of the extension idgen.'
            ELSE 'like an ID from an earlier epoch, or from a clock that was ahead.' END;
    ELSIF NOT @IS_SHORT@
          AND value > greatest(idgen_internal.serial_key_limit(), r.last_value)
          AND value & @BACKFILL_MASK@ <> @BACKFILL_MASK@
          AND coalesce(r.scheme, 'idgen') = 'idgen'
          AND idgen_internal.time_of(0) + (value >> short_time_shift) * interval '1 ms' < tomorrow
    THEN
        RETURN problem || 'like a 53-bit ID of the extension idgen53.';
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.misread_key_problem IS
    'says why a key that is short, or of the future, is no ID of this database; or is null';

CREATE OR REPLACE FUNCTION idgen_internal.short_id_limit()
RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 1::bigint << 53;
COMMENT ON FUNCTION idgen_internal.short_id_limit IS 'the value below which every short ID lies';

-- A dump of chosen tables loads under any kind of ID and epoch.  New rows must not hide what it
-- brought, so this reads the highest key of the future, or else the highest short one.  The
-- highest bigint marks a special row in some applications, and is not taken for an ID.
CREATE OR REPLACE FUNCTION idgen_internal.misread_key_findings(scope idgen_internal.scope)
RETURNS SETOF idgen_internal.finding
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    query CONSTANT text := format(
        'SELECT coalesce((SELECT max(%%1$I) FROM %%2$s '
                         'WHERE %%1$I > %s AND %%1$I < @MAX_BIGINT@), '
                        '(SELECT max(%%1$I) FROM %%2$s WHERE %%1$I < %s))',
        idgen_internal.first_id_at(now() + interval '1 day'), idgen_internal.short_id_limit());
    keys CONSTANT idgen_internal.table_column[] := ARRAY(
        SELECT (k.rel, k.name)::idgen_internal.table_column
        FROM idgen_internal.adopted_keys() k
        WHERE k.has_default
          AND k.rel IN (SELECT unnest(scope.tables))
          AND (k.rel, k.name) NOT IN (SELECT * FROM unnest(scope.skipped))
          AND idgen_internal.has_index_on(k.rel, k.name));
BEGIN
    RETURN QUERY
    WITH suspects AS MATERIALIZED (
        SELECT k.rel, k.name, k.value
        FROM idgen_internal.query_keys(keys, query) k
        WHERE k.value >= idgen_internal.serial_key_limit()
    )
    SELECT f.*
    FROM suspects s
    CROSS JOIN idgen_internal.misread_key_problem(
        s.value, idgen_internal.key_record_of(s.rel, s.name)) reason
    CROSS JOIN idgen_internal.column_finding(
        'misread key', true, s.rel, s.name, reason,
        'Restore the table into a database of the kind and the epoch that made its IDs, or give '
        'those rows new keys.') f
    WHERE reason IS NOT NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.misread_key_findings IS
    'the keys that hold IDs of the other kind, or of the future';

-- A descending sequence ends at its minimum.  A role without rights on a sequence cannot read it.
CREATE OR REPLACE FUNCTION idgen_internal.running_out_findings(scope idgen_internal.scope)
RETURNS SETOF idgen_internal.finding
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    warning_share CONSTANT numeric := 0.5;
    error_share CONSTANT numeric := 0.9;
    bits_per_byte CONSTANT int := 8;
BEGIN
    RETURN QUERY
    WITH sequences AS MATERIALIZED (
        SELECT c.rel,
               c.name,
               s.seqrelid,
               least(2::numeric ^ (bits_per_byte * idgen_internal.integer_size(c.type) - 1) - 1,
                     abs(CASE WHEN s.seqincrement > 0 THEN s.seqmax
                              ELSE s.seqmin::numeric END)) AS last_key,
               c.is_narrow OR s.seqtypid <> 'bigint'::regtype AS can_widen
        FROM idgen_internal.user_columns() c
        CROSS JOIN idgen_internal.sequences_of(c.rel, c.name) used
        JOIN pg_sequence s ON s.seqrelid = used.seq
        WHERE c.is_integer
          AND c.is_serial
          AND c.rel IN (SELECT unnest(scope.tables))
          AND (c.rel, c.name) NOT IN (SELECT * FROM unnest(scope.skipped))
          AND NOT s.seqcycle
          AND has_sequence_privilege(s.seqrelid, 'SELECT, USAGE')
    ),
    shares AS (
        SELECT DISTINCT s.rel, s.name, s.can_widen,
               pg_sequence_last_value(s.seqrelid)::numeric * sign(q.seqincrement)::int
                   / nullif(s.last_key, 0) AS used
        FROM sequences s
        JOIN pg_sequence q USING (seqrelid)
        JOIN pg_class c ON c.oid = s.seqrelid
        WHERE c.relpersistence = 'p' OR NOT pg_is_in_recovery()
    )
    SELECT f.*
    FROM shares s
    CROSS JOIN idgen_internal.column_finding(
        'running out', s.used >= error_share, s.rel, s.name,
        format('The column has used %s%% of its numbers.', floor(100 * s.used)),
        CASE WHEN s.can_widen THEN idgen_internal.widen_statement(s.rel, s.name)
             ELSE 'Raise the limit of its sequence, with ALTER SEQUENCE.' END) f
    WHERE s.used >= warning_share;
END
$$;
COMMENT ON FUNCTION idgen_internal.running_out_findings IS
    'the serial columns that have used most of their numbers';
