/* Writes a resolved expression back as CQL. */
#pragma once

#include <stdio.h>

#include "cql/plan/expr.h"

void expression_write(FILE *file, const struct expr *expr);
/* With `separator` between them. */
void expressions_write(FILE *file, const struct expr *const *exprs, size_t count, const char *separator);
