--
-- Rows that are stranded in the default partition
--
-- A repair moves no row.  It detaches the default partition, attaches it again as one
-- partition over the gap, and makes a new default one.
--

-- A null key counts as the lowest one.
CREATE OR REPLACE FUNCTION idgen_internal.id_spans(rel regclass, key_column name, ranges int8range[]) RETURNS int8multirange
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(range_agg(span), '{}') FROM (
        SELECT int8range(low, nullif(idgen_internal.row_id(rel, key_column, 'max', ids), 9223372036854775807), '[]')
        FROM unnest(ranges) ids, idgen_internal.row_id(rel, key_column, 'min', ids) low WHERE low IS NOT NULL
        UNION ALL
        SELECT int8range(NULL, -9223372036854775807) FROM pg_attribute
        WHERE (attrelid, attname) = (rel, key_column)
          AND CASE WHEN NOT attnotnull THEN idgen_internal.evaluate(format('EXISTS (SELECT 1 FROM %s WHERE %I IS NULL)', rel, key_column))::boolean END
    ) s (span)
$$;
COMMENT ON FUNCTION idgen_internal.id_spans IS 'from the lowest to the highest ID that a table has, within each of these ranges';

-- Forced row security is lifted in a subtransaction, whose rollback releases the lock that this takes.
CREATE OR REPLACE FUNCTION idgen_internal.ids_in_default(parent regclass, ranges int8range[]) RETURNS int8multirange
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source CONSTANT regclass := idgen_internal.partition_default(parent);
    query CONSTANT text := format('idgen_internal.id_spans(%L, %L, %L)', source::oid, idgen_internal.partition_key(parent), ranges);
    spans int8multirange;
BEGIN
    IF NOT row_security_active(source) THEN
        RETURN idgen_internal.evaluate(query);
    END IF;
    spans := idgen_internal.with_locks(ARRAY[source], '{}', format('idgen_internal.without_row_security(%L, %L)', ARRAY[source::oid], query));
    RAISE SQLSTATE 'ID0R1';
EXCEPTION WHEN SQLSTATE 'ID0R1' THEN
    RETURN spans;
END
$$;
COMMENT ON FUNCTION idgen_internal.ids_in_default IS 'id_spans of the default partition, for its owner';

CREATE OR REPLACE FUNCTION idgen_internal.describe_keys(ids int8range, expected int8range) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN lower_inf(ids) THEN 'null keys' ELSE format('keys %s to %s, which %s', lower(ids), last,
        CASE WHEN last < idgen_internal.serial_key_limit() THEN 'are serial keys'
             ELSE format('read as %s to %s and %s', idgen_internal.time_of(lower(ids))::date, idgen_internal.time_of(last)::date,
                         CASE WHEN ids << expected THEN 'were too old when first seen, like keys of another scheme'
                              WHEN ids >> expected THEN 'lie in the future, like keys of another scheme'
                              ELSE 'belong in another gap than the newest rows there' END) END) END
    FROM coalesce(upper(ids) - 1, 9223372036854775807) last
$$;
COMMENT ON FUNCTION idgen_internal.describe_keys IS 'says what is odd about some keys of the default partition';

-- It leaves the rows that are referred to, so that no cascade fires.  Citus cannot lock single rows across shards.
CREATE OR REPLACE FUNCTION idgen_internal.set_aside_statement(parent regclass, odd int8multirange) RETURNS text
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT idgen_internal.one_statement(referrers || source, 'SET LOCAL row_security = off',
        CASE WHEN idgen_internal.is_citus_relation(source) THEN format('LOCK %s IN EXCLUSIVE MODE', array_to_string(referrers || source, ', '))
             ELSE format('PERFORM FROM %s WHERE %s FOR UPDATE', source, is_odd) END,
        format('CREATE TABLE %s AS WITH moved AS (DELETE FROM %s p WHERE (%s)%s RETURNING *) TABLE moved', target, source, is_odd, is_free),
        format('PERFORM idgen_internal.close_table(%L)', target), idgen_internal.remedy_check(parent))
    FROM idgen_internal.partition_default(parent) source, idgen_internal.partition_key(parent) key_column,
         idgen_internal.free_name(parent, idgen_internal.partition_schema(idgen_internal.policy_of(parent)), 'set_aside') target,
         LATERAL (SELECT string_agg(CASE WHEN lower_inf(ids) THEN format('%I IS NULL', key_column)
                                         ELSE idgen_internal.range_condition(key_column, ids) END, ' OR ') FROM unnest(odd) ids) o (is_odd),
         LATERAL (SELECT array_agg(k.conrelid::regclass), string_agg(format(' AND NOT EXISTS (SELECT 1 FROM %s WHERE %s)',
                             idgen_internal.referring_rows(k), idgen_internal.reference_condition(k, NULL, NULL)), '')
                  FROM idgen_internal.foreign_keys_to(source) k) r (referrers, is_free)
$$;
COMMENT ON FUNCTION idgen_internal.set_aside_statement IS 'the statement with which a user moves these rows of the default partition to a new table';

-- These would stay with the old default partition: a view would read other rows, and a trigger would miss new strays.
-- Dropping a policy could open its table, so no statement does.
CREATE OR REPLACE FUNCTION idgen_internal.keep_for_dependents(s idgen_internal.step) RETURNS idgen_internal.step
LANGUAGE sql STABLE PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
    SELECT idgen_internal.keep(s, 'it holds stranded rows, and a new default partition would leave behind ' || string_agg(object, ', ' ORDER BY object),
                               CASE WHEN bool_or(object LIKE 'policy %') THEN '-- ALTER POLICY, so that it no longer reads this partition'
                                    ELSE idgen_internal.one_statement('{}', VARIADIC array_agg('DROP ' || object ORDER BY depth DESC, object)) END)
    FROM idgen_internal.bound_objects(s.partition) HAVING count(*) > 0
$$;
COMMENT ON FUNCTION idgen_internal.keep_for_dependents IS 'the report that other objects are bound to the default partition, or null';

-- A partition that rows refer to cannot be detached, so the foreign keys to the table go for a moment.
CREATE OR REPLACE FUNCTION idgen_internal.swap_default(s idgen_internal.step, name text, successor regclass) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parent CONSTANT regclass := s.parent;
    source CONSTANT regclass := s.partition;
    old_name CONSTANT name := (SELECT relname FROM pg_class WHERE oid = source);
    k pg_constraint;
    undo text[] := '{}';
    obstacle CONSTANT text := (idgen_internal.keep_for_dependents(s)).note;  -- it may have come since the plan
    statement text;
BEGIN
    IF obstacle IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING MESSAGE = obstacle;
    END IF;
    FOR k IN SELECT * FROM idgen_internal.foreign_keys_to(parent) WHERE confrelid IN (SELECT relid FROM pg_partition_ancestors(parent)) ORDER BY oid LOOP
        undo := undo || CASE WHEN NOT EXISTS (SELECT FROM idgen_internal.validation_blockers(k)) THEN idgen_internal.add_statement(k) ELSE
            format('SELECT idgen_internal.without_row_security(ARRAY(SELECT idgen_internal.partition_tree(%L) UNION SELECT idgen_internal.partition_tree(%L)), %L)', s.parent, k.conrelid,
                   format('idgen_internal.create_key(%L, %L, %L, %L)', k.conrelid, k.conname, pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint'))) END;
        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', k.conrelid::regclass, k.conname);
    END LOOP;
    EXECUTE format('ALTER TABLE %s DETACH PARTITION %s', parent, source);
    PERFORM idgen_internal.attach(parent, source, s.ids);
    successor := idgen_internal.add_partition(parent, source, name, successor, NULL);
    IF s.fence IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', source, idgen_internal.fence_name(s.fence));
    END IF;

    statement := idgen_internal.free_name(parent, (SELECT relnamespace FROM pg_class WHERE oid = source), s.label);
    EXECUTE format('ALTER TABLE %s RENAME TO %I', source, (parse_ident(statement))[2]);
    EXECUTE format('ALTER TABLE %s RENAME TO %I', successor, old_name);
    FOREACH statement IN ARRAY undo LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_default IS 'makes the default partition an ordinary one, and puts its successor in its place';

CREATE OR REPLACE FUNCTION idgen_internal.repair(s idgen_internal.step, lock_wait interval, retry_for interval) RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parent CONSTANT regclass := s.parent;
    referrers CONSTANT regclass[] := ARRAY(SELECT idgen_internal.partition_tree(conrelid) FROM idgen_internal.foreign_keys_to(parent));
    -- Each pair of a table that holds a key and a partition that it refers to gets a constraint and two triggers.
    pause CONSTANT interval := (SELECT count(*) FROM idgen_internal.foreign_keys_to(parent), idgen_internal.key_holders(conrelid))
                               * (SELECT count(*) FROM idgen_internal.partition_tree(parent)) * interval '0.3 ms';
    name CONSTANT text := idgen_internal.free_name(parent, (SELECT relnamespace FROM pg_class WHERE oid = s.partition), 'default');
    successor regclass;
BEGIN
    IF s.partition IS DISTINCT FROM idgen_internal.partition_default(parent) OR NOT idgen_internal.is_fenced(parent, s.fence)
       OR EXISTS (SELECT FROM idgen_internal.partition_bounds(parent) WHERE ids && s.ids) THEN
        RETURN NULL;
    ELSIF pause > 10 * lock_wait THEN
        RETURN idgen_internal.keep(s, format('it holds stranded rows, and the foreign keys to them would lock the table for about %s', pause),
                                   format('CALL %s(%L, lock_wait => %L)', idgen_internal.public_name('idgen_maintain'), parent, pause / 5));
    END IF;
    PERFORM idgen_internal.check_trusted(t) FROM unnest(referrers) t;
    successor := idgen_internal.build_partition(parent, s.partition, name);
    PERFORM idgen_internal.remember_partition(parent, s.ids);

    -- Dropping a foreign key locks every partition at both of its ends.
    PERFORM idgen_internal.with_locks(
        ARRAY[parent, s.partition] || idgen_internal.referenced_tables(parent) || referrers
            || ARRAY(SELECT idgen_internal.partition_tree(parent) WHERE referrers <> '{}'),
        '{}', format('idgen_internal.swap_default(%L, %L, %L)', s, name, successor::oid), lock_wait, retry_for);
    RAISE NOTICE 'the rows that were stranded in the default partition of % are now partition %', parent, s.partition::regclass;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.repair IS 'the step that gives stranded rows a partition; returns the reason if it does not';
