#include "userspace/engine/time_spool.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
	WINDOW_SIZE = 256 << 10, /* stays in the cache */
	RECORD_SIZE = 8 << 10,
	RECORDS_IN_ROOM = 256, /* at least, so that as many runs can be merged in it */
};

struct record {
	int64_t time;
	size_t size; /* bytes, with this header */
	uint64_t words[];
};

struct sorted_run {
	uint64_t offset, end; /* what is still in the file */
	uint8_t *window;
	size_t window_size;
	const uint8_t *next, *last; /* what has been read and not skipped; `last` is past it */
};

static const struct record *record_at(const uint8_t *bytes)
{
	return (const struct record *)bytes;
}

static struct sorted_run *runs_of(const struct time_spool *spool)
{
	return (struct sorted_run *)spool->runs.bytes;
}

static size_t run_count(const struct time_spool *spool)
{
	return spool->runs.size / sizeof(struct sorted_run);
}

size_t time_spool_record_words(const struct time_spool *spool)
{
	return howmany(MIN(spool->room / RECORDS_IN_ROOM + 1, RECORD_SIZE), sizeof(uint64_t));
}

struct sort_key {
	int64_t time;
	const struct record *record;
};

static int compare_keys(const void *left, const void *right)
{
	const struct sort_key *a = left, *b = right;

	return a->time != b->time ? (a->time > b->time) - (a->time < b->time)
				  : (a->record > b->record) - (a->record < b->record);
}

static bool copy_sorted(struct time_spool *spool, struct error *error)
{
	struct buffer index = { 0 }, *sorted = &spool->leaving;

	if ((sorted->capacity < spool->records.size &&
	     !buffer_resize(sorted, spool->records.capacity, spool->budget, error)) ||
	    !buffer_resize(&index, spool->count * sizeof(struct sort_key), spool->budget, error))
		return false;

	struct sort_key *keys = (struct sort_key *)index.bytes;
	const uint8_t *at = spool->records.bytes;

	for (size_t i = 0; i < spool->count; i++, at += record_at(at)->size)
		keys[i] = (struct sort_key){ .time = record_at(at)->time, .record = record_at(at) };
	qsort(keys, spool->count, sizeof *keys, compare_keys);
	sorted->size = 0;
	for (size_t i = 0; i < spool->count; sorted->size += keys[i++].record->size)
		memcpy(sorted->bytes + sorted->size, keys[i].record, keys[i].record->size);
	spool->last_time = keys[spool->count - 1].time;
	buffer_free(&index, spool->budget);
	return true;
}

/* Moves the records to `leaving`, in order. */
static bool sort_out(struct time_spool *spool, struct error *error)
{
	if (!spool->disordered) {
		struct buffer spare = spool->leaving;

		spool->leaving = spool->records;
		spool->records = spare;
	} else if (!copy_sorted(spool, error)) {
		return false;
	}
	spool->records.size = spool->count = 0;
	spool->disordered = false;
	return true;
}

static struct sorted_run *add_run(struct time_spool *spool, struct error *error)
{
	struct sorted_run *run = (struct sorted_run *)buffer_extend(&spool->runs, sizeof *run, spool->budget, error);

	if (run)
		*run = (struct sorted_run){ .offset = spool->file.size, .end = spool->file.size };
	return run;
}

static bool write_records(struct time_spool *spool, struct error *error)
{
	if (!temp_file_wait(&spool->file, error) || !sort_out(spool, error))
		return false;

	bool continues = run_count(spool) && record_at(spool->leaving.bytes)->time >= spool->file_last_time;

	if ((!continues && !add_run(spool, error)) ||
	    !temp_file_append(&spool->file, spool->leaving.bytes, spool->leaving.size, error))
		return false;
	spool->file_last_time = spool->last_time;
	runs_of(spool)[run_count(spool) - 1].end = spool->file.size;
	return true;
}

uint64_t *time_spool_add(struct time_spool *spool, int64_t time, size_t words, struct error *error)
{
	size_t size = sizeof(struct record) + words * sizeof(uint64_t);

	if (spool->count && spool->records.size + size > spool->room && !write_records(spool, error))
		return NULL;

	struct record *record = (struct record *)buffer_extend(&spool->records, size, spool->budget, error);

	if (!record)
		return NULL;
	*record = (struct record){ .time = time, .size = size };
	spool->disordered |= spool->count++ && time < spool->last_time;
	spool->last_time = time;
	spool->longest = MAX(spool->longest, size);
	return record->words;
}

/* A record that the window cuts is read again next time. */
static bool refill(struct time_spool *spool, struct sorted_run *run, struct error *error)
{
	size_t size = MIN(run->window_size, run->end - run->offset), whole = 0;

	if (!temp_file_read(&spool->file, run->offset, run->window, size, error))
		return false;
	while (size - whole >= sizeof(struct record) && size - whole >= record_at(run->window + whole)->size)
		whole += record_at(run->window + whole)->size;
	assert(whole);
	run->next = run->window;
	run->last = run->window + whole;
	run->offset += whole;
	return true;
}

/* Of equal times, the run that was written first. */
static bool comes_before(const struct sorted_run *a, const struct sorted_run *b)
{
	int64_t a_time = record_at(a->next)->time, b_time = record_at(b->next)->time;

	return a_time != b_time ? a_time < b_time : a->end < b->end;
}

static void sift_down(struct time_spool *spool, size_t place)
{
	struct sorted_run *runs = runs_of(spool);

	for (size_t child; (child = 2 * place + 1) < run_count(spool); place = child) {
		child += child + 1 < run_count(spool) && comes_before(&runs[child + 1], &runs[child]);
		if (comes_before(&runs[place], &runs[child]))
			return;

		struct sorted_run moved = runs[place];

		runs[place] = runs[child];
		runs[child] = moved;
	}
}

static bool rewind_memory(struct time_spool *spool, struct error *error)
{
	struct sorted_run *run = sort_out(spool, error) ? add_run(spool, error) : NULL;

	if (!run)
		return false;
	buffer_free(&spool->records, spool->budget);
	run->next = spool->leaving.bytes;
	run->last = run->next + spool->leaving.size;
	return true;
}

static bool rewind_file(struct time_spool *spool, struct error *error)
{
	if (!write_records(spool, error) || !temp_file_wait(&spool->file, error))
		return false;
	buffer_free(&spool->leaving, spool->budget);

	size_t share = MAX(MIN(spool->room / run_count(spool), WINDOW_SIZE) & ~(sizeof(uint64_t) - 1), spool->longest);

	if (!buffer_resize(&spool->records, share * run_count(spool), spool->budget, error))
		return false;
	for (size_t i = 0; i < run_count(spool); i++) {
		runs_of(spool)[i].window = spool->records.bytes + i * share;
		runs_of(spool)[i].window_size = share;
		if (!refill(spool, &runs_of(spool)[i], error))
			return false;
	}
	for (size_t i = run_count(spool) / 2; i > 0; i--)
		sift_down(spool, i - 1);
	return true;
}

bool time_spool_rewind(struct time_spool *spool, struct error *error)
{
	return !spool->count || (spool->file.size ? rewind_file(spool, error) : rewind_memory(spool, error));
}

int64_t time_spool_next_time(const struct time_spool *spool)
{
	return run_count(spool) ? record_at(runs_of(spool)->next)->time : INT64_MAX;
}

const uint64_t *time_spool_peek(const struct time_spool *spool, size_t *words)
{
	const struct record *record = record_at(runs_of(spool)->next);

	*words = (record->size - sizeof *record) / sizeof *record->words;
	return record->words;
}

bool time_spool_skip(struct time_spool *spool, struct error *error)
{
	struct sorted_run *run = runs_of(spool);

	run->next += record_at(run->next)->size;
	if (run->next == run->last && run->offset == run->end) {
		*run = runs_of(spool)[run_count(spool) - 1];
		spool->runs.size -= sizeof *run;
	} else if (run->next == run->last && !refill(spool, run, error)) {
		return false;
	}
	sift_down(spool, 0);
	return true;
}

void time_spool_free(struct time_spool *spool)
{
	temp_file_close(&spool->file);
	buffer_free(&spool->leaving, spool->budget);
	buffer_free(&spool->records, spool->budget);
	buffer_free(&spool->runs, spool->budget);
}
