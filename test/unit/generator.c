/*
 * generator.c
 *		The generator under an injected clock.
 */
#include <stdlib.h>

#include "core/generator.h"
#include "unit/tap.h"

#define T INT64_C(1000000)
#define MAX_WAIT_MS 10

static IdgenGenerator generator;
static IdgenDraw draw;
static IdgenWallTime now;

/* Runs once, inside a draw, between its loads and its swap. */
static void (*interruption)(void);

static IdgenWallTime
read_clock(void)
{
	void (*pending)(void) = interruption;

	interruption = NULL;
	if (pending != NULL)
		pending();
	return now;
}

static IdgenDrawStatus
draw_at(int64_t ms, int wanted)
{
	now = (IdgenWallTime){.ms = ms, .ns = 250000};
	return idgen_generator_draw(&generator, read_clock, wanted, MAX_WAIT_MS,
								&draw);
}

static void
start(int bits, int64_t floor_ms, int64_t ceiling_ms)
{
	idgen_generator_init(&generator, bits);
	idgen_generator_open(&generator, 5, floor_ms, ceiling_ms);
}

/* Is the next ID the first of this millisecond, on this worker ID? */
static bool
started(int64_t ms, int worker)
{
	int bits = generator.sequence_bits;

	return draw_at(ms, 1) == IDGEN_DRAW_READY && draw.count == 1 &&
		   draw.first >= idgen_id_compose(ms, worker, 0, bits) &&
		   draw.first < idgen_id_compose(ms, worker, 1 << (bits - 1), bits);
}

/* Does the next ID follow the last without a gap? */
static bool
went_on(int64_t clock_ms)
{
	int64_t last = generator.word;

	return draw_at(clock_ms, 1) == IDGEN_DRAW_READY && draw.first == last + 1;
}

static void
stays_inside_its_lease(void)
{
	idgen_generator_init(&generator, 12);
	CHECK(draw_at(T, 1) == IDGEN_DRAW_NO_LEASE);

	start(12, T, T + 100);
	CHECK(draw_at(T, 1) == IDGEN_DRAW_WAIT);
	CHECK(started(T + 1, 5) && went_on(T + 1));
	CHECK(started(T + 100, 5));
	CHECK(draw_at(T + 101, 1) == IDGEN_DRAW_NO_LEASE);

	idgen_generator_extend(&generator, T + 200);
	CHECK(started(T + 101, 5));
	CHECK(idgen_generator_close(&generator, true) == T + 101);
	CHECK(draw_at(T + 102, 1) == IDGEN_DRAW_WAIT);
	CHECK(idgen_generator_close(&generator, false) == T + 101);
	CHECK(draw_at(T + 102, 1) == IDGEN_DRAW_NO_LEASE);
}

static void
waits_when_the_sequence_is_used_up(int bits)
{
	start(bits, T - 1, T + 100);
	CHECK(started(T, 5));
	while (went_on(T))
		continue;
	CHECK(generator.word ==
		  idgen_id_compose(T, 5, idgen_max_sequence(bits), bits));
	CHECK(draw_at(T, 1) == IDGEN_DRAW_WAIT && draw.wait_ns == 750000);

	/* The next millisecond is whole, also for a caller that oversleeps. */
	for (int64_t ms = T + 1; ms <= T + 3; ms += 2)
		CHECK(draw_at(ms, 100000) == IDGEN_DRAW_READY &&
			  draw.count == 1 << bits);
}

static void
batches_stop_at_the_millisecond(void)
{
	start(12, T - 1, T + 100);
	CHECK(draw_at(T, 2000) == IDGEN_DRAW_READY && draw.count == 2000);
	CHECK(draw_at(T, 4000) == IDGEN_DRAW_READY &&
		  draw.first + draw.count - 1 == idgen_id_compose(T, 5, 4095, 12));
	CHECK(draw_at(T, 4000) == IDGEN_DRAW_WAIT);
}

/* One ID every "gap_ms", under a clock that always shows the same fraction. */
static void
spreads_remainders_evenly(int shards, int gap_ms, bool new_leases)
{
	int counts[16] = {0};
	int uneven = 0;

	start(12, T - 1, INT64_MAX);
	for (int64_t i = 1; i <= 10000 * shards; i++)
	{
		if (new_leases)
			idgen_generator_open(&generator, 5, T + i * gap_ms - 1, INT64_MAX);
		if (draw_at(T + i * gap_ms, 1) == IDGEN_DRAW_READY)
			counts[draw.first % shards]++;
	}
	for (int shard = 0; shard < shards; shard++)
		uneven += abs(counts[shard] - 10000) > 500;
	CHECK(uneven == 0);
}

/* The worst case: two on one worker ID draw at the very same instants. */
static void
seldom_meets_a_copy(void)
{
	IdgenGenerator copy;
	IdgenDraw other;
	int repeated = 0;

	start(12, T - 1, INT64_MAX);
	copy = generator;
	copy.seed = 1;
	for (int64_t i = 0; i < 1000000; i++)
		repeated += draw_at(T + 5 * i, 1) != IDGEN_DRAW_READY ||
					idgen_generator_draw(&copy, read_clock, 1, 0, &other) !=
						IDGEN_DRAW_READY ||
					draw.first == other.first;
	CHECK(repeated < 1000000 / 1800);
}

static void
guards_the_clock(void)
{
	start(12, T - 2000, T + 100);
	CHECK(started(T, 5));
	CHECK(draw_at(T - 1000, 1) == IDGEN_DRAW_CLOCK_BEHIND &&
		  draw.behind_ms == 1000);
	CHECK(went_on(T));
	CHECK(draw_at(T - MAX_WAIT_MS, 1) == IDGEN_DRAW_WAIT);
	CHECK(draw_at(T - MAX_WAIT_MS - 1, 1) == IDGEN_DRAW_CLOCK_BEHIND);
	CHECK(generator.clock_waits == 1 && generator.clock_refusals == 2);

	/* A time carried over a restart counts before there is a lease. */
	idgen_generator_close(&generator, false);
	idgen_generator_set_last_ms(&generator, T + 5000);
	CHECK(draw_at(T, 1) == IDGEN_DRAW_CLOCK_BEHIND);
	CHECK(draw_at(T + 5000, 1) == IDGEN_DRAW_NO_LEASE);
}

static void
runs_ahead_within_the_lead(void)
{
	start(12, T - 1, T + 2);
	generator.max_lead_ms = 1000;
	CHECK(started(T, 5) && went_on(T - 999));
	CHECK(draw_at(T - 999, 5000) == IDGEN_DRAW_READY);
	CHECK(draw_at(T - 999, 1) == IDGEN_DRAW_READY &&
		  draw.first == idgen_id_compose(T + 1, 5, 0, 12));
	CHECK(draw_at(T - 1000, 1) == IDGEN_DRAW_WAIT);
	CHECK(draw_at(T - 1011, 1) == IDGEN_DRAW_CLOCK_BEHIND);

	/* Load alone takes no ID ahead of the clock, and no lead passes the
	 * ceiling. */
	CHECK(draw_at(T + 1, 5000) == IDGEN_DRAW_READY &&
		  draw_at(T + 1, 1) == IDGEN_DRAW_WAIT);
	CHECK(draw_at(T - 500, 5000) == IDGEN_DRAW_READY &&
		  idgen_id_ms(draw.first) == T + 2);
	CHECK(draw_at(T - 500, 1) == IDGEN_DRAW_NO_LEASE);
}

static void
ends_with_its_range(void)
{
	start(12, IDGEN_MAX_MS - 1, IDGEN_MAX_MS + 10000);
	CHECK(started(IDGEN_MAX_MS, 5) && draw.first > 0);
	CHECK(draw_at(IDGEN_MAX_MS + 1, 1) == IDGEN_DRAW_OUT_OF_RANGE);
	CHECK(draw_at(-1, 1) == IDGEN_DRAW_OUT_OF_RANGE);

	idgen_generator_open(&generator, 6, IDGEN_MAX_MS, IDGEN_MAX_MS + 10000);
	CHECK(draw_at(IDGEN_MAX_MS, 1) == IDGEN_DRAW_NO_LEASE);
}

static void
keeps_order_on_a_lower_worker_id(void)
{
	start(12, T - 1, T + 100);
	CHECK(started(T, 5));
	idgen_generator_open(&generator, 2, T - 50, T + 100);

	/* Even a caller with no patience for the clock is not refused. */
	CHECK(idgen_generator_draw(&generator, read_clock, 1, 0, &draw) ==
		  IDGEN_DRAW_WAIT);
	CHECK(started(T + 2, 2));
}

static void
change_there_and_back(void)
{
	idgen_generator_open(&generator, 6, T, T + 1000);
	idgen_generator_open(&generator, 5, T, T + 10);
}

static void
a_stalled_draw_notices_any_change(void)
{
	start(12, T, T + 1000);
	interruption = change_there_and_back;
	CHECK(draw_at(T + 500, 1) == IDGEN_DRAW_NO_LEASE);
}

static void
takes_the_lead(void)
{
	IdgenWallTime time = {.ms = T + 1};

	idgen_generator_init(&generator, 12);
	CHECK(!idgen_generator_take_lead(&generator, time));

	start(12, T, T + 9000);
	generator.max_lead_ms = 5000;
	CHECK(idgen_generator_take_lead(&generator, time) &&
		  draw_at(time.ms, 1) == IDGEN_DRAW_READY &&
		  idgen_id_ms(draw.first) == time.ms + 5000 &&
		  idgen_id_worker_id(draw.first, 12) == 5);

	time.ms = T;
	CHECK(idgen_generator_take_lead(&generator, time) &&
		  idgen_generator_last_ms(&generator) == T + 5001);

	time.ms = T + 8000;
	CHECK(idgen_generator_take_lead(&generator, time) &&
		  idgen_generator_last_ms(&generator) == T + 9000);
}

int
main(void)
{
	stays_inside_its_lease();
	for (int bits = IDGEN_MIN_SEQUENCE_BITS; bits <= IDGEN_MAX_SEQUENCE_BITS;
		 bits++)
		waits_when_the_sequence_is_used_up(bits);
	batches_stop_at_the_millisecond();
	spreads_remainders_evenly(4, 1, false);
	spreads_remainders_evenly(3, 30, false);
	spreads_remainders_evenly(16, 20, false);
	spreads_remainders_evenly(4, 20, true);
	seldom_meets_a_copy();
	guards_the_clock();
	runs_ahead_within_the_lead();
	takes_the_lead();
	ends_with_its_range();
	keeps_order_on_a_lower_worker_id();
	a_stalled_draw_notices_any_change();
	return tap_finish();
}
