/*
 * count.c
 *		Usage: count SEQUENCE_BITS FILE...
 *
 * Reads the IDs that clients received, one file for each generator, in any
 * format; FIRST+MORE stands for a run, as runs.c writes it.  Prints how many
 * there are, how many of them are repeats, and the number of worker IDs that
 * more than one generator used.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/layout.h"
#include "support/compare_ids.h"

#define MAX_WORKERS (1 << (IDGEN_TIME_SHIFT - IDGEN_MIN_SEQUENCE_BITS))
#define SHARED (-1)

typedef struct Run
{
	int64_t first; /* first in the struct, for compare_ids */
	int64_t last;
} Run;

static Run *runs;
static size_t run_count;
static size_t capacity;
static int user_of[MAX_WORKERS]; /* 0, a file's number, or SHARED */

static void
add_id(int64_t id, int sequence_bits, int file_number)
{
	int *user = &user_of[idgen_id_worker_id(id, sequence_bits)];

	if (run_count == capacity)
	{
		capacity = capacity * 2 + 1024;
		runs = reallocarray(runs, capacity, sizeof(*runs));
		if (runs == NULL)
			abort();
	}
	runs[run_count++] = (Run){id, id};
	*user = *user == 0 || *user == file_number ? file_number : SHARED;
}

static void
read_ids(FILE *file, int sequence_bits, int file_number)
{
	uint64_t number = 0;
	bool after_plus = false;
	int c;

	while ((c = getc_unlocked(file)) != EOF)
	{
		if (c >= '0' && c <= '9')
		{
			number = number * 10 + (c - '0');
			continue;
		}
		if (after_plus && run_count > 0)
			runs[run_count - 1].last += (int64_t) number;
		else if (number != 0)
			add_id((int64_t) number, sequence_bits, file_number);
		after_plus = c == '+';
		number = 0;
	}
}

int
main(int argc, char **argv)
{
	int64_t ids = 0;
	int64_t repeats = 0;
	int64_t highest = -1;
	int shared_workers = 0;

	for (int i = 2; i < argc; i++)
	{
		FILE *file = fopen(argv[i], "r");

		if (file == NULL)
		{
			perror(argv[i]);
			return 1;
		}
		read_ids(file, (int) strtol(argv[1], NULL, 10), i);
		fclose(file);
	}
	if (run_count == 0)
		return 1;

	qsort(runs, run_count, sizeof(*runs), compare_ids);
	for (const Run *run = runs; run < runs + run_count; run++)
	{
		ids += run->last - run->first + 1;
		repeats += idgen_max(0, idgen_min(highest, run->last) - run->first + 1);
		highest = idgen_max(highest, run->last);
	}
	for (int worker = 0; worker < MAX_WORKERS; worker++)
		shared_workers += user_of[worker] == SHARED;

	printf("%" PRId64 " %" PRId64 " %d\n", ids, repeats, shared_workers);
	return 0;
}
