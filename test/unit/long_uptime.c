/*
 * long_uptime.c
 *		Hours in the life of a server with the embedded registry: the real core,
 *		and the model that test/sim/conform.c holds to the SQL.
 */
#include <stdlib.h>

#include "core/lease.h"
#include "sim/model.h"
#include "unit/tap.h"

#define T INT64_C(200000000000)
#define SECOND INT64_C(1000)
#define HOUR (3600 * SECOND)

static IdgenGenerator generator;
static IdgenLeaseState state;
static IdgenWork work;
static Model model;
static int64_t elapsed_ms;
static int64_t clock_offset_ms;
static bool locked;
static int writes;
static int64_t reach_ms; /* as the keeper last noted it */

static IdgenWallTime
read_clock(void)
{
	return (IdgenWallTime){.ms = T + elapsed_ms + clock_offset_ms};
}

static IdgenTimes
now(void)
{
	return (IdgenTimes){idgen_generator_last_ms(&generator), read_clock().ms,
						elapsed_ms};
}

/* Apply an event, and answer the requests that follow from it at once. */
static void
step(IdgenEvent event)
{
	idgen_lease_step(&state, &event, now(), &work);
	while (work.request_count > 0)
	{
		const IdgenRequest *request = &work.requests[0];
		char token[IDGEN_TOKEN_SIZE] = {0};
		IdgenReply reply = {.serial = request->serial,
							.outcome = IDGEN_OUTCOME_FAILED};

		snprintf(token, sizeof(token), "%d", writes);
		if (!locked)
			model_request(&model, request,
						  &(ModelContext){.clock_ms = read_clock().ms,
										  .preferred_worker = writes,
										  .new_token = token},
						  &reply);
		writes += reply.outcome == IDGEN_OUTCOME_OK &&
				  request->kind != IDGEN_REQUEST_PROBE;
		idgen_lease_step(
			&state, &(IdgenEvent){.kind = IDGEN_EVENT_REPLY, .reply = &reply},
			now(), &work);
	}
	reach_ms = idgen_lease_reach_ms(&state, now());
}

static bool
draws(void)
{
	IdgenDraw draw;
	IdgenDrawStatus status = idgen_generator_draw(
		&generator, read_clock, 1, IDGEN_DEFAULT_CLOCK_WAIT_MS, &draw);

	return status == IDGEN_DRAW_READY || status == IDGEN_DRAW_WAIT;
}

/* Let time pass, with a call at every tick if "busy"; count the failures. */
static int
run_for(int64_t duration_ms, bool busy)
{
	int64_t end_ms = elapsed_ms + duration_ms;
	int failures = 0;

	while (elapsed_ms < end_ms)
	{
		elapsed_ms = idgen_min(work.tick_at, end_ms);
		failures += busy && !draws();
		step((IdgenEvent){.kind = IDGEN_EVENT_TICK});
	}
	return failures;
}

/* Start with new shared memory, as after a crash. */
static void
restart(int sequence_bits)
{
	IdgenRegistryChange change = {1, {"embedded"}, true};

	idgen_generator_init(&generator, sequence_bits);
	generator.max_lead_ms = IDGEN_DEFAULT_CLOCK_LEAD_MS;
	idgen_lease_init(&state, &generator, 1, now());
	idgen_lease_follow(&state, reach_ms, now());
	step((IdgenEvent){.kind = IDGEN_EVENT_REGISTRIES, .registries = &change});
}

static void
start(int sequence_bits)
{
	free(model.rows);
	model_init(&model, 0, 1, sequence_bits);
	model.embedded = true;
	model.lease_ms = MODEL_EMBEDDED_LEASE_MS;
	locked = false;
	reach_ms = -1;
	restart(sequence_bits);
}

static int
failures_while_locked(int64_t uptime_ms, bool busy, int64_t locked_ms)
{
	start(IDGEN_DEFAULT_SEQUENCE_BITS);
	run_for(uptime_ms, busy);
	locked = true;
	return run_for(locked_ms, true);
}

static void
a_locked_registry_stops_no_id(void)
{
	for (int busy = 0; busy <= 1; busy++)
	{
		CHECK(failures_while_locked(20 * SECOND, busy, 45 * SECOND) == 0);
		CHECK(failures_while_locked(HOUR, busy, HOUR) == 0);
	}
	CHECK(failures_while_locked(20 * SECOND, true, HOUR) > 0);
}

static void
an_idle_server_hardly_writes(void)
{
	int before;

	start(IDGEN_DEFAULT_SEQUENCE_BITS);
	run_for(HOUR, true);
	before = writes;
	run_for(HOUR, false);
	printf("# %d writes in an idle hour\n", writes - before);
	CHECK(writes - before <= 3 && draws());
}

/* Return the longest wait for an ID after any of 50 crashes. */
static int64_t
longest_wait_ms(int sequence_bits, int64_t first_uptime_ms, int64_t uptime_ms)
{
	int64_t longest_ms = 0;

	start(sequence_bits);
	run_for(first_uptime_ms, true);
	for (int crash = 0; crash < 50; crash++)
	{
		int64_t crashed_at = elapsed_ms;

		restart(sequence_bits);
		while (!draws())
			run_for(1, false);
		longest_ms = idgen_max(longest_ms, elapsed_ms - crashed_at);
		run_for(uptime_ms, true);
	}
	return longest_ms;
}

static void
a_crash_loop_uses_up_no_bank(void)
{
	for (int64_t uptime_ms = 1; uptime_ms <= HOUR; uptime_ms *= 7)
	{
		CHECK(longest_wait_ms(IDGEN_DEFAULT_SEQUENCE_BITS, 7 * HOUR,
							  uptime_ms) <= SECOND);
		CHECK(longest_wait_ms(IDGEN_MAX_SEQUENCE_BITS, 0,
							  idgen_min(uptime_ms, 20 * SECOND)) <= 5 * SECOND);
	}
}

static void
a_fast_clock_leaves_no_trace_on_an_idle_server(void)
{
	start(IDGEN_MAX_SEQUENCE_BITS);
	run_for(10 * SECOND, true);
	clock_offset_ms = 2 * HOUR;
	run_for(3 * SECOND, false);
	clock_offset_ms = 0;
	CHECK(run_for(2 * SECOND, true) == 0);

	restart(IDGEN_MAX_SEQUENCE_BITS);
	run_for(5 * SECOND, false);
	CHECK(draws());
}

/* The registry has heard of no ID for an hour when the last ones are made. */
static void
order_survives_a_crash(int64_t step_ms)
{
	int64_t last_id;

	start(IDGEN_DEFAULT_SEQUENCE_BITS);
	run_for(HOUR, false);
	elapsed_ms = work.tick_at;
	CHECK(draws());
	last_id = generator.word;

	clock_offset_ms -= step_ms;
	restart(IDGEN_DEFAULT_SEQUENCE_BITS);
	CHECK(run_for(2, true) == 0 && generator.word > last_id);
}

/* After an hour with the right time, the clock is a day ahead for 50 starts. */
static void
a_clock_can_be_accepted(int sequence_bits, bool crashing, int64_t uptime_ms)
{
	start(sequence_bits);
	run_for(HOUR, true);
	clock_offset_ms += 24 * HOUR;
	for (int i = 0; i < 50; i++)
	{
		run_for(2, true);
		run_for(uptime_ms, true);
		if (!crashing)
			step((IdgenEvent){.kind = IDGEN_EVENT_STOP});
		restart(sequence_bits);
	}

	clock_offset_ms -= 24 * HOUR;
	restart(sequence_bits);
	CHECK(!draws());
	step((IdgenEvent){.kind = IDGEN_EVENT_ACCEPT_CLOCK});
	CHECK(run_for(HOUR, true) == 0);
}

int
main(void)
{
	a_locked_registry_stops_no_id();
	an_idle_server_hardly_writes();
	a_crash_loop_uses_up_no_bank();
	a_fast_clock_leaves_no_trace_on_an_idle_server();
	order_survives_a_crash(200);
	order_survives_a_crash(IDGEN_DEFAULT_CLOCK_LEAD_MS);
	for (int64_t uptime_ms = 1; uptime_ms <= 400 * SECOND; uptime_ms *= 20)
	{
		a_clock_can_be_accepted(IDGEN_DEFAULT_SEQUENCE_BITS, false, uptime_ms);
		a_clock_can_be_accepted(IDGEN_DEFAULT_SEQUENCE_BITS, true, uptime_ms);
		a_clock_can_be_accepted(14, false, uptime_ms);
	}
	free(model.rows);
	return tap_finish();
}
