#include "userspace/daemon/alerts/firing_rebuild.h"

#include <strings.h>

#include "userspace/daemon/alerts/monitor_alert.h"
#include "userspace/engine/alert_events.h"
#include "userspace/engine/alert_events_unstored.h"
#include "userspace/kernel/clock.h"

/* Nothing is drained meanwhile. */
#define TIMEOUT (5 * SECOND)

enum { LEAST_BATCH = 4096 }; /* of events, as applying some costs a pass over the list */

struct lost_list {
	int64_t query;
	const struct heading *heading;
	struct firing *firing;
	struct standing *alert; /* NULL for MONITOR_ALERT */
	struct recorder read;   /* the events that have yet to be applied, a tick each */
};

struct rebuild {
	struct event_visitor visitor;
	int64_t deadline;
	struct lost_list lists[QUERY_LIMIT + 1];
	const char *names[QUERY_LIMIT + 1];
	size_t count;
};

static bool apply_read(struct lost_list *list, struct error *error)
{
	bool good = firing_apply(list->firing, list->heading, list->read.bytes.bytes, list->read.pending.size, error);

	recorder_free(&list->read);
	return good;
}

static bool has_same_columns(const struct heading *a, const struct heading *b)
{
	bool same = a->count == b->count;

	for (size_t i = 0; same && i < a->count; i++)
		same = a->columns[i].type == b->columns[i].type && !strcmp(a->columns[i].name, b->columns[i].name);
	return same;
}

/* Earlier definitions of the name count too, as a group that is firing is handed from one to the next. */
static bool take_event(struct event_visitor *visitor, const struct event *event, struct error *error)
{
	struct rebuild *rebuild = CONTAINER_OF(visitor, struct rebuild, visitor);

	if (clock_boot() > rebuild->deadline)
		return error_set(error, ERROR_RUNTIME, "there are too many events");
	for (size_t i = 0; i < rebuild->count; i++) {
		struct lost_list *list = &rebuild->lists[i];
		struct sink *read = &list->read.sink;

		if (!strcasecmp(rebuild->names[i], event->values[EVENT_ALERT].text.bytes) &&
		    has_same_columns(list->heading, event->heading))
			return read->begin(read, &(struct tick){ 0 }, error) &&
			       read->row(read, event->values, event->grade, error) && read->end(read, error) &&
			       (list->read.pending.rows < LEAST_BATCH + list->firing->count || apply_read(list, error));
	}
	return true;
}

static void add_list(struct rebuild *rebuild, const char *name, struct lost_list list, struct budget *budget)
{
	recorder_start(&list.read, list.heading->count, budget);
	rebuild->names[rebuild->count] = name;
	rebuild->lists[rebuild->count++] = list;
}

static bool read_all_events(struct rebuild *rebuild, const char *state_dir)
{
	struct event_choice choice = { .names = rebuild->names, .name_count = rebuild->count };
	struct event_reader reader = { .state_dir = state_dir, .choice = &choice };
	struct error unread;
	int64_t last;

	return events_last(state_dir, &last, &unread) && last >= 0 &&
	       events_read(&reader, last, &rebuild->visitor, &unread) && !reader.lost;
}

bool firing_rebuild(struct daemon *daemon, struct error *error)
{
	struct standing_context *context = &daemon->registry.context;
	struct rebuild rebuild = { .visitor.visit = take_event, .deadline = clock_boot() + TIMEOUT };

	if (context->monitor_alert && !context->blind_alerts.known)
		add_list(&rebuild, MONITOR_ALERT,
			 (struct lost_list){ .query = context->monitor_alert,
					     .heading = &monitor_alert_heading,
					     .firing = &context->blind_alerts },
			 &context->own_events);
	for (struct standing *query = daemon->registry.queries; query && rebuild.count <= QUERY_LIMIT;
	     query = query->next)
		if (query->is_alert && query->plan && (!query->executor || standing_replays(query)) &&
		    !query->firing.known)
			add_list(&rebuild, query->name,
				 (struct lost_list){ .query = query->stored.id,
						     .heading = &query->plan->heading,
						     .firing = &query->firing,
						     .alert = query },
				 &context->own_events);

	bool whole = !rebuild.count || !daemon->marks.events || read_all_events(&rebuild, daemon->options.state_dir);
	bool good = true;

	for (struct lost_list *list = rebuild.lists; list < rebuild.lists + rebuild.count; list++) {
		struct batch_checkpoint own = batch_checkpoint(context->batch, list->query);

		good = apply_read(list, error) && good && firing_save(list->firing, &own.checkpoint, error);
		if (list->alert)
			list->alert->events_lost = !whole;
	}
	return good;
}
