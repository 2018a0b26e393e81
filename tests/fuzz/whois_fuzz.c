/* Any bytes are read by each default tree to an end or to a message. Every row has a key, and values of its columns'
 * types whose text is whole UTF-8 on one line. */
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "userspace/output/safe_text.h"
#include "userspace/whois/attributes.h"

/* One line can stand for thousands of AS numbers. */
enum { ROW_LIMIT = 2000 };

struct checker {
	struct sink sink;
	const struct whois_tree *tree;
	size_t rows;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_text(const char *text, size_t length)
{
	assert(length && length < WHOIS_VALUE_SIZE);
	for (size_t at = 0; at < length; at += text_next(text + at, length - at).size)
		assert(text[at] && text[at] != '\n' && text_next(text + at, length - at).code != TEXT_INVALID);
}

static bool check_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct checker *checker = (struct checker *)sink;

	(void)grade;
	(void)error;
	assert(values[0].type != TYPE_NULL);
	for (size_t i = 0; i < checker->tree->node_count; i++) {
		assert(values[i].type == TYPE_NULL || values[i].type == whois_column_type(&checker->tree->slots[i]));
		if (values[i].type == TYPE_TEXT)
			check_text(values[i].text.bytes, values[i].text.length);
	}
	return ++checker->rows < ROW_LIMIT;
}

static void hear(struct notices *notices, const char *message)
{
	(void)notices;
	assert(*message);
}

static void read_by(const struct whois_tree *tree, const char *path)
{
	struct checker checker = { { sink_skip_begin, check_row, sink_skip_end }, .tree = tree };
	struct notices notices = { hear };
	struct whois_record_builder *record_builder = whois_record_builder_new(tree, NULL, &notices);
	struct error error = { 0 };
	bool whole = whois_attributes_read(record_builder, path, &error);

	assert(whole == !*error.message);
	whole = whois_registry_send(&record_builder->registry, &checker.sink, &error);
	assert(whole || checker.rows == ROW_LIMIT);
	whois_record_builder_free(record_builder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = { "ip", "as", "domain" };
	static struct whois_tree trees[LENGTH(names)];
	int fd = memfd_create("whois", 0);
	ssize_t written = write(fd, data, size);
	char path[32];

	assert(written == (ssize_t)size);
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	for (size_t i = 0; i < LENGTH(names); i++) {
		bool loaded = trees[i].name || whois_tree_read(&trees[i], NULL, names[i], &(struct error){ 0 });

		assert(loaded);
		read_by(&trees[i], path);
	}
	close(fd);
	return 0;
}
