--
-- What a policy remembers, so that it retires only what really grew old under it
--
-- Partitions.  "known" holds the IDs that had a partition at the last look.  A partition that
-- has already expired when it is first seen is a stranger, and is never retired.  So is every
-- partition that was restored under another epoch or kind of ID, since its times are misread.
--
-- The key.  While it takes its values from a sequence, a row of any partition may be new.
-- "serial_until" is when a run first saw that this had ended, or infinity.
--
-- Sequences.  The application or a trigger may take keys from one, which no catalog shows.  But
-- that sequence's value then lies in a partition, and moves.  "sequence_values" holds such values
-- as they were at "sequence_moved_at", and their partitions count as new from then.
--
-- Referrers.  A restore adds foreign keys after triggers.  So if a table has lost its foreign
-- key to this one, retention waits a day for it.
--

CREATE OR REPLACE FUNCTION idgen_internal.observe_referrers(p idgen_internal.policy)
RETURNS idgen_internal.policy
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    longest_restore CONSTANT interval := interval '1 day';
    referrers CONSTANT text[] := idgen_internal.referrer_names(p.parent);
    has_lost_key boolean := false;
BEGIN
    IF NOT referrers @> p.referrers THEN
        has_lost_key := EXISTS (
            SELECT
            FROM unnest(p.referrers) name
            JOIN pg_class c ON c.relname = (parse_ident(name))[2] AND c.oid::regclass::text = name
            WHERE name <> ALL (referrers));
    END IF;

    IF NOT has_lost_key OR clock_timestamp() - p.referrer_lost_at > longest_restore THEN
        p.referrers := referrers;
        p.referrer_lost_at := NULL;
    ELSIF p.referrer_lost_at IS NULL THEN
        p.referrer_lost_at := clock_timestamp();
    END IF;
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.observe_referrers IS
    'a policy with the tables that refer to its own, or the time at which one stopped';

-- A sequence that belongs to an unrelated table feeds that table.  Restore scripts set those to
-- their highest ID, and there may be too many to lock.
CREATE OR REPLACE FUNCTION idgen_internal.possible_key_sequences(parent regclass)
RETURNS SETOF regclass
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    root CONSTANT regclass := pg_partition_root(parent);
BEGIN
    RETURN QUERY
    SELECT s.seqrelid::regclass
    FROM pg_sequence s
    JOIN pg_class c ON c.oid = s.seqrelid
    LEFT JOIN pg_depend owning
        ON (owning.classid, owning.objid, owning.refclassid) = (c.tableoid, c.oid, c.tableoid)
       AND owning.deptype IN ('a', 'i')  -- OWNED BY, identity
    WHERE s.seqmax >= idgen_internal.serial_key_limit()
      AND c.relnamespace <> 'idgen_internal'::regnamespace
      AND NOT starts_with(c.relname, 'idgen_')
      AND (c.relpersistence = 'p' OR c.relpersistence = 'u' AND NOT pg_is_in_recovery())
      AND (owning.refobjid IS NULL OR pg_partition_root(owning.refobjid) = root)
      AND has_sequence_privilege(s.seqrelid, 'SELECT, USAGE');
END
$$;
COMMENT ON FUNCTION idgen_internal.possible_key_sequences IS
    'the sequences that might give a partitioned table its keys, and that can be read';

CREATE OR REPLACE FUNCTION idgen_internal.observe_sequences(p idgen_internal.policy)
RETURNS idgen_internal.policy
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
SET lock_timeout = '2s'
AS $$
DECLARE
    current_values bigint[];
BEGIN
    IF p.retain IS NULL THEN
        RETURN p;
    END IF;

    current_values := ARRAY(
        SELECT value
        FROM idgen_internal.possible_key_sequences(p.parent) seq
        CROSS JOIN pg_sequence_last_value(seq) value
        WHERE value >= idgen_internal.serial_key_limit()
          AND p.known @> value
        ORDER BY value);

    IF NOT current_values <@ coalesce(p.sequence_values, '{}') THEN
        p.sequence_values := current_values;
        p.sequence_moved_at := clock_timestamp();
    END IF;
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.observe_sequences IS
    'a policy with the values of the sequences that count within its partitions, if one has moved';

CREATE OR REPLACE FUNCTION idgen_internal.observe(
    p idgen_internal.policy,
    trust_clock boolean DEFAULT false)
RETURNS idgen_internal.policy
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    cutoff_id CONSTANT bigint := idgen_internal.cutoff_id(p);
    epoch CONSTANT timestamptz := idgen_internal.time_of(0);
BEGIN
    IF p.known IS NULL THEN
        RETURN p;
    END IF;

    SELECT coalesce(range_agg(b.ids), '{}'),
           coalesce(range_agg(b.ids) FILTER (
               WHERE p.strangers && b.ids
                  OR upper(b.ids) <= cutoff_id AND NOT p.known @> b.ids
                  OR p.epoch <> epoch
                  OR p.id_bits <> @ID_BITS@), '{}')
    INTO p.known, p.strangers
    FROM idgen_internal.partition_bounds(p.parent) b;
    p.epoch := epoch;
    p.id_bits := @ID_BITS@;

    IF idgen_internal.sequence_remedy(p.parent) IS NOT NULL THEN
        p.serial_until := 'infinity';
    ELSIF p.serial_until = 'infinity' THEN
        p.serial_until := clock_timestamp();
    END IF;

    IF trust_clock THEN
        p.checked_at := clock_timestamp();
        p.uncounted := '{}';
    END IF;
    p := idgen_internal.observe_sequences(idgen_internal.count_time(p));
    RETURN idgen_internal.observe_referrers(p);
END
$$;
COMMENT ON FUNCTION idgen_internal.observe IS
    'a policy with its seal brought up to date, but not stored';

-- A first policy adopts the partitions that exist.  One that has lost its seal does not adopt
-- the expired partitions that stand apart, which may have been strangers.
CREATE OR REPLACE FUNCTION idgen_internal.first_seal(p idgen_internal.policy, is_first boolean)
RETURNS idgen_internal.policy
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    cutoff_id CONSTANT bigint := idgen_internal.cutoff_id(p);
BEGIN
    SELECT coalesce(range_agg(ids), '{}')
    INTO p.known
    FROM unnest(idgen_internal.partition_coverage(p.parent)) ids
    WHERE is_first OR (upper(ids) <= cutoff_id) IS NOT TRUE;

    p.strangers := '{}';
    p.checked_at := clock_timestamp();
    p.uncounted := multirange(tstzrange(NULL, p.checked_at));
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.first_seal IS 'a policy with the seal that it starts with';

CREATE OR REPLACE FUNCTION idgen_internal.remember_partition(parent regclass, ids int8range)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    p idgen_internal.policy := idgen_internal.policy_of(parent);
    gaps CONSTANT int8multirange := multirange(ids) - idgen_internal.partition_coverage(parent);
BEGIN
    p.known := p.known + gaps;
    p.strangers := p.strangers - gaps;
    PERFORM idgen_internal.write_seal(p);
END
$$;
COMMENT ON FUNCTION idgen_internal.remember_partition IS
    'notes a partition that the policy is about to make, which could expire before the next look';
