#include "userspace/daemon/input/input_log.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/exec/state/checkpoint_version.h"
#include "userspace/daemon/input/chunk_coding.h"

static const struct {
	bool source, time, until, chunk;
	enum chunk_kind chunk_kind;
} fields[CALL_KINDS] = {
	[CALL_START] = { .time = true },
	[CALL_HALF] = { .time = true, .until = true },
	[CALL_GAP] = { .time = true, .until = true },
	[CALL_SAMPLE_ERROR] = { .source = true, .time = true, .until = true },
	[CALL_TAKE] = { .source = true, .chunk = true, .chunk_kind = CHUNK_PARTIALS },
	[CALL_LOSE] = { .source = true, .chunk = true, .chunk_kind = CHUNK_LOSS },
	[CALL_PUSH] = { .source = true, .time = true, .chunk = true, .chunk_kind = CHUNK_FED },
	[CALL_ADVANCE] = { .time = true },
	[CALL_PREVIEW] = { .time = true },
	[CALL_STEP] = { .time = true, .until = true },
	[CALL_FINISH] = { .time = true },
};

bool input_log_open(struct input_log *log, struct error *error)
{
	*log = (struct input_log){ .string = LOG_FIRST_STRING, .oldest = LOG_FIRST_STRING };
	packer_open(&log->packer, &log->failure);
	return !log->packer.failed || error_no_memory(error);
}

static void free_string(struct input_log *log)
{
	buffer_free(&log->chunks, &log->packer.budget);
	buffer_free(&log->sections, &log->packer.budget);
	buffer_free(&log->part, &log->packer.budget);
	log->chunk_count = log->section_count = 0;
}

void input_log_close(struct input_log *log)
{
	free_string(log);
	packer_close(&log->packer);
}

size_t input_log_memory(const struct input_log *log)
{
	return log->packer.budget.used;
}

static uint64_t place_of(struct input_log *log, struct chunk *chunk)
{
	if (chunk->log_string != log->string) {
		chunk->log_string = log->string;
		chunk->log_place = log->chunk_count++;
		chunk_pack(chunk, &log->packer, &log->part);
		log->size.memory += sizeof *chunk + log->part.size;
		pack_varint(&log->packer, &log->chunks, chunk->kind);
		pack_part(&log->packer, &log->chunks, &log->part);
	}
	return chunk->log_place;
}

static void pack_time(struct packer *packer, struct log_section *section, int64_t time)
{
	pack_signed(packer, &section->calls, (int64_t)((uint64_t)time - (uint64_t)section->time));
	section->time = time;
}

static void pack_real(struct packer *packer, struct buffer *to, double real)
{
	uint64_t bits;

	memcpy(&bits, &real, sizeof bits);
	pack_varint(packer, to, bits);
}

void input_log_call(struct input_log *log, struct log_section *section, const struct queued_call *queued)
{
	const struct executor_call *call = &queued->call;
	struct packer *packer = &log->packer;
	struct buffer *to = &section->calls;

	section->count++;
	log->size.memory += sizeof *queued;
	pack_varint(packer, to, call->kind);
	if (fields[call->kind].source)
		pack_varint(packer, to, call->source);
	if (fields[call->kind].time)
		pack_time(packer, section, call->time);
	if (fields[call->kind].until)
		pack_time(packer, section, call->until);
	if (fields[call->kind].chunk) {
		pack_varint(packer, to, place_of(log, queued->chunk));
		pack_varint(packer, to, 2U * queued->place_count + queued->estimated);
		pack_bytes(packer, to, queued->places, queued->place_count);
	}
	if (call->kind == CALL_GAP)
		pack_varint(packer, to, 2U * call->gap.quality + call->gap.unwatched);
	if (call->kind == CALL_SAMPLE_ERROR) {
		pack_real(packer, to, call->sample_error.count);
		pack_real(packer, to, call->sample_error.sum);
	}
}

void input_log_free_section(struct input_log *log, struct log_section *section)
{
	buffer_free(&section->calls, &log->packer.budget);
	*section = (struct log_section){ 0 };
}

void input_log_end_section(struct input_log *log, struct log_section *section, struct section_head head)
{
	struct packer *packer = &log->packer;

	log->section_count++;
	pack_varint(packer, &log->sections, (uint64_t)head.query);
	pack_varint(packer, &log->sections, head.last);
	pack_varint(packer, &log->sections, head.last - head.answered);
	pack_signed(packer, &log->sections, head.reached);
	pack_varint(packer, &log->sections, section->count);
	pack_bytes(packer, &log->sections, section->calls.bytes, section->calls.size);
	section->calls.size = section->count = 0;
	section->time = 0;
}

/* The sections of a cycle are much alike, so they are compressed together. */
static void pack_string(struct input_log *log, uint64_t stamp, bool with_chunks)
{
	struct packer *packer = &log->packer;

	pack_varint(packer, &log->part, CHECKPOINT_VERSION);
	pack_varint(packer, &log->part, stamp);
	pack_varint(packer, &log->part, with_chunks ? log->chunk_count : 0);
	pack_bytes(packer, &log->part, log->chunks.bytes, with_chunks ? log->chunks.size : 0);
	pack_varint(packer, &log->part, log->section_count);
	pack_varint(packer, &log->part, log->sections.size);
	if (!packer->failed)
		pack_plane(packer, &log->part, log->sections.bytes, log->sections.size);
}

/* The latest string stays even if no query needs its calls, as it shows that none before it is missing. */
bool input_log_seal(struct input_log *log, uint64_t stamp, uint64_t needed, struct batch *batch, struct error *error)
{
	struct batch_checkpoint own = batch_checkpoint(batch, INPUT_LOG_OWNER);
	uint64_t oldest = MIN(needed, log->string);

	if (log->section_count)
		pack_string(log, stamp, needed <= log->string);
	if (log->packer.failed) {
		*error = log->failure;
		return false;
	}

	bool good = (oldest <= log->oldest ||
		     batch_drop_pieces(batch, INPUT_LOG_OWNER, LOG_FIRST_STRING, (int64_t)oldest - 1, error)) &&
		    (!log->section_count || checkpoint_append(&own.checkpoint, 0, (int64_t)log->string, log->part.bytes,
							      log->part.size, error));

	log->oldest = MAX(log->oldest, oldest);
	log->size.bytes += log->part.size;
	log->string += log->section_count || log->chunk_count;
	free_string(log);
	return good;
}

struct string_reader {
	struct unpacker unpacker;
	struct slice from;
	struct chunk **chunks;
	size_t chunk_count;
	int64_t time;
};

static uint64_t read_number(struct string_reader *string, uint64_t most)
{
	return unpack_varint(&string->unpacker, &string->from, most);
}

static int64_t read_time(struct string_reader *string)
{
	string->time = (int64_t)((uint64_t)string->time + (uint64_t)unpack_signed(&string->unpacker, &string->from));
	return string->time;
}

static double read_real(struct string_reader *string)
{
	uint64_t bits = read_number(string, UINT64_MAX);
	double real;

	memcpy(&real, &bits, sizeof real);
	return real;
}

static void read_chunk_use(struct string_reader *string, struct queued_call *queued)
{
	uint64_t place = read_number(string, UINT64_MAX), counted = read_number(string, 2 * CELL_LIMIT + 1);

	queued->chunk = place < string->chunk_count ? string->chunks[place] : NULL;
	queued->estimated = counted & 1;
	queued->place_count = (uint8_t)(counted / 2);
	for (size_t i = 0; i < queued->place_count; i++)
		queued->places[i] = (uint8_t)read_number(string, CELL_LIMIT - 1);
	unpack_check(&string->unpacker, queued->chunk && queued->chunk->kind == fields[queued->call.kind].chunk_kind);
}

static void read_call(struct string_reader *string, struct queued_call *queued)
{
	struct executor_call *call = &queued->call;

	call->kind = (enum call_kind)read_number(string, CALL_KINDS - 1);
	if (fields[call->kind].source)
		call->source = read_number(string, UINT16_MAX);
	if (fields[call->kind].time)
		call->time = read_time(string);
	if (fields[call->kind].until)
		call->until = read_time(string);
	if (fields[call->kind].chunk)
		read_chunk_use(string, queued);
	if (call->kind == CALL_GAP) {
		uint64_t code = read_number(string, 2 * QUALITY_OTHER + 1);

		call->gap.quality = (enum quality)(code / 2);
		call->gap.unwatched = code & 1;
	}
	if (call->kind == CALL_SAMPLE_ERROR) {
		call->sample_error.count = read_real(string);
		call->sample_error.sum = read_real(string);
	}
}

static void read_chunks(struct input_log *log, struct string_reader *string, struct budget *budget)
{
	struct unpacker *unpacker = &string->unpacker;
	size_t count = read_number(string, (size_t)(string->from.end - string->from.at));

	string->chunks = (struct chunk **)calloc(count + 1, sizeof(void *));
	unpacker->failed |= !string->chunks && !error_no_memory(unpacker->error);
	while (!unpacker->failed && string->chunk_count < count) {
		enum chunk_kind kind = (enum chunk_kind)read_number(string, CHUNK_KINDS - 1);
		struct chunk *chunk =
			chunk_of_packed(kind, unpack_part(unpacker, &string->from), budget, unpacker->error);

		string->chunks[string->chunk_count++] = chunk;
		unpacker->failed |= !chunk;
		log->size.memory += chunk ? chunk_memory(chunk) : 0;
	}
}

/* False if the reader fails. */
static bool read_section(struct input_log *log, struct string_reader *string, uint64_t stamp, struct log_reader *reader,
			 struct error *error)
{
	struct section_head head = { .query = (int64_t)read_number(string, INT64_MAX) };

	head.last = read_number(string, UINT64_MAX);
	head.answered = head.last - read_number(string, head.last);
	head.reached = unpack_signed(&string->unpacker, &string->from);
	string->time = 0;

	uint64_t count = read_number(string, head.last);

	for (reader->section(reader, head, stamp); count && !string->unpacker.failed; count--) {
		struct queued_call call = { .number = head.last - count + 1,
					    .log_string = log->string,
					    .recovered = true };

		read_call(string, &call);
		log->size.memory += sizeof call;
		if (!string->unpacker.failed && !reader->call(reader, &call, error))
			return false;
	}
	return true;
}

bool input_log_read(struct input_log *log, int64_t piece, const uint8_t *bytes, size_t size, struct budget *budget,
		    struct log_reader *reader, bool *damaged, struct error *error)
{
	struct error why = { 0 };
	bool sound = checkpoint_verify(0, piece, bytes, &size), good = true;
	struct string_reader string = {
		.unpacker = { .zstd = ZSTD_createDCtx(), .budget.limit = SIZE_MAX, .error = &why },
		.from = { .at = bytes, .end = bytes + (sound ? size : 0) }
	};
	struct unpacker *unpacker = &string.unpacker;
	struct buffer sections = { 0 };

	if (!unpacker->zstd)
		return error_no_memory(error);
	log->string = (uint64_t)piece;
	log->size.bytes += size;
	read_number(&string, CHECKPOINT_VERSION);

	uint64_t stamp = read_number(&string, UINT64_MAX);

	read_chunks(log, &string, budget);

	uint64_t count = read_number(&string, UINT32_MAX);

	if (unpack_room(unpacker, &sections, read_number(&string, UINT32_MAX)) &&
	    unpack_plane(unpacker, &string.from, sections.bytes, sections.size))
		string.from = (struct slice){ .at = sections.bytes, .end = sections.bytes + sections.size };
	for (; good && count && !unpacker->failed; count--)
		good = read_section(log, &string, stamp, reader, error);
	for (size_t i = 0; i < string.chunk_count; i++)
		chunk_release(string.chunks[i]);
	free((void *)string.chunks);
	free(sections.bytes);
	ZSTD_freeDCtx(unpacker->zstd);
	log->string++;
	*damaged = unpacker->failed && !why.starved;
	return good && (!why.starved || error_no_memory(error));
}
