/*
 * generator.c
 *		The generator under an injected clock.
 */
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

static bool
drew(int64_t ms, int worker, int sequence)
{
	return draw_at(ms, 1) == IDGEN_DRAW_READY && draw.count == 1 &&
		   draw.first ==
			   idgen_id_compose(ms, worker, sequence, generator.sequence_bits);
}

static void
stays_inside_its_lease(void)
{
	idgen_generator_init(&generator, 12);
	CHECK(draw_at(T, 1) == IDGEN_DRAW_NO_LEASE);

	start(12, T, T + 100);
	CHECK(draw_at(T, 1) == IDGEN_DRAW_WAIT);
	CHECK(drew(T + 1, 5, 0) && drew(T + 1, 5, 1));
	CHECK(drew(T + 100, 5, 0));
	CHECK(draw_at(T + 101, 1) == IDGEN_DRAW_NO_LEASE);

	idgen_generator_extend(&generator, T + 200);
	CHECK(drew(T + 101, 5, 0));
	CHECK(idgen_generator_close(&generator, true) == T + 101);
	CHECK(draw_at(T + 102, 1) == IDGEN_DRAW_WAIT);
	CHECK(idgen_generator_close(&generator, false) == T + 101);
	CHECK(draw_at(T + 102, 1) == IDGEN_DRAW_NO_LEASE);
}

static void
waits_when_the_sequence_is_used_up(int bits)
{
	int drawn = 0;

	start(bits, T - 1, T + 100);
	while (drew(T, 5, drawn))
		drawn++;
	CHECK(drawn == 1 << bits);
	CHECK(draw_at(T, 1) == IDGEN_DRAW_WAIT && draw.wait_ns == 750000);
	CHECK(drew(T + 1, 5, 0));
}

static void
batches_stop_at_the_millisecond(void)
{
	start(12, T - 1, T + 100);
	CHECK(draw_at(T, 4000) == IDGEN_DRAW_READY && draw.count == 4000);
	CHECK(draw_at(T, 4000) == IDGEN_DRAW_READY && draw.count == 96 &&
		  draw.first == idgen_id_compose(T, 5, 4000, 12));
	CHECK(draw_at(T, 4000) == IDGEN_DRAW_WAIT);
}

static void
guards_the_clock(void)
{
	start(12, T - 2000, T + 100);
	CHECK(drew(T, 5, 0));
	CHECK(draw_at(T - 1000, 1) == IDGEN_DRAW_CLOCK_BEHIND &&
		  draw.behind_ms == 1000);
	CHECK(drew(T, 5, 1));
	CHECK(draw_at(T - MAX_WAIT_MS, 1) == IDGEN_DRAW_WAIT);
	CHECK(draw_at(T - MAX_WAIT_MS - 1, 1) == IDGEN_DRAW_CLOCK_BEHIND);
	CHECK(generator.clock_waits == 1 && generator.clock_refusals == 2);

	/* A time carried over a restart counts before there is a lease. */
	idgen_generator_close(&generator, false);
	idgen_generator_set_last_ms(&generator, T + 5000);
	CHECK(draw_at(T, 1) == IDGEN_DRAW_CLOCK_BEHIND);
	CHECK(draw_at(T + 5000, 1) == IDGEN_DRAW_NO_LEASE);
}

static bool
drew_ahead(int64_t clock_ms, int64_t ms, int sequence)
{
	return draw_at(clock_ms, 1) == IDGEN_DRAW_READY &&
		   draw.first == idgen_id_compose(ms, 5, sequence, 12);
}

static void
runs_ahead_within_the_lead(void)
{
	start(12, T - 1, T + 2);
	generator.max_lead_ms = 1000;
	CHECK(drew(T, 5, 0) && drew_ahead(T - 999, T, 1));
	CHECK(draw_at(T - 999, 5000) == IDGEN_DRAW_READY && draw.count == 4094);
	CHECK(drew_ahead(T - 999, T + 1, 0));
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
	CHECK(drew(IDGEN_MAX_MS, 5, 0) && draw.first > 0);
	CHECK(draw_at(IDGEN_MAX_MS + 1, 1) == IDGEN_DRAW_OUT_OF_RANGE);
	CHECK(draw_at(-1, 1) == IDGEN_DRAW_OUT_OF_RANGE);

	idgen_generator_open(&generator, 6, IDGEN_MAX_MS, IDGEN_MAX_MS + 10000);
	CHECK(draw_at(IDGEN_MAX_MS, 1) == IDGEN_DRAW_NO_LEASE);
}

static void
keeps_order_on_a_lower_worker_id(void)
{
	start(12, T - 1, T + 100);
	CHECK(drew(T, 5, 0));
	idgen_generator_open(&generator, 2, T - 50, T + 100);

	/* Even a caller with no patience for the clock is not refused. */
	CHECK(idgen_generator_draw(&generator, read_clock, 1, 0, &draw) ==
		  IDGEN_DRAW_WAIT);
	CHECK(drew(T + 2, 2, 0));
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

int
main(void)
{
	stays_inside_its_lease();
	for (int bits = IDGEN_MIN_SEQUENCE_BITS; bits <= IDGEN_MAX_SEQUENCE_BITS;
		 bits++)
		waits_when_the_sequence_is_used_up(bits);
	batches_stop_at_the_millisecond();
	guards_the_clock();
	runs_ahead_within_the_lead();
	ends_with_its_range();
	keeps_order_on_a_lower_worker_id();
	a_stalled_draw_notices_any_change();
	return tap_finish();
}
