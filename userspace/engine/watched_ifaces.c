#include "userspace/engine/watched_ifaces.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "userspace/kernel/clock.h"

struct watched_ifaces {
	const struct run *run;
	struct watch_request order;
	struct watch_list *list; /* NULL once detached */
	struct iface_history history;
	unsigned prog_arrays;
	bool failing;    /* the last check failed */
	uint64_t hash;   /* the summary's, at the last check */
	int64_t checked; /* on the boot clock */
};

/* A mirror port that strips VLAN tags is not refused: stripping is turned off, or else its windows are marked. */
static bool check_iface(struct watched_ifaces *ifaces, const char *name, struct error *error)
{
	const struct attach_options *options = &ifaces->order.options;
	bool xdp = options->in && options->mode == ATTACH_XDP;
	struct iface iface = { .link = LINK_ETHERNET };

	if (strcmp(name, ANY_IFACE) != 0 && !iface_find(name, &iface, error))
		return false;
	ifaces->prog_arrays |= attach_prog_arrays(options, &iface);
	if ((xdp || options->mirror) && !hook_xdp_possible(&iface, options->mirror ? HOOK_MIRROR : HOOK_XDP, error))
		return false;
	if (xdp && !options->mirror && iface.strips_vlan && plan_reads(ifaces->run->plan, PACKET_FIELD(vlan)))
		return error_set(error, ERROR_USAGE,
				 "%s strips VLAN tags before XDP sees them, so vlan would be wrong; run 'ethtool -K "
				 "%s " IFACE_KEEP_TAGS
				 "', use --mode tc, or select columns other than vlan, which * includes",
				 iface.name, iface.name);
	return true;
}

/* Each hook holds a descriptor or two, and `any` may bring in a thousand interfaces. */
static void allow_descriptors(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ .rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max });
}

struct watched_ifaces *watched_ifaces_open(const struct run *run, struct prog_array_owner *owner, struct error *error)
{
	struct watched_ifaces *ifaces = calloc(1, sizeof *ifaces);

	if (!ifaces) {
		error_no_memory(error);
		return NULL;
	}
	ifaces->run = run;
	ifaces->order =
		(struct watch_request){ .names = run->ifaces, .count = run->iface_count, .options = run->attach };
	iface_history_start(&ifaces->history);
	allow_descriptors();

	bool good = watch_request_check(&ifaces->order, error);

	for (size_t i = 0; good && i < run->iface_count; i++)
		good = check_iface(ifaces, run->ifaces[i], error);
	if (good && (ifaces->list = watch_list_open(NULL, owner, &ifaces->history, run->notices, error)))
		return ifaces;
	watched_ifaces_close(ifaces);
	return NULL;
}

void watched_ifaces_detach(struct watched_ifaces *ifaces)
{
	watch_list_close(ifaces->list);
	ifaces->list = NULL;
}

void watched_ifaces_close(struct watched_ifaces *ifaces)
{
	if (ifaces)
		watched_ifaces_detach(ifaces);
	free(ifaces);
}

unsigned watched_ifaces_prog_arrays(const struct watched_ifaces *ifaces)
{
	return ifaces->prog_arrays;
}

struct kernel_structs watched_ifaces_kernel_structs(struct watched_ifaces *ifaces)
{
	return watch_list_kernel_structs(ifaces->list);
}

bool watched_ifaces_attach(struct watched_ifaces *ifaces, struct error *error)
{
	if (!watch_list_add(ifaces->list, &ifaces->order, error) ||
	    !watch_list_update(ifaces->list, &(bool){ false }, error))
		return false;
	ifaces->checked = clock_boot();
	ifaces->hash = watch_list_summary(ifaces->list)->hash;
	watch_list_acknowledge(ifaces->list);
	return true;
}

void watched_ifaces_announce(const struct watched_ifaces *ifaces)
{
	enum { IFACES_LISTED = 12 };
	const struct iface_statuses *statuses = watch_list_statuses(ifaces->list);
	struct notices *notices = ifaces->run->notices;
	char list[IFACES_LISTED * (IF_NAMESIZE + sizeof statuses->items->hooks)] = "";
	size_t used = 0, count = 0;

	watch_list_advise(ifaces->list);
	for (const struct iface_status *status = statuses->items; status < statuses->items + statuses->count; status++)
		if (*status->hooks && count++ < IFACES_LISTED)
			used += (size_t)snprintf(list + used, sizeof list - used, "%s%s (%s)", used ? ", " : "",
						 status->iface.name, status->hooks);
	if (count > IFACES_LISTED)
		notices_say(notices, "listening on %s, and %zu more", list, count - IFACES_LISTED);
	else
		notices_say(notices, "listening on %s", list);
}

int watched_ifaces_descriptor(const struct watched_ifaces *ifaces, int64_t *until)
{
	int64_t rested_at = watch_list_rested_at(ifaces->list);

	if (!ifaces->failing && clock_boot() >= rested_at)
		return watch_list_descriptor(ifaces->list);
	if (!ifaces->failing)
		*until = MIN(*until, rested_at);
	return -1;
}

/* A hook may have been lost at any time since the last check, so that time is `short`. It counts as not watched at all
 * only if the last check had already found no hook. */
void watched_ifaces_check(struct watched_ifaces *ifaces, struct kernel_source *kernel_source, int64_t epoch)
{
	int64_t began = clock_boot();
	struct error failure;
	bool failing = !watch_list_update(ifaces->list, &(bool){ false }, &failure);

	if (failing && !ifaces->failing)
		notices_say(ifaces->run->notices, "windows are short until the interfaces can be checked: %s",
			    failure.message);
	ifaces->failing = failing;

	const struct watch_summary *summary = watch_list_summary(ifaces->list);
	int64_t now = clock_boot();
	bool disturbed = failing || !summary->hash || summary->hash != ifaces->hash;

	if (disturbed)
		executor_gap(kernel_source->executor, (struct gap){ .from = ifaces->checked + epoch,
								    .to = now + epoch,
								    .quality = QUALITY_SHORT,
								    .unwatched = !ifaces->hash });
	kernel_source_note_hooks(kernel_source, ifaces->list, ifaces->checked + epoch, now + epoch);
	watch_list_acknowledge(ifaces->list);
	ifaces->hash = summary->hash;
	ifaces->checked = disturbed ? now : began;
}

const struct iface_names *watched_ifaces_names(const struct watched_ifaces *ifaces)
{
	return &ifaces->history.names;
}
