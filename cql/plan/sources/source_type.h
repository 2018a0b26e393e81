/* The interface of a source: something that FROM can name. This folder has a file for each type. To add a built-in
 * stream, write its file and list it in cql/syntax/built_in_sources.h. */
#pragma once

#include "cql/plan/circuit/circuit.h"
#include "cql/plan/resolve/bind.h"

struct from;
struct source_needs;

enum sign { SIGN_UNKNOWN, SIGN_NEVER_NEGATIVE, SIGN_MAY_BE_NEGATIVE };

/* A source that only gives rows needs `read_rows`, with from_build_any and from_can_total. The members that say
 * "optional" may be NULL; call them through the functions below. */
struct source_type {
	/* For a built-in stream: gives the source its columns, its time and its traits. It may instead turn it into a
	 * source of another kind, and its type then needs nothing else. */
	void (*resolve)(struct scope *scope, struct source *source, const struct ast_source *ast);
	bool listed_by_fields; /* `pktql fields` lists its columns */

	/* Its rows that meet `needs->filters`, with `needs->values`. They are partial aggregates if from_merges_rows
	 * says so.
	 */
	struct node *(*build)(struct from *from, const struct source *source, struct source_needs *needs);
	/* For from_build_any: its rows with all their columns. It may take conditions out of `needs->filters`. */
	struct node *(*read_rows)(struct from *from, const struct source *source, struct source_needs *needs);
	/* Whether its partial rows can hold the total of a simple aggregate. */
	bool (*can_total)(struct compiler *compiler, const struct source *source, const struct expr *call);

	/* It filters, samples and aggregates by itself, before the executor sees a row. It then needs the next. */
	bool gives_partial_rows;
	/* For a synopsis: partial rows that hold `row`, keys and then a total, in memory that does not grow with the
	 * keys. */
	struct node *(*build_for_synopsis)(struct from *from, const struct source *source, const struct exprs *row);

	/* Optional: whether it computes an expression itself, in a way that cannot fail. */
	bool (*computes)(struct compiler *compiler, const struct source *source, const struct expr *expr);
	/* With `computes`: whether every row gives a value to an aggregate call whose arguments it computes. */
	bool (*always_has_value)(struct compiler *compiler, const struct source *source, const struct expr *call);
	/* Optional: what is known, before the query runs, of an expression over its columns. */
	enum sign (*sign_of)(struct compiler *compiler, const struct source *source, const struct expr *expr);
	/* Optional: the column of `packets` that one of its columns passes on unchanged, or NULL. */
	const struct column *(*packet_column)(const struct source *source, size_t place);
};

/* Those that are not built in. */
extern const struct source_type input_source, subquery_source, synopsis_source;

const struct source_type *source_type_of(const struct source *source);
/* In any case; NULL if there is no such built-in stream. */
const struct source_type *source_type_named(const char *name);
/* Ends with NULL. */
extern const char *const built_in_source_names[];

bool source_computes(struct compiler *compiler, const struct source *source, const struct expr *expr);
enum sign source_sign_of(struct compiler *compiler, const struct source *source, const struct expr *expr);
const struct column *source_packet_column(const struct source *source, size_t place);
/* The column of a built-in stream that one of the source's `definitions` is, or NULL. */
const struct column *source_base_column(const struct source *source, size_t place);
/* For `resolve`. */
void source_add_column(struct compiler *compiler, struct source *source, const char *name, enum type type,
		       enum unit unit);

/* input.c: makes the source a stream, table or stored query from outside. */
void input_resolve(struct scope *scope, struct source *source, const struct schema *schema, bool declared);
/* Counts a use of it, and returns its place among the plan's inputs. */
size_t input_use(struct compiler *compiler, struct query_context *context, const struct schema *schema, bool declared);
/* subquery.c: makes the source a subquery. Returns whether it added a `ts` that the subquery does not select. */
bool subquery_resolve(struct compiler *compiler, struct source *source, const struct body *body, bool windowed);
