#include "userspace/kernel/attach/iface_history.h"

#include <stdio.h>
#include <string.h>

static size_t place_of(const struct iface_history *history, unsigned index)
{
	return ifindex_lower_bound(history->items, history->count, sizeof *history->items,
				   offsetof(struct iface_name, index), index);
}

static const char *name_of(const struct iface_names *names, uint32_t index)
{
	const struct iface_history *history = CONTAINER_OF(names, const struct iface_history, names);
	size_t place = place_of(history, index);

	return place < history->count && history->items[place].index == index ? history->items[place].name : NULL;
}

void iface_history_start(struct iface_history *history)
{
	history->names.name = name_of;
	history->notes = history->count = 0;
}

static void forget_oldest(struct iface_history *history)
{
	struct iface_name *oldest = history->items, *end = history->items + history->count--;

	for (struct iface_name *item = oldest; item < end; item++)
		oldest = item->noted < oldest->noted ? item : oldest;
	memmove(oldest, oldest + 1, (size_t)(end - oldest - 1) * sizeof *oldest);
}

void iface_history_note(struct iface_history *history, unsigned index, const char *name)
{
	bool known = name_of(&history->names, index);

	if (!known && history->count == IFACE_HISTORY_LIMIT)
		forget_oldest(history);

	size_t place = place_of(history, index);
	struct iface_name *item = &history->items[place];

	if (!known)
		memmove(item + 1, item, (history->count++ - place) * sizeof *item);
	*item = (struct iface_name){ .index = index, .noted = ++history->notes };
	snprintf(item->name, sizeof item->name, "%s", name);
}
