/* pktql [OPTION]... QUERY: a one-off query, over files or live. */
#include <string.h>
#include <unistd.h>

#include "cql/types/nearest.h"
#include "tools/command.h"
#include "tools/options.h"
#include "userspace/output/message.h"
#include "userspace/output/progress.h"

static const struct syntax syntax = {
	"Usage: pktql -i IFACE [OPTION]... QUERY     watch live traffic\n"
	"       pktql -r FILE [OPTION]... QUERY      read a capture\n"
	"       pktql COMMAND [ARGUMENT]...\n"
	"Answer a continuous query (SQL with windows) over packets.\n"
	"\n"
	"  -i, --interface IFACE  watch an interface; repeatable\n"
	"  -r, --read FILE        read pcap or pcapng, plain or gzip; repeatable; - is stdin\n"
	"  -f, --file FILE        read the query from a file\n"
	"  -o, --output FORMAT    table (default), csv or json\n"
	"  -d, --duration TIME    stop after this long, as on Ctrl-C\n"
	"  -Q, --direction WHICH  in, out or inout (default)\n"
	"      --mode MODE        the ingress hook: auto (default, which is tc), xdp or tc\n"
	"      --promisc          also receive frames meant for other hosts\n"
	"      --max-memory SIZE  kernel tables plus userspace state (default: 512M)\n"
	"      --lateness TIME    how long to wait for late packets from a pipe (default: 10s)\n"
	"      --strict           exit 5 if any window was partial\n"
	"  -h, --help             print this help\n"
	"  -V, --version          print the version\n"
	"\n"
	"Commands, each with its own --help:\n"
	"  check QUERY            say whether a query is valid\n"
	"  explain QUERY          show what would run in the kernel, and in how much memory\n"
	"  fields                 list the columns of packets\n"
	"  examples [NAME]        list ready-made queries, or print one\n"
	"  doctor [IFACE]...      check that live queries can run here\n"
	"\n"
	"The top talkers, every second:\n"
	"  sudo pktql -i eth0 'SELECT src_ip, COUNT(*) AS packets, SUM(len) AS bytes\n"
	"      FROM packets [TUMBLE 1s] GROUP BY src_ip ORDER BY bytes DESC LIMIT 10'\n"
	"\n"
	"Exit status: 0 done; 1 failed at run time; 2 wrong usage or query; 3 missing privilege\n"
	"or kernel feature; 5 incomplete answer. See pktql(1) and pktql-query(7).\n",
	QUERY_OPTIONS,
};

static volatile sig_atomic_t stop;

static void request_stop(int signal)
{
	(void)signal;
	stop = true;
}

/* A second signal of a kind kills, for when the output is blocked and what is pending cannot be printed. */
static void catch_signals(void)
{
	struct sigaction action = { .sa_handler = request_stop, .sa_flags = SA_RESTART | (int)SA_RESETHAND };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

struct console {
	struct notices notices;
	struct sink *output;
	struct progress progress;
};

static void clear_console(struct console *console)
{
	progress_clear(&console->progress);
	output_withdraw(console->output);
}

static void say(struct notices *notices, const char *message)
{
	clear_console((struct console *)notices);
	message_print(stderr, message);
}

/* One word is no query, and was probably meant as a command. */
static bool check_command(const struct options *options, struct error *error)
{
	const char *word = options->operand_count ? options->operands[0] : " ";
	struct nearest nearest = { .typed = word };

	if (options->run.file_count || options->run.iface_count || word[strcspn(word, " \t\n(*")] ||
	    !strcasecmp(word, "select"))
		return true;
	for (const struct command *command = commands; command->name; command++)
		nearest_offer(&nearest, command->name);
	if (nearest.best)
		return error_set(error, ERROR_USAGE, "unknown command '%s'; did you mean %s?", word, nearest.best);
	return error_set(error, ERROR_USAGE, "unknown command '%s'; try --help", word);
}

static bool check_input(const struct run *run, struct error *error)
{
	if (run->file_count && run->iface_count)
		return error_set(error, ERROR_USAGE, "give either -i or -r, not both");
	if (!run->file_count && !run->iface_count)
		return error_set(error, ERROR_USAGE,
				 "no input given; watch an interface with -i, or read a capture with -r");
	if (run->file_count && !(run->in && run->out))
		return error_set(error, ERROR_USAGE, "-Q is for -i; with a capture, write WHERE direction = '%s'",
				 run->in ? "in" : "out");
	if (run->file_count && (run->promiscuous || run->mode != MODE_AUTO))
		return error_set(error, ERROR_USAGE, "%s is for -i, and means nothing with -r",
				 run->promiscuous ? "--promisc" : "--mode");
	return true;
}

static bool answer(struct options *options, const struct plan *plan, struct error *error)
{
	struct console console = { { say }, .output = output_open(options->format, stdout, &plan->heading, error) };
	struct run *run = &options->run;
	struct error closing;

	if (!console.output)
		return false;
	run->plan = plan;
	run->output = console.output;
	run->notices = &console.notices;
	run->previews = output_redraws(options->format, stdout);
	run->stop = &stop;
	run->progress = plan->heading.streamed && isatty(STDOUT_FILENO) ? NULL : &console.progress;
	catch_signals();

	bool good = run->file_count ? run_files(run, error) : run_live(run, error);

	clear_console(&console);
	if (!output_close(console.output, run->answered, &closing) && good) {
		*error = closing;
		return false;
	}
	if (good)
		error->kind = ERROR_NONE;
	if (good && options->strict && run->inexact)
		return error_set(error, ERROR_INCOMPLETE, "the answer was partial, and --strict was given");
	return good;
}

int command_query(int argc, char **argv)
{
	struct options options;
	struct plan *plan = NULL;
	struct error error;

	if (options_parse(&options, &syntax, argc, argv, &error) && check_command(&options, &error) &&
	    options_read_query(&options, &error))
		plan = options_compile(&options, options.run.iface_count, &error);
	if (plan && check_input(&options.run, &error))
		answer(&options, plan, &error);
	plan_free(plan);

	bool late = options.run.late;
	int status = options_finish(&options, &error);

	return !status && late ? ERROR_INCOMPLETE : status;
}
