/*
 * feistel.c
 *		The keyed permutation of 64 bits that hides an ID.
 *
 * This is Luby and Rackoff's construction: a balanced Feistel network whose
 * rounds are pseudorandom functions.  They come from SHA-256, because core
 * PostgreSQL offers no cipher to the portable edition.  Every message has the
 * same length and fits one block, so a hash with the key in front is enough;
 * HMAC would double the cost to prevent a length extension that cannot occur.
 *
 * With || joining bytes, and every number written as 4 big-endian bytes:
 *
 *		K = SHA-256("idgen_hide" || key)
 *		L, R = the high and the low 32 bits of the ID
 *		for i from 0 to 7:
 *			L, R = R, L xor (the first 4 bytes of SHA-256(K || i || R))
 *		the hidden form is the text form of L || R
 *
 * Users publish the results, so nothing here may ever change.  To check another
 * implementation, use test/support/data/forms.tsv.
 */
#include "forms/feistel.h"

#include <arpa/inet.h>
#include <string.h>

#define ROUNDS 8

/* Keeps a plain SHA-256 of the user's key from serving as the key. */
static const char label[] = "idgen_hide";

EVP_MD_CTX *
idgen_feistel_new_hash(void)
{
	EVP_MD_CTX *hash = EVP_MD_CTX_new();

	if (hash != NULL && EVP_DigestInit_ex(hash, EVP_sha256(), NULL))
		return hash;
	EVP_MD_CTX_free(hash);
	return NULL;
}

/* Begins a message.  Naming SHA-256 again would cost three times the hash. */
static bool
begin_message(EVP_MD_CTX *hash, const void *bytes, size_t size)
{
	return EVP_DigestInit_ex(hash, NULL, NULL) &&
		   EVP_DigestUpdate(hash, bytes, size);
}

bool
idgen_feistel_derive_key(EVP_MD_CTX *hash, IdgenFeistelKey *key,
						 const void *secret, size_t size)
{
	return begin_message(hash, label, strlen(label)) &&
		   EVP_DigestUpdate(hash, secret, size) &&
		   EVP_DigestFinal_ex(hash, key->bytes, NULL);
}

/*
 * Runs one round, which is its own inverse.  Even rounds change the left half
 * and odd ones the right, by the first 32 bits of SHA-256(key, round, other
 * half), all big-endian.
 */
static bool
run_round(EVP_MD_CTX *hash, const IdgenFeistelKey *key, int round,
		  uint64_t *value)
{
	int shift = round % 2 == 0 ? 32 : 0;
	struct
	{
		IdgenFeistelKey key;
		uint32_t round;
		uint32_t half;
	} message = {*key, htonl(round), htonl(*value >> (32 - shift))};
	uint32_t digest[8];

	if (!begin_message(hash, &message, sizeof(message)) ||
		!EVP_DigestFinal_ex(hash, (unsigned char *) digest, NULL))
		return false;
	*value ^= (uint64_t) ntohl(digest[0]) << shift;
	return true;
}

bool
idgen_feistel_encrypt(EVP_MD_CTX *hash, const IdgenFeistelKey *key,
					  uint64_t *value)
{
	for (int round = 0; round < ROUNDS; round++)
	{
		if (!run_round(hash, key, round, value))
			return false;
	}
	return true;
}

bool
idgen_feistel_decrypt(EVP_MD_CTX *hash, const IdgenFeistelKey *key,
					  uint64_t *value)
{
	for (int round = ROUNDS - 1; round >= 0; round--)
	{
		if (!run_round(hash, key, round, value))
			return false;
	}
	return true;
}
