--
-- What a swap or a plan could not carry over
--
-- These name every cause at once, and each with its cure.  The rehearsal finds the rest.
--

CREATE OR REPLACE FUNCTION idgen_internal.ownership_blockers(o idgen_internal.object)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    subject CONSTANT text := CASE
        WHEN o.kind = 'publication' THEN format('publication %I', o.name)
        WHEN o.kind = 'function' THEN o.label
        ELSE pg_describe_object('pg_class'::regclass, o.rel, 0) END;
BEGIN
    IF NOT pg_has_role(o.owner, 'USAGE') THEN
        blocker := format('The current role cannot change %s, which belongs to role %s.',
                          subject, o.owner::regrole);
        hint := 'Use a role that is a member of every owner.';
        RETURN NEXT;
    ELSIF o.kind IN ('table', 'view', 'materialized view', 'function')
          AND NOT has_schema_privilege(o.owner, o.schema, 'CREATE') THEN
        blocker := format('Role %s, which owns %s, may not create objects in schema %s.',
                          o.owner::regrole, subject, o.schema::regnamespace);
        hint := format('Run GRANT CREATE ON SCHEMA %s TO %s.',
                       o.schema::regnamespace, o.owner::regrole);
        RETURN NEXT;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.ownership_blockers IS
    'why the current role cannot define an object again as its owner';

CREATE OR REPLACE FUNCTION idgen_internal.recreation_blockers(o idgen_internal.object)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    WITH access_lists (acl) AS (
        SELECT c.relacl
        FROM pg_class c
        WHERE (c.tableoid, c.oid) = (o.classid, o.objid)
        UNION ALL
        SELECT a.attacl
        FROM pg_attribute a
        WHERE ('pg_class'::regclass, a.attrelid) = (o.classid, o.objid)
          AND NOT a.attisdropped
        UNION ALL
        SELECT f.proacl
        FROM pg_proc f
        WHERE (f.tableoid, f.oid) = (o.classid, o.objid)
    ),
    reasons (reason, cure) AS (
        SELECT format('role %s has granted privileges on it', p.grantor::regrole),
               'Have the owner grant those privileges instead.'
        FROM access_lists l
        CROSS JOIN aclexplode(nullif(l.acl, '{}')) p
        WHERE p.grantor <> o.owner
        UNION ALL
        SELECT 'it is tied to ' || pg_describe_object(d.refclassid, d.refobjid, 0),
               'Untie it with ALTER EXTENSION ... DROP.'
        FROM pg_depend d
        WHERE (d.classid, d.objid, d.refclassid) = (o.classid, o.objid, 'pg_extension'::regclass)
        UNION ALL
        SELECT 'it has a security label', 'Remove the label, and set it again afterwards.'
        FROM pg_seclabel l
        WHERE (l.classoid, l.objoid) = (o.classid, o.objid)
    )
    SELECT format('The %s must be created anew, but %s.', o.label, r.reason), r.cure
    FROM reasons r;
END
$$;
COMMENT ON FUNCTION idgen_internal.recreation_blockers IS
    'what an object would lose if it were dropped and created again';

CREATE OR REPLACE FUNCTION idgen_internal.object_blockers(objects idgen_internal.object[])
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    o idgen_internal.object;
BEGIN
    FOREACH o IN ARRAY objects LOOP
        CONTINUE WHEN o.action = 'keep';

        IF o.kind = 'generated column' AND o.action = 'refuse' THEN
            blocker := format('ALTER TABLE cannot widen what generated column %s.%I uses.',
                              o.rel, o.name);
            hint := 'Use idgen_migrate(), which carries generated columns over.';
            RETURN NEXT;
        ELSIF o.action = 'refuse'
              OR o.schema = pg_my_temp_schema()
              OR pg_is_other_temp_schema(o.schema) THEN
            blocker := format('The %s cannot be carried over.', o.label);
            hint := 'Drop what cannot be carried over, and create it again afterwards.';
            RETURN NEXT;
        ELSE
            RETURN QUERY SELECT * FROM idgen_internal.ownership_blockers(o);
            IF o.action <> 'replace' THEN
                RETURN QUERY SELECT * FROM idgen_internal.recreation_blockers(o);
            END IF;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.object_blockers IS 'the objects that cannot follow their table';

CREATE OR REPLACE FUNCTION idgen_internal.table_blockers(rel regclass)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    whole_row CONSTANT smallint := 0;
    original CONSTANT idgen_internal.object := idgen_internal.relation_object(rel);
    c CONSTANT pg_class := (SELECT r FROM pg_class r WHERE r.oid = rel);
BEGIN
    RETURN QUERY SELECT * FROM idgen_internal.ownership_blockers(original);
    RETURN QUERY SELECT * FROM idgen_internal.recreation_blockers(original);

    RETURN QUERY
    WITH reasons (reason, cure) AS (
        SELECT 'it is temporary, foreign or typed', 'Make it an ordinary table.'
        WHERE c.relpersistence = 't' OR c.relkind = 'f' OR c.reloftype <> 0
        UNION ALL
        SELECT 'it takes part in inheritance', 'Untie it with ALTER TABLE ... NO INHERIT.'
        FROM pg_inherits i
        JOIN pg_class child ON child.oid = i.inhrelid
        WHERE (i.inhrelid = rel OR i.inhparent = rel)
          AND NOT child.relispartition
        UNION ALL
        SELECT 'it is being detached', 'Finish that with DETACH PARTITION ... FINALIZE.'
        FROM pg_inherits i
        WHERE i.inhrelid = rel
          AND i.inhdetachpending
        UNION ALL
        SELECT 'a subscription writes to it', 'Drop the subscription first.'
        FROM pg_subscription_rel s
        WHERE s.srrelid = rel
        UNION ALL
        SELECT 'Citus manages it', 'Make it local with undistribute_table().'
        WHERE idgen_internal.is_citus_relation(rel)
        UNION ALL
        SELECT format('index %s is not valid', i.indexrelid::regclass),
               'Drop or rebuild an index that is not valid.'
        FROM pg_index i
        WHERE i.indrelid = rel
          AND NOT i.indisvalid
        UNION ALL
        SELECT format('constraint %I refers to the whole row', k.conname),
               'Name the columns in a check instead.'
        FROM pg_constraint k
        WHERE (k.conrelid, k.contype) = (rel, 'c')
          AND whole_row = ANY (k.conkey)
    )
    SELECT format('Table %s cannot be replaced, because %s.', rel, r.reason), r.cure
    FROM reasons r;
END
$$;
COMMENT ON FUNCTION idgen_internal.table_blockers IS
    'why no other table can take this one''s place';

CREATE OR REPLACE FUNCTION idgen_internal.reference_blockers(k pg_constraint)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT format('Foreign key %I of table %s needs the REFERENCES privilege on table %s.',
                  k.conname, k.conrelid::regclass, k.confrelid::regclass),
           'Have that privilege granted to the current role.'::text
    FROM unnest(k.confkey) referenced
    WHERE NOT has_column_privilege(k.confrelid, referenced, 'REFERENCES');

    RETURN QUERY
    SELECT format('Foreign key %I of table %s is disabled, and would come back enabled.',
                  k.conname, k.conrelid::regclass),
           format('Run ALTER TABLE %s ENABLE TRIGGER ALL, or drop the key.', t.tgrelid::regclass)
    FROM pg_trigger t
    WHERE t.tgconstraint = k.oid
      AND t.tgenabled <> 'O';
END
$$;
COMMENT ON FUNCTION idgen_internal.reference_blockers IS
    'why a foreign key cannot be added again as it is';

-- PostgreSQL simplifies a partition key whenever a session first needs it, as whichever role is
-- current.  So no change of such a table, or of a foreign key to it, is safe for a mightier role.
CREATE OR REPLACE FUNCTION idgen_internal.partition_expression_blockers(tables regclass[])
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    WITH linked (rel) AS (
        SELECT unnest(tables)
        UNION
        SELECT unnest(ARRAY[k.conrelid, k.confrelid])
        FROM idgen_internal.keys_around(tables) k
    )
    SELECT format('The partition key of table %s calls its owner''s code, which would run with the '
                  'rights of role %I.', c.oid::regclass, current_user),
           format('Make the call as role %s.', c.relowner::regrole)
    FROM pg_partitioned_table p
    JOIN pg_class c ON c.oid = p.partrelid
    WHERE p.partexprs IS NOT NULL
      AND pg_has_role(c.relowner, 'USAGE')
      AND NOT pg_has_role(c.relowner, current_user, 'USAGE')
      AND pg_partition_root(c.oid) IN (SELECT pg_partition_root(l.rel) FROM linked l)
      AND EXISTS (SELECT FROM pg_depend d
                  WHERE (d.classid, d.objid, d.objsubid) = (c.tableoid, c.oid, 0)
                    AND d.refclassid = ANY ('{pg_proc, pg_operator, pg_type}'::regclass[]));
END
$$;
COMMENT ON FUNCTION idgen_internal.partition_expression_blockers IS
    'the partition keys around these tables that only their owner may safely work beside';

CREATE OR REPLACE FUNCTION idgen_internal.swap_blockers(
    tables regclass[],
    widened idgen_internal.table_column[],
    kept_keys oid[] DEFAULT '{}')
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rel regclass;
    k pg_constraint;
BEGIN
    FOREACH rel IN ARRAY tables LOOP
        RETURN QUERY SELECT * FROM idgen_internal.table_blockers(rel);
    END LOOP;
    RETURN QUERY SELECT * FROM idgen_internal.partition_expression_blockers(tables);

    RETURN QUERY
    SELECT *
    FROM idgen_internal.object_blockers(
        idgen_internal.affected_objects(tables, widened, is_swap => true));

    FOR k IN SELECT * FROM idgen_internal.keys_around(tables) LOOP
        RETURN QUERY SELECT * FROM idgen_internal.reference_blockers(k);
        IF k.convalidated AND k.oid <> ALL (kept_keys) THEN
            RETURN QUERY SELECT * FROM idgen_internal.validation_blockers(k);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_blockers IS 'what a swap of these tables cannot carry over';

-- A query takes no lock on a function or a row type, so the swap cannot make it wait in time.
CREATE OR REPLACE FUNCTION idgen_internal.swap_warnings(
    tables regclass[],
    widened idgen_internal.table_column[])
RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT format('A call that is under way at the swap may fail once, for these functions: %s.',
                  string_agg(o.objid::regprocedure::text, ', '))
    FROM unnest(idgen_internal.affected_objects(tables, widened, is_swap => true)) o
    WHERE o.kind = 'function'
    HAVING count(*) > 0;

    RETURN QUERY
    SELECT format('A replaced table has a new OID, and column %s.%I may hold the old one.',
                  c.oid::regclass, a.attname)
    FROM pg_attribute a
    JOIN pg_class c ON c.oid = a.attrelid
    WHERE cardinality(tables) > 0
      AND a.atttypid IN ('regclass'::regtype, 'regclass[]'::regtype)
      AND c.relkind IN ('r', 'p')
      AND NOT c.relispartition
      AND c.relnamespace NOT IN ('pg_catalog'::regnamespace, 'idgen_internal'::regnamespace);
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_warnings IS 'what the application may notice of a swap';
