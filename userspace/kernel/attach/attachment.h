/* An attachment is a request to watch one interface by name, with the hooks and settings that fulfil it. */
#pragma once

#include "userspace/kernel/attach/attach_options.h"
#include "userspace/kernel/attach/device_probe.h"
#include "userspace/kernel/attach/hook.h"
#include "userspace/kernel/attach/prog_array.h"
#include "userspace/kernel/attach/stacked_devices.h"

enum { HOOK_IN, HOOK_OUT };
enum { ATTACHMENT_REASON_SIZE = 400 };

/* Whether another program runs before a hook, and how often the hook has had to move in front. */
struct precedence {
	bool behind, stuck; /* as in struct hook_position */
	char blocker[PROGRAM_TEXT_SIZE];
	unsigned moves;   /* moves to the front since it last stayed there for long */
	int64_t moved_at; /* on the boot clock */
};

/* Plain data, which attachment_file.c stores as it is. */
struct attachment {
	struct iface iface; /* as last seen; only the name is set if it never was */
	struct attach_options options;
	uint64_t namespace;     /* the iface_namespace of the process that asked for it */
	uint64_t continuity_id; /* random, and changed whenever packets may have been missed */
	enum attachment_state {
		ATTACHMENT_MISSING, /* also while it is being attached */
		ATTACHMENT_ATTACHED,
		ATTACHMENT_REFUSED,  /* it exists, and attaching failed */
		ATTACHMENT_LEFT_OUT, /* it exists, and another interface shows the same frames */
	} state;
	char reason[ATTACHMENT_REASON_SIZE];

	struct hook hooks[2];
	struct precedence precedence[2];
	/* Settings that we changed, and must restore. */
	bool made_promiscuous;
	uint32_t offloads_off;
	/* How the host uses a mirror port, whose frames must then not be discarded; "" while they are. */
	char in_use[STACKING_TEXT_SIZE];
	bool behind_mirror; /* another pktql's --mirror discards its frames before our tc hook */
	bool miscounted; /* frames may have been hidden or counted twice, and no window has been marked for that yet */

	/* For watch_list.c. */
	bool by_any;           /* it was added by a request for `any`, not by name */
	bool shown_elsewhere;  /* it is left out, and all of its frames are counted on other interfaces */
	uint64_t fingerprint;  /* as in struct device_facts, at the last check; 0 if a check is due */
	uint32_t link_changes; /* as in struct device_facts, when the interfaces were last listed */
	int64_t retry_at;      /* when to try again if it is refused, on the boot clock */

	/* Only for one that is not pinned. */
	int promiscuous_socket;
	struct exit_cleanup offloads_exit_cleanup;
};

/* Fills the program arrays. It is called before a hook is attached, so that the hook counts from its first packet. */
struct prog_array_owner {
	/* `prog_arrays` has a bit for each prog_array_number. */
	bool (*open)(struct prog_array_owner *array_owner, unsigned prog_arrays, struct error *error);
	const int *private_prog_arrays; /* their descriptors, if the hooks are not pinned */
};

struct attachment_file;

/* What all of a process's attachments share. */
struct attach_context {
	struct hook_context hooks;
	struct stub_loader stubs;
	struct device_probe probe;
	struct attachment_file *file;
	/* NULL for the loader, which instead tells the daemon afterwards and waits for it. */
	struct prog_array_owner *array_owner;
	uint64_t namespace;
};

/* Whether it belongs to this network namespace. Its names and indexes mean nothing in another. */
static inline bool attachment_is_local(const struct attach_context *context, const struct attachment *attachment)
{
	return attachment->namespace == context->namespace;
}

/* The sides that these options would hook, as SIDE_IN and SIDE_OUT. */
unsigned attach_sides(const struct attach_options *options, const struct iface *iface);
/* The program arrays that those hooks would use, a bit for each prog_array_number. */
unsigned attach_prog_arrays(const struct attach_options *options, const struct iface *iface);
/* The program arrays that its hooks use now. */
unsigned attachment_prog_arrays(const struct attachment *attachment);

/* Makes the interface's hooks and settings match the options, changing only what differs. The caller saves the file,
 * and after a failure must apply other options or call attachment_detach. */
bool attachment_apply(struct attach_context *context, struct attachment *attachment, const struct ifaces *all,
		      struct error *error);
/* Removes the hooks and restores the settings. It is then MISSING. */
void attachment_detach(struct attach_context *context, struct attachment *attachment);
/* Updates `iface` from a newer list of the interfaces. */
void attachment_refresh(struct attachment *attachment, const struct iface *listed);
/* Records that packets may have been missed. */
void attachment_mark_gap(struct attachment *attachment);

/* For one that is attached: returns whether its hooks are still there. It also records what runs before them, and
 * whether the host has begun to use a mirror port. It changes nothing on the host. */
bool attachment_check(struct attach_context *context, struct attachment *attachment, const struct ifaces *all);
/* Whether a hook is behind another program, and its backoff has run out. */
bool attachment_may_move(const struct attachment *attachment);
/* After a check: moves hooks back to the front, and replaces stubs of an earlier version. Handle a failure as for
 * attachment_apply. */
bool attachment_repair(struct attach_context *context, struct attachment *attachment, struct error *error);
/* A mirror discards frames only while this is called every few seconds. Gives a notice if `since_last`, in ns, was too
 * long. */
void attachment_keep_discarding(const struct attach_context *context, const struct attachment *attachment,
				int64_t since_last);

/* A printf format, which takes a program's description and its interface's name. */
#define XDP_AHEAD_TEXT "XDP %s on %s runs before pktql, so what it drops or redirects is not counted"

/* For one that is attached: writes any warnings for the operator, or "". */
void attachment_explain(const struct attachment *attachment, const struct ifaces *all,
			char text[ATTACHMENT_REASON_SIZE]);
