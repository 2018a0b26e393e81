#include "cql/exec/state/number_tree.h"

#include <sys/param.h>

enum { USED = 1, HEIGHT, NEW_LINK }; /* a node's words: its slots in use, 0 for a leaf, and where a sweep moves it */
/* Only a root that is a leaf has fewer slots than the most, so that a group of few numbers is small. */
enum { FEWEST_SLOTS = 1, MOST_SLOTS = 32, MOST_LEVELS = 32 };

/* A node's key is its slots. Those are saved as bytes, so their fields are little-endian. Above the leaves, `number` is
 * the least that the child may hold; that of a node's first slot is not used. */
struct slot {
	uint64_t number, weight, child;
};

static int64_t get(uint64_t field)
{
	return (int64_t)le64toh(field);
}

static uint64_t field_of(int64_t value)
{
	return htole64((uint64_t)value);
}

static void add_weight(struct slot *slot, int64_t weight)
{
	slot->weight = field_of(get(slot->weight) + weight);
}

static int64_t *node_at(const struct zset *nodes, int64_t link)
{
	return ((struct entry *)(nodes->table.entries.bytes + 8 * (size_t)(link - 1)))->words;
}

static struct slot *slots_of(int64_t *node)
{
	return (struct slot *)(node + NUMBER_TREE_WORDS);
}

static int64_t capacity_of(int64_t *node)
{
	return entry_of_words(node)->key_size / (int64_t)sizeof(struct slot);
}

static int64_t weight_of(int64_t *node)
{
	int64_t weight = 0;

	for (int64_t i = 0; i < node[USED]; i++)
		weight += get(slots_of(node)[i].weight);
	return weight;
}

/* Returns its link, or 0 on error. The other nodes may move. */
static int64_t new_node(struct zset *nodes, int64_t height, int64_t capacity, struct error *error)
{
	static const struct slot empty[MOST_SLOTS];
	struct entry *entry = zset_add(nodes, (const uint8_t *)empty, (size_t)capacity * sizeof *empty, 1, error);

	if (!entry)
		return 0;
	entry->words[HEIGHT] = height;
	return zset_link(nodes, entry);
}

static void insert_slot(int64_t *node, int64_t place, struct slot slot)
{
	struct slot *at = slots_of(node) + place;

	memmove(at + 1, at, (size_t)(node[USED]++ - place) * sizeof *at);
	*at = slot;
}

static void remove_slot(int64_t *node, int64_t place)
{
	struct slot *at = slots_of(node) + place;

	memmove(at, at + 1, (size_t)(--node[USED] - place) * sizeof *at);
}

/* Moves the slots from `first` on to the end of another node. */
static void move_slots(int64_t *to, int64_t *from, int64_t first)
{
	memcpy(slots_of(to) + to[USED], slots_of(from) + first, (size_t)(from[USED] - first) * sizeof(struct slot));
	to[USED] += from[USED] - first;
	from[USED] = first;
}

/* From the root down: each node, and the last of its slots whose number is no greater than the one sought, or its
 * first. */
struct path {
	int64_t links[MOST_LEVELS], places[MOST_LEVELS];
	size_t leaf;
};

static void find(const struct zset *nodes, int64_t link, int64_t number, struct path *path)
{
	for (path->leaf = 0;; path->leaf++) {
		int64_t *node = node_at(nodes, link), place = 0;
		const struct slot *slots = slots_of(node);

		for (int64_t left = node[USED]; left > 1; left -= left / 2)
			place += left / 2 & -(int64_t)(get(slots[place + left / 2].number) <= number);
		path->links[path->leaf] = link;
		path->places[path->leaf] = place;
		if (!node[HEIGHT])
			return;
		link = get(slots[place].child);
		for (size_t at = 0; at < MOST_SLOTS * sizeof *slots; at += 64) /* so that its cache misses overlap */
			__builtin_prefetch((const uint8_t *)node_at(nodes, link) + at);
	}
}

/* Gives the root twice the slots, or a parent if it has the most. */
static bool grow_root(struct zset *nodes, int64_t *root, struct error *error)
{
	int64_t capacity = capacity_of(node_at(nodes, *root)), height = node_at(nodes, *root)[HEIGHT];
	int64_t link = new_node(nodes, height + (capacity == MOST_SLOTS), MIN(2 * capacity, MOST_SLOTS), error);

	if (!link)
		return false;

	int64_t *old = node_at(nodes, *root), *node = node_at(nodes, link);

	if (capacity == MOST_SLOTS) {
		insert_slot(node, 0, (struct slot){ .weight = field_of(weight_of(old)), .child = field_of(*root) });
	} else {
		move_slots(node, old, 0);
		zset_weigh(nodes, entry_of_words(old), 0);
	}
	*root = link;
	return true;
}

/* One step towards room in the path's leaf: splits the lowest full node whose parent is not. */
static bool make_room(struct zset *nodes, int64_t *root, const struct path *path, struct error *error)
{
	size_t level = path->leaf;

	while (level && node_at(nodes, path->links[level - 1])[USED] == MOST_SLOTS)
		level--;
	if (!level)
		return grow_root(nodes, root, error);

	int64_t link = new_node(nodes, node_at(nodes, path->links[level])[HEIGHT], MOST_SLOTS, error);

	if (!link)
		return false;

	int64_t *parent = node_at(nodes, path->links[level - 1]), *right = node_at(nodes, link);

	move_slots(right, node_at(nodes, path->links[level]), MOST_SLOTS / 2);
	add_weight(&slots_of(parent)[path->places[level - 1]], -weight_of(right));
	insert_slot(parent, path->places[level - 1] + 1,
		    (struct slot){ .number = slots_of(right)->number,
				   .weight = field_of(weight_of(right)),
				   .child = field_of(link) });
	return true;
}

/* Joins the child at `place` to the one before it, if they would be at most half full. */
static bool join(struct zset *nodes, int64_t *parent, int64_t place)
{
	if (place < 1 || place >= parent[USED])
		return false;

	struct slot *slot = slots_of(parent) + place;
	int64_t *left = node_at(nodes, get(slot[-1].child)), *right = node_at(nodes, get(slot->child));

	if (left[USED] + right[USED] > MOST_SLOTS / 2)
		return false;
	if (right[HEIGHT])
		slots_of(right)->number = slot->number;
	move_slots(left, right, 0);
	add_weight(slot - 1, get(slot->weight));
	zset_weigh(nodes, entry_of_words(right), 0);
	remove_slot(parent, place);
	return true;
}

/* Removes the leaf's slot, and then the nodes that are empty or can be joined. */
static void remove_number(struct zset *nodes, int64_t *root, const struct path *path)
{
	remove_slot(node_at(nodes, path->links[path->leaf]), path->places[path->leaf]);
	for (size_t level = path->leaf; level; level--) {
		int64_t *node = node_at(nodes, path->links[level]), *parent = node_at(nodes, path->links[level - 1]);
		int64_t place = path->places[level - 1];

		if (!node[USED]) {
			zset_weigh(nodes, entry_of_words(node), 0);
			remove_slot(parent, place);
		} else if (node[USED] > MOST_SLOTS / 4 ||
			   !(join(nodes, parent, place) || join(nodes, parent, place + 1))) {
			return;
		}
	}
	while (*root) {
		int64_t *node = node_at(nodes, *root);

		if (node[USED] > (node[HEIGHT] ? 1 : 0))
			return;
		*root = node[USED] ? get(slots_of(node)->child) : 0;
		zset_weigh(nodes, entry_of_words(node), 0);
	}
}

bool number_tree_add(struct zset *nodes, int64_t *root, int64_t number, int64_t weight, struct error *error)
{
	struct path path;

	if (!*root && (weight <= 0 || !(*root = new_node(nodes, 0, FEWEST_SLOTS, error))))
		return weight <= 0;
	find(nodes, *root, number, &path);

	int64_t *leaf = node_at(nodes, path.links[path.leaf]), *place = &path.places[path.leaf];
	struct slot *slots = slots_of(leaf);

	if (!leaf[USED] || get(slots[*place].number) != number) {
		if (weight <= 0)
			return true;
		if (leaf[USED] == capacity_of(leaf))
			return make_room(nodes, root, &path, error) &&
			       number_tree_add(nodes, root, number, weight, error);
		*place += leaf[USED] && get(slots[*place].number) < number;
		insert_slot(leaf, *place, (struct slot){ .number = field_of(number) });
	}
	weight = MAX(weight, -get(slots[*place].weight));
	for (size_t level = 0; level <= path.leaf; level++)
		add_weight(&slots_of(node_at(nodes, path.links[level]))[path.places[level]], weight);
	if (!slots[*place].weight)
		remove_number(nodes, root, &path);
	return true;
}

int64_t number_tree_total(const struct zset *nodes, int64_t root)
{
	return weight_of(node_at(nodes, root));
}

int64_t number_tree_select(const struct zset *nodes, int64_t root, int64_t before)
{
	int64_t *node = node_at(nodes, root);
	const struct slot *slot = slots_of(node);

	for (; before >= get(slot->weight); slot++)
		before -= get(slot->weight);
	return node[HEIGHT] ? number_tree_select(nodes, get(slot->child), before) : get(slot->number);
}

int64_t number_tree_or(const struct zset *nodes, int64_t root)
{
	int64_t *node = node_at(nodes, root), bits = 0;

	for (const struct slot *slot = slots_of(node); slot < slots_of(node) + node[USED]; slot++)
		bits |= node[HEIGHT] ? number_tree_or(nodes, get(slot->child)) : get(slot->number);
	return bits;
}

/* A sweep keeps the order of the nodes, so their new links are known beforehand. */
bool number_tree_sweep(struct zset *nodes, struct zset *groups, size_t offset, struct error *error)
{
	int64_t link = 1;

	zset_for_each(nodes, entry) {
		entry->words[NEW_LINK] = link;
		link += entry->words[0] ? (int64_t)hash_table_entry_size(&nodes->table, entry->key_size) / 8 : 0;
	}
	zset_for_each(nodes, entry) {
		struct slot *slots = slots_of(entry->words);

		for (int64_t i = 0; entry->words[0] && entry->words[HEIGHT] && i < entry->words[USED]; i++)
			slots[i].child = field_of(node_at(nodes, get(slots[i].child))[NEW_LINK]);
	}
	zset_for_each(groups, group)
		if (group->words[offset])
			group->words[offset] = node_at(nodes, group->words[offset])[NEW_LINK];
	return zset_sweep(nodes, error);
}
