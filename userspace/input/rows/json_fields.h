/* Makes a record's fields from the members of a JSON object. A nested value's name is its keys, with points between. */
#pragma once

#include "userspace/input/rows/json_object.h"
#include "userspace/input/rows/records.h"

enum { JSON_KNOWN_NAMES = 2048 };

/* It is large, and mostly stays untouched. Zeroed, it can be freed. */
struct json_fields {
	struct input_field fields[SCHEMA_COLUMN_LIMIT];
	/* Each declared column's places among the field names; the last one repeats. */
	uint16_t choices[SCHEMA_COLUMN_LIMIT][FIELD_NAME_CHOICES];
	bool names_elements; /* some declared name may be of an array's element */

	const struct json_member *found[FIELD_NAME_LIMIT]; /* by place; or NULL */
	char name[FIELD_NAME_SIZE_LIMIT + 1];              /* of the member at hand, or of its parent and a point */
	/* The places of names as the file spells them, by a hash. Finding one whatever its case takes far longer. */
	struct known_name {
		char bytes[60];
		uint16_t length, place;
	} known[JSON_KNOWN_NAMES];
	char *rewritten; /* room for text that is not as the file has it */
	size_t rewritten_size;
};

/* Gives the records the names under which their declared columns are looked for. */
bool json_fields_declare(struct json_fields *fields, struct records *records, struct error *error);
/* In its place, for records that were forked. */
void json_fields_inherit(struct json_fields *fields, const struct json_fields *parent, const struct records *records);
void json_fields_free(struct json_fields *fields);

/* Sets the fields that the records do not skip, and adds new names to them. RECORD_BAD, with no error, if that would
 * pass their `tree_limit`. */
enum record_status json_fields_take(struct json_fields *fields, struct records *records,
				    const struct json_object *object, struct error *error);
