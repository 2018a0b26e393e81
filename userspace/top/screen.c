#include "userspace/top/screen.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <stdlib.h>
#include <unistd.h>

#include "cql/types/arena.h"
#include "userspace/output/terminal.h"
#include "userspace/top/keys.h"

enum { ESCAPE_DELAY = 50 /* ms to wait for the rest of a key that starts with Esc */ };

static bool refuse_terminal(struct error *error)
{
	const char *kind = getenv("TERM");

	return error_set(error, ERROR_USAGE,
			 "top cannot draw on a terminal of type '%s'; set TERM, as to xterm-256color",
			 kind ? kind : "");
}

bool top_screen_open(struct top_screen *screen, struct error *error)
{
	if (!isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO))
		return error_set(error, ERROR_USAGE,
				 "top needs a terminal, and %s is not one; in a script use a query, such as those of "
				 "'pktql examples'",
				 isatty(STDOUT_FILENO) ? "stdin" : "stdout");
	use_tioctl(true); /* ask the terminal for its size: LINES and COLUMNS may be out of date */
	screen->terminal = newterm(NULL, stdout, stdin);
	if (!screen->terminal)
		return refuse_terminal(error);
	if (!tigetstr("cup")) {
		top_screen_close(screen);
		return refuse_terminal(error);
	}
	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY);
	screen->coloured = terminal_takes_colour(stdout) && has_colors() && start_color() == OK;

	short background = screen->coloured && use_default_colors() == OK ? -1 : COLOR_BLACK;

	for (int colour = STYLE_RED; screen->coloured && colour <= STYLE_CYAN; colour++)
		init_pair((short)colour, (short)colour, background);
	return true;
}

void top_screen_close(struct top_screen *screen)
{
	endwin();
	delscreen(screen->terminal);
}

bool top_screen_canvas(const struct top_screen *screen, struct canvas *canvas)
{
	return canvas_open(canvas, COLS, LINES, screen->coloured);
}

void top_screen_show(const struct canvas *canvas, int cursor)
{
	erase();
	for (int y = 0; y < canvas->height; y++) {
		for (int x = 0; x < canvas->width; x++) {
			const struct canvas_cell *cell = canvas_at(canvas, x, y);
			attr_t attributes = (cell->style & STYLE_BOLD ? A_BOLD : 0) |
					    (cell->style & STYLE_DIM ? A_DIM : 0) |
					    (cell->style & STYLE_REVERSE ? A_REVERSE : 0);
			cchar_t character;

			if (cell->code <= 0)
				continue;
			setcchar(&character, (wchar_t[]){ cell->code, 0 }, attributes,
				 (short)(canvas->coloured ? cell->style & STYLE_COLOUR : 0), NULL);
			mvadd_wch(y, x, &character);
		}
	}
	curs_set(cursor >= 0);
	move(canvas->height - 1, cursor >= 0 ? cursor : 0);
	refresh();
}

bool top_screen_key(int *key)
{
	static const int names[][2] = {
		{ KEY_UP, TOP_KEY_UP },
		{ KEY_DOWN, TOP_KEY_DOWN },
		{ KEY_LEFT, TOP_KEY_LEFT },
		{ KEY_RIGHT, TOP_KEY_RIGHT },
		{ KEY_PPAGE, TOP_KEY_PAGE_UP },
		{ KEY_NPAGE, TOP_KEY_PAGE_DOWN },
		{ KEY_HOME, TOP_KEY_HOME },
		{ KEY_END, TOP_KEY_END },
		{ KEY_BTAB, TOP_KEY_BACK_TAB },
		{ KEY_DC, TOP_KEY_DELETE },
		{ KEY_ENTER, '\n' },
		{ KEY_BACKSPACE, TOP_KEY_BACKSPACE },
	};
	wint_t code;

	for (int kind; (kind = get_wch(&code)) != ERR;) {
		if (kind == OK && code == '\f') {
			clearok(curscr, true);
		} else if (kind == OK) {
			*key = code == '\b' ? TOP_KEY_BACKSPACE : (int)code;
			return true;
		}
		for (size_t i = 0; kind == KEY_CODE_YES && i < LENGTH(names); i++) {
			if (names[i][0] == (int)code) {
				*key = names[i][1];
				return true;
			}
		}
	}
	return false;
}
