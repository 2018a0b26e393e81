/* What `pktql maps` shows: the kernel's tables, and a snapshot of what is in them. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/types/secure_random.h"
#include "cql/types/tuple.h"
#include "userspace/daemon/requests/reply.h"
#include "userspace/daemon/requests/reports.h"
#include "userspace/kernel/maps/joint_table.h"
#include "userspace/output/expression.h"

enum { LABEL_SIZE = 1024 };

static const struct standing *find_reader(const struct registry *registry, uint32_t table_group, size_t *scan)
{
	for (const struct standing *query = registry->queries; query; query = query->next)
		for (*scan = 0; *scan < query->scan_count; ++*scan)
			if (query->stored.table_groups[*scan] == table_group)
				return query;
	return NULL;
}

static void write_layout(FILE *file, const struct scan *scan, const struct layout *layout)
{
	fputs(scan->key_count ? "by " : "no key", file);
	for (size_t i = 0; i < scan->key_count; i++) {
		fputs(i ? ", " : "", file);
		expression_write(file, scan->keys[i].expr);
	}
	fputs(scan->pushed.count ? " where " : "", file);
	expressions_write(file, scan->pushed.items, scan->pushed.count, " AND ");
	fprintf(file, "; %zu key bytes, %zu total%s", 8 * layout->key_words, layout->cell_count,
		layout->cell_count == 1 ? "" : "s");
}

static void write_members(FILE *file, const struct joint_members *members)
{
	for (size_t i = 0; i < members->count; i++)
		fprintf(file, "%s%" PRIu32, i ? ", " : "joint table of ", members->table_groups[i]);
}

/* One row for the CPUs from `first` to before `end`. */
static void table_row(struct reply *reply, const struct daemon *daemon, const struct counter *counter, size_t which,
		      size_t first, size_t end, bool per_cpu)
{
	const struct table *table = &counter->tables[which];
	char sharers[4 * LABEL_SIZE] = "", layout[LABEL_SIZE] = "", pane[DURATION_TEXT_SIZE];
	uint64_t slots = 0, used = 0, bytes = 0;
	size_t scan;
	bool joint = counter_is_joint(counter);
	const struct standing *query = find_reader(&daemon->registry, counter->manifest->table_group, &scan);
	FILE *file = query || joint ? reply_open_text(reply, sharers, sizeof sharers) : NULL;

	if (!file)
		return;
	report_sharers(file, &daemon->registry, counter->manifest->table_group);
	fclose(file);
	if ((!joint && !*sharers) || !(file = reply_open_text(reply, layout, sizeof layout)))
		return;
	if (joint)
		write_members(file, &counter->manifest->members);
	else
		write_layout(file, &query->plan->scans[scan], &table->layout);
	fclose(file);
	for (size_t cpu = first; cpu < end; cpu++) {
		slots += table_slots(table, cpu);
		used += table_stripe(table, cpu, monitor_live_half(daemon->monitor))->used;
		bytes += sizing_even_bytes(&table->layout, table_slots(table, cpu), 1);
	}

	struct value row[] = {
		reply_number(first),
		joint ? reply_text(NULL) : reply_number(counter->manifest->table_group),
		reply_text(counter_table_kind(counter, which)),
		reply_text(slots ? duration_format(counter->manifest->form.pane_length, pane) : NULL),
		reply_number(table->layout.slot_size),
		reply_number(slots),
		reply_number(used),
		slots ? value_real((double)used / (double)slots) : reply_text(NULL),
		reply_number(bytes),
		reply_text(joint ? NULL : sharers),
		reply_text(layout),
	};

	reply_row(reply, row + !per_cpu);
}

static void counter_rows(struct reply *reply, const struct daemon *daemon, const struct counter *counter, bool per_cpu)
{
	size_t cpu_count = daemon->monitor->cpu_count, step = per_cpu ? 1 : cpu_count;

	for (size_t which = 0; counter && which < counter->table_count; which++)
		for (size_t cpu = 0; cpu < cpu_count; cpu += step)
			table_row(reply, daemon, counter, which, cpu, cpu + step, per_cpu);
}

void report_tables(struct daemon *daemon, struct client *client, bool per_cpu)
{
	static const struct heading_column columns[] = {
		{ .name = "cpu", .type = TYPE_INT },
		{ .name = "table", .type = TYPE_INT },
		{ .name = "frames", .type = TYPE_TEXT },
		{ .name = "pane", .type = TYPE_TEXT },
		{ .name = "slot_bytes", .type = TYPE_INT },
		{ .name = "slots", .type = TYPE_INT },
		{ .name = "used", .type = TYPE_INT },
		{ .name = "fill", .type = TYPE_FLOAT },
		{ .name = "bytes", .type = TYPE_INT, .unit = UNIT_BYTES },
		{ .name = "queries", .type = TYPE_TEXT },
		{ .name = "layout", .type = TYPE_TEXT },
	};
	struct registry *registry = &daemon->registry;
	struct reply reply;

	registry_share(registry);
	reply_begin(&reply, client, columns + !per_cpu, LENGTH(columns) - !per_cpu, &registry->context.answers);
	for (size_t i = 0; i < registry->sharing.count; i++)
		counter_rows(&reply, daemon, monitor_counter(daemon->monitor, registry->sharing.shares[i].table_group),
			     per_cpu);
	for (const struct counter *counter = daemon->monitor->counters; counter; counter = counter->next)
		if (counter_is_joint(counter) && !counter->retired)
			counter_rows(&reply, daemon, counter, per_cpu);
	reply_end(&reply);
}

/* The scans that are shown as one pass: one, or the two of GROUP BY host or port if they are alike. */
struct section {
	size_t first, count;
	size_t *places; /* among the columns, of each key and then each total */
};

/* A pass's rows are merged by a tuple of the CPU (if wanted), the pane and the keys. */
struct snapshot {
	struct compiler compiler;
	struct drain drain;
	struct daemon *daemon;
	const struct standing *query;
	bool per_cpu;
	struct reply reply;
	struct section *passes;
	struct heading_column *columns;
	size_t pass_count, column_count;
	size_t lead;       /* the values in a row's key */
	struct value *row; /* those */
	struct scan scan;  /* the one in hand, without what userspace would add to it */
	struct unpack unpack;
	uint8_t *tuple;
	struct hash_table rows;
};

/* The keys are in `row` already. The first total, which counts the packets, is merged last. */
static bool merge_row(struct snapshot *snapshot, int64_t time, const int64_t *totals, struct error *error)
{
	const struct scan_spec *scan_spec = &snapshot->scan.scan_spec;
	uint8_t *end = snapshot->tuple;

	snapshot->row[0] = reply_number(snapshot->drain.cpu);
	snapshot->row[snapshot->per_cpu] = value_integer(TYPE_TIME, time);
	for (size_t i = 0; i < snapshot->lead; i++)
		end = tuple_put(end, &snapshot->row[i]);

	struct entry *entry =
		hash_table_enter(&snapshot->rows, snapshot->tuple, (size_t)(end - snapshot->tuple), error);

	for (size_t i = scan_spec->total_count; entry && i-- > 0;) {
		int64_t held = entry->words[i], total = totals[i];
		enum fold_kind kind = scan_spec->totals[i].kind;

		entry->words[i] = !entry->words[0]   ? total
				  : kind == FOLD_MIN ? MIN(held, total)
				  : kind == FOLD_MAX ? MAX(held, total)
				  : kind == FOLD_OR  ? held | total
						     : term_apply(TERM_ADD, held, total);
	}
	return entry;
}

static struct snapshot *glimpse_of(struct drain *drain)
{
	return CONTAINER_OF(drain, struct snapshot, drain);
}

static bool take_rows(struct drain *drain, const struct partials *partials, struct error *error)
{
	struct snapshot *snapshot = glimpse_of(drain);
	int64_t totals[CELL_LIMIT] = { 0 };

	const struct unpack *unpack = &snapshot->unpack;

	if (!unpack_rows(&snapshot->unpack, partials, 0, partials->count, &(struct evaluation){ .error = error }))
		return false;
	for (size_t row = 0; row < unpack->rows.count; row++) {
		row_batch_get(&unpack->rows, row, snapshot->row + snapshot->per_cpu + 1);
		for (size_t i = 0; i < snapshot->scan.scan_spec.total_count; i++)
			totals[i] = partial_total(&partials->layout->cells[i], unpack->slots[row]);
		if (!merge_row(snapshot, unpack->rows.times[row], totals, error))
			return false;
	}
	return true;
}

static bool take_loss(struct drain *drain, const struct loss *loss, struct error *error)
{
	struct snapshot *snapshot = glimpse_of(drain);

	memset(snapshot->row, 0, snapshot->lead * sizeof *snapshot->row);
	return merge_row(snapshot, loss->last, loss->totals, error);
}

/* A key is named by its expression, and a total by a fold that it serves. */
static const char *label(struct compiler *compiler, const struct expr *key, const struct fold *fold)
{
	char *text = arena_new(compiler->arena, char, LABEL_SIZE);
	FILE *file = fmemopen(text, LABEL_SIZE - 1, "w");

	if (!file) {
		error_no_memory(compiler->error);
		compiler_abandon(compiler);
	}
	if (key)
		expression_write(file, key);
	else
		fold_write(file, fold);
	fclose(file);
	return text;
}

/* Passes share the columns that they have in common. */
static size_t place_column(struct snapshot *snapshot, struct heading_column column)
{
	for (size_t i = 0; i < snapshot->column_count; i++)
		if (snapshot->columns[i].type == column.type && !strcmp(snapshot->columns[i].name, column.name))
			return i;
	arena_append(snapshot->compiler.arena, snapshot->columns, snapshot->column_count, column);
	return snapshot->column_count - 1;
}

static void name_keys(struct snapshot *snapshot, struct section *pass)
{
	const struct scan *scan = &snapshot->query->plan->scans[pass->first];

	pass->places = arena_new(snapshot->compiler.arena, size_t, scan->key_count + scan->scan_spec.total_count);
	for (size_t i = 0; i < scan->key_count; i++) {
		const struct expr *key = scan->keys[i].expr;

		pass->places[i] =
			place_column(snapshot, (struct heading_column){ .name = label(&snapshot->compiler, key, NULL),
									.type = key->type,
									.unit = key->unit });
	}
}

static void name_totals(struct snapshot *snapshot, struct section *pass)
{
	struct compiler *compiler = &snapshot->compiler;
	const struct scan *scan = &snapshot->query->plan->scans[pass->first];
	struct heading_column totals[CELL_LIMIT] = { 0 };

	for (size_t i = 0; i < scan->fold_count; i++) {
		struct fold fold = scan->folds[i];

		totals[scan->sources[i].value] = (struct heading_column){ .name = label(compiler, NULL, &fold),
									  .type = fold.argument->type,
									  .unit = UNIT_NONE };
		fold.kind = FOLD_COUNT;
		totals[scan->sources[i].count] =
			(struct heading_column){ .name = label(compiler, NULL, &fold), .type = TYPE_INT };
	}
	totals[0] = (struct heading_column){ .name = "packets", .type = TYPE_INT };
	for (size_t i = 0; i < scan->scan_spec.total_count; i++)
		pass->places[scan->key_count + i] = totals[i].name ? place_column(snapshot, totals[i]) : SIZE_MAX;
}

static void name_columns(struct snapshot *snapshot)
{
	if (snapshot->pass_count > 1)
		place_column(snapshot, (struct heading_column){ .name = "pass", .type = TYPE_INT });
	if (snapshot->per_cpu)
		place_column(snapshot, (struct heading_column){ .name = "cpu", .type = TYPE_INT });
	place_column(snapshot, (struct heading_column){ .name = "pane", .type = TYPE_TIME });
	for (size_t i = 0; i < snapshot->pass_count; i++)
		name_keys(snapshot, &snapshot->passes[i]);
	for (size_t i = 0; i < snapshot->pass_count; i++)
		name_totals(snapshot, &snapshot->passes[i]);
}

static void gather(struct snapshot *snapshot, size_t which)
{
	struct compiler *compiler = &snapshot->compiler;
	const struct monitor *monitor = snapshot->daemon->monitor;
	struct scan *scan = &snapshot->scan;

	*scan = snapshot->query->plan->scans[which];
	scan->other_filters = NULL;
	scan->pass.totals.count = scan->fold_count = 0;
	scan->groups = (struct exprs){ 0 };
	for (size_t i = 0; i < scan->key_count; i++)
		arena_append(compiler->arena, scan->groups.items, scan->groups.count,
			     expr_input(compiler, i, scan->keys[i].expr));
	unpack_start(&snapshot->unpack, compiler->arena, scan, &snapshot->query->context->ifaces->names, PARTIAL_BATCH);
	snapshot->tuple =
		arena_new(compiler->arena, uint8_t, 2 * (size_t)TUPLE_VALUE_SIZE + exprs_tuple_size(&scan->groups));
	snapshot->drain = (struct drain){ .take = take_rows,
					  .lose = take_loss,
					  .scan_spec = &scan->scan_spec,
					  .table_group = snapshot->query->stored.table_groups[which] };
	for (drain_begin(&snapshot->drain, monitor, monitor_live_half(monitor)); !snapshot->drain.done;)
		if (!drain_on(&snapshot->drain, monitor, SIZE_MAX, compiler->error))
			compiler_abandon(compiler);
}

static bool is_alike(const struct scan *a, const struct scan *b)
{
	bool alike = a->pass.end == END_SOURCE && b->pass.end == END_DESTINATION && a->key_count == b->key_count &&
		     a->scan_spec.total_count == b->scan_spec.total_count;

	for (size_t i = 0; alike && i < a->key_count; i++)
		alike = a->keys[i].expr->type == b->keys[i].expr->type;
	return alike;
}

static void show_pass(struct snapshot *snapshot, size_t number)
{
	const struct section *pass = &snapshot->passes[number];
	const struct scan *scan = &snapshot->query->plan->scans[pass->first];
	struct value *shown = arena_new(snapshot->compiler.arena, struct value, snapshot->column_count);
	struct value *cpu_and_pane = shown + (snapshot->pass_count > 1);
	const size_t *totals = pass->places + scan->key_count;

	snapshot->lead = snapshot->per_cpu + 1 + scan->key_count;
	snapshot->row = arena_new(snapshot->compiler.arena, struct value, snapshot->lead);
	hash_table_free(&snapshot->rows);
	snapshot->rows.word_count = scan->scan_spec.total_count;
	for (size_t i = 0; i < pass->count; i++)
		gather(snapshot, pass->first + i);
	shown[0] = reply_number(number + 1);
	hash_table_for_each(&snapshot->rows, entry) {
		const uint8_t *key = hash_table_key(&snapshot->rows, entry);

		for (size_t i = 0; i <= snapshot->per_cpu; i++)
			key = tuple_get(key, &cpu_and_pane[i]);
		for (size_t i = 0; i < scan->key_count; i++)
			key = tuple_get(key, &shown[pass->places[i]]);
		for (size_t i = 0; i < scan->scan_spec.total_count; i++)
			if (totals[i] != SIZE_MAX)
				shown[totals[i]] = value_integer(snapshot->columns[totals[i]].type, entry->words[i]);
		reply_row(&snapshot->reply, shown);
	}
}

static void look(struct compiler *compiler)
{
	struct snapshot *snapshot = CONTAINER_OF(compiler, struct snapshot, compiler);
	const struct plan *plan = snapshot->query->plan;

	if (!plan->scan_count) {
		error_set(compiler->error, ERROR_USAGE, "%s reads no packets, and has no kernel table",
			  snapshot->query->name);
		compiler_abandon(compiler);
	}
	for (size_t i = 0; i < plan->scan_count; i++) {
		if (!i || !is_alike(&plan->scans[i - 1], &plan->scans[i]))
			arena_append(compiler->arena, snapshot->passes, snapshot->pass_count, { .first = i });
		snapshot->passes[snapshot->pass_count - 1].count++;
	}
	name_columns(snapshot);
	reply_begin(&snapshot->reply, snapshot->reply.client, snapshot->columns, snapshot->column_count,
		    &snapshot->daemon->registry.context.answers);
	for (size_t i = 0; i < snapshot->pass_count; i++)
		show_pass(snapshot, i);
}

void report_contents(struct daemon *daemon, struct client *client, const struct standing *query, bool per_cpu)
{
	struct arena arena = { 0 };
	const struct budget *budget = &daemon->registry.context.answers;
	struct budget half = { .limit = (budget->limit - budget->used) / 2 };
	struct snapshot snapshot = { .compiler = { .arena = &arena, .error = &snapshot.reply.error },
				     .daemon = daemon,
				     .query = query,
				     .per_cpu = per_cpu,
				     .reply.client = client,
				     .rows.budget = &half };

	snapshot.rows.seed = random_u64();
	if (!compiler_run(&snapshot.compiler, look))
		snapshot.reply.good = false;
	reply_end(&snapshot.reply);
	hash_table_free(&snapshot.rows);
	arena_free(&arena);
}
