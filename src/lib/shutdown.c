/*
 * shutdown.c
 *		Releasing a handle's lease while other threads may still be using it,
 *		on request or when the process exits.
 */
#include <openssl/crypto.h>
#include <stdlib.h>

#include "lib/handle.h"

/* The open handles that have shutdown_at_exit set */
static idgen *exit_list;
static pthread_mutex_t exit_list_lock = PTHREAD_MUTEX_INITIALIZER;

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

static void
shut_down_exit_list(void)
{
	pthread_mutex_lock(&exit_list_lock);
	for (idgen *handle = exit_list; handle; handle = handle->next_at_exit)
		idgen_shutdown(handle);
	pthread_mutex_unlock(&exit_list_lock);
}

/* Empties the list in a forked child, whose parent owns those handles. */
static void
reset_exit_list(void)
{
	exit_list = NULL;
	exit_list_lock = (pthread_mutex_t) PTHREAD_MUTEX_INITIALIZER;
}

static void
install_exit_handler(void)
{
	/*
	 * Exit handlers run last to first, and a release may need TLS.  So have
	 * OpenSSL install its own handler, which frees its state, before ours.
	 */
	OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CRYPTO_STRINGS, NULL);
	atexit(shut_down_exit_list);
	pthread_atfork(NULL, NULL, reset_exit_list);
}

void
idgen_add_to_exit_list(idgen *handle)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_exit_handler);
	pthread_mutex_lock(&exit_list_lock);
	handle->next_at_exit = exit_list;
	exit_list = handle;
	pthread_mutex_unlock(&exit_list_lock);
}

void
idgen_remove_from_exit_list(idgen *handle)
{
	idgen **session = &exit_list;

	pthread_mutex_lock(&exit_list_lock);
	while (*session != handle)
		session = &(*session)->next_at_exit;
	*session = handle->next_at_exit;
	pthread_mutex_unlock(&exit_list_lock);
}
