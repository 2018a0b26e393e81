/* Encodes rows as one block of ClickHouse's Native format, which is columnar and names each column's type. */
#pragma once

#include "userspace/export/clickhouse/clickhouse_table.h"
#include "userspace/store/read/follow.h"

struct clickhouse_block;

/* `table` and `host` must outlive the block. NULL on error. */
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
