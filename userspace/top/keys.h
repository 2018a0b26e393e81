/* What each key does in pktql top. */
#pragma once

#include "userspace/top/model.h"

/* Keys that are not characters. Any other key is given as its code point. */
enum {
	TOP_KEY_UP = -100,
	TOP_KEY_DOWN,
	TOP_KEY_LEFT,
	TOP_KEY_RIGHT,
	TOP_KEY_PAGE_UP,
	TOP_KEY_PAGE_DOWN,
	TOP_KEY_HOME,
	TOP_KEY_END,
	TOP_KEY_BACK_TAB,
	TOP_KEY_DELETE,
	TOP_KEY_ESCAPE = 0x1b,
	TOP_KEY_BACKSPACE = 0x7f,
};

struct top_key_help {
	const char *keys, *meaning;
};

/* Ends with NULL keys. */
extern const struct top_key_help top_keys_help[];

void top_keys_press(struct top_model *model, int key);
