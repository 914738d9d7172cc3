CREATE SCHEMA "Odd Place";
CREATE EXTENSION idgen SCHEMA "Odd Place";
SET search_path = "Odd Place";
SET intervalstyle = 'postgres';
\set SHOW_CONTEXT never

-- A span is the distance between the bounds of two times
SELECT width, idgen_span(width),
       idgen_span(width) = idgen_bound(start + extract(epoch FROM width) * interval '1 s') - idgen_bound(start) AS agrees
FROM unnest('{0, 1 ms, 90 minutes, 1 day, 24 hours, 1 week, -1 day, 25451 days}'::interval[]) width,
     (VALUES (timestamptz '2020-01-01 00:00+00')) v (start);
SELECT idgen_span(NULL) IS NULL AS strict;

SELECT idgen_span('1 month');
SELECT idgen_span('1 year');
SELECT idgen_span('1.5 ms');
SELECT idgen_span('25452 days');
SELECT idgen_span('-25452 days');

-- idgen_now() stands still in a transaction, and needs no search path
BEGIN;
SELECT idgen_now() AS at_start, pg_sleep(0.005) \gset
SELECT idgen_now() = :at_start AS stands_still, idgen_now() = idgen_bound(now()) AS is_bound,
       idgen_next() >= idgen_now() AS below_later_ids;
SET LOCAL search_path = '';
SELECT "Odd Place".idgen_now() = :at_start AS without_path;
COMMIT;

DROP EXTENSION idgen;
DROP SCHEMA "Odd Place";
