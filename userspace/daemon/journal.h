/* The daemon's log: structured entries if stderr is the journal, and else plain lines there. */
#pragma once

#include <syslog.h>

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"

/* `event` is a fixed word for the PKTQL_EVENT field, and `query` a name for PKTQL_QUERY, or NULL. Whatever the message
 * quotes stays text. */
__attribute__((format(printf, 4, 5))) void journal_say(int priority, const char *event, const char *query,
						       const char *format, ...);
/* An alert's event, with a field for each of its columns. */
void journal_alert(const struct heading *heading, const struct value *event, struct grade grade);
