-- Each writer enters in the ledger how many events it commits.
CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next(), entry xid8 NOT NULL DEFAULT pg_current_xact_id());
CREATE TABLE ledger (entry xid8 PRIMARY KEY DEFAULT pg_current_xact_id(), events int NOT NULL);

-- Each reader keeps a receipt for the events that it got between two positions.
CREATE TABLE positions AS SELECT unnest('{poll, horizon, unguarded}'::text[]) AS reader, 0::bigint AS position;
CREATE TABLE receipts (reader text, after bigint, up_to bigint, events bigint, id_sum numeric);

CREATE PROCEDURE read_events(who text) LANGUAGE plpgsql AS $$
DECLARE
    got receipts;
BEGIN
    SELECT reader, position INTO STRICT got.reader, got.after FROM positions WHERE reader = who FOR UPDATE;
    CASE who
    WHEN 'poll' THEN
        -- The join would drop an event that the statement's own snapshot does not show.
        SELECT max(id), count(*) FILTER (WHERE is_entered), sum(id) INTO got.up_to, got.events, got.id_sum
        FROM (SELECT id, (SELECT true FROM ledger WHERE entry = e.entry) AS is_entered
              FROM idgen_poll(NULL::events, got.after, 20000) e) batch;
    WHEN 'horizon' THEN
        CALL idgen_horizon(got.up_to);
        SELECT count(*), sum(id) INTO got.events, got.id_sum FROM events WHERE id > got.after AND id < got.up_to;
    WHEN 'unguarded' THEN
        SELECT max(id), count(*), sum(id) INTO got.up_to, got.events, got.id_sum FROM events WHERE id > got.after;
    END CASE;

    IF got.up_to <> got.after THEN
        INSERT INTO receipts SELECT got.*;
        UPDATE positions SET position = got.up_to WHERE reader = who;
    END IF;
END
$$;

CREATE VIEW audit AS
SELECT reader, sum(events) AS received, sum(greatest(committed - events, 0)) AS missed, sum(id_sum) AS id_sum,
       count(*) FILTER (WHERE up_to < after) AS steps_back
FROM receipts, LATERAL (SELECT count(*) FROM events WHERE id > after AND id <= up_to) e (committed)
GROUP BY reader;
