/*
 * catalog.h
 *		What the rewriting of conditions looks up in the catalogs.
 */
#ifndef IDGEN_CATALOG_H
#define IDGEN_CATALOG_H

#include "fmgr.h"

/* Is this our idgen_timestamp(bigint), and may the user call it? */
extern bool idgen_is_decoder(Oid function);

/* One of our functions in the decoder's schema, or else InvalidOid. */
extern Oid idgen_find_function(Oid decoder, const char *name, Oid argument_type,
							   PGFunction address);

/* Does an index or partition key of the table, or of a descendant, call it? */
extern bool idgen_table_is_keyed_by(Oid table, Oid function);

#endif /* IDGEN_CATALOG_H */
