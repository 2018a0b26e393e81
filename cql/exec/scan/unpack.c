#include "cql/exec/scan/unpack.h"

#include <math.h>
#include <sys/param.h>

void unpack_start(struct unpack *unpack, struct arena *arena, const struct scan *scan, const struct iface_names *ifaces,
		  size_t capacity)
{
	struct batch_shape shape = { .arena = arena, .width = scan->key_count, .capacity = capacity };
	struct exprs keys = { .items = arena_new(arena, const struct expr *, scan->key_count),
			      .count = scan->key_count };
	const struct exprs *totals = &scan->pass.totals;

	*unpack = (struct unpack){ .scan = scan,
				   .ifaces = ifaces,
				   .keys = row_batch_new(arena, scan->key_count, capacity),
				   .values = batch_exprs_new(shape, &scan->groups),
				   .arguments = arena_new(arena, struct batch_expr, scan->fold_count),
				   .totals = arena_new(arena, struct vector, totals->count),
				   .unknown = vector_new(arena, TYPE_NULL, capacity),
				   .slots = arena_new(arena, const uint64_t *, capacity),
				   .rows = row_batch_new(arena, scan->groups.count + totals->count, capacity) };
	unpack->rows.times = arena_new(arena, int64_t, capacity);
	vector_fill(&unpack->unknown, &(struct value){ 0 }, capacity);
	for (size_t i = 0; i < scan->key_count; i++) {
		keys.items[i] = scan->keys[i].expr;
		unpack->keys.columns[i] = vector_new(arena, keys.items[i]->type, capacity);
	}
	unpack->filter = batch_filter_new(shape, scan->other_filters, &keys, NULL);
	for (size_t i = 0; i < totals->count; i++)
		unpack->totals[i] = vector_new(arena, totals->items[i]->type, capacity);
	for (size_t i = 0; i < scan->fold_count; i++) {
		if (!scan->sources[i].argument)
			continue;
		unpack->arguments[i] = batch_expr_new(shape, scan->sources[i].argument, scan->sources[i].filter);
	}
}

static struct value decode_text(const struct unpack *unpack, const struct column *column, int64_t code)
{
	static const char *const directions[] = { [DIRECTION_IN] = "in", [DIRECTION_OUT] = "out" };
	const char *text = column->coding == CODING_IFACE ? unpack->ifaces->name(unpack->ifaces, (uint32_t)code)
							  : directions[code];

	return text ? value_string(text) : (struct value){ 0 };
}

static void decode_address(const struct packed_part *parts, const struct scan_key *key, const uint64_t *slot,
			   struct value *value)
{
	for (size_t i = 0; i < 4; i++)
		memcpy(value->address + 4 * i, &(uint32_t){ (uint32_t)partial_part(&parts[key->words[i]], slot) }, 4);
	value->type = key->expr->type;
	value->ipv6 = partial_part(&parts[key->words[WORD_IPV6]], slot);
	value->bits = value->type == TYPE_PREFIX ? (uint8_t)partial_part(&parts[key->words[WORD_BITS]], slot)
		      : value->ipv6              ? 128
						 : 32;
}

static void decode_nulls(struct packed_part known, const uint64_t *const *slots, size_t count, bool *restrict nulls)
{
	uint64_t bit = known.mask << known.shift;

	if (!bit)
		memset(nulls, !known.low, count);
	for (size_t row = 0; bit && row < count; row++)
		nulls[row] = !(slots[row][known.word] & bit);
}

static void decode_key(const struct unpack *unpack, const struct packed_part *parts, size_t which)
{
	const struct scan_key *key = &unpack->scan->keys[which];
	const struct packed_part first = parts[key->words[0]], *ipv6 = &parts[key->words[WORD_IPV6]];
	const struct vector to = unpack->keys.columns[which];
	const uint64_t *const *slots = unpack->slots;
	size_t count = unpack->keys.count;

	decode_nulls(parts[key->known], slots, count, to.nulls);
	if (!type_is_wide(to.type)) {
		for (size_t row = 0; row < count; row++)
			to.integers[row] = partial_part(&first, slots[row]) & ((int64_t)to.nulls[row] - 1);
		return;
	}
	memset(to.values, 0, count * sizeof *to.values);
	if (to.type == TYPE_IP && !ipv6->mask && !ipv6->low && !memchr(to.nulls, true, count)) {
		for (size_t row = 0; row < count; row++) {
			memcpy(to.values[row].address, &(uint32_t){ (uint32_t)partial_part(&first, slots[row]) }, 4);
			to.values[row].type = TYPE_IP;
			to.values[row].bits = 32;
		}
		return;
	}
	for (size_t row = 0, named = count; row < count; row++) { /* `named` is the last row whose text was looked up */
		int64_t code = partial_part(&first, slots[row]);

		if (!to.nulls[row] && named < count && code == partial_part(&first, slots[named]))
			to.values[row] = to.values[named];
		else if (!to.nulls[row] && to.type == TYPE_TEXT)
			to.values[named = row] = decode_text(unpack, key->expr->column, code);
		else if (!to.nulls[row])
			decode_address(parts, key, slots[row], &to.values[row]);
		to.nulls[row] = to.values[row].type == TYPE_NULL;
	}
}

#define READ(type)                                                                                                     \
	for (size_t i = 0; i < count; i++)                                                                             \
	totals[i] = cell_total(&cell, *(const type *)((const uint8_t *)slots[i] + cell.offset))

static void read_totals(struct cell cell, const uint64_t *const *slots, size_t count, int64_t *restrict totals)
{
	if (cell.width == 8)
		READ(uint64_t);
	else if (cell.width == 4)
		READ(uint32_t);
	else if (cell.width == 2)
		READ(uint16_t);
	else
		READ(uint8_t);
}

/* What each packet of such rows counts as. */
static int64_t scale_of(const struct unpack *unpack, uint64_t rate)
{
	return unpack->scan->pass.sample.listed ? 1 : (int64_t)MAX(rate, 1);
}

/* A sampled row with no peaks came through the ring by itself, and is one draw. */
static bool has_peaks(const struct scan *scan, const struct layout *layout)
{
	return scan->siblings && scan->siblings < layout->cell_count;
}

/* The most that one draw adds to a fold's total in a sampled row, before it is scaled. */
static double heaviest_draw(const struct scan *scan, size_t fold, const struct layout *layout, const uint64_t *slot)
{
	const struct fold_source *source = &scan->sources[fold];
	const struct cell *cells = layout->cells;
	bool sums = scan->folds[fold].kind == FOLD_SUM;

	if (!has_peaks(scan, layout))
		return fabs((double)partial_total(&cells[sums ? source->value : 0], slot));
	return ((double)partial_total(&cells[scan->siblings], slot) + 1) *
	       (sums ? (double)partial_total(&cells[source->max], slot) : 1);
}

struct sample_error unpack_sample_error(const struct unpack *unpack, const struct partials *partials, size_t row)
{
	const struct scan *scan = unpack->scan;
	const struct layout *layout = partials->layout;
	const uint64_t *slot = partials->slots[row];
	double rate = (double)partials->rate;
	struct sample_error error = {
		.count = rate * (has_peaks(scan, layout)
					 ? (double)partial_total(&layout->cells[scan->siblings], slot) + 1
					 : MAX((double)partial_total(layout->cells, slot), 1))
	};

	for (size_t i = 0; i < scan->fold_count; i++)
		if (scan->folds[i].kind ==
		    FOLD_SUM) /* of one that is computed here, the values not drawn are unknown */
			error.sum = fmax(error.sum, scan->sources[i].argument
							    ? INFINITY
							    : rate * heaviest_draw(scan, i, layout, slot));
	return error;
}

/* A variance is rate * (rate - 1) * draw * total. It is scaled by the rate later, as every total is. */
static void read_variances(const struct unpack *unpack, const struct partials *partials, size_t fold,
			   const struct vector *to)
{
	const struct scan *scan = unpack->scan;
	const struct fold_source *source = &scan->sources[fold];
	const struct cell *total = &partials->layout->cells[source->argument ? 0
							    : source->value  ? source->value
									     : source->count];

	for (size_t row = 0; row < unpack->rows.count; row++)
		to->reals[row] = (double)(partials->rate - 1) * (double)partial_total(total, unpack->slots[row]) *
				 heaviest_draw(scan, fold, partials->layout, unpack->slots[row]);
}

/* The fold of a value that each of the row's packets has. */
static bool compute_total(struct unpack *unpack, size_t which, const struct row_batch *keys,
			  struct evaluation *evaluation)
{
	const struct expr *call = unpack->scan->pass.totals.items[which];
	const struct vector *to = &unpack->totals[which];
	enum fold_kind kind = call->aggregate->fold;
	struct vector values;

	if (!batch_exprs_evaluate(&unpack->arguments[unpack->scan->fold_of_total[which]], 1, keys, evaluation, &values))
		return false;
	for (size_t row = 0; row < keys->count; row++) {
		struct value value = vector_get(&values, row);

		if (kind == FOLD_COUNT)
			value = value_integer(TYPE_INT, values.nulls[row] ? 0 : keys->weights[row]);
		else if (kind == FOLD_SUM && __builtin_mul_overflow(value.integer, keys->weights[row], &value.integer))
			evaluation_overflow(evaluation, call);
		vector_set(to, row, &value);
	}
	return !evaluation->failed;
}

static void read_total(const struct unpack *unpack, const struct cell *cells, size_t which)
{
	const struct fold_source *source = &unpack->scan->sources[unpack->scan->fold_of_total[which]];
	const struct vector to = unpack->totals[which];
	size_t count = unpack->rows.count;

	read_totals(cells[source->value ? source->value : source->count], unpack->slots, count, to.integers);
	memset(to.nulls, 0, count);
	for (size_t row = 0; source->value && source->count && row < count; row++) {
		to.nulls[row] = !partial_total(&cells[source->count], unpack->slots[row]);
		to.integers[row] = to.nulls[row] ? 0 : to.integers[row];
	}
}

/* Leaves out the rows of a sample that only tell of what was not drawn. */
static void load_slots(struct unpack *unpack, const struct partials *partials, size_t first, size_t count)
{
	size_t kept = partials->rate <= 1 ? count : 0;

	memcpy(unpack->slots, partials->slots + first, kept * sizeof *unpack->slots);
	memcpy(unpack->rows.times, partials->times + first, kept * sizeof *partials->times);
	for (size_t row = first; partials->rate > 1 && row < first + count; row++) {
		unpack->slots[kept] = partials->slots[row];
		unpack->rows.times[kept] = partials->times[row];
		kept += partial_total(partials->layout->cells, partials->slots[row]) != 0;
	}
	unpack->keys.count = kept;
	read_totals(*partials->layout->cells, unpack->slots, kept, unpack->keys.weights);
}

bool unpack_rows(struct unpack *unpack, const struct partials *partials, size_t first, size_t count,
		 struct evaluation *evaluation)
{
	const struct scan *scan = unpack->scan;
	struct row_batch *rows = &unpack->rows;
	int64_t scale = scale_of(unpack, partials->rate);

	load_slots(unpack, partials, first, count);
	for (size_t i = 0; i < scan->key_count; i++)
		decode_key(unpack, partials->layout->parts, i);

	const struct row_batch *keys = batch_filter_apply(&unpack->filter, &unpack->keys, evaluation);

	if (!keys || !batch_exprs_evaluate(unpack->values, scan->groups.count, keys, evaluation, rows->columns))
		return false;
	for (size_t row = 0; keys != &unpack->keys && row < keys->count; row++) {
		unpack->slots[row] = unpack->slots[unpack->filter.selection[row]];
		rows->times[row] = rows->times[unpack->filter.selection[row]];
	}
	rows->count = keys->count;
	rows->keyless = false;
	memcpy(rows->weights, keys->weights, keys->count * sizeof *rows->weights);
	for (size_t row = 0; (scale > 1 || scan->pass.fixed_size) && row < keys->count; row++)
		rows->weights[row] = scan->pass.fixed_size ? scale : keys->weights[row] * scale;
	for (size_t i = 0; i < scan->pass.totals.count; i++) {
		bool variance = aggregate_is_variance(scan->pass.totals.items[i]);

		rows->columns[scan->groups.count + i] =
			variance && partials->rate <= 1 ? unpack->unknown : unpack->totals[i];
		if (variance && partials->rate > 1)
			read_variances(unpack, partials, scan->fold_of_total[i], &unpack->totals[i]);
		else if (!variance && !scan->sources[scan->fold_of_total[i]].argument)
			read_total(unpack, partials->layout->cells, i);
		else if (!variance && !compute_total(unpack, i, keys, evaluation))
			return false;
	}
	return true;
}

void unpack_loss(struct unpack *unpack, const struct loss *loss)
{
	const struct scan *scan = unpack->scan;
	struct row_batch *rows = &unpack->rows;

	for (size_t i = 0; i < rows->width; i++)
		rows->columns[i] = unpack->unknown;
	for (size_t i = 0; i < scan->pass.totals.count; i++) {
		const struct fold_source *source = &scan->sources[scan->fold_of_total[i]];
		struct value total = value_integer(unpack->totals[i].type,
						   loss->totals[source->value ? source->value : source->count]);

		if (source->argument || aggregate_is_variance(scan->pass.totals.items[i]) ||
		    (source->value && !loss->totals[source->count]))
			continue;
		vector_set(&unpack->totals[i], 0, &total);
		rows->columns[scan->groups.count + i] = unpack->totals[i];
	}
	rows->weights[0] = loss->totals[0] * scale_of(unpack, loss->rate);
	rows->times[0] = loss->last;
	rows->count = 1;
	rows->keyless = true;
}
