/* Rows by columns: the form in which they pass from a source to an operator, and between operators. */
#pragma once

#include "cql/types/arena.h"
#include "cql/types/value.h"

enum { BATCH_ROWS = 1024 }; /* the most that one holds */

/* One column of a batch. Its type says which array it has. In a row that is NULL, that array holds zeros. */
struct vector {
	enum type type;
	bool *nulls;
	union {
		int64_t *integers; /* INT, BOOL, TIME and MAC; also the bits of a FLOAT */
		double *reals;
		struct value *values; /* the wide types. A TEXT is borrowed. */
	};
};

struct row_batch {
	struct vector *columns;
	size_t width, count;
	int64_t *weights; /* how many copies of each row come; negative for rows that leave */
	int64_t *times;   /* from a source: each row's event time. NULL if all are of the present. */
	bool keyless;     /* the rows lost their keys, and count only in the `other` row */
};

static inline bool type_is_wide(enum type type)
{
	return type == TYPE_TEXT || type == TYPE_IP || type == TYPE_PREFIX;
}

/* The bytes that one row takes in a vector. */
static inline size_t vector_row_size(enum type type)
{
	return sizeof(bool) + (type_is_wide(type) ? sizeof(struct value) : sizeof(int64_t));
}

static inline struct value vector_get(const struct vector *vector, size_t row)
{
	if (type_is_wide(vector->type))
		return vector->values[row];
	return value_integer(vector->nulls[row] ? TYPE_NULL : vector->type, vector->integers[row]);
}

/* The same in place. gcc builds a returned value on the stack, and copying that stalls the CPU. */
static inline void vector_load(const struct vector *vector, size_t row, struct value *value)
{
	if (type_is_wide(vector->type)) {
		*value = vector->values[row];
		return;
	}
	memset(value, 0, sizeof *value);
	value->integer = vector->integers[row];
	value->type = vector->nulls[row] ? TYPE_NULL : vector->type;
}

/* The value is NULL or of the vector's type. A vector of TYPE_NULL stays NULL. */
static inline void vector_set(const struct vector *vector, size_t row, const struct value *value)
{
	bool null = value->type == TYPE_NULL || vector->type == TYPE_NULL;

	vector->nulls[row] = null;
	if (type_is_wide(vector->type))
		vector->values[row] = *value;
	else
		vector->integers[row] = null ? 0 : value->integer;
}

/* The part of a column from row `first` on. One that has no arrays stays so. */
static inline struct vector vector_from(struct vector column, size_t first)
{
	if (!column.nulls)
		return column;
	column.nulls += first;
	if (type_is_wide(column.type))
		column.values += first;
	else
		column.integers += first;
	return column;
}

struct vector vector_new(struct arena *arena, enum type type, size_t capacity);
/* Sets the first `count` rows to one value. */
void vector_fill(const struct vector *vector, const struct value *value, size_t count);
/* Copies the rows of `from` that `rows` lists to the start of `to`, which has the same type unless either is of
 * TYPE_NULL. */
void vector_gather(const struct vector *to, const struct vector *from, const uint16_t *rows, size_t count);

/* The same for the weights, and for those columns of `to` that have arrays. */
void row_batch_gather(struct row_batch *to, const struct row_batch *from, const uint16_t *rows, size_t count);

/* An empty batch with weights and no times. The caller gives it its vectors. */
struct row_batch row_batch_new(struct arena *arena, size_t width, size_t capacity);
/* Makes `slice` show some rows of a batch, with no copy. It needs its own `columns`, and takes `slice->width` of them.
 */
void row_batch_slice(struct row_batch *slice, const struct row_batch *batch, size_t first, size_t count);

static inline void row_batch_get(const struct row_batch *batch, size_t row, struct value *values)
{
	for (size_t i = 0; i < batch->width; i++)
		vector_load(&batch->columns[i], row, &values[i]);
}

/* It must have room. */
static inline void row_batch_add(struct row_batch *batch, const struct value *values, int64_t weight)
{
	for (size_t i = 0; i < batch->width; i++)
		vector_set(&batch->columns[i], batch->count, &values[i]);
	batch->weights[batch->count++] = weight;
}
