/*
 * threads.c
 *		Threads draw IDs while the lease changes under them.
 */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "core/generator.h"
#include "core/random.h"
#include "support/compare_ids.h"
#include "unit/tap.h"

#define BITS 8
#define THREADS 4
#define IDS_PER_THREAD 250000
#define WORKERS 3
#define MAX_GRANTS 1000000

typedef struct Span
{
	int worker_id;
	int64_t floor_ms;
	int64_t last_ms; /* the lower of its ceiling and what close returned */
} Span;

static IdgenGenerator generator;
static _Atomic int64_t clock_reads;
static _Atomic int threads_running = THREADS;
static _Atomic int false_clock_steps;
static int64_t ids[THREADS * IDS_PER_THREAD];
static Span spans[MAX_GRANTS];
static int span_count;

/* Time passes by being read.  Yielding here widens the race with the swap. */
static IdgenWallTime
read_clock(void)
{
	int64_t reads = atomic_fetch_add(&clock_reads, 1);

	if (reads % 7 == 0)
		sched_yield();
	return (IdgenWallTime){.ms = reads / 16};
}

static void *
draw_ids(void *argument)
{
	int64_t *mine = argument;

	for (int count = 0; count < IDS_PER_THREAD;)
	{
		int wanted = count % 5 == 0 && count + 40 < IDS_PER_THREAD ? 40 : 1;
		IdgenDraw draw;
		IdgenDrawStatus status =
			idgen_generator_draw(&generator, read_clock, wanted, 0, &draw);

		false_clock_steps += status == IDGEN_DRAW_CLOCK_BEHIND;
		for (int i = 0; status == IDGEN_DRAW_READY && i < draw.count; i++)
			mine[count++] = draw.first + i;
	}
	threads_running--;
	return NULL;
}

/* Short leases, so that many end at the ceiling and many before it. */
static void
change_leases(void)
{
	uint64_t seed = 1;

	while (threads_running > 0 && span_count < MAX_GRANTS)
	{
		Span *span = &spans[span_count++];
		int64_t ceiling_ms;
		int64_t end_ms;

		do
			span->floor_ms = read_clock().ms;
		while (span->floor_ms < idgen_generator_last_ms(&generator));

		span->worker_id = (int) idgen_random_between(&seed, 0, WORKERS - 1);
		ceiling_ms = span->floor_ms + idgen_random_between(&seed, 1, 8);
		end_ms = span->floor_ms + idgen_random_between(&seed, 0, 10);
		idgen_generator_open(&generator, span->worker_id, span->floor_ms,
							 ceiling_ms);
		while (read_clock().ms < end_ms)
			continue;

		span->last_ms = idgen_generator_close(&generator, true);
		if (span->last_ms > ceiling_ms)
			span->last_ms = ceiling_ms;
	}
}

static void
check_ids(void)
{
	int out_of_order = 0;
	int repeated = 0;
	int outside_a_lease = 0;
	int span = 0;

	for (int i = 1; i < THREADS * IDS_PER_THREAD; i++)
		out_of_order += i % IDS_PER_THREAD != 0 && ids[i] <= ids[i - 1];

	qsort(ids, THREADS * IDS_PER_THREAD, sizeof(int64_t), compare_ids);
	for (int i = 0; i < THREADS * IDS_PER_THREAD; i++)
	{
		int64_t ms = idgen_id_ms(ids[i]);

		while (span < span_count - 1 && ms > spans[span].last_ms)
			span++;
		repeated += i > 0 && ids[i] == ids[i - 1];
		outside_a_lease +=
			ms <= spans[span].floor_ms || ms > spans[span].last_ms ||
			idgen_id_worker_id(ids[i], BITS) != spans[span].worker_id;
	}

	CHECK(span_count > 100);
	CHECK(out_of_order == 0);
	CHECK(repeated == 0);
	CHECK(outside_a_lease == 0);
	CHECK(false_clock_steps == 0);
}

int
main(void)
{
	pthread_t threads[THREADS];

	idgen_generator_init(&generator, BITS);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, draw_ids, &ids[i * IDS_PER_THREAD]);
	change_leases();
	if (!CHECK(threads_running == 0))
		return tap_finish();
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);

	check_ids();
	return tap_finish();
}
