/*
 * routes.c
 *		The answers to requests; openapi.json describes them.
 */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "service/query.h"
#include "service/service.h"

#define JSON_TYPE "application/json"
#define MAX_DIGITS 19

typedef void (*Handler)(Service *service, struct evhttp_request *request);

static void
send_reply(Service *service, struct evhttp_request *request, int status,
		   const char *type)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	evutil_socket_t socket =
		bufferevent_getfd(evhttp_connection_get_bufferevent(
			evhttp_request_get_connection(request)));

	evhttp_add_header(headers, "Content-Type", type);

	/* A cached reply is a repeated ID. */
	evhttp_add_header(headers, "Cache-Control", "no-store");
	if (status == HTTP_SERVUNAVAIL)
		evhttp_add_header(headers, "Retry-After", "1");
	if (status == HTTP_BADMETHOD)
		evhttp_add_header(headers, "Allow", "GET");
	if (service->draining)
		evhttp_add_header(headers, "Connection", "close");

	service->replies[status / 100]++;
	evhttp_send_reply(request, status, NULL, NULL);

	/*
	 * The socket is almost always writable.  Trying it now, rather than asking
	 * epoll first, spares a system call and a turn of the loop.
	 */
	event_base_active_by_fd(service->events, socket, EV_WRITE);
}

static int
append_to_buffer(const char *text, size_t length, void *buffer)
{
	return evbuffer_add(buffer, text, length);
}

/* Takes over the value. */
static void
send_json(Service *service, struct evhttp_request *request, int status,
		  json_t *value)
{
	struct evbuffer *body = evhttp_request_get_output_buffer(request);

	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
	{
		json_dump_callback(value, append_to_buffer, body, JSON_COMPACT);
		evbuffer_add(body, "\n", 1);
	}
	json_decref(value);
	send_reply(service, request, status, JSON_TYPE);
}

static void
send_error(Service *service, struct evhttp_request *request, int status,
		   const char *error, const char *message)
{
	send_json(service, request, status,
			  json_pack("{ssss}", "error", error, "message", message));
}

/*
 * Write the IDs as a JSON list, and return its end.  Most are one above the one
 * before, so counting up in the text saves most of the formatting.
 */
static char *
format_ids(char *out, const int64_t *ids, const IdsQuery *query)
{
	const char *quote = query->as_numbers ? "" : "\"";
	char item[MAX_DIGITS + sizeof("\"\",")];
	char *last_digit = item;
	int length = 0;

	for (int i = 0; i < query->count; i++)
	{
		if (i > 0 && ids[i] == ids[i - 1] + 1 && *last_digit != '9')
			++*last_digit;
		else
		{
			length = snprintf(item, sizeof(item), "%s%" PRId64 "%s,", quote,
							  ids[i], quote);
			last_digit = item + length - strlen(quote) - 2;
		}
		out = mempcpy(out, item, length);
	}
	return out - 1;
}

static void
get_ids(Service *service, struct evhttp_request *request)
{
	static int64_t ids[MAX_COUNT];
	static char body[MAX_COUNT * (MAX_DIGITS + 3) + 16];
	IdsQuery query;
	const char *fault = parse_ids_query(
		evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request)), &query);
	idgen_result result;
	char *end;

	if (fault != NULL)
	{
		send_error(service, request, HTTP_BADREQUEST, "bad_request", fault);
		return;
	}
	result = idgen_next_batch(service->generator, ids, query.count);
	if (result != IDGEN_OK)
	{
		send_error(service, request, HTTP_SERVUNAVAIL,
				   result == IDGEN_ERROR_CLOCK_BEHIND ? "clock_behind"
				   : result == IDGEN_ERROR_TIME_RANGE ? "clock_out_of_range"
													  : "no_lease",
				   idgen_error_message());
		return;
	}

	service->ids_issued += query.count;
	end = stpcpy(format_ids(stpcpy(body, "{\"ids\":["), ids, &query), "]}\n");
	evbuffer_add(evhttp_request_get_output_buffer(request), body, end - body);
	send_reply(service, request, HTTP_OK, JSON_TYPE);
}

static const char *
path_of(const struct evhttp_request *request)
{
	const char *path =
		evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));

	return path != NULL ? path : "";
}

static void
get_id(Service *service, struct evhttp_request *request)
{
	int64_t id;
	const char *fault = parse_id(path_of(request) + strlen("/ids/"), &id);
	idgen_id_parts parts;
	char seconds[sizeof("2020-01-01T00:00:00")];
	struct tm calendar;

	if (fault != NULL)
	{
		send_error(service, request, HTTP_BADREQUEST, "bad_request", fault);
		return;
	}
	idgen_parts(id, service->options.generator.sequence_bits, &parts);
	strftime(seconds, sizeof(seconds), "%FT%T",
			 gmtime_r(&(time_t){parts.unix_ms / 1000}, &calendar));

	send_json(service, request, HTTP_OK,
			  json_pack("{sososisisi}", "id", json_sprintf("%" PRId64, id),
						"created_at",
						json_sprintf("%s.%03dZ", seconds,
									 (int) (parts.unix_ms % 1000)),
						"datacenter", parts.datacenter, "worker_id",
						parts.worker_id, "sequence", parts.sequence));
}

static void
get_health(Service *service, struct evhttp_request *request)
{
	idgen_status_report status;
	const char *state;

	idgen_status(service->generator, &status, sizeof(status));
	state = service->draining ? "stopping" : status.state;
	send_json(
		service, request,
		strcmp(state, "ready") == 0 ? HTTP_OK : HTTP_SERVUNAVAIL,
		json_pack("{sssosIss?}", "state", state, "worker_id",
				  status.worker_id >= 0 ? json_integer(status.worker_id)
										: json_null(),
				  "lease_remaining_ms", (json_int_t) status.lease_remaining_ms,
				  "last_error",
				  status.last_error[0] != '\0' ? status.last_error : NULL));
}

static void
get_metrics(Service *service, struct evhttp_request *request)
{
	write_metrics(service, evhttp_request_get_output_buffer(request));
	send_reply(service, request, HTTP_OK, "text/plain; version=0.0.4");
}

static Handler
find_handler(const char *path)
{
	if (strcmp(path, "/ids") == 0 || strcmp(path, "/ids/") == 0)
		return get_ids;
	if (strncmp(path, "/ids/", strlen("/ids/")) == 0 &&
		strchr(path + strlen("/ids/"), '/') == NULL)
		return get_id;
	if (strcmp(path, "/healthz") == 0)
		return get_health;
	if (strcmp(path, "/metrics") == 0)
		return get_metrics;
	return NULL;
}

void
route_request(struct evhttp_request *request, void *service)
{
	Handler handler = find_handler(path_of(request));

	if (handler == NULL)
		send_error(service, request, HTTP_NOTFOUND, "not_found",
				   "the paths are /ids, /ids/ID, /healthz and /metrics");
	else if (evhttp_request_get_command(request) != EVHTTP_REQ_GET)
		send_error(service, request, HTTP_BADMETHOD, "method_not_allowed",
				   "only GET is allowed");
	else
		handler(service, request);
}
