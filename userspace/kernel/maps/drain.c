#include "userspace/kernel/maps/drain.h"

#include <string.h>

#include "userspace/kernel/maps/joint_table.h"

/* A table's layout, with its key parts and cells rearranged into the order that one scan expects. */
struct scan_view {
	struct layout layout;
	struct packed_part parts[PART_LIMIT];
	struct cell cells[CELL_LIMIT];
	size_t places[CELL_LIMIT]; /* each cell's index in the table's own order */
	struct packed_part passed; /* as for joint_select */
};

/* Returns false if the table lacks something that the scan needs. With `records`, the view is of ring records, where
 * each cell is a whole word. The peaks (the maxima that bound a sample's error) are optional: a table made without
 * sampling has none. */
static bool make_view(struct scan_view *view, const struct scan_spec *scan_spec, const struct counter *counter,
		      size_t table, bool records)
{
	const struct layout *layout = &counter->tables[table].layout;

	view->layout = *layout;
	view->layout.parts = view->parts;
	view->layout.part_count = scan_spec->part_count;
	view->layout.cells = view->cells;
	for (size_t i = 0; i < scan_spec->part_count; i++) {
		const struct packed_part *part = counter_find_part(counter, table, scan_spec->parts[i]->hash);

		if (!part)
			return false;
		view->parts[i] = *part;
	}
	view->layout.cell_count = scan_spec->total_count;
	for (size_t i = 0; i < scan_spec->total_count; i++) {
		size_t place = counter_find_total(counter, total_hash(&scan_spec->totals[i]));

		if (place == layout->cell_count && i < scan_spec->total_count - scan_spec->max_count)
			return false;
		if (place == layout->cell_count) {
			view->layout.cell_count = scan_spec->total_count - scan_spec->max_count;
			break;
		}
		view->places[i] = place;
		view->cells[i] = layout->cells[place];
		if (records) {
			view->cells[i].offset = (uint16_t)(8 * (layout->key_words + place));
			view->cells[i].width = 8;
		}
	}
	return joint_find_filter(counter, table, scan_spec->filter->hash, &view->passed);
}

static void begin_stripe(struct drain *drain, const struct monitor *monitor)
{
	drain->walk = table_walk(&drain->counter->tables[drain->stripe / monitor->cpu_count],
				 drain->stripe % monitor->cpu_count, drain->half);
	if (drain->half == monitor_live_half(monitor))
		walk_skip_queue(&drain->walk);
}

/* Moves to the first counter, from `counter` on, that has rows for this drain. */
static void find_counter(struct drain *drain, const struct monitor *monitor, const struct counter *counter)
{
	struct scan_view view;

	for (; counter; counter = counter->next) {
		if (!counter_counts_for(counter, drain->table_group) || !counter_is_used(counter, drain->half))
			continue;
		if (make_view(&view, drain->scan_spec, counter, 0, false))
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

/* An overflow row is reported as a loss, unless it covers one pane of a scan that has no key: then it is an exact
 * row. */
static bool read_overflow(struct drain *drain, size_t table, const struct overflow *row, struct error *error)
{
	const struct counter_form *form = &drain->counter->manifest->form;
	struct loss loss = { .first = (int64_t)row->panes.first * form->pane_length,
			     .last = (int64_t)row->panes.last * form->pane_length,
			     .rate = drain->walk.stripe->rate };
	struct record record = { 0 };
	struct scan_view view;

	make_view(&view, drain->scan_spec, drain->counter, table, true);
	memcpy(record.words + view.layout.key_words, row->cells, sizeof row->cells);
	for (size_t i = 0; i < view.layout.cell_count; i++) {
		loss.totals[i] = partial_total(&view.cells[i], (const uint64_t *)record.words);
		loss.wrapped |= row->wrapped >> view.places[i] & 1;
	}
	if (form->single || drain->scan_spec->part_count || loss.first != loss.last || loss.wrapped)
		return drain->lose(drain, &loss, error);
	return drain->take(drain,
			   &(struct partials){ .layout = &view.layout,
					       .count = 1,
					       .slots = { (const uint64_t *)record.words },
					       .times = { loss.first },
					       .rate = loss.rate },
			   error);
}

static bool take_slots(struct drain *drain, const struct scan_view *view, struct partials *partials,
		       struct error *error)
{
	joint_select(&view->passed, partials);
	return !partials->count || drain->take(drain, partials, error);
}

/* The queue is read after the other slots, so that a packet that moves from it to its slot meanwhile is not seen
 * twice. */
static bool read_live_queue(struct drain *drain, size_t table, struct error *error)
{
	struct queue_copy copy;
	struct scan_view view;
	struct partials partials = { .layout = &view.layout };
	struct slot_walk walk = table_walk_queue(&drain->counter->tables[table], drain->cpu, drain->half, &copy);

	make_view(&view, drain->scan_spec, drain->counter, table, false);
	while (walk_on(&walk, view.layout.tag_bits, &partials))
		if (!take_slots(drain, &view, &partials, error))
			return false;
	return true;
}

static bool read_stripe(struct drain *drain, const struct monitor *monitor, size_t *rows, struct error *error)
{
	const struct stripe *stripe = drain->walk.stripe;
	size_t cpu_count = monitor->cpu_count, table = drain->stripe / cpu_count;
	struct scan_view view;
	struct partials partials = { .layout = &view.layout };

	drain->cpu = drain->stripe % cpu_count;
	if (drain->walk.left)
		make_view(&view, drain->scan_spec, drain->counter, table, false);
	while (drain->walk.left && walk_on(&drain->walk, view.layout.tag_bits, &partials)) {
		size_t walked = partials.count;

		if (!take_slots(drain, &view, &partials, error))
			return false;
		if (*rows <= walked) {
			*rows = 0;
			return true;
		}
		*rows -= walked;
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

/* A range of ring positions, in which only the records of one half are to be read. */
struct ring_range {
	const struct ring *ring;
	unsigned long start, end;
	unsigned half;
	uint16_t stamp;
};

/* The range of at most `rows` records from `start`, going no further than `end`. */
static struct ring_range range_of(const struct monitor *monitor, unsigned half, unsigned long start, unsigned long end,
				  size_t rows)
{
	struct ring_range range = { .ring = &monitor->ring,
				    .start = start,
				    .end = start,
				    .half = half,
				    .stamp = (uint16_t)monitor->control->stamps[half] };

	for (; rows && range.end != end; rows--)
		ring_next(&monitor->ring, &range.end);
	return range;
}

/* Collects the next records of the stripe's table, stopping where the sampling rate changes. */
static void gather_records(const struct ring_range *range, const struct stripe *stripe, unsigned long *position,
			   struct partials *partials)
{
	partials->count = 0;
	for (unsigned long next = *position; next != range->end && partials->count < PARTIAL_BATCH; *position = next) {
		const struct record *record = ring_next(range->ring, &next);

		if (record->table != stripe->record.table || record->stamp != range->stamp)
			continue;

		uint64_t rate = (uint64_t)stripe->rate << record->thinning;

		if (partials->count && rate != partials->rate)
			return;
		partials->rate = rate;
		partials->slots[partials->count] = (const uint64_t *)record->words;
		partials->times[partials->count++] = (int64_t)(record->pane * stripe->pane_length);
	}
}

static bool read_records(struct drain *drain, const struct counter *counter, struct ring_range range, bool *any,
			 struct error *error)
{
	struct scan_view view;
	struct partials partials = { .layout = &view.layout };

	for (size_t table = 0; table < counter->table_count && make_view(&view, drain->scan_spec, counter, table, true);
	     table++) {
		const struct stripe *stripe = table_stripe(&counter->tables[table], 0, range.half);

		for (unsigned long position = range.start; position != range.end;) {
			gather_records(&range, stripe, &position, &partials);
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
			struct ring_range range =
				range_of(monitor, drain->half, drain->position, monitor->ring_end, rows);

			drain->position = range.end;
			return read_records(drain, counter, range, &(bool){ false }, error);
		}
	}
	return true;
}

bool drain_skim(struct drain *const *drains, size_t count, struct monitor *monitor, bool *spilling, struct error *error)
{
	enum { RELEASE_EVERY = 1024 };
	unsigned long end = ring_end(&monitor->ring);

	while (ring_start(&monitor->ring) != end) {
		struct ring_range range =
			range_of(monitor, monitor_live_half(monitor), ring_start(&monitor->ring), end, RELEASE_EVERY);

		for (const struct counter *counter = monitor->counters; counter; counter = counter->next) {
			bool any = false;

			for (size_t i = 0; i < count; i++)
				if (drains[i]->table_group == counter->manifest->table_group &&
				    !read_records(drains[i], counter, range, &any, error))
					return false;
			*spilling |= any && !counter->manifest->form.single;
		}
		ring_release(&monitor->ring, range.end);
	}
	return true;
}
