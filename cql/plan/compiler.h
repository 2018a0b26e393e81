/* What every phase after the parser works with: an arena, and a way to give up. */
#pragma once

#include "cql/types/arena.h"
#include "cql/types/error.h"
#include "cql/types/time_parse.h"

/* What decides the day of a time of day, and what was made of the times in the text: see times.h. */
struct days {
	bool known; /* when the rows lie */
	struct time_range rows;
	bool asked;              /* the query has a time of day */
	struct time_range valid; /* for rows outside this, one of them may have been meant on another day */
	/* The times in the text that depend on the local zone, in no order and perhaps repeated. */
	struct local_time {
		struct span span;
		enum time_kind kind;
		int64_t moment;
	} * local_times;
	size_t local_time_count;
};

struct compiler {
	struct arena *arena;
	struct error *error;
	const char *text; /* the query */
	int64_t now;      /* fixes relative times */
	struct days *days;
	const struct scope *scope;   /* of the expression being bound */
	const struct span *borrowed; /* where expressions are said to be while a built-in text is compiled; or NULL */
	size_t lookup_count;         /* longest-prefix joins so far */
	bool revised;                /* see struct plan */
	jmp_buf escape;
};

/* Runs `phases`. False, with the error set, if they gave up or ran out of memory. */
bool compiler_run(struct compiler *compiler, void (*phases)(struct compiler *compiler));

/* Gives up with a wrong query. All that a phase makes is in the arena, so nothing is left to undo. */
#define compiler_refuse(compiler, span, ...)                                                                           \
	(error_at((compiler)->error, span, __VA_ARGS__), compiler_abandon(compiler))
/* Gives up with the error that is already set. */
__attribute__((noreturn)) void compiler_abandon(struct compiler *compiler);

/* The query's text at `span`, on one line and cut to what a message can hold. */
const char *compiler_quote(struct compiler *compiler, struct span span);
