#include "userspace/output/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

bool terminal_can_redraw(FILE *file)
{
	const char *kind = getenv("TERM");

	return isatty(fileno(file)) && !(kind && strcmp(kind, "dumb") == 0);
}

bool terminal_takes_colour(FILE *file)
{
	const char *forbidden = getenv("NO_COLOR");

	return terminal_can_redraw(file) && !(forbidden && *forbidden);
}

struct terminal_size terminal_size(FILE *file)
{
	struct winsize size;

	if (ioctl(fileno(file), TIOCGWINSZ, &size) < 0 || !size.ws_col || !size.ws_row)
		return (struct terminal_size){ .columns = 80, .rows = 24 };
	return (struct terminal_size){ .columns = size.ws_col, .rows = size.ws_row };
}

void terminal_erase_row(FILE *file)
{
	fputs("\r\033[K", file);
}

/* It erases row by row, because tmux treats "erase below" from the top row as clearing the screen, and copies it to the
 * scrollback. */
void terminal_erase(FILE *file, size_t *drawn)
{
	if (*drawn)
		terminal_erase_row(file);
	for (; *drawn; --*drawn)
		fputs("\033[A\033[K", file);
}
