/* Takes a row's fields from its XML element: by XPath, or as its attributes and children. */
#pragma once

#include <libxml/xpath.h>

#include "userspace/input/rows/records.h"

/* What libxml2 passes to an error handler. */
#if LIBXML_VERSION >= 21200
typedef const xmlError xml_error;
#else
typedef xmlError xml_error;
#endif

/* Zeroed, it can be freed. */
struct xml_row {
	struct input_field fields[SCHEMA_COLUMN_LIMIT];
	xmlChar *texts[SCHEMA_COLUMN_LIMIT]; /* that they point into */
	xmlXPathCompExpr *paths[SCHEMA_COLUMN_LIMIT];
	xmlXPathContext *context;
};

/* Compiles the declared paths. */
bool xml_row_start(struct xml_row *row, const struct schema *declared, struct error *error);
/* With no declaration, new names are added to the records' field names. */
bool xml_row_take(struct xml_row *row, struct records *records, xmlNode *element, struct error *error);
void xml_row_free(struct xml_row *row);
