#include "cql/upgrade/conversion.h"

#include <math.h>

/* The arrays of a column of one row. */
struct one_value {
	struct value value;
	bool null;
};

/* An old row had at most a count more for each column. */
void conversion_start(struct conversion *conversion)
{
	struct arena *arena = &conversion->arena;
	size_t width = 1;

	for_each_op(conversion->scheduler, op)
		width = MAX(width, 3 * op->node->row.count + COLUMN_LIMIT);
	conversion->counterparts = arena_new(arena, struct counterpart, conversion->scheduler->circuit->node_count);
	conversion->old_values = arena_new(arena, struct value, width);
	conversion->new_values = arena_new(arena, struct value, width);
	conversion->totals = arena_new(arena, struct old_total, width);
	conversion->columns = arena_new(arena, struct vector, width);
	conversion->cells = arena_new(arena, struct one_value, width);
}

void conversion_abandon(struct conversion *conversion)
{
	if (conversion->compiler.error->kind == ERROR_NONE)
		checkpoint_refuse(conversion->compiler.error);
	compiler_abandon(&conversion->compiler);
}

size_t conversion_guess(struct conversion *conversion, size_t count)
{
	struct guesses *guesses = &conversion->guesses;

	conversion_check(conversion, guesses->count < LENGTH(guesses->items));
	guesses->items[guesses->count].count = count;
	return guesses->items[guesses->count++].chosen;
}

bool conversion_guess_again(struct conversion *conversion)
{
	struct guesses *guesses = &conversion->guesses;
	size_t place = guesses->count;

	arena_free(&conversion->arena);
	conversion->nodes = NULL;
	conversion->sources = NULL;
	conversion->node_count = conversion->source_count = guesses->count = 0;
	conversion->estimates = (struct exprs){ 0 };
	while (place--) {
		if (++guesses->items[place].chosen < guesses->items[place].count)
			return true;
		guesses->items[place].chosen = 0;
	}
	return false;
}

struct hash_table *conversion_read(struct conversion *conversion, size_t slot, int64_t piece, size_t word_count)
{
	struct hash_table *table = &conversion->tables[slot];

	hash_table_free(table);
	table->word_count = word_count;
	conversion_check(conversion, old_read_entries(conversion->old, piece, table, conversion->compiler.error));
	return table;
}

/* Version 1 took an estimate's variance to be the most that it can be, which is the estimate times the most that one
 * draw adds. */
void conversion_convert_row(struct conversion *conversion, const struct op *op)
{
	const size_t *places = counterpart_of(conversion, op)->row.places;

	for (size_t i = 0; i < op->node->row.count; i++) {
		const struct expr *column = op->node->row.items[i];
		struct value value = places[i] == NO_COLUMN ? (struct value){ 0 } : conversion->old_values[places[i]];

		if (places[i] != NO_COLUMN && column->kind == EXPR_AGGREGATE && aggregate_is_variance(column))
			value = value_real((value.type ? value_number(&value) : 0) *
					   (column->aggregate->fold == FOLD_SUM_VARIANCE ? conversion->heaviest.sum
											 : conversion->heaviest.count));
		conversion->new_values[i] = value;
	}
}

void conversion_read_row(struct conversion *conversion, const struct op *op, const uint8_t *tuple)
{
	tuple_get_row(tuple, conversion->old_values, counterpart_of(conversion, op)->row.columns.count);
	conversion_convert_row(conversion, op);
}

struct entry *conversion_hold_row(struct conversion *conversion, struct zset *zset, struct hash_table_key prefix,
				  size_t width, int64_t weight)
{
	struct row_keys *keys = &conversion->scheduler->keys;
	struct error *error = conversion->compiler.error;

	conversion_check(conversion, row_keys_encode_values(keys, prefix, conversion->new_values, width, error));

	struct entry *entry = zset_add(zset, keys->keys->bytes, keys->keys->size, weight, error);

	conversion_check(conversion, entry);
	return entry;
}

static void set_column(struct conversion *conversion, size_t place, enum type type, const struct value *value)
{
	struct one_value *cell = &conversion->cells[place];
	struct vector *column = &conversion->columns[place];

	*column = (struct vector){ .type = type, .nulls = &cell->null, .integers = &cell->value.integer };
	if (type_is_wide(type))
		column->values = &cell->value;
	vector_set(column, 0, value);
}

const struct vector *conversion_columns(struct conversion *conversion, const struct value *values, size_t count)
{
	for (size_t i = 0; i < count; i++)
		set_column(conversion, i, values[i].type, &values[i]);
	return conversion->columns;
}

static void run(struct conversion *conversion, bool started)
{
	conversion_check(conversion, started);
	while (scheduler_is_busy(conversion->scheduler))
		conversion_check(conversion, scheduler_step(conversion->scheduler));
}

static struct row_batch batch_of(struct conversion *conversion, const struct op *op, int64_t *weight)
{
	const struct exprs *row = &op->node->row;

	for (size_t i = 0; i < row->count; i++)
		set_column(conversion, i, row->items[i]->type, &conversion->new_values[i]);
	return (struct row_batch){ .columns = conversion->columns, .width = row->count, .count = 1, .weights = weight };
}

void conversion_send(struct conversion *conversion, struct op *op, int64_t weight)
{
	struct row_batch batch = batch_of(conversion, op, &weight);

	run(conversion, !weight || scheduler_push(op->parent, op->side, &batch));
}

void conversion_give(struct conversion *conversion, struct op *source, int64_t time, int64_t weight)
{
	struct row_batch batch = batch_of(conversion, source, &weight);

	batch.times = &time;
	run(conversion, !weight || scheduler_push(source, 0, &batch));
}

static bool relay_rows(struct op *op, size_t side, const struct row_batch *rows)
{
	(void)side;
	return !op->parent || op_send(op, rows, NULL);
}

/* Stands above the one operator that is to tick. */
static const struct op_type relay_op = { .size = sizeof(struct op), .push = relay_rows };

static bool tick_below_relay(struct op *op)
{
	return !op->parent || op->parent->type != &relay_op || scheduler_call(op, op->type->tick);
}

void conversion_tick(struct conversion *conversion, struct op *op, bool heard)
{
	struct op *parent = op->parent;
	struct op relay = { .type = &relay_op,
			    .node = parent->node,
			    .scheduler = op->scheduler,
			    .parent = heard ? parent : NULL,
			    .side = op->side };

	op->parent = &relay;
	run(conversion, scheduler_visit(op->scheduler, tick_below_relay));
	op->parent = parent;
}

void conversion_mark(struct conversion *conversion, int64_t from, int64_t to, enum quality quality)
{
	struct scheduler *scheduler = conversion->scheduler;

	for (size_t i = 0; i <= scheduler->circuit->pass_count; i++)
		coverage_add(&scheduler->coverages[i], (struct gap){ .from = from, .to = to, .quality = quality });
}
