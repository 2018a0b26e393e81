/* Adds to a query the columns that sampled rows need: their weights if they are listed, or else the counts and sums
 * that error bounds are computed from. */
#pragma once

#include "cql/plan/resolve/query.h"

/* The hidden columns of the root's rows. An error bound is relative to the counts and sums behind a row, so these are
 * passed up with it. A stored estimate has its bound already, as a share of its value. */
struct error_basis {
	size_t first, counts, sums, shares; /* where they start in its row, and how many of each follow */
	size_t variances;                   /* after those, one for each count and sum; or 0 if they are not known */
	int edges;                          /* as in struct synopsis */
	bool partial;                       /* a sample gives less than the true answer, and not an estimate of it */
};

#define SHARE_UNKNOWN 1e50 /* or more */

/* Marks the sources whose rows are printed unaggregated. If any is sampled, the result has a `weight` column. */
const struct body *error_basis_add_weights(struct compiler *compiler, const struct body *body);
/* The body with the basis after its other outputs. It has variances only if `whole` answers are printed. */
const struct body *error_basis_add_columns(struct compiler *compiler, const struct body *body, bool whole,
					   struct error_basis *basis);
/* Whether its rows are those of its stream, with no aggregate between. */
bool source_is_unaggregated(const struct source *source);
/* The condition that a row of a stored query has an error, known or not. */
const struct expr *stored_row_is_inexact(struct compiler *compiler, const struct source *stream);
/* A copy whose SELECTs can be given more outputs. */
struct body *body_copy(struct compiler *compiler, const struct body *body);
