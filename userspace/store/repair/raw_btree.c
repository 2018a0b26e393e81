#include "userspace/store/repair/raw_btree.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>

enum { PAGE = DATABASE_PAGE_SIZE, FILE_HEADER = 100, DEPTH_LIMIT = 20 };
enum { INDEX_INTERIOR = 2, TABLE_INTERIOR = 5, INDEX_LEAF = 10, TABLE_LEAF = 13 };

/* How much of a payload stays in the page of its cell. */
enum {
	TABLE_MOST_LOCAL = PAGE - 35,
	INDEX_MOST_LOCAL = (PAGE - 12) * 64 / 255 - 23,
	LEAST_LOCAL = (PAGE - 12) * 32 / 255 - 23,
	OVERFLOW_BYTES = PAGE - 4,
};

/* With auto_vacuum, page 2 and every 820th after it give the use and the parent of each page up to the next. */
enum { FIRST_MAP = 2, MAP_ENTRY = 5, MAP_ENTRIES = PAGE / MAP_ENTRY, MAP_TREE_PAGE = 5 };

/* Reading past the end gives zeros, and sets `overrun`. */
struct input_bytes {
	const uint8_t *at, *end;
	bool overrun;
};

static const uint8_t *take_bytes(struct input_bytes *input, uint64_t size)
{
	input->overrun |= size > (uint64_t)(input->end - input->at);
	if (input->overrun)
		return NULL;
	input->at += size;
	return input->at - size;
}

static uint64_t take_number(struct input_bytes *input, size_t size)
{
	const uint8_t *bytes = take_bytes(input, size);
	uint64_t number = 0;

	for (size_t i = 0; bytes && i < size; i++)
		number = number << 8 | bytes[i];
	return number;
}

static uint64_t take_varint(struct input_bytes *input)
{
	uint64_t number = 0;

	for (int i = 0; i < 8; i++) {
		uint64_t byte = take_number(input, 1);

		number = number << 7 | (byte & 0x7f);
		if (byte < 0x80)
			return number;
	}
	return number << 8 | take_number(input, 1);
}

/* A type that the store never holds gives a value of type 0. */
static struct argument take_value(struct input_bytes *body, uint64_t serial_type)
{
	static const uint8_t integer_sizes[] = { 0, 1, 2, 3, 4, 6, 8 };

	if (!serial_type)
		return (struct argument){ .type = SQLITE_NULL };
	if (serial_type < sizeof integer_sizes) {
		uint64_t sign = UINT64_C(1) << (8 * integer_sizes[serial_type] - 1);

		return (struct argument)SQL_INTEGER((take_number(body, integer_sizes[serial_type]) ^ sign) - sign);
	}
	if (serial_type == 8 || serial_type == 9)
		return (struct argument)SQL_INTEGER(serial_type - 8);
	if (serial_type < 12)
		return (struct argument){ 0 };

	uint64_t size = (serial_type - 12) / 2;

	return (struct argument){ .type = serial_type % 2 ? SQLITE_TEXT : SQLITE_BLOB,
				  .bytes = take_bytes(body, size),
				  .size = size };
}

static bool suits(char column, const struct argument *value)
{
	if (value->type == SQLITE_NULL)
		return column == 'k' || isupper(column);
	column = (char)tolower(column);
	if (column == 't')
		return value->type == SQLITE_TEXT && value->bytes && !memchr(value->bytes, 0, value->size);
	return (column == 'i' && value->type == SQLITE_INTEGER) || (column == 'b' && value->type == SQLITE_BLOB);
}

/* Whether the payload is a record with just those columns. */
static bool read_record(const struct buffer *payload, const char *columns, int64_t rowid, struct raw_row *row)
{
	struct input_bytes header = { .at = payload->bytes, .end = payload->bytes + payload->size }, body = header;
	size_t count = 0;

	if (!take_bytes(&body, take_varint(&header)) || body.at < header.at)
		return false;
	header.end = body.at;
	for (; columns[count]; count++) {
		row->values[count] = take_value(&body, take_varint(&header));
		if (!suits(columns[count], &row->values[count]))
			return false;
		if (columns[count] == 'k')
			row->values[count] = (struct argument)SQL_INTEGER(rowid);
	}
	row->values[count] = (struct argument){ 0 };
	return !header.overrun && !body.overrun && header.at == header.end && body.at == body.end;
}

static bool add_payload(struct raw_reader *reader, const uint8_t *bytes, size_t size, struct error *error)
{
	struct budget budget = { .limit = SIZE_MAX, .used = reader->payload.capacity };
	uint8_t *room = buffer_extend(&reader->payload, size, &budget, error);

	if (room)
		memcpy(room, bytes, size);
	return room;
}

static bool is_page(const struct raw_reader *reader, uint64_t number)
{
	return number && number <= reader->file->page_count;
}

/* Gathers a payload from the rest of its cell and its chain of overflow pages. One that breaks off comes out short. */
static bool read_payload(struct raw_reader *reader, struct input_bytes *cell, uint64_t size, bool index,
			 struct error *error)
{
	uint64_t most = index ? INDEX_MOST_LOCAL : TABLE_MOST_LOCAL;
	uint64_t fitting = size <= most ? size : LEAST_LOCAL + (size - LEAST_LOCAL) % OVERFLOW_BYTES;
	size_t local = fitting <= most ? fitting : LEAST_LOCAL;
	const uint8_t *bytes = take_bytes(cell, local);
	uint8_t page[PAGE];

	reader->payload.size = 0;
	if (!bytes || size / PAGE > reader->file->page_count)
		return true;
	if (!add_payload(reader, bytes, local, error))
		return false;
	for (uint64_t next = take_number(cell, 4); reader->payload.size < size && is_page(reader, next);
	     next = raw_u32(page))
		if (!raw_file_read(reader->file, (uint32_t)next, page, error) ||
		    !add_payload(reader, page + 4, MIN(size - reader->payload.size, OVERFLOW_BYTES), error))
			return false;
	return true;
}

struct tree_page {
	uint32_t number, cell_count, last_child;
	bool leaf, sound;
	const uint8_t *cell_offsets;
	uint8_t bytes[PAGE];
};

static bool read_page(const struct raw_reader *reader, const struct raw_tree *tree, uint32_t number,
		      struct tree_page *page, struct error *error)
{
	const uint8_t *header = page->bytes + (number == 1 ? FILE_HEADER : 0);

	if (!raw_file_read(reader->file, number, page->bytes, error))
		return false;
	page->number = number;
	page->leaf = *header == (tree->index ? INDEX_LEAF : TABLE_LEAF);
	page->cell_count = (uint32_t)header[3] << 8 | header[4];
	page->last_child = raw_u32(header + 8);
	page->cell_offsets = header + (page->leaf ? 8 : 12);

	size_t content = (size_t)header[5] << 8 | header[6]; /* where the cells begin */

	page->sound = (page->leaf || *header == (tree->index ? INDEX_INTERIOR : TABLE_INTERIOR)) && content <= PAGE &&
		      (size_t)(page->cell_offsets - page->bytes) + (size_t)2 * page->cell_count <= content &&
		      (page->cell_count || content == PAGE);
	return true;
}

static struct input_bytes cell_at(const struct tree_page *page, size_t cell)
{
	size_t offset = (size_t)page->cell_offsets[2 * cell] << 8 | page->cell_offsets[2 * cell + 1];
	const uint8_t *start = page->bytes + MIN(offset, PAGE);

	return (struct input_bytes){ .at = start,
				     .end = page->bytes + PAGE,
				     .overrun = start < page->cell_offsets + (size_t)2 * page->cell_count };
}

/* The row is `rejected` if it cannot be read. */
static bool read_row(struct raw_reader *reader, const struct raw_tree *tree, struct input_bytes *cell, int64_t *rowid,
		     struct raw_row *row, struct error *error)
{
	uint64_t size = take_varint(cell);

	*rowid = tree->index ? 0 : (int64_t)take_varint(cell);
	if (!read_payload(reader, cell, size, tree->index, error))
		return false;
	row->rejected =
		!size || reader->payload.size != size || !read_record(&reader->payload, tree->columns, *rowid, row);
	return true;
}

struct tree_scan {
	struct raw_reader *reader;
	const struct raw_tree *tree;
	struct raw_visitor *visitor;
	struct raw_loss *loss;
};

/* The rowids that a page and those below it can hold. */
struct key_range {
	int64_t low, high;
};

static void note_loss(struct raw_loss *loss, struct key_range keys)
{
	*loss = (struct raw_loss){ .any = true,
				   .low = loss->any ? MIN(loss->low, keys.low) : keys.low,
				   .high = loss->any ? MAX(loss->high, keys.high) : keys.high };
}

static bool scan_row(const struct tree_scan *scan, struct input_bytes *cell, struct raw_place place,
		     struct key_range keys, struct error *error)
{
	struct raw_row row = { .place = place };
	int64_t rowid;

	if (!read_row(scan->reader, scan->tree, cell, &rowid, &row, error))
		return false;
	row.rejected |= rowid < keys.low || rowid > keys.high;
	if (!row.rejected && !scan->visitor->visit(scan->visitor, &row, error))
		return false;
	if (row.rejected)
		note_loss(scan->loss, keys);
	return true;
}

static bool scan_page(const struct tree_scan *scan, uint64_t number, struct key_range keys, int depth,
		      struct error *error);

/* The parent of the page that an entry of the pointer map describes, or 0 unless that is a page of a tree. */
static uint32_t parent_in(const struct raw_reader *reader, const uint8_t *map, size_t entry)
{
	uint32_t parent = raw_u32(map + entry * MAP_ENTRY + 1);

	return map[entry * MAP_ENTRY] == MAP_TREE_PAGE && is_page(reader, parent) ? parent : 0;
}

/* Most damaged pages have no children, and this spares them a pass over the pointer map. */
static bool find_parents(struct raw_reader *reader, struct error *error)
{
	uint8_t map[PAGE];

	if (reader->parents)
		return true;
	reader->parents = calloc(reader->file->page_count / NBBY + 1, 1);
	if (!reader->parents)
		return error_no_memory(error);
	for (uint32_t number = FIRST_MAP; is_page(reader, number); number += MAP_ENTRIES + 1) {
		if (!raw_file_read(reader->file, number, map, error))
			return false;
		for (size_t entry = 0; entry < MAP_ENTRIES; entry++)
			setbit(reader->parents, parent_in(reader, map, entry));
	}
	return true;
}

/* The pointer map still leads to the children of a damaged page. */
static bool scan_orphans(const struct tree_scan *scan, uint32_t parent, struct key_range keys, int depth,
			 struct error *error)
{
	struct raw_reader *reader = scan->reader;
	uint8_t map[PAGE];

	note_loss(scan->loss, keys);
	if (!find_parents(reader, error))
		return false;
	for (uint32_t number = FIRST_MAP; isset(reader->parents, parent) && is_page(reader, number);
	     number += MAP_ENTRIES + 1) {
		if (!raw_file_read(reader->file, number, map, error))
			return false;
		for (size_t entry = 0; entry < MAP_ENTRIES; entry++)
			if (parent_in(reader, map, entry) == parent &&
			    !scan_page(scan, number + 1 + entry, keys, depth + 1, error))
				return false;
	}
	return true;
}

/* Whether an interior page leads to pages that exist, in the order of its keys. If not, none of its cells is used. */
static bool has_sound_cells(const struct tree_scan *scan, const struct tree_page *page, struct key_range keys)
{
	for (size_t i = 0; i < page->cell_count; i++) {
		struct input_bytes cell = cell_at(page, i);
		uint64_t child = take_number(&cell, 4);
		int64_t key = scan->tree->index ? keys.low : (int64_t)take_varint(&cell);

		if (cell.overrun || !is_page(scan->reader, child) || key < keys.low || key > keys.high)
			return false;
		keys.low = key;
	}
	return is_page(scan->reader, page->last_child);
}

/* A cell of a table gives the highest rowid of its child. A cell of an index is an entry itself. */
static bool scan_interior(const struct tree_scan *scan, const struct tree_page *page, struct key_range keys, int depth,
			  struct error *error)
{
	for (size_t i = 0; i < page->cell_count; i++) {
		struct input_bytes cell = cell_at(page, i);
		uint64_t child = take_number(&cell, 4);
		struct key_range below = keys;

		if (!scan->tree->index)
			keys.low = below.high = (int64_t)take_varint(&cell);
		if (!scan_page(scan, child, below, depth + 1, error) ||
		    (scan->tree->index && !scan_row(scan, &cell, (struct raw_place){ 0 }, keys, error)))
			return false;
	}
	return scan_page(scan, page->last_child, keys, depth + 1, error);
}

static bool scan_page(const struct tree_scan *scan, uint64_t number, struct key_range keys, int depth,
		      struct error *error)
{
	struct raw_reader *reader = scan->reader;
	struct tree_page page;

	if (!is_page(reader, number) || isset(reader->visited, number) || depth > DEPTH_LIMIT) {
		note_loss(scan->loss, keys);
		return true;
	}
	setbit(reader->visited, number);
	if (!read_page(reader, scan->tree, (uint32_t)number, &page, error))
		return false;
	if (!page.sound || (!page.leaf && !has_sound_cells(scan, &page, keys)))
		return scan_orphans(scan, page.number, keys, depth, error);
	if (!page.leaf)
		return scan_interior(scan, &page, keys, depth, error);
	if (depth && !page.cell_count) /* only a root can be empty */
		note_loss(scan->loss, keys);
	for (uint32_t i = 0; i < page.cell_count; i++) {
		struct input_bytes cell = cell_at(&page, i);

		if (!scan_row(scan, &cell, (struct raw_place){ .page = page.number, .cell = i }, keys, error))
			return false;
	}
	return true;
}

bool raw_tree_scan(struct raw_reader *reader, const struct raw_tree *tree, struct raw_visitor *visitor,
		   struct raw_loss *loss, struct error *error)
{
	struct tree_scan scan = { .reader = reader, .tree = tree, .visitor = visitor, .loss = loss };

	*loss = (struct raw_loss){ 0 };
	free(reader->visited);
	reader->visited = calloc(reader->file->page_count / NBBY + 1, 1);
	if (!reader->visited)
		return error_no_memory(error);
	return scan_page(&scan, tree->root, (struct key_range){ .low = INT64_MIN, .high = INT64_MAX }, 0, error);
}

bool raw_tree_fetch(struct raw_reader *reader, const struct raw_tree *tree, struct raw_place place, struct raw_row *row,
		    struct error *error)
{
	struct tree_page page;
	int64_t rowid;

	*row = (struct raw_row){ .place = place, .rejected = true };
	if (!read_page(reader, tree, place.page, &page, error))
		return false;
	if (!page.sound || place.cell >= page.cell_count)
		return true;

	struct input_bytes cell = cell_at(&page, place.cell);

	return read_row(reader, tree, &cell, &rowid, row, error);
}

void raw_reader_free(struct raw_reader *reader)
{
	free(reader->payload.bytes);
	free(reader->visited);
	free(reader->parents);
}
