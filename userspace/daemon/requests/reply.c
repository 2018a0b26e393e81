#include "userspace/daemon/requests/reply.h"

#include <string.h>

void reply_begin(struct reply *reply, struct client *client, const struct heading_column *columns, size_t count,
		 struct budget *budget)
{
	reply->client = client;
	client_send_heading(client, &(struct heading){ .columns = columns, .count = count });
	recorder_start(&reply->recorder, count, budget);
	reply->good = reply->recorder.sink.begin(&reply->recorder.sink, &(struct tick){ 0 }, &reply->error);
}

void reply_row(struct reply *reply, const struct value *values)
{
	reply->good = reply->good &&
		      reply->recorder.sink.row(&reply->recorder.sink, values, GRADE(QUALITY_EXACT), &reply->error);
}

void reply_end_with(struct reply *reply, const struct error *error)
{
	struct block *block = NULL;

	reply->good = reply->good && reply->recorder.sink.end(&reply->recorder.sink, &reply->error) &&
		      recorder_take(&reply->recorder, &block, &reply->error);
	if (reply->good)
		client_send_block(reply->client, block);
	client_finish(reply->client, reply->good ? error : &reply->error);
	block_release(block);
	recorder_free(&reply->recorder);
}

void reply_end(struct reply *reply)
{
	reply_end_with(reply, NULL);
}

struct value reply_text(const char *text)
{
	return text ? value_text(text, strlen(text)) : (struct value){ 0 };
}

FILE *reply_open_text(struct reply *reply, char *text, size_t size)
{
	FILE *file = fmemopen(text, size - 1, "w");

	if (!file)
		reply->good = error_no_memory(&reply->error);
	return file;
}
