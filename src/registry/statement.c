/*
 * statement.c
 *		The registry's calls as SQL, and its rows as replies, for any transport.
 */
#include "registry/statement.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "core/notice.h"

/* By name, and through JSON for the columns that format 1 lacks. */
#define SELECT_REPLY(call)                                                     \
	"SELECT outcome, detail, worker_id, token, floor_ms, ceiling_ms, "         \
	"datacenter_mask, created_ms, clock_ms, "                                  \
	"to_jsonb(reply) ->> 'format_version', "                                   \
	"to_jsonb(reply) ->> 'system_identifier' "                                 \
	"FROM idgen_registry." call " reply"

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
	COLUMN_FORMAT,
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
add_layout_and_clock(IdgenStatement *statement, const IdgenCall *call)
{
	add_number(statement, IDGEN_EPOCH_MS);
	add_number(statement, call->sequence_bits);
	add_number(statement, call->clock_ms);
}

static void
build_claim(IdgenStatement *statement, const IdgenCall *call)
{
	statement->sql =
		SELECT_REPLY("claim($1::int8, $2::int4, $3::int8, $4::text, "
					 "$5::int4, $6::int4, $7::boolean, $8::boolean)");
	add_layout_and_clock(statement, call);
	add_host(statement);
	add_number(statement, getpid());
	add_number(statement, call->avoid_worker_id);
	add_number(statement, call->accept_clock);
	add_number(statement, call->kind == IDGEN_CALL_PROBE);
}

void
idgen_statement_build(IdgenStatement *statement, const IdgenCall *call,
					  int format)
{
	bool counted = format > 1;

	statement->count = 0;
	if (call->kind == IDGEN_CALL_PROBE || call->kind == IDGEN_CALL_CLAIM)
	{
		build_claim(statement, call);
		return;
	}

	add_number(statement, call->grant.worker_id);
	add_text(statement, call->grant.token);
	if (call->kind == IDGEN_CALL_RENEW)
	{
		statement->sql =
			counted
				? SELECT_REPLY(
					  "renew($1::int4, $2::uuid, $3::int8, $4::int8, $5::int8, $6::int8)")
				: SELECT_REPLY("renew($1::int4, $2::uuid, $3::int8, $4::int8)");
		add_number(statement, call->clock_ms);
	}
	else
		statement->sql =
			counted
				? SELECT_REPLY(
					  "release($1::int4, $2::uuid, $3::int8, $4::int8, $5::int8)")
				: SELECT_REPLY("release($1::int4, $2::uuid, $3::int8)");
	add_number(statement, call->grant.ceiling_ms);

	if (counted)
	{
		add_number(statement, call->grant.counter);
		add_number(statement, call->grant.nonce);
	}
}

void
idgen_statement_build_embedded(IdgenStatement *statement, const IdgenCall *call,
							   int promotions)
{
	/* No copy can reach this registry, so a release needs no counter. */
	if (call->kind == IDGEN_CALL_RELEASE)
	{
		idgen_statement_build(statement, call, 1);
		return;
	}

	statement->count = 0;
	add_layout_and_clock(statement, call);
	add_number(statement, call->last_id_ms);
	if (call->kind == IDGEN_CALL_RENEW)
	{
		statement->sql = SELECT_REPLY(
			"renew_embedded($1::int8, $2::int4, $3::int8, $4::int8, $5::int4, $6::uuid, $7::int8, $8::text)");
		add_number(statement, call->grant.worker_id);
		add_text(statement, call->grant.token);
		add_number(statement, call->grant.ceiling_ms);
		add_host(statement);
		return;
	}

	statement->sql = SELECT_REPLY(
		"claim_embedded($1::int8, $2::int4, $3::int8, $4::int8, $5::int4, $6::int4, $7::text, $8::boolean, $9::boolean)");
	add_number(statement, call->max_lead_ms);
	add_number(statement, promotions);
	add_host(statement);
	add_number(statement, call->accept_clock);
	add_number(statement, call->kind == IDGEN_CALL_PROBE);
}

void
idgen_reply_fail(IdgenReply *reply, const IdgenCall *call, const char *why)
{
	*reply = (IdgenReply){
		.registry = call->registry,
		.serial = call->serial,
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
parse_numbers(IdgenReply *reply, const IdgenCall *call,
			  const char *const *columns)
{
	const int64_t far_ms = INT64_C(1) << 60;
	int64_t worker_id;
	int64_t datacenters;

	if (!parse_number(columns[COLUMN_WORKER_ID], 0,
					  idgen_max_worker(call->sequence_bits), &worker_id) ||
		!parse_number(columns[COLUMN_DATACENTERS], 1, UINT32_MAX, &datacenters))
		return false;
	reply->grant.worker_id = (int) worker_id;
	reply->datacenters = (uint32_t) datacenters;

	return parse_number(columns[COLUMN_FLOOR], 0, IDGEN_MAX_MS,
						&reply->grant.floor_ms) &&
		   parse_number(columns[COLUMN_CEILING], 0, far_ms,
						&reply->grant.ceiling_ms) &&
		   parse_number(columns[COLUMN_CREATED], -far_ms, far_ms,
						&reply->created_ms) &&
		   parse_number(columns[COLUMN_CLOCK], -far_ms, far_ms,
						&reply->clock_ms);
}

void
idgen_reply_parse(IdgenReply *reply, const IdgenCall *call,
				  const char *const columns[IDGEN_REPLY_COLUMNS])
{
	/* An outcome that a later registry adds is a failure, with its detail. */
	idgen_reply_fail(reply, call, columns[COLUMN_DETAIL]);
	for (int outcome = 0; outcome < IDGEN_OUTCOME_FAILED; outcome++)
		if (strcmp(columns[COLUMN_OUTCOME], outcome_names[outcome]) == 0)
			reply->outcome = (IdgenOutcome) outcome;

	idgen_format_line(reply->grant.token, sizeof(reply->grant.token), "%s",
					  columns[COLUMN_TOKEN]);
	if (!parse_numbers(reply, call, columns))
		idgen_reply_fail(reply, call, "the registry's reply is malformed");

	reply->grant.counter = 1;
	reply->format =
		(int) idgen_max(1, strtol(columns[COLUMN_FORMAT], NULL, 10));
	reply->system_identifier =
		strtoll(columns[COLUMN_SYSTEM_IDENTIFIER], NULL, 10);
}
