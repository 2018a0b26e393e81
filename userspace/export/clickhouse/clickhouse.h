/* The outlet that puts one name's rows into ClickHouse, making its table and view if they are missing. */
#pragma once

#include "userspace/export/clickhouse/clickhouse_block.h"
#include "userspace/export/clickhouse/clickhouse_server.h"

struct clickhouse_outlet {
	struct outlet outlet;
	struct clickhouse_server *server;
	const char *name, *host;
	int64_t made, prepared; /* the definition under way, and the last that was found to have its table */
	struct clickhouse_table *table;
	struct clickhouse_block *block;
};

/* All three must last. */
struct clickhouse_outlet clickhouse_outlet_make(struct clickhouse_server *server, const char *name, const char *host);
/* Frees the rows that it holds. It can still be used for another round. Zeroed, it can be cleared. */
void clickhouse_outlet_clear(struct clickhouse_outlet *outlet);
