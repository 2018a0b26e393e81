#include "userspace/daemon/input/input_chunk.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "userspace/daemon/input/chunk_coding.h"
#include "userspace/engine/packed_rows.h"

static struct chunk *new_chunk(enum chunk_kind kind, struct budget *budget, struct error *error)
{
	struct chunk *chunk = malloc(sizeof *chunk);

	if (!chunk) {
		error_no_memory(error);
		return NULL;
	}
	*chunk = (struct chunk){ .kind = kind, .references = 1, .budget = budget };
	budget->used += sizeof *chunk;
	return chunk;
}

static struct chunk *keep_if(bool good, struct chunk *chunk)
{
	if (good)
		return chunk;
	chunk_release(chunk);
	return NULL;
}

/* Makes an empty buffer just that large. */
static bool allocate(struct chunk *chunk, struct buffer *buffer, size_t size, struct error *error)
{
	if (!buffer_resize(buffer, MAX(size, 1), chunk->budget, error))
		return false;
	buffer->size = size;
	return true;
}

static bool copy_into(struct chunk *chunk, struct buffer *buffer, const void *bytes, size_t size, struct error *error)
{
	return allocate(chunk, buffer, size, error) && memcpy(buffer->bytes, bytes, size);
}

bool chunk_make_layout(struct chunk *chunk, size_t part_count, size_t cell_count, struct error *error)
{
	size_t parts_size = part_count * sizeof(struct packed_part);

	if (!allocate(chunk, &chunk->columns, parts_size + cell_count * sizeof(struct cell), error))
		return false;
	memset(chunk->columns.bytes, 0, chunk->columns.size);
	chunk->layout = (struct layout){ .parts = (struct packed_part *)chunk->columns.bytes,
					 .part_count = part_count,
					 .cells = (struct cell *)(chunk->columns.bytes + parts_size),
					 .cell_count = cell_count };
	return true;
}

/* The terms are left out, as the table that owns them may be gone before the chunk is read. */
static void copy_layout(struct layout *to, const struct layout *from)
{
	size_t size = from->key_words * sizeof(uint64_t);

	for (size_t i = 0; i < from->part_count; i++) {
		to->parts[i] = from->parts[i];
		to->parts[i].term = NULL;
	}
	for (size_t i = 0; i < from->cell_count; i++) {
		to->cells[i] = from->cells[i];
		to->cells[i].input = NULL;
		size = MAX(size, (size_t)from->cells[i].offset + from->cells[i].width);
	}
	to->key_words = from->key_words;
	to->slot_size = roundup(size, sizeof(uint64_t));
}

struct chunk *chunk_for_partials(const struct partials *like, bool ordered, struct budget *budget, struct error *error)
{
	struct chunk *chunk = new_chunk(CHUNK_PARTIALS, budget, error);

	if (!chunk || !chunk_make_layout(chunk, like->layout->part_count, like->layout->cell_count, error))
		return keep_if(false, chunk);
	copy_layout(&chunk->layout, like->layout);
	chunk->rate = like->rate;
	chunk->ordered = ordered;
	return chunk;
}

struct chunk *chunk_of_loss(const struct loss *loss, size_t total_count, struct budget *budget, struct error *error)
{
	struct chunk *chunk = new_chunk(CHUNK_LOSS, budget, error);

	if (chunk)
		chunk->layout.cell_count = total_count;
	return keep_if(chunk && copy_into(chunk, &chunk->bytes, loss, sizeof *loss, error), chunk);
}

struct chunk *chunk_of_packed(enum chunk_kind kind, struct slice packed, struct budget *budget, struct error *error)
{
	struct chunk *chunk = new_chunk(kind, budget, error);

	return keep_if(chunk && copy_into(chunk, &chunk->packed, packed.at, (size_t)(packed.end - packed.at), error),
		       chunk);
}

/* `bytes` has the rows as they came. */
static bool read_fed(struct chunk *chunk, const struct schema *schema, struct error *error)
{
	struct slice from = { .at = chunk->bytes.bytes, .end = chunk->bytes.bytes + chunk->bytes.size };

	if (!allocate(chunk, &chunk->columns, schema->count * sizeof(struct vector), error))
		return false;
	chunk->fed = (struct row_batch){ .columns = (struct vector *)chunk->columns.bytes, .width = schema->count };
	for (size_t i = 0; i < schema->count; i++)
		chunk->fed.columns[i].type = schema->columns[i].type;
	if (!packed_rows_read(from, &chunk->fed, &chunk->values, chunk->budget, error))
		return false;
	chunk->count = chunk->fed.count;
	return true;
}

struct chunk *chunk_of_fed(struct slice packed, const struct schema *schema, struct buffer *spare,
			   struct budget *budget, struct error *error)
{
	struct chunk *chunk = new_chunk(CHUNK_FED, budget, error);

	if (!chunk)
		return NULL;
	chunk->values = *spare;
	chunk->spare = spare;
	*spare = (struct buffer){ 0 };
	return keep_if(copy_into(chunk, &chunk->bytes, packed.at, (size_t)(packed.end - packed.at), error) &&
			       read_fed(chunk, schema, error),
		       chunk);
}

static bool have_same_layout(const struct layout *a, const struct layout *b)
{
	bool same = a->key_words == b->key_words && a->part_count == b->part_count && a->cell_count == b->cell_count;

	for (size_t i = 0; same && i < a->part_count; i++)
		same = a->parts[i].word == b->parts[i].word && a->parts[i].shift == b->parts[i].shift &&
		       a->parts[i].mask == b->parts[i].mask && a->parts[i].low == b->parts[i].low;
	for (size_t i = 0; same && i < a->cell_count; i++)
		same = a->cells[i].offset == b->cells[i].offset && a->cells[i].width == b->cells[i].width &&
		       a->cells[i].descending == b->cells[i].descending && a->cells[i].origin == b->cells[i].origin;
	return same;
}

bool chunk_accepts(const struct chunk *chunk, const struct partials *partials)
{
	return chunk->count + partials->count <= CHUNK_ROWS && chunk->rate == partials->rate &&
	       have_same_layout(&chunk->layout, partials->layout);
}

bool chunk_add(struct chunk *chunk, const struct partials *partials, struct error *error)
{
	size_t words = chunk_row_words(chunk);
	uint64_t *row =
		(uint64_t *)buffer_extend(&chunk->bytes, partials->count * words * sizeof *row, chunk->budget, error);

	if (!row)
		return false;
	for (size_t i = 0; i < partials->count; i++, row += words) {
		row[0] = (uint64_t)partials->times[i];
		for (size_t word = 1; word < words; word++)
			row[word] = partials->slots[i][word - 1];
	}
	chunk->count += partials->count;
	return true;
}

struct chunk *chunk_hold(struct chunk *chunk)
{
	chunk->references++;
	return chunk;
}

static void free_unpacked(struct chunk *chunk)
{
	buffer_free(&chunk->bytes, chunk->budget);
	buffer_free(&chunk->columns, chunk->budget);
	if (chunk->spare && !chunk->spare->bytes)
		*chunk->spare = chunk->values;
	else
		buffer_free(&chunk->values, chunk->budget);
	chunk->values = (struct buffer){ 0 };
}

void chunk_release(struct chunk *chunk)
{
	if (!chunk || --chunk->references)
		return;
	assert(!chunk->readers);
	free_unpacked(chunk);
	buffer_free(&chunk->packed, chunk->budget);
	budget_return(chunk->budget, sizeof *chunk);
	free(chunk);
}

size_t chunk_memory(const struct chunk *chunk)
{
	return sizeof *chunk + chunk->packed.capacity + chunk->bytes.capacity + chunk->columns.capacity +
	       chunk->values.capacity;
}

bool chunk_open(struct chunk *chunk, const struct schema *schema, struct error *error)
{
	if (chunk->packed.bytes && !chunk->readers &&
	    !(chunk_unpack(chunk, error) && (chunk->kind != CHUNK_FED || read_fed(chunk, schema, error)))) {
		free_unpacked(chunk);
		return false;
	}
	chunk->readers++;
	return true;
}

void chunk_close(struct chunk *chunk)
{
	if (!--chunk->readers && chunk->packed.bytes)
		free_unpacked(chunk);
}

void chunk_get_partials(const struct chunk *chunk, size_t first, struct partials *partials)
{
	size_t words = chunk_row_words(chunk);
	const uint64_t *row = (const uint64_t *)chunk->bytes.bytes + first * words;

	partials->count = MIN(chunk->count - first, (size_t)PARTIAL_BATCH);
	partials->rate = chunk->rate;
	for (size_t i = 0; i < partials->count; i++, row += words) {
		partials->times[i] = (int64_t)row[0];
		partials->slots[i] = row + 1;
	}
}
