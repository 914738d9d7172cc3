--
-- Creating partitions
--

-- PostgreSQL passes none of these on to a partition.  The parent's own setting
-- comes first.  It can hold no storage options, so the newest partition is the
-- model for those, and for whatever the parent leaves at the default.
CREATE OR REPLACE FUNCTION idgen_internal.partition_settings(parent regclass, model regclass, child regclass)
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT format('SET (%s%I = %L)', prefix, option_name, option_value)
    FROM pg_class m LEFT JOIN pg_class toast ON toast.oid = m.reltoastrelid,
         LATERAL (VALUES ('', m.reloptions), ('toast.', toast.reloptions)) o (prefix, options),
         pg_options_to_table(options)
    WHERE m.oid = model;

    -- No target is -1 before PostgreSQL 17, and null from then on.  Newer minor
    -- releases keep a column's version among its options, which must not be copied.
    RETURN QUERY
    SELECT format('ALTER COLUMN %I %s', p.attname, action)
    FROM pg_attribute p LEFT JOIN pg_attribute m ON (m.attrelid, m.attname) = (model, p.attname), LATERAL (
        SELECT 'SET STATISTICS ' || coalesce(nullif(p.attstattarget, -1), nullif(m.attstattarget, -1))
        UNION ALL
        SELECT format('SET (%I = %L)', option_name, option_value) FROM pg_options_to_table(m.attoptions)
        WHERE option_name IN ('n_distinct', 'n_distinct_inherited')
    ) a (action)
    WHERE p.attrelid = parent AND p.attnum > 0 AND NOT p.attisdropped AND action IS NOT NULL;

    -- The child's index is the one that has the same parent index as the source's.
    RETURN QUERY
    SELECT 'REPLICA IDENTITY ' || identity
    FROM pg_class source, LATERAL (
        SELECT CASE source.relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' END
        UNION ALL
        SELECT 'USING INDEX ' || quote_ident(c.relname)
        FROM pg_index s
             JOIN pg_inherits h ON h.inhparent IN (SELECT relid FROM pg_partition_ancestors(s.indexrelid))
             JOIN pg_index i ON (i.indexrelid, i.indrelid) = (h.inhrelid, child)
             JOIN pg_class c ON c.oid = i.indexrelid
        WHERE s.indrelid = source.oid AND s.indisreplident
    ) r (identity)
    WHERE source.oid IN (parent, model) AND source.relreplident <> 'd' AND source.relkind <> 'f' AND identity IS NOT NULL
    ORDER BY source.oid <> parent LIMIT 1;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_settings IS 'the ALTER TABLE actions that make a new partition like the others';

CREATE OR REPLACE FUNCTION idgen_internal.partition_newest(parent regclass) RETURNS regclass
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((SELECT partition FROM idgen_internal.partition_bounds(parent) WHERE NOT is_foreign
                     ORDER BY ids DESC LIMIT 1),
                    idgen_internal.partition_default(parent))
$$;
COMMENT ON FUNCTION idgen_internal.partition_newest IS 'the partition with the highest IDs, or else the default one';

-- CREATE TABLE ... PARTITION OF would lock the parent against reads and writes.
--
-- ATTACH PARTITION checks each foreign key with a query, and planning that would run the code
-- of the referenced table's owner.  If the role may not read the new table, PostgreSQL checks
-- row by row instead, and there are none.  For the same reason row security can hide nothing.
CREATE OR REPLACE FUNCTION idgen_internal.partition_add(parent regclass, model regclass, label text, ids int8range)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
DECLARE
    child CONSTANT text := idgen_internal.partition_qualified_name(parent, label);
    refers_to_other_role CONSTANT boolean := EXISTS (
        SELECT FROM idgen_internal.referenced_tables(parent) t JOIN pg_class c ON c.oid = t
        WHERE NOT pg_has_role(c.relowner, current_user, 'USAGE'));
    storage text;
    owner regrole;
    settings text;
BEGIN
    SELECT concat(' USING ' || quote_ident(a.amname), ' TABLESPACE ' || quote_ident(t.spcname)), c.relowner
    INTO storage, owner
    FROM pg_class c LEFT JOIN pg_am a ON a.oid = c.relam LEFT JOIN pg_tablespace t ON t.oid = c.reltablespace
    WHERE c.oid = parent;

    EXECUTE format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED'
                   ' INCLUDING STORAGE INCLUDING COMPRESSION)%s', child, parent, storage);
    EXECUTE format('ALTER TABLE %s OWNER TO %s', child, owner);
    IF refers_to_other_role THEN
        EXECUTE format('REVOKE SELECT ON %s FROM %s', child, owner);
    END IF;
    EXECUTE format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%L) TO (%s)',
                   parent, child, lower(ids), coalesce(quote_literal(upper(ids)), 'MAXVALUE'));
    IF refers_to_other_role THEN
        EXECUTE format('GRANT SELECT ON %s TO %s', child, owner);
    END IF;

    settings := (SELECT string_agg(action, ', ') FROM idgen_internal.partition_settings(parent, model, child::regclass) action);
    IF settings IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', child, settings);
    END IF;
    PERFORM idgen_internal.close_table(child::regclass, parent);
    RETURN child::regclass;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_add IS 'creates and attaches one partition';

-- Each ATTACH PARTITION scans the default partition, unless a constraint proves that
-- it has no row of the new range.  One constraint for all ranges takes one scan.
CREATE OR REPLACE FUNCTION idgen_internal.partition_exclude_from_default(parent regclass, wanted int8range[]) RETURNS boolean
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    default_partition CONSTANT regclass := idgen_internal.partition_default(parent);
    key_column CONSTANT name := idgen_internal.partition_key(parent);
    all_wanted CONSTANT int8multirange := int8multirange(VARIADIC wanted);
    stray_id bigint;
BEGIN
    IF default_partition IS NULL THEN
        RETURN false;
    ELSIF cardinality(wanted) > 1 AND (SELECT relkind <> 'f' FROM pg_class WHERE oid = default_partition) THEN
        BEGIN
            EXECUTE format('ALTER TABLE %s ADD CONSTRAINT idgen_new_partitions CHECK (NOT (%s))', default_partition,
                           (SELECT string_agg(idgen_internal.range_condition(key_column, ids), ' OR ') FROM unnest(all_wanted) ids));
            RETURN true;
        EXCEPTION WHEN check_violation OR object_in_use OR insufficient_privilege THEN
            NULL;  -- name the row below, or leave the scans to ATTACH PARTITION
        END;
    END IF;

    EXECUTE format('SELECT %1$I FROM %2$s WHERE %1$I >= lower($1) AND $1 @> %1$I::bigint LIMIT 1', key_column, default_partition)
    INTO stray_id USING all_wanted;
    IF stray_id IS NOT NULL THEN
        RAISE check_violation USING
            MESSAGE = format('default partition %s holds rows that belong in a new partition', default_partition),
            DETAIL = format('One has the ID %s, from %s.', stray_id, idgen_internal.time_of(stray_id)),
            HINT = 'Give the table a policy with idgen_set_partitioning(), and idgen_maintain() will move them.';
    END IF;
    RETURN false;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_exclude_from_default IS
    'checks that the default partition has no row in these ranges; true if it added a constraint that says so';

CREATE OR REPLACE FUNCTION idgen_internal.partition_add_all(parent regclass, labels text[], ranges int8range[])
RETURNS SETOF regclass
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model CONSTANT regclass := idgen_internal.partition_newest(parent);
    has_constraint CONSTANT boolean := idgen_internal.partition_exclude_from_default(parent, ranges);
BEGIN
    FOR i IN 1 .. cardinality(ranges) LOOP
        RETURN NEXT idgen_internal.partition_add(parent, model, labels[i], ranges[i]);
    END LOOP;
    IF has_constraint THEN
        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT idgen_new_partitions', idgen_internal.partition_default(parent));
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_add_all IS 'creates and attaches a partition for each range';

-- Under REPEATABLE READ, queries of the catalogs miss what another caller made while
-- this one waited for its turn.  These two functions do not use the snapshot.
CREATE OR REPLACE FUNCTION idgen_internal.partition_made_meanwhile(parent regclass, label text) RETURNS boolean
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM to_regclass(idgen_internal.partition_qualified_name(parent, label)) child,
                               pg_partition_ancestors(child) up
                   WHERE up.relid = parent AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = child))
$$;
COMMENT ON FUNCTION idgen_internal.partition_made_meanwhile IS 'whether a partition exists that the snapshot does not show';

CREATE OR REPLACE FUNCTION @extschema@.idgen_create_partitions(parent regclass, step interval, from_time timestamptz, to_time timestamptz,
                                                   time_zone text DEFAULT 'UTC')
RETURNS SETOF regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    covered int8multirange;
    labels text[];
    missing int8range[];
    existing record;
BEGIN
    -- Were it strict, a scheduled job could do nothing for months, unnoticed.
    IF num_nulls(parent, step, from_time, to_time, time_zone) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'arguments of idgen_create_partitions must not be null';
    END IF;
    PERFORM idgen_internal.partition_key(parent);
    PERFORM idgen_internal.check_owner(parent);
    PERFORM idgen_internal.partition_check_span(step, from_time, to_time);
    PERFORM idgen_internal.citus_use_one_connection(parent);

    -- Callers take turns; reads and writes go on.
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', parent);

    covered := idgen_internal.partition_coverage(parent);
    SELECT array_agg(p.label ORDER BY p.ids), array_agg(p.ids ORDER BY p.ids) INTO labels, missing
    FROM idgen_internal.partition_periods(step, from_time, to_time, time_zone) p
    WHERE NOT covered @> p.ids AND NOT idgen_internal.partition_made_meanwhile(parent, p.label);

    -- ATTACH PARTITION would find this too, but only after making all the earlier tables.
    SELECT * INTO existing FROM idgen_internal.partition_bounds(parent) WHERE ids && ANY (missing) ORDER BY ids LIMIT 1;
    IF FOUND THEN
        RAISE invalid_object_definition USING
            MESSAGE = format('a new partition would overlap partition %s', existing.partition),
            DETAIL = format('That partition runs from %s to %s.',
                            idgen_internal.start_time(existing.ids), idgen_internal.end_time(existing.ids)),
            HINT = 'Use the step and time zone that it was made with, or fill the rest of the period by hand.';
    END IF;
    RETURN QUERY SELECT unnest(idgen_internal.as_owner(
        parent, format('ARRAY(SELECT idgen_internal.partition_add_all(%L, %L, %L)::oid)', parent::oid, labels, missing))::oid[])::regclass;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_create_partitions(regclass, interval, timestamptz, timestamptz, text) IS
    'creates the partitions that are missing between two times, and returns them';
