/* Brings a set of attachments into line with the interfaces that exist: which of them `any` brings in, which are left
 * out so that no frame counts twice, and which need their hooks put on, checked or taken off. */
#pragma once

#include "userspace/kernel/attach/attachment_file.h"

/* As a name, it is an order to watch every interface. Its attachment has no hooks, and holds the options and the stamp
 * of those that it brings in. */
#define ANY_IFACE "any"

struct iface_selection {
	struct attach_context *context;
	struct ifaces all;
	/* An interface that is attached now may have carried packets for some time, which the program arrays did not
	 * count. */
	bool prog_arrays_shut;
	bool quiet; /* the caller reports what has been attached */
};

bool selection_is_any(const struct attachment *attachment);
/* The local order for `any`, or NULL. */
struct attachment *selection_any(const struct attach_context *context);

/* The whole job. An interface that cannot be attached is no failure of it. The caller saves the file. */
bool selection_update(struct iface_selection *selection, struct error *error);

/* Applies one event to the list of interfaces, and notes if frames counted twice from then on. The stacking may have
 * ended again by the next update. */
void selection_replay(struct iface_selection *selection, const struct iface *changed);

/* For an order that is about to be given: fails if it would count frames twice beside one that stands, naming the
 * interface to keep. */
bool selection_admits(const struct iface_selection *selection, const struct iface *iface,
		      const struct attach_options *options, struct error *error);
/* Takes off what `any` has brought in that would. */
void selection_make_room(struct iface_selection *selection, const struct iface *iface,
			 const struct attach_options *options);
/* The message of selection_admits. Returns false. */
bool selection_refuse(const struct overlap *overlap, struct error *error);
