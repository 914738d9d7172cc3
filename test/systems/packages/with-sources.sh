#!/usr/bin/env bash
# Usage: with-sources.sh ARCHIVE COMMAND...
#
# Runs the command with IDGEN_ARCHIVE and IDGEN_REPOSITORY naming copies of the
# source archive and of the git repository, which the sandbox's user can read.
set -euo pipefail

sources=$(mktemp -d -t idgen-sources.XXXXXX)
trap 'rm -rf "$sources"' EXIT
export IDGEN_ARCHIVE=$sources/${1##*/} IDGEN_REPOSITORY=$sources/idgen.git

cp "$1" "$IDGEN_ARCHIVE"
shift

if [[ -e .git ]]; then
	git clone -q --bare "file://$PWD" "$IDGEN_REPOSITORY"
else
	# An unpacked archive has no history, so its files become the one commit.
	git init -q --bare -b main "$IDGEN_REPOSITORY"
	git --git-dir="$IDGEN_REPOSITORY" --work-tree=. add .
	git --git-dir="$IDGEN_REPOSITORY" --work-tree=. -c user.name=test -c user.email= commit -q -m Import
fi

chmod -R a+rX "$sources"
"$@"
