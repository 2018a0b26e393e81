/* Resolves a synopsis: what it keeps, and which queries it can answer. */
#pragma once

#include "cql/plan/resolve/bind.h"

struct synopsis {
	const char *name;
	enum synopsis_kind kind;
	int64_t size;
	struct source base;          /* the stream that it summarises */
	struct exprs keys;           /* columns of the base */
	const struct expr *weight;   /* a column of the base, or NULL */
	const struct schema *stored; /* its stored entries, if they are read in place of its base */
	bool listed;                 /* the query lists its entries, so the source has their columns */
	bool pinned;                 /* each group of the query is one entry */
	int edges;                   /* the most range boundaries that one count depends on; each adds error */
};

/* An entry is its keys, and then these. */
enum { ENTRY_COUNT, ENTRY_ONE_IN, ENTRY_SLACK = ENTRY_ONE_IN, ENTRY_SPAN };

static inline bool synopsis_samples(const struct synopsis *synopsis)
{
	return synopsis->kind <= SYNOPSIS_COUNTING;
}

/* Turns a source into a synopsis. So far it is the stream that the definition names, under its window. */
void synopsis_resolve(const struct scope *scope, struct source *source, const struct ast_definition *definition);
/* The columns of its entries. */
struct exprs synopsis_entry(struct compiler *compiler, const struct synopsis *synopsis);
/* Refuses a SELECT that its synopses cannot answer. With a WEIGHT, rewrites sums of that column as counts. */
void synopsis_check(struct compiler *compiler, struct select *select);
