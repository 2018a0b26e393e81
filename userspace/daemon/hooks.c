#include "userspace/daemon/hooks.h"

bool hooks_open(struct hooks *hooks, const struct bpffs *bpffs, struct prog_array_owner *prog_array_owner,
		struct notices *notices, struct error *error)
{
	hooks->list = watch_list_open(bpffs, prog_array_owner, &hooks->history, notices, error);
	return hooks->list;
}

void hooks_free(struct hooks *hooks)
{
	watch_list_close(hooks->list);
}

bool hooks_refresh(struct hooks *hooks, bool *busy, struct error *error)
{
	bool good = watch_list_update(hooks->list, busy, error);
	const struct watch_summary *summary = watch_list_summary(hooks->list);

	hooks->statuses = *watch_list_statuses(hooks->list);
	hooks->hash = summary->hash;
	hooks->stripping = *summary->stripping ? summary->stripping : NULL;
	return good;
}
