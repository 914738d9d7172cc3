-- IDs that are drawn early, under a savepoint that is rolled back, and inserted late.
\set pause random(0, 10)
BEGIN;
SAVEPOINT drawing;
SELECT idgen_next_batch(20) AS ids \gset
ROLLBACK TO drawing;
\sleep :pause ms
INSERT INTO events (id) SELECT unnest(':ids'::bigint[]);
INSERT INTO ledger (events) VALUES (20);
COMMIT;
