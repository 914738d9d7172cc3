/*
 * thread.h
 *		Starts a thread that takes none of its process's signals.
 */
#ifndef IDGEN_THREAD_H
#define IDGEN_THREAD_H

#include <pthread.h>
#include <signal.h>

/* Returns an errno. */
static inline int
idgen_create_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t all;
	sigset_t callers;
	int number;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &callers);
	number = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &callers, NULL);
	return number;
}

#endif /* IDGEN_THREAD_H */
