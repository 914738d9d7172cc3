CREATE SCHEMA "Odd Place";
CREATE EXTENSION idgen SCHEMA "Odd Place";
CREATE SCHEMA pruning;
SET search_path = pruning, "Odd Place";
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET max_parallel_workers_per_gather = 0;

CREATE FUNCTION plan_nodes(query text) RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN QUERY SELECT jsonb_path_query(plan, 'strict $.** ? (exists (@."Node Type"))');
END
$$;

-- The tables that a query really reads, and the indexes
CREATE FUNCTION scanned(query text, what text DEFAULT 'Relation Name') RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(DISTINCT node->>what COLLATE "C", ' '), 'none')
    FROM plan_nodes(query) node
    WHERE node->>'Node Type' LIKE '%Scan' AND (node->'Actual Loops')::numeric > 0
$$;

-- The conditions that its scans apply
-- The ends of one millisecond show by name, so that both kinds of ID give the same output.
CREATE FUNCTION filters(query text) RETURNS text LANGUAGE sql AS $$
    SELECT replace(replace(string_agg(DISTINCT concat_ws(' and ', node->>'Index Cond', node->>'Filter'), ' '),
                           idgen_bound('2024-06-09')::text, 'first ID'),
                   (idgen_bound('2024-06-09 00:00:00.001') - 1)::text, 'last ID')
    FROM plan_nodes(query) node
    WHERE node->>'Node Type' LIKE '%Scan'
$$;

CREATE FUNCTION estimate(query text) RETURNS numeric LANGUAGE sql AS $$
    SELECT (node->'Plan Rows')::numeric FROM plan_nodes(query) node LIMIT 1
$$;

-- Fourteen months, with a row for every hour
CREATE TABLE e (id bigint PRIMARY KEY, tenant int) PARTITION BY RANGE (id);
SELECT count(*) FROM idgen_create_partitions('e', '1 month', '2024-01-01', '2025-03-01');
INSERT INTO e SELECT idgen_make(t, 1, 0), extract(hour FROM t)
FROM generate_series(timestamptz '2024-01-01', '2025-02-28 23:00', '1 hour') t;
CREATE TABLE plain (LIKE e INCLUDING ALL);
INSERT INTO plain TABLE e;
ANALYZE e, plain;
\set june 'idgen_timestamp(id) >= ''2024-06-01'' AND idgen_timestamp(id) < ''2024-07-01'''
\set day 'idgen_timestamp(id) >= ''2024-06-01'' AND idgen_timestamp(id) < ''2024-06-02'''

--
-- Operators, types and kinds of limit
--
SELECT condition, scanned('SELECT FROM e WHERE ' || condition) FROM (VALUES
    (:'june'),
    ($$idgen_timestamp(id) < '2024-02-01'$$),
    ($$idgen_timestamp(id) <= '2024-02-01'$$),
    ($$idgen_timestamp(id) = '2024-02-01'$$),
    ($$idgen_timestamp(id) >= '2025-01-31 23:59:59.999'$$),
    ($$idgen_timestamp(id) > '2025-01-31 23:59:59.999'$$),
    ($$idgen_timestamp(id) >= '2025-01-31 23:59:59.9991'$$),
    ($$'2024-02-01' > idgen_timestamp(id)$$),
    ($$'2025-02-01' <= idgen_timestamp(id)$$),
    ($$idgen_timestamp(id) BETWEEN '2024-03-05' AND '2024-04-05'$$),
    ($$NOT idgen_timestamp(id) >= '2024-02-01'$$),
    ($$idgen_timestamp(id) NOT BETWEEN '2024-02-01' AND '2025-02-01'$$),
    ($$idgen_timestamp(id) = '2024-05-05' OR tenant = 1 AND idgen_timestamp(id) < '2024-01-09'$$),
    ($$idgen_timestamp(id) >= timestamp '2025-02-01'$$),
    ($$idgen_timestamp(id) = date '2024-08-01'$$),
    ($$idgen_timestamp(id) >= now() - (now() - '2025-02-02')$$),
    ($$idgen_timestamp(id) = (SELECT timestamptz '2024-09-09')$$),
    ($$idgen_timestamp(id) = '2024-02-01 00:00:00.0005'$$),
    ($$idgen_timestamp(id) < '1900-01-01' OR idgen_timestamp(id) > '2100-01-01'$$),
    ($$idgen_timestamp(id) >= 'infinity'$$),
    ($$idgen_timestamp(id) >= date '5874897-12-31'$$),
    ($$idgen_timestamp(id) >= (SELECT NULL::timestamptz)$$)) v (condition);

SELECT condition, filters('SELECT FROM plain WHERE ' || condition) FROM (VALUES
    ($$idgen_timestamp(id) = '2024-06-09'$$),
    ($$idgen_timestamp(id) > now()$$),
    ($$idgen_timestamp(id) < date '2020-01-01'$$)) v (condition);

SELECT scanned('SELECT * FROM plain WHERE ' || :'day', 'Index Name');

-- The estimate is that of a range written by hand, which excludes its upper limit
SELECT estimate('SELECT FROM plain WHERE ' || :'june') -
       estimate($$SELECT FROM plain WHERE id >= idgen_bound('2024-06-01') AND id < idgen_bound('2024-07-01')$$)
       BETWEEN 0 AND 1 AS same_estimate;

--
-- What is left alone
--
CREATE FUNCTION pruning.idgen_timestamp(bigint) RETURNS timestamptz LANGUAGE plpgsql IMMUTABLE
AS $$BEGIN RETURN '2000-01-01'; END$$;
SELECT count(*) FROM e WHERE idgen_timestamp(id) = '2000-01-01';
DROP FUNCTION pruning.idgen_timestamp(bigint);

CREATE SEQUENCE calls;
SELECT condition, filters('SELECT FROM plain WHERE ' || condition) FROM (VALUES
    ($$idgen_timestamp(id) <> now()$$),
    ($$(idgen_timestamp(id) > now()) IS NULL$$),
    ($$idgen_timestamp(id, now()) > now()$$),
    ($$idgen_timestamp(id + 1) > now()$$),
    ($$idgen_timestamp(id) > to_timestamp(tenant)$$),
    ($$idgen_timestamp(id) = to_timestamp(nextval('calls'))$$)) v (condition);
SELECT currval('calls') AS once_per_row;
SELECT count(*) FROM plain, (VALUES (1), (2)) v (n)
WHERE idgen_timestamp(id) < (SELECT to_timestamp(nextval('calls') + n));
SELECT currval('calls') AS twice_more_per_row;

--
-- Generic plans prune at run time, and follow the setting
--
SET plan_cache_mode = force_generic_plan;
PREPARE since (timestamptz) AS SELECT FROM e WHERE idgen_timestamp(id) >= $1;
PREPARE on_day (date) AS SELECT FROM e WHERE idgen_timestamp(id) >= $1 AND idgen_timestamp(id) < $1 + 1;
SELECT scanned($$EXECUTE since('2025-01-15')$$), scanned($$EXECUTE since(NULL)$$), scanned($$EXECUTE on_day('2024-03-31')$$);
SET timezone = 'America/New_York';
SELECT scanned($$EXECUTE on_day('2024-03-31')$$);
SET timezone = 'UTC';
SET idgen.enable_pruning = off;
SELECT cardinality(string_to_array(scanned($$EXECUTE since('2025-01-15')$$), ' '));
RESET idgen.enable_pruning;
SELECT scanned($$EXECUTE since('2025-01-15')$$);
RESET plan_cache_mode;

--
-- Statements, and the ways in which a table can be reached
--
CREATE DOMAIN key AS bigint;
CREATE TABLE d (id key PRIMARY KEY, tenant int) PARTITION BY RANGE (id);
SELECT count(*) FROM idgen_create_partitions('d', '1 year', '2024-01-01', '2026-01-01');
INSERT INTO d TABLE e;
CREATE TABLE windows AS SELECT timestamptz '2024-04-10' AS opens, timestamptz '2024-04-11' AS closes;
ANALYZE d, windows;
CREATE VIEW timed AS SELECT id, idgen_timestamp(id) AS created_at FROM e;
CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM e WHERE tenant = 1;
CREATE VIEW both_tables AS TABLE e UNION ALL SELECT id::bigint, tenant FROM d;
CREATE VIEW both_timed AS TABLE timed UNION ALL SELECT id::bigint, idgen_timestamp(id) FROM d;
CREATE FUNCTION inlined(t timestamptz) RETURNS SETOF e LANGUAGE sql STABLE
AS 'SELECT * FROM e WHERE idgen_timestamp(id) >= t';

BEGIN;
SELECT query, scanned(replace(query, 'RECENT', $$idgen_timestamp(id) >= date '2025-02-02'$$)) FROM (VALUES
    ('UPDATE e SET tenant = tenant WHERE RECENT'),
    ('DELETE FROM e WHERE RECENT AND tenant = 23'),
    ('SELECT FROM d WHERE RECENT'),
    ('SELECT min(id) FROM e WHERE RECENT'),
    ('SELECT FROM e GROUP BY id HAVING RECENT'),
    ($$SELECT FROM timed WHERE created_at >= '2025-02-02'$$),
    ($$SELECT FROM barrier WHERE idgen_timestamp(id) >= '2025-02-02'$$),
    ($$SELECT FROM inlined('2025-02-02')$$),
    ('WITH c AS (TABLE e) SELECT FROM c WHERE RECENT'),
    ('WITH c AS MATERIALIZED (SELECT FROM e WHERE RECENT) TABLE c'),
    ('SELECT FROM (SELECT DISTINCT id FROM e) s WHERE RECENT'),
    ('SELECT FROM windows WHERE EXISTS (SELECT FROM e WHERE RECENT)'),
    ('SELECT FROM e JOIN plain USING (id) WHERE RECENT'),
    ('SELECT FROM windows LEFT JOIN e ON RECENT'),
    ($$SELECT FROM plain LEFT JOIN timed USING (id) WHERE created_at >= '2025-02-02'$$),
    ('SELECT FROM windows JOIN e ON idgen_timestamp(id) BETWEEN opens AND closes'),
    ('SELECT (SELECT count(*) FROM e WHERE idgen_timestamp(id) = opens) FROM windows'),
    ('SELECT FROM both_tables WHERE RECENT'),
    ($$SELECT FROM both_tables WHERE idgen_timestamp(id) = '2024-02-02'$$),
    ('SELECT FROM (SELECT * FROM e WHERE tenant = 1 UNION ALL TABLE e) u WHERE RECENT'),
    ($$SELECT FROM (TABLE both_tables UNION ALL TABLE e) u WHERE idgen_timestamp(id) >= '2025-02-02'$$),
    ($$SELECT FROM both_timed WHERE created_at >= date '2025-02-02'$$),
    ($$SELECT FROM (TABLE both_timed UNION ALL TABLE timed) u WHERE created_at >= '2025-02-02'$$)) v (query);
ROLLBACK;

-- For a MERGE into several partitions, EXPLAIN ANALYZE can write broken JSON
CREATE FUNCTION planned(query text) RETURNS SETOF text LANGUAGE plpgsql
AS $$BEGIN RETURN QUERY EXECUTE 'EXPLAIN (COSTS OFF) ' || query; END$$;
SELECT DISTINCT substring(line FROM 'e_20\d\d_\d\d') AS merged
FROM planned($$MERGE INTO e USING (VALUES (1), (2)) v (n) ON tenant = n AND idgen_timestamp(id) >= date '2025-02-02'
               WHEN MATCHED THEN DELETE$$) line
WHERE line ~ 'Scan .*e_20';

-- A join above a UNION ALL reaches the branches' indexes
SELECT scanned('SELECT FROM windows JOIN (TABLE plain UNION ALL TABLE e_2024_04) u'
               ' ON idgen_timestamp(id) BETWEEN opens AND closes WHERE tenant >= 0', 'Index Name');

-- A column that is the ID's time in one branch only is no ID's time
SELECT count(*) FROM (TABLE timed UNION ALL SELECT id, '2030-01-01' FROM plain) u WHERE created_at > '2029-01-01';

-- An equality join is still hashed or merged; a range join can still use the other table's index
SELECT node->>'Node Type' IN ('Hash Join', 'Merge Join') AS hashed_or_merged
FROM plan_nodes('SELECT FROM plain JOIN d ON idgen_timestamp(plain.id) = idgen_timestamp(d.id)') node LIMIT 1;
CREATE TABLE ticks AS SELECT created_at AS tick FROM timed;
CREATE INDEX ON ticks (tick);
ANALYZE ticks;
SELECT scanned('SELECT FROM plain JOIN ticks ON idgen_timestamp(id) < tick WHERE id = (SELECT max(id) FROM plain)', 'Index Name');

--
-- Row-level security and privileges
--
CREATE ROLE regress_idgen_reader;
GRANT USAGE ON SCHEMA pruning, "Odd Place" TO regress_idgen_reader;
GRANT SELECT ON e, d, plain TO regress_idgen_reader;
ALTER TABLE e ENABLE ROW LEVEL SECURITY;
ALTER TABLE d ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON e USING (tenant = 1);
CREATE POLICY recent ON d USING (idgen_timestamp(id) >= date '2025-01-01');
CREATE FUNCTION sees_only_own(tenant int) RETURNS timestamptz LANGUAGE plpgsql STABLE COST 0.001
AS $$BEGIN ASSERT tenant = 1; RETURN 'infinity'; END$$;
SET ROLE regress_idgen_reader;
SELECT scanned('SELECT FROM e WHERE ' || :'day') AS tables,
       scanned('SELECT * FROM e WHERE ' || :'day', 'Index Name') AS indexes,
       scanned('TABLE d') AS by_policy;
SELECT count(*) FROM e WHERE :june;
SELECT count(*) FROM (TABLE e UNION ALL TABLE e) u
WHERE idgen_timestamp(id) < '2024-01-03' OR sees_only_own(tenant) IS NULL;
RESET ROLE;

REVOKE EXECUTE ON FUNCTION idgen_internal.idgen_bound_gt FROM PUBLIC;
SET ROLE regress_idgen_reader;
SELECT filters('SELECT FROM plain WHERE idgen_timestamp(id) > now()');
RESET ROLE;
REVOKE EXECUTE ON FUNCTION idgen_timestamp(bigint) FROM PUBLIC;
SET ROLE regress_idgen_reader;
SELECT count(*) FROM plain WHERE :day;
RESET ROLE;
DROP OWNED BY regress_idgen_reader;
DROP ROLE regress_idgen_reader;

--
-- Indexes and partition keys on the time itself
--
SET enable_seqscan = off;
CREATE INDEX by_time ON plain (idgen_timestamp(id));
SELECT scanned('SELECT * FROM plain WHERE ' || :'day', 'Index Name'), filters('SELECT FROM plain WHERE idgen_timestamp(id) > now()');
DROP INDEX by_time;
CREATE INDEX recent_tenants ON plain (tenant) WHERE idgen_timestamp(id) >= '2024-06-01';
SELECT scanned($$SELECT * FROM plain WHERE tenant = 1 AND idgen_timestamp(id) >= '2024-07-01'$$, 'Index Name') AS partial,
       scanned('SELECT * FROM plain WHERE ' || :'day', 'Index Name') AS primary_key;
DROP INDEX recent_tenants;

-- On one partition only, and made after the session has looked
CREATE INDEX tenant_time ON e_2024_06 (tenant, idgen_timestamp(id));
SELECT scanned(query), filters(query)
FROM concat($$SELECT * FROM e WHERE tenant = 1 AND idgen_timestamp(id) = '2024-06-09'$$) query;
SELECT filters($$SELECT * FROM (TABLE e UNION ALL TABLE e) u WHERE tenant = 1 AND idgen_timestamp(id) = '2024-06-09'$$);
DROP INDEX tenant_time;
SELECT filters($$SELECT * FROM e WHERE idgen_timestamp(id) = '2024-06-09'$$);
RESET enable_seqscan;

CREATE TABLE tenants (id bigint, tenant int) PARTITION BY LIST (tenant);
CREATE TABLE tenant_1 PARTITION OF tenants FOR VALUES IN (1) PARTITION BY RANGE (idgen_timestamp(id));
CREATE TABLE tenant_1_old PARTITION OF tenant_1 FOR VALUES FROM (MINVALUE) TO ('2024-01-01');
CREATE TABLE tenant_1_new PARTITION OF tenant_1 FOR VALUES FROM ('2024-01-01') TO (MAXVALUE);
SELECT scanned('SELECT FROM tenant_1 WHERE ' || :'june'), scanned('SELECT FROM tenants WHERE ' || :'june');

-- CLUSTER plans without a query, here while a call of idgen_timestamp is in the planner's memory
DO $$BEGIN EXECUTE 'SELECT idgen_timestamp(id) FROM plain; CLUSTER plain USING plain_pkey'; END$$;

-- Planning one query inside the planning of another disturbs neither
CREATE FUNCTION latest() RETURNS timestamptz LANGUAGE plpgsql IMMUTABLE
AS $$BEGIN RETURN (SELECT max(idgen_timestamp(id)) FROM plain); END$$;
SELECT scanned('SELECT FROM e WHERE idgen_timestamp(id) >= latest()');

--
-- The extension, made again elsewhere
--
SET client_min_messages = warning;
DROP EXTENSION idgen CASCADE;
CREATE EXTENSION idgen SCHEMA pruning;
SELECT scanned('SELECT FROM e WHERE ' || :'june');

DROP SCHEMA pruning, "Odd Place" CASCADE;
