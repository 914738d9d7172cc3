/*
 * count.c
 *		Usage: count SEQUENCE_BITS FILE...
 *
 * Reads the IDs that clients received, one file for each generator, in any
 * format.  Prints how many there are, how many of them are repeats, and the
 * number of worker IDs that more than one generator used.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/layout.h"
#include "support/compare_ids.h"

#define MAX_WORKERS (1 << (IDGEN_TIME_SHIFT - IDGEN_MIN_SEQUENCE_BITS))
#define SHARED (-1)

static int64_t *ids;
static size_t id_count;
static size_t capacity;
static int user_of[MAX_WORKERS]; /* 0, a file's number, or SHARED */

static void
add_id(int64_t id, int sequence_bits, int file_number)
{
	int *user = &user_of[idgen_id_worker(id, sequence_bits)];

	if (id_count == capacity)
	{
		capacity = capacity * 2 + 1024;
		ids = reallocarray(ids, capacity, sizeof(*ids));
		if (ids == NULL)
			abort();
	}
	ids[id_count++] = id;
	*user = *user == 0 || *user == file_number ? file_number : SHARED;
}

static void
read_ids(FILE *file, int sequence_bits, int file_number)
{
	uint64_t number = 0;
	int c;

	while ((c = getc_unlocked(file)) != EOF)
		if (c >= '0' && c <= '9')
			number = number * 10 + (c - '0');
		else if (number != 0)
		{
			add_id((int64_t) number, sequence_bits, file_number);
			number = 0;
		}
}

int
main(int argc, char **argv)
{
	size_t repeats = 0;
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
	if (id_count == 0)
		return 1;

	qsort(ids, id_count, sizeof(*ids), compare_ids);
	for (size_t i = 1; i < id_count; i++)
		repeats += ids[i] == ids[i - 1];
	for (int worker = 0; worker < MAX_WORKERS; worker++)
		shared_workers += user_of[worker] == SHARED;

	printf("%zu %zu %d\n", id_count, repeats, shared_workers);
	return 0;
}
