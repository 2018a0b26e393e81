#include "cql/exec/state/forecast_model.h"

#include <float.h>
#include <math.h>

enum {
	LAGS = FORECAST_MODEL_LAGS,
	EXAMPLES = FORECAST_MODEL_EXAMPLES,
	RUN_LIMIT = FORECAST_MODEL_PATIENCE,
	BLOCK = FORECAST_MODEL_BLOCK,
	BLOCKS = FORECAST_MODEL_BLOCKS,
	KEPT = FORECAST_MODEL_KEPT,
	SPAN = LAGS + EXAMPLES,
	WARM_UP = 24,       /* values before the first score */
	FIRST_RESIDUAL = 4, /* values before residuals are recorded */
	TYPICAL_SPAN = 64,  /* residuals in the moving average of their size */
	DRIFT_SPAN = 4,     /* and in that of their value */
};

_Static_assert(sizeof(struct forecast_model) <= 8192 && sizeof(struct forecast_model) % 8 == 0,
	       "it is stored for each group");
_Static_assert(RUN_LIMIT <= KEPT, "held values go back into the ring");

/* The fit, in normalised units. */
static const double COVERED = 0.9; /* the share of values within one scale of the centre */
static const double CLIP = 3;      /* so that no spike outweighs the rest */
static const double WIDTH = 1;     /* of the radial kernel: the mean square distance at which it is 1/e */
static const double LINEAR = 4;    /* the weight of the linear kernel beside it */
static const double RIDGE = 0.5;   /* 1/gamma */

/* A residual is anomalous when it passes all of these. */
static const double MARGIN = 1.5;     /* times the peak that has recurred */
static const double NOISE = 7;        /* times the typical residual: 5.6 standard deviations of Gaussian noise */
static const double RESOLUTION = 0.1; /* times the scale: the ridge alone can leave that much */
static const double ROUNDING = 1e-9;  /* times the forecast: rounding */

static const double FEW_RESIDUALS = 8; /* the number of residuals at which the allowance for noise is doubled */
static const double STEADY = 0.25;     /* times the centre: a zero is an outage only in traffic that stays above this */
static const double SUBSTITUTE_SHIFT = 2; /* typical residuals by which an anomaly's substitute moves towards it */

static const double TOP_SCORE = 1e6;
/* Values are kept divided by this power of two, so that no sum or threshold overflows. */
static const double HEADROOM = 1024;

static double clip(double value, double limit)
{
	return value > limit ? limit : value < -limit ? -limit : value;
}

/* Four sums, because one would wait for each addition in turn. */
static double dot(const double *a, const double *b, int count)
{
	double sums[4] = { 0 };
	int i = 0;

	for (; i + 4 <= count; i += 4)
		for (int group_input = 0; group_input < 4; group_input++)
			sums[group_input] += a[i + group_input] * b[i + group_input];
	for (; i < count; i++)
		sums[0] += a[i] * b[i];
	return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* The radial part learns shapes that repeat, and the linear part follows a trend to where no example has been. */
static double kernel(const double *a, const double *b)
{
	double distance = 0, product = 0;

	for (int i = 0; i < LAGS; i++) {
		distance += (a[i] - b[i]) * (a[i] - b[i]);
		product += a[i] * b[i];
	}
	return exp(-distance / (LAGS * WIDTH)) + LINEAR * product / LAGS;
}

static int at_most(int64_t count, int limit)
{
	return count < limit ? (int)count : limit;
}

/* The `count` values before `end`. Those from before the series began are at the centre. */
static void normalise(const struct forecast_model *model, int64_t end, int count, double *normal)
{
	const struct forecast_model_fit *fit = &model->fit;

	for (int i = 0; i < count; i++) {
		int64_t at = end - count + i;

		normal[i] = at < 0 ? 0 : clip((model->values[at % KEPT] - fit->centre) / fit->scale, CLIP);
	}
}

/* An insertion sort: qsort may allocate. */
static void sort(double *values, int count)
{
	for (int i = 1; i < count; i++) {
		double value = values[i];
		int at = i;

		for (; at > 0 && values[at - 1] > value; at--)
			values[at] = values[at - 1];
		values[at] = value;
	}
}

/* The centre and scale are quantiles, which spikes do not move. */
static void choose_units(struct forecast_model *model, int count)
{
	struct forecast_model_fit *fit = &model->fit;
	double sorted[EXAMPLES] = { 0 };

	for (int i = 0; i < count; i++)
		sorted[i] = model->values[(fit->end - count + i) % KEPT];
	sort(sorted, count);
	fit->centre = sorted[count / 2];
	for (int i = 0; i < count; i++)
		sorted[i] = fabs(sorted[i] - fit->centre);
	sort(sorted, count);

	double rounding = ROUNDING * fabs(fit->centre);

	fit->scale = sorted[(int)(COVERED * count)];
	if (fit->scale <= rounding) /* constant but for a few values */
		fit->scale = sorted[count - 1];
	if (fit->scale <= rounding)
		fit->scale = 0;
}

static int row_start(int row)
{
	return row * (row + 1) / 2;
}

/* Solves (K + RIDGE I) weights + bias = targets, with weights that sum to 0, by Cholesky's L L' = K + RIDGE I. The
 * ridge keeps every pivot at its own size or more, so this cannot fail. */
static void solve(struct forecast_model_fit *fit, const double *normal, int count)
{
	double lower[EXAMPLES * (EXAMPLES + 1) / 2], inverse_pivots[EXAMPLES];
	double ones[EXAMPLES] = { 0 }, targets[EXAMPLES] = { 0 }; /* each divided by L */

	for (int i = 0; i < count; i++) {
		double *row = lower + row_start(i);

		for (int j = 0; j <= i; j++)
			row[j] = kernel(normal + i, normal + j);
		for (int j = 0; j < i; j++)
			row[j] = (row[j] - dot(row, lower + row_start(j), j)) * inverse_pivots[j];
		inverse_pivots[i] = 1 / sqrt(row[i] + RIDGE - dot(row, row, i));
		ones[i] = (1 - dot(row, ones, i)) * inverse_pivots[i];
		targets[i] = (normal[i + LAGS] - dot(row, targets, i)) * inverse_pivots[i];
	}
	fit->bias = dot(ones, targets, count) / dot(ones, ones, count);
	for (int i = 0; i < count; i++)
		fit->weights[i] = targets[i] - fit->bias * ones[i];
	for (int i = count; i-- > 0;) {
		fit->weights[i] *= inverse_pivots[i];
		for (int j = 0; j < i; j++)
			fit->weights[j] -= lower[row_start(i) + j] * fit->weights[i];
	}
}

static void refit(struct forecast_model *model)
{
	int count = at_most(model->length, EXAMPLES);
	double normal[SPAN] = { 0 };

	model->fit.end = model->length;
	choose_units(model, count);
	if (model->fit.scale == 0)
		return;
	normalise(model, model->length, LAGS + count, normal);
	solve(&model->fit, normal, count);
}

struct range {
	double low, high;
};

static struct range recent_range(const struct forecast_model *model)
{
	struct range range = { .low = model->values[0], .high = model->values[0] };

	for (int i = 1; i < at_most(model->length, KEPT); i++) {
		if (model->values[i] < range.low)
			range.low = model->values[i];
		if (model->values[i] > range.high)
			range.high = model->values[i];
	}
	return range;
}

static double predict(const struct forecast_model *model)
{
	const struct forecast_model_fit *fit = &model->fit;
	int count = at_most(fit->end, EXAMPLES);
	double normal[SPAN] = { 0 }, lags[LAGS], sum = fit->bias;

	if (fit->scale == 0)
		return fit->centre;
	normalise(model, fit->end, LAGS + count, normal);
	normalise(model, model->length, LAGS, lags);
	for (int i = 0; i < count; i++)
		sum += fit->weights[i] * kernel(normal + i, lags);

	double expected = clip(fit->centre + fit->scale * clip(sum, CLIP), DBL_MAX / HEADROOM);

	/* A series that has not been negative lately gets no negative forecast. */
	return expected < 0 && recent_range(model).low >= 0 ? 0 : expected;
}

/* A fit to few values is cheap and soon out of date, so it is redone whenever the series grows by a sixteenth. */
static void append(struct forecast_model *model, double value)
{
	model->values[model->length++ % KEPT] = value;
	if (model->length - model->fit.end >= at_most(model->length / 16, FORECAST_MODEL_REFIT))
		refit(model);
}

/* Fills a short gap with forecasts, to keep a cycle in phase. It does not do so soon after another gap, or a sparse
 * series would be mostly forecasts, nor during a run of anomalies, whose values must stay adjacent. */
static void fill_gap(struct forecast_model *model, int64_t skipped)
{
	if (skipped <= LAGS && model->unsettled == 0 && model->run == 0)
		for (int i = 0; i < skipped; i++)
			append(model, predict(model));
	model->unsettled = LAGS;
}

/* The second highest peak on the side of `residual`. What happened once is an incident, and must not hide the next. */
static double recurring_peak(const struct forecast_model_peaks *peaks, double residual)
{
	const double *side = residual > 0 ? peaks->above : peaks->below;
	double first = 0, second = 0;

	for (int i = 0; i < BLOCKS; i++) {
		if (side[i] > first) {
			second = first;
			first = side[i];
		} else if (side[i] > second) {
			second = side[i];
		}
	}
	return second;
}

static void note_peak(struct forecast_model_peaks *peaks, int64_t at, double residual)
{
	double *peak = (residual > 0 ? peaks->above : peaks->below) + at / BLOCK % BLOCKS;

	*peak = fmax(*peak, fabs(residual));
}

static void forget_block(struct forecast_model_peaks *peaks, int64_t at)
{
	peaks->above[at / BLOCK % BLOCKS] = 0;
	peaks->below[at / BLOCK % BLOCKS] = 0;
}

static double ratio(double size, double threshold)
{
	return size == 0 ? 0 : threshold == 0 ? TOP_SCORE : fmin(fabs(size) / threshold, TOP_SCORE);
}

/* After a gap the series may be anywhere in its cycle, so only a value beyond its whole range is surely unusual. */
static double score_by_range(const struct forecast_model *model, double value)
{
	struct range range = recent_range(model);
	double centre = model->fit.centre;

	return ratio(value - centre, MARGIN * fabs((value > centre ? range.high : range.low) - centre));
}

/* A factor for thresholds, because a noise estimate from few values may be low by chance. It falls towards 1. */
static double small_sample_factor(const struct forecast_model *model)
{
	return 1 + FEW_RESIDUALS / (double)(model->count - FIRST_RESIDUAL + 1);
}

/* The largest residual that noise or rounding explains. `share` is the part of the noise that averaging leaves. */
static double tolerance(const struct forecast_model *model, double expected, double share)
{
	double noise = NOISE * model->typical * small_sample_factor(model) * share;

	return fmax(noise, fmax(RESOLUTION * model->fit.scale, ROUNDING * fabs(expected)));
}

/* Traffic that stops is an outage even if it was too noisy for the residual to stand out, unless it often comes near to
 * stopping or has stopped twice lately. */
static double score_outage(const struct forecast_model *model)
{
	int64_t earlier = model->silences[1];
	double low = recent_range(model).low;

	if (low <= 0 || model->fit.centre <= 0 || (earlier && model->count - earlier < (int64_t)BLOCK * BLOCKS))
		return 0;
	return ratio(low, STEADY * model->fit.centre * small_sample_factor(model) * small_sample_factor(model));
}

static void note_outage(struct forecast_model *model, double value)
{
	if (model->silent && value != 0) {
		model->silences[1] = model->silences[0];
		model->silences[0] = model->count;
	}
	model->silent = value == 0;
}

static double score_sudden(const struct forecast_model *model, double value, double expected)
{
	double residual = value - expected, peak = recurring_peak(&model->residuals, residual);
	double score = ratio(residual, fmax(tolerance(model, expected, 1), MARGIN * peak));

	if (model->unsettled)
		score = fmin(score, score_by_range(model, value));
	return value == 0 ? fmax(score, score_outage(model)) : score;
}

/* Finds a shift too small to show in one value. Residuals are clipped, so that no single one can make a drift. */
static double follow_drift(struct forecast_model *model, double value, double expected)
{
	double residual = clip(value - expected, tolerance(model, expected, 1));
	double drift = model->drift + (residual - model->drift) / DRIFT_SPAN;
	double noise = tolerance(model, expected, 1 / sqrt(2 * DRIFT_SPAN - 1));
	double score = ratio(drift, fmax(noise, MARGIN * recurring_peak(&model->drifts, drift)));

	model->drift = drift;
	note_peak(&model->drifts, model->count, drift);
	return score;
}

static void note_residual(struct forecast_model *model, double residual)
{
	double span = fmin((double)(model->count - FIRST_RESIDUAL + 2) / 2, TYPICAL_SPAN);

	model->typical += (fabs(residual) - model->typical) / span;
	/* Just after a gap, a residual says more about the gap than about the series. */
	if (!model->unsettled || model->run)
		note_peak(&model->residuals, model->count, residual);
}

/* A run of anomalies is one incident: it leaves one peak on each side, and only once it is over. */
static void end_incident(struct forecast_model *model)
{
	note_peak(&model->residuals, model->count, model->highest);
	note_peak(&model->residuals, model->count, model->lowest);
	model->highest = 0;
	model->lowest = 0;
}

/* Keeps an anomaly out of the fit, so that the next value is judged by what is normal. Its substitute is the forecast,
 * moved a little towards it to follow a slow drift. After RUN_LIMIT anomalies in a row, the real values go in. */
static void hold_anomaly(struct forecast_model *model, double value, double expected)
{
	model->held[model->run - 1] = value;
	model->highest = fmax(model->highest, value - expected);
	model->lowest = fmin(model->lowest, value - expected);
	/* A zero is an outage, not a drift. */
	append(model, value == 0 ? expected : expected + clip(value - expected, SUBSTITUTE_SHIFT * model->typical));
	if (model->run < RUN_LIMIT)
		return;
	for (int i = 0; i < RUN_LIMIT; i++)
		model->values[(model->length - RUN_LIMIT + i) % KEPT] = model->held[i];
	refit(model);
	end_incident(model);
}

/* Scores a value and learns from it. */
static double score_and_learn(struct forecast_model *model, double value, double expected)
{
	if (model->count < FIRST_RESIDUAL) {
		append(model, value);
		return 0;
	}

	double score = model->count < WARM_UP ? 0 : score_sudden(model, value, expected);

	model->run = score >= 1 ? model->run + 1 : 0;
	if (model->run > 0 && model->run <= RUN_LIMIT) {
		hold_anomaly(model, value, expected);
		return score;
	}
	end_incident(model);
	if (!model->unsettled)
		score = fmax(score, follow_drift(model, value, expected));
	note_residual(model, value - expected);
	append(model, value);
	return score;
}

struct forecast forecast_model_step(struct forecast_model *model, double value, int64_t skipped)
{
	bool known = model->count >= WARM_UP;

	if (!isfinite(value)) {
		model->unsettled = LAGS;
		return (struct forecast){ .known = false };
	}
	if (skipped > 0 && model->count > 0)
		fill_gap(model, skipped);
	if (model->count % BLOCK == 0) {
		forget_block(&model->residuals, model->count);
		forget_block(&model->drifts, model->count);
	}

	double expected = predict(model);
	double score = score_and_learn(model, value / HEADROOM, expected);

	note_outage(model, value);
	model->count++;
	if (model->unsettled)
		model->unsettled--;
	if (!known)
		return (struct forecast){ .known = false };
	return (struct forecast){ .known = true, .expected = expected * HEADROOM, .score = score };
}
