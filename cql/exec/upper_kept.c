/* Saves an upper half's state to its keeper, and restores it. docs/store.md gives the format. */
#include "cql/exec/upper_parts.h"

struct kept_flaw {
	int64_t from, to, quality, unwatched;
};

struct header {
	uint64_t signature;
	int64_t next_end, lost, from, past_quality, past_unwatched, previous_quality;
	struct kept_flaw flaws[FLAW_LIMIT]; /* as many as there are */
};

/* Of what the state's bytes mean. A later version that plans the query otherwise will not take them for its own. */
static uint64_t signature_of(const struct upper *upper)
{
	const struct logical *logical = upper->logical;
	uint64_t signature = (uint64_t)logical->window.pane * 31 + logical->shape;

	for (size_t i = 0; i < logical->keys.count; i++)
		signature = signature * 31 + logical->keys.items[i]->type;
	for (size_t i = 0; i < upper->layout.count; i++)
		signature = (signature * 31 + upper->layout.cells[i].kind) * 31 + upper->layout.cells[i].offset;
	return signature * 31 + upper->layout.word_count;
}

static bool save_header(const struct upper *upper, struct keeper *keeper, struct error *error)
{
	const struct coverage *coverage = &upper->coverage;
	struct header header = { signature_of(upper),
				 upper->next_end,
				 upper->lost,
				 coverage->from,
				 coverage->past_quality,
				 coverage->past_unwatched,
				 .previous_quality = upper->answer.previous_quality };

	for (size_t i = 0; i < coverage->flaw_count; i++) {
		const struct flaw *flaw = &coverage->flaws[i];

		header.flaws[i] = (struct kept_flaw){ flaw->from, flaw->to, flaw->quality, flaw->unwatched };
	}
	return keeper->drop(keeper, PIECE_HEADER, error) &&
	       keeper->append(keeper, PIECE_HEADER, (const uint8_t *)&header,
			      offsetof(struct header, flaws) + coverage->flaw_count * sizeof *header.flaws, error);
}

/* A string for each row: its two sizes and its bytes. */
static bool save_sorted(struct answer *answer, struct keeper *keeper, struct error *error)
{
	if (!answer->sorter_changed)
		return true;
	answer->sorter_changed = false;
	if (!sorter_sort(&answer->sorter, error) || !keeper->drop(keeper, PIECE_SORTED, error))
		return false;
	for (size_t i = 0; i < sorter_count(&answer->sorter); i++) {
		const struct sorted *row = sorter_row(&answer->sorter, i);

		if (!keeper->append(keeper, PIECE_SORTED, (const uint8_t *)row,
				    sizeof *row + row->key_size + row->payload_size, error))
			return false;
	}
	return true;
}

bool upper_save(struct upper *upper, struct error *error)
{
	struct keeper *keeper = upper->options.keeper;
	struct answer *answer = &upper->answer;

	answer->previous_keeping.reshaped = true; /* each answer is a new tally */
	return save_header(upper, keeper, error) && save_sorted(answer, keeper, error) &&
	       keeping_save(&answer->previous_keeping, keeper, PIECE_PREVIOUS, &answer->previous, error) &&
	       panes_save(&upper->panes, error);
}

static bool refuse(struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "its stored state does not suit its plan");
}

static bool restore_header(struct upper *upper, const uint8_t *bytes, size_t size, struct error *error)
{
	struct header header;

	if (size < offsetof(struct header, flaws) || size > sizeof header)
		return refuse(error);
	memcpy(&header, bytes, size);
	upper->next_end = header.next_end;
	upper->lost = header.lost;
	upper->answer.previous_quality = (enum quality)header.previous_quality;
	upper->coverage = (struct coverage){ header.from, INT64_MAX, .past_quality = (enum quality)header.past_quality,
					     .past_unwatched = header.past_unwatched };
	for (const struct kept_flaw *flaw = header.flaws;
	     (const uint8_t *)(flaw + 1) <= (const uint8_t *)&header + size; flaw++)
		upper->coverage.flaws[upper->coverage.flaw_count++] =
			(struct flaw){ flaw->from, flaw->to, (enum quality)flaw->quality, flaw->unwatched };
	upper->restoring = header.signature == signature_of(upper);
	return upper->restoring || refuse(error);
}

static bool restore_previous(struct answer *answer, const uint8_t *bytes, size_t size, struct error *error)
{
	for (struct kept kept = { bytes, size, .word_count = 1 }; kept_next(&kept);) {
		struct entry *entry = tally_enter(&answer->previous, kept.key, kept.key_size, error);

		if (!entry)
			return false;
		memcpy(entry->words, kept.words, sizeof *entry->words);
	}
	answer->previous_keeping.size += size;
	return true;
}

static bool restore_sorted(struct answer *answer, const uint8_t *bytes, size_t size, struct error *error)
{
	struct sorted row = { 0 };

	if (size >= sizeof row)
		memcpy(&row, bytes, sizeof row);
	if (size != sizeof row + row.key_size + row.payload_size)
		return refuse(error);
	return sorter_add(&answer->sorter, bytes + sizeof row, row.key_size, row.payload_size, error);
}

bool upper_restore(struct upper *upper, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	if (piece == PIECE_HEADER)
		return restore_header(upper, bytes, size, error);
	if (!upper->restoring)
		return refuse(error);
	if (piece == PIECE_PREVIOUS)
		return restore_previous(&upper->answer, bytes, size, error);
	if (piece == PIECE_SORTED)
		return restore_sorted(&upper->answer, bytes, size, error);
	return panes_restore(&upper->panes, piece, bytes, size, upper_answered(upper), error);
}

bool upper_restored(struct upper *upper, struct error *error)
{
	if (!upper->restoring)
		return error_set(error, ERROR_RUNTIME, "it has no stored state");
	return panes_slide(&upper->panes, upper_answered(upper), error);
}
