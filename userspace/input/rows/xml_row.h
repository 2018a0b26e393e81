/* Takes a row's fields from its XML element: by PATH, or as its attributes and children. */
#pragma once

#include "userspace/input/rows/records.h"
#include "userspace/input/rows/xml_path.h"

enum { XML_NAME_CACHE_BITS = 8 };

struct xml_column {
	struct xml_path *path;
	/* Without one: its places in `wanted`, best first. */
	uint16_t choices[FIELD_NAME_CHOICES];
	uint8_t choice_count;
};

/* Zeroed, it can be freed. */
struct xml_row {
	struct input_field fields[SCHEMA_COLUMN_LIMIT];
	struct xml_column columns[SCHEMA_COLUMN_LIMIT]; /* that are declared */
	struct field_names wanted;                      /* the names under which they are looked for */
	uint32_t members[FIELD_NAME_LIMIT]; /* for each name, the row's first member that has it; 0 if none has */
	struct {
		const char *name;
		size_t place;
	} cache[1 << XML_NAME_CACHE_BITS]; /* of the names' places, by the address of the parser's copy */
	struct xml_tree tree;
};

/* Compiles the declared paths. */
bool xml_row_start(struct xml_row *row, const struct schema *declared, struct error *error);
/* Call it for each new parser, whose names may have the addresses of the last one's. */
void xml_row_forget_names(struct xml_row *row);
/* With no declaration, new names are added to the records' field names. */
bool xml_row_take(struct xml_row *row, struct records *records, struct xml_nodes *nodes, uint32_t element,
		  struct error *error);
void xml_row_free(struct xml_row *row);
