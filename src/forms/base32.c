/*
 * base32.c
 *		64 bits as 13 characters of Crockford's base 32, the form of a TSID.
 */
#include "forms/base32.h"

#include <stdbool.h>
#include <string.h>

#define BITS_PER_DIGIT 5
#define RADIX (1 << BITS_PER_DIGIT)

static const char digits[] = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";

void
idgen_base32_encode(uint64_t value, char *text)
{
	for (int i = IDGEN_BASE32_LENGTH - 1; i >= 0; i--)
	{
		text[i] = digits[value % RADIX];
		value /= RADIX;
	}
}

/* Returns a character's value, or -1.  toupper() would follow the locale. */
static int
digit_value(int character)
{
	const char *found;

	if (character >= 'a' && character <= 'z')
		character += 'A' - 'a';
	if (character == 'O')
		return 0;
	if (character == 'I' || character == 'L')
		return 1;
	found = memchr(digits, character, RADIX);
	return found != NULL ? (int) (found - digits) : -1;
}

/* Is this white space, as bigint's input sees it? */
static bool
is_space(char character)
{
	return character == ' ' || (character >= '\t' && character <= '\r');
}

const char *
idgen_base32_decode(const char *text, size_t length, uint64_t *value)
{
	uint64_t result = 0;
	uint64_t overflow = 0;
	size_t count = 0;
	size_t start = 0;

	while (start < length && is_space(text[start]))
		start++;
	while (start < length && is_space(text[length - 1]))
		length--;

	for (size_t i = start; i < length; i++)
	{
		int digit;

		if (text[i] == '-')
			continue;
		digit = digit_value((unsigned char) text[i]);
		if (digit < 0)
			return "must hold only digits, hyphens and letters other than U";
		overflow |= result >> (64 - BITS_PER_DIGIT);
		result = result << BITS_PER_DIGIT | digit;
		count++;
	}
	if (count != IDGEN_BASE32_LENGTH)
		return "must have 13 characters, not counting hyphens";
	if (overflow != 0)
		return "must start with a digit or a letter from A to F";
	*value = result;
	return NULL;
}
