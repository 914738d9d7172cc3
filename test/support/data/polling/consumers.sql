-- Each writer enters in the ledger how many events it commits.  Retention detaches partitions, so
-- that the audit still has their rows.
CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next(), entry xid8 NOT NULL DEFAULT pg_current_xact_id())
PARTITION BY RANGE (id);
CREATE TABLE ledger (entry xid8 PRIMARY KEY DEFAULT pg_current_xact_id(), events int NOT NULL);
CREATE TABLE sightings (what text);

SELECT idgen_create_partitions('events', '1 s', now() - interval '5 s', now());
SELECT idgen_set_partitioning('events', '1 s', ahead => '15 s', retain => '1 s', detach => true);
SELECT idgen_create_consumer('events', name) FROM unnest('{rivals, joined, seldom}'::text[]) name;

-- A receipt gets its number while the position is locked, and so in the order of the batches.
CREATE TABLE receipts (number bigserial, consumer text, ids int8range, events bigint, is_sorted boolean);

-- The join to the ledger would drop an event that the statement's own snapshot does not show.
CREATE FUNCTION consume_events(consumer text, max_rows int, wait interval) RETURNS bigint LANGUAGE sql AS $$
    INSERT INTO receipts (consumer, ids, events, is_sorted)
    SELECT consumer, int8range(min(id), max(id), '[]'), count(*), bool_and(is_next)
    FROM (SELECT id, id > lag(id) OVER () AS is_next
          FROM idgen_consume(NULL::events, consumer, max_rows, wait) e
          WHERE (SELECT true FROM ledger WHERE entry = e.entry)) batch
    HAVING count(*) > 0
    RETURNING events
$$;

-- A reader that keeps its own position, and resumes where the error says.
CREATE TABLE polls (number bigserial, after bigint, up_to bigint, events bigint);
INSERT INTO polls (after, up_to, events) SELECT idgen_now(), idgen_now(), 0;

CREATE FUNCTION poll_events(max_rows int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    done CONSTANT bigint := (SELECT max(up_to) FROM polls);
    hint text;
BEGIN
    INSERT INTO polls (after, up_to, events)
    SELECT done, max(id), count(*) FROM idgen_poll(NULL::events, done, max_rows) HAVING count(*) > 0;
    RETURN FOUND;
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    INSERT INTO polls (after, up_to) VALUES (done, substring(hint FROM 'resume at position (\d+)')::bigint);
    INSERT INTO sightings VALUES ('overtaken poll');
    RETURN true;
END
$$;

CREATE PROCEDURE insert_late(late_id bigint) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO events (id) VALUES (late_id);
    INSERT INTO ledger (events) VALUES (1);
EXCEPTION WHEN check_violation THEN
    INSERT INTO sightings SELECT 'refused insert' WHERE SQLERRM LIKE '%could miss';
END
$$;

CREATE VIEW retired AS
SELECT oid::regclass AS partition FROM pg_class WHERE relname ~ '^events_\d' AND relkind = 'r' AND NOT relispartition;

CREATE VIEW audit AS
SELECT consumer, sum(events) AS received, count(*) FILTER (WHERE NOT is_sorted OR NOT follows) AS out_of_order
FROM (SELECT *, ids >> lag(ids) OVER (PARTITION BY consumer ORDER BY number) AS follows FROM receipts) r
GROUP BY consumer;
