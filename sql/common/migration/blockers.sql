--
-- Moving a key to idgen_next(): what prevents the move
--

CREATE OR REPLACE FUNCTION idgen_internal.migration_widening_blockers(key_table regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    WITH col AS (
        SELECT c.*, a.atttypid, a.attinhcount, t.reloftype
        FROM idgen_internal.migration_columns(key_table, key_column) c
             JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.rel, c.attnum)
             JOIN pg_class t ON t.oid = c.rel
        WHERE c.narrow
    )
    SELECT format('Column %s is part of a partition key, whose type cannot change.', label),
           'Copy the rows to a new partitioned table that has a bigint column.'
    FROM col JOIN pg_depend ON (classid, objid, objsubid, deptype) = ('pg_class'::regclass, rel, attnum, 'i')
    UNION ALL
    SELECT format('Column %s has the narrow domain %s.', label, atttypid::regtype),
           'Change the column to a domain over bigint.'
    FROM col WHERE atttypid NOT IN ('smallint'::regtype, 'integer'::regtype) AND NOT inherited
    UNION ALL
    SELECT format('Column %s is inherited from more than one table.', label),
           'Leave it one parent with ALTER TABLE ... NO INHERIT, and add the others again afterwards.'
    FROM col WHERE attinhcount > 1
    UNION ALL
    SELECT format('Column %s is defined by type %s.', label, reloftype::regtype),
           'Untie the table from the type with ALTER TABLE ... NOT OF.'
    FROM col WHERE reloftype <> 0
    UNION ALL
    -- A change of type creates the column's foreign keys anew.
    SELECT format('Foreign key %I of table %s needs the REFERENCES privilege on table %s.',
                  c.conname, rel, c.confrelid::regclass),
           'Have that privilege granted to the current role.'
    FROM col JOIN pg_constraint c ON (c.conrelid, c.conparentid) = (rel, 0) AND attnum = ANY (c.conkey),
         unnest(c.confkey) referenced
    WHERE NOT has_column_privilege(c.confrelid, referenced, 'REFERENCES')
    UNION ALL
    -- ALTER TABLE drops the parent's index before it has seen to such a key, and fails.
    SELECT format('Foreign key %I of table %s refers to partition %s.', c.conname, c.conrelid::regclass, rel),
           'Drop a foreign key to a single partition, and add it again afterwards.'
    FROM col JOIN pg_constraint c ON (c.confrelid, c.conparentid) = (rel, 0) AND attnum = ANY (c.confkey)
         JOIN pg_class i ON i.oid = c.conindid
    WHERE i.relispartition
    UNION ALL
    -- ALTER TABLE rebuilds the index, but only those foreign keys whose own columns change.
    SELECT format('Foreign key %I of table %s needs index %s, which includes column %s.',
                  c.conname, c.conrelid::regclass, c.conindid::regclass, label),
           'Drop a foreign key whose index includes the column, and add it again afterwards.'
    FROM col JOIN pg_constraint c ON (c.confrelid, c.conparentid) = (rel, 0)
         JOIN pg_index i ON i.indexrelid = c.conindid AND attnum = ANY (i.indkey)
    WHERE NOT EXISTS (SELECT FROM col k WHERE k.rel = c.confrelid AND k.attnum = ANY (c.confkey))
$$;
COMMENT ON FUNCTION idgen_internal.migration_widening_blockers IS 'why the definition of a column keeps it narrow';

CREATE OR REPLACE FUNCTION idgen_internal.migration_dependent_blockers(key_table regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE col AS (SELECT * FROM idgen_internal.migration_columns(key_table, key_column) WHERE narrow),
    dependent AS (
        SELECT label, d.classid, d.objid,
               coalesce(pg_describe_object(v.tableoid, v.oid, 0), pg_describe_object(d.classid, d.objid, 0)) AS name,
               -- ALTER TABLE rebuilds the first three and the column's own default; the plan, views and policies.
               d.classid = ANY ('{pg_class, pg_constraint, pg_statistic_ext}'::regclass[])
                   OR (e.adnum = attnum OR v.relkind = 'v' OR pg_has_role(guarded.relowner, 'USAGE')) IS TRUE AS rebuilt
        FROM col JOIN pg_depend d ON (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, rel, attnum)
             LEFT JOIN pg_attrdef e ON (e.tableoid, e.oid) = (d.classid, d.objid)
             LEFT JOIN pg_rewrite w ON (w.tableoid, w.oid, w.rulename) = (d.classid, d.objid, '_RETURN')
             LEFT JOIN pg_class v ON v.oid = w.ev_class
             LEFT JOIN (pg_policy p JOIN pg_class guarded ON guarded.oid = polrelid) ON (p.tableoid, p.oid) = (d.classid, d.objid)
    ), holder (rel, type, stored_in) AS (
        -- The types that contain a table's rows, down to the columns that store them
        SELECT rel, reltype, NULL COLLATE "default" FROM col JOIN pg_class c ON c.oid = rel
        UNION
        SELECT h.rel,
               CASE WHEN d.classid = 'pg_type'::regclass THEN d.objid
                    WHEN c.relkind IN ('c', 'f', 'v') THEN c.reltype END,
               CASE WHEN c.relkind NOT IN ('c', 'f', 'v') THEN pg_describe_object(d.classid, d.objid, d.objsubid) END
        FROM holder h JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_type'::regclass, h.type)
             LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid)
    )
    SELECT format('Column %s is used by %s.', label, name),
           'Drop what uses a column, and create it again afterwards.'
    FROM dependent WHERE NOT rebuilt
    UNION ALL
    SELECT format('Column %s is used by %s, which calls %s.', label, name, p.oid::regprocedure),
           'Make the function take bigint, or drop its caller and create it again afterwards.'
    FROM dependent JOIN pg_depend d USING (classid, objid)
         JOIN pg_proc p ON (p.tableoid, p.oid) = (d.refclassid, d.refobjid)
    WHERE rebuilt AND p.proargtypes::regtype[] && '{smallint, integer}' AND 'bigint'::regtype <> ALL (p.proargtypes)
    UNION ALL
    SELECT format('Rows of table %s are stored in %s.', rel, stored_in),
           'Give a column that stores rows another type, such as jsonb.'
    FROM holder WHERE stored_in IS NOT NULL
$$;
COMMENT ON FUNCTION idgen_internal.migration_dependent_blockers IS 'the objects that keep a column narrow';

-- The plan restores a view's query, options, owner, grants and comments.  A view
-- with anything more is left to its owner.
CREATE OR REPLACE FUNCTION idgen_internal.migration_view_blockers(key_table regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    WITH dropped AS (SELECT rel FROM idgen_internal.migration_views(key_table, key_column))
    SELECT format('View %s must be created anew, but %s.', rel, reason),
           'Drop the view yourself, and create it again afterwards.'
    FROM dropped JOIN pg_class v ON v.oid = rel JOIN pg_type t ON t.oid = v.reltype, LATERAL (
        SELECT pg_describe_object(classid, objid, objsubid) || ' depends on it' FROM pg_depend
        WHERE (refclassid, refobjid) IN ((v.tableoid, v.oid), (t.tableoid, t.oid), (t.tableoid, t.typarray))
          AND deptype <> 'i'
          AND (classid, objid, refobjid) NOT IN (
              SELECT w.tableoid, w.oid, v.oid FROM pg_rewrite w
              WHERE w.rulename = '_RETURN' AND w.ev_class IN (TABLE dropped))
        UNION ALL
        SELECT 'it is tied to ' || pg_describe_object(refclassid, refobjid, 0) FROM pg_depend
        WHERE (classid, objid, refclassid) = (v.tableoid, v.oid, 'pg_extension'::regclass)
        UNION ALL
        SELECT 'it has a security label' FROM pg_seclabel WHERE (classoid, objoid) = (v.tableoid, v.oid)
        UNION ALL
        SELECT format('role %s has granted privileges on it', grantor::regrole)
        FROM (SELECT v.relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = v.oid) a (acl), aclexplode(acl)
        WHERE grantor <> v.relowner
        UNION ALL
        SELECT 'it is temporary' WHERE v.relpersistence = 't'
        UNION ALL
        SELECT format('it belongs to role %s', v.relowner::regrole) WHERE NOT pg_has_role(v.relowner, 'USAGE')
        UNION ALL
        SELECT format('its owner may not create objects in schema %s', v.relnamespace::regnamespace)
        WHERE NOT has_schema_privilege(v.relowner, v.relnamespace, 'CREATE') AND current_setting('is_superuser') = 'off'
    ) r (reason)
$$;
COMMENT ON FUNCTION idgen_internal.migration_view_blockers IS 'why a view cannot be dropped and restored';

CREATE OR REPLACE FUNCTION idgen_internal.migration_blockers(key_table regclass, key_column name)
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM idgen_internal.migration_key_blockers(key_table, key_column)
    UNION ALL SELECT * FROM idgen_internal.migration_widening_blockers(key_table, key_column)
    UNION ALL SELECT * FROM idgen_internal.migration_dependent_blockers(key_table, key_column)
    UNION ALL SELECT * FROM idgen_internal.migration_view_blockers(key_table, key_column)
    UNION ALL SELECT * FROM idgen_internal.migration_citus_blockers(key_table, key_column)
    UNION ALL SELECT * FROM idgen_internal.migration_partman_blockers(key_table, key_column)
    UNION ALL SELECT * FROM idgen_internal.migration_timescaledb_blockers(key_table, key_column)
    UNION ALL SELECT * FROM idgen_internal.migration_generator_blockers()
    UNION ALL SELECT * FROM idgen_internal.migration_value_blockers(key_table, key_column)
$$;
COMMENT ON FUNCTION idgen_internal.migration_blockers IS 'all that prevents a migration by either method';
