/* The child `pktql` that parses one table's file, with no capabilities and a time limit. It limits its own memory. */
#pragma once

#include <sys/types.h>

#include "userspace/control/table_transfer.h"

enum { TABLE_PARSER_SECONDS = 50 /* for all the tables of one reload; a client waits 60 */ };

struct table_parser {
	struct table_transfer_source source;
	pid_t child;
	int output;
	int64_t deadline;              /* on the boot clock */
	const _Atomic bool *cancelled; /* set by another thread once the table is no longer wanted */
};

/* The deadline and `cancelled` are set. The child dies with the thread that calls this. */
bool table_parser_start(struct table_parser *table_parser, int file, const char *name, const char *path,
			struct error *error);
/* After a start that succeeded. */
void table_parser_end(struct table_parser *table_parser);
