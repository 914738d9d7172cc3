#!/usr/bin/env bash
# Usage: dist.sh VERSION FILE...
#
# Packs the files into build/idgen-VERSION.tar.gz, with the META.json that PGXN
# wants, and the portable edition ready to run.
set -euo pipefail

version=$1
shift
name=idgen-$version
tree=build/dist/$name

rm -rf build/dist
mkdir -p "$tree"

# Some builds leave their output among the sources.
tar -c --exclude='*.o' --exclude=__pycache__ --exclude='*.egg-info' --exclude=src/python/build \
	--exclude=src/java/target "$@" | tar -x -C "$tree"
sed "s/@VERSION@/$version/" packaging/META.json.in >"$tree/META.json"

# It is made in the copy, so that it has the default epoch, as the source does.
env -u MAKEFLAGS -u EPOCH_MS make -s --no-print-directory -C "$tree" portable
mkdir "$tree/portable"
mv "$tree"/build/{idgen,idgen53}-{portable,pg_tle}.sql "$tree/portable/"
mv "$tree/build/portable" "$tree/portable/extension"
rm -r "$tree/build"

# The packer's name and umask are no part of a release.
tar -cz -f "build/$name.tar.gz" -C build/dist --sort=name --owner=0 --group=0 --numeric-owner \
	--mode=u+w,go-w,a+rX "$name"
rm -r build/dist
echo "build/$name.tar.gz"
