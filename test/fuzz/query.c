/*
 * query.c
 *		libFuzzer target for the arguments of requests.
 */
#include <stdlib.h>
#include <string.h>

#include "service/query.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *) data, size);
	IdsQuery query = IDS_QUERY_INIT;
	size_t length = unescape_url(text);
	char *rest = text;
	int64_t id;

	if (length != strlen(text) || path_of(text) > text + length)
		abort();
	if (parse_number(text, INT64_MAX, &id) && id < 0)
		abort();

	while (rest != NULL)
	{
		char *value = strsep(&rest, "&");
		const char *name = strsep(&value, "=");

		read_argument(&query, name, value);
	}
	if (query.count < 1 || query.count > MAX_COUNT)
		abort();
	free(text);
	return 0;
}
