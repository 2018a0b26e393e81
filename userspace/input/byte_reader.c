#include "userspace/input/byte_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* Copying into a buffer that stays in the cache costs about 1 ns a packet more than mapping the file. In return, a
 * file that is truncated meanwhile cannot raise SIGBUS, and pipes and gzip take the same path. */
enum { BUFFER_SIZE = 256 << 10, QUIET_MS = 100 };
/* Parts come and go, so theirs is small enough for malloc to reuse, rather than map anew. */
enum { PART_BUFFER_SIZE = 120 << 10 };

struct gzip {
	z_stream stream;
	bool in_member;
	bool may_hold_output; /* inflate stopped for want of room, not of input */
	uint8_t packed[BUFFER_SIZE];
};

static bool inspect(struct byte_reader *bytes, const char *expected, struct error *error)
{
	struct stat status;

	if (bytes->fd < 0 || fstat(bytes->fd, &status) < 0)
		return error_system(error, errno, "cannot open %s", bytes->name);
	if (S_ISDIR(status.st_mode))
		return error_set(error, ERROR_RUNTIME, "%s is a directory, not %s", bytes->name, expected);
	if (isatty(bytes->fd))
		return error_set(error, ERROR_RUNTIME, "%s is a terminal, not %s", bytes->name, expected);

	off_t start = lseek(bytes->fd, 0, SEEK_CUR); /* stdin may be partly read */

	bytes->pipe = !S_ISREG(status.st_mode) || start < 0;
	if (!bytes->pipe) {
		bytes->start = start;
		bytes->stored_total = start < status.st_size ? status.st_size - start : 0;
		posix_fadvise(bytes->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	}
	return true;
}

bool byte_reader_open(struct byte_reader *bytes, const char *path, const char *expected, struct error *error)
{
	bool is_stdin = strcmp(path, "-") == 0;

	*bytes = (struct byte_reader){ .limit = UINT64_MAX, .fd = -1, .capacity = BUFFER_SIZE };
	bytes->name = strdup(is_stdin ? "standard input" : path);
	bytes->next = bytes->end = bytes->buffer = malloc(BUFFER_SIZE);
	if (!bytes->name || !bytes->buffer) {
		byte_reader_close(bytes);
		return error_no_memory(error);
	}
	bytes->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
			     : open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (inspect(bytes, expected, error))
		return true;
	byte_reader_close(bytes);
	return false;
}

bool byte_reader_open_part(struct byte_reader *part, const struct byte_reader *whole, uint64_t offset, uint64_t limit,
			   struct error *error)
{
	*part = (struct byte_reader){ .name = whole->name,
				      .stored_total = whole->stored_total,
				      .limit = limit,
				      .fd = whole->fd,
				      .is_part = true,
				      .start = whole->start,
				      .sniffed = true,
				      .buffer = malloc(PART_BUFFER_SIZE),
				      .capacity = PART_BUFFER_SIZE };
	byte_reader_seek(part, offset);
	return part->buffer || error_no_memory(error);
}

static ssize_t read_once(const struct byte_reader *bytes, uint8_t *into, size_t room)
{
	if (!bytes->pipe)
		return pread(bytes->fd, into, MIN(room, bytes->limit - bytes->stored_done),
			     (off_t)(bytes->start + bytes->stored_done));

	/* A named pipe that has had no writer yet reads as ended, but does not poll as ready. */
	int ready = poll(&(struct pollfd){ .fd = bytes->fd, .events = POLLIN }, 1, QUIET_MS);

	if (!ready)
		errno = EAGAIN;
	return ready > 0 ? read(bytes->fd, into, room) : -1;
}

static enum byte_reader_status read_stored(struct byte_reader *bytes, uint8_t *into, size_t room, size_t *got,
					   struct error *error)
{
	*got = 0;
	if (bytes->stored_done == bytes->limit)
		return BYTES_MORE;

	ssize_t result = read_once(bytes, into, room);

	if (result < 0 && (errno == EINTR || errno == EAGAIN))
		return BYTES_MORE;
	if (result < 0) {
		error_system(error, errno, "cannot read %s", bytes->name);
		return BYTES_FAILED;
	}
	if (result == 0)
		return bytes->stored_done < bytes->stored_total ? BYTES_CUT : BYTES_END;
	*got = result;
	bytes->stored_done += result;
	return BYTES_MORE;
}

static size_t free_room(const struct byte_reader *bytes)
{
	return bytes->capacity - (bytes->end - bytes->buffer);
}

static uint8_t *free_start(const struct byte_reader *bytes)
{
	return bytes->buffer + (bytes->end - bytes->buffer);
}

static enum byte_reader_status unpack(struct byte_reader *bytes, struct error *error)
{
	struct gzip *gzip = bytes->gzip;
	z_stream *stream = &gzip->stream;

	if (!stream->avail_in && !gzip->may_hold_output) {
		size_t got;
		enum byte_reader_status status = read_stored(bytes, gzip->packed, sizeof gzip->packed, &got, error);

		if (!got)
			return status == BYTES_END && gzip->in_member ? BYTES_CUT : status;
		stream->next_in = gzip->packed;
		stream->avail_in = got;
	}
	if (!gzip->in_member) {
		/* gzip(1) too takes zeros after a member for padding. */
		for (; stream->avail_in && !*stream->next_in; stream->avail_in--)
			stream->next_in++;
		if (!stream->avail_in)
			return BYTES_MORE;
		inflateReset(stream);
	}
	stream->next_out = free_start(bytes);
	stream->avail_out = free_room(bytes);

	int result = inflate(stream, Z_NO_FLUSH);
	bool produced = stream->next_out != bytes->end;
	bool damaged = result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR;

	bytes->end = stream->next_out;
	gzip->in_member = result != Z_STREAM_END;
	/* What lies before damage goes out first; zlib repeats its verdict at the next call. */
	gzip->may_hold_output = gzip->in_member && (damaged || !stream->avail_out);
	if (!damaged || produced)
		return BYTES_MORE;
	error_set(error, ERROR_RUNTIME, "bad gzip data (%s)", stream->msg ? stream->msg : zError(result));
	return BYTES_DAMAGED;
}

/* What has been read so far turns out to be packed. */
static bool start_gzip(struct byte_reader *bytes, struct error *error)
{
	enum { GZIP_WRAPPER = 16 };
	struct gzip *gzip = calloc(1, sizeof *gzip);

	if (!gzip || inflateInit2(&gzip->stream, GZIP_WRAPPER + MAX_WBITS) != Z_OK) {
		free(gzip);
		return error_no_memory(error);
	}
	gzip->stream.avail_in = bytes->end - bytes->next;
	gzip->stream.next_in = memcpy(gzip->packed, bytes->next, gzip->stream.avail_in);
	bytes->end = bytes->next;
	bytes->gzip = gzip;
	return true;
}

static bool make_room(struct byte_reader *bytes, size_t wanted, struct error *error)
{
	size_t kept = bytes->end - bytes->next;

	if (bytes->next != bytes->buffer) {
		bytes->buffer_offset = byte_reader_offset(bytes);
		memmove(bytes->buffer, bytes->next, kept);
	}
	if (wanted > bytes->capacity) {
		uint8_t *larger = realloc(bytes->buffer, wanted);

		if (larger) {
			bytes->buffer = larger;
			bytes->capacity = wanted;
		}
	}
	bytes->next = bytes->buffer;
	bytes->end = bytes->buffer + kept;
	return wanted <= bytes->capacity || error_no_memory(error);
}

enum byte_reader_status byte_reader_fill(struct byte_reader *bytes, size_t wanted, struct error *error)
{
	if (!make_room(bytes, wanted, error))
		return BYTES_FAILED;
	if (bytes->gzip)
		return unpack(bytes, error);

	size_t got;
	enum byte_reader_status status = read_stored(bytes, free_start(bytes), free_room(bytes), &got, error);

	bytes->end += got;
	if (bytes->sniffed || bytes->end - bytes->next < 2)
		return status;
	bytes->sniffed = true;
	return memcmp(bytes->next, "\x1f\x8b", 2) != 0 || start_gzip(bytes, error) ? status : BYTES_FAILED;
}

uint64_t byte_reader_offset(const struct byte_reader *bytes)
{
	return bytes->buffer_offset + (bytes->next - bytes->buffer);
}

static void end_gzip(struct byte_reader *bytes)
{
	if (bytes->gzip)
		inflateEnd(&bytes->gzip->stream);
	free(bytes->gzip);
	bytes->gzip = NULL;
}

void byte_reader_seek(struct byte_reader *bytes, uint64_t offset)
{
	bytes->next = bytes->end = bytes->buffer;
	bytes->stored_done = bytes->buffer_offset = offset;
}

void byte_reader_rewind(struct byte_reader *bytes)
{
	end_gzip(bytes);
	byte_reader_seek(bytes, 0);
	bytes->sniffed = false;
}

void byte_reader_close(struct byte_reader *bytes)
{
	end_gzip(bytes);
	free(bytes->buffer);
	if (bytes->is_part)
		return;
	if (bytes->fd >= 0) {
		/* Whoever reads stdin next goes on from there. */
		if (bytes->stored_done && !bytes->pipe)
			lseek(bytes->fd, (off_t)(bytes->start + bytes->stored_done), SEEK_SET);
		close(bytes->fd);
	}
	free(bytes->name);
}
