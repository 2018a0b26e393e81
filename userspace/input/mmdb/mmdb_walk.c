#include "userspace/input/mmdb/mmdb_walk.h"

#include <string.h>

enum {
	IPV4_DEPTH = 96,
	/* A tree takes two steps a node. Branches may share nodes, but a hundred that do can spell 2^100 networks. */
	STEPS_A_NODE = 32,
	SPARE_STEPS = 1 << 20,
};

static const struct value all_ipv4 = { .address = { 0 }, .type = TYPE_PREFIX };
static const struct value ipv4_home = { .address = { 0 }, .type = TYPE_PREFIX, .ipv6 = true, .bits = IPV4_DEPTH };

void mmdb_walk_start(struct mmdb_walk *walk, const MMDB_s *file)
{
	bool ipv6 = file->metadata.ip_version == 6;

	walk->file = file;
	walk->steps = 0;
	walk->aliases[0] = ipv4_home;
	walk->alias_count = ipv6;
	walk->ipv4_root = UINT64_MAX;
	walk->pending[0] = (struct mmdb_branch){ .network = all_ipv4, .type = MMDB_RECORD_TYPE_SEARCH_NODE };
	walk->pending[0].network.ipv6 = ipv6;
	walk->count = 1;
}

static void push(struct mmdb_walk *walk, struct value network, uint8_t type, uint64_t node, MMDB_entry_s entry)
{
	if (type == MMDB_RECORD_TYPE_SEARCH_NODE || type == MMDB_RECORD_TYPE_DATA)
		walk->pending[walk->count++] =
			(struct mmdb_branch){ .network = network,
					      .target = type == MMDB_RECORD_TYPE_DATA ? entry.offset : (uint32_t)node,
					      .type = type };
	else if (type != MMDB_RECORD_TYPE_EMPTY)
		walk->damage = "its search tree points outside the file, or back to its root";
}

static void descend(struct mmdb_walk *walk, const struct mmdb_branch *branch)
{
	struct value left = branch->network, right;
	unsigned bit = left.bits++;
	MMDB_search_node_s node;

	if (bit == (left.ipv6 ? 128 : 32)) {
		walk->damage = "its search tree has a loop, or is deeper than an address is long";
		return;
	}

	int status = MMDB_read_node(walk->file, branch->target, &node);

	if (status != MMDB_SUCCESS) {
		walk->damage = MMDB_strerror(status);
		return;
	}
	right = left;
	right.address[bit / 8] |= 0x80 >> bit % 8;
	push(walk, right, node.right_record_type, node.right_record, node.right_record_entry);
	push(walk, left, node.left_record_type, node.left_record, node.left_record_entry);
}

static bool holds_ipv4(const struct value *network)
{
	return network->ipv6 && network->bits <= IPV4_DEPTH && value_within(&ipv4_home, network);
}

static bool is_alias(const struct mmdb_walk *walk, const struct mmdb_branch *branch)
{
	return branch->target == walk->ipv4_root && branch->network.ipv6 && branch->network.bits <= IPV4_DEPTH &&
	       walk->alias_count < MMDB_ALIAS_LIMIT;
}

bool mmdb_walk_next(struct mmdb_walk *walk, struct value *network, uint32_t *offset)
{
	while (walk->count && !walk->damage) {
		struct mmdb_branch branch = walk->pending[--walk->count];
		bool record = branch.type == MMDB_RECORD_TYPE_DATA;

		if (++walk->steps > (uint64_t)walk->file->metadata.node_count * STEPS_A_NODE + SPARE_STEPS) {
			walk->damage = "its search tree leads through the same nodes over and over";
			break;
		}
		/* Going left first, the walk comes to ::/96 before any alias of it. */
		if (holds_ipv4(&branch.network) && (record || branch.network.bits == IPV4_DEPTH)) {
			/* A record for more than ::/96 is that of all IPv4, and of its own network after that. */
			if (branch.network.bits < IPV4_DEPTH && walk->ipv4_root == UINT64_MAX)
				walk->pending[walk->count++] = branch;
			if (walk->ipv4_root == UINT64_MAX)
				branch.network = all_ipv4;
			walk->ipv4_root = record ? walk->file->metadata.node_count : branch.target;
		}
		if (record) {
			*network = branch.network;
			*offset = branch.target;
			return true;
		}
		if (is_alias(walk, &branch))
			walk->aliases[walk->alias_count++] = branch.network;
		else
			descend(walk, &branch);
	}
	return false;
}
