/*
 * thread.c
 *		The thread that keeps a handle's lease.
 */
#include <string.h>
#include <sys/eventfd.h>

#include "lib/handle.h"
#include "system/thread.h"

/*
 * Makes fork() wait while a handle's thread is inside libpq.  Otherwise a child
 * could inherit a locked mutex of libpq or OpenSSL, and hang when it opened a
 * handle of its own.
 */
static pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;

static void
before_fork(void)
{
	pthread_rwlock_wrlock(&fork_lock);
}

static void
after_fork_in_parent(void)
{
	pthread_rwlock_unlock(&fork_lock);
}

static void
after_fork_in_child(void)
{
	fork_lock = (pthread_rwlock_t) PTHREAD_RWLOCK_INITIALIZER;
}

static void
guard_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* Calls the application's log function, unlocked, because that may fork. */
static void
deliver_notice(void *argument, const IdgenNotice *notice)
{
	const idgen_options *options = argument;

	if (options->log == NULL)
		return;
	pthread_rwlock_unlock(&fork_lock);
	options->log(options->log_argument,
				 idgen_notice_is_alert(notice) ? IDGEN_LEVEL_ALERT
											   : IDGEN_LEVEL_INFO,
				 notice->message);
	pthread_rwlock_rdlock(&fork_lock);
}

/* Copies the lease's state for other threads, and wakes those that wait. */
static void
publish_report(idgen *handle)
{
	pthread_mutex_lock(&handle->lock);
	handle->report = *idgen_keeper_report(&handle->keeper);
	pthread_cond_broadcast(&handle->report_changed);
	pthread_mutex_unlock(&handle->lock);
}

static void
sleep_until_event(const idgen *handle, const IdgenWait *wait)
{
	struct pollfd files[1 + IDGEN_MAX_REGISTRIES] = {
		{.fd = handle->wakeup, .events = POLLIN}};
	eventfd_t wakeups;

	memcpy(&files[1], wait->sockets, wait->socket_count * sizeof(files[0]));
	pthread_rwlock_unlock(&fork_lock);
	poll(files, 1 + wait->socket_count, wait->timeout_ms);
	pthread_rwlock_rdlock(&fork_lock);
	eventfd_read(handle->wakeup, &wakeups);
}

/* Runs the handle's thread, until it has released the lease at shutdown. */
static void *
keep_lease(void *argument)
{
	idgen *handle = argument;
	IdgenKeeper *keeper = &handle->keeper;
	IdgenWait wait;

	pthread_rwlock_rdlock(&fork_lock);
	idgen_keeper_init(keeper, &handle->generator, deliver_notice,
					  &handle->options);
	idgen_keeper_set_clock_limits(keeper, handle->options.max_clock_wait_ms,
								  (int) handle->options.max_clock_lead_ms);
	idgen_keeper_use_list(keeper, &handle->registries);

	while (idgen_keeper_run(keeper,
							atomic_load(&handle->closing) ? IDGEN_EVENT_STOP
														  : IDGEN_EVENT_TICK,
							&wait))
	{
		publish_report(handle);
		sleep_until_event(handle, &wait);
	}
	pthread_rwlock_unlock(&fork_lock);
	return NULL;
}

/* Starts the handle's thread.  Returns 0 or an errno. */
int
idgen_start_thread(idgen *handle)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, guard_forks);
	return idgen_create_thread(&handle->thread, keep_lease, handle);
}

void
idgen_wake_thread(idgen *handle)
{
	eventfd_write(handle->wakeup, 1);
}
