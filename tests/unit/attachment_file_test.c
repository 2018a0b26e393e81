/* The file of pinned hooks outlives an upgrade. hooks-format-1 was written by the loader of commit 2736a3f, after
 *
 *	pktql-load attach lab1 --mode xdp --promisc
 *	pktql-load attach lab9 -Q out --allow-missing
 *
 * with lab1 as interface 2. Its hooks were pinned as hook-2-4daf95a7 and hook-2-5c2dc10e. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <cmocka.h>

#include "userspace/kernel/attach/attachment_file.h"

static void assert_as_attached(const struct attachment_file *file)
{
	const struct attachment *lab1 = attachment_file_find(file, "lab1"), *lab9 = attachment_file_find(file, "lab9");
	const struct hook *in = &lab1->hooks[HOOK_IN], *out = &lab1->hooks[HOOK_OUT];

	assert_int_equal(file->count, 2);
	assert_true(lab1->state == ATTACHMENT_ATTACHED && lab1->options.mode == ATTACH_XDP && lab1->made_promiscuous);
	assert_true(lab1->options.in && lab1->options.out && lab1->options.promiscuous && !lab1->options.mirror);
	assert_true(lab1->iface.index == 2 && in->ifindex == 2 && out->ifindex == 2);
	assert_true(in->point == HOOK_XDP && out->point == HOOK_TC_OUT && !out->filter);
	assert_int_equal(MIN(in->handle, out->handle), 0x4daf95a7);
	assert_int_equal(MAX(in->handle, out->handle), 0x5c2dc10e);
	assert_true(lab9->state == ATTACHMENT_MISSING && !lab9->options.in && lab9->options.out);
	assert_true(lab9->namespace && lab9->namespace == lab1->namespace);
}

static void format_1_is_converted_and_others_see_that_it_was_saved(void **state)
{
	char folder[] = "/tmp/pktql-hooks.XXXXXX";
	struct error error;
	struct bpffs *bpffs = bpffs_open_as_is(mkdtemp(folder), &error);
	struct attachment_file writer = attachment_file_start(bpffs), reader = attachment_file_start(bpffs);
	int released = open("tests/unit/hooks-format-1", O_RDONLY),
	    copy = bpffs_file(bpffs, "hooks", O_WRONLY | O_CREAT);

	(void)state;
	assert_true(sendfile(copy, released, NULL, 1 << 20) > 0);
	assert_true(attachment_file_lock(&reader, 0, &error));
	assert_as_attached(&reader);
	attachment_file_unlock(&reader);
	assert_false(attachment_file_is_stale(&reader));

	assert_true(attachment_file_lock(&writer, 0, &error) && attachment_file_save(&writer, &error));
	assert_false(attachment_file_is_stale(&writer));
	attachment_file_free(&writer);
	assert_true(attachment_file_is_stale(&reader) && attachment_file_lock(&reader, 0, &error));
	assert_as_attached(&reader);

	attachment_file_free(&reader);
	bpffs_move_file(bpffs, "hooks", NULL);
	bpffs_move_file(bpffs, "hooks.lock", NULL);
	bpffs_close(bpffs);
	close(released);
	close(copy);
	assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(format_1_is_converted_and_others_see_that_it_was_saved) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
