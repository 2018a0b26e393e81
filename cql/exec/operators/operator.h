/* An operator of a running circuit, and the scheduler that they make together. */
#pragma once

#include "cql/exec/accuracy/coverage.h"
#include "cql/exec/accuracy/random.h"
#include "cql/exec/state/sorter.h"
#include "cql/exec/state/zset.h"
#include "cql/plan/plan.h"

struct op;

/* Only `push` is required. Each returns false with the scheduler's error set. */
struct op_type {
	size_t size; /* of a struct that starts with struct op */
	void (*start)(struct op *op, struct arena *arena);
	/* The row comes from its `side`th input, and lasts for the call. */
	bool (*push)(struct op *op, size_t side, const struct value *row, int64_t weight);
	/* At one of its ticks: first every operator lets go of what has expired, then each, from the leaves up, ticks.
	 */
	bool (*expire)(struct op *op);
	bool (*tick)(struct op *op);
	/* Whether its next tick has work. */
	bool (*is_due)(const struct op *op);
	/* Or else: the next time at which it has any, or INT64_MAX. */
	int64_t (*next)(const struct op *op);
	/* Its Z-sets have been restored. */
	bool (*relink)(struct op *op);
};

extern const struct op_type source_op, map_op, take_op, count_op, window_op, rows_op, join_op, group_op, rank_op,
	stream_op, sample_op, synopsis_op, spread_op, forecast_op, probe_op;

enum { OP_ZSETS = 4, OP_MARKS = 4 };
enum { GROUP_GROUPS, GROUP_VALUES, GROUP_CHANGES }; /* a group's Z-sets */
enum { MARK_FANOUT = 2 };  /* in a join or a probe: the most rows of a table that one row has met */
enum { MARK_EVICTED = 2 }; /* in a group: some groups have moved to `other` */

struct op {
	const struct op_type *type;
	const struct node *node;
	struct scheduler *scheduler;
	struct op *parent; /* or NULL */
	size_t side;
	struct value *row; /* as wide as its node's */
	int64_t last_tick; /* INT64_MAX until the input ends */

	/* All its state. The rest of its struct must follow from these. */
	struct zset zsets[OP_ZSETS];
	struct shelf shelf; /* of Z-sets like the first */
	int64_t marks[OP_MARKS];
	struct hash_table derived; /* an index that follows from them, and is not kept */
	struct part_checkpoint checkpoint;
};

struct scheduler {
	const struct circuit *circuit;
	const struct plan *plan;
	struct op **ops; /* by their nodes' places */
	struct budget *budget;
	size_t allowance; /* the part of its limit that state which can give way may fill */
	size_t ample;     /* the allowance, when it last had room */
	uint64_t seed;
	struct rng rng;
	bool live, keeps;
	struct sink *sink;
	struct notices *notices;
	struct evaluation evaluation; /* with the error of the call under way */
	struct buffer key;            /* scratch, which any push may overwrite */

	int64_t now;     /* every tick up to this has been; SCHEDULER_UNBEGUN at first */
	int64_t clock;   /* the time of the rows that are passing */
	int64_t lead;    /* of both, over a clock that was set back: see clock_step.h */
	int64_t reached; /* just after the latest time from which the clock was set back */
	int64_t row_number;
	struct grade passing; /* of the stored row that is */
	bool done, inexact;
	uint64_t bad_rows;
	size_t restored_strings; /* of its header */
	struct coverage coverage;
	struct coverage
		*leaf_coverages; /* the same, with each leaf's own losses; and then each estimator's sample errors */
	size_t coverage_count;   /* of those */
};

#define SCHEDULER_UNBEGUN INT64_MIN

/* Of a leaf or an estimator. */
static inline struct coverage *scheduler_coverage(const struct scheduler *scheduler, const struct node *node)
{
	return &scheduler->leaf_coverages[node->source + (node->kind == NODE_LEAF ? 0 : scheduler->plan->leaf_count)];
}

static inline bool op_emit(struct op *op, const struct value *row, int64_t weight)
{
	return op->parent->type->push(op->parent, op->side, row, weight);
}

static inline struct error *op_error(const struct op *op)
{
	return op->scheduler->evaluation.error;
}

static inline struct evaluation *op_over(const struct op *op, const struct value *row)
{
	op->scheduler->evaluation.row = row;
	return &op->scheduler->evaluation;
}

static inline struct checkpoint *op_checkpoint(struct op *op)
{
	return op->scheduler->keeps ? &op->checkpoint.checkpoint : NULL;
}

static inline void op_set_up_zset(struct op *op, size_t which, size_t word_count, bool listed)
{
	op->zsets[which].hash_table =
		(struct hash_table){ word_count, op->scheduler->seed, op->scheduler->budget, .listed = listed };
}

/* Returns the size of a value that will be summed, and keeps the largest in the operator's last mark. */
double op_gauge(struct op *op, const struct expr *value, const struct value *row);
/* That, or INFINITY once one has been below zero. */
double op_largest(const struct op *op);
/* An estimator's sample error of the pane of that length that is passing, or with 0 of all time. */
void op_sample_error(struct op *op, int64_t pane, struct sample_error sample_error);

/* These build a key in the scheduler's scratch. */

static inline void key_begin(struct op *op)
{
	op->scheduler->key.size = 0;
}

/* Room for `size` more bytes, which are not yet counted; or NULL. */
static inline uint8_t *key_room(struct op *op, size_t size)
{
	struct buffer *key = &op->scheduler->key;
	uint8_t *room = buffer_extend(key, size, op->scheduler->budget, op_error(op));

	key->size -= room ? size : 0;
	return room;
}

static inline bool key_add_value(struct op *op, const struct value *value)
{
	uint8_t *room = key_room(op, TUPLE_VALUE_SIZE + (value->type == TYPE_TEXT ? value->text.length : 0));

	if (room)
		op->scheduler->key.size += (size_t)(tuple_put(room, value) - room);
	return room;
}

bool key_add_bytes(struct op *op, const uint8_t *bytes, size_t size);
bool key_add_row(struct op *op, const struct value *row, size_t count);
/* `null` may be NULL. It is set if any value is. */
bool key_add_exprs(struct op *op, const struct exprs *exprs, const struct value *row, bool *null);
/* Of the node's orders, those over the first `width` columns. */
bool key_add_orders(struct op *op, const struct value *row, size_t width);

/* In a kept list, each key starts with a number, so that no two are alike. */
static inline size_t key_serial_size(const struct op *op)
{
	return op->scheduler->keeps ? sizeof(int64_t) : 0;
}

/* Adds one of the operator's rows to a list, under the next number. Its other words are 0. NULL on error.
 * It is written in place rather than through the scratch, as this is most of what a row costs. */
static inline struct entry *op_append(struct op *op, struct zset *list, int64_t *serial, const struct value *row,
				      int64_t weight)
{
	size_t count = op->node->row.count, room = sizeof *serial + count * TUPLE_VALUE_SIZE;

	for (size_t i = 0; i < count; i++)
		room += row[i].type == TYPE_TEXT ? row[i].text.length : 0;

	struct entry *entry = hash_table_begin_entry(&list->hash_table, room, op_error(op));

	if (!entry)
		return NULL;

	uint8_t *key = (uint8_t *)(entry->words + list->hash_table.word_count), *end = key + key_serial_size(op);

	++*serial;
	memcpy(key, serial, sizeof *serial);
	for (size_t i = 0; i < count; i++)
		end = tuple_put(end, &row[i]);
	hash_table_end_entry(&list->hash_table, entry, (size_t)(end - key));
	for (size_t word = 0; word < list->hash_table.word_count; word++)
		entry->words[word] = word ? 0 : weight;
	list->dead += !weight;
	zset_touch(list, entry);
	return entry;
}

static inline struct entry *key_enter(struct op *op, struct zset *zset, int64_t weight)
{
	return zset_add(zset, op->scheduler->key.bytes, op->scheduler->key.size, weight, op_error(op));
}

static inline const uint8_t *tuple_get_row(const uint8_t *tuple, struct value *row, size_t count)
{
	for (size_t i = 0; i < count; i++)
		tuple = tuple_get(tuple, &row[i]);
	return tuple;
}

/* source.c: a row of a leaf or an input, which waits if its time has not come. */
bool source_take(struct op *op, int64_t time, const struct value *row, int64_t weight);
/* The start of the earliest rows that wait, or INT64_MAX; and lets those go. */
int64_t source_first_waiting(const struct op *op);
bool source_release(struct op *op);
/* map.c: has the last row answered, if it was not. */
bool count_finish(struct op *op);
/* group.c: whether any rows lost their keys, and if so their row. */
bool group_other(struct op *op, const struct value **row);
/* Whether no sum that has changed since its last tick overflows. */
bool group_sums_fit(struct op *op, struct error *error);
bool group_keeps_values(const struct op *op, size_t fold);
/* Whether it can move its lighter groups to `other`; has it do so; and the memory that it then keeps free, or else 0.
 */
bool group_evicts(const struct op *op);
bool group_evict(struct op *op);
size_t group_headroom(const struct op *op);
/* Whether no row has come or gone since its last tick; and whether all its sliding window had then been watched. */
bool group_awaits_only_time(const struct op *op);
bool group_window_is_full(const struct op *op);
/* stream.c, for the root: ends the tick of plain rows that is open; prints the whole answer as it stands. */
bool stream_flush(struct op *op);
bool stream_answer(struct op *op, struct tick tick);
/* No whole answer is printed before this time; and the next would be like the last. */
int64_t stream_first_answer(const struct op *op);
bool stream_is_unchanged(const struct op *op);
/* Below the root: sends the whole answer for that many ticks at once. */
bool stream_repeat(struct op *op, int64_t ticks);
/* synopsis.c: a row of its input, which need not wait for its time. */
bool synopsis_take(struct op *op, int64_t time, const struct value *row, int64_t weight);
/* time_window.c: its rows that have not yet entered. */
size_t window_waiting(const struct op *op);
/* row_window.c: live, the time of the oldest row that it may hold. */
int64_t rows_oldest(const struct op *op);
