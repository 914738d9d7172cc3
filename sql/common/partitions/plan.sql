--
-- Deciding which steps a table needs
--
-- A plan changes nothing.  Each step looks again once it has its turn.
--

-- The stranded rows can become a partition if all of them are expected, and lie in one gap.  It
-- reaches past "arriving" if new rows are going to the same gap.
CREATE OR REPLACE FUNCTION idgen_internal.plan_repair(p idgen_internal.policy, held int8multirange, expected int8range, arriving int8range)
RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stranded CONSTANT int8multirange := held * multirange(expected);
    gap CONSTANT int8range := (SELECT g FROM unnest('{(,)}' - idgen_internal.partition_coverage(p.parent)) g
                               WHERE g && stranded ORDER BY g DESC LIMIT 1);
    odd CONSTANT int8multirange := held - coalesce(multirange(gap * expected), '{}');
    s idgen_internal.step := idgen_internal.new_step('repair', p.parent, idgen_internal.partition_default(p.parent));
    kept idgen_internal.step;
    other regclass;
BEGIN
    IF NOT isempty(odd) THEN
        RETURN idgen_internal.keep(s, 'it holds ' || (SELECT string_agg(idgen_internal.describe_keys(ids, expected), '; and ') FROM unnest(odd) ids),
                                   idgen_internal.set_aside_statement(p.parent, odd));
    ELSIF isempty(held) THEN
        RETURN NULL;
    ELSIF (SELECT relkind <> 'r' FROM pg_class WHERE oid = s.partition) THEN
        RETURN idgen_internal.keep(s, 'it holds stranded rows, and is a partitioned or a foreign table', idgen_internal.set_aside_statement(p.parent, held));
    END IF;
    kept := idgen_internal.keep_for_dependents(s);
    IF kept.kind IS NOT NULL THEN
        RETURN kept;
    END IF;
    other := (SELECT c.oid FROM idgen_internal.foreign_keys_to(p.parent) k JOIN pg_class c ON c.oid = k.conrelid, pg_class t
              WHERE t.oid = p.parent AND NOT pg_has_role(c.relowner, t.relowner, 'USAGE') LIMIT 1);
    IF other IS NOT NULL THEN
        RETURN idgen_internal.keep(s, format('it holds stranded rows, and table %s, which belongs to another role, may refer to them', other),
                                   format('ALTER TABLE %s OWNER TO %s', other, (SELECT relowner::regrole FROM pg_class WHERE oid = p.parent)), '42501');
    END IF;

    SELECT first.label, gap * range_merge(first.ids, last.ids) INTO s.label, s.ids
    FROM idgen_internal.period_at(p, idgen_internal.time_of(lower(held))) first,
         idgen_internal.period_at(p, idgen_internal.time_of(greatest(upper(held) - 1, CASE WHEN gap && arriving THEN upper(arriving) END))) last;
    RETURN s;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_repair IS 'the step that gives the rows of the default partition one of their own, or the reason why not';

CREATE OR REPLACE FUNCTION idgen_internal.plan_partitions(p idgen_internal.policy) RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    present CONSTANT timestamptz := clock_timestamp();
    present_id CONSTANT bigint := idgen_internal.first_id_at(date_trunc('milliseconds', present));
    covered CONSTANT int8multirange := idgen_internal.partition_coverage(p.parent);
    bytes CONSTANT bigint := idgen_internal.default_bytes(p.parent);
    is_large CONSTANT boolean := idgen_internal.needs_fence(bytes);
    oldest_id CONSTANT bigint := least(present_id, greatest(idgen_internal.first_id_at(present - least(1000 * p.step, '100 years')),
                                                            idgen_internal.cutoff_id(p), idgen_internal.serial_key_limit()));
    first_id CONSTANT bigint := lower(covered - int8multirange(int8range(NULL, idgen_internal.serial_key_limit())));
    wanted int8range;
    arriving int8range;
    expected int8range;
    held int8multirange := '{}';
    repair idgen_internal.step;
    creates idgen_internal.step[];
    fence int8multirange;
BEGIN
    IF present_id < 0 OR present_id = 9223372036854775807 THEN
        RAISE SQLSTATE 'ID003' USING MESSAGE = 'cannot create partitions: the clock is outside the range of IDs';
    END IF;

    -- Go back to the oldest partition, but not into what has expired, nor to the end of one for serial keys.
    wanted := int8range(least(present_id, greatest(oldest_id, coalesce(first_id, present_id))),
                        greatest(idgen_internal.first_id_at(present + p.ahead), present_id + 1));
    IF bytes = 0 AND covered @> wanted THEN
        RETURN;
    ELSIF bytes > 0 THEN
        -- The IDs that may be made before these steps are done, on a disk that scans 10 MB a second.  If a run
        -- dies and leaves its fence, the next one should come before the fence begins to refuse new rows.
        arriving := int8range(idgen_internal.first_id_at(present - interval '1 minute'),
                              idgen_internal.first_id_at(present + (60 + bytes / 1e7) * interval '1 second'
                                                         + CASE WHEN is_large THEN least(p.ahead / 2, '1 day') ELSE '0' END));
        expected := int8range(greatest(coalesce(idgen_internal.cutoff_id(p), least(oldest_id, first_id)), idgen_internal.serial_key_limit()),
                              (SELECT upper(ids) FROM idgen_internal.period_at(p, present + p.ahead + interval '1 minute')));
        held := idgen_internal.as_owner(p.parent, format('idgen_internal.ids_in_default(%L, %L)', p.parent, ARRAY(
            SELECT unnest(multirange(expected) - covered) UNION ALL SELECT unnest('{(,)}' - covered - multirange(expected)))));
        repair := idgen_internal.plan_repair(p, held, expected, arriving);
        IF is_large AND NOT (covered + multirange(repair.ids)) @> int8range(present_id, upper(arriving)) THEN
            repair := NULL;  -- its fence would refuse new rows
        END IF;
    END IF;

    -- The present comes first, then the future, then the past.  A repair comes last, with a partition
    -- beyond it, lest the old default partition become the newest, and so the model for all later ones.
    wanted := int8range(lower(wanted), greatest(upper(wanted), upper(repair.ids) + 1));
    creates := ARRAY(
        SELECT idgen_internal.new_step('create', p.parent, NULL, ids, (SELECT idgen_internal.partition_schema(p)), label)
        FROM idgen_internal.missing_periods(p, wanted, covered + coalesce(multirange(repair.ids), '{}'))
        WHERE NOT ids && held AND NOT (is_large AND ids && arriving)
        ORDER BY NOT ids @> present_id, upper(ids) <= present_id IS TRUE, abs(lower(ids)::numeric - present_id));
    IF is_large THEN
        fence := coalesce(multirange(repair.ids), '{(,)}' - (SELECT range_agg(ids) FROM unnest(creates)));
    END IF;

    RETURN QUERY
    SELECT kind, parent, partition, ids, schema, label, fence, note, remedy, error_code
    FROM unnest(CASE WHEN fence IS NOT NULL THEN ARRAY[idgen_internal.new_step('set fence', p.parent), idgen_internal.new_step('validate fence', p.parent)] END
                || creates || repair) s (kind, parent, partition, ids, schema, label, no_fence, note, remedy, error_code)
    WHERE kind IS NOT NULL;
    IF fence IS NOT NULL THEN
        RETURN NEXT idgen_internal.new_step('drop fence', p.parent);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_partitions IS 'the steps that create the missing partitions, and repair the default one';

-- What an interrupted run, or an interrupted DETACH PARTITION CONCURRENTLY, has left
CREATE OR REPLACE FUNCTION idgen_internal.plan_leftovers(parent regclass) RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF EXISTS (SELECT FROM idgen_internal.fences(parent)) THEN
        RETURN NEXT idgen_internal.new_step('drop fence', parent);
    END IF;
    IF EXISTS (SELECT FROM pg_inherits WHERE inhparent = parent AND inhdetachpending) THEN
        RETURN QUERY SELECT s.* FROM idgen_internal.partition_bounds(parent) b, idgen_internal.new_step('finish detach', parent, b.partition, b.ids) s
                     WHERE b.is_detaching;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_leftovers IS 'the steps that must come before new partitions';

CREATE OR REPLACE FUNCTION idgen_internal.plan_validation(parent regclass) RETURNS SETOF idgen_internal.step
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT idgen_internal.new_step(kind, parent, rel)
    FROM idgen_internal.marked_keys(parent) k, idgen_internal.read_mark(k), LATERAL (VALUES ('validate', conrelid), ('join keys', root)) s (kind, rel)
    WHERE rel IS NOT NULL GROUP BY kind, rel ORDER BY kind = 'join keys', rel
$$;
COMMENT ON FUNCTION idgen_internal.plan_validation IS 'the steps that finish the foreign keys that were added again';

CREATE OR REPLACE FUNCTION idgen_internal.plan_retention(p idgen_internal.policy, trust_clock boolean) RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutoff_id CONSTANT bigint := idgen_internal.cutoff_id(p);
    observed CONSTANT idgen_internal.policy := idgen_internal.observe(p, trust_clock);
    s idgen_internal.step;
BEGIN
    IF observed IS DISTINCT FROM p THEN
        RETURN NEXT idgen_internal.new_step('seal', p.parent);
    END IF;
    FOR s IN SELECT * FROM idgen_internal.expired_partitions(observed, cutoff_id) WHERE cutoff_id IS NOT NULL LOOP
        IF s.kind <> 'keep' AND EXISTS (SELECT FROM idgen_internal.foreign_keys_to(s.partition)) THEN
            s := coalesce(idgen_internal.outcome(s, idgen_internal.as_owner(p.parent, format('idgen_internal.unless_referred_to(%L)', s))), s);
        END IF;
        RETURN NEXT s;
    END LOOP;
    IF NOT p.is_confirmed AND p.retain IS NOT NULL AND NOT FOUND THEN
        RETURN NEXT idgen_internal.new_step('keep', p.parent, remedy => idgen_internal.policy_statement(p),
                                            note => 'every partition will be kept, because the table''s owner has not confirmed its policy');
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_retention IS 'the steps that retire partitions, and the reasons to keep others';

-- Autovacuum never analyzes a partitioned table.  ANALYZE would read a foreign partition whole.
CREATE OR REPLACE FUNCTION idgen_internal.plan_care(p idgen_internal.policy) RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    parent CONSTANT pg_class := (SELECT c FROM pg_class c WHERE oid = p.parent);
    tree CONSTANT oid[] := ARRAY(SELECT rel FROM idgen_internal.partition_tree(p.parent) rel WHERE rel <> p.parent);
    schema CONSTANT oid := to_regnamespace(quote_ident(p.partition_schema));
    own regclass[];
    others regclass[];
    elsewhere oid[];
    has_rows boolean;
BEGIN
    SELECT array_agg(oid) FILTER (WHERE relowner = parent.relowner), array_agg(oid) FILTER (WHERE relowner = parent.relowner AND relnamespace <> schema),
           array_agg(oid) FILTER (WHERE relowner <> parent.relowner), bool_or(pg_stat_get_live_tuples(oid) > 0) AND NOT bool_or(relkind = 'f')
    INTO own, elsewhere, others, has_rows FROM pg_class WHERE oid = ANY (tree);

    RETURN QUERY SELECT s.* FROM (SELECT DISTINCT rel FROM idgen_internal.partition_closing_statements(own, p.parent)) o, idgen_internal.new_step('close', p.parent, rel) s;
    IF others IS NOT NULL THEN  -- ALTER TABLE ... OWNER TO leaves the partitions out
        RETURN QUERY SELECT s.* FROM unnest(others) o, idgen_internal.keep(
            idgen_internal.new_step('close', p.parent, o), 'it has another owner than its table', format('ALTER TABLE %s OWNER TO %s', o, parent.relowner::regrole),
            (SELECT min('42501') FROM idgen_internal.partition_closing_statements(ARRAY[o], p.parent))) s;
    END IF;
    IF elsewhere IS NOT NULL THEN
        RETURN QUERY SELECT s.* FROM unnest(elsewhere) rel, idgen_internal.new_step('set schema', p.parent, rel, schema => schema) s;
    END IF;
    IF has_rows AND (parent.reltuples <= 0 OR (clock_timestamp() - pg_stat_get_last_analyze_time(p.parent) BETWEEN '0' AND '1 day') IS NOT TRUE) THEN
        RETURN NEXT idgen_internal.new_step('analyze', p.parent);
    END IF;

    -- A subscription to the single partitions knows nothing of new ones.
    IF EXISTS (SELECT FROM pg_subscription_rel) THEN
        RETURN QUERY
        SELECT s.*
        FROM (SELECT srsubid, min(lower(ids)) FROM pg_subscription_rel JOIN idgen_internal.partition_bounds(p.parent) ON partition = srrelid GROUP BY 1) r (id, first_id)
             JOIN pg_subscription u ON u.oid = r.id, idgen_internal.partition_bounds(p.parent) b,
             idgen_internal.new_step('keep', p.parent, b.partition, b.ids, error_code => '55000', remedy => format('ALTER SUBSCRIPTION %I REFRESH PUBLICATION', subname),
                 note => format('partition %s gets no rows from subscription %I, whose publication lacks publish_via_partition_root', b.partition, subname)) s
        WHERE lower(b.ids) > first_id AND lower(b.ids) < idgen_internal.first_id_at(clock_timestamp() + least(p.step, p.ahead))
          AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubid = r.id AND srrelid IN (b.partition, p.parent));
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.plan_care IS 'the steps that close, place and analyze the partitions that remain';

CREATE OR REPLACE FUNCTION idgen_internal.plan(parent regclass, phase text, trust_clock boolean) RETURNS idgen_internal.step[]
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    p idgen_internal.policy;
    detail text;
    hint text;
BEGIN
    IF phase = 'repair' AND idgen_internal.default_bytes(parent) = 0 OR phase = 'create' AND idgen_internal.needs_fence(idgen_internal.default_bytes(parent)) THEN
        RETURN '{}';
    END IF;
    p := idgen_internal.policy_of(parent);
    IF p.parent IS NULL THEN
        RETURN '{}';  -- removed during the run
    ELSIF p.known IS NULL THEN
        PERFORM idgen_internal.partition_key(parent), idgen_internal.check_policy(p.step, p.ahead, NULL, p.time_zone);
    END IF;
    CASE phase
        WHEN 'tidy' THEN RETURN ARRAY(SELECT idgen_internal.plan_leftovers(parent));
        WHEN 'create' THEN RETURN ARRAY(SELECT s FROM idgen_internal.plan_partitions(p) s WHERE kind <> 'keep');
        WHEN 'repair' THEN RETURN ARRAY(SELECT idgen_internal.plan_partitions(p));
        WHEN 'validate' THEN RETURN ARRAY(SELECT idgen_internal.plan_validation(parent));
        WHEN 'retire' THEN RETURN ARRAY(SELECT idgen_internal.plan_retention(p, trust_clock));
        WHEN 'care' THEN RETURN ARRAY(SELECT idgen_internal.plan_care(p));
    END CASE;
EXCEPTION WHEN OTHERS OR assert_failure OR query_canceled THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RETURN ARRAY[idgen_internal.failure(idgen_internal.new_step(phase, parent), SQLSTATE, SQLERRM, detail, hint)];
END
$$;
COMMENT ON FUNCTION idgen_internal.plan IS 'the steps of one phase for one table; the owner''s code may raise any error, which must not stop other tables';
