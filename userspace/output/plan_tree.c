#include "userspace/output/plan_tree.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "cql/exec/operators/operator.h"
#include "userspace/output/expression.h"
#include "userspace/output/safe_text.h"

struct tree_writer {
	struct describer describer;
	FILE *file;
};

static FILE *file_of(const struct describer *describer)
{
	return CONTAINER_OF(describer, const struct tree_writer, describer)->file;
}

__attribute__((format(printf, 2, 3))) static void write_text(const struct describer *to, const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	text_write(file_of(to), text, strlen(text));
}

static void write_exprs(const struct describer *to, const char *before, const struct expr *const *exprs, size_t count)
{
	if (!count || !*exprs)
		return;
	fputs(before, file_of(to));
	expressions_write(file_of(to), exprs, count, ", ");
}

void sample_write(FILE *file, const struct sample *sample)
{
	if (sample->within)
		fprintf(file, "as few as keep the error within %g%%", 100 * sample->within);
	else
		fprintf(file, "1 in %" PRIu32, sample->one_in);
}

static void write_tree(const struct describer *to, const struct node *node, int depth)
{
	fprintf(file_of(to), "%*s", 2 * depth, "");
	op_type_of(node)->describe(node, to);
	fputc('\n', file_of(to));
	for (size_t i = 0; i < node->input_count; i++)
		write_tree(to, node->inputs[i], depth + 1);
}

void plan_tree_write(FILE *file, const struct plan *plan)
{
	struct tree_writer writer = { .describer = { .plan = plan, .text = write_text, .exprs = write_exprs },
				      .file = file };

	write_tree(&writer.describer, circuit_root(plan->circuit), 1);
}
