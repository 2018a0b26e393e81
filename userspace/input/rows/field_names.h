/* The names that a file gives its fields, in the order met, and found whatever their case. */
#pragma once

#include "cql/types/error.h"
#include "cql/types/schema.h"

enum {
	FIELD_NAME_SIZE_LIMIT = 1024, /* bytes */
	FIELD_NAME_CHOICES = 4,
	FIELD_NAME_LIMIT = FIELD_NAME_CHOICES * SCHEMA_COLUMN_LIMIT,
	FIELD_NAME_NONE = FIELD_NAME_LIMIT,
};

/* Zeroed, it is empty. */
struct field_names {
	bool loose; /* a blank, `-`, `.`, `/` and `_` are all alike, so that a declared src_ip finds "Src IP" */
	size_t count;
	char *names[FIELD_NAME_LIMIT];
	uint16_t slots[2 * FIELD_NAME_LIMIT]; /* a name's place plus 1, by its hash */
};

/* Its place, or FIELD_NAME_NONE. */
size_t field_names_find(const struct field_names *field_names, const char *name);
/* The same, but a new name is added. Fails beyond the limits, for which it names `file`. */
bool field_names_add(struct field_names *field_names, const char *name, const char *file, size_t *place,
		     struct error *error);
void field_names_free(struct field_names *field_names);

/* The names under which a declared column is looked for, best first: its PATH, its own, and for a stream's time the
 * other names of that. Returns their number. */
size_t field_names_choices(const struct schema *declared, size_t column, const char *choices[FIELD_NAME_CHOICES]);
/* Whether two names are loosely the same. */
bool field_names_alike(const char *a, const char *b);
