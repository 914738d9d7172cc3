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
	IdsQuery query;
	int64_t id;

	if (parse_ids_query(text, &query) == NULL &&
		(query.count < 1 || query.count > MAX_COUNT))
		abort();
	if (parse_id(text, &id) == NULL && id < 0)
		abort();
	free(text);
	return 0;
}
