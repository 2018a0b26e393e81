/* What a scrape says: names, labels, the cap and expiry. promtool judges the format. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cql/types/arena.h"
#include "cql/types/time_parse.h"
#include "userspace/daemon/metrics/exposition.h"

#define INT(number) value_integer(TYPE_INT, number)
#define TEXT(text) value_text(text, strlen(text))
#define KEY(name)                                                                                                      \
	{                                                                                                              \
		name, TYPE_TEXT, UNIT_NONE, .role = ROLE_KEY                                                           \
	}
#define GAUGE(name)                                                                                                    \
	{                                                                                                              \
		name, TYPE_INT, UNIT_NONE, .role = ROLE_GAUGE                                                          \
	}
#define COUNTER(name)                                                                                                  \
	{                                                                                                              \
		name, TYPE_INT, UNIT_NONE, .role = ROLE_COUNTER                                                        \
	}

static struct budget budget = { .limit = SIZE_MAX };
static struct error error;
static struct config config;
static struct exposition *exposition;
static struct recorder recorder;
static char *page;
static uint64_t shedding;

static int set_up(void **state)
{
	(void)state;
	config = (struct config){ .max_series = 1000, .series_expiry = 60 * SECOND };
	shedding = 0;
	exposition = exposition_open(&error);
	return !exposition;
}

static int tear_down(void **state)
{
	(void)state;
	exposition_close(exposition);
	free(page);
	page = NULL;
	return 0;
}

/* An earlier tick in the block must not show. */
static void begin(const struct heading *heading, enum quality quality)
{
	struct value stale[8] = { TEXT("stale"), INT(-1) };

	recorder_start(&recorder, heading->count, &budget);
	if (heading->count == 2) {
		recorder.sink.begin(&recorder.sink, &(struct tick){ 0 }, &error);
		recorder.sink.row(&recorder.sink, stale, GRADE(QUALITY_EXACT), &error);
		recorder.sink.end(&recorder.sink, &error);
	}
	recorder.sink.begin(&recorder.sink, &(struct tick){ 0, 1500 * MILLISECOND, quality, false }, &error);
}

#define add_row(quality, ...) recorder.sink.row(&recorder.sink, (struct value[]){ __VA_ARGS__ }, GRADE(quality), &error)

/* Each of the named queries has the recorded answer. Returns their samples, without the monitor's own. */
static const char *scrape_as(const char *const *names, size_t count, const struct heading *heading, int seconds)
{
	static char samples[1 << 16];
	struct query_health queries[64];
	struct iface_status status = { .iface.name = "a\"b", .attached = true };
	struct health health = { .seen = 12345678901,
				 .ifaces = &(struct iface_statuses){ .items = &status, .count = 1 },
				 .tables = &(struct table_health){ 7, "ipv4", 1024, 0.25, 4096 },
				 .table_count = 1,
				 .queries = queries,
				 .query_count = count };
	struct block *block;
	size_t size;

	recorder.sink.end(&recorder.sink, &error);
	assert_true(recorder_take(&recorder, &block, &error));
	for (size_t i = 0; i < count; i++)
		queries[i] = (struct query_health){ names[i], heading, .latest = block, .shedding = shedding };
	free(page);

	FILE *file = open_memstream(&page, &size);

	assert_true(exposition_write(exposition, file, &health, &config, seconds * SECOND, &error));
	fclose(file);
	block_release(block);

	char *end = samples;

	for (const char *line = page, *next; *line; line = next) {
		next = strchr(line, '\n') + 1;
		if (*line != '#' && strncmp(line, "pktql_monitor_", strlen("pktql_monitor_")) != 0)
			end = mempcpy(end, line, (size_t)(next - line));
	}
	*end = '\0';
	return samples;
}

static const char *scrape(const struct heading *heading, int seconds)
{
	return scrape_as((const char *[]){ "q" }, 1, heading, seconds);
}

static void assert_has(const char *line)
{
	const char *found = strstr(page, line);

	if (!found || found[-1] != '\n')
		fail_msg("no line '%s' in:\n%s", line, page);
}

static void assert_lints(void)
{
	posix_spawn_file_actions_t actions;
	FILE *file = tmpfile();
	pid_t child;
	int status;

	fputs(page, file);
	rewind(file);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fileno(file), STDIN_FILENO);

	int failure = posix_spawnp(&child, "promtool", &actions, NULL,
				   (char *[]){ "promtool", "check", "metrics", NULL }, environ);

	posix_spawn_file_actions_destroy(&actions);
	fclose(file);
	if (failure)
		skip();
	waitpid(child, &status, 0);
	assert_int_equal(status, 0);
}

static void test_values_and_labels(void **state)
{
	static const struct heading_column columns[] = {
		KEY("src_ip/24"),
		COUNTER("count(*)"),
		{ "avg", TYPE_FLOAT, UNIT_NONE, .role = ROLE_GAUGE },
		{ "big", TYPE_BOOL, UNIT_NONE, .role = ROLE_GAUGE },
		{ "min(ts)", TYPE_TIME, UNIT_NONE, .role = ROLE_GAUGE },
	};
	const struct heading heading = { columns, .count = LENGTH(columns) };
	const struct value null = { 0 };

	(void)state;
	begin(&heading, QUALITY_PARTIAL);
	add_row(QUALITY_PARTIAL, TEXT("\"\\\n\x1b\xff\xc3\xa9"), INT(1), value_real(0.5), value_integer(TYPE_BOOL, 1),
		value_integer(TYPE_TIME, 1));
	add_row(QUALITY_PARTIAL, null, INT(2), null, null, null);
	add_row(QUALITY_PARTIAL, TEXT(""), INT(3), null, null, null);
	add_row(QUALITY_OTHER, null, INT(4), null, null, null);
#define ODD "{src_ip_24=\"\\\"\\\\\\n\\\\x1b\\\\xff\xc3\xa9\"}"
	assert_string_equal(scrape(&heading, 0), "pktql_q_count_total" ODD " 1\n"
						 "pktql_q_count_total 2\n"
						 "pktql_q_count_total{other=\"true\"} 4\n"
						 "pktql_q_avg" ODD " 0.5\n"
						 "pktql_q_big" ODD " 1\n");
	assert_has("# TYPE pktql_q_count_total counter\n");
	assert_has("# TYPE pktql_q_avg gauge\n");
	assert_has("pktql_monitor_packets_seen_total 12345678901\n");
	assert_has("pktql_monitor_table_fill_ratio{table=\"7\",kind=\"ipv4\"} 0.25\n");
	assert_has("pktql_monitor_interface_attached{iface=\"a\\\"b\"} 1\n");
	assert_has("pktql_monitor_query_series_omitted{query=\"q\"} 1\n");
	assert_has("pktql_monitor_query_answer_timestamp_seconds{query=\"q\"} 1.5\n");
	assert_has("pktql_monitor_query_quality{query=\"q\",quality=\"exact\"} 0\n");
	assert_has("pktql_monitor_query_quality{query=\"q\",quality=\"partial\"} 1\n");
	assert_lints();
}

static void add_estimate(const char *key, double bound)
{
	recorder.sink.row(&recorder.sink, (struct value[]){ TEXT(key), INT(8) },
			  (struct grade){ QUALITY_ESTIMATED, true, bound }, &error);
}

static void test_estimates(void **state)
{
	static const struct heading_column columns[] = { KEY("k"), GAUGE("n") };
	const struct heading heading = { columns, .count = 2 };

	(void)state;
	begin(&heading, QUALITY_EXACT);
	scrape(&heading, 0);
	assert_has("pktql_monitor_query_error_ratio{query=\"q\"} 0\n");
	assert_has("pktql_monitor_query_shedding{query=\"q\"} 0\n");
	assert_has("pktql_monitor_query_shedding_ratio{query=\"q\"} 1\n");

	/* A row that is left out has no say, and an answer with no bound must not look exact. */
	config.max_series = 2;
	shedding = 8;
	for (int seconds = 1; seconds <= 2; seconds++) {
		begin(&heading, seconds == 1 ? QUALITY_ESTIMATED : QUALITY_PARTIAL);
		add_estimate("a", 0.25);
		if (seconds == 2)
			add_row(QUALITY_PARTIAL, TEXT("b"), INT(1));
		add_estimate("c", 0.125);
		add_estimate("d", 2);
		scrape(&heading, seconds);
		if (seconds == 1)
			assert_has("pktql_monitor_query_error_ratio{query=\"q\"} 0.25\n");
		else
			assert_null(strstr(page, "query_error_ratio{"));
	}

	begin(&heading, QUALITY_ESTIMATED);
	scrape(&heading, 3);
	assert_null(strstr(page, "query_error_ratio{"));
	assert_has("pktql_monitor_query_quality{query=\"q\",quality=\"estimated\"} 1\n");
	assert_has("pktql_monitor_query_shedding{query=\"q\"} 1\n");
	assert_has("pktql_monitor_query_shedding_ratio{query=\"q\"} 0.125\n");
	assert_lints();
}

static void test_names(void **state)
{
	static const char longest[] = "b b b b b b b b b b b b b b b b b b b b b b b b b b b b b b b b b b b b b b b b "
				      "b b b b b b b b b b b b b b b ";
	static const char *const words[] = {
		"count(*)", "sum",      "bucket",    "total",   "Bytes",    "bytes",    "camelCase", "",
		"*",        "\xc3\xa9", "1",         "a:b",     "le",       "quantile", "job",       "instance",
		"other",    "__name__", "s",         "ms",      "us",       "ns",       "sec",       "b",
		"kb",       "mb",       "gb",        "tb",      "pb",       "m",        "h",         "d",
		"counter",  "gauge",    "histogram", "summary", "bits",     "megabits", "kibibytes", "milliseconds",
		"minutes",  "hours",    "days",      "weeks",   "store_up", "seen",     longest,
	};
	static const char *const names[] = { "a-b", "A_b", "monitor-", "monitor_packets", "_", "gauge" };
	struct heading_column columns[3 * LENGTH(words)];
	struct value values[LENGTH(columns)];
	const struct heading heading = { columns, .count = LENGTH(columns) };

	(void)state;
	for (size_t i = 0; i < LENGTH(columns); i++) {
		columns[i] = (struct heading_column){ words[i / 3], TYPE_INT, UNIT_NONE, .role = (enum role)(i % 3) };
		values[i] = columns[i].role == ROLE_KEY && i > 2 && (i < 30 || i > 53) ? (struct value){ 0 } : INT(1);
	}
	begin(&heading, QUALITY_EXACT);
	recorder.sink.row(&recorder.sink, values, GRADE(QUALITY_EXACT), &error);
	scrape_as(names, 1, &heading, 0);
	assert_has("pktql_a_b0_count_value{count=\"1\",key_1=\"1\",a_b=\"1\",key_le=\"1\",key_quantile=\"1\","
		   "key_job=\"1\",key_instance=\"1\",key_other=\"1\",name=\"1\"} 1\n");
	assert_has("pktql_a_b0_total{");
	assert_has("pktql_a_b0_bytes_2_total{");

	for (size_t i = 0; i < LENGTH(columns); i += 3)
		values[i] = (struct value){ 0 };
	begin(&heading, QUALITY_EXACT);
	recorder.sink.row(&recorder.sink, values, GRADE(QUALITY_EXACT), &error);
	scrape_as(names, LENGTH(names), &heading, 0);
	assert_has("pktql_monitor_store_up_2 1\n");
	assert_has("pktql_monitor_packets_seen_2_total 1\n");
	assert_lints();
}

static void test_cap(void **state)
{
	static const struct heading_column columns[] = { KEY("k"), GAUGE("n") };
	struct heading heading = { columns, .count = 2 };
	char key[16];

	(void)state;
	config.max_series = 3;
	for (int seconds = 0; seconds <= 1000; seconds += 1000) { /* gauges do not expire */
		begin(&heading, QUALITY_PARTIAL);
		for (int i = 0; i < 5000; i++)
			add_row(QUALITY_PARTIAL, value_text(key, (size_t)sprintf(key, "%d", i)), INT(i));
		add_row(QUALITY_OTHER, (struct value){ .type = TYPE_NULL }, INT(9));
		assert_string_equal(scrape(&heading, seconds),
				    "pktql_q_n{k=\"0\"} 0\npktql_q_n{k=\"1\"} 1\npktql_q_n{other=\"true\"} 9\n");
		assert_has("pktql_monitor_query_series_omitted{query=\"q\"} 4998\n");
	}
	heading.streamed = true;
	begin(&heading, QUALITY_EXACT);
	add_row(QUALITY_EXACT, TEXT("a"), INT(1));
	assert_string_equal(scrape(&heading, 0), "");
	assert_has("pktql_monitor_query_quality{query=\"q\",quality=\"exact\"} 1\n");
}

/* 0 is no row. */
static const char *scrape_counts(int seconds, int a, int b, int c)
{
	static const struct heading_column columns[] = { KEY("k"), COUNTER("n") };
	static const struct heading heading = { columns, .count = 2 };
	const int counts[] = { a, b, c };

	begin(&heading, QUALITY_EXACT);
	for (int i = 0; i < 3; i++)
		if (counts[i])
			add_row(QUALITY_EXACT, value_text(&"abc"[i], 1), INT(counts[i]));
	return scrape(&heading, seconds);
}

#define SERIES(key, count) "pktql_q_n_total{k=\"" #key "\"} " #count "\n"

static void test_expiry(void **state)
{
	(void)state;
	config.max_series = 2;
	assert_string_equal(scrape_counts(0, 0, 1, 1), SERIES(b, 1) SERIES(c, 1));
	assert_string_equal(scrape_counts(30, 1, 1, 2), SERIES(b, 1) SERIES(c, 2));
	assert_string_equal(scrape_counts(61, 1, 1, 2), SERIES(a, 1) SERIES(c, 2));
	assert_string_equal(scrape_counts(62, 1, 2, 2), SERIES(a, 1) SERIES(c, 2));
	assert_string_equal(scrape_counts(100, 1, 2, 2), SERIES(b, 2));
	assert_string_equal(scrape_counts(200, 1, 2, 2), "");
	assert_has("pktql_monitor_query_series_omitted{query=\"q\"} 3\n");
	assert_string_equal(scrape_counts(201, 1, 2, 3), SERIES(c, 3));
}

static void test_lone_counter_stays(void **state)
{
	static const struct heading_column column = COUNTER("n");
	const struct heading heading = { &column, .count = 1 };

	(void)state;
	for (int seconds = 0; seconds <= 1000; seconds += 1000) {
		begin(&heading, QUALITY_EXACT);
		add_row(QUALITY_EXACT, INT(5));
		assert_string_equal(scrape(&heading, seconds), "pktql_q_n_total 5\n");
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_values_and_labels),  TEST(test_names),     TEST(test_cap), TEST(test_expiry),
		TEST(test_lone_counter_stays), TEST(test_estimates),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
