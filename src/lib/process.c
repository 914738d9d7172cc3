/*
 * process.c
 *		What fork() and exit() do to a process's open handles.
 */
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#include "lib/handle.h"

/* Apart from its handle, which a forked child may find zeroed */
typedef struct OpenHandle
{
	idgen *handle;
	struct OpenHandle *next;
} OpenHandle;

/* Changing the list takes its lock, and then holds off fork(). */
static OpenHandle *open_handles;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;

void
idgen_hold_forks(void)
{
	pthread_rwlock_rdlock(&fork_lock);
}

void
idgen_allow_forks(void)
{
	pthread_rwlock_unlock(&fork_lock);
}

static void
before_fork(void)
{
	pthread_rwlock_wrlock(&fork_lock);
}

/* Zeroes the parent's handles, unless the kernel has, and forgets them. */
static void
after_fork_in_child(void)
{
	while (open_handles != NULL)
	{
		OpenHandle *entry = open_handles;

		if (entry->handle->in_owner)
			memset(entry->handle, 0, sizeof(*entry->handle));
		open_handles = entry->next;
		free(entry);
	}
	list_lock = (pthread_mutex_t) PTHREAD_MUTEX_INITIALIZER;
	fork_lock = (pthread_rwlock_t) PTHREAD_RWLOCK_INITIALIZER;
}

static void
shut_down_handles(bool all)
{
	pthread_mutex_lock(&list_lock);
	for (const OpenHandle *entry = open_handles; entry; entry = entry->next)
		if (all || entry->handle->options.shutdown_at_exit)
			idgen_shutdown(entry->handle);
	pthread_mutex_unlock(&list_lock);
}

void
idgen_shutdown_all(void)
{
	shut_down_handles(true);
}

static void
before_exit(void)
{
	shut_down_handles(false);
}

static bool fork_handlers_installed;

static void
install_fork_handlers(void)
{
	fork_handlers_installed = pthread_atfork(before_fork, idgen_allow_forks,
											 after_fork_in_child) == 0;
}

static void
install_exit_handler(void)
{
	/*
	 * Exit handlers run last to first, and a release may need TLS.  So have
	 * OpenSSL install its own handler, which frees its state, before ours.
	 */
	OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CRYPTO_STRINGS, NULL);
	atexit(before_exit);
}

bool
idgen_watch_process(bool with_exit)
{
	static pthread_once_t fork_once = PTHREAD_ONCE_INIT;
	static pthread_once_t exit_once = PTHREAD_ONCE_INIT;

	pthread_once(&fork_once, install_fork_handlers);
	if (with_exit)
		pthread_once(&exit_once, install_exit_handler);
	return fork_handlers_installed;
}

bool
idgen_remember_handle(idgen *handle)
{
	OpenHandle *entry = malloc(sizeof(*entry));

	if (entry == NULL)
		return false;
	pthread_mutex_lock(&list_lock);
	idgen_hold_forks();
	*entry = (OpenHandle){handle, open_handles};
	open_handles = entry;
	idgen_allow_forks();
	pthread_mutex_unlock(&list_lock);
	return true;
}

void
idgen_forget_handle(const idgen *handle)
{
	OpenHandle **link = &open_handles;
	OpenHandle *entry;

	pthread_mutex_lock(&list_lock);
	idgen_hold_forks();
	while (*link != NULL && (*link)->handle != handle)
		link = &(*link)->next;
	entry = *link;
	if (entry != NULL)
		*link = entry->next;
	idgen_allow_forks();
	pthread_mutex_unlock(&list_lock);
	free(entry);
}
