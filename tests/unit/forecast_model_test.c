/* Forecasts and scores, on series whose truth is known because they are made here. */
#include "cql/exec/state/forecast_model.h"

#include "cql/types/arena.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { WARM_UP = 24 };

enum shape { CONSTANT, GAUSSIAN, POISSON, FAST_WAVE, SLOW_WAVE, SQUARE, RAMP, SHAPES };

struct series {
	enum shape shape;
	unsigned short seed[3];
	int at;
	struct forecast_model forecast_model;
};

static double gaussian(struct series *series)
{
	double radius = sqrt(-2 * log(1 - erand48(series->seed)));

	return radius * cos(2 * M_PI * erand48(series->seed));
}

static double poisson(struct series *series, double mean)
{
	double time = 0;
	int events = -1;

	for (; time < mean; events++)
		time -= log(1 - erand48(series->seed));
	return events;
}

static double without_noise(const struct series *series)
{
	switch (series->shape) {
	case POISSON:
		return 40;
	case FAST_WAVE:
		return 100 + 50 * sin(2 * M_PI * series->at / 7);
	case SLOW_WAVE:
		return 100 + 50 * sin(2 * M_PI * series->at / 60);
	case SQUARE:
		return series->at % 10 < 5 ? 200 : 50;
	case RAMP:
		return 100 + series->at;
	default:
		return 100;
	}
}

static double next_value(struct series *series)
{
	double value = without_noise(series);

	series->at++;
	if (series->shape == POISSON)
		return poisson(series, value);
	return series->shape == CONSTANT ? value : value + 3 * gaussian(series);
}

static struct forecast step(struct series *series, double factor)
{
	return forecast_model_step(&series->forecast_model, factor * next_value(series), 0);
}

static int alarms(struct series *series, int count, double factor)
{
	int raised = 0;

	for (int i = 0; i < count; i++)
		raised += step(series, factor).score >= 1;
	return raised;
}

static struct series after(enum shape shape, int count)
{
	struct series series = { .shape = shape, .seed = { 1, shape, count } };

	alarms(&series, count, 1);
	return series;
}

static void scores_begin_after_the_warm_up(void **state)
{
	struct series series = { .shape = GAUSSIAN };

	(void)state;
	for (int i = 0; i < 2 * WARM_UP; i++)
		assert_int_equal(step(&series, 1).known, i >= WARM_UP);
}

static void a_forecast_does_not_depend_on_its_value(void **state)
{
	struct series series = after(FAST_WAVE, WARM_UP);

	(void)state;
	for (int i = 0; i < 100; i++) {
		struct series copy = series;

		assert_true(step(&copy, 1000).expected == step(&series, 1).expected);
	}
}

static void forecasts_are_nearer_the_truth_than_the_noise_is(void **state)
{
	(void)state;
	for (enum shape shape = 0; shape < SHAPES; shape++) {
		struct series series = after(shape, 200);
		double error = 0;

		for (int i = 0; i < 100; i++) {
			double truth = without_noise(&series);

			error += fabs(step(&series, 1).expected - truth) / 100;
		}
		assert_true(error < (shape == POISSON ? sqrt(40) : 3));
	}
}

static void noise_raises_no_alarm_early_or_late(void **state)
{
	(void)state;
	for (enum shape shape = GAUSSIAN; shape <= POISSON; shape++)
		for (int seed = 0; seed < 40; seed++) {
			struct series series = { .shape = shape, .seed = { 2, shape, seed } };

			assert_int_equal(alarms(&series, seed ? 50 : 2000, 1), 0);
		}
}

static void a_flood_or_an_outage_scores_at_once_and_while_it_lasts(void **state)
{
	(void)state;
	for (enum shape shape = 0; shape < SHAPES; shape++)
		for (int length = 100; length < 300; length += 97) {
			struct series flooded = after(shape, length), cut = flooded;

			assert_int_equal(alarms(&flooded, 20, 10), 20);
			assert_int_equal(alarms(&cut, 10, 0), 10);
		}
}

static void a_spike_scores_alone(void **state)
{
	(void)state;
	for (enum shape shape = 0; shape < SHAPES; shape++) {
		struct series series = after(shape, 200);

		assert_int_equal(alarms(&series, 1, 1000), 1);
		assert_int_equal(alarms(&series, 50, 1), 0);
	}
}

static void one_incident_does_not_hide_the_next(void **state)
{
	const double factors[] = { 1000, 5, 0, 0 };
	struct series series = after(GAUSSIAN, 120);

	(void)state;
	for (size_t i = 0; i < LENGTH(factors); i++) {
		assert_int_equal(alarms(&series, 20, factors[i]), 20);
		assert_int_equal(alarms(&series, 50, 1), 0);
	}
}

static void what_recurs_is_normal_until_it_is_forgotten(void **state)
{
	struct series series = after(GAUSSIAN, 100);

	(void)state;
	for (int i = 0; i < 5; i++) {
		assert_int_equal(alarms(&series, 1, 10), i < 2);
		assert_int_equal(alarms(&series, 100, 1), 0);
	}
	alarms(&series, FORECAST_MODEL_BLOCK * FORECAST_MODEL_BLOCKS, 1);
	assert_int_equal(alarms(&series, 1, 10), 1);
}

static void a_new_level_becomes_normal(void **state)
{
	(void)state;
	for (enum shape shape = CONSTANT; shape <= POISSON; shape++) {
		struct series series = after(shape, 200);

		assert_int_equal(alarms(&series, FORECAST_MODEL_PATIENCE, 5), FORECAST_MODEL_PATIENCE);
		alarms(&series, FORECAST_MODEL_PATIENCE, 5);
		assert_int_equal(alarms(&series, 100, 5), 0);
		assert_true(fabs(step(&series, 5).expected / (5 * without_noise(&series)) - 1) < 0.2);
	}
}

static void a_small_shift_scores_as_it_adds_up(void **state)
{
	struct series series = after(GAUSSIAN, 300);

	(void)state;
	assert_int_equal(alarms(&series, 1, 1.12), 0);
	assert_true(alarms(&series, 7, 1.12) > 0);
}

static void a_constant_may_carry_dust_but_not_change(void **state)
{
	struct forecast_model dusty = { 0 }, zero = { 0 };

	(void)state;
	for (int i = 0; i < 200; i++) {
		assert_true(forecast_model_step(&dusty, i > 50 && i % 7 == 0 ? 0.1 + 0.2 : 0.3, 0).score < 0.001);
		assert_true(forecast_model_step(&zero, 0, 0).score == 0);
	}
	assert_true(forecast_model_step(&dusty, 0.3001, 0).score >= 1);
	assert_true(forecast_model_step(&zero, 1, 0).score >= 1);
}

static void units_do_not_matter(void **state)
{
	const double units[] = { 1e-300, 1e-9, 1e18, 1e305, -1 };

	(void)state;
	for (size_t i = 0; i < LENGTH(units); i++) {
		struct series plain = { .shape = FAST_WAVE }, scaled = plain;

		alarms(&plain, 100, 1);
		assert_int_equal(alarms(&scaled, 100, units[i]), 0);
		assert_true(fabs(step(&scaled, 3 * units[i]).score / step(&plain, 3).score - 1) < 0.05);
	}
}

static void gaps_raise_no_alarm_and_hide_none(void **state)
{
	struct series series = after(SLOW_WAVE, 200);

	(void)state;
	for (int skipped = 1; skipped < 100; skipped += 7) {
		series.at += skipped;

		struct series flooded = series, cut = series;

		assert_true(forecast_model_step(&flooded.forecast_model, 1000, skipped).score >= 1);
		assert_true(forecast_model_step(&cut.forecast_model, 0, skipped).score >= 1);
		assert_true(forecast_model_step(&series.forecast_model, next_value(&series), skipped).score < 1);
		assert_int_equal(alarms(&series, 150, 1), 0);
	}
}

static void a_cycle_keeps_its_phase_across_a_short_gap(void **state)
{
	struct series series = after(SQUARE, 202);

	(void)state;
	series.at += 5;
	assert_true(fabs(forecast_model_step(&series.forecast_model, 50, 5).expected - 50) < 15);
}

static void a_series_with_a_gap_before_every_value_is_scored(void **state)
{
	struct series series = { .shape = POISSON };

	(void)state;
	for (int i = 0; i < 200; i++)
		assert_true(forecast_model_step(&series.forecast_model, next_value(&series), 1 + i % 20).score < 1);
	assert_true(forecast_model_step(&series.forecast_model, 400, 3).score >= 1);
}

static void any_values_give_finite_results(void **state)
{
	const double values[] = { 0, 1, -1, DBL_MAX, -DBL_MAX, DBL_MIN, DBL_TRUE_MIN, 1e-200, 1e200, INFINITY, NAN };
	const int64_t gaps[] = { 0, 0, 0, 0, 0, 1, 12, INT64_MAX };
	unsigned short seed[3] = { 3 };

	(void)state;
	for (int stay = 1; stay < 200; stay *= 3) {
		struct forecast_model forecast_model = { 0 };
		double value = 0;

		for (int i = 0; i < 600; i++) {
			if (nrand48(seed) % stay == 0)
				value = values[nrand48(seed) % LENGTH(values)];

			struct forecast forecast =
				forecast_model_step(&forecast_model, value, gaps[nrand48(seed) % LENGTH(gaps)]);

			assert_true(isfinite(forecast.expected) && isfinite(forecast.score) && forecast.score >= 0);
			assert_true(isfinite(value) || !forecast.known);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(scores_begin_after_the_warm_up),
		cmocka_unit_test(a_forecast_does_not_depend_on_its_value),
		cmocka_unit_test(forecasts_are_nearer_the_truth_than_the_noise_is),
		cmocka_unit_test(noise_raises_no_alarm_early_or_late),
		cmocka_unit_test(a_flood_or_an_outage_scores_at_once_and_while_it_lasts),
		cmocka_unit_test(a_spike_scores_alone),
		cmocka_unit_test(one_incident_does_not_hide_the_next),
		cmocka_unit_test(what_recurs_is_normal_until_it_is_forgotten),
		cmocka_unit_test(a_new_level_becomes_normal),
		cmocka_unit_test(a_small_shift_scores_as_it_adds_up),
		cmocka_unit_test(a_constant_may_carry_dust_but_not_change),
		cmocka_unit_test(units_do_not_matter),
		cmocka_unit_test(gaps_raise_no_alarm_and_hide_none),
		cmocka_unit_test(a_cycle_keeps_its_phase_across_a_short_gap),
		cmocka_unit_test(a_series_with_a_gap_before_every_value_is_scored),
		cmocka_unit_test(any_values_give_finite_results),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
