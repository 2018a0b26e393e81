/* CSV as in RFC 4180, with LF line ends. NULL is an empty field, and empty text is "". */
#include <string.h>

#include "cql/types/arena.h"
#include "userspace/output/formats.h"
#include "userspace/output/safe_text.h"

struct csv {
	struct printer printer;
	bool headed;
};

/* Whether a spreadsheet might run the text as a formula. Some trim leading white space first. */
static bool is_formula(const char *bytes, size_t length)
{
	size_t at = 0;

	while (at < length && (bytes[at] == ' ' || bytes[at] == '\n'))
		at++;
	return at < length && bytes[at] && strchr("=+-@\t", bytes[at]);
}

/* Whether the text needs no quotes. Semicolons are quoted, because spreadsheets split at them in locales with a decimal
 * comma. */
static bool is_plain(const char *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		uint8_t byte = bytes[i];

		if (byte < ' ' || byte > '~' || byte == '"' || byte == ',' || byte == ';')
			return false;
	}
	return length && bytes[0] != ' ' && bytes[length - 1] != ' ';
}

static void write_text(FILE *file, const char *bytes, size_t length)
{
	bool formula = is_formula(bytes, length);

	if (!formula && is_plain(bytes, length)) {
		fwrite_unlocked(bytes, 1, length, file);
		return;
	}
	fputs_unlocked(formula ? "\"'" : "\"", file);
	for (size_t at = 0, size; at < length; at += size) {
		size = text_next(bytes + at, length - at).size;
		if (bytes[at] == '"')
			fputs_unlocked("\"\"", file);
		else if (bytes[at] == '\n' || bytes[at] == '\t')
			putc_unlocked(bytes[at], file);
		else
			text_write(file, bytes + at, size);
	}
	putc_unlocked('"', file);
}

static bool ensure_header(struct printer *printer)
{
	struct csv *csv = CONTAINER_OF(printer, struct csv, printer);

	if (csv->headed)
		return true;
	csv->headed = true;
	for (size_t i = 0; i < printer->heading->count; i++) {
		const char *name = printer->heading->columns[i].name;

		if (i)
			putc_unlocked(',', printer->file);
		write_text(printer->file, name, strlen(name));
	}
	putc_unlocked('\n', printer->file);
	return true;
}

static bool print_row(struct printer *printer, const struct value *values, struct grade grade)
{
	FILE *file = printer->file;
	char text[VALUE_TEXT_SIZE];

	(void)grade;
	ensure_header(printer);
	for (size_t i = 0; i < printer->heading->count; i++) {
		if (i)
			putc_unlocked(',', file);
		if (values[i].type == TYPE_TEXT)
			write_text(file, values[i].text.bytes, values[i].text.length);
		else
			fwrite_unlocked(text, 1, value_format(&values[i], text), file);
	}
	putc_unlocked('\n', file);
	return true;
}

const struct output_format csv_format = {
	.name = "csv",
	.state_size = sizeof(struct csv),
	.flat = true,
	.row = print_row,
	.ensure_header = ensure_header,
};
