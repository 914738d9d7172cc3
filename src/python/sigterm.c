/*
 * sigterm.c
 *		Releasing leases when SIGTERM is about to end the process.
 *
 * A handler in Python would wait for the main thread, which may be stuck in a
 * long call, and would show in signal.getsignal().  This one wakes a thread,
 * which releases the leases and then lets the signal take its default course.
 * A handler that the program sets later simply replaces it.
 */
#include "sigterm.h"

#include <errno.h>
#include <idgen.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static sem_t signalled;

/* Process IDs, because a forked child inherits these but not the thread */
static _Atomic pid_t watched_process;
static _Atomic pid_t ending_process;

static void
die_of_sigterm(void)
{
	sigset_t sigterm;

	sigemptyset(&sigterm);
	sigaddset(&sigterm, SIGTERM);
	signal(SIGTERM, SIG_DFL);
	pthread_sigmask(SIG_UNBLOCK, &sigterm, NULL);
	raise(SIGTERM);

	/* The default does not end a container's first process. */
	_exit(128 + SIGTERM);
}

static void
handle_sigterm(int number)
{
	int saved_errno = errno;

	if (watched_process != getpid())
		die_of_sigterm();
	ending_process = watched_process;
	sem_post(&signalled);
	errno = saved_errno;
}

static void *
await_sigterm(void *unused)
{
	while (sem_wait(&signalled) != 0)
		continue;
	idgen_shutdown_all();
	die_of_sigterm();
	return NULL;
}

/* Starts the thread with every signal blocked, to leave those to Python's. */
static void
start_thread(void)
{
	pthread_t thread;
	sigset_t all;
	sigset_t callers;

	sem_init(&signalled, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &callers);
	if (pthread_create(&thread, NULL, await_sigterm, NULL) == 0)
		watched_process = getpid();
	pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

void
release_on_sigterm(void)
{
	struct sigaction action;

	sigaction(SIGTERM, NULL, &action);
	if (action.sa_handler != SIG_DFL && action.sa_handler != handle_sigterm)
		return;
	if (watched_process != getpid())
		start_thread();
	action = (struct sigaction){.sa_handler = handle_sigterm,
								.sa_flags = SA_RESTART};
	sigaction(SIGTERM, &action, NULL);
}

void
yield_to_sigterm(void)
{
	while (ending_process == getpid())
		pause();
}
