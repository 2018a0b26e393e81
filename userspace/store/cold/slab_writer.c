#include "userspace/store/cold/slab_writer.h"

#include <stdlib.h>

#include "cql/types/byte_size.h"
#include "cql/types/secure_random.h"
#include "cql/types/tuple.h"
#include "userspace/store/cold/number_list.h"
#include "userspace/store/cold/zone_map.h"

enum { TABLE_BITS = 16, TABLE_SIZE = 1 << TABLE_BITS };
enum { BASE_CANDIDATES = 4 }; /* earlier columns that one may be stored as a difference from */

_Static_assert(SLAB_ROW_LIMIT < TABLE_SIZE / 2, "rows are numbered in 16 bits, and the table stays half empty");

/* Numbers the distinct values or keys of a slab, in the order in which they first appear. */
struct code_table {
	uint16_t *codes;  /* by row */
	uint16_t *firsts; /* the first row of each code */
	size_t count;
};

struct column {
	enum type type;
	struct value *values;
	struct code_table code_table;
	bool keyed; /* stored once for each key, not for each row */
	enum column_coding coding;
	size_t depth;
};

struct entry {
	const struct value *value;
	uint16_t code, uses;
};

struct slab_writer {
	const struct heading *heading;
	struct packer *packer;
	size_t column_count, rows;
	struct column *columns;
	struct code_table keys, trial;
	uint64_t hash_multiplier; /* odd and secret, so that traffic cannot be made to collide in the table */
	struct buffer memory, slab, part, rival, bytes;

	/* These have room for an item for each row. */
	uint64_t *ends, *words, *others, *numbers;
	struct distinct *distinct;
	struct entry *entries;

	uint16_t table[TABLE_SIZE]; /* a code plus 1, or 0 */
};

/* Takes an array from the writer's one allocation. Before that is made, it only adds up the sizes. */
static uint8_t *allocate_array(struct slab_writer *writer, size_t *used, size_t size)
{
	uint8_t *start = writer->memory.bytes ? writer->memory.bytes + *used : NULL;

	*used += roundup(size, sizeof(uint64_t));
	return start;
}

#define CARVE(array) ((array) = (__typeof__(array))allocate_array(writer, &used, capacity * sizeof *(array)))

static size_t lay_out(struct slab_writer *writer, size_t capacity)
{
	size_t used = 0;

	CARVE(writer->ends);
	CARVE(writer->words);
	CARVE(writer->others);
	CARVE(writer->numbers);
	CARVE(writer->distinct);
	CARVE(writer->entries);
	CARVE(writer->keys.codes);
	CARVE(writer->keys.firsts);
	CARVE(writer->trial.codes);
	CARVE(writer->trial.firsts);
	for (size_t i = 0; i < writer->column_count; i++) {
		writer->columns[i].type = slab_type(writer->heading, i);
		CARVE(writer->columns[i].values);
		CARVE(writer->columns[i].code_table.codes);
		CARVE(writer->columns[i].code_table.firsts);
	}
	return used;
}

size_t slab_writer_capacity(const struct heading *heading, size_t memory)
{
	enum { LEAST_ROWS = 256, ROW_BYTES = 160 }; /* the arrays above, and the packed forms of a column */
	size_t cell = sizeof(struct value) + 2 * sizeof(uint16_t);
	size_t rows = size_less(memory, sizeof(struct slab_writer)) /
		      (ROW_BYTES + cell * (heading->count + SLAB_GRADE_COLUMNS));

	return MIN(MAX(rows, LEAST_ROWS), slab_row_limit(heading));
}

struct slab_writer *slab_writer_open(const struct heading *heading, size_t capacity, struct packer *packer)
{
	struct slab_writer *writer = calloc(1, sizeof *writer);

	if (writer) {
		writer->heading = heading;
		writer->packer = packer;
		writer->column_count = heading->count + SLAB_GRADE_COLUMNS;
		writer->columns = calloc(writer->column_count, sizeof *writer->columns);
	}
	if (writer && writer->columns && pack_room(packer, &writer->memory, lay_out(writer, capacity))) {
		lay_out(writer, capacity);
		writer->hash_multiplier = random_u64() | 1;
		return writer;
	}
	packer->failed = !error_no_memory(packer->error);
	slab_writer_close(writer);
	return NULL;
}

void slab_writer_close(struct slab_writer *writer)
{
	if (!writer)
		return;
	free(writer->columns);
	free(writer->memory.bytes);
	free(writer->slab.bytes);
	free(writer->part.bytes);
	free(writer->rival.bytes);
	free(writer->bytes.bytes);
	free(writer);
}

size_t slab_writer_add(struct slab_writer *writer, const struct value *values, struct grade grade, int64_t tick_end)
{
	struct column *grades = writer->columns + writer->heading->count;
	size_t row = writer->rows++;

	for (size_t i = 0; i < writer->heading->count; i++)
		writer->columns[i].values[row] = values[i];
	grades[SLAB_QUALITY].values[row] = value_integer(TYPE_INT, grade.quality);
	grades[SLAB_ERROR].values[row] = grade.bounded ? value_real(grade.error) : (struct value){ 0 };
	writer->ends[row] = (uint64_t)tick_end;
	return writer->rows;
}

/* Rows are alike if their `words` are, and their values too if any are given. */
static void assign_codes(struct slab_writer *writer, struct code_table *code_table, const struct value *values)
{
	memset(writer->table, 0, sizeof writer->table);
	code_table->count = 0;
	for (size_t row = 0; row < writer->rows; row++) {
		uint64_t word = writer->words[row], mixed = word * writer->hash_multiplier;
		size_t place = (mixed ^ mixed >> 32) * writer->hash_multiplier >> (64 - TABLE_BITS);

		for (; writer->table[place]; place = (place + 1) % TABLE_SIZE) {
			size_t first = code_table->firsts[writer->table[place] - 1];

			if (writer->words[first] == word && (!values || !value_compare(&values[first], &values[row])))
				break;
		}
		if (!writer->table[place]) {
			code_table->firsts[code_table->count++] = (uint16_t)row;
			writer->table[place] = (uint16_t)code_table->count;
		}
		code_table->codes[row] = writer->table[place] - 1;
	}
}

/* Whether it names things rather than measures them, and so is likely to be searched for one value. */
static bool is_identifier(const struct heading *heading, size_t index)
{
	if (index >= heading->count)
		return false;

	const struct heading_column *column = &heading->columns[index];

	return column->type != TYPE_TIME && column->type != TYPE_FLOAT && column->unit != UNIT_COUNT &&
	       column->unit != UNIT_BYTES && (column->role == ROLE_KEY || column->type != TYPE_INT);
}

static void summarize(struct slab_writer *writer, size_t index)
{
	struct column *column = &writer->columns[index];

	for (size_t row = 0; row < writer->rows; row++)
		writer->words[row] = zone_map_hash(&column->values[row]);
	assign_codes(writer, &column->code_table, column->values);
	for (size_t code = 0; code < column->code_table.count; code++) {
		size_t row = column->code_table.firsts[code];

		writer->distinct[code] = (struct distinct){ .value = &column->values[row], .hash = writer->words[row] };
	}
	zone_map_pack(writer->packer, &writer->part, writer->distinct, column->code_table.count,
		      is_identifier(writer->heading, index));
	pack_part(writer->packer, &writer->slab, &writer->part);
}

/* A flow's addresses and ports come back together, tick after tick. A column joins the key if enough rows then still
 * repeat an earlier one's. Returns whether it did. */
static bool join_key(struct slab_writer *writer, const struct column *column)
{
	size_t repeats = writer->rows - writer->keys.count;

	for (size_t row = 0; row < writer->rows; row++)
		writer->words[row] = (uint64_t)writer->keys.codes[row] << 16 | column->code_table.codes[row];
	assign_codes(writer, &writer->trial, NULL);
	if (writer->rows - writer->trial.count < MAX(repeats / 3, writer->rows / 8))
		return false;

	struct code_table joined = writer->trial;

	writer->trial = writer->keys;
	writer->keys = joined;
	return true;
}

/* Each row says how many keys ago its own first appeared, or 0 if it is new. */
static void pack_keys(struct slab_writer *writer)
{
	size_t members = 0, known = 0;

	memset(writer->keys.codes, 0, writer->rows * sizeof *writer->keys.codes);
	writer->keys.count = 1;
	for (size_t i = 0; i < writer->column_count; i++) {
		struct column *column = &writer->columns[i];

		column->keyed =
			is_identifier(writer->heading, i) && column->code_table.count > 1 && join_key(writer, column);
		members += column->keyed;
	}
	for (size_t i = 0; members < 2 && i < writer->column_count; i++)
		writer->columns[i].keyed = false;
	pack_varint(writer->packer, &writer->slab, members < 2 ? 0 : writer->keys.count);
	if (members < 2)
		return;
	for (size_t row = 0; row < writer->rows; row++) {
		writer->numbers[row] = known - writer->keys.codes[row];
		known += !writer->numbers[row];
	}
	number_list_pack(writer->packer, &writer->part, writer->numbers, writer->rows);
	pack_part(writer->packer, &writer->slab, &writer->part);
}

static size_t slot_count(const struct slab_writer *writer, const struct column *column)
{
	return column->keyed ? writer->keys.count : writer->rows;
}

static size_t row_of(const struct slab_writer *writer, const struct column *column, size_t slot)
{
	return column->keyed ? writer->keys.firsts[slot] : slot;
}

/* The commonest get the smallest numbers, and the rest lie in order, which makes their planes smooth. IPv6 addresses
 * come last, so that the others need no padding. */
static int compare_entries(const void *a, const void *b)
{
	const struct entry *left = a, *right = b;

	if (left->value->ipv6 != right->value->ipv6)
		return left->value->ipv6 - right->value->ipv6;
	return left->uses != right->uses ? right->uses - left->uses : value_compare(left->value, right->value);
}

static void pack_texts(struct slab_writer *writer, struct buffer *to, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct value *value = writer->entries[i].value;
		uint8_t *room = pack_room(writer->packer, &writer->bytes,
					  value->type == TYPE_TEXT ? value->text.length + 2 : 1);

		if (!room)
			return;
		tuple_put_other(room, value);
	}
	pack_varint(writer->packer, to, writer->bytes.size);
	pack_plane(writer->packer, to, writer->bytes.bytes, writer->bytes.size);
}

static void pack_entries(struct slab_writer *writer, struct buffer *to, size_t count)
{
	uint8_t *planes = pack_room(writer->packer, &writer->bytes, count * TUPLE_VALUE_SIZE);
	size_t width = 0;

	if (!planes)
		return;
	memset(planes, 0, count * TUPLE_VALUE_SIZE);
	for (size_t i = 0; i < count; i++) {
		uint8_t bytes[TUPLE_VALUE_SIZE];
		size_t size = (size_t)(tuple_put(bytes, writer->entries[i].value) - bytes);

		for (size_t plane = 0; plane < size; plane++)
			planes[plane * count + i] = bytes[plane];
		width = MAX(width, size);
	}
	pack_varint(writer->packer, to, width);
	for (size_t plane = 0; plane < width; plane++) {
		const uint8_t *bytes = planes + plane * count;
		size_t first = 0;

		while (first < count - 1 && !bytes[first])
			first++;
		for (size_t i = first; i < count; i++)
			writer->words[i] = bytes[i];
		pack_varint(writer->packer, to, first);
		number_list_pack(writer->packer, to, writer->words + first, count - first);
	}
}

static void pack_dictionary(struct slab_writer *writer, const struct column *column, struct buffer *to)
{
	const struct code_table *code_table = &column->code_table;
	size_t slots = slot_count(writer, column);
	uint64_t *ranks = writer->others;

	for (size_t code = 0; code < code_table->count; code++)
		writer->entries[code] = (struct entry){ .value = &column->values[code_table->firsts[code]],
							.code = (uint16_t)code,
							.uses = 0 };
	for (size_t slot = 0; slot < slots; slot++)
		writer->entries[code_table->codes[row_of(writer, column, slot)]].uses++;
	qsort(writer->entries, code_table->count, sizeof *writer->entries, compare_entries);
	for (size_t rank = 0; rank < code_table->count; rank++)
		ranks[writer->entries[rank].code] = rank;
	for (size_t slot = 0; slot < slots; slot++)
		writer->numbers[slot] = ranks[code_table->codes[row_of(writer, column, slot)]];
	pack_varint(writer->packer, to,
		    (column->type == TYPE_TEXT ? CODING_DICTIONARY : CODING_LIST_DICTIONARY) << 1 | column->keyed);
	pack_varint(writer->packer, to, code_table->count);
	writer->bytes.size = 0;
	if (column->type == TYPE_TEXT)
		pack_texts(writer, to, code_table->count);
	else
		pack_entries(writer, to, code_table->count);
	number_list_pack(writer->packer, to, writer->numbers, slots);
}

/* A NULL repeats the number before it, or the first, as that costs least. */
static void gather_words(const struct slab_writer *writer, const struct column *column, uint64_t *words)
{
	const struct code_table *code_table = &column->code_table;
	const struct value *last = column->values;

	if (last->type == TYPE_NULL && code_table->count > 1)
		last = &column->values[code_table->firsts[1]];
	for (size_t slot = 0; slot < slot_count(writer, column); slot++) {
		const struct value *value = &column->values[row_of(writer, column, slot)];

		last = value->type == TYPE_NULL ? last : value;
		words[slot] = (uint64_t)last->integer;
	}
}

struct choice {
	enum column_coding coding;
	size_t distance; /* back to the column that it is stored as a difference from */
	double bits;
};

/* From `words` to `numbers`. */
static void subtract(struct slab_writer *writer, const struct column *column, struct choice choice)
{
	const uint64_t *less = choice.coding == CODING_LESS_TICK ? writer->ends : writer->others;
	size_t slots = slot_count(writer, column);

	if (choice.coding == CODING_PLAIN) {
		memset(writer->others, 0, slots * sizeof *less);
	} else if (choice.coding == CODING_LESS_PREVIOUS) {
		writer->others[0] = writer->words[0];
		memcpy(writer->others + 1, writer->words, (slots - 1) * sizeof *less);
	} else if (choice.coding == CODING_LESS_COLUMN) {
		gather_words(writer, column - choice.distance, writer->others);
	}
	for (size_t slot = 0; slot < slots; slot++)
		writer->numbers[slot] = writer->words[slot] - less[slot];
}

static void consider(struct slab_writer *writer, const struct column *column, struct choice choice, struct choice *best)
{
	subtract(writer, column, choice);
	choice.bits = pack_estimate(writer->numbers, slot_count(writer, column));
	/* The earlier ones are quicker to read, and the last cannot be read for one row alone. */
	if (choice.bits < best->bits * (choice.coding == CODING_LESS_PREVIOUS ? 0.8 : 0.97))
		*best = choice;
}

static void pack_differences(struct slab_writer *writer, struct column *column, struct buffer *to)
{
	struct choice best = { .coding = CODING_PLAIN, .bits = 128 };
	size_t slots = slot_count(writer, column);

	gather_words(writer, column, writer->words);
	consider(writer, column, best, &best);
	if (!column->keyed && column->type == TYPE_TIME)
		consider(writer, column, (struct choice){ .coding = CODING_LESS_TICK }, &best);
	for (size_t back = 1; !column->keyed && back <= MIN(BASE_CANDIDATES, (size_t)(column - writer->columns));
	     back++) {
		const struct column *other = column - back;

		if (other->type == column->type && !other->keyed && other->coding != CODING_DICTIONARY &&
		    other->depth < SLAB_DEPTH_LIMIT)
			consider(writer, column, (struct choice){ .coding = CODING_LESS_COLUMN, .distance = back },
				 &best);
	}
	consider(writer, column, (struct choice){ .coding = CODING_LESS_PREVIOUS }, &best);
	column->coding = best.coding;
	column->depth = best.distance ? (column - best.distance)->depth + 1 : 0;
	pack_varint(writer->packer, to, best.coding << 1 | column->keyed);
	if (best.coding == CODING_LESS_COLUMN)
		pack_varint(writer->packer, to, best.distance);
	if (best.coding == CODING_LESS_PREVIOUS)
		pack_varint(writer->packer, to, writer->words[0]);
	subtract(writer, column, best);
	number_list_pack(writer->packer, to, writer->numbers, slots);
	for (size_t slot = 0; slot < slots; slot++)
		writer->numbers[slot] = column->values[row_of(writer, column, slot)].type == TYPE_NULL;
	number_list_pack(writer->packer, to, writer->numbers, slots);
}

static void pack_column(struct slab_writer *writer, struct column *column)
{
	bool numeric = column->type == TYPE_INT || column->type == TYPE_TIME;

	writer->part.size = writer->rival.size = 0;
	if (numeric)
		pack_differences(writer, column, &writer->part);
	/* A dictionary is slow to make, and of no use where few values repeat. */
	if (!numeric || column->code_table.count <= slot_count(writer, column) * 2 / 3)
		pack_dictionary(writer, column, &writer->rival);
	if (!numeric || (writer->rival.size && writer->rival.size < writer->part.size))
		column->coding = CODING_DICTIONARY;
	pack_part(writer->packer, &writer->slab, column->coding == CODING_DICTIONARY ? &writer->rival : &writer->part);
	writer->part.size = 0;
}

static bool go_on(struct slab_writer *writer, struct pause *pause)
{
	writer->packer->failed = writer->packer->failed || !pause_take(pause, writer->packer->error);
	return !writer->packer->failed;
}

bool slab_writer_pack(struct slab_writer *writer, struct buffer *summary, struct buffer *body, struct pause *pause)
{
	for (size_t i = 0; i < writer->column_count && go_on(writer, pause); i++)
		summarize(writer, i);
	pack_part(writer->packer, summary, &writer->slab);
	if (go_on(writer, pause))
		pack_keys(writer);
	for (size_t i = 0; i < writer->column_count && go_on(writer, pause); i++)
		pack_column(writer, &writer->columns[i]);
	pack_part(writer->packer, body, &writer->slab);
	writer->rows = 0;
	return !writer->packer->failed;
}
