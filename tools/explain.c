/* pktql explain: what a query does, which half does it, and in how much memory. */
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
	"Usage: pktql explain [--bpf] [OPTION]... QUERY | -f FILE\n"
	"Show what a query runs in the kernel and what in userspace, and its tables' layout\n"
	"and memory on this host. Needs no privilege. If the daemon can be reached, also show\n"
	"which of its tables the query would share.\n"
	"\n"
	"      --bpf              also list the generated instructions\n"
	"      --mode MODE        for --bpf: xdp (default) or tc\n"
	"      --max-memory SIZE  as for a query (default: 512M)\n"
	"\n"
	"It takes, and ignores, the other options of a query.\n",
	QUERY_OPTIONS,
};

struct explainer {
	const struct plan *plan;
	const struct leaf *leaf; /* being explained */
	const struct logical *logical;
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

/* The folds that one half computes. The lower half always counts. */
static void step_of_folds(const struct logical *logical, const struct scan *scan, bool lower)
{
	size_t written = lower;

	if (lower) {
		step("keep");
		fputs("COUNT(*)", stdout);
	}
	for (size_t i = 0; i < logical->fold_count; i++) {
		const struct fold_source *source = &scan->sources[i];

		if (lower ? source->argument || !(source->count || source->value) : !source->argument)
			continue;
		if (written++)
			fputs(", ", stdout);
		else
			step("keep");
		fold_write(stdout, &logical->folds[i]);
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

static void explain_lower(struct explainer *explainer, size_t which)
{
	const struct scan *scan = &explainer->plan->scans[which];
	const struct layouts *layouts = &scan->layouts;
	int64_t pane = scan->pane;
	struct counter_spec counter = { &scan->lower, layouts, .paned = pane };
	char text[DURATION_TEXT_SIZE];
	uint32_t slots[2];

	printf("In the kernel, for each packet%s", explainer->logical->pass_count == 1   ? ""
						   : which > explainer->leaf->first_scan ? "'s destination"
											 : "'s source");
	if (explainer->plan->circuit)
		printf(" (pass %zu)", scan->leaf + 1);
	putchar('\n');
	if (sample_is_asked(&scan->lower.sample)) {
		step("sample");
		sample_write(stdout, &scan->lower.sample);
		putchar('\n');
	}
	step_of("filter", scan->pushed.items, scan->pushed.count, " AND ");
	step(scan->lower.single ? "send up" : "group by");
	for (size_t i = 0; i < scan->key_count; i++) {
		fputs(i ? ", " : "", stdout);
		expression_write(stdout, scan->keys[i].expr);
	}
	if (pane)
		printf("%spane of %s", scan->key_count ? ", " : "", duration_format(pane, text));
	puts(scan->lower.single ? " (through the ring)" : scan->key_count || pane ? "" : "nothing");
	if (!scan->lower.single)
		step_of_folds(explainer->logical, scan, true);
	sizing_start(&scan->lower, layouts, explainer->cpu_count,
		     sizing_first_room(explainer->shares, explainer->plan->scan_count), slots);
	for (size_t i = 0, offset = sizeof(struct manifest); !scan->lower.single && i < layouts->count; i++) {
		counter.places[i] = (struct table_place){ offset, 2 * explainer->cpu_count * (slots[i] + EXTRA_SLOTS) };
		offset += sizing_even_bytes(&layouts->items[i], slots[i], explainer->cpu_count);
		explain_table(explainer, layouts, i, slots[i]);
	}
	explainer->counters[which] = counter;
	putchar('\n');
}

static void explain_upper(const struct explainer *explainer)
{
	const struct logical *logical = explainer->logical;
	const struct scan *scan = &explainer->plan->scans[explainer->leaf->first_scan];
	char range[DURATION_TEXT_SIZE], slide[DURATION_TEXT_SIZE];

	printf("In userspace, for each %s\n", scan->lower.single ? "packet" : "of those groups");
	for (size_t i = 0; i < logical->pass_count; i++)
		step_of("filter", &scan[i].residue, scan[i].residue != NULL, "");
	if (logical->shape == SHAPE_GROUPS) {
		step_of("merge by", logical->keys.items, logical->keys.count, ", ");
		step_of_folds(logical, scan, false);
		step("window");
		if (logical->window.range)
			printf("the last %s, every %s\n", duration_format(logical->window.range, range),
			       duration_format(logical->window.slide, slide));
		else
			puts("everything, answered at the end");
	}
	step_of("having", &logical->having, logical->having != NULL, "");
	for (size_t i = 0; i < logical->orders.count; i++) {
		step(i ? "then by" : "order by");
		expression_write(stdout, logical->orders.items[i].expr);
		puts(logical->orders.items[i].descending ? " DESC" : "");
	}
	if (logical->limit >= 0) {
		step("limit");
		printf("%" PRId64 "\n", logical->limit);
	}
	step_of("select", logical->outputs.items, logical->outputs.count, ", ");
}

static void explain_steps(struct explainer *explainer)
{
	const struct plan *plan = explainer->plan;

	for (size_t leaf = 0; leaf < plan->leaf_count; leaf++) {
		explainer->leaf = &plan->leaves[leaf];
		explainer->logical = explainer->leaf->logical;
		for (size_t i = 0; i < explainer->logical->pass_count; i++)
			explain_lower(explainer, explainer->leaf->first_scan + i);
		explain_upper(explainer);
		fputs(plan->circuit ? "\n" : "", stdout);
	}
	if (plan->circuit) {
		puts("In userspace, for each row that comes or goes");
		plan_tree_write(stdout, plan);
	}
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
	static struct sink lines = { begin_sharing, print_sharing, sink_skip_end };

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

	if (!connection_ask(options->runtime_dir, &(struct request){ REQUEST_SHARING, .text = options->inquiry.text },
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
	const struct known_option own[] = { { "bpf", .flag = &bpf }, { 0 } };
	struct options options;
	struct plan *plan = NULL;
	struct error error;

	if (options_parse(&options, &syntax, own, argc, argv, &error) && options_read_query(&options, &error))
		plan = inquiry_compile_anywhere(&options.inquiry, &error);
	if (plan) {
		struct error unknown;
		size_t cpu_count = host_cpu_count(&unknown);
		struct explainer explainer = { plan, .shares = sizing_shares(options.run.max_memory),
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
