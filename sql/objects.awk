# Usage: awk -v with_paths=1 -f inline.awk EDITION | awk -v part=tools|rest -f objects.awk
#
# Lists the objects of the migration tools, or all the others, as DROP names them.  The names
# are those of the edition's COMMENT ON statements, and the object that is created last comes first.
# "%s" stands for the schema of the public objects.
#
# A tool is an object that one of the tools' folders defines, and that nothing outside them uses,
# however indirectly.  To use an object is to write its qualified name, even in a string.

BEGIN {
	tools_folder = "/(adopt|widen|swap|catalog)/[^/]*$"
	qualified_name = "(idgen_internal|idgen_portable|@extschema@)[.][a-z0-9_]+"
	definition = "^ *CREATE [A-Z ]+" qualified_name
	comment = "^ *COMMENT ON [A-Z]+ (idgen_|@extschema@)"
	outside = "(outside the tools)"
}

function first_name(text) {
	return match(text, qualified_name) ? substr(text, RSTART, RLENGTH) : ""
}

function keep(name,    count, i, names) {
	if (name in is_kept)
		return
	is_kept[name] = 1
	count = split(uses[name], names, " ")
	for (i = 1; i <= count; i++)
		keep(names[i])
}

$1 == "\\path" {
	is_in_tools = $2 ~ tools_folder
	only_grants = $2 ~ /privileges[.]sql$/
	user = is_in_tools ? "" : outside
	next
}

only_grants || /^ *--/ {
	next
}

# A list of arguments may take several lines.
$0 ~ comment {
	object = $0
	while (object !~ / IS( |$)/ && (getline line) > 0)
		object = object line
	sub(/^ *COMMENT ON /, "", object)
	sub(/ IS( .*)?$/, "", object)
	gsub(/  +/, " ", object)
	sub(/[(] /, "(", object)

	# Overloaded routines get their comments in the order of their definitions.
	name = first_name(object)
	position = created_at[name, ++comment_count[name]]
	if (!position)
		position = NR
	objects[position] = object
	is_of_tools[position] = is_in_tools
	user = is_in_tools ? "" : outside
	next
}

# A DO block creates all of its types or none, so they stay or go together.
/^DO / {
	block = "(block" NR ")"
}

/^[$][$];/ {
	block = ""
}

$0 ~ definition {
	name = first_name($0)
	created_at[name, ++definition_count[name]] = NR
	if (is_in_tools)
		user = name
	if (is_in_tools && block != "") {
		uses[name] = uses[name] " " block
		uses[block] = uses[block] " " name
	}
}

{
	for (text = $0; (name = first_name(text)) != ""; text = substr(text, RSTART + RLENGTH))
		uses[user] = uses[user] " " name
}

END {
	keep(outside)
	for (i = NR; i > 0; i--) {
		if (!(i in objects))
			continue
		is_tool = is_of_tools[i] && !(first_name(objects[i]) in is_kept)
		if (is_tool == (part == "tools")) {
			sub(/@extschema@/, "%s", objects[i])
			print objects[i]
			listed_count++
		}
	}
	if (!listed_count) {
		print "the script has no objects of the part " part >"/dev/stderr"
		exit 1
	}
}
