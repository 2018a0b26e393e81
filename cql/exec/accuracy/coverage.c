#include "cql/exec/accuracy/coverage.h"

#include <string.h>
#include <sys/param.h>

void coverage_add(struct coverage *coverage, struct gap gap)
{
	if (gap.quality == QUALITY_ESTIMATED) {
		sample_errors_add(&coverage->sample_errors, gap.from, gap.to, (struct sample_error){ .stored = 1 });
		return;
	}
	for (struct gap *known = coverage->gaps; known < coverage->gaps + coverage->gap_count; known++) {
		bool merges = known->quality == gap.quality && known->unwatched == gap.unwatched &&
			      known->from <= gap.to && gap.from <= known->to;

		if (!merges && known < &coverage->gaps[GAP_LIMIT - 1])
			continue;
		/* If the list is full, the last gap is widened to include the new one, and becomes partial. */
		*known = (struct gap){ .from = MIN(known->from, gap.from),
				       .to = MAX(known->to, gap.to),
				       .quality = merges ? gap.quality : QUALITY_PARTIAL,
				       .unwatched = merges && gap.unwatched };
		return;
	}
	coverage->gaps[coverage->gap_count++] = gap;
}

void coverage_shift(struct coverage *coverage, int64_t step)
{
	coverage->from += step;
	sample_errors_shift(&coverage->sample_errors, step);
	for (size_t i = 0; i < coverage->gap_count; i++) {
		coverage->gaps[i].from += step;
		if (coverage->gaps[i].to != INT64_MAX) /* it has no end */
			coverage->gaps[i].to += step;
	}
}

void coverage_forget(struct coverage *coverage, int64_t before)
{
	size_t kept = 0;

	for (size_t i = 0; i < coverage->gap_count; i++) {
		const struct gap *gap = &coverage->gaps[i];

		if (gap->to > before) {
			coverage->gaps[kept++] = *gap;
			continue;
		}
		coverage->past_quality = MAX(coverage->past_quality, gap->quality);
		coverage->past_unwatched += gap->unwatched ? gap->to - gap->from : 0;
	}
	coverage->gap_count = kept;
	sample_errors_forget(&coverage->sample_errors, before);
}

struct verdict coverage_of_window(const struct coverage *coverage, int64_t start, int64_t end)
{
	struct verdict verdict = { .quality =
					   start < coverage->from || end > coverage->to ? QUALITY_SHORT : QUALITY_EXACT,
				   .sample_error = sample_errors_of(&coverage->sample_errors, start, end) };

	start = MAX(start, coverage->from);
	end = MIN(end, coverage->to);
	verdict.watched = end > start ? end - start : 0;
	for (const struct gap *gap = coverage->gaps; gap < coverage->gaps + coverage->gap_count; gap++) {
		if (gap->from >= end || gap->to <= start)
			continue;
		verdict.quality = MAX(verdict.quality, gap->quality);
		if (gap->unwatched)
			verdict.watched -= MIN(end, gap->to) - MAX(start, gap->from);
	}
	return verdict;
}

int64_t coverage_next_watched(const struct coverage *coverage, int64_t time)
{
	for (const struct gap *gap = coverage->gaps; gap < coverage->gaps + coverage->gap_count; gap++)
		if (gap->unwatched && gap->from <= time && time < gap->to)
			return gap->to;
	return time;
}

struct verdict coverage_until(const struct coverage *coverage, int64_t end)
{
	struct verdict verdict = coverage_of_window(coverage, coverage->from, MIN(end, coverage->to));

	return (struct verdict){ .quality = MAX(verdict.quality, coverage->past_quality),
				 .watched = verdict.watched - coverage->past_unwatched,
				 .sample_error = sample_errors_of(&coverage->sample_errors, INT64_MIN, end) };
}

static void put_sample_error(struct state_writer *writer, struct sample_error error)
{
	const double parts[] = { error.count, error.sum, error.slack, error.stored };

	for (size_t i = 0; i < LENGTH(parts); i++)
		state_put_real(writer, parts[i]);
}

static void get_sample_error(struct state_reader *reader, struct sample_error *error)
{
	double *const parts[] = { &error->count, &error->sum, &error->slack, &error->stored };

	for (size_t i = 0; i < LENGTH(parts); i++)
		*parts[i] = state_get_real(reader);
}

void coverage_save(const struct coverage *coverage, struct state_writer *writer)
{
	const struct sample_errors *errors = &coverage->sample_errors;

	state_put_number(writer, coverage->from);
	state_put_number(writer, coverage->past_quality);
	state_put_number(writer, coverage->past_unwatched);
	state_put_number(writer, (int64_t)coverage->gap_count);
	for (const struct gap *gap = coverage->gaps; gap < coverage->gaps + coverage->gap_count; gap++) {
		state_put_number(writer, gap->from);
		state_put_number(writer, gap->to);
		state_put_number(writer, gap->quality);
		state_put_number(writer, gap->unwatched);
	}
	put_sample_error(writer, errors->past);
	state_put_number(writer, (int64_t)errors->count);
	for (size_t i = 0; i < errors->count; i++) {
		state_put_number(writer, errors->items[i].from);
		state_put_number(writer, errors->items[i].to);
		put_sample_error(writer, errors->items[i].sample_error);
	}
}

/* A number from 0 to `most`. */
static size_t get_bounded(struct state_reader *reader, size_t most)
{
	uint64_t number = (uint64_t)state_get_number(reader);

	reader->failed |= number > most;
	return reader->failed ? 0 : number;
}

void coverage_restore(struct coverage *coverage, struct state_reader *reader)
{
	struct sample_errors *errors = &coverage->sample_errors;

	coverage->from = state_get_number(reader);
	coverage->past_quality = (enum quality)get_bounded(reader, QUALITY_OTHER);
	coverage->past_unwatched = state_get_number(reader);
	coverage->gap_count = get_bounded(reader, GAP_LIMIT);
	for (struct gap *gap = coverage->gaps; gap < coverage->gaps + coverage->gap_count; gap++) {
		gap->from = state_get_number(reader);
		gap->to = state_get_number(reader);
		gap->quality = (enum quality)get_bounded(reader, QUALITY_OTHER);
		gap->unwatched = state_get_number(reader);
	}
	get_sample_error(reader, &errors->past);
	errors->count = get_bounded(reader, SAMPLE_ERROR_LIMIT);
	for (size_t i = 0; i < errors->count; i++) {
		errors->items[i].from = state_get_number(reader);
		errors->items[i].to = state_get_number(reader);
		get_sample_error(reader, &errors->items[i].sample_error);
	}
}
