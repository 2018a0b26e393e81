/* pktql-load: attaches and detaches the hooks through which pktqld counts. */
#include <bpf/libbpf.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/suggest.h"
#include "cql/types/time_parse.h"
#include "tools/arguments.h"
#include "tools/console.h"
#include "tools/print_list.h"
#include "userspace/control/connection.h"
#include "userspace/kernel/attach/watch_list.h"
#include "userspace/kernel/host_check.h"
#include "userspace/output/message.h"

static const char help[] =
	"Usage: pktql-load attach IFACE... [--mode auto|xdp|tc] [-Q in|out|inout] [--promisc]\n"
	"       pktql-load attach IFACE... --mirror\n"
	"       pktql-load detach IFACE... | --all\n"
	"       pktql-load status [-o table|csv|json]\n"
	"       pktql-load prepare\n"
	"Put on and take off the hooks through which pktqld counts. They stay when this program\n"
	"and the daemon have ended. Except under --mirror, they pass every packet on unchanged.\n"
	"\n"
	"  attach   watch these interfaces (any for all), or change how they are watched\n"
	"  detach   stop watching them; --all also clears the runtime folder if no daemon runs\n"
	"  status   list the interfaces, their hooks, and what stands in their way\n"
	"  prepare  only make the runtime folder ready, for a daemon that is not root\n"
	"\n"
	"      --mode MODE        the ingress hook: auto (default, which is tc), xdp or tc\n"
	"  -Q, --direction D      the directions to watch (inout)\n"
	"      --promisc          also receive frames meant for other hosts, until detached\n"
	"      --mirror           the port only receives copies: count them in XDP, then discard them\n"
	"      --allow-missing    let the daemon attach an interface that does not exist yet\n"
	"  -o, --output FORMAT    table, csv or json (table)\n"
	"      --runtime-dir DIR  " DEFAULT_RUNTIME_DIR ", or PKTQL_RUNTIME_DIR\n"
	"      --state-dir DIR    taken as the other programs take it; nothing is kept there\n"
	"  -h, --help, -V, --version\n"
	"\n"
	"Example: sudo pktql-load attach eth0 && sudo systemctl start pktqld\n";

enum { DAEMON_TIMEOUT_SECONDS = 10 };

struct job {
	struct notices notices;
	const char *runtime_dir;
	const struct output_format *format;
	struct watch_request order;
	bool all;
};

/* The hooks are already in place, so a daemon that does not answer is only a notice. */
static void tell_daemon(struct job *job)
{
	struct error error;
	struct connection *connection =
		connection_open(job->runtime_dir, &(struct request){ .kind = REQUEST_RESCAN, .name = "", .text = "" },
				DAEMON_TIMEOUT_SECONDS * SECOND, &error);
	bool good = true;

	for (bool done = !connection; good && !done;)
		good = connection_receive(connection, &(struct reply_handler){ .notices = &job->notices }, &done,
					  &error);
	if (!good)
		notices_say(&job->notices, "pktqld has not confirmed the change: %s", error.message);
	connection_close(connection);
}

static bool was_named(const struct job *job, const struct iface_status *status)
{
	for (size_t i = 0; i < job->order.count; i++)
		if (!strcmp(job->order.names[i], status->iface.name) || !strcmp(job->order.names[i], ANY_IFACE) ||
		    (status->attached && if_nametoindex(job->order.names[i]) == status->iface.index))
			return true;
	return false;
}

static void report(struct job *job, const struct watch_list *list)
{
	const struct iface_statuses *statuses = watch_list_statuses(list);

	for (const struct iface_status *status = statuses->items; status < statuses->items + statuses->count;
	     status++) {
		if (!was_named(job, status))
			continue;
		if (*status->hooks)
			notices_say(&job->notices, "%s is attached: %s", status->iface.name, status->hooks);
		else if (!status->attached && !if_nametoindex(status->iface.name))
			notices_say(&job->notices, "%s does not exist; pktqld will attach it when it does",
				    status->iface.name);
	}
	watch_list_advise(list);
}

/* `bpffs` is NULL if it could not be opened. */
static struct watch_list *open_list(struct job *job, const struct bpffs *bpffs, struct error *error)
{
	return bpffs ? watch_list_open(bpffs, NULL, NULL, &job->notices, error) : NULL;
}

static bool attach(struct job *job, struct error *error)
{
	if (!job->order.count)
		return error_set(error, ERROR_USAGE, "attach needs the name of an interface; 'ip link' lists them");

	struct bpffs *bpffs = host_check(error) && watch_request_check(&job->order, error)
				      ? bpffs_open(job->runtime_dir, error)
				      : NULL;
	struct watch_list *list = open_list(job, bpffs, error);
	bool good = list && watch_list_add(list, &job->order, error);

	if (list)
		tell_daemon(job);
	if (good || (list && job->order.count > 1))
		report(job, list);
	watch_list_close(list);
	bpffs_close(bpffs);
	return good;
}

static bool detach(struct job *job, struct error *error)
{
	if (job->all == (job->order.count > 0))
		return error_set(error, ERROR_USAGE, "detach needs either the names of interfaces or --all");

	struct bpffs *bpffs = host_check_privilege(error) ? bpffs_open_as_is(job->runtime_dir, error) : NULL;
	struct watch_list *list = open_list(job, bpffs, error);
	bool good = list && (!job->all || watch_list_remove(list, NULL, error));

	for (size_t i = 0; good && i < job->order.count; i++)
		good = watch_list_remove(list, job->order.names[i], error);
	if (list)
		tell_daemon(job);
	watch_list_close(list);
	good = good && (!job->all || bpffs_clear(bpffs, error));
	bpffs_close(bpffs);
	return good;
}

static bool print_status(const struct job *job, const struct iface_statuses *statuses, struct error *error)
{
	struct print_list list;

	print_list_open(&list, job->format,
			(const char *[]){ "iface", "state", "direction", "mode", "promisc", "hooks", "reason", NULL },
			error);
	for (const struct iface_status *status = statuses->items; status < statuses->items + statuses->count;
	     status++) {
		const struct attach_options *options = &status->options;

		print_list_row(&list, (const char *[]){ status->iface.name,
							status->attached   ? "attached"
							: status->left_out ? "left out"
									   : "away",
							attach_direction_names[options->out * (1 + options->in)],
							options->mirror ? "mirror" : attach_mode_names[options->mode],
							options->promiscuous || options->mirror ? "yes" : "no",
							*status->hooks ? status->hooks : NULL,
							*status->reason ? status->reason : NULL });
	}
	return print_list_close(&list);
}

static bool show_status(struct job *job, struct error *error)
{
	struct bpffs *bpffs = bpffs_open_as_is(job->runtime_dir, error);
	struct watch_list *list = open_list(job, bpffs, error);
	bool good = list && watch_list_survey(list, error) && print_status(job, watch_list_statuses(list), error);

	if (good && !watch_list_statuses(list)->count)
		notices_say(&job->notices, "no interface is attached");
	watch_list_close(list);
	bpffs_close(bpffs);
	return good;
}

static bool prepare(struct job *job, struct error *error)
{
	struct bpffs *bpffs = bpffs_open(job->runtime_dir, error);
	bool good = bpffs;

	bpffs_close(bpffs);
	return good;
}

static const struct action {
	const char *name;
	bool (*run)(struct job *job, struct error *error);
	bool takes_names;
	const char *options; /* each between spaces */
} actions[] = {
	{ .name = "attach",
	  .run = attach,
	  .takes_names = true,
	  .options = " mode direction promisc mirror allow-missing " },
	{ .name = "detach", .run = detach, .takes_names = true, .options = " all " },
	{ .name = "status", .run = show_status, .takes_names = false, .options = " output " },
	{ .name = "prepare", .run = prepare, .takes_names = false, .options = "" },
	{ 0 },
};

static bool run(struct job *job, const struct known_option *known, int count, char **words, struct error *error)
{
	if (!count)
		return error_set(error, ERROR_USAGE, "no command given; try attach, detach, status or --help");

	const struct action *action = actions;
	struct suggest suggest = { .typed = words[0] };

	for (; action->name && strcmp(action->name, words[0]) != 0; action++)
		suggest_offer(&suggest, action->name);
	if (!action->name && suggest.best)
		return error_set(error, ERROR_USAGE, "unknown command '%.200s'; did you mean '%s'?", words[0],
				 suggest.best);
	if (!action->name)
		return error_set(error, ERROR_USAGE, "unknown command '%.200s'; try attach, detach, status or --help",
				 words[0]);

	const char *stray = arguments_other_than(known, action->options);

	if (stray)
		return error_set(error, ERROR_USAGE, "--%s does not go with %s; try --help", stray, action->name);
	if (count > 1 && !action->takes_names)
		return error_set(error, ERROR_USAGE, "unexpected argument '%.200s'", words[1]);
	job->order.names = (const char *const *)words + 1;
	job->order.count = (size_t)count - 1;
	return action->run(job, error);
}

static bool read_and_run(int argc, char **argv, struct error *error)
{
	struct job job = { .notices.say = console_say, .runtime_dir = arguments_runtime_dir() };
	struct attach_options *options = &job.order.options;
	const char *mode = NULL, *direction = NULL, *format = "table", *state_dir;
	struct known_option known[] = {
		{ .name = "mode", .last = &mode },
		{ .name = "direction", .letter = 'Q', .last = &direction },
		{ .name = "promisc", .flag = &options->promiscuous },
		{ .name = "mirror", .flag = &options->mirror },
		{ .name = "allow-missing", .flag = &job.order.may_be_missing },
		{ .name = "all", .flag = &job.all },
		{ .name = "output", .letter = 'o', .last = &format },
		{ .name = "runtime-dir", .last = &job.runtime_dir },
		{ .name = "state-dir", .last = &state_dir },
		{ 0 },
	};
	int first;

	if (!arguments_read(known, help, argc, argv, &first, error) ||
	    !argument_attach_options(mode, direction, options, error))
		return false;
	job.format = output_format_named(format, error);
	return job.format && run(&job, known, argc - first, argv + first, error);
}

int main(int argc, char **argv)
{
	struct error error;

	setlocale(LC_CTYPE, "C.UTF-8");
	libbpf_set_print(NULL);
	if (read_and_run(argc, argv, &error) &&
	    (!fflush(stdout) || error_system(&error, errno, "cannot write the output")))
		return 0;
	message_print_error(stderr, &error, NULL, 0);
	return (int)error.kind;
}
