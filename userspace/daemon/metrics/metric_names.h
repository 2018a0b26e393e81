/* Makes Prometheus's metric and label names from those of queries and columns: valid, unique, and clean for promtool.
 */
#pragma once

#include "cql/exec/state/hash_table.h"

enum { METRIC_NAME_SIZE = 320 };

/* `taken` is a hash table of the names so far; each of these adds to it. */
bool metric_names_reserve(struct hash_table *taken, const char *name, struct error *error);
bool metric_names_family(struct hash_table *taken, const char *query, const char *column, bool counter,
			 char name[METRIC_NAME_SIZE], struct error *error);
bool metric_names_label(struct hash_table *taken, const char *column, char name[METRIC_NAME_SIZE], struct error *error);
