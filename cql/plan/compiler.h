/* What the phases after the parser share: an arena, and a way to fail. */
#pragma once

#include "cql/types/arena.h"
#include "cql/types/error.h"
#include "cql/types/time_parse.h"

/* What is needed to put a time of day, such as '06:56', on a date: see expr/time_constants.h. */
struct days {
	bool known; /* `rows` has the times of the input */
	struct time_range rows;
	bool asked;              /* the query has a time of day */
	struct time_range valid; /* if any row lies outside this, the date that was chosen may be wrong */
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
	int64_t now;      /* what relative times count from */
	struct days *days;
	const struct scope *scope;        /* of the expression being bound */
	const struct span *built_in_span; /* while a built-in text is compiled, where messages point; or NULL */
	size_t lookup_count;              /* longest-prefix joins so far */
	bool meaning_changed;             /* see struct plan */
	jmp_buf escape;
};

/* Runs `phases`. False, with the error set, if they failed or ran out of memory. */
bool compiler_run(struct compiler *compiler, void (*phases)(struct compiler *compiler));

/* Fails with an error in the query. All that a phase makes is in the arena, so there is nothing to undo. */
#define compiler_refuse(compiler, span, ...)                                                                           \
	(error_at((compiler)->error, span, __VA_ARGS__), compiler_abandon(compiler))
/* Fails with the error that is already set. */
__attribute__((noreturn)) void compiler_abandon(struct compiler *compiler);

/* The query's text at `span`, on one line and cut to what a message can hold. */
const char *compiler_quote(struct compiler *compiler, struct span span);
