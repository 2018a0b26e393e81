/* Exports captures: the exporter is the engine's output. */
#include "userspace/export/ipfix/ipfix.h"

static bool confirm(struct sink *sink, struct error *error)
{
	return ipfix_session_confirm(&((struct ipfix *)sink)->session, error);
}

bool ipfix_export_files(struct ipfix *ipfix, struct run *run, struct error *error)
{
	struct error failure;

	if (!ipfix_rows_bind(&ipfix->rows, &run->plan->heading, error) || !ipfix_start(ipfix, 0, 0, error) ||
	    !ipfix_session_open(&ipfix->session, error))
		return false;
	run->output = &ipfix->sink;
	run->flush = confirm;

	bool good = run_files(run, error);

	if (!run->answered || ipfix_drain(ipfix, &failure)) /* also what came before damage */
		return good;
	*error = failure;
	return false;
}
