--
-- Giving a key its sequence or its identity back
--
-- Columns stay wide and rows stay as they are.  New rows get small numbers again, from above
-- every small number that the key is known to have had.
--

CREATE OR REPLACE FUNCTION idgen_internal.revert_blockers(
    key_table regclass,
    key_column name,
    next_key bigint)
RETURNS TABLE (blocker text, hint text)
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH col AS (
        SELECT * FROM idgen_internal.migration_columns(key_table, key_column)
    )
    SELECT format('Column %s is inherited.', col.label),
           'Revert the topmost table that has the column.'
    FROM col
    WHERE col.is_key
      AND col.rel = key_table
      AND col.inherited

    UNION ALL
    SELECT format('Table %s has no partition for key %s.', rel, next_key),
           format('Create a partition FOR VALUES FROM (MINVALUE) TO (%s).',
                  idgen_internal.serial_key_limit())
    FROM idgen_internal.tables_with_no_partition_for(key_table, key_column, next_key) rel

    UNION ALL
    SELECT format('Consumers read table %s by column %I, and would pass small keys by.',
                  col.rel, col.attname),
           'Let them read to the end, and drop them.  To go on consuming, add a column with '
           'DEFAULT idgen_next(), and create them again on that.'
    FROM col
    JOIN idgen_internal.consumed_tables t ON (t.source, t.key_column) = (col.rel, col.attname)

    UNION ALL
    -- Retention stops by itself in the key's own table, whose default it can see.
    SELECT format('Table %s is partitioned by a reference to the key, and its retention would '
                  'take new rows for old ones.', col.rel),
           'Set that table''s policy again, without retain.'
    FROM col
    JOIN pg_partitioned_table p ON (p.partrelid, p.partattrs[0]) = (col.rel, col.attnum)
    WHERE NOT col.is_key
      AND (idgen_internal.policy_of(col.rel)).retain IS NOT NULL
$$;
COMMENT ON FUNCTION idgen_internal.revert_blockers IS 'what would fail or lose rows on small keys';

-- Needs the locks, under which forced row security can be lifted unseen.
CREATE OR REPLACE FUNCTION idgen_internal.last_small_key(
    key_table regclass,
    key_column name,
    is_ascending boolean)
RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    query CONSTANT text := format('SELECT %s(%I) FROM %s WHERE %2$I < %4$s',
                                  CASE WHEN is_ascending THEN 'max' ELSE 'min' END,
                                  key_column, key_table, idgen_internal.serial_key_limit());
BEGIN
    RETURN idgen_internal.without_row_security(ARRAY[key_table], query)::bigint;
END
$$;
COMMENT ON FUNCTION idgen_internal.last_small_key IS 'the last value of a key that is no ID';

-- A key that has no record was perhaps migrated by release 1.2, which kept its sequence too.
CREATE OR REPLACE FUNCTION idgen_internal.former_key(key_table regclass, key_column name)
RETURNS idgen_internal.key_record
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    r idgen_internal.key_record := idgen_internal.key_record_of(key_table, key_column);
BEGIN
    IF r.sequence_name IS NULL THEN
        SELECT n.nspname, format('%s_%s_seq', c.relname, key_column)::name, true
        INTO r.sequence_schema, r.sequence_name, r.is_owned
        FROM pg_class c
        JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = key_table;
    END IF;
    r.increment := coalesce(r.increment, 1);
    r.start := coalesce(r.start, 1);
    r.cache := coalesce(r.cache, 1);
    RETURN r;
END
$$;
COMMENT ON FUNCTION idgen_internal.former_key IS 'what a key was, or else a usual serial key';

-- An owned sequence must have its table's schema and owner, which may have changed since.  One
-- that another column has taken is not the key's either.
CREATE OR REPLACE FUNCTION idgen_internal.kept_sequence(
    key_table regclass,
    r idgen_internal.key_record)
RETURNS regclass
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.oid::regclass
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_class t ON t.oid = key_table
    WHERE (n.nspname, c.relname, c.relkind) = (r.sequence_schema, r.sequence_name, 'S')
      AND r.identity IS NULL
      AND (NOT r.is_owned
           OR (c.relnamespace, c.relowner) = (t.relnamespace, t.relowner)
              AND NOT EXISTS (
                  SELECT
                  FROM pg_depend d
                  WHERE (d.classid, d.objid, d.refclassid) = (c.tableoid, c.oid, c.tableoid)))
$$;
COMMENT ON FUNCTION idgen_internal.kept_sequence IS
    'the sequence that a serial key has left behind, if the key can take it back';

CREATE OR REPLACE FUNCTION idgen_internal.new_sequence_name(
    key_table regclass,
    r idgen_internal.key_record)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    schema CONSTANT regnamespace := (SELECT c.relnamespace FROM pg_class c WHERE c.oid = key_table);
    name name := r.sequence_name;
BEGIN
    IF EXISTS (SELECT FROM pg_class c WHERE (c.relname, c.relnamespace) = (name, schema)) THEN
        name := format('seq_%s_%s', key_table::oid, r.sequence_name);
    END IF;
    RETURN format('%s.%I', schema, name);
END
$$;
COMMENT ON FUNCTION idgen_internal.new_sequence_name IS
    'a free name for a key''s new sequence, which is the old one if it can be';

-- An identity needs no privilege on its sequence, but a serial key does.  A role may have been
-- given the right to insert while the key had no sequence.
CREATE OR REPLACE FUNCTION idgen_internal.grant_sequence_to_inserters(
    seq regclass,
    key_table regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    allows_insert CONSTANT int := 8;
    role oid;
BEGIN
    FOR role IN
        -- A default is evaluated with the rights of the role that inserts through a view.
        WITH RECURSIVE targets (rel) AS (
            SELECT key_table::oid
            UNION
            SELECT w.ev_class
            FROM targets t
            JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, t.rel)
            JOIN pg_rewrite w ON (w.tableoid, w.oid, w.rulename) = (d.classid, d.objid, '_RETURN')
            WHERE pg_relation_is_updatable(w.ev_class, false) & allows_insert <> 0
        ),
        access_lists (acl) AS (
            SELECT c.relacl FROM targets t JOIN pg_class c ON c.oid = t.rel
            UNION ALL
            SELECT a.attacl FROM targets t JOIN pg_attribute a ON a.attrelid = t.rel
        )
        SELECT DISTINCT p.grantee
        FROM access_lists l
        CROSS JOIN aclexplode(nullif(l.acl, '{}')) p
        WHERE p.privilege_type = 'INSERT'
          AND (p.grantee = 0 OR NOT has_sequence_privilege(p.grantee, seq, 'USAGE, UPDATE'))
    LOOP
        EXECUTE format('GRANT USAGE ON SEQUENCE %s TO %s', seq, idgen_internal.grantee_name(role));
        RAISE NOTICE 'granted USAGE on sequence % to %, which may insert into the table',
                     seq, idgen_internal.grantee_name(role);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.grant_sequence_to_inserters IS
    'lets each role that may insert into a table use a sequence';

CREATE OR REPLACE FUNCTION idgen_internal.restore_grants(seq regclass, grants jsonb)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    role text;
    privilege text;
BEGIN
    FOR role, privilege IN SELECT pair ->> 0, pair ->> 1 FROM jsonb_array_elements(grants) pair LOOP
        CONTINUE WHEN privilege NOT IN ('USAGE', 'SELECT', 'UPDATE')
                      OR role <> 'public' AND to_regrole(quote_ident(role)) IS NULL;
        EXECUTE format('GRANT %s ON SEQUENCE %s TO %I', privilege, seq, role);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.restore_grants IS
    'gives the privileges of a key''s record to those of its roles that still exist';

CREATE OR REPLACE FUNCTION idgen_internal.attach_sequence(
    key_table regclass,
    key_column name,
    r idgen_internal.key_record)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    name CONSTANT text := idgen_internal.new_sequence_name(key_table, r);
    options CONSTANT text := concat_ws(
        ' ',
        format('START %s INCREMENT %s CACHE %s', r.start, r.increment, r.cache),
        CASE WHEN r.increment > 0 THEN 'MINVALUE ' || least(r.start, 1) END,
        'MAXVALUE ' || r.max_value);
    seq regclass := idgen_internal.kept_sequence(key_table, r);
BEGIN
    IF r.identity IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s ALTER COLUMN %I DROP DEFAULT', key_table, key_column);
        EXECUTE format(
            'ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)',
            key_table, key_column, CASE r.identity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END,
            name, options);
        PERFORM idgen_internal.restore_grants(name::regclass, r.grants);
        RETURN name::regclass;
    END IF;

    IF seq IS NULL THEN
        EXECUTE format('CREATE SEQUENCE %s %s', name, options);
        seq := name::regclass;
        r.is_owned := true;
    END IF;
    IF r.is_owned AND NOT idgen_internal.is_citus_relation(seq) THEN
        EXECUTE format('ALTER SEQUENCE %s OWNED BY %s.%I', seq, key_table, key_column);
    END IF;
    EXECUTE format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT nextval(%L)',
                   key_table, key_column, seq);
    PERFORM idgen_internal.grant_sequence_to_inserters(seq, key_table);
    RETURN seq;
END
$$;
COMMENT ON FUNCTION idgen_internal.attach_sequence IS
    'makes a key take its values from its old sequence or from a new one, and returns that';

-- Runs as the table's owner, under the locks, and returns the next key.  A restore script may have
-- set the sequence among the IDs.  It is then set back, unless another column counts on from there.
CREATE OR REPLACE FUNCTION idgen_internal.revert_key(key_table regclass, key_column name)
RETURNS bigint
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    r idgen_internal.key_record := idgen_internal.former_key(key_table, key_column);
    kept CONSTANT regclass := idgen_internal.kept_sequence(key_table, r);
    drawn CONSTANT bigint := idgen_internal.last_drawn(kept);
    is_shared CONSTANT boolean := EXISTS (
        SELECT
        FROM pg_depend d
        WHERE (d.classid, d.refclassid, d.refobjid)
              = ('pg_attrdef'::regclass, 'pg_class'::regclass, kept));
    last_key bigint;
    next_key bigint;
    seq regclass;
BEGIN
    SELECT CASE WHEN r.increment > 0 THEN max(used) ELSE min(used) END
    INTO last_key
    FROM unnest(ARRAY[drawn, r.last_value,
                      idgen_internal.last_small_key(key_table, key_column, r.increment > 0)]) used
    WHERE idgen_internal.is_counted(used, r.start)
       OR is_shared AND used = drawn;
    next_key := coalesce(last_key + r.increment, r.start);

    PERFORM idgen_internal.refuse(format('cannot revert column %s.%I', key_table, key_column),
                                  array_agg(b.blocker), array_agg(b.hint))
    FROM idgen_internal.revert_blockers(key_table, key_column, next_key) b;

    seq := idgen_internal.attach_sequence(key_table, key_column, r);
    IF last_key IS DISTINCT FROM drawn THEN
        PERFORM setval(seq, next_key, false);
    END IF;

    r.is_reverted := true;
    PERFORM idgen_internal.save_key_record(key_table, key_column, r);
    RETURN next_key;
END
$$;
COMMENT ON FUNCTION idgen_internal.revert_key IS 'gives a key small numbers again';

-- Maintenance would see the sequence at its next run, but the key may be switched again by then.
CREATE OR REPLACE FUNCTION idgen_internal.suspend_retention(key_table regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rel regclass;
    p idgen_internal.policy;
BEGIN
    FOR rel IN SELECT idgen_internal.partition_tree(key_table) LOOP
        p := idgen_internal.policy_of(rel);
        CONTINUE WHEN p.retain IS NULL OR idgen_internal.sequence_remedy(rel) IS NULL;

        p.serial_until := 'infinity';
        PERFORM idgen_internal.write_seal(p);
        RAISE NOTICE 'retention keeps all of table % until its key takes IDs again', rel;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.suspend_retention IS
    'tells the policies of a table that its key takes its values from a sequence';

CREATE OR REPLACE PROCEDURE @extschema@.idgen_revert(
    key_table regclass,
    key_column name,
    lock_wait interval DEFAULT '100 ms',
    retry_for interval DEFAULT '1 minute')
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    next_key bigint;
BEGIN
    CALL idgen_internal.check_not_null('idgen_revert', num_nulls(lock_wait, retry_for));
    key_column := coalesce(
        idgen_internal.find_name(key_column, idgen_internal.id_columns(key_table),
                                 format('column "%s"', key_column)),
        key_column);
    CALL idgen_internal.migration_check_arguments(key_table, key_column);
    PERFORM idgen_internal.check_lock_waits(lock_wait, retry_for);
    PERFORM idgen_internal.check_owner(key_table);

    IF key_column = ANY (idgen_internal.id_columns(key_table)) THEN
        PERFORM idgen_internal.with_locks(
            ARRAY(SELECT idgen_internal.partition_tree(key_table))
                || idgen_internal.kept_sequence(key_table,
                                                idgen_internal.former_key(key_table, key_column)),
            '{}', 'NULL', lock_wait, retry_for);
    END IF;

    -- Another call may have come first.
    IF key_column = ANY (idgen_internal.id_columns(key_table)) THEN
        next_key := idgen_internal.as_owner(
            key_table,
            format('idgen_internal.revert_key(%L, %L)', key_table::oid, key_column))::bigint;
        PERFORM idgen_internal.suspend_retention(key_table);
        RAISE NOTICE 'column %.% counts on from %', key_table, quote_ident(key_column), next_key
            USING DETAIL = 'New rows sort below those that have IDs, and their keys carry no time.';
    ELSIF EXISTS (SELECT FROM idgen_internal.sequences_of(key_table, key_column)) THEN
        RAISE NOTICE 'column %.% already takes its values from a sequence',
                     key_table, quote_ident(key_column);
    ELSE
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('column %s.%I does not take its values from idgen_next()',
                             key_table, key_column),
            HINT = 'Name the key, and not a column that refers to it.';
    END IF;
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_revert(regclass, name, interval, interval) IS
    'gives a key its sequence or its identity back; columns stay wide, and rows as they are';
