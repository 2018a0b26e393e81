#include "userspace/engine/time_spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { READ_SIZE = 256 << 10 }; /* stays in the cache */

struct sorted_run {
	uint64_t offset, end; /* what is still in the file */
	uint64_t *window;     /* its share of the memory */
	size_t window_size;
	const uint64_t *next, *last; /* what has been read and not given out; `last` is past it */
};

static struct sorted_run *runs_of(const struct spool *spool)
{
	return (struct sorted_run *)spool->runs.bytes;
}

static size_t run_count(const struct spool *spool)
{
	return spool->runs.size / sizeof(struct sorted_run);
}

struct placed {
	int64_t time;
	const uint64_t *row;
};

static int compare_placed(const void *left, const void *right)
{
	const struct placed *a = left, *b = right;

	return a->time != b->time ? (a->time > b->time) - (a->time < b->time) : (a->row > b->row) - (a->row < b->row);
}

static bool sort_rows(struct spool *spool, struct error *error)
{
	struct buffer places = { 0 }, sorted = { 0 };
	bool good = !spool->disordered ||
		    (buffer_resize(&places, spool->count * sizeof(struct placed), spool->budget, error) &&
		     buffer_resize(&sorted, spool->rows.size, spool->budget, error));
	struct placed *placed = (struct placed *)places.bytes;
	const uint64_t *row = (const uint64_t *)spool->rows.bytes;

	if (good && spool->disordered) {
		for (size_t i = 0; i < spool->count; i++, row += spool_row_words(spool, row))
			placed[i] = (struct placed){ (int64_t)*row, row };
		qsort(placed, spool->count, sizeof *placed, compare_placed);
		for (size_t i = 0; i < spool->count; i++) {
			memcpy(sorted.bytes + sorted.size, placed[i].row, 8 * spool_row_words(spool, placed[i].row));
			sorted.size += 8 * spool_row_words(spool, placed[i].row);
		}
		memcpy(spool->rows.bytes, sorted.bytes, sorted.size);
		spool->last_time = placed[spool->count - 1].time;
	}
	spool->disordered = false;
	buffer_free(&places, spool->budget);
	buffer_free(&sorted, spool->budget);
	return good;
}

/* /tmp is often memory, which is what the file is there to save. */
static const char *temporary_folder(void)
{
	const char *folder = secure_getenv("TMPDIR");

	return folder && *folder ? folder : "/var/tmp";
}

static bool fail_file(int code, struct error *error)
{
	return error_system(error, code, "cannot keep closed windows in a temporary file in %s (TMPDIR moves it)",
			    temporary_folder());
}

static bool open_file(struct spool *spool, struct error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s/pktql-XXXXXX", temporary_folder());
	spool->file = mkostemp(path, O_CLOEXEC);
	if (spool->file < 0)
		return fail_file(errno, error);
	unlink(path);
	spool->has_file = true;
	return true;
}

static struct sorted_run *add_run(struct spool *spool, struct error *error)
{
	struct sorted_run *run = (struct sorted_run *)buffer_extend(&spool->runs, sizeof *run, spool->budget, error);

	if (run)
		*run = (struct sorted_run){ .offset = spool->file_size, .end = spool->file_size };
	return run;
}

static bool start_writing(struct spool *spool, size_t done, struct error *error)
{
	spool->request = (struct aiocb){ .aio_fildes = spool->file,
					 .aio_buf = spool->leaving.bytes + done,
					 .aio_nbytes = spool->leaving.size - done,
					 .aio_offset = (off_t)(spool->file_size - spool->leaving.size + done),
					 .aio_sigevent.sigev_notify = SIGEV_NONE };
	if (!aio_write(&spool->request))
		return true;
	spool->leaving.size = 0;
	return fail_file(errno, error);
}

static bool finish_writing(struct spool *spool, struct error *error)
{
	while (spool->leaving.size) {
		int code;

		while ((code = aio_error(&spool->request)) == EINPROGRESS)
			aio_suspend((const struct aiocb *[]){ &spool->request }, 1, NULL);

		size_t left = spool->request.aio_nbytes - (size_t)aio_return(&spool->request);

		if (code || !left) {
			spool->leaving.size = 0;
			return !code || fail_file(code, error);
		}
		if (!start_writing(spool, spool->leaving.size - left, error))
			return false;
	}
	return true;
}

static bool write_rows(struct spool *spool, struct error *error)
{
	if (!spool->rows.size)
		return true;
	if (!finish_writing(spool, error) || !sort_rows(spool, error))
		return false;
	if ((!spool->has_file || *(const int64_t *)spool->rows.bytes < spool->file_last_time) && !add_run(spool, error))
		return false;
	if (!spool->has_file && !open_file(spool, error))
		return false;

	struct buffer emptied = spool->leaving;

	spool->file_last_time = spool->last_time;
	spool->file_size += spool->rows.size;
	runs_of(spool)[run_count(spool) - 1].end = spool->file_size;
	spool->leaving = spool->rows;
	spool->rows = emptied;
	spool->count = 0;
	return start_writing(spool, 0, error);
}

bool spool_add(struct spool *spool, const uint64_t *rows, size_t words, struct error *error)
{
	for (const uint64_t *end = rows + words, *next; rows < end; rows = next) {
		if (spool->rows.size >= spool->room && !write_rows(spool, error))
			return false;
		for (next = rows; next < end && spool->rows.size + 8 * (size_t)(next - rows) < spool->room;
		     next += spool_row_words(spool, next)) {
			spool->disordered |= spool->count++ && (int64_t)*next < spool->last_time;
			spool->last_time = (int64_t)*next;
			spool->longest = MAX(spool->longest, spool_row_words(spool, next));
		}

		uint8_t *to = buffer_extend(&spool->rows, 8 * (size_t)(next - rows), spool->budget, error);

		if (!to)
			return false;
		memcpy(to, rows, 8 * (size_t)(next - rows));
	}
	return true;
}

/* A row that the window cuts is read again next time. */
static bool refill(struct spool *spool, struct sorted_run *run, struct error *error)
{
	size_t size = MIN(run->window_size, run->end - run->offset);
	ssize_t got = pread(spool->file, run->window, size, (off_t)run->offset);
	const uint64_t *end = run->window + size / 8;

	if (got != (ssize_t)size)
		return fail_file(got < 0 ? errno : EIO, error);
	run->next = run->last = run->window;
	if (spool->row_words)
		run->last += size / 8 / spool->row_words * spool->row_words;
	while (!spool->row_words && end - run->last >= 2 && (size_t)(end - run->last) >= run->last[1])
		run->last += run->last[1];
	run->offset += 8 * (size_t)(run->last - run->window);
	return true;
}

/* Of equal times, the run that was written first. */
static bool comes_before(const struct sorted_run *a, const struct sorted_run *b)
{
	return *a->next != *b->next ? (int64_t)*a->next < (int64_t)*b->next : a->end < b->end;
}

static void sift_down(struct spool *spool, size_t place)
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

static bool rewind_memory(struct spool *spool, struct error *error)
{
	struct sorted_run *run = spool->rows.size && sort_rows(spool, error) ? add_run(spool, error) : NULL;

	if (run) {
		run->next = (const uint64_t *)spool->rows.bytes;
		run->last = run->next + spool->rows.size / 8;
	}
	return run || !spool->rows.size;
}

bool spool_rewind(struct spool *spool, struct error *error)
{
	bool rewound = spool->rewound;

	spool->rewound = true;
	if (rewound || !spool->has_file)
		return rewound || rewind_memory(spool, error);
	if (!write_rows(spool, error) || !finish_writing(spool, error))
		return false;
	buffer_free(&spool->leaving, spool->budget);

	size_t share = 8 * MAX(MIN(spool->room / run_count(spool), (size_t)READ_SIZE) / 8, spool->longest);

	if (!buffer_resize(&spool->rows, share * run_count(spool), spool->budget, error))
		return false;
	for (size_t i = 0; i < run_count(spool); i++) {
		runs_of(spool)[i].window = (uint64_t *)(spool->rows.bytes + i * share);
		runs_of(spool)[i].window_size = share;
		if (!refill(spool, &runs_of(spool)[i], error))
			return false;
	}
	for (size_t i = run_count(spool) / 2; i > 0; i--)
		sift_down(spool, i - 1);
	return true;
}

int64_t spool_next_time(const struct spool *spool)
{
	return run_count(spool) ? (int64_t)*runs_of(spool)->next : INT64_MAX;
}

const uint64_t *spool_peek(const struct spool *spool, size_t *words)
{
	const struct sorted_run *run = runs_of(spool);
	const uint64_t *row = run->next;

	while (row < run->last && *row == *run->next)
		row += spool_row_words(spool, row);
	*words = (size_t)(row - run->next);
	return run->next;
}

bool spool_skip(struct spool *spool, size_t words, struct error *error)
{
	struct sorted_run *run = runs_of(spool);

	run->next += words;
	if (run->next == run->last && run->offset == run->end) {
		*run = runs_of(spool)[run_count(spool) - 1];
		spool->runs.size -= sizeof *run;
	} else if (run->next == run->last && !refill(spool, run, error)) {
		return false;
	}
	sift_down(spool, 0);
	return true;
}

void spool_free(struct spool *spool)
{
	finish_writing(spool, &(struct error){ 0 });
	buffer_free(&spool->leaving, spool->budget);
	if (spool->has_file)
		close(spool->file);
	spool->has_file = false;
	buffer_free(&spool->rows, spool->budget);
	buffer_free(&spool->runs, spool->budget);
}
