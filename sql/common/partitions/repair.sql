--
-- Giving stranded rows a partition
--
-- A repair moves no row.  It detaches the default partition, attaches it again as one partition
-- over the gap, and makes a new default one.  If the rows lie in several gaps, the partitions
-- between them are in the way.  Then a new partition spans them all, and they become its
-- partitions, with the old default one as its default.
--

-- pg_dump lists tables under its snapshot, and then locks them by name.  If the new default
-- partition had a name that an earlier one had, a dump would take it for that one, and succeed
-- without the rows.  So each has a higher number than the last.
CREATE OR REPLACE FUNCTION idgen_internal.next_default_name(parent regclass)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    schema oid;
    last_number int;
BEGIN
    SELECT c.relnamespace, coalesce(substring(c.relname FROM '_default_([0-9]{1,9})$')::int, 1)
    INTO schema, last_number
    FROM pg_class c
    WHERE c.oid = idgen_internal.partition_default(parent);

    RETURN idgen_internal.free_name(parent, schema, 'default', last_number + 1);
END
$$;
COMMENT ON FUNCTION idgen_internal.next_default_name IS
    'the qualified name for the successor of a default partition';

CREATE OR REPLACE FUNCTION idgen_internal.keys_over(parent regclass)
RETURNS SETOF pg_constraint
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT k.*
    FROM idgen_internal.foreign_keys_to(parent) k
    WHERE k.confrelid IN (SELECT a.relid FROM pg_partition_ancestors(parent) a)
    ORDER BY k.oid
$$;
COMMENT ON FUNCTION idgen_internal.keys_over IS
    'the foreign keys that may refer to any partition of a table, in the order of their actions';

-- Forced row security can be lifted only under a lock, so such a key is validated under the
-- locks of the repair.
CREATE OR REPLACE FUNCTION idgen_internal.must_validate_at_once(k pg_constraint)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT k.convalidated AND EXISTS (
        SELECT
        FROM unnest(k.confrelid || ARRAY(SELECT idgen_internal.partition_tree(k.conrelid)::oid)) rel
        WHERE row_security_active(rel))
$$;
COMMENT ON FUNCTION idgen_internal.must_validate_at_once IS
    'whether a foreign key could not be validated while traffic goes on';

CREATE OR REPLACE FUNCTION idgen_internal.repair_pause(s idgen_internal.step)
RETURNS interval
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- Each pair of a table that holds a key and a partition that it refers to gets a constraint
    -- and two triggers.
    time_per_pair CONSTANT interval := interval '0.3 ms';
    time_per_partition_moved CONSTANT interval := interval '10 ms';
    bytes_validated_per_second CONSTANT float8 := pg_size_bytes('4 MB');
    partitions CONSTANT bigint := (SELECT count(*) FROM idgen_internal.partition_tree(s.parent));
    pause interval;
    k pg_constraint;
BEGIN
    SELECT count(*) * time_per_partition_moved
    INTO pause
    FROM idgen_internal.partition_bounds(s.parent) b
    WHERE b.ids && s.ids;

    FOR k IN SELECT * FROM idgen_internal.keys_over(s.parent) LOOP
        pause := pause + partitions * time_per_pair
                         * (SELECT count(*) FROM idgen_internal.key_holders(k.conrelid));
        IF idgen_internal.must_validate_at_once(k) THEN
            pause := pause + make_interval(
                secs => idgen_internal.tree_bytes(k.conrelid) / bytes_validated_per_second);
        END IF;
    END LOOP;
    RETURN pause;
END
$$;
COMMENT ON FUNCTION idgen_internal.repair_pause IS
    'how long a repair would hold its locks, beyond the few milliseconds that any needs';

-- PARTITION OF and LIKE would make a NOT VALID check valid, and it would then admit no partition
-- that has the check as it was.
CREATE OR REPLACE FUNCTION idgen_internal.build_span(parent regclass, name text)
RETURNS regclass
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    k pg_constraint;
BEGIN
    EXECUTE format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING GENERATED '
                   'INCLUDING INDEXES INCLUDING STORAGE INCLUDING COMPRESSION) PARTITION BY %s',
                   name, parent, pg_get_partkeydef(parent));
    FOR k IN SELECT * FROM pg_constraint c WHERE (c.conrelid, c.contype) = (parent, 'c') LOOP
        EXECUTE format('ALTER TABLE %s ADD CONSTRAINT %I %s',
                       name, k.conname, pg_get_constraintdef(k.oid));
    END LOOP;
    RETURN name::regclass;
END
$$;
COMMENT ON FUNCTION idgen_internal.build_span IS
    'creates a partitioned table that can come between a table and some of its partitions';

CREATE OR REPLACE FUNCTION idgen_internal.attach_over_gaps(s idgen_internal.step, name text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent CONSTANT regclass := s.parent;
    partitions regclass[];
    ranges int8range[];
    partition regclass;
    span regclass;
BEGIN
    SELECT array_agg(b.partition), array_agg(b.ids)
    INTO partitions, ranges
    FROM idgen_internal.partition_bounds(parent) b
    WHERE b.ids && s.ids;

    FOREACH partition IN ARRAY s.partition::regclass || partitions LOOP
        PERFORM idgen_internal.check_trusted(partition);
        EXECUTE format('ALTER TABLE %s DETACH PARTITION %s', parent, partition);
    END LOOP;

    IF partitions IS NULL THEN
        PERFORM idgen_internal.attach(parent, s.partition, s.ids);
        PERFORM idgen_internal.drop_fences(parent, s.partition);
        RETURN;
    END IF;

    span := idgen_internal.build_span(parent, name);
    FOR i IN 1 .. cardinality(partitions) LOOP
        PERFORM idgen_internal.attach(span, partitions[i], ranges[i]);
    END LOOP;
    PERFORM idgen_internal.attach(span, s.partition, NULL);
    PERFORM idgen_internal.attach(parent, span, s.ids);
    PERFORM idgen_internal.drop_fences(span, NULL);
    PERFORM idgen_internal.close_partition(span, parent);
END
$$;
COMMENT ON FUNCTION idgen_internal.attach_over_gaps IS
    'makes the default partition an ordinary one, or else part of a new one of this name';

-- A partition that rows refer to cannot be detached, so the keys to the table go for a moment.
CREATE OR REPLACE FUNCTION idgen_internal.swap_default(
    s idgen_internal.step,
    successor_name text,
    successor regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent CONSTANT regclass := s.parent;
    source CONSTANT regclass := s.partition;
    schema CONSTANT oid := (SELECT c.relnamespace FROM pg_class c WHERE c.oid = source);
    obstacle CONSTANT idgen_internal.step := idgen_internal.keep_for_dependents(s);
    k pg_constraint;
    additions text[] := '{}'::text[];
    addition text;
    tables regclass[] := '{}'::regclass[];  -- those whose forced row security must be lifted
BEGIN
    IF obstacle.kind IS NOT NULL THEN  -- it has come since the plan
        RAISE dependent_objects_still_exist USING MESSAGE = obstacle.note;
    END IF;
    PERFORM idgen_internal.rely_on_fence(parent, s.fence);

    FOR k IN SELECT * FROM idgen_internal.keys_over(parent) LOOP
        IF idgen_internal.must_validate_at_once(k) THEN
            tables := tables || ARRAY[k.conrelid, k.confrelid]::regclass[];
            k.convalidated := false;  -- so that it is added as it is defined, with no mark
        END IF;
        additions := additions || idgen_internal.add_statement(k);
        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', k.conrelid::regclass, k.conname);
    END LOOP;

    PERFORM idgen_internal.attach_over_gaps(s, idgen_internal.free_name(parent, schema, s.label));
    PERFORM idgen_internal.add_partition(parent, source, successor_name, successor, ids => NULL);
    EXECUTE format('ALTER TABLE %s RENAME TO %I',
                   source, (parse_ident(idgen_internal.free_name(parent, schema, s.label)))[2]);

    tables := ARRAY(SELECT DISTINCT idgen_internal.partition_tree(top) FROM unnest(tables) top);
    FOREACH addition IN ARRAY additions LOOP
        PERFORM idgen_internal.without_row_security(tables, addition);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_default IS
    'makes the default partition an ordinary one, and puts its successor in its place';

CREATE OR REPLACE FUNCTION idgen_internal.repair(
    s idgen_internal.step,
    lock_wait interval,
    retry_for interval)
RETURNS idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    lock_waits_per_pause CONSTANT int := 10;
    parent CONSTANT regclass := s.parent;
    referrers CONSTANT regclass[] := ARRAY(
        SELECT idgen_internal.partition_tree(k.conrelid)
        FROM idgen_internal.foreign_keys_to(parent) k);
    covered CONSTANT int8multirange := idgen_internal.partition_coverage(parent);
    pause interval;
    name text;
    successor oid;
    tables regclass[];
BEGIN
    -- Another run may have come first, or made a partition across an end of the range.
    IF s.partition IS DISTINCT FROM idgen_internal.partition_default(parent)
       OR NOT idgen_internal.is_fenced(parent, s.fence)
       OR covered @> lower(s.ids)
       OR covered @> (upper(s.ids) - 1)
    THEN
        RETURN NULL;
    END IF;

    pause := idgen_internal.repair_pause(s);
    IF pause > lock_waits_per_pause * lock_wait THEN
        RETURN idgen_internal.keep(
            s, format('it holds stranded rows, and a repair could lock the table for %s', pause),
            format('CALL %s(%L, lock_wait => %L)', idgen_internal.public_name('idgen_maintain'),
                   parent, least(2 * pause / lock_waits_per_pause, '1 hour')));
    END IF;

    PERFORM idgen_internal.check_trusted(referrer) FROM unnest(referrers) referrer;
    name := idgen_internal.next_default_name(parent);
    successor := idgen_internal.build_partition(parent, s.partition, name);
    PERFORM idgen_internal.remember_partition(parent, s.ids);

    -- Dropping a foreign key locks every partition at both of its ends.
    tables := ARRAY[parent, s.partition] || idgen_internal.referenced_tables(parent) || referrers
        || ARRAY(SELECT idgen_internal.partition_tree(b.partition)
                 FROM idgen_internal.partition_bounds(parent) b
                 WHERE b.ids && s.ids OR referrers <> '{}');
    PERFORM idgen_internal.with_locks(
        tables, '{}', format('idgen_internal.swap_default(%L, %L, %L)', s, name, successor),
        lock_wait, retry_for);

    RAISE NOTICE 'the rows that were stranded in the default partition of % are now partition %',
        parent, s.partition::regclass
        USING DETAIL = format('The new default partition is %s.', name);
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.repair IS
    'the step that gives stranded rows a partition; returns the reason if it does not';
