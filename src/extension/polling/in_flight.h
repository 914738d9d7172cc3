/*
 * in_flight.h
 *		The lowest ID of each open transaction, and the horizon that follows.
 */
#ifndef IDGEN_IN_FLIGHT_H
#define IDGEN_IN_FLIGHT_H

#include "nodes/pg_list.h"

/* Stands for no ID, and sorts after every one. */
#define IDGEN_NO_ID PG_INT64_MAX

/* A transaction that has made IDs, and has not ended */
typedef struct IdgenHolder
{
	int pid;
	Oid role;
	int64 lowest_id;
} IdgenHolder;

/* The lowest ID that this process has drawn in its transaction */
extern int64 idgen_my_lowest_id;

extern void idgen_track_transactions(void);
extern int64 idgen_announce_draw(void);
extern void idgen_finish_draw(int64 id);
extern int64 idgen_lowest_next_id(void);
extern List *idgen_list_holders(void);
extern int64 idgen_read_horizon(void);

#endif /* IDGEN_IN_FLIGHT_H */
