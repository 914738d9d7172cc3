/*
 * feistel.h
 *		The keyed permutation of 64 bits that hides an ID.
 */
#ifndef IDGEN_FEISTEL_H
#define IDGEN_FEISTEL_H

#include <openssl/evp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define IDGEN_MIN_KEY_SIZE 16

/* A digest of the user's key, and as secret as it. */
typedef struct IdgenFeistelKey
{
	unsigned char bytes[32];
} IdgenFeistelKey;

/*
 * Returns a SHA-256 context for the functions below, or NULL.  It serves any
 * number of calls and keys, one at a time.  Free it with EVP_MD_CTX_free().
 *
 * All of these fail only if OpenSSL does, as when it is out of memory.
 */
extern EVP_MD_CTX *idgen_feistel_new_hash(void);

/* Hashes the user's key, which must have at least IDGEN_MIN_KEY_SIZE bytes. */
extern bool idgen_feistel_derive_key(EVP_MD_CTX *hash, IdgenFeistelKey *key,
									 const void *secret, size_t size);

/* Each changes the value in place, and is the inverse of the other. */
typedef bool IdgenFeistelCipher(EVP_MD_CTX *hash, const IdgenFeistelKey *key,
								uint64_t *value);

extern IdgenFeistelCipher idgen_feistel_encrypt;
extern IdgenFeistelCipher idgen_feistel_decrypt;

#endif /* IDGEN_FEISTEL_H */
