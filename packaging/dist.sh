#!/usr/bin/env bash
# Usage: dist.sh VERSION FILE...
#
# Packs the files, and the META.json that PGXN wants beside them, into
# build/idgen-VERSION.tar.gz.
set -euo pipefail

version=$1
shift
name=idgen-$version
tree=build/dist/$name

rm -rf build/dist
mkdir -p "$tree"

# PGXS leaves its objects among the sources.
tar -c --exclude='*.o' "$@" | tar -x -C "$tree"
sed "s/@VERSION@/$version/" packaging/META.json.in >"$tree/META.json"

# The packer's name and umask are no part of a release.
tar -cz -f "build/$name.tar.gz" -C build/dist --sort=name --owner=0 --group=0 --numeric-owner \
	--mode=u+w,go-w,a+rX "$name"
rm -r build/dist
echo "build/$name.tar.gz"
