#include "cql/types/prefix_table.h"

#include <stdlib.h>
#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/types/byte_size.h"
#include "cql/types/tuple.h"

/* A network's node is these words, and then its address in one or four, highest first. */
enum { ROW, PARENT, BITS, ADDRESS };
enum { BUCKETS = 1 << 16 };

/* One family's, by address and then by length. So a network's parent, the longest that holds it, comes before it. */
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

struct prefix_table {
	const struct schema *schema;
	size_t memory, limit;
	uint8_t *tuples;
	size_t size, capacity;
	uint32_t *offsets; /* of each row */
	size_t count, room;
	struct column_index columns[];
};

struct prefix_table *prefix_table_new(const struct schema *schema, size_t limit, struct error *error)
{
	struct prefix_table *prefix_table =
		calloc(1, sizeof *prefix_table + schema->count * sizeof *prefix_table->columns);

	if (!prefix_table) {
		error_no_memory(error);
		return NULL;
	}
	prefix_table->schema = schema;
	prefix_table->limit = MIN(limit, (size_t)UINT32_MAX); /* an offset has 32 bits */
	return prefix_table;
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

void prefix_table_free(struct prefix_table *prefix_table)
{
	if (!prefix_table)
		return;
	for (size_t i = 0; i < prefix_table->schema->count; i++)
		free_index(&prefix_table->columns[i]);
	free(prefix_table->tuples);
	free(prefix_table->offsets);
	free(prefix_table);
}

/* What is reserved and not yet written takes no memory, so only the rest is counted. */
static bool take_memory(struct prefix_table *prefix_table, size_t size, struct error *error)
{
	char limit[SIZE_TEXT_SIZE];

	if (size > prefix_table->limit - prefix_table->memory)
		return error_set(error, ERROR_RUNTIME,
				 "the table %s needs more than the %s that it may take; raise --max-memory",
				 prefix_table->schema->name, size_format(prefix_table->limit, limit));
	prefix_table->memory += size;
	return true;
}

static bool make_room(struct prefix_table *prefix_table, size_t size)
{
	if (prefix_table->size + size > prefix_table->capacity) {
		uint8_t *tuples = realloc(prefix_table->tuples, 2 * (prefix_table->size + size));

		if (!tuples)
			return false;
		prefix_table->tuples = tuples;
		prefix_table->capacity = 2 * (prefix_table->size + size);
	}
	if (prefix_table->count < prefix_table->room)
		return true;

	uint32_t *offsets = reallocarray(prefix_table->offsets, 2 * prefix_table->room + 64, sizeof *offsets);

	if (!offsets)
		return false;
	prefix_table->offsets = offsets;
	prefix_table->room = 2 * prefix_table->room + 64;
	return true;
}

bool prefix_table_add(struct prefix_table *prefix_table, const struct value *row, const bool *wanted,
		      struct error *error)
{
	size_t width = prefix_table->schema->count, room = width * TUPLE_VALUE_SIZE + 1;

	for (size_t i = 0; i < width; i++)
		room += row[i].type == TYPE_TEXT ? row[i].text.length : 0;
	if (!make_room(prefix_table, room))
		return error_no_memory(error);

	uint8_t *start = prefix_table->tuples + prefix_table->size, *end = start;

	for (size_t i = 0; i < width; i++) {
		const struct value *value = !wanted || wanted[i] ? &row[i] : &(struct value){ 0 };

		end = tuple_put(end, value);
		if (value->type == TYPE_TEXT)
			prefix_table->columns[i].longest_text =
				MAX(prefix_table->columns[i].longest_text, value->text.length);
	}
	if (!take_memory(prefix_table, (size_t)(end - start) + sizeof *prefix_table->offsets, error))
		return false;
	prefix_table->offsets[prefix_table->count++] = (uint32_t)prefix_table->size;
	prefix_table->size += (size_t)(end - start);
	return true;
}

struct value prefix_table_cell(const struct prefix_table *prefix_table, uint32_t row, size_t column)
{
	const uint8_t *tuple = prefix_table->tuples + prefix_table->offsets[row];
	struct value value;

	for (size_t i = 0; i <= column; i++)
		tuple = tuple_get(tuple, &value);
	return value;
}

void prefix_table_row(const struct prefix_table *prefix_table, uint32_t row, struct value *values)
{
	const uint8_t *tuple = prefix_table->tuples + prefix_table->offsets[row];

	for (size_t i = 0; i < prefix_table->schema->count; i++)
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

static inline int compare_networks(const uint32_t *a, const uint32_t *b, size_t words)
{
	for (size_t i = ADDRESS; i < ADDRESS + words; i++)
		if (a[i] != b[i])
			return a[i] < b[i] ? -1 : 1;
	return (a[BITS] > b[BITS]) - (a[BITS] < b[BITS]);
}

static int compare_nodes(const void *left, const void *right, void *words)
{
	const uint32_t *a = left, *b = right;
	int order = compare_networks(a, b, *(size_t *)words);

	return order ? order : (a[ROW] > b[ROW]) - (a[ROW] < b[ROW]);
}

static bool holds(const uint32_t *outer, const uint32_t *inner)
{
	uint32_t whole = outer[BITS] / 32, rest = outer[BITS] % 32;

	for (uint32_t i = ADDRESS; i < ADDRESS + whole; i++)
		if (outer[i] != inner[i])
			return false;
	return outer[BITS] <= inner[BITS] &&
	       (!rest || !((outer[ADDRESS + whole] ^ inner[ADDRESS + whole]) >> (32 - rest)));
}

/* From a node up, the first that holds the network. */
static uint32_t climb(const struct networks *networks, uint32_t place, const uint32_t *network)
{
	while (place != PREFIX_TABLE_NONE && !holds(node_at(networks, place), network))
		place = node_at(networks, place)[PARENT];
	return place;
}

static bool chain_repeat(struct prefix_table *prefix_table, struct column_index *index, uint32_t earlier, uint32_t row,
			 struct error *error)
{
	size_t size = prefix_table->count * sizeof *index->next_rows;

	if (!index->next_rows) {
		if (!take_memory(prefix_table, size, error))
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

/* Sorts the nodes, leaves one for each network, and links them. */
static bool link_nodes(struct prefix_table *prefix_table, struct column_index *index, struct networks *networks,
		       struct error *error)
{
	size_t size = (ADDRESS + networks->words) * sizeof *networks->nodes, kept = 0, bucket = 0;
	uint32_t last_row = 0;

	qsort_r(networks->nodes, networks->count, size, compare_nodes, &networks->words);
	for (size_t i = 0; i < networks->count; i++) {
		uint32_t *node = node_at(networks, i);
		bool repeats = kept && !compare_networks(node_at(networks, kept - 1), node, networks->words);

		if (repeats && !chain_repeat(prefix_table, index, last_row, node[ROW], error))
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

static bool index_family(struct prefix_table *prefix_table, size_t column, bool ipv6, struct error *error)
{
	struct column_index *index = &prefix_table->columns[column];
	struct networks *networks = &index->families[ipv6];
	size_t count = 0;

	for (uint32_t row = 0; row < prefix_table->count; row++) {
		struct value network = prefix_table_cell(prefix_table, row, column);

		count += network.type != TYPE_NULL && network.ipv6 == ipv6;
	}
	networks->words = ipv6 ? 4 : 1;
	if (!count)
		return true;
	if (!take_memory(prefix_table, (count * (ADDRESS + networks->words) + BUCKETS + 1) * sizeof(uint32_t), error))
		return false;
	networks->nodes = calloc(count * (ADDRESS + networks->words), sizeof(uint32_t));
	networks->buckets = calloc(BUCKETS + 1, sizeof(uint32_t));
	if (!networks->nodes || !networks->buckets)
		return error_no_memory(error);
	for (uint32_t row = 0; networks->count < count; row++) {
		struct value network = prefix_table_cell(prefix_table, row, column);

		if (network.type == TYPE_NULL || network.ipv6 != ipv6)
			continue;
		node_at(networks, networks->count)[ROW] = row;
		fill_node(node_at(networks, networks->count++), &network, networks->words);
	}
	return link_nodes(prefix_table, index, networks, error);
}

bool prefix_table_index(struct prefix_table *prefix_table, size_t column, struct error *error)
{
	struct column_index *index = &prefix_table->columns[column];
	size_t memory = prefix_table->memory;

	if (index->built ||
	    (index_family(prefix_table, column, false, error) && index_family(prefix_table, column, true, error)))
		return index->built = true;
	free_index(index);
	prefix_table->memory = memory;
	return false;
}

/* Any network that holds the address also holds the last one that sorts no later than it, or is that one. */
static struct match search(const struct column_index *index, const struct value *address)
{
	const struct networks *networks = &index->families[address->ipv6];
	uint32_t sought[ADDRESS + 4] = { 0 };

	if (!networks->count)
		return (struct match){ .row = PREFIX_TABLE_NONE };
	fill_node(sought, address, networks->words);

	uint32_t low = networks->buckets[sought[ADDRESS] >> 16], high = networks->buckets[(sought[ADDRESS] >> 16) + 1];

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (compare_networks(node_at(networks, middle), sought, networks->words) <= 0)
			low = middle + 1;
		else
			high = middle;
	}

	uint32_t place = climb(networks, low - 1, sought);

	if (place == PREFIX_TABLE_NONE)
		return (struct match){ .row = PREFIX_TABLE_NONE };
	return (struct match){ node_at(networks, place)[ROW], networks, node_at(networks, place), index->next_rows };
}

struct match prefix_table_match(const struct prefix_table *prefix_table, size_t column, const struct value *address)
{
	const struct schema *schema = prefix_table->schema;

	if (address->type == TYPE_NULL)
		return (struct match){ .row = PREFIX_TABLE_NONE };
	for (size_t i = 0; address->ipv6 && i < schema->alias_count; i++) {
		unsigned from = schema->aliases[i].bits;
		struct value inner = { .type = TYPE_PREFIX, .bits = (uint8_t)MIN(address->bits - from, 32U) };

		if (from > 96 || !value_within(address, &schema->aliases[i]))
			continue;
		for (unsigned bit = 0; bit < 32; bit++)
			inner.address[bit / 8] |=
				(address->address[(from + bit) / 8] << (from + bit) % 8 & 0x80) >> bit % 8;
		return search(&prefix_table->columns[column], &inner);
	}
	return search(&prefix_table->columns[column], address);
}

void match_next(struct match *match)
{
	match->row = match->next_rows ? match->next_rows[match->row] : PREFIX_TABLE_NONE;
	if (match->row != PREFIX_TABLE_NONE || match->node[PARENT] == PREFIX_TABLE_NONE)
		return;
	match->node = node_at(match->networks, match->node[PARENT]);
	match->row = match->node[ROW];
}

uint32_t prefix_table_count(const struct prefix_table *prefix_table)
{
	return (uint32_t)prefix_table->count;
}

size_t prefix_table_memory(const struct prefix_table *prefix_table)
{
	return prefix_table->memory;
}

uint64_t prefix_table_hash(const struct prefix_table *prefix_table)
{
	return XXH3_64bits(prefix_table->tuples, prefix_table->size);
}

size_t prefix_table_longest_text(const struct prefix_table *prefix_table, size_t column)
{
	return prefix_table->columns[column].longest_text;
}

uint32_t prefix_table_repeats(const struct prefix_table *prefix_table, size_t column)
{
	return prefix_table->columns[column].repeats;
}
