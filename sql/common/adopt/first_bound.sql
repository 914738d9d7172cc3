--
-- Partitioning a table: where its first partition ends
--

-- Constraint exclusion is off, since the planner must not take an earlier bound for a proof.
CREATE OR REPLACE FUNCTION idgen_internal.highest_key(rel regclass, key_column name) RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET constraint_exclusion = off
AS $$
DECLARE
    is_indexed CONSTANT boolean := EXISTS (
        SELECT
        FROM pg_index i
        JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
        JOIN pg_class c ON c.oid = i.indexrelid
        JOIN pg_am method ON method.oid = c.relam
        WHERE i.indrelid = rel
          AND a.attname = key_column
          AND method.amname = 'btree'
          AND i.indpred IS NULL
          AND i.indisvalid);
BEGIN
    IF is_indexed AND idgen_internal.can_read_as_owner(rel) THEN
        RETURN idgen_internal.as_owner(
            rel, format('SELECT max(%I) FROM %s', key_column, rel))::bigint;
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.highest_key IS
    'the highest key of a table, if an index gives it at once';

-- A job that took too long for one bound allows twice that time for the next.
CREATE OR REPLACE FUNCTION idgen_internal.first_bound(
    p idgen_internal.policy,
    started_at timestamptz)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    margin CONSTANT interval := interval '2 minutes';
    time_taken CONSTANT interval := greatest(clock_timestamp() - started_at, '0');
    finished_by CONSTANT timestamptz := clock_timestamp() + margin + 2 * time_taken;
BEGIN
    RETURN (SELECT upper(period.ids) FROM idgen_internal.period_at(p, finished_by) period);
END
$$;
COMMENT ON FUNCTION idgen_internal.first_bound IS
    'the first start of a period that leaves time for the work';
