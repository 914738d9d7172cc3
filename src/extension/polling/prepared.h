/*
 * prepared.h
 *		The lowest ID of each prepared transaction.
 */
#ifndef IDGEN_PREPARED_H
#define IDGEN_PREPARED_H

/* Hold the horizon at this ID until the transaction being prepared has ended.
 */
extern void idgen_claim_for_prepared(int64 id);

/* Return the lowest such ID in this database, or IDGEN_NO_ID. */
extern int64 idgen_lowest_prepared_id(void);

#endif /* IDGEN_PREPARED_H */
