#include "userspace/output/expression.h"

#include <string.h>

#include "cql/plan/expr/aggregate.h"
#include "cql/types/ip_protocol.h"
#include "userspace/output/safe_text.h"

static void write_constant(FILE *file, const struct expr *expr)
{
	const struct value *value = &expr->value;
	const char *protocol = expr->unit == UNIT_PROTOCOL ? protocol_name(value->integer) : NULL;
	char text[VALUE_TEXT_SIZE];

	if (value->type == TYPE_NULL) {
		fputs("NULL", file);
	} else if (value->type == TYPE_TEXT) {
		fputc('\'', file);
		text_write(file, value->text.bytes, value->text.length);
		fputc('\'', file);
	} else {
		value_format(value, text);
		fprintf(file, value->type == TYPE_TIME ? "'%s'" : "%s", protocol ? protocol : text);
	}
}

static void write_operand(FILE *file, const struct expr *expr)
{
	while (expr->kind == EXPR_INPUT)
		expr = expr->input.origin;

	enum function_form form = expr->kind == EXPR_CALL ? expr->function->form : FORM_CALL;
	bool loose = form != FORM_CALL && form != FORM_CAST && form != FORM_CASE;

	fputs(loose ? "(" : "", file);
	expression_write(file, expr);
	fputs(loose ? ")" : "", file);
}

void expressions_write(FILE *file, const struct expr *const *exprs, size_t count, const char *separator)
{
	for (size_t i = 0; i < count; i++) {
		fputs(i ? separator : "", file);
		(*separator == ',' || count == 1 ? expression_write : write_operand)(file, exprs[i]);
	}
}

static void write_list(FILE *file, const char *before, const struct expr *const *exprs, size_t count)
{
	fprintf(file, "%s(", before);
	expressions_write(file, exprs, count, ", ");
	fputc(')', file);
}

static void write_call(FILE *file, const struct expr *call)
{
	const char *name = call->function->name;

	switch (call->function->form) {
	case FORM_CALL:
	case FORM_LOOKUP:
		text_write(file, name, strlen(name)); /* it may be a table's column */
		write_list(file, "", call->args, call->count);
		break;
	case FORM_INFIX:
		for (size_t i = 0; i < call->count; i++) {
			if (i)
				fprintf(file, " %s ", i == 2 && call->function->most ? "ESCAPE" : name);
			(call->count == 1 ? expression_write : write_operand)(file, call->args[i]);
		}
		break;
	case FORM_PREFIX:
		fprintf(file, "%s ", name);
		write_operand(file, call->args[0]);
		break;
	case FORM_POSTFIX:
	case FORM_LIST:
		write_operand(file, call->args[0]);
		fprintf(file, " %s", name);
		if (call->count > 1)
			write_list(file, " ", call->args + 1, call->count - 1);
		break;
	case FORM_CAST:
		fputs("CAST(", file);
		expression_write(file, call->args[0]);
		fprintf(file, " AS %s)", type_name(call->type));
		break;
	case FORM_CASE:
		fputs("CASE", file);
		for (size_t i = 0; i < call->count; i++) {
			fputs(i == call->count - 1 ? " ELSE " : i % 2 ? " THEN " : " WHEN ", file);
			expression_write(file, call->args[i]);
		}
		fputs(" END", file);
	}
}

static void write_aggregate(FILE *file, const struct expr *call)
{
	fputs(call->aggregate->name, file);
	if (call->aggregate->fold == FOLD_COUNT && expr_is_true(call->args[0]) && !call->distinct) {
		fputs(call->aggregate->argument == ARGUMENT_NONE ? "" : "(*)", file);
	} else if (call->aggregate->argument != ARGUMENT_NONE) {
		fputs(call->distinct ? "(DISTINCT " : "(", file);
		expression_write(file, call->args[0]);
		fputs(call->count > 2 ? ", " : "", file);
		expressions_write(file, call->args + 2, call->count - 2, ", ");
		fputc(')', file);
	}
	if (!expr_is_true(call->args[1])) {
		fputs(" FILTER (WHERE ", file);
		expression_write(file, call->args[1]);
		fputc(')', file);
	}
}

void fold_write(FILE *file, const struct fold *fold)
{
	write_aggregate(file, &(struct expr){ .kind = EXPR_AGGREGATE,
					      .aggregate = aggregate_of_fold(fold->kind),
					      .args = (const struct expr *[]){ fold->argument, fold->filter },
					      .count = 2 });
}

void expression_write(FILE *file, const struct expr *expr)
{
	switch (expr->kind) {
	case EXPR_CONSTANT:
		write_constant(file, expr);
		break;
	case EXPR_COLUMN:
		text_write(file, expr->column->name, strlen(expr->column->name));
		break;
	case EXPR_END:
		fputs(expr->end->name, file);
		break;
	case EXPR_CALL:
	case EXPR_LOOKUP:
		write_call(file, expr);
		break;
	case EXPR_AGGREGATE:
		write_aggregate(file, expr);
		break;
	case EXPR_SUBQUERY:
		write_operand(file, expr->args[0]);
		fputs(" IN (a query)", file);
		break;
	case EXPR_INPUT:
		expression_write(file, expr->input.origin);
	}
}
