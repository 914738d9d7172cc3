--
-- Partitioning a table while it is in use
--
-- No row is copied: a new parent takes the table's place, with the table as its first partition.
-- A check constraint, validated beforehand, spares ATTACH PARTITION from reading the rows.
--

-- This is not truly immutable.  It is declared so, that ATTACH PARTITION may simplify the check with it.
CREATE OR REPLACE FUNCTION idgen_internal.is_attaching() RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN current_setting('idgen_internal.attaching', true) IS NOT DISTINCT FROM 'on';
END
$$;
COMMENT ON FUNCTION idgen_internal.is_attaching IS 'whether this transaction is making a table the first partition';

-- IDs may lead the clock.
CREATE OR REPLACE FUNCTION idgen_internal.lapse_time(bound bigint) RETURNS timestamptz
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN idgen_internal.time_of(bound) - interval '1 minute';
COMMENT ON FUNCTION idgen_internal.lapse_time IS 'when the check on a first partition stops refusing IDs';

CREATE OR REPLACE FUNCTION idgen_internal.first_partition_check(rel regclass, OUT bound bigint, OUT is_valid boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(substring(pg_get_constraintdef(oid) FROM '< ''([0-9]{1,19})''::bigint[)] OR')::bigint, 0), convalidated
    FROM pg_constraint WHERE (conrelid, conname) = (rel, 'idgen_first_partition')
$$;
COMMENT ON FUNCTION idgen_internal.first_partition_check IS 'the upper bound that a table is being checked for, if any';

-- The check lapses by itself, so that a job that is killed or late never makes an insert fail.
CREATE OR REPLACE FUNCTION idgen_internal.set_first_partition_check(j idgen_internal.job, bound bigint) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_internal.as_owner(j.rel, format('idgen_internal.with_locks(%L, %L, %L, %L, %L)', ARRAY[j.rel], '{}', format('idgen_internal.execute_all(%L)', ARRAY[
        format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS idgen_first_partition', j.rel::regclass),
        CASE WHEN bound IS NOT NULL THEN format(
            'ALTER TABLE %s ADD CONSTRAINT idgen_first_partition CHECK (%I < %L::bigint OR NOT idgen_internal.is_attaching() AND clock_timestamp() >= %L) NOT VALID',
            j.rel::regclass, j.key_column, bound, idgen_internal.lapse_time(bound)) END]), j.lock_wait, j.retry_for));
END
$$;
COMMENT ON FUNCTION idgen_internal.set_first_partition_check IS 'gives a table the check for an upper bound, or with null drops it';

-- The parent passes its triggers and checks down again.  Policies, rules and publications are the parent's alone.
CREATE OR REPLACE FUNCTION idgen_internal.demotion_statements(rel regclass, new_name text) RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('DROP TRIGGER %I ON %s', tgname, new_name) FROM pg_trigger WHERE tgrelid = rel AND NOT tgisinternal
    UNION ALL
    SELECT format('DROP POLICY %I ON %s', polname, new_name) FROM pg_policy WHERE polrelid = rel
    UNION ALL
    SELECT format('DROP RULE %I ON %s', rulename, new_name) FROM pg_rewrite WHERE ev_class = rel
    UNION ALL
    SELECT format('ALTER PUBLICATION %I DROP TABLE %s', pubname, new_name) FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = rel
    UNION ALL
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', new_name, conname) FROM pg_constraint WHERE (conrelid, contype, convalidated) = (rel, 'c', false)
    UNION ALL
    SELECT format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', new_name, attname) FROM pg_attribute WHERE attrelid = rel AND attidentity <> '' AND NOT attisdropped
    UNION ALL
    SELECT format('ALTER STATISTICS %s.%I RENAME TO %I', stxnamespace::regnamespace, stxname, idgen_internal.partition_name(stxname, 'old_' || oid))
    FROM pg_statistic_ext WHERE stxrelid = rel
$$;
COMMENT ON FUNCTION idgen_internal.demotion_statements IS 'the statements that take from a table what its new parent gets';

CREATE OR REPLACE FUNCTION idgen_internal.attach_first_partition(p idgen_internal.policy, rel regclass, bound bigint) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_internal.prepare_parent(p);
    PERFORM set_config('idgen_internal.attaching', 'on', true);
    EXECUTE format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (MINVALUE) TO (%L)', p.parent::regclass, rel, bound);
    EXECUTE format('ALTER TABLE %s DROP CONSTRAINT idgen_first_partition', rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.attach_first_partition IS 'gives a new parent its policy and its first partition; runs as the owner';

-- The table keeps its foreign keys to others, which the parent adopts without reading a row.
CREATE OR REPLACE FUNCTION idgen_internal.swap_in_parent(p idgen_internal.policy, key_column name, bound bigint) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rel CONSTANT regclass := p.parent;
    c CONSTANT pg_class := (SELECT c FROM pg_class c WHERE oid = rel);
    interim_name CONSTANT text := format('%s.idgen_parent_%s', c.relnamespace::regnamespace, c.oid);
    old_name CONSTANT text := idgen_internal.free_name(rel, c.relnamespace, 'old');
    kept CONSTANT oid[] := ARRAY(SELECT oid FROM idgen_internal.keys_around(ARRAY[rel]) WHERE confrelid <> rel);
BEGIN
    PERFORM idgen_internal.refuse(format('cannot partition table %s', rel), array_agg(blocker), array_agg(hint))
    FROM (SELECT * FROM idgen_internal.partitioning_blockers(rel, key_column)
          UNION ALL SELECT * FROM idgen_internal.replacement_blockers(rel)) b;
    IF clock_timestamp() >= idgen_internal.lapse_time(bound) OR idgen_internal.highest_key(rel, key_column) >= bound THEN
        PERFORM idgen_internal.execute_as_owner(rel, format('ALTER TABLE %s DROP CONSTRAINT idgen_first_partition', rel));
        RETURN;
    END IF;
    PERFORM idgen_internal.execute_as_owner(rel, idgen_internal.table_statement(rel, interim_name, format('RANGE (%I)', key_column)));
    p.parent := interim_name::regclass;

    PERFORM idgen_internal.execute_phases(idgen_internal.swap_statements(ARRAY[rel], '{}', kept) || ARRAY(
        SELECT (phase, owner, c.relnamespace, sql)::idgen_internal.statement FROM (
            SELECT 20::numeric, NULL::oid, format('ALTER TABLE %s RENAME TO %I; ALTER TABLE %s RENAME TO %I', rel, (parse_ident(old_name))[2], interim_name, c.relname)
            UNION ALL
            SELECT 40, NULL, idgen_internal.demotion_statements(rel, old_name)
            UNION ALL
            SELECT 21, c.relowner, format('ALTER INDEX %s RENAME TO %I; %s', oid::regclass, (parse_ident(idgen_internal.free_name(oid, relnamespace, 'old')))[2],
                                          idgen_internal.index_statement(i, rel::text, relname))
            FROM pg_index i JOIN pg_class ON oid = indexrelid WHERE indrelid = rel
            UNION ALL
            SELECT 42, NULL, format('SELECT idgen_internal.create_key(%L, %L, %L, %L)', rel, conname, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint'))
            FROM idgen_internal.keys_around(ARRAY[rel]) WHERE oid = ANY (kept)
            UNION ALL
            SELECT 43, c.relowner, format('SELECT idgen_internal.attach_first_partition(%L, %L, %L)', p, c.oid, bound)
            UNION ALL
            SELECT 53, c.relowner, format('SELECT idgen_internal.finish_parent(%L, %L)', p.parent, c.oid)
        ) s (phase, owner, sql)));
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_in_parent IS 'puts a partitioned table in the place of a plain one, unless its check has lapsed; needs the locks';

CREATE OR REPLACE FUNCTION idgen_internal.partitioning_step(j idgen_internal.job, p idgen_internal.policy) RETURNS idgen_internal.job
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rel CONSTANT regclass := j.rel;
    name CONSTANT text := rel;
    k record;
BEGIN
    PERFORM idgen_internal.take_turn(ARRAY[rel], j.retry_for);
    IF to_regclass(name) IS DISTINCT FROM rel THEN
        RAISE undefined_table USING MESSAGE = 'the table was dropped or replaced meanwhile';
    END IF;
    SELECT * INTO k FROM idgen_internal.first_partition_check(rel);
    p.parent := rel;

    IF EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = rel) THEN
        j.report := idgen_internal.finish_key(ARRAY(SELECT idgen_internal.partition_tree(rel)), j.lock_wait, j.retry_for);
        IF j.report IS NULL AND j.waited_at IS NULL THEN
            j.report := format('created %s partitions', (SELECT count(*) FROM idgen_internal.set_partitioning(
                rel, p.step, p.ahead, p.retain, p.time_zone, p.detach, to_regnamespace(quote_ident(p.partition_schema)))));
            j.waited_at := 'policy';
        ELSIF j.report IS NULL THEN
            PERFORM idgen_internal.as_owner(rel, format('idgen_internal.run_step(%L, %L, %L, false)', idgen_internal.new_step('analyze', rel), j.lock_wait, j.retry_for));
        END IF;
    ELSIF (clock_timestamp() < idgen_internal.lapse_time(k.bound)
           AND k.bound = (SELECT lower(ids) FROM idgen_internal.period_at(p, greatest(idgen_internal.time_of(k.bound), now())))) IS NOT TRUE THEN
        PERFORM idgen_internal.set_first_partition_check(j, idgen_internal.first_bound(p, j.started_at));
        j.report := format('checking the keys of table %s', rel);
    ELSIF NOT k.is_valid THEN
        BEGIN
            PERFORM idgen_internal.execute_as_owner(rel, format('ALTER TABLE %s VALIDATE CONSTRAINT idgen_first_partition', rel));
        EXCEPTION WHEN check_violation THEN
            PERFORM idgen_internal.set_first_partition_check(j, NULL);
            j.failure := format('cannot partition table %s, because column %I holds IDs of the future', rel, j.key_column);
        END;
    ELSE
        PERFORM idgen_internal.with_locks(idgen_internal.swap_locks(ARRAY[rel]), '{}',
                                          format('idgen_internal.swap_in_parent(%L, %L, %L)', p, j.key_column, k.bound), j.lock_wait, j.retry_for);
        j.rel := name::regclass;
        IF j.rel <> rel THEN
            j.report := format('table %s is partitioned, and its rows until %s are in partition %s', name, idgen_internal.time_of(k.bound), rel)
                        || coalesce('; maintenance will keep that partition, and say how to remove it from ' || (idgen_internal.time_of(k.bound) + p.retain) || ' on', '');
        END IF;
    END IF;
    RETURN j;
END
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_step IS 'takes the next step in partitioning a table';

-- The text is the same whatever the session's settings, by the time that a step reads it.
CREATE OR REPLACE FUNCTION idgen_internal.partitioning_step_call(p idgen_internal.policy) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET IntervalStyle = postgres AS $$
    SELECT format('idgen_internal.partitioning_step($1, %L)', p)
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_step_call IS 'the step of the job that gives a table this policy';

CREATE OR REPLACE PROCEDURE @extschema@.idgen_partition_table(parent regclass, step interval, ahead interval DEFAULT NULL, retain interval DEFAULT NULL,
    time_zone text DEFAULT 'UTC', detach boolean DEFAULT NULL, partition_schema regnamespace DEFAULT NULL, key_column name DEFAULT NULL,
    dry_run boolean DEFAULT false, lock_wait interval DEFAULT '100 ms', retry_for interval DEFAULT '1 hour')
LANGUAGE plpgsql AS $$
DECLARE
    p idgen_internal.policy;
BEGIN
    IF parent IS NULL OR step IS NULL OR time_zone IS NULL OR dry_run IS NULL OR lock_wait IS NULL OR retry_for IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'the arguments parent, step, time_zone, dry_run, lock_wait and retry_for of idgen_partition_table must not be null';
    END IF;
    PERFORM idgen_internal.check_lock_waits(lock_wait, retry_for);
    IF NOT dry_run THEN
        CALL idgen_internal.this_call_needs_autocommit();
    END IF;
    SELECT parent, step, ahead, retain, time_zone, detach, (SELECT nspname FROM pg_catalog.pg_namespace WHERE oid OPERATOR(pg_catalog.=) partition_schema)
    INTO p.parent, p.step, p.ahead, p.retain, p.time_zone, p.detach, p.partition_schema;
    key_column := idgen_internal.check_partitioning(p, key_column, dry_run);
    IF NOT dry_run THEN
        CALL idgen_internal.run_job(parent, key_column, idgen_internal.partitioning_step_call(p), lock_wait, retry_for);
    END IF;
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_partition_table(regclass, interval, interval, interval, text, boolean, regnamespace, name, boolean, interval, interval) IS
    'partitions a table by its IDs while it is in use, and sets its policy; commits step by step';
