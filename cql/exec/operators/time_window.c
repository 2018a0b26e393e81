/* A window of time. Rows gather pane by pane. At a tick the panes that have ended enter, and the oldest leave. */
#include <sys/param.h>

#include "cql/exec/memory/evict.h"
#include "cql/exec/scheduler.h"

enum { ENTERED }; /* marks: the panes that start before this have */

struct time_window {
	struct op op;
	bool entering; /* its tick is under way */
	size_t sent;   /* then: the offset up to which the last pane to enter has been sent */
};

static void describe(const struct node *node, const struct describer *to)
{
	char range[DURATION_TEXT_SIZE], slide[DURATION_TEXT_SIZE];

	to->text(to, "window of the last %s, every %s", duration_format(node->window.range, range),
		 duration_format(node->window.slide, slide));
}

static bool depends_on(const struct op *op, struct period *period)
{
	const struct node *node = op->node;

	period->to = schedule_last(&node->schedule, period->to);
	if (period->from != INT64_MIN)
		period->from = schedule_last(&node->schedule, period->from + op->scheduler->circuit->time_step) -
			       node->window.range;
	return true;
}

/* Its one Z-set holds the changes that an eviction makes. */
static void start(struct op *op, struct arena *arena)
{
	op_make_zsets(op, arena, 1);
	op->zsets->table.listed = true;
	op_make_output(op, arena);
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	int64_t clock = OP_OWNER(struct time_window, op)->entering ? op->scheduler->now
								   : MAX(op->scheduler->clock, op->marks[ENTERED]);
	struct zset *pane = pane_enter(&op->panes, clock - clock % op->node->window.pane, op_error(op));

	(void)side;
	return pane && op_add_rows(op, pane, rows);
}

static bool drop_oldest(struct op *op);

/* A SLIDE above the range leaves panes between windows, which never enter. */
static bool expire(struct op *op)
{
	const struct pane *oldest = pane_count(&op->panes) ? pane_at(&op->panes, 0) : NULL;

	if (!oldest || oldest->start >= op->scheduler->now - op->node->window.range)
		return true;
	return oldest->start < op->marks[ENTERED] ? op_send_zset(op, &oldest->rows, -1, 0, drop_oldest)
						  : op_then(op, drop_oldest);
}

static bool drop_oldest(struct op *op)
{
	pane_drop_first(&op->panes);
	return expire(op);
}

/* It is idle between two batches, so that it can evict if the operators above are filling the memory. */
static bool tick(struct op *op)
{
	struct time_window *self = OP_OWNER(struct time_window, op);
	int64_t start = op->scheduler->now - op->node->window.range;

	while (pane_count(&op->panes) && pane_at(&op->panes, 0)->start < start)
		pane_drop_first(&op->panes); /* it came during this tick */

	size_t place = pane_place(&op->panes, op->marks[ENTERED]);

	if (self->entering && self->sent < pane_at(&op->panes, place - 1)->rows.table.entries.size)
		return op_send_batch(op, &pane_at(&op->panes, place - 1)->rows, &self->sent, BATCH_ROWS,
				     scheduler_visit_again);
	self->entering = place < pane_count(&op->panes) && pane_at(&op->panes, place)->start < op->scheduler->now;
	self->sent = 0;
	op->marks[ENTERED] = self->entering ? pane_at(&op->panes, place)->start + 1 : op->scheduler->now;
	if (self->entering)
		pane_seal(&op->panes, pane_at(&op->panes, place));
	return !self->entering || tick(op);
}

static int64_t next_tick(const struct op *op)
{
	size_t count = pane_count(&op->panes);

	if (!count || pane_at(&op->panes, count - 1)->start >= op->marks[ENTERED])
		return op_tick_if(op, count);
	return schedule_next(&op->node->schedule, pane_at(&op->panes, 0)->start + op->node->window.range);
}

static bool free_changes(struct op *op)
{
	zset_free(op->zsets);
	return true;
}

/* Rows that have entered are taken back, which frees what they hold in the operators above. */
static bool evict(struct op *op)
{
	struct time_window *self = OP_OWNER(struct time_window, op);
	const struct node *node = op->node;
	struct pane *pane = evict_fullest_pane(op);
	bool entered = pane->start < op->marks[ENTERED],
	     in_part = self->entering && pane->start + 1 == op->marks[ENTERED];
	struct sent_rows sent = { .end = in_part ? self->sent : SIZE_MAX, .changes = op->zsets };

	op_lose(op,
		schedule_next(&node->schedule, pane->start + node->window.range) - op->scheduler->circuit->time_step);
	if (!evict_rows(op, &pane->rows, node->partial_rows ? (ptrdiff_t)node->key_count : -1, &node->exprs,
			entered ? &sent : NULL))
		return false;
	self->sent = in_part ? sent.end : self->sent;
	if (entered)
		hash_table_seal(&pane->rows.table);
	return op_send_zset(op, op->zsets, 1, 0, free_changes);
}

static op_step *relief(const struct op *op, bool lossy)
{
	return lossy && evict_fullest_pane(op) ? evict : NULL;
}

static bool rebuild(struct op *op)
{
	OP_OWNER(struct time_window, op)->entering = false;
	for (size_t i = 0; i < pane_place(&op->panes, op->marks[ENTERED]); i++)
		hash_table_seal(&pane_at(&op->panes, i)->rows.table);
	return true;
}

const struct op_type time_window_op = { .size = sizeof(struct time_window),
					.describe = describe,
					.start = start,
					.push = push,
					.expire = expire,
					.tick = tick,
					.next_tick = next_tick,
					.relief = relief,
					.rebuild = rebuild,
					.depends_on = depends_on,
					.takes_keyless = true };

static bool pass_on(struct op *op, size_t side, const struct row_batch *rows)
{
	(void)side;
	return op_send(op, rows, NULL);
}

/* The operator above holds the window's rows, or their groups. This one only says which time they are of. */
const struct op_type window_bounds_op = { .size = sizeof(struct op),
					  .describe = describe,
					  .push = pass_on,
					  .depends_on = depends_on,
					  .takes_keyless = true };
