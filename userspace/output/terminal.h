/* What output needs to know of a terminal. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct terminal_size {
	size_t columns, rows;
};

/* Whether `file` is a terminal on which what was printed can be erased. */
bool terminal_can_redraw(FILE *file);
/* Whether it is such a terminal, and NO_COLOR does not forbid colour. */
bool terminal_takes_colour(FILE *file);
/* 80 by 24 if it is no terminal, or does not say. */
struct terminal_size terminal_size(FILE *file);
/* Erases the row that the cursor is on, and moves the cursor to its start. */
void terminal_erase_row(FILE *file);
/* Erases the `drawn` rows above the cursor, if there are any, leaves the cursor at their start, and zeroes `drawn`. */
void terminal_erase(FILE *file, size_t *drawn);
