#include "userspace/input/mmdb/mmdb.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "userspace/input/mmdb/mmdb_record.h"
#include "userspace/input/mmdb/mmdb_walk.h"

enum {
	METADATA_REACH = 128 << 10, /* the format puts the metadata within this many bytes of the end */
	RECENT_BITS = 14,
};

static const struct schema_column columns[MMDB_COLUMNS] = {
	[MMDB_PREFIX] = { .name = "prefix", .type = TYPE_PREFIX },
	[MMDB_COUNTRY] = { .name = "country", .type = TYPE_TEXT },
	[MMDB_ASN] = { .name = "asn", .type = TYPE_INT },
	[MMDB_ORG] = { .name = "org", .type = TYPE_TEXT },
};

struct record {
	bool known;
	uint32_t offset;
	struct value values[MMDB_COLUMNS];
};

struct mmdb {
	MMDB_s file;
	const char *name; /* the file's */
	struct notices *notices;
	struct schema schema;
	struct mmdb_walk walk;
	uint64_t all_steps;
	bool has_rows, has_values;
	struct error failure;                   /* kept until the rows before it have gone out */
	struct record recent[1 << RECENT_BITS]; /* many networks share a record, and finding a key is slow */
};

bool mmdb_is(const struct byte_reader *bytes)
{
	static const char marker[] = "\xab\xcd\xefMaxMind.com";
	const char *suffix = strrchr(bytes->name, '.');

	if (suffix && !strcasecmp(suffix, ".mmdb"))
		return true;
	if (bytes->pipe)
		return false;

	size_t size = MIN(bytes->stored_total, (uint64_t)METADATA_REACH);
	char *tail = malloc(size + 1);
	ssize_t got = tail ? pread(bytes->fd, tail, size, (off_t)(bytes->stored_total - size)) : 0;
	bool found = got > 0 && memmem(tail, got, marker, sizeof marker - 1);

	free(tail);
	return found;
}

static bool damaged(const struct mmdb *mmdb, const char *cause, struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "%s is damaged: %s", mmdb->name, cause);
}

static bool map_file(struct mmdb *mmdb, int fd, struct error *error)
{
	char path[32];

	/* The library takes only a path, and the file may be stdin, or have been replaced since it was opened. */
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

	int status = MMDB_open(path, MMDB_MODE_MMAP, &mmdb->file);

	return status == MMDB_SUCCESS ||
	       error_set(error, ERROR_RUNTIME,
			 "%s is not a MaxMind database, or is cut short, damaged or yet to be unpacked: %s", mmdb->name,
			 MMDB_strerror(status));
}

/* The schema needs the aliases before the first row, and they may be anywhere in the tree. */
static bool check_tree(struct mmdb *mmdb, struct error *error)
{
	struct mmdb_walk *walk = &mmdb->walk;
	struct value network;
	uint32_t offset;

	mmdb_walk_start(walk, &mmdb->file);
	while (mmdb_walk_next(walk, &network, &offset))
		continue;
	if (walk->damage)
		return damaged(mmdb, walk->damage, error);
	mmdb->all_steps = walk->steps;
	mmdb->schema.aliases = walk->aliases;
	mmdb->schema.alias_count = walk->alias_count;
	mmdb_walk_start(walk, &mmdb->file);
	return true;
}

static bool check_use(const struct byte_reader *bytes, const struct rows_options *options, struct error *error)
{
	if (!options->table)
		return error_set(error, ERROR_USAGE, "%s is a MaxMind database, which is no stream; use --table",
				 bytes->name);
	if (options->declared)
		return error_set(error, ERROR_USAGE,
				 "%s is a MaxMind database, whose columns are prefix, country, asn and org; leave out "
				 "CREATE STREAM %s",
				 bytes->name, options->name);
	return !bytes->pipe ||
	       error_set(error, ERROR_RUNTIME, "%s: a MaxMind database must be a file, not a pipe", bytes->name);
}

struct mmdb *mmdb_open(const struct byte_reader *bytes, const struct rows_options *options, struct error *error)
{
	if (!check_use(bytes, options, error))
		return NULL;

	struct mmdb *mmdb = calloc(1, sizeof *mmdb);

	if (!mmdb) {
		error_no_memory(error);
		return NULL;
	}
	mmdb->name = bytes->name;
	mmdb->notices = options->notices;
	if (!map_file(mmdb, bytes->fd, error)) {
		free(mmdb);
		return NULL;
	}
	mmdb->schema = (struct schema){
		.name = strdup(options->name), .columns = columns, .count = MMDB_COLUMNS, .table = true
	};
	if (mmdb->schema.name ? check_tree(mmdb, error) : error_no_memory(error))
		return mmdb;
	mmdb_close(mmdb);
	return NULL;
}

void mmdb_close(struct mmdb *mmdb)
{
	if (!mmdb)
		return;
	MMDB_close(&mmdb->file);
	free((char *)mmdb->schema.name);
	free(mmdb);
}

const struct schema *mmdb_schema(const struct mmdb *mmdb)
{
	return &mmdb->schema;
}

static const struct record *read_record(struct mmdb *mmdb, uint32_t offset, const bool *wanted, struct error *error)
{
	struct record *record = &mmdb->recent[offset * UINT32_C(2654435761) >> (32 - RECENT_BITS)];

	if (record->known && record->offset == offset)
		return record;
	*record = (struct record){ .offset = offset };

	const char *damage = mmdb_record_read(&mmdb->file, offset, wanted, record->values);

	if (damage) {
		damaged(mmdb, damage, error);
		return NULL;
	}
	for (size_t i = 0; i < MMDB_COLUMNS; i++)
		mmdb->has_values |= record->values[i].type != TYPE_NULL;
	record->known = true;
	return record;
}

/* As when countries are asked of a database of ASes. */
static void say_if_unsuited(struct mmdb *mmdb, const bool *wanted)
{
	if (mmdb->notices && mmdb->has_rows && !mmdb->has_values &&
	    (wanted[MMDB_COUNTRY] || wanted[MMDB_ASN] || wanted[MMDB_ORG]))
		notices_say(mmdb->notices, "%s: no network in this %.60s database has a value for%s%s%s", mmdb->name,
			    mmdb->file.metadata.database_type, wanted[MMDB_COUNTRY] ? " 'country'" : "",
			    wanted[MMDB_ASN] ? " 'asn'" : "", wanted[MMDB_ORG] ? " 'org'" : "");
	mmdb->notices = NULL;
}

enum rows_status mmdb_read(struct mmdb *mmdb, const bool *wanted, struct value *values, size_t room, size_t *count,
			   struct error *error)
{
	struct value network;
	uint32_t offset;

	for (*count = 0; *count < room && !mmdb->failure.kind && mmdb_walk_next(&mmdb->walk, &network, &offset);
	     ++*count) {
		const struct record *record = read_record(mmdb, offset, wanted, &mmdb->failure);

		if (!record)
			break;
		memcpy(values + *count * MMDB_COLUMNS, record->values, sizeof record->values);
		values[*count * MMDB_COLUMNS + MMDB_PREFIX] = network;
		mmdb->has_rows = true;
	}
	if (*count)
		return ROWS_MORE;
	if (mmdb->walk.damage)
		damaged(mmdb, mmdb->walk.damage, &mmdb->failure);
	if (mmdb->failure.kind) {
		*error = mmdb->failure;
		return ROWS_FAILED;
	}
	say_if_unsuited(mmdb, wanted);
	return ROWS_END;
}

double mmdb_progress(const struct mmdb *mmdb)
{
	return (double)mmdb->walk.steps / (double)mmdb->all_steps;
}
