/* Saves an upper half's state to its checkpoint, and restores it. docs/store.md gives the format. */
#include "cql/exec/upper_parts.h"

struct header {
	uint64_t signature;
	int64_t next_end;
};

/* Of what the state's bytes mean. A later version that plans the query otherwise will not take them for its own. */
static uint64_t signature_of(const struct upper *upper)
{
	const struct logical *logical = upper->logical;
	uint64_t signature = (uint64_t)logical->window.pane * 31 + logical->shape;

	for (size_t i = 0; i < logical->keys.count; i++)
		signature = signature * 31 + logical->keys.items[i]->type;
	for (size_t i = 0; i < upper->layout.count; i++)
		signature = (signature * 31 + upper->layout.cells[i].kind) * 31 + upper->layout.cells[i].offset * 31 +
			    upper->layout.cells[i].count;
	return signature * 31 + upper->layout.word_count;
}

/* The header piece is a string of the above, and one of the coverage. */
bool upper_save(struct upper *upper, struct error *error)
{
	struct checkpoint *checkpoint = upper->options.checkpoint;
	struct header header = { signature_of(upper), upper->next_end };

	return checkpoint->drop(checkpoint, PIECE_HEADER, error) &&
	       checkpoint->append(checkpoint, PIECE_HEADER, (const uint8_t *)&header, sizeof header, error) &&
	       coverage_save(&upper->coverage, checkpoint, PIECE_HEADER, error) && panes_save(&upper->panes, error);
}

static bool restore_header(struct upper *upper, const uint8_t *bytes, size_t size)
{
	struct header header;

	if (upper->restoring)
		return coverage_restore(&upper->coverage, bytes, size);
	if (size != sizeof header)
		return false;
	memcpy(&header, bytes, size);
	upper->next_end = header.next_end;
	upper->restoring = header.signature == signature_of(upper);
	return upper->restoring;
}

bool upper_restore(struct upper *upper, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	if (piece == PIECE_HEADER)
		return restore_header(upper, bytes, size) || checkpoint_refuse(error);
	return upper->restoring ? panes_restore(&upper->panes, piece, bytes, size, upper_answered(upper), error)
				: checkpoint_refuse(error);
}

bool upper_restored(struct upper *upper, struct error *error)
{
	return upper->restoring ? panes_slide(&upper->panes, upper_answered(upper), error) : checkpoint_refuse(error);
}
