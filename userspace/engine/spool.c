#include "userspace/engine/spool.h"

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

static size_t row_size(const struct spool *spool)
{
	return 8 * spool->row_words;
}

static struct sorted_run *runs_of(const struct spool *spool)
{
	return (struct sorted_run *)spool->runs.bytes;
}

static size_t run_count(const struct spool *spool)
{
	return spool->runs.size / sizeof(struct sorted_run);
}

static int64_t time_at(const struct spool *spool, size_t offset)
{
	return *(const int64_t *)(spool->rows.bytes + offset);
}

static int compare_times(const void *left, const void *right)
{
	int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

	return (a > b) - (a < b);
}

static void sort_rows(struct spool *spool)
{
	if (spool->disordered)
		qsort(spool->rows.bytes, spool->rows.size / row_size(spool), row_size(spool), compare_times);
	spool->disordered = false;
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

static bool write_rows(struct spool *spool, struct error *error)
{
	if (!spool->rows.size)
		return true;
	sort_rows(spool);
	if ((!spool->has_file || time_at(spool, 0) < spool->last_time) && !add_run(spool, error))
		return false;
	if (!spool->has_file && !open_file(spool, error))
		return false;
	for (size_t done = 0; done < spool->rows.size;) {
		ssize_t written = write(spool->file, spool->rows.bytes + done, spool->rows.size - done);

		if (written < 0)
			return fail_file(errno, error);
		done += (size_t)written;
	}
	spool->last_time = time_at(spool, spool->rows.size - row_size(spool));
	spool->file_size += spool->rows.size;
	runs_of(spool)[run_count(spool) - 1].end = spool->file_size;
	spool->rows.size = 0;
	return true;
}

bool spool_add(struct spool *spool, const uint64_t *rows, size_t count, struct error *error)
{
	size_t size = row_size(spool), most = MAX(spool->room / size, 1);

	while (count) {
		if (spool->rows.size >= most * size && !write_rows(spool, error))
			return false;

		size_t start = spool->rows.size, taken = MIN(count, most - start / size);
		uint8_t *to = buffer_extend(&spool->rows, taken * size, spool->budget, error);

		if (!to)
			return false;
		memcpy(to, rows, taken * size);
		for (size_t offset = MAX(start, size); offset < spool->rows.size; offset += size)
			spool->disordered |= time_at(spool, offset) < time_at(spool, offset - size);
		rows += taken * spool->row_words;
		count -= taken;
	}
	return true;
}

static bool refill(struct spool *spool, struct sorted_run *run, struct error *error)
{
	size_t size = MIN(run->window_size, run->end - run->offset);
	ssize_t got = pread(spool->file, run->window, size, (off_t)run->offset);

	if (got != (ssize_t)size)
		return fail_file(got < 0 ? errno : EIO, error);
	run->offset += size;
	run->next = run->window;
	run->last = run->window + size / 8;
	return true;
}

static void sift_down(struct spool *spool, size_t place)
{
	struct sorted_run *runs = runs_of(spool);

	for (size_t child; (child = 2 * place + 1) < run_count(spool); place = child) {
		child += child + 1 < run_count(spool) && (int64_t)*runs[child + 1].next < (int64_t)*runs[child].next;
		if ((int64_t)*runs[place].next <= (int64_t)*runs[child].next)
			return;

		struct sorted_run moved = runs[place];

		runs[place] = runs[child];
		runs[child] = moved;
	}
}

bool spool_rewind(struct spool *spool, struct error *error)
{
	if (!spool->has_file) {
		struct sorted_run *run = spool->rows.size ? add_run(spool, error) : NULL;

		sort_rows(spool);
		if (run) {
			run->next = (const uint64_t *)spool->rows.bytes;
			run->last = run->next + spool->rows.size / 8;
		}
		return run || !spool->rows.size;
	}
	if (!write_rows(spool, error))
		return false;

	size_t share =
		MAX(MIN(spool->room / run_count(spool), (size_t)READ_SIZE) / row_size(spool), 1) * row_size(spool);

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

const uint64_t *spool_peek(const struct spool *spool, size_t *count)
{
	const struct sorted_run *run = runs_of(spool);

	*count = 0;
	for (const uint64_t *row = run->next; row < run->last && *row == *run->next; row += spool->row_words)
		++*count;
	return run->next;
}

bool spool_skip(struct spool *spool, size_t count, struct error *error)
{
	struct sorted_run *run = runs_of(spool);

	run->next += count * spool->row_words;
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
	if (spool->has_file)
		close(spool->file);
	spool->has_file = false;
	buffer_free(&spool->rows, spool->budget);
	buffer_free(&spool->runs, spool->budget);
}
