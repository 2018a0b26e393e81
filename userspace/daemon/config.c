#include "userspace/daemon/config.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cql/syntax/parser.h"
#include "cql/syntax/source_names.h"
#include "cql/types/byte_size.h"
#include "cql/types/suggest.h"
#include "cql/types/time_parse.h"
#include "userspace/input/text_file.h"
#include "userspace/kernel/maps/sizing.h"

#define AGE_TAKES "a duration with its unit, such as 12h or 30d, or forever"
#define SIZE_PREFIX "max_history."
#define AGE_PREFIX "max_history_age."
#define TABLE_PREFIX "table."
#define QUERY_SUFFIX ".cql"

enum { HISTORY_LEAST = 1 << 20, QUERY_HISTORY_LEAST = 64 << 10, SERIES_MOST = 1000000 };

/* For free(). A pipe or a terminal is never waited for. */
static char *read_text(const char *path, struct error *error)
{
	int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (file < 0) {
		error_system(error, errno, "cannot open %s", path);
		return NULL;
	}

	char *text = text_file_read(file, path, QUERY_SIZE_LIMIT, error);

	close(file);
	return text;
}

static bool set_max_memory(struct config *config, const char *value)
{
	return size_parse(value, &config->max_memory) && config->max_memory >= MEMORY_LEAST;
}

static bool set_max_history(struct config *config, const char *value)
{
	return size_parse(value, &config->max_history) && config->max_history >= HISTORY_LEAST;
}

/* A bare number would be seconds, and delete the history of somebody who meant days. */
static bool parse_age(const char *value, int64_t *age)
{
	*age = RETENTION_FOREVER;
	return !strcasecmp(value, "forever") || (duration_parse_with_unit(value, strlen(value), age) && *age > 0);
}

static bool set_max_history_age(struct config *config, const char *value)
{
	return parse_age(value, &config->retention.age);
}

static bool set_hot_history(struct config *config, const char *value)
{
	return duration_parse(value, strlen(value), &config->retention.hot_age) && config->retention.hot_age >= SECOND;
}

/* The address is checked when it is opened. */
static bool set_metrics(struct config *config, const char *value)
{
	return snprintf(config->metrics, sizeof config->metrics, "%s", value) < (int)sizeof config->metrics &&
	       (!*value || strchr(value, ':'));
}

static bool set_max_series(struct config *config, const char *value)
{
	struct value number;

	if (!value_parse(TYPE_INT, value, strlen(value), &number) || number.integer < 1 || number.integer > SERIES_MOST)
		return false;
	config->max_series = number.integer;
	return true;
}

static bool set_series_expiry(struct config *config, const char *value)
{
	return duration_parse(value, strlen(value), &config->series_expiry) && config->series_expiry > 0;
}

static bool set_shed_above(struct config *config, const char *value)
{
	return shed_parse(value, &config->shed_above);
}

static const struct setting {
	const char *key, *takes;
	bool (*set)(struct config *config, const char *value);
	bool is_duration;
} settings[] = {
	{ .key = "max_memory", .takes = "a size of 1M or more, such as 512M", .set = set_max_memory },
	{ .key = "max_history", .takes = "a size of 1M or more, such as 1G", .set = set_max_history },
	{ .key = "max_history_age", .takes = AGE_TAKES, .set = set_max_history_age, .is_duration = true },
	{ .key = "hot_history",
	  .takes = "a duration of 1s or more, such as 1h",
	  .set = set_hot_history,
	  .is_duration = true },
	{ .key = "metrics", .takes = "ADDR:PORT, such as 127.0.0.1:9464", .set = set_metrics },
	{ .key = "max_series", .takes = "a number from 1 to 1000000", .set = set_max_series },
	{ .key = "series_expiry",
	  .takes = "a duration such as 30s or 10m",
	  .set = set_series_expiry,
	  .is_duration = true },
	{ .key = "shed_above", .takes = "packets a second, such as 500k, or auto or never", .set = set_shed_above },
	{ 0 },
};

struct reading {
	const char *path, *rest;
	int line;
	struct config *config;
	struct error *error;
	int failed_line; /* the one that `error` is about, or 0 */
};

/* inih would ignore it. */
static bool has_text_after_section(const char *line)
{
	const char *close = *line == '[' ? strchr(line, ']') : NULL;

	return close && close[1 + strspn(close + 1, " \t\n")];
}

/* Feeds inih a line without its indent, which it would take to continue the line before, and without its comment: it
 * knows no `#` after a value, and would split a long comment into several lines. */
static char *next_line(char *line, int room, void *context)
{
	struct reading *reading = context;
	const char *start = reading->rest + strspn(reading->rest, " \t"), *end = strchrnul(start, '\n');
	int length = (int)strcspn(start, "#;\n");

	if (!*reading->rest || reading->failed_line)
		return NULL;
	reading->rest = *end ? end + 1 : end;
	reading->line++;
	if (snprintf(line, room, "%.*s\n", length, start) >= room)
		error_set(reading->error, ERROR_USAGE, "%s:%d: the line is too long: over %d bytes before any comment",
			  reading->path, reading->line, room - 2);
	else if (has_text_after_section(line))
		error_set(reading->error, ERROR_USAGE, "%s:%d: a section's name must be alone on its line",
			  reading->path, reading->line);
	else
		return line;
	reading->failed_line = reading->line;
	return NULL;
}

/* max_history.NAME and max_history_age.NAME. */
static bool apply_rule(const struct reading *reading, const char *key, const char *value, bool sized)
{
	struct retention *retention = &reading->config->retention;
	struct retention_rule *rule = retention->rules;
	const char *name = strchr(key, '.') + 1;

	if (!*name || strlen(name) > QUERY_NAME_LIMIT || strpbrk(name, " \t"))
		return error_set(reading->error, ERROR_USAGE, "%s:%d: '%s' needs a query's name after the dot",
				 reading->path, reading->line, key);
	while (rule < retention->rules + retention->rule_count && strcasecmp(rule->name, name) != 0)
		rule++;
	if (rule == retention->rules + RETENTION_RULE_LIMIT)
		return error_set(reading->error, ERROR_USAGE, "%s:%d: at most %d queries can have limits of their own",
				 reading->path, reading->line, RETENTION_RULE_LIMIT);
	retention->rule_count += rule == retention->rules + retention->rule_count;
	snprintf(rule->name, sizeof rule->name, "%s", name);
	return (sized ? size_parse(value, &rule->size) && rule->size >= QUERY_HISTORY_LEAST
		      : parse_age(value, &rule->age)) ||
	       error_set(reading->error, ERROR_USAGE, "%s:%d: %s takes %s, not '%s'%s", reading->path, reading->line,
			 key, sized ? "a size of 64K or more, such as 100M" : AGE_TAKES, value,
			 sized ? "" : duration_hint(value));
}

static bool can_name_table(const char *name, size_t length)
{
	bool good = length && length <= QUERY_NAME_LIMIT && !isdigit((unsigned char)*name) && *name != '-';

	for (size_t i = 0; good && i < length; i++)
		good = isascii(name[i]) && (isalnum(name[i]) || strchr("_-", name[i]));
	return good;
}

static bool apply_table(const struct reading *reading, const char *name, size_t length, const char *file)
{
	struct config *config = reading->config;
	struct config_table *table = &config->tables[config->table_count];

	if (config->table_count == CONFIG_TABLE_LIMIT)
		return error_set(reading->error, ERROR_USAGE, "%s:%d: the daemon takes at most %d tables",
				 reading->path, reading->line, CONFIG_TABLE_LIMIT);
	if (!can_name_table(name, length) || !*file)
		return error_set(
			reading->error, ERROR_USAGE,
			"%s:%d: expected 'table.NAME = FILE', with a name of up to %d letters, digits, '_' and '-'",
			reading->path, reading->line, QUERY_NAME_LIMIT);
	snprintf(table->name, sizeof table->name, "%.*s", (int)length, name);
	snprintf(table->file, sizeof table->file, "%s", file);
	if (source_name_is_built_in(table->name))
		return error_set(reading->error, ERROR_USAGE, "%s:%d: the name '%s' is taken by a built-in stream",
				 reading->path, reading->line, table->name);
	for (const struct config_table *other = config->tables; other < table; other++)
		if (!strcasecmp(other->name, table->name))
			return error_set(reading->error, ERROR_USAGE, "%s:%d: two tables are called '%s'",
					 reading->path, reading->line, table->name);
	config->table_count++;
	return true;
}

/* table = NAME=FILE, as --table has it. */
static bool apply_named_file(const struct reading *reading, const char *value)
{
	size_t length = strcspn(value, "= \t");
	const char *rest = value + length + strspn(value + length, " \t");

	return apply_table(reading, value, length, *rest == '=' ? rest + 1 + strspn(rest + 1, " \t") : "");
}

static bool is_setting(const char *key)
{
	const struct setting *setting = settings;

	while (setting->key && strcasecmp(key, setting->key) != 0)
		setting++;
	return setting->key || strchr(key, '.');
}

/* A setting stays one in the section of tables, so that a line can be added to the end of any file. */
static bool apply(const struct reading *reading, const char *section, const char *key, const char *value)
{
	struct suggest suggest = { .typed = key };
	bool sized = !strncasecmp(key, SIZE_PREFIX, strlen(SIZE_PREFIX));

	if (!strncasecmp(key, TABLE_PREFIX, strlen(TABLE_PREFIX)))
		return apply_table(reading, key + strlen(TABLE_PREFIX), strlen(key) - strlen(TABLE_PREFIX), value);
	if (!strcasecmp(key, "table"))
		return apply_named_file(reading, value);
	if (!strcasecmp(section, "tables") && !is_setting(key))
		return apply_table(reading, key, strlen(key), value);
	if (sized || !strncasecmp(key, AGE_PREFIX, strlen(AGE_PREFIX)))
		return apply_rule(reading, key, value, sized);
	for (const struct setting *setting = settings; setting->key; setting++) {
		if (!strcasecmp(key, setting->key))
			return setting->set(reading->config, value) ||
			       error_set(reading->error, ERROR_USAGE, "%s:%d: %s takes %s, not '%s'%s", reading->path,
					 reading->line, setting->key, setting->takes, value,
					 setting->is_duration ? duration_hint(value) : "");
		suggest_offer(&suggest, setting->key);
	}
	if (suggest.best)
		return error_set(reading->error, ERROR_USAGE, "%s:%d: unknown key '%s'; did you mean %s?",
				 reading->path, reading->line, key, suggest.best);
	return error_set(reading->error, ERROR_USAGE, "%s:%d: unknown key '%s'; pktqld(8) lists the keys",
			 reading->path, reading->line, key);
}

static int take_pair(void *context, const char *section, const char *key, const char *value)
{
	struct reading *reading = context;
	int length = (int)strlen(value);
	bool quoted = length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0];
	char no_pushdown[INI_MAX_LINE];

	snprintf(no_pushdown, sizeof no_pushdown, "%.*s", length - 2 * quoted, value + quoted);
	if (!apply(reading, section, key, no_pushdown))
		reading->failed_line = reading->line;
	return !reading->failed_line;
}

bool config_read(const char *path, struct config *config, struct error *error)
{
	struct config found = {
		.max_memory = 512 << 20,
		.max_history = 1 << 30,
		.max_series = 1000,
		.series_expiry = 600 * SECOND,
		.retention = RETENTION_DEFAULT,
	};

	if (path || !access(DEFAULT_CONFIG, F_OK) || errno != ENOENT) {
		struct reading reading = { .path = path ? path : DEFAULT_CONFIG, .config = &found, .error = error };
		char *text = read_text(reading.path, error);

		if (!text)
			return false;
		text_file_unify_line_ends(text);
		reading.rest = text;

		int bad_line = ini_parse_stream(next_line, &reading, take_pair, &reading);

		free(text);
		if (bad_line && bad_line != reading.failed_line)
			return error_set(error, ERROR_USAGE, "%s:%d: expected 'key = value'", reading.path, bad_line);
		if (reading.failed_line)
			return false;
	}
	*config = found;
	return true;
}

/* That leaves out x.cql~, x.cql.dpkg-old, #x.cql#, .#x.cql and .x.cql.swp. */
static int is_query_file(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return entry->d_name[0] != '.' && suffix && !strcasecmp(suffix, QUERY_SUFFIX);
}

static bool read_query_file(const char *folder, const char *name, struct query_file *file)
{
	struct error problem;

	if (asprintf(&file->path, "%s/%s", folder, name) < 0) {
		file->path = NULL;
		return false;
	}
	file->name = strndup(name, strlen(name) - strlen(QUERY_SUFFIX));
	file->text = read_text(file->path, &problem);
	if (!file->text)
		file->problem = strdup(problem.message);
	return file->name && (file->text || file->problem);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct query_file *)a)->name, ((const struct query_file *)b)->name);
}

static bool read_folder(const char *folder, struct query_files *files, struct error *error)
{
	struct dirent **entries;
	int count = scandir(folder, &entries, is_query_file, NULL);

	if (count < 0)
		return errno == ENOENT || error_system(error, errno, "cannot read %s", folder);
	*files = (struct query_files){ .items = calloc(count + 1, sizeof *files->items) };

	bool good = files->items;

	for (int i = 0; i < count; i++) {
		good = good && read_query_file(folder, entries[i]->d_name, &files->items[files->count++]);
		free(entries[i]);
	}
	free(entries);
	if (!good) {
		query_files_free(files);
		return error_no_memory(error);
	}
	qsort(files->items, files->count, sizeof *files->items, compare_names);
	return true;
}

char *config_resolve(const char *path, const char *file)
{
	const char *config = path ? path : DEFAULT_CONFIG, *slash = *file == '/' ? NULL : strrchr(config, '/');
	char *whole;

	return asprintf(&whole, "%.*s%s", slash ? (int)(slash + 1 - config) : 0, config, file) < 0 ? NULL : whole;
}

bool config_read_queries(const char *path, struct query_files *files, struct error *error)
{
	char *folder = config_resolve(path, "queries.d");

	*files = (struct query_files){ 0 };
	if (!folder)
		return error_no_memory(error);

	bool good = read_folder(folder, files, error);

	free(folder);
	return good;
}

void query_files_free(struct query_files *files)
{
	for (size_t i = 0; i < files->count; i++) {
		free(files->items[i].path);
		free(files->items[i].name);
		free(files->items[i].text);
		free(files->items[i].problem);
	}
	free(files->items);
	*files = (struct query_files){ 0 };
}
