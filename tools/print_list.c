#include "tools/print_list.h"

void listed_open(struct listed *listed, const struct output_format *format, const char *const *names,
		 struct error *error)
{
	*listed = (struct listed){ .heading.columns = listed->columns, .error = error };
	for (; *names; names++)
		listed->columns[listed->heading.count++] = (struct heading_column){ *names, .type = TYPE_TEXT };
	listed->sink = output_open(format, stdout, &listed->heading, error);
	listed->good = listed->sink && listed->sink->begin(listed->sink, &(struct tick){ 0 }, error);
}

void listed_row(struct listed *listed, const char *const *cells)
{
	struct value row[LISTED_WIDTH_LIMIT];

	for (size_t i = 0; i < listed->heading.count; i++)
		row[i] = value_string(cells[i]);
	listed->good = listed->good && listed->sink->row(listed->sink, row, GRADE(QUALITY_EXACT), listed->error);
}

bool listed_close(struct listed *listed)
{
	listed->good = listed->good && listed->sink->end(listed->sink, listed->error);
	return listed->sink && output_close(listed->sink, true, listed->error) && listed->good;
}
