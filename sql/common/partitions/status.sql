--
-- The view idgen_partitioning
--

CREATE OR REPLACE FUNCTION idgen_internal.partition_headroom(parent regclass) RETURNS interval
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((SELECT least(idgen_internal.end_time(ids), idgen_internal.end_of_ids()) - now()
                     FROM unnest(idgen_internal.partition_coverage(parent)) ids
                     WHERE ids @> idgen_internal.first_id_at(date_trunc('milliseconds', now()))), '0')
$$;
COMMENT ON FUNCTION idgen_internal.partition_headroom IS 'the time until a new ID has no partition but the default one';

-- To count is to run the owner's code, so a role with other rights gets an estimate.
CREATE OR REPLACE FUNCTION idgen_internal.rows_in_default(parent regclass) RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = off SET lock_timeout = '100ms' AS $$
DECLARE
    source CONSTANT regclass := idgen_internal.partition_default(parent);
    result bigint;
BEGIN
    IF source IS NOT NULL THEN
        PERFORM idgen_internal.check_trusted(source);
        EXECUTE format('SELECT count(*) FROM %s', source) INTO result;
    END IF;
    RETURN result;
EXCEPTION WHEN insufficient_privilege OR lock_not_available THEN
    RETURN (SELECT sum(pg_stat_get_live_tuples(rel)) FROM idgen_internal.partition_tree(source) rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.rows_in_default IS 'the number of rows in the default partition; null without one';

CREATE OR REPLACE FUNCTION idgen_internal.partitioning_status(parent regclass,
    OUT step interval, OUT ahead interval, OUT retain interval, OUT time_zone text, OUT detach boolean,
    OUT headroom interval, OUT default_rows bigint, OUT last_run timestamptz, OUT last_error text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT * INTO step, ahead, retain, time_zone, detach FROM idgen_internal.policy_of(parent);
    SELECT r.last_run, r.last_error INTO last_run, last_error FROM idgen_internal.run_of(parent) r;
    headroom := idgen_internal.partition_headroom(parent);
    default_rows := idgen_internal.rows_in_default(parent);
EXCEPTION WHEN OTHERS THEN
    last_error := SQLERRM;  -- one table must not hide the others
END
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_status IS 'one row of the view idgen_partitioning';

CREATE OR REPLACE VIEW @extschema@.idgen_partitioning AS
SELECT t.parent, s.*
FROM idgen_internal.policy_triggers t, idgen_internal.partitioning_status(t.parent) s
WHERE (pg_catalog.pg_has_role(t.owner, 'USAGE'::text) OR pg_catalog.pg_has_role('pg_monitor'::name, 'USAGE'::text))
  AND NOT idgen_internal.is_citus_copy(t.parent);
COMMENT ON VIEW @extschema@.idgen_partitioning IS 'each partitioning policy, and how well its table is kept';
