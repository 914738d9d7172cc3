# Usage: awk -f inline.awk FILE...
#
# Prints SQL files with each "\ir FILE" line replaced by that file, as psql would
# read them, so that a script is one file wherever it is installed.

function inline(path,    directory, line, status, words) {
	directory = path
	sub(/[^\/]*$/, "", directory)
	while ((status = (getline line <path)) > 0) {
		if (split(line, words, " ") == 2 && words[1] == "\\ir") {
			inline(directory words[2])
			print ""
		} else
			print line
	}
	if (status < 0) {
		print "could not read " path >"/dev/stderr"
		exit 1
	}
	close(path)
}

BEGIN {
	for (i = 1; i < ARGC; i++)
		inline(ARGV[i])
}
