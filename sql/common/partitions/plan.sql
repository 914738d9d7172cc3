--
-- Deciding which steps a table needs
--
-- A plan changes nothing.  Each step looks again once it has its turn.
--

-- Partitions are wanted back to the oldest one, but not into what has expired, nor back to the
-- end of one for serial keys.
CREATE OR REPLACE FUNCTION idgen_internal.id_window(
    p idgen_internal.policy,
    covered int8multirange,
    present timestamptz)
RETURNS int8range
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET timezone = 'UTC'
AS $$
DECLARE
    present_id CONSTANT bigint := idgen_internal.first_id_at(date_trunc('milliseconds', present));
    oldest_id CONSTANT bigint :=
        greatest(idgen_internal.earliest_id(p, present), idgen_internal.cutoff_id(p),
                 coalesce(idgen_internal.first_covered_id(covered), present_id));
BEGIN
    IF present_id < 0 OR present_id = idgen_internal.highest_id() THEN
        RAISE SQLSTATE 'ID003' USING
            MESSAGE = 'cannot create partitions: the clock is outside the range of IDs';
    END IF;
    RETURN int8range(least(oldest_id, present_id),
                     greatest(idgen_internal.first_id_at(present + p.ahead), present_id + 1));
END
$$;
COMMENT ON FUNCTION idgen_internal.id_window IS 'the IDs that should have a partition';

CREATE OR REPLACE FUNCTION idgen_internal.earliest_id(p idgen_internal.policy, present timestamptz)
RETURNS bigint
LANGUAGE sql STABLE PARALLEL SAFE
RETURN idgen_internal.first_id_at(
    present - least(idgen_internal.max_steps() * (p).step, '100 years'));
COMMENT ON FUNCTION idgen_internal.earliest_id IS 'how far back one run creates partitions';

CREATE OR REPLACE FUNCTION idgen_internal.first_covered_id(covered int8multirange)
RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN lower(covered * multirange(int8range(idgen_internal.serial_key_limit(), NULL)));
COMMENT ON FUNCTION idgen_internal.first_covered_id IS
    'the lowest of these values that is no serial key';

-- A row that expired during an outage is expected, since that time did not count.  A key that
-- was too old for the first policy is not.
CREATE OR REPLACE FUNCTION idgen_internal.expected_ids(
    p idgen_internal.policy,
    covered int8multirange,
    present timestamptz)
RETURNS int8range
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET timezone = 'UTC'
AS $$
DECLARE
    longest_lead CONSTANT interval := interval '1 minute';  -- of an ID over the clock
    outages tstzmultirange;
    from_id bigint;
    to_id bigint;
BEGIN
    IF p.retain IS NULL THEN
        from_id := least(idgen_internal.earliest_id(p, present),
                         idgen_internal.first_covered_id(covered));
    ELSE
        SELECT range_agg(stretch)
        INTO outages
        FROM unnest((idgen_internal.count_time(p)).uncounted) stretch
        WHERE NOT lower_inf(stretch);
        from_id := idgen_internal.first_id_at(idgen_internal.cutoff_time(p, outages));
    END IF;

    SELECT upper(period.ids)
    INTO to_id
    FROM idgen_internal.period_at(p, present + p.ahead + longest_lead) period;

    from_id := greatest(from_id, idgen_internal.serial_key_limit());
    RETURN int8range(least(from_id, to_id), to_id);
END
$$;
COMMENT ON FUNCTION idgen_internal.expected_ids IS
    'the keys of stranded rows that are taken for IDs of this table';

CREATE OR REPLACE FUNCTION idgen_internal.arriving_ids(
    p idgen_internal.policy,
    bytes bigint,
    present timestamptz)
RETURNS int8range
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET timezone = 'UTC'
AS $$
DECLARE
    margin CONSTANT interval := interval '1 minute';
    bytes_scanned_per_second CONSTANT float8 := pg_size_bytes('10 MB');
    duration interval := margin + make_interval(secs => bytes / bytes_scanned_per_second);
BEGIN
    -- A fence on shards refuses rows.  If a run leaves one behind, the next should come in time.
    IF idgen_internal.needs_fence(bytes) AND idgen_internal.is_citus_relation(p.parent) THEN
        duration := duration + least(p.ahead / 2, '1 day');
    END IF;
    RETURN int8range(idgen_internal.first_id_at(present - margin),
                     idgen_internal.first_id_at(present + duration));
END
$$;
COMMENT ON FUNCTION idgen_internal.arriving_ids IS
    'the IDs that may be made while a run works beside a default partition of this size';

-- The new partition runs from the period of the first row to that of the last, and past the
-- arriving IDs if they are going to the default partition too.
CREATE OR REPLACE FUNCTION idgen_internal.plan_repair(
    p idgen_internal.policy,
    held int8multirange,
    expected int8range,
    arriving int8range)
RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    odd CONSTANT int8multirange := held - multirange(expected);
    gaps CONSTANT int8multirange := '{(,)}' - idgen_internal.partition_coverage(p.parent);
    s idgen_internal.step :=
        idgen_internal.new_step('repair', p.parent, idgen_internal.partition_default(p.parent));
    description text;
    span int8range;
    last_id bigint := upper(held) - 1;
BEGIN
    IF isempty(held) THEN
        RETURN NULL;
    ELSIF NOT isempty(odd) THEN
        SELECT string_agg(idgen_internal.describe_keys(ids, expected), '; and ')
        INTO description
        FROM unnest(odd) ids;
        RETURN idgen_internal.keep(
            s, 'it holds ' || description,
            '-- Give those rows IDs of the present, or move them to another table.');
    END IF;

    SELECT range_merge(range_agg(gap)) INTO span FROM unnest(gaps) gap WHERE gap && held;
    IF span && arriving THEN
        last_id := greatest(last_id, upper(arriving));
    END IF;

    SELECT first.label, range_merge(gaps * multirange(span * range_merge(first.ids, last.ids)))
    INTO s.label, s.ids
    FROM idgen_internal.period_at(p, idgen_internal.time_of(lower(held))) first
    CROSS JOIN idgen_internal.period_at(p, idgen_internal.time_of(last_id)) last;

    RETURN coalesce(idgen_internal.repair_obstacle(s), s);
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_repair IS
    'the step that gives the rows of the default partition one of their own, or the reason why not';

-- The partitions between the gaps of a repair are attached again, so they need fences too.
CREATE OR REPLACE FUNCTION idgen_internal.with_fences(
    parent regclass,
    steps idgen_internal.step[],
    fence int8multirange,
    repaired int8range)
RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    fences idgen_internal.step[];
    bytes bigint;
    s idgen_internal.step;
BEGIN
    SELECT array_agg(idgen_internal.new_step('set fence', parent, b.partition,
                                             fence => multirange(b.ids))),
           sum(idgen_internal.tree_bytes(b.partition))
    INTO fences, bytes
    FROM idgen_internal.partition_bounds(parent) b
    WHERE b.ids && repaired;
    IF NOT idgen_internal.needs_fence(bytes) THEN
        fences := NULL;
    END IF;

    IF fence IS NOT NULL THEN
        fences := fences || idgen_internal.new_step(
            'set fence', parent, idgen_internal.partition_default(parent), fence => fence);
    END IF;
    IF fences IS NOT NULL THEN
        RETURN QUERY SELECT * FROM unnest(fences);
        RETURN NEXT idgen_internal.new_step('validate fence', parent);
    END IF;

    FOREACH s IN ARRAY steps LOOP
        s.fence := fence;
        RETURN NEXT s;
    END LOOP;

    IF fences IS NOT NULL THEN
        RETURN NEXT idgen_internal.new_step('drop fence', parent);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.with_fences IS
    'some steps, between those that set and drop the fences that they need';

CREATE OR REPLACE FUNCTION idgen_internal.plan_partitions(p idgen_internal.policy, bytes bigint)
RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    present CONSTANT timestamptz := clock_timestamp();
    present_id CONSTANT bigint := idgen_internal.first_id_at(date_trunc('milliseconds', present));
    covered CONSTANT int8multirange := idgen_internal.partition_coverage(p.parent);
    is_large CONSTANT boolean := idgen_internal.needs_fence(bytes);
    wanted int8range := idgen_internal.id_window(p, covered, present);
    arriving int8range;
    expected int8range;
    held int8multirange := '{}'::int8multirange;
    repair idgen_internal.step;
    repaired int8range;
    schema oid;
    steps idgen_internal.step[];
    fence int8multirange;
BEGIN
    IF bytes = 0 AND covered @> wanted THEN
        RETURN;
    ELSIF bytes > 0 THEN
        arriving := idgen_internal.arriving_ids(p, bytes, present);
        expected := idgen_internal.expected_ids(p, covered, present);
        held := idgen_internal.as_owner(p.parent, format(
            'idgen_internal.ids_in_default(%L, %L)', p.parent,
            ARRAY[multirange(expected) - covered, '{(,)}' - multirange(expected) - covered]
        ))::int8multirange;
        repair := idgen_internal.plan_repair(p, held, expected, arriving);
    END IF;

    IF repair.kind = 'repair' THEN
        repaired := repair.ids;
        IF is_large AND NOT covered + multirange(repaired) @> int8range(present_id, upper(arriving))
        THEN
            -- New rows would breach its fence.  Once they are there, a repair will cover them.
            repair := NULL;
            repaired := NULL;
        END IF;
    END IF;

    -- The present comes first, then the future, then the past.  A repair comes last, with a
    -- partition beyond it, lest the old default one become the newest, and so the model.
    wanted := int8range(lower(wanted), greatest(upper(wanted), upper(repaired) + 1));
    schema := idgen_internal.partition_schema(p);
    steps := ARRAY(
        SELECT idgen_internal.new_step('create', p.parent, NULL, m.ids, schema, m.label)
        FROM idgen_internal.missing_periods(
            p, wanted, covered + coalesce(multirange(repaired), '{}')) m
        WHERE NOT m.ids && held
          AND NOT (is_large AND m.ids && arriving)
        ORDER BY NOT m.ids @> present_id,
                 upper(m.ids) <= present_id IS TRUE,
                 abs(lower(m.ids)::numeric - present_id));

    IF is_large AND repaired IS NOT NULL THEN
        fence := multirange(repaired) - covered;
    ELSIF is_large THEN
        fence := '{(,)}' - (SELECT range_agg(s.ids) FROM unnest(steps) s);
    END IF;
    IF repair.kind IS NOT NULL THEN
        steps := steps || repair;
    END IF;
    RETURN QUERY SELECT * FROM idgen_internal.with_fences(p.parent, steps, fence, repaired);
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_partitions IS
    'the steps that create the missing partitions, and repair a default one of this size';

CREATE OR REPLACE FUNCTION idgen_internal.plan_leftovers(parent regclass)
RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    b record;
BEGIN
    IF EXISTS (SELECT FROM idgen_internal.fences(parent)) THEN
        RETURN NEXT idgen_internal.new_step('drop fence', parent);
    END IF;
    IF EXISTS (SELECT FROM pg_inherits i WHERE i.inhparent = parent AND i.inhdetachpending) THEN
        FOR b IN SELECT * FROM idgen_internal.partition_bounds(parent) x WHERE x.is_detaching LOOP
            RETURN NEXT idgen_internal.new_step('finish detach', parent, b.partition, b.ids);
        END LOOP;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_leftovers IS
    'the steps that clear up after an interrupted run or DETACH PARTITION CONCURRENTLY';

CREATE OR REPLACE FUNCTION idgen_internal.plan_validation(parent regclass)
RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    holders oid[];
    roots oid[];
    rel oid;
BEGIN
    SELECT array_agg(DISTINCT k.conrelid),
           array_agg(DISTINCT m.root::oid) FILTER (WHERE m.root IS NOT NULL)
    INTO holders, roots
    FROM idgen_internal.marked_keys(parent) k
    CROSS JOIN idgen_internal.read_mark(k) m;

    FOREACH rel IN ARRAY coalesce(holders, '{}') LOOP
        RETURN NEXT idgen_internal.new_step('validate', parent, rel);
    END LOOP;
    FOREACH rel IN ARRAY coalesce(roots, '{}') LOOP
        RETURN NEXT idgen_internal.new_step('join keys', parent, rel);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_validation IS
    'the steps that finish the foreign keys that were added again';

CREATE OR REPLACE FUNCTION idgen_internal.plan_retention(
    p idgen_internal.policy,
    trust_clock boolean)
RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    observed CONSTANT idgen_internal.policy := idgen_internal.observe(p, trust_clock);
    s idgen_internal.step;
    result text;
BEGIN
    IF observed IS DISTINCT FROM p THEN
        RETURN NEXT idgen_internal.new_step('seal', p.parent);
    END IF;
    FOR s IN SELECT * FROM idgen_internal.expired_partitions(observed) LOOP
        IF s.kind <> 'keep' AND EXISTS (SELECT FROM idgen_internal.consumed_above(s.partition)) THEN
            result := idgen_internal.as_owner(
                p.parent, format('idgen_internal.unless_unread(%L)', s));
            s := coalesce(idgen_internal.outcome(s, result), s);
        END IF;
        IF s.kind <> 'keep' AND EXISTS (SELECT FROM idgen_internal.foreign_keys_to(s.partition))
        THEN
            result := idgen_internal.as_owner(
                p.parent, format('idgen_internal.unless_referred_to(%L)', s));
            s := coalesce(idgen_internal.outcome(s, result), s);
        END IF;
        RETURN NEXT s;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_retention IS
    'the steps that retire partitions, and the reasons to keep others';

CREATE OR REPLACE FUNCTION idgen_internal.plan_care(p idgen_internal.policy)
RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    tree CONSTANT oid[] := array_remove(
        ARRAY(SELECT idgen_internal.partition_tree(p.parent)::oid), p.parent);
    schema CONSTANT oid := to_regnamespace(quote_ident(p.partition_schema));
    owner oid;
    is_analyzed boolean;
    own regclass[];
    others regclass[];
    elsewhere regclass[];
    has_rows boolean;
    rel regclass;
    error_code text;
BEGIN
    SELECT c.relowner,
           c.reltuples > 0 AND clock_timestamp() - pg_stat_get_last_analyze_time(c.oid)
                               BETWEEN '0' AND '1 day'
    INTO owner, is_analyzed
    FROM pg_class c
    WHERE c.oid = p.parent;

    -- ANALYZE would read a foreign partition whole.
    SELECT array_agg(c.oid) FILTER (WHERE c.relowner = owner),
           array_agg(c.oid) FILTER (WHERE c.relowner <> owner),
           array_agg(c.oid) FILTER (WHERE c.relowner = owner AND c.relnamespace <> schema),
           bool_or(pg_stat_get_live_tuples(c.oid) > 0) AND NOT bool_or(c.relkind = 'f')
    INTO own, others, elsewhere, has_rows
    FROM pg_class c
    WHERE c.oid = ANY (tree);

    FOR rel IN SELECT DISTINCT s.rel
               FROM idgen_internal.partition_closing_statements(own, p.parent) s
    LOOP
        RETURN NEXT idgen_internal.new_step('close', p.parent, rel);
    END LOOP;

    -- ALTER TABLE ... OWNER TO leaves the partitions out.
    FOREACH rel IN ARRAY coalesce(others, '{}') LOOP
        error_code := NULL;
        IF EXISTS (SELECT FROM idgen_internal.partition_closing_statements(ARRAY[rel], p.parent))
        THEN
            error_code := idgen_internal.sqlstate_of('insufficient_privilege');
        END IF;
        RETURN NEXT idgen_internal.keep(
            idgen_internal.new_step('close', p.parent, rel), 'it has another owner than its table',
            format('ALTER TABLE %s OWNER TO %s', rel, owner::regrole), error_code);
    END LOOP;

    FOREACH rel IN ARRAY coalesce(elsewhere, '{}') LOOP
        RETURN NEXT idgen_internal.new_step('set schema', p.parent, rel, schema => schema);
    END LOOP;

    -- Autovacuum never analyzes a partitioned table.
    IF has_rows AND is_analyzed IS NOT TRUE THEN
        RETURN NEXT idgen_internal.new_step('analyze', p.parent);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_care IS
    'the steps that close, place and analyze the partitions that remain';

-- Without a seal, the trigger may be anybody's work.
CREATE OR REPLACE FUNCTION idgen_internal.checked_policy(parent regclass)
RETURNS idgen_internal.policy
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    p CONSTANT idgen_internal.policy := idgen_internal.policy_of(parent);
BEGIN
    IF p.parent IS NOT NULL AND p.known IS NULL THEN
        PERFORM idgen_internal.partition_key(parent);
        PERFORM idgen_internal.check_policy(p.step, p.ahead, NULL, p.time_zone);
    END IF;
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.checked_policy IS
    'the policy of a table or null; an error if it cannot be followed';

-- The owner's code may raise any error, which must not stop the work on other tables.
CREATE OR REPLACE FUNCTION idgen_internal.plan(
    parent regclass,
    phase idgen_internal.maintenance_phase,
    trust_clock boolean)
RETURNS idgen_internal.step[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    no_steps CONSTANT idgen_internal.step[] := ARRAY[]::idgen_internal.step[];
    p idgen_internal.policy;
    bytes bigint;
    detail text;
    hint text;
BEGIN
    IF phase = 'tidy' THEN
        RETURN ARRAY(SELECT idgen_internal.plan_leftovers(parent));
    ELSIF phase = 'validate' THEN
        RETURN ARRAY(SELECT idgen_internal.plan_validation(parent));
    ELSIF phase IN ('create', 'repair') THEN
        -- Partitions that need a fence are slow work, and wait for the phase of repairs.
        bytes := idgen_internal.default_bytes(parent);
        IF phase = 'create' AND idgen_internal.needs_fence(bytes) OR phase = 'repair' AND bytes = 0
        THEN
            RETURN no_steps;
        END IF;
    END IF;

    p := idgen_internal.checked_policy(parent);
    IF p.parent IS NULL THEN
        RETURN no_steps;  -- removed during the run
    ELSIF phase = 'create' THEN
        RETURN ARRAY(
            SELECT s FROM idgen_internal.plan_partitions(p, bytes) s WHERE s.kind = 'create');
    ELSIF phase = 'repair' THEN
        RETURN ARRAY(SELECT idgen_internal.plan_partitions(p, bytes));
    ELSIF phase = 'retire' THEN
        RETURN ARRAY(SELECT idgen_internal.plan_retention(p, trust_clock));
    END IF;
    RETURN ARRAY(SELECT idgen_internal.plan_care(p))
        || ARRAY(SELECT idgen_internal.stream_reports(parent))
        || ARRAY(SELECT idgen_internal.subscription_reports(p));
EXCEPTION WHEN OTHERS OR assert_failure OR query_canceled THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RETURN ARRAY[idgen_internal.failure(
        idgen_internal.new_step(phase::text, parent), SQLSTATE, SQLERRM, detail, hint)];
END
$$;
COMMENT ON FUNCTION idgen_internal.plan IS 'the steps of one phase for one table';
