/*
 * metrics.c
 *		The state of the service, in Prometheus's text format.
 */
#include <inttypes.h>
#include <string.h>

#include "service/service.h"

/* Writes a metric's HELP and TYPE lines.  A counter's name ends in _total. */
static void
describe(FILE *body, const char *name, const char *help)
{
	fprintf(body, "# HELP idgen_%s %s\n# TYPE idgen_%s %s\n", name, help, name,
			strstr(name, "_total") ? "counter" : "gauge");
}

static void
add(FILE *body, const char *name, double value, const char *help)
{
	describe(body, name, help);
	fprintf(body, "idgen_%s %.16g\n", name, value);
}

void
write_metrics(const Service *service, FILE *body)
{
	idgen_status_report status;

	idgen_status(service->generator, &status, sizeof(status));

	add(body, "ready", strcmp(status.state, "ready") == 0,
		"Whether IDs can be made now.");
	add(body, "worker_id", status.worker_id, "The leased worker ID, or -1.");
	add(body, "lease_remaining_seconds", status.lease_remaining_ms / 1000.0,
		"How long IDs can be made without a registry.");
	add(body, "clock_skew_seconds", status.clock_skew_ms / 1000.0,
		"This clock minus the registry's.");
	add(body, "clock_behind_seconds", status.clock_behind_ms / 1000.0,
		"How far the clock is behind the last ID.");
	add(body, "clock_lead_seconds", status.clock_lead_ms / 1000.0,
		"How far IDs are running ahead of the clock.");
	add(body, "ids_issued_total", service->ids_issued, "IDs handed out.");
	add(body, "sequence_waits_total", status.sequence_waits,
		"Waits for the next millisecond.");
	add(body, "clock_waits_total", status.clock_waits,
		"Waits for a clock that was slightly behind.");
	add(body, "clock_refusals_total", status.clock_refusals,
		"Calls refused because the clock was behind.");
	add(body, "lease_refusals_total", status.lease_refusals,
		"Calls refused because there was no lease.");
	add(body, "claims_total", status.claims, "Leases obtained.");
	add(body, "renewals_total", status.renewals, "Leases renewed.");
	add(body, "registry_failures_total", status.registry_failures,
		"Requests to a registry that failed or were refused.");
	add(body, "http_connections", service->connections, "Open connections.");
	add(body, "http_connections_refused_total", service->connections_refused,
		"Connections refused at the limit.");
	add(body, "http_connections_timed_out_total",
		service->connections_timed_out,
		"Connections closed for not completing a request in time.");

	describe(body, "http_replies_total", "Replies, by class of status.");
	for (const char *digit = "245"; *digit != '\0'; digit++)
		fprintf(body, "idgen_http_replies_total{status=\"%cxx\"} %" PRId64 "\n",
				*digit, service->replies[*digit - '0']);
}
