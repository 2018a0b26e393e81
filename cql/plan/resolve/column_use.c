#include "cql/plan/resolve/column_use.h"

#include "cql/plan/expr/function.h"
#include "cql/plan/sources/source_type.h"

uint64_t column_use_bit_of(const struct scope *scope, const struct expr *expr)
{
	for (size_t i = 0; expr->kind == EXPR_COLUMN && i < scope->source_count; i++) {
		const struct source *source = &scope->sources[i];
		size_t place = expr->column->place;

		if (place < source->count && &source->columns[place] == expr->column &&
		    source_packet_column(source, place))
			return column_use_bit(source_packet_column(source, place));
	}
	return 0;
}

void column_use_note(const struct scope *scope, const struct function *function, const struct exprs *operands)
{
	struct column_use *use = &scope->context->column_use;
	uint64_t *set = !function ? &use->counted
			: function == function_named("IS NULL") || function == function_named("COALESCE") ||
					function == function_named("IS DISTINCT FROM")
				? &use->null_expected
			: function->comparison ? &use->compared
					       : NULL;

	for (size_t i = 0; set && !scope->compiler->built_in_span && i < operands->count; i++)
		*set |= column_use_bit_of(scope, operands->items[i]);
}
