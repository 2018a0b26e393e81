#include "userspace/output/canvas.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

#include "userspace/output/safe_text.h"

bool canvas_open(struct canvas *canvas, int width, int height, bool coloured)
{
	*canvas = (struct canvas){ .width = width,
				   .height = height,
				   .coloured = coloured,
				   .cells = calloc((size_t)width * height + 1, sizeof *canvas->cells) };
	return canvas->cells;
}

void canvas_close(struct canvas *canvas)
{
	free(canvas->cells);
}

struct canvas_cell *canvas_at(const struct canvas *canvas, int x, int y)
{
	bool inside = x >= 0 && x < canvas->width && y >= 0 && y < canvas->height;

	return inside ? &canvas->cells[y * canvas->width + x] : NULL;
}

void canvas_repeat(struct canvas *canvas, int x, int y, int count, int style, int32_t code)
{
	for (int i = 0; i < count; i++) {
		struct canvas_cell *cell = canvas_at(canvas, x + i, y);

		if (cell)
			*cell = (struct canvas_cell){ .code = code, .style = style };
	}
}

/* Converts the first character to cell codes, advances past it, and returns the number of cells. Unsafe and zero-width
 * characters are escaped. */
static int take_character(const char **text, int32_t codes[static 12])
{
	struct text_character character = text_next(*text, strnlen(*text, 4));
	int width = character.harmless ? wcwidth(character.code) : 0;
	char escape[12];

	codes[0] = character.code;
	codes[1] = CANVAS_COVERED;
	if (width <= 0) {
		width = character.size == 1 ? snprintf(escape, sizeof escape, "\\x%02x", (uint8_t)(*text)[0])
					    : snprintf(escape, sizeof escape, "\\u%04x", character.code);
		for (int i = 0; i < width; i++)
			codes[i] = (uint8_t)escape[i];
	}
	*text += character.size;
	return width;
}

int canvas_width(const char *text)
{
	int32_t codes[12];
	int width = 0;

	while (*text)
		width += take_character(&text, codes);
	return width;
}

int canvas_text(struct canvas *canvas, int x, int y, int room, int style, const char *text)
{
	int end = MIN(x + room, canvas->width);
	bool cut = x + canvas_width(text) > end;

	while (*text) {
		int32_t codes[12] = { 0 };
		int width = take_character(&text, codes);

		if (x + width > end - cut)
			break;
		for (int i = 0; i < width; i++)
			canvas_repeat(canvas, x++, y, 1, style, codes[i]);
	}
	if (cut && x < end)
		canvas_repeat(canvas, x++, y, 1, style, L'…');
	return x;
}

int canvas_format(struct canvas *canvas, int x, int y, int style, const char *format, ...)
{
	char text[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	return canvas_text(canvas, x, y, canvas->width - x, style, text);
}

void canvas_bar(struct canvas *canvas, int x, int y, int room, int style, double from, double to)
{
	if (room <= 0 || !(to > from))
		return;

	int first = MIN((int)lround(from * room), room - 1);
	int eighths = MIN(MAX((int)lround((to - from) * room * 8), 1), (room - first) * 8);

	canvas_repeat(canvas, x + first, y, eighths / 8, style, L'█');
	/* The code points after the full block are each an eighth narrower. */
	if (eighths % 8)
		canvas_repeat(canvas, x + first + eighths / 8, y, 1, style, L'█' + 8 - eighths % 8);
}

static void write_style(FILE *file, int style)
{
	fprintf(file, "\033[0%s%s%s", style & STYLE_BOLD ? ";1" : "", style & STYLE_DIM ? ";2" : "",
		style & STYLE_REVERSE ? ";7" : "");
	if (style & STYLE_COLOUR)
		fprintf(file, ";3%d", style & STYLE_COLOUR);
	fputc('m', file);
}

void canvas_write_row(const struct canvas *canvas, int y, FILE *file)
{
	const struct canvas_cell *cells = &canvas->cells[y * canvas->width];
	int end = canvas->width, style = STYLE_PLAIN;

	while (end && !cells[end - 1].code)
		end--;
	for (int x = 0; x < end; x++) {
		if (canvas->coloured && cells[x].style != style) {
			style = cells[x].style;
			write_style(file, style);
		}
		if (cells[x].code != CANVAS_COVERED)
			fprintf(file, "%lc", (wint_t)(cells[x].code ? cells[x].code : ' '));
	}
	if (style)
		write_style(file, STYLE_PLAIN);
	fputc('\n', file);
}
