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

static void begin_stripe(struct sweep *sweep, const struct monitor *monitor)
{
	sweep->walk = table_walk(&sweep->counter->tables[sweep->stripe / monitor->cpu_count],
				 sweep->stripe % monitor->cpu_count, sweep->half);
	if (sweep->half == monitor_live_half(monitor))
		walk_skip_queue(&sweep->walk);
}

/* Moves to the first counter from `counter` on that has something for the sweep. */
static void find_counter(struct sweep *sweep, const struct monitor *monitor, const struct counter *counter)
{
	struct view view;

	for (; counter; counter = counter->next) {
		if (counter->manifest->lineage != sweep->lineage || !counter_is_used(counter, sweep->half))
			continue;
		if (make_view(&view, sweep->lower, counter, 0, false))
			break;
		sweep->unreadable = true;
	}
	sweep->counter = counter;
	sweep->done = !counter;
	sweep->stripe = 0;
	sweep->position = ring_start(&monitor->ring);
	if (counter)
		begin_stripe(sweep, monitor);
}

void sweep_begin(struct sweep *sweep, const struct monitor *monitor, unsigned half)
{
	sweep->half = half;
	sweep->unreadable = false;
	find_counter(sweep, monitor, monitor->counters);
}

/* A row of one pane has lost nothing if the table has no key. */
static bool read_overflow(struct sweep *sweep, size_t table, const struct overflow *row, struct error *error)
{
	const struct counter_form *form = &sweep->counter->manifest->form;
	struct loss loss = { (int64_t)row->panes.first * form->pane_length,
			     (int64_t)row->panes.last * form->pane_length, .rate = sweep->walk.stripe->rate };
	struct record record = { 0 };
	struct view view;

	make_view(&view, sweep->lower, sweep->counter, table, true);
	memcpy(record.words + view.layout.key_words, row->cells, sizeof row->cells);
	for (size_t i = 0; i < view.layout.cell_count; i++) {
		loss.totals[i] = partial_total(&view.cells[i], (const uint64_t *)record.words);
		loss.wrapped |= row->wrapped >> view.places[i] & 1;
	}
	if (form->single || sweep->lower->part_count || loss.first != loss.last || loss.wrapped)
		return sweep->lose(sweep, &loss, error);
	return sweep->take(sweep,
			   &(struct partials){ .layout = &view.layout,
					       .count = 1,
					       .slots = { (const uint64_t *)record.words },
					       .times = { loss.first },
					       .rate = loss.rate },
			   error);
}

/* It comes after the other slots, so that a packet that moves on meanwhile is not seen twice. */
static bool read_live_queue(struct sweep *sweep, size_t table, struct error *error)
{
	struct queue_copy copy;
	struct view view;
	struct partials partials = { .layout = &view.layout };
	struct walk walk = table_walk_queue(&sweep->counter->tables[table], sweep->cpu, sweep->half, &copy);

	make_view(&view, sweep->lower, sweep->counter, table, false);
	while (walk_on(&walk, view.layout.tag_bits, &partials))
		if (!sweep->take(sweep, &partials, error))
			return false;
	return true;
}

static bool read_stripe(struct sweep *sweep, const struct monitor *monitor, size_t *rows, struct error *error)
{
	const struct stripe *stripe = sweep->walk.stripe;
	size_t cpu_count = monitor->cpu_count, table = sweep->stripe / cpu_count;
	struct view view;
	struct partials partials = { .layout = &view.layout };

	sweep->cpu = sweep->stripe % cpu_count;
	if (sweep->walk.left)
		make_view(&view, sweep->lower, sweep->counter, table, false);
	while (sweep->walk.left && walk_on(&sweep->walk, view.layout.tag_bits, &partials)) {
		if (!sweep->take(sweep, &partials, error))
			return false;
		if (*rows <= partials.count) {
			*rows = 0;
			return true;
		}
		*rows -= partials.count;
	}
	if (sweep->half == monitor_live_half(monitor) && !read_live_queue(sweep, table, error))
		return false;
	for (size_t i = 0; i <= OVERFLOW_ROWS && stripe->overflow[i].cells[0]; i++)
		if (!read_overflow(sweep, table, &stripe->overflow[i], error))
			return false;
	if (++sweep->stripe < sweep->counter->table_count * cpu_count)
		begin_stripe(sweep, monitor);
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

static bool read_records(struct sweep *sweep, const struct counter *counter, struct stretch stretch, bool *any,
			 struct error *error)
{
	struct view view;
	struct partials partials = { .layout = &view.layout };

	for (size_t table = 0; table < counter->table_count && make_view(&view, sweep->lower, counter, table, true);
	     table++) {
		const struct stripe *stripe = table_stripe(&counter->tables[table], 0, stretch.half);

		for (unsigned long position = stretch.start; position != stretch.end;) {
			gather_records(&stretch, stripe, &position, &partials);
			*any |= partials.count != 0;
			if (partials.count && !sweep->take(sweep, &partials, error))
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

bool sweep_on(struct sweep *sweep, const struct monitor *monitor, size_t rows, struct error *error)
{
	while (rows && !sweep->done) {
		const struct counter *counter = sweep->counter;

		if (sweep->stripe < counter->table_count * monitor->cpu_count) {
			if (!read_stripe(sweep, monitor, &rows, error))
				return false;
		} else if (sweep->half == monitor_live_half(monitor) || sweep->position == monitor->ring_end ||
			   !has_spilled(counter, monitor->cpu_count, sweep->half)) {
			find_counter(sweep, monitor, counter->next);
		} else {
			struct stretch stretch =
				stretch_of(monitor, sweep->half, sweep->position, monitor->ring_end, rows);

			sweep->position = stretch.end;
			return read_records(sweep, counter, stretch, &(bool){ false }, error);
		}
	}
	return true;
}

bool sweep_skim(struct sweep *const *sweeps, size_t count, struct monitor *monitor, bool *spilling, struct error *error)
{
	enum { RELEASE_EVERY = 1024 };
	unsigned long end = ring_end(&monitor->ring);

	while (ring_start(&monitor->ring) != end) {
		struct stretch stretch =
			stretch_of(monitor, monitor_live_half(monitor), ring_start(&monitor->ring), end, RELEASE_EVERY);

		for (const struct counter *counter = monitor->counters; counter; counter = counter->next) {
			bool any = false;

			for (size_t i = 0; i < count; i++)
				if (sweeps[i]->lineage == counter->manifest->lineage &&
				    !read_records(sweeps[i], counter, stretch, &any, error))
					return false;
			*spilling |= any && !counter->manifest->form.single;
		}
		ring_release(&monitor->ring, stretch.end);
	}
	return true;
}
