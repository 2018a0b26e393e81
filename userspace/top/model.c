#include "userspace/top/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/arena.h"

#define MESSAGE_TIME (8 * SECOND)

static int compare_keys(const struct top_row *a, const struct top_row *b, const struct top_settings *settings)
{
	int order = (a->grade.quality == QUALITY_OTHER) - (b->grade.quality == QUALITY_OTHER);

	for (size_t i = 0; !order && i < top_views[settings->view].key_count; i++)
		order = value_compare(&a->values[i], &b->values[i]);
	return order;
}

/* `other` stays last. */
static int compare_rows(const void *first, const void *second, void *context)
{
	const struct top_row *a = first, *b = second;
	const struct top_settings *settings = context;
	size_t at = top_views[settings->view].key_count + settings->order;
	int order = value_compare(&a->values[at], &b->values[at]);

	if (!order || a->grade.quality == QUALITY_OTHER || b->grade.quality == QUALITY_OTHER)
		return compare_keys(a, b, settings);
	return settings->ascending ? order : -order;
}

/* Shows these rows in the order asked for. */
static void show_table(struct top_model *model, const struct top_table *table)
{
	struct top_settings *settings = &model->levels[model->depth].settings;
	struct top_row selected = model->table.rows[model->selected];

	if (table != &model->table)
		model->table = *table;
	qsort_r(model->table.rows, model->table.count, sizeof selected, compare_rows, settings);
	for (size_t i = 0; model->following && i < model->table.count; i++)
		if (!compare_keys(&model->table.rows[i], &selected, settings))
			model->selected = i;
	model->selected = MIN(model->selected, MAX(model->table.count, 1) - 1);
}

/* An answer that holds every row can be sorted here. One that was cut to the first few has to be asked for again. */
static bool is_misordered(const struct top_model *model, const struct top_table *table)
{
	const struct top_settings *settings = top_model_settings(model);

	return table->count >= TOP_ROW_LIMIT &&
	       (model->running.order != settings->order || model->running.ascending != settings->ascending);
}

static void refresh(struct top_model *model)
{
	if (model->paused)
		return;
	if (is_misordered(model, &model->latest)) {
		model->stale[TOP_TABLE] = true;
		model->latest.count = model->latest.answered = false;
	}
	show_table(model, &model->latest);
	model->rates = model->levels[model->depth].rates;
}

static void start_over(struct top_model *model, bool rates_too)
{
	model->stale[TOP_TABLE] = true;
	model->stale[TOP_RATES] |= rates_too;
	model->latest.count = model->latest.answered = false;
	model->selected = model->following = model->paused = false;
	refresh(model);
}

void top_model_start(struct top_model *model, const struct top_settings *settings)
{
	/* A filter from the command line is level 1, so that Esc removes it like any other. */
	model->depth = *settings->filter != '\0';
	model->levels[model->depth].settings = *settings;
	start_over(model, true);
}

void top_model_begin_query(struct top_model *model, enum top_part part, char query[TOP_QUERY_SIZE])
{
	model->stale[part] = false;
	if (part == TOP_TABLE)
		model->running = *top_model_settings(model);
	(part == TOP_TABLE ? top_query_table : top_query_rates)(top_model_settings(model), query);
}

static void update_table(struct top_model *model, const struct top_event *event)
{
	struct top_table *table = &model->arriving;

	if (event->kind == TOP_BEGIN) {
		table->tick = event->tick;
		table->answered = true;
		table->count = 0;
	} else if (event->kind == TOP_END) {
		model->latest = *table;
		refresh(model);
	} else if (table->count < LENGTH(table->rows)) {
		table->rows[table->count++] = event->row;
		table->tick.quality = MAX(table->tick.quality, MIN(event->row.grade.quality, QUALITY_PARTIAL));
	}
}

bool top_model_has_no_iface(const struct top_model *model)
{
	return strstr(model->source, ", on nothing");
}

static void update_rates(struct top_model *model, const struct top_event *event)
{
	struct top_rates *rates = &model->levels[model->depth].rates;
	struct top_second *second = &model->second;

	if (event->kind == TOP_BEGIN) {
		*second = (struct top_second){ .end = event->tick.end, .quality = event->tick.quality };
	} else if (event->kind == TOP_END) {
		rates->seconds[(uint64_t)(second->end / SECOND) % TOP_SECONDS] = *second;
		rates->latest = second->end;
		/* The daemon names its interfaces only when a query starts. */
		if (second->rates[TOP_BPS_IN].type != TYPE_NULL && top_model_has_no_iface(model))
			*strchr(model->source, ',') = '\0';
		refresh(model);
	} else {
		second->quality = MAX(second->quality, MIN(event->row.grade.quality, QUALITY_PARTIAL));
		if (event->row.grade.quality != QUALITY_OTHER)
			memcpy(second->rates, event->row.values, sizeof second->rates);
	}
}

void top_model_take_event(struct top_model *model, enum top_part part, const struct top_event *event)
{
	static const char listening[] = "listening ";

	if (model->stale[part]) /* it answers the query before the settings changed */
		return;
	if (event->kind == TOP_NOTICE && !strncmp(event->error.message, listening, strlen(listening))) {
		snprintf(model->source, sizeof model->source, "%.255s", event->error.message + strlen(listening));
	} else if (event->kind == TOP_NOTICE || event->kind == TOP_FAILED) {
		top_model_show_message(model, event->error.message);
		if (event->kind == TOP_FAILED)
			model->message_until = INT64_MAX;
	} else {
		(part == TOP_TABLE ? update_table : update_rates)(model, event);
	}
}

/* A rate is NULL if no time was watched. */
bool top_model_is_watching(const struct top_model *model)
{
	const struct top_rates *rates = &model->rates;

	if (!rates->latest) /* its first answer may come just after the table's */
		return true;
	return model->now - rates->latest < TOP_LATE &&
	       rates->seconds[(uint64_t)(rates->latest / SECOND) % TOP_SECONDS].rates[TOP_BPS_IN].type != TYPE_NULL;
}

void top_model_advance(struct top_model *model, int64_t now)
{
	if (!model->paused)
		model->now = now;
	if (*model->message && !model->message_until)
		model->message_until = now + MESSAGE_TIME;
	if (now >= model->message_until)
		*model->message = '\0';
}

void top_model_apply(struct top_model *model, const struct top_settings *settings)
{
	const struct top_settings *before = top_model_settings(model);
	bool filtered = strcmp(settings->filter, before->filter) != 0;
	bool same_rows = !filtered && settings->view == before->view && settings->window == before->window;

	if (filtered && !*settings->filter) {
		model->depth = 0;
	} else if (filtered) {
		/* When all levels are in use, the deepest is replaced. */
		model->depth = MIN(model->depth + 1, TOP_LEVEL_LIMIT - 1);
		memset(&model->levels[model->depth].rates, 0, sizeof(struct top_rates));
	}
	model->levels[model->depth].settings = *settings;
	if (!same_rows) {
		start_over(model, filtered);
		return;
	}
	model->selected = model->following = false;
	if (is_misordered(model, &model->table))
		model->paused = false;
	show_table(model, &model->table);
	refresh(model);
}

void top_model_go_back(struct top_model *model)
{
	if (!model->depth)
		return;
	model->depth--;
	start_over(model, true);
}

void top_model_pause(struct top_model *model, bool paused)
{
	model->paused = paused;
	refresh(model);
}

void top_model_move(struct top_model *model, long rows)
{
	if (!model->table.count)
		return;
	model->selected = MIN(MAX((long)model->selected + rows, 0), (long)model->table.count - 1);
	model->following = model->selected;
}

void top_model_show_message(struct top_model *model, const char *message)
{
	snprintf(model->message, sizeof model->message, "%s", message);
	model->message_until = 0;
}
