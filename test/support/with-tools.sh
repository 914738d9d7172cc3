#!/usr/bin/env bash
# Usage: with-tools.sh conda|npm "PACKAGE..." COMMAND...
#
# Installs the current releases of the packages into a temporary directory, and
# runs the command with IDGEN_TOOLS naming that.  If IDGEN_TOOLS is set already,
# that directory is used as it is.
set -euo pipefail

installer=$1
read -ra packages <<<"$2"
shift 2
[[ -z ${IDGEN_TOOLS:-} ]] || exec "$@"

scratch=$(mktemp -d -t idgen-tools.XXXXXX)
trap 'rm -rf "$scratch"' EXIT
export IDGEN_TOOLS=$scratch/tools

# The sandbox runs as another user.
umask 022
chmod 755 "$scratch"

install_conda() {
	if ! command -v micromamba >/dev/null; then
		echo "This target takes its tools from conda-forge: install micromamba." >&2
		exit 1
	fi
	micromamba create -q -y -p "$IDGEN_TOOLS" --override-channels -c conda-forge "$@"
}

install_npm() {
	# An npm from elsewhere would conflict with Debian's.
	command -v npm >/dev/null || test/support/install-packages.sh nodejs npm
	npm install --prefix "$IDGEN_TOOLS" --no-audit --no-fund --ignore-scripts --loglevel=error "$@"
}

echo "Installing into a temporary directory: ${packages[*]}"
"install_$installer" "${packages[@]}" >/dev/null
"$@"
