#include "userspace/input/rows/row_reader.h"

#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

#include "cql/types/arena.h"
#include "cql/types/time_parse.h"
#include "userspace/input/rows/records.h"

enum { ROOM = 3, WIDTH = 16, TIMEOUT_MS = 60000 };

#define DECLARED(row_element, ...)                                                                                     \
	&(const struct schema)                                                                                         \
	{                                                                                                              \
		.name = "s", .columns = (const struct schema_column[]){ __VA_ARGS__ },                                 \
		.count = LENGTH(((const struct schema_column[]){ __VA_ARGS__ })), .element = (row_element)             \
	}

/* All that a reader gives, as text: the columns, then each row, with `;` after each; and its messages. */
struct transcript {
	struct notices notices;
	char rows[1024], said[4096];
	uint64_t bad;
	bool failed;
};

#define APPEND(text, ...) snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__)

static void hear(struct notices *notices, const char *message)
{
	APPEND(((struct transcript *)notices)->said, "%s\n", message);
}

static struct rows *open_descriptor(int fd, const struct schema *declared, struct transcript *transcript)
{
	struct error error;
	char path[32];

	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	*transcript = (struct transcript){ .notices = { hear } };

	struct rows *rows =
		rows_open(&(struct rows_options){ "s", path, declared, .notices = &transcript->notices }, &error);

	if (!rows)
		hear(&transcript->notices, error.message);
	transcript->failed = !rows;
	return rows;
}

static int file_of(const char *bytes, size_t size)
{
	int fd = memfd_create("rows", 0);

	assert_int_equal(write(fd, bytes, size), size);
	return fd;
}

/* Waits for some rows. False at the end. */
static bool transcribe_some(struct rows *rows, struct transcript *transcript)
{
	size_t width = rows_schema(rows)->count, count;
	struct value values[ROOM * WIDTH];
	enum rows_status status;
	struct error error;

	while ((status = rows_read(rows, values, ROOM, &count, &error)) == ROWS_MORE && !count)
		assert_int_equal(poll(&(struct pollfd){ .fd = rows_descriptor(rows), .events = POLLIN }, 1, TIMEOUT_MS),
				 1);
	for (size_t i = 0; i < count * width; i++) {
		char text[VALUE_TEXT_SIZE], after = (i + 1) % width ? '|' : ';';

		value_format(&values[i], text);
		if (values[i].type == TYPE_TEXT)
			APPEND(transcript->rows, "'%.*s'%c", (int)values[i].text.length, values[i].text.bytes, after);
		else
			APPEND(transcript->rows, "%s%c", text, after);
	}
	if (status == ROWS_FAILED)
		hear(&transcript->notices, error.message);
	transcript->failed = status == ROWS_FAILED;
	transcript->bad = rows_bad_count(rows);
	return status == ROWS_MORE;
}

static void transcribe(int fd, const struct schema *declared, struct transcript *transcript)
{
	struct rows *rows = open_descriptor(fd, declared, transcript);
	const struct schema *schema = rows && !declared ? rows_schema(rows) : NULL;

	for (size_t i = 0; schema && i < schema->count; i++)
		APPEND(transcript->rows, "%s %s%c", schema->columns[i].name, type_name(schema->columns[i].type),
		       i + 1 < schema->count ? '|' : ';');
	while (rows && transcribe_some(rows, transcript))
		continue;
	rows_close(rows);
	close(fd);
}

struct example {
	const char *text, *rows;
	const char *said; /* part of the messages, or NULL if there are none */
	uint64_t bad;
	bool fails;
};

/* From a file, and if it is small from a pipe too. */
static void check(const struct schema *declared, struct example example)
{
	size_t size = strlen(example.text);

	for (int piped = 0; piped <= (size < 4096); piped++) {
		struct transcript got;
		int ends[2];

		if (piped) {
			assert_int_equal(pipe(ends), 0);
			assert_int_equal(write(ends[1], example.text, size), size);
			close(ends[1]);
		}
		transcribe(piped ? ends[0] : file_of(example.text, size), declared, &got);
		if (strcmp(got.rows, example.rows) != 0 || got.bad != example.bad || got.failed != example.fails ||
		    (example.said ? !strstr(got.said, example.said) : *got.said != '\0'))
			fail_msg("%.300s\ngave %s\nnot  %s\nwith %ju bad, and said: %s", example.text, got.rows,
				 example.rows, (uintmax_t)got.bad, got.said);
	}
}

#define CHECK(declared, ...) check(declared, (struct example){ .text = __VA_ARGS__ })

static void saved_files_give_the_rows_of_clean_ones(void **state)
{
	static const char rows[] = "n INT|x FLOAT|name TEXT;1|2.5|'a b';-30|1234.25|'c';";
	static const char *const texts[] = {
		"n,x,name\n1,2.5,a b\n-30,1234.25,c\n",
		"\xef\xbb\xbfn,x,name\r\n1,2.5,a b\r\n-30,1234.25,c",
		"n\tx\tname\r1\t2.5\ta b\r-30\t1234.25\tc\r",
		"n|x|name|\n\n1|2.5|a b|\n   \n-30|1234.25|c|\n|||\n",
		"n;x;name\n1;2,5;a b\n-30;1.234,25;c\n",
		"sep=;\nn;x;name\n1;2,5;a b\n\u221230;1\u00a0234,25;c\n",
		" n , x , name \n 1 , 25e-1 , \"a b\" \n\"-30\",\"1,234.25\",c\n",
		"# Exported: today, at 10\n# by me\nn,x,name\n1,2.5,a b\n-30,1234.25,c\n",
		"# n,x,name\n1,2.5,a b\n-30,1234.25,c\n",
		"{\"n\":1,\"x\":2.5,\"name\":\"a b\"}\r\n\n{\"name\":\"\\u0063\",\"X\":1234.25,\"n\":-30}",
		"[\n {\"n\":1,\n  \"x\":2.5,\"name\":\"a b\"},\n {\"n\":-30,\"x\":1234.25,\"name\":\"c\"}\n]",
	};

	(void)state;
	for (size_t i = 0; i < LENGTH(texts); i++)
		CHECK(NULL, texts[i], rows);
	CHECK(NULL,
	      "<r xmlns='urn:x'><e n='1' x='2.5'><name> a "
	      "b\n</name></e><e><n>-30</n><x>1234.25</x><name><![CDATA[c]]></name></e></r><!-- end -->\n",
	      rows);
	CHECK(NULL, "Report, 2024\nMade:,2024-01-31\n,,\nn,x,name\n1,2.5,a b\n-30,1234.25,c\n", rows,
	      "line 4 is taken as the header");
	CHECK(NULL, "a,b\n\"x,\"\"y\"\"\r\nz\",5\" disk\n", "a TEXT|b TEXT;'x,\"y\"\nz'|'5\" disk';");
	CHECK(NULL, ",a,A\n0,1,2\n", "column1 INT|a INT|A_3 INT;0|1|2;");
	CHECK(NULL, "name\nx\ny, z\nw\n", "name TEXT;'x';'w';", "line 3, column 2", 1);
	CHECK(NULL, "n,50,95\n1,2,3\n", "n INT|50 INT|95 INT;1|2|3;");
	CHECK(NULL, "1,2\n3,4\n", "", "line 1: this is a row, not a header", .fails = true);
	CHECK(NULL, "192.0.2.0/24 acme\n2001:db8::/32 zeta\n", "", "line 1: this is a row, not a header, and blanks",
	      .fails = true);
	CHECK(NULL, "# ports\n80  http\n", "", "line 2: this is a row, not a header, and blanks", .fails = true);
	CHECK(NULL, "0a:00:00:00:00:01,alpha\n0a:00:00:00:00:02,beta\n", "", "line 1: this is a row", .fails = true);
	CHECK(NULL, "2024 names\nx\n", "2024 names TEXT;'x';");
	CHECK(NULL, "note\n1 more\n2 less\n", "note TEXT;'1 more';'2 less';");
	CHECK(NULL, "", "", "is empty", .fails = true);
}

static void types_come_from_all_values(void **state)
{
	(void)state;
	CHECK(NULL, "a,b,c,d,e\n1,10.0.0.1,7,TRUE,02:00:00:00:00:01\n1.5,10.0.0.0/8,007,false,NULL\n",
	      "a FLOAT|b PREFIX|c TEXT|d BOOL|e "
	      "MAC;1|10.0.0.1/32|'7'|true|02:00:00:00:00:01;1.5|10.0.0.0/8|'007'|false|;");
	CHECK(NULL, "a,b,c\n9223372036854775807,9223372036854775808,0x12\n-9223372036854775808,1,-\n",
	      "a INT|b TEXT|c INT;9223372036854775807|'9223372036854775808'|18;-9223372036854775808|'1'|;");
	CHECK(NULL,
	      "{\"a\":9223372036854775807,\"b\":123456789012345678901234567890,\"c\":\"1.10\",\"d\":-"
	      "9223372036854775809}",
	      "a INT|b TEXT|c TEXT|d "
	      "TEXT;9223372036854775807|'123456789012345678901234567890'|'1.10'|'-9223372036854775809';");
	CHECK(NULL, "a;b\n192.168.100.200;1.234.567\n", "a IP|b INT;192.168.100.200|1234567;");
	CHECK(NULL, "a,b\n1,x\noops,y\n3,4\n", "a INT|b TEXT;1|'x';3|'4';",
	      "line 3, column 1 (a): 'oops' is not an INT", 1);
	CHECK(NULL, "Time,timestamp\n1700000000.123456789,5\n1.7e9,6\n,7\n",
	      "Time TIME|timestamp INT;2023-11-14T22:13:20.123456789Z|5;2023-11-14T22:13:20Z|6;",
	      "line 4, column 1 (Time): the row has no time", 1);
	CHECK(NULL, "ts,a\n1,1\n1700000000000,2\n3,3\n", "ts TIME|a INT;1970-01-01T00:00:01Z|1;1970-01-01T00:00:03Z|3;",
	      "line 3, column 1 (ts): '1700000000000' is too large", 1);
}

static void ambiguous_values_are_not_guessed(void **state)
{
	(void)state;
	CHECK(NULL, "ts,a\n01/02/2024,1\n", "ts TIME|a INT;", "line 2, column 1 (ts): '01/02/2024' may have the day or",
	      1);
	CHECK(NULL, "ts\n01/02/2024\n13/02/2024\n", "ts TIME;2024-02-01T00:00:00Z;2024-02-13T00:00:00Z;");
	CHECK(NULL, "ts\n1/2/2024 1:30 PM\n2/13/2024 12:00 AM\n", "ts TIME;2024-01-02T13:30:00Z;2024-02-13T00:00:00Z;");
	CHECK(NULL, "a;b\n1.234;x\n", "a FLOAT|b TEXT;", "line 2, column 1 (a): '1.234' may have decimals", 1);
	CHECK(NULL, "a,b\n\"1,234\",x\n", "a FLOAT|b TEXT;", "'1,234' may have decimals", 1);
	CHECK(NULL, "a;b\n1.234;0,5\n7;1,234\n", "a INT|b FLOAT;1234|0.5;7|1.234;");
	CHECK(NULL, "a;b\n1.234;x\n0.5;y\n", "a FLOAT|b TEXT;1.234|'x';0.5|'y';");
}

static void bad_rows_are_placed_and_counted(void **state)
{
	(void)state;
	CHECK(NULL, "a,b\r\n1,\"x\r\ny\"\r\n2\r\n3,z\r\n", "a INT|b TEXT;1|'x\ny';3|'z';",
	      "line 4, column 2: the line has 1 field, not 2", 1);
	CHECK(NULL, "a,b\n1,\"x\n2,\"y\"\n", "a INT|b TEXT;2|'y';", "line 2, column 2: a quote opens", 1);
	CHECK(NULL, "a,b\n1,caf\xe9\n2,caf\xc3\xa9\n", "a INT|b TEXT;2|'caf\xc3\xa9';", "is not UTF-8", 1);
	CHECK(NULL, "a,b\n1,2\n1\n1\n1\n1\n1\n1\n1\n3,4\n5,6\n", "a INT|b INT;1|2;3|4;5|6;",
	      "further bad rows are only counted", 7);
	CHECK(NULL, "{\"a\":1}\n{\"a\":2,\n{\"a\":\"x\n[4]\n{\"a\":5}\n", "a INT;1;5;",
	      "line 2, column 8: this is not JSON", 3);
	CHECK(NULL, "[{\"a\":1},\n", "a INT;1;", "cut short", .fails = true);
	CHECK(NULL, "<r><e a='1'/>\n<e a='2'></r>", "a INT;1;", "line 2, column ", .fails = true);
	CHECK(NULL, "<r><e a='1'/>\n<e a='2'>", "a INT;1;", "cut short", .fails = true);
}

static void one_declaration_reads_every_format(void **state)
{
	const struct schema *ids =
		DECLARED("alert", { "ts", TYPE_TIME, .path = "@time" }, { "src_ip", TYPE_IP, .path = "x:source/@addr" },
			 { "rule", TYPE_TEXT, .path = NULL });
	static const char rows[] = "1970-01-01T00:00:01Z|10.0.0.1|'007';1970-01-01T00:00:02Z||'b';";

	(void)state;
	CHECK(ids, "Rule,extra,Src IP,Timestamp\n007,x,10.0.0.1,1\nb,y,,2\n", rows);
	CHECK(ids, "1,10.0.0.1,007\n2,,b\n", rows);
	CHECK(ids, "{\"time\":1,\"src\":{\"ip\":\"10.0.0.1\"},\"rule\":\"007\"}\n{\"ts\":\"2\",\"rule\":\"b\"}", rows);
	CHECK(ids,
	      "<l xmlns:i='urn:i'><meta/><g><i:alert time='1' rule='007'><i:source "
	      "addr='10.0.0.1'/></i:alert></g><alert time='2'><rule>b</rule></alert></l>",
	      rows);
	CHECK(ids,
	      "<alert time='1' rule='007'><source addr='10.0.0.1'/></alert>\n<?xml version='1.0'?>\n<alert time='2' "
	      "rule='b'/>\n",
	      rows);
	CHECK(ids, "", "");
	CHECK(ids, "<l/>", "", "no element 'alert'");
	CHECK(ids, "<l><event/></l>", "", "no element 'alert', but others such as 'event'", .fails = true);
	CHECK(ids, "<event/><event/>", "", "no element 'alert', but others such as 'event'", .fails = true);
	CHECK(ids, "ts,rule\n1,a\n", "", "lacks the declared column 'src_ip'", .fails = true);
	CHECK(ids, "rule,src_ip,ts\na,10.0.0.256,1\n", "", "line 2, column 2 (src_ip)", 1);
}

static void nested_values_are_reachable(void **state)
{
	static const char json[] = "{\"a\":{\"b\":1,\"c\":[\"x\",{\"d\":2}]}}";

	(void)state;
	CHECK(NULL, json, "a.b INT|a.c TEXT;1|'[\"x\",{\"d\":2}]';");
	CHECK((DECLARED(NULL, { "a_b", TYPE_INT, .path = NULL }, { "d", TYPE_INT, .path = "a/c/1/d" },
			{ "x", TYPE_TEXT, .path = "$.a.c.0" })),
	      json, "1|2|'x';");
	CHECK((DECLARED("e", { "up", TYPE_TEXT, .path = "../@n" }, { "all", TYPE_INT, .path = "count(//f)" },
			{ "s", TYPE_TEXT, .path = "f[@k='a:b']" })),
	      "<?xml version='1.0' encoding='ISO-8859-1'?><r n='p'><e><f/><f k='a:b'>\xe9</f></e><e><f/></e></r>",
	      "'p'|2|'\xc3\xa9';'p'|1|;");
	CHECK((DECLARED("e", { "a", TYPE_INT, .path = "f[" })), "<e/>", "", "not XPath", .fails = true);
	CHECK((DECLARED("e", { "a", TYPE_INT, .path = "nothing()" })), "<e/>", "", "not XPath", .fails = true);
}

static char *repeated(const char *before, const char *piece, size_t count, const char *after)
{
	char *text = malloc(strlen(before) + count * strlen(piece) + strlen(after) + 1), *to = stpcpy(text, before);

	while (count--)
		to = stpcpy(to, piece);
	stpcpy(to, after);
	return text;
}

static void check_long(char *text, struct example example)
{
	example.text = text;
	check(NULL, example);
	free(text);
}

static void entities_and_sizes_are_bounded(void **state)
{
	char *start = repeated("<!DOCTYPE r [<!ENTITY a '", "x", 4000, "'>]><r><e a='1'/><e><b>");

	(void)state;
	CHECK(NULL, "<!DOCTYPE r SYSTEM 'absent.dtd' [<!ENTITY a 'x'>]><r><e a='&a;&amp;'><b>&a;&a;</b></e></r>",
	      "a TEXT|b TEXT;'x&'|'xx';");
	CHECK(NULL, "<!DOCTYPE r [<!ENTITY a SYSTEM 'absent.txt'>]><r><e><b>&a;</b></e></r>", "", "external",
	      .fails = true);
	CHECK(NULL, "<!DOCTYPE r [<!ENTITY a 'x'><!ENTITY b '&a;&a;'>]><r><e a='&b;'/></r>", "", "other entities",
	      .fails = true);
	check_long(repeated(start, "&a;", 3000, "</b></e></r>"),
		   (struct example){ .rows = "a INT;1;", "line 1", .fails = true });
	free(start);
	check_long(repeated("<r>", "<e>", RECORD_DEPTH_LIMIT, ""),
		   (struct example){ .rows = "", "64 deep", .fails = true });
	check_long(repeated("{\"a\":", "[", 100, "\n{\"a\":1}"), (struct example){ .rows = "a INT;1;", "64 deep", 1 });
	check_long(repeated("a,b\n1,2\n3,", "x", RECORD_SIZE_LIMIT, "\n5,6\n"),
		   (struct example){ .rows = "a INT|b INT;1|2;5|6;", "line 3, column 1: the line is longer", 1 });
	check_long(repeated("{\"a\":\"", "x", RECORD_SIZE_LIMIT, "\"}\n{\"a\":1}"),
		   (struct example){ .rows = "a INT;1;", "longer than 1 MiB", 1 });
}

static void a_row_is_delivered_before_the_next_is_written(void **state)
{
	static const char *const writes[][2] = {
		{ "a\n1\n", "2\n" },
		{ "a,b\r1,x\r", "\n2,y\r" },
		{ "{\"a\":1}", "\n{\"a\":2}\n" },
		{ "<r><e a='1'/>", "<e><a>2</a></e>" },
	};

	(void)state;
	for (size_t i = 0; i < 2 * LENGTH(writes); i++) {
		const char *const *parts = writes[i / 2];
		struct transcript got;
		int ends[2];

		assert_int_equal(pipe(ends), 0);
		assert_true(write(ends[1], parts[0], strlen(parts[0])) > 0);

		struct rows *rows =
			open_descriptor(ends[0], i % 2 ? DECLARED(NULL, { "a", TYPE_INT, .path = NULL }) : NULL, &got);

		assert_true(transcribe_some(rows, &got) && got.rows[0] == '1');
		got.rows[0] = '\0';
		assert_true(write(ends[1], parts[1], strlen(parts[1])) > 0);
		assert_true(transcribe_some(rows, &got) && got.rows[0] == '2');
		rows_close(rows); /* while the writer is still there */
		close(ends[0]);
		close(ends[1]);
	}
}

static uint64_t next_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005 + 1442695040888963407;
	return *seed >> 8;
}

static void numbers_agree_with_libc_across_buffers(void **state)
{
	enum { COUNT = 30000 };
	static double reals[COUNT];
	static int64_t integers[COUNT];
	int fd = memfd_create("rows", 0);
	FILE *file = fdopen(fd, "w");
	struct transcript got;
	uint64_t seed = 1;

	(void)state;
	fputs("i,x\r\n", file);
	for (size_t i = 0; i < COUNT; i++) {
		char text[64];

		integers[i] = (int64_t)(next_random(&seed) << 8) >> next_random(&seed) % 64;
		snprintf(text, sizeof text, "%.*f", (int)(next_random(&seed) % 20), (double)integers[i] / 1e9);
		reals[i] = strtod(text, NULL);
		fprintf(file, "%jd,%s\r\n", (intmax_t)integers[i], text);
	}
	fflush(file);

	struct rows *rows = open_descriptor(fd, NULL, &got);
	struct value values[2 * 100];
	struct error error;
	size_t seen = 0, count;

	while (rows_read(rows, values, 100, &count, &error) == ROWS_MORE)
		for (size_t i = 0; i < count; i++, seen++)
			assert_true(values[2 * i].integer == integers[seen] && values[2 * i + 1].real == reals[seen]);
	assert_int_equal(seen, COUNT);
	rows_close(rows);
	fclose(file);
}

static void dates_agree_with_libc(void **state)
{
	static const char *const layouts[] = {
		"%FT%TZ",      "%Y/%m/%d %T",      "%d.%m.%Y %T",         "%d/%m/%Y %T",
		"%d %B %Y %r", "%b %e, %Y %T UTC", "%a, %d %b %Y %T GMT", "%d/%b/%Y:%T +0000"
	};
	uint64_t seed = 2;
	int64_t moment;

	(void)state;
	for (size_t i = 0; i < 2000; i++) {
		time_t seconds = (time_t)(next_random(&seed) % 12000000000) - 4000000000;
		struct tm fields;
		char text[64];

#pragma GCC diagnostic ignored "-Wformat-nonliteral"
		size_t length = strftime(text, sizeof text, layouts[i % LENGTH(layouts)], gmtime_r(&seconds, &fields));

		if (!date_parse(text, length, DATE_DAY_FIRST, &moment) || moment != seconds * SECOND)
			fail_msg("%s", text);
	}
	assert_true(date_parse("1970-01-01T05:30:01.5+05:30", 27, DATE_DAY_FIRST, &moment) && moment == 3 * SECOND / 2);
	assert_false(date_parse("2100-02-29", 10, DATE_DAY_FIRST, &moment));
	assert_false(date_parse("2024-01-01 10:00 CET", 20, DATE_DAY_FIRST, &moment));
}

static void a_stop_gives_no_columns_rather_than_some(void **state)
{
	static const char text[] = "{\"a\": 1}\n{\"a\": 2, \"b\": 3}\n";
	int fd = file_of(text, sizeof text - 1);
	sig_atomic_t stop = 1;
	struct error error;
	char path[32];

	(void)state;
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	assert_null(rows_open(&(struct rows_options){ .name = "s", .path = path, .stop = &stop }, &error));
	assert_int_equal(error.kind, ERROR_INCOMPLETE);
	assert_non_null(strstr(error.message, "stopped before the columns"));
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(saved_files_give_the_rows_of_clean_ones),
		cmocka_unit_test(types_come_from_all_values),
		cmocka_unit_test(ambiguous_values_are_not_guessed),
		cmocka_unit_test(bad_rows_are_placed_and_counted),
		cmocka_unit_test(one_declaration_reads_every_format),
		cmocka_unit_test(nested_values_are_reachable),
		cmocka_unit_test(entities_and_sizes_are_bounded),
		cmocka_unit_test(a_row_is_delivered_before_the_next_is_written),
		cmocka_unit_test(numbers_agree_with_libc_across_buffers),
		cmocka_unit_test(dates_agree_with_libc),
		cmocka_unit_test(a_stop_gives_no_columns_rather_than_some),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
