#include "userspace/export/clickhouse/clickhouse.h"

#include <stdlib.h>

#include "cql/types/arena.h"

enum { INSERT_SIZE = 16 << 20 }; /* before compression; about 100,000 flow rows */

static bool run(struct clickhouse_outlet *self, enum clickhouse_statement statement, struct http_reply *reply,
		struct error *error)
{
	FILE *file = clickhouse_server_begin(self->server, error);

	if (!file)
		return false;
	clickhouse_table_write(self->table, statement, file);
	fputc('\n', file);
	if (statement == CLICKHOUSE_INSERT)
		clickhouse_block_write(self->block, file);
	return clickhouse_server_send(self->server, file, reply, error);
}

static bool check_shards(struct clickhouse_outlet *self, const struct clickhouse_shards *shards, bool views,
			 struct error *error)
{
	struct http_reply reply;

	if (!*shards->cluster)
		return true;

	FILE *file = clickhouse_server_begin(self->server, error);

	if (file)
		clickhouse_shards_write(shards, views, file);
	return file && clickhouse_server_send(self->server, file, &reply, error) &&
	       clickhouse_shards_check(shards, views, reply.body, reply.size, error);
}

/* The shards are checked only once for each definition. Otherwise every insert from every host would query them all. */
static bool check_schema(struct clickhouse_outlet *self, struct clickhouse_found *found, struct error *error)
{
	struct http_reply reply;

	return run(self, CLICKHOUSE_DESCRIBE, &reply, error) &&
	       clickhouse_table_check(self->table, reply.body, reply.size, found, error) &&
	       (self->prepared == self->made || (check_shards(self, &found->of_table, false, error) &&
						 check_shards(self, &found->of_view, true, error)));
}

/* Creates the table and view if they are missing. It checks first, so that a user who may only insert can use existing
 * tables. It checks again afterwards, because another host may have created them meanwhile with other columns. */
static bool prepare(struct clickhouse_outlet *self, struct error *error)
{
	struct clickhouse_found found;

	if (!check_schema(self, &found, error))
		return false;
	if (found.table && found.view)
		return true;
	return (found.table || run(self, CLICKHOUSE_CREATE_TABLE, NULL, error)) &&
	       (found.view || run(self, CLICKHOUSE_CREATE_VIEW, NULL, error)) && check_schema(self, &found, error) &&
	       ((found.table && found.view) ||
		error_set(error, ERROR_RUNTIME, "the server took the CREATE statements, but does not list the tables"));
}

/* The schema is checked before each insert, because ClickHouse silently converts values to a column's changed type,
 * even with loss. */
static bool flush(struct outlet *outlet, bool latest, struct error *error)
{
	struct clickhouse_outlet *self = CONTAINER_OF(outlet, struct clickhouse_outlet, outlet);
	bool has_rows = clickhouse_block_size(self->block);

	if (!has_rows && (!latest || self->prepared == self->made))
		return true;
	if (!prepare(self, error))
		return false;
	self->prepared = self->made;
	outlet->full = false;
	return !has_rows || run(self, CLICKHOUSE_INSERT, NULL, error);
}

static bool add(struct outlet *outlet, const struct followed_row *row, struct error *error)
{
	struct clickhouse_outlet *self = CONTAINER_OF(outlet, struct clickhouse_outlet, outlet);
	bool good = clickhouse_block_add(self->block, row, error);

	outlet->full = clickhouse_block_size(self->block) >= INSERT_SIZE;
	return good;
}

static bool define(struct outlet *outlet, const struct heading *heading, int64_t made, bool latest, struct error *error)
{
	struct clickhouse_outlet *self = CONTAINER_OF(outlet, struct clickhouse_outlet, outlet);

	clickhouse_outlet_clear(self);
	self->made = made;
	self->table = clickhouse_table_new(self->name, heading, error);
	if (!self->table)
		return false;
	self->table->earlier = latest ? 0 : made;
	self->block = clickhouse_block_new(self->table, heading, self->host, made, error);
	return self->block;
}

struct clickhouse_outlet clickhouse_outlet_make(struct clickhouse_server *server, const char *name, const char *host)
{
	return (struct clickhouse_outlet){ .outlet = { .define = define, .add = add, .flush = flush, .full = false },
					   .server = server,
					   .name = name,
					   .host = host,
					   .prepared = INT64_MIN };
}

void clickhouse_outlet_clear(struct clickhouse_outlet *outlet)
{
	clickhouse_block_free(outlet->block);
	free(outlet->table);
	outlet->block = NULL;
	outlet->table = NULL;
	outlet->outlet.full = false;
}
