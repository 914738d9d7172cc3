-- From 1.1, in both editions: what must go before the current script runs

SET LOCAL search_path = pg_catalog, pg_temp;

ALTER SEQUENCE idgen_internal.idgen_reserved_worker_id SET UNLOGGED;

\ir 1.2-partitions.sql
\ir 1.2-migration.sql
