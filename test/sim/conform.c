/*
 * conform.c
 *		Usage: conform CONNINFO [SEEDS]
 *
 * Makes the same random calls to the model and to the real registry, and
 * compares every reply and every row.  The real one's clock and lineage are
 * replaced and its picks are seeded; the model is told which it picked.
 */
#include <inttypes.h>
#include <libpq-fe.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "core/notice.h"
#include "core/random.h"
#include "registry/statement.h"
#include "sim/model.h"
#include "unit/tap.h"

#define DEFAULT_SEEDS 40
#define CALLS 200
#define SESSIONS 3
#define NONCES 4

static PGconn *sessions[SESSIONS];
static uint64_t seed;
static Model model;
static int64_t clock_ms;
static int bits;
static int promotions;
static IdgenGrant grants[CALLS];
static int grant_count;
static int outcomes[IDGEN_OUTCOME_FAILED + 1];

static int64_t
between(int64_t low, int64_t high)
{
	return idgen_random_between(&seed, low, high);
}

static PGresult *
checked(PGresult *result)
{
	if (PQresultStatus(result) != PGRES_TUPLES_OK &&
		PQresultStatus(result) != PGRES_COMMAND_OK)
	{
		printf("Bail out! %s\n", PQresultErrorMessage(result));
		exit(1);
	}
	return result;
}

IDGEN_PRINTF(2, 3)
static void
execute(int session, const char *format, ...)
{
	char sql[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(sql, sizeof(sql), format, arguments);
	va_end(arguments);
	PQclear(checked(PQexec(sessions[session], sql)));
}

static void
set_surroundings(int session)
{
	execute(session, "SET test.clock = %" PRId64 "; SET test.lineage = %d",
			clock_ms, promotions);
}

static void
end_session(int session)
{
	execute(session, "DISCARD ALL");
	model_end_session(&model, session + 1);
}

static void
start_afresh(void)
{
	bool embedded = between(0, 2) == 0;

	bits = embedded ? (int) between(12, 16) : 15;
	model_init(&model, !embedded, 1, bits);
	model.embedded = embedded;
	model.lease_ms = embedded ? MODEL_EMBEDDED_LEASE_MS : between(1000, 120000);
	model.grace_ms = embedded ? 0 : between(0, 1) * 5000;
	model.lineage = promotions;
	model.lineage_checked_ms = model.created_ms = clock_ms =
		INT64_C(200000000000);
	grant_count = 0;

	for (int session = 0; session < SESSIONS; session++)
	{
		end_session(session);
		execute(session, "SELECT setseed(%" PRId64 " / 1e9)",
				between(0, 1000000000));
	}
	set_surroundings(0);
	execute(0, "TRUNCATE idgen_registry.settings, idgen_registry.workers");
	if (embedded)
		execute(0, "SELECT idgen_registry.open_embedded(%" PRId64 ", %d)",
				IDGEN_EPOCH_MS, bits);
	else
		execute(0,
				"SELECT idgen_registry.init('{1}', %d, '%" PRId64
				" ms', '%" PRId64 " ms', to_timestamp(%" PRId64 " / 1000.0))",
				bits, model.lease_ms, model.grace_ms, IDGEN_EPOCH_MS);
}

static IdgenCall
random_call(void)
{
	IdgenCall call = {
		.kind = (IdgenCallKind) between(IDGEN_CALL_PROBE,
										grant_count > 0 ? IDGEN_CALL_RELEASE
														: IDGEN_CALL_CLAIM),
		.clock_ms = clock_ms + between(-6, 6) * 1000 + between(-1, 1),
		.last_id_ms = between(0, 1) * (clock_ms + between(-9, 3) * 1000),
		.max_lead_ms = (int) between(0, 1) * 5000,
		.sequence_bits = bits,
		.avoid_worker_id = (int) between(3, 8),
		.accept_clock = between(0, 5) == 0,
	};
	const ModelRow *row;

	if (grant_count == 0)
		return call;
	call.grant =
		grants[between(grant_count > 4 ? grant_count - 4 : 0, grant_count - 1)];
	if (call.kind == IDGEN_CALL_RELEASE && between(0, 2) > 0)
		call.kind = IDGEN_CALL_RENEW;

	row = &model.rows[call.grant.worker_id - model.first_worker];
	call.grant.counter = idgen_max(0, row->counter + between(-1, 3));
	call.grant.nonce = between(1, NONCES);
	if (between(0, 1) == 0)
		call.grant.ceiling_ms = idgen_max(row->ceiling_ms, call.grant.floor_ms);

	/* On and around every boundary that the registry tests. */
	switch (between(0, 15))
	{
		case 0:
			call.grant.ceiling_ms = call.clock_ms + between(-1, 1);
			break;
		case 1:
			call.grant.ceiling_ms = clock_ms - model.grace_ms + between(-1, 1);
			break;
		case 2:
			call.grant.ceiling_ms += between(-15000, 15000);
			break;
		case 3:
			call.grant.ceiling_ms =
				clock_ms + model.lease_ms + 2 * MODEL_MAX_SKEW_MS + 1;
			break;
		case 4:
			if (model.rows[0].ceiling_ms > 0)
				call.clock_ms = clock_ms =
					model.rows[0].ceiling_ms + model.grace_ms + between(0, 1);
			break;
		default:
			break;
	}
	return call;
}

static void
call_registry(int session, const IdgenCall *call, IdgenReply *reply)
{
	IdgenStatement statement;
	const char *columns[IDGEN_REPLY_COLUMNS];
	PGresult *result;

	if (model.embedded)
		idgen_statement_build_embedded(&statement, call, promotions);
	else
		idgen_statement_build(&statement, call, IDGEN_REGISTRY_FORMAT);

	set_surroundings(session);
	result = PQexecParams(sessions[session], statement.sql, statement.count,
						  NULL, statement.parameters, NULL, NULL, 0);
	if (strstr(PQresultErrorMessage(result), "is beyond any lease") != NULL)
	{
		idgen_reply_fail(reply, call, "out of bounds");
		PQclear(result);
		return;
	}

	checked(result);
	for (int i = 0; i < IDGEN_REPLY_COLUMNS; i++)
		columns[i] = PQgetvalue(result, 0, i);
	idgen_reply_parse(reply, call, columns);
	PQclear(result);
}

static bool
same_reply(const IdgenReply *a, const IdgenReply *b)
{
	return a->outcome == b->outcome &&
		   a->grant.worker_id == b->grant.worker_id &&
		   a->grant.floor_ms == b->grant.floor_ms &&
		   a->grant.ceiling_ms == b->grant.ceiling_ms &&
		   a->datacenters == b->datacenters && a->created_ms == b->created_ms &&
		   a->clock_ms == b->clock_ms;
}

static bool
same_rows(void)
{
	PGresult *result = checked(PQexec(
		sessions[0],
		"SELECT concat_ws(' ', floor_ms, ceiling_ms, coalesce(seen_ms, -1), claimed_ms, written_ms, "
		"held_until_ms, coalesce(copy_detected_ms, -1), counter, "
		"(token_hash IS NOT NULL)::int, coalesce(l.pid, 0)) "
		"FROM idgen_registry.workers LEFT JOIN pg_locks l "
		"ON locktype = 'advisory' AND objid = worker_id ORDER BY worker_id"));
	bool same = PQntuples(result) == model.row_count;

	for (int i = 0; same && i < model.row_count; i++)
	{
		const ModelRow *row = &model.rows[i];
		int64_t columns[] = {row->floor_ms,
							 row->ceiling_ms,
							 idgen_max(row->seen_ms, -1),
							 row->claimed_ms,
							 row->written_ms,
							 row->held_until_ms,
							 idgen_max(row->copy_detected_ms, -1),
							 row->counter,
							 row->token[0] != '\0',
							 row->locked_by != MODEL_NO_SESSION
								 ? PQbackendPID(sessions[row->locked_by - 1])
								 : 0};
		char *text = PQgetvalue(result, i, 0);

		for (size_t column = 0; column < sizeof(columns) / sizeof(columns[0]);
			 column++)
			same = same && strtoll(text, &text, 10) == columns[column];
	}
	PQclear(result);
	return same;
}

static bool
one_call_agrees(void)
{
	int session = (int) between(0, SESSIONS - 1);
	IdgenCall call;
	IdgenReply real;
	IdgenReply modelled;

	clock_ms += between(-1000, 3000);
	if (between(0, 4) == 0)
		end_session((int) between(0, SESSIONS - 1));
	if (between(0, 70) == 0)
		promotions++;
	if (model.embedded && between(0, 50) == 0)
	{
		execute(0, "TRUNCATE idgen_registry.workers");
		model_empty_rows(&model);
		execute(0, "SELECT idgen_registry.open_embedded(%" PRId64 ", %d)",
				IDGEN_EPOCH_MS, bits);
	}

	call = random_call();
	call_registry(session, &call, &real);
	model_call(&model, &call,
			   &(ModelContext){session + 1, clock_ms, promotions,
							   real.grant.worker_id > 0 ? real.grant.worker_id
														: model.first_worker,
							   real.grant.token},
			   &modelled);

	outcomes[real.outcome]++;
	if (call.kind == IDGEN_CALL_CLAIM && real.outcome == IDGEN_OUTCOME_OK)
		grants[grant_count++] = real.grant;
	return same_reply(&real, &modelled) && same_rows();
}

int
main(int argc, char **argv)
{
	long seeds = argc > 2 ? strtol(argv[2], NULL, 10) : DEFAULT_SEEDS;
	int disagreements = 0;

	for (int session = 0; session < SESSIONS; session++)
		sessions[session] = PQconnectdb(argc > 1 ? argv[1] : "missing");
	execute(
		0,
		"CREATE OR REPLACE FUNCTION idgen_registry.clock_ms(epoch_unix_ms bigint) "
		"RETURNS bigint RETURN current_setting('test.clock')::bigint; "
		"CREATE OR REPLACE FUNCTION idgen_registry.lineage() "
		"RETURNS text RETURN current_setting('test.lineage')");

	for (int run = 1; run <= seeds; run++)
	{
		int agreed = 0;

		seed = run;
		start_afresh();
		while (agreed < CALLS && one_call_agrees())
			agreed++;
		if (agreed < CALLS)
			printf("# seed %d: call %d differs\n", run, agreed + 1);
		disagreements += agreed < CALLS;
		free(model.rows);
	}

	CHECK(disagreements == 0);
	for (int outcome = 0; outcome <= IDGEN_OUTCOME_FAILED; outcome++)
		CHECK(outcomes[outcome] >= 20 || outcome == IDGEN_OUTCOME_MISMATCH);
	for (int session = 0; session < SESSIONS; session++)
		PQfinish(sessions[session]);
	return tap_finish();
}
