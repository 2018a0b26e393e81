#include "cql/exec/state/treap.h"

static link_t child_of(const struct entry *entry, int side)
{
	return (link_t)entry->words[side];
}

static void update_total(const struct zset *zset, struct entry *entry)
{
	entry->words[TREAP_TOTAL] = entry->words[0] + treap_total(zset, child_of(entry, TREAP_LEFT)) +
				    treap_total(zset, child_of(entry, TREAP_RIGHT));
}

/* Every key in `left` is less than every key in `right`. An entry's hash is its priority. */
static link_t merge(const struct zset *zset, link_t left, link_t right)
{
	if (!left || !right)
		return left ? left : right;

	struct entry *a = zset_at(zset, left), *b = zset_at(zset, right), *top = a->hash > b->hash ? a : b;

	if (top == a)
		a->words[TREAP_RIGHT] = merge(zset, child_of(a, TREAP_RIGHT), right);
	else
		b->words[TREAP_LEFT] = merge(zset, left, child_of(b, TREAP_LEFT));
	update_total(zset, top);
	return top == a ? left : right;
}

link_t treap_update(const struct zset *zset, link_t root, struct entry *entry, int64_t before)
{
	struct entry *top = zset_at(zset, root);

	if (!top) {
		entry->words[TREAP_LEFT] = entry->words[TREAP_RIGHT] = 0;
		entry->words[TREAP_TOTAL] = entry->words[0];
		return entry->words[0] ? zset_link(zset, entry) : 0;
	}
	if (top == entry && !entry->words[0])
		return merge(zset, child_of(top, TREAP_LEFT), child_of(top, TREAP_RIGHT));
	top->words[TREAP_TOTAL] += entry->words[0] - before;
	if (top == entry)
		return root;

	bool left = tuple_compare(zset_key(zset, entry), entry->key_size, zset_key(zset, top), top->key_size) < 0;
	int side = left ? TREAP_LEFT : TREAP_RIGHT, other = left ? TREAP_RIGHT : TREAP_LEFT;
	link_t child = treap_update(zset, child_of(top, side), entry, before);

	top->words[side] = child;
	if (zset_at(zset, child) != entry || before || entry->hash <= top->hash)
		return root;
	top->words[side] = entry->words[other];
	entry->words[other] = root;
	update_total(zset, top);
	update_total(zset, entry);
	return child;
}

struct entry *treap_select(const struct zset *zset, link_t root, int64_t rank)
{
	for (struct entry *entry = zset_at(zset, root);;) {
		int64_t before = treap_total(zset, child_of(entry, TREAP_LEFT));

		if (rank >= before && rank < before + entry->words[0])
			return entry;
		root = child_of(entry, rank < before ? TREAP_LEFT : TREAP_RIGHT);
		rank -= rank < before ? 0 : before + entry->words[0];
		entry = zset_at(zset, root);
	}
}
