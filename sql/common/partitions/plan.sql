--
-- Deciding what maintenance has to do
--
-- Each function returns a row for each partition: an action to show, and the call of
-- a step.  Rows with the same call are done together.
--

CREATE OR REPLACE FUNCTION idgen_internal.missing_periods(wanted int8range, covered int8multirange, step interval, time_zone text)
RETURNS TABLE (label text, ids int8range)
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT p.label, part
    FROM idgen_internal.partition_periods(step, idgen_internal.start_time(wanted), idgen_internal.end_time(wanted), time_zone) p,
         unnest(int8multirange(p.ids) - covered) part
    WHERE part && wanted
$$;
COMMENT ON FUNCTION idgen_internal.missing_periods IS 'the periods that touch a range, less the parts that have a partition';

CREATE OR REPLACE FUNCTION idgen_internal.periods_in_default(parent regclass, step interval, time_zone text, to_id bigint)
RETURNS int8range[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    max_periods CONSTANT int := 1000;
    source CONSTANT regclass := idgen_internal.partition_default(parent);
    key_column CONSTANT name := idgen_internal.partition_key(parent);
    covered CONSTANT int8multirange := idgen_internal.partition_coverage(parent);
    periods int8range[] := '{}';
    id bigint;
BEGIN
    PERFORM idgen_internal.check_trusted(source);
    WHILE to_id > idgen_internal.serial_key_limit() AND cardinality(periods) < max_periods LOOP
        EXECUTE format('SELECT max(%I) FROM %s WHERE %s', key_column, source,
                       idgen_internal.range_condition(key_column, int8range(idgen_internal.serial_key_limit(), to_id))) INTO id;
        EXIT WHEN id IS NULL;
        periods := periods || (SELECT ids FROM idgen_internal.missing_periods(int8range(id, id + 1), covered, step, time_zone));
        to_id := lower(periods[cardinality(periods)]);
    END LOOP;
    RETURN array_remove(periods, NULL);
END
$$;
COMMENT ON FUNCTION idgen_internal.periods_in_default IS 'the periods that have rows in the default partition, serial keys aside';

-- The declaration of a policy is one transaction, and leaves the past and all moves to maintenance.
CREATE OR REPLACE FUNCTION idgen_internal.plan_creation(parent regclass, step interval, ahead interval, retain interval, time_zone text,
                                                        is_declaration boolean)
RETURNS TABLE (action text, partition text, ids int8range, call text, locks_parent boolean)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET lock_timeout = '2s' AS $$
#variable_conflict use_column
DECLARE
    max_steps_back CONSTANT int := 1000;
    present CONSTANT timestamptz := clock_timestamp();
    present_id CONSTANT bigint := idgen_internal.first_id_at(present - interval '999 microseconds');
    default_partition CONSTANT regclass := idgen_internal.partition_default(parent);
    covered CONSTANT int8multirange := idgen_internal.partition_coverage(parent);
    from_id bigint;
    to_id bigint;
    gaps int8multirange;
    default_bytes bigint := 0;  -- null if unknown
    occupied int8range[] := '{}';
    in_use int8range := 'empty';
BEGIN
    IF present_id < 0 OR present_id = 9223372036854775807 THEN
        RAISE SQLSTATE 'ID003' USING MESSAGE = 'cannot create partitions: the clock is outside the range of IDs';
    END IF;

    -- Go back to the oldest partition, but not into what has expired.
    from_id := (SELECT min(CASE WHEN lower(r) >= idgen_internal.serial_key_limit() THEN lower(r) ELSE upper(r) END)
                FROM unnest(covered) r WHERE upper(r) > idgen_internal.serial_key_limit());
    from_id := least(present_id, greatest(coalesce(from_id, present_id), idgen_internal.first_id_at(greatest(
        idgen_internal.policy_cutoff(present, retain, time_zone), present - least(max_steps_back * step, '100 years')))));
    to_id := greatest(idgen_internal.first_id_at(present + ahead), present_id + 1);
    gaps := int8multirange(int8range(from_id, to_id)) - covered;

    IF (SELECT relkind <> 'f' FROM pg_class WHERE oid = default_partition) THEN
        default_bytes := (SELECT pg_relation_size(oid) FROM pg_class
                          WHERE oid = default_partition AND relkind = 'r' AND NOT idgen_internal.is_citus_relation(oid));
        IF default_bytes IS DISTINCT FROM 0 THEN
            -- The last period may end after to_id, and all of it must be clear.
            occupied := idgen_internal.as_owner(parent, format('idgen_internal.periods_in_default(%L, %L, %L, %L)',
                parent::oid, step, time_zone, idgen_internal.first_id_at(present + ahead + step)));
        END IF;
        in_use := int8range(idgen_internal.first_id_at(present - interval '1 minute'),
                            idgen_internal.first_id_at(present + interval '1 minute'));
    END IF;
    IF isempty(gaps) AND occupied = '{}' THEN
        RETURN;
    END IF;

    -- The present comes first, then the future, then the past.  One partition at a time
    -- holds its locks for the shortest time, but would scan a large default each time.
    RETURN QUERY
    WITH missing AS (
        SELECT DISTINCT m.label, m.ids, m.ids = ANY (occupied) AS has_rows, m.ids = ANY (occupied) OR m.ids && in_use AS is_busy
        FROM (SELECT unnest(gaps) UNION SELECT r FROM unnest(occupied) r WHERE lower(r) < to_id) w (wanted),
             idgen_internal.missing_periods(wanted, covered, step, time_zone) m
        WHERE NOT (is_declaration AND (m.ids = ANY (occupied) OR m.ids << int8range(present_id, NULL)))
    ), numbered AS (
        SELECT *, row_number() OVER (ORDER BY upper(ids) <= present_id IS TRUE, abs(lower(ids)::numeric - present_id)) AS n,
               row_number() OVER (PARTITION BY label ORDER BY ids) > 1 AS shares_label
        FROM missing
    )
    SELECT CASE WHEN has_rows THEN 'move rows' ELSE 'create' END,
           idgen_internal.partition_qualified_name(parent, idgen_internal.partition_free_label(parent, label)), ids,
           CASE WHEN is_busy THEN format('idgen_internal.step_move(%L, %L, %L)', parent::oid, label, ids)
                ELSE format('idgen_internal.step_create(%L, %L, %L)', parent::oid, array_agg(label) OVER batch, array_agg(ids) OVER batch)
           END,
           is_busy
    FROM numbered
    WINDOW batch AS (PARTITION BY CASE WHEN is_busy OR shares_label THEN -n
                                       WHEN is_declaration THEN 0
                                       WHEN default_bytes < 1024 * 1024 THEN -n
                                       ELSE n / 101 END)
    ORDER BY NOT ids @> present_id, n;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_creation IS 'the partitions to create, with or without rows from the default partition';

-- A detach that was interrupted is finished here, unless retention will see to it.
CREATE OR REPLACE FUNCTION idgen_internal.plan_detaches(parent regclass, cutoff timestamptz)
RETURNS TABLE (action text, partition text, ids int8range, call text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_inherits WHERE inhparent = parent AND inhdetachpending) THEN
        RETURN QUERY
        SELECT 'finish detach', b.partition::text, b.ids, format('idgen_internal.step_finish_detach(%L, %L)', parent::oid, b.partition::oid)
        FROM idgen_internal.partition_bounds(parent) b
        WHERE b.is_detaching AND (NOT b.is_foreign AND lower(b.ids) >= idgen_internal.serial_key_limit()
                                  AND upper(b.ids) <= idgen_internal.first_id_at(cutoff)) IS NOT TRUE;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_detaches IS 'the partitions that are left half detached';

-- A partition from MINVALUE is the home of serial keys, even while it is empty.
-- The rows of a foreign table are not ours to expire.
CREATE OR REPLACE FUNCTION idgen_internal.plan_retirement(parent regclass, cutoff timestamptz, clock_jump tstzrange, detach boolean)
RETURNS TABLE (action text, partition text, ids int8range, call text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    -- Rounded down, for a row is younger than the start of its millisecond.
    cutoff_id CONSTANT bigint := idgen_internal.first_id_at(date_trunc('milliseconds', cutoff));
    b record;
BEGIN
    FOR b IN SELECT * FROM idgen_internal.partition_bounds(parent) p
             WHERE upper(p.ids) <= cutoff_id AND NOT lower_inf(p.ids) AND NOT p.is_foreign ORDER BY p.ids
    LOOP
        IF lower(b.ids) < idgen_internal.serial_key_limit() THEN
            CONTINUE WHEN idgen_internal.as_owner(
                parent, format('idgen_internal.holds_serial_keys(%L, %L, %L)', parent::oid, b.partition::oid, b.ids))::boolean;
        END IF;
        partition := b.partition;
        ids := b.ids;
        IF NOT isempty(clock_jump) THEN
            action := 'keep';
            call := format('idgen_internal.step_report_clock(%L, %L)', parent::oid,
                           extract(epoch FROM upper(clock_jump) - lower(clock_jump)));
        ELSE
            action := CASE WHEN detach THEN 'detach' ELSE 'drop' END;
            call := format('idgen_internal.step_retire(%L, %L, %L)', parent::oid, b.partition::oid, cutoff_id);
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_retirement IS 'the partitions that have expired';

-- A move leaves foreign keys to be validated.  It can also leave a wrong estimate of the
-- default partition's rows, which never falls below zero: if the move is counted before the
-- inserts that it moved, idgen_partitioning would show those rows to monitoring for good.
CREATE OR REPLACE FUNCTION idgen_internal.plan_cleanup(parent regclass)
RETURNS TABLE (action text, partition text, ids int8range, call text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT regclass := idgen_internal.partition_default(parent);
BEGIN
    RETURN QUERY
    SELECT 'validate', NULL, NULL::int8range, format('idgen_internal.step_validate(%L)', oid)
    FROM pg_constraint
    WHERE oid IN (SELECT tgconstraint FROM pg_trigger WHERE tgrelid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_ancestors(parent))))
      AND confrelid IN (SELECT relid FROM pg_partition_ancestors(parent)) AND conparentid = 0 AND NOT convalidated
      AND starts_with(obj_description(oid, 'pg_constraint'), idgen_internal.move_validation_mark());

    IF pg_stat_get_live_tuples(source) > 0 THEN
        RETURN QUERY SELECT 'analyze', source::text, NULL::int8range, format('idgen_internal.step_analyze_if_empty(%L)', source::oid);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_cleanup IS 'what is left to do after rows were moved';

CREATE OR REPLACE FUNCTION idgen_internal.plan_phase(parent regclass, phase text, trust_clock boolean, dry_run boolean)
RETURNS TABLE (action text, partition text, ids int8range, call text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET IntervalStyle = postgres AS $$
DECLARE
    policy record;
    cutoff timestamptz;
    clock record;
BEGIN
    IF phase = 'cleanup' THEN
        RETURN QUERY SELECT * FROM idgen_internal.plan_cleanup(parent);
        RETURN;
    ELSIF phase = 'move' AND idgen_internal.partition_default(parent) IS NULL THEN
        RETURN;
    END IF;

    policy := idgen_internal.policy_of(parent);
    IF policy.step IS NULL THEN
        RETURN;  -- removed during the run
    END IF;
    PERFORM idgen_internal.partition_key(parent);
    cutoff := idgen_internal.policy_cutoff(clock_timestamp(), policy.retain, policy.time_zone);

    IF phase = 'detach' THEN
        RETURN QUERY SELECT * FROM idgen_internal.plan_detaches(parent, cutoff);
    ELSIF phase IN ('create', 'move') THEN
        RETURN QUERY SELECT p.action, p.partition, p.ids, p.call
                     FROM idgen_internal.plan_creation(parent, policy.step, policy.ahead, policy.retain, policy.time_zone, false) p
                     WHERE (p.action = 'move rows') = (phase = 'move');
    ELSE
        IF trust_clock THEN
            SELECT clock_timestamp() AS checked_at, NULL::timestamptz AS jumped_from, NULL::timestamptz AS jumped_to INTO clock;
        ELSE
            clock := idgen_internal.clock_check(parent, cutoff);
        END IF;
        IF NOT dry_run THEN
            PERFORM idgen_internal.clock_record(parent, clock.checked_at, clock.jumped_from, clock.jumped_to);
        END IF;
        RETURN QUERY SELECT * FROM idgen_internal.plan_retirement(
            parent, cutoff, CASE WHEN clock.jumped_to IS NULL THEN 'empty' ELSE tstzrange(clock.jumped_from, clock.jumped_to, '[]') END,
            policy.detach);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_phase IS 'the work of one phase for one table: detach, create, move, retire or cleanup';
