#include "userspace/session/session.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "userspace/engine/run.h"
#include "userspace/session/catalog.h"
#include "userspace/session/column_mentions.h"
#include "userspace/session/daemon_exchange.h"
#include "userspace/session/held_output.h"
#include "userspace/session/local_times.h"
#include "userspace/system/work_queue.h"

struct session {
	struct session_options options; /* its text is `text` */
	char *text;                     /* a NUL follows it */
	struct session_client *client;
	struct stop_flag stop, cancel; /* a cancel raises both */
	struct session_outcome outcome;

	struct catalog catalog;
	bool located, looked_up, prepared;
	enum session_place place;

	/* For a query that runs here. */
	struct plan *plan;
	struct run run;
	struct query_mentions mentions;
	struct held_output held;

	/* For the daemon. */
	struct daemon_exchange exchange;
	struct error name_error; /* how the query fails without the daemon's names, if its kind is set */

	struct history *replayed;
};

static struct run run_of(struct session *session)
{
	const struct run_options *options = &session->options.run;

	return (struct run){
		.notices = &session->held.notices,
		.previews = session->client->previews,
		.max_memory = options->max_memory,
		.duration = options->duration,
		.stop = &session->stop.raised,
		.stop_descriptor = session->stop.descriptor,
		.cancel = &session->cancel.raised,
		.files = options->files,
		.file_count = options->file_count,
		.lateness = options->lateness,
		.threads = options->threads,
		.seed = options->seed,
		.ifaces = options->ifaces,
		.iface_count = options->iface_count,
		.attach = options->attach,
	};
}

static struct catalog catalog_of(const struct session_options *options, struct notices *notices,
				 const struct stop_flag *stop)
{
	const struct run_options *run = &options->run;

	return (struct catalog){
		.files = { .paths = options->named_paths,
			   .count = options->named_path_count,
			   .notices = notices,
			   .stop = &stop->raised,
			   .max_memory = run->max_memory,
			   /* A live run sets no memory aside for threads. */
			   .threads = run->iface_count ? 1 : run->threads },
		.stored = { .state_dir = options->state_dir,
			    .live_synopses = run->duration || run->iface_count || run->file_count },
		.daemon = { .runtime_dir = options->runtime_dir },
	};
}

struct session *session_open(const struct session_options *options, struct session_client *client, struct error *error)
{
	struct session *session = malloc(sizeof *session);
	char *text = calloc(options->length + 1, 1);

	assert(options->run.threads >= 1 && options->run.threads <= THREAD_LIMIT);
	if (!session || !text) {
		free(session);
		free(text);
		error_no_memory(error);
		return NULL;
	}
	*session = (struct session){
		.options = *options,
		.text = text,
		.client = client,
		.cancel.descriptor = -1,
		.catalog = catalog_of(options, &session->held.notices, &session->stop),
		.exchange = { .runtime_dir = options->runtime_dir,
			      .client = client,
			      .stop = &session->stop,
			      .cancel = &session->cancel,
			      .duration = options->run.duration,
			      .outcome = &session->outcome },
	};
	held_output_init(&session->held, client, &session->catalog.files);
	if (!stop_flag_open(&session->stop, error) || !stop_flag_open(&session->cancel, error)) {
		session_close(session);
		return NULL;
	}
	if (options->text)
		memcpy(text, options->text, options->length);
	session->options.text = session->text;
	session->run = run_of(session);
	return session;
}

static void free_plan(struct session *session)
{
	for (size_t i = 0; session->plan && session->run.row_sources && i < session->plan->input_count; i++)
		row_source_free(&session->run.row_sources[i]);
	free(session->run.row_sources);
	session->run.row_sources = NULL;
	plan_free(session->plan);
	session->plan = NULL;
}

void session_close(struct session *session)
{
	if (!session)
		return;
	run_close_captures(&session->run);
	free_plan(session);
	catalog_free(&session->catalog);
	held_output_drop(&session->held);
	query_mentions_free(&session->mentions);
	daemon_exchange_free(&session->exchange);
	history_close(session->replayed);
	stop_flag_close(&session->stop);
	stop_flag_close(&session->cancel);
	free(session->text);
	free(session);
}

void session_stop(struct session *session)
{
	stop_flag_raise(&session->stop);
}

/* In this order, so that whoever sees the stop also sees that it is a cancel. */
void session_cancel(struct session *session)
{
	stop_flag_raise(&session->cancel);
	stop_flag_raise(&session->stop);
}

/* Work that a cancel cut short may have reported that as a failure. */
static bool unless_cancelled(const struct session *session, bool good, struct error *error)
{
	if (!good && !stop_flag_is_raised(&session->cancel))
		return false;
	error->kind = ERROR_NONE;
	return true;
}

const struct session_outcome *session_outcome(const struct session *session)
{
	return &session->outcome;
}

const char *session_text(const struct session *session, size_t *length)
{
	*length = session->options.length;
	return session->text;
}

const struct plan *session_plan(const struct session *session)
{
	assert(session->prepared);
	return session->plan;
}

static struct plan_options plan_options_of(const struct session *session)
{
	return (struct plan_options){ .now = clock_real(),
				      .live = session->options.run.iface_count,
				      .shed_above = session->options.run.shed_above };
}

static struct plan *compile(struct session *session, struct plan_options options, struct error *error)
{
	return catalog_compile(&session->catalog, session->text, session->options.length, options, error);
}

static bool look_up_once(struct session *session, struct error *error)
{
	if (session->looked_up)
		return true;
	session->looked_up = true;
	return catalog_look_up(&session->catalog, session->text, session->options.length, error);
}

/* A name can be both a stored query and a table of the daemon. It means the stored query if the query is valid so. */
static void settle_ambiguous_names(struct session *session)
{
	struct error ignored;

	if (!session->catalog.stored.history_count)
		return;

	struct plan *plan = compile(session, plan_options_of(session), &ignored);

	if (!plan)
		catalog_prefer_daemon_tables(&session->catalog);
	plan_free(plan);
}

/* A query with no input of its own runs here if it reads stored answers, and else in the daemon. A syntax error is
 * left for the check that comes before the daemon is asked. */
static bool locate_without_input(struct session *session, struct error *error)
{
	const struct stored_names *stored = &session->catalog.stored;

	if (!look_up_once(session, error) && (error->kind != ERROR_USAGE || stored->history_count))
		return false;
	settle_ambiguous_names(session);
	session->place = stored->history_count ? SESSION_FILES : SESSION_DAEMON;
	return true;
}

bool session_locate(struct session *session, enum session_place *place, struct error *error)
{
	const struct session_options *options = &session->options;

	if (options->run.iface_count)
		session->place = SESSION_LIVE;
	else if (options->run.file_count || options->named_path_count)
		session->place = SESSION_FILES;
	else if (!session->located && !locate_without_input(session, error))
		return false;
	session->located = true;
	*place = session->place;
	return true;
}

/* Which day a time of day is on depends on the rows' times. So for a query that has one, the files are read for their
 * times, and it is compiled again. */
static struct plan *compile_for_files(struct session *session, struct error *error)
{
	struct catalog *catalog = &session->catalog;
	struct plan_options options = plan_options_of(session);
	struct plan_hints hints = { 0 };
	struct time_range times = TIME_RANGE_EMPTY;

	options.hints = &hints;

	struct plan *plan = compile(session, options, error);

	/* Captures may be read for their times only once, so the columns must be right by then. */
	if (hints.time_of_day && named_files_are_guessed(&catalog->files)) {
		plan_free(plan);
		return NULL;
	}
	if (!hints.time_of_day || (!session->run.file_count && !named_files_have_stream(&catalog->files)))
		return plan;
	plan_free(plan);
	if (!run_add_capture_times(&session->run, &times, error) ||
	    !named_files_add_times(&catalog->files, catalog->query.script, &times, error))
		return NULL;
	if (times.first > times.last) /* only pipes, whose rows are taken to be today's */
		time_range_add(&times, clock_real());
	options.rows = &times;
	return compile(session, options, error);
}

static bool write_out_local_times(struct session *session, const struct plan *plan, struct error *error)
{
	char *text = local_times_write_out(plan);

	if (!text)
		return error_no_memory(error);
	free(session->text);
	session->options.text = session->text = text;
	session->options.length = strlen(text);
	return true;
}

/* Reports a wrong query even if no daemon is running. An unknown name may be the daemon's, so it passes for now. */
static bool prepare_for_daemon(struct session *session, struct error *error)
{
	struct catalog *catalog = &session->catalog;
	struct plan_hints hints = { 0 };
	struct plan_options options = { .now = clock_real(), .live = true, .hints = &hints };
	struct plan *plan = plan_compile(session->text, session->options.length, options, &session->name_error);
	bool has_own_zone = getenv("TZ");

	if (!plan && (hints.past || *hints.unknown))
		stored_names_suggest(&catalog->stored, &session->name_error);
	if (!plan && !*hints.unknown) {
		*error = session->name_error;
		return false;
	}
	if (!plan && has_own_zone && daemon_names_fetch_definitions(&catalog->daemon))
		plan = catalog_compile_as_daemon(catalog, session->text, session->options.length, options,
						 &(struct error){ 0 });

	bool good = !plan || !has_own_zone || write_out_local_times(session, plan, error);
	size_t to_nul = strlen(session->text);

	plan_free(plan);
	return good && (to_nul == session->options.length ||
			error_at(error, (struct span){ .start = (uint32_t)to_nul, .length = 1 },
				 "the daemon takes no query that holds a NUL byte"));
}

static bool make_plan(struct session *session, struct error *error)
{
	session->plan = session->place == SESSION_LIVE ? compile(session, plan_options_of(session), error)
						       : compile_for_files(session, error);
	return session->plan;
}

/* Undoes all that rested on guessing the columns of files, and plans the query with the columns that they do have. */
static bool plan_without_guess(struct session *session, struct error *error)
{
	struct capture **opened = session->run.opened;

	*error = (struct error){ 0 };
	free_plan(session);

	bool good = named_files_reopen(&session->catalog.files, session->catalog.query.script, error);

	held_output_drop(&session->held);
	session->run = run_of(session);
	session->run.opened = opened;
	return good && make_plan(session, error);
}

static bool prepare_here(struct session *session, struct error *error)
{
	struct catalog *catalog = &session->catalog;

	if (catalog->files.count && !session->client->needs_plan) {
		query_mentions_find(&session->mentions, session->text, session->options.length);
		catalog->files.mentions = &session->mentions.mentions;
	}
	if (!look_up_once(session, error))
		return false;
	if (!named_files_are_guessed(&catalog->files))
		return make_plan(session, error);
	if (!held_output_hold(&session->held, error))
		return false;
	if (!make_plan(session, error))
		return plan_without_guess(session, error);
	session->mentions.all |= catalog->stored_definitions != NULL;
	return true;
}

bool session_prepare(struct session *session, struct error *error)
{
	enum session_place place;

	if (session->prepared)
		return true;
	if (!session_locate(session, &place, error))
		return false;
	session->prepared = place == SESSION_DAEMON ? prepare_for_daemon(session, error) : prepare_here(session, error);
	return session->prepared;
}

static bool check_plan(const struct session *session, struct error *error)
{
	const struct plan *plan = session->plan;

	if (plan->reads_history && session->place == SESSION_LIVE)
		return error_set(error, ERROR_USAGE,
				 "a live query cannot read stored answers; save them with 'pktql history -o csv', and "
				 "give that as a --table");
	if (!plan_runs(plan))
		return error_set(error, ERROR_USAGE,
				 "these statements hold no query; end them with one, such as SELECT * FROM %s",
				 plan->defines);
	if (plan->idle_alert.length)
		return error_at(
			error, plan->idle_alert,
			"this alert would never run: only one query or alert runs at a time, and it is the last");
	if (plan->scan_count && session->place == SESSION_FILES && !session->run.file_count)
		return error_set(error, ERROR_USAGE,
				 "the query reads packets; watch an interface with -i, or read a capture with -r");
	return true;
}

static bool start_inputs(struct session *session, struct error *error)
{
	const struct plan *plan = session->plan;
	struct run *run = &session->run;

	run->row_sources = calloc(plan->input_count + 1, sizeof *run->row_sources);
	if (!run->row_sources)
		return error_no_memory(error);
	for (size_t i = 0; i < plan->input_count; i++)
		if (!catalog_start_input(&session->catalog, &plan->inputs[i], &run->row_sources[i], error))
			return false;
	return true;
}

static bool run_plan(struct session *session, struct error *error)
{
	struct run *run = &session->run;
	struct error later;

	run->plan = session->plan;
	run->definitions = session->catalog.stored_definitions;
	if (!check_plan(session, error) || !start_inputs(session, error)) {
		held_output_drop(&session->held);
		return false;
	}
	if (!held_output_connect(&session->held, run, error))
		return false;

	bool good = session->place == SESSION_LIVE ? run_live(run, error) : run_files(run, error);

	if (!run_is_cancelled(run))
		good = held_output_release(&session->held, good ? error : &later) && good;
	session->outcome = (struct session_outcome){ .answered = run->answered,
						     .inexact = run->inexact,
						     .incomplete = run->incomplete };
	for (size_t i = 0; i < run->plan->input_count; i++)
		session->outcome.incomplete |= run->row_sources[i].rows && rows_bad_count(run->row_sources[i].rows);
	return good;
}

static bool run_here(struct session *session, struct error *error)
{
	bool good = run_plan(session, error);

	return session->held.wrong ? plan_without_guess(session, error) && run_plan(session, error) : good;
}

/* With no daemon to define it, an unknown name is the likelier mistake, or else that the store could not be read. */
static bool run_in_daemon(struct session *session, struct error *error)
{
	struct request request = { .kind = REQUEST_QUERY,
				   .text = session->text,
				   .previews = session->client->previews };
	struct stored_names *stored = &session->catalog.stored;
	const struct error *name_error = &session->name_error;

	if (daemon_exchange_run(&session->exchange, &request, error))
		return true;
	if (!name_error->kind || session->exchange.output)
		return false;
	if (error->kind == ERROR_NO_DAEMON) {
		*error = stored->list_error.kind ? stored->list_error : *name_error;
		session->outcome.daemon_missing = false;
	} else if (error->located && name_error->located && error->span.start == name_error->span.start) {
		stored_names_suggest(stored, error); /* the daemon does not know the name either */
	}
	return false;
}

bool session_run(struct session *session, struct error *error)
{
	bool good = session_prepare(session, error) &&
		    (session->place == SESSION_DAEMON ? run_in_daemon(session, error) : run_here(session, error));

	return unless_cancelled(session, good, error);
}

struct plan *session_describe(struct session *session, struct error *error)
{
	struct catalog *catalog = &session->catalog;

	if (!look_up_once(session, error))
		return NULL;
	settle_ambiguous_names(session);
	if (catalog->incomplete && !session->options.local_only && daemon_names_fetch_definitions(&catalog->daemon))
		return catalog_compile_as_daemon(catalog, session->text, session->options.length,
						 plan_options_of(session), error);
	return compile(session, plan_options_of(session), error);
}

bool session_register(struct session *session, const char *name, struct error *error)
{
	if (!prepare_for_daemon(session, error))
		return false;
	if (session_request(session, &(struct request){ .kind = REQUEST_ADD, .name = name, .text = session->text },
			    error))
		return true;
	if (error->kind == ERROR_NO_DAEMON && session->name_error.kind)
		*error = session->name_error;
	return false;
}

bool session_request(struct session *session, const struct request *request, struct error *error)
{
	return unless_cancelled(session, daemon_exchange_run(&session->exchange, request, error), error);
}

/* In front of the client's sink, to end a replay between two answers. */
struct replay_sink {
	struct sink sink;
	struct sink *output;
	const struct stop_flag *stop;
};

static bool begin_replayed(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct replay_sink *replay = CONTAINER_OF(sink, struct replay_sink, sink);

	if (stop_flag_is_raised(replay->stop))
		return error_set(error, ERROR_INCOMPLETE, "stopped before the last stored answer");
	return replay->output->begin(replay->output, tick, error);
}

static bool pass_replayed(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct sink *output = CONTAINER_OF(sink, struct replay_sink, sink)->output;

	return output->row(output, values, grade, error);
}

static bool end_replayed(struct sink *sink, struct error *error)
{
	struct sink *output = CONTAINER_OF(sink, struct replay_sink, sink)->output;

	return output->end(output, error);
}

bool session_replay(struct session *session, const char *name, const struct history_range *range, struct error *error)
{
	struct session_client *client = session->client;
	struct replay_sink replay = { .sink = { .begin = begin_replayed, .row = pass_replayed, .end = end_replayed },
				      .stop = &session->stop };
	bool complete = false;

	session->replayed = history_open(session->options.state_dir, name, range, error);
	replay.output = session->replayed ? client->open(client, history_heading(session->replayed), error) : NULL;
	session->outcome.answered =
		replay.output && history_play(session->replayed, &replay.sink, client->notices, &complete, error);
	session->outcome.inexact = !complete;
	return unless_cancelled(session, session->outcome.answered && history_intact(session->replayed, error), error);
}
