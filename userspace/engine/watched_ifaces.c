#include "userspace/engine/watched_ifaces.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "userspace/kernel/clock.h"

struct watches {
	const struct run *run;
	struct watch_request order;
	struct watch_list *list; /* NULL once detached */
	struct iface_history history;
	unsigned prog_arrays;
	bool failing;    /* the last check did */
	uint64_t hash;   /* the summary's, at the last check */
	int64_t checked; /* on the boot clock */
};

/* A mirror port's stripping is turned off. If its driver will not have that, the windows say so. */
static bool admit(struct watches *watches, const char *name, struct error *error)
{
	const struct attach_options *options = &watches->order.options;
	bool xdp = options->in && options->mode == ATTACH_XDP;
	struct iface iface = { .link = LINK_ETHERNET };

	if (strcmp(name, ANY_IFACE) != 0 && !iface_find(name, &iface, error))
		return false;
	watches->prog_arrays |= attach_prog_arrays(options, &iface);
	if ((xdp || options->mirror) && !hook_xdp_possible(&iface, options->mirror ? HOOK_MIRROR : HOOK_XDP, error))
		return false;
	if (xdp && !options->mirror && iface.strips_vlan && plan_reads(watches->run->plan, PACKET_FIELD(vlan)))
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

struct watches *watches_open(const struct run *run, struct prog_array_owner *keeper, struct error *error)
{
	struct watches *watches = calloc(1, sizeof *watches);

	if (!watches) {
		error_no_memory(error);
		return NULL;
	}
	watches->run = run;
	watches->order =
		(struct watch_request){ .names = run->ifaces, .count = run->iface_count, .options = run->attach };
	iface_history_start(&watches->history);
	allow_descriptors();

	bool good = watch_request_check(&watches->order, error);

	for (size_t i = 0; good && i < run->iface_count; i++)
		good = admit(watches, run->ifaces[i], error);
	if (good && (watches->list = watch_list_open(NULL, keeper, &watches->history, run->notices, error)))
		return watches;
	watches_close(watches);
	return NULL;
}

void watches_detach(struct watches *watches)
{
	watch_list_close(watches->list);
	watches->list = NULL;
}

void watches_close(struct watches *watches)
{
	if (watches)
		watches_detach(watches);
	free(watches);
}

unsigned watches_prog_arrays(const struct watches *watches)
{
	return watches->prog_arrays;
}

bool watches_attach(struct watches *watches, struct error *error)
{
	if (!watch_list_add(watches->list, &watches->order, error) ||
	    !watch_list_update(watches->list, &(bool){ false }, error))
		return false;
	watches->checked = clock_boot();
	watches->hash = watch_list_summary(watches->list)->hash;
	watch_list_acknowledge(watches->list);
	return true;
}

void watches_announce(const struct watches *watches)
{
	enum { IFACES_LISTED = 12 };
	const struct iface_statuses *statuses = watch_list_statuses(watches->list);
	struct notices *notices = watches->run->notices;
	char list[IFACES_LISTED * (IF_NAMESIZE + sizeof statuses->items->hooks)] = "";
	size_t used = 0, count = 0;

	watch_list_advise(watches->list);
	for (const struct iface_status *status = statuses->items; status < statuses->items + statuses->count; status++)
		if (*status->hooks && count++ < IFACES_LISTED)
			used += (size_t)snprintf(list + used, sizeof list - used, "%s%s (%s)", used ? ", " : "",
						 status->iface.name, status->hooks);
	if (count > IFACES_LISTED)
		notices_say(notices, "listening on %s, and %zu more", list, count - IFACES_LISTED);
	else
		notices_say(notices, "listening on %s", list);
}

int watches_descriptor(const struct watches *watches, int64_t *until)
{
	int64_t rested_at = watch_list_rested_at(watches->list);

	if (!watches->failing && clock_boot() >= rested_at)
		return watch_list_descriptor(watches->list);
	if (!watches->failing)
		*until = MIN(*until, rested_at);
	return -1;
}

/* A hook may have been lost at any time since the last check, but time is unwatched for certain only from the check
 * that found all of them gone. */
void watches_check(struct watches *watches, struct kernel_source *kernel_source, int64_t epoch)
{
	int64_t began = clock_boot();
	struct error failure;
	bool failing = !watch_list_update(watches->list, &(bool){ false }, &failure);

	if (failing && !watches->failing)
		notices_say(watches->run->notices, "windows are short until the interfaces can be checked: %s",
			    failure.message);
	watches->failing = failing;

	const struct watch_summary *summary = watch_list_summary(watches->list);
	int64_t now = clock_boot();
	bool disturbed = failing || !summary->hash || summary->hash != watches->hash;

	if (disturbed)
		executor_gap(kernel_source->executor, (struct gap){ .from = watches->checked + epoch,
								    .to = now + epoch,
								    .quality = QUALITY_SHORT,
								    .unwatched = !watches->hash });
	kernel_source_note_hooks(kernel_source, watches->list, watches->checked + epoch, now + epoch);
	watch_list_acknowledge(watches->list);
	watches->hash = summary->hash;
	watches->checked = disturbed ? now : began;
}

const struct iface_names *watches_names(const struct watches *watches)
{
	return &watches->history.names;
}
