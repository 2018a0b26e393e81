/* Rows as one block of ClickHouse's Native format, which is by columns and names their types. */
#pragma once

#include "userspace/export/clickhouse/clickhouse_table.h"
#include "userspace/export/follow.h"

struct clickhouse_block;

/* The table and `host` must last. NULL on error. */
struct clickhouse_block *clickhouse_block_new(const struct clickhouse_table *table, const struct heading *heading,
					      const char *host, int64_t definition, struct error *error);
/* Takes NULL too. */
void clickhouse_block_free(struct clickhouse_block *block);

/* After a failure the block can only be freed. */
bool clickhouse_block_add(struct clickhouse_block *block, const struct followed_row *row, struct error *error);
/* In bytes; 0 with no row. */
size_t clickhouse_block_size(const struct clickhouse_block *block);
/* Writes it out, and empties it. */
void clickhouse_block_write(struct clickhouse_block *block, FILE *file);
