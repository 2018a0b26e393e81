#include "cql/plan/scan/pushdown.h"

#include <sys/param.h>

/* How much the scan computes. Computed keys can be too long for a slot, but all the columns together always fit. */
enum pushdown { PUSHDOWN_ALL, PUSHDOWN_COLUMN_KEYS, PUSHDOWN_NONE };

struct splitter {
	struct rewriter rewriter;
	struct scan scan;
	enum pushdown pushdown;
	bool standing;
	uint32_t room; /* how many more terms may be added; this bounds the work per packet and BPF's jumps */
	size_t peaks;  /* cells to leave free for add_peaks */
};

static bool reserve_terms(struct splitter *splitter, const struct term *const *terms, size_t count)
{
	uint32_t size = 0;

	for (size_t i = 0; i < count; i++) {
		if (terms[i]->unsupported)
			return false;
		size += terms[i]->size;
	}
	if (splitter->pushdown == PUSHDOWN_NONE || size > splitter->room)
		return false;
	splitter->room -= size;
	return true;
}

static uint8_t intern_part(struct splitter *splitter, const struct term *term)
{
	struct scan_spec *scan_spec = &splitter->scan.scan_spec;

	for (size_t i = 0; i < scan_spec->part_count; i++)
		if (term_equal(scan_spec->parts[i], term))
			return (uint8_t)i;
	arena_append(splitter->rewriter.compiler->arena, scan_spec->parts, scan_spec->part_count, term);
	return (uint8_t)(scan_spec->part_count - 1);
}

static bool can_group_by(struct splitter *splitter, const struct expr *expr)
{
	const struct term *terms[1 + LOWERED_WORDS];
	size_t words = lowered_word_count(expr->type);

	if (expr->kind == EXPR_COLUMN)
		return true;
	if (!expr->lowered || splitter->pushdown != PUSHDOWN_ALL || splitter->scan.key_count >= PART_LIMIT)
		return false;
	for (size_t i = 0; i < words; i++)
		terms[i] = expr->lowered->words[i];
	terms[words] = expr->lowered->known;
	return reserve_terms(splitter, terms, words + 1);
}

/* Whether it has many operands, and is too large for the scan. Only some of them could become keys, each at a cost for
 * every packet, and the others would need their columns all the same. */
static bool is_long_list(const struct expr *expr)
{
	enum { MANY_OPERANDS = 16 };

	return expr->count >= MANY_OPERANDS && (expr->lowered || expr->size > TERM_SIZE_LIMIT);
}

static const struct expr *rewrite_over_columns(struct splitter *splitter, const struct expr *expr)
{
	splitter->pushdown = PUSHDOWN_COLUMN_KEYS;
	expr = expr_rewrite(&splitter->rewriter, expr);
	splitter->pushdown = PUSHDOWN_ALL;
	return expr;
}

/* The largest pieces of an expression that the scan can compute become keys. */
static const struct expr *replace_by_key(struct rewriter *rewriter, const struct expr *expr)
{
	struct splitter *splitter = CONTAINER_OF(rewriter, struct splitter, rewriter);
	struct scan *scan = &splitter->scan;
	struct scan_key key = { .expr = expr };

	if (!expr_holds(expr, EXPR_COLUMN))
		return expr;
	for (size_t i = 0; i < scan->key_count; i++)
		if (expr_equal(scan->keys[i].expr, expr))
			return expr_input(rewriter->compiler, i, expr);
	if (!can_group_by(splitter, expr))
		return splitter->pushdown == PUSHDOWN_ALL && !splitter->standing && is_long_list(expr)
			       ? rewrite_over_columns(splitter, expr)
			       : NULL;
	key.known = intern_part(splitter, expr->lowered->known);
	for (size_t i = 0; i < lowered_word_count(expr->type); i++)
		if (i != WORD_BITS || expr->type != TYPE_IP)
			key.words[i] = intern_part(splitter, expr->lowered->words[i]);
	arena_append(rewriter->compiler->arena, scan->keys, scan->key_count, key);
	return expr_input(rewriter->compiler, scan->key_count - 1, expr);
}

static void split_filters(struct splitter *splitter, const struct expr *condition)
{
	struct compiler *compiler = splitter->rewriter.compiler;
	struct scan *scan = &splitter->scan;
	struct exprs filters = { 0 }, rest = { 0 };

	if (condition)
		conjuncts_add(compiler, &filters, condition);
	scan->scan_spec.filter = term_constant(compiler->arena, 1);
	for (size_t i = 0; i < filters.count; i++) {
		const struct expr *filter = filters.items[i];

		if (filter->lowered && reserve_terms(splitter, filter->lowered->words, 1)) {
			scan->scan_spec.filter = term_binary(compiler->arena, TERM_BOTH, scan->scan_spec.filter,
							     filter->lowered->words[0]);
			arena_append(compiler->arena, scan->pushed.items, scan->pushed.count, filter);
		} else {
			arena_append(compiler->arena, rest.items, rest.count,
				     expr_rewrite(&splitter->rewriter, filter));
		}
	}
	if (rest.count)
		scan->other_filters = function_call_named(compiler, rest.items[0]->span, "AND", rest.items, rest.count);
}

static size_t intern_total(struct arena *arena, struct scan_spec *scan_spec, struct total total)
{
	for (size_t i = 0; i < scan_spec->total_count; i++)
		if (total_equal(&scan_spec->totals[i], &total))
			return i;
	arena_append(arena, scan_spec->totals, scan_spec->total_count, total);
	return scan_spec->total_count - 1;
}

/* A fold that can skip rows keeps its own count, which tells its NULL from its zero. */
static bool push_fold(struct splitter *splitter, const struct fold *fold, struct fold_source *source)
{
	struct arena *arena = splitter->rewriter.compiler->arena;
	struct scan_spec *scan_spec = &splitter->scan.scan_spec;
	const struct lowered *argument = fold->argument->lowered, *filter = fold->filter->lowered;

	if (fold->kind == FOLD_COUNT && expr_is_true(fold->argument) && expr_is_true(fold->filter))
		return true;
	if (!argument || !filter || fold->argument->type == TYPE_TEXT ||
	    scan_spec->total_count + splitter->peaks + 3 > CELL_LIMIT)
		return false;

	const struct term *when = term_binary(arena, TERM_BOTH, filter->words[0], argument->known);
	const struct term *value = argument->words[0];

	bool peaked = fold->kind == FOLD_SUM && scan_spec_samples(scan_spec);

	if (peaked && (value->low < 0 || !reserve_terms(splitter, (const struct term *[]){ when, value }, 2)))
		return false;
	if (fold->kind == FOLD_COUNT
		    ? value->unsupported || !reserve_terms(splitter, &when, 1)
		    : lowered_word_count(fold->argument->type) > 1 || !scan_spec_can_total(fold->kind, value) ||
			      !reserve_terms(splitter, (const struct term *[]){ when, when, value }, 3))
		return false;
	source->count =
		intern_total(arena, scan_spec, (struct total){ .kind = FOLD_COUNT, .value = NULL, .when = when });
	if (fold->kind != FOLD_COUNT)
		source->value = intern_total(arena, scan_spec,
					     (struct total){ .kind = fold->kind, .value = value, .when = when });
	splitter->peaks += peaked;
	return true;
}

/* The most that a term can be in a frame of at most that length. */
static double highest_within(struct arena *arena, const struct term *term, int64_t length)
{
	struct assumption small = { 0 };

	ASSUMED(&small, len) = term_field(arena, PACKET_FIELD(len), length);
	ASSUMED(&small, ip_len) = term_field(arena, PACKET_FIELD(ip_len), length);
	return (double)term_assume(arena, term, &small)->high;
}

/* A sample's error bound needs the sum of the squared values. That is at most their sum times the largest, so this adds
 * a MAX for each SUM. */
static void add_peaks(struct arena *arena, struct scan *scan, size_t fold_count)
{
	struct scan_spec *scan_spec = &scan->scan_spec;
	size_t needed = scan_spec->total_count;

	scan->siblings = intern_total(arena, scan_spec,
				      (struct total){ .kind = FOLD_MAX,
						      .value = term_field(arena, PACKET_FIELD(siblings), WEIGHT_LIMIT),
						      .when = term_constant(arena, 1) });
	for (struct fold_source *source = scan->sources; source < scan->sources + fold_count; source++) {
		struct total sum = scan_spec->totals[source->value];

		if (sum.kind != FOLD_SUM)
			continue;

		double least = highest_within(arena, sum.value, 0);

		source->max = intern_total(arena, scan_spec,
					   (struct total){ .kind = FOLD_MAX, .value = sum.value, .when = sum.when });
		scan->per_packet = MAX(scan->per_packet, least);
		scan->per_byte =
			MAX(scan->per_byte, (highest_within(arena, sum.value, UINT16_MAX) - least) / UINT16_MAX);
	}
	scan_spec->max_count = scan_spec->total_count - needed;
}

static void list_folds(struct arena *arena, struct scan *scan)
{
	const struct exprs *totals = &scan->pass.totals;

	scan->fold_of_total = arena_new(arena, size_t, totals->count);
	for (size_t i = 0; i < totals->count; i++) {
		const struct expr *call = totals->items[i];
		enum fold_kind kind = call->aggregate->fold;
		struct fold fold = { .kind = kind == FOLD_COUNT_VARIANCE ? FOLD_COUNT
					     : kind == FOLD_SUM_VARIANCE ? FOLD_SUM
									 : kind,
				     .argument = call->args[0],
				     .filter = call->args[1] };
		size_t place = 0;

		while (place < scan->fold_count && !(scan->folds[place].kind == fold.kind &&
						     expr_equal(scan->folds[place].argument, fold.argument) &&
						     expr_equal(scan->folds[place].filter, fold.filter)))
			place++;
		if (place == scan->fold_count)
			arena_append(arena, scan->folds, scan->fold_count, fold);
		scan->fold_of_total[i] = place;
	}
}

static struct scan split(struct compiler *compiler, const struct pass *pass, enum pushdown pushdown,
			 struct pushdown_options options)
{
	struct splitter splitter = { .rewriter = { .compiler = compiler, .replace = replace_by_key },
				     .pushdown = pushdown,
				     .standing = options.standing,
				     .room = TERM_SIZE_LIMIT / 2 };
	struct scan *scan = &splitter.scan;

	scan->scan_spec.each_packet = pass->each_packet;
	scan->scan_spec.fixed_size = pass->fixed_size;
	scan->scan_spec.sample = pass->sample;
	scan->scan_spec.shed_above =
		scan->scan_spec.each_packet || pass->sample.listed ? SHED_NEVER : options.shed_above;
	splitter.peaks = scan_spec_samples(&scan->scan_spec);
	intern_total(compiler->arena, &scan->scan_spec,
		     (struct total){ .kind = FOLD_COUNT, .value = NULL, .when = term_constant(compiler->arena, 1) });
	scan->pass = *pass;
	scan->pane = pass->pane;
	list_folds(compiler->arena, scan);
	split_filters(&splitter, pass->filter);
	for (size_t i = 0; i < pass->values.count; i++)
		arena_append(compiler->arena, scan->groups.items, scan->groups.count,
			     expr_rewrite(&splitter.rewriter, pass->values.items[i]));
	scan->sources = arena_new(compiler->arena, struct fold_source, scan->fold_count);
	for (size_t i = 0; i < scan->fold_count; i++) {
		struct fold fold = scan->folds[i];

		if (!push_fold(&splitter, &fold, &scan->sources[i])) {
			scan->sources[i].argument = expr_rewrite(&splitter.rewriter, fold.argument);
			scan->sources[i].filter = expr_rewrite(&splitter.rewriter, fold.filter);
		}
	}
	if (scan_spec_samples(&scan->scan_spec))
		add_peaks(compiler->arena, scan, scan->fold_count);
	return *scan;
}

struct scan push_down(struct compiler *compiler, const struct pass *pass, struct pushdown_options options)
{
	struct scan scan = split(compiler, pass, options.no_pushdown ? PUSHDOWN_NONE : PUSHDOWN_ALL, options);

	return scan_spec_key_fits(compiler->arena, &scan.scan_spec)
		       ? scan
		       : split(compiler, pass, PUSHDOWN_COLUMN_KEYS, options);
}

bool scan_is_whole(const struct scan *scan)
{
	bool whole = !scan->other_filters && exprs_are_inputs(&scan->groups);

	for (size_t i = 0; i < scan->fold_count; i++)
		whole &= !scan->sources[i].argument;
	return whole;
}
