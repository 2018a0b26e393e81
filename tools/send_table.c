/* pktql send-table NAME PATH: what the daemon runs to read a table. */
#include <unistd.h>

#include "tools/command.h"
#include "userspace/client/table_sender.h"
#include "userspace/control/table_transfer.h"
#include "userspace/output/message.h"

int command_send_table(int argc, char **argv)
{
	if (argc != 3 || isatty(STDOUT_FILENO)) {
		message_print(stderr, TABLE_TRANSFER_COMMAND " is run by pktqld, to read the tables of its config");
		return ERROR_USAGE;
	}
	return table_sender_run(argv[1], argv[2], stdout) ? 0 : ERROR_RUNTIME;
}
