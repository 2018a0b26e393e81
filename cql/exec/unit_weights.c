#include "cql/exec/unit_weights.h"

const int64_t unit_weights_coming[BATCH_ROWS] = { [0 ... BATCH_ROWS - 1] = 1 };
const int64_t unit_weights_leaving[BATCH_ROWS] = { [0 ... BATCH_ROWS - 1] = -1 };
