#include "cql/exec/scan/unpack.h"

#include <math.h>
#include <sys/param.h>

#include "cql/types/tuple.h"

/* An INT or IP that the lower half grouped by as it is goes from the slot to the tuple with no value between. */
static bool is_direct(const struct expr *group)
{
	return group->kind == EXPR_INPUT && (group->type == TYPE_INT || group->type == TYPE_IP);
}

void unpack_start(struct unpack *unpack, struct arena *arena, const struct scan *scan,
		  const struct state_layout *states, const struct iface_names *ifaces, bool plain)
{
	*unpack = (struct unpack){ scan, states, ifaces, .read = arena_new(arena, bool, scan->key_count),
				   .tuple_room = exprs_tuple_size(&scan->groups) };
	expr_mark_inputs(scan->residue, unpack->read);
	for (size_t i = 0; i < scan->groups.count; i++)
		if (plain || !is_direct(scan->groups.items[i]))
			expr_mark_inputs(scan->groups.items[i], unpack->read);
	for (size_t i = 0; i < states->count; i++) {
		expr_mark_inputs(scan->sources[i].argument, unpack->read);
		expr_mark_inputs(scan->sources[i].filter, unpack->read);
	}
	for (size_t i = 0; i < scan->key_count; i++)
		unpack->evaluates |= unpack->read[i];
	unpack->values = arena_new(arena, struct value, PARTIAL_BATCH * scan->key_count);
	unpack->tuples = arena_new(arena, uint8_t, plain ? 0 : PARTIAL_BATCH * unpack->tuple_room);
}

static struct value decode_text(const struct unpack *unpack, const struct column *column, int64_t code)
{
	static const char *const directions[] = { [DIRECTION_IN] = "in", [DIRECTION_OUT] = "out" };
	const char *text = column->coding == CODING_IFACE ? unpack->ifaces->name(unpack->ifaces, (uint32_t)code)
							  : directions[code];

	return text ? value_string(text) : (struct value){ 0 };
}

static void decode_key(const struct unpack *unpack, const struct scan_key *key, const uint64_t *slot,
		       struct value *value)
{
	const struct packed_part *parts = unpack->rows.layout->parts;
	enum type type = key->expr->type;

	if (!partial_part(&parts[key->known], slot)) {
		*value = (struct value){ 0 };
	} else if (type == TYPE_TEXT) {
		*value = decode_text(unpack, key->expr->column, partial_part(&parts[key->words[0]], slot));
	} else if (lowered_word_count(type) == 1) {
		*value = value_integer(type, partial_part(&parts[key->words[0]], slot));
	} else {
		for (size_t i = 0; i < 4; i++)
			memcpy(value->address + 4 * i,
			       &(uint32_t){ (uint32_t)partial_part(&parts[key->words[i]], slot) }, 4);
		value->type = type;
		value->ipv6 = partial_part(&parts[key->words[WORD_IPV6]], slot);
		value->bits = value->ipv6 ? 128 : 32;
		if (type == TYPE_PREFIX)
			value->bits = (uint8_t)partial_part(&parts[key->words[WORD_BITS]], slot);
	}
}

static struct evaluation *at_row(struct unpack *unpack, size_t row)
{
	unpack->evaluation.row = unpack->values + row * unpack->scan->key_count;
	return &unpack->evaluation;
}

static int64_t scale_of(const struct unpack *unpack, uint64_t rate)
{
	return unpack->scan->lower.sample.listed ? 1 : (int64_t)MAX(rate, 1);
}

void unpack_load(struct unpack *unpack, const struct partials *partials, struct error *error)
{
	const struct scan *scan = unpack->scan;
	struct partials *rows = &unpack->rows;

	unpack->evaluation.error = error;
	rows->layout = partials->layout;
	rows->count = 0;
	rows->rate = partials->rate;
	unpack->scale = scale_of(unpack, partials->rate);
	if (rows->rate <= 1 && !unpack->evaluates && !scan->residue) {
		rows->count = partials->count;
		memcpy(rows->slots, partials->slots, rows->count * sizeof *rows->slots);
		memcpy(rows->times, partials->times, rows->count * sizeof *rows->times);
		return;
	}
	for (size_t i = 0; i < partials->count; i++) {
		if (rows->rate > 1 && !partial_total(rows->layout->cells, partials->slots[i]))
			continue; /* it only tells of what was not drawn */
		for (size_t key = 0; unpack->evaluates && key < scan->key_count; key++)
			if (unpack->read[key])
				decode_key(unpack, &scan->keys[key], partials->slots[i],
					   &unpack->values[rows->count * scan->key_count + key]);
		if (scan->residue && !expr_test(scan->residue, at_row(unpack, rows->count)))
			continue;
		rows->slots[rows->count] = partials->slots[i];
		rows->times[rows->count++] = partials->times[i];
	}
}

void unpack_values(struct unpack *unpack, size_t row, struct value *values)
{
	for (size_t i = 0; i < unpack->scan->groups.count; i++)
		values[i] = expr_evaluate(unpack->scan->groups.items[i], at_row(unpack, row));
}

/* A part that is 0 or 1, tested with one AND. */
struct flag {
	size_t word;
	uint64_t bit, low;
};

static struct flag flag_of(const struct packed_part *part)
{
	return (struct flag){ part->word, part->mask << part->shift, (uint64_t)part->low };
}

static bool is_set(struct flag flag, const uint64_t *slot)
{
	return (slot[flag.word] & flag.bit) | flag.low;
}

static uint8_t *put_null(uint8_t *to)
{
	*to = TUPLE_NULL;
	return to + 1;
}

static void put_direct(const struct unpack *unpack, const struct scan_key *key, uint8_t **restrict ends)
{
	const struct packed_part *parts = unpack->rows.layout->parts, first = parts[key->words[0]];
	struct flag known = flag_of(&parts[key->known]), ipv6 = flag_of(&parts[key->words[WORD_IPV6]]);
	const uint64_t *const *slots = unpack->rows.slots;
	size_t count = unpack->rows.count;

	if (key->expr->type == TYPE_IP && !ipv6.bit && !ipv6.low) {
		for (size_t row = 0; row < count; row++) {
			uint32_t address = (uint32_t)partial_part(&first, slots[row]);

			ends[row] = is_set(known, slots[row]) ? tuple_put_ipv4(ends[row], (const uint8_t *)&address)
							      : put_null(ends[row]);
		}
	} else if (key->expr->type == TYPE_INT && !first.low && first.mask <= UINT16_MAX) {
		for (size_t row = 0; row < count; row++) {
			uint16_t integer = (uint16_t)(slots[row][first.word] >> first.shift & first.mask);

			ends[row] =
				is_set(known, slots[row]) ? tuple_put_short(ends[row], integer) : put_null(ends[row]);
		}
	} else {
		for (size_t row = 0; row < count; row++) {
			struct value value;

			decode_key(unpack, key, slots[row], &value);
			ends[row] = tuple_put(ends[row], &value);
		}
	}
}

void unpack_make_tuples(struct unpack *unpack)
{
	const struct exprs *groups = &unpack->scan->groups;
	size_t count = unpack->rows.count;
	uint8_t *ends[PARTIAL_BATCH];

	for (size_t row = 0; row < count; row++)
		unpack->groups[row].bytes = ends[row] = unpack->tuples + row * unpack->tuple_room;
	for (size_t i = 0; i < groups->count; i++) {
		const struct expr *group = groups->items[i];

		if (is_direct(group)) {
			put_direct(unpack, &unpack->scan->keys[group->input.index], ends);
			continue;
		}
		for (size_t row = 0; row < count; row++) {
			struct value value = expr_evaluate(group, at_row(unpack, row));

			ends[row] = tuple_put(ends[row], &value);
		}
	}
	for (size_t row = 0; row < count; row++)
		unpack->groups[row].size = (uint32_t)(ends[row] - unpack->groups[row].bytes);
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

static void fold_values(struct unpack *unpack, size_t fold, size_t first, struct state_totals weights)
{
	const struct fold_source *source = &unpack->scan->sources[fold];

	for (size_t i = 0; i < weights.count; i++) {
		if (!expr_test(source->filter, at_row(unpack, first + i)))
			continue;

		struct value value = expr_evaluate(source->argument, &unpack->evaluation);

		state_take_value(unpack->states, fold, weights.states[i], &value, weights.counts[i] * weights.scale);
	}
}

void unpack_fold(struct unpack *unpack, size_t first, size_t count, int64_t *const *states)
{
	const struct cell *cells = unpack->rows.layout->cells;
	const uint64_t *const *slots = unpack->rows.slots + first;
	int64_t weights[PARTIAL_BATCH], counts[PARTIAL_BATCH], values[PARTIAL_BATCH], scale = unpack->scale;

	read_totals(*cells, slots, count, weights);
	for (size_t i = 0; i < count; i++)
		states[i][0] += weights[i] * scale;
	for (size_t fold = 0; fold < unpack->states->count; fold++) {
		const struct fold_source *source = &unpack->scan->sources[fold];
		struct state_totals totals = { states, source->count ? counts : weights, values, count, scale };

		if (source->argument) {
			fold_values(unpack, fold, first, (struct state_totals){ states, weights, NULL, count, scale });
			continue;
		}
		read_totals(cells[source->count], slots, source->count ? count : 0, counts);
		read_totals(cells[source->value], slots, source->value ? count : 0, values);
		state_take_totals(&unpack->states->cells[fold], totals);
	}
}

struct sample_error unpack_peaks(const struct unpack *unpack, const struct partials *partials, size_t row)
{
	const struct scan *scan = unpack->scan;
	const struct cell *cells = partials->layout->cells;
	struct sample_error sample_error = { .count = (double)partials->rate };

	if (!scan->siblings || scan->siblings >= partials->layout->cell_count)
		return sample_error;
	sample_error.count *= (double)partial_total(&cells[scan->siblings], partials->slots[row]) + 1;
	for (size_t i = 0; i < unpack->states->count; i++)
		if (scan->sources[i].peak)
			sample_error.sum = MAX(sample_error.sum,
					       sample_error.count * (double)partial_total(&cells[scan->sources[i].peak],
											  partials->slots[row]));
	return sample_error;
}

/* A row with no peaks came through the ring by itself, and is one draw. */
struct sample_error unpack_fold_sample_error(struct unpack *unpack, size_t row, int64_t *state)
{
	const struct scan *scan = unpack->scan;
	const struct cell *cells = unpack->rows.layout->cells;
	const uint64_t *slot = unpack->rows.slots[row];
	bool peaked = scan->siblings && scan->siblings < unpack->rows.layout->cell_count;
	bool unbounded = false; /* a sum is worked out up here, so nothing is known of the values that were not drawn */
	double rate = (double)unpack->rows.rate, packets = (double)partial_total(cells, slot), heaviest = 0;
	double segments = peaked ? (double)partial_total(&cells[scan->siblings], slot) + 1 : packets;

	for (size_t i = 0; i < unpack->states->count; i++) {
		const struct state_cell *cell = &unpack->states->cells[i];
		const struct fold_source *source = &scan->sources[i];
		bool sums = cell->kind >= STATE_SUM;
		double total, draw = segments;

		if (!cell->variance)
			continue;
		if (!source->argument) {
			total = (double)partial_total(&cells[sums ? source->value : source->count], slot);
			if (sums && total)
				draw = peaked ? segments * (double)partial_total(&cells[source->peak], slot) : total;
		} else {
			struct value value = expr_test(source->filter, at_row(unpack, row))
						     ? expr_evaluate(source->argument, &unpack->evaluation)
						     : (struct value){ 0 };
			double each = value.type == TYPE_NULL ? 0 : sums ? value_number(&value) : 1;

			total = each * packets;
			draw *= each;
			unbounded |= sums;
		}
		state_add_variance(cell, state, rate * (rate - 1) * draw * total);
		heaviest = sums && total ? MAX(heaviest, fabs(draw)) : heaviest;
	}
	return (struct sample_error){ rate * segments, .sum = unbounded ? INFINITY : rate * heaviest };
}

void unpack_fold_loss(const struct unpack *unpack, const struct loss *loss, int64_t *state)
{
	int64_t scale = scale_of(unpack, loss->rate);

	state[0] += loss->totals[0] * scale;
	for (size_t i = 0; i < unpack->states->count; i++) {
		const struct fold_source *source = &unpack->scan->sources[i];

		if (!source->argument)
			state_take_totals(&unpack->states->cells[i],
					  (struct state_totals){ &state, &loss->totals[source->count],
								 &loss->totals[source->value], 1, scale });
	}
}
