#!/usr/bin/env bash
# Usage: install-packages.sh PACKAGE...
#
# Installs those of the Debian packages that are missing.  The name "postgres"
# stands for the server and headers that go with PG_CONFIG.  No installed server
# is upgraded, no cluster is created, and no service is started or restarted.
set -euo pipefail

as_root() {
	if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

updated=false
update_once() {
	$updated || as_root apt-get update -qq >&2
	updated=true
}

add_postgres() {
	local major
	if bindir=$("${PG_CONFIG:-pg_config}" --bindir 2>/dev/null); then
		[[ $bindir =~ ^/usr/lib/postgresql/([0-9]+)/bin$ ]] || return 0
		major=${BASH_REMATCH[1]}
	else
		update_once
		major=$(apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p')
	fi
	if ((major < 15)); then
		echo "idgen needs PostgreSQL 15 or later, not $major: install one from apt.postgresql.org." >&2
		exit 1
	fi
	wanted+=("postgresql-$major" "postgresql-server-dev-$major" libpq-dev)
}

# Puts a file in place for the length of this run, unless there is one.
borrowed=()
borrow_file() {
	[[ ! -e $1 ]] || return 0
	borrowed+=("$1")
	printf '%b' "$2" | as_root install -D -m 755 /dev/stdin "$1"
}

# apt fails if it is running already, so callers take turns.
exec {lock}<"$0"
flock "$lock"

wanted=()
for package in "$@"; do
	if [[ $package == postgres ]]; then add_postgres; else wanted+=("$package"); fi
done

missing=()
for package in $(printf '%s\n' "${wanted[@]}" | sort -u); do
	[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
		missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

echo "Installing missing packages, which can take a few minutes: ${missing[*]}"
trap '((${#borrowed[@]} == 0)) || as_root rm -f "${borrowed[@]}"' EXIT
borrow_file /usr/sbin/policy-rc.d '#!/bin/sh\nexit 101\n'
borrow_file /etc/postgresql-common/createcluster.d/idgen.conf 'create_main_cluster = false\n'
update_once
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
	--no-remove -o APT::Get::Upgrade-By-Source-Package=false "${missing[@]}" >/dev/null
