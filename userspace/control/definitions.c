#include "userspace/control/definitions.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "userspace/control/connection.h"

struct asker {
	struct sink sink;
	struct reply_handler reply_handler;
	char *text;
};

static bool take_text(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct asker *asker = (struct asker *)sink;

	(void)grade;
	if (asker->text || values->type != TYPE_TEXT)
		return true;
	asker->text = strndup(values->text.bytes, values->text.length);
	return asker->text || error_no_memory(error);
}

static struct sink *expect_text(struct reply_handler *reply_handler, const struct heading *heading, struct error *error)
{
	(void)heading, (void)error;
	return &CONTAINER_OF(reply_handler, struct asker, reply_handler)->sink;
}

char *definitions_ask(const char *runtime_dir, const char *name, int64_t patience, struct error *error)
{
	struct asker asker = { { sink_skip_begin, take_text, sink_skip_end }, .reply_handler.heading = expect_text };

	if (!connection_ask(runtime_dir, &(struct request){ REQUEST_DEFINITION, .name = name }, patience,
			    &asker.reply_handler, error)) {
		free(asker.text);
		return NULL;
	}
	if (!asker.text)
		error_set(error, ERROR_RUNTIME, "the daemon sent no definition");
	return asker.text;
}

/* It may start with a byte order mark, and end in a comment. */
void catalog_write(FILE *file, const char *definition)
{
	fprintf(file, "%s\n;", definition + (strncmp(definition, "\xef\xbb\xbf", 3) ? 0 : 3));
}
