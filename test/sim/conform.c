/*
 * conform.c
 *		Usage: conform CONNINFO [SEEDS]
 *
 * Makes the same random requests to the model and to the real registry, and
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
#include "client/statement.h"
#include "sim/model.h"
#include "unit/tap.h"

#define DEFAULT_SEEDS 40
#define REQUESTS 200
#define SESSIONS 3
#define NONCES 4

static PGconn *sessions[SESSIONS];
static uint64_t seed;
static Model model;
static int64_t clock_ms;
static int bits;
static int promotions;
static IdgenLease leases[REQUESTS];
static int lease_count;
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
	lease_count = 0;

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

static IdgenRequest
random_request(void)
{
	IdgenRequest request = {
		.kind = (IdgenRequestKind) between(
			IDGEN_REQUEST_PROBE,
			lease_count > 0 ? IDGEN_REQUEST_RELEASE : IDGEN_REQUEST_CLAIM),
		.clock_ms = clock_ms + between(-6, 6) * 1000 + between(-1, 1),
		.last_id_ms = between(0, 1) * (clock_ms + between(-9, 3) * 1000),
		.max_lead_ms = (int) between(0, 1) * 5000,
		.sequence_bits = bits,
		.avoid_worker_id = (int) between(3, 8),
		.accept_clock = between(0, 5) == 0,
	};
	const ModelRow *row;

	if (lease_count == 0)
		return request;
	request.lease =
		leases[between(lease_count > 4 ? lease_count - 4 : 0, lease_count - 1)];
	if (request.kind == IDGEN_REQUEST_RELEASE && between(0, 2) > 0)
		request.kind = IDGEN_REQUEST_RENEW;

	row = &model.rows[request.lease.worker_id - model.first_worker];
	request.lease.counter = idgen_max(0, row->counter + between(-1, 3));
	request.lease.nonce = between(1, NONCES);
	if (between(0, 1) == 0)
		request.lease.ceiling_ms =
			idgen_max(row->ceiling_ms, request.lease.floor_ms);

	/* On and around every boundary that the registry tests. */
	switch (between(0, 15))
	{
		case 0:
			request.lease.ceiling_ms = request.clock_ms + between(-1, 1);
			break;
		case 1:
			request.lease.ceiling_ms =
				clock_ms - model.grace_ms + between(-1, 1);
			break;
		case 2:
			request.lease.ceiling_ms += between(-15000, 15000);
			break;
		case 3:
			request.lease.ceiling_ms =
				clock_ms + model.lease_ms + 2 * MODEL_MAX_SKEW_MS + 1;
			break;
		case 4:
			if (model.rows[0].ceiling_ms > 0)
				request.clock_ms = clock_ms =
					model.rows[0].ceiling_ms + model.grace_ms + between(0, 1);
			break;
		default:
			break;
	}
	return request;
}

static void
request_registry(int session, const IdgenRequest *request, IdgenReply *reply)
{
	IdgenStatement statement;
	const char *columns[IDGEN_REPLY_COLUMNS];
	PGresult *result;

	if (model.embedded)
		idgen_statement_build_embedded(&statement, request, promotions);
	else
		idgen_statement_build(&statement, request);

	set_surroundings(session);
	result = PQexecParams(sessions[session], statement.sql, statement.count,
						  NULL, statement.parameters, NULL, NULL, 0);
	if (strstr(PQresultErrorMessage(result), "is beyond any lease") != NULL)
	{
		idgen_reply_fail(reply, request, "out of bounds");
		PQclear(result);
		return;
	}

	checked(result);
	for (int i = 0; i < IDGEN_REPLY_COLUMNS; i++)
		columns[i] = PQgetvalue(result, 0, i);
	idgen_reply_parse(reply, request, columns);
	PQclear(result);
}

static bool
same_reply(const IdgenReply *a, const IdgenReply *b)
{
	return a->outcome == b->outcome &&
		   a->lease.worker_id == b->lease.worker_id &&
		   a->lease.floor_ms == b->lease.floor_ms &&
		   a->lease.ceiling_ms == b->lease.ceiling_ms &&
		   a->datacenters == b->datacenters && a->created_ms == b->created_ms &&
		   a->clock_ms == b->clock_ms;
}

static bool
same_rows(void)
{
	PGresult *result = checked(PQexec(
		sessions[0],
		"SELECT concat_ws(' ', floor_ms, ceiling_ms, coalesce(seen_ms, -1), claimed_ms, written_ms, "
		"held_until_ms, coalesce(copy_detected_ms, -1), counter, contested::int, "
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
							 row->contested,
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
one_request_agrees(void)
{
	int session = (int) between(0, SESSIONS - 1);
	IdgenRequest request;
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

	request = random_request();
	request_registry(session, &request, &real);
	model_request(&model, &request,
				  &(ModelContext){session + 1, clock_ms, promotions,
								  real.lease.worker_id > 0
									  ? real.lease.worker_id
									  : model.first_worker,
								  real.lease.token},
				  &modelled);

	outcomes[real.outcome]++;
	if (request.kind == IDGEN_REQUEST_CLAIM && real.outcome == IDGEN_OUTCOME_OK)
		leases[lease_count++] = real.lease;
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

	for (int run = 1; run <= seeds && disagreements == 0; run++)
	{
		int agreed = 0;

		seed = run;
		start_afresh();
		while (agreed < REQUESTS && one_request_agrees())
			agreed++;
		if (agreed < REQUESTS)
			printf("# seed %d: call %d differs\n", run, agreed + 1);
		disagreements += agreed < REQUESTS;
		free(model.rows);
	}

	CHECK(disagreements == 0);
	for (int outcome = 0; outcome <= IDGEN_OUTCOME_FAILED; outcome++)
		CHECK(outcomes[outcome] >= 20);
	for (int session = 0; session < SESSIONS; session++)
		PQfinish(sessions[session]);
	return tap_finish();
}
