#!/usr/bin/env bash
# Usage: debian-postgres.sh MAJOR [PACKAGE...]
#
# Unpacks that version of PostgreSQL and any further packages from Debian's
# unstable and experimental suites, and prints the path of its pg_config.  They
# come from the mirror that apt uses, and nothing is installed on the system.
set -euo pipefail
source test/support/cache.sh

major=$1
shift
root=$cache/$(IFS=+ && echo "postgresql-$major${*:++$*}")
bindir=/usr/lib/postgresql/$major/bin
pgxs=$root/usr/lib/postgresql/$major/lib/pgxs/src

# mmdebstrap ignores apt's settings, so is told how this system treats a mirror's
# dates.  The headers are unpacked alone, because their package needs a compiler.
unpack() {
	local mirror
	mirror=$(debian_mirror)
	mirror=${mirror% *}

	# shellcheck disable=SC2016  # mmdebstrap expands these
	mmdebstrap --quiet --mode=chrootless --variant=extract --include="$(IFS=, && echo "postgresql-$major${*:+,$*}")" \
		--aptopt="$(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date)" \
		--setup-hook='printf "Package: postgresql*-'"$major"' libpq5 libpq-dev\nPin: release a=experimental\nPin-Priority: 500\n" \
			>"$1/etc/apt/preferences.d/postgresql"' \
		--extract-hook='cd "$1/tmp" && APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq download libpq-dev postgresql-server-dev-'"$major"' &&
			for package in *.deb; do dpkg-deb -x "$package" "$1"; done' \
		sid "$root" "deb $mirror sid main" "deb $mirror experimental main"
}

# The programs need a newer C library than the system's, so are pointed at their own.
relink() {
	local program libraries
	libraries=$root/usr/lib/$(gcc -print-multiarch)
	for program in "$root$bindir"/* "$pgxs/test/regress/pg_regress"; do
		[[ $(head -c 4 "$program") == ?ELF ]] || continue
		patchelf --force-rpath --set-rpath "$libraries" "$program"
		patchelf --set-interpreter "$libraries/$(basename "$(patchelf --print-interpreter "$program")")" "$program"
	done
}

# The build assumes a newer compiler and newer C headers than the system's.  Without
# its TAP modules, those of the system drive this server as they do the others.
adapt_build() {
	sed -i -e 's/ -Wmissing-variable-declarations//' -e 's/^CC = .*/CC = gcc/' "$pgxs/Makefile.global"
	sed -i -E -e '/^#define HAVE_TYPEOF_UNQUAL /d' -e 's/^(#define HAVE_DECL_STRL(CPY|CAT)) 1/\1 0/' \
		"$root/usr/include/postgresql/$major/server/pg_config.h"
	rm -r "$pgxs/test/perl"
}

build() {
	test/support/install-packages.sh mmdebstrap patchelf
	echo "Unpacking PostgreSQL $major from Debian into $root"
	unpack "$@"
	relink
	adapt_build
}

make_once "$root" build "$@"
echo "$root$bindir/pg_config"
