#!/usr/bin/env bash
# Usage: assert-postgres.sh
#
# Builds the Debian release's PostgreSQL from source with assertions, which no
# package has, and prints the path of its pg_config.  PostgreSQL's regression
# suite is installed with it, beside pg_regress.
set -euo pipefail
source test/support/cache.sh

prefix=$cache/postgresql-assert
source=$prefix/source

compile() (
	unset MAKEFLAGS MAKELEVEL COPT PG_CONFIG
	cd "$source"
	./configure --quiet --prefix="$prefix" --enable-cassert --enable-tap-tests --with-openssl --without-icu \
		--without-readline CFLAGS='-O1 -g0'
	make -s -j "$(nproc)" world-bin
	make -s install-world-bin
)

install_regression_suite() {
	cp -r "$source"/src/test/regress/{sql,expected,data,parallel_schedule,resultmap,*.so} "$prefix/lib/pgxs/src/test/regress"
}

build() {
	test/support/install-packages.sh bison bzip2 flex gcc libc6-dev libipc-run-perl libssl-dev zlib1g-dev
	echo "Building PostgreSQL with assertions into $prefix, which takes a few minutes"
	debian_source postgresql-15 "$source"
	compile
	install_regression_suite
	rm -r "$source"
}

make_once "$prefix" build
echo "$prefix/bin/pg_config"
