/* pktqld.conf and queries.d, as people save them; and the daemon's log. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <ftw.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "userspace/daemon/config.h"
#include "userspace/daemon/journal.h"

#define CONFIG "pktqld.conf"

static int enter_folder(void **state)
{
	*state = strdup("/tmp/pktql-config-XXXXXX");
	return !mkdtemp(*state) || chdir(*state);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

static int remove_folder(void **state)
{
	int result = nftw(*state, remove_entry, 4, FTW_DEPTH | FTW_PHYS);

	free(*state);
	return result;
}

static void save_bytes(const char *path, const char *bytes, size_t size)
{
	FILE *file = fopen(path, "w");

	assert_int_equal(fwrite(bytes, 1, size, file), size);
	assert_int_equal(fclose(file), 0);
}

static void save(const char *path, const char *text)
{
	save_bytes(path, text, strlen(text));
}

static struct config read_config(const char *text)
{
	struct config config;
	struct error error;

	save(CONFIG, text);
	if (!config_read(CONFIG, &config, &error))
		fail_msg("%s", error.message);
	return config;
}

static void an_empty_file_gives_the_defaults(void **state)
{
	struct config config = read_config("");

	(void)state;
	assert_true(config.max_memory == 512 << 20 && config.max_history == 1 << 30 && !config.metrics[0]);
	assert_true(config.max_series == 1000 && config.series_expiry == 600 * SECOND);
	assert_true(config.shed_above == SHED_AS_NEEDED);
}

static void habits_of_editors_and_people_are_understood(void **state)
{
	char text[2048];

	(void)state;
	snprintf(text, sizeof text,
		 "\xef\xbb\xbf# %0900d\r\n; another\r\n\r\n[Daemon]\r\nMAX_MEMORY=64m # a remark\r\n"
		 "  max_history : '2 GiB' ; indented\r\n\tMetrics = \"[::1]:9000\"\r\nshed_above = Never\r\n"
		 "max_series = 5\r\nmax_series = 7\r\nseries_expiry = 90s",
		 0);

	struct config config = read_config(text);

	assert_true(config.max_memory == 64 << 20 && config.max_history == (size_t)2 << 30);
	assert_true(config.max_series == 7 && config.series_expiry == 90 * SECOND);
	assert_string_equal(config.metrics, "[::1]:9000");
	assert_true(config.shed_above == SHED_NEVER && read_config("shed_above = Auto").shed_above == SHED_AS_NEEDED);
	assert_int_equal(read_config("shed_above = 1000").shed_above, 1000);
	assert_int_equal(read_config("shed_above = 1.5M").shed_above, 1500000);
}

static void expect_refusal(const char *path, const char *words)
{
	struct config config = { .max_series = 42 };
	struct error error;

	assert_false(config_read(path, &config, &error));
	assert_int_equal(config.max_series, 42);
	if (!strstr(error.message, words))
		fail_msg("wanted '%s', and got: %s", words, error.message);
}

static void the_first_mistake_is_named_with_its_line(void **state)
{
	static const char *const cases[][2] = {
		{ "\nmax-memory = 1G\nx = 1", CONFIG ":2: unknown key 'max-memory'; did you mean max_memory?" },
		{ "colour = red", CONFIG ":1: unknown key 'colour'" },
		{ "max_series = 9\nmax_memory = 512", CONFIG ":2: max_memory takes a size of 1M or more" },
		{ "max_history =", ":1: max_history takes" },
		{ "max_history.q = 1K", ":1: max_history.q takes a size of 64K" },
		{ "max_history. = 1M", "needs a query's name" },
		{ "max_history_age = 0", ":1: max_history_age takes a duration" },
		{ "max_history_age.q = long", ":1: max_history_age.q takes a duration" },
		{ "max_history_age = 30", ":1: max_history_age takes a duration with its unit" },
		{ "max_history_age.q = 1.5", ":1: max_history_age.q takes a duration with its unit" },
		{ "max_history_age = 1M", "write 1m for a minute, or 30d for a month" },
		{ "max_history_age.q = 6 M", "write 1m for a minute, or 30d for a month" },
		{ "hot_history = 1M", "write 1m for a minute, or 30d for a month" },
		{ "series_expiry = 1M2d", "write 1m for a minute, or 30d for a month" },
		{ "hot_history = forever", ":1: hot_history takes" },
		{ "max_series = -1", ":1: max_series takes" },
		{ "series_expiry = 0", ":1: series_expiry takes" },
		{ "metrics = yes", ":1: metrics takes ADDR:PORT" },
		{ "shed_above = 0", ":1: shed_above takes packets a second" },
		{ "shed_above = -5", ":1: shed_above takes" },
		{ "shed_above = 1Gbit", ":1: shed_above takes" },
		{ "shed_above = nan", ":1: shed_above takes" },
		{ "#\nmax_memory 1G\nx = 1", ":2: expected 'key = value'" },
		{ "[daemon", ":1: expected" },
		{ "#\r\r\nx = 1", ":3: unknown key" },
		{ "[daemon] max_history = 20G", ":1: a section's name must be alone" },
		{ "table.t =", ":1: expected 'table.NAME = FILE'" },
		{ "table = t.csv", ":1: expected 'table.NAME = FILE'" },
		{ "table.a b = t.csv", ":1: expected 'table.NAME = FILE'" },
		{ "table.Packets = t.csv", ":1: the name 'Packets' is taken" },
		{ "table.t = a.csv\n[tables]\nT = b.csv", ":3: two tables are called 'T'" },
	};
	char text[1024];

	(void)state;
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		save(CONFIG, cases[i][0]);
		expect_refusal(CONFIG, cases[i][1]);
	}
	snprintf(text, sizeof text, "\nmax_series = %0900d", 1);
	save(CONFIG, text);
	expect_refusal(CONFIG, ":2: the line is too long");
	save_bytes(CONFIG, "m\0a\0", 4);
	expect_refusal(CONFIG, "UTF-8");
	save_bytes(CONFIG, "\xff\xfem\0a", 5);
	expect_refusal(CONFIG, "begins as UTF-16, but is damaged");
	expect_refusal("absent.conf", "absent.conf: No such file");
	expect_refusal(".", "Is a directory");
}

static void every_line_end_and_encoding_gives_the_same_settings(void **state)
{
	static const char *const ends[] = { "\n", "\r", "\r\n", "\r\r\n" };
	static const char *const encodings[] = { "UTF-8", "UTF-16LE", "UTF-16BE" };

	(void)state;
	for (size_t i = 0; i < 12; i++) {
		const char *end = ends[i % 4];
		char text[128], saved[256], *from = text, *to = saved;
		size_t size = (size_t)snprintf(
			text, sizeof text, "\xef\xbb\xbf# r\xc3\xa9glages%smax_history = 20G ; more%smax_series = 7",
			end, end);
		iconv_t encoder = iconv_open(encodings[i / 4], "UTF-8");
		struct config config;
		struct error error;

		assert_int_equal(iconv(encoder, &from, &size, &to, &(size_t){ sizeof saved }), 0);
		iconv_close(encoder);
		save_bytes(CONFIG, saved, (size_t)(to - saved));
		assert_true(config_read(CONFIG, &config, &error));
		assert_true(config.max_history == (size_t)20 << 30 && config.max_series == 7);
	}
}

static void queries_are_listed_by_name_without_backups(void **state)
{
	static const char *const ignored[] = {
		"a.cql~", ".a.cql.swp", "#a.cql#", ".#a.cql", "a.cql.dpkg-old", "README"
	};
	struct query_files files;
	struct error error;

	(void)state;
	assert_true(config_read_queries(CONFIG, &files, &error) && !files.count);
	assert_true(!mkdir("queries.d", 0700) && !chdir("queries.d"));
	for (size_t i = 0; i < sizeof ignored / sizeof *ignored; i++)
		save(ignored[i], "old");
	save("a-b.CQL", "second");
	save("a.cql", "\xef\xbb\xbfSELECT 1\r\n");
	save_bytes("c.cql", "S\0E\0", 4);
	save("f.cql", "");
	assert_true(!symlink("nowhere", "d.cql") && !mkdir("e.cql", 0700) && !truncate("f.cql", 1 << 20));
	assert_true(!mkfifo("g.cql", 0600) && config_read_queries("../" CONFIG, &files, &error));
	assert_int_equal(files.count, 7);
	assert_string_equal(files.items[0].path, "../queries.d/a.cql");
	assert_string_equal(files.items[0].text, "SELECT 1\r\n");
	assert_string_equal(files.items[1].name, "a-b");
	for (size_t i = 2; i < 6; i++)
		assert_true(!files.items[i].text && strstr(files.items[i].problem, files.items[i].path));
	assert_string_equal(files.items[6].text, "");
	query_files_free(&files);
}

static void a_log_line_stays_one_line_of_text(void **state)
{
	int usual = dup(STDERR_FILENO), log = open("log", O_RDWR | O_CREAT, 0600);
	char text[128] = "";

	(void)state;
	setenv("JOURNAL_STREAM", "0:0", true); /* inherited from a service whose stderr this is not */
	dup2(log, STDERR_FILENO);
	journal_say(LOG_INFO, "test", "name", "bad file %s", "a\n\033[2J");
	dup2(usual, STDERR_FILENO);
	assert_true(pread(log, text, sizeof text - 1, 0) > 0);
	assert_string_equal(text, "config_test: bad file a\\x0a\\x1b[2J\n");
	close(log);
	close(usual);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FOLDER(an_empty_file_gives_the_defaults),
		IN_FOLDER(habits_of_editors_and_people_are_understood),
		IN_FOLDER(the_first_mistake_is_named_with_its_line),
		IN_FOLDER(every_line_end_and_encoding_gives_the_same_settings),
		IN_FOLDER(queries_are_listed_by_name_without_backups),
		IN_FOLDER(a_log_line_stays_one_line_of_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
