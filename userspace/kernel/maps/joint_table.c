#include "userspace/kernel/maps/joint_table.h"

#include <math.h>
#include <sys/param.h>

enum { SKETCH_BITS = 4096 };

bool counter_counts_for(const struct counter *counter, uint32_t table_group)
{
	const struct joint_members *members = &counter->manifest->members;

	for (size_t i = 0; counter_is_joint(counter) && i < members->count; i++)
		if (members->table_groups[i] == table_group)
			return true;
	return counter->manifest->table_group == table_group;
}

bool joint_find_filter(const struct counter *counter, size_t table, uint64_t filter, struct packed_part *passed)
{
	const struct packed_part *part = counter_is_joint(counter) ? counter_find_part(counter, table, filter) : NULL;

	*passed = part ? *part : (struct packed_part){ .low = 1 };
	return part || counter->manifest->form.filter == filter;
}

void joint_select(const struct packed_part *passed, struct partials *partials)
{
	size_t kept = 0;

	if (!passed->mask && passed->low)
		return;
	for (size_t i = 0; i < partials->count; i++) {
		partials->slots[kept] = partials->slots[i];
		partials->times[kept] = partials->times[i];
		kept += (size_t)partial_part(passed, partials->slots[i]);
	}
	partials->count = kept;
}

/* Counts a member's different keys by linear counting: each sets the bit that it hashes to. */
struct key_sketch {
	struct packed_part passed;
	uint64_t masks[KEY_WORD_LIMIT]; /* of the member's parts and the tag, in each word of the joint key */
	uint64_t bits[SKETCH_BITS / 64];
};

static void start_sketch(struct key_sketch *sketch, const struct counter *joint, size_t table,
			 const struct counter *member)
{
	*sketch = (struct key_sketch){ .masks = { (UINT64_C(1) << joint->tables[table].layout.tag_bits) - 1 } };
	if (!member || !joint_find_filter(joint, table, member->manifest->form.filter, &sketch->passed)) {
		sketch->passed = (struct packed_part){ 0 };
		return;
	}
	for (size_t i = 0; i < member->tables->layout.part_count; i++) {
		const struct packed_part *part = counter_find_part(joint, table, member->manifest->form.parts[i]);

		if (part)
			sketch->masks[part->word] |= part->mask << part->shift;
	}
}

static uint64_t hash_key(const struct key_sketch *sketch, const uint64_t *slot, size_t words, uint64_t seed)
{
	uint64_t hash = 0;

	for (size_t word = 0; word < words; word++)
		hash = __builtin_bswap64((hash + (slot[word] & sketch->masks[word])) * seed);
	return __builtin_bswap64(hash * seed) * seed >> 32;
}

/* The sketch is the first part of a bitmap of `span` bits, so it takes only a sample of the keys. */
static void add_rows(struct key_sketch *sketch, const struct partials *partials, uint64_t seed, uint64_t span,
		     struct member_load *load)
{
	const struct layout *layout = partials->layout;

	for (size_t i = 0; i < partials->count; i++) {
		const uint64_t *slot = partials->slots[i];

		if (!partial_part(&sketch->passed, slot))
			continue;

		uint64_t bit = hash_key(sketch, slot, layout->key_words, seed) * span >> 32;

		if (bit < SKETCH_BITS)
			sketch->bits[bit / 64] |= UINT64_C(1) << bit % 64;
		load->rows++;
		load->packets += cell_load(layout->cells, (const uint8_t *)slot);
	}
}

static uint64_t estimate_keys(const struct key_sketch *sketch, uint64_t span)
{
	int set = 0;

	for (size_t i = 0; i < LENGTH(sketch->bits); i++)
		set += __builtin_popcountll(sketch->bits[i]);
	return (uint64_t)ceil(-(double)span * log1p(-(double)MIN(set, SKETCH_BITS - 1) / SKETCH_BITS));
}

void joint_measure(const struct counter *joint, size_t table, size_t cpu, unsigned half, struct counter *const *members,
		   struct member_load *loads)
{
	struct key_sketch sketches[JOINT_MEMBER_LIMIT];
	struct slot_walk walk = table_walk(&joint->tables[table], cpu, half);
	struct partials partials = { .layout = &joint->tables[table].layout };
	size_t count = joint->manifest->members.count;
	uint64_t span = MAX(walk.left, (size_t)SKETCH_BITS);

	for (size_t i = 0; i < count; i++)
		loads[i] = (struct member_load){ 0 };
	if (!walk.left)
		return;
	for (size_t i = 0; i < count; i++)
		start_sketch(&sketches[i], joint, table, members[i]);
	while (walk_on(&walk, partials.layout->tag_bits, &partials))
		for (size_t i = 0; i < count; i++)
			add_rows(&sketches[i], &partials, walk.stripe->seed, span, &loads[i]);
	for (size_t i = 0; i < count; i++)
		loads[i].keys = MIN(estimate_keys(&sketches[i], span), loads[i].rows);
}
