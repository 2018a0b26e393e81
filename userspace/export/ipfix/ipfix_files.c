/* Exports captures: the exporter is the client of a query's session. */
#include "userspace/export/ipfix/ipfix.h"

static bool confirm(struct sink *sink, struct error *error)
{
	return ipfix_session_confirm(&CONTAINER_OF(sink, struct ipfix, sink)->session, error);
}

static struct sink *open_exporter(struct session_client *client, const struct heading *heading, struct error *error)
{
	struct ipfix *ipfix = CONTAINER_OF(client, struct ipfix, client);
	bool good = ipfix_rows_bind(&ipfix->rows, heading, error) && ipfix_start(ipfix, 0, 0, error) &&
		    ipfix_session_open(&ipfix->session, error);

	return good ? &ipfix->sink : NULL;
}

struct session_client *ipfix_client(struct ipfix *ipfix, struct progress *progress)
{
	ipfix->client = (struct session_client){ .needs_plan = true,
						 .open = open_exporter,
						 .flush = confirm,
						 .notices = ipfix->session.notices,
						 .progress = progress };
	return &ipfix->client;
}

bool ipfix_export_files(struct ipfix *ipfix, struct session *query, struct error *error)
{
	const struct plan *plan = session_plan(query);
	struct error failure;

	if (!plan->scan_count || plan->input_count)
		return error_set(error, ERROR_USAGE, "with -r, the flow query must read packets, and nothing else");

	bool good = session_run(query, error);

	if (!session_outcome(query)->answered || ipfix_drain(ipfix, &failure)) /* also what came before damage */
		return good;
	*error = failure;
	return false;
}
