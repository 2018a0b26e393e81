#include "userspace/daemon/tables/table_loader.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "userspace/daemon/journal.h"
#include "userspace/daemon/tables/table_parser.h"
#include "userspace/kernel/clock.h"

/* Until `ended` is set, the new tables are the thread's. Of those in force it reads only what never changes. */
struct loading {
	struct table_versions *table_versions;
	struct config config;
	struct table_set fresh;
	struct loaded_table *before[CONFIG_TABLE_LIMIT]; /* in force under the same name, or NULL */
	bool same[CONFIG_TABLE_LIMIT];
	struct table_reading reading;
	_Atomic bool ended;

	bool threaded;
	pthread_t thread;
	int bell;
	sd_event_source *source;
};

static void read_table(struct loading *loading, size_t place)
{
	struct loaded_table *table = loading->fresh.tables[place], *before = loading->before[place];

	if (before && before->prefix_table && loaded_table_has_identity(table, &before->identity)) {
		table->identity = before->identity;
		loading->same[place] = true;
	} else if (loaded_table_read(table, &loading->reading) && before && loaded_table_equals(table, before)) {
		loading->same[place] = true;
		loading->table_versions->loading_budget.used -= prefix_table_memory(table->prefix_table);
		prefix_table_free(table->prefix_table);
		table->prefix_table = NULL;
	}
}

static void *read_tables(void *argument)
{
	struct loading *loading = argument;

	for (size_t i = 0; i < loading->fresh.count && !loading->reading.cancelled; i++)
		read_table(loading, i);
	if (loading->fresh.count)
		malloc_trim(0); /* returns the buffers that growing and sorting have freed */
	loading->ended = true;
	if (loading->bell >= 0)
		eventfd_write(loading->bell, 1);
	return NULL;
}

static bool list_tables(struct loading *loading, const char *config_path, struct error *error)
{
	for (size_t i = 0; i < loading->config.table_count; i++) {
		const struct config_table *entry = &loading->config.tables[i];
		char *path = config_resolve(config_path, entry->file);

		loading->before[i] = table_versions_find(loading->table_versions, entry->name);
		loading->fresh.tables[i] = path ? loaded_table_new(entry->name, path) : NULL;
		free(path);
		if (!loading->fresh.tables[i])
			return error_no_memory(error);
		loading->fresh.count++;
	}
	return true;
}

static bool start_thread(struct loading *loading, sd_event *event, sd_event_io_handler_t on_end, void *userdata,
			 struct error *error)
{
	loading->bell = eventfd(0, EFD_CLOEXEC);

	int code = loading->bell < 0
			   ? errno
			   : -sd_event_add_io(event, &loading->source, loading->bell, EPOLLIN, on_end, userdata);

	if (code <= 0) {
		sd_event_source_set_enabled(loading->source, SD_EVENT_ONESHOT);
		code = pthread_create(&loading->thread, NULL, read_tables, loading);
	}
	loading->threaded = !code;
	return !code || error_system(error, code, "cannot start a thread to read the tables");
}

struct loading *loading_start(struct table_versions *table_versions, const char *config_path,
			      const struct config *config, sd_event *event, sd_event_io_handler_t on_end,
			      void *userdata, struct error *error)
{
	struct loading *loading = calloc(1, sizeof *loading);

	if (!loading) {
		error_no_memory(error);
		return NULL;
	}
	loading->table_versions = table_versions;
	loading->config = *config;
	loading->reading.room = &table_versions->loading_budget;
	loading->reading.deadline = clock_boot() + TABLE_PARSER_SECONDS * SECOND;
	loading->bell = -1;

	bool at_once = !event || !config->table_count;

	if (!list_tables(loading, config_path, error) ||
	    (!at_once && !start_thread(loading, event, on_end, userdata, error))) {
		loading_free(loading);
		return NULL;
	}
	if (at_once)
		read_tables(loading);
	return loading;
}

void loading_free(struct loading *loading)
{
	if (!loading)
		return;
	loading->reading.cancelled = true;
	if (loading->threaded)
		pthread_join(loading->thread, NULL);
	sd_event_source_disable_unref(loading->source);
	if (loading->bell >= 0)
		close(loading->bell);
	for (size_t i = 0; i < loading->fresh.count; i++)
		loaded_table_free(loading->fresh.tables[i]);
	loading->table_versions->loading_budget.used = 0;
	free(loading);
}

bool loading_has_ended(const struct loading *loading)
{
	return loading->ended;
}

const struct config *loading_config(const struct loading *loading)
{
	return &loading->config;
}

void loading_hand_over(struct loading *loading)
{
	struct table_versions *table_versions = loading->table_versions;

	table_versions->current = loading->fresh;
	for (size_t i = 0; i < loading->fresh.count; i++) {
		struct loaded_table *table = loading->fresh.tables[i], *before = loading->before[i];

		if (loading->same[i]) {
			char *path = before->path;

			before->path = table->path;
			before->identity = table->identity;
			table->path = path;
			table_versions->current.tables[i] = before;
			continue;
		}
		if (table->remark.kind && !table->failure.kind)
			journal_say(LOG_NOTICE, "notice", NULL, "table %s: %s", table->name, table->remark.message);
		table->next = table_versions->versions;
		table_versions->versions = table;
		loading->fresh.tables[i] = NULL;
	}
	table_versions->loading_budget.used = 0;
}
