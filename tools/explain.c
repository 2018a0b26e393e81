/* pktql explain: what a query does in the kernel and in userspace, and in how much memory. */
#include <inttypes.h>

#include "cql/emit/program.h"
#include "cql/types/byte_size.h"
#include "cql/types/time_parse.h"
#include "tools/command.h"
#include "tools/options.h"
#include "userspace/control/connection.h"
#include "userspace/kernel/host_check.h"
#include "userspace/kernel/maps/counter.h"
#include "userspace/kernel/maps/sizing.h"
#include "userspace/output/disassembly.h"
#include "userspace/output/expression.h"
#include "userspace/output/message.h"
#include "userspace/output/plan_tree.h"
#include "userspace/output/safe_text.h"

static const struct syntax syntax = {
	.help = "Usage: pktql explain [--bpf] [OPTION]... QUERY | -f FILE\n"
		"Show what a query runs in the kernel and what in userspace, and its tables' layout\n"
		"and memory on this host. Needs no privilege. If the daemon can be reached, also show\n"
		"which of its tables the query would share.\n"
		"\n"
		"      --bpf              also list the generated instructions\n"
		"      --mode MODE        for --bpf: xdp (default) or tc\n"
		"      --max-memory SIZE  as for a query (default: 512M)\n"
		"\n"
		"It takes, and ignores, the other options of a query.\n",
	.takes = QUERY_OPTIONS,
};

struct explainer {
	const struct plan *plan;
	struct shares shares;
	size_t cpu_count;
	struct counter_spec counters[SCAN_LIMIT];
	int table_count;
	size_t table_bytes;
};

static void step(const char *label)
{
	printf("  %-9s ", label);
}

static void step_of(const char *label, const struct expr *const *exprs, size_t count, const char *separator)
{
	if (!count)
		return;
	step(label);
	expressions_write(stdout, exprs, count, separator);
	putchar('\n');
}

/* Prints the aggregates that the scan computes, which always include a count; or else those that it leaves to
 * userspace. */
static void step_of_folds(const struct scan *scan, bool in_scan)
{
	size_t written = in_scan;

	if (in_scan) {
		step("keep");
		fputs("COUNT(*)", stdout);
	}
	for (size_t i = 0; i < scan->fold_count; i++) {
		const struct fold_source *source = &scan->sources[i];

		if (in_scan ? source->argument || !(source->count || source->value) : !source->argument)
			continue;
		if (written++)
			fputs(", ", stdout);
		else
			step("userspace");
		fold_write(stdout, &scan->folds[i]);
	}
	if (written)
		putchar('\n');
}

static void explain_table(struct explainer *explainer, const struct layouts *layouts, size_t which, uint32_t slots)
{
	const struct layout *layout = &layouts->items[which];
	size_t bytes = sizing_even_bytes(layout, slots, explainer->cpu_count);
	char label[32], size[SIZE_TEXT_SIZE];

	explainer->table_bytes += bytes;
	snprintf(label, sizeof label, "table %d", ++explainer->table_count);
	step(label);
	puts(layouts->count == 1 ? "all frames"
	     : which             ? "IPv6, and frames of 64 KiB or more"
				 : "IPv4 and non-IP frames");
	step("");
	printf("%zu-byte slots: a key of %zu bytes (%zu bits, and %zu for the %s), cells of", layout->slot_size,
	       8 * layout->key_words, layout->key_bits, layout->tag_bits, layout->tag_bits > 1 ? "pane" : "slot's use");
	for (size_t i = 0; i < layout->cell_count; i++)
		printf("%s%d", i ? "+" : " ", layout->cells[i].width);
	puts(" bytes");
	step("");
	printf("%" PRIu32 " slots x %zu CPU%s x 2 halves = %s\n", slots, explainer->cpu_count,
	       explainer->cpu_count == 1 ? "" : "s", size_format(bytes, size));
}

static void explain_scan(struct explainer *explainer, size_t which)
{
	const struct scan *scan = &explainer->plan->scans[which];
	const struct layouts *layouts = &scan->layouts;
	int64_t pane = scan->pane;
	struct counter_spec counter = { .scan_spec = &scan->scan_spec, .layouts = layouts, .paned = pane };
	char text[DURATION_TEXT_SIZE];
	uint32_t slots[2];

	printf("In the kernel, for each packet%s", scan->pass.end == END_NONE     ? ""
						   : scan->pass.end == END_SOURCE ? "'s source"
										  : "'s destination");
	printf(" (pass %zu)", which + 1);
	putchar('\n');
	if (sample_is_asked(&scan->scan_spec.sample)) {
		step("sample");
		sample_write(stdout, &scan->scan_spec.sample);
		putchar('\n');
	}
	step_of("filter", scan->pushed.items, scan->pushed.count, " AND ");
	step(scan->scan_spec.each_packet ? "send up" : "group by");
	for (size_t i = 0; i < scan->key_count; i++) {
		fputs(i ? ", " : "", stdout);
		expression_write(stdout, scan->keys[i].expr);
	}
	if (pane)
		printf("%spane of %s", scan->key_count ? ", " : "", duration_format(pane, text));
	puts(scan->scan_spec.each_packet ? " (through the ring)" : scan->key_count || pane ? "" : "nothing");
	if (!scan->scan_spec.each_packet)
		step_of_folds(scan, true);
	sizing_start(&scan->scan_spec, layouts, explainer->cpu_count,
		     sizing_first_room(explainer->shares, explainer->plan->scan_count), slots);
	for (size_t i = 0, offset = sizeof(struct manifest); !scan->scan_spec.each_packet && i < layouts->count; i++) {
		counter.places[i] =
			(struct table_place){ .offset = offset,
					      .slot_count = 2 * explainer->cpu_count * (slots[i] + EXTRA_SLOTS) };
		offset += sizing_even_bytes(&layouts->items[i], slots[i], explainer->cpu_count);
		explain_table(explainer, layouts, i, slots[i]);
	}
	explainer->counters[which] = counter;
	step_of("userspace", &scan->other_filters, scan->other_filters != NULL, "");
	step_of_folds(scan, false);
	putchar('\n');
}

static void explain_steps(struct explainer *explainer)
{
	for (size_t i = 0; i < explainer->plan->scan_count; i++)
		explain_scan(explainer, i);
	puts("In userspace, each step reading those below it");
	plan_tree_write(stdout, explainer->plan);
}

static void explain_memory(const struct explainer *explainer, size_t max_memory)
{
	char sizes[2][SIZE_TEXT_SIZE];

	printf("\nMemory, of --max-memory %s\n", size_format(max_memory, sizes[0]));
	if (explainer->table_count) {
		step("tables");
		printf("%s at the start; they grow with the traffic, within %s\n",
		       size_format(explainer->table_bytes, sizes[0]), size_format(explainer->shares.tables, sizes[1]));
	}
	step("ring");
	puts(size_format(explainer->shares.ring, sizes[0]));
	step("userspace");
	printf("at most %s\n", size_format(explainer->shares.userspace, sizes[0]));
}

static bool begin_sharing(struct sink *sink, const struct tick *tick, struct error *error)
{
	(void)sink, (void)tick, (void)error;
	puts("\nIn the daemon");
	return true;
}

static bool print_sharing(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	(void)sink, (void)grade, (void)error;
	fputs("  ", stdout);
	if (values[0].type == TYPE_TEXT)
		text_write(stdout, values[0].text.bytes, values[0].text.length);
	putchar('\n');
	return true;
}

static struct sink *open_sharing(struct reply_handler *reply_handler, const struct heading *heading,
				 struct error *error)
{
	static struct sink lines = { .begin = begin_sharing, .row = print_sharing, .end = sink_skip_end };

	(void)reply_handler;
	if (heading->count)
		return &lines;
	error_set(error, ERROR_RUNTIME, "the daemon sent no column");
	return NULL;
}

/* `explain` needs no daemon, so it is no error if none answers. */
static void explain_sharing(const struct options *options)
{
	struct error error;

	if (!connection_ask(options->runtime_dir, &(struct request){ .kind = REQUEST_SHARING, .text = options->text },
			    SECOND, &(struct reply_handler){ .heading = open_sharing }, &error) &&
	    error.kind == ERROR_RUNTIME)
		message_print(stderr, error.message);
}

static void list_program(const struct explainer *explainer, const struct program_type *type, struct error *error)
{
	struct program_spec spec = { .target = program_ethernet_ingress(type),
				     .stripe_count = (uint32_t)(2 * explainer->cpu_count),
				     .counters = explainer->counters,
				     .counter_count = explainer->plan->scan_count };
	struct arena arena = { 0 };
	struct program program;

	if (program_emit(&arena, &spec, &program, error)) {
		printf("\nBPF for %s ingress on Ethernet\n", type->name);
		for (size_t i = 0; i < LENGTH(program.functions); i++)
			disassembly_write(stdout, &program.functions[i]);
	}
	arena_free(&arena);
}

int command_explain(int argc, char **argv)
{
	bool bpf = false;
	const struct known_option own[] = { { .name = "bpf", .flag = &bpf }, { 0 } };
	struct options options;
	struct plan *plan = NULL;
	struct error error;

	if (options_parse(&options, &syntax, own, argc, argv, &error))
		plan = options_describe_query(&options, &error);
	if (plan) {
		struct error unknown;
		size_t cpu_count = host_cpu_count(&unknown);
		struct explainer explainer = { .plan = plan,
					       .shares = sizing_shares(options.run.max_memory),
					       .cpu_count = cpu_count ? cpu_count : 1 };

		explain_steps(&explainer);
		explain_memory(&explainer, options.run.max_memory);
		explain_sharing(&options);
		if (bpf)
			list_program(&explainer,
				     options.run.attach.mode == ATTACH_TC ? &tc_program_type : &xdp_program_type,
				     &error);
	}
	plan_free(plan);
	return options_finish(&options, &error);
}
