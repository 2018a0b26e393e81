/* The list of output formats. */
#pragma once

#include "userspace/output/format.h"

extern const struct output_format table_format, csv_format, json_format, chart_format;

#define OUTPUT_FORMATS &table_format, &csv_format, &json_format, &chart_format
/* For help and messages, and so for shell completion. */
#define OUTPUT_FORMAT_NAMES "table, csv, json or chart"
