/*
 * horizon.h
 *		The SQL routines that show the horizon, and who holds it back.
 */
#ifndef IDGEN_HORIZON_H
#define IDGEN_HORIZON_H

/* Raise an error unless a horizon can hold for this transaction's next query.
 */
extern void idgen_check_can_poll(void);

#endif /* IDGEN_HORIZON_H */
