#include "userspace/top/keys.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

#define CONTROL(letter) ((letter)&0x1f)

const struct top_key_help top_keys_help[] = {
	{ .keys = "1 2 3 4, Tab", .meaning = "talkers, ports, conversations, targets" },
	{ .keys = "Up Down, k j", .meaning = "select a row; also PgUp, PgDn, Home and End" },
	{ .keys = "Enter", .meaning = "drill down into the selected row" },
	{ .keys = "Esc, Backspace", .meaning = "go back, from a drill-down or a filter" },
	{ .keys = "/, f", .meaning = "filter: 10.0.0.0/8, 443, udp, or any CQL condition" },
	{ .keys = "s", .meaning = "sort by the next column; the chart follows" },
	{ .keys = "r", .meaning = "reverse the order" },
	{ .keys = "w", .meaning = "the table's window: 10s, 1m or 1s" },
	{ .keys = "p, Space", .meaning = "pause the screen, while counting goes on" },
	{ .keys = "c", .meaning = "show the CQL behind the view" },
	{ .keys = "?, h", .meaning = "show these keys" },
	{ .keys = "q, Ctrl-C", .meaning = "quit" },
	{ 0 },
};

/* Where the UTF-8 character before or after the cursor starts. */
static size_t step(const struct top_model *model, int direction)
{
	size_t at = model->cursor, limit = direction < 0 ? 0 : strlen(model->filter_text);

	while (at != limit && (model->filter_text[at += direction] & 0xc0) == 0x80)
		continue;
	return at;
}

static void replace(struct top_model *model, size_t from, size_t to, const char *bytes, size_t length)
{
	size_t rest = strlen(model->filter_text + to) + 1;

	if (from + length + rest > sizeof model->filter_text)
		return;
	memmove(model->filter_text + from + length, model->filter_text + to, rest);
	memcpy(model->filter_text + from, bytes, length);
	model->cursor = from + length;
}

/* An invalid filter stays in the editor, with the cursor at the error. */
static void apply_filter(struct top_model *model)
{
	struct top_settings settings = *top_model_settings(model);
	struct error error;

	if (top_query_filter(&settings, model->filter_text, &error)) {
		model->editing = false;
		top_model_apply(model, &settings);
		return;
	}
	top_model_show_message(model, error.message);
	if (error.located)
		model->cursor = MIN(error.span.start, strlen(model->filter_text));
}

static void edit(struct top_model *model, int key)
{
	char bytes[MB_LEN_MAX];
	size_t length;

	switch (key) {
	case '\n':
		apply_filter(model);
		break;
	case TOP_KEY_ESCAPE:
		model->editing = false;
		break;
	case TOP_KEY_LEFT:
	case TOP_KEY_RIGHT:
		model->cursor = step(model, key == TOP_KEY_LEFT ? -1 : 1);
		break;
	case TOP_KEY_HOME:
	case CONTROL('a'):
		model->cursor = 0;
		break;
	case TOP_KEY_END:
	case CONTROL('e'):
		model->cursor = strlen(model->filter_text);
		break;
	case TOP_KEY_BACKSPACE:
		replace(model, step(model, -1), model->cursor, "", 0);
		break;
	case TOP_KEY_DELETE:
		replace(model, model->cursor, step(model, 1), "", 0);
		break;
	case CONTROL('u'):
		replace(model, 0, strlen(model->filter_text), "", 0);
		break;
	default:
		if (key >= ' ' && (length = wcrtomb(bytes, key, &(mbstate_t){ 0 })) != (size_t)-1)
			replace(model, model->cursor, model->cursor, bytes, length);
	}
}

static void drill(struct top_model *model)
{
	struct top_settings settings = *top_model_settings(model);
	const struct top_row *row = &model->table.rows[model->selected];
	struct error error;

	if (!model->table.count)
		return;
	if (row->grade.quality == QUALITY_OTHER)
		top_model_show_message(
			model, "other holds the packets that could not be given to a row, so it cannot be opened");
	else if (top_query_drill(&settings, row->values, &error))
		top_model_apply(model, &settings);
	else
		top_model_show_message(model, error.message);
}

/* False for a key that is not one of these. */
static bool change_settings(struct top_model *model, int key)
{
	struct top_settings settings = *top_model_settings(model);

	if (key >= '1' && key < '1' + TOP_VIEW_COUNT)
		settings.view = key - '1';
	else if (key == '\t' || key == TOP_KEY_RIGHT)
		settings.view = (settings.view + 1) % TOP_VIEW_COUNT;
	else if (key == TOP_KEY_BACK_TAB || key == TOP_KEY_LEFT)
		settings.view = (settings.view + TOP_VIEW_COUNT - 1) % TOP_VIEW_COUNT;
	else if (key == 's')
		settings.order = (settings.order + 1) % TOP_MEASURE_COUNT;
	else if (key == 'r')
		settings.ascending = !settings.ascending;
	else if (key == 'w')
		settings.window = (settings.window + 1) % TOP_WINDOW_COUNT;
	else
		return false;
	top_model_apply(model, &settings);
	return true;
}

static long rows_moved(const struct top_model *model, int key)
{
	switch (key) {
	case TOP_KEY_UP:
	case 'k':
		return -1;
	case TOP_KEY_DOWN:
	case 'j':
		return 1;
	case TOP_KEY_PAGE_UP:
		return -(long)model->page;
	case TOP_KEY_PAGE_DOWN:
		return (long)model->page;
	case TOP_KEY_HOME:
		return -TOP_ROW_LIMIT;
	case TOP_KEY_END:
		return TOP_ROW_LIMIT;
	default:
		return 0;
	}
}

/* Any key closes an overlay. One that acts on the rows, which the overlay hid, does nothing else. */
static void command(struct top_model *model, int key)
{
	enum top_overlay overlay = model->overlay;

	model->overlay = TOP_NO_OVERLAY;
	if (key == 'q' || key == 'Q') {
		model->done = true;
	} else if (key == '?' || key == 'h') {
		model->overlay = overlay == TOP_HELP ? TOP_NO_OVERLAY : TOP_HELP;
	} else if (key == 'c') {
		model->overlay = overlay == TOP_CQL ? TOP_NO_OVERLAY : TOP_CQL;
	} else if (key == 'p' || key == ' ') {
		top_model_pause(model, !model->paused);
	} else if (key == '/' || key == 'f') {
		model->editing = true;
		memcpy(model->filter_text, top_model_settings(model)->filter, sizeof model->filter_text);
		model->cursor = strlen(model->filter_text);
	} else if (change_settings(model, key) || overlay) {
		return;
	} else if (key == '\n') {
		drill(model);
	} else if (key == TOP_KEY_ESCAPE || key == TOP_KEY_BACKSPACE) {
		top_model_go_back(model);
	} else {
		top_model_move(model, rows_moved(model, key));
	}
}

void top_keys_press(struct top_model *model, int key)
{
	*model->message = '\0';
	(model->editing ? edit : command)(model, key);
}
