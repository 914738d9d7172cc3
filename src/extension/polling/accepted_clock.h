/*
 * accepted_clock.h
 *		Telling each database's consumers that the generator has gone back.
 */
#ifndef IDGEN_ACCEPTED_CLOCK_H
#define IDGEN_ACCEPTED_CLOCK_H

/* Record the last accepted clock in this database, if it can be written. */
extern void idgen_record_accepted_clock(void);

/* The same, unless this session has done so already. */
extern void idgen_record_new_accepted_clock(void);

#endif /* IDGEN_ACCEPTED_CLOCK_H */
