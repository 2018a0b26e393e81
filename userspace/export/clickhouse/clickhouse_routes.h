/* Follows several stored queries in turn, and inserts each one's rows into ClickHouse. */
#pragma once

#include "userspace/export/clickhouse/clickhouse_server.h"

struct clickhouse_request {
	struct clickhouse_address address;
	const char *state_dir;
	const char *const *names; /* in lower case */
	size_t name_count;
	const char *host;     /* for the column pktql_host */
	const char *position; /* a folder, or NULL for the usual one */
	int64_t from;         /* for a name that has no saved position */
	int64_t every;
	bool once;   /* send what is stored, and try nothing again */
	bool strict; /* fail if a window is lost */
	struct notices *notices;
};

/* Until the address's ending. ERROR_INCOMPLETE if something was still waiting then. */
bool clickhouse_routes_run(const struct clickhouse_request *request, struct error *error);
