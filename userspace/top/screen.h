/* The terminal under pktql top: the only user of ncurses. */
#pragma once

#include "cql/types/error.h"
#include "userspace/output/canvas.h"

struct top_screen {
	struct screen *terminal;
	bool coloured;
};

bool top_screen_open(struct top_screen *screen, struct error *error);
/* Leaves the terminal as it was found. */
void top_screen_close(struct top_screen *screen);

/* A blank canvas of the terminal's size. False without memory. */
bool top_screen_canvas(const struct top_screen *screen, struct canvas *canvas);
/* `cursor` is its column on the last row, or -1 for none. */
void top_screen_show(const struct canvas *canvas, int cursor);
/* The next key as keys.h has it, or false if none is waiting. A resize also takes effect in this call. */
bool top_screen_key(int *key);
