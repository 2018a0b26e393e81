#include "cql/types/prefix_table.h"

#include <stdlib.h>
#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/types/byte_size.h"
#include "cql/types/tuple.h"

/* A network's node is these 32-bit words, followed by its address in one word or four, most significant first. */
enum { ROW, PARENT, BITS, ADDRESS };
enum { BUCKETS = 1 << 16 };

/* The networks of one IP family, sorted by address and then by length. So a network's parent, the longest prefix that
 * contains it, comes before it. */
struct networks {
	uint32_t *nodes;
	uint32_t *buckets; /* for each value of an address's first 16 bits, the first node from there on */
	size_t count, words;
};

struct column_index {
	struct networks families[2];
	uint32_t *next_rows; /* for each row, the next of the same network; NULL if no network has two */
	uint32_t repeats;
	size_t longest_text;
	bool built;
};

struct kept_intervals {
	struct kept_intervals *next;
	uint64_t id;
	struct interval_index *index;
};

struct prefix_table {
	const struct schema *schema;
	size_t memory, limit;
	uint8_t *tuples;
	size_t size, capacity;
	uint32_t *offsets; /* of each row */
	size_t count, room;
	struct kept_intervals *intervals;
	struct column_index columns[];
};

struct prefix_table *prefix_table_new(const struct schema *schema, size_t limit, struct error *error)
{
	struct prefix_table *table = calloc(1, sizeof *table + schema->count * sizeof *table->columns);

	if (!table) {
		error_no_memory(error);
		return NULL;
	}
	table->schema = schema;
	table->limit = MIN(limit, (size_t)UINT32_MAX); /* an offset has 32 bits */
	return table;
}

static void free_index(struct column_index *index)
{
	for (size_t i = 0; i < 2; i++) {
		free(index->families[i].nodes);
		free(index->families[i].buckets);
	}
	free(index->next_rows);
	*index = (struct column_index){ .longest_text = index->longest_text };
}

static void drop_intervals(struct prefix_table *table, struct kept_intervals **link)
{
	struct kept_intervals *kept = *link;

	*link = kept->next;
	table->memory -= interval_index_memory(kept->index);
	interval_index_release(kept->index);
	free(kept);
}

void prefix_table_free(struct prefix_table *table)
{
	if (!table)
		return;
	for (size_t i = 0; i < table->schema->count; i++)
		free_index(&table->columns[i]);
	while (table->intervals)
		drop_intervals(table, &table->intervals);
	free(table->tuples);
	free(table->offsets);
	free(table);
}

bool prefix_table_has_room(const struct prefix_table *table, size_t size, struct error *error)
{
	char limit[SIZE_TEXT_SIZE];

	if (size > table->limit - table->memory)
		return error_set(error, ERROR_RUNTIME,
				 "the table %s needs more than the %s that it may take; raise --max-memory",
				 table->schema->name, size_format(table->limit, limit));
	return true;
}

/* Counts memory against the limit. Only bytes that are written count, because untouched pages take no memory. */
static bool take_memory(struct prefix_table *table, size_t size, struct error *error)
{
	if (!prefix_table_has_room(table, size, error))
		return false;
	table->memory += size;
	return true;
}

struct interval_index *prefix_table_find_intervals(const struct prefix_table *table, uint64_t id)
{
	for (const struct kept_intervals *kept = table->intervals; kept; kept = kept->next)
		if (kept->id == id)
			return kept->index;
	return NULL;
}

bool prefix_table_keep_intervals(struct prefix_table *table, uint64_t id, struct interval_index *index,
				 struct error *error)
{
	struct kept_intervals *kept = malloc(sizeof *kept);

	if (!kept)
		return error_no_memory(error);
	if (!take_memory(table, interval_index_memory(index), error)) {
		free(kept);
		return false;
	}
	*kept = (struct kept_intervals){ .next = table->intervals, .id = id, .index = interval_index_hold(index) };
	table->intervals = kept;
	return true;
}

void prefix_table_drop_unused_intervals(struct prefix_table *table)
{
	for (struct kept_intervals **link = &table->intervals; *link;) {
		if (interval_index_is_shared((*link)->index))
			link = &(*link)->next;
		else
			drop_intervals(table, link);
	}
}

static bool make_room(struct prefix_table *table, size_t size)
{
	if (table->size + size > table->capacity) {
		uint8_t *tuples = realloc(table->tuples, 2 * (table->size + size));

		if (!tuples)
			return false;
		table->tuples = tuples;
		table->capacity = 2 * (table->size + size);
	}
	if (table->count < table->room)
		return true;

	uint32_t *offsets = reallocarray(table->offsets, 2 * table->room + 64, sizeof *offsets);

	if (!offsets)
		return false;
	table->offsets = offsets;
	table->room = 2 * table->room + 64;
	return true;
}

bool prefix_table_add(struct prefix_table *table, const struct value *row, const bool *wanted, struct error *error)
{
	size_t width = table->schema->count, room = width * TUPLE_VALUE_SIZE + 1;

	for (size_t i = 0; i < width; i++)
		room += row[i].type == TYPE_TEXT ? row[i].text.length : 0;
	if (!make_room(table, room))
		return error_no_memory(error);

	uint8_t *start = table->tuples + table->size, *end = start;

	for (size_t i = 0; i < width; i++) {
		const struct value *value = !wanted || wanted[i] ? &row[i] : &(struct value){ 0 };

		end = tuple_put(end, value);
		if (value->type == TYPE_TEXT)
			table->columns[i].longest_text = MAX(table->columns[i].longest_text, value->text.length);
	}
	if (!take_memory(table, (size_t)(end - start) + sizeof *table->offsets, error))
		return false;
	table->offsets[table->count++] = (uint32_t)table->size;
	table->size += (size_t)(end - start);
	return true;
}

static void read_cell(const struct prefix_table *table, uint32_t row, size_t column, struct value *value)
{
	const uint8_t *tuple = table->tuples + table->offsets[row];

	for (size_t i = 0; i <= column; i++)
		tuple = tuple_get(tuple, value);
}

struct value prefix_table_cell(const struct prefix_table *table, uint32_t row, size_t column)
{
	struct value value;

	read_cell(table, row, column, &value);
	return value;
}

void prefix_table_cells(const struct prefix_table *table, const struct vector *rows, size_t count, size_t column,
			const struct vector *cells)
{
	enum { AHEAD = 8 };

	for (size_t i = 0; i < count; i++) {
		struct value cell = { 0 };

		if (i + 2 * AHEAD < count && !rows->nulls[i + 2 * AHEAD])
			__builtin_prefetch(&table->offsets[rows->integers[i + 2 * AHEAD]]);
		if (i + AHEAD < count && !rows->nulls[i + AHEAD])
			__builtin_prefetch(table->tuples + table->offsets[rows->integers[i + AHEAD]] +
					   TUPLE_VALUE_SIZE / 2);
		if (!rows->nulls[i])
			read_cell(table, (uint32_t)rows->integers[i], column, &cell);
		vector_set(cells, i, &cell);
	}
}

void prefix_table_row(const struct prefix_table *table, uint32_t row, struct value *values)
{
	const uint8_t *tuple = table->tuples + table->offsets[row];

	for (size_t i = 0; i < table->schema->count; i++)
		tuple = tuple_get(tuple, &values[i]);
}

static uint32_t *node_at(const struct networks *networks, size_t place)
{
	return networks->nodes + place * (ADDRESS + networks->words);
}

static void fill_node(uint32_t *node, const struct value *network, size_t words)
{
	node[BITS] = network->bits;
	memcpy(node + ADDRESS, network->address, 4 * words);
	for (size_t i = 0; i < words; i++)
		node[ADDRESS + i] = be32toh(node[ADDRESS + i]);
}

static inline bool sorts_no_later(const uint32_t *a, const uint32_t *b, size_t words)
{
	bool no_later = a[BITS] <= b[BITS];

	for (size_t i = ADDRESS + words; i-- > ADDRESS;)
		no_later = a[i] < (uint64_t)b[i] + no_later;
	return no_later;
}

static int compare_networks(const uint32_t *a, const uint32_t *b, size_t words)
{
	return sorts_no_later(b, a, words) - sorts_no_later(a, b, words);
}

static int compare_nodes(const void *left, const void *right, void *words)
{
	const uint32_t *a = left, *b = right;
	int order = compare_networks(a, b, *(size_t *)words);

	return order ? order : (a[ROW] > b[ROW]) - (a[ROW] < b[ROW]);
}

static inline bool holds(const uint32_t *outer, const uint32_t *inner, size_t words)
{
	bool same = outer[BITS] <= inner[BITS];

	for (size_t i = 0; i < words; i++) {
		int bits = MIN(MAX((int)outer[BITS] - 32 * (int)i, 0), 32);

		same &= !((uint64_t)(outer[ADDRESS + i] ^ inner[ADDRESS + i]) >> (32 - bits));
	}
	return same;
}

/* Follows parents from a node, and returns the first that contains the network. */
static inline uint32_t climb(const struct networks *networks, uint32_t place, const uint32_t *network)
{
	while (place != PREFIX_TABLE_NONE && !holds(node_at(networks, place), network, networks->words))
		place = node_at(networks, place)[PARENT];
	return place;
}

static bool chain_repeat(struct prefix_table *table, struct column_index *index, uint32_t earlier, uint32_t row,
			 struct error *error)
{
	size_t size = table->count * sizeof *index->next_rows;

	if (!index->next_rows) {
		if (!take_memory(table, size, error))
			return false;
		index->next_rows = malloc(size);
		if (!index->next_rows)
			return error_no_memory(error);
		memset(index->next_rows, 0xff, size);
	}
	index->next_rows[earlier] = row;
	index->repeats++;
	return true;
}

/* Keeps one of the sorted nodes for each network, and sets their parents and the buckets. */
static bool link_nodes(struct prefix_table *table, struct column_index *index, struct networks *networks,
		       struct error *error)
{
	size_t size = (ADDRESS + networks->words) * sizeof *networks->nodes, kept = 0, bucket = 0;
	uint32_t last_row = 0;

	for (size_t i = 0; i < networks->count; i++) {
		uint32_t *node = node_at(networks, i);
		bool repeats = kept && !compare_networks(node_at(networks, kept - 1), node, networks->words);

		if (repeats && !chain_repeat(table, index, last_row, node[ROW], error))
			return false;
		last_row = node[ROW];
		if (repeats)
			continue;
		node[PARENT] = climb(networks, (uint32_t)kept - 1, node);
		while (bucket <= node[ADDRESS] >> 16)
			networks->buckets[bucket++] = (uint32_t)kept;
		memmove(node_at(networks, kept++), node, size);
	}
	networks->count = kept;
	while (bucket <= BUCKETS)
		networks->buckets[bucket++] = (uint32_t)kept;
	return true;
}

static size_t bucket_of(const struct value *network)
{
	return (size_t)network->address[0] << 8 | network->address[1];
}

/* Each bucket has the place of its first node. Sorting each by itself is far less work than sorting them all. */
static void make_sorted_nodes(const struct prefix_table *table, size_t column, bool ipv6, struct networks *networks)
{
	size_t size = (ADDRESS + networks->words) * sizeof *networks->nodes;

	for (uint32_t row = 0; row < table->count; row++) {
		struct value network = prefix_table_cell(table, row, column);

		if (network.type == TYPE_NULL || network.ipv6 != ipv6)
			continue;

		uint32_t *node = node_at(networks, networks->buckets[bucket_of(&network)]++);

		node[ROW] = row;
		fill_node(node, &network, networks->words);
	}
	for (size_t bucket = 0, first = 0; bucket < BUCKETS; first = networks->buckets[bucket++])
		if (networks->buckets[bucket] - first > 1)
			qsort_r(node_at(networks, first), networks->buckets[bucket] - first, size, compare_nodes,
				&networks->words);
}

static bool index_family(struct prefix_table *table, size_t column, bool ipv6, struct error *error)
{
	struct column_index *index = &table->columns[column];
	struct networks *networks = &index->families[ipv6];

	networks->words = ipv6 ? 4 : 1;
	for (uint32_t row = 0; row < table->count; row++) {
		struct value network = prefix_table_cell(table, row, column);

		if (network.type == TYPE_NULL || network.ipv6 != ipv6)
			continue;
		if (!networks->count++ && !(networks->buckets = calloc(BUCKETS + 1, sizeof(uint32_t))))
			return error_no_memory(error);
		networks->buckets[bucket_of(&network) + 1]++;
	}
	if (!networks->count)
		return true;

	size_t words = networks->count * (ADDRESS + networks->words);

	if (!take_memory(table, (words + BUCKETS + 1) * sizeof(uint32_t), error))
		return false;
	networks->nodes = calloc(words, sizeof(uint32_t));
	if (!networks->nodes)
		return error_no_memory(error);
	for (size_t bucket = 0; bucket < BUCKETS; bucket++)
		networks->buckets[bucket + 1] += networks->buckets[bucket];
	make_sorted_nodes(table, column, ipv6, networks);
	return link_nodes(table, index, networks, error);
}

bool prefix_table_index(struct prefix_table *table, size_t column, struct error *error)
{
	struct column_index *index = &table->columns[column];
	size_t memory = table->memory;

	if (index->built || (index_family(table, column, false, error) && index_family(table, column, true, error)))
		return index->built = true;
	free_index(index);
	table->memory = memory;
	return false;
}

/* A binary search for the last network that sorts no later than an address. Any network that contains the address is
 * that one or an ancestor of it. */
struct search {
	uint32_t sought[ADDRESS + 4];
	uint32_t first, count; /* the nodes among which it lies, if there is one */
	struct match *match;
};

enum { SEARCHES_AT_ONCE = 32 };

/* The IPv4 address within an IPv6 one that has one of the table's aliases; or else the address itself. */
static const struct value *without_alias(const struct schema *schema, const struct value *address, struct value *inner)
{
	for (size_t i = 0; address->ipv6 && i < schema->alias_count; i++) {
		unsigned from = schema->aliases[i].bits;

		if (from > 96 || !value_within(address, &schema->aliases[i]))
			continue;
		*inner = (struct value){ .type = TYPE_PREFIX, .bits = (uint8_t)MIN(address->bits - from, 32U) };
		for (unsigned bit = 0; bit < 32; bit++)
			inner->address[bit / 8] |=
				(address->address[(from + bit) / 8] << (from + bit) % 8 & 0x80) >> bit % 8;
		return inner;
	}
	return address;
}

/* They take their steps in turn, so that their cache misses overlap. Nothing branches on a comparison. */
static inline __attribute__((always_inline)) void run_searches(const struct column_index *index,
							       struct networks networks, size_t words,
							       struct search *searches, size_t count)
{
	uint32_t longest = 0;

	networks.words = words;
	for (struct search *search = searches; search < searches + count; search++) {
		const uint32_t *bucket = &networks.buckets[search->sought[ADDRESS] >> 16];

		search->first = MAX(bucket[0], 1) - 1;
		search->count = bucket[1] - search->first;
		longest = MAX(longest, search->count);
	}
	for (; longest > 1; longest -= longest / 2) {
		for (struct search *search = searches; search < searches + count; search++) {
			uint32_t half = search->count / 2;

			search->first += half & -(uint32_t)sorts_no_later(node_at(&networks, search->first + half),
									  search->sought, words);
			search->count -= half;
		}
	}
	for (struct search *search = searches; search < searches + count; search++) {
		uint32_t place = climb(&networks, search->first, search->sought);

		if (place != PREFIX_TABLE_NONE)
			*search->match = (struct match){ .row = node_at(&networks, place)[ROW],
							 .networks = &index->families[words > 1],
							 .node = node_at(&networks, place),
							 .next_rows = index->next_rows };
	}
}

void prefix_table_match_all(const struct prefix_table *table, size_t column, const struct value *addresses,
			    size_t count, struct match *matches)
{
	const struct column_index *index = &table->columns[column];

	for (size_t first = 0; first < count; first += SEARCHES_AT_ONCE) {
		struct search searches[2][SEARCHES_AT_ONCE];
		size_t counts[2] = { 0 };

		for (size_t i = first; i < MIN(count, first + SEARCHES_AT_ONCE); i++) {
			struct value inner;
			const struct value *address = without_alias(table->schema, &addresses[i], &inner);

			matches[i] = (struct match){ .row = PREFIX_TABLE_NONE };
			if (address->type == TYPE_NULL || !index->families[address->ipv6].count)
				continue;

			struct search *search = &searches[address->ipv6][counts[address->ipv6]++];

			fill_node(search->sought, address, 4);
			search->match = &matches[i];
		}
		run_searches(index, index->families[0], 1, searches[0], counts[0]);
		run_searches(index, index->families[1], 4, searches[1], counts[1]);
	}
}

struct match prefix_table_match(const struct prefix_table *table, size_t column, const struct value *address)
{
	struct match match;

	prefix_table_match_all(table, column, address, 1, &match);
	return match;
}

void match_next(struct match *match)
{
	match->row = match->next_rows ? match->next_rows[match->row] : PREFIX_TABLE_NONE;
	if (match->row != PREFIX_TABLE_NONE || match->node[PARENT] == PREFIX_TABLE_NONE)
		return;
	match->node = node_at(match->networks, match->node[PARENT]);
	match->row = match->node[ROW];
}

uint32_t prefix_table_count(const struct prefix_table *table)
{
	return (uint32_t)table->count;
}

size_t prefix_table_memory(const struct prefix_table *table)
{
	return table->memory;
}

uint64_t prefix_table_hash(const struct prefix_table *table)
{
	return XXH3_64bits(table->tuples, table->size);
}

size_t prefix_table_longest_text(const struct prefix_table *table, size_t column)
{
	return table->columns[column].longest_text;
}

uint32_t prefix_table_repeats(const struct prefix_table *table, size_t column)
{
	return table->columns[column].repeats;
}
