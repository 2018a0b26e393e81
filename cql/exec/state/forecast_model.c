#include "cql/exec/state/forecast_model.h"

#include <float.h>
#include <math.h>

enum {
	LAGS = FORECAST_MODEL_LAGS,
	EXAMPLES = FORECAST_MODEL_EXAMPLES,
	TIMEOUT = FORECAST_MODEL_PATIENCE,
	BLOCK = FORECAST_MODEL_BLOCK,
	BLOCKS = FORECAST_MODEL_BLOCKS,
	KEPT = FORECAST_MODEL_KEPT,
	SPAN = LAGS + EXAMPLES,
	WARM_UP = 24,       /* values before the first score */
	FIRST_RESIDUAL = 4, /* values before a forecast says anything of the series */
	TYPICAL_SPAN = 64,  /* residuals in the moving average of their size */
	DRIFT_SPAN = 4,     /* and in that of their value */
};

_Static_assert(sizeof(struct forecast_model) <= 8192 && sizeof(struct forecast_model) % 8 == 0,
	       "it is stored for each group");
_Static_assert(TIMEOUT <= KEPT, "held values go back into the ring");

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
static const double DUST = 1e-9;      /* times the forecast: rounding */

static const double CAUTION = 8;   /* the number of residuals at which the allowance for noise is doubled */
static const double STEADY = 0.25; /* times the centre: what traffic stays above, for a zero to be an outage */
static const double LEAN = 2;      /* typical residuals by which a stand-in moves towards the anomaly */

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
		for (int lane = 0; lane < 4; lane++)
			sums[lane] += a[i + lane] * b[i + lane];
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
static void normalise(const struct forecast_model *forecast_model, int64_t end, int count, double *normal)
{
	const struct forecast_model_fit *fit = &forecast_model->fit;

	for (int i = 0; i < count; i++) {
		int64_t at = end - count + i;

		normal[i] = at < 0 ? 0 : clip((forecast_model->values[at % KEPT] - fit->centre) / fit->scale, CLIP);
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

/* By ranks, which spikes do not move. */
static void choose_units(struct forecast_model *forecast_model, int count)
{
	struct forecast_model_fit *fit = &forecast_model->fit;
	double sorted[EXAMPLES] = { 0 };

	for (int i = 0; i < count; i++)
		sorted[i] = forecast_model->values[(fit->end - count + i) % KEPT];
	sort(sorted, count);
	fit->centre = sorted[count / 2];
	for (int i = 0; i < count; i++)
		sorted[i] = fabs(sorted[i] - fit->centre);
	sort(sorted, count);

	double dust = DUST * fabs(fit->centre);

	fit->scale = sorted[(int)(COVERED * count)];
	if (fit->scale <= dust) /* constant but for a few values */
		fit->scale = sorted[count - 1];
	if (fit->scale <= dust)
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

static void refit(struct forecast_model *forecast_model)
{
	int count = at_most(forecast_model->length, EXAMPLES);
	double normal[SPAN] = { 0 };

	forecast_model->fit.end = forecast_model->length;
	choose_units(forecast_model, count);
	if (forecast_model->fit.scale == 0)
		return;
	normalise(forecast_model, forecast_model->length, LAGS + count, normal);
	solve(&forecast_model->fit, normal, count);
}

struct range {
	double low, high;
};

static struct range recent_range(const struct forecast_model *forecast_model)
{
	struct range range = { forecast_model->values[0], forecast_model->values[0] };

	for (int i = 1; i < at_most(forecast_model->length, KEPT); i++) {
		if (forecast_model->values[i] < range.low)
			range.low = forecast_model->values[i];
		if (forecast_model->values[i] > range.high)
			range.high = forecast_model->values[i];
	}
	return range;
}

static double predict(const struct forecast_model *forecast_model)
{
	const struct forecast_model_fit *fit = &forecast_model->fit;
	int count = at_most(fit->end, EXAMPLES);
	double normal[SPAN] = { 0 }, lags[LAGS], sum = fit->bias;

	if (fit->scale == 0)
		return fit->centre;
	normalise(forecast_model, fit->end, LAGS + count, normal);
	normalise(forecast_model, forecast_model->length, LAGS, lags);
	for (int i = 0; i < count; i++)
		sum += fit->weights[i] * kernel(normal + i, lags);

	double expected = clip(fit->centre + fit->scale * clip(sum, CLIP), DBL_MAX / HEADROOM);

	/* Nobody expects fewer than no packets. */
	return expected < 0 && recent_range(forecast_model).low >= 0 ? 0 : expected;
}

/* A young fit is cheap and soon out of date, so it is made again as often as the series grows by a sixteenth. */
static void append(struct forecast_model *forecast_model, double value)
{
	forecast_model->values[forecast_model->length++ % KEPT] = value;
	if (forecast_model->length - forecast_model->fit.end >=
	    at_most(forecast_model->length / 16, FORECAST_MODEL_REFIT))
		refit(forecast_model);
}

/* Forecasts keep a cycle in phase across a short gap. They fill none soon after another, or a sparse series would be
 * mostly made up, and none in a run of anomalies, whose values must stay next to each other. */
static void cross_gap(struct forecast_model *forecast_model, int64_t skipped)
{
	if (skipped <= LAGS && forecast_model->unsettled == 0 && forecast_model->run == 0)
		for (int i = 0; i < skipped; i++)
			append(forecast_model, predict(forecast_model));
	forecast_model->unsettled = LAGS;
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
static double score_by_range(const struct forecast_model *forecast_model, double value)
{
	struct range range = recent_range(forecast_model);
	double centre = forecast_model->fit.centre;

	return ratio(value - centre, MARGIN * fabs((value > centre ? range.high : range.low) - centre));
}

/* What few values say of the noise may be low by chance. This falls towards 1 as they add up. */
static double caution(const struct forecast_model *forecast_model)
{
	return 1 + CAUTION / (double)(forecast_model->count - FIRST_RESIDUAL + 1);
}

/* The largest residual that noise or rounding explains, for an average of residuals that leaves `share` of the noise.
 */
static double tolerance(const struct forecast_model *forecast_model, double expected, double share)
{
	double noise = NOISE * forecast_model->typical * caution(forecast_model) * share;

	return fmax(noise, fmax(RESOLUTION * forecast_model->fit.scale, DUST * fabs(expected)));
}

/* Traffic that stops is an outage even if it was too noisy for the residual to stand out, unless it often comes near to
 * stopping or has stopped twice lately. */
static double score_silence(const struct forecast_model *forecast_model)
{
	int64_t earlier = forecast_model->silences[1];
	double low = recent_range(forecast_model).low;

	if (low <= 0 || forecast_model->fit.centre <= 0 ||
	    (earlier && forecast_model->count - earlier < (int64_t)BLOCK * BLOCKS))
		return 0;
	return ratio(low, STEADY * forecast_model->fit.centre * caution(forecast_model) * caution(forecast_model));
}

static void note_silence(struct forecast_model *forecast_model, double value)
{
	if (forecast_model->silent && value != 0) {
		forecast_model->silences[1] = forecast_model->silences[0];
		forecast_model->silences[0] = forecast_model->count;
	}
	forecast_model->silent = value == 0;
}

static double score_sudden(const struct forecast_model *forecast_model, double value, double expected)
{
	double residual = value - expected, peak = recurring_peak(&forecast_model->residuals, residual);
	double score = ratio(residual, fmax(tolerance(forecast_model, expected, 1), MARGIN * peak));

	if (forecast_model->unsettled)
		score = fmin(score, score_by_range(forecast_model, value));
	return value == 0 ? fmax(score, score_silence(forecast_model)) : score;
}

/* Finds a shift too small to show in one value. Residuals are clipped, so that no single one can make a drift. */
static double follow_drift(struct forecast_model *forecast_model, double value, double expected)
{
	double residual = clip(value - expected, tolerance(forecast_model, expected, 1));
	double drift = forecast_model->drift + (residual - forecast_model->drift) / DRIFT_SPAN;
	double noise = tolerance(forecast_model, expected, 1 / sqrt(2 * DRIFT_SPAN - 1));
	double score = ratio(drift, fmax(noise, MARGIN * recurring_peak(&forecast_model->drifts, drift)));

	forecast_model->drift = drift;
	note_peak(&forecast_model->drifts, forecast_model->count, drift);
	return score;
}

static void note_residual(struct forecast_model *forecast_model, double residual)
{
	double span = fmin((double)(forecast_model->count - FIRST_RESIDUAL + 2) / 2, TYPICAL_SPAN);

	forecast_model->typical += (fabs(residual) - forecast_model->typical) / span;
	/* Just after a gap, a residual says more about the gap than about the series. */
	if (!forecast_model->unsettled || forecast_model->run)
		note_peak(&forecast_model->residuals, forecast_model->count, residual);
}

/* A run of anomalies is one incident: it leaves one peak on each side, and only once it is over. */
static void end_incident(struct forecast_model *forecast_model)
{
	note_peak(&forecast_model->residuals, forecast_model->count, forecast_model->highest);
	note_peak(&forecast_model->residuals, forecast_model->count, forecast_model->lowest);
	forecast_model->highest = 0;
	forecast_model->lowest = 0;
}

/* Keeps an anomaly out of the fit, so that the next value is judged by what is normal. Its stand-in leans towards it,
 * which lets the forecast catch up with a series that wanders. One that outlasts patience is put in after all. */
static void hold(struct forecast_model *forecast_model, double value, double expected)
{
	forecast_model->held[forecast_model->run - 1] = value;
	forecast_model->highest = fmax(forecast_model->highest, value - expected);
	forecast_model->lowest = fmin(forecast_model->lowest, value - expected);
	/* Silence is not wandering. */
	append(forecast_model,
	       value == 0 ? expected : expected + clip(value - expected, LEAN * forecast_model->typical));
	if (forecast_model->run < TIMEOUT)
		return;
	for (int i = 0; i < TIMEOUT; i++)
		forecast_model->values[(forecast_model->length - TIMEOUT + i) % KEPT] = forecast_model->held[i];
	refit(forecast_model);
	end_incident(forecast_model);
}

/* Scores a value and learns from it. */
static double take(struct forecast_model *forecast_model, double value, double expected)
{
	if (forecast_model->count < FIRST_RESIDUAL) {
		append(forecast_model, value);
		return 0;
	}

	double score = forecast_model->count < WARM_UP ? 0 : score_sudden(forecast_model, value, expected);

	forecast_model->run = score >= 1 ? forecast_model->run + 1 : 0;
	if (forecast_model->run > 0 && forecast_model->run <= TIMEOUT) {
		hold(forecast_model, value, expected);
		return score;
	}
	end_incident(forecast_model);
	if (!forecast_model->unsettled)
		score = fmax(score, follow_drift(forecast_model, value, expected));
	note_residual(forecast_model, value - expected);
	append(forecast_model, value);
	return score;
}

struct forecast forecast_model_step(struct forecast_model *forecast_model, double value, int64_t skipped)
{
	bool known = forecast_model->count >= WARM_UP;

	if (!isfinite(value)) {
		forecast_model->unsettled = LAGS;
		return (struct forecast){ .known = false };
	}
	if (skipped > 0 && forecast_model->count > 0)
		cross_gap(forecast_model, skipped);
	if (forecast_model->count % BLOCK == 0) {
		forget_block(&forecast_model->residuals, forecast_model->count);
		forget_block(&forecast_model->drifts, forecast_model->count);
	}

	double expected = predict(forecast_model);
	double score = take(forecast_model, value / HEADROOM, expected);

	note_silence(forecast_model, value);
	forecast_model->count++;
	if (forecast_model->unsettled)
		forecast_model->unsettled--;
	if (!known)
		return (struct forecast){ .known = false };
	return (struct forecast){ .known = true, .expected = expected * HEADROOM, .score = score };
}
