/*
 * fake_madvise.c
 *		A kernel that does not zero pages in a forked child, for LD_PRELOAD.
 *
 * madvise() does nothing, as under qemu-user.  If IDGEN_REFUSE_ADVICE is set it
 * fails too, as under gVisor.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

int
madvise(void *address, size_t length, int advice)
{
	if (getenv("IDGEN_REFUSE_ADVICE") == NULL)
		return 0;
	errno = EINVAL;
	return -1;
}
