/* A window of the last so many rows of each partition. They lie in one list as they came, each linked to the next of
 * its partition. */
#include <inttypes.h>
#include <sys/param.h>

#include "cql/exec/scheduler.h"

enum { TIME = 1, NEXT }; /* a row's words */
enum { EVICTED };        /* marks */
enum { OLDEST, NEWEST, ROW_COUNT, PARTITION_WORDS };

struct partition_window {
	struct op op;
	const struct row_batch *rows; /* in hand */
	size_t next;
	int64_t copies; /* of that row, that have entered */
	size_t evicting;
};

static void describe(const struct node *node, const struct describer *to)
{
	to->text(to, "window of the last %" PRId64 " rows", node->count);
	to->exprs(to, " of each ", node->exprs.items, node->exprs.count);
}

static void start(struct op *op, struct arena *arena)
{
	op_make_zsets(op, arena, 1);
	op->zsets->table.word_count = 1 + NEXT;
	op->zsets->table.listed = true;
	op->derived.word_count = PARTITION_WORDS;
	op_make_output(op, arena);
}

static int64_t *find_partition(struct op *op, const uint8_t *row)
{
	const struct exprs *exprs = &op->node->exprs;
	struct row_keys *keys = &op->scheduler->more_keys;
	struct value values[COLUMN_LIMIT];

	tuple_get_row(row, op->row, op->node->row.count);
	for (size_t i = 0; i < exprs->count; i++)
		values[i] = expr_evaluate(exprs->items[i], op_evaluation(op, op->row));

	struct entry *entry =
		row_keys_encode_values(keys, (struct hash_table_key){ 0 }, values, exprs->count, op_error(op))
			? hash_table_enter(&op->derived, keys->keys->bytes, keys->keys->size, op_error(op))
			: NULL;

	return entry ? entry->words : NULL;
}

static void enqueue(struct zset *list, int64_t *partition, struct entry *entry)
{
	link_t link = zset_link(list, entry);

	if (!partition[ROW_COUNT]++)
		partition[OLDEST] = link;
	else
		zset_at(list, (link_t)partition[NEWEST])->words[NEXT] = link;
	partition[NEWEST] = link;
}

static bool rebuild(struct op *op)
{
	hash_table_free(&op->derived);
	zset_for_each(op->zsets, entry) {
		int64_t *partition = entry->words[0] ? find_partition(op, zset_key(op->zsets, entry)) : NULL;

		if (partition)
			enqueue(op->zsets, partition, entry);
		else if (entry->words[0])
			return false;
	}
	return true;
}

static bool sweep(struct op *op)
{
	return zset_sweep(op->zsets, op_error(op)) && rebuild(op);
}

/* The rows that come and go in one step, in that order. They are decoded last, as the list may move until then. */
struct row_changes {
	link_t links[BATCH_ROWS];
	size_t count;
};

static void note_change(struct op *op, struct row_changes *changes, link_t link, int64_t weight)
{
	op->out.weights[changes->count] = weight;
	changes->links[changes->count++] = link;
}

static bool send_changes(struct op *op, const struct row_changes *changes, op_step *then)
{
	const uint8_t *tuples[BATCH_ROWS];

	for (size_t i = 0; i < changes->count; i++)
		tuples[i] = zset_key(op->zsets, zset_at(op->zsets, changes->links[i]));
	row_keys_decode(tuples, changes->count, op->out.columns, op->out.width, 0);
	op->out.count = changes->count;
	return op_send(op, &op->out, then);
}

static bool add_row(struct op *op, struct hash_table_key row, struct row_changes *changes)
{
	struct zset *list = op->zsets;
	int64_t *partition = find_partition(op, row.bytes);

	if (partition && partition[ROW_COUNT] == op->node->count) {
		struct entry *oldest = zset_at(list, (link_t)partition[OLDEST]);

		note_change(op, changes, (link_t)partition[OLDEST], -1);
		partition[OLDEST] = oldest->words[NEXT];
		partition[ROW_COUNT]--;
		zset_weigh(list, oldest, 0);
	}

	struct entry *entry = partition ? zset_add(list, row.bytes, row.size, 1, op_error(op)) : NULL;

	if (!entry)
		return false;
	entry->words[TIME] = op->scheduler->clock;
	enqueue(list, partition, entry);
	note_change(op, changes, zset_link(list, entry), 1);
	return true;
}

static bool take_more(struct op *op)
{
	struct partition_window *self = OP_OWNER(struct partition_window, op);
	const struct row_batch *rows = self->rows;
	struct row_keys *keys = &op->scheduler->keys;
	struct row_changes changes;
	size_t first = self->next;

	if (zset_needs_sweep(op->zsets) && !sweep(op))
		return false;
	changes.count = keys->count = 0;
	while (self->next < rows->count && changes.count + 2 <= op->scheduler->capacity) {
		if (self->next >= first + keys->count) {
			first = self->next;
			if (!row_keys_encode(keys, rows->columns, rows->width, first, rows->count, op_error(op)))
				return false;
		}
		if (self->copies < rows->weights[self->next] && !add_row(op, keys->keys[self->next - first], &changes))
			return false;
		if (++self->copies >= rows->weights[self->next]) {
			self->copies = 0;
			self->next++;
		}
	}
	return send_changes(op, &changes, self->next < rows->count ? take_more : NULL);
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	struct partition_window *self = OP_OWNER(struct partition_window, op);

	(void)side;
	self->rows = rows;
	self->next = 0;
	self->copies = 0;
	return take_more(op);
}

static bool evict_more(struct op *op)
{
	struct partition_window *self = OP_OWNER(struct partition_window, op);
	struct entry *entry = hash_table_at(&op->zsets->table, op->cursor.offset);
	struct row_changes changes;

	if (!self->evicting) {
		bool swept = zset_sweep(op->zsets, op_error(op));

		buffer_trim(&op->zsets->table.entries, op->scheduler->budget);
		return swept && rebuild(op);
	}
	for (changes.count = 0; self->evicting && changes.count < op->scheduler->capacity;
	     entry = hash_table_next(&op->zsets->table, entry)) {
		if (!entry->words[0])
			continue;
		note_change(op, &changes, zset_link(op->zsets, entry), -1);
		zset_weigh(op->zsets, entry, 0);
		self->evicting--;
	}
	op->cursor.offset = hash_table_offset(&op->zsets->table, entry);
	return send_changes(op, &changes, evict_more);
}

/* The older half of the rows leave early. It is not known when no partition lacks rows any more. */
static bool evict(struct op *op)
{
	OP_OWNER(struct partition_window, op)->evicting = zset_count(op->zsets) / 2;
	op->cursor.offset = 0;
	op->marks[EVICTED] = true;
	return evict_more(op);
}

static op_step *relief(const struct op *op, bool lossy)
{
	return lossy && zset_count(op->zsets) > 1 ? evict : NULL;
}

/* A partition's rows may be of any age. */
static bool depends_on(const struct op *op, struct period *period)
{
	(void)op;
	period->from = INT64_MIN;
	return true;
}

static void judge(const struct op *op, struct period period, struct verdict *verdict)
{
	(void)period;
	if (op->marks[EVICTED])
		verdict->quality = QUALITY_PARTIAL;
}

const struct op_type partition_window_op = { .size = sizeof(struct partition_window),
					     .describe = describe,
					     .start = start,
					     .push = push,
					     .relief = relief,
					     .rebuild = rebuild,
					     .depends_on = depends_on,
					     .judge = judge };
