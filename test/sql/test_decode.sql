CREATE SCHEMA "Odd Place";
CREATE EXTENSION idgen SCHEMA "Odd Place";
SET search_path = public, "Odd Place";
SET timezone = 'UTC';
SET datestyle = 'ISO';
\set SHOW_CONTEXT never

SELECT idgen_span('1 ms') AS ids_per_ms, worker_id AS last_worker, sequence AS last_sequence FROM idgen_parts(-1) \gset

-- The ends of bigint and of the ID's range
SELECT id, p.*, idgen_timestamp(id) = created_at AS agrees
FROM unnest(ARRAY[-9223372036854775808, -1, 0, :ids_per_ms - 1, :ids_per_ms, 9007199254740991, 9007199254740992,
                  9223372036854775807]) id, idgen_parts(id) p;

-- Published IDs: Twitter's from the Wikipedia article "Snowflake ID", Discord's
-- from its API reference
SELECT source, idgen_timestamp(id, epoch) AS created_at, worker_id, sequence
FROM (VALUES ('Twitter', timestamptz '2010-11-04 01:42:54.657+00', 1541815603606036480),
             ('Discord', '2015-01-01 00:00:00+00', 175928847299117063)) v (source, epoch, id),
     idgen_parts(id, 12);

-- No epoch makes it fail
SELECT idgen_timestamp(1, 'infinity'), idgen_timestamp(1, '-infinity'),
       idgen_timestamp(9223372036854775807, '294276-01-01'), idgen_timestamp(-9223372036854775807, '4713-01-01 BC');

-- idgen_make is the inverse of idgen_parts, for every number of sequence bits
SELECT setseed(0.5);
SELECT bits, count(*) FILTER (WHERE idgen_make(created_at, worker_id, sequence, bits) <> id) AS wrong
FROM (SELECT (random() * 2 ^ 41)::bigint * :ids_per_ms + floor(random() * :ids_per_ms)::bigint AS id
      FROM generate_series(1, 2000)) ids,
     generate_series(8, 16) bits, idgen_parts(id, bits)
GROUP BY bits ORDER BY bits;

SELECT * FROM idgen_parts(idgen_make('2024-02-29 12:00:00.1239+00', 37 & :last_worker, 5));
SELECT idgen_make('2020-01-01', 0, 0), idgen_make('2089-09-06 15:47:35.551999', :last_worker, :last_sequence);
SELECT idgen_make('2024-01-01', :last_worker + 1, 0);
SELECT idgen_make('2024-01-01', -1, 0);
SELECT idgen_make('2024-01-01', 0, :last_sequence + 1);
SELECT idgen_make('2024-01-01', 64, 0, 16);
SELECT idgen_make('2024-01-01', 0, 0, 7);
SELECT idgen_parts(1, 17);
SELECT idgen_make('2019-12-31 23:59:59.999999', 0, 0);
\echo :LAST_ERROR_SQLSTATE
SELECT idgen_make('2089-09-06 15:47:35.552', 0, 0);
SELECT idgen_make('infinity', 0, 0);

SELECT ts, idgen_bound(ts)
FROM unnest('{-infinity, 1900-01-01, 2019-12-31 23:59:59.9989, 2019-12-31 23:59:59.9991, 2020-01-01,
              2020-01-01 00:00:00.000001, 2020-01-01 00:00:00.001, 2089-09-06 15:47:35.551,
              2089-09-06 15:47:35.5511, infinity}'::timestamptz[]) ts;

-- Immutable enough for a stored generated column and an expression index
CREATE TABLE events (id bigint, created_at timestamptz GENERATED ALWAYS AS (idgen_timestamp(id)) STORED);
CREATE INDEX events_time ON events (idgen_timestamp(id));
INSERT INTO events VALUES (idgen_bound('2024-05-01')), (idgen_bound('2024-06-01'));
SET enable_seqscan = off;
SET enable_bitmapscan = off;
BEGIN;
SELECT * FROM events WHERE idgen_timestamp(id) > '2024-05-15';
SELECT pg_stat_get_xact_tuples_returned('events_time'::regclass) AS rows_from_index;
COMMIT;
DROP TABLE events;

-- idgen_between is half-open, and agrees with comparing the time
SELECT count(*) FILTER (WHERE idgen_between(id, from_time, to_time)) AS inside,
       count(*) FILTER (WHERE idgen_between(id, from_time, to_time)
                              IS DISTINCT FROM (idgen_timestamp(id) >= from_time AND idgen_timestamp(id) < to_time)) AS wrong
FROM (SELECT ARRAY['-infinity', 'infinity', NULL]::timestamptz[]
             || array_agg(timestamptz '2024-05-01' + n * interval '500 us') FROM generate_series(-2, 4) n) t (times),
     unnest(times) from_time, unnest(times) to_time,
     (SELECT idgen_bound('2024-05-01') + ms * :ids_per_ms + step FROM generate_series(-1, 2) ms, generate_series(-1, 1) step) i (id);

-- It prunes and uses the index, also for times that are known only at execution
CREATE TABLE events (id bigint PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE earlier PARTITION OF events FOR VALUES FROM (MINVALUE) TO (idgen_bound('2024-06-01'));
CREATE TABLE later PARTITION OF events FOR VALUES FROM (idgen_bound('2024-06-01')) TO (MAXVALUE);
EXPLAIN (COSTS OFF) SELECT FROM events WHERE idgen_between(id, '2024-05-01', '2024-06-01');
EXPLAIN (COSTS OFF) SELECT FROM events WHERE idgen_between(id, current_date, now());
DROP TABLE events;

-- Every object has a comment
SELECT pg_describe_object(classid, objid, 0) AS uncommented
FROM pg_depend
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'idgen')
  AND classid <> 'pg_type'::regclass AND obj_description(objid, classid::regclass::name) IS NULL;

DROP EXTENSION idgen;
DROP SCHEMA "Odd Place";
