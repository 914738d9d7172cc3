#!/usr/bin/env bash
# Usage: EPOCH_MS=N deb.sh VERSION ARCHIVE
#
# Builds the Debian packages from the source archive, under build/deb.  The
# packages go to build/; their debug symbols and the .changes file stay behind.
set -euo pipefail

version=$1
archive=$2
tree=build/deb/idgen-$version
umask 022

rm -rf build/deb build/*.deb
mkdir -p build/deb
tar -x -f "$archive" -C build/deb
cp -r packaging/debian "$tree/"
sed -e "s/@VERSION@/$version/" -e "s/@DATE@/$(date -R)/" packaging/debian/changelog.in \
	>"$tree/debian/changelog"

# Variables given to the outer make would override those that pg_buildext sets.
unset MAKEFLAGS PG_CONFIG
(cd "$tree" && pg_buildext updatecontrol && dpkg-buildpackage --build=binary --no-sign)

find build/deb -maxdepth 1 -name '*.deb' ! -name '*-dbgsym_*' -exec cp -t build {} +
ls build/*.deb
