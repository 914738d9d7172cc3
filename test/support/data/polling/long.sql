-- An ID that is drawn early, as an ORM does, by a transaction that then works for long.
\set pause random(100, 300)
BEGIN;
SELECT idgen_next() AS id \gset
\sleep :pause ms
INSERT INTO events (id) VALUES (:id);
INSERT INTO ledger (events) VALUES (1);
COMMIT;
