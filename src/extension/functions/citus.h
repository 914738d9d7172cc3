/*
 * citus.h
 *		Recognizing a Citus worker, which must not use its embedded registry.
 */
#ifndef IDGEN_CITUS_H
#define IDGEN_CITUS_H

#define IDGEN_CITUS_WORKER_DETAIL                                              \
	"This server is a Citus worker with only its embedded registry, so another node could make the same IDs."

/* Is Citus loaded?  The answer holds until the server restarts. */
extern bool idgen_citus_is_loaded(void);

/* Does this session run on a Citus worker?  Call it within a transaction. */
extern bool idgen_on_citus_worker(void);

/* Raise ID001, with the statements that give the cluster a shared registry. */
extern void idgen_refuse_citus_worker(void);

#endif /* IDGEN_CITUS_H */
