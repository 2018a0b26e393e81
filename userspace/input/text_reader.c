#include "userspace/input/text_reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { STEP = 64 << 10, MARK_SIZE = 3 };

static void set_end(struct text_reader *text, char *end)
{
	memset(end, '\n', TEXT_PADDING);
	text->end = end;
}

/* Its bytes have been opened. */
static bool open_buffer(struct text_reader *text, struct error *error)
{
	text->capacity = 2 * (size_t)STEP;
	text->next = text->buffer = malloc(text->capacity + TEXT_PADDING);
	if (!text->buffer) {
		byte_reader_close(&text->bytes);
		return error_no_memory(error);
	}
	set_end(text, text->buffer);
	return true;
}

bool text_reader_open(struct text_reader *text, const char *path, struct wait_policy *wait_policy, struct error *error)
{
	*text = (struct text_reader){ .wait_policy = wait_policy };
	return byte_reader_open(&text->bytes, path, "a file of rows", error) && open_buffer(text, error);
}

bool text_reader_open_again(struct text_reader *text, const struct text_reader *first, struct error *error)
{
	*text = (struct text_reader){ 0 };
	if (!byte_reader_open_part(&text->bytes, &first->bytes, 0, UINT64_MAX, error))
		return false;
	byte_reader_rewind(&text->bytes);
	return open_buffer(text, error);
}

void text_reader_of_chunk(struct text_reader *text, char *bytes, size_t size)
{
	*text = (struct text_reader){ .next = bytes, .is_chunk = true };
	set_end(text, bytes + size);
}

bool text_reader_put_back(struct text_reader *text, const char *bytes, size_t size, struct error *error)
{
	size_t left = text_reader_left(text), capacity = MAX(text->capacity, size + left + 1);
	char *buffer = malloc(capacity + TEXT_PADDING);

	if (!buffer)
		return error_no_memory(error);
	memcpy(mempcpy(buffer, bytes, size), text->next, left);
	free(text->buffer);
	text->next = text->buffer = buffer;
	text->capacity = capacity;
	set_end(text, text->buffer + size + left);
	return true;
}

void text_reader_keep(struct text_reader *text, const char *from, size_t limit)
{
	text->kept_from = (size_t)(from - text->buffer);
	text->kept_limit = limit;
}

static bool make_room(struct text_reader *text, struct error *error)
{
	const char *first = text->kept_limit ? text->buffer + text->kept_from : text->next;
	size_t kept = text->end - first, next = text->next - first;

	if (text->kept_limit && kept > text->kept_limit)
		return error_set(
			error, ERROR_RUNTIME,
			"%s has no row to take columns from in its first %zu MiB; declare them with CREATE STREAM",
			text->bytes.name, text->kept_limit >> 20);
	text->kept_from = 0;
	if (first != text->buffer)
		memmove(text->buffer, first, kept);
	if (kept + STEP >= text->capacity) {
		char *larger = realloc(text->buffer, 2 * text->capacity + TEXT_PADDING);

		if (larger) {
			text->buffer = larger;
			text->capacity *= 2;
		}
	}
	text->next = text->buffer + next;
	set_end(text, text->buffer + kept);
	return kept + STEP < text->capacity || error_no_memory(error);
}

struct byte_order_mark text_reader_find_mark(const uint8_t *bytes, size_t size)
{
	if (size >= MARK_SIZE && !memcmp(bytes, "\xef\xbb\xbf", MARK_SIZE))
		return (struct byte_order_mark){ .size = MARK_SIZE };
	if (size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2)))
		return (struct byte_order_mark){ .size = 2, .utf16 = *bytes == 0xff ? "UTF-16LE" : "UTF-16BE" };
	return (struct byte_order_mark){ 0 };
}

static bool take_mark(struct text_reader *text, struct error *error)
{
	struct byte_reader *bytes = &text->bytes;
	struct byte_order_mark mark = text_reader_find_mark(bytes->next, bytes->end - bytes->next);

	text->begun = true;
	bytes->next += mark.size;
	if (!mark.utf16)
		return true;
	text->decoder = iconv_open("UTF-8", mark.utf16);
	text->utf16 = text->decoder != (iconv_t)-1;
	return text->utf16 || error_system(error, errno, "cannot read the UTF-16 of %s", bytes->name);
}

static bool not_utf16(const struct text_reader *text, struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "%s begins as UTF-16, but is damaged at byte %ju", text->bytes.name,
			 (uintmax_t)byte_reader_offset(&text->bytes));
}

/* Moves over what has come, up to a step of it. */
static bool decode(struct text_reader *text, struct error *error)
{
	struct byte_reader *bytes = &text->bytes;
	char *from = (char *)bytes->next, *to = (char *)text->end;
	size_t size = bytes->end - bytes->next, room = STEP;

	if (!text->utf16) {
		to = mempcpy(to, from, MIN(size, room));
		from += MIN(size, room);
	} else if (iconv(text->decoder, &from, &size, &to, &room) == (size_t)-1 && errno == EILSEQ && room == STEP) {
		set_end(text, to);
		return not_utf16(text, error);
	}
	bytes->next = (const uint8_t *)from;
	text->end_offset += (size_t)(to - text->end);
	set_end(text, to);
	return true;
}

/* Two bytes tell gzip, and the first tells whether a third is needed for the mark. */
static bool can_begin(const struct byte_reader *bytes)
{
	return bytes->end - bytes->next >= 2 && (*bytes->next != 0xef || bytes->end - bytes->next >= MARK_SIZE);
}

static bool report_damage(const struct byte_reader *bytes, enum byte_reader_status status, struct error *error)
{
	if (status == BYTES_CUT)
		return error_set(error, ERROR_RUNTIME, "%s is cut short", bytes->name);
	if (status == BYTES_DAMAGED) {
		struct error cause = *error;

		error_set(error, ERROR_RUNTIME, "%s is damaged: %s", bytes->name, cause.message);
	}
	return false;
}

bool text_reader_more(struct text_reader *text, struct error *error)
{
	struct byte_reader *bytes = &text->bytes;

	text->ran_out = text->is_chunk;
	if (text->ran_out || !make_room(text, error))
		return false;

	const char *end = text->end;

	for (enum byte_reader_status status = BYTES_MORE;;) {
		if (!text->begun && (can_begin(bytes) || status == BYTES_END) && !take_mark(text, error))
			return false;
		if (text->begun && !decode(text, error))
			return false;
		if (text->end != end)
			return true;
		if (status == BYTES_END) {
			text->ended = bytes->next == bytes->end;
			return text->ended || not_utf16(text, error);
		}
		if (bytes->pipe && !text->wait_policy->lasts(text->wait_policy))
			return false;
		status = byte_reader_fill(bytes, STEP, error);
		if (status != BYTES_MORE && status != BYTES_END)
			return report_damage(bytes, status, error);
	}
}

bool text_reader_skip_line(struct text_reader *text, struct error *error)
{
	for (;;) {
		const char *stop = text->next;

		while (*stop != '\n' && *stop != '\r')
			stop++;

		bool found = stop != text->end || text->ended;

		/* A chunk that is read to its end counts as whole, so the start of a longer line stays in it. */
		if (found || !text->is_chunk)
			text->next = stop;
		if (found)
			return true;
		if (!text_reader_more(text, error))
			return false;
	}
}

static void close_decoder(struct text_reader *text)
{
	if (text->utf16)
		iconv_close(text->decoder);
	text->utf16 = false;
}

void text_reader_rewind(struct text_reader *text)
{
	text->next = text->buffer + text->kept_from;
	text->kept_from = text->kept_limit = 0;
	if (text->bytes.pipe)
		return;
	close_decoder(text);
	set_end(text, text->buffer);
	text->begun = text->ended = false;
	text->end_offset = 0;
	byte_reader_rewind(&text->bytes);
}

void text_reader_close(struct text_reader *text)
{
	close_decoder(text);
	byte_reader_close(&text->bytes);
	free(text->buffer);
}
