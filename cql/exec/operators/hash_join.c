/* A symmetric hash join. Each side's rows are chained by their key; a row that comes or goes meets the other side's
 * chain. A side is not held at all if the other will never change. */
#include "cql/exec/operators/operator.h"

enum { LEFT, RIGHT };                                     /* Z-sets, and the words of a key's chains */
enum { NEXT = 1, CHAINED, KEY_SIZE, MATCHES, ROW_WORDS }; /* a key size of -1 is a key with a NULL */
enum { RIGHT_ROWS, RIGHT_NULLS };                         /* marks, for IN */

static size_t width_of(const struct op *op, size_t side)
{
	return side == RIGHT && op->node->join == JOIN_MARKS ? 0 : op->node->inputs[side]->row.count;
}

static struct value *part_of(const struct op *op, size_t side)
{
	return op->row + (side == RIGHT ? width_of(op, LEFT) : 0);
}

static void start(struct op *op, struct arena *arena)
{
	(void)arena;
	op_set_up_zset(op, LEFT, ROW_WORDS, false);
	op_set_up_zset(op, RIGHT, ROW_WORDS, false);
	op->derived.word_count = 2;
}

static void read_row(struct op *op, size_t side, const struct entry *entry)
{
	int64_t skipped = entry->words[KEY_SIZE] < 0 ? 0 : entry->words[KEY_SIZE];

	tuple_get_row(zset_key(&op->zsets[side], entry) + skipped, part_of(op, side), width_of(op, side));
}

static bool chain(struct op *op, size_t side, struct entry *entry)
{
	if (entry->words[CHAINED] || !entry->words[0] || entry->words[KEY_SIZE] < 0)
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

static bool relink(struct op *op)
{
	hash_table_clear(&op->derived);
	for (size_t side = LEFT; side <= RIGHT; side++) {
		hash_table_for_each(&op->zsets[side].hash_table, entry)
		{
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
	if (op->node->join != JOIN_MARKS)
		return op->node->join == JOIN_PADDED && !matches ? ASIDE_NULL : ASIDE_NOTHING;
	return matches ? ASIDE_TRUE : marks[RIGHT_ROWS] && (null || marks[RIGHT_NULLS]) ? ASIDE_NULL : ASIDE_FALSE;
}

/* The left row is in place. */
static bool emit_aside(struct op *op, enum aside aside, int64_t weight)
{
	struct value *right = part_of(op, RIGHT);

	if (aside == ASIDE_NOTHING)
		return true;
	memset(right, 0, (op->node->row.count - width_of(op, LEFT)) * sizeof *right);
	if (aside != ASIDE_NULL)
		*right = value_integer(TYPE_BOOL, aside == ASIDE_TRUE);
	return op_emit(op, op->row, weight);
}

static bool change_aside(struct op *op, const struct entry *left, enum aside before, enum aside after)
{
	return before == after || (emit_aside(op, before, -left->words[0]) && emit_aside(op, after, left->words[0]));
}

/* A right row has come or gone, and matches this left one, which is in place. */
static bool note_match(struct op *op, struct entry *left, int64_t weight)
{
	enum aside before = aside_of(op, op->marks, false, left->words[MATCHES]);

	if (op->node->join == JOIN_MATCHES)
		return true;
	left->words[MATCHES] += weight;
	zset_touch(&op->zsets[LEFT], left);
	return change_aside(op, left, before, aside_of(op, op->marks, false, left->words[MATCHES]));
}

/* Dead rows leave the chain as it is walked. */
static bool meet(struct op *op, size_t side, int64_t *link, const struct value *row, int64_t weight, int64_t *matches)
{
	for (struct entry *other; (other = zset_at(&op->zsets[!side], (link_t)*link));) {
		if (!other->words[0]) {
			other->words[CHAINED] = false;
			*link = other->words[NEXT];
			continue;
		}
		link = &other->words[NEXT];
		if (side == RIGHT)
			memcpy(part_of(op, RIGHT), row, width_of(op, RIGHT) * sizeof *row);
		read_row(op, !side, other);
		if (!expr_test(op->node->filter, op_over(op, op->row)))
			continue;
		*matches += other->words[0];
		if (op->scheduler->evaluation.failed ||
		    (op->node->join != JOIN_MARKS && !op_emit(op, op->row, weight * other->words[0])) ||
		    (side == RIGHT && !note_match(op, other, weight)))
			return false;
	}
	return !op->scheduler->evaluation.failed;
}

/* Whether the right side of IN is empty, or holds a NULL, decides for every left row that matches nothing. */
static bool count_member(struct op *op, bool null, int64_t weight)
{
	const int64_t before[] = { op->marks[RIGHT_ROWS], op->marks[RIGHT_NULLS] };

	op->marks[RIGHT_ROWS] += weight;
	op->marks[RIGHT_NULLS] += null ? weight : 0;
	if (!before[RIGHT_ROWS] == !op->marks[RIGHT_ROWS] && !before[RIGHT_NULLS] == !op->marks[RIGHT_NULLS])
		return true;
	hash_table_for_each(&op->zsets[LEFT].hash_table, left)
	{
		bool null_key = left->words[KEY_SIZE] < 0;
		enum aside was = aside_of(op, before, null_key, left->words[MATCHES]),
			   is = aside_of(op, op->marks, null_key, left->words[MATCHES]);

		if (!left->words[0] || was == is)
			continue;
		read_row(op, LEFT, left);
		if (!change_aside(op, left, was, is))
			return false;
	}
	return true;
}

/* The key is in the scratch. A fixed side is held while tables are being read, as the other may be a table too. */
static bool hold(struct op *op, size_t side, const struct value *row, int64_t weight, bool null, struct entry **entry)
{
	int64_t key_size = null ? -1 : (int64_t)op->scheduler->key.size;

	if ((op->node->inputs[!side]->fixed && !op->node->inputs[side]->fixed) ||
	    (null && (side == RIGHT || op->node->join != JOIN_MARKS)))
		return true;
	if (null)
		key_begin(op);
	/* After a NULL key's row comes a byte that no tuple holds, so that it is no other key and row. */
	if (key_add_row(op, row, width_of(op, side)) && (!null || key_add_bytes(op, &(uint8_t){ TUPLE_UNUSED }, 1)))
		*entry = key_enter(op, &op->zsets[side], weight);
	if (!*entry)
		return false;
	(*entry)->words[KEY_SIZE] = key_size;
	return chain(op, side, *entry);
}

static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	struct buffer *key = &op->scheduler->key;
	struct entry *entry = NULL;
	int64_t matches = 0;
	bool null = false;

	key_begin(op);
	if (!key_add_exprs(op, side == LEFT ? &op->node->exprs : &op->node->right_keys, row, &null))
		return false;

	size_t key_size = key->size;

	hash_table_foresee(&op->derived, key->bytes, key_size); /* so that its cache miss and the row's overlap */
	if (!hold(op, side, row, weight, null, &entry))
		return false;

	struct entry *chains = null ? NULL : hash_table_find(&op->derived, key->bytes, key_size);

	if (side == RIGHT && op->node->join == JOIN_MARKS && !count_member(op, null, weight))
		return false;
	if (side == LEFT)
		memcpy(op->row, row, width_of(op, LEFT) * sizeof *row);
	if (chains && !meet(op, side, &chains->words[!side], row, weight, &matches))
		return false;
	if (matches > op->marks[MARK_FANOUT] && op->node->join != JOIN_MARKS && op->node->inputs[!side]->fixed)
		op->marks[MARK_FANOUT] = matches;
	if (side == LEFT && entry)
		entry->words[MATCHES] = matches;
	if (side == LEFT && !emit_aside(op, aside_of(op, op->marks, null, matches), weight))
		return false;
	return !zset_is_littered(&op->zsets[side]) || 4 * op->zsets[side].dead < op->zsets[!side].hash_table.count ||
	       (zset_sweep(&op->zsets[side], op_error(op)) && relink(op));
}

const struct op_type join_op = { sizeof(struct op), start, push, .relink = relink };
