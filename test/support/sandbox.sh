#!/usr/bin/env bash
# Usage: sandbox.sh "MAKE TARGETS" COMMAND...
#
# Copies TREE_FILES and PostgreSQL to a temporary directory, installs idgen into
# that copy, makes the targets, and runs the command there, never as root.  Then
# it stops what is left and removes it all.  Files that the command leaves in
# "results", and the server logs if it fails, are kept in build/results.
#
# PostgreSQL is PG_CONFIG's.  With PG_MAJOR set, it is that version from
# conda-forge, or from Debian's experimental suite if it is 19 or later.
# With VALGRIND set, its servers run under Valgrind.
set -euo pipefail

targets=$1
shift
checkout=$PWD
sandbox=$(mktemp -d -t idgen.XXXXXX)
work=$sandbox/idgen
umask 022
chmod 755 "$sandbox"

# A server is ours if it still runs in the data directory that names it.
stop_servers() {
	local pid_file pid
	while IFS= read -r pid_file; do
		pid=$(head -n 1 "$pid_file")
		if [[ /proc/$pid/cwd -ef ${pid_file%/*} ]]; then
			pkill -CONT -P "$pid" || true
			kill -CONT "$pid" && kill -QUIT "$pid" && timeout 10 tail --pid="$pid" -s 0.1 -f /dev/null
		fi
	done < <(find "$sandbox" -name postmaster.pid)
}

clean_up() {
	local status=$?
	set +e
	stop_servers
	if ((status != 0)) && [[ -d $work/tmp_check/log ]]; then
		mkdir -p "$work/results"
		cp -r "$work/tmp_check/log" "$work/results/"
		echo "The logs are in build/results/log." >&2
	fi
	if [[ -d $work/results ]]; then
		mkdir -p "$checkout/build/results"
		cp -r "$work/results/." "$checkout/build/results/"
	fi
	cd / && rm -rf "$sandbox"
	exit "$status"
}
trap clean_up EXIT

# PostgreSQL finds its files relative to its programs, so only those are copied.
copy_postgres() {
	local directory
	pg_config=${PG_CONFIG:-pg_config}
	bindir=$sandbox/root$("$pg_config" --bindir)
	make_flags=(DESTDIR="$sandbox/root")
	mkdir -p "$bindir"
	cp -rL "$("$pg_config" --bindir)/." "$bindir"
	for directory in $("$pg_config" --pkglibdir --sharedir --includedir); do
		mkdir -p "$sandbox/root$directory"
		cp -rsn "$directory/." "$sandbox/root$directory"
	done
	find "$sandbox/root" -type l -name 'idgen*' -delete
	if [[ $("$bindir/pg_config" --sharedir) != "$sandbox"/* ]]; then
		echo "The PostgreSQL of $pg_config cannot run from a copy; for conda-forge's, set PG_MAJOR." >&2
		exit 1
	fi
}

# conda-forge's build names its own compiler, and flags and a header to match.
fetch_postgres() {
	echo "Installing PostgreSQL $PG_MAJOR from conda-forge into a temporary directory"
	micromamba create -q -y -p "$sandbox/root" --override-channels -c conda-forge "postgresql=$PG_MAJOR" >/dev/null
	bindir=$sandbox/root/bin
	pg_config=$bindir/pg_config
	make_flags=(CC=gcc AR=ar)
	sed -i 's/ -Wmissing-variable-declarations//' "$sandbox/root/lib/pgxs/src/Makefile.global"
	echo '#include <locale.h>' >"$sandbox/root/include/xlocale.h"
}

if [[ -z ${PG_MAJOR:-} ]]; then
	copy_postgres
elif ((PG_MAJOR < 19)); then
	fetch_postgres
else
	PG_CONFIG=$(test/support/debian-postgres.sh "$PG_MAJOR")
	copy_postgres
fi

# Only the servers that a test starts run under Valgrind, not initdb's.
if [[ -n ${VALGRIND:-} ]]; then
	mv "$bindir/postgres" "$bindir/postgres.real"
	install -m 755 test/support/valgrind-postgres.sh "$bindir/postgres"
fi

# conda-forge has no TAP modules; those of the system drive its servers too.
pgxs=$(dirname "$("$pg_config" --pgxs)")/..
tap_modules=$pgxs/test/perl
[[ -d $tap_modules ]] || tap_modules=$(dirname "$(pg_config --pgxs)")/../test/perl

mkdir "$work" "$sandbox/tmp"
read -ra files <<<"$TREE_FILES"
tar -c --exclude='*.o' "${files[@]}" | tar -x -C "$work"
chmod -R a+rX "$work"
cd "$work"
echo "Building idgen for $("$pg_config" --version)"
# shellcheck disable=SC2086  # a list of targets
MAKEFLAGS='' make -s -j "$(nproc)" PG_CONFIG="$pg_config" COPT="${COPT:-}" "${make_flags[@]}" install $targets

# Nothing that could lead a client to another server gets through.
unset "${!PG@}" "${!IDGEND_@}" MAKEFLAGS
export PATH="$bindir:$PATH:/usr/sbin" HOME=$sandbox/tmp TMPDIR=$sandbox/tmp TESTDIR=$work
export PG_TEST_TIMEOUT_DEFAULT=${TEST_TIMEOUT:-120} PGCTLTIMEOUT=${TEST_TIMEOUT:-120}
export PERL5LIB=$work/test/support:$tap_modules PG_REGRESS=$pgxs/test/regress/pg_regress LC_ALL=C.UTF-8

if [[ $EUID -eq 0 ]]; then
	chown -R nobody: "$work" "$sandbox/tmp"
	chown nobody: "$("$bindir/pg_config" --sharedir)/extension" "$("$bindir/pg_config" --pkglibdir)"
	USER=nobody LOGNAME=nobody setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
else
	"$@"
fi
