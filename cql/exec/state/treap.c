#include "cql/exec/state/treap.h"

static link_t child_of(const struct entry *entry, int side)
{
	return (link_t)entry->words[side];
}

static void add_up(const struct bag *bag, struct entry *entry)
{
	entry->words[TREE_TOTAL] = entry->words[0] + tree_total(bag, child_of(entry, TREE_LEFT)) +
				   tree_total(bag, child_of(entry, TREE_RIGHT));
}

/* All of `left` come before all of `right`. An entry's hash is its priority. */
static link_t merge(const struct bag *bag, link_t left, link_t right)
{
	if (!left || !right)
		return left ? left : right;

	struct entry *a = bag_at(bag, left), *b = bag_at(bag, right), *top = a->hash > b->hash ? a : b;

	if (top == a)
		a->words[TREE_RIGHT] = merge(bag, child_of(a, TREE_RIGHT), right);
	else
		b->words[TREE_LEFT] = merge(bag, left, child_of(b, TREE_LEFT));
	add_up(bag, top);
	return top == a ? left : right;
}

link_t tree_update(const struct bag *bag, link_t root, struct entry *entry, int64_t before)
{
	struct entry *top = bag_at(bag, root);

	if (!top) {
		entry->words[TREE_LEFT] = entry->words[TREE_RIGHT] = 0;
		entry->words[TREE_TOTAL] = entry->words[0];
		return entry->words[0] ? bag_link(bag, entry) : 0;
	}
	if (top == entry && !entry->words[0])
		return merge(bag, child_of(top, TREE_LEFT), child_of(top, TREE_RIGHT));
	top->words[TREE_TOTAL] += entry->words[0] - before;
	if (top == entry)
		return root;

	bool left = tuple_compare(bag_key(bag, entry), entry->key_size, bag_key(bag, top), top->key_size) < 0;
	int side = left ? TREE_LEFT : TREE_RIGHT, other = left ? TREE_RIGHT : TREE_LEFT;
	link_t below = tree_update(bag, child_of(top, side), entry, before);

	top->words[side] = below;
	if (bag_at(bag, below) != entry || before || entry->hash <= top->hash)
		return root;
	top->words[side] = entry->words[other];
	entry->words[other] = root;
	add_up(bag, top);
	add_up(bag, entry);
	return below;
}

struct entry *tree_select(const struct bag *bag, link_t root, int64_t rank)
{
	for (struct entry *entry = bag_at(bag, root);;) {
		int64_t before = tree_total(bag, child_of(entry, TREE_LEFT));

		if (rank >= before && rank < before + entry->words[0])
			return entry;
		root = child_of(entry, rank < before ? TREE_LEFT : TREE_RIGHT);
		rank -= rank < before ? 0 : before + entry->words[0];
		entry = bag_at(bag, root);
	}
}
