/* A window of the last so many rows. They lie in one list as they came. An entry is either copies of one row, or a run
 * of fed rows that lie in the blocks which all windows share (state/shared_rows.h). Its weight says how many.
 *
 * For each batch, first the rows that it pushes out leave, and then it goes on as it is. */
#include <inttypes.h>
#include <sys/param.h>

#include "cql/exec/executor_internal.h"
#include "cql/exec/unit_weights.h"

enum { TIME = 1 }; /* a word of live entries */
enum { EVICTED };  /* marks */
/* The key of a run is TUPLE_UNUSED, and then the position of its first row, highest byte first. */
enum { RUN_KEY_SIZE = 1 + sizeof(int64_t) };

struct row_window {
	struct op op;
	int64_t count;         /* of its rows */
	size_t oldest, newest; /* the offsets of those entries */
	struct shared_queue shared;

	const struct row_batch *rows; /* in hand */
	int64_t position;             /* of their first, if they are to be shared; else 0 */
	size_t next;
	int64_t copies; /* of that row, that have entered */
	struct row_batch entering;
	int64_t *entering_weights;

	int64_t leaving; /* how many have yet to */
	op_step *after_leaving;
	struct row_batch outgoing;
};

static void describe(const struct node *node, const struct describer *to)
{
	to->text(to, "window of the last %" PRId64 " rows", node->count);
}

/* Which column of a stream each of its own is, if it gets all the stream's rows and computes nothing; else NULL. */
static const struct shared_column *find_stream_columns(const struct op *op, struct arena *arena)
{
	struct shared_column *columns = arena_new(arena, struct shared_column, op->node->row.count + 1);
	const struct node *node = op->node->inputs[0];

	for (size_t i = 0; i < op->node->row.count; i++)
		columns[i] = (struct shared_column){ .place = i, .type = op->node->row.items[i]->type };
	for (; node->input_count == 1 && !node->filter && (node->kind == NODE_COUNT || node->kind == NODE_MAP);
	     node = node->inputs[0]) {
		for (size_t i = 0; node->kind == NODE_MAP && i < op->node->row.count; i++) {
			const struct expr *expr = node->exprs.items[columns[i].place];

			if (expr->kind != EXPR_INPUT)
				return NULL;
			columns[i].place = expr->input.index;
		}
	}
	if (node->kind != NODE_INPUT || op->scheduler->plan->inputs[node->source].schema->change_log)
		return NULL;
	for (size_t i = 0; i < op->node->row.count; i++)
		if (!op->scheduler->plan->inputs[node->source].wanted[columns[i].place])
			return NULL;
	return columns;
}

/* A window keeps whole blocks, and texts may be long, so a short one that has texts keeps its rows itself. */
static bool is_worth_sharing(const struct node *node)
{
	bool texts = false;

	for (size_t i = 0; i < node->row.count; i++)
		texts |= node->row.items[i]->type == TYPE_TEXT;
	return !texts || node->count >= SHARED_BLOCK_ROWS / 4;
}

static void start(struct op *op, struct arena *arena)
{
	struct row_window *self = OP_OWNER(struct row_window, op);
	struct executor *executor = executor_of(op->scheduler);
	size_t width = op->node->row.count, capacity = op->scheduler->capacity;

	op_make_zsets(op, arena, 1);
	op->zsets->table.word_count = 1 + (op->scheduler->live ? TIME : 0);
	op->zsets->table.listed = true;
	op_make_output(op, arena);
	self->entering = row_batch_new(arena, width, 0);
	self->outgoing = row_batch_new(arena, width, 0);
	self->entering_weights = arena_new(arena, int64_t, capacity);
	self->shared = (struct shared_queue){ .shared = executor->options.shared_rows,
					      .budget = op->scheduler->budget,
					      .width = width };
	if (!self->shared.shared || !is_worth_sharing(op->node) ||
	    !(self->shared.columns = find_stream_columns(op, arena)))
		return;
	self->shared.next = executor->shared_queues;
	executor->shared_queues = &self->shared;
}

static bool is_run(const struct op *op, const struct entry *entry)
{
	return zset_is_keyless(op->zsets, entry);
}

static int64_t position_of(const struct op *op, const struct entry *run)
{
	uint64_t stored;

	memcpy(&stored, zset_key(op->zsets, run) + 1, sizeof stored);
	return (int64_t)be64toh(stored);
}

static void set_position(uint8_t key[RUN_KEY_SIZE], int64_t position)
{
	key[0] = TUPLE_UNUSED;
	memcpy(key + 1, &(uint64_t){ htobe64((uint64_t)position) }, sizeof(uint64_t));
}

static struct entry *oldest_entry(const struct op *op)
{
	return hash_table_at(&op->zsets->table, OP_OWNER(const struct row_window, op)->oldest);
}

static void take_from_oldest(struct row_window *self, struct entry *oldest, int64_t count)
{
	struct zset *list = self->op.zsets;

	zset_weigh(list, oldest, oldest->words[0] - count);
	self->count -= count;
	self->leaving -= count;
	if (!oldest->words[0])
		self->oldest += hash_table_entry_size(&list->table, oldest->key_size);
}

static bool send_leaving(struct op *op);

/* Only now may their blocks be freed. */
static bool drop_run(struct op *op)
{
	struct row_window *self = OP_OWNER(struct row_window, op);
	struct entry *run = oldest_entry(op);

	set_position((uint8_t *)zset_key(op->zsets, run), position_of(op, run) + (int64_t)self->outgoing.count);
	take_from_oldest(self, run, (int64_t)self->outgoing.count);
	shared_queue_drop(&self->shared, self->outgoing.count);
	return send_leaving(op);
}

static bool send_leaving(struct op *op)
{
	struct row_window *self = OP_OWNER(struct row_window, op);
	struct entry *oldest = oldest_entry(op);
	const uint8_t *tuples[BATCH_ROWS];
	size_t count = 0, capacity = op->scheduler->capacity;

	if (self->leaving <= 0)
		return self->after_leaving(op);
	if (is_run(op, oldest)) {
		count = shared_queue_peek(&self->shared, self->outgoing.columns);
		self->outgoing.count = MIN(MIN(count, capacity), (size_t)MIN(self->leaving, oldest->words[0]));
		self->outgoing.weights = unit_weights(-1);
		return op_send(op, &self->outgoing, drop_run);
	}

	int64_t before = self->count;

	for (; self->leaving && count < capacity && !is_run(op, oldest); oldest = oldest_entry(op)) {
		int64_t copies = MIN(self->leaving, oldest->words[0]);

		tuples[count] = zset_key(op->zsets, oldest);
		op->out.weights[count++] = -copies;
		take_from_oldest(self, oldest, copies);
	}
	row_keys_decode(tuples, count, op->out.columns, op->out.width, 0);
	row_batch_slice(&self->outgoing, &op->out, 0, count);
	if (before - self->count == (int64_t)count)
		self->outgoing.weights = unit_weights(-1);
	return op_send(op, &self->outgoing, send_leaving);
}

static bool let_leave(struct op *op, int64_t count, op_step *then)
{
	struct row_window *self = OP_OWNER(struct row_window, op);

	self->leaving = count;
	self->after_leaving = then;
	return send_leaving(op);
}

static void sweep(struct op *op)
{
	struct row_window *self = OP_OWNER(struct row_window, op);

	if (!self->count) {
		zset_clear(op->zsets);
	} else {
		zset_sweep_before(op->zsets, zset_link(op->zsets, oldest_entry(op)));
		self->newest -= self->oldest;
	}
	self->oldest = 0;
}

static bool add_entry(struct op *op, struct hash_table_key key, int64_t count)
{
	struct row_window *self = OP_OWNER(struct row_window, op);
	struct entry *entry = zset_add(op->zsets, key.bytes, key.size, count, op_error(op));

	if (!entry)
		return false;
	if (op->scheduler->live)
		entry->words[TIME] = op->scheduler->clock;
	self->newest = hash_table_offset(&op->zsets->table, entry);
	self->count += count;
	return true;
}

static bool hold_rows(struct op *op, const struct row_batch *rows)
{
	struct row_keys *keys = &op->scheduler->keys;

	for (size_t first = 0; first < rows->count; first += keys->count) {
		if (!row_keys_encode(keys, rows->columns, rows->width, first, rows->count, op_error(op)))
			return false;
		for (size_t i = 0; i < keys->count; i++)
			if (!add_entry(op, keys->keys[i], rows->weights[first + i]))
				return false;
	}
	return true;
}

static bool hold_run(struct op *op, const struct row_batch *rows, int64_t position)
{
	struct row_window *self = OP_OWNER(struct row_window, op);
	struct entry *newest = self->count ? hash_table_at(&op->zsets->table, self->newest) : NULL;
	uint8_t key[RUN_KEY_SIZE];

	if (!shared_queue_add(&self->shared, position, rows->count, rows->columns, op_error(op)))
		return false;
	if (newest && is_run(op, newest) && position_of(op, newest) + newest->words[0] == position &&
	    (!op->scheduler->live || newest->words[TIME] == op->scheduler->clock)) {
		newest->words[0] += (int64_t)rows->count;
		self->count += (int64_t)rows->count;
		return true;
	}
	set_position(key, position);
	return add_entry(op, (struct hash_table_key){ .bytes = key, .size = sizeof key }, (int64_t)rows->count);
}

static bool take_more(struct op *op);

static bool let_enter(struct op *op)
{
	struct row_window *self = OP_OWNER(struct row_window, op);
	const struct row_batch *rows = &self->entering;

	if (zset_needs_sweep(op->zsets))
		sweep(op);
	return (self->position ? hold_run(op, rows, self->position + (int64_t)(self->next - rows->count))
			       : hold_rows(op, rows)) &&
	       op_send(op, rows, take_more);
}

/* Makes `entering` the next rows, up to a window's worth, and returns how many copies those are. */
static int64_t cut_entering(struct row_window *self)
{
	const struct row_batch *rows = self->rows;
	size_t first = self->next, count = 0;
	int64_t size = self->op.node->count, room = size;

	if (self->position || unit_of_weights(rows->weights) > 0) { /* each weighs 1 */
		self->next += MIN(rows->count - first, (size_t)size);
		row_batch_slice(&self->entering, rows, first, self->next - first);
		return (int64_t)self->entering.count;
	}
	while (room && self->next < rows->count && rows->weights[self->next] > 0) {
		int64_t copies = MIN(rows->weights[self->next] - self->copies, room);

		self->entering_weights[count++] = copies;
		room -= copies;
		self->copies = self->copies + copies < rows->weights[self->next] ? self->copies + copies : 0;
		self->next += !self->copies;
	}
	self->next += !count;
	row_batch_slice(&self->entering, rows, first, count);
	self->entering.weights = size - room == (int64_t)count ? unit_weights(1) : self->entering_weights;
	return size - room;
}

static bool take_more(struct op *op)
{
	struct row_window *self = OP_OWNER(struct row_window, op);

	if (self->next == self->rows->count)
		return true;

	int64_t count = cut_entering(self);

	self->entering.times = NULL;
	return let_leave(op, count - (op->node->count - self->count), let_enter);
}

/* The two spans at a window's ends also keep rows that are not in it, and eviction frees none of those. With little
 * memory or long texts that would be too much. */
static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct row_window *self = OP_OWNER(struct row_window, op);
	bool shares = self->shared.columns && shared_span_memory(rows) <= op->scheduler->budget->limit / 8;

	(void)side;
	self->rows = rows;
	self->position = shares ? executor_position_of(executor_of(op->scheduler), rows) : 0;
	self->next = 0;
	self->copies = 0;
	return take_more(op);
}

static bool hold_saved_run(struct op *op, const struct entry *run)
{
	struct shared_queue *shared = &OP_OWNER(struct row_window, op)->shared;

	if (!shared->columns || run->key_size != RUN_KEY_SIZE || position_of(op, run) <= 0 ||
	    position_of(op, run) > SHARED_POSITION_LIMIT - run->words[0])
		return checkpoint_refuse(op_error(op));
	return shared_queue_add(shared, position_of(op, run), (size_t)run->words[0], NULL, op_error(op));
}

/* The dead entries all come first. */
static bool rebuild(struct op *op)
{
	struct row_window *self = OP_OWNER(struct row_window, op);

	shared_queue_free(&self->shared);
	self->count = 0;
	self->oldest = op->zsets->table.entries.size;
	zset_for_each(op->zsets, entry) {
		if (!entry->words[0] && !self->count)
			continue;
		if (entry->words[0] <= 0 || entry->words[0] > op->node->count - self->count)
			return checkpoint_refuse(op_error(op));
		if (is_run(op, entry) && !hold_saved_run(op, entry))
			return false;
		self->newest = hash_table_offset(&op->zsets->table, entry);
		self->oldest = MIN(self->oldest, self->newest);
		self->count += entry->words[0];
	}
	return true;
}

static size_t other_memory(const struct op *op)
{
	return OP_OWNER(const struct row_window, op)->shared.charged;
}

static bool is_full(const struct op *op)
{
	return OP_OWNER(const struct row_window, op)->count == op->node->count;
}

static bool end_eviction(struct op *op)
{
	sweep(op);
	buffer_trim(&op->zsets->table.entries, op->scheduler->budget);
	shared_queue_recharge(&OP_OWNER(struct row_window, op)->shared);
	return true;
}

/* The older half of the rows leave early. */
static bool evict(struct op *op)
{
	op->marks[EVICTED] = true;
	return let_leave(op, OP_OWNER(struct row_window, op)->count / 2, end_eviction);
}

static op_step *relief(const struct op *op, bool lossy)
{
	return lossy && OP_OWNER(const struct row_window, op)->count > 1 ? evict : NULL;
}

/* A window that is not full would also hold any row that was lost before its oldest. */
static bool depends_on(const struct op *op, struct period *period)
{
	period->from =
		op->scheduler->live && is_full(op) ? MIN(period->from, oldest_entry(op)->words[TIME]) : INT64_MIN;
	return true;
}

static void judge(const struct op *op, struct period period, struct verdict *verdict)
{
	(void)period;
	if (op->marks[EVICTED] && !is_full(op))
		verdict->quality = QUALITY_PARTIAL;
}

const struct op_type row_window_op = { .size = sizeof(struct row_window),
				       .describe = describe,
				       .start = start,
				       .push = push,
				       .relief = relief,
				       .other_memory = other_memory,
				       .rebuild = rebuild,
				       .depends_on = depends_on,
				       .judge = judge };
