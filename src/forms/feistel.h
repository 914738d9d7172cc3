/*
 * feistel.h
 *		The keyed permutation of 64 bits that hides an ID.
 */
#ifndef IDGEN_FEISTEL_H
#define IDGEN_FEISTEL_H

#include <stddef.h>
#include <stdint.h>

#define IDGEN_MIN_KEY_SIZE 16

/* A digest of the user's key, and as secret as it. */
typedef struct IdgenFeistelKey
{
	unsigned char bytes[32];
} IdgenFeistelKey;

/* Hashes the user's key, which must have at least IDGEN_MIN_KEY_SIZE bytes. */
extern void idgen_feistel_derive_key(IdgenFeistelKey *key, const void *secret,
									 size_t size);

/* Each is the inverse of the other. */
extern uint64_t idgen_feistel_encrypt(const IdgenFeistelKey *key,
									  uint64_t value);
extern uint64_t idgen_feistel_decrypt(const IdgenFeistelKey *key,
									  uint64_t value);

#endif /* IDGEN_FEISTEL_H */
