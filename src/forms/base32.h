/*
 * base32.h
 *		64 bits as 13 characters of Crockford's base 32, the form of a TSID.
 */
#ifndef IDGEN_BASE32_H
#define IDGEN_BASE32_H

#include <stddef.h>
#include <stdint.h>

#define IDGEN_BASE32_LENGTH 13

/* Writes IDGEN_BASE32_LENGTH characters, and no terminator. */
extern void idgen_base32_encode(uint64_t value, char *text);

/* Reads a text form.  Returns NULL, or what is wrong, as "must ...". */
extern const char *idgen_base32_decode(const char *text, size_t length,
									   uint64_t *value);

#endif /* IDGEN_BASE32_H */
