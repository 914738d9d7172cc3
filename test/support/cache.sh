# shellcheck shell=bash
# For the scripts that fetch or build software from Debian's archive.  What
# they make stays in /var/tmp/idgen-cache-UID, or in IDGEN_CACHE, for later runs.
# Remove it to get a newer minor version.

shopt -s extglob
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

# Usage: debian_source PACKAGE DIRECTORY
#
# Unpacks the upstream source of a package there.  apt gets a list of sources and
# a state of its own, so the system's stay as they are.
debian_source() {
	local package=$1 directory=$2 state=$2/.apt mirror
	local apt=(apt-get -qq -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o Dir::State::Lists="$state/lists" -o Dir::Cache="$state" -o APT::Sandbox::User="$(id -un)")

	mirror=$(debian_mirror)
	mkdir -p "$state/lists/partial"
	echo "deb-src $mirror main" >"$state/sources.list"
	"${apt[@]}" update
	(cd "$state" && "${apt[@]}" source --download-only "$package")
	tar -x -f "$state"/*.orig.tar.*z?(2) -C "$directory" --strip-components=1 --no-same-owner
}
