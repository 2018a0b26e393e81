/* Holds back a query's answers and notices while the types of its files' columns are only guessed (schema_guess.h).
 * Nothing reaches the client until the guess is known to be right, so after a wrong one the query can start again.
 *
 * Most queries answer when their files have been read, and the guess has then been checked. One that has more to say
 * before that than fits here makes the files be inspected first. */
#pragma once

#include <stdio.h>

#include "userspace/engine/run.h"
#include "userspace/session/client.h"
#include "userspace/session/named_files.h"

struct held_output {
	struct notices notices; /* they go straight to the client unless it is holding */
	struct session_client *client;
	struct named_files *files;
	bool wrong; /* the guess has turned out to be, and the run has been made to fail */

	struct sink sink;
	struct run_check check;
	struct run *run;
	struct sink *output; /* the client's, once it has been opened */

	FILE *log; /* of calls, in memory; NULL unless it is holding */
	char *bytes;
	size_t size, logged;
};

void held_output_init(struct held_output *held, struct session_client *client, struct named_files *files);
/* Starts holding. */
bool held_output_hold(struct held_output *held, struct error *error);
/* Stops holding, and forgets what it held. */
void held_output_drop(struct held_output *held);

/* Gives the run, which has its plan, somewhere to send its answers: the client's sink, unless it is holding. */
bool held_output_connect(struct held_output *held, struct run *run, struct error *error);
/* Finds out whether the guess is right, and if so passes on what it holds. If not, it fails and sets `wrong`. */
bool held_output_release(struct held_output *held, struct error *error);
