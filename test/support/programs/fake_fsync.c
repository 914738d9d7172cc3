/*
 * fake_fsync.c
 *		A disk that tests can stall, to be put in LD_PRELOAD.
 *
 * fdatasync() waits for as long as the file that IDGEN_STALL_FILE names exists.
 */
#include <stdlib.h>
#include <unistd.h>

int
fdatasync(int file)
{
	const char *path = getenv("IDGEN_STALL_FILE");

	while (path != NULL && access(path, F_OK) == 0)
		usleep(10000);
	return 0;
}
