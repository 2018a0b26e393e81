#include "cql/exec/scan/top_packets.h"

#include <sys/param.h>

#include "cql/exec/scan/native.h"
#include "cql/exec/scan/partial_rows.h"

void top_packets_start(struct top_packets *top, const struct scan *scan, struct budget *budget, uint64_t seed)
{
	bool serves = scan->pass.top_order && scan->pass.each_packet && scan_is_whole(scan) &&
		      !scan_spec_samples(&scan->scan_spec);

	top->rows = top_rows_new(serves ? scan->pass.top_order : &(struct orders){ 0 }, scan->pass.top_count,
				 &top->ranks, budget, seed);
	for (size_t at = 0; at < top->rows.width; at++) {
		top->keys[at] = &scan->keys[scan->groups.items[top->rows.orders[at].expr->input.index]->input.index];
		top->columns[at] = (struct vector){ .type = top->keys[at]->expr->type,
						    .nulls = top->nulls[at],
						    .integers = top->values[at].values };
	}
}

void top_packets_select(struct top_packets *top, const struct layout *layout, const struct frame_batch *batch,
			struct selection *selection, struct term_vector *stack)
{
	uint16_t rows[BATCH_SIZE];

	for (size_t at = 0; at < top->rows.width; at++) {
		term_vector_compute(layout->parts[top->keys[at]->known].term, batch, selection, stack);
		for (size_t i = 0; i < selection->count; i++)
			top->nulls[at][i] = !stack->values[i];
		term_vector_compute(layout->parts[top->keys[at]->words[0]].term, batch, selection, stack);
		memcpy(top->values[at].values, stack->values, selection->count * sizeof *stack->values);
	}
	for (size_t i = 0; i < BATCH_SIZE; i++)
		rows[i] = (uint16_t)i;
	selection->count = top_rows_keep(&top->rows, top->columns, rows, selection->count);
	for (size_t i = 0; i < selection->count; i++)
		selection->places[i] = selection->places[rows[i]];
}

/* The latest rows go first. Where the order is by time, they then beat all the others. */
bool top_packets_take(struct top_packets *top, const struct layout *layout, uint64_t *rows, size_t *count,
		      struct error *error)
{
	size_t words = native_row_words(layout), end = *count, free_end = *count;

	while (end) {
		size_t size = MIN(end, (size_t)BATCH_SIZE), kept = size;
		uint16_t chosen[BATCH_SIZE];

		end -= size;
		for (size_t at = 0; at < top->rows.width; at++) {
			const struct packed_part known = layout->parts[top->keys[at]->known],
						 value = layout->parts[top->keys[at]->words[0]];

			for (size_t i = 0; i < size; i++) {
				top->nulls[at][i] = !partial_part(&known, rows + (end + i) * words + 1);
				top->values[at].values[i] = partial_part(&value, rows + (end + i) * words + 1);
			}
		}
		for (size_t i = 0; i < BATCH_SIZE; i++)
			chosen[i] = (uint16_t)i;
		if (!top_rows_take(&top->rows, top->columns, chosen, &kept, error))
			return false;
		while (kept--)
			memmove(rows + --free_end * words, rows + (end + chosen[kept]) * words, words * sizeof *rows);
	}
	*count -= free_end;
	return true;
}
