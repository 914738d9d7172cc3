# shellcheck shell=bash
# For the scripts that fetch or build a PostgreSQL from Debian's archive.  What
# they make stays in /var/tmp/idgen-cache-UID, or in IDGEN_CACHE, for later runs.
# Remove it to get a newer minor version.

cache=${IDGEN_CACHE:-/var/tmp/idgen-cache-$EUID}

# Usage: make_once DIRECTORY COMMAND...
#
# Runs the command to fill that directory of the cache, unless an earlier run
# finished it.  Programs are run from the cache, so nobody else may have made it.
make_once() {
	local directory=$1 lock
	shift
	umask 022
	mkdir -p "$cache"
	[[ -O $cache && ! -L $cache ]] || { echo "$cache belongs to another user; set IDGEN_CACHE." >&2 && exit 1; }
	exec {lock}>"$directory.lock"
	flock "$lock"
	if [[ ! -e $directory/complete ]]; then
		rm -rf "$directory"
		"$@" >&2
		touch "$directory/complete"
	fi
	exec {lock}>&-
}

# Prints the address and the release of the Debian mirror that apt uses.
debian_mirror() {
	# shellcheck disable=SC2016  # apt expands these
	apt-get indextargets --format '$(REPO_URI) $(CODENAME)' 'Label: Debian' | sed -n 1p | grep . ||
		{ echo "apt lists no Debian mirror; run apt-get update." >&2 && exit 1; }
}
