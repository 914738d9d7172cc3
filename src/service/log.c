/*
 * log.c
 *		The log: one line for each event, on standard error.
 */
#include <ctype.h>
#include <stdarg.h>

#include "service/service.h"

void
log_line(const char *level, const char *format, ...)
{
	char line[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);

	/* A flag's value may hold a line break. */
	for (char *byte = line; *byte != '\0'; byte++)
		if (iscntrl((unsigned char) *byte))
			*byte = ' ';
	fprintf(stderr, "idgend: %s: %s\n", level, line);
}
