/* The temporary database's queue holds the records. Its map has three kinds of key, in which numbers are big-endian:
 *
 *   CLAIM, piece, the span of the whole range, how far it yields    each piece of each record
 *   object, handle, 0, place                                        an object that is found by handle
 *   object, piece, ~place                                           an object that is found by prefix
 *
 * A piece is its family, its first number and ~(its last), so that it sorts just before those inside it. */
#include "userspace/whois/registry.h"

#include <string.h>

enum { CLAIM = WHOIS_OBJECT_LIMIT, NO_OBJECT = -1, FAMILY_END = 2 };

struct key {
	size_t size;
	uint8_t bytes[WHOIS_VALUE_SIZE + 16];
};

/* Comes before a record's values in the queue. */
struct head {
	struct whois_range range;
	uint64_t place;
	uint8_t yields;
	/* NO_OBJECT, or the index of an object such as a route, which becomes a row only where it overlaps no
	 * record. */
	int8_t object;
};

void whois_registry_open(struct whois_registry *registry, const struct whois_tree *tree)
{
	registry->tree = tree;
	registry->records = 0;
	memset(registry->objects, 0, sizeof registry->objects);
	whois_temp_db_open(&registry->temp_db);
}

void whois_registry_close(struct whois_registry *registry)
{
	whois_temp_db_close(&registry->temp_db);
}

static void add_number(struct key *key, whois_number number, size_t size)
{
	for (size_t i = size; i--; number >>= 8)
		key->bytes[key->size + i] = (uint8_t)number;
	key->size += size;
}

static whois_number number_at(const uint8_t *bytes, size_t size)
{
	whois_number number = 0;

	while (size--)
		number = number << 8 | *bytes++;
	return number;
}

static size_t size_of(enum whois_family family)
{
	return family == WHOIS_IPV6 ? 16 : 4;
}

static void set_piece(struct key *key, int kind, const struct whois_range *piece)
{
	key->size = 0;
	add_number(key, kind << 8 | piece->family, FAMILY_END);
	add_number(key, piece->first, size_of(piece->family));
	add_number(key, ~piece->last, size_of(piece->family));
}

static struct whois_range piece_in(struct whois_bytes key)
{
	size_t size = size_of(key.start[1]);
	whois_number all = ~(whois_number)0 >> (128 - 8 * size);

	return (struct whois_range){ .first = number_at(key.start + FAMILY_END, size),
				     .last = ~number_at(key.start + FAMILY_END + size, size) & all,
				     .family = key.start[1] };
}

static void add_priority(struct key *key, const struct head *head)
{
	add_number(key, head->range.last - head->range.first, size_of(head->range.family));
	add_number(key, (uint8_t)-head->yields, 1);
}

static void set_handle(struct key *key, int object, const char *handle, uint64_t place)
{
	key->bytes[0] = object;
	key->size = 1 + strlen(handle) + 1;
	memcpy(key->bytes + 1, handle, key->size - 1);
	add_number(key, place, sizeof place);
}

static struct whois_bytes bytes_of(const struct key *key)
{
	return (struct whois_bytes){ .start = key->bytes, .size = key->size };
}

static void enqueue(struct whois_registry *registry, const struct head *head, const struct whois_record *record)
{
	size_t slots = registry->tree->node_count + registry->tree->object_count;
	size_t size = sizeof *head + whois_record_pack(record, slots, registry->packed + sizeof *head);

	memcpy(registry->packed, head, sizeof *head);
	whois_temp_db_push(&registry->temp_db, (struct whois_bytes){ .start = registry->packed, .size = size });
	registry->records++;
}

void whois_registry_add_record(struct whois_registry *registry, const struct whois_record *record,
			       const struct whois_range *range, uint8_t yields, uint64_t place)
{
	struct head head = { .range = range ? *range : (struct whois_range){ 0 },
			     .place = place,
			     .yields = yields,
			     .object = NO_OBJECT };
	struct whois_range rest = head.range, piece;
	struct key key;

	enqueue(registry, &head, record);
	for (bool more = range; more;) {
		more = whois_range_split(&rest, &piece);
		set_piece(&key, CLAIM, &piece);
		add_priority(&key, &head);
		whois_temp_db_put(&registry->temp_db, bytes_of(&key),
				  (struct whois_bytes){ .start = key.bytes, .size = 0 });
	}
}

void whois_registry_add_object(struct whois_registry *registry, const struct whois_record *values, int object,
			       uint64_t place)
{
	const struct whois_tree *tree = registry->tree;
	size_t slot = tree->node_count + object;
	struct head head = { .place = place, .object = object };
	struct key key;

	if (!values->ranks[slot])
		return;
	if (tree->slots[slot].type == WHOIS_PREFIX) {
		whois_range_of_addresses(values->texts[slot], &head.range);
		enqueue(registry, &head, values);
		set_piece(&key, object, &head.range);
		add_number(&key, ~place, sizeof place);
	} else {
		set_handle(&key, object, values->texts[slot], place);
	}

	size_t size = whois_record_pack(values, tree->node_count, registry->packed);

	whois_temp_db_put(&registry->temp_db, bytes_of(&key),
			  (struct whois_bytes){ .start = registry->packed, .size = size });
	registry->objects[object]++;
}

/* Answers from different days may disagree, so the record's own file is preferred: the next such object in that file,
 * else the last before the record, else any later one. */
static bool find_by_handle(struct whois_temp_db *temp_db, int object, const char *handle, uint64_t place,
			   struct whois_bytes *values)
{
	struct whois_bytes found;
	struct key key;

	set_handle(&key, object, handle, place);

	size_t shared = key.size - sizeof place;
	bool later = whois_temp_db_seek(temp_db, WHOIS_AT_OR_AFTER, bytes_of(&key), shared, &found, values);

	if (later && number_at(found.start + shared, sizeof place) >> WHOIS_LINE_BITS == place >> WHOIS_LINE_BITS)
		return true;
	return whois_temp_db_seek(temp_db, WHOIS_AT_OR_BEFORE, bytes_of(&key), shared, &found, values) || later;
}

/* Finds the longest prefix that contains the piece. If the entry just before the piece does not contain it, any prefix
 * that does must also contain that entry, so the search widens to cover both. */
static bool find_cover(struct whois_temp_db *temp_db, int kind, struct whois_range piece, struct whois_bytes *values)
{
	for (;;) {
		struct whois_bytes found;
		struct key key;

		set_piece(&key, kind, &piece);
		add_number(&key, ~(whois_number)0, sizeof(whois_number));
		add_number(&key, UINT8_MAX, 1);
		if (!whois_temp_db_seek(temp_db, WHOIS_AT_OR_BEFORE, bytes_of(&key), FAMILY_END, &found, values))
			return false;

		struct whois_range other = piece_in(found);

		if (other.last >= piece.last)
			return true;
		piece = whois_range_widen(&piece, other.first);
	}
}

static bool meets_a_record(struct whois_temp_db *temp_db, const struct whois_range *piece)
{
	struct whois_bytes found, values;
	struct key key;

	set_piece(&key, CLAIM, piece);
	return (whois_temp_db_seek(temp_db, WHOIS_AT_OR_AFTER, bytes_of(&key), FAMILY_END, &found, &values) &&
		piece_in(found).first <= piece->last) ||
	       find_cover(temp_db, CLAIM, *piece, &values);
}

/* Whether another record has a better claim to the same piece: a smaller range, or one that yields less. A
 * longest-prefix match could not choose between two rows with the same prefix. */
static bool is_displaced(struct whois_temp_db *temp_db, const struct head *head, const struct whois_range *piece)
{
	struct whois_bytes found, values;
	struct key key;

	if (!head->yields && piece->first == head->range.first && piece->last == head->range.last)
		return false;
	set_piece(&key, CLAIM, piece);
	if (!whois_temp_db_seek(temp_db, WHOIS_AT_OR_AFTER, bytes_of(&key), key.size, &found, &values))
		return false;
	add_priority(&key, head);
	return memcmp(found.start, key.bytes, key.size) < 0;
}

static void fill_row(struct whois_registry *registry, const struct head *head, struct whois_bytes own,
		     const struct whois_range *piece)
{
	const struct whois_tree *tree = registry->tree;
	struct whois_record *row = &registry->row;
	struct whois_bytes values;

	whois_record_clear(row);
	whois_record_merge(row, tree, own.start, own.size);
	for (int object = 0; (size_t)object < tree->object_count && head->object == NO_OBJECT; object++) {
		size_t slot = tree->node_count + object;

		if (!registry->objects[object])
			continue;
		if (tree->slots[slot].type == WHOIS_PREFIX
			    ? find_cover(&registry->temp_db, object, *piece, &values)
			    : row->ranks[slot] && find_by_handle(&registry->temp_db, object, row->texts[slot],
								 head->place, &values))
			whois_record_merge(row, tree, values.start, values.size);
	}
}

static bool send_record(struct whois_registry *registry, struct whois_bytes item, struct sink *sink,
			struct error *error)
{
	const struct whois_tree *tree = registry->tree;
	struct value values[WHOIS_NODE_LIMIT];
	struct whois_range rest, piece;
	struct head head;

	memcpy(&head, item.start, sizeof head);
	if (head.object != NO_OBJECT && meets_a_record(&registry->temp_db, &head.range))
		return true;
	rest = head.range;
	for (bool more = true; more;) {
		more = whois_range_split(&rest, &piece);
		if (whois_tree_is_ranged(tree) && is_displaced(&registry->temp_db, &head, &piece))
			continue;
		fill_row(registry, &head,
			 (struct whois_bytes){ .start = item.start + sizeof head, .size = item.size - sizeof head },
			 &piece);
		for (size_t i = 0; i < tree->node_count; i++)
			values[i] = !i && whois_tree_is_ranged(tree) ? whois_range_value(&piece)
								     : whois_record_value(&registry->row, tree, i);
		if (!whois_temp_db_check(&registry->temp_db, error) ||
		    !sink->row(sink, values, GRADE(QUALITY_EXACT), error))
			return false;
	}
	return true;
}

bool whois_registry_send(struct whois_registry *registry, struct sink *sink, struct error *error)
{
	struct whois_bytes item;

	if (!sink->begin(sink, &(struct tick){ 0 }, error))
		return false;
	while (whois_temp_db_pop(&registry->temp_db, &item))
		if (!send_record(registry, item, sink, error))
			return false;
	return whois_temp_db_check(&registry->temp_db, error) && sink->end(sink, error);
}
