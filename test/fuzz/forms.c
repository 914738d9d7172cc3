/*
 * forms.c
 *		libFuzzer target for reading the text form of an ID.
 */
#include <stdlib.h>

#include "forms/base32.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char text[IDGEN_BASE32_LENGTH];
	uint64_t value;
	uint64_t again;

	if (idgen_base32_decode((const char *) data, size, &value) != NULL)
		return 0;
	idgen_base32_encode(value, text);
	if (idgen_base32_decode(text, sizeof(text), &again) != NULL ||
		again != value)
		abort();
	return 0;
}
