#include "userspace/store/repair/raw_pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/* The WAL's header, and each frame's. The last bit of the magic number gives the byte order of the checksums. */
enum { LOG_MAGIC = 0x377f0682, LOG_SALT = 16, LOG_SUM = 24, LOG_HEADER = 32 };
enum { FRAME_COMMIT = 4, FRAME_SALT = 8, FRAME_SUM = 16, FRAME_HEADER = 24 };
enum { FRAME_SIZE = FRAME_HEADER + DATABASE_PAGE_SIZE, SALT_SIZE = 8 };

enum { READ_TRIES = 3 };

struct log_sum {
	uint32_t first, second;
};

static bool fail(struct error *error)
{
	return error_system(error, errno, "cannot read the store");
}

/* What the disk will not give is zeros, and so damage like any other. */
static bool read_at(int descriptor, uint8_t *bytes, size_t size, off_t offset, struct error *error)
{
	ssize_t got = -1;

	for (int tries = 0; got < 0 && tries < READ_TRIES; tries++) {
		got = pread(descriptor, bytes, size, offset);
		if (got < 0 && errno != EIO)
			return fail(error);
	}
	got = MAX(got, 0);
	memset(bytes + got, 0, size - (size_t)got);
	return true;
}

static off_t frame_offset(uint32_t frame)
{
	return LOG_HEADER + (off_t)(frame - 1) * FRAME_SIZE;
}

static struct log_sum add_to_sum(struct log_sum sum, const uint8_t *bytes, size_t size, bool big_endian)
{
	for (size_t at = 0; at < size; at += 8) {
		uint32_t first = raw_u32(bytes + at), second = raw_u32(bytes + at + 4);

		sum.first += (big_endian ? first : __builtin_bswap32(first)) + sum.second;
		sum.second += (big_endian ? second : __builtin_bswap32(second)) + sum.first;
	}
	return sum;
}

static struct log_sum stored_sum(const uint8_t *bytes)
{
	return (struct log_sum){ .first = raw_u32(bytes), .second = raw_u32(bytes + 4) };
}

static bool sums_agree(struct log_sum a, struct log_sum b)
{
	return a.first == b.first && a.second == b.second;
}

/* `last` is the last frame of the last commit before any bad frame. Each checksum goes on from the one stored in the
 * frame before, so frames after a bad one can still be told from those of an earlier round, which have other salts. */
static bool find_last_commit(struct raw_file *file, off_t size, uint32_t *last, struct error *error)
{
	uint8_t header[LOG_HEADER], frame[FRAME_SIZE];

	if (!read_at(file->log, header, sizeof header, 0, error))
		return false;

	bool big_endian = raw_u32(header) & 1, unbroken = true;
	struct log_sum before = stored_sum(header + LOG_SUM);

	file->log_damaged = (raw_u32(header) & ~1U) != LOG_MAGIC ||
			    !sums_agree(before, add_to_sum((struct log_sum){ 0 }, header, LOG_SUM, big_endian));
	for (uint32_t number = 1; !file->log_damaged && frame_offset(number + 1) <= size; number++) {
		if (!read_at(file->log, frame, sizeof frame, frame_offset(number), error))
			return false;

		struct log_sum sum = add_to_sum(add_to_sum(before, frame, FRAME_SALT, big_endian), frame + FRAME_HEADER,
						DATABASE_PAGE_SIZE, big_endian);

		before = stored_sum(frame + FRAME_SUM);
		if (!sums_agree(sum, before) || memcmp(frame + FRAME_SALT, header + LOG_SALT, SALT_SIZE) != 0)
			unbroken = false;
		else if (raw_u32(frame + FRAME_COMMIT) && unbroken)
			*last = number;
		else if (raw_u32(frame + FRAME_COMMIT))
			file->log_damaged = true;
	}
	return true;
}

/* A commit's last frame gives the size of the database. */
static bool index_log(struct raw_file *file, uint32_t last, struct error *error)
{
	uint8_t header[FRAME_HEADER];

	if (!read_at(file->log, header, sizeof header, frame_offset(last), error))
		return false;
	file->page_count = raw_u32(header + FRAME_COMMIT);
	file->frame_room = (size_t)file->page_count + 1;
	file->frames = calloc(file->frame_room, sizeof *file->frames);
	if (!file->frames)
		return error_no_memory(error);
	for (uint32_t frame = 1; frame <= last; frame++) {
		if (!read_at(file->log, header, sizeof header, frame_offset(frame), error))
			return false;
		if (raw_u32(header) < file->frame_room)
			file->frames[raw_u32(header)] = frame;
	}
	return true;
}

/* Once the files are open. There may be no WAL. */
static bool find_pages(struct raw_file *file, struct error *error)
{
	struct stat status;
	uint32_t last = 0;

	if (fstat(file->database, &status))
		return fail(error);
	file->page_count = (uint32_t)howmany(status.st_size, DATABASE_PAGE_SIZE);
	if (file->log < 0)
		return true;
	if (fstat(file->log, &status))
		return fail(error);
	return status.st_size <= LOG_HEADER ||
	       (find_last_commit(file, status.st_size, &last, error) && (!last || index_log(file, last, error)));
}

bool raw_file_open(struct raw_file *file, int folder, struct error *error)
{
	*file = (struct raw_file){ .log = -1 };
	file->database = openat(folder, DATABASE_FILE, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	if (file->database < 0)
		return fail(error);
	file->log = openat(folder, DATABASE_LOG_FILE, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	return file->log >= 0 || errno == ENOENT ? find_pages(file, error) : fail(error);
}

bool raw_file_open_held(struct raw_file *file, const struct open_files *held, struct error *error)
{
	*file = (struct raw_file){ .database = fcntl(held->files[OPEN_FILE_DATABASE], F_DUPFD_CLOEXEC, 0),
				   .log = fcntl(held->files[OPEN_FILE_LOG], F_DUPFD_CLOEXEC, 0) };
	return file->database >= 0 && file->log >= 0 ? find_pages(file, error) : fail(error);
}

void raw_file_close(struct raw_file *file)
{
	if (file->database >= 0)
		close(file->database);
	if (file->log >= 0)
		close(file->log);
	free(file->frames);
}

bool raw_file_read(const struct raw_file *file, uint32_t number, uint8_t page[DATABASE_PAGE_SIZE], struct error *error)
{
	uint32_t frame = number < file->frame_room ? file->frames[number] : 0;

	if (frame)
		return read_at(file->log, page, DATABASE_PAGE_SIZE, frame_offset(frame) + FRAME_HEADER, error);
	return read_at(file->database, page, DATABASE_PAGE_SIZE, (off_t)(number - 1) * DATABASE_PAGE_SIZE, error);
}
