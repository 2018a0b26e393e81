/* pktql export clickhouse: follows stored queries, and inserts their rows into ClickHouse. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "tools/command.h"
#include "tools/options.h"
#include "userspace/export/clickhouse/clickhouse_routes.h"
#include "userspace/export/clickhouse/clickhouse_table.h"
#include "userspace/store/read/history.h"
#include "userspace/store/write/commit_batch.h"

#define DEFAULT_INTERVAL SECOND
#define DEFAULT_TIMEOUT (30 * SECOND)

static const struct syntax syntax = {
	.help = "Usage: pktql export clickhouse [OPTION]... URL NAME...\n"
		"  or:  pktql export clickhouse --print-schema NAME...\n"
		"Insert the stored answers of the named queries into ClickHouse, and then each new one. The rows go to "
		"the\n"
		"table NAME_raw, and the view NAME shows each of them once. Both are made if they are missing.\n"
		"\n"
		"      --credentials FILE the lines user=NAME and password=TEXT\n"
		"      --database NAME    it must exist (default: the user's own)\n"
		"      --ca-file FILE     for https, trust these certificates instead of the system's\n"
		"      --host NAME        the column pktql_host (default: this host's name)\n"
		"      --every TIME       between inserts (default: 1s)\n"
		"      --timeout TIME     for each request (default: 30s)\n"
		"      --position DIR     where to save how far it got (default: in ~/.local/state/pktql)\n"
		"      --from TIME        without a saved position, only windows that end after this\n"
		"      --once             send what is stored and exit; a failure is not tried again\n"
		"  -d, --duration TIME    stop after this long, as on Ctrl-C\n"
		"      --strict           exit 5 if any window is lost\n"
		"      --print-schema     print the CREATE statements, and send nothing\n" STATE_DIR_HELP,
	.takes = " duration strict ",
};

/* Each NULL if it was not given. */
struct typed_options {
	const char *every, *timeout, *from;
	bool print_schema;
};

/* Lowers their case, which ClickHouse would not ignore. An invalid name is not quoted, as it may be a misplaced secret.
 */
static bool read_names(char **names, int count, struct error *error)
{
	if (count < 1)
		return error_set(error, ERROR_USAGE, "give ClickHouse's URL, and then the queries' names; try --help");
	for (int i = 0; i < count; i++) {
		size_t length = 0;

		for (char *at = names[i]; isascii(*at) && (isalnum(*at) || *at == '_' || *at == '-'); at++, length++)
			*at = (char)tolower(*at);
		if (!length || length > QUERY_NAME_LIMIT || names[i][length])
			return error_set(error, ERROR_USAGE,
					 "name %d cannot be a query's, which has up to %d letters, digits, '_' and '-'",
					 i + 1, QUERY_NAME_LIMIT);
		for (int j = 0; j < i; j++)
			if (!strcmp(names[i], names[j]))
				return error_set(error, ERROR_USAGE, "'%s' is named twice", names[i]);
	}
	return true;
}

/* A range that holds no answer gives the latest definition. */
static bool print_schema(const char *state_dir, const char *name, struct error *error)
{
	struct history *history = history_open(
		state_dir, name, &(struct history_range){ .from = INT64_MAX, .to = INT64_MAX, .at = false }, error);
	struct clickhouse_table *table = history ? clickhouse_table_new(name, history_heading(history), error) : NULL;

	history_close(history);
	if (!table)
		return false;
	clickhouse_table_write(table, CLICKHOUSE_CREATE_TABLE, stdout);
	puts(";");
	clickhouse_table_write(table, CLICKHOUSE_CREATE_VIEW, stdout);
	puts(";");
	free(table);
	return true;
}

static bool print_schemas(const struct options *options, struct error *error)
{
	int first = options->operand_count && strstr(options->operands[0], "://"); /* the URL may stay in the command */
	bool good = read_names(options->operands + first, options->operand_count - first, error);

	for (int i = first; good && i < options->operand_count; i++)
		good = print_schema(options->state_dir, options->operands[i], error);
	return good;
}

static bool run(struct options *options, const struct typed_options *typed, struct clickhouse_request request,
		struct error *error)
{
	struct clickhouse_address *address = &request.address;
	char host[HOST_NAME_MAX + 1];

	if (!read_names(options->operands + 1, options->operand_count - 1, error) ||
	    !argument_duration("--every", typed->every, 10 * MILLISECOND, &request.every, error) ||
	    !argument_duration("--timeout", typed->timeout, MILLISECOND, &address->timeout, error) ||
	    !argument_time("--from", typed->from, clock_real(), &request.from, error))
		return false;
	if (request.once && typed->every)
		return error_set(error, ERROR_USAGE, "--every does not go with --once");
	if (address->ca_file && access(address->ca_file, R_OK))
		return error_system(error, errno, "cannot read %s", address->ca_file);
	if (!request.host && gethostname(host, sizeof host))
		return error_system(error, errno, "cannot find this host's name; give --host NAME");

	struct cancel cancel = options_cancel(options);

	address->url = options->operands[0];
	address->cancel = &cancel;
	request.state_dir = options->state_dir;
	request.names = (const char *const *)options->operands + 1;
	request.name_count = (size_t)options->operand_count - 1;
	request.host = request.host ? request.host : host;
	request.strict = options->strict;
	request.notices = &options->notices;
	return clickhouse_routes_run(&request, error);
}

int command_export_clickhouse(int argc, char **argv)
{
	struct clickhouse_request request = { .address.timeout = DEFAULT_TIMEOUT, .every = DEFAULT_INTERVAL };
	struct typed_options typed = { 0 };
	const struct known_option own[] = {
		{ .name = "credentials", .once = &request.address.credentials_file },
		{ .name = "database", .once = &request.address.database },
		{ .name = "ca-file", .once = &request.address.ca_file },
		{ .name = "host", .once = &request.host },
		{ .name = "every", .last = &typed.every },
		{ .name = "timeout", .last = &typed.timeout },
		{ .name = "position", .once = &request.position },
		{ .name = "from", .last = &typed.from },
		{ .name = "once", .flag = &request.once },
		{ .name = "print-schema", .flag = &typed.print_schema },
		{ 0 },
	};
	struct options options;
	struct error error;

	if (options_parse(&options, &syntax, own, argc, argv, &error) &&
	    (typed.print_schema ? print_schemas(&options, &error) : run(&options, &typed, request, &error)))
		error.kind = ERROR_NONE;
	return options_finish(&options, &error);
}
