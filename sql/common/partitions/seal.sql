--
-- What a policy remembers, so that it retires only what really grew old under it
--
-- This is kept in the seal, and so survives whatever the table does: a crash, a
-- failover, a dump.
--
-- Partitions.  "known" holds the IDs that had a partition at the last look.  A partition
-- that has already expired when it is first seen is a stranger, and is never retired.  So
-- is every partition that was restored under another epoch, since its times are misread.
--
-- The clock.  A run of maintenance and a row of the table each show that a moment really
-- came.  A silence of more than a day may be a jump, and then nothing is retired.  Once
-- the clock has run for the whole of "retain" since, every row from before has expired
-- whichever it was.  A row that was there before its time shows nothing: it is left from an
-- earlier jump, or has a key of another scheme.
--
-- Referrers.  A restore adds foreign keys after triggers.  So if a table has lost its
-- foreign key to this one, retention waits a day for it.
--

CREATE OR REPLACE FUNCTION idgen_internal.row_id(rel regclass, key_column name, min_or_max text, ids int8range) RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_internal.check_trusted(rel);
    RETURN idgen_internal.evaluate(format('SELECT %I(%I) FROM %s WHERE %s', min_or_max, key_column, rel,
                                          idgen_internal.range_condition(key_column, ids)));
END
$$;
COMMENT ON FUNCTION idgen_internal.row_id IS 'the lowest or highest ID that a table has in a range';

CREATE OR REPLACE FUNCTION idgen_internal.row_time(parent regclass, min_or_max text, after timestamptz, until timestamptz)
RETURNS timestamptz
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    from_id CONSTANT bigint := greatest(idgen_internal.first_id_at(after + interval '1 millisecond'), idgen_internal.serial_key_limit());
    to_id CONSTANT bigint := idgen_internal.first_id_at(until);
BEGIN
    IF from_id >= to_id OR NOT idgen_internal.can_read_as_owner(parent) THEN
        RETURN NULL;
    END IF;
    RETURN idgen_internal.time_of(idgen_internal.as_owner(parent, format(
        'idgen_internal.row_id(%L, %L, %L, %L)', parent::oid, idgen_internal.partition_key(parent), min_or_max, int8range(from_id, to_id)))::bigint);
END
$$;
COMMENT ON FUNCTION idgen_internal.row_time IS 'the time of the first or last row between two times; null if none can be seen';

-- A jump stays on record after "retain" has passed, since a longer one would make it matter again.
CREATE OR REPLACE FUNCTION idgen_internal.observe_clock(p idgen_internal.policy) RETURNS idgen_internal.policy
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    longest_silence CONSTANT interval := '26 hours';  -- a daily job, on the longest day
    present CONSTANT timestamptz := clock_timestamp();
    believed timestamptz := p.checked_at;
    next timestamptz;
BEGIN
    -- A clock that was put back has undone that much of the jump.
    IF present < p.jumped_to THEN
        SELECT p.jumped_from, present INTO p.jumped_from, p.jumped_to WHERE present - p.jumped_from > longest_silence;
    END IF;

    WHILE present - believed > longest_silence LOOP
        next := idgen_internal.row_time(p.parent, 'max', believed, least(believed + longest_silence, p.future_rows_from));
        IF next IS NULL THEN
            next := coalesce(idgen_internal.row_time(p.parent, 'min', believed, least(present, p.future_rows_from)), present);
            p.jumped_from := CASE WHEN idgen_internal.first_id_at(p.jumped_to) > idgen_internal.cutoff_id(p) THEN p.jumped_from ELSE believed END;
            p.jumped_to := next;
        END IF;
        believed := next;
    END LOOP;

    -- Each change of the seal is DDL, so a small advance is not worth one.  The hour passes over rows that are arriving.
    IF present - p.checked_at NOT BETWEEN '0' AND '6 hours' OR p.future_rows_from IS NULL THEN
        p.checked_at := present;
        p.future_rows_from := coalesce(idgen_internal.row_time(p.parent, 'min', present + interval '1 hour', 'infinity'),
                                       CASE WHEN idgen_internal.can_read_as_owner(p.parent) THEN 'infinity' ELSE present END);
    END IF;
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.observe_clock IS 'a policy with the stretch that the clock may have jumped over';

CREATE OR REPLACE FUNCTION idgen_internal.observe(p idgen_internal.policy, trust_clock boolean DEFAULT false)
RETURNS idgen_internal.policy
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutoff_id CONSTANT bigint := idgen_internal.cutoff_id(p);
    epoch CONSTANT timestamptz := idgen_internal.time_of(0);
    referrers text[];
BEGIN
    IF p.known IS NULL THEN
        RETURN p;
    END IF;

    SELECT coalesce(range_agg(ids), '{}'),
           coalesce(range_agg(ids) FILTER (WHERE p.strangers && ids OR upper(ids) <= cutoff_id AND NOT p.known @> ids OR p.epoch <> epoch), '{}'), epoch
    INTO p.known, p.strangers, p.epoch FROM idgen_internal.partition_bounds(p.parent);

    IF trust_clock THEN
        SELECT clock_timestamp(), NULL, NULL, NULL INTO p.checked_at, p.future_rows_from, p.jumped_from, p.jumped_to;
    END IF;
    p := idgen_internal.observe_clock(p);

    referrers := idgen_internal.referrer_names(p.parent);
    IF referrers @> p.referrers OR clock_timestamp() - p.referrer_lost_at > '1 day'
       OR NOT EXISTS (SELECT FROM unnest(p.referrers) name JOIN pg_class c ON c.relname = (parse_ident(name))[2]
                      WHERE c.oid::regclass::text = name AND name <> ALL (referrers)) THEN
        SELECT referrers, NULL INTO p.referrers, p.referrer_lost_at;
    ELSE
        p.referrer_lost_at := coalesce(p.referrer_lost_at, clock_timestamp());
    END IF;
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.observe IS 'a policy with its seal brought up to date, but not stored';

-- A first policy adopts the partitions that exist.  It believes the clock only up to their
-- newest row, since a row that was made after a jump goes to the default partition.  One that has
-- lost its seal does not adopt the expired partitions that stand apart, which may have been strangers.
CREATE OR REPLACE FUNCTION idgen_internal.first_seal(p idgen_internal.policy, is_first boolean) RETURNS idgen_internal.policy
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    present CONSTANT timestamptz := clock_timestamp();
    covered_until timestamptz;
BEGIN
    p.known := idgen_internal.partition_coverage(p.parent);
    p.strangers := '{}';
    covered_until := (SELECT least(max(idgen_internal.end_time(ids)), present) FROM unnest(p.known) ids
                      WHERE idgen_internal.start_time(ids) <= present);
    p.checked_at := coalesce(idgen_internal.row_time(p.parent, 'max', '-infinity', covered_until),
                             CASE WHEN NOT idgen_internal.can_read_as_owner(p.parent) THEN covered_until END, present);
    p.known := (SELECT coalesce(range_agg(ids), '{}') FROM unnest(p.known) ids WHERE is_first OR (upper(ids) <= idgen_internal.cutoff_id(p)) IS NOT TRUE);
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.first_seal IS 'a policy with the seal that it starts with';

CREATE OR REPLACE FUNCTION idgen_internal.remember_partition(parent regclass, ids int8range) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p idgen_internal.policy := idgen_internal.policy_of(parent);
BEGIN
    p.known := p.known + multirange(ids);
    p.strangers := p.strangers - multirange(ids);
    PERFORM idgen_internal.write_seal(p);
END
$$;
COMMENT ON FUNCTION idgen_internal.remember_partition IS 'notes a partition that the policy made, which could expire before the next look';
