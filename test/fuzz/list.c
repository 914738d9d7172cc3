/*
 * list.c
 *		libFuzzer target for the registry list.
 */
#include <stdlib.h>
#include <string.h>

#include "client/registry_list.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* An entry that was accepted must stand on its own, and mean the same. */
int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static IdgenRegistryList list;
	static IdgenRegistryList again;
	char *text = strndup((const char *) data, size);
	char error[IDGEN_DETAIL_SIZE];

	idgen_list_parse(&list, text, error, sizeof(error));
	for (int i = 0; i < list.count; i++)
		if (!idgen_list_parse(&again, list.entries[i].conninfo, error,
							  sizeof(error)) ||
			again.count != 1 ||
			strcmp(again.entries[0].name, list.entries[i].name) != 0)
			abort();
	free(text);
	return 0;
}
