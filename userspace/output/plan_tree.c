#include "userspace/output/plan_tree.h"

#include <inttypes.h>
#include <string.h>

#include "cql/plan/resolve/synopsis.h"
#include "cql/types/time_parse.h"
#include "userspace/output/expression.h"
#include "userspace/output/safe_text.h"

static void write_exprs(FILE *file, const char *before, const struct expr *const *exprs, size_t count)
{
	fputs(count ? before : "", file);
	expressions_write(file, exprs, count, ", ");
}

static void write_join(FILE *file, const struct node *node)
{
	static const char *const kinds[] = { "join", "left join", "look up" };

	fputs(kinds[node->join], file);
	for (size_t i = 0; i < node->exprs.count; i++) {
		write_exprs(file, i ? " AND " : " by hashing ", &node->exprs.items[i], 1);
		write_exprs(file, " = ", &node->right_keys.items[i], 1);
	}
	fputs(node->exprs.count ? "" : " every pair", file);
	write_exprs(file, ", testing ", &node->filter, node->filter != NULL);
}

static void write_group(FILE *file, const struct node *node)
{
	size_t keys = node->grouping.key_count;

	fputs(node->grouping.merges ? "merge each pane" : "group", file);
	write_exprs(file, " by ", node->row.items, keys);
	write_exprs(file, ", for ", node->row.items + keys, node->row.count - keys);
	fputs(node->grouping.fill ? ", filling in absent groups" : "", file);
}

void sample_write(FILE *file, const struct sample *sample)
{
	if (sample->within)
		fprintf(file, "as few as keep the error within %g%%", 100 * sample->within);
	else
		fprintf(file, "1 in %" PRIu32, sample->one_in);
}

static void write_step(FILE *file, const struct plan *plan, const struct node *node)
{
	static const char *const modes[] = { "each row as it comes",        "the rows gained at each tick",
					     "the rows lost at each tick",  "the whole answer at each tick",
					     "the whole answer at the end", "the whole answer every so many rows" };
	char range[DURATION_TEXT_SIZE], slide[DURATION_TEXT_SIZE];

	switch (node->kind) {
	case NODE_LEAF:
		fprintf(file, "%spass %zu", node->other ? "the 'other' rows of " : "", node->source + 1);
		break;
	case NODE_INPUT:
		fputs("read ", file);
		text_write(file, plan->inputs[node->source].schema->name,
			   strlen(plan->inputs[node->source].schema->name));
		break;
	case NODE_MAP:
		fputs(node->input_count > 1 ? "union" : node->filter ? "filter" : "select", file);
		write_exprs(file, " ", node->filter ? &node->filter : node->exprs.items,
			    node->filter ? 1 : node->exprs.count);
		break;
	case NODE_WINDOW:
		fprintf(file, "window of the last %s, every %s", duration_format(node->window.range, range),
			duration_format(node->window.slide, slide));
		break;
	case NODE_ROWS:
		fprintf(file, "window of the last %" PRId64 " rows", node->count);
		write_exprs(file, " of each ", node->exprs.items, node->exprs.count);
		break;
	case NODE_JOIN:
		write_join(file, node);
		break;
	case NODE_PROBE:
		write_exprs(file,
			    node->join == JOIN_PADDED ? "left join every network that holds "
						      : "join every network that holds ",
			    node->exprs.items, 1);
		write_exprs(file, ", testing ", &node->filter, node->filter != NULL);
		break;
	case NODE_GROUP:
		write_group(file, node);
		break;
	case NODE_RANK:
	case NODE_TAKE:
		fprintf(file, "the first %" PRId64 " rows%s", node->count, node->orders.count ? " in order" : "");
		break;
	case NODE_COUNT:
		fprintf(file, "answer every %" PRId64 " rows", node->count);
		break;
	case NODE_SAMPLE:
		fputs("sample ", file);
		sample_write(file, &node->sample);
		break;
	case NODE_SYNOPSIS:
		fprintf(file, "keep %s(%" PRId64 ")", synopsis_kind_name(node->synopsis->kind), node->synopsis->size);
		write_exprs(file, " of ", node->synopsis->keys.items, node->synopsis->keys.count);
		break;
	case NODE_FORECAST:
		write_exprs(file, "forecast and score ", node->exprs.items, node->exprs.count);
		break;
	case NODE_SPREAD:
		fputs(node->synopsis->listed ? "list its entries" : "take its entries for rows", file);
		break;
	case NODE_STREAM:
		fprintf(file, "%s %s", node->place + 1 == plan->circuit->node_count ? "print" : "stream",
			modes[node->mode]);
	}
}

static void write_tree(FILE *file, const struct plan *plan, const struct node *node, int depth)
{
	fprintf(file, "%*s", 2 * depth, "");
	write_step(file, plan, node);
	fputc('\n', file);
	for (size_t i = 0; i < node->input_count; i++)
		write_tree(file, plan, node->inputs[i], depth + 1);
}

void plan_tree_write(FILE *file, const struct plan *plan)
{
	write_tree(file, plan, plan->circuit->nodes[plan->circuit->node_count - 1], 1);
}
