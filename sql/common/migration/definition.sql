--
-- Putting a new table in an old one's place: what must be made again
--
-- The statements here name a table, and are meant to run once the new one has that name.
--

CREATE OR REPLACE FUNCTION idgen_internal.role_name(role oid) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN coalesce(nullif(role, 0)::regrole::text, 'PUBLIC');
COMMENT ON FUNCTION idgen_internal.role_name IS 'the name of a role in a grant or a policy';

CREATE OR REPLACE FUNCTION idgen_internal.option_list(options text[], prefix text DEFAULT '') RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ') FROM pg_options_to_table(options)
        WHERE option_name <> 'pg_attver');
COMMENT ON FUNCTION idgen_internal.option_list IS 'stored options as a list for SET or WITH';

-- In their old order, which shows in a dump.  The first takes back what default privileges gave.
CREATE OR REPLACE FUNCTION idgen_internal.grant_statements(object text, owner oid, acl aclitem[], column_name name DEFAULT NULL) RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT format('REVOKE ALL ON %s FROM %s', object, string_agg(idgen_internal.role_name(grantee), ', '))
    FROM (VALUES (owner), (0) UNION SELECT grantee FROM pg_default_acl, aclexplode(defaclacl)) g (grantee) HAVING column_name IS NULL;
    RETURN QUERY
    SELECT format('GRANT %s ON %s TO %s %s', string_agg(concat(privilege_type, ' (' || quote_ident(column_name) || ')'), ', '),
                  object, idgen_internal.role_name(grantee), CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
    FROM aclexplode(nullif(acl, '{}')) WITH ORDINALITY GROUP BY grantee, is_grantable ORDER BY min(ordinality);
END
$$;
COMMENT ON FUNCTION idgen_internal.grant_statements IS 'the statements that give a new object, or its column, these privileges';

CREATE OR REPLACE FUNCTION idgen_internal.policy_clauses(p pg_policy) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN concat(' USING (' || pg_get_expr(p.polqual, p.polrelid) || ')', ' WITH CHECK (' || pg_get_expr(p.polwithcheck, p.polrelid) || ')');
COMMENT ON FUNCTION idgen_internal.policy_clauses IS 'the USING and WITH CHECK clauses of a policy';

-- The settings make the text the same in every session, and exact.
CREATE OR REPLACE FUNCTION idgen_internal.row_policy_statement(p pg_policy) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET DateStyle = ISO SET IntervalStyle = postgres SET TimeZone = UTC SET extra_float_digits = 3 AS $$
    SELECT format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s', p.polname, p.polrelid::regclass, CASE WHEN p.polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                  CASE p.polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
                  (SELECT string_agg(idgen_internal.role_name(r), ', ') FROM unnest(p.polroles) r), idgen_internal.policy_clauses(p))
$$;
COMMENT ON FUNCTION idgen_internal.row_policy_statement IS 'the statement that creates a policy of row security as it is now';

CREATE OR REPLACE FUNCTION idgen_internal.setting_statements(rel regclass) RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT format('ALTER TABLE ONLY %s %s', rel, string_agg(action, ', ')) FROM (
        SELECT unnest(ARRAY[CASE WHEN relrowsecurity THEN 'ENABLE' ELSE 'DISABLE' END || ' ROW LEVEL SECURITY',
                            CASE WHEN relforcerowsecurity THEN '' ELSE 'NO ' END || 'FORCE ROW LEVEL SECURITY',
                            'REPLICA IDENTITY ' || CASE relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' END])
        FROM pg_class WHERE oid = rel
        UNION ALL
        SELECT format('REPLICA IDENTITY USING INDEX %I', relname) FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = rel AND indisreplident
        UNION ALL
        SELECT format('ALTER COLUMN %I ', attname) || unnest(ARRAY['SET STATISTICS ' || nullif(attstattarget, -1),
                                                                    'SET (' || idgen_internal.option_list(attoptions) || ')'])
        FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped
    ) a (action)
    UNION ALL
    SELECT format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s', indexrelid::regclass, attnum, attstattarget)
    FROM pg_index JOIN pg_attribute ON attrelid = indexrelid WHERE indrelid = rel AND attstattarget >= 0
    UNION ALL
    SELECT format('%s; ALTER STATISTICS %s.%I SET STATISTICS %s', pg_get_statisticsobjdef(oid), stxnamespace::regnamespace, stxname, coalesce(stxstattarget, -1))
    FROM pg_statistic_ext WHERE stxrelid = rel;
END
$$;
COMMENT ON FUNCTION idgen_internal.setting_statements IS 'the statements that restore row security, replica identity and statistics';

CREATE OR REPLACE FUNCTION idgen_internal.behavior_statements(rel regclass) RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s', rel, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE conrelid = rel AND contype = 'c' AND NOT convalidated AND coninhcount = 0
    UNION ALL
    SELECT idgen_internal.row_policy_statement(p) FROM pg_policy p WHERE polrelid = rel
    UNION ALL
    SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = rel AND NOT tgisinternal AND tgparentid = 0
    UNION ALL
    SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class = rel;

    -- A partition's trigger may be enabled though its parent's is not.
    RETURN QUERY
    SELECT format('ALTER TABLE %s %s %s %I', rel,
                  CASE state WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE' END, kind, name)
    FROM (SELECT 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE tgrelid = rel AND NOT tgisinternal AND (tgenabled <> 'O' OR tgparentid <> 0)
          UNION ALL
          SELECT 'RULE', rulename, ev_enabled FROM pg_rewrite WHERE ev_class = rel AND ev_enabled <> 'O') s (kind, name, state);
END
$$;
COMMENT ON FUNCTION idgen_internal.behavior_statements IS 'the statements that restore unvalidated checks, policies, triggers and rules';

CREATE OR REPLACE FUNCTION idgen_internal.access_statements(rel regclass) RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT idgen_internal.grant_statements('TABLE ' || rel, relowner, coalesce(relacl, acldefault('r', relowner))) FROM pg_class WHERE oid = rel;
    RETURN QUERY
    SELECT idgen_internal.grant_statements('TABLE ' || rel, NULL, attacl, attname) FROM pg_attribute
    WHERE attrelid = rel AND NOT attisdropped AND attacl IS NOT NULL
    UNION ALL
    SELECT format('ALTER PUBLICATION %I ADD TABLE ONLY %s %s %s', pubname, rel,
                  (SELECT '(' || string_agg(quote_ident(attname), ', ') || ')' FROM pg_attribute WHERE attrelid = rel AND attnum = ANY (prattrs)),
                  'WHERE (' || pg_get_expr(prqual, rel) || ')')
    FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = rel
    UNION ALL
    SELECT format('ALTER STATISTICS %s.%I OWNER TO %s', stxnamespace::regnamespace, stxname, stxowner::regrole) FROM pg_statistic_ext WHERE stxrelid = rel
    UNION ALL
    SELECT format('COMMENT ON %s %s IS %L', CASE WHEN objsubid > 0 THEN 'COLUMN' ELSE kind END,
                  (pg_identify_object(classoid, objoid, objsubid)).identity, description)
    FROM (SELECT 'TABLE', 'pg_class'::regclass, rel::oid
          UNION ALL SELECT 'TYPE', 'pg_type'::regclass, reltype FROM pg_class WHERE oid = rel
          UNION ALL SELECT 'INDEX', 'pg_class'::regclass, indexrelid FROM pg_index WHERE indrelid = rel
          UNION ALL SELECT 'CONSTRAINT', tableoid, oid FROM pg_constraint WHERE conrelid = rel AND contype <> 'f'
          UNION ALL SELECT 'TRIGGER', tableoid, oid FROM pg_trigger WHERE tgrelid = rel AND NOT tgisinternal
          UNION ALL SELECT 'POLICY', tableoid, oid FROM pg_policy WHERE polrelid = rel
          UNION ALL SELECT 'RULE', tableoid, oid FROM pg_rewrite WHERE ev_class = rel
          UNION ALL SELECT 'STATISTICS', tableoid, oid FROM pg_statistic_ext WHERE stxrelid = rel) o (kind, classoid, objoid)
         JOIN pg_description USING (classoid, objoid);
END
$$;
COMMENT ON FUNCTION idgen_internal.access_statements IS 'the statements that restore privileges, publications and comments; they run no user''s code';

-- An identity's sequence cannot change tables, so a new one takes its name and goes on from its value.
CREATE OR REPLACE FUNCTION idgen_internal.sequence_statements(rel regclass) RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s record;
BEGIN
    FOR s IN SELECT seqrelid::regclass AS seq, q.*, attname, attidentity, deptype, relnamespace::regnamespace AS schema, relowner, relacl, relpersistence,
                    'idgen_old_' || seqrelid AS old_name, (SELECT typlen FROM pg_type WHERE oid = seqtypid) * 8 - 1 AS bits
             FROM pg_depend JOIN pg_sequence q ON seqrelid = objid JOIN pg_class c ON c.oid = objid
                  JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
             WHERE (classid, refclassid, refobjid) = ('pg_class'::regclass, 'pg_class'::regclass, rel)
    LOOP
        IF s.deptype = 'a' THEN
            RETURN NEXT format('ALTER SEQUENCE %s OWNED BY %s.%I', s.seq, rel, s.attname);
            CONTINUE;
        END IF;
        RETURN NEXT format('ALTER SEQUENCE %s RENAME TO %I', s.seq, s.old_name);

        -- A limit that is its type's grows with the column.
        RETURN NEXT format('ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s START %s INCREMENT %s %s %s CACHE %s %s)',
                           rel, s.attname, CASE s.attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.seq, s.seqstart, s.seqincrement,
                           'MINVALUE ' || nullif(s.seqmin, CASE WHEN s.seqincrement < 0 THEN -1::bigint << s.bits END),
                           'MAXVALUE ' || nullif(s.seqmax, CASE WHEN s.seqincrement > 0 THEN ~(-1::bigint << s.bits) END),
                           s.seqcache, CASE WHEN s.seqcycle THEN 'CYCLE' END);
        RETURN NEXT format('ALTER SEQUENCE %s SET %s', s.seq, CASE s.relpersistence WHEN 'u' THEN 'UNLOGGED' ELSE 'LOGGED' END);
        RETURN NEXT format('SELECT setval(%L, last_value, is_called) FROM %s.%I', s.seq, s.schema, s.old_name);
        RETURN NEXT format('COMMENT ON SEQUENCE %s IS %L', s.seq, obj_description(s.seq, 'pg_class'));
        RETURN QUERY SELECT idgen_internal.grant_statements('SEQUENCE ' || s.seq, s.relowner, coalesce(s.relacl, acldefault('s', s.relowner)));
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.sequence_statements IS 'the statements that give a table''s sequences to its successor';

-- A partitioned table's index adopts the like ones of its partitions.
CREATE OR REPLACE FUNCTION idgen_internal.index_statement(i pg_index, successor text, name name) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws('; ', format('SET LOCAL default_tablespace = %L', coalesce(spcname, '')),
                     CASE WHEN k.oid IS NULL THEN format('CREATE %s INDEX %I ON %s %s', CASE WHEN i.indisunique THEN 'UNIQUE' END, name, successor,
                                                         idgen_internal.index_definition(i))
                          ELSE format('ALTER TABLE %s ADD CONSTRAINT %I %s', successor, name,
                                      regexp_replace(pg_get_constraintdef(k.oid), '( DEFERRABLE( INITIALLY DEFERRED)?)?$',
                                                     concat(CASE WHEN k.contype <> 'x' THEN ' WITH (' || idgen_internal.option_list(c.reloptions) || ')' END, E'\\1'))) END)
    FROM pg_class c LEFT JOIN pg_tablespace t ON t.oid = c.reltablespace
         LEFT JOIN pg_constraint k ON (k.conrelid, k.conindid) = (i.indrelid, c.oid) AND k.contype IN ('p', 'u', 'x')
    WHERE c.oid = i.indexrelid
$$;
COMMENT ON FUNCTION idgen_internal.index_statement IS 'the statement that gives another table the like of an index, or of its constraint';

-- LIKE takes a check that is not validated for one that is.
CREATE OR REPLACE FUNCTION idgen_internal.table_statement(rel regclass, successor text, partition_key text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat(format('SET LOCAL default_tablespace = %L; CREATE %s TABLE %s', coalesce(spcname, ''), CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED' END, successor),
                  format(' (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION)', rel),
                  coalesce(' PARTITION BY ' || partition_key,
                           concat(' USING ' || quote_ident(amname), ' WITH (' || nullif(concat_ws(', ', idgen_internal.option_list(c.reloptions),
                                                                                        idgen_internal.option_list(toast.reloptions, 'toast.')), '') || ')')),
                  (SELECT string_agg(format('; ALTER TABLE %s DROP CONSTRAINT %I', successor, conname), '') FROM pg_constraint
                   WHERE conrelid = rel AND contype = 'c' AND (NOT convalidated OR conname = 'idgen_first_partition')))
    FROM pg_class c LEFT JOIN pg_class toast ON toast.oid = c.reltoastrelid LEFT JOIN pg_am a ON a.oid = c.relam
         LEFT JOIN pg_tablespace t ON t.oid = c.reltablespace
    WHERE c.oid = rel
$$;
COMMENT ON FUNCTION idgen_internal.table_statement IS 'the statement that creates a table with the columns, checks and storage of another';
