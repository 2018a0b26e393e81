/* Sends gzipped statements to ClickHouse's HTTP interface. No error quotes the URL or the password. */
#pragma once

#include <stdio.h>

#include "userspace/export/http.h"

struct clickhouse_address {
	const char *url;
	const char *database, *credentials_file, *ca_file; /* or NULL */
	int64_t timeout;
	const struct cancel *cancel;
};

struct clickhouse_server;

/* It does not connect yet. NULL on error. */
struct clickhouse_server *clickhouse_server_open(const struct clickhouse_address *address, struct error *error);
/* Takes NULL too. */
void clickhouse_server_close(struct clickhouse_server *server);

/* Returns a stream for a statement and its data, which must then be passed to clickhouse_server_send. NULL on error. */
FILE *clickhouse_server_begin(struct clickhouse_server *server, struct error *error);
/* Closes the stream and sends it. Pass NULL as `reply` for a statement that returns nothing. A statement that fails may
 * still have run. */
bool clickhouse_server_send(struct clickhouse_server *server, FILE *file, struct http_reply *reply,
			    struct error *error);
