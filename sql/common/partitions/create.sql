--
-- Creating partitions
--
-- CREATE TABLE ... PARTITION OF would lock the parent against reads and writes.  So a partition
-- is built as an ordinary table, and then attached, wherever that is safe.
--

CREATE OR REPLACE FUNCTION idgen_internal.index_definition(i pg_index)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT substring(pg_get_indexdef(i.indexrelid) FROM '^(?:[^"]|"[^"]*")*? (USING .*)$')
$$;
COMMENT ON FUNCTION idgen_internal.index_definition IS
    'the definition of an index, without its name and its table';

-- PostgreSQL passes none of these on to a partition.  The parent's own setting comes first.  It
-- can hold no storage options, so the newest partition is the model for those, and for whatever
-- the parent leaves at the default.
CREATE OR REPLACE FUNCTION idgen_internal.partition_settings(
    parent regclass,
    model regclass,
    child regclass)
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    no_target CONSTANT int := -1;  -- null from PostgreSQL 17 on
BEGIN
    RETURN QUERY
    SELECT format('SET (%s%I = %L)', CASE WHEN c.oid <> m.oid THEN 'toast.' END,
                  o.option_name, o.option_value)
    FROM pg_class m
    JOIN pg_class c ON c.oid IN (m.oid, m.reltoastrelid)
    CROSS JOIN pg_options_to_table(c.reloptions) o
    WHERE m.oid = model;

    RETURN QUERY
    WITH columns AS (
        SELECT p.attname, m.attnum, m.attoptions,
               m.attnotnull AND NOT p.attnotnull AS is_stricter,
               coalesce(nullif(p.attstattarget, no_target),
                        nullif(m.attstattarget, no_target)) AS target
        FROM pg_attribute p
        LEFT JOIN pg_attribute m ON (m.attrelid, m.attname) = (model, p.attname)
        WHERE p.attrelid = parent
          AND p.attnum > 0
          AND NOT p.attisdropped
    )
    SELECT format('ALTER COLUMN %I SET STATISTICS %s', c.attname, c.target)
    FROM columns c
    WHERE c.target IS NOT NULL
    UNION ALL
    SELECT format('ALTER COLUMN %I SET NOT NULL', c.attname)
    FROM columns c
    JOIN pg_index i ON i.indrelid = model AND i.indisreplident AND c.attnum = ANY (i.indkey)
    WHERE c.is_stricter
    UNION ALL
    -- Newer minor releases keep a column's version among its options, which must not be copied.
    SELECT format('ALTER COLUMN %I SET (%I = %L)', c.attname, o.option_name, o.option_value)
    FROM columns c
    CROSS JOIN pg_options_to_table(c.attoptions) o
    WHERE o.option_name IN ('n_distinct', 'n_distinct_inherited');

    RETURN QUERY
    WITH identities (source, identity) AS (
        SELECT c.oid, CASE c.relreplident WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END
        FROM pg_class c
        WHERE c.oid IN (parent, model)
          AND c.relreplident IN ('f', 'n')
          AND c.relkind <> 'f'
        UNION ALL
        SELECT s.indrelid, format('USING INDEX %I', c.relname)
        FROM pg_index s
        JOIN pg_index i ON i.indrelid = child AND i.indisunique
        JOIN pg_class c ON c.oid = i.indexrelid
        WHERE s.indrelid IN (parent, model)
          AND s.indisreplident
          AND idgen_internal.index_definition(i) = idgen_internal.index_definition(s)
    )
    SELECT 'REPLICA IDENTITY ' || r.identity
    FROM identities r
    ORDER BY r.source <> parent
    LIMIT 1;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_settings IS
    'the ALTER TABLE actions that make a new partition like the others';

-- A parent cannot have a unique or exclusion constraint that lacks its key, so users put one on
-- each partition.  After ADD PRIMARY KEY on ONLY the parent, the child has that key already.
CREATE OR REPLACE FUNCTION idgen_internal.local_constraints(model regclass, child regclass)
RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    has_primary_key CONSTANT boolean :=
        EXISTS (SELECT FROM pg_index i WHERE i.indrelid = child AND i.indisprimary);
BEGIN
    RETURN QUERY
    SELECT CASE WHEN k.oid IS NOT NULL
                THEN format('ALTER TABLE %s ADD %s', child, pg_get_constraintdef(k.oid))
                ELSE format('CREATE UNIQUE INDEX ON %s %s',
                            child, idgen_internal.index_definition(i)) END
    FROM pg_index i
    JOIN pg_class c ON c.oid = i.indexrelid
    LEFT JOIN pg_constraint k
        ON (k.conrelid, k.conindid) = (model, i.indexrelid) AND k.contype IN ('p', 'u', 'x')
    WHERE i.indrelid = model
      AND (i.indisunique OR i.indisexclusion)
      AND i.indisvalid
      AND NOT c.relispartition
      AND NOT (i.indisprimary AND has_primary_key)
    ORDER BY i.indexrelid;
END
$$;
COMMENT ON FUNCTION idgen_internal.local_constraints IS
    'the statements that give a new partition the constraints that the model has by itself';

CREATE OR REPLACE FUNCTION idgen_internal.follow_model(
    parent regclass,
    model regclass,
    child regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statement text;
    actions text;
BEGIN
    PERFORM idgen_internal.check_trusted(model);
    FOR statement IN SELECT idgen_internal.local_constraints(model, child) LOOP
        EXECUTE statement;
    END LOOP;

    SELECT string_agg(action, ', ')
    INTO actions
    FROM idgen_internal.partition_settings(parent, model, child) action;
    IF actions IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', child, actions);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.follow_model IS
    'gives a new partition the constraints and the settings of an older one';

CREATE OR REPLACE FUNCTION idgen_internal.partition_newest(parent regclass)
RETURNS regclass
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(
        (SELECT b.partition
         FROM idgen_internal.partition_bounds(parent) b
         WHERE NOT b.is_foreign
         ORDER BY b.ids DESC
         LIMIT 1),
        idgen_internal.partition_default(parent))
$$;
COMMENT ON FUNCTION idgen_internal.partition_newest IS
    'the partition with the highest IDs, or else the default one';

CREATE OR REPLACE FUNCTION idgen_internal.partition_schema(p idgen_internal.policy)
RETURNS regnamespace
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    named CONSTANT regnamespace := to_regnamespace(quote_ident(p.partition_schema));
    neighbor regclass := p.parent;
BEGIN
    IF named IS NOT NULL THEN
        RETURN named;
    ELSIF p.partition_schema IS NOT NULL THEN
        -- The schema was renamed, and the newest partition shows where it went.
        neighbor := coalesce(idgen_internal.partition_newest(p.parent), p.parent::regclass);
    END IF;
    RETURN (SELECT c.relnamespace FROM pg_class c WHERE c.oid = neighbor);
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_schema IS
    'the schema that a table''s new partitions go to';

-- A table that was detached, or whose parent was renamed, may have the usual name.
CREATE OR REPLACE FUNCTION idgen_internal.free_name(
    parent regclass,
    schema regnamespace,
    label text,
    first_number int DEFAULT 1)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent_name CONSTANT name := (SELECT c.relname FROM pg_class c WHERE c.oid = parent);
    number int := first_number;
    ending text;
    name text;
BEGIN
    LOOP
        ending := concat(label, '_' || nullif(number, 1));
        name := format('%s.%I', schema, idgen_internal.partition_name(parent_name, ending));
        EXIT WHEN to_regclass(name) IS NULL AND to_regtype(name) IS NULL;
        number := number + 1;
    END LOOP;
    RETURN name;
END
$$;
COMMENT ON FUNCTION idgen_internal.free_name IS
    'the qualified name for a new partition, with a number added if it is taken';

-- ATTACH PARTITION checks foreign keys even for an empty table.  Its query would run the code of
-- another role's table, or fail on row security.  CREATE TABLE ... PARTITION OF checks none.
CREATE OR REPLACE FUNCTION idgen_internal.can_attach_safely(parent regclass)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT
        FROM pg_constraint k
        JOIN pg_class c ON c.oid = k.confrelid
        WHERE (k.conrelid, k.contype) = (parent, 'f')
          AND (row_security_active(c.oid) OR NOT pg_has_role(c.relowner, current_user, 'USAGE')));
END
$$;
COMMENT ON FUNCTION idgen_internal.can_attach_safely IS
    'whether the current role can check the foreign keys of a table for a new partition';

-- This is most of the work, and needs no lock that holds anybody up.
CREATE OR REPLACE FUNCTION idgen_internal.build_partition(
    parent regclass,
    model regclass,
    name text)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    storage text;
BEGIN
    IF NOT idgen_internal.can_attach_safely(parent) THEN
        RETURN NULL;
    END IF;

    SELECT concat(' USING ' || quote_ident(a.amname), ' TABLESPACE ' || quote_ident(t.spcname))
    INTO storage
    FROM pg_class c
    LEFT JOIN pg_am a ON a.oid = c.relam
    LEFT JOIN pg_tablespace t ON t.oid = c.reltablespace
    WHERE c.oid = parent;

    EXECUTE format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS '
                   'INCLUDING GENERATED INCLUDING INDEXES INCLUDING STORAGE '
                   'INCLUDING COMPRESSION)%s', name, parent, storage);
    PERFORM idgen_internal.follow_model(parent, model, name::regclass);
    RETURN name::regclass;
END
$$;
COMMENT ON FUNCTION idgen_internal.build_partition IS
    'creates a table for add_partition to attach; null if it must be created under the locks';

CREATE OR REPLACE FUNCTION idgen_internal.bound_clause(ids int8range)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN ids IS NULL THEN 'DEFAULT'
                ELSE format('FOR VALUES FROM (%s) TO (%s)',
                            coalesce(quote_literal(lower(ids)), 'MINVALUE'),
                            coalesce(quote_literal(upper(ids)), 'MAXVALUE')) END
$$;
COMMENT ON FUNCTION idgen_internal.bound_clause IS
    'SQL for the bounds of a partition, or with null for a default one';

CREATE OR REPLACE FUNCTION idgen_internal.attach(parent regclass, child regclass, ids int8range)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ATTACH PARTITION %s %s',
                   parent, child, idgen_internal.bound_clause(ids));
END
$$;
COMMENT ON FUNCTION idgen_internal.attach IS
    'attaches a partition for a range, or with null as the default one';

CREATE OR REPLACE FUNCTION idgen_internal.add_partition(
    parent regclass,
    model regclass,
    name text,
    built regclass,
    ids int8range)
RETURNS oid
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    child regclass := built;
BEGIN
    PERFORM idgen_internal.check_trusted(idgen_internal.partition_default(parent));
    IF built IS NOT NULL THEN
        PERFORM idgen_internal.attach(parent, built, ids);
    ELSE
        EXECUTE format('CREATE TABLE %s PARTITION OF %s %s',
                       name, parent, idgen_internal.bound_clause(ids));
        child := name::regclass;
        PERFORM idgen_internal.follow_model(parent, model, child);
    END IF;
    PERFORM idgen_internal.close_partition(child, parent);
    RETURN child;
END
$$;
COMMENT ON FUNCTION idgen_internal.add_partition IS
    'attaches what build_partition made, or else creates the partition; needs the locks';

-- Attaching locks the default partition.  If rows of the new range may be on their way, the
-- parent is locked too: an insert that went on with the old list of partitions would be refused
-- by the default one.
CREATE OR REPLACE FUNCTION idgen_internal.locks_to_attach(parent regclass, from_id bigint)
RETURNS regclass[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    longest_lead CONSTANT interval := interval '1 minute';  -- of an ID over the clock
    source CONSTANT regclass := idgen_internal.partition_default(parent);
    tables CONSTANT regclass[] := ARRAY(SELECT idgen_internal.partition_tree(source));
    is_in_use CONSTANT boolean :=
        from_id < idgen_internal.first_id_at(clock_timestamp() + longest_lead);
BEGIN
    IF source IS NOT NULL AND is_in_use OR NOT idgen_internal.can_attach_safely(parent) THEN
        RETURN parent || tables;
    END IF;
    RETURN tables;
END
$$;
COMMENT ON FUNCTION idgen_internal.locks_to_attach IS
    'the tables to lock against reads and writes, to add partitions from an ID on';

CREATE OR REPLACE FUNCTION idgen_internal.add_behind_fence(
    s idgen_internal.step,
    model regclass,
    name text,
    built regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.rely_on_fence(s.parent, s.fence);
    PERFORM idgen_internal.add_partition(s.parent, model, name, built, s.ids);
END
$$;
COMMENT ON FUNCTION idgen_internal.add_behind_fence IS
    'adds the partition of a step, with its fence, if any, in the place of a scan';

CREATE OR REPLACE FUNCTION idgen_internal.create_partition(
    s idgen_internal.step,
    lock_wait interval,
    retry_for interval)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parent CONSTANT regclass := s.parent;
    model oid;
    name text;
    built oid;
BEGIN
    IF EXISTS (SELECT FROM idgen_internal.partition_bounds(parent) b WHERE b.ids && s.ids)
       OR NOT idgen_internal.is_fenced(parent, s.fence)
    THEN
        RETURN;
    END IF;
    model := idgen_internal.partition_newest(parent);
    name := idgen_internal.free_name(parent, s.schema, s.label);
    built := idgen_internal.build_partition(parent, model, name);

    PERFORM idgen_internal.remember_partition(parent, s.ids);
    PERFORM idgen_internal.with_locks(
        idgen_internal.locks_to_attach(parent, lower(s.ids)),
        idgen_internal.linked_tables(parent),
        format('idgen_internal.add_behind_fence(%L, %L, %L, %L)', s, model, name, built),
        lock_wait, retry_for);
EXCEPTION WHEN check_violation THEN
    RETURN;  -- a row has just reached the default partition, and a repair will cover it
END
$$;
COMMENT ON FUNCTION idgen_internal.create_partition IS 'the step that creates a partition';

CREATE OR REPLACE FUNCTION idgen_internal.set_schema(s idgen_internal.step)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s SET SCHEMA %s', s.partition::regclass, s.schema::regnamespace);
    PERFORM idgen_internal.close_partition(s.partition, s.parent);
END
$$;
COMMENT ON FUNCTION idgen_internal.set_schema IS
    'puts a partition in its policy''s schema; needs its lock';
