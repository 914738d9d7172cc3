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
 * Users publish the results, so nothing here may ever change.
 * docs/public-ids.md is the specification, and test/support/data/forms.tsv
 * checks it.
 */
#include "forms/feistel.h"

/* OpenSSL's newer interface allocates for each hash, and can fail. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <arpa/inet.h>
#include <assert.h>
#include <openssl/sha.h>
#include <string.h>

#define ROUNDS 8
#define MESSAGE_BITS (256 + 32 + 32)

/* Keeps a plain SHA-256 of the user's key from serving as the key. */
static const char label[] = "idgen_hide";

void
idgen_feistel_derive_key(IdgenFeistelKey *key, const void *secret, size_t size)
{
	SHA256_CTX hash;

	SHA256_Init(&hash);
	SHA256_Update(&hash, label, strlen(label));
	SHA256_Update(&hash, secret, size);
	SHA256_Final(key->bytes, &hash);
}

/*
 * Returns the first 32 bits of SHA-256(key, round, half), all big-endian.
 *
 * The block comes ready padded, because SHA256_Update and SHA256_Final would
 * take as long as the hash itself.
 */
static uint32_t
round_function(const IdgenFeistelKey *key, int round, uint32_t half)
{
	struct
	{
		IdgenFeistelKey key;
		uint32_t round;
		uint32_t half;
		unsigned char padding[20];
		uint32_t message_bits;
	} block = {*key, htonl(round), htonl(half), {0x80}, htonl(MESSAGE_BITS)};
	SHA256_CTX hash;

	static_assert(sizeof(block) == SHA256_CBLOCK, "the block must be whole");
	SHA256_Init(&hash);
	SHA256_Transform(&hash, (const unsigned char *) &block);
	return hash.h[0];
}

uint64_t
idgen_feistel_encrypt(const IdgenFeistelKey *key, uint64_t value)
{
	uint32_t left = value >> 32;
	uint32_t right = value;

	for (int round = 0; round < ROUNDS; round += 2)
	{
		left ^= round_function(key, round, right);
		right ^= round_function(key, round + 1, left);
	}
	return (uint64_t) left << 32 | right;
}

uint64_t
idgen_feistel_decrypt(const IdgenFeistelKey *key, uint64_t value)
{
	uint32_t left = value >> 32;
	uint32_t right = value;

	for (int round = ROUNDS - 2; round >= 0; round -= 2)
	{
		right ^= round_function(key, round + 1, left);
		left ^= round_function(key, round, right);
	}
	return (uint64_t) left << 32 | right;
}
