/* Writes a resolved expression back as CQL. */
#pragma once

#include <stdio.h>

#include "cql/plan/scan/logical.h"

void expression_write(FILE *file, const struct expr *expr);
/* As the aggregate that would give its value. */
void fold_write(FILE *file, const struct fold *fold);
/* With `separator` between them. */
void expressions_write(FILE *file, const struct expr *const *exprs, size_t count, const char *separator);
