#include "userspace/input/mmdb/mmdb_record.h"

#include "cql/types/arena.h"
#include "cql/types/schema.h"
#include "userspace/input/rows/field_value.h"

enum { ITEM_LIMIT = 10000 /* keys and values in one record */ };

/* Where the publishers put each column. The first that a record has counts. */
static const struct place {
	enum mmdb_column column;
	const char *path[2]; /* a key, and perhaps one within its value */
} places[] = {
	{ .column = MMDB_COUNTRY, .path = { "country", "iso_code" } },
	{ .column = MMDB_COUNTRY, .path = { "country_code" } }, /* beside which IPinfo's `country` is a name */
	{ .column = MMDB_COUNTRY, .path = { "country" } },
	{ .column = MMDB_ASN, .path = { "autonomous_system_number" } },
	{ .column = MMDB_ASN, .path = { "traits", "autonomous_system_number" } },
	{ .column = MMDB_ASN, .path = { "asn" } },
	{ .column = MMDB_ORG, .path = { "autonomous_system_organization" } },
	{ .column = MMDB_ORG, .path = { "traits", "autonomous_system_organization" } },
	{ .column = MMDB_ORG, .path = { "as_name" } },
	{ .column = MMDB_ORG, .path = { "org" } },
	{ .column = MMDB_ORG, .path = { "organization" } },
	{ .column = MMDB_ORG, .path = { "traits", "organization" } },
	{ .column = MMDB_ORG, .path = { "isp" } },
	{ .column = MMDB_ORG, .path = { "traits", "isp" } },
	{ .column = MMDB_ORG, .path = { "name" } },
};

/* The library decodes each item, but its search by path is not used: that reads the record again for each path, and in
 * version 1.7 recurses with no limit, so that a deeply nested record overflows the stack. */
struct scan {
	const MMDB_s *file;
	const char *damage;
	size_t items;
	MMDB_entry_data_s found[LENGTH(places)];
};

static bool has_parts(const MMDB_entry_data_s *data)
{
	return data->type == MMDB_DATA_TYPE_MAP || data->type == MMDB_DATA_TYPE_ARRAY;
}

/* Follows a pointer. */
static bool decode(struct scan *scan, uint32_t at, MMDB_entry_data_s *data)
{
	int status =
		MMDB_aget_value(&(MMDB_entry_s){ .mmdb = scan->file, .offset = at }, data, (const char *[]){ NULL });

	if (status != MMDB_SUCCESS)
		scan->damage = MMDB_strerror(status);
	else if (++scan->items > ITEM_LIMIT)
		scan->damage = "a record in it has more than 10000 keys and values";
	return !scan->damage;
}

/* Moves past the item at `at`, which has been decoded, and past its parts. */
static bool skip(struct scan *scan, uint32_t *at, MMDB_entry_data_s data)
{
	for (uint64_t pending = 0;; pending--) {
		if (has_parts(&data) && data.offset != *at) {
			/* They lie elsewhere. Two bits of a pointer's first byte give its size. */
			*at += 2 + (scan->file->data_section[*at] >> 3 & 3);
		} else {
			*at = data.offset_to_next;
			if (has_parts(&data))
				pending += (uint64_t)data.data_size * (data.type == MMDB_DATA_TYPE_MAP ? 2 : 1);
		}
		if (!pending)
			return true;
		if (!decode(scan, *at, &data))
			return false;
	}
}

static bool is_key(const MMDB_entry_data_s *key, const char *name)
{
	return name && key->data_size && *key->utf8_string == *name && key->data_size == strlen(name) &&
	       !memcmp(key->utf8_string, name, key->data_size);
}

/* `outer` is the map's own key, or NULL for the record. */
static void scan_map(struct scan *scan, const MMDB_entry_data_s *map, const MMDB_entry_data_s *outer)
{
	MMDB_entry_data_s key, value;
	uint32_t at = map->offset_to_next;

	for (uint32_t left = map->data_size; left && decode(scan, at, &key); left--) {
		bool enter = false;

		if (key.type != MMDB_DATA_TYPE_UTF8_STRING) {
			scan->damage = "a key in it is not text";
			return;
		}
		at = key.offset_to_next;
		if (!decode(scan, at, &value))
			return;
		for (size_t i = 0; i < LENGTH(places); i++) {
			const char *const *path = places[i].path;

			if (!is_key(outer ? outer : &key, path[0]))
				continue;
			if (outer ? is_key(&key, path[1]) : !path[1])
				scan->found[i] = value;
			enter |= !outer && path[1];
		}
		if (enter && value.type == MMDB_DATA_TYPE_MAP)
			scan_map(scan, &value, &key);
		if (scan->damage || !skip(scan, &at, value))
			return;
	}
}

/* A number, or text such as AS64496. */
static struct value asn_of(const MMDB_entry_data_s *data)
{
	struct value asn;

	switch (data->type) {
	case MMDB_DATA_TYPE_UINT16:
		return value_integer(TYPE_INT, data->uint16);
	case MMDB_DATA_TYPE_UINT32:
		return value_integer(TYPE_INT, data->uint32);
	case MMDB_DATA_TYPE_INT32:
		return value_integer(TYPE_INT, data->int32);
	case MMDB_DATA_TYPE_UINT64:
		return data->uint64 <= INT64_MAX ? value_integer(TYPE_INT, (int64_t)data->uint64) : (struct value){ 0 };
	case MMDB_DATA_TYPE_UTF8_STRING: {
		size_t skip = data->data_size > 2 && !strncasecmp(data->utf8_string, "AS", 2) ? 2 : 0;

		if (value_parse(TYPE_INT, data->utf8_string + skip, data->data_size - skip, &asn))
			return asn;
		return (struct value){ 0 };
	}
	default:
		return (struct value){ 0 };
	}
}

const char *mmdb_record_read(const MMDB_s *file, uint32_t offset, const bool *wanted, struct value *row)
{
	struct scan scan = { .file = file };
	MMDB_entry_data_s record;

	if (decode(&scan, offset, &record) && record.type == MMDB_DATA_TYPE_MAP)
		scan_map(&scan, &record, NULL);
	for (size_t i = 0; !scan.damage && i < LENGTH(places); i++) {
		const MMDB_entry_data_s *data = &scan.found[i];
		enum mmdb_column column = places[i].column;

		if (!wanted[column] || row[column].type != TYPE_NULL)
			continue;
		if (column == MMDB_ASN) {
			row[column] = asn_of(data);
		} else if (data->type == MMDB_DATA_TYPE_UTF8_STRING && data->data_size) {
			struct input_field text = field_of(FIELD_TEXT, data->utf8_string, data->data_size);

			if (text.length > SCHEMA_TEXT_LIMIT || !field_is_text(&text))
				return "a name in it is not UTF-8 text of at most 1 MiB";
			row[column] = value_text(text.bytes, text.length);
		}
	}
	return scan.damage;
}
