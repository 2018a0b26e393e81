#include "cql/exec/scan/cell_fold.h"

#include <sys/param.h>

#define FOLD_BY(type, result)                                                                                          \
	for (size_t i = 0; i < count; i++) {                                                                           \
		type *total = (type *)((uint8_t *)(rows[i] + 1) + offset), value = (type)values[i];                    \
                                                                                                                       \
		*total = (result);                                                                                     \
	}
#define FOLD(type)                                                                                                     \
	if (fold == CELL_SUM) {                                                                                        \
		FOLD_BY(type, *total + value)                                                                          \
	} else if (fold == CELL_OR) {                                                                                  \
		FOLD_BY(type, *total | value)                                                                          \
	} else {                                                                                                       \
		FOLD_BY(type, MAX(*total, value))                                                                      \
	}

void fold_cell(const struct cell *cell, uint64_t *const *rows, const int64_t *values, size_t count)
{
	enum cell_fold fold = cell->fold;
	size_t offset = cell->offset;

	if (cell->width == 8) {
		FOLD(uint64_t)
	} else if (cell->width == 4) {
		FOLD(uint32_t)
	} else if (cell->width == 2) {
		FOLD(uint16_t)
	} else {
		FOLD(uint8_t)
	}
}

void fold_into_row(const struct cell *cell, uint64_t *row, const int64_t *values, size_t count)
{
	uint64_t total = 0;

	if (cell->fold == CELL_SUM)
		for (size_t i = 0; i < count; i++)
			total += (uint64_t)values[i];
	else
		for (size_t i = 0; i < count; i++)
			total = cell->fold == CELL_OR ? total | (uint64_t)values[i] : MAX(total, (uint64_t)values[i]);
	fold_cell(cell, &row, &(int64_t){ (int64_t)total }, 1);
}
