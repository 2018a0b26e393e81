/* pktql: chooses the subcommand. Anything else is a query. */
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cql/exec/memory/budget.h"
#include "tools/command.h"
#include "tools/options.h"
#include "userspace/control/table_transfer.h"

const struct command commands[] = {
	{ .name = "check", .run = command_check },   { .name = "explain", .run = command_explain },
	{ .name = "fields", .run = command_fields }, { .name = "examples", .run = command_examples },
	{ .name = "doctor", .run = command_doctor }, { .name = "add", .run = command_add },
	{ .name = "rm", .run = command_rm },         { .name = "ls", .run = command_ls },
	{ .name = "reload", .run = command_reload }, { .name = "show", .run = command_show },
	{ .name = "tail", .run = command_tail },     { .name = "history", .run = command_history },
	{ .name = "maps", .run = command_maps },     { .name = "status", .run = command_status },
	{ .name = "feed", .run = command_feed },     { .name = "alerts", .run = command_alerts },
	{ .name = "top", .run = command_top },       { .name = "whois", .run = command_whois },
	{ .name = "export", .run = command_export }, { 0 },
};

static const struct command *find_command(const struct command *among, const char *word)
{
	for (; word && among->name; among++)
		if (!strcmp(word, among->name))
			return among;
	return NULL;
}

/* Options may come before the command's name. A command's own options are not known until it is found, so a word
 * after one of those may be its value, and the search then goes on. */
bool command_dispatch(const struct command *among, int argc, char **argv, int *status)
{
	const struct command *command = NULL;
	int at = 0;

	for (bool ambiguous = true; !command && ambiguous && at < argc; command = find_command(among, argv[at]))
		at += options_first_operand(argc - at, argv + at, &ambiguous);
	if (!command)
		return false;

	char *word = argv[at];

	memmove(argv + 2, argv + 1, (at - 1) * sizeof *argv);
	argv[1] = word;
	*status = command->run(argc - 1, argv + 1);
	return true;
}

/* A standard descriptor that is closed would be given to the next thing that is opened. This takes its place, opened
 * the wrong way round, so that using it still fails. */
static void reserve_standard_descriptors(void)
{
	for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
		if (fcntl(descriptor, F_GETFD) < 0)
			open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

int main(int argc, char **argv)
{
	static char buffer[64 << 10];

	reserve_standard_descriptors();
	setlocale(LC_CTYPE, "C.UTF-8"); /* text is UTF-8 whatever the user's locale, and tables need its width */
	signal(SIGPIPE, SIG_DFL);
	libbpf_set_print(NULL);
	budget_set_up_allocator();
	if (!isatty(STDOUT_FILENO))
		setvbuf(stdout, buffer, _IOFBF, sizeof buffer);

	if (argc > 1 && !strcmp(argv[1], TABLE_TRANSFER_COMMAND))
		return command_send_table(argc - 1, argv + 1);

	int status;

	return command_dispatch(commands, argc, argv, &status) ? status : command_query(argc, argv);
}
