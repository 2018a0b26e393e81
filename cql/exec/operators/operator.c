#include "cql/exec/operators/operator.h"

#include <math.h>
#include <sys/param.h>

#include "cql/exec/scheduler.h"

/* Each kind of node, and its operator. */
#define OPERATORS(EACH_KIND)                                                                                           \
	EACH_KIND(NODE_SCAN, source_op)                                                                                \
	EACH_KIND(NODE_INPUT, source_op)                                                                               \
	EACH_KIND(NODE_CHANGE_LOG, change_log_op)                                                                      \
	EACH_KIND(NODE_MAP, map_op)                                                                                    \
	EACH_KIND(NODE_WINDOW, time_window_op)                                                                         \
	EACH_KIND(NODE_WINDOW_BOUNDS, window_bounds_op)                                                                \
	EACH_KIND(NODE_ROWS, row_window_op)                                                                            \
	EACH_KIND(NODE_JOIN, hash_join_op)                                                                             \
	EACH_KIND(NODE_INDEX_JOIN, index_join_op)                                                                      \
	EACH_KIND(NODE_GROUP, group_op)                                                                                \
	EACH_KIND(NODE_AGGREGATE, aggregate_op)                                                                        \
	EACH_KIND(NODE_SLIDING_AGGREGATE, sliding_aggregate_op)                                                        \
	EACH_KIND(NODE_RANK, rank_op)                                                                                  \
	EACH_KIND(NODE_SORT, sort_op)                                                                                  \
	EACH_KIND(NODE_LIMIT, limit_op)                                                                                \
	EACH_KIND(NODE_COUNT, count_rows_op)                                                                           \
	EACH_KIND(NODE_MATERIALIZE, materialize_op)                                                                    \
	EACH_KIND(NODE_STREAM, stream_op)                                                                              \
	EACH_KIND(NODE_OUTPUT, output_op)                                                                              \
	EACH_KIND(NODE_SAMPLE, sample_op)                                                                              \
	EACH_KIND(NODE_SYNOPSIS, synopsis_op)                                                                          \
	EACH_KIND(NODE_SYNOPSIS_ROWS, synopsis_rows_op)                                                                \
	EACH_KIND(NODE_FORECAST, forecast_op)

#define DECLARE(kind, name) extern const struct op_type name;
#define LIST(kind, name) [kind] = &(name),

OPERATORS(DECLARE)
DECLARE(NODE_ROWS, partition_window_op) /* with PARTITION BY */

const struct op_type *op_type_of(const struct node *node)
{
	static const struct op_type *const types[] = { OPERATORS(LIST) };

	return node->kind == NODE_ROWS && node->exprs.count ? &partition_window_op : types[node->kind];
}

struct batch_shape op_shape(const struct op *op, struct arena *arena, size_t side)
{
	return (struct batch_shape){ .arena = arena,
				     .width = op->node->inputs[side]->row.count,
				     .capacity = op->scheduler->capacity };
}

void op_make_output(struct op *op, struct arena *arena)
{
	const struct exprs *row = &op->node->row;

	op->out = row_batch_new(arena, row->count, op->scheduler->capacity);
	for (size_t i = 0; i < row->count; i++)
		op->out.columns[i] = vector_new(arena, row->items[i]->type, op->scheduler->capacity);
}

void op_make_zsets(struct op *op, struct arena *arena, size_t count)
{
	op->zsets = arena_new(arena, struct zset, count);
	op->runs = arena_new(arena, struct sorted_runs, count);
	op->zset_count = count;
	for (size_t i = 0; i < count; i++)
		op->zsets[i] = op->panes.model;
}

static bool send_more(struct op *op);

/* A batch is all keyless or not at all. */
static bool send_up_to(struct op *op, size_t most)
{
	const struct zset *zset = op->cursor.zset;
	const struct entry *entry = hash_table_at(&zset->table, op->cursor.offset);
	const uint8_t *tuples[BATCH_ROWS];
	struct row_batch *out = &op->out;

	most = MIN(most, budget_batch_rows(op->scheduler->budget, op->scheduler->capacity));
	for (out->count = 0; entry && out->count < most; entry = hash_table_next(&zset->table, entry)) {
		bool keyless = !op->cursor.skipped_word && zset_is_keyless(zset, entry);

		if (!entry->words[0])
			continue;
		if (out->count && keyless != out->keyless)
			break;
		out->keyless = keyless;
		if (__builtin_mul_overflow(entry->words[0], op->cursor.factor, &out->weights[out->count]))
			return weight_overflow(op_error(op));
		tuples[out->count++] = zset_key(zset, entry) +
				       (op->cursor.skipped_word ? entry->words[op->cursor.skipped_word] : keyless);
	}
	row_keys_decode(tuples, out->count, out->columns, out->width, 0);
	op->cursor.offset = entry ? hash_table_offset(&zset->table, entry) : 0;
	return op_send(op, out, entry ? send_more : op->cursor.then);
}

static bool send_more(struct op *op)
{
	return send_up_to(op, BATCH_ROWS);
}

bool op_send_zset(struct op *op, const struct zset *zset, int64_t factor, size_t skipped_word, op_step *then)
{
	op->cursor.zset = zset;
	op->cursor.offset = 0;
	op->cursor.skipped_word = skipped_word;
	op->cursor.factor = factor;
	op->cursor.then = then;
	return op_then(op, send_more);
}

bool op_send_batch(struct op *op, const struct zset *zset, size_t *offset, size_t most, op_step *then)
{
	op_send_zset(op, zset, 1, 0, then);
	op->cursor.offset = *offset;

	bool good = send_up_to(op, most);

	*offset = op->cursor.offset ?: zset->table.entries.size;
	return good && op_then(op, then);
}

struct row_batch op_make_unmatched(const struct op *op, struct arena *arena)
{
	struct row_batch unmatched = row_batch_new(arena, op->node->row.count, 0);
	struct vector nulls = vector_new(arena, TYPE_NULL, op->scheduler->capacity);

	vector_fill(&nulls, &(struct value){ 0 }, op->scheduler->capacity);
	for (size_t i = 0; i < unmatched.width; i++)
		unmatched.columns[i] = nulls;
	unmatched.keyless = true;
	return unmatched;
}

bool op_send_unmatched(struct op *op, struct row_batch *unmatched, const struct row_batch *rows)
{
	memcpy(unmatched->columns, rows->columns, rows->width * sizeof *rows->columns);
	unmatched->weights = rows->weights;
	unmatched->count = rows->count;
	return op_send(op, unmatched, NULL);
}

static bool add_keyless_rows(struct op *op, struct zset *zset, const struct row_batch *rows)
{
	struct row_keys *keys = &op->scheduler->keys;

	for (size_t row = 0; row < rows->count; row++) {
		row_batch_get(rows, row, op->row);
		if (!row_keys_encode_values(keys, KEYLESS_PREFIX, op->row, rows->width, op_error(op)) ||
		    !zset_add(zset, keys->keys->bytes, keys->keys->size, rows->weights[row], op_error(op)))
			return false;
	}
	return true;
}

bool op_add_rows(struct op *op, struct zset *zset, const struct row_batch *rows)
{
	struct row_keys *keys = &op->scheduler->keys;
	int64_t *words[HASH_TABLE_BATCH];
	bool listed = zset->table.listed;

	if (rows->keyless)
		return add_keyless_rows(op, zset, rows);
	for (size_t first = 0; first < rows->count; first += keys->count) {
		if (!row_keys_encode(keys, rows->columns, rows->width, first, rows->count, op_error(op)) ||
		    (!listed && !zset_enter_all(zset, keys->keys, keys->count, words, op_error(op))))
			return false;
		for (size_t i = 0; i < keys->count; i++) {
			int64_t weight = rows->weights[first + i];

			if (!listed && __builtin_add_overflow(*words[i], weight, &weight))
				return weight_overflow(op_error(op));
			if (!listed)
				zset_weigh(zset, entry_of_words(words[i]), weight);
			else if (!zset_add(zset, keys->keys[i].bytes, keys->keys[i].size, weight, op_error(op)))
				return false;
		}
	}
	return true;
}

int64_t op_tick_if(const struct op *op, bool due)
{
	return due ? schedule_next(&op->node->schedule, op->scheduler->now) : INT64_MAX;
}

int64_t op_tick_in_hand(const struct op *op)
{
	return op->node->on_demand ? INT64_MAX : schedule_next(&op->node->schedule, op->scheduler->clock);
}

void op_lose(struct op *op, int64_t until)
{
	op->lossy_until = MAX(op->lossy_until, until);
}

size_t op_memory(const struct op *op)
{
	size_t memory = hash_table_memory(&op->derived) + pane_list_memory(&op->panes);

	for (size_t i = 0; i < op->zset_count; i++)
		memory += hash_table_memory(&op->zsets[i].table);
	return memory + (op->type->other_memory ? op->type->other_memory(op) : 0);
}

double op_gauge(struct op *op, struct value value)
{
	double size = value.type == TYPE_NULL ? 0 : value_number(&value);

	op->largest = size < 0 ? INFINITY : MAX(size, op->largest);
	return size;
}

/* As unsigned, the bits of a value below zero are the greatest, and those of the other FLOATs are in their order. Only
 * a FLOAT's -0 needs a closer look. A query that reads only fed rows, and takes no sample of them, has no error to
 * bound. */
void op_gauge_column(struct op *op, const struct vector *values, size_t count)
{
	const uint64_t *bits = (const uint64_t *)values->integers;
	const struct circuit *circuit = op->scheduler->circuit;
	uint64_t greatest = 0;

	if (isinf(op->largest) || (op->scheduler->live && !circuit->pass_count && !circuit->estimator_count))
		return;
	for (size_t row = 0; row < count; row++)
		if (__builtin_expect(bits[row] > greatest, false) && (values->type != TYPE_FLOAT || values->reals[row]))
			greatest = bits[row];
	op_gauge(op, value_integer(values->type, (int64_t)greatest));
}

/* A value that cannot be computed may be of a row that will be filtered out, so that is no failure here. */
double op_gauge_expr(struct op *op, const struct expr *expr)
{
	struct error ignored;

	return op_gauge(op, expr_evaluate(expr, &(struct evaluation){
							.row = op->row, .error = &ignored, .texts = &op->texts }));
}

void op_note_sample_error(struct op *op, int64_t pane, struct sample_error error)
{
	int64_t clock = op->scheduler->clock, start = pane ? clock - clock % pane : -SAMPLE_ERROR_EVER;

	if (sample_error_exists(error))
		sample_errors_add(&op_coverage(op)->sample_errors, start, pane ? start + pane : SAMPLE_ERROR_EVER,
				  error);
}

void verdict_multiply(struct verdict *verdict, int64_t fanout)
{
	verdict->sample_error.count *= (double)MAX(fanout, 1);
	verdict->sample_error.sum *= (double)MAX(fanout, 1);
	verdict->sample_error.slack *= (double)MAX(fanout, 1);
}
