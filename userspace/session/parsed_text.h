/* A text of statements, parsed but not compiled, with the sources that it reads. */
#pragma once

#include "cql/syntax/source_names.h"

struct parsed_text {
	struct arena arena;
	const struct ast_script *script;
	struct source_names sources; /* those that neither it nor `definitions` defines */
};

/* `definitions` is a text of CREATE statements that it may use, or NULL. Free it also after a failure. */
bool parsed_text_read(struct parsed_text *parsed, const char *text, size_t length, const char *definitions,
		      struct error *error);
void parsed_text_free(struct parsed_text *parsed);
