/*
 * draw.c
 *		Usage: draw REGISTRIES SEQUENCE_BITS
 *
 * Prints a steady stream of IDs from libidgen until it is killed.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/idgen.h"

#define BATCH 100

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

	for (;;)
	{
		int64_t ids[BATCH];

		if (idgen_next_batch(handle, ids, BATCH) != IDGEN_OK)
			fprintf(stderr, "%s\n", idgen_error_message());
		else
			for (int i = 0; i < BATCH; i++)
				printf("%" PRId64 "\n", ids[i]);

		/* One write of whole lines, so that a kill leaves no half ID. */
		fflush(stdout);
		usleep(4000);
	}
}
