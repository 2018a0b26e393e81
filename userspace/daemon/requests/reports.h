/* The answers to the requests that change nothing. Each finishes the client. */
#pragma once

#include <stdio.h>

#include "userspace/daemon/daemon.h"

void report_status(struct daemon *daemon, struct client *client);
void report_queries(struct daemon *daemon, struct client *client);
void report_definition(struct daemon *daemon, struct client *client, const char *name);
void report_columns(struct daemon *daemon, struct client *client, const char *name);
/* Which tables a query would share if it were added. */
void report_sharing(struct daemon *daemon, struct client *client, const char *text);

/* maps_report.c: every table's layout and fill; and what one query's hold in the live half. */
void report_tables(struct daemon *daemon, struct client *client, bool per_cpu);
void report_contents(struct daemon *daemon, struct client *client, const struct standing *query, bool per_cpu);
/* The names of a table group's queries, with commas between. */
void report_sharers(FILE *file, const struct registry *registry, uint32_t table_group);
