/* An attachment is an order to watch one interface by name, and the hooks and settings that carry it out. */
#pragma once

#include "userspace/kernel/attach/attach_options.h"
#include "userspace/kernel/attach/device_probe.h"
#include "userspace/kernel/attach/hook.h"
#include "userspace/kernel/attach/prog_array.h"
#include "userspace/kernel/attach/stacked_devices.h"

enum { HOOK_IN, HOOK_OUT };
enum { ATTACHMENT_REASON_SIZE = 400 };

/* How one hook has fared against other programs that want to be first. */
struct precedence {
	bool behind, stuck; /* as in struct hook_position */
	char blocker[PROGRAM_TEXT_SIZE];
	unsigned moves;   /* to the front, since it last stayed there for long */
	int64_t moved_at; /* on the boot clock */
};

/* Plain data, which attachment_file.c stores as it is. */
struct attachment {
	struct iface iface; /* as it was when last seen; the name is always there */
	struct attach_options options;
	uint64_t namespace; /* iface_namespace of whoever gave the order */
	uint64_t stamp;     /* random, and new whenever packets may have been missed */
	enum attachment_state {
		ATTACHMENT_MISSING, /* also while it is being attached */
		ATTACHMENT_ATTACHED,
		ATTACHMENT_REFUSED,  /* it exists, and attaching failed */
		ATTACHMENT_LEFT_OUT, /* it exists, and another interface shows the same frames */
	} state;
	char reason[ATTACHMENT_REASON_SIZE];

	struct hook hooks[2];
	struct precedence precedence[2];
	/* These are ours to undo. */
	bool made_promiscuous;
	uint32_t offloads_off;
	/* Why a mirror's frames go on to the network stack; "" while they are discarded. */
	char in_use[STACKING_TEXT_SIZE];
	bool behind_mirror; /* another pktql discards its frames before our tc hook */
	bool miscounted; /* frames may have been hidden or counted twice, and no window has been marked for that yet */

	/* For watch_list.c. */
	bool by_any;           /* `any` has brought it in */
	bool shown_elsewhere;  /* it is left out, and all of its frames are counted on other interfaces */
	uint64_t fingerprint;  /* as at the last check, or 0 if it needs one */
	uint32_t link_changes; /* as in struct device_facts, when the interfaces were last listed */
	int64_t retry_at;      /* on the boot clock, if it is refused */

	/* Of one that is not pinned. */
	int promiscuous_socket;
	struct exit_cleanup offloads_exit_cleanup;
};

/* Whoever fills the program arrays. It is told before a hook is put on, so that the hook counts from its first packet.
 */
struct prog_array_owner {
	/* `prog_arrays` has a bit for each prog_array_number. */
	bool (*open)(struct prog_array_owner *keeper, unsigned prog_arrays, struct error *error);
	const int *private_prog_arrays; /* their descriptors, if the hooks are not pinned */
};

struct attachment_file;

/* What all of a process's attachments share. */
struct attach_context {
	struct hook_context hooks;
	struct stub_loader stubs;
	struct device_probe probe;
	struct attachment_file *file;
	struct prog_array_owner *keeper; /* NULL for the loader, which tells the daemon afterwards and waits for it */
	uint64_t namespace;
};

/* Its names and indexes mean something only in its own network namespace. */
static inline bool attachment_is_local(const struct attach_context *context, const struct attachment *attachment)
{
	return attachment->namespace == context->namespace;
}

/* The sides that those options hook, as SIDE_IN and SIDE_OUT. */
unsigned attach_sides(const struct attach_options *options, const struct iface *iface);
/* And the program arrays that they use, a bit for each prog_array_number. */
unsigned attach_prog_arrays(const struct attach_options *options, const struct iface *iface);
/* The program arrays that its hooks use now. */
unsigned attachment_prog_arrays(const struct attachment *attachment);

/* Brings the interface into line with the options, touching only the hooks that differ. The caller saves the file, and
 * after a failure applies other options or takes it off. */
bool attachment_apply(struct attach_context *context, struct attachment *attachment, const struct ifaces *all,
		      struct error *error);
/* Removes the hooks and restores the settings. It is then MISSING. */
void attachment_take_off(struct attach_context *context, struct attachment *attachment);
/* Takes a newer listing of its interface. */
void attachment_refresh(struct attachment *attachment, const struct iface *listed);
/* Some of its packets may have been missed. */
void attachment_restamp(struct attachment *attachment);

/* For one that is attached: whether its hooks are still on. It notes what runs before them, and whether the host has
 * begun to use a mirror port. It changes nothing on the host. */
bool attachment_check(struct attach_context *context, struct attachment *attachment, const struct ifaces *all);
/* Whether a hook is behind another program, and may move in front of it by now. */
bool attachment_may_move(const struct attachment *attachment);
/* After a check: moves such hooks, and replaces stubs of an earlier version. Fails as attachment_apply. */
bool attachment_mend(struct attach_context *context, struct attachment *attachment, struct error *error);
/* A mirror discards only while this is called at least every few seconds. It says so if `since_last`, in ns, is longer.
 */
void attachment_keep_discarding(const struct attach_context *context, const struct attachment *attachment,
				int64_t since_last);

/* A format, for a program's text and its interface's name. */
#define XDP_AHEAD_TEXT "XDP %s on %s runs before pktql, so what it drops or redirects is not counted"

/* For one that is attached: writes what its operator should know, or "". */
void attachment_explain(const struct attachment *attachment, const struct ifaces *all,
			char text[ATTACHMENT_REASON_SIZE]);
