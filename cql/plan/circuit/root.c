#include "cql/plan/circuit/root.h"

#include <string.h>

#include "cql/plan/circuit/build_sources.h"
#include "cql/plan/circuit/snapshots.h"
#include "cql/plan/resolve/synopsis.h"
#include "cql/types/time_parse.h"

enum { DEFAULT_EVERY_ROWS = 10000 };

static enum stream_mode choose_mode(const struct ast_query *query, const struct body *body, bool standing)
{
	const struct traits *traits = &body->traits;
	bool sliding = traits->schedule.count;

	if (traits->until && !sliding && !traits->has_rows_window && body->stream != STREAM_DELETES)
		return STREAM_MODE_LAST;
	if (body->stream)
		return body->stream == STREAM_INSERTS   ? STREAM_MODE_INSERTS
		       : body->stream == STREAM_DELETES ? STREAM_MODE_DELETES
							: STREAM_MODE_WHOLE;
	if (traits_stream(traits))
		return STREAM_MODE_PASS;
	if (!traits->aggregated)
		return traits->constant ? STREAM_MODE_LAST : STREAM_MODE_INSERTS;
	if (query->every_time || (sliding && !(traits->has_rows_window && query->every_rows)))
		return STREAM_MODE_WHOLE;
	if (traits->has_rows_window || (query->every_rows && !traits->constant))
		return STREAM_MODE_COUNTED;
	return standing ? STREAM_MODE_WHOLE : STREAM_MODE_LAST;
}

static bool name_is_taken(const struct heading *heading, size_t before, const char *name)
{
	if ((heading->windowed && (!strcasecmp(name, "window_start") || !strcasecmp(name, "window_end"))) ||
	    (heading->graded && (!strcasecmp(name, "quality") || !strcasecmp(name, "error"))))
		return true;
	for (size_t i = 0; i < before; i++)
		if (!strcasecmp(name, heading->columns[i].name))
			return true;
	return false;
}

/* Whether a column is a key, a gauge or a counter, for metrics and charts. A subquery's measure is a gauge. */
static enum role role_of(struct compiler *compiler, const struct select *select, const struct expr *output)
{
	const struct source *source = select->sources;

	if (source->synopsis && source->synopsis->listed && output->kind == EXPR_COLUMN)
		return output->column->place < source->synopsis->keys.count ? ROLE_KEY : ROLE_GAUGE;
	if (!select->aggregated && output->kind == EXPR_COLUMN && source[output->column->source - 1].stored)
		return source[output->column->source - 1].stored->columns[output->column->place].measure ? ROLE_GAUGE
													 : ROLE_KEY;
	if (!select->aggregated && output->kind == EXPR_COLUMN) {
		const struct body *body = source[output->column->source - 1].body;
		bool selected = body && output->column->place < body->count;

		return selected && role_of(compiler, body->selects, body->selects->outputs.items[output->column->place])
			       ? ROLE_GAUGE
			       : ROLE_KEY;
	}
	for (size_t i = 0; !select->aggregated && i < output->count; i++)
		if (role_of(compiler, select, output->args[i]))
			return ROLE_GAUGE;
	if (!expr_holds(output, EXPR_AGGREGATE))
		return ROLE_KEY;
	if (output->kind != EXPR_AGGREGATE || output->type != TYPE_INT || select->source_count > 1 ||
	    source->kind == SOURCE_BODY || !select->only_gains)
		return ROLE_GAUGE;
	return output->aggregate->fold == FOLD_COUNT ||
			       (output->aggregate->fold == FOLD_SUM &&
				source_sign_of(compiler, source, output->args[0]) == SIGN_NEVER_NEGATIVE)
		       ? ROLE_COUNTER
		       : ROLE_GAUGE;
}

/* A JSON object cannot hold one name twice, so a column whose name is taken gets its place added to it. */
static struct heading make_heading(struct compiler *compiler, const struct body *body, enum stream_mode mode,
				   bool graded, bool events)
{
	static const struct heading_column event[EVENT_COLUMNS] = { { .name = "id", .type = TYPE_INT },
								    { .name = "alert", .type = TYPE_TEXT },
								    { .name = "state", .type = TYPE_TEXT },
								    { .name = "ts", .type = TYPE_TIME } };
	size_t lead = events ? EVENT_COLUMNS : mode == STREAM_MODE_COUNTED;
	struct heading_column *columns = arena_new(compiler->arena, struct heading_column, lead + body->count);
	struct heading heading = { .columns = columns,
				   .count = lead + body->count,
				   .graded = graded,
				   .streamed = mode == STREAM_MODE_PASS || lead,
				   .events = events };

	heading.windowed = !heading.streamed && (mode != STREAM_MODE_LAST || body->traits.until);
	if (events)
		memcpy(columns, event, sizeof event);
	else if (lead)
		columns[0] = (struct heading_column){ .name = "row_number", .type = TYPE_INT, .role = ROLE_GAUGE };
	for (size_t i = lead; i < heading.count; i++) {
		columns[i] = body->columns[i - lead];
		columns[i].role = role_of(compiler, body->selects, body->selects->outputs.items[i - lead]);
		if (body->select_count > 1 && columns[i].role == ROLE_COUNTER) /* another SELECT's values may fall */
			columns[i].role = ROLE_GAUGE;
		while (name_is_taken(&heading, i, columns[i].name))
			columns[i].name = arena_format(compiler->arena, "%s_%zu", columns[i].name, i + 1);
	}
	return heading;
}

static void list_nodes(struct builder *builder, struct node *node)
{
	struct circuit *circuit = builder->circuit;

	for (size_t i = 0; i < node->input_count; i++)
		list_nodes(builder, node->inputs[i]);
	if (circuit->node_count == MOST_NODES)
		compiler_refuse(builder->compiler, (struct span){ 0 }, "a query takes at most %d steps", MOST_NODES);
	circuit->needs_seconds |= !node->schedule.count &&
				  (node->kind == NODE_GROUP || node->kind == NODE_RANK || node->kind == NODE_STREAM ||
				   node->kind == NODE_OUTPUT || node->kind == NODE_SYNOPSIS);
	circuit->needs_time |= node->kind == NODE_WINDOW || (node->kind == NODE_INPUT && !node->append_only);
	if (node->kind == NODE_COUNT)
		circuit->counter = node;
	node->place = circuit->node_count;
	arena_append(builder->compiler->arena, circuit->nodes, circuit->node_count, node);
}

static bool counts_empty_without_fill(const struct circuit *circuit)
{
	bool counts = false, fills = false;

	for (size_t i = 0; i < circuit->node_count; i++) {
		counts |= circuit->nodes[i]->grouping.counts_empty;
		fills |= circuit->nodes[i]->grouping.fill;
	}
	return counts && !fills;
}

/* Whether packets reach the root as they are, with no step between that looks at their time. */
static bool lists_packets(const struct circuit *circuit)
{
	for (size_t i = 0; i < circuit->node_count; i++) {
		enum node_kind kind = circuit->nodes[i]->kind;

		if (kind != NODE_SCAN && kind != NODE_MAP && kind != NODE_LIMIT && kind != NODE_RANK &&
		    kind != NODE_OUTPUT)
			return false;
	}
	return circuit->pass_count == 1 && circuit->passes->each_packet;
}

/* Builds a circuit in which every node sends changes. snapshots_choose rewrites it afterwards. */
static struct circuit *build_circuit(struct builder *builder, const struct ast_query *query, const struct body *body,
				     enum stream_mode mode, bool timed)
{
	struct circuit *circuit = arena_new(builder->compiler->arena, struct circuit, 1);
	bool whole = mode >= STREAM_MODE_WHOLE;

	*circuit = (struct circuit){ .timed = timed, .time_step = builder->context->time_step, .traits = body->traits };
	if (builder->context->live || builder->context->estimates)
		body = error_basis_add_columns(builder->compiler, body,
					       mode == STREAM_MODE_WHOLE || mode == STREAM_MODE_LAST,
					       &circuit->error_basis);
	if (whole || body->limit >= 0)
		body = body_order_ties(builder->compiler, body);
	*builder =
		(struct builder){ .compiler = builder->compiler,
				  .context = builder->context,
				  .circuit = circuit,
				  .mode = mode,
				  .counts_any = !body->traits.has_rows_window,
				  .main = whole && body->select_count == 1 && !body->selects->distinct ? body->selects
												       : NULL };
	if (mode == STREAM_MODE_COUNTED)
		builder->counts_every = query->every_rows ? query->every_rows : DEFAULT_EVERY_ROWS;

	struct node *answer =
		build_answer(builder, body, (struct body_request){ .one_by_one = mode == STREAM_MODE_PASS });
	struct node *root = node_add(builder, NODE_OUTPUT, answer);

	answer->cumulative |= answer->append_only && whole;
	root->mode = mode;
	root->of_groups = body->traits.aggregated;
	root->width = body->count;
	root->orders = body->orders;
	root->schedule = body->traits.schedule;
	list_nodes(builder, root);
	circuit->lists_packets = lists_packets(circuit);
	circuit->bounds_gaps = counts_empty_without_fill(circuit);
	/* Nodes with no slide tick every second, or more often if OUTPUT EVERY needs that. */
	for (size_t i = 0; query->every_time % SECOND && !body->traits.schedule.count && i < circuit->node_count; i++)
		if (!circuit->nodes[i]->schedule.count && !circuit->nodes[i]->grouping.partial)
			circuit->nodes[i]->schedule =
				(struct schedule){ .slides = { common_divisor(SECOND, query->every_time) },
						   .count = 1 };
	return circuit;
}

static bool any_looks_up(const struct expr *const *exprs, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (exprs[i] && expr_holds(exprs[i], EXPR_LOOKUP))
			return true;
	return false;
}

/* Whether it holds a table's rows, or must look a row up again when that leaves. */
static bool holds_table_data(const struct node *node)
{
	const struct grouping *grouping = &node->grouping;
	bool reads = any_looks_up(&node->filter, 1) || any_looks_up(node->exprs.items, node->exprs.count) ||
		     any_looks_up(node->right_keys.items, node->right_keys.count);
	bool grows = node->kind != NODE_JOIN && node->kind != NODE_ROWS;

	for (size_t i = 0; i < grouping->group_input_count; i++) {
		const struct group_input *group_input = &grouping->group_inputs[i];

		reads |= any_looks_up(&group_input->filter, 1) ||
			 any_looks_up(group_input->keys.items, group_input->keys.count);
		for (size_t fold = 0; fold < grouping->folds.count; fold++)
			reads |= any_looks_up(&group_input->fold_inputs[fold].filter, 1) ||
				 any_looks_up(group_input->fold_inputs[fold].values.items,
					      group_input->fold_inputs[fold].values.count);
	}
	for (size_t i = 0; i < node->input_count; i++)
		grows &= node->inputs[i]->append_only || node->inputs[i]->snapshot;
	return node->kind == NODE_INDEX_JOIN || node->constant || (reads && !grows);
}

/* An alert looks at the whole answer at every tick. */
static enum stream_mode check_alert(struct compiler *compiler, const struct ast_query *query, const struct body *body)
{
	if (body->stream && body->stream != STREAM_WHOLE)
		compiler_refuse(compiler, query->span,
				"an alert watches its query's whole answer, so it takes no ISTREAM or DSTREAM");
	if (query->every_rows || query->every_time)
		compiler_refuse(compiler, query->every_span,
				"an alert prints each event once, and takes no OUTPUT EVERY");
	if (traits_stream(&body->traits) || body->traits.constant)
		compiler_refuse(
			compiler, body->selects->span,
			"an alert on plain rows could never resolve; give its query a window, such as [TUMBLE 10s]");
	return STREAM_MODE_WHOLE;
}

/* A live query ticks with the clock, unless it only lists packets or sums them up at the end. Its scans then need not
 * read the clock. */
static bool follows_clock(const struct circuit *circuit, const struct query_context *context, enum stream_mode mode)
{
	if (circuit->traits.since || context->input_count)
		return true;
	return mode != STREAM_MODE_LAST && !(mode == STREAM_MODE_PASS && circuit->lists_packets);
}

void root_build(struct compiler *compiler, struct plan *plan, struct query_context *context,
		const struct ast_query *query, const struct body *body)
{
	body = error_basis_add_weights(compiler, body);

	bool alert = plan->definition == DEFINES_ALERT;
	enum stream_mode mode =
		alert ? check_alert(compiler, query, body) : choose_mode(query, body, plan->options.standing);
	struct builder builder = { .compiler = compiler, .context = context };

	if (plan->options.standing && mode == STREAM_MODE_PASS && body->limit >= 0)
		compiler_refuse(compiler, body->selects->span,
				"a LIMIT ends a query of plain rows, so it cannot be registered");
	plan->schedule = body->traits.schedule;
	plan->total = !alert && mode == STREAM_MODE_WHOLE && choose_mode(query, body, false) == STREAM_MODE_LAST;
	plan->heading = make_heading(compiler, body, mode, plan->options.live || context->estimates, alert);
	plan->every_rows = mode == STREAM_MODE_COUNTED ? 0 : query->every_rows;
	plan->every_time = query->every_time;

	int64_t time_step = context->time_step;
	bool timed = query->every_time || (mode != STREAM_MODE_PASS && mode < STREAM_MODE_LAST);

	/* Whether any node needs the time is known only once the circuit is built, and that decides the scans' panes.
	 * So it is built twice. */
	context->time_step = common_divisor(SECOND, time_step);

	const struct circuit *trial = build_circuit(&builder, query, body, mode, timed);

	if (time_step && !trial->needs_seconds && !body->traits.until)
		context->time_step = time_step;
	timed |= trial->needs_time || (plan->options.live && follows_clock(trial, context, mode));

	struct circuit *circuit = build_circuit(&builder, query, body, mode, timed);
	struct node *root = circuit->nodes[circuit->node_count - 1];

	snapshots_choose(&builder, root, plan->options.live || !(alert || query->every_rows || query->every_time));
	circuit->nodes = NULL;
	circuit->node_count = 0;
	list_nodes(&builder, root);
	for (size_t i = 0; i < circuit->node_count; i++)
		plan->depends_on_tables |= holds_table_data(circuit->nodes[i]);
	plan->circuit = circuit;
	plan->slide = timed ? context->time_step : 0;
}
