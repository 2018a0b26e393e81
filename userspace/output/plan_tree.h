/* Writes a circuit as an indented list of its steps, each above those that it reads. */
#pragma once

#include <stdio.h>

#include "cql/plan/plan.h"

void plan_tree_write(FILE *file, const struct plan *plan);
void sample_write(FILE *file, const struct sample *sample);
