/*
 * background_worker.h
 *		The background worker that keeps the lease.
 */
#ifndef IDGEN_BACKGROUND_WORKER_H
#define IDGEN_BACKGROUND_WORKER_H

extern void idgen_register_keeper(void);
extern PGDLLEXPORT void idgen_keeper_main(Datum argument);

#endif /* IDGEN_BACKGROUND_WORKER_H */
