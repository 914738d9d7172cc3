CREATE EXTENSION idgen;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
\set SHOW_CONTEXT never

SELECT idgen_last();

CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT idgen_next(), position int);
INSERT INTO orders (position) SELECT generate_series(1, 20000);

-- Ascending, and made just now on the worker ID that the status shows
SELECT count(*) AS out_of_order
FROM (SELECT id <= lag(id) OVER (ORDER BY position) AS wrong FROM orders) s WHERE wrong;
SELECT max(id) = idgen_last() AS is_last FROM orders;
-- The portable edition may go on in a millisecond that began up to 10 ms ago
SELECT pg_sleep(0.011) \gset
SELECT before <= idgen_timestamp(id) AND idgen_timestamp(id) <= after AS true_time
FROM (SELECT date_trunc('milliseconds', clock_timestamp()) AS before, idgen_next() AS id,
             clock_timestamp() AS after OFFSET 0) s;
SELECT state, (p.worker_id, p.datacenter) = (s.worker_id, s.datacenter) AS own_worker,
       clock_lead, epoch
FROM idgen_status s, idgen_parts(idgen_last()) p;

-- A rollback does not take an ID back
BEGIN;
SELECT idgen_next() AS rolled_back \gset
ROLLBACK;
SELECT idgen_last() = :rolled_back AS is_last, idgen_next() > :rolled_back AS rises;

-- Batches
SELECT idgen_next_batch(0), idgen_next_batch(NULL), array_dims(idgen_next_batch(1));
-- A million short IDs would take 8 s
SELECT CASE id_bits WHEN 64 THEN 1000000 ELSE 10000 END AS size FROM idgen_status \gset
SELECT count(*) = :size AS all_ids, count(*) FILTER (WHERE id <= previous) AS out_of_order, max(id) = idgen_last() AS is_last
FROM (SELECT id, lag(id) OVER (ORDER BY n) AS previous
      FROM unnest(idgen_next_batch(:size)) WITH ORDINALITY u (id, n)) s;
SELECT idgen_next_batch(-1);
SELECT idgen_next_batch(1000001);

-- The clock is not behind, so there is nothing to accept
SELECT idgen_accept_clock();

-- A role with no grants
CREATE ROLE regress_idgen_nobody;
SET ROLE regress_idgen_nobody;
SELECT idgen_timestamp(idgen_next()) > '2020-01-01' AS decodes, cardinality(idgen_next_batch(2));
SELECT idgen_accept_clock();
SELECT state FROM idgen_status;
SET ROLE pg_monitor;
SELECT state FROM idgen_status;
SELECT idgen_accept_clock();
RESET ROLE;
DROP ROLE regress_idgen_nobody;

DROP TABLE orders;
DROP EXTENSION idgen;
