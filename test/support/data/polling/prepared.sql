-- Rows from COPY, in a transaction that is prepared.
\set pause random(0, 20)
BEGIN;
SELECT pg_current_xact_id() AS entry \gset
COPY events (entry) FROM PROGRAM 'yes :entry | head -n 50';
INSERT INTO ledger (events) VALUES (50);
PREPARE TRANSACTION ':entry';
\sleep :pause ms
COMMIT PREPARED ':entry';
