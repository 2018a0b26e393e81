/* Rows of text in aligned columns. Columns never get narrower, even when the rows are taken out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct grid_column {
	size_t width;
	bool right;
};

struct grid_cell {
	size_t start, size; /* in the grid's text */
	size_t width;       /* in a terminal */
};

/* Zeroed, it has no columns. Its first row holds their names. */
struct text_grid {
	struct grid_column *columns;
	size_t column_count;
	struct grid_cell *cells;
	size_t cell_count, cell_room;
	size_t next_column;
	char *text, *line;
	size_t text_size, text_room, line_room;
};

/* These return false without memory. Text must be safe to show (safe_text.h), and all columns come before any cell. */
bool text_grid_add_column(struct text_grid *grid, const char *name, size_t least_width, bool right);
/* Fills the rows from left to right. */
bool text_grid_add_cell(struct text_grid *grid, const char *text, size_t size);
/* A row's line, with no blanks at its end. It lasts until the next call; NULL without memory. */
const char *text_grid_line(struct text_grid *grid, size_t row, size_t *size);
/* Takes out all rows but the names. */
void text_grid_clear(struct text_grid *grid);
void text_grid_free(struct text_grid *grid);
