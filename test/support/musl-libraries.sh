#!/usr/bin/env bash
# Usage: musl-libraries.sh
#
# Builds libcrypto and libpq against musl, for which Debian has no packages, from
# Debian's sources.  Prints the prefix that they are installed in.
set -euo pipefail
source test/support/cache.sh

prefix=$cache/musl

# Debian's musl has no kernel headers, which the parts left out would need.
build_libcrypto() (
	debian_source openssl "$prefix/source/openssl"
	cd "$prefix/source/openssl"
	./Configure --prefix="$prefix" --libdir=lib no-afalgeng no-async no-engine no-secure-memory no-tests -O0 >/dev/null
	make -s -j "$(nproc)" build_libs
	make -s install_dev >/dev/null
)

build_libpq() (
	debian_source postgresql-15 "$prefix/source/postgresql"
	cd "$prefix/source/postgresql"
	./configure --quiet --prefix="$prefix" --without-readline --without-zlib CFLAGS=-O0
	make -s -j "$(nproc)" -C src/interfaces/libpq install
	make -s -C src/include install
)

build() {
	echo "Building libcrypto and libpq against musl into $prefix, which takes a few minutes"
	unset MAKEFLAGS MAKELEVEL COPT PG_CONFIG
	export CC=musl-gcc
	build_libcrypto
	build_libpq
	rm -r "$prefix/source"
}

test/support/install-packages.sh bison bzip2 flex musl-tools >&2
make_once "$prefix" build
echo "$prefix"
