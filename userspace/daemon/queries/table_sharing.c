#include "userspace/daemon/queries/table_sharing.h"

#include <stdlib.h>
#include <sys/param.h>

/* A window of whole seconds, or none, is built from panes of one second, so that all such windows can share. */
static int64_t pane_of(const struct plan *plan, size_t scan)
{
	return plan->scans[scan].lower.single && !plan->scans[scan].pane
		       ? 0
		       : common_divisor(SECOND, plan->scans[scan].pane);
}

static size_t find_total(const struct lower *lower, const struct total *total)
{
	size_t i = 0;

	while (i < lower->total_count && !total_equal(&lower->totals[i], total))
		i++;
	return i;
}

static bool has_part(const struct lower *lower, const struct term *part)
{
	for (size_t i = 0; i < lower->part_count; i++)
		if (term_equal(lower->parts[i], part))
			return true;
	return false;
}

/* WITHIN steers the rate for one query's sums. */
static bool same_sample(const struct lower *a, const struct lower *b)
{
	return !a->sample.within && !b->sample.within && MAX(a->sample.one_in, 1) == MAX(b->sample.one_in, 1) &&
	       a->sample.lot == b->sample.lot && a->shed_above == b->shed_above;
}

static bool suits(const struct share *share, const struct lower *lower)
{
	size_t totals = share->lower.total_count;

	if (share->lower.single != lower->single || share->lower.steady != lower->steady ||
	    share->lower.part_count != lower->part_count || !term_equal(share->lower.filter, lower->filter))
		return false;
	for (size_t i = 0; i < lower->part_count; i++)
		if (!has_part(&share->lower, lower->parts[i]))
			return false;
	for (size_t i = 0; i < lower->total_count; i++)
		totals += find_total(&share->lower, &lower->totals[i]) == share->lower.total_count;
	return totals <= CELL_LIMIT;
}

uint32_t sharing_find(const struct sharing *sharing, const struct plan *plan, size_t scan)
{
	int64_t pane = pane_of(plan, scan);

	for (const struct share *share = sharing->shares; share < sharing->shares + sharing->count; share++)
		if (share->table_group && suits(share, &plan->scans[scan].lower) &&
		    same_sample(&share->lower, &plan->scans[scan].lower) &&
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
	const struct lower *lower = &plan->scans[scan].lower;
	struct share *share = sharing->shares;

	while (share < sharing->shares + sharing->count && share->table_group != table_group)
		share++;
	if (share == sharing->shares + COUNTER_LIMIT)
		return false;
	if (share == sharing->shares + sharing->count) {
		sharing->count++;
		share->table_group = table_group;
		share->pane_length = 0;
		share->lower = *lower;
		share->lower.parts = share->parts;
		share->lower.totals = share->totals;
		share->lower.total_count = 0;
		for (size_t i = 0; i < lower->part_count; i++)
			share->parts[i] = lower->parts[i];
		qsort(share->parts, lower->part_count, sizeof(const struct term *), compare_parts);
	}
	if (!suits(share, lower))
		return false;
	share->pane_length = common_divisor(share->pane_length, pane_of(plan, scan));
	for (size_t i = 0; i < lower->total_count; i++)
		if (find_total(&share->lower, &lower->totals[i]) == share->lower.total_count)
			share->totals[share->lower.total_count++] = lower->totals[i];
	qsort(share->totals + 1, share->lower.total_count - 1, sizeof *share->totals, compare_totals);
	return true;
}
