#!/usr/bin/env bash
# Stands in for postgres, and leaves Valgrind's reports in results/valgrind.
[[ $* == *--cluster-name* ]] || exec "$0.real" "$@"

mkdir -p "$TESTDIR/results/valgrind"
exec valgrind --quiet --num-callers=25 --leak-check=no --fullpath-after="$TESTDIR/" --log-file="$TESTDIR/results/valgrind/%p" \
	--suppressions="$TESTDIR/test/support/valgrind.supp" "$0.real" "$@"
