#include "userspace/kernel/maps/counter.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/secure_random.h"

void counter_describe(struct counter_form *form, const struct scan_request *scan_request, const struct layouts *layouts)
{
	const struct scan_spec *scan_spec = scan_request->scan_spec;

	memset(form, 0, sizeof *form);
	form->filter = scan_spec->filter->hash;
	for (size_t i = 0; i < scan_spec->part_count; i++)
		form->parts[i] = scan_spec->parts[i]->hash;
	for (size_t i = 0; i < scan_spec->total_count; i++)
		form->totals[i] = total_hash(&scan_spec->totals[i]);
	form->pane_length = scan_request->pane_length;
	form->single = scan_spec->each_packet;
	form->table_count = layouts->count;
	for (size_t table = 0; table < layouts->count; table++) {
		const struct layout *layout = &layouts->items[table];
		struct layout *stored = &form->tables[table].layout;

		stored->part_count = layout->part_count;
		stored->cell_count = layout->cell_count;
		stored->key_words = layout->key_words;
		stored->key_bits = layout->key_bits;
		stored->tag_bits = layout->tag_bits;
		stored->slot_size = layout->slot_size;
		stored->count_limit = layout->count_limit;
		for (size_t i = 0; i < layout->part_count; i++) {
			struct packed_part *part = &form->tables[table].parts[i];

			part->word = layout->parts[i].word;
			part->shift = layout->parts[i].shift;
			part->mask = layout->parts[i].mask;
			part->low = layout->parts[i].low;
		}
		for (size_t i = 0; i < layout->cell_count; i++) {
			struct cell *cell = &form->tables[table].cells[i];

			cell->fold = layout->cells[i].fold;
			cell->offset = layout->cells[i].offset;
			cell->width = layout->cells[i].width;
			cell->descending = layout->cells[i].descending;
			cell->origin = layout->cells[i].origin;
		}
	}
}

static void find_table(struct counter *counter, size_t which)
{
	struct manifest *manifest = counter->manifest;
	struct table *table = &counter->tables[which];

	*table = (struct table){ .layout = manifest->form.tables[which].layout,
				 .stripes = (struct stripe *)(counter->array.bytes + manifest->places[which].offset),
				 .cpu_count = manifest->cpu_count };
	table->layout.parts = manifest->form.tables[which].parts;
	table->layout.cells = manifest->form.tables[which].cells;
}

/* Makes a counter for an array whose manifest is filled in. Takes over the array. */
static struct counter *wrap(struct array *array, struct error *error)
{
	struct manifest *manifest = (struct manifest *)array->bytes;
	struct counter *counter = calloc(1, sizeof *counter);
	struct stripe_load *loads = calloc(2 * (size_t)manifest->cpu_count, sizeof *loads);

	if (!counter || !loads) {
		free(counter);
		free(loads);
		array_close(array);
		error_no_memory(error);
		return NULL;
	}
	*counter = (struct counter){
		.array = *array, .manifest = manifest, .table_count = manifest->form.table_count, .loads = loads
	};
	for (size_t i = 0; i < counter->table_count; i++)
		find_table(counter, i);
	return counter;
}

struct counter *counter_create(const struct manifest *manifest, const uint32_t *slots, uint32_t ring_size,
			       uint32_t ring_limit, struct error *error)
{
	size_t size = sizeof *manifest + (size_t)manifest->id * COLOUR_STEP % COLOUR_SPAN, offsets[2] = { 0 };
	struct array array;

	for (size_t i = 0; i < manifest->form.table_count; i++) {
		offsets[i] = size;
		size += sizing_bytes(&(struct layouts){ .items = { manifest->form.tables[i].layout }, .count = 1 },
				     slots + i * manifest->cpu_count, manifest->cpu_count);
	}
	if (!array_create(&array, "pktql_table", size + sizeof(struct slot_run), error))
		return NULL;

	struct table_place *places = ((struct manifest *)memcpy(array.bytes, manifest, sizeof *manifest))->places;

	places[0].offset = (uint32_t)offsets[0];
	places[1].offset = (uint32_t)offsets[1];

	struct counter *counter = wrap(&array, error);

	for (size_t i = 0; counter && i < counter->table_count; i++) {
		struct stripe model = { .record.table = (uint32_t)(2 * (size_t)manifest->id + i),
					.pane_length = (uint64_t)manifest->form.pane_length,
					.ring_limit = ring_limit,
					.ring_size = ring_size };

		places[i].slot_count = table_set_up(&counter->tables[i], &model, slots + i * manifest->cpu_count);
	}
	return counter;
}

struct counter *counter_adopt(int descriptor, struct error *error)
{
	struct array array;

	return array_adopt(&array, descriptor, error) ? wrap(&array, error) : NULL;
}

void counter_free(struct counter *counter)
{
	array_close(&counter->array);
	free(counter->loads);
	free(counter);
}

static size_t find_hash(const uint64_t *hashes, size_t count, uint64_t hash)
{
	size_t i = 0;

	while (i < count && hashes[i] != hash)
		i++;
	return i;
}

const struct packed_part *counter_find_part(const struct counter *counter, size_t table, uint64_t hash)
{
	const struct layout *layout = &counter->tables[table].layout;
	size_t place = find_hash(counter->manifest->form.parts, layout->part_count, hash);

	return place < layout->part_count ? &layout->parts[place] : NULL;
}

size_t counter_find_total(const struct counter *counter, uint64_t hash)
{
	return find_hash(counter->manifest->form.totals, counter->tables->layout.cell_count, hash);
}

void counter_prime(struct counter *counter, unsigned half, uint64_t stamp, int64_t now)
{
	uint64_t seed = random_u64();

	for (size_t i = 0; i < counter->table_count; i++)
		table_prime(&counter->tables[i], half, stamp, now, seed, counter->pace);
}

struct sampling counter_sampling(const struct counter *counter, unsigned half)
{
	struct sampling sampling = { .rate = table_stripe(counter->tables, 0, half)->rate, .first = INT64_MAX };

	for (size_t i = 0; i < counter->table_count * counter->manifest->cpu_count; i++) {
		const struct stripe *stripe =
			table_stripe(&counter->tables[i % counter->table_count], i / counter->table_count, half);

		sampling.taken += stripe->taken;
		sampling.over_quota |= stripe->quota && stripe->taken > stripe->allowed;
		if (!stripe->shed.count)
			continue;
		sampling.spill_rate = MAX(sampling.spill_rate, (uint64_t)stripe->rate << stripe->shed.thinning);
		sampling.segments = MAX(sampling.segments, stripe->shed.segments);
		sampling.summand = MAX(sampling.summand, stripe->shed.summand);
		sampling.first = MIN(sampling.first, (int64_t)(stripe->shed.panes.first * stripe->pane_length));
		sampling.last = MAX(sampling.last, (int64_t)(stripe->shed.panes.last * stripe->pane_length));
	}
	return sampling;
}

bool counter_is_used(const struct counter *counter, unsigned half)
{
	for (size_t i = 0; i < counter->table_count * counter->manifest->cpu_count; i++) {
		const struct stripe *stripe =
			table_stripe(&counter->tables[i % counter->table_count], i / counter->table_count, half);

		if (stripe->used || stripe->spilled || stripe_overflowed(stripe))
			return true;
	}
	return false;
}
