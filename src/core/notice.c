/*
 * notice.c
 *		Lines for the log.
 */
#include "core/notice.h"

#include <stdarg.h>
#include <stdio.h>

/*
 * Messages quote remote servers and are read in databases of any encoding, so
 * reduce each to one line of printable ASCII.
 */
static void
flatten(char *line)
{
	char *out = line;

	for (const char *in = line; *in != '\0'; in++)
	{
		unsigned char byte = (unsigned char) *in;

		if (byte > '~')
			*out++ = '?';
		else if (byte > ' ')
			*out++ = *in;
		else if (out > line && out[-1] != ' ')
			*out++ = ' ';
	}
	if (out > line && out[-1] == ' ')
		out--;
	*out = '\0';
}

void
idgen_format_line(char *line, size_t size, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, size, format, arguments);
	va_end(arguments);
	flatten(line);
}

void
idgen_notify(IdgenNotices *notices, IdgenNoticeKind kind, const char *format,
			 ...)
{
	IdgenNotice *notice;
	va_list arguments;

	if (notices->count == IDGEN_MAX_NOTICES)
		return;
	notice = &notices->items[notices->count++];
	notice->kind = kind;

	va_start(arguments, format);
	vsnprintf(notice->message, sizeof(notice->message), format, arguments);
	va_end(arguments);
	flatten(notice->message);
}
