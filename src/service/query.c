/*
 * query.c
 *		The paths and arguments of requests.
 */
#include "service/query.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool
blank(const char *text)
{
	return text[strspn(text, " ")] == '\0';
}

bool
parse_number(const char *text, int64_t high, int64_t *number)
{
	char *end;

	text += strspn(text, " ");
	if (*text < '0' || *text > '9')
		return false;
	errno = 0;
	*number = strtoll(text, &end, 10);
	return errno == 0 && blank(end) && *number <= high;
}

static bool
is_word(const char *text, const char *word)
{
	text += strspn(text, " ");
	return strncasecmp(text, word, strlen(word)) == 0 &&
		   blank(text + strlen(word));
}

bool
parse_format(const char *text, Format *format)
{
	static const char *const names[] = {[FORMAT_STRING] = "string",
										[FORMAT_NUMBER] = "number",
										[FORMAT_TEXT] = "text"};

	for (Format known = 0; text != NULL && known <= FORMAT_TEXT; known++)
	{
		if (is_word(text, names[known]))
		{
			*format = known;
			return true;
		}
	}
	return false;
}

/* Reads "count" or "format".  Ignores other names, which proxies may add. */
void
read_argument(IdsQuery *query, const char *name, const char *value)
{
	bool *given;
	int64_t count;

	if (is_word(name, "count"))
	{
		given = &query->count_given;
		if (value != NULL && parse_number(value, MAX_COUNT, &count) &&
			count > 0)
			query->count = (int) count;
		else
			query->error = "count must be a whole number from 1 to 1000";
	}
	else if (is_word(name, "format"))
	{
		given = &query->format_given;
		if (!parse_format(value, &query->format))
			query->error = "format must be string, number or text";
	}
	else
		return;

	if (*given)
		query->error = "count and format may each be given once";
	*given = true;
}

size_t
unescape_url(char *text)
{
	size_t length = MHD_http_unescape(text);

	/* A NUL would silently truncate the text, so make it an invalid "?". */
	for (size_t i = 0; i < length; i++)
		if (text[i] == '\0')
			text[i] = '?';
	return length;
}

const char *
path_of(const char *target)
{
	const char *host = target[0] != '/' ? strstr(target, "://") : NULL;

	return host != NULL ? strchrnul(host + strlen("://"), '/') : target;
}
