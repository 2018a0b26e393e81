#include "cql/exec/memory/cardinality.h"

#include "cql/exec/upper_parts.h"

/* The bytes from the first of those keys to the last. Any that lie between can only add to the count. */
static struct hash_table_key span_of(const uint8_t *tuple, uint64_t keys)
{
	const uint8_t *first = NULL;
	struct value value;

	for (; keys; keys >>= 1) {
		if (!first && keys & 1)
			first = tuple;
		tuple = tuple_get(tuple, &value);
	}
	return (struct hash_table_key){ first, .size = (uint32_t)(tuple - first) };
}

size_t cardinality_count(struct upper *upper, uint64_t keys, size_t memory)
{
	struct budget budget = { .limit = memory };
	struct hash_table seen = { 0, upper->options.seed, .budget = &budget };
	struct error ignored;
	const struct hash_table *groups = &panes_at(&upper->panes, panes_first_open(&upper->panes), &ignored)->groups;
	bool counted = true;

	if (!keys)
		return 1;
	for (struct entry *group = hash_table_at(groups, 0); counted && group; group = hash_table_next(groups, group)) {
		if (panes_is_other(groups, group))
			continue;

		struct hash_table_key key = span_of(hash_table_key(groups, group), keys);

		counted = hash_table_enter(&seen, key.bytes, key.size, &ignored);
	}

	size_t count = counted ? seen.count : SIZE_MAX;

	hash_table_free(&seen);
	return count;
}
