#include "cql/exec/accuracy/coverage.h"

#include <string.h>
#include <sys/param.h>

void coverage_add(struct coverage *coverage, struct gap gap)
{
	if (gap.quality == QUALITY_ESTIMATED) {
		sample_errors_add(&coverage->sample_errors, gap.from, gap.to, (struct sample_error){ .stored = 1 });
		return;
	}
	for (struct gap *held = coverage->gaps; held < coverage->gaps + coverage->gap_count; held++) {
		bool joins = held->quality == gap.quality && held->unwatched == gap.unwatched && held->from <= gap.to &&
			     gap.from <= held->to;

		if (!joins && held < &coverage->gaps[GAP_LIMIT - 1])
			continue;
		/* With no room left, the last gap grows over the new one and over the good time between. */
		*held = (struct gap){ MIN(held->from, gap.from), MAX(held->to, gap.to),
				      joins ? gap.quality : QUALITY_PARTIAL, joins && gap.unwatched };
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
	struct verdict verdict = { start < coverage->from || end > coverage->to ? QUALITY_SHORT : QUALITY_EXACT,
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

	return (struct verdict){ MAX(verdict.quality, coverage->past_quality),
				 verdict.watched - coverage->past_unwatched,
				 .sample_error = sample_errors_of(&coverage->sample_errors, INT64_MIN, end) };
}

struct kept_coverage {
	int64_t from, past_quality, past_unwatched, gap_count;
	struct kept_gap {
		int64_t from, to, quality, unwatched;
	} gaps[GAP_LIMIT]; /* as many as there are, and then the sample errors as far as they are used */
	struct sample_errors room;
};

static size_t sample_errors_size(size_t count)
{
	return offsetof(struct sample_errors, items) + count * sizeof(struct sample_error_span);
}

bool coverage_save(const struct coverage *coverage, struct checkpoint *checkpoint, int64_t piece, struct error *error)
{
	struct kept_coverage kept;
	uint8_t *bytes = (uint8_t *)&kept;

	kept.from = coverage->from;
	kept.past_quality = coverage->past_quality;
	kept.past_unwatched = coverage->past_unwatched;
	kept.gap_count = (int64_t)coverage->gap_count;
	for (size_t i = 0; i < coverage->gap_count; i++) {
		const struct gap *gap = &coverage->gaps[i];

		kept.gaps[i] = (struct kept_gap){ gap->from, gap->to, gap->quality, gap->unwatched };
	}

	uint8_t *end = mempcpy(bytes + offsetof(struct kept_coverage, gaps) + coverage->gap_count * sizeof *kept.gaps,
			       &coverage->sample_errors, sample_errors_size(coverage->sample_errors.count));

	return checkpoint->append(checkpoint, piece, bytes, (size_t)(end - bytes), error);
}

bool coverage_restore(struct coverage *coverage, const uint8_t *bytes, size_t size)
{
	struct kept_coverage kept = { 0 };

	memcpy(&kept, bytes, MIN(size, sizeof kept));
	if ((uint64_t)kept.gap_count > GAP_LIMIT)
		return false;

	size_t sample_errors = offsetof(struct kept_coverage, gaps) + (size_t)kept.gap_count * sizeof *kept.gaps;

	if (size < sample_errors || size - sample_errors > sizeof coverage->sample_errors)
		return false;
	*coverage = (struct coverage){ kept.from, INT64_MAX, .gap_count = (size_t)kept.gap_count,
				       .past_quality = (enum quality)kept.past_quality,
				       .past_unwatched = kept.past_unwatched };
	for (size_t i = 0; i < coverage->gap_count; i++)
		coverage->gaps[i] = (struct gap){ kept.gaps[i].from, kept.gaps[i].to,
						  (enum quality)kept.gaps[i].quality, kept.gaps[i].unwatched };
	memcpy(&coverage->sample_errors, bytes + sample_errors, size - sample_errors);
	return coverage->sample_errors.count <= SAMPLE_ERROR_LIMIT &&
	       size - sample_errors == sample_errors_size(coverage->sample_errors.count);
}
