/*
 * thread.c
 *		The thread that keeps a handle's lease.
 *
 * It holds off fork() except while it sleeps or logs.  Otherwise a child could
 * inherit a locked mutex of libpq or OpenSSL, and hang when it opened a handle
 * of its own.
 */
#include <string.h>
#include <sys/eventfd.h>

#include "lib/handle.h"
#include "system/thread.h"

/* Calls the application's log function, unlocked, because that may fork. */
static void
deliver_notice(void *argument, const IdgenNotice *notice)
{
	const idgen_options *options = argument;

	if (options->log == NULL)
		return;
	idgen_allow_forks();
	options->log(options->log_argument,
				 idgen_notice_is_alert(notice) ? IDGEN_LEVEL_ALERT
											   : IDGEN_LEVEL_INFO,
				 notice->message);
	idgen_hold_forks();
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
	idgen_allow_forks();
	poll(files, 1 + wait->socket_count, wait->timeout_ms);
	idgen_hold_forks();
	eventfd_read(handle->wakeup, &wakeups);
}

/* Runs the handle's thread, until it has released the lease at shutdown. */
static void *
keep_lease(void *argument)
{
	idgen *handle = argument;
	IdgenKeeper *keeper = &handle->keeper;
	IdgenWait wait;

	idgen_hold_forks();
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
	idgen_allow_forks();
	return NULL;
}

/* Starts the handle's thread.  Returns 0 or an errno. */
int
idgen_start_thread(idgen *handle)
{
	return idgen_create_thread(&handle->thread, keep_lease, handle);
}

void
idgen_wake_thread(idgen *handle)
{
	eventfd_write(handle->wakeup, 1);
}

void
idgen_shutdown(idgen *handle)
{
	if (handle == NULL || !handle->in_owner)
		return;

	/* A second caller waits here, so none returns before the release. */
	pthread_mutex_lock(&handle->shutdown_lock);
	if (!atomic_exchange(&handle->closing, true))
	{
		idgen_wake_thread(handle);
		pthread_join(handle->thread, NULL);

		/* Wake the calls that are waiting for a lease. */
		pthread_mutex_lock(&handle->lock);
		pthread_cond_broadcast(&handle->report_changed);
		pthread_mutex_unlock(&handle->lock);
	}
	pthread_mutex_unlock(&handle->shutdown_lock);
}
