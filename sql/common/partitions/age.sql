--
-- How old a partition is
--
-- Maintenance counts only the time that it has seen pass, from the first policy on.  The time
-- between two runs counts for at most half of "retain", and for at most 26 hours.
--
-- A run cannot tell a jump of the clock from a pause in maintenance, and need not.  A jump ages
-- rows by no more than that limit, and a pause delays their removal by no more than its length.
-- The seal holds the time of the last run, and the stretches that were not counted.
--

CREATE OR REPLACE FUNCTION idgen_internal.longest_silence(p idgen_internal.policy)
RETURNS interval
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    longest_day CONSTANT interval := interval '26 hours';  -- for a daily job, where clocks go back

    -- A day of "retain" may have only 23 hours.  Longer units do not matter below that limit.
    hours_lost CONSTANT interval :=
        CASE WHEN extract(day FROM p.retain) > 0 THEN interval '1 hour' ELSE interval '0' END;
BEGIN
    RETURN least(longest_day, make_interval(secs => extract(epoch FROM p.retain - hours_lost) / 2));
END
$$;
COMMENT ON FUNCTION idgen_internal.longest_silence IS
    'the most that the time between two runs counts for';

-- Days and months are those of the policy's zone; the SET clause undoes the set_config.  The
-- time is rounded down, for a row is younger than the start of its millisecond.
CREATE OR REPLACE FUNCTION idgen_internal.cutoff_time(
    p idgen_internal.policy,
    uncounted tstzmultirange)
RETURNS timestamptz
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET timezone = 'UTC'
AS $$
DECLARE
    present CONSTANT timestamptz := clock_timestamp();
    cutoff timestamptz;
    stretch tstzrange;
BEGIN
    IF p.retain IS NULL THEN
        RETURN NULL;
    END IF;
    PERFORM set_config('timezone', p.time_zone, true);
    cutoff := least(present - p.retain, present);

    IF NOT isempty(uncounted) THEN
        PERFORM set_config('timezone', 'UTC', true);
        FOR stretch IN SELECT s FROM unnest(uncounted) s ORDER BY s DESC LOOP
            EXIT WHEN upper(stretch) <= cutoff;
            IF lower_inf(stretch) THEN
                RETURN timestamptz '-infinity';
            END IF;
            cutoff := cutoff - (upper(stretch) - lower(stretch));
        END LOOP;
    END IF;
    RETURN date_trunc('milliseconds', cutoff);
END
$$;
COMMENT ON FUNCTION idgen_internal.cutoff_time IS
    'the time that lies "retain" back, if these stretches do not count; null without retention';

CREATE OR REPLACE FUNCTION idgen_internal.cutoff_id(p idgen_internal.policy)
RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL UNSAFE
RETURN idgen_internal.first_id_at(idgen_internal.cutoff_time(p, '{}'));
COMMENT ON FUNCTION idgen_internal.cutoff_id IS
    'the ID below which rows have expired if the clock is right; null if none ever does';

CREATE OR REPLACE FUNCTION idgen_internal.count_time(p idgen_internal.policy)
RETURNS idgen_internal.policy
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    most_stretches CONSTANT int := 8;
    present CONSTANT timestamptz := clock_timestamp();
    longest CONSTANT interval := idgen_internal.longest_silence(p);
    passed tstzmultirange;
BEGIN
    IF present < p.checked_at THEN
        -- The clock was put back, which has undone that much of a jump.
        p.uncounted := p.uncounted - multirange(tstzrange(present, NULL));
    ELSIF present < p.checked_at + longest / 4 THEN
        -- Each change of the seal is DDL, so a small advance is not worth one.
        RETURN p;
    ELSIF present > p.checked_at + longest THEN
        p.uncounted := p.uncounted + multirange(tstzrange(p.checked_at + longest, present));
    END IF;
    p.checked_at := present;

    -- Stretches before the cutoff matter only if "retain" grows, so they may become one.
    IF (SELECT count(*) FROM unnest(p.uncounted)) > most_stretches THEN
        passed := multirange(tstzrange(NULL, idgen_internal.cutoff_time(p, p.uncounted)));
        p.uncounted := p.uncounted + multirange(range_merge(p.uncounted * passed));
    END IF;
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.count_time IS
    'a policy with the time since its last run counted';

-- A sequence that starts above the highest ID puts every new row into that ID's partition.  An
-- insert takes the default of the table that it names, which may be one above this one.
CREATE OR REPLACE FUNCTION idgen_internal.sequence_remedy(parent regclass)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    key record;
BEGIN
    SELECT a.attrelid::regclass AS rel, a.attname AS name, a.attidentity <> '' AS is_identity
    INTO key
    FROM pg_partitioned_table k
    JOIN pg_attribute own ON (own.attrelid, own.attnum) = (k.partrelid, k.partattrs[0])
    CROSS JOIN pg_partition_ancestors(parent) WITH ORDINALITY up (rel, height)
    JOIN pg_attribute a ON (a.attrelid, a.attname) = (up.rel, own.attname)
    JOIN pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    WHERE k.partrelid = parent
      AND a.attgenerated = ''
      AND (a.attidentity <> ''
           OR pg_get_expr(coalesce(d.adbin, t.typdefaultbin), 0) ~ '^[(]*nextval[(]')
    ORDER BY up.height DESC
    LIMIT 1;

    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    RETURN format('ALTER TABLE %s %sALTER COLUMN %I SET DEFAULT %s', key.rel,
                  CASE WHEN key.is_identity
                       THEN format('ALTER COLUMN %I DROP IDENTITY, ', key.name) END,
                  key.name, idgen_internal.next_function());
END
$$;
COMMENT ON FUNCTION idgen_internal.sequence_remedy IS
    'the statement that gives a key idgen_next() in the place of a sequence; null if it has none';
