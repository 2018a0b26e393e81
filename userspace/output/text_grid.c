#include "userspace/output/text_grid.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "userspace/output/safe_text.h"

enum { GAP = 2 /* blanks between columns */ };

static bool reserve(char **text, size_t *room, size_t size)
{
	if (size < *room)
		return true;

	char *larger = realloc(*text, 2 * size + 1);

	if (!larger)
		return false;
	*text = larger;
	*room = 2 * size + 1;
	return true;
}

bool text_grid_add_cell(struct text_grid *grid, const char *text, size_t size)
{
	if (grid->cell_count == grid->cell_room) {
		struct grid_cell *cells = reallocarray(grid->cells, 2 * grid->cell_room + 64, sizeof *cells);

		if (!cells)
			return false;
		grid->cells = cells;
		grid->cell_room = 2 * grid->cell_room + 64;
	}
	if (!reserve(&grid->text, &grid->text_room, grid->text_size + size))
		return false;

	struct grid_column *column = &grid->columns[grid->next_column];
	struct grid_cell cell = { .start = grid->text_size, .size = size, .width = text_width(text, size) };

	memcpy(grid->text + cell.start, text, size);
	grid->text_size += size;
	grid->cells[grid->cell_count++] = cell;
	column->width = MAX(column->width, cell.width);
	if (++grid->next_column == grid->column_count)
		grid->next_column = 0;
	return true;
}

bool text_grid_add_column(struct text_grid *grid, const char *name, size_t least_width, bool right)
{
	struct grid_column *columns = reallocarray(grid->columns, grid->column_count + 1, sizeof *columns);

	if (!columns)
		return false;
	grid->columns = columns;
	grid->next_column = grid->column_count++;
	columns[grid->next_column] = (struct grid_column){ .width = least_width, .right = right };
	return text_grid_add_cell(grid, name, strlen(name));
}

const char *text_grid_line(struct text_grid *grid, size_t row, size_t *size)
{
	const struct grid_cell *cells = &grid->cells[row * grid->column_count];
	size_t length = 0;

	for (size_t i = 0; i < grid->column_count; i++)
		length += cells[i].size + grid->columns[i].width - cells[i].width + GAP;
	if (!reserve(&grid->line, &grid->line_room, length))
		return NULL;

	char *at = memset(grid->line, ' ', length);

	for (size_t i = 0; i < grid->column_count; i++) {
		size_t padding = grid->columns[i].width - cells[i].width;

		memcpy(at + (grid->columns[i].right ? padding : 0), grid->text + cells[i].start, cells[i].size);
		at += cells[i].size + padding + GAP;
	}
	while (length && grid->line[length - 1] == ' ')
		length--;
	*size = length;
	return grid->line;
}

void text_grid_clear(struct text_grid *grid)
{
	const struct grid_cell *last_name = &grid->cells[grid->column_count - 1];

	grid->cell_count = grid->column_count;
	grid->text_size = last_name->start + last_name->size;
	grid->next_column = 0;
}

void text_grid_free(struct text_grid *grid)
{
	free(grid->columns);
	free(grid->cells);
	free(grid->text);
	free(grid->line);
}
