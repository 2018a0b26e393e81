/* The names that a file gives its fields, in the order met, and found whatever their case. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/schema.h"

enum {
	LABEL_SIZE_LIMIT = 1024, /* bytes */
	LABEL_CHOICES = 4,
	LABEL_LIMIT = LABEL_CHOICES * SCHEMA_COLUMN_LIMIT,
	LABEL_NONE = LABEL_LIMIT,
};

/* Zeroed, it is empty. */
struct labels {
	bool loose; /* a blank, `-`, `.`, `/` and `_` are all alike, so that a declared src_ip finds "Src IP" */
	size_t count;
	char *names[LABEL_LIMIT];
	uint16_t slots[2 * LABEL_LIMIT]; /* a name's place plus 1, by its hash */
};

/* Its place, or LABEL_NONE. */
size_t labels_find(const struct labels *labels, const char *name);
/* The same, but a new name is added. Fails beyond the limits, for which it names `file`. */
bool labels_add(struct labels *labels, const char *name, const char *file, size_t *place, struct error *error);
void labels_free(struct labels *labels);

/* The names under which a declared column is looked for, best first: its PATH, its own, and for a stream's time the
 * other names of that. Returns their number. */
size_t labels_choices(const struct schema *declared, size_t column, const char *choices[LABEL_CHOICES]);
/* Whether two names are loosely the same. */
bool labels_alike(const char *a, const char *b);
