/* The intervals are sorted by their low ends, so a binary search finds those with `low <= a`. To find among them the
 * ones with `high >= b`, they also form a forest: an interval's parent is the nearest one before it whose high end is
 * no lower. Two things follow. The ancestors of a match all match, and high ends rise from one sibling to the next.
 * A search starts at the last match and walks the forest backwards, and each failed test rules out the rest of a
 * subtree or of a list of siblings. */
#include "cql/types/interval_index.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/types/tuple.h"

struct interval {
	uint64_t head;   /* the first bytes of its low end, which settle most comparisons without a cache miss */
	uint32_t offset; /* in `bytes`, of its struct sizes and then its two ends */
	uint32_t row;
};

struct sizes {
	uint32_t low, high;
};

/* Positions, or INTERVAL_NONE. */
struct links {
	uint32_t parent, previous_sibling, last_child;
	uint32_t jump; /* an ancestor, at a skew-binary distance, so that a climb takes O(log n) steps */
};

struct interval_index {
	size_t references;
	bool strict_low, strict_high, finished;
	struct interval *intervals;
	size_t count, intervals_capacity;
	uint8_t *bytes;
	size_t size, bytes_capacity;
	struct links *links; /* NULL if no interval has a parent, as in a table of disjoint ranges */
};

size_t interval_bound_room(const struct value *values, size_t count)
{
	size_t room = 0;

	for (size_t i = 0; i < count; i++) {
		if (values[i].type == TYPE_NULL)
			return 0;
		room += TUPLE_VALUE_SIZE + (values[i].type == TYPE_TEXT ? values[i].text.length : 0);
	}
	return room;
}

static uint8_t *put_ordered(uint8_t *at, struct value value)
{
	const uint64_t sign = UINT64_C(1) << 63;

	if (value.type == TYPE_TEXT)
		return value.text.length ? mempcpy(at, value.text.bytes, value.text.length) : at;
	if (value.type == TYPE_IP || value.type == TYPE_PREFIX) {
		*at++ = value.ipv6;
		at = mempcpy(at, value.address, value.ipv6 ? 16 : 4);
		*at++ = value.bits;
		return at;
	}

	uint64_t bits = (uint64_t)value.integer;

	/* A FLOAT is a sign and a magnitude. Negating the magnitude also makes -0.0 equal to 0.0. */
	if (value.type == TYPE_FLOAT && bits & sign)
		bits = -(bits ^ sign);
	bits = htobe64(bits ^ sign);
	return mempcpy(at, &bits, sizeof bits);
}

struct interval_bound interval_bound_encode(uint8_t *room, const struct value *values, size_t count)
{
	uint8_t *at = room;

	for (size_t i = 0; i + 1 < count; i++)
		at = values[i].type == TYPE_TEXT ? tuple_put(at, &values[i]) : put_ordered(at, values[i]);
	at = put_ordered(at, values[count - 1]);
	return (struct interval_bound){ .bytes = room, .size = (size_t)(at - room) };
}

static int compare_bounds(struct interval_bound a, struct interval_bound b)
{
	int order = memcmp(a.bytes, b.bytes, MIN(a.size, b.size));

	return order ? order : (a.size > b.size) - (a.size < b.size);
}

static uint64_t head_of(struct interval_bound bound)
{
	uint64_t head = 0;

	memcpy(&head, bound.bytes, MIN(bound.size, sizeof head));
	return be64toh(head);
}

static struct interval_bound end_of(const struct interval_index *index, const struct interval *interval, bool high)
{
	const uint8_t *at = index->bytes + interval->offset;
	struct sizes sizes;

	memcpy(&sizes, at, sizeof sizes);
	return (struct interval_bound){ .bytes = at + sizeof sizes + (high ? sizes.low : 0),
					.size = high ? sizes.high : sizes.low };
}

static struct interval_bound high_at(const struct interval_index *index, uint32_t position)
{
	return end_of(index, &index->intervals[position], true);
}

struct interval_index *interval_index_new(bool strict_low, bool strict_high, struct error *error)
{
	struct interval_index *index = malloc(sizeof *index);

	if (!index) {
		error_no_memory(error);
		return NULL;
	}
	*index = (struct interval_index){ .references = 1, .strict_low = strict_low, .strict_high = strict_high };
	return index;
}

struct interval_index *interval_index_hold(struct interval_index *index)
{
	index->references++;
	return index;
}

void interval_index_release(struct interval_index *index)
{
	if (!index || --index->references)
		return;
	free(index->intervals);
	free(index->bytes);
	free(index->links);
	free(index);
}

bool interval_index_is_shared(const struct interval_index *index)
{
	return index->references > 1;
}

/* Returns the array with room for `needed` bytes, or NULL. Pages that are never written take no memory. */
static void *with_room(void *array, size_t *capacity, size_t needed)
{
	if (needed <= *capacity)
		return array;
	array = realloc(array, 2 * needed);
	if (array)
		*capacity = 2 * needed;
	return array;
}

bool interval_index_add(struct interval_index *index, struct interval_bound low, struct interval_bound high,
			uint32_t row, struct error *error)
{
	struct sizes sizes = { .low = (uint32_t)low.size, .high = (uint32_t)high.size };
	size_t end = index->size + sizeof sizes + low.size + high.size;
	uint8_t *bytes = end > UINT32_MAX ? NULL : with_room(index->bytes, &index->bytes_capacity, end);

	if (!bytes)
		return error_no_memory(error);
	index->bytes = bytes;

	struct interval *intervals =
		with_room(index->intervals, &index->intervals_capacity, (index->count + 1) * sizeof *intervals);

	if (!intervals)
		return error_no_memory(error);
	index->intervals = intervals;
	intervals[index->count++] =
		(struct interval){ .head = head_of(low), .offset = (uint32_t)index->size, .row = row };
	bytes = mempcpy(bytes + index->size, &sizes, sizeof sizes);
	memcpy(mempcpy(bytes, low.bytes, low.size), high.bytes, high.size);
	index->size = end;
	return true;
}

static int compare_intervals(const void *left, const void *right, void *index)
{
	const struct interval *a = left, *b = right;

	if (a->head != b->head)
		return a->head < b->head ? -1 : 1;

	int order = compare_bounds(end_of(index, a, false), end_of(index, b, false));

	return order ? order : (a->row > b->row) - (a->row < b->row);
}

static bool is_sorted(struct interval_index *index)
{
	for (size_t i = 1; i < index->count; i++)
		if (compare_intervals(&index->intervals[i - 1], &index->intervals[i], index) > 0)
			return false;
	return true;
}

static bool highs_rise(const struct interval_index *index)
{
	for (uint32_t i = 1; i < index->count; i++)
		if (compare_bounds(high_at(index, i - 1), high_at(index, i)) >= 0)
			return false;
	return true;
}

/* A root jumps to itself. `depths` is scratch. */
static void link_intervals(struct interval_index *index, uint32_t *depths)
{
	struct links *links = index->links;

	for (uint32_t i = 0; i < index->count; i++) {
		uint32_t parent = i ? i - 1 : INTERVAL_NONE, sibling = INTERVAL_NONE;

		while (parent != INTERVAL_NONE && compare_bounds(high_at(index, parent), high_at(index, i)) < 0) {
			sibling = parent;
			parent = links[parent].parent;
		}
		links[i] = (struct links){
			.parent = parent, .previous_sibling = sibling, .last_child = INTERVAL_NONE, .jump = i
		};
		depths[i] = 0;
		if (parent == INTERVAL_NONE)
			continue;

		uint32_t near = links[parent].jump, far = links[near].jump;

		links[parent].last_child = i;
		links[i].jump = depths[parent] - depths[near] == depths[near] - depths[far] ? far : parent;
		depths[i] = depths[parent] + 1;
	}
}

bool interval_index_finish(struct interval_index *index, struct error *error)
{
	if (!is_sorted(index))
		qsort_r(index->intervals, index->count, sizeof *index->intervals, compare_intervals, index);
	index->finished = true;
	if (highs_rise(index))
		return true;

	uint32_t *depths = reallocarray(NULL, index->count, sizeof *depths);

	index->links = depths ? reallocarray(NULL, index->count, sizeof *index->links) : NULL;
	if (index->links)
		link_intervals(index, depths);
	free(depths);
	return index->links || error_no_memory(error);
}

/* The sort's own copy of the intervals is no larger than the links, and is freed before they are made. */
size_t interval_index_memory(const struct interval_index *index)
{
	size_t extra = !index->finished ? sizeof(struct links) + sizeof(uint32_t)
		       : index->links   ? sizeof(struct links)
					: 0;

	return index->size + index->count * (sizeof(struct interval) + extra);
}

static bool reaches(const struct interval_index *index, uint32_t position, struct interval_bound b)
{
	return position != INTERVAL_NONE && compare_bounds(high_at(index, position), b) >= index->strict_high;
}

uint32_t interval_index_first(const struct interval_index *index, struct interval_bound a, struct interval_bound b)
{
	uint64_t head = head_of(a);
	uint32_t position = 0;

	for (uint32_t end = (uint32_t)index->count; position < end;) {
		uint32_t middle = position + (end - position) / 2;
		const struct interval *interval = &index->intervals[middle];

		if (interval->head != head ? interval->head < head
					   : compare_bounds(end_of(index, interval, false), a) < !index->strict_low)
			position = middle + 1;
		else
			end = middle;
	}
	position = position ? position - 1 : INTERVAL_NONE;
	/* The last match is this interval or its nearest ancestor that reaches b. */
	while (position != INTERVAL_NONE && !reaches(index, position, b)) {
		if (!index->links)
			return INTERVAL_NONE;

		const struct links *links = &index->links[position];

		position = links->jump == position || reaches(index, links->jump, b) ? links->parent : links->jump;
	}
	return position;
}

uint32_t interval_index_next(const struct interval_index *index, uint32_t position, struct interval_bound b)
{
	const struct links *links = index->links;

	if (!links)
		return position && reaches(index, position - 1, b) ? position - 1 : INTERVAL_NONE;
	if (!reaches(index, links[position].previous_sibling, b))
		return links[position].parent;
	position = links[position].previous_sibling;
	while (reaches(index, links[position].last_child, b))
		position = links[position].last_child;
	return position;
}

uint32_t interval_index_row(const struct interval_index *index, uint32_t position)
{
	return index->intervals[position].row;
}
