/* Reads a flow query's rows as parts of flows, finding its columns by name. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"
#include "userspace/export/ipfix/ipfix_flow.h"

enum { IPFIX_COLUMN_COUNT = 16, IPFIX_QUERY_SIZE = 512 };

/* Zeroed, it can be freed. */
struct ipfix_rows {
	bool live;                         /* interfaces are this host's; else they are numbered from 1 as they come */
	size_t places[IPFIX_COLUMN_COUNT]; /* SIZE_MAX where the query has none */
	void *ifaces;                      /* a tree of tsearch(3) */
	uint32_t iface_count;
};

/* The usual query, with windows that suit the shorter timeout. */
void ipfix_rows_query(int64_t timeout, char text[IPFIX_QUERY_SIZE]);
/* Refuses a heading that is no flow query's. Interfaces are looked up anew after it. */
bool ipfix_rows_bind(struct ipfix_rows *rows, const struct heading *heading, struct error *error);
void ipfix_rows_free(struct ipfix_rows *rows);
/* A row of frames that are not IP gives no packets. */
bool ipfix_rows_read(struct ipfix_rows *rows, const struct tick *tick, const struct value *values, enum quality quality,
		     struct ipfix_flow *part, struct error *error);
