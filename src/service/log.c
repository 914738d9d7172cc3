/*
 * log.c
 *		The log: one line for each event, on standard error.
 */
#include <stdarg.h>
#include <stdio.h>

#include "service/service.h"

void
log_line(const char *level, const char *format, ...)
{
	char text[2 * IDGEN_MESSAGE_SIZE];
	char line[sizeof(text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	idgen_format_line(line, sizeof(line), "%s", text);
	fprintf(stderr, "idgend: %s: %s\n", level, line);
}
