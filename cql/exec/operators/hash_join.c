/* A hash join. Each side's rows are chained by their key.
 *
 * Where it sends changes, a row that comes or goes meets the other side's chain at once. A side is not held at all if
 * the other is a table that never changes. Where it sends snapshots, both sides wait for the tick, and then the left
 * rows meet the right ones. */
#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/memory/evict.h"
#include "cql/exec/operators/spill.h"

enum { LEFT, RIGHT };                                     /* Z-sets, and the words of a key's chains */
enum { NEXT = 1, CHAINED, KEY_SIZE, MATCHES, ROW_WORDS }; /* a row's words. Its key is its join key, and then itself. */
enum { RIGHT_ROWS, RIGHT_NULLS, FANOUT }; /* marks: two for IN, and the most rows of a table that one row has met */
enum { MOST_PER_MATCH = 3 };              /* rows sent */

struct hash_join {
	struct op op;
	struct row_batch unmatched; /* if its right input is a table */
	bool waits;                 /* for the tick */
	struct batch_expr *key_exprs[2];
	struct vector *columns; /* of the batch in hand: its join keys, and then its own */
	link_t last_loaded;     /* of the right rows that were spilled */
	struct row_batch left;  /* rows that waited */

	/* The batch in hand, and the row of it that is meeting a chain. */
	const struct row_batch *rows;
	size_t side, next;
	bool holds;
	op_step *then;
	bool meeting, null;
	link_t own;    /* its entry, or 0 */
	int64_t *link; /* to the next row of the chain; or NULL */
	int64_t matches;
	int64_t before[2]; /* the marks for IN, before a right row changed every left row's verdict */
	link_t reviewing;  /* the left row that is next to be told; or 0 */
};

static void describe(const struct node *node, const struct describer *to)
{
	static const char *const kinds[] = { "join", "left join", "look up" };

	to->text(to, "%s%s", kinds[node->join], node->exprs.count ? "" : " every pair");
	for (size_t i = 0; i < node->exprs.count; i++) {
		to->exprs(to, i ? " AND " : " by hashing ", &node->exprs.items[i], 1);
		to->exprs(to, " = ", &node->right_keys.items[i], 1);
	}
	to->exprs(to, ", testing ", &node->filter, 1);
}

static size_t width_of(const struct op *op, size_t side)
{
	return side == RIGHT && op->node->join == JOIN_KIND_IN ? 0 : op->node->inputs[side]->row.count;
}

static struct value *part_of(const struct op *op, size_t side)
{
	return op->row + (side == RIGHT ? width_of(op, LEFT) : 0);
}

static void start(struct op *op, struct arena *arena)
{
	struct hash_join *self = OP_OWNER(struct hash_join, op);
	const struct node *node = op->node;

	assert(node->inputs[LEFT] && node->inputs[RIGHT]);
	op_make_zsets(op, arena, 2);
	op_make_output(op, arena);
	if (op->node->inputs[RIGHT]->constant)
		OP_OWNER(struct hash_join, op)->unmatched = op_make_unmatched(op, arena);
	op->derived.word_count = 2;
	self->waits = node->snapshot && !join_streamed_side(node);
	self->columns =
		arena_new(arena, struct vector, node->exprs.count + MAX(width_of(op, LEFT), width_of(op, RIGHT)));
	self->left = row_batch_new(arena, width_of(op, LEFT), op->scheduler->capacity);
	for (size_t i = 0; self->waits && i < self->left.width; i++)
		self->left.columns[i] =
			vector_new(arena, node->inputs[LEFT]->row.items[i]->type, op->scheduler->capacity);
	for (size_t side = LEFT; side <= RIGHT; side++) {
		self->key_exprs[side] =
			batch_exprs_new(op_shape(op, arena, side), side == LEFT ? &node->exprs : &node->right_keys);
		op->zsets[side].table.word_count = ROW_WORDS;
		op->zsets[side].lasting = join_looks_up_side(node, side);
	}
}

/* A key that holds a NULL matches nothing, and is marked by a negative size. */
static const uint8_t *row_of(const struct op *op, size_t side, const struct entry *entry)
{
	return zset_key(&op->zsets[side], entry) + llabs(entry->words[KEY_SIZE]);
}

static bool chain(struct op *op, size_t side, struct entry *entry)
{
	if (entry->words[CHAINED] || !entry->words[0] || entry->words[KEY_SIZE] < 0 ||
	    (side == LEFT && OP_OWNER(struct hash_join, op)->waits))
		return true;

	struct entry *chains = hash_table_enter(&op->derived, zset_key(&op->zsets[side], entry),
						(size_t)entry->words[KEY_SIZE], op_error(op));

	if (!chains)
		return false;
	entry->words[NEXT] = chains->words[side];
	entry->words[CHAINED] = true;
	chains->words[side] = zset_link(&op->zsets[side], entry);
	return true;
}

static bool rebuild(struct op *op)
{
	hash_table_free(&op->derived);
	for (size_t side = LEFT; side <= RIGHT; side++) {
		zset_for_each(&op->zsets[side], entry) {
			entry->words[CHAINED] = false;
			if (!chain(op, side, entry))
				return false;
		}
	}
	return true;
}

/* What stands beside a left row that matches so many: NULLs if it is padded, or the verdict of IN. */
enum aside { ASIDE_NOTHING, ASIDE_NULL, ASIDE_FALSE, ASIDE_TRUE };

static enum aside aside_of(const struct op *op, const int64_t *marks, bool null, int64_t matches)
{
	if (op->node->join != JOIN_KIND_IN)
		return op->node->join == JOIN_KIND_LEFT && !matches ? ASIDE_NULL : ASIDE_NOTHING;
	return matches ? ASIDE_TRUE : marks[RIGHT_ROWS] && (null || marks[RIGHT_NULLS]) ? ASIDE_NULL : ASIDE_FALSE;
}

/* The left row is in place. */
static void add_aside(struct op *op, enum aside aside, int64_t weight)
{
	struct value *right = part_of(op, RIGHT);

	if (aside == ASIDE_NOTHING)
		return;
	memset(right, 0, (op->node->row.count - width_of(op, LEFT)) * sizeof *right);
	if (aside != ASIDE_NULL)
		*right = value_integer(TYPE_BOOL, aside == ASIDE_TRUE);
	row_batch_add(&op->out, op->row, weight);
}

static void change_aside(struct op *op, const struct entry *left, enum aside before, enum aside after)
{
	if (before == after)
		return;
	add_aside(op, before, -left->words[0]);
	add_aside(op, after, left->words[0]);
}

static void load_own_row(struct hash_join *self)
{
	struct value *row = part_of(&self->op, self->side);

	for (size_t i = 0, width = width_of(&self->op, self->side); i < width; i++)
		vector_load(&self->rows->columns[i], self->next, &row[i]);
}

/* Meets the next row of the chain. Dead rows leave the chain as it is walked. */
static bool meet_one(struct hash_join *self, struct entry *other)
{
	struct op *op = &self->op;
	int64_t weight = self->rows->weights[self->next], pairs;

	if (!other->words[0]) {
		other->words[CHAINED] = false;
		*self->link = other->words[NEXT];
		return true;
	}
	self->link = &other->words[NEXT];
	__builtin_prefetch(zset_at(&op->zsets[!self->side], (link_t)*self->link));
	tuple_get_row(row_of(op, !self->side, other), part_of(op, !self->side), width_of(op, !self->side));
	if (!expr_test(op->node->filter, op_evaluation(op, op->row)))
		return true;
	self->matches += other->words[0];
	if (op->node->join != JOIN_KIND_IN) {
		if (__builtin_mul_overflow(weight, other->words[0], &pairs))
			return weight_overflow(op_error(op));
		row_batch_add(&op->out, op->row, pairs);
	}
	if (self->side == LEFT || op->node->join == JOIN_KIND_INNER)
		return true;

	enum aside before = aside_of(op, op->marks, false, other->words[MATCHES]);

	other->words[MATCHES] += weight;
	change_aside(op, other, before, aside_of(op, op->marks, false, other->words[MATCHES]));
	load_own_row(self);
	return true;
}

/* Whether the right side of IN is empty, or holds a NULL, decides for every left row that matches nothing. */
static void review_one(struct hash_join *self)
{
	struct op *op = &self->op;
	const struct entry *left = zset_at(&op->zsets[LEFT], self->reviewing),
			   *next = hash_table_next(&op->zsets[LEFT].table, left);
	bool null = left->words[KEY_SIZE] < 0;

	self->reviewing = next ? zset_link(&op->zsets[LEFT], next) : 0;
	if (!left->words[0])
		return;
	tuple_get_row(row_of(op, LEFT, left), op->row, width_of(op, LEFT));
	change_aside(op, left, aside_of(op, self->before, null, left->words[MATCHES]),
		     aside_of(op, op->marks, null, left->words[MATCHES]));
}

static void count_member(struct hash_join *self, int64_t weight)
{
	int64_t *marks = self->op.marks;

	memcpy(self->before, marks, sizeof self->before);
	marks[RIGHT_ROWS] += weight;
	marks[RIGHT_NULLS] += self->null ? weight : 0;
	if (!self->waits &&
	    (!self->before[RIGHT_ROWS] != !marks[RIGHT_ROWS] || !self->before[RIGHT_NULLS] != !marks[RIGHT_NULLS]))
		self->reviewing = self->op.zsets[LEFT].table.count != 0;
}

/* `key` is the row's join key, and `whole` that and the row itself. */
static bool begin_row(struct hash_join *self, struct hash_table_key key, struct hash_table_key whole)
{
	struct op *op = &self->op;
	size_t side = self->side;

	self->null = false;
	self->own = 0;
	for (size_t i = 0; i < op->node->exprs.count; i++)
		self->null |= self->columns[i].nulls[self->next];
	if (self->holds && (!self->null || (side == LEFT && op->node->join != JOIN_KIND_INNER))) {
		struct entry *entry = zset_add(&op->zsets[side], whole.bytes, whole.size,
					       self->rows->weights[self->next], op_error(op));

		if (!entry)
			return false;
		entry->words[KEY_SIZE] = self->null ? -(int64_t)key.size : key.size;
		self->own = zset_link(&op->zsets[side], entry);
		if (!chain(op, side, entry))
			return false;
	}
	if (side == RIGHT && op->node->join == JOIN_KIND_IN)
		count_member(self, self->rows->weights[self->next]);
	if (self->waits && self->holds) {
		self->next++;
		return true;
	}

	struct entry *chains = self->null ? NULL : hash_table_find(&op->derived, key.bytes, key.size);

	self->link = chains ? &chains->words[!side] : NULL;
	self->matches = 0;
	self->meeting = true;
	load_own_row(self);
	return true;
}

static void end_row(struct hash_join *self)
{
	struct op *op = &self->op;

	if (op->node->join != JOIN_KIND_IN && op->node->inputs[!self->side]->constant)
		op->marks[FANOUT] = MAX(op->marks[FANOUT], self->matches);
	if (self->side == LEFT && self->own)
		zset_at(&op->zsets[LEFT], self->own)->words[MATCHES] = self->matches;
	if (self->side == LEFT)
		add_aside(op, aside_of(op, op->marks, self->null, self->matches), self->rows->weights[self->next]);
	self->meeting = false;
	self->next++;
}

/* Encodes the next rows, and fetches what they will look up, so that their cache misses overlap. */
static bool encode_rows(struct hash_join *self)
{
	struct op *op = &self->op;
	struct row_keys *keys = &op->scheduler->keys, *whole = &op->scheduler->more_keys;
	size_t key_count = op->node->exprs.count, end = self->rows->count;

	if (self->holds &&
	    !row_keys_encode(whole, self->columns, key_count + width_of(op, self->side), self->next, end, op_error(op)))
		return false;
	if (!row_keys_encode(keys, self->columns, key_count, self->next, self->holds ? self->next + whole->count : end,
			     op_error(op)))
		return false;
	hash_table_prefetch_all(&op->derived, keys->keys, keys->count);
	if (self->holds)
		hash_table_prefetch_all(&op->zsets[self->side].table, whole->keys, keys->count);
	return true;
}

static bool meet_more(struct op *op)
{
	struct hash_join *self = OP_OWNER(struct hash_join, op);
	struct scheduler *scheduler = op->scheduler;
	size_t first = self->next, encoded = 0, steps = 0;
	size_t most = budget_batch_rows(scheduler->budget, scheduler->capacity);

	for (op->out.count = 0; self->next < self->rows->count && op->out.count + MOST_PER_MATCH <= most &&
				steps < 4 * BATCH_ROWS && !scheduler->evaluation.failed;
	     steps++) {
		struct entry *other =
			self->meeting && self->link ? zset_at(&op->zsets[!self->side], (link_t)*self->link) : NULL;

		if (self->reviewing) {
			review_one(self);
		} else if (other) {
			if (!meet_one(self, other))
				return false;
		} else if (self->meeting) {
			end_row(self);
		} else {
			if (self->next >= first + encoded) {
				if (!encode_rows(self))
					return false;
				first = self->next;
				encoded = scheduler->keys.count;
			}
			if (!begin_row(self, scheduler->keys.keys[self->next - first],
				       scheduler->more_keys.keys[self->next - first]))
				return false;
		}
	}
	scheduler->work += steps;
	return op_send(op, &op->out, self->next < self->rows->count ? meet_more : self->then);
}

static bool begin_batch(struct hash_join *self, size_t side, const struct row_batch *rows, bool holds, op_step *then)
{
	struct op *op = &self->op;
	size_t key_count = op->node->exprs.count;

	self->rows = rows;
	self->side = side;
	self->holds = holds;
	self->then = then;
	self->next = self->reviewing = 0;
	self->meeting = false;
	memcpy(self->columns + key_count, rows->columns, width_of(op, side) * sizeof *self->columns);
	return batch_exprs_evaluate(self->key_exprs[side], key_count, rows, op_evaluation(op, NULL), self->columns) &&
	       meet_more(op);
}

static bool sweep(struct op *op)
{
	size_t side = OP_OWNER(struct hash_join, op)->side;

	return !zset_needs_sweep(&op->zsets[side]) || 4 * op->zsets[side].dead < op->zsets[!side].table.count ||
	       (zset_sweep(&op->zsets[side], op_error(op)) && rebuild(op));
}

/* A table is held while tables are being read, as the other side may be a table too. */
static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct hash_join *self = OP_OWNER(struct hash_join, op);
	struct key_listener *listener = op->scheduler->key_listener;

	if (listener && listener->join == op->node && listener->side == side)
		return batch_exprs_evaluate(self->key_exprs[side], op->node->exprs.count, rows, op_evaluation(op, NULL),
					    self->columns) &&
		       listener->take(listener, self->columns, rows->count, op_error(op));
	if (rows->keyless)
		return !op->node->inputs[RIGHT]->constant || op_send_unmatched(op, &self->unmatched, rows);
	return begin_batch(self, side, rows,
			   self->waits || !op->node->inputs[!side]->constant || op->node->inputs[side]->constant,
			   sweep);
}

static bool end_tick(struct op *op)
{
	for (size_t side = LEFT; side <= RIGHT; side++) {
		if (op->node->inputs[side]->snapshot) {
			zset_clear(&op->zsets[side]);
			runs_free(&op->runs[side]);
		}
	}
	if (op->node->inputs[RIGHT]->snapshot) {
		hash_table_clear(&op->derived);
		op->marks[RIGHT_ROWS] = op->marks[RIGHT_NULLS] = 0;
	}
	return true;
}

static bool meet_waiting(struct op *op)
{
	struct hash_join *self = OP_OWNER(struct hash_join, op);
	const struct zset *left = &op->zsets[LEFT];
	const struct entry *entry = hash_table_at(&left->table, op->cursor.offset);
	const uint8_t *tuples[BATCH_ROWS];

	for (self->left.count = 0; entry && self->left.count < op->scheduler->capacity;
	     entry = hash_table_next(&left->table, entry)) {
		tuples[self->left.count] = row_of(op, LEFT, entry);
		self->left.weights[self->left.count] = entry->words[0];
		self->left.count += entry->words[0] != 0;
	}
	row_keys_decode(tuples, self->left.count, self->left.columns, self->left.width, 0);
	op->cursor.offset = entry ? hash_table_offset(&left->table, entry) : 0;
	arena_free(&op->texts);
	return begin_batch(self, LEFT, &self->left, false, entry ? meet_waiting : op->cursor.then);
}

/* How the join key of the next spilled row of a side compares with that of a right row that is loaded. */
static int compare_next(const struct op *op, size_t side, const struct entry *right)
{
	const struct sorted_runs *runs = &op->runs[side];

	assert(right);
	return tuple_compare(runs_key(runs).bytes, (size_t)llabs(runs->entry->words[KEY_SIZE]),
			     zset_key(&op->zsets[RIGHT], right), (size_t)right->words[KEY_SIZE]);
}

/* Both sides come in the order of their keys. A part of the right rows is loaded, with all the rows of each of its
 * keys. The left rows up to its last key then meet it, a part at a time. */
static bool meet_spilled(struct op *op)
{
	struct hash_join *self = OP_OWNER(struct hash_join, op);
	struct zset *left = &op->zsets[LEFT], *right = &op->zsets[RIGHT];
	struct entry *last = zset_at(right, self->last_loaded);

	zset_clear(left);
	if (!op->runs[LEFT].entry || (op->runs[RIGHT].entry && (!last || compare_next(op, LEFT, last) > 0))) {
		zset_clear(right);
		hash_table_clear(&op->derived);
		if (!op->runs[LEFT].entry)
			return end_tick(op);
		for (last = NULL; op->runs[RIGHT].entry &&
				  (!last || !spill_part_is_full(right) || !compare_next(op, RIGHT, last));) {
			if (!(last = spill_load_entry(op, RIGHT)))
				return false;
		}
		self->last_loaded = zset_link(right, last);
		if (!rebuild(op))
			return false;
	}
	while (op->runs[LEFT].entry && !spill_part_is_full(left) &&
	       (!op->runs[RIGHT].entry || compare_next(op, LEFT, last) <= 0))
		if (!spill_load_entry(op, LEFT))
			return false;
	op->cursor.offset = 0;
	return meet_waiting(op);
}

static bool tick(struct op *op)
{
	struct hash_join *self = OP_OWNER(struct hash_join, op);

	op->cursor.offset = self->last_loaded = 0;
	op->cursor.then = spill_exists(op) ? meet_spilled : end_tick;
	return !self->waits || (spill_exists(op) ? spill_begin_merge(op) && meet_spilled(op) : meet_waiting(op));
}

static int64_t next_tick(const struct op *op)
{
	return op_tick_if(op, OP_OWNER(const struct hash_join, op)->waits &&
				      (op->derived.count || op->zsets[LEFT].table.count || op->marks[RIGHT_ROWS] ||
				       spill_exists(op)));
}

/* The larger of the sides whose rows are never taken back, and so can be forgotten; or NULL. */
static struct zset *evictable_side(const struct op *op)
{
	struct zset *largest = NULL;

	for (size_t side = LEFT; side <= RIGHT; side++) {
		const struct node *input = op->node->inputs[side];

		if (!input->constant && (input->append_only || input->snapshot) &&
		    zset_count(&op->zsets[side]) > (largest ? zset_count(largest) : 1))
			largest = &op->zsets[side];
	}
	return largest;
}

static bool evict(struct op *op)
{
	struct zset *rows = evictable_side(op);

	op_lose(op, op->node->inputs[rows - op->zsets]->snapshot ? op_tick_in_hand(op) : INT64_MAX);
	if (op->node->subtracts && rows == &op->zsets[RIGHT])
		op_lose(op_input(op, RIGHT), op->lossy_until);
	hash_table_free(&op->derived);
	return evict_rows(op, rows, -1, &(struct exprs){ 0 }, NULL) && rebuild(op);
}

static bool sweep_both(struct op *op)
{
	hash_table_free(&op->derived);
	return zset_sweep(&op->zsets[LEFT], op_error(op)) && zset_sweep(&op->zsets[RIGHT], op_error(op)) && rebuild(op);
}

static op_step *relief(const struct op *op, bool lossy)
{
	bool spills = OP_OWNER(const struct hash_join, op)->waits;

	for (size_t side = LEFT; side <= RIGHT; side++)
		spills &= op->node->inputs[side]->append_only || op->node->inputs[side]->snapshot;
	if (op->scheduler->live && 8 * (op->zsets[LEFT].dead + op->zsets[RIGHT].dead) >
					   op->zsets[LEFT].table.count + op->zsets[RIGHT].table.count)
		return sweep_both;
	if (!lossy)
		return spills ? spill_relief(op) : NULL;
	return evictable_side(op) ? evict : NULL;
}

static bool reset(struct op *op)
{
	if (!op->zsets[RIGHT].lasting)
		op->marks[RIGHT_ROWS] = op->marks[RIGHT_NULLS] = 0;
	return true;
}

static void judge(const struct op *op, struct period period, struct verdict *verdict)
{
	(void)period;
	verdict_multiply(verdict, op->marks[FANOUT]);
}

const struct op_type hash_join_op = { .size = sizeof(struct hash_join),
				      .describe = describe,
				      .start = start,
				      .push = push,
				      .takes_keyless = true,
				      .tick = tick,
				      .next_tick = next_tick,
				      .relief = relief,
				      .reset = reset,
				      .rebuild = rebuild,
				      .judge = judge,
				      .timeless = true };
