-- An ID that a later transaction tries to insert.
\set pause random(0, 400)
SELECT idgen_next() AS id \gset
\sleep :pause ms
CALL insert_late(:id);
