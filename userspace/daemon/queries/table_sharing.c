#include "userspace/daemon/queries/table_sharing.h"

#include <stdlib.h>
#include <sys/param.h>

/* A window of whole seconds, or none, is built from panes of one second, so that all such windows can share. */
static int64_t pane_of(const struct plan *plan, size_t scan)
{
	return plan->scans[scan].scan_spec.each_packet && !plan->scans[scan].pane
		       ? 0
		       : common_divisor(SECOND, plan->scans[scan].pane);
}

/* WITHIN steers the rate for one query's sums. */
static bool same_sample(const struct scan_spec *a, const struct scan_spec *b)
{
	return !a->sample.within && !b->sample.within && MAX(a->sample.one_in, 1) == MAX(b->sample.one_in, 1) &&
	       a->sample.random_stream == b->sample.random_stream && a->shed_above == b->shed_above;
}

static bool suits(const struct share *share, const struct scan_spec *scan_spec)
{
	size_t totals = share->scan_spec.total_count;

	if (share->scan_spec.each_packet != scan_spec->each_packet ||
	    share->scan_spec.fixed_size != scan_spec->fixed_size ||
	    share->scan_spec.part_count != scan_spec->part_count ||
	    !term_equal(share->scan_spec.filter, scan_spec->filter))
		return false;
	for (size_t i = 0; i < scan_spec->part_count; i++)
		if (!scan_spec_has_part(&share->scan_spec, scan_spec->parts[i]))
			return false;
	for (size_t i = 0; i < scan_spec->total_count; i++)
		totals +=
			scan_spec_find_total(&share->scan_spec, &scan_spec->totals[i]) == share->scan_spec.total_count;
	return totals <= CELL_LIMIT;
}

uint32_t sharing_find(const struct sharing *sharing, const struct plan *plan, size_t scan)
{
	int64_t pane = pane_of(plan, scan);

	for (const struct share *share = sharing->shares; share < sharing->shares + sharing->count; share++)
		if (share->table_group && suits(share, &plan->scans[scan].scan_spec) &&
		    same_sample(&share->scan_spec, &plan->scans[scan].scan_spec) &&
		    (!pane || !share->pane_length || !(pane % share->pane_length) || !(share->pane_length % pane)))
			return share->table_group;
	return 0;
}

static int compare_parts(const void *left, const void *right)
{
	uint64_t a = (*(const struct term *const *)left)->hash, b = (*(const struct term *const *)right)->hash;

	return (a > b) - (a < b);
}

static int compare_totals(const void *left, const void *right)
{
	uint64_t a = total_hash(left), b = total_hash(right);

	return (a > b) - (a < b);
}

/* Parts and totals are kept in a fixed order, so that the tables change only when what is in them does. */
bool sharing_add(struct sharing *sharing, uint32_t table_group, const struct plan *plan, size_t scan)
{
	const struct scan_spec *scan_spec = &plan->scans[scan].scan_spec;
	struct share *share = sharing->shares;

	while (share < sharing->shares + sharing->count && share->table_group != table_group)
		share++;
	if (share == sharing->shares + COUNTER_LIMIT)
		return false;
	if (share == sharing->shares + sharing->count) {
		sharing->count++;
		share->table_group = table_group;
		share->pane_length = 0;
		share->scan_spec = *scan_spec;
		share->scan_spec.parts = share->parts;
		share->scan_spec.totals = share->totals;
		share->scan_spec.total_count = 0;
		for (size_t i = 0; i < scan_spec->part_count; i++)
			share->parts[i] = scan_spec->parts[i];
		qsort(share->parts, scan_spec->part_count, sizeof(const struct term *), compare_parts);
	}
	if (!suits(share, scan_spec))
		return false;
	share->pane_length = common_divisor(share->pane_length, pane_of(plan, scan));
	for (size_t i = 0; i < scan_spec->total_count; i++)
		if (scan_spec_find_total(&share->scan_spec, &scan_spec->totals[i]) == share->scan_spec.total_count)
			share->totals[share->scan_spec.total_count++] = scan_spec->totals[i];
	qsort(share->totals + 1, share->scan_spec.total_count - 1, sizeof *share->totals, compare_totals);
	return true;
}
