/*
 * forms.c
 *		The public forms of an ID: text, and hidden text.
 */
#include "forms/base32.h"
#include "forms/feistel.h"
#include "lib/handle.h"

static_assert(IDGEN_TEXT_SIZE == IDGEN_BASE32_LENGTH + 1,
			  "the text has room for its terminator");

idgen_result
idgen_to_text(int64_t id, char text[IDGEN_TEXT_SIZE])
{
	if (text == NULL)
		return idgen_fail(IDGEN_ERROR_ARGUMENT, "text must not be NULL");
	idgen_base32_encode(id, text);
	text[IDGEN_BASE32_LENGTH] = '\0';
	return IDGEN_OK;
}

idgen_result
idgen_from_text(const char *text, size_t length, int64_t *id)
{
	const char *reason;

	if ((text == NULL && length > 0) || id == NULL)
		return idgen_fail(IDGEN_ERROR_ARGUMENT, "text and id must not be NULL");
	reason = idgen_base32_decode(text, length, (uint64_t *) id);
	if (reason != NULL)
		return idgen_fail(IDGEN_ERROR_ARGUMENT,
						  "invalid text form of an ID: it %s", reason);
	return IDGEN_OK;
}

static idgen_result
derive_key(IdgenFeistelKey *derived, const void *key, size_t size)
{
	if (size < IDGEN_MIN_KEY_SIZE)
		return idgen_fail(IDGEN_ERROR_ARGUMENT,
						  "the key must have at least %d bytes, not %zu",
						  IDGEN_MIN_KEY_SIZE, size);
	if (key == NULL)
		return idgen_fail(IDGEN_ERROR_ARGUMENT, "the key must not be NULL");
	idgen_feistel_derive_key(derived, key, size);
	return IDGEN_OK;
}

idgen_result
idgen_hide(int64_t id, const void *key, size_t key_size,
		   char text[IDGEN_TEXT_SIZE])
{
	IdgenFeistelKey derived;

	if (derive_key(&derived, key, key_size) != IDGEN_OK)
		return IDGEN_ERROR_ARGUMENT;
	return idgen_to_text((int64_t) idgen_feistel_encrypt(&derived, id), text);
}

idgen_result
idgen_reveal(const char *text, size_t length, const void *key, size_t key_size,
			 int64_t *id)
{
	IdgenFeistelKey derived;

	if (derive_key(&derived, key, key_size) != IDGEN_OK ||
		idgen_from_text(text, length, id) != IDGEN_OK)
		return IDGEN_ERROR_ARGUMENT;
	*id = (int64_t) idgen_feistel_decrypt(&derived, *id);
	return IDGEN_OK;
}
