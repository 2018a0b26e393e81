#include "userspace/input/rows/field_names.h"

#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"

static unsigned char fold(char letter, bool loose)
{
	if (loose && (letter == ' ' || letter == '-' || letter == '.' || letter == '/'))
		return '_';
	return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool same(const char *a, const char *b, bool loose)
{
	for (; *a && fold(*a, loose) == fold(*b, loose); a++)
		b++;
	return !*a && !*b;
}

bool field_names_alike(const char *a, const char *b)
{
	return same(a, b, true);
}

/* The slot that holds the name, or the free one that would. */
static size_t probe(const struct field_names *field_names, const char *name)
{
	uint32_t hash = 2166136261; /* FNV-1a */

	for (const char *at = name; *at; at++)
		hash = (hash ^ fold(*at, field_names->loose)) * 16777619;

	size_t slot = hash % LENGTH(field_names->slots);

	while (field_names->slots[slot] &&
	       !same(field_names->names[field_names->slots[slot] - 1], name, field_names->loose))
		slot = (slot + 1) % LENGTH(field_names->slots);
	return slot;
}

size_t field_names_find(const struct field_names *field_names, const char *name)
{
	size_t entry = field_names->slots[probe(field_names, name)];

	return entry ? entry - 1 : FIELD_NAME_NONE;
}

bool field_names_add(struct field_names *field_names, const char *name, const char *file, size_t *place,
		     struct error *error)
{
	size_t slot = probe(field_names, name);

	if (!field_names->slots[slot]) {
		if (field_names->count == (field_names->loose ? FIELD_NAME_LIMIT : SCHEMA_COLUMN_LIMIT))
			return error_set(error, ERROR_RUNTIME,
					 "%s has more than %d columns; name those that you need with CREATE STREAM",
					 file, SCHEMA_COLUMN_LIMIT);
		if (strlen(name) > FIELD_NAME_SIZE_LIMIT)
			return error_set(error, ERROR_RUNTIME, "%s has a column name of more than %d bytes: '%.40s...'",
					 file, FIELD_NAME_SIZE_LIMIT, name);
		field_names->names[field_names->count] = strdup(name);
		if (!field_names->names[field_names->count])
			return error_no_memory(error);
		field_names->slots[slot] = ++field_names->count;
	}
	*place = field_names->slots[slot] - 1;
	return true;
}

void field_names_free(struct field_names *field_names)
{
	for (size_t i = 0; i < field_names->count; i++)
		free(field_names->names[i]);
}

static bool is_declared(const struct schema *declared, const char *name)
{
	for (size_t i = 0; i < declared->count; i++)
		if (field_names_alike(declared->columns[i].name, name))
			return true;
	return false;
}

size_t field_names_choices(const struct schema *declared, size_t column, const char *choices[FIELD_NAME_CHOICES])
{
	static const char *const times[] = { "ts", "time", "timestamp" };
	size_t count = 0;

	if (declared->columns[column].path)
		choices[count++] = declared->columns[column].path;
	choices[count++] = declared->columns[column].name;
	if (declared->columns[column].type == TYPE_TIME && column == schema_time(declared))
		for (size_t i = 0; i < LENGTH(times); i++)
			if (!is_declared(declared, times[i]))
				choices[count++] = times[i];
	return count;
}
