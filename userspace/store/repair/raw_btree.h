/* The rows of a table, or the entries of an index, as far as they can be read from a damaged file. No byte of the file
 * is trusted. Only pages that belong to the tree are read, as unused pages still hold rows that were deleted. */
#pragma once

#include "userspace/store/repair/raw_pages.h"

enum { RAW_COLUMN_LIMIT = 13 };

/* Where a table's row lies. */
struct raw_place {
	uint32_t page, cell;
};

struct raw_row {
	struct raw_place place;
	struct argument values[RAW_COLUMN_LIMIT + 1]; /* a list that can be bound; it points into the reader */
	bool rejected;                                /* a visitor sets this if it finds the row damaged */
};

struct raw_tree {
	uint32_t root;
	bool index;
	/* A letter for each column: k the rowid, i an integer, t a text, b a blob; in capitals if it may be NULL. */
	const char *columns;
};

/* What a scan could not read. The rows of a table that it lost have rowids from `low` to `high`. */
struct raw_loss {
	bool any;
	int64_t low, high;
};

struct raw_visitor {
	bool (*visit)(struct raw_visitor *visitor, struct raw_row *row, struct error *error);
};

/* Set the file, and leave the rest zero. */
struct raw_reader {
	const struct raw_file *file;
	struct buffer payload;
	uint8_t *visited, *parents; /* a bit for each page: it has been read; the pointer map gives it children */
};

bool raw_tree_scan(struct raw_reader *reader, const struct raw_tree *tree, struct raw_visitor *visitor,
		   struct raw_loss *loss, struct error *error);
/* Reads again a row that a scan has given. */
bool raw_tree_fetch(struct raw_reader *reader, const struct raw_tree *tree, struct raw_place place, struct raw_row *row,
		    struct error *error);
void raw_reader_free(struct raw_reader *reader);
