--
-- Moving a key to idgen_next(): the plan
--

-- The settings make the text the same in every session, and exact.
CREATE OR REPLACE FUNCTION idgen_internal.migration_view_statements(rel regclass) RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp
SET DateStyle = ISO SET IntervalStyle = postgres SET TimeZone = UTC SET extra_float_digits = 3 AS $$
    WITH v AS (
        -- Grants to the owner need restoring only if it gave some up.
        SELECT *, CASE WHEN relacl IS NULL OR relacl @> (acldefault('r', relowner))[1] THEN relowner END AS intact
        FROM pg_class WHERE oid = rel
    ), part (attname, acl, comment) AS (
        SELECT NULL, relacl, obj_description(rel, 'pg_class') FROM v
        UNION ALL
        SELECT attname, attacl, col_description(rel, attnum) FROM pg_attribute WHERE attrelid = rel
    ), step (phase, statement) AS (
        SELECT 1, format(E'CREATE VIEW %s%s AS\n%s', rel, ' WITH (' || array_to_string(reloptions, ', ') || ')',
                         rtrim(pg_get_viewdef(rel), ';')) FROM v
        UNION
        SELECT 2, format('ALTER VIEW %s OWNER TO %s', rel, relowner::regrole) FROM v
        UNION
        -- Default privileges must not open the new view to more roles than the old.
        SELECT 3, format('REVOKE ALL ON %s FROM %s', rel, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))
        FROM v, LATERAL (SELECT grantee FROM pg_default_acl, aclexplode(defaclacl)
                         WHERE defaclobjtype = 'r' AND defaclnamespace IN (0, relnamespace)
                         UNION SELECT relowner) g
        WHERE grantee IS DISTINCT FROM intact
        UNION
        SELECT 4, format('GRANT %s ON %s TO %s%s',
                         string_agg(concat(privilege_type, ' (' || quote_ident(attname) || ')'), ', '
                                    ORDER BY attname, privilege_type),
                         rel, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'),
                         CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
        FROM v, part, aclexplode(acl) WHERE grantee IS DISTINCT FROM intact GROUP BY grantee, is_grantable
        UNION
        SELECT 5, format('COMMENT ON %s IS %L',
                         coalesce('COLUMN ' || rel || '.' || quote_ident(attname), 'VIEW ' || rel), comment)
        FROM part WHERE comment IS NOT NULL
    )
    SELECT statement FROM step ORDER BY phase, statement COLLATE "C"
$$;
COMMENT ON FUNCTION idgen_internal.migration_view_statements IS 'the statements that create a view as it is now';

-- Ordered by name, never by OID, so that a plan made on a copy of the database fits the original.
-- A saved plan holds a digest of these statements, so any change to their text makes it stale.
CREATE OR REPLACE FUNCTION idgen_internal.migration_changes(key_table regclass, key_column name)
RETURNS TABLE (n bigint, statement text, lock text, rewrites boolean, sets_default boolean)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
    WITH col AS (SELECT * FROM idgen_internal.migration_columns(key_table, key_column)),
    sequences AS (SELECT * FROM idgen_internal.migration_sequences(key_table, key_column)),
    views AS (SELECT * FROM idgen_internal.migration_views(key_table, key_column)),
    new_default (expression) AS (SELECT idgen_internal.next_function()::text),
    change (phase, place, statement, lock) AS (
        SELECT 1, NULL::bigint[], 'DROP VIEW ' || string_agg(rel::text, ', ' ORDER BY rel::text COLLATE "C"),
               'ACCESS EXCLUSIVE'
        FROM views HAVING count(*) > 0
        UNION ALL
        SELECT s.phase, ARRAY[s.line], s.statement, 'ACCESS EXCLUSIVE' FROM idgen_internal.migration_policies(key_table, key_column) p, LATERAL (
            VALUES (0, 1, format('DROP POLICY %I ON %s', polname, polrelid::regclass)), (7, 1, idgen_internal.row_policy_statement(p)),
                   (7, 2, format('COMMENT ON POLICY %I ON %s IS ', polname, polrelid::regclass) || quote_literal(obj_description(p.oid, 'pg_policy')))
        ) s (phase, line, statement) WHERE s.statement IS NOT NULL
        UNION ALL
        -- From PostgreSQL 17 on, partitions share their parent's identity and have no sequence.
        SELECT 2, NULL, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', rel, key_column), 'ACCESS EXCLUSIVE'
        FROM sequences WHERE tie = 'i'
        UNION ALL
        -- Else pg_get_serial_sequence() would lead tools to set it to max(key), among the IDs.
        -- Citus refuses this statement.
        SELECT 3, NULL, format('ALTER SEQUENCE %s OWNED BY NONE', seq), 'SHARE ROW EXCLUSIVE'
        FROM sequences WHERE tie = 'a' AND NOT idgen_internal.is_citus_relation(seq)
        UNION ALL
        -- One statement, and so one rewrite, for all the columns of a table
        SELECT 4, NULL, format('ALTER TABLE %s %s', rel,
                               string_agg(format('ALTER COLUMN %I TYPE bigint', attname), ', ' ORDER BY attname)),
               'ACCESS EXCLUSIVE'
        FROM col WHERE narrow AND NOT inherited GROUP BY rel
        UNION ALL
        SELECT 5, NULL, format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s', key_table, key_column, expression),
               'ACCESS EXCLUSIVE'
        FROM new_default
        UNION ALL
        SELECT 6, ARRAY[v.place, s.line], s.statement, 'ACCESS EXCLUSIVE'
        FROM (SELECT rel, rank() OVER (ORDER BY depth, rel::text COLLATE "C") AS place FROM views) v,
             idgen_internal.migration_view_statements(rel) WITH ORDINALITY s (statement, line)
    )
    SELECT row_number() OVER (ORDER BY phase, place, statement COLLATE "C"), statement, lock, phase = 4, phase = 5
    FROM change
    WHERE EXISTS (SELECT FROM new_default, col LEFT JOIN pg_attrdef ON (adrelid, adnum) = (rel, attnum)
                  WHERE narrow OR (is_key AND pg_get_expr(adbin, adrelid) IS DISTINCT FROM expression))
$$;
COMMENT ON FUNCTION idgen_internal.migration_changes IS 'the DDL of a migration; none once it is done';

CREATE OR REPLACE FUNCTION idgen_internal.migration_digest(key_table regclass, key_column name) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
    SELECT left(encode(sha256(convert_to(string_agg(statement, ';' ORDER BY n), 'UTF8')), 'hex'), 16)
    FROM idgen_internal.migration_changes(key_table, key_column)
$$;
COMMENT ON FUNCTION idgen_internal.migration_digest IS 'a fingerprint of a migration''s DDL; null once it is done';

-- Restore scripts call setval() with max(key), which a narrow sequence would refuse.
CREATE OR REPLACE FUNCTION idgen_internal.migration_sequence_changes(key_table regclass, key_column name) RETURNS SETOF text
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT format('ALTER SEQUENCE %s AS bigint', seq)
    FROM idgen_internal.migration_sequences(key_table, key_column) JOIN pg_sequence ON seqrelid = seq JOIN pg_class s ON s.oid = seq
    WHERE tie <> 'i' AND seqtypid <> 'bigint'::regtype AND pg_has_role(s.relowner, 'USAGE') AND NOT idgen_internal.is_citus_relation(seq)
$$;
COMMENT ON FUNCTION idgen_internal.migration_sequence_changes IS 'the statements that widen the sequences that a key leaves behind';

-- A table that was rewritten looks empty to an older snapshot, and pg_dump takes its snapshot before its locks.
CREATE OR REPLACE FUNCTION idgen_internal.refuse_beside_dump() RETURNS trigger
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dump int;
BEGIN
    PERFORM pg_stat_clear_snapshot();
    SELECT pid INTO dump FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pg_dump';
    IF FOUND THEN
        RAISE object_in_use USING
            MESSAGE = 'cannot rewrite tables while pg_dump is running',
            DETAIL = format('Process %s would dump them without their rows.', dump),
            HINT = 'Run the plan again when the dump has ended.';
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.refuse_beside_dump IS 'fails a transaction that has rewritten tables, if they may be being dumped';

-- A plan may be run long after it was made.  This runs under its locks, and saved
-- plans call it by this name.
CREATE OR REPLACE PROCEDURE @extschema@.idgen_migration_recheck(key_table regclass, key_column name, digest text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF row_security_active(key_table)
       OR digest IS DISTINCT FROM idgen_internal.migration_digest(key_table, key_column) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the plan for column %s.%I is out of date', key_table, key_column),
            DETAIL = 'The schema has changed since the plan was made.',
            HINT = 'Call idgen_migration_plan() again.';
    END IF;
    PERFORM idgen_internal.refuse(format('cannot migrate column %s.%I', key_table, key_column), array_agg(blocker), array_agg(hint))
    FROM idgen_internal.migration_blockers(key_table, key_column);

    -- Look for a dump now, and again at the commit.
    IF idgen_internal.narrow_tables(key_table, key_column) <> '{}' AND to_regclass('pg_temp.idgen_rewrite') IS NULL
       AND has_database_privilege(current_database(), 'TEMPORARY') THEN
        CREATE TEMPORARY TABLE idgen_rewrite () ON COMMIT DROP;
        CREATE TRIGGER at_once AFTER INSERT ON pg_temp.idgen_rewrite EXECUTE FUNCTION idgen_internal.refuse_beside_dump();
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON pg_temp.idgen_rewrite INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION idgen_internal.refuse_beside_dump();
        INSERT INTO pg_temp.idgen_rewrite DEFAULT VALUES;
    END IF;
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_migration_recheck(regclass, name, text) IS 'the step of a plan that checks that it still holds';

-- The planner overrates the recursive catalog queries, and would compile them.
CREATE OR REPLACE FUNCTION @extschema@.idgen_migration_plan(key_table regclass, key_column name, force boolean DEFAULT false)
RETURNS TABLE (step int, statement text, lock text, rewrites boolean, warnings text[])
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_column
DECLARE
    digest text;
    findings text[];
BEGIN
    CALL idgen_internal.migration_check_arguments(key_table, key_column);
    digest := idgen_internal.migration_digest(key_table, key_column);
    IF digest IS NULL THEN
        RETURN;
    END IF;
    findings := idgen_internal.migration_review(key_table, key_column, force IS TRUE, online => false);

    RETURN QUERY
    WITH col AS (SELECT * FROM idgen_internal.migration_columns(key_table, key_column) WHERE is_key OR narrow),
    -- Forced policies would hide rows from the recheck, and from the validation of foreign keys.
    forced AS (
        SELECT t.oid::regclass AS rel FROM pg_class t
        WHERE t.relforcerowsecurity AND row_security_active(t.oid) AND pg_has_role(t.relowner, 'USAGE')
          AND t.oid IN (SELECT rel FROM col
                        UNION SELECT unnest(ARRAY[conrelid, confrelid])
                        FROM pg_constraint JOIN col ON narrow AND rel IN (conrelid, confrelid))
    ), plan (phase, n, statement, lock, rewrites, warnings) AS (
        -- Fails in a caller's transaction whose snapshot is fixed, where the recheck could miss rows.
        VALUES (1, 1, 'BEGIN ISOLATION LEVEL READ COMMITTED', NULL, false,
                ARRAY['Keep psql''s ON_ERROR_ROLLBACK off, or it will skip a step that fails and commit the rest.']),
               (1, 2, 'SET LOCAL lock_timeout = ''5s''', NULL, false, NULL),
               (1, 3, 'SET LOCAL search_path = pg_catalog, pg_temp', NULL, false, NULL)
        UNION ALL
        SELECT 2, 1, format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE',
                            string_agg(rel::text, ', ' ORDER BY rel <> key_table, rel::text COLLATE "C")),
               'ACCESS EXCLUSIVE', false, NULL
        FROM (SELECT DISTINCT rel FROM col WHERE NOT inherited) t
        UNION ALL
        SELECT phase, 1, format('ALTER TABLE %s %s ROW LEVEL SECURITY', rel, action), 'ACCESS EXCLUSIVE', false, NULL
        FROM forced, (VALUES (3, 'NO FORCE'), (6, 'FORCE')) a (phase, action)
        UNION ALL
        SELECT 4, 1, format('CALL %s(%L::regclass, %L::name, %L::text)',
                            idgen_internal.public_name('idgen_migration_recheck'), key_table, key_column, digest),
               'ACCESS SHARE', false, NULL
        UNION ALL
        SELECT 5, n, statement, lock, rewrites, CASE WHEN sets_default THEN findings END
        FROM idgen_internal.migration_changes(key_table, key_column)
        UNION ALL
        SELECT 6, 0, idgen_internal.migration_sequence_changes(key_table, key_column), 'SHARE ROW EXCLUSIVE', false, NULL::text[]
        UNION ALL
        SELECT 7, 1, 'COMMIT', NULL, false, NULL
    )
    SELECT row_number() OVER (ORDER BY phase, n, statement COLLATE "C")::int, statement || ';', lock, rewrites,
           coalesce(warnings, '{}') COLLATE "default"
    FROM plan ORDER BY 1;
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_migration_plan(regclass, name, boolean) IS 'the statements that move a key to idgen_next(); runs none of them';
