#include "tools/arguments.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/suggest.h"
#include "cql/types/time_parse.h"
#include "cql/types/value.h"
#include "userspace/control/protocol.h"
#include "userspace/store/write/store.h"

enum { FIRST_LONG_CODE = 256 }; /* getopt's code for an option with no letter is this plus its index */

/* The known options as getopt takes them, and then --help and --version. */
struct getopt_view {
	struct option options[KNOWN_OPTION_LIMIT + 3];
	char letters[2 * KNOWN_OPTION_LIMIT + sizeof "+:hV"];
};

static struct getopt_view view_of(const struct known_option *known, const char *mode)
{
	struct getopt_view view = { 0 };
	char *letters = stpcpy(stpcpy(view.letters, mode), ":hV");
	int i = 0;

	for (; i < KNOWN_OPTION_LIMIT && known[i].name; i++) {
		view.options[i] = (struct option){ .name = known[i].name,
						   .has_arg = known[i].flag ? no_argument : required_argument,
						   .val = known[i].letter ? known[i].letter : FIRST_LONG_CODE + i };
		if (known[i].letter)
			*letters++ = known[i].letter;
		if (known[i].letter && !known[i].flag)
			*letters++ = ':';
	}
	view.options[i++] = (struct option){ .name = "help", .val = 'h' };
	view.options[i] = (struct option){ .name = "version", .val = 'V' };
	return view;
}

static bool take(struct known_option *option, const char *value, struct error *error)
{
	struct word_list *words = option->each;

	if (option->once && option->given)
		return error_set(error, ERROR_USAGE, "--%s can be given only once", option->name);
	option->given = true;
	if (option->flag)
		return *option->flag = true;
	if (!*value)
		return error_set(error, ERROR_USAGE, "--%s needs a value", option->name);
	if (!words) {
		*(option->once ? option->once : option->last) = value;
		return true;
	}

	const char **items = reallocarray(words->items, words->count + 1, sizeof *items);

	if (!items)
		return error_no_memory(error);
	words->items = items;
	items[words->count++] = value;
	return true;
}

static bool refuse(const struct option *options, const char *argument, int problem, struct error *error)
{
	char name[64];
	struct suggest suggest = { .typed = name };

	if (problem == ':')
		return error_set(error, ERROR_USAGE, "%s needs a value", argument);
	if (optopt && strncmp(argument, "--", 2) != 0)
		return error_set(error, ERROR_USAGE, "unknown option -%c; try --help", optopt);
	snprintf(name, sizeof name, "%.*s", (int)strcspn(argument + 2, "="), argument + 2);
	if (optopt)
		return error_set(error, ERROR_USAGE, "--%s takes no value", name);
	for (; options->name; options++)
		suggest_offer(&suggest, options->name);
	if (suggest.best)
		return error_set(error, ERROR_USAGE, "unknown option --%s; did you mean --%s?", name, suggest.best);
	return error_set(error, ERROR_USAGE, "unknown option --%s; try --help", name);
}

/* A query may open with a comment, which looks like a long option. It is told apart by a space or newline before any
 * '='. */
static int find_commented_query(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (!strncmp(argv[i], "--", 2) && strchr(argv[i], '\n') &&
		    strcspn(argv[i], " \n") < strcspn(argv[i], "="))
			return i;
	return 0;
}

static _Noreturn void print_and_exit(int code, const char *help)
{
	if (code == 'h')
		fputs(help, stdout);
	else
		printf("%s " PKTQL_VERSION "\n", program_invocation_short_name);
	exit(fflush(stdout) ? ERROR_RUNTIME : 0);
}

bool arguments_read(struct known_option *known, const char *help, int argc, char **argv, int *first,
		    struct error *error)
{
	static char placeholder[] = "";
	struct getopt_view view = view_of(known, "");
	int commented = find_commented_query(argc, argv);
	char *query = argv[commented];

	if (commented)
		argv[commented] = placeholder;
	optind = 0; /* getopt starts afresh */
	for (int code; (code = getopt_long(argc, argv, view.letters, view.options, NULL)) != -1;) {
		size_t place = 0;

		if (code == '?' || code == ':')
			return refuse(view.options, argv[optind - 1], code, error);
		if (code == 'h' || code == 'V')
			print_and_exit(code, help);
		while (view.options[place].val != code)
			place++;
		if (!take(&known[place], optarg == placeholder ? query : optarg, error))
			return false;
	}
	for (int i = optind; i < argc; i++)
		if (argv[i] == placeholder)
			argv[i] = query;
	*first = optind;
	return true;
}

int arguments_first_operand(const struct known_option *known, int argc, char **argv, bool *ambiguous)
{
	struct getopt_view view = view_of(known, "+");

	*ambiguous = false;
	optind = 0;
	for (int code; (code = getopt_long(argc, argv, view.letters, view.options, NULL)) != -1;)
		*ambiguous = code == '?' && !optopt && !strchr(argv[optind - 1], '=');
	return optind < argc ? optind : argc;
}

const char *arguments_other_than(const struct known_option *known, const char *takes)
{
	char word[32];

	for (; known->name; known++) {
		snprintf(word, sizeof word, " %s ", known->name);
		if (known->given && !strstr(takes, word) && !strstr(" runtime-dir state-dir ", word))
			break;
	}
	return known->name;
}

static const char *folder_from(const char *variable, const char *usual)
{
	const char *value = getenv(variable);

	return value && *value ? value : usual;
}

const char *arguments_runtime_dir(void)
{
	return folder_from("PKTQL_RUNTIME_DIR", DEFAULT_RUNTIME_DIR);
}

const char *arguments_state_dir(void)
{
	return folder_from("PKTQL_STATE_DIR", DEFAULT_STATE_DIR);
}

const char *const attach_mode_names[3] = { [ATTACH_AUTO] = "auto", [ATTACH_XDP] = "xdp", [ATTACH_TC] = "tc" };
const char *const attach_direction_names[3] = { "in", "out", "inout" };

/* Sets `choice` to the index of the word among the three. */
static bool argument_choice(const char *option, const char *text, const char *const choices[3], int *choice,
			    struct error *error)
{
	for (int i = 0; text && i < 3; i++) {
		if (!strcasecmp(text, choices[i])) {
			*choice = i;
			return true;
		}
	}
	return !text || error_set(error, ERROR_USAGE, "%s takes %s, %s or %s, not '%s'", option, choices[0], choices[1],
				  choices[2], text);
}

bool argument_attach_options(const char *mode, const char *direction, struct attach_options *options,
			     struct error *error)
{
	enum { IN, OUT, BOTH };
	int hook = ATTACH_AUTO, sides = options->mirror ? IN : BOTH;

	if (!argument_choice("--mode", mode, attach_mode_names, &hook, error) ||
	    !argument_choice("-Q", direction, attach_direction_names, &sides, error))
		return false;
	options->mode = hook;
	options->in = sides != OUT;
	options->out = sides != IN;
	if (options->mirror && options->out)
		return error_set(error, ERROR_USAGE, "a --mirror port only receives, so -Q %s does not go with it",
				 direction);
	if (options->mirror && options->mode == ATTACH_TC)
		return error_set(error, ERROR_USAGE,
				 "--mirror counts in native XDP; at tc, use --promisc in its place");
	return true;
}

bool argument_number(const char *option, const char *text, uint32_t least, uint32_t most, uint32_t *number,
		     struct error *error)
{
	struct value value;

	if (!text)
		return true;
	if (!value_parse(TYPE_INT, text, strlen(text), &value) || value.integer < least || value.integer > most)
		return error_set(error, ERROR_USAGE, "%s takes a number from %" PRIu32 " to %" PRIu32 ", not '%s'",
				 option, least, most, text);
	*number = (uint32_t)value.integer;
	return true;
}

bool argument_duration(const char *option, const char *text, int64_t least, int64_t *duration, struct error *error)
{
	return !text || (duration_parse(text, strlen(text), duration) && *duration >= least) ||
	       error_set(error, ERROR_USAGE, "%s takes a duration such as 500ms, 30s or 5m, not '%s'%s", option, text,
			 duration_hint(text));
}

bool argument_time(const char *option, const char *text, int64_t now, int64_t *time, struct error *error)
{
	return !text || time_parse(text, strlen(text), now, time) ||
	       error_set(error, ERROR_USAGE,
			 "%s needs a time, such as 03:10, '2h ago' or 2024-03-09T23:59:50Z, not '%s'%s", option, text,
			 duration_hint(text));
}
