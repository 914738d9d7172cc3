--
-- Streams of changes: publications, replication slots and subscriptions
--
-- PostgreSQL logs a change under the name of its partition.  Only the plugin pgoutput can send it
-- under the table's name instead, and only for a publication with publish_via_partition_root.
-- Any other reader that goes by names misses each new partition.
--

CREATE OR REPLACE FUNCTION idgen_internal.publications_holding(rel regclass)
RETURNS TABLE (name name, via_root boolean, holds_table boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    above oid[];
    related oid[];
BEGIN
    IF NOT EXISTS (SELECT FROM pg_publication) THEN
        RETURN;
    END IF;
    above := rel::oid || ARRAY(SELECT a.relid::oid FROM pg_partition_ancestors(rel) a);
    related := above || ARRAY(SELECT idgen_internal.partition_tree(rel)::oid);

    RETURN QUERY
    WITH members (publication, table_id) AS (
        SELECT u.oid, rel::oid
        FROM pg_publication u
        WHERE u.puballtables
        UNION ALL
        SELECT r.prpubid, r.prrelid
        FROM pg_publication_rel r
        WHERE r.prrelid = ANY (related)
        UNION ALL
        SELECT n.pnpubid, c.oid
        FROM pg_publication_namespace n
        JOIN pg_class c ON c.relnamespace = n.pnnspid
        WHERE c.oid = ANY (related)
    )
    SELECT u.pubname, u.pubviaroot, bool_or(m.table_id = ANY (above))
    FROM members m
    JOIN pg_publication u ON u.oid = m.publication
    GROUP BY u.pubname, u.pubviaroot
    ORDER BY u.pubname;
END
$$;
COMMENT ON FUNCTION idgen_internal.publications_holding IS
    'the publications that hold a table, or else only some of its partitions';

CREATE OR REPLACE FUNCTION idgen_internal.slots_naming_partitions()
RETURNS TABLE (name name, plugin name)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT s.slot_name, s.plugin
    FROM pg_replication_slots s
    WHERE s.database = current_database()
      AND s.plugin NOT IN ('pgoutput', 'citus')
    ORDER BY s.slot_name;
END
$$;
COMMENT ON FUNCTION idgen_internal.slots_naming_partitions IS
    'the logical replication slots of this database that ignore publish_via_partition_root';

-- A reader of wal2json may take its tables from a publication, which then shows that it wants
-- this one.  Supabase Realtime does, and has a slot only while it has clients.  What another
-- slot's reader wants cannot be seen, so maintenance reports that slot at each run.
CREATE OR REPLACE FUNCTION idgen_internal.partitioning_stream_blockers(rel regclass)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    publication record;
    reader text;
BEGIN
    FOR publication IN SELECT * FROM idgen_internal.publications_holding(rel) LOOP
        IF publication.name = 'supabase_realtime' THEN
            reader := 'Supabase Realtime';
        ELSE
            SELECT format('replication slot %s', s.name)
            INTO reader
            FROM idgen_internal.slots_naming_partitions() s;
        END IF;

        IF reader IS NOT NULL THEN
            blocker := format('Table %s is in publication %I, and %s would get its rows under '
                              'the names of the partitions, whatever the publication says.',
                              rel, publication.name, reader);
            hint := 'Move that reader to the plugin pgoutput, or take the table out of the '
                    'publication if the reader does not need it.';
            RETURN NEXT;
        ELSIF NOT publication.via_root THEN
            blocker := format('Publication %I would send the rows under the names of the '
                              'partitions.', publication.name);
            hint := format('Run ALTER PUBLICATION %I SET (publish_via_partition_root = true).  '
                           'That serves subscriptions and other readers of pgoutput, and no '
                           'reader of wal2json.', publication.name);
            RETURN NEXT;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_stream_blockers IS
    'the streams of changes that would lose a table''s rows if it were partitioned';

-- These are warnings, since a reader may well accept any name.
CREATE OR REPLACE FUNCTION idgen_internal.stream_reports(parent regclass)
RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    report idgen_internal.step := idgen_internal.new_step('keep', parent);
    publication record;
    slot record;
BEGIN
    FOR publication IN SELECT * FROM idgen_internal.publications_holding(parent) LOOP
        IF NOT publication.holds_table THEN
            report.note := format('subscribers to publication %I will not get the rows of new '
                                  'partitions, since it holds only single ones', publication.name);
            report.remedy := format('-- Publish table %s itself, with publish_via_partition_root.',
                                    parent);
            RETURN NEXT report;
        ELSIF NOT publication.via_root THEN
            report.note := format('subscribers to publication %I will not get the rows of new '
                                  'partitions, since it lacks publish_via_partition_root',
                                  publication.name);
            report.remedy := format('-- Stop writes, and let the subscribers catch up.  Run ALTER '
                                    'PUBLICATION %I SET (publish_via_partition_root = true), and '
                                    'refresh each subscription with copy_data = false.  Then '
                                    'resume.  Rows that were missed need a fresh copy.',
                                    publication.name);
            RETURN NEXT report;
        END IF;
    END LOOP;

    FOR slot IN SELECT * FROM idgen_internal.slots_naming_partitions() LOOP
        report.note := format('replication slot %s gets rows from plugin %s under the names of '
                              'the partitions, so its reader may miss them',
                              slot.name, slot.plugin);
        report.remedy := '-- Have the reader accept the names of new partitions, or move it to '
                         'the plugin pgoutput.';
        RETURN NEXT report;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.stream_reports IS
    'the reports of streams that may miss the rows of a table''s new partitions';

-- A subscription to the single partitions knows nothing of new ones.  This is found a step
-- before rows go missing.
CREATE OR REPLACE FUNCTION idgen_internal.subscription_reports(p idgen_internal.policy)
RETURNS SETOF idgen_internal.step
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    soon_id bigint;
    missed record;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_subscription_rel) THEN
        RETURN;
    END IF;
    soon_id := idgen_internal.first_id_at(clock_timestamp() + least(p.step, p.ahead));

    FOR missed IN
        WITH subscribed AS (
            SELECT r.srsubid AS subscription, min(coalesce(lower(b.ids), 0)) AS first_id
            FROM pg_subscription_rel r
            JOIN idgen_internal.partition_bounds(p.parent) b ON b.partition = r.srrelid
            GROUP BY r.srsubid
        )
        SELECT u.subname, b.partition, b.ids
        FROM subscribed s
        JOIN pg_subscription u ON u.oid = s.subscription
        JOIN idgen_internal.partition_bounds(p.parent) b
            ON lower(b.ids) > s.first_id AND lower(b.ids) < soon_id
        WHERE NOT EXISTS (
            SELECT
            FROM pg_subscription_rel r
            WHERE r.srsubid = s.subscription
              AND r.srrelid IN (b.partition, p.parent))
    LOOP
        RETURN NEXT idgen_internal.new_step(
            'keep', p.parent, missed.partition, missed.ids,
            note => format('partition %s gets no rows from subscription %I, whose publication '
                           'lacks publish_via_partition_root', missed.partition, missed.subname),
            remedy => format('ALTER SUBSCRIPTION %I REFRESH PUBLICATION', missed.subname),
            error_code => idgen_internal.sqlstate_of('object_not_in_prerequisite_state'));
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.subscription_reports IS
    'the reports of partitions that a subscription to the older ones does not write to';
