--
-- Which worker ID this database may use
--
-- Looking costs more than all the rest of an ID.  Calling these functions immutable makes
-- a session run them once, as it plans the caller.  That is right on a primary, whose
-- identity cannot change while a session lasts.
--

CREATE OR REPLACE FUNCTION idgen_internal.timeline()
RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN pg_catalog.left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8);
EXCEPTION
    WHEN insufficient_privilege OR undefined_function OR feature_not_supported
         OR object_not_in_prerequisite_state THEN
        RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.timeline IS
    'the timeline in hexadecimal, or null where a provider withholds it';

-- The planner inlines a stable function, and then folds it, which is cheaper than running it.
CREATE OR REPLACE FUNCTION idgen_internal.timeline_bits()
RETURNS bigint
LANGUAGE sql STABLE
RETURN (get_byte(decode(coalesce(idgen_internal.timeline(), '00000001'), 'hex'), 3) - 1) & 3;
COMMENT ON FUNCTION idgen_internal.timeline_bits IS 'the number of promotions, modulo 4';

CREATE OR REPLACE FUNCTION idgen_internal.database_identity()
RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cluster text;
BEGIN
    BEGIN
        cluster := (pg_control_system()).system_identifier;
    EXCEPTION
        WHEN insufficient_privilege OR undefined_function OR feature_not_supported
             OR object_not_in_prerequisite_state THEN
            cluster := NULL;
    END;
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'cluster', cluster,
        'database', (SELECT oid FROM pg_database WHERE datname = current_database()),
        'timeline', idgen_internal.timeline()));
END
$$;
COMMENT ON FUNCTION idgen_internal.database_identity() IS
    'what tells this database from a copy of it, as far as the provider shows it';

-- A restore sets idgen_reserved_worker_id alone.  A tool that sets every sequence sets last_id too.
CREATE OR REPLACE FUNCTION idgen_internal.reservation_error(settings jsonb)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF settings ? 'reserved_for' THEN
        IF idgen_internal.database_identity() @> (settings -> 'reserved_for') THEN
            RETURN NULL;
        END IF;
        RETURN format('Worker ID %s was reserved for another cluster, database or timeline, '
                      'of which this is a copy.', settings -> 'worker_id');
    END IF;
    RETURN (SELECT format('This database was restored from a dump of the holder of worker ID %s.',
                          r.last_value)
            FROM idgen_internal.idgen_reserved_worker_id AS r
            CROSS JOIN idgen_internal.last_id AS l
            WHERE r.last_value >= 0 AND l.last_value = 0 AND NOT r.is_called);
END
$$;
COMMENT ON FUNCTION idgen_internal.reservation_error(jsonb) IS
    'why this database must not use its worker ID, or null';

-- Outside a fleet, the timeline fills these low bits of the worker ID, so that it differs after a
-- promotion.
CREATE OR REPLACE FUNCTION idgen_internal.bank_bits(settings jsonb)
RETURNS int
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN settings ? 'reserved_for' THEN 0
    ELSE least(2, @MAX_SEQUENCE_BITS@ - (settings -> 'sequence_bits')::int)
END;
COMMENT ON FUNCTION idgen_internal.bank_bits IS
    'how many bits of the worker ID follow the timeline';

-- A database that has made an ID is no fresh restore, so most sessions skip that check.
CREATE OR REPLACE FUNCTION idgen_internal.worker_id(settings jsonb)
RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN (settings ? 'reserved_for' OR pg_sequence_last_value('idgen_internal.last_id') IS NULL)
     AND idgen_internal.reservation_error(settings) IS NOT NULL
    THEN NULL
    ELSE (settings -> 'worker_id')::bigint
         # (idgen_internal.timeline_bits() & ((1 << idgen_internal.bank_bits(settings)) - 1))
END;
COMMENT ON FUNCTION idgen_internal.worker_id IS
    'the worker ID of new IDs, or null in a copy of a fleet''s database';
