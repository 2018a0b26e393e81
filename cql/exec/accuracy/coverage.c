#include "cql/exec/accuracy/coverage.h"

#include <string.h>
#include <sys/param.h>

void coverage_add(struct coverage *coverage, struct flaw flaw)
{
	if (flaw.quality == QUALITY_ESTIMATED) {
		doubts_add(&coverage->doubts, flaw.from, flaw.to, (struct doubt){ .stored = 1 });
		return;
	}
	for (struct flaw *held = coverage->flaws; held < coverage->flaws + coverage->flaw_count; held++) {
		bool joins = held->quality == flaw.quality && held->unwatched == flaw.unwatched &&
			     held->from <= flaw.to && flaw.from <= held->to;

		if (!joins && held < &coverage->flaws[FLAW_LIMIT - 1])
			continue;
		/* With no room left, the last flaw grows over the new one and over the good time between. */
		*held = (struct flaw){ MIN(held->from, flaw.from), MAX(held->to, flaw.to),
				       joins ? flaw.quality : QUALITY_PARTIAL, joins && flaw.unwatched };
		return;
	}
	coverage->flaws[coverage->flaw_count++] = flaw;
}

void coverage_shift(struct coverage *coverage, int64_t step)
{
	coverage->from += step;
	doubts_shift(&coverage->doubts, step);
	for (size_t i = 0; i < coverage->flaw_count; i++) {
		coverage->flaws[i].from += step;
		coverage->flaws[i].to += step;
	}
}

void coverage_forget(struct coverage *coverage, int64_t before)
{
	size_t kept = 0;

	for (size_t i = 0; i < coverage->flaw_count; i++) {
		const struct flaw *flaw = &coverage->flaws[i];

		if (flaw->to > before) {
			coverage->flaws[kept++] = *flaw;
			continue;
		}
		coverage->past_quality = MAX(coverage->past_quality, flaw->quality);
		coverage->past_unwatched += flaw->unwatched ? flaw->to - flaw->from : 0;
	}
	coverage->flaw_count = kept;
	doubts_forget(&coverage->doubts, before);
}

struct verdict coverage_of_window(const struct coverage *coverage, int64_t start, int64_t end)
{
	struct verdict verdict = { start < coverage->from || end > coverage->to ? QUALITY_SHORT : QUALITY_EXACT,
				   .doubt = doubts_of(&coverage->doubts, start, end) };

	start = MAX(start, coverage->from);
	end = MIN(end, coverage->to);
	verdict.watched = end > start ? end - start : 0;
	for (const struct flaw *flaw = coverage->flaws; flaw < coverage->flaws + coverage->flaw_count; flaw++) {
		if (flaw->from >= end || flaw->to <= start)
			continue;
		verdict.quality = MAX(verdict.quality, flaw->quality);
		if (flaw->unwatched)
			verdict.watched -= MIN(end, flaw->to) - MAX(start, flaw->from);
	}
	return verdict;
}

int64_t coverage_next_watched(const struct coverage *coverage, int64_t time)
{
	for (const struct flaw *flaw = coverage->flaws; flaw < coverage->flaws + coverage->flaw_count; flaw++)
		if (flaw->unwatched && flaw->from <= time && time < flaw->to)
			return flaw->to;
	return time;
}

struct verdict coverage_until(const struct coverage *coverage, int64_t end)
{
	struct verdict verdict = coverage_of_window(coverage, coverage->from, MIN(end, coverage->to));

	return (struct verdict){ MAX(verdict.quality, coverage->past_quality),
				 verdict.watched - coverage->past_unwatched,
				 .doubt = doubts_of(&coverage->doubts, INT64_MIN, end) };
}

struct kept_coverage {
	int64_t from, past_quality, past_unwatched, flaw_count;
	struct kept_flaw {
		int64_t from, to, quality, unwatched;
	} flaws[FLAW_LIMIT]; /* as many as there are, and then the doubts as far as they are used */
	struct doubts room;
};

static size_t doubts_size(size_t count)
{
	return offsetof(struct doubts, items) + count * sizeof(struct doubtful);
}

bool coverage_save(const struct coverage *coverage, struct keeper *keeper, int64_t piece, struct error *error)
{
	struct kept_coverage kept;
	uint8_t *bytes = (uint8_t *)&kept;

	kept.from = coverage->from;
	kept.past_quality = coverage->past_quality;
	kept.past_unwatched = coverage->past_unwatched;
	kept.flaw_count = (int64_t)coverage->flaw_count;
	for (size_t i = 0; i < coverage->flaw_count; i++) {
		const struct flaw *flaw = &coverage->flaws[i];

		kept.flaws[i] = (struct kept_flaw){ flaw->from, flaw->to, flaw->quality, flaw->unwatched };
	}

	uint8_t *end =
		mempcpy(bytes + offsetof(struct kept_coverage, flaws) + coverage->flaw_count * sizeof *kept.flaws,
			&coverage->doubts, doubts_size(coverage->doubts.count));

	return keeper->append(keeper, piece, bytes, (size_t)(end - bytes), error);
}

bool coverage_restore(struct coverage *coverage, const uint8_t *bytes, size_t size)
{
	struct kept_coverage kept = { 0 };

	memcpy(&kept, bytes, MIN(size, sizeof kept));
	if ((uint64_t)kept.flaw_count > FLAW_LIMIT)
		return false;

	size_t doubts = offsetof(struct kept_coverage, flaws) + (size_t)kept.flaw_count * sizeof *kept.flaws;

	if (size < doubts || size - doubts > sizeof coverage->doubts)
		return false;
	*coverage = (struct coverage){ kept.from, INT64_MAX, .flaw_count = (size_t)kept.flaw_count,
				       .past_quality = (enum quality)kept.past_quality,
				       .past_unwatched = kept.past_unwatched };
	for (size_t i = 0; i < coverage->flaw_count; i++)
		coverage->flaws[i] = (struct flaw){ kept.flaws[i].from, kept.flaws[i].to,
						    (enum quality)kept.flaws[i].quality, kept.flaws[i].unwatched };
	memcpy(&coverage->doubts, bytes + doubts, size - doubts);
	return coverage->doubts.count <= DOUBT_LIMIT && size - doubts == doubts_size(coverage->doubts.count);
}
