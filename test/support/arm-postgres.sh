#!/usr/bin/env bash
# Usage: arm-postgres.sh
#
# Unpacks the Debian release's PostgreSQL for 64-bit ARM, and prints the path of
# its pg_config.  Its programs run under QEMU, and its PGXS cross-compiles.
set -euo pipefail
source test/support/cache.sh

root=$cache/postgresql-arm64
home=$root/usr/lib/postgresql/15

# The headers are unpacked alone, because their package needs a compiler.
unpack() {
	local mirror
	mirror=$(debian_mirror)

	# shellcheck disable=SC2016  # mmdebstrap expands these
	mmdebstrap --quiet --mode=chrootless --variant=extract --arch=arm64 --skip=check/qemu --include=postgresql-15,libpq-dev \
		--aptopt="$(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date)" \
		--extract-hook='cd "$1" && APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq download postgresql-server-dev-15 &&
			dpkg -x ./*.deb . && rm ./*.deb' \
		"${mirror#* }" "$root" "deb $mirror main"
}

# Each program gives its name to a script, so that they can start one another
# without the kernel's help.  The script works in a copy of the directory too.
emulate() {
	local program
	for program in "$home"/bin/* "$home/lib/pgxs/src/test/regress/pg_regress"; do
		mv "$program" "$program.arm64"
		# shellcheck disable=SC2016  # the script expands these
		printf '#!/bin/sh\nexec qemu-aarch64 -L %q "$0.arm64" "$@"\n' "$root" >"$program"
		chmod 755 "$program"
	done

	# The link to the loader is absolute, and would lead out of the directory.
	ln -sfr "$root/lib/aarch64-linux-gnu/ld-linux-aarch64.so.1" "$root/lib/"
}

cross_compile() {
	local search="-idirafter $root/usr/include -idirafter $root/usr/include/aarch64-linux-gnu"
	sed -i "s|^CC = .*|CC = aarch64-linux-gnu-gcc $search|" "$home/lib/pgxs/src/Makefile.global"
}

build() {
	echo "Unpacking PostgreSQL for ARM from Debian into $root"
	unpack
	emulate
	cross_compile
}

test/support/install-packages.sh gcc-aarch64-linux-gnu libc6-dev-arm64-cross mmdebstrap qemu-user >&2
make_once "$root" build
echo "$home/bin/pg_config"
