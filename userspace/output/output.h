/* Prints answers: a table or a chart for people, CSV and JSON Lines for programs. */
#pragma once

#include <stdio.h>

#include "userspace/output/formats.h"

/* NULL, with an error that lists the formats, for an unknown name. */
const struct output_format *output_format_named(const char *name, struct error *error);
/* Whether provisional answers should be sent: only a table or a chart on a terminal can replace one. */
bool output_redraws(const struct output_format *format, FILE *file);

/* Prints nothing yet. The heading must outlive the sink. Output is buffered, so call output_flush before waiting for
 * input. */
struct sink *output_open(const struct output_format *format, FILE *file, const struct heading *heading,
			 struct error *error);
/* Writes out what is buffered, and tells if that fails. */
bool output_flush(struct sink *sink, struct error *error);
/* Erases any provisional answer. Call it before printing anything else on the same terminal. */
void output_withdraw(struct sink *sink);
/* Flushes and frees. With `answered`, a header is printed even if no row came. A failure that an earlier call returned
 * is not returned again. */
bool output_close(struct sink *sink, bool answered, struct error *error);
