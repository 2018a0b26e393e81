/* A synopsis as a source: what it keeps, which queries it can answer, and its nodes. */
#pragma once

#include "cql/plan/resolve/bind.h"

struct synopsis {
	const char *name;
	enum synopsis_kind kind;
	int64_t size;
	struct source base;            /* what it stands for */
	struct exprs keys;             /* columns of that */
	const struct expr *weight;     /* likewise, or NULL */
	const struct schema *recalled; /* its stored entries, if they are read in place of its base */
	bool listed;                   /* its source's columns are its entries', not its base's */
	bool pinned;                   /* each group of the query is one entry */
	int edges;                     /* the most ends of ranges that one count of the query rests on */
};

/* An entry is its keys, and then these. */
enum { ENTRY_COUNT, ENTRY_ONE_IN, ENTRY_SLACK = ENTRY_ONE_IN, ENTRY_SPAN };

static inline bool synopsis_samples(const struct synopsis *synopsis)
{
	return synopsis->kind <= SYNOPSIS_COUNTING;
}

/* Turns a source, which so far is the stream that a definition names under its window, into that synopsis. */
void synopsis_resolve(const struct scope *scope, struct source *source, const struct ast_definition *definition);
/* The columns of its entries. */
struct exprs synopsis_entry(struct compiler *compiler, const struct synopsis *synopsis);
/* Refuses a SELECT that its synopses cannot answer, and has a WEIGHT's sums read as counts. */
void synopsis_check(struct compiler *compiler, struct select *select);
