--
-- Partitioning a table: the checks that come first
--

CREATE OR REPLACE FUNCTION idgen_internal.id_column(rel regclass, wanted name) RETURNS name
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names CONSTANT name[] := ARRAY(SELECT attname FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                                   WHERE attrelid = rel AND pg_get_expr(adbin, rel) = idgen_internal.next_function()::text ORDER BY attnum);
BEGIN
    IF wanted IS NOT NULL THEN
        CALL idgen_internal.migration_check_arguments(rel, wanted);
    ELSIF cardinality(names) = 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table %s has no column with DEFAULT idgen_next()', rel),
            HINT = 'Call idgen_migrate() first, or pass key_column if the IDs are made elsewhere.';
    ELSIF cardinality(names) > 1 THEN
        RAISE ambiguous_column USING
            MESSAGE = format('table %s has several columns with DEFAULT idgen_next()', rel),
            HINT = format('Pass one of %s as key_column.', array_to_string(names, ', '));
    END IF;
    RETURN coalesce(wanted, names[1]);
END
$$;
COMMENT ON FUNCTION idgen_internal.id_column IS 'the column to partition a table by';

-- A key to a partitioned table gets a hidden constraint for each partition.  Before PostgreSQL 18 those have the
-- usual names, shortened to fit; from then on, the key's name and a number.  A dump may be restored into either.
CREATE OR REPLACE FUNCTION idgen_internal.may_take_name(k pg_constraint, name name) RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT name IN (left(relname, kept) || '_' || left(columns, room - kept) || suffix, left(k.conname, 63 - length(number)) || number)
    FROM pg_class, substring(name FROM '_fkey[0-9]*$') suffix, substring(name FROM '_[0-9]+$') number,
         LATERAL (SELECT string_agg(attname, '_' ORDER BY array_position(k.conkey, attnum)), 62 - length(suffix)
                  FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = ANY (k.conkey)) c (columns, room),
         least(length(relname), greatest(room - length(columns), (room + 1) / 2)) kept
    WHERE oid = k.conrelid
$$;
COMMENT ON FUNCTION idgen_internal.may_take_name IS 'whether restoring a foreign key to a partitioned table may use up another key''s name';

CREATE OR REPLACE FUNCTION idgen_internal.without_comments(source text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN regexp_replace(source, '--.*|/[*]([^*]|[[:space:]]|[*]+[^*/])*[*]+/', ' ', 'gn');
COMMENT ON FUNCTION idgen_internal.without_comments IS 'the source of a function, less its comments';

-- Keeping the old value is for updates, and a "=" inside a CASE expression compares.
CREATE OR REPLACE FUNCTION idgen_internal.assigns_column(trigger_function oid, column_name name) RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT idgen_internal.without_comments(prosrc) ~* format(
        E'(;|\\m(begin|then|else|loop))\\s*new[.]%1$s\\s*(:=|=(?![^;]*\\mend\\M)|=(?=[^;]*\\mcase\\M))(?!\\s*old[.]%1$s\\s*;)'
        || E'|\\minto\\s+(strict\\s+)?([\\w."]+\\s*,\\s*)*new[.]%1$s(?!\\w)',
        format('"?%s"?', idgen_internal.migration_pattern(column_name)))
    FROM pg_proc WHERE oid = trigger_function
$$;
COMMENT ON FUNCTION idgen_internal.assigns_column IS 'whether the source of a trigger function sets this column of the new row';

-- A parent has no rows of its own, and a ctid repeats in each partition.
CREATE OR REPLACE FUNCTION idgen_internal.query_blockers(rel regclass) RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
    WITH queries (classid, objid, source) AS (
        SELECT classid, objid, coalesce(pg_get_ruledef(w.oid), pg_get_function_sqlbody(f.oid), concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)))
        FROM idgen_internal.table_users(ARRAY[rel]) LEFT JOIN pg_rewrite w ON (w.tableoid, w.oid) = (classid, objid)
             LEFT JOIN pg_proc f ON (f.tableoid, f.oid) = (classid, objid) LEFT JOIN pg_policy p ON (p.tableoid, p.oid) = (classid, objid)
        UNION
        SELECT tableoid, oid, idgen_internal.without_comments(prosrc) FROM pg_proc WHERE oid IN (SELECT idgen_internal.migration_functions_naming(rel))
    )
    SELECT DISTINCT format('The query in %s would %s.', pg_describe_object(classid, objid, 0), effect), hint
    FROM queries, string_to_table(source, ';') statement, pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
         format(E'[\\s(]+("?%s"?[.])?"?%s"?(?![\\w.])', idgen_internal.migration_pattern(nspname), idgen_internal.migration_pattern(relname)) name, LATERAL (
        SELECT 'find no rows, since it says ONLY', 'Leave ONLY out.'
        WHERE statement ~* format(E'(\\m(from|join|using|truncate|table)\\s|[,(])\\s*only%s|\\mupdate\\s+only%1$s.*\\mset\\M', name)
        UNION ALL
        SELECT 'find other rows too, since it goes by ctid', 'Find rows by their key, or by tableoid and ctid.'
        WHERE statement ~* name AND statement ~* E'\\mctid\\s*(=|in\\M)|=\\s*(\\w+[.])?ctid\\M' AND statement !~* E'\\mtableoid\\M') r (effect, hint)
    WHERE c.oid = rel
$$;
COMMENT ON FUNCTION idgen_internal.query_blockers IS 'the stored queries whose results would change if a table were partitioned';

CREATE OR REPLACE FUNCTION idgen_internal.partitioning_blockers(rel regclass, key_column name) RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
    WITH key AS (SELECT * FROM pg_attribute WHERE (attrelid, attname) = (rel, key_column))
    SELECT * FROM idgen_internal.swap_blockers(ARRAY[rel])
    UNION ALL
    SELECT format('Column %s.%I must be a bigint column that is not generated.', rel, key_column), 'Call idgen_migrate() first.'
    FROM key WHERE attlen <> 8 OR attgenerated <> ''
    UNION ALL
    SELECT format('Column %s.%I may be null.', rel, key_column), 'Make the column NOT NULL.' FROM key WHERE NOT attnotnull
    UNION ALL
    SELECT format('Table %s is %s.', rel, CASE WHEN relispartition THEN 'a partition' ELSE 'unlogged' END), 'Make it an ordinary table.'
    FROM pg_class WHERE oid = rel AND (relispartition OR relpersistence = 'u')
    UNION ALL
    SELECT format('Unique index %s does not have column %I in its key.', indexrelid::regclass, key_column),
           'A partitioned table can keep values unique only together with its key: add the key to the index, or drop the index.'
    FROM key, pg_index WHERE indrelid = rel AND indisunique AND attnum <> ALL (indkey[0:indnkeyatts - 1])
    UNION ALL
    SELECT format('Table %s has the exclusion constraint %I.', rel, conname), 'Drop the constraint, and add it to each partition afterwards.'
    FROM pg_constraint WHERE (conrelid, contype) = (rel, 'x')
    UNION ALL
    SELECT format('Constraint %I of table %s is NO INHERIT.', conname, rel), 'Add the constraint again without NO INHERIT.'
    FROM pg_constraint WHERE conrelid = rel AND contype IN ('c', 'n') AND connoinherit
    UNION ALL
    SELECT format('Constraint %I of table %s is not valid.', conname, rel),
           CASE WHEN pg_get_constraintdef(oid) LIKE '% NOT ENFORCED' THEN 'Drop a constraint that is NOT ENFORCED, and add it again afterwards.'
                ELSE 'Validate it with ALTER TABLE ... VALIDATE CONSTRAINT.' END
    FROM pg_constraint WHERE conrelid = rel AND contype IN ('f', 'n') AND NOT convalidated AND conparentid = 0
    UNION ALL
    SELECT format('A restore would lose foreign key %I of table %s, since PostgreSQL would use its name for another.', conname, conrelid::regclass),
           format('Run ALTER TABLE %s RENAME CONSTRAINT %I TO %I.', conrelid::regclass, conname, regexp_replace(conname, '_(fkey)?([0-9]*)$', E'_fk\\2'))
    FROM pg_constraint other
    WHERE (contype, conparentid) = ('f', 0) AND EXISTS (SELECT FROM idgen_internal.keys_around(ARRAY[rel]) k
        WHERE (k.confrelid, k.conrelid) = (rel, other.conrelid) AND k.oid <> other.oid AND idgen_internal.may_take_name(k, other.conname))
    UNION ALL
    SELECT format('Trigger %I of table %s sets column %I, which would fail once the row has a partition.', tgname, rel, key_column),
           'Leave the key to the column''s default, and have inserts omit it rather than give null.'
    FROM pg_trigger WHERE tgrelid = rel AND tgtype & 7 = 7 AND tgenabled <> 'D' AND idgen_internal.assigns_column(tgfoid, key_column)  -- BEFORE INSERT ROW
    UNION ALL
    SELECT format('Row trigger %I of table %s has a transition table.', tgname, rel), 'Make it a statement trigger.'
    FROM pg_trigger WHERE tgrelid = rel AND tgtype & 1 = 1 AND coalesce(tgoldtable, tgnewtable) IS NOT NULL
    UNION ALL
    SELECT format('Publication %I would send the rows under the names of the partitions.', name),
           format('Run ALTER PUBLICATION %I SET (publish_via_partition_root = true).', name)
    FROM idgen_internal.publications_of(ARRAY[rel]) WHERE NOT via_root
    UNION ALL
    SELECT format('Table %s is part of the unfinished migration of table %s.', rel, key_table), 'Finish that one, or call idgen_undo_migration() for it.'
    FROM idgen_internal.shadows_of(ARRAY[rel])
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_blockers IS 'what a partitioned table could not have';

-- The planner must not take the check for a proof.
CREATE OR REPLACE FUNCTION idgen_internal.highest_key(rel regclass, key_column name) RETURNS bigint
LANGUAGE sql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET constraint_exclusion = off AS $$
    SELECT idgen_internal.as_owner(rel, format('SELECT max(%I) FROM %s', key_column, rel))::bigint
    FROM pg_attribute JOIN pg_index ON (indrelid, indkey[0]) = (attrelid, attnum) JOIN pg_class i ON i.oid = indexrelid JOIN pg_am m ON m.oid = i.relam
    WHERE (attrelid, attname, amname) = (rel, key_column, 'btree') AND indpred IS NULL AND indisvalid AND idgen_internal.can_read_as_owner(rel) LIMIT 1
$$;
COMMENT ON FUNCTION idgen_internal.highest_key IS 'the highest key of a table, if an index gives it at once';

-- A job that took too long for one bound allows twice that time for the next.
CREATE OR REPLACE FUNCTION idgen_internal.first_bound(p idgen_internal.policy, started_at timestamptz) RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT upper(ids) FROM idgen_internal.period_at(p, clock_timestamp() + '2 minutes' + 2 * greatest(clock_timestamp() - started_at, '0'))
$$;
COMMENT ON FUNCTION idgen_internal.first_bound IS 'the first start of a period that leaves time for the work';

CREATE OR REPLACE FUNCTION idgen_internal.check_partitioning(p idgen_internal.policy, wanted_column name, dry_run boolean) RETURNS name
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    rel CONSTANT regclass := p.parent;
    key_column name;
    bound bigint;
    blockers text[];
    hints text[];
    line text;
BEGIN
    IF (SELECT relkind NOT IN ('r', 'p') FROM pg_class WHERE oid = rel) IS NOT FALSE THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a table', rel);
    END IF;
    PERFORM idgen_internal.check_owner(rel), idgen_internal.partition_pattern(p.step);
    IF p.step < '1 hour' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('step was read as %s, which is shorter than an hour', p.step),
            DETAIL = 'PostgreSQL reads a bare number as seconds, and "M" as minutes.',
            HINT = 'Spell out the unit, as in ''1 day''.  idgen_set_partitioning() can shorten the step afterwards.';
    END IF;
    PERFORM idgen_internal.check_policy(p.step, coalesce(p.ahead, 4 * p.step), p.retain, p.time_zone),
            idgen_internal.check_schema(rel, idgen_internal.partition_schema(p));
    IF EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = rel) THEN
        key_column := idgen_internal.partition_key(rel);
        RAISE NOTICE 'table % is partitioned already, so only its policy is set', rel;
        RETURN key_column;
    END IF;

    key_column := idgen_internal.id_column(rel, wanted_column);
    bound := idgen_internal.first_bound(p, clock_timestamp());
    SELECT array_agg(blocker), array_agg(hint) INTO blockers, hints
    FROM (SELECT * FROM idgen_internal.partitioning_blockers(rel, key_column)
          UNION ALL SELECT * FROM idgen_internal.query_blockers(rel)
          UNION ALL
          SELECT format('Column %s.%I holds %s, which is an ID of the future.', rel, key_column, highest), 'Give those rows lower keys.'
          FROM idgen_internal.highest_key(rel, key_column) highest WHERE highest >= bound) b;
    PERFORM idgen_internal.refuse(format('cannot partition table %s', rel), blockers, hints);

    FOR line IN SELECT format('Trigger %I reads the name of its table, which will be that of a partition.', tgname)
                FROM pg_trigger JOIN pg_proc f ON f.oid = tgfoid WHERE tgrelid = rel AND tgtype & 1 = 1 AND prosrc ~* 'tg_(table_name|relname|relid)'
                UNION ALL
                SELECT format('Your applications must not use ONLY, ctid or RETURNING xmax on table %s once it is partitioned.', rel)
    LOOP
        RAISE WARNING '%', line;
    END LOOP;
    FOR line IN SELECT * FROM (
        VALUES (format('read table %s once, to check that its keys are older than %s: %s', rel, idgen_internal.time_of(bound), pg_size_pretty(pg_relation_size(rel)))),
               (format('under a short lock: put a partitioned table in its place, with %s as the first partition', idgen_internal.free_name(rel, idgen_internal.partition_schema(p), 'old')))
        UNION ALL
        SELECT format('validate foreign key %I of table %s', conname, conrelid::regclass) FROM idgen_internal.keys_around(ARRAY[rel]) WHERE confrelid = rel
        UNION ALL
        VALUES ('create the next partitions'), ('this copies no row, and needs disk space for the empty partitions alone')) steps WHERE dry_run
    LOOP
        RAISE NOTICE '%', line;
    END LOOP;
    RETURN key_column;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_partitioning IS 'refuses a table that cannot be partitioned, and else says what that involves; returns its key';
