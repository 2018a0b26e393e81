/* Whatever rows a query is given, it answers the same if it is saved and restored between them as if it runs on. And
 * any bytes in place of a saved string are taken or refused within their bounds; the daemon runs a state only if its
 * checksums hold. The first byte chooses the query, and the rest are its rows. */
#include "tests/unit/restarted_query.h"

enum { MOST = 1 + 3 * 60 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct restarted run;

	if (size < 2 || size > MOST)
		return 0;
	restarted_compile(&run, restarted_queries[*data % LENGTH(restarted_queries)]);

	uint64_t unbroken = restarted_answer(&run, data + 1, size - 1, false);
	uint64_t restarted = restarted_answer(&run, data + 1, size - 1, true);

	assert(unbroken == restarted);
	if (run.count) {
		struct saved_string *string = &run.strings[data[1] % run.count];

		free(string->bytes);
		string->size = size - 1;
		string->bytes = memcpy(malloc(size - 1), data + 1, size - 1);

		bool good = restarted_restore(&run);

		assert(good || run.error.kind);
	}
	restarted_free(&run);
	return 0;
}
