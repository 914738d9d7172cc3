/*
 * error.c
 *		Error messages, one for each thread, and checks of arguments.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/handle.h"

static _Thread_local char message[IDGEN_ERROR_SIZE + 64];

const char *
idgen_error_message(void)
{
	return message;
}

idgen_result
idgen_fail(idgen_result result, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	return result;
}

idgen_result
idgen_check_handle(const idgen *handle)
{
	if (handle == NULL)
		return idgen_fail(IDGEN_ERROR_ARGUMENT, "the handle is NULL");
	if (!handle->in_owner)
		return idgen_fail(
			IDGEN_ERROR_FORKED,
			"the handle was opened before fork(); call idgen_open() in this process");
	return IDGEN_OK;
}

idgen_result
idgen_check_range(const char *name, int64_t value, int low, int high)
{
	if (value < low || value > high)
		return idgen_fail(IDGEN_ERROR_ARGUMENT,
						  "%s must be from %d to %d, not %" PRId64, name, low,
						  high, value);
	return IDGEN_OK;
}
