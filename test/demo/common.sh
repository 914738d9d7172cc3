# shellcheck shell=bash
# Throwaway servers for the demos, on Unix sockets in a private directory.  The
# sandbox stops and removes them.

PGHOST=$(mktemp -d)
export PGHOST PGDATABASE=postgres

say() {
	printf '\n== %s\n' "$*"
}

# Shows the SQL, then its result.
show() {
	psql -Xq -v ON_ERROR_STOP=1 -P pager=off --echo-queries "$@"
}

# Usage: start_server PORT [SETTING...]
start_server() {
	local data=$PGHOST/$1
	initdb -A trust -N -D "$data" >/dev/null
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$PGHOST'" "port = $1" "${@:2}" \
		>>"$data/postgresql.conf"
	pg_ctl -s -w -D "$data" -l "$data.log" start
}

# Usage: start_registry PORT INIT-ARGUMENTS
start_registry() {
	start_server "$1"
	psql -Xq -p "$1" -f sql/registry.sql -c "SELECT idgen_registry.init($2)" >/dev/null
}

# Usage: wait_for COMMAND...
wait_for() {
	local deadline=$((SECONDS + 60))
	until "$@"; do
		((SECONDS < deadline)) || return 1
		sleep 0.1
	done
}
