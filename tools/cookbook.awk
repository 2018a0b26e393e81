# Turns the files of tools/cookbook/ into the C source behind cookbook.h.
BEGIN { print "#include \"tools/cookbook.h\"\n\nconst struct cookbook_entry cookbook_entries[] = {" }
{ gsub(/[\\"]/, "\\\\&") }
FNR == 1 {
	name = FILENAME
	gsub(/^.*\/|\.cql$/, "", name)
	sub(/^-- /, "")
	printf "%s{ \"%s\", \"%s\",\n", count++ ? "},\n" : "", name, $0
	next
}
{ printf "\"%s\\n\"\n", $0 }
END { printf "} };\n\nconst size_t cookbook_count = %d;\n", count }
