/*
 * statement.c
 *		The registry's requests as SQL, and its rows as replies.
 */
#include "client/statement.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "core/notice.h"

/* By name, so that a later format can add columns. */
#define SELECT_REPLY(request)                                                  \
	"SELECT outcome, detail, worker_id, token, floor_ms, ceiling_ms, "         \
	"datacenter_mask, created_ms, clock_ms, system_identifier "                \
	"FROM idgen_registry." request

enum
{
	COLUMN_OUTCOME,
	COLUMN_DETAIL,
	COLUMN_WORKER_ID,
	COLUMN_TOKEN,
	COLUMN_FLOOR,
	COLUMN_CEILING,
	COLUMN_DATACENTERS,
	COLUMN_CREATED,
	COLUMN_CLOCK,
	COLUMN_SYSTEM_IDENTIFIER
};

static const char *const outcome_names[IDGEN_OUTCOME_FAILED] = {
	[IDGEN_OUTCOME_OK] = "ok",
	[IDGEN_OUTCOME_LOST] = "lost",
	[IDGEN_OUTCOME_CLOCK_BEHIND] = "clock_behind",
	[IDGEN_OUTCOME_COPIED] = "copied",
	[IDGEN_OUTCOME_FULL] = "full",
	[IDGEN_OUTCOME_QUARANTINED] = "quarantined",
	[IDGEN_OUTCOME_SKEWED] = "skewed",
	[IDGEN_OUTCOME_MISMATCH] = "mismatch",
};

static char *
next_parameter(IdgenStatement *statement)
{
	statement->parameters[statement->count] =
		statement->storage[statement->count];
	return statement->storage[statement->count++];
}

static void
add_text(IdgenStatement *statement, const char *text)
{
	idgen_format_line(next_parameter(statement), IDGEN_PARAMETER_SIZE, "%s",
					  text);
}

static void
add_number(IdgenStatement *statement, int64_t number)
{
	snprintf(next_parameter(statement), IDGEN_PARAMETER_SIZE, "%" PRId64,
			 number);
}

static void
add_host(IdgenStatement *statement)
{
	struct utsname machine = {0};

	uname(&machine);
	add_text(statement, machine.nodename);
}

static void
add_layout_and_clock(IdgenStatement *statement, const IdgenRequest *request)
{
	add_number(statement, IDGEN_EPOCH_MS);
	add_number(statement, request->sequence_bits);
	add_number(statement, request->clock_ms);
}

static void
build_claim(IdgenStatement *statement, const IdgenRequest *request)
{
	statement->sql =
		SELECT_REPLY("claim($1::int8, $2::int4, $3::int8, $4::text, "
					 "$5::int4, $6::int4, $7::boolean, $8::boolean)");
	add_layout_and_clock(statement, request);
	add_host(statement);
	add_number(statement, getpid());
	add_number(statement, request->avoid_worker_id);
	add_number(statement, request->accept_clock);
	add_number(statement, request->kind == IDGEN_REQUEST_PROBE);
}

void
idgen_statement_build(IdgenStatement *statement, const IdgenRequest *request)
{
	statement->count = 0;
	if (request->kind == IDGEN_REQUEST_PROBE ||
		request->kind == IDGEN_REQUEST_CLAIM)
	{
		build_claim(statement, request);
		return;
	}

	add_number(statement, request->lease.worker_id);
	add_text(statement, request->lease.token);
	if (request->kind == IDGEN_REQUEST_RENEW)
	{
		statement->sql = SELECT_REPLY(
			"renew($1::int4, $2::uuid, $3::int8, $4::int8, $5::int8, $6::int8)");
		add_number(statement, request->clock_ms);
	}
	else
		statement->sql = SELECT_REPLY(
			"release($1::int4, $2::uuid, $3::int8, $4::int8, $5::int8)");
	add_number(statement, request->lease.ceiling_ms);
	add_number(statement, request->lease.counter);
	add_number(statement, request->lease.nonce);
}

void
idgen_statement_build_embedded(IdgenStatement *statement,
							   const IdgenRequest *request, int promotions)
{
	if (request->kind == IDGEN_REQUEST_RELEASE)
	{
		idgen_statement_build(statement, request);
		return;
	}

	statement->count = 0;
	add_layout_and_clock(statement, request);
	add_number(statement, request->last_id_ms);
	if (request->kind == IDGEN_REQUEST_RENEW)
	{
		statement->sql = SELECT_REPLY(
			"renew_embedded($1::int8, $2::int4, $3::int8, $4::int8, $5::int4, $6::uuid, $7::int8, $8::text)");
		add_number(statement, request->lease.worker_id);
		add_text(statement, request->lease.token);
		add_number(statement, request->lease.ceiling_ms);
		add_host(statement);
		return;
	}

	statement->sql = SELECT_REPLY(
		"claim_embedded($1::int8, $2::int4, $3::int8, $4::int8, $5::int4, $6::int4, $7::text, $8::boolean, $9::boolean)");
	add_number(statement, request->max_lead_ms);
	add_number(statement, promotions);
	add_host(statement);
	add_number(statement, request->accept_clock);
	add_number(statement, request->kind == IDGEN_REQUEST_PROBE);
}

void
idgen_reply_fail(IdgenReply *reply, const IdgenRequest *request,
				 const char *why)
{
	*reply = (IdgenReply){
		.registry = request->registry,
		.serial = request->serial,
		.outcome = IDGEN_OUTCOME_FAILED,
	};
	idgen_format_line(reply->detail, sizeof(reply->detail), "%s", why);
}

/* A null column reads as 0. */
static bool
parse_number(const char *text, int64_t low, int64_t high, int64_t *number)
{
	char *end;

	*number = strtoll(text, &end, 10);
	return *end == '\0' && *number >= low && *number <= high;
}

/* The bounds keep every later sum and shift of these numbers in range. */
static bool
parse_numbers(IdgenReply *reply, const IdgenRequest *request,
			  const char *const *columns)
{
	const int64_t far_ms = INT64_C(1) << 60;
	int64_t worker_id;
	int64_t datacenters;

	if (!parse_number(columns[COLUMN_WORKER_ID], 0,
					  idgen_max_worker_id(request->sequence_bits),
					  &worker_id) ||
		!parse_number(columns[COLUMN_DATACENTERS], 1, UINT32_MAX, &datacenters))
		return false;
	reply->lease.worker_id = (int) worker_id;
	reply->datacenters = (uint32_t) datacenters;

	return parse_number(columns[COLUMN_FLOOR], 0, IDGEN_MAX_MS,
						&reply->lease.floor_ms) &&
		   parse_number(columns[COLUMN_CEILING], 0, far_ms,
						&reply->lease.ceiling_ms) &&
		   parse_number(columns[COLUMN_CREATED], -far_ms, far_ms,
						&reply->created_ms) &&
		   parse_number(columns[COLUMN_CLOCK], -far_ms, far_ms,
						&reply->clock_ms);
}

void
idgen_reply_parse(IdgenReply *reply, const IdgenRequest *request,
				  const char *const columns[IDGEN_REPLY_COLUMNS])
{
	/* An outcome that a later registry adds is a failure, with its detail. */
	idgen_reply_fail(reply, request, columns[COLUMN_DETAIL]);
	for (int outcome = 0; outcome < IDGEN_OUTCOME_FAILED; outcome++)
		if (strcmp(columns[COLUMN_OUTCOME], outcome_names[outcome]) == 0)
			reply->outcome = (IdgenOutcome) outcome;

	idgen_format_line(reply->lease.token, sizeof(reply->lease.token), "%s",
					  columns[COLUMN_TOKEN]);
	if (!parse_numbers(reply, request, columns))
		idgen_reply_fail(reply, request, "the registry's reply is malformed");

	reply->lease.counter = 1;
	reply->system_identifier =
		strtoll(columns[COLUMN_SYSTEM_IDENTIFIER], NULL, 10);
}
