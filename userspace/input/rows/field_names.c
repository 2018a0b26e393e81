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

bool labels_alike(const char *a, const char *b)
{
	return same(a, b, true);
}

/* The slot that holds the name, or the free one that would. */
static size_t probe(const struct labels *labels, const char *name)
{
	uint32_t hash = 2166136261; /* FNV-1a */

	for (const char *at = name; *at; at++)
		hash = (hash ^ fold(*at, labels->loose)) * 16777619;

	size_t slot = hash % LENGTH(labels->slots);

	while (labels->slots[slot] && !same(labels->names[labels->slots[slot] - 1], name, labels->loose))
		slot = (slot + 1) % LENGTH(labels->slots);
	return slot;
}

size_t labels_find(const struct labels *labels, const char *name)
{
	size_t entry = labels->slots[probe(labels, name)];

	return entry ? entry - 1 : LABEL_NONE;
}

bool labels_add(struct labels *labels, const char *name, const char *file, size_t *place, struct error *error)
{
	size_t slot = probe(labels, name);

	if (!labels->slots[slot]) {
		if (labels->count == (labels->loose ? LABEL_LIMIT : SCHEMA_COLUMN_LIMIT))
			return error_set(error, ERROR_RUNTIME,
					 "%s has more than %d columns; name those that you need with CREATE STREAM",
					 file, SCHEMA_COLUMN_LIMIT);
		if (strlen(name) > LABEL_SIZE_LIMIT)
			return error_set(error, ERROR_RUNTIME, "%s has a column name of more than %d bytes: '%.40s...'",
					 file, LABEL_SIZE_LIMIT, name);
		labels->names[labels->count] = strdup(name);
		if (!labels->names[labels->count])
			return error_no_memory(error);
		labels->slots[slot] = ++labels->count;
	}
	*place = labels->slots[slot] - 1;
	return true;
}

void labels_free(struct labels *labels)
{
	for (size_t i = 0; i < labels->count; i++)
		free(labels->names[i]);
}

static bool is_declared(const struct schema *declared, const char *name)
{
	for (size_t i = 0; i < declared->count; i++)
		if (labels_alike(declared->columns[i].name, name))
			return true;
	return false;
}

size_t labels_choices(const struct schema *declared, size_t column, const char *choices[LABEL_CHOICES])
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
