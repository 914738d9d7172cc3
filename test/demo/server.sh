#!/usr/bin/env bash
# One server: a million inserts, decoded IDs, the lease, and a pruned plan.
set -euo pipefail
# shellcheck source=test/demo/common.sh
. test/demo/common.sh

say "Starting a throwaway server with shared_preload_libraries = 'idgen'"
start_server 5432 "shared_preload_libraries = 'idgen'"
show -c 'CREATE EXTENSION idgen' \
	-c 'CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT idgen_next(), amount int) PARTITION BY RANGE (id)' \
	-c "SELECT count(*) AS partitions FROM idgen_create_partitions('orders', '1 month', now() - interval '1 year', now() + interval '1 day')"

say 'Inserting a million rows from four sessions'
echo 'INSERT INTO orders (amount) SELECT generate_series(1, 1000)' >"$PGHOST/insert.sql"
pgbench -n -c 4 -j 4 -t 250 -f "$PGHOST/insert.sql" | awk '/^tps/ { printf "%d rows/s\n\n", $3 * 1000 }'
show -c 'SELECT count(*) AS rows, count(DISTINCT id) AS distinct_ids FROM orders'

say 'What an ID holds'
show -c 'SELECT id, p.* FROM orders, idgen_parts(id) p ORDER BY id DESC LIMIT 3'

say 'The lease'
show -c 'SELECT state, scope, worker_id, registry, lease_remaining, ids_issued FROM idgen_status'

say 'A condition on time skips the old partitions'
show -c "EXPLAIN (COSTS OFF) SELECT * FROM orders WHERE idgen_timestamp(id) >= now() - interval '1 hour'"

if [[ -t 0 && -t 1 ]]; then
	say 'Over to you; \q removes everything'
	psql -X || true
fi
