#include "userspace/kernel/table.h"

#include <string.h>

#include "userspace/kernel/sizing.h"

bool table_create(struct table *table, const struct table_spec *spec, const uint32_t *slots, struct error *error)
{
	const struct layout *layout = spec->layout;

	*table = (struct table){ .spec = *spec };
	if (!array_create(&table->array, "pktql_table", sizing_bytes(layout, slots, spec->cpu_count), error))
		return false;
	for (size_t i = 0; i < 2 * spec->cpu_count; i++) {
		struct stripe *stripe = table_stripe(table, i / 2, i % 2);

		stripe->base = table->slot_count;
		stripe->mask = slots[i / 2] - 1;
		stripe->pane_length = (uint64_t)spec->pane_length;
		stripe->record.table = spec->id;
		stripe->key_words = (uint32_t)layout->key_words;
		stripe->cell_count = (uint32_t)layout->cell_count;
		for (size_t cell = 0; cell < layout->cell_count; cell++)
			stripe->folds[cell] = layout->cells[cell].fold;
		table->slot_count += slots[i / 2] ? slots[i / 2] + PROBE_LIMIT : 0;
	}
	return true;
}

void table_prime(struct table *table, unsigned half, int64_t now, uint64_t seed)
{
	for (size_t cpu = 0; cpu < table->spec.cpu_count; cpu++) {
		struct stripe *stripe = table_stripe(table, cpu, half);

		stripe->jiffies = 0; /* the first packet reads the real clock */
		stripe->seed = seed | 1;
		stripe->first = stripe->base;
		stripe->tag = 1;
		stripe->base_pane = table->spec.pane_length ? (uint64_t)(now / table->spec.pane_length) : 0;
	}
}

static uint64_t *first_slot(const struct table *table, const struct stripe *stripe)
{
	uint8_t *slots = (uint8_t *)table_stripe(table, table->spec.cpu_count, 0);

	return (uint64_t *)(slots + stripe->base * table->spec.layout->slot_size);
}

/* A walk over a stripe's slots, which ends with the last that is in use. */
struct walk {
	uint64_t *next, *end;
	size_t step, left;
};

static struct walk walk_stripe(const struct table *table, const struct stripe *stripe)
{
	size_t step = table->spec.layout->slot_size / 8;
	uint64_t *first = first_slot(table, stripe);

	return (struct walk){ first, stripe->used ? first + step * ((size_t)stripe->mask + PROBE_LIMIT) : first, step,
			      stripe->used };
}

/* Which slots are in use is random, so they are gathered without a branch. */
static size_t gather(struct walk *walk, uint64_t *slots[PARTIAL_BATCH])
{
	size_t count = 0, most = walk->left < PARTIAL_BATCH ? walk->left : PARTIAL_BATCH;

	for (; count < most && walk->next < walk->end; walk->next += walk->step) {
		slots[count] = walk->next;
		count += *walk->next != 0;
	}
	walk->left -= count;
	return count;
}

static int64_t start_of(const struct table *table, uint64_t pane)
{
	return (int64_t)pane * table->spec.pane_length;
}

/* In a record each cell has a word of its own. */
static struct layout record_layout(const struct layout *layout, struct cell cells[CELL_LIMIT])
{
	struct layout spread = *layout;

	spread.cells = cells;
	for (size_t i = 0; i < layout->cell_count; i++) {
		cells[i] = layout->cells[i];
		cells[i].offset = (uint16_t)(8 * (layout->key_words + i));
		cells[i].width = 8;
	}
	return spread;
}

bool table_read_records(const struct table *table, const struct record *const *records, size_t count,
			struct receiver *receiver, struct error *error)
{
	struct cell cells[CELL_LIMIT];
	struct layout layout = record_layout(table->spec.layout, cells);
	struct partials partials = { &layout, .count = count };

	for (size_t i = 0; i < count; i++) {
		partials.slots[i] = (const uint64_t *)records[i]->words;
		partials.times[i] = start_of(table, records[i]->pane);
	}
	return receiver->take(receiver, table->spec.id / 2, &partials, error);
}

/* A row of one pane has lost nothing if the table has no key. */
static bool read_overflow(const struct table *table, const struct overflow *row, struct receiver *receiver,
			  struct error *error)
{
	const struct layout *layout = table->spec.layout;
	struct loss loss = { start_of(table, row->first_pane), start_of(table, row->last_pane),
			     .wrapped = row->wrapped };

	if (layout->tag_bits && !layout->part_count && loss.first == loss.last && !loss.wrapped) {
		struct record record = { .pane = row->first_pane };

		memcpy(record.words + layout->key_words, row->cells, sizeof row->cells);
		return table_read_records(table, &(const struct record *){ &record }, 1, receiver, error);
	}
	for (size_t i = 0; i < layout->cell_count; i++)
		loss.totals[i] = cell_total(&layout->cells[i], row->cells[i]);
	return receiver->lose(receiver, table->spec.id / 2, &loss, error);
}

static bool read_stripe(const struct table *table, const struct stripe *stripe, struct receiver *receiver,
			struct error *error)
{
	struct walk walk = walk_stripe(table, stripe);
	struct partials partials = { .layout = table->spec.layout };
	uint64_t *slots[PARTIAL_BATCH], tag_mask = (UINT64_C(1) << partials.layout->tag_bits) - 1;

	while ((partials.count = gather(&walk, slots))) {
		for (size_t i = 0; i < partials.count; i++) {
			partials.slots[i] = slots[i];
			partials.times[i] = start_of(table, stripe->base_pane + (*slots[i] & tag_mask) - 1);
		}
		if (!receiver->take(receiver, table->spec.id / 2, &partials, error))
			return false;
	}
	for (size_t i = 0; i <= OVERFLOW_ROWS && stripe->overflow[i].cells[0]; i++)
		if (!read_overflow(table, &stripe->overflow[i], receiver, error))
			return false;
	return true;
}

bool table_read(const struct table *table, unsigned half, struct receiver *receiver, struct error *error)
{
	for (size_t cpu = 0; cpu < table->spec.cpu_count; cpu++)
		if (!read_stripe(table, table_stripe(table, cpu, half), receiver, error))
			return false;
	return true;
}

uint64_t table_demand(const struct table *table, size_t cpu, unsigned half)
{
	const struct stripe *stripe = table_stripe(table, cpu, half);
	uint64_t demand = stripe->used + stripe->spilled;

	for (size_t row = 0; row <= OVERFLOW_ROWS; row++)
		demand += stripe->overflow[row].cells[0];
	return demand;
}

void table_clear(struct table *table, unsigned half)
{
	for (size_t cpu = 0; cpu < table->spec.cpu_count; cpu++) {
		struct stripe *stripe = table_stripe(table, cpu, half);
		struct walk walk = walk_stripe(table, stripe);
		uint64_t *slots[PARTIAL_BATCH];

		for (size_t count; (count = gather(&walk, slots));)
			for (size_t i = 0; i < count; i++)
				memset(slots[i], 0, table->spec.layout->slot_size);
		if (*stripe->overflow->cells)
			memset(stripe->overflow, 0, sizeof stripe->overflow);
		stripe->used = stripe->spilled = 0;
	}
}
