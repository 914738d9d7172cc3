--
-- Giving a key its new default, by either method
--

CREATE OR REPLACE FUNCTION idgen_internal.narrow_columns(key_table regclass, key_column name)
RETURNS idgen_internal.table_column[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT (c.rel, c.attname)::idgen_internal.table_column
        FROM idgen_internal.migration_columns(key_table, key_column) c
        WHERE c.narrow
        ORDER BY c.rel, c.attname);
END
$$;
COMMENT ON FUNCTION idgen_internal.narrow_columns IS 'the columns that must be widened with a key';

CREATE OR REPLACE FUNCTION idgen_internal.holders_of(key_table regclass, key_column name)
RETURNS idgen_internal.table_column[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT (c.rel, c.attname)::idgen_internal.table_column
        FROM idgen_internal.migration_columns(key_table, key_column) c);
END
$$;
COMMENT ON FUNCTION idgen_internal.holders_of IS 'a key, and all that inherits it or refers to it';

CREATE OR REPLACE FUNCTION idgen_internal.is_migrated(key_table regclass, key_column name)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    new_default CONSTANT text := idgen_internal.next_function();
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM idgen_internal.migration_columns(key_table, key_column) c
        LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (c.rel, c.attnum)
        WHERE c.narrow
           OR c.is_key AND pg_get_expr(d.adbin, d.adrelid) IS DISTINCT FROM new_default);
END
$$;
COMMENT ON FUNCTION idgen_internal.is_migrated IS
    'whether a key takes its values from idgen_next(), and all that refers to it is wide';

CREATE OR REPLACE FUNCTION idgen_internal.scheme_of_key(
    key_table regclass,
    key_column name,
    OUT scheme text,
    OUT highest bigint)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF idgen_internal.can_read_as_owner(key_table)
       AND (idgen_internal.place_in_primary_key(key_table, key_column)).place = 1
    THEN
        highest := idgen_internal.as_owner(
            key_table, format('SELECT max(%I) FROM %s', key_column, key_table))::bigint;
        scheme := nullif(idgen_internal.likeliest_scheme(highest), 'idgen');
    END IF;
    IF scheme IS NULL THEN
        highest := NULL;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.scheme_of_key IS
    'the other generator whose IDs a primary key seems to hold, and its last; or else nulls';

-- A key that was switched before may since have got a sequence that counts among the IDs.  The
-- first record then has the better account of it.
CREATE OR REPLACE PROCEDURE @extschema@.idgen_migration_record(key_table regclass, key_column name)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    r idgen_internal.key_record := idgen_internal.key_record_of(key_table, key_column);
    source record;
    type_limits CONSTANT bigint[] := '{-1, 32767, 2147483647, @MAX_BIGINT@}'::bigint[];
BEGIN
    IF r.position IS NULL THEN
        SELECT s.scheme, s.highest
        INTO r.scheme, r.highest
        FROM idgen_internal.scheme_of_key(key_table, key_column) s;
    END IF;

    SELECT a.attidentity, n.nspname, c.relname, q.*,
           bool_or(s.tie = 'a') OVER (PARTITION BY s.seq) AS is_owned,
           idgen_internal.last_drawn(s.seq) AS last_value,
           c.relacl, c.relowner
    INTO source
    FROM idgen_internal.sequences_of(key_table, key_column) s
    JOIN pg_sequence q ON q.seqrelid = s.seq
    JOIN pg_class c ON c.oid = s.seq
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON (a.attrelid, a.attname) = (key_table, key_column)
    ORDER BY s.tie = 'a'
    LIMIT 1;

    IF FOUND AND (r.sequence_name IS NULL
                  OR idgen_internal.is_counted(source.last_value, source.seqstart) IS NOT FALSE)
    THEN
        r.identity := nullif(source.attidentity, '');
        r.sequence_schema := source.nspname;
        r.sequence_name := source.relname;
        r.is_owned := source.is_owned;
        r.start := source.seqstart;
        r.increment := source.seqincrement;
        r.cache := source.seqcache;
        r.last_value := coalesce(source.last_value, r.last_value);
        r.max_value := CASE WHEN source.seqmax <> ALL (type_limits) THEN source.seqmax END;

        SELECT jsonb_agg(ARRAY[coalesce(grantee.rolname, 'public')::text, p.privilege_type])
        INTO r.grants
        FROM aclexplode(nullif(source.relacl, '{}')) p
        LEFT JOIN pg_roles grantee ON grantee.oid = p.grantee
        WHERE p.grantee <> source.relowner
          AND r.identity IS NOT NULL;
    END IF;
    r.is_reverted := NULL;
    PERFORM idgen_internal.save_key_record(key_table, key_column, r);
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_migration_record(regclass, name) IS
    'a step of a migration plan: notes what the key was, for idgen_check and idgen_revert';

-- From PostgreSQL 17 on, partitions share their parent's identity and have no sequence.
--
-- A sequence that stayed tied to the key would lead tools to set it to max(key), among the IDs.
-- Restore scripts do that anyway, and a narrow sequence would refuse.  Citus refuses both changes.
CREATE OR REPLACE FUNCTION idgen_internal.switch_changes(key_table regclass, key_column name)
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key CONSTANT idgen_internal.object := idgen_internal.relation_object(key_table);
BEGIN
    RETURN QUERY
    WITH sequences AS (
        SELECT s.*,
               q.seqtypid <> 'bigint'::regtype AND pg_has_role(c.relowner, 'USAGE') AS can_widen,
               idgen_internal.is_citus_relation(s.seq) AS is_distributed
        FROM idgen_internal.migration_sequences(key_table, key_column) s
        JOIN pg_sequence q ON q.seqrelid = s.seq
        JOIN pg_class c ON c.oid = s.seq
    ),
    statements (phase, sql) AS (
        SELECT 'record the key'::idgen_internal.phase,
               format('CALL %s(%L::regclass, %L::name)',
                      idgen_internal.public_name('idgen_migration_record'), key_table, key_column)
        UNION
        SELECT 'drop identities',
               format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', s.rel, key_column)
        FROM sequences s
        WHERE s.tie = 'i'
        UNION
        SELECT 'detach sequences', format('ALTER SEQUENCE %s OWNED BY NONE', s.seq)
        FROM sequences s
        WHERE s.tie = 'a'
          AND NOT s.is_distributed
        UNION
        SELECT 'set the default',
               format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s',
                      key_table, key_column, idgen_internal.next_function())
        UNION
        SELECT 'widen sequences', format('ALTER SEQUENCE %s AS bigint', s.seq)
        FROM sequences s
        WHERE s.tie <> 'i'
          AND s.can_widen
          AND NOT s.is_distributed
    )
    SELECT c.*
    FROM statements s
    CROSS JOIN idgen_internal.caller_change(s.phase, key, s.sql) c
    ORDER BY s.sql COLLATE "C";
END
$$;
COMMENT ON FUNCTION idgen_internal.switch_changes IS
    'the changes that make a wide key take its values from idgen_next()';

CREATE OR REPLACE FUNCTION idgen_internal.switch_locks(key_table regclass, key_column name)
RETURNS regclass[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        SELECT idgen_internal.partition_tree(key_table)
        UNION
        SELECT s.seq
        FROM idgen_internal.migration_sequences(key_table, key_column) s);
END
$$;
COMMENT ON FUNCTION idgen_internal.switch_locks IS
    'the tables and sequences that switch_key alters';

-- Needs the locks.  Forced row security has hidden the keys from the checks that came before them.
CREATE OR REPLACE FUNCTION idgen_internal.switch_key(key_table regclass, key_column name)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT idgen_internal.can_read_as_owner(key_table) THEN
        EXECUTE format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', key_table);
        PERFORM idgen_internal.refuse(format('cannot migrate column %s.%I', key_table, key_column),
                                      array_agg(b.blocker), array_agg(b.hint))
        FROM idgen_internal.migration_value_blockers(key_table, key_column) b;
        EXECUTE format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', key_table);
    END IF;

    PERFORM idgen_internal.run_changes(
        ARRAY(SELECT idgen_internal.switch_changes(key_table, key_column)));
END
$$;
COMMENT ON FUNCTION idgen_internal.switch_key IS
    'makes a wide key take its values from idgen_next()';
