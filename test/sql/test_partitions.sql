CREATE SCHEMA "Odd Place";
CREATE EXTENSION idgen SCHEMA "Odd Place";
CREATE ROLE regress_idgen_owner;
CREATE SCHEMA "Our Data" AUTHORIZATION regress_idgen_owner;
GRANT USAGE ON SCHEMA "Odd Place" TO PUBLIC;
SET ROLE regress_idgen_owner;
SET search_path = "Our Data", "Odd Place";
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
\set SHOW_CONTEXT never

CREATE TABLE t (id bigint PRIMARY KEY) PARTITION BY RANGE (id);
CREATE VIEW layout AS SELECT partition, from_time, to_time FROM idgen_partitions('t');

-- Covers the span with whole periods, then makes only what is missing
BEGIN;
SELECT idgen_create_partitions('t', '1 month', '2024-01-15', '2024-03-01');
SELECT idgen_create_partitions('t', '1 month', '2024-01-15', '2024-03-01');
SELECT idgen_create_partitions('t', '1 month', '2023-12-31', '2024-03-01 00:00:00.000001');
-- The step may change at a boundary
SELECT idgen_create_partitions('t', '1 day', '2024-03-20', '2024-04-02');
CREATE TABLE serials PARTITION OF t FOR VALUES FROM (MINVALUE) TO (idgen_span('1 ms') / 4);
CREATE TABLE strays PARTITION OF t DEFAULT;
SELECT partition, from_time, to_time, from_id / ms::float8 AS from_ms, to_id / ms::float8 AS to_ms, is_default
FROM idgen_partitions('t'), idgen_span('1 ms') ms;
ROLLBACK;

-- Steps and their names, out to both ends of the IDs
BEGIN;
SELECT count(*) FROM (VALUES
    (interval '1 week', timestamptz '2020-01-01'), ('1 year', '2021-05-05'), ('3 months', '2022-05-05'),
    ('10 days', '2023-05-05'), ('6 hours', '2024-05-05 13:00'), ('90 seconds', '2025-05-05 00:02'),
    ('250 ms', '2026-05-05 00:00:00.3'), ('1 month', '2089-09-01')) v (step, at),
    idgen_create_partitions('t', step, at, at + '1 ms');
TABLE layout;
INSERT INTO t VALUES (0), (9223372036854775807) RETURNING tableoid::regclass;
ROLLBACK;

-- Sessions in New York and Berlin take turns across changes of clock,
-- with a start that moves as now() would.
CREATE FUNCTION take_turns(step interval, zone text, start timestamptz, span interval,
                           OUT partitions bigint, OUT seams bigint, OUT lengths text, OUT covered boolean)
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
BEGIN
    CREATE TABLE turns (id bigint) PARTITION BY RANGE (id);
    FOR turn IN 0 .. 6 LOOP
        PERFORM set_config('timezone', CASE turn % 2 WHEN 0 THEN 'America/New_York' ELSE 'Europe/Berlin' END, true);
        PERFORM idgen_create_partitions('turns', step, start + span * turn / 7, start + span * (turn + 2) / 7, zone);
    END LOOP;
    SELECT count(*), count(*) FILTER (WHERE from_id <> previous), string_agg(DISTINCT (to_time - from_time)::text COLLATE "C", ', '),
           min(from_time) <= start AND max(to_time) >= start + span * 8 / 7
    INTO partitions, seams, lengths, covered
    FROM (SELECT *, lag(to_id) OVER (ORDER BY from_id) AS previous FROM idgen_partitions('turns')) p;
    DROP TABLE turns;
END
$$;
SELECT step, zone, t.* FROM (VALUES
    (interval '1 day', 'UTC', timestamptz '2024-03-08 11:11', interval '600 hours'),
    ('1 day', 'America/New_York', '2024-03-08 11:11', '600 hours'),
    ('1 day', 'CET', '2024-10-20 11:11', '400 hours'),
    ('1 day', 'America/Santiago', '2024-09-06 11:11', '100 hours'),  -- no midnight
    ('1 day', 'America/Havana', '2024-11-03 04:30', '100 hours'),  -- two midnights
    ('3 days', 'Europe/Berlin', '2024-03-08 11:11', '600 hours'),
    ('2 months', 'Europe/Berlin', '2024-02-08 11:11', '6000 hours'),
    ('45 minutes', 'Europe/Berlin', '2024-03-30 22:22', '7 hours'),
    ('1 hour', 'America/New_York', '2024-11-03 02:22', '7 hours')) v (step, zone, start, span),
    take_turns(step, zone, start, span) t;

BEGIN;
SELECT idgen_create_partitions('t', '1 day', '2024-03-30 23:30', '2024-03-31', 'Europe/Berlin');
SELECT idgen_create_partitions('t', '12 hours', '2024-06-01', '2024-06-01 01:00', 'Asia/Kolkata');
SHOW timezone;
TABLE layout;
ROLLBACK;

-- Names that need quotes, and long ones that differ only at the end
CREATE TABLE "It's 100% ""odd""" ("The %I ID" bigint) PARTITION BY RANGE ("The %I ID");
CREATE TABLE odd_strays PARTITION OF "It's 100% ""odd""" DEFAULT;
CREATE TABLE a_table_with_a_name_that_leaves_no_room_for_any_suffix_number_1 (id bigint PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE a_table_with_a_name_that_leaves_no_room_for_any_suffix_number_2 (id bigint PRIMARY KEY) PARTITION BY RANGE (id);
SELECT idgen_create_partitions(oid, '1 day', '2024-01-01', '2024-01-03')
FROM (SELECT oid FROM pg_class WHERE relnamespace = '"Our Data"'::regnamespace AND relkind = 'p' AND relname <> 't'
      ORDER BY relname) parents;

-- A partition is what PARTITION OF would make, and belongs to the parent's owner
CREATE TABLE rich (
    gone int,
    id bigint PRIMARY KEY,
    serial_number int GENERATED ALWAYS AS IDENTITY,
    note text NOT NULL DEFAULT 'none' CHECK (note <> ''),
    created_at timestamptz GENERATED ALWAYS AS (idgen_timestamp(id)) STORED
) PARTITION BY RANGE (id);
ALTER TABLE rich DROP gone, ALTER note SET STORAGE EXTERNAL;
CREATE TABLE by_hand PARTITION OF rich FOR VALUES FROM (MINVALUE) TO (1);
RESET ROLE;
SELECT idgen_create_partitions('rich', '1 year', '2024-01-01', '2025-01-01');
SELECT attname, count(*) AS alike
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
WHERE relname IN ('by_hand', 'rich_2024') AND attnum > 0
GROUP BY attname, attnotnull, atthasdef, attgenerated, attidentity, attstorage, attislocal, relowner, relchecks, relhasindex
ORDER BY attname;
INSERT INTO rich (id) VALUES (idgen_make('2024-05-05', 0, 0)) RETURNING tableoid::regclass, note, created_at;
CREATE TEMPORARY TABLE scratch (id bigint) PARTITION BY RANGE (id);
SELECT idgen_create_partitions('scratch', '1 year', '2024-01-01', '2025-01-01');

--
-- Refusals
--
CREATE FUNCTION refusal(call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    EXECUTE format('SELECT idgen_create_partitions(%s)', call);
    RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN concat_ws(' | ', SQLSTATE, SQLERRM, nullif(detail, ''));
END
$$;
SET ROLE regress_idgen_owner;
CREATE TABLE hashed (id bigint) PARTITION BY HASH (id);
CREATE TABLE narrow (id int) PARTITION BY RANGE (id);
CREATE TABLE pair (id bigint, n int) PARTITION BY RANGE (id, n);
CREATE TABLE computed (id bigint) PARTITION BY RANGE ((id + 1));
\pset format unaligned
\pset tuples_only

SELECT refusal(format($$%L, '1 day', '2024-01-01', '2024-01-02'$$, parent))
FROM unnest('{by_hand, layout, hashed, narrow, pair, computed, scratch, NULL}'::text[]) parent;
SELECT * FROM idgen_partitions('hashed');

SELECT refusal(format($$'t', %L, '2024-01-01', '2024-01-02'$$, step))
FROM unnest('{0, -1 day, 999 us, 1500 us, 101 years, 1 month 1 day, 1 day -1 hour, 1 second, NULL}'::text[]) step;

SELECT refusal($$'t', '1 day', $$ || span) FROM (VALUES
    ($$'2024-01-02', '2024-01-01'$$),
    ($$'-infinity', '2024-01-01'$$),
    ($$'2024-01-01', 'infinity'$$),
    ($$'2019-12-31', '2020-01-02'$$),
    ($$'2020-01-01', '2089-01-01'$$),
    ($$'2024-01-01', NULL$$),
    ($$'2024-01-01', '2024-01-02', NULL$$),
    ($$'2024-01-01', '2024-01-02', 'Mars/Olympus_Mons'$$)) v (span);

SELECT idgen_create_partitions('t', '1 day', '2024-03-10', '2024-03-11');
SELECT idgen_create_partitions('t', '1 month', '2024-01-01', '2024-06-01');
SELECT refusal($$'t', '1 day', '2024-03-10', '2024-03-11', 'Europe/Berlin'$$);

CREATE TABLE t_2024_03_11 ();
SELECT refusal($$'t', '1 day', '2024-03-11', '2024-03-12'$$);

CREATE TABLE strays PARTITION OF t DEFAULT;
INSERT INTO t VALUES (0), (idgen_make('2024-05-05', 0, 0));
SELECT idgen_create_partitions('t', '1 month', '2020-01-01', '2020-04-01');
SELECT idgen_create_partitions('t', '1 month', '2024-04-01', '2024-05-01');
SELECT partition FROM layout;

RESET ROLE;
SET client_min_messages = warning;
DROP SCHEMA "Our Data", "Odd Place" CASCADE;
DROP ROLE regress_idgen_owner;
