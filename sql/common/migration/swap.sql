--
-- Putting new tables in the place of old ones, in one short transaction
--
-- All statements are collected under the locks, and then run by phase:
--
--   10  drop the foreign keys, and the functions and views whose types change
--   20  the caller renames the old tables, and gives their names to the new ones
--   30  bind the other users of the tables anew, and hand over the sequences
--   40  the caller disposes of the old tables, and names the indexes
--   50  make everything else again
--
-- A statement that holds an expression runs as the owner of its object, and any other as the caller.
--

DO $$
BEGIN
    IF to_regtype('idgen_internal.statement') IS NULL THEN
        CREATE TYPE idgen_internal.statement AS (phase numeric, owner oid, schema oid, sql text);
        COMMENT ON TYPE idgen_internal.statement IS 'a statement of a swap, and the role that runs it';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION idgen_internal.execute_all(statements text[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET default_tablespace = '' SET check_function_bodies = off SET client_min_messages = warning AS $$
DECLARE
    statement text;
BEGIN
    FOREACH statement IN ARRAY array_remove(statements, NULL) LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.execute_all IS 'runs statements in order';

CREATE OR REPLACE FUNCTION idgen_internal.execute_as_owner(rel regclass, VARIADIC statements text[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_internal.as_owner(rel, format('idgen_internal.execute_all(%L)', statements));
END
$$;
COMMENT ON FUNCTION idgen_internal.execute_as_owner IS 'runs statements with the rights of a table''s owner';

CREATE OR REPLACE FUNCTION idgen_internal.execute_phases(statements idgen_internal.statement[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batch record;
BEGIN
    FOR batch IN SELECT owner, schema, array_agg(sql ORDER BY ordinality) AS list FROM unnest(statements) WITH ORDINALITY
                 GROUP BY phase, owner, schema ORDER BY phase, min(ordinality)
    LOOP
        IF batch.owner IS NULL THEN
            PERFORM idgen_internal.execute_all(batch.list);
        ELSE
            PERFORM idgen_internal.as_role(batch.owner, batch.schema, format('idgen_internal.execute_all(%L)', batch.list));
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.execute_phases IS 'runs the statements of a swap';

CREATE OR REPLACE FUNCTION idgen_internal.table_users(tables regclass[]) RETURNS TABLE (classid oid, objid oid, uses_type boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 20 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT d.classid, d.objid, bool_or(d.refclassid = 'pg_type'::regclass)
    FROM pg_class c JOIN pg_type t ON t.oid = c.reltype,
         LATERAL (VALUES (c.tableoid, c.oid), (t.tableoid, t.oid), (t.tableoid, t.typarray)
                  UNION ALL
                  SELECT c.tableoid, s.objid FROM pg_depend s JOIN pg_sequence ON seqrelid = s.objid
                  WHERE (s.classid, s.refclassid, s.refobjid, s.deptype) = (c.tableoid, c.tableoid, c.oid, 'i')) used (class, id)
         JOIN pg_depend d ON (d.refclassid, d.refobjid) = (used.class, used.id) AND d.deptype <> 'i'
    WHERE c.oid = ANY (tables) GROUP BY 1, 2;
END
$$;
COMMENT ON FUNCTION idgen_internal.table_users IS 'the objects that depend on some tables, their row types or their identities';

CREATE OR REPLACE FUNCTION idgen_internal.keys_around(tables regclass[]) RETURNS SETOF pg_constraint
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT * FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 AND (conrelid = ANY (tables) OR confrelid = ANY (tables))
                 ORDER BY oid;  -- which is the order in which their actions run
END
$$;
COMMENT ON FUNCTION idgen_internal.keys_around IS 'the foreign keys from and to some tables';

CREATE OR REPLACE FUNCTION idgen_internal.swap_locks(tables regclass[]) RETURNS regclass[]
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT unnest(tables)
                 UNION SELECT idgen_internal.partition_tree(rel) FROM idgen_internal.keys_around(tables), unnest(ARRAY[conrelid, confrelid]) rel
                 UNION SELECT objid FROM pg_depend JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
                       WHERE refclassid = classid AND refobjid = ANY (tables)
                 UNION SELECT ev_class FROM idgen_internal.table_users(tables) JOIN pg_rewrite w ON (w.tableoid, w.oid) = (classid, objid)
                 UNION SELECT polrelid FROM idgen_internal.table_users(tables) JOIN pg_policy p ON (p.tableoid, p.oid) = (classid, objid))
$$;
COMMENT ON FUNCTION idgen_internal.swap_locks IS 'the tables, sequences and views that a swap locks';

-- The caller sees to the views in "renewed", whose columns change their types, and to the foreign keys in "kept".
CREATE OR REPLACE FUNCTION idgen_internal.swap_statements(tables regclass[], renewed regclass[], kept oid[]) RETURNS idgen_internal.statement[]
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        WITH users AS (SELECT * FROM idgen_internal.table_users(tables)),
        swapped AS (SELECT oid, relowner, relnamespace, (SELECT count(*) FROM pg_partition_ancestors(oid)) / 1000.0 AS depth FROM pg_class WHERE oid = ANY (tables)),
        functions AS (SELECT p.*, uses_type, 'ROUTINE ' || p.oid::regprocedure AS name FROM users JOIN pg_proc p ON (p.tableoid, p.oid) = (classid, objid))
        SELECT (phase, owner, schema, sql)::idgen_internal.statement FROM (
            SELECT phase, NULL::oid, NULL::oid, sql FROM idgen_internal.keys_around(tables) k,
                   LATERAL (VALUES (10::numeric, format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)), (54, idgen_internal.add_statement(k))) s (phase, sql)
            WHERE k.oid <> ALL (kept)
            UNION ALL
            SELECT 11, NULL, NULL, 'DROP ' || name FROM functions WHERE uses_type
            UNION ALL
            SELECT 30, relowner, relnamespace, format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass,
                                                      'WITH (' || idgen_internal.option_list(reloptions) || ')', pg_get_viewdef(v.oid))
            FROM users JOIN pg_rewrite w ON (w.tableoid, w.oid, w.rulename) = (classid, objid, '_RETURN') JOIN pg_class v ON v.oid = ev_class
            WHERE v.oid <> ALL (renewed)
            UNION ALL
            SELECT 30, relowner, relnamespace, format('ALTER POLICY %I ON %s %s', polname, polrelid::regclass, idgen_internal.policy_clauses(p))
            FROM users JOIN pg_policy p ON (p.tableoid, p.oid) = (classid, objid) JOIN pg_class c ON c.oid = polrelid WHERE polrelid <> ALL (tables)
            UNION ALL
            SELECT 30, proowner, pronamespace, pg_get_functiondef(oid) FROM functions
            UNION ALL
            SELECT 31, NULL, NULL, idgen_internal.grant_statements(name, proowner, coalesce(proacl, acldefault('f', proowner))) FROM functions WHERE uses_type
            UNION ALL
            SELECT 31, NULL, NULL, format('COMMENT ON %s IS %L', name, obj_description(oid, 'pg_proc')) FROM functions WHERE uses_type
            UNION ALL
            SELECT 32, NULL, NULL, idgen_internal.sequence_statements(oid) FROM swapped
            UNION ALL
            -- A cached plan may hold an old row type, as in NULL::orders.  A change of operators discards all plans.
            (SELECT 33, relowner, relnamespace, format('CREATE OPERATOR %1$s.#@#@# (FUNCTION = booleq, LEFTARG = bool, RIGHTARG = bool);'
                                                       'DROP OPERATOR %1$s.#@#@# (bool, bool)', relnamespace::regnamespace) FROM swapped LIMIT 1)
            UNION ALL
            SELECT 50, relowner, relnamespace, idgen_internal.setting_statements(oid) FROM swapped
            UNION ALL
            SELECT 51 + depth, relowner, relnamespace, idgen_internal.behavior_statements(oid) FROM swapped
            UNION ALL
            SELECT 52, NULL, NULL, idgen_internal.access_statements(oid) FROM swapped
        ) s (phase, owner, schema, sql));
END
$$;
COMMENT ON FUNCTION idgen_internal.swap_statements IS 'what every swap does, in the phases 10, 30 and 50';

CREATE OR REPLACE FUNCTION idgen_internal.publications_of(tables regclass[])
RETURNS TABLE (name name, owner oid, via_root boolean, by_name boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT pubname, pubowner, pubviaroot, NOT by_schema
    FROM pg_publication p, LATERAL (SELECT puballtables OR EXISTS (
             SELECT FROM pg_publication_namespace JOIN pg_class c ON relnamespace = pnnspid WHERE pnpubid = p.oid AND c.oid = ANY (tables))) s (by_schema)
    WHERE by_schema OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = ANY (tables))
$$;
COMMENT ON FUNCTION idgen_internal.publications_of IS 'the publications that hold any of these tables';

CREATE OR REPLACE FUNCTION idgen_internal.swap_blockers(tables regclass[]) RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
    WITH users AS (
        SELECT u.*, coalesce(pg_describe_object(c.tableoid, c.oid, 0), pg_describe_object(classid, objid, 0)) AS name,
               coalesce(c.relowner, f.proowner) AS owner, coalesce(c.relnamespace, f.pronamespace) AS schema,
               CASE WHEN f.oid IS NOT NULL THEN f.prokind IN ('f', 'p') AND NOT (uses_type AND EXISTS (
                        SELECT FROM pg_depend WHERE (refclassid, refobjid) = (f.tableoid, f.oid)
                        UNION ALL SELECT FROM pg_depend d WHERE (d.classid, d.objid, d.deptype) = (f.tableoid, f.oid, 'e')))
                    WHEN w.oid IS NOT NULL THEN c.oid = ANY (tables) OR (c.relkind, w.rulename) = ('v', '_RETURN') AND c.relpersistence <> 't'
                    WHEN p.oid IS NOT NULL THEN true
                    ELSE NOT uses_type AND (EXISTS (SELECT FROM pg_constraint WHERE (tableoid, oid, contype) = (classid, objid, 'f')) OR EXISTS (
                        SELECT FROM pg_depend d WHERE (d.classid, d.objid, d.refclassid) = (u.classid, u.objid, 'pg_class'::regclass)
                                                  AND d.refobjid = ANY (tables) AND d.deptype IN ('a', 'i', 'S')
                        AND NOT EXISTS (SELECT FROM pg_trigger t WHERE (t.tableoid, t.oid) = (d.classid, d.objid) AND tgrelid <> ALL (tables)))) END AS is_carried
        FROM idgen_internal.table_users(tables) u
             LEFT JOIN pg_proc f ON (f.tableoid, f.oid) = (classid, objid)
             LEFT JOIN pg_rewrite w ON (w.tableoid, w.oid) = (classid, objid)
             LEFT JOIN pg_policy p ON (p.tableoid, p.oid) = (classid, objid)
             LEFT JOIN pg_class c ON c.oid = coalesce(w.ev_class, p.polrelid)
    ), owned (name, owner, schema) AS (
        SELECT name, owner, schema FROM users WHERE owner IS NOT NULL AND is_carried
        UNION SELECT pg_describe_object(tableoid, oid, 0), relowner, CASE WHEN oid = ANY (tables) THEN relnamespace END FROM pg_class
              WHERE oid = ANY (tables) OR oid IN (SELECT conrelid FROM idgen_internal.keys_around(tables))
        UNION SELECT format('publication %I', name), owner, NULL FROM idgen_internal.publications_of(tables) WHERE by_name
    )
    SELECT format('A new table cannot take the place of the old one in %s.', name), 'Drop what cannot follow, and create it again afterwards.'
    FROM users WHERE NOT is_carried
    UNION ALL
    SELECT format('The current role cannot change %s, which belongs to role %s.', name, owner::regrole), 'Use a role that is a member of every owner.'
    FROM owned WHERE NOT pg_has_role(owner, 'USAGE')
    UNION ALL
    SELECT format('Role %s, which owns %s, may not create objects in schema %s.', owner::regrole, name, schema::regnamespace),
           format('Run GRANT CREATE ON SCHEMA %s TO %s.', schema::regnamespace, owner::regrole)
    FROM owned WHERE NOT has_schema_privilege(owner, schema, 'CREATE')
    UNION ALL
    SELECT format('Foreign key %I of table %s needs the REFERENCES privilege on table %s.', conname, conrelid::regclass, confrelid::regclass),
           'Have that privilege granted to the current role.'
    FROM idgen_internal.keys_around(tables), unnest(confkey) referenced WHERE NOT has_column_privilege(confrelid, referenced, 'REFERENCES')
    UNION ALL
    SELECT b.* FROM idgen_internal.keys_around(tables) k, idgen_internal.validation_blockers(k) b WHERE k.convalidated AND k.confrelid = ANY (tables)
    UNION ALL
    SELECT format('Table %s cannot be replaced, because %s.', c.oid::regclass, reason), hint FROM pg_class c, LATERAL (
        SELECT 'it is temporary, foreign or typed', 'Make it an ordinary table.' WHERE relpersistence = 't' OR relkind = 'f' OR reloftype <> 0
        UNION ALL
        SELECT 'it takes part in inheritance', 'Untie it with ALTER TABLE ... NO INHERIT.' FROM pg_inherits JOIN pg_class child ON child.oid = inhrelid
        WHERE c.oid IN (inhrelid, inhparent) AND NOT child.relispartition
        UNION ALL
        SELECT 'a subscription writes to it', 'Drop the subscription first.' FROM pg_subscription_rel WHERE srrelid = c.oid
        UNION ALL
        SELECT 'Citus manages it', 'Make it local with undistribute_table().' WHERE idgen_internal.is_citus_relation(c.oid)
        UNION ALL
        SELECT 'it is tied to ' || pg_describe_object(refclassid, refobjid, 0), 'Untie it with ALTER EXTENSION ... DROP.' FROM pg_depend
        WHERE (classid, objid, refclassid) = (c.tableoid, c.oid, 'pg_extension'::regclass)
        UNION ALL
        SELECT 'it has a security label', 'Remove the label, and set it again afterwards.' FROM pg_seclabel WHERE (classoid, objoid) = (c.tableoid, c.oid)
        UNION ALL
        SELECT format('index %s is not valid', indexrelid::regclass), 'Drop or rebuild an index that is not valid.' FROM pg_index WHERE indrelid = c.oid AND NOT indisvalid
        UNION ALL
        SELECT format('constraint %I refers to the whole row', conname), 'Name the columns in a check instead.' FROM pg_constraint
        WHERE (conrelid, contype) = (c.oid, 'c') AND 0 = ANY (conkey)
        UNION ALL
        SELECT format('role %s has granted privileges on it', grantor::regrole), 'Have the owner grant them instead.'
        FROM (SELECT c.relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped) a (acl), aclexplode(acl) WHERE grantor <> c.relowner
    ) r (reason, hint) WHERE c.oid = ANY (tables)
$$;
COMMENT ON FUNCTION idgen_internal.swap_blockers IS 'what a swap could not carry over';

CREATE OR REPLACE FUNCTION idgen_internal.unfinished_keys(tables regclass[]) RETURNS TABLE (referenced regclass, referring regclass, root regclass, is_valid boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT confrelid, conrelid, root, convalidated FROM idgen_internal.keys_around(tables) k JOIN pg_class c ON c.oid = conrelid, idgen_internal.read_mark(k)
    WHERE starts_with(obj_description(k.oid, 'pg_constraint'), idgen_internal.validation_mark()) AND pg_has_role(relowner, 'USAGE')
$$;
COMMENT ON FUNCTION idgen_internal.unfinished_keys IS 'the marked foreign keys from and to some tables';

CREATE OR REPLACE FUNCTION idgen_internal.finish_key(tables regclass[], lock_wait interval, retry_for interval) RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k record;
    detail text;
BEGIN
    SELECT * INTO k FROM idgen_internal.unfinished_keys(tables) ORDER BY is_valid AND root IS NOT NULL, referring LIMIT 1;
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF k.is_valid AND k.root IS NOT NULL THEN
        PERFORM idgen_internal.as_owner(k.root, format('idgen_internal.join_keys(%L, %L, %L, %L)', k.referenced::oid, k.root::oid, lock_wait, retry_for));
        RETURN format('joined the foreign keys from the partitions of %s to %s', k.root, k.referenced);
    END IF;
    PERFORM idgen_internal.as_owner(k.referring, format('idgen_internal.validate_keys(%L, %L, %L)', k.referenced::oid, k.referring::oid, retry_for));
    RETURN format('validated the foreign keys from %s to %s', k.referring, k.referenced);
EXCEPTION WHEN foreign_key_violation THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RAISE foreign_key_violation USING
        MESSAGE = SQLERRM, DETAIL = detail,
        HINT = 'The migration has taken effect, but this row broke the foreign key before.  Correct it, and repeat the call.';
END
$$;
COMMENT ON FUNCTION idgen_internal.finish_key IS 'takes one step to finish the foreign keys after a swap; returns what it did, or null';
