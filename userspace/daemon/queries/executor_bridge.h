/* Gives the present executor the calls of the resumable one. It goes when that one comes. */
#pragma once

#include "cql/exec/executor.h"
#include "userspace/store/write/batch_changes.h"

struct bridge {
	struct batch_checkpoint pieces;
	struct executor *executor;
};

static inline bool bridge_save(struct bridge *bridge, struct checkpoint *to, struct error *error)
{
	bool good = executor_save(bridge->executor, error);

	changes_for_each(struct piece_change, change, bridge->pieces.batch->pieces)
		for (size_t at = 0, size; good && at < change->strings.size; at += sizeof size + size) {
			memcpy(&size, change->strings.bytes + at, sizeof size);
			good = to->append(to, change->piece, change->strings.bytes + at + sizeof size, size, error);
		}
	return good;
}

#define executor_is_busy(executor) false
#define executor_resume(executor, rows, error) ((rows) > 0)
#define executor_give_way(executor, until)                                                                             \
	executor_gap(executor, (struct gap){ .from = 0, .to = (until), .quality = QUALITY_PARTIAL })
#define executor_set_memory(executor, bytes) executor_set_memory(executor, (struct grant){ (bytes) / 3, (bytes)*2 / 5 })
#define executor_memory(executor) executor_bytes(executor)
#define executor_save(executor, checkpoint, error) bridge_save(&query->bridge, checkpoint, error)
#define executor_restore(executor, version, piece, bytes, size, error)                                                 \
	(batch_append_piece(query->bridge.pieces.batch, 1, piece, bytes, size, error) &&                               \
	 executor_restore(executor, piece, bytes, size, error))
