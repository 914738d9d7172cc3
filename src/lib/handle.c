/*
 * handle.c
 *		Opening and closing a handle.
 */
#include "lib/handle.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

/* Copies the caller's options, or the defaults, and checks them. */
static idgen_result
read_options(idgen_options *options, const idgen_options *given)
{
	*options = (idgen_options) IDGEN_OPTIONS_INIT;
	if (given == NULL)
		return IDGEN_OK;
	if (given->size != sizeof(*given))
		return idgen_fail(IDGEN_ERROR_ARGUMENT,
						  "the options must start from the IDGEN_OPTIONS_INIT "
						  "of this library's idgen.h");
	*options = *given;

	if (idgen_check_range("sequence_bits", options->sequence_bits,
						  IDGEN_MIN_SEQUENCE_BITS, IDGEN_MAX_SEQUENCE_BITS) ||
		idgen_check_range("max_clock_wait_ms", options->max_clock_wait_ms, 0,
						  IDGEN_MAX_CLOCK_WAIT_MS) ||
		idgen_check_range("lease_wait_ms", options->lease_wait_ms, 0,
						  IDGEN_MAX_LEASE_WAIT_MS) ||
		idgen_check_range("max_clock_lead_ms", options->max_clock_lead_ms, 0,
						  IDGEN_MAX_CLOCK_LEAD_MS))
		return IDGEN_ERROR_ARGUMENT;
	return IDGEN_OK;
}

static idgen_result
system_error(const char *action, int error_number)
{
	errno = error_number;
	return idgen_fail(IDGEN_ERROR_SYSTEM, "could not %s: %m", action);
}

/* Makes a condition whose deadlines no step of the wall clock can move. */
static void
init_monotonic_condition(pthread_cond_t *condition)
{
	pthread_condattr_t attributes;

	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(condition, &attributes);
	pthread_condattr_destroy(&attributes);
}

/* Fills in a zeroed handle, and starts its thread. */
static idgen_result
set_up(idgen *handle, const char *registries, const idgen_options *options)
{
	char error[IDGEN_DETAIL_SIZE];
	int error_number;

	if (!idgen_list_parse(&handle->registries, registries, error,
						  sizeof(error)))
		return idgen_fail(IDGEN_ERROR_ARGUMENT, "%s", error);
	if (handle->registries.count == 0)
		return idgen_fail(IDGEN_ERROR_ARGUMENT, "the registry list is empty");
	if (!idgen_watch_process(options->shutdown_at_exit))
		return system_error("install the handlers for fork()", ENOMEM);

	/* Where the kernel obeys, this also covers a fork that runs no handlers. */
	madvise(handle, sizeof(*handle), MADV_WIPEONFORK);

	idgen_generator_init(&handle->generator, options->sequence_bits);
	handle->in_owner = true;
	handle->options = *options;
	handle->lock = (pthread_mutex_t) PTHREAD_MUTEX_INITIALIZER;
	handle->shutdown_lock = (pthread_mutex_t) PTHREAD_MUTEX_INITIALIZER;
	init_monotonic_condition(&handle->report_changed);

	handle->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (handle->wakeup < 0)
		return system_error("create an eventfd", errno);

	error_number = idgen_start_thread(handle);
	if (error_number == 0)
		return IDGEN_OK;
	close(handle->wakeup);
	return system_error("start a thread", error_number);
}

idgen_result
idgen_open(const char *registries, const idgen_options *options, idgen **handle)
{
	idgen_options checked;
	idgen *opened;
	idgen_result result;

	if (handle != NULL)
		*handle = NULL;
	if (registries == NULL || handle == NULL)
		return idgen_fail(IDGEN_ERROR_ARGUMENT,
						  "registries and handle must not be NULL");
	if (read_options(&checked, options) != IDGEN_OK)
		return IDGEN_ERROR_ARGUMENT;

	opened = mmap(NULL, sizeof(*opened), PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (opened == MAP_FAILED)
		return system_error("allocate a handle", errno);

	result = set_up(opened, registries, &checked);
	if (result != IDGEN_OK)
	{
		munmap(opened, sizeof(*opened));
		return result;
	}
	if (!idgen_remember_handle(opened))
	{
		idgen_close(opened);
		return system_error("allocate a handle", ENOMEM);
	}
	*handle = opened;
	return IDGEN_OK;
}

void
idgen_close(idgen *handle)
{
	if (handle == NULL)
		return;

	if (handle->in_owner)
	{
		idgen_shutdown(handle);
		idgen_forget_handle(handle);
		close(handle->wakeup);
		pthread_cond_destroy(&handle->report_changed);
		pthread_mutex_destroy(&handle->lock);
		pthread_mutex_destroy(&handle->shutdown_lock);
	}
	munmap(handle, sizeof(*handle));
}
