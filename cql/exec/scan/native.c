#include "cql/exec/scan/native.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/exec/accuracy/rng.h"
#include "cql/exec/accuracy/sample_rate.h"
#include "cql/exec/scan/cell_fold.h"
#include "cql/exec/scan/term_vector.h"
#include "cql/exec/scan/top_packets.h"
#include "cql/plan/scan/term_sets.h"

enum {
	FIRST_CAPACITY = 4 * BATCH_SIZE,
	TOP_CAPACITY = 64 * BATCH_SIZE, /* of packets from which the first few are chosen; they stay in the cache */
};

/* Rows are contiguous, in order of insertion, so a flush need not look for them. */
struct native_table {
	const struct layout *layout;
	struct buffer rows;
	struct buffer index; /* 1 + a row's number, or 0; four entries for each row of capacity */
	size_t count, capacity, capacity_limit;
	size_t packets; /* since it was last empty */
	int64_t first_time;
};

/* The scan, specialised for frames of one form. All forms share the same slot layout. */
struct specialised {
	const struct term *filter;
	struct layouts layouts;
};

struct native {
	struct compiler setup;
	struct arena arena;
	const struct scan_spec *scan_spec;
	struct native_receiver *receiver;
	struct budget *budget;
	uint64_t seed;
	int64_t pane;
	struct specialised by_form[FORM_COUNT];
	bool parses_all;
	struct native_table tables[2];
	size_t table_count;
	struct buffer stack;
	struct term_vector keys[1 + KEY_WORD_LIMIT]; /* the time, then the key's words */
	uint64_t *found[BATCH_SIZE];                 /* each packet's row */
	const uint64_t *listed[BATCH_SIZE];          /* where packets are not merged: the row of each frame, or NULL */
	const struct frame_batch *batch;             /* the one being counted */
	struct selection passed, chosen;
	struct top_packets top; /* of the packets since the last native_flush */

	struct rng rng; /* scans that share a sample get the same random numbers */
	uint32_t rate;
	double log_two_over_delta;
	struct sample_rate sample_rate;
	int64_t rate_pane; /* the pane that `sample_rate` describes */
	bool sampled[BATCH_SIZE];
	uint64_t maxima[2 + KEY_WORD_LIMIT + CELL_LIMIT]; /* the last row of maxima that it sent */
	bool sent_maxima;
};

static size_t deepest_stack(const struct specialised *specialised)
{
	const struct layouts *layouts = &specialised->layouts;
	size_t depth = specialised->filter->stack;

	for (const struct layout *layout = layouts->items; layout < layouts->items + layouts->count; layout++) {
		depth = MAX(depth, layout->guard->stack);
		for (size_t i = 0; i < layout->part_count; i++)
			depth = MAX(depth, layout->parts[i].term->stack);
		for (size_t i = 0; i < layout->cell_count; i++)
			depth = MAX(depth, layout->cells[i].input->stack);
	}
	return depth;
}

/* Whether each batch's packets go to the receiver at once, in order. */
static bool lists_packets(const struct native *native)
{
	return native->scan_spec->each_packet && !native->top.rows.width;
}

static const struct assumption *assume_form(struct arena *arena, enum form form)
{
	struct assumption *plain = fast_path_assume(arena, true, form == FORM_FAST_IPV6);

	ASSUMED(plain, vlan) = term_field(arena, PACKET_FIELD(vlan), VLAN_ID_MASK);
	ASSUMED(plain, has_vlan) = term_field(arena, PACKET_FIELD(has_vlan), 1);
	return plain;
}

static void use_sets(struct arena *arena, struct specialised *specialised, uint64_t seed)
{
	struct layouts *layouts = &specialised->layouts;

	specialised->filter = term_use_sets(arena, specialised->filter, seed);
	for (struct layout *layout = layouts->items; layout < layouts->items + layouts->count; layout++) {
		layout_assume(arena, layout, &(struct assumption){ 0 }); /* for a copy of the plan's parts and cells */
		for (size_t i = 0; i < layout->part_count; i++)
			layout->parts[i].term = term_use_sets(arena, layout->parts[i].term, seed);
		for (size_t i = 0; i < layout->cell_count; i++)
			layout->cells[i].input = term_use_sets(arena, layout->cells[i].input, seed);
	}
}

static void specialise(struct compiler *compiler)
{
	struct native *native = CONTAINER_OF(compiler, struct native, setup);
	struct arena *arena = compiler->arena;
	struct specialised *parsed = &native->by_form[FORM_PARSED];

	use_sets(arena, parsed, native->seed);

	size_t depth = deepest_stack(parsed);

	native->parses_all = native->scan_spec->fixed_size || scan_spec_samples(native->scan_spec);
	for (enum form form = FORM_FAST_IPV4; !native->parses_all && form < FORM_COUNT; form++) {
		const struct assumption *plain = assume_form(arena, form);
		struct specialised *specialised = &native->by_form[form];

		native->parses_all = !fast_path_serves(plain, native->scan_spec);
		*specialised = (struct specialised){ .filter = term_assume(arena, parsed->filter, plain),
						     .layouts = parsed->layouts };
		for (size_t i = 0; i < specialised->layouts.count; i++)
			layout_assume(arena, &specialised->layouts.items[i], plain);
		depth = MAX(depth, deepest_stack(specialised));
	}
	if (!buffer_resize(&native->stack, depth * sizeof(struct term_vector), native->budget, compiler->error))
		compiler_abandon(compiler);
}

static size_t row_cost(const struct layout *layout)
{
	return 8 * native_row_words(layout) + 4 * sizeof(uint32_t);
}

static bool set_capacity(struct native *native, struct native_table *table, size_t capacity, struct error *error)
{
	if (!buffer_resize(&table->rows, capacity * 8 * native_row_words(table->layout), native->budget, error) ||
	    !buffer_resize(&table->index, 4 * capacity * sizeof(uint32_t), native->budget, error))
		return false;
	table->capacity = capacity;
	memset(table->index.bytes, 0, table->index.capacity);
	return true;
}

struct native *native_open(const struct scan *scan, const struct native_options *options, struct error *error)
{
	struct budget *budget = options->budget;
	const struct scan_spec *scan_spec = &scan->scan_spec;
	const struct layouts *layouts = &scan->layouts;
	struct native *native = calloc(1, sizeof *native);

	if (!native) {
		error_no_memory(error);
		return NULL;
	}
	*native = (struct native){ .setup = { .arena = &native->arena, .error = error },
				   .scan_spec = scan_spec,
				   .receiver = options->receiver,
				   .budget = budget,
				   .seed = options->seed | 1,
				   .pane = scan->pane,
				   .by_form[FORM_PARSED] = { .filter = scan_spec->filter, .layouts = *layouts },
				   .table_count = layouts->count,
				   .rng = { .state = rng_next(&(struct rng){ .state = ~options->rng }) *
						     scan_spec_salt(scan_spec) },
				   .rate = MAX(scan_spec->sample.one_in, 1),
				   .log_two_over_delta = options->log_two_over_delta };
	top_packets_start(&native->top, scan, budget, options->seed);

	bool good = compiler_run(&native->setup, specialise);

	for (size_t i = 0; good && i < layouts->count; i++) {
		struct native_table *table = &native->tables[i];

		table->layout = &layouts->items[i];
		table->capacity_limit = options->room / layouts->count / row_cost(table->layout);
		if (native->top.rows.width)
			table->capacity_limit = MIN(table->capacity_limit, TOP_CAPACITY);
		good = set_capacity(native, table,
				    table->capacity_limit < FIRST_CAPACITY && !lists_packets(native) ? BATCH_SIZE
												     : FIRST_CAPACITY,
				    error);
	}
	if (good)
		return native;
	native_close(native);
	return NULL;
}

void native_close(struct native *native)
{
	if (!native)
		return;
	for (size_t i = 0; i < native->table_count; i++) {
		buffer_free(&native->tables[i].rows, native->budget);
		buffer_free(&native->tables[i].index, native->budget);
	}
	buffer_free(&native->stack, native->budget);
	buffer_free(&native->top.ranks, native->budget);
	arena_free(&native->arena);
	free(native);
}

bool native_parses_all(const struct native *native)
{
	return native->parses_all;
}

size_t native_held(const struct native *native)
{
	size_t words = 0;

	for (size_t i = 0; i < native->table_count; i++)
		words += native->tables[i].count * native_row_words(native->tables[i].layout);
	return words * sizeof(uint64_t);
}

static bool flush_table(struct native *native, struct native_table *table, struct error *error)
{
	struct native_rows rows = { .layout = table->layout,
				    .table = (size_t)(table - native->tables),
				    .words = (uint64_t *)table->rows.bytes,
				    .count = table->count };

	if (!table->count)
		return true;
	if (!native->scan_spec->each_packet)
		memset(table->index.bytes, 0, table->index.capacity);
	for (size_t i = 1; native->scan_spec->sample.within && i <= table->count; i++)
		((uint64_t *)table->rows.bytes)[i * native_row_words(table->layout) - 1] = native->rate;
	if (native->top.rows.width &&
	    !top_packets_take(&native->top, table->layout, (uint64_t *)table->rows.bytes, &rows.count, error))
		return false;
	rows.words += (table->count - rows.count) * native_row_words(table->layout);
	table->count = table->packets = 0;
	return !rows.count || native->receiver->take(native->receiver, &rows, error);
}

bool native_flush(struct native *native, struct error *error)
{
	for (size_t i = 0; i < native->table_count; i++)
		if (!flush_table(native, &native->tables[i], error))
			return false;
	top_rows_forget(&native->top.rows); /* the receiver may yet drop what it was given */
	return true;
}

/* A table that fills within one pane grows. One whose pane has ended is flushed, to stay in the cache, unless it holds
 * so little that clearing its index would cost more. */
static bool make_room(struct native *native, struct native_table *table, int64_t time, struct error *error)
{
	bool full = table->count + BATCH_SIZE > table->capacity, passed = time != table->first_time;

	if (table->count && (full || (passed && table->count >= table->capacity / 16) ||
			     table->packets + BATCH_SIZE > table->layout->count_limit)) {
		size_t grown = 4 * table->capacity <= table->capacity_limit ? 4 * table->capacity : 2 * table->capacity;

		if (!flush_table(native, table, error))
			return false;
		if (full && !passed && grown <= table->capacity_limit && !set_capacity(native, table, grown, error))
			return false;
	}
	if (!table->count)
		table->first_time = time;
	return true;
}

/* The result is valid until the next call. */
static const int64_t *compute(struct native *native, const struct term *term, const struct selection *selection)
{
	struct term_vector *stack = (struct term_vector *)native->stack.bytes;

	term_vector_compute(term, native->batch, selection, stack);
	return stack->values;
}

static uint64_t pack(const struct packed_part *part, int64_t value)
{
	return ((uint64_t)value - (uint64_t)part->low) << part->shift;
}

/* Not inlined, or gcc forgets that the arrays do not overlap. */
static __attribute__((noinline)) void pack_values(struct packed_part part, const int64_t *restrict values,
						  int64_t *restrict words, size_t count)
{
	EACH(i, count)
		words[i] |= (int64_t)pack(&part, values[i]);
}

static void build_keys(struct native *native, const struct layout *layout, const struct selection *selection)
{
	const struct packed_part *end = layout->parts + layout->part_count;
	uint64_t constants[KEY_WORD_LIMIT] = { 0 };
	size_t count = selection->count;

	for (const struct packed_part *part = layout->parts; part < end; part++)
		if (part->term->op == TERM_CONSTANT)
			constants[part->word] |= pack(part, part->term->low);
	for (size_t word = 0; word < layout->key_words; word++)
		EACH(i, count)
			native->keys[1 + word].values[i] = (int64_t)constants[word];
	for (const struct packed_part *at = layout->parts; at < end; at++) {
		const struct packed_part part = *at;

		if (!part.bits || part.term->op == TERM_CONSTANT)
			continue;

		pack_values(part, compute(native, part.term, selection), native->keys[1 + part.word].values, count);
	}
}

static inline void fill_row(const struct native *native, uint64_t *row, size_t packet, size_t key_words,
			    size_t row_words)
{
	for (size_t word = 0; word < key_words; word++)
		row[word] = (uint64_t)native->keys[word].values[packet];
	for (size_t word = key_words; word < row_words; word++)
		((volatile uint64_t *)row)[word] = 0; /* or gcc would call memset for a word or two */
}

/* Each step runs over the whole batch and prefetches for the next, so that the misses overlap. An index entry holds
 * more bits of the hash above its row's number, so that a collision seldom touches a row. */
static inline __attribute__((always_inline)) void find_rows(struct native *native, struct native_table *table,
							    size_t count, size_t key_words)
{
	uint32_t *index = (uint32_t *)table->index.bytes, hashes[BATCH_SIZE],
		 mask = (uint32_t)(4 * table->capacity - 1);
	uint64_t *rows = (uint64_t *)table->rows.bytes, seed = native->seed;
	size_t row_words = native_row_words(table->layout), used = table->count;

	for (size_t i = 0; i < count; i++) {
		uint64_t hash = 0;

		for (size_t word = 0; word < key_words; word++)
			hash = __builtin_bswap64((hash + (uint64_t)native->keys[word].values[i]) * seed);
		hashes[i] = (uint32_t)(hash * seed >> 32);
		__builtin_prefetch(&index[hashes[i] & mask]);
	}
	for (size_t i = 0; i < count; i++) {
		uint32_t found = index[hashes[i] & mask] ^ (hashes[i] & ~mask);
		const uint64_t *row = rows + (found - 1 < mask ? found - 1 : used + i) * row_words;

		__builtin_prefetch(row);
		__builtin_prefetch(row + row_words - 1);
	}
	for (size_t i = 0; i < count; i++) {
		for (uint32_t place = hashes[i] & mask;; place = (place + 1) & mask) {
			uint32_t found = index[place] ^ (hashes[i] & ~mask);

			if (!index[place]) {
				fill_row(native, native->found[i] = rows + used++ * row_words, i, key_words, row_words);
				index[place] = (uint32_t)used | (hashes[i] & ~mask);
				break;
			}
			if (found > mask)
				continue;

			uint64_t *row = rows + (found - 1) * row_words, differs = 0;

			for (size_t word = 0; word < key_words; word++)
				differs |= row[word] ^ (uint64_t)native->keys[word].values[i];
			if (!differs) {
				native->found[i] = row;
				break;
			}
		}
	}
	table->count = used;
}

static bool keys_are_equal(const struct native *native, size_t count, size_t key_words)
{
	int64_t differs = 0;

	for (size_t word = 0; word < key_words; word++)
		differs |= native->keys[word].values[count - 1] ^ native->keys[word].values[0];
	for (size_t word = 0; !differs && word < key_words; word++)
		for (size_t i = 0; i < count; i++)
			differs |= native->keys[word].values[i] ^ native->keys[word].values[0];
	return !differs;
}

static void append_rows(struct native *native, struct native_table *table, const struct selection *selection,
			size_t key_words)
{
	size_t row_words = native_row_words(table->layout);

	for (size_t i = 0; i < selection->count; i++) {
		native->found[i] = (uint64_t *)table->rows.bytes + table->count++ * row_words;
		native->listed[selection->places[i]] = native->found[i];
		fill_row(native, native->found[i], i, key_words, row_words);
	}
}

static void find_panes(struct native *native, const struct selection *selection)
{
	int64_t pane = native->pane, start = UNDATED, *restrict starts = native->keys[0].values;
	const int64_t *times = native->batch->times;
	size_t count = selection->count;

	if (!pane) {
		memset(starts, 0, count * sizeof *starts);
		return;
	}
	for (size_t i = 0; i < count; i++) {
		int64_t time = times[selection->places[i]];

		if ((uint64_t)time - (uint64_t)start >= (uint64_t)pane)
			start = time == UNDATED ? time : time - time % pane;
		starts[i] = start;
	}
}

static bool count_in(struct native *native, struct native_table *table, const struct layout *layout,
		     const struct selection *selection, struct error *error)
{
	size_t count = selection->count, key_words = 1 + layout->key_words;

	find_panes(native, selection);
	if (!lists_packets(native) && !make_room(native, table, native->keys[0].values[0], error))
		return false;
	build_keys(native, layout, selection);

	bool one_row = !native->scan_spec->each_packet && keys_are_equal(native, count, key_words);

	if (native->scan_spec->each_packet)
		append_rows(native, table, selection, key_words);
	else if (one_row)
		find_rows(native, table, 1, key_words);
	else if (key_words == 2)
		find_rows(native, table, count, 2);
	else if (key_words == 3)
		find_rows(native, table, count, 3);
	else
		find_rows(native, table, count, key_words);
	for (const struct cell *cell = layout->cells; cell < layout->cells + layout->cell_count; cell++) {
		const int64_t *values = compute(native, cell->input, selection);

		if (one_row)
			fold_into_row(cell, *native->found, values, count);
		else
			fold_cell(cell, native->found, values, count);
	}
	table->packets += count;
	return true;
}

/* Moves the packets for which a term is 1 from `rest` to `chosen`. */
static void choose(struct native *native, const struct term *term, struct selection *rest, struct selection *chosen)
{
	size_t taken = 0, left = 0;

	if (term_is(term, 1)) {
		*chosen = *rest;
		rest->count = 0;
		return;
	}

	const int64_t *values = compute(native, term, rest);

	for (size_t i = 0; i < rest->count; i++) {
		chosen->places[taken] = rest->places[left] = rest->places[i];
		taken += (size_t)values[i];
		left += !values[i];
	}
	chosen->count = taken;
	rest->count = left;
}

/* Leaves the packets for which a term is 1. Of two comparisons, the second is made only for those that pass the first.
 */
static void keep(struct native *native, const struct term *term, struct selection *selection)
{
	size_t kept = 0;

	if (term_is(term, 1) || !selection->count)
		return;
	if (term->op == TERM_BOTH && term->a->size > 1 && term->b->size > 1) {
		keep(native, term->a, selection);
		keep(native, term->b, selection);
		return;
	}

	const int64_t *values = compute(native, term, selection);

	for (size_t i = 0; i < selection->count; i++) {
		selection->places[kept] = selection->places[i];
		kept += (size_t)values[i];
	}
	selection->count = kept;
}

/* Sends a row with the maxima of these packets, which lie in one pane, unless the last such row covers them. */
static bool send_maxima(struct native *native, int64_t pane, const struct selection *selection, struct error *error)
{
	size_t table = native->table_count - 1;
	const struct layout *layout = native->tables[table].layout;
	uint64_t before[LENGTH(native->maxima)];

	memcpy(before, native->maxima, sizeof before);
	if (*native->maxima != (uint64_t)pane)
		memset(native->maxima, 0, sizeof native->maxima);
	*native->maxima = (uint64_t)pane;
	if (native->scan_spec->sample.within)
		native->maxima[native_row_words(layout) - 1] = native->rate;
	for (const struct cell *cell = layout->cells; cell < layout->cells + layout->cell_count; cell++)
		if (cell->fold == CELL_MAX)
			fold_into_row(cell, native->maxima, compute(native, cell->input, selection), selection->count);
	if (native->sent_maxima && !memcmp(before, native->maxima, sizeof before))
		return true;
	native->sent_maxima = true;
	return native->receiver->take(
		native->receiver,
		&(struct native_rows){ .layout = layout, .table = table, .words = native->maxima, .count = 1 }, error);
}

/* An error bound must allow for large values that the sample misses, so each pane's maxima are sent first. Every packet
 * of the batch takes a random number, so that scans with other filters sample the same packets. */
static bool take_sample(struct native *native, struct selection *selection, struct error *error)
{
	const int64_t *panes = native->keys[0].values;
	struct selection *run = &native->chosen;
	size_t taken = 0;

	for (size_t i = 0; i < native->batch->count; i++)
		native->sampled[i] = rng_one_in(&native->rng, native->rate);
	find_panes(native, selection);
	for (size_t first = 0; first < selection->count; first += run->count) {
		for (run->count = 0; first + run->count < selection->count && panes[first + run->count] == panes[first];
		     run->count++)
			run->places[run->count] = selection->places[first + run->count];
		if (!send_maxima(native, panes[first], run, error))
			return false;
	}
	for (size_t i = 0; i < selection->count; i++) {
		selection->places[taken] = selection->places[i];
		taken += native->sampled[selection->places[i]];
	}
	selection->count = taken;
	return true;
}

/* The rate for WITHIN rises with the pane's traffic so far, so the bound is met however few packets follow. A batch
 * that spans panes is not sampled. */
static bool adjust_rate(struct native *native, const struct selection *selection, struct error *error)
{
	const struct layout *layout = native->tables[native->table_count - 1].layout;
	const int64_t *panes = native->keys[0].values;
	size_t first = selection->count - 1;

	find_panes(native, selection);
	while (first && panes[first - 1] == panes[first])
		first--;

	bool same_pane = !first && *panes == native->rate_pane;
	uint32_t rate = same_pane ? sample_rate_choose(&native->sample_rate, 1, native->scan_spec->sample.within,
						       native->log_two_over_delta)
				  : 1;

	if (!same_pane && native->scan_spec->sample.range)
		native->sample_rate = (struct sample_rate){ 0 };
	native->rate_pane = panes[first];
	for (unsigned cell = 0; cell < layout->cell_count; cell++) {
		int64_t total = 0, peak = 0;

		if (layout->cells[cell].fold != CELL_SUM)
			continue;

		const int64_t *values = compute(native, layout->cells[cell].input, selection);

		for (size_t i = first; i < selection->count; i++) {
			total += values[i];
			peak = MAX(peak, values[i]);
		}
		sample_rate_note(&native->sample_rate, cell, (double)total, (double)peak);
	}
	/* A change of rate flushes the tables, so a rise of up to a quarter is ignored. */
	if (rate >= native->rate && rate <= native->rate + native->rate / 4)
		return true;

	bool good = native_flush(native, error);

	native->rate = rate;
	return good;
}

static bool count_form(struct native *native, enum form form, struct error *error)
{
	const struct specialised *specialised = &native->by_form[form];
	struct selection *passed = &native->passed, *chosen = &native->chosen;

	if (term_is(specialised->filter, 0) && native->rate == 1)
		return true;
	*passed = native->batch->forms[form];
	keep(native, specialised->filter, passed);
	if (native->scan_spec->sample.within && passed->count && !adjust_rate(native, passed, error))
		return false;
	if (native->rate > 1 && !take_sample(native, passed, error))
		return false;
	for (size_t table = 0; passed->count; table++) {
		const struct layout *layout = &specialised->layouts.items[table];

		choose(native, layout->guard, passed, chosen);
		if (native->top.rows.width)
			top_packets_select(&native->top, layout, native->batch, chosen,
					   (struct term_vector *)native->stack.bytes);
		if (chosen->count && !count_in(native, &native->tables[table], layout, chosen, error))
			return false;
	}
	return true;
}

/* The rows of a batch were made form by form. They are copied to the rest of the table, in the order of their frames.
 */
static bool send_listed(struct native *native, struct error *error)
{
	struct native_table *table = native->tables;
	size_t words = native_row_words(table->layout), count = 0;
	uint64_t *ordered = (uint64_t *)table->rows.bytes + BATCH_SIZE * words;
	const uint64_t *rows[BATCH_SIZE];

	for (size_t place = 0; place < native->batch->count; place++) {
		rows[count] = native->listed[place];
		count += native->listed[place] != NULL;
	}
	for (size_t word = 0; word < words; word++)
		for (size_t i = 0; i < count; i++)
			ordered[i * words + word] = rows[i][word];
	memcpy(table->rows.bytes, ordered, count * words * sizeof *ordered);
	return flush_table(native, table, error);
}

bool native_count(struct native *native, const struct frame_batch *batch, struct error *error)
{
	native->batch = batch;
	if (lists_packets(native))
		memset(native->listed, 0, sizeof native->listed);
	for (enum form form = 0; form < FORM_COUNT; form++)
		if (batch->forms[form].count && !count_form(native, form, error))
			return false;
	return !lists_packets(native) || send_listed(native, error);
}
