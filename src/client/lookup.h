/*
 * lookup.h
 *		Host name lookups that do not block.
 */
#ifndef IDGEN_LOOKUP_H
#define IDGEN_LOOKUP_H

#include <stdbool.h>

typedef struct IdgenLookup IdgenLookup;

/* NULL if the system is out of memory, files or threads. */
extern IdgenLookup *idgen_lookup_start(const char *name);

/* May be called at any time, and with NULL. */
extern void idgen_lookup_end(IdgenLookup *lookup);

/* Becomes readable when the lookup is done. */
extern int idgen_lookup_file(const IdgenLookup *lookup);
extern bool idgen_lookup_done(const IdgenLookup *lookup);

/* Once it is done: an address as text, or NULL past the last, and then why. */
extern const char *idgen_lookup_address(const IdgenLookup *lookup,
										int position);
extern const char *idgen_lookup_error(const IdgenLookup *lookup);

#endif /* IDGEN_LOOKUP_H */
