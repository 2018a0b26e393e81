/* pktql [OPTION]... QUERY: a one-off query, over files, live or in the daemon. */
#include <string.h>

#include "cql/types/suggest.h"
#include "tools/closed_pipe.h"
#include "tools/command.h"
#include "tools/options.h"
#include "tools/signals.h"

static const struct syntax syntax = {
	.help = "Usage: pktql -i IFACE [OPTION]... QUERY     watch live traffic\n"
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
		"      --threads N        read files and history on at most N threads\n"
		"                         (default: one for each CPU, up to 8)\n"
		"      --lateness TIME    how long to wait for late rows from a pipe (default: 10s)\n"
		"      --shed-above PPS   sample above this many packets a second, or never\n"
		"                         (default: only when the machine cannot keep up)\n"
		"      --seed N           draw the same sample from files each time\n"
		"      --strict           exit 5 if any window was estimated or partial\n" RUNTIME_DIR_HELP
			STATE_DIR_HELP "  -h, --help             print this help\n"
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
	.takes = QUERY_OPTIONS,
};

/* A single word cannot be a query, and was probably meant as a command. */
static bool check_command(const struct options *options, struct error *error)
{
	const char *word = options->operand_count ? options->operands[0] : " ";
	struct suggest suggest = { .typed = word };
	bool has_input = options->run.file_count || options->run.iface_count || options->named_path_count;

	if (has_input || word[strcspn(word, " \t\n(*")] || !strcasecmp(word, "select"))
		return true;
	for (const struct command *command = commands; command->name; command++)
		suggest_offer(&suggest, command->name);
	if (suggest.best)
		return error_set(error, ERROR_USAGE, "unknown command '%s'; did you mean %s?", word, suggest.best);
	return error_set(error, ERROR_USAGE, "unknown command '%s'; try --help", word);
}

static bool check_input(const struct options *options, enum session_place place, struct error *error)
{
	const struct run_options *run = &options->run;

	if (run->file_count && run->iface_count)
		return error_set(error, ERROR_USAGE, "give either -i or -r, not both");
	/* A query over stored answers seems to be for the daemon if it has a syntax error, so that is told first. */
	if (place == SESSION_DAEMON && options->local_option)
		return session_prepare(options->session, error) &&
		       error_set(error, ERROR_USAGE,
				 "--%s needs -i or -r; without them the query runs in the daemon, with its hooks and "
				 "limits",
				 options->local_option);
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

/* A run over files ends by itself, or by SIGPIPE, so only the others need their output watched. */
static bool run(struct options *options, enum session_place place, struct error *error)
{
	struct session *session = options->session;
	struct closed_pipe_watch watch;

	if (place != SESSION_FILES && !closed_pipe_watch_start(&watch, session, error))
		return false;
	signals_stop_session(session);

	bool good = session_run(session, error);

	if (place != SESSION_FILES)
		closed_pipe_watch_end(&watch);
	if (session_outcome(session)->daemon_missing) {
		struct error cause = *error;

		error_set(error, cause.kind, "without -i IFACE or -r FILE a query runs in the daemon, but %s",
			  cause.message);
	}
	return options_close_console(options, good, error);
}

int command_query(int argc, char **argv)
{
	struct options options;
	enum session_place place;
	struct error error;

	if (options_parse(&options, &syntax, NULL, argc, argv, &error) && check_command(&options, &error) &&
	    options_read_query(&options, &error) && options_open_session(&options, &options.console.client, &error) &&
	    session_locate(options.session, &place, &error) && check_input(&options, place, &error) &&
	    session_prepare(options.session, &error) && run(&options, place, &error) && options.strict &&
	    session_outcome(options.session)->inexact)
		error_set(&error, ERROR_INCOMPLETE,
			  "the answer was estimated, partial or incomplete, and --strict was given");
	return options_finish(&options, &error);
}
