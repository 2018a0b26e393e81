#include "tools/print_list.h"

void print_list_open(struct print_list *list, const struct output_format *format, const char *const *names,
		     struct error *error)
{
	*list = (struct print_list){ .heading.columns = list->columns, .error = error };
	for (; *names; names++)
		list->columns[list->heading.count++] = (struct heading_column){ .name = *names, .type = TYPE_TEXT };
	list->sink = output_open(format, stdout, &list->heading, error);
	list->good = list->sink && list->sink->begin(list->sink, &(struct tick){ 0 }, error);
}

void print_list_row(struct print_list *list, const char *const *cells)
{
	struct value row[PRINT_LIST_COLUMN_LIMIT];

	for (size_t i = 0; i < list->heading.count; i++)
		row[i] = value_string(cells[i]);
	list->good = list->good && list->sink->row(list->sink, row, GRADE(QUALITY_EXACT), list->error);
}

bool print_list_close(struct print_list *list)
{
	list->good = list->good && list->sink->end(list->sink, list->error);
	return list->sink && output_close(list->sink, true, list->error) && list->good;
}
