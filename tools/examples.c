/* pktql examples: ready-made queries. */
#include <strings.h>

#include "cql/types/nearest.h"
#include "tools/command.h"
#include "tools/listed.h"
#include "tools/options.h"

static const struct syntax syntax = {
	"Usage: pktql examples [-o table|csv|json] [NAME]\n"
	"List ready-made queries, or print one. To run it:\n"
	"  pktql examples top-talkers | sudo pktql -i eth0 -f -\n",
	" output ",
};

static const struct example {
	const char *name, *purpose, *query;
} examples[] = {
	{ "top-talkers", "The ten sources that send the most, every second",
	  "SELECT src_ip, COUNT(*) AS packets, SUM(len) AS bytes, bps\n"
	  "FROM packets [TUMBLE 1s]\nGROUP BY src_ip\nORDER BY bytes DESC\nLIMIT 10" },
	{ "top-flows", "The ten largest 5-tuples",
	  "SELECT src_ip, src_port, dst_ip, dst_port, proto, COUNT(*) AS packets, SUM(len) AS bytes\n"
	  "FROM packets\nGROUP BY ALL\nORDER BY bytes DESC\nLIMIT 10" },
	{ "subnets", "Bandwidth per source network over the last minute, every 10 seconds",
	  "SELECT src_ip/24 AS net, bps\nFROM packets [RANGE 1m SLIDE 10s]\nGROUP BY net\nORDER BY bps DESC\nLIMIT "
	  "20" },
	{ "protocols", "The share of each IP protocol",
	  "SELECT proto, COUNT(*) AS packets, SUM(len) AS bytes\nFROM packets\nGROUP BY proto\nORDER BY bytes DESC" },
	{ "services", "Traffic to and from each well-known port",
	  "SELECT port, proto, COUNT(*) AS packets, SUM(len) AS bytes\n"
	  "FROM packets\nGROUP BY port, proto\nHAVING port < 1024\nORDER BY bytes DESC" },
	{ "packet-sizes", "A histogram of frame lengths, in steps of 100 bytes",
	  "SELECT len / 100 * 100 AS at_least, COUNT(*) AS packets\nFROM packets\nGROUP BY at_least" },
	{ "microbursts", "Every 10 ms that ran above 100 Mbit/s",
	  "SELECT bps, pps\nFROM packets [TUMBLE 10ms]\nHAVING bps > 100e6" },
	{ "resets", "Each TCP reset, as it comes",
	  "SELECT ts, src_ip, src_port, dst_ip, dst_port\nFROM packets\nWHERE rst" },
};

static void list_examples(const struct options *options, struct error *error)
{
	struct listed listed;

	listed_open(&listed, options->format, (const char *[]){ "name", "purpose", NULL }, error);
	for (size_t i = 0; i < LENGTH(examples); i++)
		listed_row(&listed, (const char *[]){ examples[i].name, examples[i].purpose });
	listed_close(&listed);
}

static void print_example(const char *name, struct error *error)
{
	struct nearest nearest = { .typed = name };

	for (size_t i = 0; i < LENGTH(examples); i++) {
		if (!strcasecmp(name, examples[i].name)) {
			printf("-- %s\n%s\n", examples[i].purpose, examples[i].query);
			return;
		}
		nearest_offer(&nearest, examples[i].name);
	}
	if (nearest.best)
		error_set(error, ERROR_USAGE, "no example is called '%s'; did you mean %s?", name, nearest.best);
	else
		error_set(error, ERROR_USAGE, "no example is called '%s'; 'pktql examples' lists them", name);
}

int command_examples(int argc, char **argv)
{
	struct options options;
	struct error error;

	if (options_parse(&options, &syntax, argc, argv, &error)) {
		if (options.operand_count > 1)
			error_set(&error, ERROR_USAGE, "unexpected argument '%s'", options.operands[1]);
		else if (options.operand_count)
			print_example(options.operands[0], &error);
		else
			list_examples(&options, &error);
	}
	return options_finish(&options, &error);
}
