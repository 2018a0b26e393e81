/* A grid of terminal cells to draw on. Drawing is clipped to the grid, and control characters are escaped. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* The colours have their ANSI numbers. A style is one colour, ORed with any of the flags. */
enum {
	STYLE_PLAIN,
	STYLE_RED,
	STYLE_GREEN,
	STYLE_YELLOW,
	STYLE_BLUE,
	STYLE_MAGENTA,
	STYLE_CYAN,
	STYLE_COLOUR = 7,
	STYLE_BOLD = 8,
	STYLE_DIM = 16,
	STYLE_REVERSE = 32,
};

enum { CANVAS_COVERED = -1 }; /* the code in the second cell of a wide character */

struct canvas_cell {
	int32_t code; /* 0 if it is blank */
	uint8_t style;
};

struct canvas {
	int width, height;
	bool coloured; /* colours will be shown, so a drawing may rely on them */
	struct canvas_cell *cells;
};

/* False if out of memory. */
bool canvas_open(struct canvas *canvas, int width, int height, bool coloured);
void canvas_close(struct canvas *canvas);

/* NULL if the position is outside the canvas. */
struct canvas_cell *canvas_at(const struct canvas *canvas, int x, int y);
/* Draws a character that is one cell wide, `count` times. */
void canvas_repeat(struct canvas *canvas, int x, int y, int count, int style, int32_t code);
/* The number of cells that canvas_text needs for the text. */
int canvas_width(const char *text);
/* Text that needs more than `room` cells is cut, and ends with an ellipsis. Returns the x after it. */
int canvas_text(struct canvas *canvas, int x, int y, int room, int style, const char *text);
/* Like canvas_text, with a printf format and all the room up to the right edge. */
__attribute__((format(printf, 5, 6))) int canvas_format(struct canvas *canvas, int x, int y, int style,
							const char *format, ...);
/* Draws a bar over part of `room` cells; `from` and `to` are fractions from 0 to 1. Any bar of non-zero length is
 * visible. */
void canvas_bar(struct canvas *canvas, int x, int y, int room, int style, double from, double to);

/* Writes one row as a line, with escape sequences for its styles if the canvas is coloured. */
void canvas_write_row(const struct canvas *canvas, int y, FILE *file);
