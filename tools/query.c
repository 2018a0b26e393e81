/* pktql [OPTION]... QUERY: a one-off query, over files, live or in the daemon. */
#include <string.h>
#include <unistd.h>

#include "cql/types/suggest.h"
#include "tools/command.h"
#include "tools/console.h"
#include "tools/remote.h"
#include "userspace/engine/signals.h"

static const struct syntax syntax = {
	"Usage: pktql -i IFACE [OPTION]... QUERY     watch live traffic\n"
	"       pktql -r FILE [OPTION]... QUERY      read a capture\n"
	"       pktql [OPTION]... QUERY              watch what the daemon watches\n"
	"       pktql COMMAND [ARGUMENT]...\n"
	"Answer a continuous query (SQL with windows) over packets.\n"
	"\n"
	"  -i, --interface IFACE  watch an interface, or any for all; repeatable\n"
	"  -r, --read FILE        read pcap or pcapng, plain or gzip; repeatable; - is stdin\n"
	"      --stream NAME=FILE a stream from CSV, JSON Lines or XML; - is stdin\n"
	"      --table NAME=FILE  a table, likewise, or from a list of networks or .mmdb\n"
	"  -f, --file FILE        read the statements from a file\n" OUTPUT_HELP
	"  -d, --duration TIME    stop after this long, as on Ctrl-C\n"
	"  -Q, --direction WHICH  in, out or inout (default)\n"
	"      --mode MODE        the ingress hook: auto (default, which is tc), xdp or tc\n"
	"      --promisc          also receive frames meant for other hosts\n"
	"      --mirror           the port only receives copies: count them in XDP, then discard them\n"
	"      --max-memory SIZE  kernel tables plus userspace state (default: 512M)\n"
	"      --lateness TIME    how long to wait for late rows from a pipe (default: 10s)\n"
	"      --shed-above PPS   sample above this many packets a second, or never\n"
	"                         (default: only when the machine cannot keep up)\n"
	"      --seed N           draw the same sample from files each time\n"
	"      --strict           exit 5 if any window was estimated or partial\n" RUNTIME_DIR_HELP STATE_DIR_HELP
	"  -h, --help             print this help\n"
	"  -V, --version          print the version\n"
	"\n"
	"Commands, each with its own --help:\n"
	"  top [-i IFACE]         show rates, talkers, ports and conversations, full-screen\n"
	"  check QUERY            say whether a query is valid\n"
	"  explain QUERY          show what would run in the kernel, and in how much memory\n"
	"  fields                 list the columns of packets\n"
	"  examples [NAME]        list ready-made queries, or print one\n"
	"  doctor [IFACE]...      check that live queries can run here\n"
	"  whois FILE...          turn saved WHOIS text into a table of who holds what\n"
	"\n"
	"Commands for the daemon, pktqld:\n"
	"  add NAME QUERY         register a standing query\n"
	"  rm NAME                remove one, and keep its history\n"
	"  ls                     list them\n"
	"  show NAME              print the latest answer\n"
	"  tail NAME              print each new answer\n"
	"  history NAME           print stored answers\n"
	"  alerts [NAME]...       print what is firing and has fired, or deliver it\n"
	"  maps [NAME]            show the kernel tables\n"
	"  status                 show interfaces, hooks, memory and losses\n"
	"  feed STREAM [FILE]     send rows to a declared stream\n"
	"  reload                 read the config file and queries.d again\n"
	"  export KIND ...        send answers on, as ipfix or to clickhouse\n"
	"\n"
	"The top talkers, every second:\n"
	"  sudo pktql -i eth0 'SELECT src_ip, COUNT(*) AS packets, SUM(len) AS bytes\n"
	"      FROM packets [TUMBLE 1s] GROUP BY src_ip ORDER BY bytes DESC LIMIT 10'\n"
	"\n"
	"Exit status: 0 done; 1 failed at run time; 2 wrong usage or query; 3 missing privilege\n"
	"or kernel feature; 4 daemon unreachable; 5 incomplete answer.\n"
	"See pktql(1) and pktql-query(7).\n",
	QUERY_OPTIONS,
};

static bool is_standalone(const struct options *options)
{
	return options->run.file_count || options->run.iface_count || options->inquiry.inputs.count ||
	       options->inquiry.inputs.stored.history_source_count;
}

/* One word is no query, and was probably meant as a command. */
static bool check_command(const struct options *options, struct error *error)
{
	const char *word = options->operand_count ? options->operands[0] : " ";
	struct suggest suggest = { .typed = word };

	if (is_standalone(options) || word[strcspn(word, " \t\n(*")] || !strcasecmp(word, "select"))
		return true;
	for (const struct command *command = commands; command->name; command++)
		suggest_offer(&suggest, command->name);
	if (suggest.best)
		return error_set(error, ERROR_USAGE, "unknown command '%s'; did you mean %s?", word, suggest.best);
	return error_set(error, ERROR_USAGE, "unknown command '%s'; try --help", word);
}

static bool check_input(const struct options *options, struct error *error)
{
	const struct run *run = &options->run;

	if (run->file_count && run->iface_count)
		return error_set(error, ERROR_USAGE, "give either -i or -r, not both");
	if (!is_standalone(options) && options->standalone)
		return error_set(
			error, ERROR_USAGE,
			"--%s needs -i or -r; without them the query runs in the daemon, with its hooks and limits",
			options->standalone);
	if (!run->iface_count && run->attach.mirror)
		return error_set(error, ERROR_USAGE, "--mirror is for -i, and means nothing with -r");
	if (!run->iface_count && !(run->attach.in && run->attach.out))
		return error_set(error, ERROR_USAGE, "-Q is for -i; with a capture, write WHERE direction = '%s'",
				 run->attach.in ? "in" : "out");
	if (run->iface_count && options->seeded)
		return error_set(error, ERROR_USAGE, "--seed is for files; a live sample cannot be repeated");
	if (!run->iface_count && (run->attach.promiscuous || run->attach.mode != ATTACH_AUTO))
		return error_set(error, ERROR_USAGE, "%s is for -i, and means nothing with -r",
				 run->attach.promiscuous ? "--promisc" : "--mode");
	return true;
}

static bool check_plan(const struct options *options, const struct plan *plan, struct error *error)
{
	if (plan->reads_history && options->run.iface_count)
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
	if (plan->scan_count && !options->run.file_count && !options->run.iface_count)
		return error_set(error, ERROR_USAGE,
				 "the query reads packets; watch an interface with -i, or read a capture with -r");
	return true;
}

static bool run_here(struct options *options, const struct plan *plan, struct error *error)
{
	struct console console = console_make();
	struct run *run = &options->run;

	console.output = output_open(options->format, stdout, &plan->heading, error);
	if (!console.output)
		return false;
	run->plan = plan;
	run->row_sources = options->inquiry.inputs.row_sources;
	run->output = console.output;
	run->flush = output_flush;
	run->notices = options->inquiry.inputs.listener = &console.notices;
	run->previews = output_redraws(options->format, stdout);
	run->stop = signals_catch();
	run->progress = plan->heading.streamed && isatty(STDOUT_FILENO) ? NULL : &console.progress;

	bool good = run->iface_count ? run_live(run, error) : run_files(run, error);

	options->inquiry.inputs.listener = &options->notices;
	run->incomplete |= inputs_had_bad_rows(&options->inquiry.inputs);
	return console_close(&console, good, run->answered, error);
}

static bool answer_here(struct options *options, struct error *error)
{
	struct plan *plan = options->run.iface_count
				    ? inquiry_compile(&options->inquiry, error)
				    : inquiry_compile_for_files(&options->inquiry, &options->run, error);
	bool good = plan && check_plan(options, plan, error) && inputs_match(&options->inquiry.inputs, plan, error) &&
		    run_here(options, plan, error);

	run_close_captures(&options->run);
	plan_free(plan);
	return good;
}

static bool answer_remotely(struct options *options, struct error *error)
{
	struct request request = { REQUEST_QUERY, .previews = output_redraws(options->format, stdout) };
	struct error doubt;

	if (!inquiry_check_for_daemon(&options->inquiry, &doubt, error))
		return false;
	if (remote_follow(options, request, error))
		return true;
	if (error->kind == ERROR_NO_DAEMON && doubt.kind && !options->run.answered)
		*error = options->inquiry.inputs.stored.trouble.kind ? options->inquiry.inputs.stored.trouble : doubt;
	else if (error->located && doubt.kind && doubt.located && error->span.start == doubt.span.start)
		stored_name_all(&options->inquiry.inputs.stored, error); /* the daemon does not know the name either */
	return false;
}

int command_query(int argc, char **argv)
{
	struct options options;
	struct error error;

	if (options_parse(&options, &syntax, NULL, argc, argv, &error) && check_command(&options, &error) &&
	    options_read_query(&options, &error) &&
	    (is_standalone(&options) || inquiry_find_history(&options.inquiry, &error)) &&
	    check_input(&options, &error) &&
	    (is_standalone(&options) ? answer_here : answer_remotely)(&options, &error)) {
		error.kind = ERROR_NONE;
		if (options.strict && options.run.inexact)
			error_set(&error, ERROR_INCOMPLETE,
				  "the answer was estimated, partial or incomplete, and --strict was given");
	}

	return options_finish(&options, &error);
}
