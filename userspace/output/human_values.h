/* Values as people read them: with units, names and local time. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"

enum { HUMAN_TEXT_SIZE = VALUE_TEXT_SIZE + 16 };

/* Formats a value of any type except TEXT. */
void human_format(const struct value *value, enum unit unit, char text[HUMAN_TEXT_SIZE]);

/* The text of the second that was last formatted, which the next row mostly shares. Zeroed, it has none. */
struct human_second {
	int64_t second;
	size_t length;
	char text[HUMAN_TEXT_SIZE];
};

void human_format_time(int64_t moment, struct human_second *latest, char text[HUMAN_TEXT_SIZE]);

/* Formats a round amount for a chart's scale, without trailing zeros. */
void human_format_round(double amount, enum unit unit, char text[HUMAN_TEXT_SIZE]);
/* `(partial)` or `(estimated, +/-2.5%)`; empty if it is exact. */
void human_format_grade(struct grade grade, char text[HUMAN_TEXT_SIZE]);
bool human_aligns_right(const struct heading_column *column);
/* The width that most of a column's values fit in, for a list whose later rows are not known yet. */
size_t human_usual_width(const struct heading_column *column);

/* A window in local time: `2024-03-09 CET`, `23:59:50` and `00:00:00+1d`. */
struct human_window {
	char day[HUMAN_TEXT_SIZE], start[HUMAN_TEXT_SIZE], end[HUMAN_TEXT_SIZE];
};

/* `decimals` is the least number of decimal places for the seconds. It is raised if this window needs more. */
void human_format_window(int64_t start, int64_t end, int *decimals, struct human_window *window);
