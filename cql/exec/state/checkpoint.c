#include "cql/exec/state/checkpoint.h"

enum { STRING_SIZE = 256 << 10, VARINT_SIZE = 10 };

bool checkpoint_refuse(struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "the store has no state that suits its plan");
}

static uint8_t *extend(struct state_writer *writer, size_t size)
{
	writer->budget.limit = SIZE_MAX;

	uint8_t *room = writer->failed ? NULL : buffer_extend(&writer->string, size, &writer->budget, writer->error);

	writer->failed = !room;
	return room;
}

void state_put_number(struct state_writer *writer, int64_t number)
{
	uint64_t bits = (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
	uint8_t *to = extend(writer, VARINT_SIZE);

	if (!to)
		return;
	for (; bits >= 0x80; bits >>= 7)
		*to++ = (uint8_t)(bits | 0x80);
	*to++ = (uint8_t)bits;
	writer->string.size = (size_t)(to - writer->string.bytes);
}

void state_put_real(struct state_writer *writer, double real)
{
	state_put_number(writer, value_real(real).integer);
}

void state_put_bytes(struct state_writer *writer, const uint8_t *bytes, size_t size)
{
	state_put_number(writer, (int64_t)size);

	uint8_t *to = extend(writer, size);

	if (to && size)
		memcpy(to, bytes, size);
}

bool state_end_string(struct state_writer *writer)
{
	struct checkpoint *checkpoint = writer->checkpoint;

	writer->failed = writer->failed || !checkpoint->append(checkpoint, writer->piece, writer->string.bytes,
							       writer->string.size, writer->error);
	buffer_free(&writer->string, &writer->budget);
	return !writer->failed;
}

void state_put_zset(struct state_writer *writer, int64_t which, int64_t start, const struct zset *zset)
{
	zset_for_each(zset, entry) {
		if (!writer->string.size) {
			state_put_number(writer, which);
			state_put_number(writer, start);
		}
		state_put_bytes(writer, zset_key(zset, entry), entry->key_size);
		for (size_t i = 0; i < zset->table.word_count; i++)
			state_put_number(writer, entry->words[i]);
		if (writer->string.size >= STRING_SIZE || !hash_table_next(&zset->table, entry))
			state_end_string(writer);
	}
}

int64_t state_get_number(struct state_reader *reader)
{
	uint64_t bits = 0;

	for (int shift = 0; !reader->failed && reader->next < reader->end && shift < 64; shift += 7) {
		bits |= (uint64_t)(*reader->next & 0x7f) << shift;
		if (*reader->next++ < 0x80)
			return (int64_t)(bits >> 1 ^ -(bits & 1));
	}
	reader->failed = true;
	return 0;
}

double state_get_real(struct state_reader *reader)
{
	return value_integer(TYPE_FLOAT, state_get_number(reader)).real;
}

struct hash_table_key state_get_bytes(struct state_reader *reader)
{
	uint64_t size = (uint64_t)state_get_number(reader);

	reader->failed |= size > (uint64_t)(reader->end - reader->next);
	size = reader->failed ? 0 : size;
	reader->next += size;
	return (struct hash_table_key){ .bytes = reader->next - size, .size = (uint32_t)size };
}

bool state_get_zset(struct state_reader *reader, struct zset *zset, struct error *error)
{
	while (!reader->failed && reader->next < reader->end) {
		struct hash_table_key key = state_get_bytes(reader);
		struct entry *entry = zset_add(zset, key.bytes, key.size, state_get_number(reader), error);

		if (!entry)
			return false;
		for (size_t i = 1; i < zset->table.word_count; i++)
			entry->words[i] = state_get_number(reader);
	}
	return !reader->failed || checkpoint_refuse(error);
}
