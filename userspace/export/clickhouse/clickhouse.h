/* The follower's outlet for ClickHouse: inserts one stored query's rows, creating its table and view if they are
 * missing. */
#pragma once

#include "userspace/export/clickhouse/clickhouse_block.h"
#include "userspace/export/clickhouse/clickhouse_server.h"

struct clickhouse_outlet {
	struct outlet outlet;
	struct clickhouse_server *server;
	const char *name, *host;
	/* Definitions, by when they were made: the current one, and the last whose table has been checked. */
	int64_t made, prepared;
	struct clickhouse_table *table;
	struct clickhouse_block *block;
};

/* All three arguments must outlive the outlet. */
struct clickhouse_outlet clickhouse_outlet_make(struct clickhouse_server *server, const char *name, const char *host);
/* Frees the rows that it holds, leaving it ready for another round. Accepts a zeroed outlet. */
void clickhouse_outlet_clear(struct clickhouse_outlet *outlet);
