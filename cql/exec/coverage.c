#include "cql/exec/coverage.h"

#include <string.h>
#include <sys/param.h>

void coverage_add(struct coverage *coverage, struct flaw flaw)
{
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
}

struct verdict coverage_of_window(const struct coverage *coverage, int64_t start, int64_t end)
{
	struct verdict verdict = { start < coverage->from || end > coverage->to ? QUALITY_SHORT : QUALITY_EXACT, 0 };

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
				 verdict.watched - coverage->past_unwatched };
}

struct kept_coverage {
	int64_t from, past_quality, past_unwatched;
	struct {
		int64_t from, to, quality, unwatched;
	} flaws[FLAW_LIMIT]; /* as many as there are */
};

bool coverage_save(const struct coverage *coverage, struct keeper *keeper, int64_t piece, struct error *error)
{
	struct kept_coverage kept;

	kept.from = coverage->from;
	kept.past_quality = coverage->past_quality;
	kept.past_unwatched = coverage->past_unwatched;
	for (size_t i = 0; i < coverage->flaw_count; i++) {
		kept.flaws[i].from = coverage->flaws[i].from;
		kept.flaws[i].to = coverage->flaws[i].to;
		kept.flaws[i].quality = coverage->flaws[i].quality;
		kept.flaws[i].unwatched = coverage->flaws[i].unwatched;
	}
	return keeper->append(keeper, piece, (const uint8_t *)&kept,
			      offsetof(struct kept_coverage, flaws) + coverage->flaw_count * sizeof *kept.flaws, error);
}

bool coverage_restore(struct coverage *coverage, const uint8_t *bytes, size_t size)
{
	struct kept_coverage kept = { 0 };

	if (size < offsetof(struct kept_coverage, flaws) || size > sizeof kept)
		return false;
	memcpy(&kept, bytes, size);
	*coverage =
		(struct coverage){ kept.from, INT64_MAX,
				   .flaw_count = (size - offsetof(struct kept_coverage, flaws)) / sizeof *kept.flaws,
				   (enum quality)kept.past_quality, kept.past_unwatched };
	for (size_t i = 0; i < coverage->flaw_count; i++)
		coverage->flaws[i] = (struct flaw){ kept.flaws[i].from, kept.flaws[i].to,
						    (enum quality)kept.flaws[i].quality, kept.flaws[i].unwatched };
	return true;
}
