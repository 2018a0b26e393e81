#include "userspace/engine/data_source.h"

extern const struct data_source_type history_source_type, row_source_type, capture_source_type;

const struct data_source_type *const data_source_types[] = {
	&history_source_type,
	&row_source_type,
	&capture_source_type,
	NULL,
};
