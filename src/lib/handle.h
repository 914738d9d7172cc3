/*
 * handle.h
 *		The inside of a library handle.
 */
#ifndef IDGEN_HANDLE_H
#define IDGEN_HANDLE_H

#include <pthread.h>

#include "lib/idgen.h"
#include "client/keeper.h"

/*
 * A forked child finds a handle zeroed.  A zeroed generator has no lease, so
 * making an ID needs no test for a fork.
 */
struct idgen
{
	IdgenGenerator generator;
	bool in_owner; /* false in a forked child */
	idgen_options options;

	pthread_t thread;
	int wakeup; /* an eventfd */
	_Atomic bool closing;
	_Atomic int64_t lease_refusals;

	pthread_mutex_t shutdown_lock; /* held while the thread is ended */

	pthread_mutex_t lock; /* protects the report */
	pthread_cond_t report_changed;
	IdgenLeaseReport report;

	/* Only the handle's thread uses these. */
	IdgenRegistryList registries;
	IdgenKeeper keeper;
};

/* Sets this thread's error message, and returns "result". */
extern idgen_result idgen_fail(idgen_result result, const char *format, ...)
	IDGEN_PRINTF(2, 3);

/* These return IDGEN_OK, or fail as above. */
extern idgen_result idgen_check_handle(const idgen *handle);
extern idgen_result idgen_check_range(const char *name, int64_t value, int low,
									  int high);

extern int idgen_start_thread(idgen *handle);
extern void idgen_wake_thread(idgen *handle);

/* Installs the handlers for fork() and exit().  False if out of memory. */
extern bool idgen_watch_process(bool with_exit);

/* Lists a handle for those handlers.  False if out of memory. */
extern bool idgen_remember_handle(idgen *handle);
extern void idgen_forget_handle(const idgen *handle);

/* Between these calls, fork() waits. */
extern void idgen_hold_forks(void);
extern void idgen_allow_forks(void);

#endif /* IDGEN_HANDLE_H */
