#include "userspace/export/clickhouse/clickhouse_table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/value.h"

#define RAW "_raw"

static const struct clickhouse_column leading[CLICKHOUSE_LEADING] = {
	[CLICKHOUSE_WINDOW_START] = { .name = "window_start", .type = "Nullable(DateTime('UTC'))" },
	[CLICKHOUSE_WINDOW_END] = { .name = "window_end", .type = "DateTime('UTC')" },
};

static const struct clickhouse_column trailing[CLICKHOUSE_TRAILING] = {
	[CLICKHOUSE_QUALITY] = { .name = "quality", .type = "String" },
	[CLICKHOUSE_ERROR] = { .name = "error", .type = "Nullable(Float64)" },
	[CLICKHOUSE_HOST] = { .name = "pktql_host", .type = "String" },
	[CLICKHOUSE_BATCH] = { .name = "pktql_batch", .type = "UInt64" },
	[CLICKHOUSE_DEFINITION] = { .name = "pktql_definition", .type = "Int64" },
	[CLICKHOUSE_START] = { .name = "pktql_start", .type = "Nullable(Int64)" },
	[CLICKHOUSE_END] = { .name = "pktql_end", .type = "Int64" },
	[CLICKHOUSE_PART] = { .name = "pktql_part", .type = "UInt64" },
	[CLICKHOUSE_ROW] = { .name = "pktql_row", .type = "UInt64" },
};

/* The sorting key. Rows with the same key are duplicates, which ReplacingMergeTree removes. Time comes first, so that a
 * query for recent windows reads only those. */
#define KEY "window_end, pktql_host, pktql_definition, pktql_end, pktql_part, pktql_row"

/* ClickHouse 18.16 has neither DateTime64 nor types for addresses. */
static const char *type_for(enum type type)
{
	if (type == TYPE_INT || type == TYPE_TIME)
		return "Nullable(Int64)";
	if (type == TYPE_FLOAT)
		return "Nullable(Float64)";
	return type == TYPE_BOOL ? "Nullable(UInt8)" : "Nullable(String)";
}

/* The virtual columns of MergeTree, Distributed and Merge. A real column with one of these names could be shadowed, so
 * it is renamed. */
static const char *const virtual_columns[] = {
	"_block_number",
	"_block_offset",
	"_database",
	"_disk_name",
	"_distance",
	"_part",
	"_part_data_version",
	"_part_granule_offset",
	"_part_index",
	"_part_offset",
	"_part_starting_offset",
	"_part_uuid",
	"_partition_id",
	"_partition_value",
	"_row_exists",
	"_sample_factor",
	"_shard_num",
	"_table",
};

static bool is_taken(const struct clickhouse_table *table, const struct clickhouse_column *column)
{
	for (size_t i = 0; i < sizeof virtual_columns / sizeof *virtual_columns; i++)
		if (!strcmp(virtual_columns[i], column->name))
			return true;
	for (const struct clickhouse_column *other = table->columns; other < table->columns + table->count; other++)
		if (other != column && other->type && !strcmp(other->name, column->name))
			return true;
	return !*column->name;
}

static void name_column(struct clickhouse_table *table, struct clickhouse_column *column, const char *name)
{
	int length = (int)strnlen(name, CLICKHOUSE_NAME_LIMIT);

	while (length && (name[length] & 0xc0) == 0x80) /* within a UTF-8 sequence */
		length--;
	snprintf(column->name, sizeof column->name, "%.*s", length, name);
	for (unsigned number = 2; is_taken(table, column); number++)
		snprintf(column->name, sizeof column->name, "%.*s_%u", length, name, number);
}

struct clickhouse_table *clickhouse_table_new(const char *name, const struct heading *heading, struct error *error)
{
	size_t count = CLICKHOUSE_LEADING + heading->count + CLICKHOUSE_TRAILING;
	struct clickhouse_table *table = calloc(1, sizeof *table + count * sizeof *table->columns);

	if (!table) {
		error_no_memory(error);
		return NULL;
	}
	table->name = name;
	table->count = count;
	memcpy(table->columns, leading, sizeof leading);
	memcpy(table->columns + count - CLICKHOUSE_TRAILING, trailing, sizeof trailing);
	for (size_t i = 0; i < heading->count; i++) {
		name_column(table, &table->columns[CLICKHOUSE_LEADING + i], heading->columns[i].name);
		table->columns[CLICKHOUSE_LEADING + i].type = type_for(heading->columns[i].type);
	}
	return table;
}

/* A name between backquotes, or a string between single quotes. */
static void quote(FILE *file, char mark, const char *text, const char *suffix)
{
	fputc(mark, file);
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (*at < ' ' || *at > '~' || *at == '\\' || *at == (unsigned char)mark)
			fprintf(file, "\\x%02X", *at);
		else
			fputc(*at, file);
	}
	fprintf(file, "%s%c", suffix, mark);
}

static void write_columns(const struct clickhouse_table *table, bool typed, FILE *file)
{
	for (size_t i = 0; i < table->count; i++) {
		fputs(i ? ", " : " (", file);
		quote(file, '`', table->columns[i].name, "");
		if (typed)
			fprintf(file, " %s", table->columns[i].type);
	}
	fputc(')', file);
}

static void write_where(const struct clickhouse_table *table, const char *column, FILE *file)
{
	fprintf(file, " WHERE database = currentDatabase() AND %s IN (", column);
	quote(file, '\'', table->name, "");
	fputs(", ", file);
	quote(file, '\'', table->name, RAW);
	fputc(')', file);
}

/* Writes an expression that is '1' for a table or view that could show duplicates: a view that does not read the raw
 * table with FINAL, a Distributed view over the raw tables, or a sharding key that can send two copies of a row to
 * different shards. Matching text is safe, because the server prints definitions in a normal form, and a query's name
 * has no regex characters. */
static void write_duplicates_test(const struct clickhouse_table *table, FILE *file)
{
	fputs("toString(multiIf(engine = 'View', NOT match(create_table_query, concat('[ .`]', ", file);
	quote(file, '\'', table->name, RAW);
	fputs(", '`?( AS [^ ]+)? +FINAL')), engine != 'Distributed', 0, name = ", file);
	quote(file, '\'', table->name, "");
	fputs(", match(engine_full, concat('^Distributed[(][^,]*,[^,]*, [`\\']?', ", file);
	quote(file, '\'', table->name, RAW);
	fputs(", '[`\\']?[,)]')), match(engine_full, "
	      "'(?i)[^a-z0-9_](rand|generate|now|today|yesterday|rowNumber|block|uptime|hostName)[a-z0-9_]*[(]')))",
	      file);
}

void clickhouse_table_write(const struct clickhouse_table *table, enum clickhouse_statement statement, FILE *file)
{
	switch (statement) {
	case CLICKHOUSE_CREATE_TABLE:
		fputs("CREATE TABLE IF NOT EXISTS ", file);
		quote(file, '`', table->name, RAW);
		write_columns(table, true, file);
		fputs(" ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(window_end) ORDER BY (" KEY ")", file);
		break;
	case CLICKHOUSE_CREATE_VIEW:
		fputs("CREATE VIEW IF NOT EXISTS ", file);
		quote(file, '`', table->name, "");
		fputs(" AS SELECT * FROM ", file);
		quote(file, '`', table->name, RAW);
		fputs(" FINAL", file);
		break;
	case CLICKHOUSE_DESCRIBE: /* its columns are those of enum field */
		fputs("SELECT name, '' AS no_column, engine, sorting_key, ", file);
		write_duplicates_test(table, file);
		fputs(" AS doubles, engine_full FROM system.tables", file);
		write_where(table, "name", file);
		fputs(" UNION ALL SELECT table, name, type, '' AS no_key, '0' AS never, '' AS no_engine FROM "
		      "system.columns",
		      file);
		write_where(table, "table", file);
		fputs(" FORMAT RowBinary", file);
		break;
	case CLICKHOUSE_INSERT:
		fputs("INSERT INTO ", file);
		quote(file, '`', table->name, RAW);
		write_columns(table, false, file);
		fputs(" FORMAT Native", file);
		break;
	}
}

/* The columns of CLICKHOUSE_DESCRIBE's answer. A row with an empty FIELD_COLUMN describes the table itself, and has its
 * engine in FIELD_TYPE. */
enum field { FIELD_TABLE, FIELD_COLUMN, FIELD_TYPE, FIELD_KEY, FIELD_DOUBLES, FIELD_ENGINE, FIELDS };

struct text {
	const char *bytes;
	size_t size;
};

static bool text_is(struct text text, const char *start, const char *suffix)
{
	size_t length = strlen(start);

	return text.size == length + strlen(suffix) && !memcmp(text.bytes, start, length) &&
	       !memcmp(text.bytes + length, suffix, text.size - length);
}

/* In RowBinary each string follows its length, which is a LEB128 varint. */
static bool take_row(struct text *rest, struct text fields[FIELDS])
{
	for (size_t i = 0; i < FIELDS; i++) {
		size_t size = 0;

		for (unsigned shift = 0, byte = 0x80; byte & 0x80; shift += 7, rest->size--) {
			if (!rest->size || shift > 21)
				return false;
			byte = (unsigned char)*rest->bytes++;
			size |= (size_t)(byte & 0x7f) << shift;
		}
		if (size > rest->size)
			return false;
		fields[i] = (struct text){ .bytes = rest->bytes, .size = size };
		*rest = (struct text){ .bytes = rest->bytes + size, .size = rest->size - size };
	}
	return true;
}

static bool find_row(struct text rest, const char *name, const char *suffix, const char *column,
		     struct text fields[FIELDS])
{
	while (take_row(&rest, fields))
		if (text_is(fields[FIELD_TABLE], name, suffix) && text_is(fields[FIELD_COLUMN], column, ""))
			return true;
	return false;
}

/* For a replaced definition, the error does not suggest changing the column's type: the table may well suit the latest
 * definition. */
static bool refuse_earlier(const struct clickhouse_table *table, const char *name, const char *needed, struct text type,
			   struct error *error)
{
	char made[VALUE_TEXT_SIZE];

	time_text(table->earlier, made);
	return error_set(error, ERROR_RUNTIME,
			 "the schema has changed: the column %s of %s" RAW
			 " is %.*s, and an earlier definition, made at %s, "
			 "has %s; to pass over it, delete the position and give --from the end of its last window",
			 name, table->name, (int)MIN(type.size, 200), type.bytes, made, needed);
}

static bool refuse_column(const struct clickhouse_table *table, const struct clickhouse_column *column,
			  const struct text *type, bool sharded, struct error *error)
{
	char name[4 * sizeof column->name] = "";
	FILE *file = fmemopen(name, sizeof name, "w");

	if (!file)
		return error_no_memory(error);
	quote(file, '`', column->name, "");
	fclose(file);
	if (type && table->earlier)
		return refuse_earlier(table, name, column->type, *type, error);
	if (sharded)
		return error_set(
			error, ERROR_RUNTIME,
			"the schema has changed: run ALTER TABLE `%s" RAW "` %s COLUMN %s %s on each shard's table "
			"and then on the Distributed one; then make %s again as it was made, first each shard's view "
			"and then the one over them",
			table->name, type ? "MODIFY" : "ADD", name, column->type, table->name);
	if (type)
		return error_set(error, ERROR_RUNTIME,
				 "the schema has changed: the column %s of %s" RAW " is %.*s, and the query needs %s; "
				 "change it, or rename the table and drop the view %s to have both made anew",
				 name, table->name, (int)MIN(type->size, 200), type->bytes, column->type, table->name);
	return error_set(error, ERROR_RUNTIME,
			 "the schema has changed: %s" RAW " has no column %s; add it with ALTER TABLE `%s" RAW
			 "` ADD COLUMN %s %s, and then drop the view %s to have it made anew",
			 table->name, name, table->name, name, column->type, table->name);
}

static bool check_raw(const struct clickhouse_table *table, struct text answer, const struct text *own,
		      struct error *error)
{
	static const char replacing[] = "ReplacingMergeTree";
	struct text engine = own[FIELD_TYPE], fields[FIELDS];
	bool sharded = text_is(engine, "Distributed", "");

	if (sharded && !text_is(own[FIELD_DOUBLES], "0", ""))
		return error_set(error, ERROR_RUNTIME,
				 "the table %s" RAW
				 " could double rows: its sharding key must be a function of the row, "
				 "such as cityHash64(pktql_host)",
				 table->name);
	if (!sharded &&
	    !(memmem(engine.bytes, engine.size, replacing, strlen(replacing)) && text_is(own[FIELD_KEY], KEY, "")))
		return error_set(error, ERROR_RUNTIME,
				 "the table %s" RAW
				 " (%.*s) could double or lose rows: it must be a %s with ORDER BY (" KEY
				 "), or Distributed over such tables",
				 table->name, (int)MIN(engine.size, 200), engine.bytes, replacing);
	for (const struct clickhouse_column *column = table->columns; column < table->columns + table->count;
	     column++) {
		if (!find_row(answer, table->name, RAW, column->name, fields))
			return refuse_column(table, column, NULL, sharded, error);
		if (!text_is(fields[FIELD_TYPE], column->type, ""))
			return refuse_column(table, column, &fields[FIELD_TYPE], sharded, error);
	}
	return true;
}

static bool check_view(const struct clickhouse_table *table, struct text answer, const struct text *own,
		       struct error *error)
{
	struct text engine = own[FIELD_TYPE], fields[FIELDS];

	if (!text_is(engine, "View", "") && !text_is(engine, "Distributed", ""))
		return error_set(error, ERROR_RUNTIME,
				 "a table named %s (%.*s) stands where the view of %s" RAW " belongs; rename it, "
				 "or choose another --database",
				 table->name, (int)MIN(engine.size, 200), engine.bytes, table->name);
	if (!text_is(own[FIELD_DOUBLES], "0", ""))
		return error_set(
			error, ERROR_RUNTIME, "the view %s could double rows: it must read %s" RAW " with FINAL; %s",
			table->name, table->name,
			text_is(engine, "View", "") ? "drop the view to have it made anew"
						    : "make it Distributed over the shards' views, not their tables");
	for (const struct clickhouse_column *column = table->columns; column < table->columns + table->count; column++)
		if (!find_row(answer, table->name, "", column->name, fields) ||
		    !text_is(fields[FIELD_TYPE], column->type, ""))
			return error_set(error, ERROR_RUNTIME,
					 "the schema has changed: the view %s has no column '%s' of type %s; %s",
					 table->name, column->name, column->type,
					 text_is(engine, "View", "")
						 ? "drop the view to have it made anew"
						 : "make each shard's view again, and then this one like the table");
	return true;
}

/* The server prints `Distributed(cluster, database, table[, key])`, with each name bare or in quotes. */
static void read_shards(struct text engine, struct clickhouse_shards *shards)
{
	static const char opening[] = "Distributed(";
	char *const names[] = { shards->cluster, shards->database, shards->table };
	const char *at = engine.bytes, *end = at + engine.size;

	if (engine.size < strlen(opening) || memcmp(at, opening, strlen(opening)) != 0)
		return;
	at += strlen(opening);
	for (size_t i = 0, length = 0; i < sizeof names / sizeof *names && at < end; at++) {
		if (*at == ',' || *at == ')')
			i++, length = 0;
		else if (!strchr("'`", *at) && (length || *at != ' ') && length + 1 < sizeof shards->table)
			names[i][length++] = *at;
	}
}

bool clickhouse_table_check(const struct clickhouse_table *table, const char *answer, size_t size,
			    struct clickhouse_found *found, struct error *error)
{
	struct text all = { .bytes = answer, .size = size }, raw[FIELDS], view[FIELDS];

	*found = (struct clickhouse_found){ 0 };
	for (struct text rest = all; rest.size;)
		if (!take_row(&rest, raw))
			return error_set(error, ERROR_RUNTIME, "the server does not answer as ClickHouse does");
	found->table = find_row(all, table->name, RAW, "", raw);
	found->view = find_row(all, table->name, "", "", view);
	if (found->table)
		read_shards(raw[FIELD_ENGINE], &found->of_table);
	if (found->view)
		read_shards(view[FIELD_ENGINE], &found->of_view);
	return (!found->table || check_raw(table, all, raw, error)) &&
	       (!found->view || check_view(table, all, view, error));
}

/* The answer is the name of a shard whose table is unsuitable, or is empty. Shards that are down are skipped, so that
 * they do not delay hosts whose rows go to other shards. */
void clickhouse_shards_write(const struct clickhouse_shards *shards, bool views, FILE *file)
{
	fputs("SELECT hostName() FROM cluster(", file);
	quote(file, '\'', shards->cluster, "");
	fputs(", system, tables) WHERE database = ", file);
	quote(file, '\'', shards->database, "");
	fputs(" AND name = ", file);
	quote(file, '\'', shards->table, "");
	fputs(views ? " AND NOT (engine = 'View' AND match(create_table_query, ' FROM [^ ]+( AS [^ ]+)? +FINAL'))"
		    : " AND NOT (engine LIKE '%ReplacingMergeTree' AND sorting_key = '" KEY "')",
	      file);
	fputs(" LIMIT 1 SETTINGS skip_unavailable_shards = 1 FORMAT TabSeparated", file);
}

bool clickhouse_shards_check(const struct clickhouse_shards *shards, bool views, const char *answer, size_t size,
			     struct error *error)
{
	return !size || error_set(error, ERROR_RUNTIME, "on the shard %.*s, %s.%s could double rows: it must be %s",
				  (int)MIN(size - 1, 200), answer, shards->database, shards->table,
				  views ? "a view that reads its table with FINAL"
					: "a ReplacingMergeTree with ORDER BY (" KEY ")");
}
