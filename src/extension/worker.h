/*
 * worker.h
 *		The background worker that keeps the lease.
 */
#ifndef IDGEN_WORKER_H
#define IDGEN_WORKER_H

extern void idgen_register_worker(void);
extern PGDLLEXPORT void idgen_worker_main(Datum argument);

#endif /* IDGEN_WORKER_H */
