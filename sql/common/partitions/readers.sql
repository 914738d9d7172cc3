--
-- Retention beside those who read a table by ID
--
-- A consumer's position is known, so its rows are kept.  The position of any other reader is not,
-- so the seal records the highest ID that was retired, and idgen_poll refuses to pass it.
--

CREATE OR REPLACE FUNCTION idgen_internal.has_index_on(rel regclass, key_column name)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN EXISTS (
        SELECT
        FROM pg_index i
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (i.indrelid, i.indkey[0])
        JOIN pg_class c ON c.oid = i.indexrelid
        WHERE i.indrelid = rel
          AND a.attname = key_column
          AND i.indisvalid
          AND i.indpred IS NULL
          AND pg_indexam_has_property(c.relam, 'can_order'));
END
$$;
COMMENT ON FUNCTION idgen_internal.has_index_on IS
    'whether an index has all the rows of a table in the order of a column';

CREATE OR REPLACE FUNCTION idgen_internal.highest_value(partition regclass, key_column name)
RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.check_trusted(partition);
    RETURN idgen_internal.without_row_security(
        ARRAY[partition], format('SELECT max(%I) FROM %s', key_column, partition))::bigint;
END
$$;
COMMENT ON FUNCTION idgen_internal.highest_value IS
    'the highest value of a column; under forced row security, this locks the partition';

CREATE OR REPLACE FUNCTION idgen_internal.consumed_above(partition regclass)
RETURNS SETOF idgen_internal.consumed_tables
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN QUERY
    SELECT t.*
    FROM idgen_internal.consumed_tables t
    WHERE t.source = ANY (ARRAY(SELECT a.relid::oid FROM pg_partition_ancestors(partition) a));
END
$$;
COMMENT ON FUNCTION idgen_internal.consumed_above IS
    'the tables with consumers that a partition is a part of';

-- It goes by the rows, not by the bounds: a consumer stops at the last row that it got, and its
-- key need not be that of the partitions.  The remedy is a comment, since it would skip rows.
CREATE OR REPLACE FUNCTION idgen_internal.keep_if_unread(s idgen_internal.step)
RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    t idgen_internal.consumed_tables;
    last_id bigint;
    behind text;
BEGIN
    FOR t IN SELECT * FROM idgen_internal.consumed_above(s.partition) LOOP
        PERFORM idgen_internal.check_trusted(t.positions);
        last_id := idgen_internal.highest_value(s.partition, t.key_column);

        SELECT string_agg(quote_literal(p.consumer), ', ')
        INTO behind
        FROM idgen_internal.read_positions(t.positions) p
        WHERE p.after < last_id;
        IF behind IS NOT NULL THEN
            RETURN idgen_internal.keep(
                s, format('these consumers have not read all its rows: %s', behind),
                format('-- Let them catch up, drop them, or skip the rows with '
                       'idgen_move_consumer(..., after => %s).', last_id));
        END IF;
    END LOOP;
    RETURN s;
END
$$;
COMMENT ON FUNCTION idgen_internal.keep_if_unread IS
    'the step that retires a partition, or the report that a consumer has not passed it';

-- take_out checks this again, also behind row security, but with the application locked out.
CREATE OR REPLACE FUNCTION idgen_internal.unless_unread(s idgen_internal.step)
RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '2s'
AS $$
BEGIN
    IF row_security_active(s.partition) THEN
        RETURN s;
    END IF;
    RETURN idgen_internal.keep_if_unread(s);
END
$$;
COMMENT ON FUNCTION idgen_internal.unless_unread IS 'keep_if_unread, where that needs no lock';

-- The partition key's field has no name, so that it survives a rename.  The locks are held, so a
-- column without an index is not read: the partition's bound stands in, or nothing.
CREATE OR REPLACE FUNCTION idgen_internal.record_retired(s idgen_internal.step)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    partition_key CONSTANT name := idgen_internal.partition_key(s.parent);
    p idgen_internal.policy := idgen_internal.policy_of(s.parent);
    key record;
    last_id bigint;
    retired jsonb := coalesce(p.retired, '{}');
BEGIN
    IF p.known IS NULL OR idgen_internal.is_citus_relation(s.parent) THEN
        RETURN;
    END IF;

    FOR key IN
        SELECT partition_key AS name, '' AS field
        UNION ALL
        SELECT a.attname, a.attname::text
        FROM pg_attrdef d
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.adrelid, d.adnum)
        WHERE d.adrelid = s.parent
          AND a.attname <> partition_key
          AND pg_get_expr(d.adbin, 0) = idgen_internal.next_function()::text
          AND a.atttypid = 'bigint'::regtype
    LOOP
        last_id := NULL;
        IF idgen_internal.has_index_on(s.partition, key.name) THEN
            last_id := idgen_internal.highest_value(s.partition, key.name);
        ELSIF key.field = '' AND idgen_internal.tree_bytes(s.partition) > 0 THEN
            last_id := least(upper(s.ids), idgen_internal.first_id_at(clock_timestamp())) - 1;
        END IF;
        IF last_id > coalesce((retired ->> key.field)::bigint, 0) THEN
            retired := retired || jsonb_build_object(key.field, last_id);
        END IF;
    END LOOP;

    IF retired <> coalesce(p.retired, '{}') THEN
        p.retired := retired;
        PERFORM idgen_internal.write_seal(p);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.record_retired IS
    'notes in the seal the highest IDs of a partition that is about to go';

-- This is volatile so as to see a retirement that the caller's lock has waited for.
CREATE OR REPLACE FUNCTION idgen_internal.retired_position(source regclass, key_column name)
RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_partitioned_table k WHERE k.partrelid = source) THEN
        RETURN NULL;
    END IF;

    RETURN (
        SELECT max(((idgen_internal.policy_of(k.partrelid)).retired
                    ->> CASE WHEN a.attname = key_column THEN '' ELSE key_column::text END)::bigint)
        FROM pg_partitioned_table k
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (k.partrelid, k.partattrs[0])
        WHERE source IN (SELECT up.relid FROM pg_partition_ancestors(k.partrelid) up));
END
$$;
COMMENT ON FUNCTION idgen_internal.retired_position IS
    'the highest value of a column in the rows that retention has removed from a table, or null';
