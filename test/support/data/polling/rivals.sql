-- One of several workers that share a consumer, and fail on some batches.
\set rows random(1, 20 * :batch)
\set pause random(0, 10)
BEGIN;
INSERT INTO receipts (consumer, ids, events, is_sorted)
SELECT 'rivals', int8range(min(id), max(id), '[]'), count(*), bool_and(is_next)
FROM (SELECT id, id > lag(id) OVER () AS is_next FROM idgen_consume(NULL::events, 'rivals', :rows, '100 ms')) batch
HAVING count(*) > 0;
\sleep :pause ms
\if random(1, 5) = 1
ROLLBACK;
\else
COMMIT;
\endif
