-- The database of a snapshot, which holds each thing that idgen stores.
-- test/t/073_releases.pl opens its dump, and checks that they still work.

-- Switched keys, with the records of what they were, and an accepted finding
CREATE TABLE orders (id serial PRIMARY KEY, timezone_id int);
CREATE TABLE invoices (
    id int GENERATED ALWAYS AS IDENTITY (START 100 INCREMENT 5) PRIMARY KEY,
    order_id int REFERENCES orders);
INSERT INTO orders SELECT FROM generate_series(1, 3);
INSERT INTO invoices (order_id) SELECT id FROM orders;
SELECT idgen_accept_finding('orders.timezone_id');
CALL idgen_widen_all();
CALL idgen_migrate_all();
INSERT INTO orders DEFAULT VALUES;
INSERT INTO invoices DEFAULT VALUES;

-- Two consumers at different positions, on a table that maintenance has seen
CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next(), n int) PARTITION BY RANGE (id);
SELECT idgen_set_partitioning('outbox', '1 year', retain => '1 year');
SELECT idgen_create_consumer('outbox', 'audit');
SELECT idgen_create_consumer('outbox', 'mailer');
INSERT INTO outbox (n) SELECT generate_series(1, 5);
SELECT n FROM idgen_consume(NULL::outbox, 'mailer', max_rows => 2, wait => '1 min');
CALL idgen_maintain();

-- IDs, and what was computed from them
CREATE TABLE recent (
    id bigint PRIMARY KEY DEFAULT idgen_next(),
    created_at timestamptz GENERATED ALWAYS AS (idgen_timestamp(id)) STORED);
CREATE INDEX ON recent (idgen_timestamp(id));
CREATE TABLE events (id bigint PRIMARY KEY DEFAULT idgen_next(), parts text)
    PARTITION BY RANGE (id);
SELECT idgen_create_partitions('events', '1 month', now(), now() + interval '1 day');
INSERT INTO events SELECT id, idgen_parts(id) FROM unnest(idgen_next_batch(100)) id;

-- A policy with every setting, and a partition that it has yet to retire
CREATE TABLE readings (id bigint PRIMARY KEY DEFAULT idgen_next()) PARTITION BY RANGE (id);
CREATE TABLE readings_default PARTITION OF readings DEFAULT;
SELECT idgen_create_partitions('readings', '1 year', '2021-01-01', '2022-01-01');
SELECT idgen_set_partitioning('readings', '1 year', '1 day', '2 years', 'Europe/Berlin',
                              detach => true);
INSERT INTO readings VALUES (idgen_bound('2021-06-01')), (DEFAULT);
