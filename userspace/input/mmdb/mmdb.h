/* A MaxMind DB file as a table: a row of prefix, country, asn and org for each network in its search tree. */
#pragma once

#include "userspace/input/byte_reader.h"
#include "userspace/input/rows/row_reader.h"

struct mmdb;

/* Whether the file has the name of one, or ends as one does. Nothing is used up. */
bool mmdb_is(const struct byte_reader *bytes);
/* Checks the whole tree. `bytes` must outlast the reader. */
struct mmdb *mmdb_open(const struct byte_reader *bytes, const struct rows_options *options, struct error *error);
/* Takes NULL too. */
void mmdb_close(struct mmdb *mmdb);

const struct schema *mmdb_schema(const struct mmdb *mmdb);
/* As rows_read, with the same `wanted` each time. A TEXT lasts as long as the reader. */
enum rows_status mmdb_read(struct mmdb *mmdb, const bool *wanted, struct value *values, size_t room, size_t *count,
			   struct error *error);
/* How much of the tree has been read, from 0 to 1. */
double mmdb_progress(const struct mmdb *mmdb);
