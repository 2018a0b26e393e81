/* A registered query's stored answers, as a stream for another query to read. It is opened while names are looked
 * up, before there is a plan, and becomes a data source when the query runs. */
#pragma once

#include "cql/plan/resolve/query.h"

struct history_source;

/* The name must last. */
struct history_source *history_source_open(const char *state_dir, const char *name, struct error *error);
/* Takes NULL too. */
void history_source_close(struct history_source *history_source);
const struct schema *history_source_schema(const struct history_source *history_source);
