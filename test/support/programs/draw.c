/*
 * draw.c
 *		Usage: draw REGISTRIES SEQUENCE_BITS
 *
 * Prints a steady stream of IDs from libidgen until it is killed.  Now and then
 * it forks, and the child prints whatever the inherited handle gives it.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/idgen.h"

#define BATCH 100
#define ROUNDS_PER_FORK 100

static void
print_batch(idgen *handle)
{
	int64_t ids[BATCH];
	idgen_result result = idgen_next_batch(handle, ids, BATCH);

	if (result == IDGEN_OK)
		for (int i = 0; i < BATCH; i++)
			printf("%" PRId64 "\n", ids[i]);
	else if (result != IDGEN_ERROR_FORKED)
		fprintf(stderr, "%s\n", idgen_error_message());

	/* One write of whole lines, so that a kill leaves no half ID. */
	fflush(stdout);
}

int
main(int argc, char **argv)
{
	idgen_options options = IDGEN_OPTIONS_INIT;
	idgen *handle;

	if (argc != 3)
		return 2;
	options.sequence_bits = (int) strtol(argv[2], NULL, 10);
	if (idgen_open(argv[1], &options, &handle) != IDGEN_OK)
		return 1;

	for (int64_t round = 1;; round++)
	{
		pid_t child = round % ROUNDS_PER_FORK == 0 ? fork() : -1;

		print_batch(handle);
		if (child == 0)
			_exit(0);
		if (child > 0)
			waitpid(child, NULL, 0);
		usleep(4000);
	}
}
