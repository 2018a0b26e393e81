#include "userspace/control/definitions.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "userspace/control/connection.h"

struct text_reply {
	struct sink sink;
	struct reply_handler reply_handler;
	char *text;
};

static bool take_text(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct text_reply *reply = CONTAINER_OF(sink, struct text_reply, sink);

	(void)grade;
	if (reply->text || values->type != TYPE_TEXT)
		return true;
	reply->text = strndup(values->text.bytes, values->text.length);
	return reply->text || error_no_memory(error);
}

static struct sink *expect_text(struct reply_handler *reply_handler, const struct heading *heading, struct error *error)
{
	(void)heading, (void)error;
	return &CONTAINER_OF(reply_handler, struct text_reply, reply_handler)->sink;
}

char *definitions_ask(const char *runtime_dir, const char *name, int64_t timeout, struct error *error)
{
	struct text_reply reply = { .sink = { .begin = sink_skip_begin, .row = take_text, .end = sink_skip_end },
				    .reply_handler.heading = expect_text };

	if (!connection_ask(runtime_dir, &(struct request){ .kind = REQUEST_DEFINITION, .name = name }, timeout,
			    &reply.reply_handler, error)) {
		free(reply.text);
		return NULL;
	}
	if (!reply.text)
		error_set(error, ERROR_RUNTIME, "the daemon sent no definition");
	return reply.text;
}

/* A definition may start with a byte order mark, which is dropped, and may end in a comment, which must not hide the
 * semicolon. */
void catalog_write(FILE *file, const char *definition)
{
	fprintf(file, "%s\n;", definition + (strncmp(definition, "\xef\xbb\xbf", 3) ? 0 : 3));
}
