#!/usr/bin/env bash
# Two servers and two registries; one registry is killed while IDs keep flowing.
set -euo pipefail
# shellcheck source=test/demo/common.sh
. test/demo/common.sh

servers=(5441 5442)

# Both servers insert once a second until both lease from the given datacenter.
watch_until_datacenter() {
	local port arrived=0 deadline=$((SECONDS + 60))
	while ((arrived < ${#servers[@]} && SECONDS < deadline)); do
		arrived=0
		sleep 1
		for port in "${servers[@]}"; do
			line=$(psql -XAtq -v ON_ERROR_STOP=1 -p "$port" -c 'INSERT INTO orders SELECT FROM generate_series(1, 10000)' \
				-c "SELECT format('server %s: ID %s, worker %s, datacenter %s, %s s of lease left', $port, idgen_last(),
				    worker_id, datacenter, round(extract(epoch FROM lease_remaining))) FROM idgen_status")
			echo "$line"
			[[ $line != *"datacenter $1,"* ]] || arrived=$((arrived + 1))
		done
	done
	((arrived == ${#servers[@]}))
}

say 'Starting two registries, with 10 s leases to keep this short, and two servers'
start_registry 5431 "'{1}', lease => '10 s'"
start_registry 5432 "'{2}', lease => '10 s'"
for port in "${servers[@]}"; do
	start_server "$port" "shared_preload_libraries = 'idgen'" \
		"idgen.registry = 'host=$PGHOST port=5431 dbname=postgres; host=$PGHOST port=5432 dbname=postgres'"
	psql -Xq -p "$port" -c 'CREATE EXTENSION idgen' -c 'CREATE TABLE orders (id bigint DEFAULT idgen_next())'
done
watch_until_datacenter 1
show -p 5431 -c 'TABLE idgen_registry.leases'

say "Killing datacenter 1's registry"
pg_ctl -s -D "$PGHOST/5431" -m immediate stop
watch_until_datacenter 2

say 'Starting it again'
pg_ctl -s -w -D "$PGHOST/5431" -l "$PGHOST/5431.log" start
watch_until_datacenter 1

say "One server's log"
grep -o '[A-Z]*:  idgen: .*' "$PGHOST/5441.log" | sed "s|$PGHOST||g" | cut -c 1-150

say 'The result'
for port in "${servers[@]}"; do
	psql -XAt -p "$port" -c 'TABLE orders' >>"$PGHOST/ids"
	echo "server $port: $(psql -XAt -p "$port" -c 'SELECT lease_refusals + clock_refusals FROM idgen_status') failed calls"
done
echo "$(wc -l <"$PGHOST/ids") IDs, $(sort "$PGHOST/ids" | uniq -d | wc -l) duplicates"
