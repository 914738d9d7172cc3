/*
 * horizon.h
 *		The SQL routines that show the horizon, and who holds it back.
 */
#ifndef IDGEN_HORIZON_H
#define IDGEN_HORIZON_H

#include "extension/kind.h"

/* Raise an error unless a horizon can hold for this transaction's next query.
 */
extern void idgen_check_can_poll(void);

/* Refuse a position that new IDs are below, since it would skip their rows. */
extern void idgen_check_position(IdgenKind kind, int64 after);

#endif /* IDGEN_HORIZON_H */
