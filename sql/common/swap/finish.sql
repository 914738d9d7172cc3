--
-- What follows a swap, and can take long
--
-- The catalogs show what is left, so any later call can do it.
--

-- Returns what it did, or null once nothing is left.
CREATE OR REPLACE FUNCTION idgen_internal.finish_swap(
    tables regclass[],
    lock_wait interval,
    retry_for interval)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- A view is filled in the same transaction, so giving up early would waste that work.
    report text := idgen_internal.rebuild_next_view(tables, true, lock_wait, retry_for);
BEGIN
    IF report IS NULL THEN
        report := idgen_internal.finish_next_key(tables, lock_wait,
                                                 idgen_internal.step_retry_for(retry_for));
    END IF;
    IF report IS NULL THEN
        PERFORM idgen_internal.unguard_partitions(tables, idgen_internal.step_retry_for(retry_for));
        PERFORM idgen_internal.drop_old_objects();
    END IF;
    RETURN report;
END
$$;
COMMENT ON FUNCTION idgen_internal.finish_swap IS
    'rebuilds a materialized view of these tables, or else validates a foreign key';

-- A step gives up sooner than its call, which reports the wait and takes the step again.
CREATE OR REPLACE FUNCTION idgen_internal.step_retry_for(retry_for interval)
RETURNS interval
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN least(retry_for, '2 seconds');
COMMENT ON FUNCTION idgen_internal.step_retry_for IS 'how long one step tries to get its locks';

CREATE OR REPLACE FUNCTION idgen_internal.describe_finish(
    tables regclass[],
    objects idgen_internal.object[],
    kept_keys oid[])
RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT format('rebuild %s, which stays readable', o.label)
    FROM idgen_internal.postponed_views(objects) o;

    RETURN QUERY
    SELECT format('validate foreign key %I of table %s', k.conname, k.conrelid::regclass)
    FROM idgen_internal.keys_around(tables) k
    WHERE k.convalidated
      AND k.oid <> ALL (kept_keys);
END
$$;
COMMENT ON FUNCTION idgen_internal.describe_finish IS 'the steps after a swap, for a dry run';
