#include "userspace/store/read/history.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "cql/exec/sink/result_block.h"
#include "cql/types/time_parse.h"
#include "userspace/store/read/gaps.h"
#include "userspace/store/read/history_blocks.h"
#include "userspace/store/read/history_list.h"
#include "userspace/store/read/open_reader.h"
#include "userspace/store/read/read_stats.h"
#include "userspace/store/read/time_filter.h"

#define USUAL_LAG (10 * SECOND) /* a running daemon's store is never further behind */

struct definition {
	int64_t id; /* 0 if there is none */
	int64_t made, ended;
	bool first; /* of its name */
	struct buffer encoded;
	struct heading *heading;
};

struct history {
	struct database *database, own; /* the first is shared by the histories of alerts */
	char *state_dir;
	struct definition_selector selector;
	struct history_range range, asked;
	int64_t newest; /* the highest `last_end` at the start, so that reading ends however fast the daemon writes */
	struct definition shown, current;
	struct definition_visitor *all; /* or NULL, to play only those with the heading of `shown` */
	bool narrowed;
	const struct search *search;
	const bool *wanted;
	struct history_scan *scan;  /* or NULL */
	uint64_t batch, last_batch; /* of the tick under way; the highest at the start */
	size_t damaged;
};

/* Makes the name's next definition the current one: the later, or the earlier. */
static bool step_definition(struct history *history, bool later, struct error *error)
{
	struct definition *definition = &history->current;
	sqlite3_stmt *row;

	if (!database_select(history->database,
			     "SELECT id, made, id = (SELECT min(id) FROM queries WHERE name = ?1), heading, ended"
			     " FROM queries WHERE name = ?1 AND (?2 = 0 OR id * ?3 > ?2 * ?3) AND ?4 IN (0, id) ORDER "
			     "BY id * ?3 LIMIT 1",
			     SQL_ARGUMENTS(SQL_TEXT(history->selector.name), SQL_INTEGER(definition->id),
					   SQL_INTEGER(later ? 1 : -1), SQL_INTEGER(history->selector.id)),
			     &row, error))
		return false;
	definition->id = row ? sqlite3_column_int64(row, 0) : 0;
	if (!row)
		return true;
	definition->made = sqlite3_column_int64(row, 1);
	definition->first = sqlite3_column_int(row, 2);
	definition->ended = sqlite3_column_type(row, 4) == SQLITE_NULL ? INT64_MAX : sqlite3_column_int64(row, 4);

	bool copied = database_copy(row, 3, &definition->encoded, error);

	sqlite3_reset(row);
	if (!copied)
		return false;
	free(definition->heading);
	definition->heading = heading_decode(definition->encoded.bytes, definition->encoded.size, error);
	return definition->heading;
}

/* Reports a damaged block. A narrowed reader also gets it as a partial tick with no row. */
static bool pass_damage(struct history *history, const struct answers *answers, struct filter *filter,
			struct error *error)
{
	const struct history_range *range = &history->range;
	bool instant = answers->start == answers->first_end;
	char from[VALUE_TEXT_SIZE], to[VALUE_TEXT_SIZE];

	filter->done = !filter->by_row;
	if (filter->by_row ? !filter_touches(filter, answers->start, answers->place.last_end)
	    : instant      ? !range->at && answers->start > range->to
			   : answers->start >= range->to)
		return true;
	filter->found = true;
	if (!filter->output)
		return true;
	filter->done = range->at && !filter->by_row;
	filter->any = filter->partial = true;
	history->damaged++;
	filter_report_empty(filter);
	notices_say(filter->notices, "block %" PRId64 " is damaged: answers from %s to %s cannot be read",
		    answers->place.id, time_text(answers->start, from), time_text(answers->place.last_end, to));
	return !history->narrowed || (filter->output->begin(filter->output,
							    &(struct tick){ .start = answers->start,
									    .end = answers->place.last_end,
									    .quality = QUALITY_PARTIAL },
							    error) &&
				      filter->output->end(filter->output, error));
}

/* Does for rows by columns what the filter does for single rows. All of them pass, as their answer has. */
struct column_filter {
	struct slab_sink sink;
	struct filter *filter;
	struct slab_sink *output;
};

static bool pass_columns(struct slab_sink *sink, struct slab_rows rows, struct error *error)
{
	struct column_filter *columns = CONTAINER_OF(sink, struct column_filter, sink);
	struct filter *filter = columns->filter;

	assert(filter->narrowed && !filter->by_row);
	if (!filter->has_rows && !filter->output->begin(filter->output, &filter->tick, error))
		return false;
	filter->any = filter->has_rows = true;
	return columns->output->take(columns->output, rows, error);
}

static bool send_cold_rows(const struct history *history, const struct history_block *block,
			   const struct cold_tick *tick, struct filter *filter, struct error *error)
{
	if (!history->scan)
		return cold_send(block->reader, &block->answers.body, tick, &filter->sink, error);

	struct column_filter columns = { .sink.take = pass_columns,
					 .filter = filter,
					 .output = &history->scan->columns };

	return cold_send_columns(block->reader, &block->answers.body, tick, &columns.sink, error);
}

/* The hot blocks up to the previous one have been played, perhaps just before they were merged into this one. */
static bool play_cold(struct history *history, const struct history_block *block, struct filter *filter,
		      struct error *error)
{
	for (size_t i = 0; i < block->contents.count && !filter->done; i++) {
		const struct cold_tick *tick = &block->contents.ticks[i];

		if (!place_is_after((struct place){ .last_end = tick->last_end, .id = tick->id }, block->previous))
			continue;
		filter->done = tick->last_end > history->newest;
		history->batch = tick->batch;
		if (!filter->sink.begin(&filter->sink, &tick->tick, error) ||
		    (filter->passing && !send_cold_rows(history, block, tick, filter, error)) ||
		    !filter->sink.end(&filter->sink, error))
			return false;
		filter->partial |= filter->within && tick->worst >= QUALITY_ESTIMATED;
	}
	return true;
}

static bool play_block(struct history *history, const struct history_block *block, struct filter *filter,
		       struct error *error)
{
	const struct answers *answers = &block->answers;
	bool cold = answers->tier == TIER_COLD;

	filter->passing = false;
	if (block->damaged)
		return pass_damage(history, answers, filter, error);
	filter->search = cold ? NULL : history->search;
	if (cold)
		return play_cold(history, block, filter, error);
	history->batch = answers->batch;
	return block_play(answers->body.bytes, answers->body.size, history->current.heading, &filter->sink, error);
}

/* Plain rows may be stored long before or after their `ts`, as when they were fed. So if they are chosen by that, every
 * block is looked at. */
static struct history_blocks *open_blocks(const struct history *history, const struct filter *filter,
					  struct error *error)
{
	bool everywhere = filter->output && filter_reads_time(filter);
	struct history_blocks_options options = {
		.database = history->database,
		.query = history->current.id,
		.heading = history->current.heading,
		.after = everywhere       ? INT64_MIN
			 : filter->by_row ? filter->time.low.integer
					  : history->range.from,
		.newest = history->newest,
		.filter = filter,
		.search = filter->output ? history->search : NULL,
		.wanted = filter->output ? history->wanted : NULL,
		.merge = history->scan && filter->output ? history->scan->merge : NULL,
		.threads = history->scan ? history->scan->threads : 1,
		.memory = history->scan ? history->scan->memory : 0,
	};

	return history_blocks_open(&options, error);
}

static bool play_definition(struct history *history, struct filter *filter, struct error *error)
{
	const struct definition *definition = &history->current;
	const struct history_range *asked = &history->asked;

	filter_enter(filter, definition->heading, !definition->first && definition->made > history->range.from,
		     asked->from < asked->to && (asked->from > INT64_MIN || asked->to < INT64_MAX));

	struct history_blocks *blocks = open_blocks(history, filter, error);
	struct read read = { .query = definition->id, .first = INT64_MAX, .last = INT64_MIN };
	bool good = blocks;

	for (const struct history_block *block; good && !filter->done;) {
		good = history_blocks_next(blocks, &block, error);
		if (!good || !block)
			break;
		good = play_block(history, block, filter, error) &&
		       (!history->scan || history->scan->end_block(history->scan, error));
		if (filter->passing && !block->far && block->answers.tier == TIER_HOT) {
			read.first = MIN(read.first, block->answers.place.last_end);
			read.last = block->answers.place.last_end;
		}
	}
	history_blocks_close(blocks);
	/* Reading everything says nothing about any one window. */
	if (read.first <= read.last && history->range.from > INT64_MIN)
		reads_report(history->state_dir, read);
	return good;
}

static void free_definition(struct definition *definition)
{
	free(definition->encoded.bytes);
	free(definition->heading);
}

/* The latest definition stands in if none has answers in range. */
static bool choose_heading(struct history *history, struct error *error)
{
	struct filter probe = filter_new(NULL, NULL, history->range);

	while (!probe.found) {
		if (!step_definition(history, false, error))
			return false;
		if (!history->current.id)
			break;
		if (!play_definition(history, &probe, error))
			return false;
		if (probe.found || !history->shown.id) {
			free_definition(&history->shown);
			history->shown = history->current;
			history->current = (struct definition){ .id = history->shown.id };
		}
	}
	return true;
}

static bool find_name(struct history *history, struct error *error)
{
	struct history_extent extent = { 0 };

	if (!history->database->blank && !gaps_extent(history->database, &history->selector, &extent, error))
		return false;
	history->newest = extent.newest;
	history->last_batch = extent.batch;
	return (!extent.exists || choose_heading(history, error)) &&
	       (history->shown.id || refuse_unknown_name(history->database, history->selector.name, error));
}

struct history *history_open_selected(struct database *database, const char *state_dir,
				      struct definition_selector selector, const struct history_range *range,
				      struct error *error)
{
	struct history *history = calloc(1, sizeof *history);

	if (!history) {
		error_no_memory(error);
		return NULL;
	}
	history->database = database ? database : &history->own;
	history->state_dir = strdup(state_dir);
	history->selector = (struct definition_selector){ .name = strdup(selector.name), .id = selector.id };
	history->range = *range;
	if (range->at)
		history->range.to = range->from + (range->from < INT64_MAX);
	history->asked = history->range;
	if (!history->state_dir || !history->selector.name)
		error_no_memory(error);
	else if ((database || open_reader(&history->own, state_dir, selector.name, error)) && find_name(history, error))
		return history;
	history_close(history);
	return NULL;
}

struct history *history_open(const char *state_dir, const char *name, const struct history_range *range,
			     struct error *error)
{
	return history_open_selected(NULL, state_dir, (struct definition_selector){ .name = name }, range, error);
}

void history_close(struct history *history)
{
	if (!history)
		return;
	database_close(&history->own);
	free_definition(&history->shown);
	free_definition(&history->current);
	free((char *)history->selector.name);
	free(history->state_dir);
	free(history);
}

const struct heading *history_heading(const struct history *history)
{
	return history->shown.heading;
}

struct gap_teller {
	struct gaps_visitor visitor;
	struct notices *notices;
	bool *complete;
};

static bool tell_gap(struct gaps_visitor *visitor, const struct stored_gap *gap, struct error *error)
{
	struct gap_teller *teller = CONTAINER_OF(visitor, struct gap_teller, visitor);
	char from[VALUE_TEXT_SIZE], to[VALUE_TEXT_SIZE];

	(void)error;
	notices_say(teller->notices, "gap: answers from %s to %s are missing: %s", time_text(gap->from, from),
		    time_text(gap->to, to), gap->reason);
	*teller->complete = false;
	return true;
}

/* Time that was asked for, and lies before or after all that is kept. Returns whether there is any. */
static bool report_edges(const struct history *history, const struct history_extent *extent, struct notices *notices)
{
	const struct history_range *asked = &history->asked;
	const char *name = history->selector.name;
	int64_t last = MAX(extent->known, extent->newest), now = time(NULL) * SECOND;
	bool expired = extent->expired && extent->expired > history->range.from;
	bool early = !expired && (asked->from > INT64_MIN ? asked->from < extent->made : asked->to <= extent->made);
	bool late = extent->known && (asked->from > INT64_MIN || asked->to < INT64_MAX) &&
		    (asked->from >= last || MIN(asked->to, now) - last > (extent->ended ? 0 : USUAL_LAG));
	char text[VALUE_TEXT_SIZE];

	if (expired)
		notices_say(notices, "answers up to %s have expired or been deleted; see max_history in pktqld(8)",
			    time_text(extent->expired, text));
	if (early)
		notices_say(notices, "nothing was watched for '%s' before %s", name, time_text(extent->made, text));
	if (late)
		notices_say(notices,
			    extent->ended ? "nothing was watched for '%s' after %s"
					  : "nothing is known of '%s' after %s, when the daemon last stored anything",
			    name, time_text(last, text));
	return expired || early || late;
}

static bool is_shown(const struct history *history)
{
	const struct buffer *current = &history->current.encoded, *shown = &history->shown.encoded;

	return history->all || (current->size == shown->size && !memcmp(current->bytes, shown->bytes, shown->size));
}

static bool visit_current(const struct history *history, struct definition_visitor *visitor, struct error *error)
{
	const struct definition *current = &history->current;
	struct history_definition definition = { .heading = current->heading,
						 .made = current->made,
						 .ended = current->ended };

	return visitor->visit(visitor, &definition, error);
}

bool history_each_definition(struct history *history, struct definition_visitor *visitor, struct error *error)
{
	history->current.id = 0;
	while (step_definition(history, false, error)) {
		if (!history->current.id)
			return true;
		if (!visit_current(history, visitor, error))
			return false;
	}
	return false;
}

void history_include_all(struct history *history, struct definition_visitor *visitor)
{
	history->all = visitor;
	history->narrowed = true;
}

static bool play_definitions(struct history *history, struct filter *filter, struct error *error)
{
	struct filter probe = filter_new(NULL, NULL, history->range);
	char made[VALUE_TEXT_SIZE];

	history->current.id = 0;
	while (step_definition(history, true, error)) {
		if (!history->current.id)
			return true;
		if ((history->all && !visit_current(history, history->all, error)) ||
		    !play_definition(history, is_shown(history) ? filter : &probe, error))
			return false;
		filter_report_empty(filter);
		if (is_shown(history) || !probe.found)
			continue;
		filter->partial = true;
		notices_say(filter->notices,
			    "the definition of '%s' from %s has other columns, and is not shown; "
			    "pktql 'SELECT * FROM \"%s\"' reads them all",
			    history->selector.name, time_text(history->current.made, made), history->selector.name);
	}
	return false;
}

bool history_play(struct history *history, struct sink *sink, struct notices *notices, bool *complete,
		  struct error *error)
{
	struct filter filter = filter_new(sink, notices, history->range);
	char at[VALUE_TEXT_SIZE];

	filter.narrowed = history->narrowed;
	if (!play_definitions(history, &filter, error))
		return false;
	if (history->range.at && !filter.any)
		notices_say(notices, "no rows are stored for %s", time_text(history->range.from, at));
	*complete = !filter.partial;

	/* These are asked last, as answers can expire while earlier ones are being printed. */
	struct gap_teller teller = { .visitor = { .visit = tell_gap }, .notices = notices, .complete = complete };
	struct history_extent extent;

	if (!gaps_extent(history->database, &history->selector, &extent, error) ||
	    !gaps_each(history->database, &history->selector, filter.covered.from, filter.covered.to, &teller.visitor,
		       error))
		return false;
	if (!extent.exists)
		notices_say(notices, "the last answers of '%s' expired while they were being read",
			    history->selector.name);
	if (!extent.exists || report_edges(history, &extent, notices))
		*complete = false;
	return true;
}

bool history_intact(const struct history *history, struct error *error)
{
	return !history->damaged ||
	       error_set(error, ERROR_RUNTIME,
			 "the history of '%s' has %zu damaged block%s; see pktql history --verify",
			 history->selector.name, history->damaged, history->damaged == 1 ? "" : "s");
}

uint64_t history_batch(const struct history *history)
{
	return history->batch;
}

bool history_find_late(struct history *history, uint64_t batch, int64_t time, struct history_news *news,
		       struct error *error)
{
	sqlite3_stmt *row;

	/* The plus keeps SQLite from going through all of the query's blocks. */
	if (!database_select(history->database,
			     "SELECT min(first_end) - 1, max(last_end) FROM answers"
			     " WHERE batch > ?1 AND +query = ?2 AND first_end <= ?3",
			     SQL_ARGUMENTS(SQL_INTEGER(batch), SQL_INTEGER(history->shown.id), SQL_INTEGER(time)), &row,
			     error))
		return false;
	*news = (struct history_news){ .batch = history->last_batch,
				       .from = sqlite3_column_int64(row, 0),
				       .to = sqlite3_column_int64(row, 1) };
	sqlite3_reset(row);
	return true;
}

void history_narrow(struct history *history, const struct search *search, const bool *wanted)
{
	history->narrowed = true;
	history->search = search;
	history->wanted = wanted;
}

void history_scan_with(struct history *history, struct history_scan *scan)
{
	history->narrowed = true;
	history->scan = scan;
}

void history_limit(struct history *history, int64_t from, int64_t to)
{
	history->range.from = MAX(history->range.from, from);
	history->range.to = MIN(history->range.to, to);
}

static struct definition_selector shown_selector(const struct history *history)
{
	struct definition_selector selector = history->selector;

	selector.heading = history->all ? NULL : &history->shown.encoded;
	return selector;
}

/* Without windows, whatever had come by the daemon's last commit has been answered. For a query over the history, a
 * gap after the last answer is part of the span, or the answer would pass for exact. */
bool history_span(struct history *history, int64_t *from, int64_t *to, struct error *error)
{
	struct definition_selector selector = shown_selector(history);
	struct history_extent shown, all;

	if (!gaps_extent(history->database, &selector, &shown, error) ||
	    !gaps_extent(history->database, &history->selector, &all, error))
		return false;
	*from = MAX(shown.made, all.expired);
	*to = MAX(*from, MAX(MIN(shown.newest, history->newest), shown.quiet));
	if (history->shown.heading->streamed)
		*to = MAX(*to, shown.known);
	if (history->all)
		*to = MAX(*to, shown.gap_end);
	/* What has been stored since the history was opened will not be played. */
	if (shown.newest > history->newest)
		*to = MAX(*from, history->newest);
	return true;
}

/* Joins gaps that overlap. */
struct gap_joiner {
	struct gaps_visitor visitor;
	struct gap_visitor *output;
	int64_t from, to, limit;
};

static bool pass_joined(struct gap_joiner *joiner, struct error *error)
{
	return joiner->from >= joiner->to || joiner->output->visit(joiner->output, joiner->from, joiner->to, error);
}

static bool join_gap(struct gaps_visitor *visitor, const struct stored_gap *gap, struct error *error)
{
	struct gap_joiner *joiner = CONTAINER_OF(visitor, struct gap_joiner, visitor);

	if (gap->from > joiner->to) {
		if (!pass_joined(joiner, error))
			return false;
		joiner->from = gap->from;
	}
	joiner->to = MAX(joiner->to, MIN(gap->to, joiner->limit));
	return true;
}

bool history_each_gap(struct history *history, struct gap_visitor *visitor, struct error *error)
{
	struct gap_joiner joiner = { .visitor = { .visit = join_gap }, .output = visitor };
	struct definition_selector selector = shown_selector(history);

	if (!history_span(history, &joiner.from, &joiner.limit, error))
		return false;
	joiner.to = joiner.from;
	return gaps_each(history->database, &selector, joiner.from, joiner.limit, &joiner.visitor, error) &&
	       pass_joined(&joiner, error);
}
