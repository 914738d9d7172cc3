# Usage: awk [-v kind=idgen53] -f inline.awk FILE...
#
# Prints SQL files as psql would read them, so that a script is one file wherever
# it is installed.  A line "\ir FILE" is replaced by that file, and "\if :NAME",
# "\else" and "\endif" choose lines by a constant of layout.txt.  Each @NAME@ is
# replaced by that constant's value for the kind of ID.
#
# A line "\objects PART FILE" is replaced by what objects.awk lists for that file.
# It reads the output of "-v with_paths=1", in which "\path" lines name the source.

function fail(message) {
	print message >"/dev/stderr"
	exit 1
}

function read_constants(path,    line, words) {
	while ((getline line <path) > 0)
		if (line ~ /^[A-Z]/ && split(line, words, " ") == 3)
			constants[words[1]] = words[kind == "idgen53" ? 3 : 2]
	if (!("EXTENSION" in constants))
		fail("could not read " path)
}

function with_constants(line,    name) {
	if (line ~ /@[A-Z_]+@/)
		for (name in constants)
			gsub("@" name "@", constants[name], line)
	return line
}

function is_true(variable,    name) {
	name = substr(variable, 2)
	if (!(name in constants))
		fail("unknown constant " variable)
	return constants[name] == "true"
}

function list_objects(part, path) {
	fflush()
	if (system("awk -v kind=" kind " -v with_paths=1 -f sql/inline.awk " path \
		" | awk -v part=" part " -f sql/objects.awk") != 0)
		fail("could not list the objects of " path)
}

function mark_path(path) {
	if (with_paths)
		print "\\path " path
}

function inline(path,    directory, is_skipping, line, status, words) {
	directory = path
	sub(/[^\/]*$/, "", directory)
	mark_path(path)
	while ((status = (getline line <path)) > 0) {
		split(line, words, " ")
		if (words[1] == "\\if")
			is_skipping = !is_true(words[2])
		else if (words[1] == "\\else")
			is_skipping = !is_skipping
		else if (words[1] == "\\endif")
			is_skipping = 0
		else if (is_skipping)
			continue
		else if (words[1] == "\\ir") {
			inline(directory words[2])
			mark_path(path)
			print ""
		} else if (words[1] == "\\objects")
			list_objects(words[2], directory words[3])
		else
			print with_constants(line)
	}
	if (status < 0)
		fail("could not read " path)
	close(path)
}

BEGIN {
	read_constants("sql/layout.txt")
	for (i = 1; i < ARGC; i++)
		inline(ARGV[i])
}
