/*
 * app.c
 *		Prints one ID, as a program outside this tree would.
 */
#include <inttypes.h>
#include <stdio.h>

#include <idgen.h>

int
main(int argc, char **argv)
{
	idgen *generator = NULL;
	int64_t id;

	if (argc != 2)
	{
		fputs("usage: app REGISTRY\n", stderr);
		return 2;
	}
	if (idgen_open(argv[1], NULL, &generator) != IDGEN_OK ||
		idgen_next(generator, &id) != IDGEN_OK)
	{
		fprintf(stderr, "%s\n", idgen_error_message());
		idgen_close(generator);
		return 1;
	}
	printf("%" PRId64 "\n", id);
	idgen_close(generator);
	return 0;
}
