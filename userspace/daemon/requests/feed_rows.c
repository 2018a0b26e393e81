/* Rows that `pktql feed` sends to a declared stream. They belong to the tick in which they are taken. */
#include <strings.h>

#include "userspace/daemon/daemon.h"
#include "userspace/kernel/clock.h"

struct reader {
	struct standing *query;
	size_t input;
};

struct feeding {
	struct sink sink;
	int64_t now;
	struct reader readers[QUERY_LIMIT];
	size_t count;
};

const struct standing *feeding_find(const struct daemon *daemon, const char *name, struct error *error)
{
	const struct standing *stream = registry_find(&daemon->registry, name);

	if (stream && stream->plan->definition == DEFINES_STREAM)
		return stream;
	error_set(error, ERROR_USAGE, "no stream is called '%s'; declare it with pktql add 'CREATE STREAM %s (...)'",
		  name, name);
	return NULL;
}

static bool take_row(struct sink *sink, const struct value *row, struct grade grade, struct error *error)
{
	struct feeding *feeding = (struct feeding *)sink;

	(void)grade, (void)error;
	for (const struct reader *reader = feeding->readers; reader < feeding->readers + feeding->count; reader++)
		if (reader->query->executor)
			standing_feed(reader->query, reader->input, feeding->now, row);
	return true;
}

bool feeding_take(struct daemon *daemon, const struct request *request, struct error *error)
{
	const struct standing *stream = feeding_find(daemon, request->name, error);
	struct feeding feeding = { { sink_skip_begin, take_row, sink_skip_end },
				   .now = clock_boot() + monitor_epoch(daemon->monitor) };

	if (!stream)
		return false;
	for (struct standing *query = daemon->registry.queries; query; query = query->next) {
		for (size_t i = 0; query->state == STANDING_RUNNING && query->executor && i < query->plan->input_count;
		     i++) {
			const struct schema *schema = query->plan->inputs[i].schema;

			if (strcasecmp(schema->name, request->name) != 0 || query->leaving ||
			    feeding.count == QUERY_LIMIT)
				continue;
			executor_set_memory(query->executor, registry_grant(&daemon->registry, query));
			feeding.readers[feeding.count++] = (struct reader){ query, i };
		}
	}
	return !request->size || block_play(request->rows, request->size, &stream->plan->heading, &feeding.sink, error);
}
