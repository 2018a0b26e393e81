#include "userspace/input/rows/infer_schema.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/arena.h"
#include "userspace/input/rows/record_chunks.h"
#include "userspace/system/work_queue.h"

/* The most of a pipe that is held back to find its types. */
enum { PIPE_ROWS = 10000, PIPE_BYTES = 4 << 20 };

enum format { FORMAT_UNKNOWN, FORMAT_CSV, FORMAT_JSON, FORMAT_XML, FORMAT_LIST };

static bool copy_text(const char **copy, const char *text, struct error *error)
{
	*copy = text ? strdup(text) : NULL;
	return *copy || !text || error_no_memory(error);
}

static bool make_columns(struct inferred_schema *inferred_schema, size_t count, struct error *error)
{
	inferred_schema->schema.columns = inferred_schema->columns = calloc(count, sizeof *inferred_schema->columns);
	inferred_schema->formats = calloc(count, sizeof *inferred_schema->formats);
	if (inferred_schema->columns && inferred_schema->formats) {
		inferred_schema->schema.count = count;
		return true;
	}
	error_no_memory(error);
	return false;
}

static bool has_change_log_names(const struct schema *schema)
{
	return schema->table && schema->count > 2 && field_names_alike(schema->columns[0].name, "ts") &&
	       field_names_alike(schema->columns[1].name, "op");
}

static bool is_change_log(const struct schema *schema)
{
	return has_change_log_names(schema) && schema->columns[0].type == TYPE_TIME &&
	       schema->columns[1].type == TYPE_TEXT;
}

bool inferred_schema_start(struct inferred_schema *inferred_schema, const char *name, const struct schema *declared,
			   bool table, struct error *error)
{
	struct schema *schema = &inferred_schema->schema;

	schema->table = table;
	inferred_schema->declared = declared;
	if (!copy_text(&schema->name, name, error))
		return false;
	if (!declared)
		return true;
	if (!copy_text(&schema->element, declared->element, error) ||
	    !make_columns(inferred_schema, declared->count, error))
		return false;
	for (size_t i = 0; i < declared->count; i++) {
		inferred_schema->columns[i].type = declared->columns[i].type;
		if (!copy_text(&inferred_schema->columns[i].name, declared->columns[i].name, error) ||
		    !copy_text(&inferred_schema->columns[i].path, declared->columns[i].path, error))
			return false;
	}
	schema->change_log = is_change_log(schema);
	return true;
}

static const char *skip_space(const char *at, const char *end)
{
	while (at < end && isspace((unsigned char)*at))
		at++;
	return at;
}

static enum format format_of(const struct text_reader *text)
{
	const char *at = skip_space(text->next, text->end);
	bool array = *at == '[';

	if (array)
		at = skip_space(at + 1, text->end);
	if (at == text->end)
		return text->ended || text_reader_left(text) > RECORD_SIZE_LIMIT ? FORMAT_CSV : FORMAT_UNKNOWN;
	if (*at == '{' || (array && *at == ']'))
		return FORMAT_JSON;
	if (*at == '<' && !array)
		return FORMAT_XML;
	/* A log that is taken up in the middle begins with part of a line. */
	at = memchr(at, '\n', text->end - at);
	return at && text->end - at > 2 && at[1] == '{' && at[2] == '"' ? FORMAT_JSON : FORMAT_CSV;
}

/* Its first node, of which the left half is nearly always node 1 in three bytes or four. */
static bool begins_as_mmdb(const struct text_reader *text)
{
	return text_reader_left(text) > 2 && !text->next[0] && !text->next[1] && (uint8_t)text->next[2] <= 1;
}

static bool judge_table(struct text_reader *text, enum format *format, struct error *error)
{
	enum list_verdict verdict;

	if (begins_as_mmdb(text))
		return error_set(error, ERROR_RUNTIME,
				 "%s is not text; a MaxMind database must be a whole file, unpacked, and not a pipe",
				 text->bytes.name);
	while ((verdict = list_records_judge(text)) == LIST_UNKNOWN)
		if (!text_reader_more(text, error))
			return false;
	if (verdict == LIST_YES)
		*format = FORMAT_LIST;
	return true;
}

static bool find_format(struct text_reader *text, enum format *format, struct error *error)
{
	while ((*format = format_of(text)) == FORMAT_UNKNOWN)
		if (!text_reader_more(text, error))
			return false;
	return true;
}

/* It stops at the line's end, so that a reader finds an empty line, and numbers the others rightly. */
static bool skip_long_first_line(struct inferred_schema *inferred_schema, struct text_reader *text, struct error *error)
{
	size_t length = 0;

	for (;;) {
		while (text->next[length] != '\n' && text->next[length] != '\r')
			length++;
		if (length > RECORD_SIZE_LIMIT)
			break;
		if (length < text_reader_left(text) || text->ended)
			return true;
		if (!text_reader_more(text, error))
			return false;
	}
	inferred_schema->long_first_line = true;
	inferred_schema->passed[0] = (struct bad_row){ .line = 1, .column = 1 };
	inferred_schema->passed_count = 1;
	records_refuse_line(&inferred_schema->passed[0].cause);
	return text_reader_skip_line(text, error);
}

static bool open_records(struct inferred_schema *inferred_schema, struct text_reader *text, enum format *format,
			 struct error *error)
{
	const struct schema *declared = inferred_schema->declared ? &inferred_schema->schema : NULL;

	if (!find_format(text, format, error) ||
	    (*format == FORMAT_CSV &&
	     !(skip_long_first_line(inferred_schema, text, error) && find_format(text, format, error))))
		return false;
	if (*format == FORMAT_CSV && inferred_schema->schema.table && !declared && !judge_table(text, format, error))
		return false;
	if (*format == FORMAT_CSV && !declared && inferred_schema->long_first_line)
		return error_set(error, ERROR_RUNTIME, "%s has no header: its first line has more than %d bytes",
				 text->bytes.name, RECORD_SIZE_LIMIT);
	inferred_schema->records = *format == FORMAT_LIST   ? list_records_open(text, error)
				   : *format == FORMAT_CSV  ? csv_records_open(text, declared, error)
				   : *format == FORMAT_JSON ? json_records_open(text, declared, error)
							    : xml_records_open(text, declared, error);
	if (!inferred_schema->records)
		return false;
	inferred_schema->records->comments = inferred_schema->schema.table;
	inferred_schema->records->tree_limit = inferred_schema->options.tree_limit;
	if (inferred_schema->options.inspected)
		records_need(inferred_schema->records, inferred_schema->options.inspected, SCHEMA_COLUMN_LIMIT);
	return true;
}

/* Whether the rows of the first pass will be read again. */
static bool can_rewind(const struct text_reader *text)
{
	return !text->bytes.pipe || text->kept_limit;
}

static void inspect_record(const struct records *records, struct type_inference *inferences)
{
	for (size_t i = 0, width = records_width(records); i < width; i++)
		if (!records->skipped[i])
			type_inference_add(&inferences[i], &records->fields[i], records->semicolons);
}

struct inference_job {
	struct chunk_job job;
	struct inferred_schema *inferred_schema;
	struct type_inference *inferences; /* of the whole file */
	struct chunk_inference {
		struct type_inference *inferences;
		size_t width;
		uint64_t rows;
	} slots[THREAD_LIMIT * SLOTS_PER_THREAD];
};

static bool inspect_chunk(struct chunk_job *job, struct records *records, size_t slot)
{
	struct chunk_inference *chunk = &CONTAINER_OF(job, struct inference_job, job)->slots[slot];
	size_t width = records_width(records);
	struct error ignored;
	uint64_t rows = 0;

	free(chunk->inferences);
	chunk->inferences = width ? calloc(width, sizeof *chunk->inferences) : NULL;
	chunk->width = width;
	if (!chunk->inferences)
		return false;
	for (enum record_status status; (status = records->next(records, &ignored)) != RECORD_FAILED;)
		if (status == RECORD_READ) {
			inspect_record(records, chunk->inferences);
			rows++;
		}
	chunk->rows = rows;
	return true;
}

static bool accept_chunk(struct chunk_job *job, size_t slot)
{
	struct inference_job *whole = CONTAINER_OF(job, struct inference_job, job);
	const struct chunk_inference *chunk = &whole->slots[slot];

	for (size_t i = 0; i < chunk->width; i++)
		type_inference_merge(&whole->inferences[i], &chunk->inferences[i]);
	whole->inferred_schema->rows_seen += chunk->rows;
	return true;
}

static bool has_seen_enough(struct inferred_schema *inferred_schema)
{
	const struct inference_options *options = &inferred_schema->options;
	const struct text_reader *text = inferred_schema->records->text;

	if (!inferred_schema->rows_seen)
		return false;
	if (text->bytes.pipe)
		return inferred_schema->rows_seen >= PIPE_ROWS || text->next - text->buffer >= PIPE_BYTES;
	if (!records_width(inferred_schema->records))
		return false;
	if (options->sample_size)
		inferred_schema->sampled = text_reader_offset(text) >= options->sample_size;
	else
		inferred_schema->stopped = options->stop && __atomic_load_n(options->stop, __ATOMIC_RELAXED);
	return inferred_schema->sampled || inferred_schema->stopped;
}

/* `chunks` may be NULL. A failure after the first row is left for the second pass, which meets it after the rows before
 * it. */
static bool inspect_records(struct inferred_schema *inferred_schema, struct type_inference *inferences,
			    struct record_chunks *chunks, struct error *error)
{
	struct records *records = inferred_schema->records;
	struct text_reader *text = records->text;
	struct error problem = { 0 };
	struct bad_row bad = { 0 };

	while (!has_seen_enough(inferred_schema)) {
		enum chunk_status chunk = chunks ? record_chunks_next(chunks, error) : CHUNK_NONE;

		if (chunk == CHUNK_FAILED)
			return false;
		if (chunk == CHUNK_ACCEPTED)
			continue;

		enum record_status status = records->next(records, &problem);

		inferred_schema->seen_whole = status == RECORD_END;
		if (status == RECORD_END)
			break;
		if (status == RECORD_FAILED) {
			if (inferred_schema->declared ||
			    (inferred_schema->rows_seen && records->field_names.count < SCHEMA_COLUMN_LIMIT))
				break;
			*error = problem;
			return false;
		}
		if (status == RECORD_BAD) {
			bad = (struct bad_row){ .line = records->line, .column = records->column, .cause = problem };
			if (!can_rewind(text) && inferred_schema->passed_count++ < BAD_ROWS_REPORTED)
				inferred_schema->passed[inferred_schema->passed_count - 1] = bad;
			continue;
		}
		if (!can_rewind(text))
			text_reader_keep(text, records->mark(records), PIPE_BYTES);
		inspect_record(records, inferences);
		inferred_schema->rows_seen++;
	}
	if (records_width(records))
		return true;
	if (bad.cause.kind)
		return error_set(error, ERROR_RUNTIME,
				 "%s has no good row to take columns from; line %ju, column %zu: %s", text->bytes.name,
				 (uintmax_t)bad.line, bad.column, bad.cause.message);
	return error_set(error, ERROR_RUNTIME,
			 "%s is empty, or has no named values in its rows; declare its columns with CREATE STREAM",
			 text->bytes.name);
}

static bool inspect_rows(struct inferred_schema *inferred_schema, struct type_inference *inferences,
			 struct error *error)
{
	struct records *records = inferred_schema->records;

	if (inferred_schema->options.threads == 1 || inferred_schema->options.sample_size ||
	    records->text->bytes.pipe || !records->fork)
		return inspect_records(inferred_schema, inferences, NULL, error);

	struct inference_job job = { .job = { .parse = inspect_chunk, .accept = accept_chunk, .line_limit = SIZE_MAX },
				     .inferred_schema = inferred_schema,
				     .inferences = inferences };
	struct record_chunks *chunks = record_chunks_open(records, &job.job, inferred_schema->options.threads, error);
	bool good = chunks && inspect_records(inferred_schema, inferences, chunks, error);

	record_chunks_close(chunks);
	for (size_t i = 0; i < LENGTH(job.slots); i++)
		free(job.slots[i].inferences);
	return good;
}

static const char *const time_names[] = { "ts", "time", "timestamp" };

bool inferred_schema_is_time_name(const char *name)
{
	for (size_t i = 0; i < LENGTH(time_names); i++)
		if (!strcasecmp(name, time_names[i]))
			return true;
	return false;
}

static void find_time(const struct inferred_schema *inferred_schema, const struct type_inference *inferences,
		      struct column_format *formats)
{
	for (size_t name = 0; name < LENGTH(time_names); name++) {
		size_t place = field_names_find(&inferred_schema->records->field_names, time_names[name]);

		if (place < inferred_schema->schema.count && type_inference_allows_time(&inferences[place])) {
			formats[place].type = TYPE_TIME;
			return;
		}
	}
}

/* So that a table keeps its columns' types when it is empty, or holds only single addresses. */
static void find_networks(const struct inferred_schema *inferred_schema, const struct type_inference *inferences,
			  struct column_format *formats)
{
	static const char *const names[] = { "prefix", "network", "cidr" };

	for (size_t name = 0; name < LENGTH(names); name++) {
		size_t place = field_names_find(&inferred_schema->records->field_names, names[name]);

		if (place < inferred_schema->schema.count && type_inference_allows_network(&inferences[place]))
			formats[place].type = TYPE_PREFIX;
	}
}

/* In a table of networks, a column of numbers with a few words in it becomes TEXT. Leaving such rows out as bad would
 * make their addresses match a wider network. A repeated header or a footer has no network, and stays a bad row. */
static void widen_numbers_beside_networks(const struct type_inference *inferences, struct column_format *formats,
					  size_t count)
{
	size_t key = 0;

	while (key < count && formats[key].type != TYPE_PREFIX)
		key++;
	for (size_t i = 0; key < count && i < count; i++)
		if (formats[i].type == TYPE_INT &&
		    inferences[i].shapes[SHAPE_TEXT] > inferences[key].shapes[SHAPE_TEXT])
			formats[i].type = TYPE_TEXT;
}

void inferred_schema_find_formats(const struct inferred_schema *inferred_schema,
				  const struct type_inference *inferences, bool seen_whole,
				  struct column_format *formats)
{
	const struct schema *schema = &inferred_schema->schema;
	char usual_mark = type_inference_decimal_mark(inferences, schema->count);

	for (size_t i = 0; i < schema->count; i++) {
		formats[i] = type_inference_format(&inferences[i], inferred_schema->records->semicolons, usual_mark);
		if (inferred_schema->declared)
			formats[i].type = schema->columns[i].type;
		else if (formats[i].type == TYPE_NULL &&
			 !seen_whole) /* only one that never has a value suits any use */
			formats[i].type = TYPE_TEXT;
	}
	if (inferred_schema->declared)
		return;
	find_time(inferred_schema, inferences, formats);
	if (!schema->table)
		return;
	find_networks(inferred_schema, inferences, formats);
	widen_numbers_beside_networks(inferences, formats, schema->count);
	if (has_change_log_names(schema) && formats[0].type == TYPE_TIME)
		formats[1].type = TYPE_TEXT;
}

static bool name_columns(struct inferred_schema *inferred_schema, struct error *error)
{
	const struct field_names *field_names = &inferred_schema->records->field_names;

	if (!make_columns(inferred_schema, field_names->count, error))
		return false;
	for (size_t i = 0; i < field_names->count; i++)
		if (!copy_text(&inferred_schema->columns[i].name, field_names->names[i], error))
			return false;
	return true;
}

/* A declared schema is left alone, as another thread may be reading it. */
static bool find_columns(struct inferred_schema *inferred_schema, struct error *error)
{
	if (!inferred_schema->declared && !name_columns(inferred_schema, error))
		return false;
	inferred_schema_find_formats(inferred_schema, inferred_schema->inferences,
				     inferred_schema->seen_whole || inferred_schema->sampled, inferred_schema->formats);
	if (inferred_schema->declared)
		return true;
	for (size_t i = 0; i < inferred_schema->schema.count; i++)
		inferred_schema->columns[i].type = inferred_schema->formats[i].type;
	inferred_schema->schema.change_log = is_change_log(&inferred_schema->schema);
	return true;
}

static bool rewind_records(struct inferred_schema *inferred_schema, struct text_reader *text, struct error *error)
{
	bool skips = inferred_schema->long_first_line && !text->bytes.pipe;

	if (!can_rewind(text))
		return true;
	text_reader_rewind(text);
	return (!skips || text_reader_skip_line(text, error)) &&
	       inferred_schema->records->restart(inferred_schema->records, error);
}

/* Declared CSV gets a first pass too, for its decimal marks and the order of its dates. Columns of other types are
 * passed over, unless only they could show a mark. */
static bool inspect_declared_file(struct inferred_schema *inferred_schema, struct error *error)
{
	struct records *records = inferred_schema->records;
	struct type_inference *inferences = inferred_schema->inferences;
	size_t count = inferred_schema->schema.count;
	bool needed[SCHEMA_COLUMN_LIMIT], needs_others = false;

	for (size_t i = 0; i < count; i++) {
		enum type type = inferred_schema->columns[i].type;

		needed[i] = type == TYPE_INT || type == TYPE_FLOAT || type == TYPE_TIME;
	}
	records_need(records, needed, count);
	if (!inspect_rows(inferred_schema, inferences, error))
		return false;
	for (size_t i = 0; i < count; i++) {
		needs_others |= type_inference_needs_usual_mark(&inferences[i]);
		needed[i] = !needed[i];
	}
	if (!needs_others || !memchr(needed, true, count))
		return true;
	records_need(records, needed, count);
	return rewind_records(inferred_schema, records->text, error) &&
	       inspect_rows(inferred_schema, inferences, error);
}

static bool inspect_file(struct inferred_schema *inferred_schema, enum format format, struct error *error)
{
	const struct inference_options *options = &inferred_schema->options;

	if (inferred_schema->declared && format != FORMAT_CSV)
		return true;
	if (inferred_schema->declared && !inferred_schema->records->text->bytes.pipe && !options->sample_size &&
	    !options->inspected)
		return inspect_declared_file(inferred_schema, error);
	return inspect_rows(inferred_schema, inferred_schema->inferences, error);
}

bool inferred_schema_read(struct inferred_schema *inferred_schema, struct text_reader *text, struct error *error)
{
	enum format format;

	inferred_schema->inferences = calloc(SCHEMA_COLUMN_LIMIT, sizeof *inferred_schema->inferences);
	if (!inferred_schema->inferences)
		return error_no_memory(error);
	return open_records(inferred_schema, text, &format, error) && inspect_file(inferred_schema, format, error) &&
	       find_columns(inferred_schema, error) && rewind_records(inferred_schema, text, error);
}

void inferred_schema_free(struct inferred_schema *inferred_schema)
{
	if (inferred_schema->records)
		inferred_schema->records->close(inferred_schema->records);
	for (size_t i = 0; i < inferred_schema->schema.count; i++) {
		free((char *)inferred_schema->columns[i].name);
		free((char *)inferred_schema->columns[i].path);
	}
	free(inferred_schema->columns);
	free(inferred_schema->formats);
	free(inferred_schema->inferences);
	free((char *)inferred_schema->schema.name);
	free((char *)inferred_schema->schema.element);
}
