#include "userspace/input/rows/csv_layout.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "userspace/input/rows/records.h"

enum { SAMPLE_LINES = 64 };

/* The first lines that hold anything, as one separator splits them. */
struct sample {
	struct sampled {
		size_t start, count, named; /* `named` counts the fields that are not empty */
		uint64_t number;
		bool comment;
		bool spaced; /* it is one field, of a number, date or address and then more words */
		uint64_t data_fields,
			words; /* a bit for each field: that is a number, date or address; that is other text */
	} lines[SAMPLE_LINES];
	size_t count;
	size_t plain, split; /* lines that are no comment, and those of them that have several fields */
	size_t width;        /* the commonest number of fields */
};

static bool is_figures(const struct input_field *field)
{
	bool digit = false;

	for (size_t i = 0; i < field->length; i++) {
		digit |= isdigit((unsigned char)field->bytes[i]) != 0;
		if (!strchr("0123456789+-.,:/ TZ", field->bytes[i]))
			return field_is_network(field) ||
			       value_parse(TYPE_MAC, field->bytes, field->length, &(struct value){ 0 });
	}
	return digit && !isalpha((unsigned char)*field->bytes);
}

static bool is_spaced(const struct input_field *field)
{
	const char *blank = field->form == FIELD_ABSENT ? NULL : memchr(field->bytes, ' ', field->length);
	struct input_field first = field_of(FIELD_TEXT, field->bytes, blank ? blank - field->bytes : 0);

	return blank && is_figures(&first);
}

static const char *end_of_line(const char *at)
{
	while (*at != '\n' && *at != '\r')
		at++;
	return at;
}

/* The separator that a first line such as `sep=;` names, or 0. */
static char hinted_separator(const struct text_reader *text)
{
	const char *at = text->next + (*text->next == '"');

	return text->end - at > 4 && !strncasecmp(at, "sep=", 4) && at[4] != '"' &&
			       (ispunct((unsigned char)at[4]) || at[4] == '\t' || at[4] == ' ')
		       ? at[4]
		       : '\0';
}

static void add_line(struct sample *sample, const struct csv_line *line, struct sampled sampled)
{
	sampled.count = line->count;
	sampled.spaced = line->count == 1 && is_spaced(line->fields);
	for (size_t i = 0; i < MIN(line->count, line->room); i++) {
		if (line->fields[i].form == FIELD_ABSENT)
			continue;
		sampled.named++;
		*(is_figures(&line->fields[i]) ? &sampled.data_fields : &sampled.words) |= UINT64_C(1) << MIN(i, 63);
	}
	sample->lines[sample->count++] = sampled;
	sample->plain += !sampled.comment;
	sample->split += !sampled.comment && sampled.count > 1;
}

static size_t commonest_width(const struct sample *sample)
{
	size_t width = 1, most = 0;

	for (size_t i = 0; i < sample->count; i++) {
		size_t count = sample->lines[i].count, same = 0;

		for (size_t j = 0; j < sample->count; j++)
			same += !sample->lines[j].comment && sample->lines[j].count == count;
		if (count > 1 && same && (same > most || (same == most && count > width))) {
			most = same;
			width = count;
		}
	}
	return 2 * sample->split >= sample->plain || most > 2 ? width : 1;
}

static void take_sample(const struct text_reader *text, struct csv_line *line, char separator, struct sample *sample)
{
	const char *at = text->next;

	*sample = (struct sample){ 0 };
	csv_line_separate(line, separator);
	for (uint64_t number = 1; at < text->end && sample->count < SAMPLE_LINES; number++) {
		enum csv_outcome outcome = csv_line_split(line, at, text->end);
		bool whole = outcome == CSV_SPLIT || outcome == CSV_UNFINISHED;
		const char *stop = whole ? line->stop : end_of_line(at);

		if (stop == text->end && !text->ended)
			break;
		if (whole && line->filled && !(number == 1 && hinted_separator(text)))
			add_line(sample, line,
				 (struct sampled){ .start = at - text->next,
						   .number = number,
						   .comment = *at == '#' && at[1] != separator });
		number += whole ? line->breaks : 0;
		at = stop + (stop != text->end) + (*stop == '\r' && stop + 1 != text->end && stop[1] == '\n');
	}
	sample->width = commonest_width(sample);
}

/* The separator that splits the most lines. A comma comes last, as it is also common within fields. */
static void take_best_sample(const struct text_reader *text, struct csv_line *line, struct sample *best)
{
	char chosen = hinted_separator(text);
	size_t most = 0;

	for (const char *separator = chosen ? "" : "\t;|,"; *separator; separator++) {
		take_sample(text, line, *separator, best);
		if (best->width > 1 && best->split > most) {
			most = best->split;
			chosen = *separator;
		}
	}
	take_sample(text, line, chosen ? chosen : ',', best);
}

static bool is_row(const struct sample *sample, const struct sampled *line)
{
	return !line->comment && line->data_fields && line->count == sample->width &&
	       line->named >= MIN(sample->width, 2);
}

/* How much a line is like a header. One name may be missing, as that of an index often is. */
static size_t header_score(const struct sample *sample, const struct sampled *line)
{
	if (line->comment)
		return line->count == sample->width && !line->data_fields;
	if (line->named >= 2 && line->named + 1 >= sample->width && line->count >= sample->width)
		return 2 * sample->width;
	return 2 * MIN(line->named, sample->width);
}

static void choose_header(const struct sample *sample, struct csv_layout *layout)
{
	const struct sampled *line = sample->lines, *end = line + sample->count, *header = NULL;

	for (; line < end && !is_row(sample, line); line++)
		if (header_score(sample, line) > (header ? header_score(sample, header) : 0) &&
		    (!header || !line->data_fields || header->data_fields))
			header = line;
	*layout = (struct csv_layout){ .empty = !header && line == end, .no_header = !header || header->data_fields };
	if (layout->empty)
		return;
	/* Some names may be numbers, as in ts,50,95, if a word stands above a number too. */
	if (layout->no_header && end - line > 1 && line->words & line[1].data_fields) {
		layout->no_header = false;
		header = line;
	}
	/* Columns separated only by blanks are read as one field, whose first row then looks like a header. */
	if (!layout->no_header && header->spaced && (header + 1 == end || header[1].spaced))
		layout->no_header = true;
	if (layout->no_header)
		for (header = sample->lines; header->comment;)
			header++;
	layout->start = header->start + header->comment;
	layout->line = header->number;
	layout->spaced = header->spaced && header->words;
	for (line = sample->lines; line < header; line++)
		layout->titled |= !line->comment;
}

static bool is_enough(const struct sample *sample, bool pipe)
{
	for (size_t i = 0; pipe && i < sample->count; i++)
		if (is_row(sample, &sample->lines[i]))
			return true;
	return sample->count == SAMPLE_LINES || (pipe && (sample->width > 1 ? sample->split : sample->plain) > 1);
}

bool csv_layout_find(struct text_reader *text, struct csv_line *line, struct csv_layout *layout, struct error *error)
{
	struct sample sample;

	for (;;) {
		take_best_sample(text, line, &sample);
		if (text->ended || is_enough(&sample, text->bytes.pipe) || text_reader_left(text) > RECORD_SIZE_LIMIT)
			break;
		if (text_reader_more(text, error))
			continue;
		/* Damage will be met again, after the rows before it. */
		if (sample.plain < 2)
			return false;
		break;
	}
	choose_header(&sample, layout);
	if (layout->empty && (!text->ended || memchr(text->next, '"', text_reader_left(text))))
		return error_set(error, ERROR_RUNTIME,
				 "%s has no header: its first line has a stray quote, or more than %d bytes",
				 text->bytes.name, RECORD_SIZE_LIMIT);
	return true;
}
