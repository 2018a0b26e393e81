#include "cql/types/row_batch.h"

struct vector vector_new(struct arena *arena, enum type type, size_t capacity)
{
	struct vector vector = { .type = type, .nulls = arena_new(arena, bool, capacity) };

	if (type_is_wide(type))
		vector.values = arena_new(arena, struct value, capacity);
	else
		vector.integers = arena_new(arena, int64_t, capacity);
	return vector;
}

void vector_fill(const struct vector *vector, const struct value *value, size_t count)
{
	const struct vector to = *vector;
	const struct value same = *value;
	bool null = same.type == TYPE_NULL || to.type == TYPE_NULL;

	memset(to.nulls, null, count);
	if (type_is_wide(to.type))
		for (size_t row = 0; row < count; row++)
			memcpy(&to.values[row], &same, sizeof same);
	else
		for (size_t row = 0; row < count; row++)
			to.integers[row] = null ? 0 : same.integer;
}

void vector_gather(const struct vector *to, const struct vector *from, const uint16_t *rows, size_t count)
{
	const struct vector a = *to, b = *from;

	if (a.type == TYPE_NULL || b.type == TYPE_NULL) {
		vector_fill(to, &(struct value){ 0 }, count);
		return;
	}
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		a.nulls[i] = b.nulls[rows[i]];
	if (type_is_wide(a.type))
		for (size_t i = 0; i < count; i++)
			a.values[i] = b.values[rows[i]];
	else
		for (size_t i = 0; i < count; i++)
			a.integers[i] = b.integers[rows[i]];
}

void row_batch_gather(struct row_batch *to, const struct row_batch *from, const uint16_t *rows, size_t count)
{
	for (size_t i = 0; i < to->width; i++)
		if (to->columns[i].nulls)
			vector_gather(&to->columns[i], &from->columns[i], rows, count);
	for (size_t i = 0; to->weights && i < count; i++)
		to->weights[i] = from->weights[rows[i]];
	to->count = count;
	to->keyless = from->keyless;
}

struct row_batch row_batch_new(struct arena *arena, size_t width, size_t capacity)
{
	return (struct row_batch){ .columns = arena_new(arena, struct vector, width),
				   .width = width,
				   .weights = arena_new(arena, int64_t, capacity) };
}

void row_batch_slice(struct row_batch *slice, const struct row_batch *batch, size_t first, size_t count)
{
	for (size_t i = 0; i < slice->width; i++)
		slice->columns[i] = vector_from(batch->columns[i], first);
	slice->count = count;
	slice->weights = batch->weights + first;
	slice->times = batch->times ? batch->times + first : NULL;
	slice->keyless = batch->keyless;
}
