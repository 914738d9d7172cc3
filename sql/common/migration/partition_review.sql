--
-- Partitioning a table: the checks that come first
--

CREATE OR REPLACE FUNCTION idgen_internal.replacement_blockers(rel regclass) RETURNS TABLE (blocker text, hint text)
LANGUAGE sql STABLE STRICT PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM idgen_internal.swap_blockers(ARRAY[rel])
    UNION ALL
    SELECT format('Table %s is part of the unfinished migration of table %s.', rel, key_table), 'Finish that one, or call idgen_undo_migration() for it.'
    FROM idgen_internal.shadows_of(ARRAY[rel])
$$;
COMMENT ON FUNCTION idgen_internal.replacement_blockers IS 'why no other table can take a table''s place';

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
          UNION ALL SELECT * FROM idgen_internal.replacement_blockers(rel)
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
