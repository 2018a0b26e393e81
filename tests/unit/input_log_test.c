/* The input log gives back the calls and rows that it was given, and refuses damaged strings. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "userspace/daemon/input/input_log.h"
#include "userspace/store/write/batch_changes.h"

enum { PARTS = 4, CELLS = 3, COLUMNS = 1 + PARTS + CELLS, MOST_ROWS = 3000, STAMP = 77 };

static struct error error;
static struct budget budget = { .limit = SIZE_MAX };
static uint64_t random_state;

static uint64_t draw(void)
{
	uint64_t bits = random_state += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

/* An address, a flag, a signed number and a whole word; a count, a minimum and a sum. */
static struct packed_part parts[PARTS] = { { .shift = 16, .mask = UINT32_MAX },
					   { .shift = 48, .mask = 1 },
					   { .shift = 49, .mask = 0x7fff, .low = -300 },
					   { .word = 1, .mask = UINT64_MAX } };
static struct cell cells[CELLS] = { { .offset = 16, .width = 4 },
				    { .offset = 20, .width = 2, .descending = true, .origin = 65535 },
				    { .offset = 24, .width = 8 } };
static const struct layout layout = {
	.parts = parts, .part_count = PARTS, .cells = cells, .cell_count = CELLS, .key_words = 2
};

typedef int64_t row_values[COLUMNS];

static void values_of(const struct partials *partials, size_t row, row_values values)
{
	values[0] = partials->times[row];
	for (size_t i = 0; i < PARTS; i++)
		values[1 + i] = partial_part(&partials->layout->parts[i], partials->slots[row]);
	for (size_t i = 0; i < CELLS; i++)
		values[1 + PARTS + i] = partial_total(&partials->layout->cells[i], partials->slots[row]);
}

static int compare_rows(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(row_values));
}

/* Each word is constant, counts up, or is random under some mask. */
static struct chunk *random_chunk(size_t count, bool ordered, row_values *expected)
{
	uint64_t base[4], mask[4], step[4], slot[4];
	struct partials partials = { .layout = &layout, .count = 1, .slots = { slot }, .rate = 3 };
	struct chunk *chunk = chunk_for_partials(&partials, ordered, &budget, &error);

	for (size_t word = 0; word < LENGTH(slot); word++) {
		base[word] = draw();
		mask[word] = draw() % 3 ? 0 : draw() >> draw() % 64;
		step[word] = draw() % 2 ? 0 : UINT64_C(1) << draw() % 64;
	}
	for (size_t row = 0; row < count; row++) {
		for (size_t word = 0; word < LENGTH(slot); word++)
			slot[word] = (base[word] + row * step[word]) ^ (draw() & mask[word]);
		partials.times[0] = (int64_t)(1700000000 + draw() % 2) * 1000000000;
		values_of(&partials, 0, expected[row]);
		assert_true(chunk_accepts(chunk, &partials) && chunk_add(chunk, &partials, &error));
	}
	return chunk;
}

struct read_back {
	struct log_reader reader;
	struct section_head head;
	struct input_queue queue;
};

static void take_section(struct log_reader *reader, struct section_head head, uint64_t stamp)
{
	assert_int_equal(stamp, STAMP);
	CONTAINER_OF(reader, struct read_back, reader)->head = head;
}

static bool take_call(struct log_reader *reader, const struct queued_call *call, struct error *failure)
{
	return input_queue_add(&CONTAINER_OF(reader, struct read_back, reader)->queue, call, failure);
}

/* The string that a log makes of these calls, for free(). */
static struct buffer string_of(struct queued_call *calls, size_t count)
{
	struct batch *batch = batch_new(0, &error);
	struct log_section section = { 0 };
	struct input_log log;

	assert_true(input_log_open(&log, &error));
	for (size_t i = 0; i < count; i++)
		input_log_call(&log, &section, &calls[i]);
	input_log_end_section(&log, &section,
			      (struct section_head){ .query = 5, .last = 40, .answered = 38, .reached = -9 });
	assert_true(input_log_seal(&log, STAMP, LOG_FIRST_STRING, batch, &error));

	const struct buffer *strings = &((struct piece_change *)batch->pieces.bytes)->strings;
	struct buffer string = { .bytes = malloc(strings->size), .size = strings->size - sizeof(size_t) };

	memcpy(string.bytes, strings->bytes + sizeof(size_t), string.size);
	input_log_free_section(&log, &section);
	input_log_close(&log);
	batch_free(batch);
	return string;
}

/* Whether it is sound. */
static bool read_string(struct buffer string, struct read_back *back)
{
	struct input_log log;
	bool damaged;

	*back = (struct read_back){ .reader = { .section = take_section, .call = take_call }, .queue.budget = &budget };
	assert_true(input_log_open(&log, &error));
	assert_true(input_log_read(&log, LOG_FIRST_STRING, string.bytes, string.size, &budget, &back->reader, &damaged,
				   &error));
	input_log_close(&log);
	return !damaged;
}

static const struct plan plan = { .scans = &(struct scan){ .scan_spec = { .part_count = PARTS, .total_count = CELLS } },
				  .scan_count = 1 };

static struct queued_call taking(struct chunk *chunk)
{
	return (struct queued_call){ .call.kind = chunk->kind == CHUNK_LOSS ? CALL_LOSE : CALL_TAKE,
				     .chunk = chunk,
				     .places = { 0, 1, 2 },
				     .place_count = CELLS };
}

static void rows_come_back(void **state)
{
	static row_values expected[MOST_ROWS], got[MOST_ROWS];

	(void)state;
	for (uint64_t seed = 1; seed <= 300; seed++) {
		random_state = seed << 32;

		size_t count = 1 + draw() % (seed % 3 ? 70 : MOST_ROWS), read = 0;
		bool ordered = draw() % 2;
		struct queued_call call = taking(random_chunk(count, ordered, expected));
		struct buffer string = string_of(&call, 1);
		struct executor_call step;
		struct read_back back;

		assert_true(read_string(string, &back));
		while (!input_queue_is_given(&back.queue)) {
			assert_true(input_queue_step(&back.queue, &plan, &step, &error));
			assert_int_equal(step.partials->rate, 3);
			for (size_t row = 0; row < step.partials->count; row++)
				values_of(step.partials, row, got[read++]);
		}
		assert_int_equal(read, count);
		if (!ordered) {
			qsort(expected, count, sizeof *expected, compare_rows);
			qsort(got, count, sizeof *got, compare_rows);
		}
		assert_memory_equal(got, expected, count * sizeof *got);
		input_queue_clear(&back.queue);
		chunk_release(call.chunk);
		free(string.bytes);
		assert_int_equal(budget.used, 0);
	}
}

/* The reader wants the loss's totals in another order than the scan that drained it. */
static void other_calls_come_back(void **state)
{
	struct loss loss = { .first = -5, .last = 6, .wrapped = true, .totals = { 10, INT64_MIN, 30 }, .rate = 2 };
	struct queued_call calls[] = {
		taking(chunk_of_loss(&loss, CELLS, &budget, &error)),
		{ .call = call_gap((struct gap){
			  .from = INT64_MIN, .to = INT64_MAX, .quality = QUALITY_SHORT, .unwatched = true }) },
		{ .call = { .kind = CALL_SAMPLE_ERROR,
			    .time = 1,
			    .until = 2,
			    .sample_error = { .count = 0.1, .sum = 1e300 } } },
		{ .call = { .kind = CALL_STEP, .time = 900, .until = 100 } },
	};
	struct executor_call step;
	struct read_back back;

	(void)state;
	memcpy(calls[0].places, (uint8_t[]){ 0, 2, 1 }, CELLS);

	struct buffer string = string_of(calls, LENGTH(calls));

	assert_true(read_string(string, &back));
	assert_true(back.head.query == 5 && back.head.last == 40 && back.head.answered == 38 &&
		    back.head.reached == -9);
	assert_true(input_queue_step(&back.queue, &plan, &step, &error));
	assert_true(step.loss->first == -5 && step.loss->last == 6 && step.loss->wrapped && step.loss->rate == 2);
	assert_memory_equal(step.loss->totals, ((int64_t[]){ 10, 30, INT64_MIN }), CELLS * sizeof(int64_t));
	for (size_t i = 1; i < LENGTH(calls); i++) {
		const struct executor_call *call = &calls[i].call;

		input_queue_pop(&back.queue);
		assert_true(input_queue_step(&back.queue, &plan, &step, &error));
		assert_true(step.kind == call->kind && step.time == call->time && step.until == call->until);
		assert_true(step.kind != CALL_GAP || (step.gap.quality == QUALITY_SHORT && step.gap.unwatched));
		assert_true(step.kind != CALL_SAMPLE_ERROR ||
			    (step.sample_error.count == 0.1 && step.sample_error.sum == 1e300));
	}
	input_queue_clear(&back.queue);
	chunk_release(calls[0].chunk);
	free(string.bytes);
}

static void shared_rows_are_logged_once(void **state)
{
	static row_values rows[MOST_ROWS];

	(void)state;
	random_state = 1;

	struct chunk *chunk = random_chunk(MOST_ROWS, false, rows);
	struct queued_call calls[] = { taking(chunk), taking(chunk), taking(chunk) };
	struct buffer once = string_of(calls, 1);

	chunk->log_string = 0;

	struct buffer thrice = string_of(calls, LENGTH(calls));

	assert_true(once.size > 200);
	assert_in_range(thrice.size, once.size, once.size + 20);
	chunk_release(chunk);
	free(once.bytes);
	free(thrice.bytes);
}

static void any_changed_byte_is_damage(void **state)
{
	static row_values rows[MOST_ROWS];

	(void)state;
	random_state = 2;

	struct queued_call call = taking(random_chunk(40, false, rows));
	struct buffer string = string_of(&call, 1);
	struct read_back back;

	for (size_t at = 0; at < string.size; at++) {
		string.bytes[at] ^= 0x10;
		assert_false(read_string(string, &back));
		assert_null(back.queue.first);
		string.bytes[at] ^= 0x10;
	}
	chunk_release(call.chunk);
	free(string.bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(rows_come_back), cmocka_unit_test(other_calls_come_back),
					    cmocka_unit_test(shared_rows_are_logged_once),
					    cmocka_unit_test(any_changed_byte_is_damage) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
