/*
 * query.c
 *		The arguments of requests.
 */
#include "service/query.h"

#include <errno.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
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

/* Other names are ignored, since caches and tracers add their own. */
static const char *
read_arguments(const struct evkeyvalq *arguments, IdsQuery *query)
{
	int counts = 0;
	int formats = 0;

	for (const struct evkeyval *argument = arguments->tqh_first;
		 argument != NULL; argument = argument->next.tqe_next)
	{
		int64_t count;

		if (is_word(argument->key, "count"))
		{
			if (!parse_number(argument->value, MAX_COUNT, &count) || count < 1)
				return "count must be a whole number from 1 to 1000";
			query->count = (int) count;
			counts++;
		}
		else if (is_word(argument->key, "format"))
		{
			query->as_numbers = is_word(argument->value, "number");
			if (!query->as_numbers && !is_word(argument->value, "string"))
				return "format must be string or number";
			formats++;
		}
	}
	return counts > 1 || formats > 1 ? "count and format may each be given once"
									 : NULL;
}

const char *
parse_ids_query(const char *text, IdsQuery *query)
{
	struct evkeyvalq arguments;
	const char *fault;

	*query = (IdsQuery){.count = 1};
	if (text == NULL)
		return NULL;

	/* An encoded NUL would cut a value short unseen. */
	if (strstr(text, "%00") != NULL ||
		evhttp_parse_query_str(text, &arguments) != 0)
		return "the query must be name=value pairs joined by &";
	fault = read_arguments(&arguments, query);
	evhttp_clear_headers(&arguments);
	return fault;
}

const char *
parse_id(const char *text, int64_t *id)
{
	size_t length;
	char *decoded = evhttp_uridecode(text, false, &length);
	bool valid = decoded != NULL && strlen(decoded) == length &&
				 parse_number(decoded, INT64_MAX, id);

	free(decoded);
	return valid ? NULL
				 : "an ID is a whole number from 0 to 9223372036854775807";
}
