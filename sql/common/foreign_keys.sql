--
-- Adding a foreign key again without holding up the application
--
-- A key comes back NOT VALID, which reads no row and already checks new ones.  Its comment
-- marks it until it is validated, so that a later call can finish the work.  Before
-- PostgreSQL 18 a partitioned table cannot have such a key.  Then each of its partitions
-- gets one, and once they are valid, a key on the table adopts them.  Keys come back in the
-- order of their OIDs, which is the order in which their actions run.
--

-- pg_constraint has no index on the referenced table, but each enforced key has triggers there.
CREATE OR REPLACE FUNCTION idgen_internal.foreign_keys_to(rel regclass) RETURNS SETOF pg_constraint
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    tables CONSTANT oid[] := ARRAY(SELECT relid::oid FROM pg_partition_ancestors(rel) UNION SELECT idgen_internal.partition_tree(rel));
BEGIN
    RETURN QUERY
    SELECT * FROM pg_constraint
    WHERE oid = ANY (ARRAY(SELECT tgconstraint FROM pg_trigger WHERE tgrelid = ANY (tables) AND tgparentid = 0)
                     || ARRAY(SELECT oid FROM pg_constraint  -- NOT ENFORCED
                              WHERE current_setting('server_version_num')::int >= 180000 AND confrelid = ANY (tables) AND NOT convalidated))
      AND contype = 'f' AND conparentid = 0 AND confrelid = ANY (tables)
    ORDER BY conrelid, conname;
END
$$;
COMMENT ON FUNCTION idgen_internal.foreign_keys_to IS 'the foreign keys to a table, or to a table above or below it';

-- PostgreSQL checks a foreign key with one query.  Forced row security could hide rows from it, and
-- planning it runs the code of the referenced table's owner.  But if the role may not read the
-- referring table, PostgreSQL checks row by row, as each table's owner and past row security.
CREATE OR REPLACE FUNCTION idgen_internal.check_foreign_keys(referring regclass, referenced regclass[], statement text) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Each partition is checked by itself.  Its parent stays readable, since it may be the referenced table.
    tables CONSTANT regclass[] := ARRAY(SELECT t FROM idgen_internal.partition_tree(referring) t JOIN pg_class ON oid = t
                                        WHERE referenced <> '{}' AND relkind = 'r');
    revokes text;
    grants text;
    own_key text;
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = ANY (referenced || tables) AND (row_security_active(oid) OR NOT pg_has_role(relowner, current_user, 'USAGE'))) THEN
        -- The role may also read as a member of PUBLIC or of a group.
        SELECT string_agg(format('REVOKE %s FROM %s', privilege, role), '; '),
               string_agg(format('GRANT %s TO %s %s', privilege, role, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END), '; ')
        INTO revokes, grants
        FROM pg_class c,
             LATERAL (SELECT NULL::name, coalesce(c.relacl, acldefault('r', c.relowner))
                      UNION ALL
                      SELECT attname, attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped) acl (attname, items),
             aclexplode(items), format('SELECT %s ON %s', '(' || quote_ident(attname) || ')', c.oid::regclass) privilege,
             coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') role
        WHERE c.oid = ANY (tables) AND privilege_type = 'SELECT' AND grantor = c.relowner AND (grantee = 0 OR pg_has_role(grantee, 'USAGE'));

        -- A table that refers to itself must still let its key be looked up.
        SELECT 'SELECT (' || string_agg(quote_ident(attname), ', ') || ') ON ' || referring INTO own_key
        FROM pg_constraint JOIN pg_attribute ON attrelid = confrelid AND attnum = ANY (confkey)
        WHERE (conrelid, confrelid, convalidated) = (referring, referring, false);
        EXECUTE concat_ws('; ', revokes, 'GRANT ' || own_key || ' TO CURRENT_USER');
        PERFORM idgen_internal.check_trusted(t) FROM unnest(referenced) t
        WHERE EXISTS (SELECT FROM unnest(tables) rel WHERE has_any_column_privilege(rel, 'SELECT'));
    END IF;
    EXECUTE statement;
    EXECUTE concat_ws('; ', 'REVOKE ' || own_key || ' FROM CURRENT_USER', grants);
END
$$;
COMMENT ON FUNCTION idgen_internal.check_foreign_keys IS 'runs a statement that checks the foreign keys of a table, safely';

CREATE OR REPLACE FUNCTION idgen_internal.validation_mark() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '(idgen_maintain will validate this) ';
COMMENT ON FUNCTION idgen_internal.validation_mark IS 'how the comment of a foreign key starts until it is validated';

CREATE OR REPLACE FUNCTION idgen_internal.key_holders(rel regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT rel WHERE current_setting('server_version_num')::int >= 180000
    UNION ALL
    SELECT t FROM idgen_internal.partition_tree(rel) t JOIN pg_class ON oid = t
    WHERE current_setting('server_version_num')::int < 180000 AND relkind = 'r'
      AND (t = rel OR relispartition AND NOT idgen_internal.is_citus_relation(t))
$$;
COMMENT ON FUNCTION idgen_internal.key_holders IS 'the tables that can have a NOT VALID foreign key for this one';

-- A key gets a hidden constraint for each partition that it refers to, which may have taken the name of the next key.
-- The statements stay apart, since Citus sends the whole text of one to its workers.
CREATE OR REPLACE FUNCTION idgen_internal.create_key(rel regclass, name name, definition text, comment text) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hidden CONSTANT oid := (SELECT k.oid FROM pg_constraint k JOIN pg_constraint up ON (up.oid, up.conrelid) = (k.conparentid, rel)
                            WHERE (k.conrelid, k.conname) = (rel, name));
BEGIN
    IF hidden IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', rel, name, concat(hidden, '_', name)::name);
    END IF;
    EXECUTE format('ALTER TABLE %s ADD CONSTRAINT %I %s', rel, name, definition);
    EXECUTE format('COMMENT ON CONSTRAINT %I ON %s IS %L', name, rel, comment);
END
$$;
COMMENT ON FUNCTION idgen_internal.create_key IS 'gives one table a foreign key with this name and comment';

CREATE OR REPLACE FUNCTION idgen_internal.add_foreign_key(rel regclass, name name, definition text, was_valid boolean, comment text) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    holder regclass;
BEGIN
    FOR holder IN SELECT idgen_internal.key_holders(rel) WHERE was_valid LOOP
        PERFORM idgen_internal.create_key(holder, name, definition || ' NOT VALID',
            concat(idgen_internal.validation_mark(), CASE WHEN holder <> rel THEN format('(for %s) ', to_json(rel::text)) END, comment));
    END LOOP;
    IF NOT FOUND THEN
        PERFORM idgen_internal.create_key(rel, name, definition, comment);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.add_foreign_key IS 'adds a foreign key, and leaves its validation for later';

CREATE OR REPLACE FUNCTION idgen_internal.add_statement(k pg_constraint) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT idgen_internal.add_foreign_key(%L, %L, %L, %L, %L)', k.conrelid::regclass, k.conname,
                  pg_get_constraintdef(k.oid), k.convalidated, obj_description(k.oid, 'pg_constraint'))
$$;
COMMENT ON FUNCTION idgen_internal.add_statement IS 'the statement that adds a foreign key again, between the tables that then have these names';

CREATE OR REPLACE FUNCTION idgen_internal.marked_keys(referenced regclass) RETURNS SETOF pg_constraint
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT * FROM idgen_internal.foreign_keys_to(referenced)
                 WHERE starts_with(obj_description(oid, 'pg_constraint'), idgen_internal.validation_mark());
END
$$;
COMMENT ON FUNCTION idgen_internal.marked_keys IS 'the foreign keys to a table that are not finished';

-- If the partitioned table was renamed, the topmost one is taken for it.
CREATE OR REPLACE FUNCTION idgen_internal.read_mark(k pg_constraint, OUT root regclass, OUT comment text)
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT (SELECT relid FROM pg_partition_ancestors(k.conrelid) WITH ORDINALITY WHERE parts[1] IS NOT NULL
            ORDER BY relid::text = parts[1]::json #>> '{}' DESC, ordinality DESC LIMIT 1), parts[2]
    FROM regexp_match(substr(obj_description(k.oid, 'pg_constraint'), length(idgen_internal.validation_mark()) + 1),
                      E'^(?:[(]for ("(?:[^"\\\\]|\\\\.)*")[)] )?(.*)$') parts
$$;
COMMENT ON FUNCTION idgen_internal.read_mark IS 'the partitioned table that a marked key stands in for, if any, and the key''s own comment';

CREATE OR REPLACE FUNCTION idgen_internal.validate_keys(referenced regclass, referring regclass, retry_for interval) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k record;
BEGIN
    PERFORM idgen_internal.take_turn(ARRAY[referring], retry_for), idgen_internal.check_trusted(referring);
    FOR k IN SELECT * FROM idgen_internal.marked_keys(referenced) m, idgen_internal.read_mark(m) WHERE conrelid = referring LOOP
        PERFORM idgen_internal.check_foreign_keys(referring, ARRAY[k.confrelid::regclass], format('ALTER TABLE %s VALIDATE CONSTRAINT %I', referring, k.conname));
        IF k.root IS NULL THEN
            EXECUTE format('COMMENT ON CONSTRAINT %I ON %s IS %L', k.conname, referring, k.comment);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.validate_keys IS 'validates the marked keys from one table to another; holds up no read or write';

-- Only a partition that was made meanwhile is read.
CREATE OR REPLACE FUNCTION idgen_internal.adopt_keys(referenced regclass, referring regclass) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k record;
BEGIN
    FOR k IN SELECT conname, min(comment) AS comment, min(pg_get_constraintdef(oid)) AS definition,
                    string_agg(format('COMMENT ON CONSTRAINT %I ON %s IS NULL', conname, conrelid::regclass), '; ') AS unmark
             FROM idgen_internal.marked_keys(referenced) m, idgen_internal.read_mark(m) WHERE root = referring
             GROUP BY conname HAVING bool_and(convalidated) ORDER BY min(oid)
    LOOP
        EXECUTE k.unmark;
        PERFORM idgen_internal.create_key(referring, k.conname, k.definition, k.comment);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.adopt_keys IS 'gives a partitioned table the keys that its partitions had for it; needs the locks';

CREATE OR REPLACE FUNCTION idgen_internal.join_keys(referenced regclass, referring regclass, lock_wait interval, retry_for interval) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM idgen_internal.check_trusted(referring), idgen_internal.check_trusted(referenced);
    PERFORM idgen_internal.with_locks(tables, '{}', format('idgen_internal.without_row_security(%L, %L)', tables::oid[],
                                     format('idgen_internal.adopt_keys(%L, %L)', referenced::oid, referring::oid)), lock_wait, retry_for)
    FROM (SELECT array_agg(t) FROM unnest(ARRAY[referenced, referring]) top, idgen_internal.partition_tree(top) t) s (tables)
    WHERE EXISTS (SELECT FROM idgen_internal.marked_keys(referenced) m, idgen_internal.read_mark(m) WHERE root = referring HAVING bool_and(convalidated));
END
$$;
COMMENT ON FUNCTION idgen_internal.join_keys IS 'takes the locks for adopt_keys, once the keys are valid';
