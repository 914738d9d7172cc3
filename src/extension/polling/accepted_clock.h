/*
 * accepted_clock.h
 *		Telling each database's consumers that the generator has gone back.
 */
#ifndef IDGEN_ACCEPTED_CLOCK_H
#define IDGEN_ACCEPTED_CLOCK_H

/* Record the last accepted clock here, unless this session has done so. */
extern void idgen_record_new_accepted_clock(void);

/* Record it in every database, and set their consumers back. */
extern void idgen_set_back_consumers(void);

extern PGDLLEXPORT void idgen_set_back_main(Datum database);

#endif /* IDGEN_ACCEPTED_CLOCK_H */
