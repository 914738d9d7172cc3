/*
 * forms.c
 *		Usage: forms VECTORS
 *
 * Tests libidgen's public forms against test/support/data/forms.tsv.
 */
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "lib/idgen.h"
#include "unit/tap.h"

#define LINE_SIZE 512

static size_t
decode_hex(const char *hex, unsigned char *bytes)
{
	size_t size = strlen(hex) / 2;

	for (size_t i = 0; i < size; i++)
		bytes[i] = strtol((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
	return size;
}

static idgen_result
call(const char *function, const char *input, const char *hex, char *output)
{
	unsigned char key[LINE_SIZE];
	size_t key_size = decode_hex(hex, key);
	int64_t id = strtoll(input, NULL, 10);
	idgen_result result;

	if (strcmp(function, "to_text") == 0)
		return idgen_to_text(id, output);
	if (strcmp(function, "hide") == 0)
		return idgen_hide(id, key, key_size, output);

	result = strcmp(function, "from_text") == 0
				 ? idgen_from_text(input, strlen(input), &id)
				 : idgen_reveal(input, strlen(input), key, key_size, &id);
	sprintf(output, "%" PRId64, id);
	return result;
}

static void
matches_vectors(FILE *vectors)
{
	char line[LINE_SIZE];
	int count = 0;

	CHECK(fgets(line, sizeof(line), vectors) != NULL); /* the header */
	while (fgets(line, sizeof(line), vectors) != NULL)
	{
		char *rest = line;
		const char *function = strsep(&rest, "\t");
		const char *input = strsep(&rest, "\t");
		const char *key = strsep(&rest, "\t");
		const char *expected = strsep(&rest, "\n");
		char output[LINE_SIZE];
		idgen_result result = call(function, input, key, output);

		if (!CHECK(strcmp(expected, "error") == 0
					   ? result == IDGEN_ERROR_ARGUMENT
					   : result == IDGEN_OK && strcmp(output, expected) == 0))
			printf("# %s(%s, %s)\n", function, input, key);
		count++;
	}
	CHECK(count > 100);
}

static void
checks_arguments(void)
{
	const idgen_result bad = IDGEN_ERROR_ARGUMENT;
	const char *key = "sixteen bytes...";
	char text[IDGEN_TEXT_SIZE];
	int64_t id;

	CHECK(idgen_from_text("01221H8Q1MMZR/edit", 13, &id) == IDGEN_OK &&
		  id == INT64_C(38352658567418872));
	CHECK(idgen_from_text("\t\v\f01221H8Q1MMZR\r\n", 18, &id) == IDGEN_OK &&
		  id == INT64_C(38352658567418872));
	CHECK(idgen_from_text("01221H8Q1MMZ", 13, &id) == bad); /* a NUL */
	CHECK(idgen_from_text(NULL, 0, &id) == bad &&
		  strstr(idgen_error_message(), "13 characters") != NULL);
	CHECK(idgen_hide(1, key, 15, text) == bad &&
		  strstr(idgen_error_message(), "at least 16 bytes") != NULL);

	CHECK(idgen_to_text(1, NULL) == bad);
	CHECK(idgen_from_text(NULL, 13, &id) == bad);
	CHECK(idgen_hide(1, NULL, 16, text) == bad);
	CHECK(idgen_hide(1, key, 16, NULL) == bad);
	CHECK(idgen_reveal("01221H8Q1MMZR", 13, key, 16, NULL) == bad);
}

/* No provider has these properties, so OpenSSL finds no SHA-256. */
static void
reports_failed_hash(void)
{
	const char *key = "0123456789abcdef";
	char text[IDGEN_TEXT_SIZE];
	int64_t id;

	CHECK(EVP_set_default_properties(NULL, "provider=absent"));
	CHECK(idgen_hide(1, key, 16, text) == IDGEN_ERROR_SYSTEM);
	CHECK(idgen_reveal("01221H8Q1MMZR", 13, key, 16, &id) ==
		  IDGEN_ERROR_SYSTEM);
}

int
main(int argc, char **argv)
{
	FILE *vectors = argc == 2 ? fopen(argv[1], "r") : NULL;

	if (CHECK(vectors != NULL))
	{
		matches_vectors(vectors);
		fclose(vectors);
	}
	checks_arguments();
	reports_failed_hash();
	return tap_finish();
}
