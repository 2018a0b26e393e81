/* pktqld.conf, and the queries.d beside it. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"
#include "cql/types/sample_spec.h"
#include "userspace/store/retention.h"

#define DEFAULT_CONFIG "/etc/pktql/pktqld.conf"

enum { CONFIG_TABLE_LIMIT = 64, CONFIG_LINE_LIMIT = 200 };

struct config_table {
	char name[QUERY_NAME_LIMIT + 1];
	char file[CONFIG_LINE_LIMIT]; /* as it was written */
};

struct config {
	size_t max_memory;     /* 512M */
	size_t max_history;    /* 1G */
	char metrics[128];     /* ADDR:PORT, or "" */
	size_t max_series;     /* for each query; 1000 */
	int64_t series_expiry; /* ns; 10m */
	int64_t shed_above;    /* SHED_AS_NEEDED */
	struct retention retention;
	struct config_table tables[CONFIG_TABLE_LIMIT];
	size_t table_count;
};

/* With a NULL path it is DEFAULT_CONFIG, which need not exist. Errors name the file and line. */
bool config_read(const char *path, struct config *config, struct error *error);

/* A file that the config names, from the config's folder unless it is absolute. For free(); NULL without memory. */
char *config_resolve(const char *path, const char *file);

/* queries.d/NAME.cql. */
struct query_file {
	char *path, *name;
	char *text;    /* NULL if it cannot be read, or holds a NUL */
	char *problem; /* then why, naming the file */
};

struct query_files {
	struct query_file *items; /* by name */
	size_t count;
};

/* `path` is as for config_read. The folder need not exist. Names are not checked. */
bool config_read_queries(const char *path, struct query_files *files, struct error *error);
void query_files_free(struct query_files *files);
