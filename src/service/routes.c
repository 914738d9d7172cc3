/*
 * routes.c
 *		The answers to requests; openapi.json describes them.
 */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "service/query.h"
#include "service/service.h"

#define JSON_TYPE "application/json"
#define MAX_DIGITS 19

typedef struct Request
{
	Service *service;
	struct MHD_Connection *connection;
	const char *path;
	const char *allowed; /* the methods to list in a 405 */
} Request;

/* Answers a request.  Like the send_* functions, returns MHD_NO to hang up. */
typedef enum MHD_Result (*Handler)(const Request *request);

static bool
add_headers(const Request *request, struct MHD_Response *reply, int status,
			const char *type)
{
	/* A cache would hand out the same IDs again. */
	return MHD_add_response_header(reply, "Content-Type", type) &&
		   MHD_add_response_header(reply, "Cache-Control", "no-store") &&
		   (status != MHD_HTTP_SERVICE_UNAVAILABLE ||
			MHD_add_response_header(reply, "Retry-After", "1")) &&
		   (status != MHD_HTTP_METHOD_NOT_ALLOWED ||
			MHD_add_response_header(reply, "Allow", request->allowed)) &&
		   (!request->service->draining ||
			MHD_add_response_header(reply, "Connection", "close"));
}

static enum MHD_Result
send_reply(const Request *request, int status, const char *type, char *body,
		   size_t length)
{
	struct MHD_Response *reply =
		MHD_create_response_from_buffer(length, body, MHD_RESPMEM_MUST_COPY);
	enum MHD_Result result = MHD_NO;

	if (reply == NULL)
		return MHD_NO;
	if (add_headers(request, reply, status, type))
		result = MHD_queue_response(request->connection, status, reply);
	MHD_destroy_response(reply);
	request->service->replies[status / 100]++;
	return result;
}

/* Sends a JSON reply, and frees the value. */
static enum MHD_Result
send_json(const Request *request, int status, json_t *value)
{
	char body[4096];
	size_t length = json_dumpb(value, body, sizeof(body), JSON_COMPACT);

	json_decref(value);
	if (length == 0 || length >= sizeof(body))
		return MHD_NO;
	body[length] = '\n';
	return send_reply(request, status, JSON_TYPE, body, length + 1);
}

static enum MHD_Result
send_error(const Request *request, int status, const char *error,
		   const char *message)
{
	return send_json(request, status,
					 json_pack("{ssss}", "error", error, "message", message));
}

static enum MHD_Result
send_bad_request(const Request *request, const char *message)
{
	return send_error(request, MHD_HTTP_BAD_REQUEST, "bad_request", message);
}

/* Sends 503, with the reason why the library made no IDs. */
static enum MHD_Result
send_unavailable(const Request *request, idgen_result result)
{
	bool behind = result == IDGEN_ERROR_CLOCK_BEHIND;
	const char *error = behind ? "clock_behind"
						: result == IDGEN_ERROR_TIME_RANGE
							? "clock_out_of_range"
							: "no_lease";

	return send_json(request, MHD_HTTP_SERVICE_UNAVAILABLE,
					 json_pack("{ssss+}", "error", error, "message",
							   idgen_error_message(),
							   behind ? " with --max-clock-lead" : ""));
}

/*
 * Writes each ID in decimal with a comma after it, and returns the end.  Most
 * are one above the one before, so counting up in the text saves most of the
 * formatting.
 */
static char *
write_decimal_ids(char *out, const int64_t *ids, const IdsQuery *query)
{
	const char *quote = query->format == FORMAT_NUMBER ? "" : "\"";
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
	return out;
}

/* Writes each ID's text form with a comma after it, and returns the end. */
static char *
write_text_ids(char *out, const int64_t *ids, int count)
{
	for (int i = 0; i < count; i++)
	{
		*out++ = '"';
		idgen_to_text(ids[i], out);
		out = stpcpy(out + IDGEN_TEXT_SIZE - 1, "\",");
	}
	return out;
}

static enum MHD_Result
on_argument(void *query, enum MHD_ValueKind kind, const char *name,
			const char *value)
{
	read_argument(query, name, value);
	return MHD_YES;
}

static enum MHD_Result
get_ids(const Request *request)
{
	static int64_t ids[MAX_COUNT];
	static char body[MAX_COUNT * (MAX_DIGITS + 3) + 16];
	IdsQuery query = IDS_QUERY_INIT;
	idgen_result result;
	char *end;

	MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND,
							  on_argument, &query);
	if (query.error != NULL)
		return send_bad_request(request, query.error);

	result = idgen_next_batch(request->service->generator, ids, query.count);
	if (result != IDGEN_OK)
		return send_unavailable(request, result);
	request->service->ids_issued += query.count;

	end = stpcpy(body, "{\"ids\":[");
	end = query.format == FORMAT_TEXT ? write_text_ids(end, ids, query.count)
									  : write_decimal_ids(end, ids, &query);
	end = stpcpy(end - 1, "]}\n"); /* over the last comma */
	return send_reply(request, MHD_HTTP_OK, JSON_TYPE, body, end - body);
}

/* Reads the ID in the path; returns what is wrong with it, or NULL. */
static const char *
read_id(const Request *request, int64_t *id)
{
	const char *text = request->path + strlen("/ids/");
	Format format = FORMAT_STRING;
	bool valid;

	parse_format(MHD_lookup_connection_value(request->connection,
											 MHD_GET_ARGUMENT_KIND, "format"),
				 &format);
	if (format != FORMAT_TEXT)
		valid = parse_number(text, INT64_MAX, id);
	else if (idgen_from_text(text, strlen(text), id) == IDGEN_OK)
		valid = *id >= 0;
	else
		return idgen_error_message();
	return valid ? NULL
				 : "an ID is a whole number from 0 to 9223372036854775807";
}

static enum MHD_Result
get_id(const Request *request)
{
	int64_t id;
	const char *error = read_id(request, &id);
	idgen_id_parts parts;
	char seconds[sizeof("2020-01-01T00:00:00")];
	struct tm calendar;

	if (error != NULL)
		return send_bad_request(request, error);
	idgen_parts(id, request->service->options.generator.sequence_bits, &parts);
	strftime(seconds, sizeof(seconds), "%FT%T",
			 gmtime_r(&(time_t){parts.unix_ms / 1000}, &calendar));

	return send_json(request, MHD_HTTP_OK,
					 json_pack("{sososisisi}", "id",
							   json_sprintf("%" PRId64, id), "created_at",
							   json_sprintf("%s.%03dZ", seconds,
											(int) (parts.unix_ms % 1000)),
							   "datacenter", parts.datacenter, "worker_id",
							   parts.worker_id, "sequence", parts.sequence));
}

static enum MHD_Result
get_health(const Request *request)
{
	idgen_status_report status;
	const char *state;

	idgen_status(request->service->generator, &status, sizeof(status));
	state = request->service->draining ? "stopping" : status.state;
	return send_json(
		request,
		strcmp(state, "ready") == 0 ? MHD_HTTP_OK
									: MHD_HTTP_SERVICE_UNAVAILABLE,
		json_pack("{sssosIsIss?}", "state", state, "worker_id",
				  status.worker_id >= 0 ? json_integer(status.worker_id)
										: json_null(),
				  "lease_remaining_ms", (json_int_t) status.lease_remaining_ms,
				  "clock_lead_ms", (json_int_t) status.clock_lead_ms,
				  "last_error",
				  status.last_error[0] != '\0' ? status.last_error : NULL));
}

static enum MHD_Result
get_metrics(const Request *request)
{
	char *body = NULL;
	size_t length;
	FILE *stream = open_memstream(&body, &length);
	enum MHD_Result result = MHD_NO;

	if (stream == NULL)
		return MHD_NO;
	write_metrics(request->service, stream);
	if (fclose(stream) == 0)
		result = send_reply(request, MHD_HTTP_OK, "text/plain; version=0.0.4",
							body, length);
	free(body);
	return result;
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

static enum MHD_Result
route(Request *request, const char *method)
{
	Handler handler = find_handler(request->path);

	/* HEAD /ids would make IDs that nobody receives. */
	bool head_allowed = handler != get_ids;

	if (handler == NULL)
		return send_error(request, MHD_HTTP_NOT_FOUND, "not_found",
						  "the paths are /ids, /ids/ID, /healthz and /metrics");
	if (strcmp(method, "GET") == 0 ||
		(head_allowed && strcmp(method, "HEAD") == 0))
		return handler(request);

	request->allowed = head_allowed ? "GET, HEAD" : "GET";
	return send_error(
		request, MHD_HTTP_METHOD_NOT_ALLOWED, "method_not_allowed",
		head_allowed ? "only GET and HEAD are allowed" : "only GET is allowed");
}

static const char *
header(const Request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND,
									   name);
}

/*
 * Checks a request whose headers have arrived.  After a reply at this point,
 * libmicrohttpd closes the connection without reading the body.
 */
static enum MHD_Result
check_headers(Request *request, const char *method)
{
	const char *length = header(request, "Content-Length");
	int64_t bytes;

	if (MHD_get_connection_info(request->connection,
								MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
			->header_size > MAX_HEADER_BYTES)
		return send_bad_request(
			request, "a request's line and headers may take 8192 bytes");
	if (length != NULL && !parse_number(length, MAX_BODY_BYTES, &bytes))
		return send_error(request, 413, "body_too_large",
						  "a request's body may take 1024 bytes");

	/* No route uses a body, so one of unknown length is not waited for. */
	if (header(request, "Transfer-Encoding") != NULL)
		return route(request, method);
	return MHD_YES;
}

/*
 * Answers a request.  libmicrohttpd calls it after the headers, for each piece
 * of the body, and at the end.
 */
enum MHD_Result
answer_request(void *service, struct MHD_Connection *connection,
			   const char *target, const char *method, const char *version,
			   const char *body, size_t *body_size, void **started)
{
	Request request = {service, connection, path_of(target), NULL};

	if (*started == NULL)
	{
		*started = service; /* anything but NULL */
		return check_headers(&request, method);
	}
	if (*body_size == 0)
		return route(&request, method);
	*body_size = 0; /* discarded */
	return MHD_YES;
}
