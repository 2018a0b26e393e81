/* The last steps of a query: HAVING, ORDER BY, LIMIT and the output columns. */
#pragma once

#include "cql/exec/accuracy/coverage.h"
#include "cql/exec/state/panes.h"
#include "cql/exec/state/sorter.h"
#include "cql/plan/plan.h"

struct answer {
	const struct logical *logical;
	const struct state_layout *layout;
	struct sink *sink;
	struct evaluation evaluation;
	struct value *row; /* the keys, then the measures */
	struct value *outputs;
	bool *ranks; /* by place in the row: HAVING or ORDER BY reads it */
	bool ranks_by_keys;
	bool *from_keys;        /* by fold: it is computed from keys, so rows that lost theirs leave it unknown */
	uint8_t *bytes;         /* scratch for one row of the sorter */
	size_t order_size;      /* the most that the ORDER BY values take there */
	int64_t *other;         /* scratch for one state */
	const int64_t *nothing; /* the state of no rows */
	struct sorter sorter;
	struct value bar;                /* the first ORDER BY value of the sorter's worst row */
	const struct state_cell *leader; /* holds the first ORDER BY value as it stands; or NULL */
	size_t bar_at;                   /* its prunings when that was read */
	int64_t printed;                 /* plain rows so far */
	/* For a sample. */
	double risk;
	struct sample_error sample_error; /* of the window being answered */
	bool needs_all;                   /* some of what it prints is no estimate, but may be less than the truth */
	enum quality plain_quality;       /* of each plain row */
	bool begun;                       /* a tick of plain rows */
};

void answer_start(struct answer *answer, struct arena *arena, const struct plan *plan, const struct leaf *leaf,
		  const struct state_layout *layout, struct sink *sink, struct budget *budget);
void answer_free(struct answer *answer);
struct group_cost answer_group_cost(const struct answer *answer, size_t allowance);

/* Answers from the window's groups. With `zero`, a query with no GROUP BY has its row even if there is no group. The
 * tick's quality worsens if there is a sample error or an `other`, and `rows` counts what was printed. */
bool answer_groups(struct answer *answer, const struct panes *panes, struct tick *tick, struct verdict verdict,
		   bool zero, size_t *rows, struct error *error);

/* For plain rows: takes `weight` copies of the row in `answer->row`. */
bool answer_take_row(struct answer *answer, int64_t weight, struct error *error);
/* For partial rows: prints the keys in `answer->row`, with the measures of this state. */
bool answer_take_partial(struct answer *answer, const int64_t *state, struct error *error);
/* Prints the rows that waited to be sorted and, if some were `lost`, the row that says so. */
bool answer_rows(struct answer *answer, const struct tick *tick, bool lost, struct error *error);
