/* Decides which interfaces are hooked: which ones `any` adds, which are left out so that no frame counts twice, and
 * which need their hooks attached, checked or detached. */
#pragma once

#include "userspace/kernel/attach/attachment_file.h"

/* The name that asks for every interface. Its own attachment has no hooks. It holds the options and the continuity id
 * for the interfaces that it adds. */
#define ANY_IFACE "any"

struct iface_selection {
	struct attach_context *context;
	struct ifaces all;
	/* The program arrays may have been empty until now, so a newly attached interface may have carried packets that
	 * were not counted. */
	bool prog_arrays_were_empty;
	bool quiet; /* the caller reports what has been attached */
};

bool selection_is_any(const struct attachment *attachment);
/* The attachment for `any` in this network namespace, or NULL. */
struct attachment *selection_any(const struct attach_context *context);

/* Makes all the attachments match the interfaces. An interface that cannot be attached is marked refused, and is not a
 * failure. The caller saves the file. */
bool selection_update(struct iface_selection *selection, struct error *error);

/* Applies one event to the list of interfaces, and marks an attachment as miscounted if its frames were then counted
 * twice. The next update could not tell, as the stacking may have ended by then. */
void selection_replay(struct iface_selection *selection, const struct iface *changed);

/* For a new request: fails, naming the interface to keep, if it would count the same frames as an interface that was
 * attached by name. */
bool selection_admits(const struct iface_selection *selection, const struct iface *iface,
		      const struct attach_options *options, struct error *error);
/* Detaches the interfaces that `any` added and that would count the same frames as this one. */
void selection_make_room(struct iface_selection *selection, const struct iface *iface,
			 const struct attach_options *options);
/* Sets the error that selection_admits gives for an overlap. Returns false. */
bool selection_refuse(const struct overlap *overlap, struct error *error);
