/* A page of the store that the disk will not give. */
#include "tests/unit/salvage_fixture.h"

#include <errno.h>

static struct {
	ino_t file; /* or 0 */
	off_t offset;
	int failures_left;
} bad;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved */
ssize_t pread(int file, void *bytes, size_t count, off_t offset)
{
	struct stat status;

	if (bad.failures_left && offset < bad.offset + PAGE && offset + (off_t)count > bad.offset &&
	    !fstat(file, &status) && status.st_ino == bad.file) {
		bad.failures_left--;
		errno = EIO;
		return -1;
	}
	return syscall(SYS_pread64, file, bytes, count, offset);
}

ssize_t pread64(int file, void *bytes, size_t count, off64_t offset)
{
	return pread(file, bytes, count, offset);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Starts on a store whose page fails that many reads. Returns how many windows that cost. */
static int start_with_failures(size_t page, int failures)
{
	struct outcome outcome = { 0 };
	struct stat status;

	restore_files();
	assert_false(stat(DATABASE, &status));
	bad.file = status.st_ino;
	bad.offset = (off_t)(page * PAGE);
	bad.failures_left = failures;
	open_store();
	assert_holds(recovered(), "busy");
	work();
	bad.failures_left = 0;
	for (int query = BUSY; query < QUERY_END; query++)
		check_history(query, &outcome);
	return outcome.windows;
}

static void test_an_unreadable_page_is_damage(void **state)
{
	int lost = 0;

	(void)state;
	stock(false);
	for (size_t page = 0; page < files[0].size / PAGE; page += page < 12 ? 1 : 7) {
		lost += start_with_failures(page, INT_MAX);
		if (page < 12 && page != 1) /* that one is a map of pages, which only a write reads */
			assert_holds(reported, "kept as");
	}
	assert_true(lost > 0);
}

static void test_an_error_that_passes_loses_nothing(void **state)
{
	(void)state;
	stock(false);
	for (size_t page = 0; page < 12; page++) {
		assert_int_equal(start_with_failures(page, 2), 0);
		assert_string_equal(recovered(), whole_state);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_an_unreadable_page_is_damage),
		TEST(test_an_error_that_passes_loses_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, free_files);
}
