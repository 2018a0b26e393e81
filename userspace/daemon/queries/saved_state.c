#include "userspace/daemon/queries/saved_state.h"

#include <assert.h>
#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/exec/state/checkpoint_version.h"
#include "cql/plan/table_binding.h"
#include "userspace/daemon/queries/query_answers.h"
#include "userspace/daemon/queries/query_work.h"
#include "userspace/daemon/queries/saved_rows.h"
#include "userspace/kernel/clock.h"

enum { LOG_PIECE_IFACES = LOG_FIRST_STRING - 1 };
enum { IFACE_RECORD_SIZE = sizeof(uint32_t) + IF_NAMESIZE };

/* The words of PIECE_POSITION. */
enum { AT_VERSION, AT_CALL, AT_HALF_BEGAN, AT_HALF_ENDED, AT_SCANS, AT_TABLES, POSITION_WORDS };
enum { TROUBLE_WORDS = 3 };

/* However small the state, the log may reach this size, or this share of max_history if that is less. */
enum { LEAST_LOG = 1 << 20, LOG_SHARE = 32 };
/* A state this small costs about a page to save. */
enum { SMALL_STATE = 4096 };

/* The CPU time that a query's replay may take: the least, what each byte of its state adds, and the most. */
#define LEAST_REPLAY (250 * MILLISECOND)
#define REPLAY_PER_BYTE 500
#define MOST_REPLAY (20 * SECOND)

/* The lag from which the next answer of a query with short windows may be far off. */
#define NOTABLE_LAG (100 * MILLISECOND)

/* After this long, further queries are left to the next cycle. */
#define SAVING_PER_CYCLE (50 * MILLISECOND)

static bool append_string(struct standing *query, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	struct batch_checkpoint own = batch_checkpoint(query->context->batch, query->stored.id);

	if (!query->saved.versioned && !checkpoint_save_version(&own.checkpoint, error))
		return false;
	query->saved.versioned = true;
	return checkpoint_append(&own.checkpoint, query->saved.seal, piece, bytes, size, error);
}

static bool replace_piece(struct standing *query, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	return batch_drop_piece(query->context->batch, query->stored.id, piece, error) &&
	       append_string(query, piece, bytes, size, error);
}

/* It changes the words to their stored form, which is lowest byte first. */
static bool replace_words(struct standing *query, int64_t piece, uint64_t *words, size_t count, struct error *error)
{
	for (size_t i = 0; i < count; i++)
		words[i] = htole64(words[i]);
	return replace_piece(query, piece, (const uint8_t *)words, count * sizeof *words, error);
}

static bool read_words(const uint8_t *bytes, size_t size, uint64_t *words, size_t count, struct error *error)
{
	if (size != count * sizeof *words)
		return checkpoint_refuse(error);
	memcpy(words, bytes, size);
	for (size_t i = 0; i < count; i++)
		words[i] = le64toh(words[i]);
	return true;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	return XXH3_64bits_withSeed(&(uint64_t){ htole64(word) }, sizeof word, hash);
}

struct replay_terms saved_state_terms(const struct standing *query)
{
	const struct plan *plan = query->plan;
	struct replay_terms terms = { 0 };

	for (size_t scan = 0; scan < plan->scan_count; scan++) {
		const struct scan_spec *scan_spec = &plan->scans[scan].scan_spec;

		terms.scans = mix(terms.scans, scan_spec->filter->hash);
		for (size_t i = 0; i < scan_spec->part_count; i++)
			terms.scans = mix(terms.scans, scan_spec->parts[i]->hash);
		for (size_t i = 0; i < scan_spec->total_count; i++)
			terms.scans = mix(terms.scans, total_hash(&scan_spec->totals[i]));
	}
	for (size_t i = 0; i < plan->input_count; i++)
		for (const struct loaded_table *table = query->context->table_versions.versions;
		     table && plan_needs_table(plan, i); table = table->next)
			if (table->prefix_table == plan->inputs[i].table->prefix_table)
				terms.tables = mix(terms.tables, table->hash);
	return terms;
}

struct state_compressor {
	struct checkpoint checkpoint;
	struct standing *query;
	struct packer packer;
	struct buffer string;
};

static bool append_compressed(struct checkpoint *checkpoint, int64_t piece, const uint8_t *bytes, size_t size,
			      struct error *error)
{
	struct state_compressor *writer = CONTAINER_OF(checkpoint, struct state_compressor, checkpoint);

	assert(piece > PIECE_POSITION && piece < PIECE_OWNERS);
	writer->string.size = 0;
	pack_varint(&writer->packer, &writer->string, size);
	if (size)
		pack_plane(&writer->packer, &writer->string, bytes, size);
	writer->query->saved.size += writer->string.size;
	return writer->packer.failed
		       ? error_no_memory(error)
		       : append_string(writer->query, piece, writer->string.bytes, writer->string.size, error);
}

static bool drop_compressed(struct checkpoint *checkpoint, int64_t piece, struct error *error)
{
	const struct standing *query = CONTAINER_OF(checkpoint, struct state_compressor, checkpoint)->query;

	return batch_drop_piece(query->context->batch, query->stored.id, piece, error);
}

static bool write_executor(struct standing *query, struct error *error)
{
	struct state_compressor writer = { .checkpoint = { .append = append_compressed, .drop = drop_compressed },
					   .query = query };

	packer_open(&writer.packer, error);

	bool good = executor_save(query->executor, &writer.checkpoint, error);

	free(writer.string.bytes);
	packer_close(&writer.packer);
	return good;
}

static bool holds_recovered_calls(const struct standing *query)
{
	return query->queue.first && query->queue.first->recovered;
}

/* `show` gives it after a restart. A query that answers soon needs it only while it lags. */
static bool write_latest(struct standing *query, struct error *error)
{
	if (standing_answers_soon(query) && work_lag(query) < NOTABLE_LAG && !holds_recovered_calls(query)) {
		bool had = query->saved.has_latest;

		query->saved.has_latest = query->latest_saved = false;
		return !had || batch_drop_piece(query->context->batch, query->stored.id, PIECE_OWNERS, error);
	}
	if (!query->latest || query->latest_saved)
		return true;
	query->saved.has_latest = query->latest_saved = true;
	return replace_piece(query, PIECE_OWNERS, query->latest->bytes, query->latest->size, error);
}

static bool write_troubles(struct standing *query, struct error *error)
{
	const struct troubles *troubles = &query->alert_health.troubles;
	uint64_t words[TROUBLE_WORDS] = { (uint64_t)troubles->unwatched, (uint64_t)troubles->delayed,
					  (uint64_t)troubles->unsound };

	if (!memcmp(troubles, &query->saved.troubles, sizeof *troubles))
		return true;
	query->saved.troubles = *troubles;
	return replace_words(query, PIECE_ALERT_HEALTH, words, TROUBLE_WORDS, error);
}

/* The rows of an open answer are in neither the state nor the batch, so only a replay of their calls has them. */
bool saved_state_is_possible(const struct standing *query)
{
	return query->stored.id && work_is_between_calls(query) && query->progress.started &&
	       !query->progress.answer_open && !standing_replays(query);
}

void saved_state_want_all(struct standing *queries)
{
	for (struct standing *query = queries; query; query = query->next)
		query->saved.wanted = true;
}

static bool drop_state(struct standing *query, struct error *error)
{
	query->saved.valid = false;
	query->saved.wanted = true;
	query->saved.size = 0;
	return !query->stored.id ||
	       batch_drop_pieces(query->context->batch, query->stored.id, PIECE_POSITION, PIECE_OWNERS - 1, error);
}

bool saved_state_discard(struct standing *query, struct error *error)
{
	return drop_state(query, error) && saved_rows_unpin(query, error);
}

static uint64_t first_queued_string(const struct standing *query)
{
	return query->queue.first ? query->queue.first->log_string : query->context->log.string;
}

bool saved_state_write(struct standing *query, struct error *error)
{
	struct query_saved *saved = &query->saved;
	struct replay_terms terms = saved_state_terms(query);
	uint64_t words[POSITION_WORDS] = { [AT_VERSION] = CHECKPOINT_VERSION,
					   [AT_CALL] = query->progress.made,
					   [AT_HALF_BEGAN] = (uint64_t)query->progress.half_began,
					   [AT_HALF_ENDED] = (uint64_t)query->progress.half_ended,
					   [AT_SCANS] = terms.scans,
					   [AT_TABLES] = terms.tables };

	assert(saved_state_is_possible(query));
	if (!drop_state(query, error) || !replace_words(query, PIECE_POSITION, words, POSITION_WORDS, error) ||
	    !write_executor(query, error) || !saved_rows_write(query, error) || !write_latest(query, error))
		return false;
	saved->valid = true;
	saved->wanted = false;
	saved->position = query->progress.made;
	saved->first_string = first_queued_string(query);
	saved->log = query->context->log.size;
	saved->time = clock_boot();
	saved->work = 0;
	if (!query->queue.first)
		input_log_free_section(&query->context->log, &query->section);
	return true;
}

static bool is_logged(const struct standing *query)
{
	return query->stored.id && query->executor && query->state == STANDING_RUNNING && !query->leaving;
}

/* A replay must give the same names to interface indexes. So they are stored whenever they change, and the queries that
 * read them are saved then, which leaves no earlier call to replay. */
static bool write_ifaces(struct standing_context *context, struct standing *queries, struct error *error)
{
	const struct iface_history *ifaces = context->ifaces;
	struct batch_checkpoint own = batch_checkpoint(context->batch, INPUT_LOG_OWNER);
	bool read = false;

	for (const struct standing *query = queries; query; query = query->next) {
		if (holds_recovered_calls(query))
			return true;
		read |= is_logged(query) && query->reads_iface;
	}
	free(context->logged_ifaces);
	context->logged_ifaces = NULL;
	if (!read)
		return true;

	size_t size = ifaces->count * IFACE_RECORD_SIZE;
	uint8_t *bytes = calloc(size + 1, 1);

	if (!bytes)
		return error_no_memory(error);
	for (size_t i = 0; i < ifaces->count; i++)
		memcpy(mempcpy(bytes + i * IFACE_RECORD_SIZE, &(uint32_t){ htole32(ifaces->items[i].index) },
			       sizeof(uint32_t)),
		       ifaces->items[i].name, strlen(ifaces->items[i].name));

	uint64_t hash = XXH3_64bits(bytes, size);
	bool changed = hash != context->ifaces_hash;
	bool good = !changed || (batch_drop_piece(context->batch, INPUT_LOG_OWNER, LOG_PIECE_IFACES, error) &&
				 checkpoint_append(&own.checkpoint, 0, LOG_PIECE_IFACES, bytes, size, error));

	for (struct standing *query = queries; changed && query; query = query->next)
		query->saved.wanted |= is_logged(query) && query->reads_iface;
	context->ifaces_hash = hash;
	free(bytes);
	return good;
}

bool saved_state_restore_ifaces(struct standing_context *context, const uint8_t *bytes, size_t size,
				struct error *error)
{
	if (context->logged_ifaces || !checkpoint_verify(0, LOG_PIECE_IFACES, bytes, &size))
		return true;
	context->logged_ifaces = malloc(sizeof *context->logged_ifaces);
	if (!context->logged_ifaces)
		return error_no_memory(error);
	context->ifaces_hash = XXH3_64bits(bytes, size);
	iface_history_start(context->logged_ifaces);
	for (size_t at = 0; at + IFACE_RECORD_SIZE <= size; at += IFACE_RECORD_SIZE) {
		char name[IF_NAMESIZE] = "";
		uint32_t index;

		memcpy(&index, bytes + at, sizeof index);
		memcpy(name, bytes + at + sizeof index, IF_NAMESIZE - 1);
		iface_history_note(context->logged_ifaces, le32toh(index), name);
	}
	return true;
}

/* Saving once the log is as large as all the states keeps what is written within about twice the log. A query that
 * reads tables is saved every second if that is cheap, as its log means the same only for as long as they stay. */
static bool is_due(const struct standing *query, size_t states, struct seal_order order)
{
	const struct query_saved *saved = &query->saved;
	struct log_size log = query->context->log.size;

	return log.bytes - saved->log.bytes > MAX(states, MIN((size_t)LEAST_LOG, order.store_limit / LOG_SHARE)) ||
	       log.memory - saved->log.memory > order.log_memory ||
	       saved->work > MIN(LEAST_REPLAY + (int64_t)query->memory * REPLAY_PER_BYTE, MOST_REPLAY) ||
	       (standing_reads_tables(query) && saved->size <= SMALL_STATE &&
		clock_boot() - saved->time >= SECOND - SWITCH_SOONEST);
}

static bool save_those_due(const struct standing_context *context, struct standing *queries, struct seal_order order,
			   struct error *error)
{
	int64_t deadline = clock_boot() + SAVING_PER_CYCLE;
	size_t states = context->saved_rows_size;

	for (const struct standing *query = queries; query; query = query->next)
		states += query->saved.size;
	for (struct standing *query = queries; query; query = query->next) {
		if (!is_logged(query))
			continue;
		query->saved.wanted |=
			order.last || !query->saved.valid || (clock_boot() < deadline && is_due(query, states, order));
		if ((order.last && !answers_store_latest(query, error)) ||
		    (query->saved.wanted && saved_state_is_possible(query) && !saved_state_write(query, error)) ||
		    !write_troubles(query, error) ||
		    ((query->is_alert || standing_answers_soon(query)) && !write_latest(query, error)))
			return false;
	}
	return true;
}

bool saved_state_seal(struct standing_context *context, struct standing *queries, struct seal_order order,
		      struct error *error)
{
	struct input_log *log = &context->log;
	uint64_t needed = UINT64_MAX;

	if (!write_ifaces(context, queries, error) || !save_those_due(context, queries, order, error))
		return false;
	for (struct standing *query = queries; query; query = query->next) {
		struct query_saved *saved = &query->saved;

		if (!is_logged(query))
			continue;
		if (!saved->valid)
			saved->first_string = first_queued_string(query);
		else if (saved->position == query->queue.added && !query->section.count)
			saved->first_string = log->string + 1;
		needed = MIN(needed, saved->first_string);
		input_log_end_section(log, &query->section,
				      (struct section_head){ .query = query->stored.id,
							     .last = query->queue.added,
							     .answered = query->progress.answered,
							     .reached = query->progress.reached });
	}
	return input_log_seal(log, order.stamp, needed, context->batch, error);
}

static bool restore_position(struct standing *query, const uint8_t *bytes, size_t size, struct replay_terms *terms,
			     struct error *error)
{
	uint64_t words[POSITION_WORDS] = { 0 };

	if (!read_words(bytes, size, words, POSITION_WORDS, error))
		return false;
	query->saved.version = words[AT_VERSION];
	query->saved.position = query->queue.added = query->progress.made = query->progress.answered = words[AT_CALL];
	query->progress.half_began = (int64_t)words[AT_HALF_BEGAN];
	query->progress.half_ended = (int64_t)words[AT_HALF_ENDED];
	*terms = (struct replay_terms){ .scans = words[AT_SCANS], .tables = words[AT_TABLES] };
	return true;
}

static bool restore_troubles(struct standing *query, const uint8_t *bytes, size_t size, struct error *error)
{
	uint64_t words[TROUBLE_WORDS] = { 0 };

	if (!read_words(bytes, size, words, TROUBLE_WORDS, error))
		return false;
	query->alert_health.troubles = query->saved.troubles = (struct troubles){ .unwatched = (int64_t)words[0],
										  .delayed = (int64_t)words[1],
										  .unsound = (int64_t)words[2] };
	return true;
}

static bool restore_compressed(struct standing *query, int64_t piece, struct slice from, struct error *error)
{
	struct unpacker unpacker = { .zstd = ZSTD_createDCtx(), .budget.limit = SIZE_MAX, .error = error };
	struct buffer string = { 0 };

	if (!unpacker.zstd)
		return error_no_memory(error);

	bool good = unpack_room(&unpacker, &string, unpack_varint(&unpacker, &from, UINT32_MAX)) &&
		    (!string.size || unpack_plane(&unpacker, &from, string.bytes, string.size));

	good = good ? executor_restore(query->executor, query->saved.version, piece, string.bytes, string.size, error)
		    : !error->starved && checkpoint_refuse(error);
	free(string.bytes);
	ZSTD_freeDCtx(unpacker.zstd);
	return good;
}

bool saved_state_restore(struct standing *query, int64_t piece, const uint8_t *bytes, size_t size,
			 struct replay_terms *terms, struct old_checkpoint *old, struct error *error)
{
	if (piece == PIECE_VERSION) {
		uint64_t version = checkpoint_read_version(bytes, size);

		query->saved.versioned = version == CHECKPOINT_VERSION;
		return version || error_set(error, ERROR_RUNTIME, "its stored state is damaged");
	}
	if (!checkpoint_verify(query->saved.seal, piece, bytes, &size))
		return error_set(error, ERROR_RUNTIME, "its stored state is damaged%s",
				 query->saved.seal ? ", or the columns of its tables have changed" : "");
	if (piece == PIECE_ALERT_HEALTH)
		return restore_troubles(query, bytes, size, error);
	if (piece == PIECE_POSITION)
		return restore_position(query, bytes, size, terms, error);
	if (piece == PIECE_OWNERS) {
		query->saved.has_latest = query->latest_stored = query->latest_saved = true;
		return block_play(bytes, size, &query->plan->heading, &query->recorder.sink, error) &&
		       recorder_take(&query->recorder, &query->latest, error);
	}
	query->saved.size += size;
	if (query->saved.version == CHECKPOINT_FIRST_VERSION)
		return old_checkpoint_add(old, piece, bytes, size, error);
	return restore_compressed(query, piece, (struct slice){ .at = bytes, .end = bytes + size }, error);
}
