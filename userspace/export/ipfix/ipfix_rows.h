/* Reads a flow query's rows as parts of flows, finding its columns by name. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "userspace/export/ipfix/ipfix_flow.h"

enum { IPFIX_COLUMN_COUNT = 16, IPFIX_QUERY_SIZE = 512 };

/* Zeroed, it can be freed. */
struct ipfix_rows {
	bool live; /* look up this host's interface indexes; otherwise number interfaces from 1 as they appear */
	size_t places[IPFIX_COLUMN_COUNT]; /* each column's index in the query, or SIZE_MAX if it is absent */
	void *ifaces;                      /* a tree of tsearch(3) */
	uint32_t iface_count;
};

/* Writes the default flow query. `timeout` is the shorter of the two flow timeouts, and sets its window. */
void ipfix_rows_query(int64_t timeout, char text[IPFIX_QUERY_SIZE]);
/* Finds the columns in a heading, or fails if it is not a flow query's. Also forgets the interfaces' numbers. */
bool ipfix_rows_bind(struct ipfix_rows *rows, const struct heading *heading, struct error *error);
void ipfix_rows_free(struct ipfix_rows *rows);
/* For a row of non-IP frames, `part->packets` is 0. */
bool ipfix_rows_read(struct ipfix_rows *rows, const struct tick *tick, const struct value *values, enum quality quality,
		     struct ipfix_flow *part, struct error *error);
