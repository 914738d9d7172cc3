-- What only the C edition does when it makes IDs
CREATE EXTENSION idgen;

SELECT cardinality(idgen_next_batch(20000));
SELECT lease_remaining > '0' AS leased, ids_issued >= 20000 AS counted FROM idgen_status;

BEGIN READ ONLY;
SELECT idgen_next() > 0 AS read_only, pg_current_xact_id_if_assigned() IS NULL AS wrote_nothing;
COMMIT;

-- Settings
SET idgen.lease_wait = '2 s';
SHOW idgen.lease_wait;
SET idgen.sequence_bits = 16;
SET idgen.no_such_thing = 1;

DROP EXTENSION idgen;
