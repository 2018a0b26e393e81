/* A window of the last so many rows of each partition. They lie in one list as they came, each linked to the next of
 * its partition. */
#include "cql/exec/operators/operator.h"

enum { LIST };
enum { TIME = 1, NEXT }; /* only live rows need the first, and only those of partitions the second */
enum { SERIAL };
enum { OLDEST, NEWEST, LENGTH_OF, PARTITION_WORDS };

struct rows {
	struct op op;
	int64_t only[PARTITION_WORDS]; /* with no PARTITION BY */
};

static void start(struct op *op, struct arena *arena)
{
	(void)arena;
	op_set_up_zset(op, LIST, 1 + (op->node->exprs.count ? NEXT : op->scheduler->live ? TIME : 0), true);
	op->derived.word_count = PARTITION_WORDS;
}

static inline int64_t *find_partition(struct op *op, const struct value *row)
{
	struct buffer *key = &op->scheduler->key;

	if (!op->node->exprs.count)
		return ((struct rows *)op)->only;
	key_begin(op);

	struct entry *entry = key_add_exprs(op, &op->node->exprs, row, NULL)
				      ? hash_table_enter(&op->derived, key->bytes, key->size, op_error(op))
				      : NULL;

	return entry ? entry->words : NULL;
}

static void enqueue(struct zset *list, int64_t *partition, struct entry *entry)
{
	link_t link = zset_link(list, entry);

	if (!partition[LENGTH_OF]++)
		partition[OLDEST] = link;
	else if (list->hash_table.word_count > NEXT)
		zset_at(list, (link_t)partition[NEWEST])->words[NEXT] = link;
	partition[NEWEST] = link;
}

static inline const struct value *read_row(struct op *op, const struct entry *entry)
{
	tuple_get_row(zset_key(&op->zsets[LIST], entry) + key_serial_size(op), op->row, op->node->row.count);
	return op->row;
}

static bool relink(struct op *op)
{
	struct zset *list = &op->zsets[LIST];

	((struct rows *)op)->only[LENGTH_OF] = 0;
	hash_table_clear(&op->derived);
	hash_table_for_each(&list->hash_table, entry)
	{
		int64_t *partition =
			entry->words[0] ? find_partition(op, op->node->exprs.count ? read_row(op, entry) : NULL) : NULL;

		if (partition)
			enqueue(list, partition, entry);
		else if (entry->words[0])
			return false;
	}
	return true;
}

static bool sweep(struct op *op)
{
	int64_t *only = ((struct rows *)op)->only;

	if (op->node->exprs.count)
		return zset_sweep(&op->zsets[LIST], op_error(op)) && relink(op);
	zset_sweep_before(&op->zsets[LIST], (link_t)only[OLDEST]);
	only[OLDEST] = 1;
	return true;
}

static struct entry *append(struct op *op, const struct value *row)
{
	struct entry *entry = op_append(op, &op->zsets[LIST], &op->marks[SERIAL], row, 1);

	if (entry && op->zsets[LIST].hash_table.word_count > TIME)
		entry->words[TIME] = op->scheduler->clock;
	return entry;
}

static bool push_one(struct op *op, const struct value *row)
{
	struct zset *list = &op->zsets[LIST];
	int64_t *partition = find_partition(op, row);

	if (partition && partition[LENGTH_OF] == op->node->count) {
		struct entry *oldest = zset_at(list, (link_t)partition[OLDEST]);

		partition[OLDEST] =
			op->node->exprs.count
				? oldest->words[NEXT]
				: partition[OLDEST] +
					  (int64_t)hash_table_entry_size(&list->hash_table, oldest->key_size) / 8;
		partition[LENGTH_OF]--;
		zset_weigh(list, oldest, 0);
		if (!op_emit(op, read_row(op, oldest), -1))
			return false;
	}

	struct entry *entry = partition ? append(op, row) : NULL;

	if (!entry)
		return false;
	enqueue(list, partition, entry);
	return op_emit(op, row, 1) && (!zset_is_littered(list) || sweep(op));
}

static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	(void)side;
	for (; weight > 0; weight--)
		if (!push_one(op, row))
			return false;
	return true;
}

/* A window that is not full would also hold any row that was lost before its oldest. */
int64_t rows_oldest(const struct op *op)
{
	const int64_t *only = ((const struct rows *)op)->only;

	return only[LENGTH_OF] == op->node->count ? zset_at(&op->zsets[LIST], (link_t)only[OLDEST])->words[TIME]
						  : INT64_MIN;
}

const struct op_type rows_op = { sizeof(struct rows), start, push, .relink = relink };
