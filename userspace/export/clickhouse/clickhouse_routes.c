#include "userspace/export/clickhouse/clickhouse_routes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/types/arena.h"
#include "cql/types/time_parse.h"
#include "userspace/export/clickhouse/clickhouse.h"
#include "userspace/export/position_file.h"
#include "userspace/kernel/clock.h"

/* The export of one query. Each has its own position and backoff, so that one with a wrong table delays no other. */
struct route {
	struct follower follower;
	struct position file;
	const struct cancel *cancel;
	struct clickhouse_outlet outlet;
	uint64_t failures; /* in a row */
	int64_t due;       /* on the boot clock */
};

struct exporter {
	const struct clickhouse_request *request;
	struct clickhouse_server *server;
	struct route *routes;
	size_t count;
};

static bool save_position(struct follower *follower, struct error *error)
{
	struct position *file = &CONTAINER_OF(follower, struct route, follower)->file;

	file->origin = follower->position.made;
	file->time = follower->position.time;
	file->id = follower->position.id;
	file->seen = follower->position.seen;
	file->told = follower->position.reported;
	return position_save(file, error);
}

/* A new position is saved at once, so that after a restart `--from now` does not skip what was stored meanwhile. */
static bool open_position(struct route *route, const char *path, int64_t from, struct error *error)
{
	const struct position *file = &route->file;

	if (!position_open(&route->file, path, error))
		return false;
	if (file->fresh) {
		route->follower.position = follow_position_at(from);
		return save_position(&route->follower, error);
	}
	route->follower.position = (struct follow_position){
		.made = file->origin, .time = file->time, .id = file->id, .seen = file->seen, .reported = file->told
	};
	return true;
}

static bool is_cancelled(const struct follower *follower)
{
	return cancel_has_come(CONTAINER_OF(follower, const struct route, follower)->cancel);
}

static bool open_route(struct exporter *exporter, const char *folder, const char *name, struct error *error)
{
	const struct clickhouse_request *request = exporter->request;
	struct route *route = &exporter->routes[exporter->count++];
	char *path;

	route->follower = (struct follower){ .state_dir = request->state_dir,
					     .name = name,
					     .notices = request->notices,
					     .waits = !request->once,
					     .save = save_position,
					     .is_cancelled = is_cancelled };
	route->cancel = request->address.cancel;
	route->outlet = clickhouse_outlet_make(exporter->server, name, request->host);
	if (asprintf(&path, "%s/%s", folder, name) < 0)
		return error_no_memory(error);

	bool good = open_position(route, path, MAX(request->from, 0), error);

	free(path);
	return good;
}

static bool open_routes(struct exporter *exporter, struct error *error)
{
	const struct clickhouse_request *request = exporter->request;
	const struct clickhouse_address *address = &request->address;

	exporter->routes = calloc(request->name_count, sizeof *exporter->routes);
	if (!exporter->routes)
		return error_no_memory(error);

	char *usual = request->position ? NULL
					: position_usual_path("clickhouse", request->state_dir, address->url,
							      &address->database, address->database != NULL, error);
	bool good = request->position || usual;

	for (size_t i = 0; good && i < request->name_count; i++)
		good = open_route(exporter, usual ? usual : request->position, request->names[i], error);
	free(usual);
	return good;
}

static bool serve(struct route *route, struct error *error)
{
	bool good = follow_round(&route->follower, &route->outlet.outlet, error);

	clickhouse_outlet_clear(&route->outlet);
	return good;
}

/* One round for each route. The last failure is returned, and earlier ones are given as notices. */
static bool send_once(struct exporter *exporter, struct error *error)
{
	bool good = true;

	for (struct route *route = exporter->routes; route < exporter->routes + exporter->count; route++) {
		struct error failure;

		if (serve(route, &failure))
			continue;
		if (cancel_has_come(exporter->request->address.cancel))
			return error_set(error, ERROR_INCOMPLETE, "stopped before all of %s was sent",
					 route->follower.name);
		if (!good)
			notices_say(exporter->request->notices, "%s", error->message);
		good = error_set(error, failure.kind, "%s: %s", route->follower.name, failure.message);
	}
	return good;
}

/* One round for one route. Only a missing privilege is fatal. Any other failure is retried, as the store keeps the
 * rows. */
static bool take_turn(struct exporter *exporter, struct route *route, struct error *error)
{
	int64_t delay = exporter->request->every;
	struct error failure;

	if (serve(route, &failure)) {
		if (route->failures)
			notices_say(exporter->request->notices, "%s: caught up at try %" PRIu64, route->follower.name,
				    route->failures + 1);
		route->failures = 0;
	} else if (failure.kind == ERROR_UNAVAILABLE) {
		*error = failure;
		return false;
	} else if (!cancel_has_come(exporter->request->address.cancel)) {
		delay = backoff_delay(++route->failures);
		notices_say(exporter->request->notices, "%s: %s; trying again in %.1fs", route->follower.name,
			    failure.message, (double)delay / SECOND);
	}
	route->due = clock_boot() + MIN(delay, INT64_MAX / 2);
	return true;
}

static bool follow(struct exporter *exporter, struct error *error)
{
	for (;;) {
		struct route *next = exporter->routes;

		for (struct route *route = exporter->routes; route < exporter->routes + exporter->count; route++)
			next = route->due < next->due ? route : next;
		if (!cancel_sleep(exporter->request->address.cancel, next->due - clock_boot()))
			return true;
		if (!take_turn(exporter, next, error))
			return false;
	}
}

static bool check_all_sent(const struct exporter *exporter, struct error *error)
{
	for (const struct route *route = exporter->routes; route < exporter->routes + exporter->count; route++) {
		if (route->failures)
			return error_set(error, ERROR_INCOMPLETE, "stopped while %s was waiting to be sent",
					 route->follower.name);
		if (route->follower.reported_absent)
			return error_set(error, ERROR_INCOMPLETE, "stopped while %s was not in the store",
					 route->follower.name);
		if (exporter->request->strict && route->follower.incomplete)
			return error_set(error, ERROR_INCOMPLETE, "windows are lost, and --strict was given");
	}
	return true;
}

bool clickhouse_routes_run(const struct clickhouse_request *request, struct error *error)
{
	struct exporter exporter = { .request = request, .server = clickhouse_server_open(&request->address, error) };
	bool good = exporter.server && open_routes(&exporter, error) &&
		    (request->once ? send_once(&exporter, error) : follow(&exporter, error)) &&
		    check_all_sent(&exporter, error);

	for (size_t i = 0; i < exporter.count; i++)
		position_close(&exporter.routes[i].file);
	free(exporter.routes);
	clickhouse_server_close(exporter.server);
	return good;
}
