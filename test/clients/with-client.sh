#!/usr/bin/env bash
# Usage: with-client.sh django|sqlalchemy|node COMMAND...
#
# Installs the current release of the client into a temporary directory, and
# runs the command with IDGEN_CLIENT naming that.
set -euo pipefail

client=$1
shift
IDGEN_CLIENT=$(mktemp -d -t idgen-client.XXXXXX)
export IDGEN_CLIENT
trap 'rm -rf "$IDGEN_CLIENT"' EXIT

# The sandbox runs as another user.
umask 022
chmod 755 "$IDGEN_CLIENT"

install_python() {
	if ! command -v micromamba >/dev/null; then
		echo "This test takes $client from conda-forge: install micromamba." >&2
		exit 1
	fi
	micromamba create -q -y -p "$IDGEN_CLIENT/python" --override-channels -c conda-forge "$1" 'psycopg>=3'
}

install_node() {
	# An npm from elsewhere would conflict with Debian's.
	command -v npm >/dev/null || test/support/install-packages.sh nodejs npm
	npm install --prefix "$IDGEN_CLIENT" --no-audit --no-fund --ignore-scripts --loglevel=error pg@8
}

echo "Installing the $client client into a temporary directory"
case $client in
	django) install_python 'django>=5' ;;
	sqlalchemy) install_python 'sqlalchemy>=2,<3' ;;
	node) install_node ;;
esac >/dev/null
"$@"
