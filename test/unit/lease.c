/*
 * lease.c
 *		Traces of the lease state machine, with two registries.
 */
#include "core/lease.h"
#include "unit/tap.h"

#define T INT64_C(1000000)
#define HOME 0
#define AWAY 1

static IdgenGenerator generator;
static IdgenLeaseState state;
static IdgenWork work;
static int64_t elapsed_ms;
static IdgenRequest pending[2]; /* serial 0 if there is none */

static IdgenTimes
now(void)
{
	return (IdgenTimes){idgen_generator_last_ms(&generator), T + elapsed_ms,
						elapsed_ms};
}

static IdgenWallTime
read_clock(void)
{
	return (IdgenWallTime){.ms = T + elapsed_ms};
}

static void
step(IdgenEvent event)
{
	idgen_lease_step(&state, &event, now(), &work);
	for (int i = 0; i < work.request_count; i++)
		pending[work.requests[i].registry] = work.requests[i];
}

static void
at(int64_t ms)
{
	elapsed_ms = ms;
	step((IdgenEvent){.kind = IDGEN_EVENT_TICK});
}

static bool
asked(int registry, IdgenRequestKind kind)
{
	return pending[registry].serial != 0 && pending[registry].kind == kind;
}

static IdgenReply
answer(int registry, IdgenOutcome outcome, int64_t ceiling_ms)
{
	IdgenReply reply = {
		.registry = registry,
		.serial = pending[registry].serial,
		.outcome = outcome,
		.lease = {32 * registry + 1, pending[registry].clock_ms, T + ceiling_ms,
				  "t"},
		.datacenters = 1U << registry,
	};

	pending[registry].serial = 0;
	step((IdgenEvent){.kind = IDGEN_EVENT_REPLY, .reply = &reply});
	return reply;
}

/* The worker ID of an ID drawn now, or -1. */
static int
draws_on(void)
{
	IdgenDraw draw;

	if (idgen_generator_draw(&generator, read_clock, 1, 0, &draw) !=
		IDGEN_DRAW_READY)
		return -1;
	return idgen_id_worker_id(draw.first, generator.sequence_bits);
}

static void
start(void)
{
	IdgenRegistryChange change = {2, {"home", "away"}, false};

	elapsed_ms = 0;
	idgen_generator_init(&generator, IDGEN_DEFAULT_SEQUENCE_BITS);
	idgen_lease_init(&state, &generator, 1, now());
	step((IdgenEvent){.kind = IDGEN_EVENT_REGISTRIES, .registries = &change});
}

static void
start_at_home(int64_t ceiling_ms)
{
	start();
	answer(AWAY, IDGEN_OUTCOME_OK, 0);
	answer(HOME, IDGEN_OUTCOME_OK, 0);
	answer(HOME, IDGEN_OUTCOME_OK, ceiling_ms);
}

static void
a_silent_home_delays_the_start_little(void)
{
	start();
	answer(AWAY, IDGEN_OUTCOME_OK, 0);
	at(499);
	CHECK(!asked(AWAY, IDGEN_REQUEST_CLAIM));
	at(500);
	CHECK(asked(AWAY, IDGEN_REQUEST_CLAIM));
}

static void
a_long_lease_is_kept_until_half_is_gone(void)
{
	start_at_home(100000);
	at(2999);
	CHECK(!asked(HOME, IDGEN_REQUEST_RENEW));
	at(3000);
	CHECK(asked(HOME, IDGEN_REQUEST_RENEW));
	answer(HOME, IDGEN_OUTCOME_FAILED, 0);
	at(50000);
	CHECK(draws_on() == 1 && !asked(AWAY, IDGEN_REQUEST_CLAIM));
	at(50001);
	CHECK(asked(AWAY, IDGEN_REQUEST_CLAIM) && draws_on() == 1);
	answer(AWAY, IDGEN_OUTCOME_OK, 60000);

	/* The old lease's renewal must not extend the new one. */
	answer(HOME, IDGEN_OUTCOME_OK, 200000);
	CHECK(asked(HOME, IDGEN_REQUEST_RELEASE) &&
		  pending[HOME].lease.ceiling_ms == T + 50001);
	elapsed_ms = 60000;
	CHECK(draws_on() == 33);
	elapsed_ms = 60001;
	CHECK(draws_on() == -1);
}

static void
a_lapsed_lease_is_not_renewed(void)
{
	start_at_home(10000);
	at(10001);
	CHECK(asked(HOME, IDGEN_REQUEST_CLAIM) &&
		  pending[HOME].avoid_worker_id == 1);
}

static void
a_released_lease_is_never_reopened(void)
{
	IdgenReply leased;

	start();
	answer(AWAY, IDGEN_OUTCOME_OK, 0);
	answer(HOME, IDGEN_OUTCOME_OK, 0);
	leased = answer(HOME, IDGEN_OUTCOME_OK, 10000);
	at(5);
	CHECK(draws_on() == 1);

	elapsed_ms = 900;
	step((IdgenEvent){.kind = IDGEN_EVENT_STOP});
	CHECK(asked(HOME, IDGEN_REQUEST_RELEASE) &&
		  pending[HOME].lease.ceiling_ms == T + 5);
	CHECK(draws_on() == -1 && !work.stopped);

	answer(HOME, IDGEN_OUTCOME_FAILED, 0);
	step((IdgenEvent){.kind = IDGEN_EVENT_REPLY, .reply = &leased});
	at(910);
	CHECK(draws_on() == -1 && work.stopped);
}

static void
retries_back_off_with_jitter(void)
{
	int64_t gaps[12];
	int distinct = 0;

	start();
	for (int i = 0; i < 12; i++)
	{
		int64_t failed_at = elapsed_ms;

		answer(HOME, IDGEN_OUTCOME_FAILED, 0);
		while (pending[HOME].serial == 0)
			at(work.tick_at);
		gaps[i] = elapsed_ms - failed_at;
	}
	CHECK(gaps[0] <= 200);
	for (int i = 5; i < 12; i++)
	{
		CHECK(gaps[i] >= 1000 && gaps[i] <= 2000);
		distinct += gaps[i] != gaps[i - 1];
	}
	CHECK(distinct > 3);
}

int
main(void)
{
	a_silent_home_delays_the_start_little();
	a_long_lease_is_kept_until_half_is_gone();
	a_lapsed_lease_is_not_renewed();
	a_released_lease_is_never_reopened();
	retries_back_off_with_jitter();
	return tap_finish();
}
