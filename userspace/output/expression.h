/* Writes a resolved expression back as CQL. */
#pragma once

#include <stdio.h>

#include "cql/plan/scan/pushdown.h"

void expression_write(FILE *file, const struct expr *expr);
/* Writes a fold as the aggregate call that gives its value. */
void fold_write(FILE *file, const struct fold *fold);
/* Writes a list of expressions, with `separator` between them. */
void expressions_write(FILE *file, const struct expr *const *exprs, size_t count, const char *separator);
