-- An ID from a parallel worker, in the edition that allows that.
\set pause random(0, 10)
BEGIN;
SELECT set_config(name, 'on', true) FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
SELECT idgen_next() AS id \gset
\sleep :pause ms
INSERT INTO events (id) VALUES (:id);
INSERT INTO ledger (events) VALUES (1);
COMMIT;
