#!/usr/bin/env bash
# A registry, the service, and a few requests.
set -euo pipefail
# shellcheck source=test/demo/common.sh
. test/demo/common.sh

say 'Starting a throwaway registry and idgend'
start_registry 5431 "'{1}'"
build/idgend --registry "host=$PGHOST port=5431 dbname=postgres" --listen 127.0.0.1:0 2>"$PGHOST/idgend.log" &
service=$!
trap 'kill "$service" && wait "$service"' EXIT
wait_for grep -qs 'leased worker ID' "$PGHOST/idgend.log"
wait_for grep -qs 'listening on' "$PGHOST/idgend.log"
cat "$PGHOST/idgend.log"
url=http://$(sed -n 's/.*listening on //p' "$PGHOST/idgend.log")

request() {
	say "curl '$url$1'"
	reply=$(curl -fsS --noproxy '*' "$url$1")
	echo "$reply"
}

request '/ids?count=3'
request "/ids/$(cut -d '"' -f 4 <<<"$reply")"
request /healthz

if [[ -t 0 && -t 1 ]]; then
	say "It is serving at $url; Enter removes everything"
	read -r
fi
