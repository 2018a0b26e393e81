#include "userspace/daemon/input/chunk_coding.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/exec/state/shared_rows.h"

enum column_form {
	FORM_CONSTANT,
	FORM_VALUES,
	FORM_DIFFERENCES,
	FORM_SWAPPED = 4, /* added to the last two: each value is 32 bits, with its bytes reversed */
};

enum { INDEX_BITS = 16, LEAST_SORTED = 32 };

_Static_assert(CHUNK_ROWS <= 1 << INDEX_BITS, "a row's index is sorted together with its key");

static uint64_t zigzag(uint64_t number)
{
	return number << 1 ^ -(number >> 63);
}

void pack_signed(struct packer *packer, struct buffer *to, int64_t number)
{
	pack_varint(packer, to, zigzag((uint64_t)number));
}

int64_t unpack_signed(struct unpacker *unpacker, struct slice *from)
{
	uint64_t number = unpack_varint(unpacker, from, UINT64_MAX);

	return (int64_t)(number >> 1 ^ -(number & 1));
}

/* Such a part is most likely a word of an address, in network byte order. Reversed, neighbours get near numbers. */
static bool is_swapped(const struct packed_part *part)
{
	return part->mask == UINT32_MAX && !part->low;
}

static uint64_t part_value(const struct packed_part *part, const uint64_t *slot)
{
	uint64_t value = (uint64_t)partial_part(part, slot);

	return is_swapped(part) ? __builtin_bswap32((uint32_t)value) : value;
}

struct row_coder {
	const struct chunk *chunk;
	const uint64_t **slots; /* in the order in which they are written; each follows its time */
	uint64_t *values, *spare;
	uint64_t varying[UINT8_MAX + 1]; /* for each word of the key, the bits that differ between rows */
};

static uint64_t varying_bits(const struct row_coder *coder, const struct packed_part *part)
{
	return coder->varying[part->word] >> part->shift & part->mask;
}

/* A radix sort by the bits above INDEX_BITS. Returns whichever array then holds them. */
static uint64_t *sort_keys(uint64_t *keys, uint64_t *spare, size_t count)
{
	uint64_t varying = 0;

	for (size_t i = 0; i < count; i++)
		varying |= keys[i] ^ keys[0];
	for (int shift = INDEX_BITS; shift < 64; shift += 8) {
		uint32_t starts[256 + 1] = { 0 };
		uint64_t *sorted = spare;

		if (!(varying >> shift & 0xff))
			continue;
		for (size_t i = 0; i < count; i++)
			starts[(keys[i] >> shift & 0xff) + 1]++;
		for (size_t digit = 1; digit < 256; digit++)
			starts[digit] += starts[digit - 1];
		for (size_t i = 0; i < count; i++)
			sorted[starts[keys[i] >> shift & 0xff]++] = keys[i];
		spare = keys;
		keys = sorted;
	}
	return keys;
}

/* A hash table gives its rows in random order. Sorting n of them by the part that varies most saves log2(n) bits a row,
 * and far more if the keys lie close together. */
static void order_rows(struct row_coder *coder)
{
	const struct chunk *chunk = coder->chunk;
	const uint64_t *first = (const uint64_t *)chunk->bytes.bytes + 1;
	const struct packed_part *widest = NULL;
	size_t words = chunk_row_words(chunk);
	int most = 0;

	for (size_t i = 0; i < chunk->count; i++) {
		coder->slots[i] = first + i * words;
		for (size_t word = 0; word < chunk->layout.key_words; word++)
			coder->varying[word] |= coder->slots[i][word] ^ first[word];
	}
	for (size_t i = 0; i < chunk->layout.part_count; i++) {
		int bits = __builtin_popcountll(varying_bits(coder, &chunk->layout.parts[i]));

		widest = bits > most ? &chunk->layout.parts[i] : widest;
		most = MAX(most, bits);
	}
	if (!widest || chunk->ordered || chunk->count < LEAST_SORTED)
		return;
	for (size_t i = 0; i < chunk->count; i++)
		coder->values[i] = part_value(widest, coder->slots[i]) << INDEX_BITS | i;

	const uint64_t *sorted = sort_keys(coder->values, coder->spare, chunk->count);

	for (size_t i = 0; i < chunk->count; i++)
		coder->slots[i] = first + (uint16_t)sorted[i] * words;
}

static size_t bit_length(uint64_t number)
{
	return (size_t)(64 - __builtin_clzll(number | 1));
}

/* Judges by a sample, and wants a gain of two bits a row: differences of random values take one more than the values.
 */
static bool differences_are_shorter(const uint64_t *values, size_t count)
{
	size_t stride = count / 64 + 1, plain = 0, differences = 0;

	for (size_t i = 1; i < count; i += stride) {
		plain += bit_length(zigzag(values[i] - values[0]));
		differences += bit_length(zigzag(values[i] - values[i - 1])) + 2;
	}
	return differences < plain;
}

static void pack_constant(struct packer *packer, struct buffer *to, uint64_t value)
{
	pack_varint(packer, to, FORM_CONSTANT);
	pack_signed(packer, to, (int64_t)value);
}

/* It overwrites the values. Swapped ones are not all equal. */
static void pack_column(struct packer *packer, struct buffer *to, uint64_t *values, size_t count, bool swapped)
{
	if (!memcmp(values, values + 1, (count - 1) * sizeof *values)) {
		pack_constant(packer, to, values[0]);
	} else if (differences_are_shorter(values, count)) {
		for (size_t i = count - 1; i; i--)
			values[i] -= values[i - 1];
		pack_varint(packer, to, FORM_DIFFERENCES + swapped * FORM_SWAPPED);
		pack_signed(packer, to, (int64_t)values[0]);
		pack_numbers(packer, to, values + 1, count - 1);
	} else {
		pack_varint(packer, to, FORM_VALUES + swapped * FORM_SWAPPED);
		pack_numbers(packer, to, values, count);
	}
}

static void pack_columns(const struct row_coder *coder, struct packer *packer, struct buffer *to)
{
	const struct layout *layout = &coder->chunk->layout;
	size_t count = coder->chunk->count;
	uint64_t *values = coder->values;

	for (size_t row = 0; row < count; row++)
		values[row] = coder->slots[row][-1];
	pack_column(packer, to, values, count, false);
	for (size_t i = 0; i < layout->part_count; i++) {
		const struct packed_part part = layout->parts[i];

		if (!varying_bits(coder, &part)) {
			pack_constant(packer, to, (uint64_t)partial_part(&part, coder->slots[0]));
			continue;
		}
		for (size_t row = 0; row < count; row++)
			values[row] = part_value(&part, coder->slots[row]);
		pack_column(packer, to, values, count, is_swapped(&part));
	}
	for (size_t i = 0; i < layout->cell_count; i++) {
		const struct cell cell = layout->cells[i];

		for (size_t row = 0; row < count; row++)
			values[row] = (uint64_t)partial_total(&cell, coder->slots[row]);
		pack_column(packer, to, values, count, false);
	}
}

static void pack_partials(const struct chunk *chunk, struct packer *packer, struct buffer *to)
{
	struct row_coder coder = { .chunk = chunk,
				   .slots = malloc(chunk->count * sizeof *coder.slots),
				   .values = malloc(2 * chunk->count * sizeof *coder.values) };

	pack_varint(packer, to, chunk->count);
	pack_varint(packer, to, chunk->layout.part_count);
	pack_varint(packer, to, chunk->layout.cell_count);
	pack_varint(packer, to, chunk->rate);
	if (coder.slots && coder.values) {
		coder.spare = coder.values + chunk->count;
		order_rows(&coder);
		pack_columns(&coder, packer, to);
	} else {
		packer->failed = !error_no_memory(packer->error);
	}
	free((void *)coder.slots);
	free(coder.values);
}

static void pack_loss(const struct chunk *chunk, struct packer *packer, struct buffer *to)
{
	const struct loss *loss = chunk_loss(chunk);

	pack_signed(packer, to, loss->first);
	pack_signed(packer, to, loss->last);
	pack_varint(packer, to, loss->wrapped);
	pack_varint(packer, to, loss->rate);
	pack_varint(packer, to, chunk->layout.cell_count);
	for (size_t i = 0; i < chunk->layout.cell_count; i++)
		pack_signed(packer, to, loss->totals[i]);
}

void chunk_pack(const struct chunk *chunk, struct packer *packer, struct buffer *to)
{
	if (chunk->kind == CHUNK_PARTIALS) {
		pack_partials(chunk, packer, to);
	} else if (chunk->kind == CHUNK_LOSS) {
		pack_loss(chunk, packer, to);
	} else {
		pack_varint(packer, to, (uint64_t)chunk->position);
		pack_bytes(packer, to, chunk->bytes.bytes, chunk->bytes.size);
	}
}

static void *make_bytes(struct chunk *chunk, struct unpacker *unpacker, size_t size)
{
	if (!unpack_check(unpacker, size))
		return NULL;
	unpacker->failed = !buffer_resize(&chunk->bytes, size, chunk->budget, unpacker->error);
	chunk->bytes.size = unpacker->failed ? 0 : size;
	return chunk->bytes.bytes;
}

struct packed_column {
	unsigned form;
	uint64_t first; /* its only value, or the one before its differences */
	struct numbers numbers;
};

static void unpack_column(struct unpacker *unpacker, struct slice *from, struct packed_column *column, size_t count)
{
	column->form = (unsigned)unpack_varint(unpacker, from, FORM_SWAPPED + FORM_DIFFERENCES);
	if (!(column->form & FORM_VALUES))
		column->first = (uint64_t)unpack_signed(unpacker, from);
	if (column->form && unpack_check(unpacker, count > 1))
		unpack_numbers(unpacker, from, &column->numbers, count - !(column->form & FORM_VALUES));
}

static void spread_column(const struct packed_column *column, uint64_t *to, size_t stride, size_t count)
{
	uint64_t value = column->first;

	for (size_t row = 0; row < count; row++) {
		if (column->form & FORM_VALUES)
			value = numbers_at(&column->numbers, row);
		else if (column->form && row)
			value += numbers_at(&column->numbers, row - 1);
		to[row * stride] = column->form & FORM_SWAPPED ? __builtin_bswap32((uint32_t)value) : value;
	}
}

/* Each part that varies gets a word of the slot, and so does each cell. `columns` are the time, parts and cells. */
static void make_rows(struct chunk *chunk, struct unpacker *unpacker, const struct packed_column *columns)
{
	struct layout *layout = &chunk->layout;
	const struct packed_column *parts = columns + 1, *cells = parts + layout->part_count;

	for (size_t i = 0; i < layout->part_count; i++)
		layout->parts[i] = parts[i].form ? (struct packed_part){ .word = (uint8_t)layout->key_words++,
									 .bits = 64,
									 .mask = UINT64_MAX }
						 : (struct packed_part){ .low = (int64_t)parts[i].first };
	layout->slot_size = (layout->key_words + layout->cell_count) * sizeof(uint64_t);

	size_t words = chunk_row_words(chunk);
	uint64_t *rows = make_bytes(chunk, unpacker, chunk->count * words * sizeof *rows);

	if (!rows)
		return;
	spread_column(columns, rows, words, chunk->count);
	for (size_t i = 0; i < layout->part_count; i++)
		if (parts[i].form)
			spread_column(&parts[i], rows + 1 + layout->parts[i].word, words, chunk->count);
	for (size_t i = 0; i < layout->cell_count; i++) {
		size_t word = layout->key_words + i;

		layout->cells[i] = (struct cell){ .offset = (uint16_t)(word * sizeof *rows), .width = sizeof *rows };
		spread_column(&cells[i], rows + 1 + word, words, chunk->count);
	}
}

static void unpack_partials(struct chunk *chunk, struct unpacker *unpacker, struct slice *from)
{
	chunk->count = unpack_varint(unpacker, from, CHUNK_ROWS);

	size_t part_count = unpack_varint(unpacker, from, PART_LIMIT);
	size_t cell_count = unpack_varint(unpacker, from, CELL_LIMIT), count = 1 + part_count + cell_count;
	struct packed_column *columns = calloc(count, sizeof *columns);

	chunk->rate = unpack_varint(unpacker, from, UINT64_MAX);
	if (!columns || !chunk_make_layout(chunk, part_count, cell_count, unpacker->error)) {
		unpacker->failed = !error_no_memory(unpacker->error);
		free(columns);
		return;
	}
	for (size_t i = 0; i < count; i++)
		unpack_column(unpacker, from, &columns[i], chunk->count);
	if (unpack_check(unpacker, cell_count))
		make_rows(chunk, unpacker, columns);
	for (size_t i = 0; i < count; i++)
		free(columns[i].numbers.planes.bytes);
	free(columns);
}

static void unpack_loss(struct chunk *chunk, struct unpacker *unpacker, struct slice *from)
{
	struct loss *loss = make_bytes(chunk, unpacker, sizeof *loss);

	if (!loss)
		return;
	*loss = (struct loss){ .first = unpack_signed(unpacker, from) };
	loss->last = unpack_signed(unpacker, from);
	loss->wrapped = unpack_varint(unpacker, from, 1);
	loss->rate = unpack_varint(unpacker, from, UINT64_MAX);
	chunk->layout.cell_count = unpack_varint(unpacker, from, CELL_LIMIT);
	for (size_t i = 0; i < chunk->layout.cell_count; i++)
		loss->totals[i] = unpack_signed(unpacker, from);
}

static void unpack_fed(struct chunk *chunk, struct unpacker *unpacker, struct slice *from)
{
	chunk->position = (int64_t)unpack_varint(unpacker, from, SHARED_POSITION_LIMIT);
	if (make_bytes(chunk, unpacker, (size_t)(from->end - from->at)))
		memcpy(chunk->bytes.bytes, from->at, chunk->bytes.size);
	from->at = from->end;
}

bool chunk_unpack(struct chunk *chunk, struct error *error)
{
	struct unpacker unpacker = { .zstd = ZSTD_createDCtx(), .budget.limit = SIZE_MAX, .error = error };
	struct slice from = { .at = chunk->packed.bytes, .end = chunk->packed.bytes + chunk->packed.size };

	if (!unpacker.zstd)
		return error_no_memory(error);
	if (chunk->kind == CHUNK_PARTIALS)
		unpack_partials(chunk, &unpacker, &from);
	else if (chunk->kind == CHUNK_LOSS)
		unpack_loss(chunk, &unpacker, &from);
	else
		unpack_fed(chunk, &unpacker, &from);
	ZSTD_freeDCtx(unpacker.zstd);
	if (unpack_check(&unpacker, from.at == from.end))
		return true;
	return error->starved ? false : error_set(error, ERROR_RUNTIME, "its logged input is damaged");
}
