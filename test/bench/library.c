/*
 * library.c
 *		Usage: library REGISTRY SEQUENCE_BITS THREADS
 *
 * With 0 threads, prints the nanoseconds of a call and of a bare clock read in
 * each of many interleaved rounds.  Otherwise prints the IDs a second that the
 * threads make together.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/stopwatch.h"
#include "lib/idgen.h"

#define ROUNDS 201
#define CALLS_PER_ROUND 50000
#define SUSTAINED_IDS 12000000
#define MAX_THREADS 8

static idgen *handle;

static void *
draw(void *count)
{
	int64_t id;

	for (int i = *(int *) count; i > 0; i--)
		if (idgen_next(handle, &id) != IDGEN_OK)
		{
			fprintf(stderr, "%s\n", idgen_error_message());
			exit(1);
		}
	return NULL;
}

static void
compare_with_clock(void)
{
	for (int round = 0; round < ROUNDS; round++)
	{
		int64_t started_ns = stopwatch_ns();
		int64_t drawn_ns;
		struct timespec now;

		draw(&(int){CALLS_PER_ROUND});
		drawn_ns = stopwatch_ns();
		for (int i = 0; i < CALLS_PER_ROUND; i++)
			clock_gettime(CLOCK_REALTIME, &now);
		printf("%f %f\n", (double) (drawn_ns - started_ns) / CALLS_PER_ROUND,
			   (double) (stopwatch_ns() - drawn_ns) / CALLS_PER_ROUND);
	}
}

static void
sustain(int thread_count)
{
	pthread_t threads[MAX_THREADS];
	int share = SUSTAINED_IDS / thread_count;
	int64_t started_ns = stopwatch_ns();

	for (int i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, draw, &share);
	for (int i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	printf("%f\n",
		   SUSTAINED_IDS * 1e9 / (double) (stopwatch_ns() - started_ns));
}

int
main(int argc, char **argv)
{
	idgen_options options = IDGEN_OPTIONS_INIT;
	int thread_count = argc == 4 ? (int) strtol(argv[3], NULL, 10) : -1;

	if (thread_count < 0 || thread_count > MAX_THREADS)
		return 2;
	options.sequence_bits = (int) strtol(argv[2], NULL, 10);
	if (idgen_open(argv[1], &options, &handle) != IDGEN_OK)
		return 1;

	draw(&(int){1});
	if (thread_count == 0)
		compare_with_clock();
	else
		sustain(thread_count);
	idgen_close(handle);
	return 0;
}
