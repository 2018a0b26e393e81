/* The ClickHouse exporter's main loop: follows several stored queries in turn, and inserts the rows of each. */
#pragma once

#include "userspace/export/clickhouse/clickhouse_server.h"

struct clickhouse_request {
	struct clickhouse_address address;
	const char *state_dir;
	const char *const *names; /* in lower case */
	size_t name_count;
	const char *host;     /* for the column pktql_host */
	const char *position; /* a folder for the position files, or NULL for the default */
	int64_t from;         /* the time to start at, for a name that has no saved position */
	int64_t every;
	bool once;   /* send what is stored and exit, with no retries */
	bool strict; /* fail if a window is lost */
	struct notices *notices;
};

/* Runs until `address.cancel` comes. ERROR_INCOMPLETE if something was still unsent then. */
bool clickhouse_routes_run(const struct clickhouse_request *request, struct error *error);
