-- Rows that commit late, or never.
\set rows random(1, :batch)
\set pause random_exponential(0, 150, 10)
BEGIN;
INSERT INTO events SELECT FROM generate_series(1, :rows);
INSERT INTO ledger (events) VALUES (:rows);
\sleep :pause ms
\if random(1, 10) = 1
ROLLBACK;
\else
COMMIT;
\endif
