--
-- Adding a foreign key again without holding up the application
--
-- A key comes back NOT VALID, which reads no row and already checks new ones.  Its comment marks
-- it until it is validated, so that a later call can finish the work.  Before PostgreSQL 18 a
-- partitioned table cannot have such a key.  Then each of its partitions gets one, and once they
-- are valid, a key on the table adopts them.  Keys come back in the order of their OIDs, which
-- is the order in which their actions run.
--

CREATE OR REPLACE FUNCTION idgen_internal.foreign_keys_to(rel regclass)
RETURNS SETOF pg_constraint
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    tables CONSTANT oid[] := ARRAY(
        SELECT a.relid::oid FROM pg_partition_ancestors(rel) a
        UNION
        SELECT idgen_internal.partition_tree(rel));

    -- pg_constraint has no index on the referenced table, but an enforced key has triggers there.
    candidates oid[] := ARRAY(
        SELECT t.tgconstraint
        FROM pg_trigger t
        WHERE t.tgrelid = ANY (tables)
          AND t.tgparentid = 0);
BEGIN
    IF current_setting('server_version_num')::int >= 180000 THEN
        candidates := candidates || ARRAY(
            SELECT k.oid
            FROM pg_constraint k
            WHERE NOT k.convalidated  -- as is a key that is NOT ENFORCED
              AND k.confrelid = ANY (tables));
    END IF;

    RETURN QUERY
    SELECT k.*
    FROM pg_constraint k
    WHERE k.oid = ANY (candidates)
      AND k.contype = 'f'
      AND k.conparentid = 0
      AND k.confrelid = ANY (tables)
    ORDER BY k.conrelid, k.conname;
END
$$;
COMMENT ON FUNCTION idgen_internal.foreign_keys_to IS
    'the foreign keys to a table, or to a table above or below it';

-- PostgreSQL validates a key with one query, as the role that asks.  Forced row security hides
-- rows from that query, and planning it runs the code of the referenced table's owner.  If the
-- role may not read a table whole, PostgreSQL checks row by row instead, and keeps each
-- referenced row locked until the end.
CREATE OR REPLACE FUNCTION idgen_internal.validation_blockers(k pg_constraint)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    subject CONSTANT text := format('Foreign key %I of table %s', k.conname, k.conrelid::regclass);
    owner record;
    side record;
BEGIN
    SELECT r.oid::regrole AS role, r.rolsuper, r.rolsuper OR r.rolbypassrls AS sees_all
    INTO owner
    FROM pg_class c
    JOIN pg_roles r ON r.oid = c.relowner
    WHERE c.oid = k.conrelid;

    FOR side IN
        SELECT c.oid::regclass AS rel, c.relnamespace::regnamespace AS schema, c.relowner,
               c.relrowsecurity AND NOT owner.sees_all AS has_row_security,
               c.relforcerowsecurity AS is_forced,
               pg_has_role(owner.role, c.relowner, 'USAGE') AS is_own,
               bool_and(has_column_privilege(owner.role, c.oid, used.attnum, 'SELECT')) AS may_read
        FROM (SELECT k.conrelid, unnest(k.conkey)
              UNION
              SELECT k.confrelid, unnest(k.confkey)) used (table_id, attnum)
        JOIN pg_class c ON c.oid = used.table_id
        GROUP BY c.oid, c.relnamespace, c.relowner, c.relrowsecurity, c.relforcerowsecurity
    LOOP
        IF side.has_row_security AND side.is_own AND side.is_forced THEN
            blocker := format('%s cannot be validated, since forced row security hides rows of '
                              'table %s from role %s.', subject, side.rel, owner.role);
            hint := format('Drop the key and add it again afterwards, or run ALTER TABLE %s '
                           'NO FORCE ROW LEVEL SECURITY until the key is valid.', side.rel);
        ELSIF side.has_row_security AND NOT side.is_own THEN
            blocker := format('%s cannot be validated without locking rows, since row security '
                              'hides rows of table %s from role %s.',
                              subject, side.rel, owner.role);
            hint := format('Drop the key and add it again afterwards, or run ALTER ROLE %s '
                           'BYPASSRLS until the key is valid.', owner.role);
        ELSIF NOT has_schema_privilege(owner.role, side.schema, 'USAGE') THEN
            blocker := format('%s cannot be validated, since role %s may not use schema %s.',
                              subject, owner.role, side.schema);
            hint := format('Run GRANT USAGE ON SCHEMA %s TO %s.', side.schema, owner.role);
        ELSIF NOT side.may_read THEN
            blocker := format('%s cannot be validated without locking rows, since role %s may '
                              'not read table %s.', subject, owner.role, side.rel);
            hint := format('Run GRANT SELECT ON %s TO %s.', side.rel, owner.role);
        ELSIF owner.rolsuper AND NOT pg_has_role(side.relowner, owner.role, 'USAGE') THEN
            blocker := format('%s could not be validated safely, since table %s belongs to a '
                              'role with fewer rights.', subject, side.rel);
            hint := 'Give both tables one owner.';
        ELSE
            CONTINUE;
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.validation_blockers IS
    'why the referring table''s owner cannot validate a foreign key with a single, safe query';

CREATE OR REPLACE FUNCTION idgen_internal.validation_mark()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '(idgen_maintain will validate this) ';
COMMENT ON FUNCTION idgen_internal.validation_mark IS
    'how the comment of a foreign key starts until it is validated';

CREATE OR REPLACE FUNCTION idgen_internal.key_holders(rel regclass)
RETURNS SETOF regclass
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF current_setting('server_version_num')::int >= 180000 THEN
        RETURN NEXT rel;
        RETURN;
    END IF;

    RETURN QUERY
    SELECT member
    FROM idgen_internal.partition_tree(rel) member
    JOIN pg_class c ON c.oid = member
    WHERE c.relkind = 'r'
      AND (member = rel OR c.relispartition AND NOT idgen_internal.is_citus_relation(member));
END
$$;
COMMENT ON FUNCTION idgen_internal.key_holders IS
    'the tables that can have a NOT VALID foreign key for this one';

-- The statements stay apart, since Citus sends the whole text of one to its workers.
CREATE OR REPLACE FUNCTION idgen_internal.create_key(
    rel regclass,
    name name,
    definition text,
    comment text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- A key gets a hidden constraint for each partition that it refers to, which may have taken
    -- the name of the next key.
    hidden CONSTANT oid := (
        SELECT k.oid
        FROM pg_constraint k
        JOIN pg_constraint up ON (up.oid, up.conrelid) = (k.conparentid, rel)
        WHERE (k.conrelid, k.conname) = (rel, name));
BEGIN
    IF hidden IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I',
                       rel, name, concat(hidden, '_', name)::name);
    END IF;
    EXECUTE format('ALTER TABLE %s ADD CONSTRAINT %I %s', rel, name, definition);
    EXECUTE format('COMMENT ON CONSTRAINT %I ON %s IS %L', name, rel, comment);
END
$$;
COMMENT ON FUNCTION idgen_internal.create_key IS
    'gives one table a foreign key with this name and comment';

CREATE OR REPLACE FUNCTION idgen_internal.add_foreign_key(
    rel regclass,
    name name,
    definition text,
    was_valid boolean,
    comment text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    holders CONSTANT regclass[] := ARRAY(SELECT idgen_internal.key_holders(rel));
    holder regclass;
    mark text;
BEGIN
    IF NOT was_valid OR holders = '{}' THEN
        PERFORM idgen_internal.create_key(rel, name, definition, comment);
        RETURN;
    END IF;

    FOREACH holder IN ARRAY holders LOOP
        mark := idgen_internal.validation_mark();
        IF holder <> rel THEN
            mark := mark || format('(for %s) ', to_json(rel::text));
        END IF;
        PERFORM idgen_internal.create_key(
            holder, name, definition || ' NOT VALID', concat(mark, comment));
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.add_foreign_key IS
    'adds a foreign key, and leaves its validation for later';

CREATE OR REPLACE FUNCTION idgen_internal.add_statement(k pg_constraint)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('SELECT idgen_internal.add_foreign_key(%L, %L, %L, %L, %L)',
                  k.conrelid::regclass, k.conname, pg_get_constraintdef(k.oid), k.convalidated,
                  obj_description(k.oid, 'pg_constraint'))
$$;
COMMENT ON FUNCTION idgen_internal.add_statement IS
    'the statement that adds a foreign key again, between the tables that then have these names';

CREATE OR REPLACE FUNCTION idgen_internal.marked_keys(referenced regclass)
RETURNS SETOF pg_constraint
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT k.*
    FROM idgen_internal.foreign_keys_to(referenced) k
    WHERE starts_with(obj_description(k.oid, 'pg_constraint'), idgen_internal.validation_mark());
END
$$;
COMMENT ON FUNCTION idgen_internal.marked_keys IS
    'the foreign keys to a table that are not finished';

CREATE OR REPLACE FUNCTION idgen_internal.read_mark(
    k pg_constraint,
    OUT root regclass,
    OUT comment text)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    json_string CONSTANT text := E'"(?:[^"\\\\]|\\\\.)*"';
    after_mark CONSTANT text := substr(obj_description(k.oid, 'pg_constraint'),
                                       length(idgen_internal.validation_mark()) + 1);
    parts CONSTANT text[] :=
        regexp_match(after_mark, format('^(?:[(]for (%s)[)] )?(.*)$', json_string));
    root_name CONSTANT text := parts[1]::json #>> '{}';
BEGIN
    comment := parts[2];
    IF root_name IS NOT NULL THEN
        -- If the partitioned table was renamed, the topmost one is taken for it.
        SELECT a.relid
        INTO root
        FROM pg_partition_ancestors(k.conrelid) WITH ORDINALITY a (relid, height)
        ORDER BY a.relid::text = root_name DESC, a.height DESC
        LIMIT 1;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.read_mark IS
    'the partitioned table that a marked key stands in for, if any, and the key''s own comment';

CREATE OR REPLACE FUNCTION idgen_internal.validate_keys(
    referenced regclass,
    referring regclass,
    retry_for interval)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET row_security = off
AS $$
DECLARE
    k pg_constraint;
    obstacle record;
    mark record;
BEGIN
    PERFORM idgen_internal.take_turn(ARRAY[referring], retry_for);
    PERFORM idgen_internal.check_trusted(referring);
    FOR k IN SELECT * FROM idgen_internal.marked_keys(referenced) m WHERE m.conrelid = referring
    LOOP
        IF NOT k.convalidated THEN
            SELECT * INTO obstacle FROM idgen_internal.validation_blockers(k) LIMIT 1;
            IF FOUND THEN
                RAISE object_not_in_prerequisite_state USING
                    MESSAGE = format('cannot validate foreign key %I', k.conname),
                    DETAIL = obstacle.blocker,
                    HINT = obstacle.hint;
            END IF;
            EXECUTE format('ALTER TABLE %s VALIDATE CONSTRAINT %I', referring, k.conname);
        END IF;

        SELECT * INTO mark FROM idgen_internal.read_mark(k);
        IF mark.root IS NULL THEN
            EXECUTE format('COMMENT ON CONSTRAINT %I ON %s IS %L',
                           k.conname, referring, mark.comment);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.validate_keys IS
    'validates the marked keys from one table to another; holds up no read or write';

-- Only a partition that was made meanwhile is read.
CREATE OR REPLACE FUNCTION idgen_internal.adopt_keys(referenced regclass, referring regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key record;
    holder regclass;
BEGIN
    FOR key IN
        SELECT k.conname AS name,
               min(m.comment) AS comment,
               min(pg_get_constraintdef(k.oid)) AS definition,
               array_agg(k.conrelid::regclass) AS holders
        FROM idgen_internal.marked_keys(referenced) k
        CROSS JOIN idgen_internal.read_mark(k) m
        WHERE m.root = referring
        GROUP BY k.conname
        HAVING bool_and(k.convalidated)
        ORDER BY min(k.oid)
    LOOP
        FOREACH holder IN ARRAY key.holders LOOP
            EXECUTE format('COMMENT ON CONSTRAINT %I ON %s IS NULL', key.name, holder);
        END LOOP;
        PERFORM idgen_internal.create_key(referring, key.name, key.definition, key.comment);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.adopt_keys IS
    'gives a partitioned table the keys that its partitions had for it; needs the locks';

CREATE OR REPLACE FUNCTION idgen_internal.join_keys(
    referenced regclass,
    referring regclass,
    lock_wait interval,
    retry_for interval)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tables CONSTANT oid[] := ARRAY(
        SELECT idgen_internal.partition_tree(referenced)
        UNION
        SELECT idgen_internal.partition_tree(referring));
    adopt CONSTANT text :=
        format('idgen_internal.adopt_keys(%L, %L)', referenced::oid, referring::oid);
    are_valid CONSTANT boolean := (
        SELECT bool_and(k.convalidated)
        FROM idgen_internal.marked_keys(referenced) k
        CROSS JOIN idgen_internal.read_mark(k) m
        WHERE m.root = referring);
BEGIN
    -- The referenced table has passed validation_blockers.
    PERFORM idgen_internal.check_trusted(referring);
    IF are_valid THEN
        PERFORM idgen_internal.with_locks(tables, '{}', adopt, lock_wait, retry_for);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.join_keys IS
    'takes the locks for adopt_keys, once the keys are valid';
