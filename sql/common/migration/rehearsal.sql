--
-- Moving a key to idgen_next(): trying the table's code on real IDs
--
-- Each affected table gets a temporary twin, with a few rows that differ only in the key.
-- A probe is some SQL that runs one trigger, expression or view on the twins.  One that
-- fails with IDs, but not so with small keys, proves that the migration would break it.
-- All of this is rolled back, and takes no lock that delays the application.
--

-- A twin has its table's name if it can, so that the user's code finds it by that name.
CREATE OR REPLACE FUNCTION idgen_internal.migration_twins(key_table regclass, key_column name)
RETURNS TABLE (rel regclass, twin text, keys name[], inherited boolean)
LANGUAGE sql STABLE STRICT PARALLEL SAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    SELECT rel, format('pg_temp.%I', CASE WHEN row_number() OVER (PARTITION BY relname ORDER BY rel <> key_table, rel) = 1
                                          THEN relname ELSE 'idgen_twin_' || c.oid END),
           array_agg(attname), bool_and(inherited)
    FROM idgen_internal.migration_columns(key_table, key_column) JOIN pg_class c ON c.oid = rel
    WHERE pg_has_role(relowner, 'USAGE') AND relkind <> 'f'
    GROUP BY rel, c.oid, relname
$$;
COMMENT ON FUNCTION idgen_internal.migration_twins IS 'the tables to rehearse on, and their columns that will hold IDs';

-- The trigger fires whatever its WHEN clause and its column list, and at once.  Only the key's own table has a key_column.
CREATE OR REPLACE FUNCTION idgen_internal.migration_trigger_probes(rel regclass, twin text, keys name[], is_key boolean, key_column name)
RETURNS TABLE (subject text, statement text)
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    WITH event (bit, name, statement) AS (
        SELECT 4, 'INSERT', format('INSERT INTO %1$s SELECT %2$s FROM %1$s LIMIT 1', twin,
                                   string_agg(quote_ident(attname) || CASE WHEN is_key AND attname = ANY (keys) THEN ' + 7' ELSE '' END,
                                              ', ' ORDER BY attnum))
               || CASE WHEN key_column IS NULL THEN ''
                       ELSE format(' RETURNING idgen_internal.migration_check_kept(%1$I, (SELECT min(%1$I) FROM %2$s))', key_column, twin) END
        FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped
        UNION ALL
        VALUES (8, 'DELETE', format('DELETE FROM %s WHERE ctid = ''(0,1)''', twin)),
               (16, 'UPDATE', format('UPDATE %1$s SET %2$I = %2$I WHERE ctid = ''(0,1)''', twin, keys[1]))
    )
    SELECT format('Trigger %I on table %s', tgname, rel),
           format('CREATE TRIGGER %I %s %s ON %s %s FOR EACH %s %s; %s', tgname,
                  CASE WHEN tgtype & 2 = 0 THEN 'AFTER' ELSE 'BEFORE' END, e.name, twin,
                  'REFERENCING ' || nullif(concat('OLD TABLE ' || quote_ident(tgoldtable), ' NEW TABLE ' || quote_ident(tgnewtable)), ''),
                  CASE WHEN tgtype & 1 = 0 THEN 'STATEMENT' ELSE 'ROW' END,
                  substring(pg_get_triggerdef(t.oid) FROM ' EXECUTE FUNCTION .*'), e.statement)
    FROM pg_trigger t JOIN event e ON tgtype & e.bit <> 0
    WHERE tgrelid = rel AND NOT tgisinternal AND tgparentid = 0 AND tgenabled <> 'D' AND tgname NOT IN ('idgen_migration', 'idgen_partitioning')
$$;
COMMENT ON FUNCTION idgen_internal.migration_trigger_probes IS 'SQL that fires each trigger of a table on its twin';

-- A trigger that takes the key from a sequence, or adds 1 to the highest, would overrule the new default.
CREATE OR REPLACE FUNCTION idgen_internal.migration_check_kept(inserted bigint, first_key bigint) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_new CONSTANT boolean := inserted NOT BETWEEN first_key AND first_key + 9
                               AND idgen_internal.time_of(inserted) - clock_timestamp() BETWEEN '-1 minute' AND '1 minute';
BEGIN
    IF first_key > 1 AND inserted NOT IN (first_key, first_key + 7) AND NOT is_new THEN
        RAISE triggered_data_change_violation USING MESSAGE = format('it replaces the key with %s', inserted);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_check_kept IS 'fails if a row that was inserted into a twin has neither its own key nor a new ID';

CREATE OR REPLACE FUNCTION idgen_internal.migration_expression_probes(rel regclass, twin text, keys name[])
RETURNS TABLE (subject text, statement text)
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    WITH key AS (SELECT * FROM pg_attribute WHERE attrelid = rel AND attname = ANY (keys)),
    dependent AS (
        SELECT classid, objid FROM pg_depend
        WHERE (refclassid, refobjid) = ('pg_class'::regclass, rel) AND refobjsubid IN (SELECT attnum FROM key)
    )
    SELECT format('Generated column %s.%I', rel, attname),
           format('SELECT idgen_internal.migration_check_distinct(array_agg(((%s)::%s)::text)) FROM %s',
                  pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod), twin)
    FROM pg_attrdef e JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    WHERE adrelid = rel AND attgenerated <> '' AND attinhcount = 0 AND (e.tableoid, e.oid) IN (TABLE dependent)
    UNION ALL
    SELECT format('Index %s', indexrelid::regclass),
           format('CREATE %s INDEX ON %s %s', CASE WHEN indisunique THEN 'UNIQUE' END, twin,
                  idgen_internal.index_definition(x))
    FROM pg_index x JOIN pg_class i ON i.oid = indexrelid
    WHERE indrelid = rel AND NOT i.relispartition AND (i.tableoid, i.oid) IN (TABLE dependent)
      AND (indexprs IS NOT NULL OR indpred IS NOT NULL
           OR EXISTS (SELECT FROM pg_opclass WHERE oid = ANY (indclass) AND NOT opcdefault))
    UNION ALL
    SELECT format('Check constraint %I on table %s', conname, rel),
           format('ALTER TABLE %s ADD CHECK (%s)', twin, pg_get_expr(conbin, conrelid))
    FROM pg_constraint c WHERE conrelid = rel AND contype = 'c' AND conislocal AND (c.tableoid, c.oid) IN (TABLE dependent)
      AND NOT idgen_internal.is_timescaledb_chunk(rel)
    UNION ALL
    SELECT format('Policy %I on table %s', polname, rel), format('SELECT count(%s) FROM %s', pg_get_expr(expression, rel), twin)
    FROM pg_policy p, LATERAL (VALUES (polqual), (polwithcheck)) e (expression)
    WHERE polrelid = rel AND expression IS NOT NULL AND (p.tableoid, p.oid) IN (TABLE dependent)
    UNION ALL
    SELECT format('Domain %s', atttypid::regtype), format('SELECT count(%I::%s) FROM %s', attname, atttypid::regtype, twin)
    FROM key WHERE attlen = 8 AND atttypid <> 'bigint'::regtype AND attinhcount = 0
$$;
COMMENT ON FUNCTION idgen_internal.migration_expression_probes IS 'SQL that evaluates each stored expression of a table on its twin';

CREATE OR REPLACE FUNCTION idgen_internal.migration_check_distinct(results text[]) RETURNS void
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kinds CONSTANT bigint := (SELECT count(DISTINCT r) FROM unnest(results) r);
BEGIN
    -- An expression that sorts keys into two classes, such as id > 1, is not meant to tell them apart.
    IF kinds IN (1, 2) THEN
        RAISE unique_violation USING MESSAGE = 'different keys get the same value';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_check_distinct IS 'fails if an expression does not tell keys apart';

-- A view's query reads the twins, and the views below it become WITH queries.
CREATE OR REPLACE FUNCTION idgen_internal.migration_view_probes(key_table regclass, key_column name)
RETURNS TABLE (rel regclass, subject text, statement text)
LANGUAGE plpgsql STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stand_ins jsonb := (SELECT jsonb_object_agg(t.rel::text, twin) FROM idgen_internal.migration_twins(key_table, key_column) t);
    lower_views jsonb := '[]';
    view record;
    stand_in record;
    query text;
    needed text[];
BEGIN
    FOR view IN SELECT r.rel, relname, relowner FROM idgen_internal.migration_readers(key_table, key_column) r
                JOIN pg_class c ON c.oid = r.rel GROUP BY 1, 2, 3 ORDER BY max(depth)
    LOOP
        query := rtrim(pg_get_viewdef(view.rel), ';');
        FOR stand_in IN SELECT * FROM jsonb_each_text(stand_ins) WHERE strpos(query, key) > 0 LOOP
            query := regexp_replace(query, format('(?<![[:alnum:]_"])%s(?![[:alnum:]_$"])', idgen_internal.migration_pattern(stand_in.key)),
                                    stand_in.value, 'g');
        END LOOP;
        needed := ARRAY(SELECT v ->> 'clause' FROM jsonb_array_elements(lower_views) v WHERE strpos(query, v ->> 'name') > 0);
        query := format('%s SELECT * FROM (%s) v', 'WITH ' || nullif(array_to_string(needed, ', '), ''), query);
        stand_ins := stand_ins || jsonb_build_object(view.rel::text, quote_ident(view.relname));
        lower_views := lower_views || jsonb_build_object('name', quote_ident(view.relname),
                                                         'clause', format('%I AS (%s)', view.relname, query));
        RETURN QUERY SELECT view.rel, format('View %s', view.rel), format('SELECT idgen_internal.migration_read_all(%L)', query)
                     WHERE pg_has_role(view.relowner, 'USAGE');
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_view_probes IS 'SQL that reads each view of a key from the twins';

CREATE OR REPLACE FUNCTION idgen_internal.migration_pattern(literal text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN regexp_replace(literal, '([[:punct:]])', E'\\\\\\1', 'g');
COMMENT ON FUNCTION idgen_internal.migration_pattern IS 'a regular expression that matches just this text';

CREATE OR REPLACE FUNCTION idgen_internal.migration_read_all(query text) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
DECLARE
    max_cost CONSTANT float8 := 100000;  -- about a second
    plan json;
BEGIN
    query := format('SELECT count((v.*)::text) FROM (%s) v', query);
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    IF (plan #>> '{0, Plan, Total Cost}')::float8 > max_cost THEN
        RAISE program_limit_exceeded USING MESSAGE = 'it would take too long to read';
    END IF;
    EXECUTE query;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_read_all IS 'computes every column of a query, unless that would be slow';

-- A trigger finds its tables by the search_path with which sessions start.
CREATE OR REPLACE FUNCTION idgen_internal.migration_run_probe(rel regclass, statement text) RETURNS jsonb
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp SET row_security = on SET client_min_messages = error SET lock_timeout = '100ms' AS $$
DECLARE
    succeeded boolean := false;
    context text;
BEGIN
    PERFORM set_config('search_path', concat_ws(', ', 'pg_temp', nullif(reset_val, ''), relnamespace::regnamespace), true)
    FROM pg_settings, pg_class WHERE name = 'search_path' AND oid = rel;
    EXECUTE statement;
    succeeded := true;
    RAISE transaction_rollback;
EXCEPTION WHEN OTHERS OR assert_failure THEN  -- the user's code may raise anything
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
    RETURN CASE WHEN NOT succeeded THEN jsonb_build_object('code', SQLSTATE, 'message', SQLERRM,
                                                           'context', replace(context, statement, '')) END;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_run_probe IS 'runs a probe and undoes it; returns its error, if any';

CREATE OR REPLACE FUNCTION idgen_internal.migration_create_twin(rel regclass, twin text, keys name[], first_key bigint) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE (
        SELECT format('CREATE TABLE %s (%s)', twin, string_agg(
                   format('%I %s', attname, CASE WHEN attname = ANY (keys) AND (first_key > 1 OR attlen = 8) THEN 'bigint'
                                                 ELSE format_type(atttypid, atttypmod) END), ', ' ORDER BY attnum))
        FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped);
    EXECUTE (SELECT format('ALTER TABLE %s OWNER TO %s', twin, relowner::regrole) FROM pg_class WHERE oid = rel);
    PERFORM idgen_internal.as_owner(rel, format('idgen_internal.migration_fill_twin(%L, %L, %L, %L)', rel::oid, twin, keys, first_key));
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_create_twin IS 'makes the twin of a table; its keys are widened unless they start at 1';

-- The other columns are those of one real row, or else null.  A view may group by the primary key.
CREATE OR REPLACE FUNCTION idgen_internal.migration_fill_twin(rel regclass, twin text, keys name[], first_key bigint) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE (
        SELECT format('INSERT INTO %s SELECT %s FROM generate_series(0, 4) n (n) LEFT JOIN (TABLE %s LIMIT 1) r ON true', twin,
                      string_agg(CASE WHEN attname = ANY (keys) THEN first_key || ' + n.n' ELSE 'r.' || quote_ident(attname) END,
                                 ', ' ORDER BY attnum),
                      CASE WHEN has_table_privilege(rel, 'SELECT') AND NOT row_security_active(rel) THEN rel::text ELSE twin END)
        FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped);
    PERFORM idgen_internal.execute_all(ARRAY(
        SELECT format('ALTER TABLE %s ADD PRIMARY KEY (%I)', twin, attname)
        FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND conkey = ARRAY[attnum]
        WHERE (conrelid, contype) = (rel, 'p') AND attname = ANY (keys)) || format('ANALYZE %s', twin));
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_fill_twin IS 'gives a twin five rows with consecutive keys';

CREATE OR REPLACE FUNCTION idgen_internal.migration_run_probes(key_table regclass, key_column name, probes jsonb, first_key bigint)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    failed jsonb;
BEGIN
    PERFORM idgen_internal.migration_create_twin(rel, twin, keys, first_key)
    FROM idgen_internal.migration_twins(key_table, key_column)
    WHERE NOT inherited OR probes @> jsonb_build_array(jsonb_build_object('rel', rel::oid));

    WITH run AS MATERIALIZED (
        SELECT probe, idgen_internal.as_owner(rel, format('idgen_internal.migration_run_probe(%L, %L)', rel, statement))::jsonb AS error
        FROM jsonb_array_elements(probes) probe, jsonb_to_record(probe) p (rel oid, statement text)
    )
    SELECT coalesce(jsonb_agg(probe || error), '[]') INTO failed FROM run WHERE error IS NOT NULL;
    RAISE transaction_rollback;
EXCEPTION
    WHEN read_only_sql_transaction OR insufficient_privilege OR duplicate_table THEN
        RETURN (SELECT jsonb_agg(probe || jsonb_build_object('code', SQLSTATE, 'message', SQLERRM)) FROM jsonb_array_elements(probes) probe);
    WHEN transaction_rollback THEN
        IF failed IS NULL THEN
            RAISE;
        END IF;
        RETURN failed;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_run_probes IS 'runs probes on twins whose keys start at a value; returns those that fail';

-- Code that names a narrow table with its schema misses the twin, and overflows only because
-- that table is not widened yet.
CREATE OR REPLACE FUNCTION idgen_internal.migration_missed_twin(key_table regclass, key_column name, context text) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM idgen_internal.migration_columns(key_table, key_column) JOIN pg_class c ON c.oid = rel,
                    idgen_internal.migration_pattern(relname) name
        WHERE narrow
          AND (context ~* format('(into|update)[[:space:]]+([^[:space:]]+[.])?"?%s[[:>:]]', name)
               OR EXISTS (SELECT FROM pg_proc WHERE strpos(context, proname || '(') > 0
                            AND prosrc ~* format('[.]"?%s"?([.][^[:space:]]+)?%%(row)?type', name))))
$$;
COMMENT ON FUNCTION idgen_internal.migration_missed_twin IS 'whether an error may come from a column that will be widened';

CREATE OR REPLACE FUNCTION idgen_internal.migration_rehearse(key_table regclass, key_column name)
RETURNS TABLE (finding text, proven boolean)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Of 19 digits, and the five keys differ in the last alone.
    first_id CONSTANT bigint := greatest(idgen_internal.first_id_at(now()), 1234567890123456789) / 10 * 10;
    -- A value is out of range or too long, has no function, operator or cast, breaks a check, or is replaced.
    proofs CONSTANT text[] := '{22001, 22003, 22008, 22015, 42804, 42846, 42883, 23514, 27000}';
    failed jsonb;
    failed_anyway jsonb;
BEGIN
    SELECT idgen_internal.migration_run_probes(key_table, key_column, jsonb_agg(p), first_id) INTO failed
    FROM (SELECT rel::oid, subject, statement
          FROM idgen_internal.migration_twins(key_table, key_column),
               LATERAL (SELECT * FROM idgen_internal.migration_expression_probes(rel, twin, keys)
                        UNION ALL
                        SELECT * FROM idgen_internal.migration_trigger_probes(rel, twin, keys, EXISTS (
                            SELECT FROM pg_constraint WHERE (conrelid, contype, cardinality(conkey)) = (rel, 'p', 1)
                                AND conkey[1] IN (SELECT attnum FROM pg_attribute WHERE attrelid = rel AND attname = ANY (keys))),
                            CASE WHEN rel = key_table THEN key_column END)) t
          UNION ALL
          SELECT rel::oid, subject, statement FROM idgen_internal.migration_view_probes(key_table, key_column)) p;
    failed_anyway := idgen_internal.migration_run_probes(key_table, key_column, nullif(failed, '[]'), 1);

    RETURN QUERY
    SELECT DISTINCT ON (f.subject)
           format(CASE WHEN verdict THEN '%s fails on a 19-digit key: %s.' ELSE '%s could not be tried on a 19-digit key: %s.' END,
                  f.subject, f.message), verdict
    FROM jsonb_to_recordset(failed) f (subject text, statement text, code text, message text, context text)
         LEFT JOIN jsonb_to_recordset(failed_anyway) a (statement text, code text, message text) USING (statement),
         LATERAL (SELECT f.subject LIKE 'Trigger %') t (is_trigger),
         LATERAL (SELECT (f.code, f.message) IS DISTINCT FROM (a.code, a.message)
                         AND (f.code = ANY (proofs) OR (f.code = '23505' AND NOT is_trigger))
                         AND NOT (is_trigger AND f.code <> '27000' AND idgen_internal.migration_missed_twin(key_table, key_column, f.context))) v (verdict)
    -- Rows that differ only in the key may well break a constraint with any key.
    WHERE verdict OR is_trigger OR f.code NOT LIKE '23%'
    ORDER BY f.subject, verdict DESC, f.statement;
END
$$;
COMMENT ON FUNCTION idgen_internal.migration_rehearse IS 'the triggers, expressions and views that fail on real IDs, or could not be tried';
