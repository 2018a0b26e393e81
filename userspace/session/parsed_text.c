#include "userspace/session/parsed_text.h"

#include <string.h>

#include "cql/plan/resolve/query.h"
#include "cql/syntax/parser.h"

struct parse_job {
	struct compiler compiler;
	struct parsed_text *parsed;
	size_t length;
	const char *definitions;
};

static const struct ast_script *parse(struct compiler *compiler, const char *text, size_t length)
{
	const struct ast_script *script = parse_script(compiler->arena, text, length, compiler->error);

	if (!script)
		compiler_abandon(compiler);
	return script;
}

static void parse_and_list_sources(struct compiler *compiler)
{
	struct parse_job *job = CONTAINER_OF(compiler, struct parse_job, compiler);
	const struct ast_script *script = parse(compiler, compiler->text, job->length), *catalog = NULL;

	if (job->definitions && *job->definitions)
		catalog = parse(compiler, job->definitions, strlen(job->definitions));
	job->parsed->sources = source_names_find(compiler->arena, script, catalog, SELECT_LIMIT);
	job->parsed->script = script;
}

bool parsed_text_read(struct parsed_text *parsed, const char *text, size_t length, const char *definitions,
		      struct error *error)
{
	struct parse_job job = { .compiler = { .arena = &parsed->arena, .error = error, .text = text },
				 .parsed = parsed,
				 .length = length,
				 .definitions = definitions };

	*parsed = (struct parsed_text){ 0 };
	return compiler_run(&job.compiler, parse_and_list_sources);
}

void parsed_text_free(struct parsed_text *parsed)
{
	arena_free(&parsed->arena);
}
