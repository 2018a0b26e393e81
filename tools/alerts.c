/* pktql alerts: prints the alerts' stored events, or delivers them. */
#include <stdlib.h>
#include <string.h>

#include "cql/types/time_parse.h"
#include "tools/command.h"
#include "tools/options.h"
#include "userspace/export/alerts/alerts.h"
#include "userspace/input/text_file.h"

#define DEFAULT_TIMEOUT (30 * SECOND)

enum { WEBHOOK_FILE_LIMIT = 64 << 10 };

static const struct syntax syntax = {
	.help = "Usage: pktql alerts [OPTION]... [NAME]...\n"
		"Print what has fired and resolved, oldest first, or deliver it. The daemon need not be running.\n"
		"\n"
		"      --firing           only what is firing now\n"
		"      --follow           then wait for new events\n"
		"      --from TIME        only events at or after this\n"
		"      --to TIME          only events before this\n"
		"      --strict           exit 5 if any event is lost\n"
		"  -d, --duration TIME    stop after this long, as on Ctrl-C\n" OUTPUT_HELP STATE_DIR_HELP "\n"
		"Delivery is in order and at least once, and resumes where it stopped. An event that\n"
		"is refused while later ones are taken is set aside in the file POSITION.refused.\n"
		"      --exec COMMAND     run a shell command for each event, with its JSON on stdin\n"
		"      --webhook URL      POST each event's JSON\n"
		"      --webhook-file FILE\n"
		"                         the same, with the URL, and then any headers, on the lines of a file\n"
		"      --timeout TIME     for each try (default: 30s)\n"
		"      --position FILE    where to save how far it got (default: in ~/.local/state/pktql)\n"
		"\n"
		"An alert is made with: pktql add 'CREATE ALERT name FOR 3s AS SELECT ...'\n"
		"The built-in alert 'monitor' fires for each alert that is blind.\n",
	.takes = " strict duration output ",
};

/* Each NULL if it was not given. */
struct typed_options {
	const char *from, *to, *timeout, *webhook, *webhook_file;
};

static bool check_options(const struct options *options, const struct alerts_request *request,
			  const struct typed_options *typed, struct error *error)
{
	int destinations = !!request->command + !!typed->webhook + !!typed->webhook_file;
	const char *problem = NULL;

	for (int i = 0; i < options->operand_count; i++)
		if (strpbrk(options->operands[i], ":/ ")) /* not quoted, as it may be a URL with a secret */
			problem = "an argument is no alert's name; a URL goes after --webhook, and a command in quotes";
	if (destinations > 1)
		problem = "give one of --exec, --webhook and --webhook-file; run one pktql for each destination";
	else if (!destinations && (request->position || typed->timeout))
		problem = "--position and --timeout go with --exec, --webhook or --webhook-file";
	else if (request->firing && (destinations || request->follow))
		problem = "--firing shows one moment, so it does not go with --follow or delivery";
	else if (destinations && options->format != &table_format && options->format != &json_format)
		problem = "events are delivered only as JSON";
	else if (request->follow && options->format == &chart_format)
		problem = "-o chart does not go with --follow";
	else if (typed->to && (destinations || request->follow))
		problem = "--to does not go with --follow or delivery";
	return !problem || error_set(error, ERROR_USAGE, "%s", problem);
}

static bool read_times(const struct typed_options *typed, struct alerts_request *request, struct error *error)
{
	int64_t now = clock_real();

	return argument_duration("--timeout", typed->timeout, MILLISECOND, &request->timeout, error) &&
	       argument_time("--from", typed->from, now, &request->choice.from, error) &&
	       argument_time("--to", typed->to, now, &request->choice.to, error) &&
	       (request->choice.from < request->choice.to ||
		error_set(error, ERROR_USAGE, "--from must be before --to"));
}

static bool read_webhook_file(const char *path, char **text, struct error *error)
{
	size_t size = 0;

	if (!options_read_file(path, WEBHOOK_FILE_LIMIT, text, &size, error))
		return false;
	if (size > WEBHOOK_FILE_LIMIT || strlen(*text) != size)
		return error_set(error, ERROR_USAGE, "%s must be text of at most 64 KiB", path);
	text_file_unify_line_ends(*text);
	return true;
}

static bool open_webhook(const struct typed_options *typed, struct alerts_request *request, struct error *error)
{
	char *text = NULL;
	struct error cause;

	if (!typed->webhook && !typed->webhook_file)
		return true;
	if (!typed->webhook_file || read_webhook_file(typed->webhook_file, &text, error)) {
		request->webhook =
			http_open(text ? text : typed->webhook, "application/json", request->timeout, &cause);
		if (!request->webhook)
			error_set(error, cause.kind, "%s: %s", text ? typed->webhook_file : "--webhook", cause.message);
	}
	free(text);
	return request->webhook;
}

static void serve(struct options *options, struct alerts_request *request, struct error *error)
{
	bool lost;

	request->state_dir = options->state_dir;
	request->choice.names = (const char *const *)options->operands;
	request->choice.name_count = (size_t)options->operand_count;
	request->cancel = options_cancel(options);
	request->notices = &options->notices;
	request->file = stdout;
	request->format = options->format;
	if (!alerts_serve(request, &lost, error))
		return;
	error->kind = ERROR_NONE;
	if (options->strict && lost)
		error_set(error, ERROR_INCOMPLETE, "events are lost, and --strict was given");
}

int command_alerts(int argc, char **argv)
{
	struct alerts_request request = { .choice = { .from = INT64_MIN, .to = INT64_MAX },
					  .timeout = DEFAULT_TIMEOUT };
	struct typed_options typed = { 0 };
	const struct known_option own[] = {
		{ .name = "firing", .flag = &request.firing },
		{ .name = "follow", .flag = &request.follow },
		{ .name = "from", .last = &typed.from },
		{ .name = "to", .last = &typed.to },
		{ .name = "exec", .once = &request.command },
		{ .name = "webhook", .once = &typed.webhook },
		{ .name = "webhook-file", .once = &typed.webhook_file },
		{ .name = "timeout", .last = &typed.timeout },
		{ .name = "position", .once = &request.position },
		{ 0 },
	};
	struct options options;
	struct error error;

	if (options_parse(&options, &syntax, own, argc, argv, &error) &&
	    check_options(&options, &request, &typed, &error) && read_times(&typed, &request, &error) &&
	    open_webhook(&typed, &request, &error))
		serve(&options, &request, &error);
	http_close(request.webhook);
	return options_finish(&options, &error);
}
