--
-- Creating partitions
--

CREATE OR REPLACE FUNCTION idgen_internal.index_definition(i pg_index) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT substring(pg_get_indexdef(i.indexrelid) FROM '^(?:[^"]|"[^"]*")*? (USING .*)$')
$$;
COMMENT ON FUNCTION idgen_internal.index_definition IS 'the definition of an index, without its name and its table';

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
        UNION ALL SELECT 'SET NOT NULL' FROM pg_index WHERE indrelid = model AND indisreplident AND m.attnum = ANY (indkey) AND m.attnotnull AND NOT p.attnotnull
        UNION ALL SELECT format('SET (%I = %L)', option_name, option_value) FROM pg_options_to_table(m.attoptions)
        WHERE option_name IN ('n_distinct', 'n_distinct_inherited')
    ) a (action)
    WHERE p.attrelid = parent AND p.attnum > 0 AND NOT p.attisdropped AND action IS NOT NULL;

    RETURN QUERY
    SELECT 'REPLICA IDENTITY ' || identity
    FROM pg_class source, LATERAL (
        SELECT CASE source.relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' END
        UNION ALL
        SELECT 'USING INDEX ' || quote_ident(c.relname)
        FROM pg_index s, pg_index i JOIN pg_class c ON c.oid = i.indexrelid
        WHERE s.indrelid = source.oid AND s.indisreplident AND i.indrelid = child AND i.indisunique
          AND idgen_internal.index_definition(i) = idgen_internal.index_definition(s)
    ) r (identity)
    WHERE source.oid IN (parent, model) AND source.relreplident <> 'd' AND source.relkind <> 'f' AND identity IS NOT NULL
    ORDER BY source.oid <> parent LIMIT 1;
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_settings IS 'the ALTER TABLE actions that make a new partition like the others';

-- A parent cannot have a unique or exclusion constraint that lacks its key, so users put one on each partition.
CREATE OR REPLACE FUNCTION idgen_internal.local_constraints(model regclass, child regclass) RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN k.oid IS NOT NULL THEN format('ALTER TABLE %s ADD %s', child, pg_get_constraintdef(k.oid))
                ELSE format('CREATE UNIQUE INDEX ON %s %s', child, idgen_internal.index_definition(i)) END
    FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
         LEFT JOIN pg_constraint k ON (k.conrelid, k.conindid) = (model, i.indexrelid) AND k.contype IN ('p', 'u', 'x')
    WHERE i.indrelid = model AND (i.indisunique OR i.indisexclusion) AND i.indisvalid AND NOT c.relispartition
      AND NOT EXISTS (SELECT FROM pg_index o WHERE o.indrelid = child AND o.indisprimary AND i.indisprimary)  -- as after ADD PRIMARY KEY on ONLY the parent
    ORDER BY i.indexrelid
$$;
COMMENT ON FUNCTION idgen_internal.local_constraints IS 'the statements that give a new partition the constraints that the model has by itself';

CREATE OR REPLACE FUNCTION idgen_internal.partition_newest(parent regclass) RETURNS regclass
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((SELECT partition FROM idgen_internal.partition_bounds(parent) WHERE NOT is_foreign ORDER BY ids DESC LIMIT 1),
                    idgen_internal.partition_default(parent))
$$;
COMMENT ON FUNCTION idgen_internal.partition_newest IS 'the partition with the highest IDs, or else the default one';

-- If the policy's schema was renamed, the newest partition shows where it went.
CREATE OR REPLACE FUNCTION idgen_internal.partition_schema(p idgen_internal.policy) RETURNS regnamespace
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(to_regnamespace(quote_ident(p.partition_schema)), (
        SELECT relnamespace FROM pg_class
        WHERE oid = coalesce(CASE WHEN p.partition_schema IS NOT NULL THEN idgen_internal.partition_newest(p.parent) END, p.parent)))
$$;
COMMENT ON FUNCTION idgen_internal.partition_schema IS 'the schema that a table''s new partitions go to';

-- A table that was detached, or whose parent was renamed, may have the usual name.
CREATE OR REPLACE FUNCTION idgen_internal.free_name(parent regclass, schema regnamespace, label text) RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parent_name CONSTANT name := (SELECT relname FROM pg_class WHERE oid = parent);
    name text;
    n int := 1;
BEGIN
    LOOP
        name := format('%s.%I', schema, idgen_internal.partition_name(parent_name, concat(label, '_' || nullif(n, 1))));
        EXIT WHEN to_regclass(name) IS NULL AND to_regtype(name) IS NULL;
        n := n + 1;
    END LOOP;
    RETURN name;
END
$$;
COMMENT ON FUNCTION idgen_internal.free_name IS 'the qualified name for a new partition, with a number added if it is taken';

-- This is most of the work, and needs no lock that holds anybody up.
CREATE OR REPLACE FUNCTION idgen_internal.build_partition(parent regclass, model regclass, name text) RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    PERFORM idgen_internal.check_trusted(model);
    EXECUTE format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING INDEXES'
                   ' INCLUDING STORAGE INCLUDING COMPRESSION)%s', name, parent,
                   (SELECT concat(' USING ' || quote_ident(a.amname), ' TABLESPACE ' || quote_ident(t.spcname))
                    FROM pg_class c LEFT JOIN pg_am a ON a.oid = c.relam LEFT JOIN pg_tablespace t ON t.oid = c.reltablespace
                    WHERE c.oid = parent));
    FOR statement IN SELECT idgen_internal.local_constraints(model, name::regclass) LOOP
        EXECUTE statement;
    END LOOP;
    statement := (SELECT string_agg(action, ', ') FROM idgen_internal.partition_settings(parent, model, name::regclass) action);
    IF statement IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', name, statement);
    END IF;
    PERFORM idgen_internal.close_table(name::regclass, parent);
    RETURN name::regclass;
END
$$;
COMMENT ON FUNCTION idgen_internal.build_partition IS 'creates a table that is ready to become a partition';

-- CREATE TABLE ... PARTITION OF would lock the parent against reads and writes.
CREATE OR REPLACE FUNCTION idgen_internal.attach(parent regclass, child regclass, ids int8range) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_internal.check_trusted(idgen_internal.partition_default(parent));
    PERFORM idgen_internal.check_foreign_keys(child, idgen_internal.referenced_tables(parent), format(
        'ALTER TABLE %s ATTACH PARTITION %s %s', parent, child,
        CASE WHEN ids IS NULL THEN 'DEFAULT'
             ELSE format('FOR VALUES FROM (%L) TO (%s)', lower(ids), coalesce(quote_literal(upper(ids)), 'MAXVALUE')) END));
END
$$;
COMMENT ON FUNCTION idgen_internal.attach IS 'attaches a partition for a range, or with null as the default one';

-- Attaching locks the default partition, and holds up writes to linked tables.  If rows of the new
-- range may be on their way, the parent is locked too: an insert that went on with the old list of
-- partitions would be refused by the default one.
CREATE OR REPLACE FUNCTION idgen_internal.locks_to_attach(parent regclass, from_id bigint) RETURNS regclass[]
LANGUAGE sql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT parent WHERE idgen_internal.partition_default(parent) IS NOT NULL
                                 AND from_id < idgen_internal.first_id_at(clock_timestamp() + '1 minute')
                 UNION ALL
                 SELECT idgen_internal.partition_tree(idgen_internal.partition_default(parent)))
$$;
COMMENT ON FUNCTION idgen_internal.locks_to_attach IS 'the tables to lock against reads and writes, to attach partitions from an ID on';

CREATE OR REPLACE FUNCTION idgen_internal.create_partition(s idgen_internal.step, lock_wait interval, retry_for interval) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parent CONSTANT regclass := s.parent;
    child regclass;
BEGIN
    IF EXISTS (SELECT FROM idgen_internal.partition_bounds(parent) WHERE ids && s.ids) OR NOT idgen_internal.is_fenced(parent, s.fence) THEN
        RETURN;
    END IF;
    child := idgen_internal.build_partition(parent, idgen_internal.partition_newest(parent), idgen_internal.free_name(parent, s.schema, s.label));
    PERFORM idgen_internal.remember_partition(parent, s.ids);
    PERFORM idgen_internal.with_locks(idgen_internal.locks_to_attach(parent, lower(s.ids)), idgen_internal.linked_tables(parent),
                                      format('idgen_internal.attach(%L, %L, %L)', s.parent, child::oid, s.ids), lock_wait, retry_for);
EXCEPTION WHEN check_violation THEN
    NULL;  -- a row has just reached the default partition, and the repair that follows will cover it
END
$$;
COMMENT ON FUNCTION idgen_internal.create_partition IS 'the step that creates a partition';

CREATE OR REPLACE FUNCTION idgen_internal.set_schema(s idgen_internal.step) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s SET SCHEMA %s', s.partition::regclass, s.schema::regnamespace);
    PERFORM idgen_internal.close_table(s.partition, s.parent);
END
$$;
COMMENT ON FUNCTION idgen_internal.set_schema IS 'puts a partition in its policy''s schema; needs its lock';
