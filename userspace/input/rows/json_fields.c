#include "userspace/input/rows/json_fields.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/types/arena.h"

/* A member's name: the start of json_fields.name, and then its key. */
struct member_name {
	size_t parent_length;
	const char *key; /* eight bytes may be read there, however short it is */
	size_t key_length;
};

static bool may_name_element(const char *name)
{
	for (const char *at = name; *at; at++)
		if (at > name && isdigit((unsigned char)*at) && !isalnum((unsigned char)at[-1]))
			return true;
	return false;
}

bool json_fields_declare(struct json_fields *fields, struct records *records, struct error *error)
{
	for (size_t i = 0; records->declared && i < records->declared->count; i++) {
		const char *choices[FIELD_NAME_CHOICES];
		size_t count = field_names_choices(records->declared, i, choices), place = 0;

		for (size_t choice = 0; choice < FIELD_NAME_CHOICES; choice++) {
			if (choice < count) {
				/* A path may begin as in XPath, JSON Pointer, jq or JSONPath. */
				const char *name = choices[choice] + strspn(choices[choice], "$./");

				if (!field_names_add(&records->field_names, name, records->declared->name, &place,
						     error))
					return false;
				fields->names_elements |= may_name_element(name);
			}
			fields->choices[i][choice] = place;
		}
	}
	return true;
}

void json_fields_inherit(struct json_fields *fields, const struct json_fields *parent, const struct records *records)
{
	fields->names_elements = parent->names_elements;
	if (records->declared)
		memcpy(fields->choices, parent->choices, records->declared->count * sizeof *fields->choices);
}

void json_fields_free(struct json_fields *fields)
{
	free(fields->rewritten);
}

static bool make_room(struct json_fields *fields, size_t size, struct error *error)
{
	if (size <= fields->rewritten_size)
		return true;
	free(fields->rewritten);
	fields->rewritten = malloc(size);
	fields->rewritten_size = fields->rewritten ? size : 0;
	return fields->rewritten || error_no_memory(error);
}

/* An index, or a key that has escapes. A NUL ends it. */
static bool rewrite_key(struct json_fields *fields, const struct json_member *member, struct member_name *name,
			struct error *error)
{
	size_t size = VALUE_TEXT_SIZE + (member->in_array ? 0 : member->key.length);

	if (!make_room(fields, size, error))
		return false;
	memset(fields->rewritten, 0, size);
	if (member->in_array)
		value_format(&(struct value){ .type = TYPE_INT, .integer = member->key.start }, fields->rewritten);
	else
		json_unescape(name->key, name->key_length, fields->rewritten);
	name->key = fields->rewritten;
	name->key_length = strlen(name->key);
	return true;
}

/* Of a key that is not empty. */
static inline uint64_t first_word(const char *key, size_t length)
{
	return word_at(key) << 8 * (WORD_BYTES - MIN(length, WORD_BYTES));
}

/* `seed` is the parent's hash. */
static inline uint64_t hash_name(const struct member_name *name, uint64_t seed)
{
	const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
	size_t length = name->key_length;
	uint64_t head = length ? first_word(name->key, length) : 0;
	uint64_t tail = length > WORD_BYTES ? word_at(name->key + length - WORD_BYTES) : 0;
	uint64_t hash = (head + seed) * odd ^ tail;

	return (hash ^ hash >> 32) * odd;
}

static inline bool is_known_as(const struct known_name *known, const struct json_fields *fields,
			       const struct member_name *name)
{
	return known->length && known->length == name->parent_length + name->key_length &&
	       !memcmp(known->bytes + name->parent_length, name->key, name->key_length) &&
	       (!name->parent_length || !memcmp(known->bytes, fields->name, name->parent_length));
}

/* A chunk's reader fails at a new name, with no error. */
static bool look_up(struct json_fields *fields, struct records *records, const struct member_name *name,
		    struct known_name *known, size_t *place, struct error *error)
{
	size_t length = name->parent_length + name->key_length;

	*(char *)mempcpy(fields->name + name->parent_length, name->key, name->key_length) = '\0';
	*place = field_names_find(records_field_names(records), fields->name);
	if (*place == FIELD_NAME_NONE && !records->declared && length &&
	    (records->parent ||
	     !field_names_add(&records->field_names, fields->name, records->text->bytes.name, place, error)))
		return false;
	if (length <= sizeof known->bytes) {
		memcpy(known->bytes, fields->name, length);
		known->length = (uint16_t)length;
		known->place = (uint16_t)*place;
	}
	return true;
}

static bool have_one_key(const struct json_object *object, const struct json_member *a, const struct json_member *b)
{
	return !a->in_array && !b->in_array && a->key.length == b->key.length &&
	       !memcmp(object->start + a->key.start, object->start + b->key.start, a->key.length);
}

/* Of a key that is repeated, the last value counts. Of keys that only match the same name, the last but null. */
static inline void set_found(const struct json_member **found, const struct json_object *object,
			     const struct json_member *member)
{
	if (member->kind != JSON_NULL)
		*found = member;
	else if (*found && have_one_key(object, *found, member))
		*found = NULL;
}

/* A name that is too long is ignored, with all that lies within it. */
static bool find_members(struct json_fields *fields, struct records *records, const struct json_object *object,
			 struct error *error)
{
	struct {
		size_t length;
		uint64_t hash;
	} parents[RECORD_DEPTH_LIMIT + 1];

	parents[0].length = parents[0].hash = 0;
	memset(fields->found, 0, records_field_names(records)->count * sizeof(const struct json_member *));
	for (size_t i = 0; i < object->count; i++) {
		const struct json_member *member = &object->members[i];
		struct member_name name = { .parent_length = parents[member->depth].length,
					    .key = object->start + member->key.start,
					    .key_length = member->key.length };

		if ((member->in_array || member->key_escaped) && !rewrite_key(fields, member, &name, error))
			return false;

		size_t length = name.parent_length + name.key_length, place = FIELD_NAME_NONE;
		uint64_t hash = hash_name(&name, parents[member->depth].hash);
		struct known_name *known = &fields->known[(hash >> 32) % JSON_KNOWN_NAMES];

		if (length < FIELD_NAME_SIZE_LIMIT && (member->kind != JSON_OBJECT || records->declared)) {
			place = known->place;
			if (!is_known_as(known, fields, &name) &&
			    !look_up(fields, records, &name, known, &place, error))
				return false;
		}
		if (place != FIELD_NAME_NONE)
			set_found(&fields->found[place], object, member);
		if (member->kind < JSON_ARRAY)
			continue;
		if (length < FIELD_NAME_SIZE_LIMIT)
			*(char *)mempcpy(fields->name + name.parent_length, name.key, name.key_length) = '.';
		parents[member->depth + 1].length = length + 1;
		parents[member->depth + 1].hash = hash;
	}
	return true;
}

static inline const struct json_member *member_of(const struct json_fields *fields, const struct records *records,
						  size_t column)
{
	const struct json_member *member = NULL;

	if (!records->declared)
		return fields->found[column];
	for (size_t choice = 0; !member && choice < FIELD_NAME_CHOICES; choice++)
		member = fields->found[fields->choices[column][choice]];
	return member;
}

static inline bool needs_rewriting(const struct json_member *member)
{
	return member->kind >= JSON_ARRAY || (member->kind == JSON_STRING && member->value_escaped);
}

static void rewrite_fields(struct json_fields *fields, const struct records *records)
{
	char *to = fields->rewritten;

	for (size_t i = 0, width = records_width(records); i < width; i++) {
		const struct json_member *member = records->skipped[i] ? NULL : member_of(fields, records, i);
		struct input_field *field = &fields->fields[i];

		if (!member || !needs_rewriting(member))
			continue;
		field->length = (uint32_t)(member->kind == JSON_STRING ? json_unescape(field->bytes, field->length, to)
								       : json_compact(field->bytes, field->length, to));
		field->bytes = to;
		to += field->length;
	}
}

enum record_status json_fields_take(struct json_fields *fields, struct records *records,
				    const struct json_object *object, struct error *error)
{
	size_t to_rewrite = 0; /* bytes */

	if (!find_members(fields, records, object, error))
		return RECORD_FAILED;
	for (size_t i = 0, width = records_width(records); i < width; i++) {
		if (records->skipped[i])
			continue;

		const struct json_member *member = member_of(fields, records, i);
		struct input_field *field = &fields->fields[i];

		if (!member) {
			field_set(field, FIELD_ABSENT, NULL, 0);
			continue;
		}
		field_set(field, member->kind == JSON_STRING ? FIELD_STRING : FIELD_TEXT,
			  object->start + member->value.start, member->value.length);
		if (member->kind == JSON_NUMBER)
			field_find_number(field, true);
		else if (needs_rewriting(member))
			to_rewrite += field->length;
	}
	if (!to_rewrite)
		return RECORD_READ;
	if (to_rewrite > records->tree_limit)
		return RECORD_BAD;
	if (!make_room(fields, to_rewrite, error))
		return RECORD_FAILED;
	rewrite_fields(fields, records);
	return RECORD_READ;
}
