--
-- Making a table the first partition of a new parent
--
-- No row is copied: the parent takes the table's place, and the table is attached to it.  A check
-- constraint, validated beforehand, spares ATTACH PARTITION from reading the rows.
--

-- This is not truly immutable.  It is declared so, that ATTACH PARTITION may simplify the check.
CREATE OR REPLACE FUNCTION idgen_internal.is_attaching()
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN current_setting('idgen_internal.attaching', true) IS NOT DISTINCT FROM 'on';
END
$$;
COMMENT ON FUNCTION idgen_internal.is_attaching IS
    'whether this transaction is making a table the first partition';

-- IDs may lead the clock.
CREATE OR REPLACE FUNCTION idgen_internal.lapse_time(bound bigint)
RETURNS timestamptz
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN idgen_internal.time_of(bound) - interval '1 minute';
COMMENT ON FUNCTION idgen_internal.lapse_time IS
    'when the check on a first partition stops refusing IDs';

CREATE OR REPLACE FUNCTION idgen_internal.first_partition_check(
    rel regclass,
    OUT bound bigint,
    OUT is_valid boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    bound_pattern CONSTANT text := '< ''([0-9]{1,19})''::bigint[)] OR';
BEGIN
    SELECT coalesce(substring(pg_get_constraintdef(k.oid) FROM bound_pattern)::bigint, 0),
           k.convalidated
    INTO bound, is_valid
    FROM pg_constraint k
    WHERE (k.conrelid, k.conname) = (rel, 'idgen_first_partition');
END
$$;
COMMENT ON FUNCTION idgen_internal.first_partition_check IS
    'the upper bound that a table is being checked for, if any';

CREATE OR REPLACE FUNCTION idgen_internal.drop_first_partition_check(
    rel regclass,
    lock_wait interval,
    retry_for interval)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.lock_for_swap(ARRAY[rel], lock_wait, retry_for);
    PERFORM idgen_internal.execute_all(ARRAY[
        format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS idgen_first_partition', rel)]);
END
$$;
COMMENT ON FUNCTION idgen_internal.drop_first_partition_check IS
    'locks a table, and drops the check on its keys if it has one';

-- The check lapses by itself, so that a call that is killed or late never makes an insert fail.
CREATE OR REPLACE FUNCTION idgen_internal.add_first_partition_check(
    rel regclass,
    key_column name,
    bound bigint)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET DateStyle = ISO
AS $$
BEGIN
    PERFORM idgen_internal.execute_as_owner(rel, format(
        'ALTER TABLE %s ADD CONSTRAINT idgen_first_partition CHECK (%I < %L::bigint OR '
        'NOT idgen_internal.is_attaching() AND clock_timestamp() >= %L) NOT VALID',
        rel, key_column, bound, idgen_internal.lapse_time(bound)));
END
$$;
COMMENT ON FUNCTION idgen_internal.add_first_partition_check IS
    'makes a table refuse keys from a bound on, until shortly before its time; needs the lock';

-- The parent adopts these without reading a row.
CREATE OR REPLACE FUNCTION idgen_internal.outgoing_keys(rel regclass)
RETURNS oid[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(SELECT k.oid
                 FROM idgen_internal.keys_around(ARRAY[rel]) k
                 WHERE k.confrelid <> rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.outgoing_keys IS 'the foreign keys from a table to others';

-- Runs as the owner.
CREATE OR REPLACE FUNCTION idgen_internal.attach_first_partition(
    p idgen_internal.policy,
    first_partition regclass,
    bound bigint)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    indexes CONSTANT oid[] :=
        ARRAY(SELECT i.indexrelid FROM pg_index i WHERE i.indrelid = first_partition);
    built regclass;
BEGIN
    PERFORM idgen_internal.prepare_parent(p);
    PERFORM set_config('idgen_internal.attaching', 'on', true);
    EXECUTE format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (MINVALUE) TO (%L)',
                   p.parent::regclass, first_partition, bound);
    PERFORM set_config('idgen_internal.attaching', 'off', true);
    EXECUTE format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS idgen_first_partition',
                   first_partition);

    -- PostgreSQL builds an index that it finds no match for, which must not happen under the lock.
    SELECT parent_index.inhparent
    INTO built
    FROM pg_index i
    JOIN pg_inherits parent_index ON parent_index.inhrelid = i.indexrelid
    WHERE i.indrelid = first_partition
      AND i.indexrelid <> ALL (indexes);
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('index %s would have to be built again', built),
            HINT = 'Drop the index, and create it again afterwards.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.attach_first_partition IS
    'gives a new parent its policy and its first partition';

-- The swap has set the table, its indexes and its statistics aside under names that mark them for
-- dropping.  The parent has the table's identities now.
CREATE OR REPLACE FUNCTION idgen_internal.demotion_changes(rel regclass)
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    original CONSTANT idgen_internal.object := idgen_internal.relation_object(rel);
    old_table CONSTANT text := idgen_internal.working_name(rel, 'old');
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', old_table, s.column_name)
        FROM idgen_internal.owned_sequences(rel) s
        WHERE s.identity <> ''
        UNION ALL
        SELECT format('ALTER STATISTICS %s.idgen_old_%s RENAME TO %I',
                      s.stxnamespace::regnamespace, s.oid,
                      idgen_internal.partition_name(s.stxname, 'old_' || s.oid))
        FROM pg_statistic_ext s
        WHERE s.stxrelid = rel
    LOOP
        RETURN NEXT idgen_internal.caller_change('attach the old table', original, statement);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.demotion_changes IS
    'the changes that take from a table what it cannot keep as a partition';

CREATE OR REPLACE FUNCTION idgen_internal.name_first_partition(parent regclass, rel regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    r record;
    new_name text;
BEGIN
    FOR r IN
        SELECT child.oid::regclass AS child, child.relnamespace, i.inhparent
        FROM pg_class child
        JOIN pg_inherits i ON i.inhrelid = child.oid
        WHERE (i.inhparent, child.oid) = (parent, rel)
           OR child.oid IN (SELECT x.indexrelid FROM pg_index x WHERE x.indrelid = rel)
    LOOP
        new_name := idgen_internal.free_name(r.inhparent, r.relnamespace, 'old');
        EXECUTE format('ALTER TABLE %s RENAME TO %I', r.child, (parse_ident(new_name))[2]);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.name_first_partition IS
    'names a first partition and its indexes after those of its parent';

-- Needs the locks.  "first_partition" is the table itself, or in a rehearsal an empty one like it.
CREATE OR REPLACE FUNCTION idgen_internal.swap_in_parent(
    p idgen_internal.policy,
    key_column name,
    first_partition regclass,
    bound bigint)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET IntervalStyle = postgres
AS $$
DECLARE
    rel CONSTANT regclass := p.parent;
    original CONSTANT idgen_internal.object := idgen_internal.relation_object(rel);
    interim_name CONSTANT text := idgen_internal.working_name(rel, 'parent');
    kept_keys CONSTANT oid[] := idgen_internal.outgoing_keys(rel);
    parent regclass;
    changes idgen_internal.change[];
    k pg_constraint;
BEGIN
    parent := idgen_internal.create_table_like(rel, interim_name, '{}',
                                               format('RANGE (%I)', key_column));
    p.parent := parent;
    PERFORM idgen_internal.build_indexes(rel, parent);

    changes := ARRAY(SELECT idgen_internal.demotion_changes(rel));
    FOR k IN SELECT * FROM pg_constraint c WHERE c.oid = ANY (kept_keys) ORDER BY c.oid LOOP
        changes := changes || idgen_internal.caller_change('attach the old table', original, format(
            'SELECT idgen_internal.create_key(%L, %L, %L, %L)',
            rel, k.conname, pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint')));
    END LOOP;
    changes := changes || idgen_internal.owner_change('attach the old table', original, format(
        'SELECT idgen_internal.attach_first_partition(%L, %L, %L)',
        p, first_partition::oid, bound));

    PERFORM idgen_internal.replace_relations(ARRAY[rel], ARRAY[parent], '{}', kept_keys, changes);
    PERFORM idgen_internal.name_first_partition(parent, first_partition);
    PERFORM idgen_internal.as_owner(parent, format('idgen_internal.finish_parent(%L, %L)',
                                                   parent::oid, first_partition::oid));

    -- Until it is rebuilt, a materialized view reads the first partition alone.
    IF EXISTS (SELECT FROM idgen_internal.views_to_rebuild(ARRAY[parent])) THEN
        PERFORM idgen_internal.guard_against_refresh(first_partition,
                                                     idgen_internal.lapse_time(bound));
    END IF;
    RETURN parent;
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_in_parent IS
    'puts a partitioned table in the place of a plain one, and returns it';
