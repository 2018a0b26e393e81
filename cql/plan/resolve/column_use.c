#include "cql/plan/resolve/column_use.h"

#include "cql/plan/expr/function.h"

/* The column of packets that a source's column passes on unchanged, or NULL. */
static const struct column *origin_of(const struct source *source, size_t place)
{
	if (source->kind == SOURCE_PACKETS)
		return source->definitions.items[place]->kind == EXPR_COLUMN ? source->definitions.items[place]->column
									     : NULL;
	if (source->kind != SOURCE_BODY || source->body->select_count > 1 || place >= source->body->count)
		return NULL;

	const struct select *select = source->body->selects;
	const struct expr *output = select->outputs.items[place];

	return output->kind == EXPR_COLUMN
		       ? origin_of(&select->sources[output->column->source - 1], output->column->place)
		       : NULL;
}

uint64_t column_use_bit_of(const struct scope *scope, const struct expr *expr)
{
	for (size_t i = 0; expr->kind == EXPR_COLUMN && i < scope->source_count; i++) {
		const struct source *source = &scope->sources[i];
		size_t place = expr->column->place;

		if (place < source->count && &source->columns[place] == expr->column && origin_of(source, place))
			return column_use_bit(origin_of(source, place));
	}
	return 0;
}

void column_use_note(const struct scope *scope, const struct function *function, const struct exprs *operands)
{
	struct column_use *use = &scope->names->column_use;
	uint64_t *set = !function ? &use->counted
			: function == function_named("IS NULL") || function == function_named("COALESCE") ||
					function == function_named("IS DISTINCT FROM")
				? &use->null_expected
			: function->comparison ? &use->compared
					       : NULL;

	for (size_t i = 0; set && !scope->compiler->borrowed && i < operands->count; i++)
		*set |= column_use_bit_of(scope, operands->items[i]);
}
