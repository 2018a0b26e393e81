/* Adds packets' values to a cell of their rows, which are as in native.h. */
#pragma once

#include "cql/plan/scan/scan_spec.h"

/* Each value has its own row. */
void fold_cell(const struct cell *cell, uint64_t *const *rows, const int64_t *values, size_t count);
/* They all have the same, so they are combined in a register. */
void fold_into_row(const struct cell *cell, uint64_t *row, const int64_t *values, size_t count);
