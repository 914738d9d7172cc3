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
check_key(const void *key, size_t size)
{
	if (size < IDGEN_MIN_KEY_SIZE)
		return idgen_fail(IDGEN_ERROR_ARGUMENT,
						  "the key must have at least %d bytes, not %zu",
						  IDGEN_MIN_KEY_SIZE, size);
	if (key == NULL)
		return idgen_fail(IDGEN_ERROR_ARGUMENT, "the key must not be NULL");
	return IDGEN_OK;
}

static idgen_result
apply_cipher(IdgenFeistelCipher *cipher, const void *key, size_t size,
			 int64_t *id)
{
	EVP_MD_CTX *hash = idgen_feistel_new_hash();
	IdgenFeistelKey derived;
	bool succeeded = hash != NULL &&
					 idgen_feistel_derive_key(hash, &derived, key, size) &&
					 cipher(hash, &derived, (uint64_t *) id);

	EVP_MD_CTX_free(hash);
	return succeeded ? IDGEN_OK
					 : idgen_fail(IDGEN_ERROR_SYSTEM,
								  "OpenSSL could not compute SHA-256");
}

idgen_result
idgen_hide(int64_t id, const void *key, size_t key_size,
		   char text[IDGEN_TEXT_SIZE])
{
	if (check_key(key, key_size) != IDGEN_OK)
		return IDGEN_ERROR_ARGUMENT;
	if (apply_cipher(idgen_feistel_encrypt, key, key_size, &id) != IDGEN_OK)
		return IDGEN_ERROR_SYSTEM;
	return idgen_to_text(id, text);
}

idgen_result
idgen_reveal(const char *text, size_t length, const void *key, size_t key_size,
			 int64_t *id)
{
	if (check_key(key, key_size) != IDGEN_OK ||
		idgen_from_text(text, length, id) != IDGEN_OK)
		return IDGEN_ERROR_ARGUMENT;
	return apply_cipher(idgen_feistel_decrypt, key, key_size, id);
}
