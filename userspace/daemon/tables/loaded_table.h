/* One version of a table of the config, as it was read from its file. */
#pragma once

#include <sys/stat.h>

#include "cql/types/prefix_table.h"
#include "cql/types/result_columns.h"

enum { TABLE_ALIAS_LIMIT = 64 };

/* Tells whether a file is still the one that was read, unchanged. Zeroed, it matches no file. */
struct file_identity {
	dev_t device;
	ino_t inode;
	off_t size;
	struct timespec changed;
};

/* The memory for tables that are being read, on whichever thread. */
struct loading_budget {
	_Atomic size_t limit, used;
};

struct loaded_table {
	char *name, *path;
	struct file_identity identity;
	struct error failure; /* if it has a kind, there is no schema */
	struct error remark;  /* the first notice from reading it, if it has a kind */

	struct schema schema;
	struct prefix_table *prefix_table; /* NULL once it has been replaced and nothing reads its rows */
	uint64_t hash;
	struct heading *heading;
	struct schema_column *columns;
	struct value aliases[TABLE_ALIAS_LIMIT];
	struct loaded_table *next;
};

struct table_reading {
	struct loading_budget *room;
	int64_t deadline;
	_Atomic bool cancelled;
};

/* NULL without memory. */
struct loaded_table *loaded_table_new(const char *name, const char *path);
/* Takes NULL too. */
void loaded_table_free(struct loaded_table *table);
/* Whether it was read from a file with that identity. */
bool loaded_table_has_identity(const struct loaded_table *table, const struct file_identity *identity);
/* Waits for a child, and fills in the rows or else the failure. */
bool loaded_table_read(struct loaded_table *table, struct table_reading *reading);

bool schemas_have_same_columns(const struct schema *a, const struct schema *b);
bool loaded_table_equals(const struct loaded_table *a, const struct loaded_table *b);
