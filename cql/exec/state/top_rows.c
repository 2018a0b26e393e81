#include "cql/exec/state/top_rows.h"

#include "cql/exec/state/row_keys.h"

enum { SPARE_RANKS = 64 };

struct top_rows top_rows_new(const struct orders *orders, int64_t limit, struct buffer *best, struct budget *budget,
			     uint64_t seed)
{
	struct top_rows top = {
		.orders = orders->items, .limit = (size_t)limit, .best = best, .budget = budget, .rng.state = seed
	};

	while (limit > 0 && limit <= TOP_ROWS_MOST && top.width < orders->count && top.width < TOP_ROWS_COLUMNS &&
	       !type_is_wide(orders->items[top.width].expr->type))
		top.width++;
	top_rows_forget(&top);
	return top;
}

void top_rows_forget(struct top_rows *top)
{
	top->best->size = 0;
	for (size_t i = 0; i < TOP_ROWS_COLUMNS; i++)
		top->bar.numbers[i] = INT64_MAX;
}

struct value top_rows_bar(const struct top_rows *top)
{
	int64_t number = *top->bar.numbers;

	if (number == INT64_MIN || number == INT64_MAX || top->orders->expr->type != TYPE_INT)
		return (struct value){ 0 };
	return value_integer(TYPE_INT, top->orders->descending ? ~number : number);
}

/* Without a branch, as none could be predicted. */
static inline bool comes_before(const struct row_rank *a, const struct row_rank *b)
{
	bool before = false;

#pragma GCC unroll 3
	for (size_t i = TOP_ROWS_COLUMNS; i-- > 0;)
		before = (a->numbers[i] < b->numbers[i]) | ((a->numbers[i] == b->numbers[i]) & before);
	return before;
}

static inline int64_t number_of(struct order order, struct vector column, size_t row)
{
	int64_t number = ordered_bits(column.type, column.integers[row]) ^ -(int64_t)order.descending;

	return column.nulls[row] ? (order.nulls_first ? INT64_MIN : INT64_MAX) : number;
}

/* A NULL has the same number as the least or the greatest value. Among such rows later columns must not decide. */
static void rank_rows(const struct top_rows *top, const struct vector *columns, const uint16_t *rows, size_t count,
		      struct row_rank *ranks)
{
	for (size_t i = 0; i < count; i++)
		ranks[i] = (struct row_rank){ 0 };
	for (size_t at = 0; at < top->width; at++) {
		const struct order order = top->orders[at];
		const struct vector column = columns[at];

		for (size_t i = 0; i < count; i++) {
			int64_t before = at ? ranks[i].numbers[at - 1] : 0;

			ranks[i].numbers[at] =
				before == INT64_MIN || before == INT64_MAX ? before : number_of(order, column, rows[i]);
		}
	}
}

/* Quickselect: moves the best `limit` ranks to the front, with the worst of them last. */
static void select_best(struct top_rows *top, struct row_rank *ranks, size_t count)
{
	ptrdiff_t sought = (ptrdiff_t)top->limit - 1;

	for (ptrdiff_t first = 0, last = (ptrdiff_t)count - 1; first < last;) {
		struct row_rank pivot = ranks[first + (ptrdiff_t)(rng_next(&top->rng) % (uint64_t)(last - first + 1))];
		ptrdiff_t left = first, right = last;

		while (left <= right) {
			while (comes_before(&ranks[left], &pivot))
				left++;
			while (comes_before(&pivot, &ranks[right]))
				right--;
			if (left > right)
				break;

			struct row_rank moved = ranks[left];

			ranks[left++] = ranks[right];
			ranks[right--] = moved;
		}
		first = right < sought ? left : first;
		last = sought < left ? right : last;
	}
}

static size_t keep_to_bar(const struct top_rows *top, struct row_rank *ranks, uint16_t *rows, size_t count)
{
	const struct row_rank bar = top->bar;
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		const struct row_rank rank = ranks[i];

		ranks[kept] = rank;
		rows[kept] = rows[i];
		kept += !comes_before(&bar, &rank);
	}
	return kept;
}

/* Most rows lose in the first column. */
static size_t keep_by_first(const struct top_rows *top, struct vector column, uint16_t *rows, size_t count)
{
	const struct order order = *top->orders;
	int64_t bar = *top->bar.numbers;
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		uint16_t row = rows[kept] = rows[i];

		kept += number_of(order, column, row) <= bar;
	}
	return kept;
}

static size_t keep_and_rank(const struct top_rows *top, const struct vector *columns, uint16_t *rows, size_t count,
			    struct row_rank *ranks)
{
	count = keep_by_first(top, *columns, rows, count);
	rank_rows(top, columns, rows, count, ranks);
	return keep_to_bar(top, ranks, rows, count);
}

size_t top_rows_keep(const struct top_rows *top, const struct vector *columns, uint16_t *rows, size_t count)
{
	struct row_rank ranks[BATCH_ROWS];

	return top->width ? keep_and_rank(top, columns, rows, count, ranks) : count;
}

bool top_rows_take(struct top_rows *top, const struct vector *columns, uint16_t *rows, size_t *count,
		   struct error *error)
{
	struct row_rank ranks[BATCH_ROWS];

	if (!top->width)
		return true;
	*count = keep_and_rank(top, columns, rows, *count, ranks);
	if (!*count)
		return true;

	uint8_t *end = buffer_extend(top->best, *count * sizeof *ranks, top->budget, error);
	struct row_rank *best = (struct row_rank *)top->best->bytes;

	if (!end)
		return false;
	memcpy(end, ranks, *count * sizeof *ranks);
	if (top->best->size / sizeof *best < 2 * top->limit + SPARE_RANKS)
		return true;
	select_best(top, best, top->best->size / sizeof *best);
	top->best->size = top->limit * sizeof *best;
	top->bar = best[top->limit - 1];
	*count = keep_to_bar(top, ranks, rows, *count);
	return true;
}
