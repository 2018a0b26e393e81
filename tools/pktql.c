/* pktql: chooses the subcommand. Anything else is a query. */
#include <bpf/libbpf.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "tools/command.h"

const struct command commands[] = {
	{ "check", command_check },       { "explain", command_explain }, { "fields", command_fields },
	{ "examples", command_examples }, { "doctor", command_doctor },   { 0 },
};

int main(int argc, char **argv)
{
	static char buffer[64 << 10];

	setlocale(LC_CTYPE, ""); /* for the width of text; numbers never follow the locale */
	signal(SIGPIPE, SIG_DFL);
	libbpf_set_print(NULL);
	if (!isatty(STDOUT_FILENO))
		setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
	for (const struct command *command = commands; argc > 1 && command->name; command++)
		if (!strcmp(argv[1], command->name))
			return command->run(argc - 1, argv + 1);
	return command_query(argc, argv);
}
