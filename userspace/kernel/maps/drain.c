#include "userspace/kernel/maps/drain.h"

#include <string.h>

/* A table's layout with its parts and cells in the order of a scan's. */
struct view {
	struct layout layout;
	struct packed_part parts[PART_LIMIT];
	struct cell cells[CELL_LIMIT];
	size_t places[CELL_LIMIT]; /* of each cell in the table's own order */
};

static size_t find_hash(const uint64_t *hashes, size_t count, uint64_t hash)
{
	size_t i = 0;

	while (i < count && hashes[i] != hash)
		i++;
	return i;
}

/* In a record each cell has a word of its own. A table that was made with no thought of sampling lacks the peaks. */
static bool make_view(struct view *view, const struct lower *lower, const struct counter *counter, size_t table,
		      bool records)
{
	const struct counter_form *form = &counter->manifest->form;
	const struct layout *layout = &counter->tables[table].layout;

	view->layout = *layout;
	view->layout.parts = view->parts;
	view->layout.cells = view->cells;
	for (size_t i = 0; i < lower->part_count; i++) {
		size_t place = find_hash(form->parts, layout->part_count, lower->parts[i]->hash);

		if (place == layout->part_count)
			return false;
		view->parts[i] = layout->parts[place];
	}
	view->layout.cell_count = lower->total_count;
	for (size_t i = 0; i < lower->total_count; i++) {
		size_t place = find_hash(form->totals, layout->cell_count, total_hash(&lower->totals[i]));

		if (place == layout->cell_count && i < lower->total_count - lower->peak_count)
			return false;
		if (place == layout->cell_count) {
			view->layout.cell_count = lower->total_count - lower->peak_count;
			break;
		}
		view->places[i] = place;
		view->cells[i] = layout->cells[place];
		if (records) {
			view->cells[i].offset = (uint16_t)(8 * (layout->key_words + place));
			view->cells[i].width = 8;
		}
	}
	return form->filter == lower->filter->hash;
}

static void begin_stripe(struct drain *drain, const struct monitor *monitor)
{
	drain->walk = table_walk(&drain->counter->tables[drain->stripe / monitor->cpu_count],
				 drain->stripe % monitor->cpu_count, drain->half);
	if (drain->half == monitor_live_half(monitor))
		walk_skip_queue(&drain->walk);
}

/* Moves to the first counter from `counter` on that has something for the drain. */
static void find_counter(struct drain *drain, const struct monitor *monitor, const struct counter *counter)
{
	struct view view;

	for (; counter; counter = counter->next) {
		if (counter->manifest->table_group != drain->table_group || !counter_is_used(counter, drain->half))
			continue;
		if (make_view(&view, drain->lower, counter, 0, false))
			break;
		drain->unreadable = true;
	}
	drain->counter = counter;
	drain->done = !counter;
	drain->stripe = 0;
	drain->position = ring_start(&monitor->ring);
	if (counter)
		begin_stripe(drain, monitor);
}

void drain_begin(struct drain *drain, const struct monitor *monitor, unsigned half)
{
	drain->half = half;
	drain->unreadable = false;
	find_counter(drain, monitor, monitor->counters);
}

/* A row of one pane has lost nothing if the table has no key. */
static bool read_overflow(struct drain *drain, size_t table, const struct overflow *row, struct error *error)
{
	const struct counter_form *form = &drain->counter->manifest->form;
	struct loss loss = { (int64_t)row->panes.first * form->pane_length,
			     (int64_t)row->panes.last * form->pane_length, .rate = drain->walk.stripe->rate };
	struct record record = { 0 };
	struct view view;

	make_view(&view, drain->lower, drain->counter, table, true);
	memcpy(record.words + view.layout.key_words, row->cells, sizeof row->cells);
	for (size_t i = 0; i < view.layout.cell_count; i++) {
		loss.totals[i] = partial_total(&view.cells[i], (const uint64_t *)record.words);
		loss.wrapped |= row->wrapped >> view.places[i] & 1;
	}
	if (form->single || drain->lower->part_count || loss.first != loss.last || loss.wrapped)
		return drain->lose(drain, &loss, error);
	return drain->take(drain,
			   &(struct partials){ .layout = &view.layout,
					       .count = 1,
					       .slots = { (const uint64_t *)record.words },
					       .times = { loss.first },
					       .rate = loss.rate },
			   error);
}

/* It comes after the other slots, so that a packet that moves on meanwhile is not seen twice. */
static bool read_live_queue(struct drain *drain, size_t table, struct error *error)
{
	struct queue_copy copy;
	struct view view;
	struct partials partials = { .layout = &view.layout };
	struct slot_walk walk = table_walk_queue(&drain->counter->tables[table], drain->cpu, drain->half, &copy);

	make_view(&view, drain->lower, drain->counter, table, false);
	while (walk_on(&walk, view.layout.tag_bits, &partials))
		if (!drain->take(drain, &partials, error))
			return false;
	return true;
}

static bool read_stripe(struct drain *drain, const struct monitor *monitor, size_t *rows, struct error *error)
{
	const struct stripe *stripe = drain->walk.stripe;
	size_t cpu_count = monitor->cpu_count, table = drain->stripe / cpu_count;
	struct view view;
	struct partials partials = { .layout = &view.layout };

	drain->cpu = drain->stripe % cpu_count;
	if (drain->walk.left)
		make_view(&view, drain->lower, drain->counter, table, false);
	while (drain->walk.left && walk_on(&drain->walk, view.layout.tag_bits, &partials)) {
		if (!drain->take(drain, &partials, error))
			return false;
		if (*rows <= partials.count) {
			*rows = 0;
			return true;
		}
		*rows -= partials.count;
	}
	if (drain->half == monitor_live_half(monitor) && !read_live_queue(drain, table, error))
		return false;
	for (size_t i = 0; i <= OVERFLOW_ROWS && stripe->overflow[i].cells[0]; i++)
		if (!read_overflow(drain, table, &stripe->overflow[i], error))
			return false;
	if (++drain->stripe < drain->counter->table_count * cpu_count)
		begin_stripe(drain, monitor);
	return true;
}

/* A stretch of the ring, of which only one half's records count. */
struct stretch {
	const struct ring *ring;
	unsigned long start, end;
	unsigned half;
	uint16_t stamp;
};

/* At most `rows` records from `start`, which is no further than `end`. */
static struct stretch stretch_of(const struct monitor *monitor, unsigned half, unsigned long start, unsigned long end,
				 size_t rows)
{
	struct stretch stretch = { &monitor->ring, start, start, half, (uint16_t)monitor->control->stamps[half] };

	for (; rows && stretch.end != end; rows--)
		ring_next(&monitor->ring, &stretch.end);
	return stretch;
}

/* The next records of the stripe's table, as far as they have one rate. */
static void gather_records(const struct stretch *stretch, const struct stripe *stripe, unsigned long *position,
			   struct partials *partials)
{
	partials->count = 0;
	for (unsigned long next = *position; next != stretch->end && partials->count < PARTIAL_BATCH;
	     *position = next) {
		const struct record *record = ring_next(stretch->ring, &next);

		if (record->table != stripe->record.table || record->stamp != stretch->stamp)
			continue;

		uint64_t rate = (uint64_t)stripe->rate << record->thinning;

		if (partials->count && rate != partials->rate)
			return;
		partials->rate = rate;
		partials->slots[partials->count] = (const uint64_t *)record->words;
		partials->times[partials->count++] = (int64_t)(record->pane * stripe->pane_length);
	}
}

static bool read_records(struct drain *drain, const struct counter *counter, struct stretch stretch, bool *any,
			 struct error *error)
{
	struct view view;
	struct partials partials = { .layout = &view.layout };

	for (size_t table = 0; table < counter->table_count && make_view(&view, drain->lower, counter, table, true);
	     table++) {
		const struct stripe *stripe = table_stripe(&counter->tables[table], 0, stretch.half);

		for (unsigned long position = stretch.start; position != stretch.end;) {
			gather_records(&stretch, stripe, &position, &partials);
			*any |= partials.count != 0;
			if (partials.count && !drain->take(drain, &partials, error))
				return false;
		}
	}
	return true;
}

static bool has_spilled(const struct counter *counter, size_t cpu_count, unsigned half)
{
	for (size_t i = 0; i < counter->table_count * cpu_count; i++)
		if (table_stripe(&counter->tables[i / cpu_count], i % cpu_count, half)->spilled)
			return true;
	return false;
}

bool drain_on(struct drain *drain, const struct monitor *monitor, size_t rows, struct error *error)
{
	while (rows && !drain->done) {
		const struct counter *counter = drain->counter;

		if (drain->stripe < counter->table_count * monitor->cpu_count) {
			if (!read_stripe(drain, monitor, &rows, error))
				return false;
		} else if (drain->half == monitor_live_half(monitor) || drain->position == monitor->ring_end ||
			   !has_spilled(counter, monitor->cpu_count, drain->half)) {
			find_counter(drain, monitor, counter->next);
		} else {
			struct stretch stretch =
				stretch_of(monitor, drain->half, drain->position, monitor->ring_end, rows);

			drain->position = stretch.end;
			return read_records(drain, counter, stretch, &(bool){ false }, error);
		}
	}
	return true;
}

bool drain_skim(struct drain *const *drains, size_t count, struct monitor *monitor, bool *spilling, struct error *error)
{
	enum { RELEASE_EVERY = 1024 };
	unsigned long end = ring_end(&monitor->ring);

	while (ring_start(&monitor->ring) != end) {
		struct stretch stretch =
			stretch_of(monitor, monitor_live_half(monitor), ring_start(&monitor->ring), end, RELEASE_EVERY);

		for (const struct counter *counter = monitor->counters; counter; counter = counter->next) {
			bool any = false;

			for (size_t i = 0; i < count; i++)
				if (drains[i]->table_group == counter->manifest->table_group &&
				    !read_records(drains[i], counter, stretch, &any, error))
					return false;
			*spilling |= any && !counter->manifest->form.single;
		}
		ring_release(&monitor->ring, stretch.end);
	}
	return true;
}
