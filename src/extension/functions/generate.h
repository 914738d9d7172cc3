/*
 * generate.h
 *		The SQL functions that make IDs.
 */
#ifndef IDGEN_GENERATE_H
#define IDGEN_GENERATE_H

/* Move the generator to the present by drawing an ID that nobody gets. */
extern void idgen_skip_id(void);

#endif /* IDGEN_GENERATE_H */
