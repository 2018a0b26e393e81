#include "userspace/engine/stored_columns.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Whether each value of one type is also one of the other. A column that only ever held NULL has the type NULL. */
static bool widens(enum type from, enum type to)
{
	return from == to || from == TYPE_NULL || (from == TYPE_INT && to == TYPE_FLOAT) ||
	       (from == TYPE_IP && to == TYPE_PREFIX);
}

/* The place in `others` of the column that is called as `columns[place]` is. A name can repeat, and then the second
 * matches the second. */
static size_t find_match(const struct heading_column *columns, size_t place, const struct heading_column *others,
			 size_t other_count)
{
	const char *name = columns[place].name;
	size_t earlier = 0;

	for (size_t i = 0; i < place; i++)
		earlier += !strcasecmp(columns[i].name, name);
	for (size_t i = 0; i < other_count; i++)
		if (!strcasecmp(others[i].name, name) && !earlier--)
			return i;
	return COLUMN_ABSENT;
}

static bool append(struct stored_columns *all, struct heading_column column, struct error *error)
{
	struct heading_column *columns = reallocarray(all->columns, all->count + 1, sizeof *columns);

	if (!columns)
		return error_no_memory(error);
	all->columns = columns;
	column.name = strdup(column.name);
	if (!column.name)
		return error_no_memory(error);
	columns[all->count++] = column;
	return true;
}

bool stored_columns_add(struct stored_columns *all, const struct heading *heading, struct error *error)
{
	for (size_t i = 0; i < heading->count; i++) {
		size_t match = find_match(heading->columns, i, all->columns, all->count);

		if (match == COLUMN_ABSENT) {
			if (!append(all, heading->columns[i], error))
				return false;
		} else if (widens(all->columns[match].type, heading->columns[i].type)) {
			all->columns[match].type = heading->columns[i].type;
		}
	}
	return true;
}

void stored_columns_free(struct stored_columns *all)
{
	for (size_t i = 0; i < all->count; i++)
		free((char *)all->columns[i].name);
	free(all->columns);
}

static bool map_clause(struct column_map *map, const struct stored_columns *all, const struct heading *heading,
		       const struct search_clause *clause)
{
	for (size_t i = 0; i < clause->count; i++) {
		size_t column = clause->tests[i].column, place = map->places[column];

		if (place == COLUMN_ABSENT || heading->columns[place].type != all->columns[column].type)
			return true;
	}

	struct search_test *tests = calloc(clause->count + 1, sizeof *tests);

	if (!tests)
		return false;
	for (size_t i = 0; i < clause->count; i++) {
		tests[i] = clause->tests[i];
		tests[i].column = map->places[tests[i].column];
	}
	map->search.clauses[map->search.count++] = (struct search_clause){ .tests = tests, .count = clause->count };
	return true;
}

bool column_map_make(struct column_map *map, const struct stored_columns *all, const struct heading *heading,
		     const bool *wanted, const struct search *search, const struct row_merge *merge,
		     struct error *error)
{
	column_map_free(map);
	map->places = calloc(all->count + 1, sizeof *map->places);
	map->wanted = calloc(heading->count + 1, sizeof *map->wanted);
	map->search.clauses = calloc(search->count + 1, sizeof *map->search.clauses);
	map->search.count = 0;
	map->merge = *merge;
	map->merge.kinds = calloc(heading->count + 1, sizeof *map->merge.kinds);
	if (!map->places || !map->wanted || !map->merge.kinds || !map->search.clauses)
		return error_no_memory(error);
	for (size_t i = 0; i < all->count; i++) {
		size_t place = find_match(all->columns, i, heading->columns, heading->count);

		if (place != COLUMN_ABSENT && !widens(heading->columns[place].type, all->columns[i].type))
			place = COLUMN_ABSENT;
		map->places[i] = place;
		if (place == COLUMN_ABSENT)
			continue;
		map->wanted[place] = wanted[i];
		map->merge.kinds[place] = merge->kinds ? merge->kinds[i] : MERGE_KEY;
	}
	for (size_t i = 0; i < search->count; i++)
		if (!map_clause(map, all, heading, &search->clauses[i]))
			return error_no_memory(error);
	return true;
}

void column_map_row(const struct column_map *map, const struct stored_columns *all, const struct value *stored,
		    struct value *row)
{
	for (size_t i = 0; i < all->count; i++) {
		row[i] = map->places[i] == COLUMN_ABSENT ? (struct value){ 0 } : stored[map->places[i]];
		if (row[i].type == TYPE_INT && all->columns[i].type == TYPE_FLOAT)
			row[i] = value_real((double)row[i].integer);
		else if (row[i].type == TYPE_IP && all->columns[i].type == TYPE_PREFIX)
			row[i].type = TYPE_PREFIX; /* of that one address */
	}
}

bool column_map_read(const struct column_map *map, const struct heading *heading, struct slab_rows rows, size_t column,
		     const struct vector *to)
{
	size_t place = map->places[column];
	struct vector stored = *to;

	if (place == COLUMN_ABSENT || !map->wanted[place] || heading->columns[place].type == TYPE_NULL) {
		vector_fill(to, &(struct value){ 0 }, rows.count);
		return true;
	}
	stored.type = heading->columns[place].type;
	if (!slab_rows_read(rows, place, &stored))
		return false;
	for (size_t row = 0; stored.type != to->type && row < rows.count; row++)
		if (to->type == TYPE_FLOAT)
			to->reals[row] = (double)to->integers[row];
		else if (!to->nulls[row])
			to->values[row].type = TYPE_PREFIX;
	return true;
}

void column_map_free(struct column_map *map)
{
	for (size_t i = 0; i < map->search.count; i++)
		free(map->search.clauses[i].tests);
	free(map->search.clauses);
	free(map->merge.kinds);
	free(map->places);
	free(map->wanted);
}
