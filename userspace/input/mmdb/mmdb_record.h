/* Finds a country, an AS and its owner in a record of a MaxMind DB, wherever its publisher puts them. */
#pragma once

#include <maxminddb.h>

#include "cql/types/value.h"

enum mmdb_column { MMDB_PREFIX, MMDB_COUNTRY, MMDB_ASN, MMDB_ORG, MMDB_COLUMNS };

/* Fills the wanted columns that the record has, in a row of NULLs. A TEXT borrows from the file. Returns what is wrong
 * with the record, or NULL. */
const char *mmdb_record_read(const MMDB_s *file, uint32_t offset, const bool *wanted, struct value *row);
