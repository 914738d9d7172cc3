/*
 * fake_clock.c
 *		A wall clock that tests can step, to be put in LD_PRELOAD.
 *
 * libfaketime will not do: PostgreSQL 15 forks its background workers from a
 * signal handler inside select(), and they inherit a flag that turns it off.
 *
 * The file that IDGEN_FAKE_CLOCK names holds one int64: twice an offset in
 * microseconds, or twice a frozen Unix time in microseconds, plus one.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S INT64_C(1000000000)

static int (*real_clock_gettime)(clockid_t, struct timespec *);
static const _Atomic int64_t *setting;

__attribute__((constructor)) static void
attach(void)
{
	const char *path = getenv("IDGEN_FAKE_CLOCK");
	int file = path != NULL ? open(path, O_RDONLY) : -1;

	setting = mmap(NULL, sizeof(*setting), PROT_READ, MAP_SHARED, file, 0);
	real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
	if (setting == MAP_FAILED || real_clock_gettime == NULL)
		abort();
	close(file);
}

int
clock_gettime(clockid_t clock, struct timespec *now)
{
	int result;
	int64_t value;
	int64_t ns;

	/* Another library's constructor may ask before ours has run. */
	if (real_clock_gettime == NULL)
		attach();
	result = real_clock_gettime(clock, now);
	if (clock != CLOCK_REALTIME)
		return result;

	value = atomic_load(setting);
	ns = (value >> 1) * 1000;
	if ((value & 1) == 0)
		ns += now->tv_sec * NS_PER_S + now->tv_nsec;
	*now = (struct timespec){ns / NS_PER_S, ns % NS_PER_S};
	return result;
}

int
gettimeofday(struct timeval *now, void *zone)
{
	struct timespec precise;

	clock_gettime(CLOCK_REALTIME, &precise);
	*now = (struct timeval){precise.tv_sec, precise.tv_nsec / 1000};
	return 0;
}

time_t
time(time_t *now)
{
	struct timespec precise;

	clock_gettime(CLOCK_REALTIME, &precise);
	if (now != NULL)
		*now = precise.tv_sec;
	return precise.tv_sec;
}
