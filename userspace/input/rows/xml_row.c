#include "userspace/input/rows/xml_row.h"

#include <string.h>

static bool want_names(struct xml_row *row, const struct schema *declared, size_t place, struct error *error)
{
	struct xml_column *column = &row->columns[place];
	const char *choices[FIELD_NAME_CHOICES];

	column->choice_count = field_names_choices(declared, place, choices);
	for (size_t i = 0, choice; i < column->choice_count; i++) {
		if (!field_names_add(&row->wanted, choices[i], declared->name, &choice, error))
			return false;
		column->choices[i] = choice;
	}
	return true;
}

bool xml_row_start(struct xml_row *row, const struct schema *declared, struct error *error)
{
	if (!xml_tree_start(&row->tree, error))
		return false;
	row->wanted.loose = true;
	for (size_t i = 0; declared && i < declared->count; i++) {
		if (declared->columns[i].path)
			row->columns[i].path = xml_path_compile(&row->tree, &declared->columns[i], error);
		if (declared->columns[i].path ? !row->columns[i].path : !want_names(row, declared, i, error))
			return false;
	}
	return true;
}

void xml_row_forget_names(struct xml_row *row)
{
	memset(row->cache, 0, sizeof row->cache);
}

/* Among the wanted names, where it may be FIELD_NAME_NONE; or with no declaration among the columns. */
static bool find_place(struct xml_row *row, struct records *records, const char *name, size_t *place,
		       struct error *error)
{
	size_t slot = (uint32_t)((uintptr_t)name * 2654435761U) >> (32 - XML_NAME_CACHE_BITS);

	if (row->cache[slot].name == name) {
		*place = row->cache[slot].place;
		return true;
	}
	if (records->declared)
		*place = field_names_find(&row->wanted, name);
	else if (records->parent)
		*place = field_names_find(records_field_names(records), name);
	else if (!field_names_add(&records->field_names, name, records->text->bytes.name, place, error))
		return false;
	if (*place == FIELD_NAME_NONE && !records->declared)
		return error_set(error, ERROR_RUNTIME, "only the main reader can add a column");
	row->cache[slot].name = name;
	row->cache[slot].place = *place;
	return true;
}

static bool find_members(struct xml_row *row, struct records *records, const struct xml_nodes *nodes, uint32_t element,
			 struct error *error)
{
	memset(row->members, 0,
	       (records->declared ? row->wanted.count : records_width(records)) * sizeof *row->members);
	xml_for_each_member(member, nodes, element) {
		size_t place;

		if (!find_place(row, records, nodes->list[member].name, &place, error))
			return false;
		if (place != FIELD_NAME_NONE && !row->members[place])
			row->members[place] = member;
	}
	return true;
}

static uint32_t member_of(const struct xml_row *row, const struct xml_column *column)
{
	uint32_t member = 0;

	for (size_t i = 0; i < column->choice_count && !member; i++)
		member = row->members[column->choices[i]];
	return member;
}

bool xml_row_take(struct xml_row *row, struct records *records, struct xml_nodes *nodes, uint32_t element,
		  struct error *error)
{
	if (!find_members(row, records, nodes, element, error))
		return false;
	for (size_t i = 0, width = records_width(records); i < width; i++) {
		if (records->skipped[i])
			continue;

		const struct xml_column *column = &row->columns[i];
		uint32_t member = records->declared ? member_of(row, column) : row->members[i];
		struct input_field field = member ? xml_nodes_value(nodes, member) : field_of(FIELD_TEXT, "", 0);

		if (column->path && !xml_path_follow(column->path, &row->tree, nodes, element, &field, error))
			return false;
		/* An empty one is NULL, as in CSV. */
		row->fields[i] = field_trimmed(field);
		if (!row->fields[i].length)
			row->fields[i].form = FIELD_ABSENT;
	}
	return true;
}

void xml_row_free(struct xml_row *row)
{
	for (size_t i = 0; i < SCHEMA_COLUMN_LIMIT; i++)
		xml_path_free(row->columns[i].path);
	field_names_free(&row->wanted);
	xml_tree_free(&row->tree);
}
