/* pktql whois: saved WHOIS answers and registry dumps as a table. */
#include <string.h>

#include "tools/command.h"
#include "tools/options.h"
#include "userspace/whois/attributes.h"

static const struct syntax syntax = {
	.help = "Usage: pktql whois [OPTION]... FILE...\n"
		"Turn saved WHOIS answers and registry dumps into a table. Files are plain or gzip; - is stdin.\n"
		"No registry is contacted.\n"
		"\n"
		"      --type TYPE        ip (default), as, domain, or another tree's name\n"
		"      --trees FILE       parse by these trees, not the default ones\n"
		"      --print-trees      print the default trees, as XML to start from\n"
		"      --report           print how complete each field is, and the commonest\n"
		"                         keywords that no node matched, in place of the table\n"
		"  -o, --output FORMAT    table (default), csv or json\n"
		"\n"
		"Traffic by network owner:\n"
		"  pktql whois -o csv answers/*.txt >owners.csv\n"
		"  pktql -r trace.pcap --table owners=owners.csv 'SELECT org, SUM(len) FROM packets\n"
		"      LEFT JOIN owners ON src_ip <<= owners.prefix GROUP BY org'\n",
	.takes = " output ",
};

struct choices {
	const char *trees, *type; /* or NULL */
	bool print_trees, report;
};

static bool print(const struct options *options, struct whois_record_builder *record_builder, struct error *error)
{
	const struct whois_tree *tree = record_builder->tree;
	struct whois_stats *stats = record_builder->stats;
	struct heading_column columns[WHOIS_NODE_LIMIT];
	struct heading heading = { .columns = columns, .count = tree->node_count };

	for (size_t i = 0; i < tree->node_count; i++)
		columns[i] = (struct heading_column){ .name = tree->slots[i].name,
						      .type = whois_column_type(&tree->slots[i]) };

	struct sink *sink = output_open(options->format, stdout, stats ? &whois_stats_heading : &heading, error);
	bool good = sink && whois_registry_send(&record_builder->registry, stats ? &stats->sink : sink, error) &&
		    (!stats || whois_stats_send(stats, sink, error));

	return sink && output_close(sink, good, error) && good;
}

static void read_and_print(const struct options *options, struct whois_record_builder *record_builder,
			   struct error *error)
{
	bool whole = true;

	for (int i = 0; whole && i < options->operand_count; i++)
		whole = whois_attributes_read(record_builder, options->operands[i], error);
	if ((!whole && !record_builder->registry.records) || !print(options, record_builder, error) || !whole)
		return;
	if (record_builder->bad)
		error_set(error, ERROR_INCOMPLETE, "left out %ju %s that could not be read",
			  (uintmax_t)record_builder->bad, record_builder->bad == 1 ? "record" : "records");
	else if (record_builder->unread)
		error_set(error, ERROR_INCOMPLETE, "left out %ju %s that could not be read",
			  (uintmax_t)record_builder->unread, record_builder->unread == 1 ? "file" : "files");
}

static void convert(struct options *options, const struct whois_tree *tree, bool report, struct error *error)
{
	struct whois_stats *stats = report ? whois_stats_new(tree) : NULL;
	struct whois_record_builder *record_builder = whois_record_builder_new(tree, stats, &options->notices);

	if (!record_builder || (report && !stats))
		error_no_memory(error);
	else
		read_and_print(options, record_builder, error);
	whois_record_builder_free(record_builder);
	whois_stats_free(stats);
}

static void run(struct options *options, const struct choices *choices, struct error *error)
{
	struct whois_tree tree;

	if (choices->print_trees && (options->operand_count || choices->trees)) {
		error_set(error, ERROR_USAGE, "--print-trees prints the default trees, and takes no file");
	} else if (choices->print_trees) {
		fputs(whois_default_trees(), stdout);
	} else if (!options->operand_count) {
		error_set(error, ERROR_USAGE, "name the files of WHOIS text, or - for stdin");
	} else {
		if (whois_tree_read(&tree, choices->trees, choices->type ? choices->type : "ip", error))
			convert(options, &tree, choices->report, error);
		whois_tree_free(&tree);
	}
}

int command_whois(int argc, char **argv)
{
	struct choices choices = { 0 };
	const struct known_option own[] = {
		{ .name = "type", .once = &choices.type },
		{ .name = "trees", .once = &choices.trees },
		{ .name = "print-trees", .flag = &choices.print_trees },
		{ .name = "report", .flag = &choices.report },
		{ 0 },
	};
	struct options options;
	struct error error;

	if (options_parse(&options, &syntax, own, argc, argv, &error))
		run(&options, &choices, &error);
	return options_finish(&options, &error);
}
