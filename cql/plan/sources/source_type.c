#include "cql/plan/sources/source_type.h"

#include <strings.h>

#include "cql/syntax/built_in_sources.h"

#define DECLARE(name) extern const struct source_type name##_source;
#define TYPE(name) &name##_source,

BUILT_IN_SOURCES(DECLARE)

const char *const built_in_source_names[] = { BUILT_IN_SOURCES(BUILT_IN_SOURCE_NAME) NULL };

const struct source_type *source_type_named(const char *name)
{
	static const struct source_type *const types[] = { BUILT_IN_SOURCES(TYPE) };

	for (size_t i = 0; i < LENGTH(types); i++)
		if (!strcasecmp(name, built_in_source_names[i]))
			return types[i];
	return NULL;
}

const struct source_type *source_type_of(const struct source *source)
{
	static const struct source_type *const types[] = {
		[SOURCE_INPUT] = &input_source, [SOURCE_BODY] = &subquery_source, [SOURCE_SYNOPSIS] = &synopsis_source
	};

	return source->kind == SOURCE_BUILT_IN ? source->built_in : types[source->kind];
}

bool source_computes(struct compiler *compiler, const struct source *source, const struct expr *expr)
{
	const struct source_type *type = source_type_of(source);

	return type->computes && !source->left && type->computes(compiler, source, expr);
}

enum sign source_sign_of(struct compiler *compiler, const struct source *source, const struct expr *expr)
{
	const struct source_type *type = source_type_of(source);

	return type->sign_of ? type->sign_of(compiler, source, expr) : SIGN_UNKNOWN;
}

const struct column *source_packet_column(const struct source *source, size_t place)
{
	const struct source_type *type = source_type_of(source);

	return type->packet_column ? type->packet_column(source, place) : NULL;
}

const struct column *source_base_column(const struct source *source, size_t place)
{
	const struct expr *definition =
		source->kind == SOURCE_BUILT_IN && source->definitions.count ? source->definitions.items[place] : NULL;

	return definition && definition->kind == EXPR_COLUMN ? definition->column : NULL;
}

void source_add_column(struct compiler *compiler, struct source *source, const char *name, enum type type,
		       enum unit unit)
{
	arena_append(compiler->arena, source->columns, source->count,
		     { .name = name, .type = type, .unit = unit, .place = source->count });
}
