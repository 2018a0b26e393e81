#include "userspace/daemon/daemon.h"

#include <signal.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "userspace/daemon/journal.h"
#include "userspace/kernel/host_check.h"

static void say(struct notices *notices, const char *message)
{
	(void)notices;
	journal_say(LOG_NOTICE, "notice", NULL, "%s", message);
}

/* This is called on the writer's thread too. */
static void say_of_store(struct notices *notices, const char *message)
{
	DAEMON_OF(notices, store_notices)->store_damaged = true;
	journal_say(LOG_ERR, "store-damage", NULL, "%s", message);
}

static const struct health *take_health(struct metrics_source *source)
{
	return health_take(DAEMON_OF(source, metrics_source));
}

void daemon_abort(struct daemon *daemon, const struct error *error)
{
	daemon->fatal = *error;
	sd_event_exit(daemon->event, 0);
}

struct batch *daemon_new_batch(const struct daemon *daemon, struct error *error)
{
	return batch_new(daemon->registry.context.answers.limit / 4, error);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *signal, void *userdata)
{
	struct daemon *daemon = userdata;

	(void)source;
	if (signal->ssi_signo == SIGHUP) {
		request_queue_add(daemon, REQUEST_RELOAD, NULL, NULL);
		return 0;
	}
	sd_notify(false, "STOPPING=1");
	daemon->cycle.stopping = true;
	cycle_urge(daemon);
	return 0;
}

static bool open_loop(struct daemon *daemon, struct error *error)
{
	static const int caught[] = { SIGTERM, SIGINT, SIGHUP };
	int code = sd_event_new(&daemon->event);
	sigset_t blocked;

	sigemptyset(&blocked);
	for (size_t i = 0; i < LENGTH(caught) && code >= 0; i++) {
		sigaddset(&blocked, caught[i]);
		sigprocmask(SIG_BLOCK, &blocked, NULL);
		code = sd_event_add_signal(daemon->event, NULL, caught[i], on_signal, daemon);
	}
	/* A log that nobody reads and a limit on the size of files are errors to report, not reasons to die. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	return code >= 0 || error_system(error, -code, "cannot make the event loop");
}

/* Both folders are claimed before anything in either is touched. */
static bool open_folders(struct daemon *daemon, struct error *error)
{
	daemon->bpffs = bpffs_open(daemon->options.runtime_dir, error);
	if (!daemon->bpffs || !bpffs_claim_for_daemon(daemon->bpffs, error))
		return false;
	daemon->store = store_open(daemon->options.state_dir, error);
	if (daemon->store)
		store_report_to(daemon->store, &daemon->store_notices);
	return daemon->store;
}

static bool open_ports(struct daemon *daemon, struct error *error)
{
	const char *address = daemon->options.metrics ? daemon->options.metrics : daemon->config.metrics;

	if (*address) {
		daemon->metrics = metrics_open(daemon->event, address, &daemon->config, &daemon->metrics_source, error);
		if (!daemon->metrics)
			return false;
	}
	daemon->server =
		server_open(daemon->event, daemon->options.runtime_dir, &daemon->handler, &daemon->notices, error);
	return daemon->server;
}

static bool share_memory(struct daemon *daemon, struct error *error)
{
	size_t memory = sizing_shares(daemon->config.max_memory).userspace;

	store_limit_memory(daemon->store, store_share(memory));
	return registry_open(&daemon->registry, memory - store_share(memory), &daemon->hooks.history, error);
}

static bool open_daemon(struct daemon *daemon, struct error *error)
{
	if (!config_read(daemon->options.config, &daemon->config, error) || !host_check(error) ||
	    !open_loop(daemon, error) || !open_folders(daemon, error) || !open_ports(daemon, error) ||
	    !share_memory(daemon, error) || !recovery_run(daemon, error))
		return false;
	daemon->writer = writer_open(daemon->store, error);
	return daemon->writer && cycle_start(daemon, error);
}

static void close_daemon(struct daemon *daemon)
{
	struct error why;

	error_set(&why, ERROR_NO_DAEMON, "the daemon has stopped");
	writer_close(daemon->writer);
	request_queue_answer(daemon, &why);
	cycle_close(daemon);
	batch_free(daemon->registry.context.batch);
	registry_close(&daemon->registry, &why);
	standing_context_close(&daemon->registry.context);
	server_close(daemon->server);
	metrics_close(daemon->metrics);
	monitor_close(daemon->monitor);
	store_close(daemon->store);
	bpffs_close(daemon->bpffs);
	hooks_free(&daemon->hooks);
	sd_event_unref(daemon->event);
	free(daemon);
}

bool daemon_run(const struct daemon_options *options, struct error *error)
{
	struct daemon *daemon = calloc(1, sizeof *daemon);

	if (!daemon)
		return error_no_memory(error);
	daemon->metrics_source.health = take_health;
	daemon->notices.say = say;
	daemon->store_notices.say = say_of_store;
	daemon->options = *options;
	iface_history_start(&daemon->hooks.history);
	requests_start(daemon);

	bool good = open_daemon(daemon, error);

	if (good) {
		int code = sd_event_loop(daemon->event);

		*error = daemon->fatal;
		good = code < 0 ? error_system(error, -code, "the event loop failed") : !error->kind;
	}
	close_daemon(daemon);
	return good;
}
