/*
 * keeper.h
 *		Drives the lease state machine with real clocks and real registries.
 *
 * The background worker and the library's thread each own one, and supply only
 * the waiting and the log:
 *
 *		for (;;)
 *		{
 *			idgen_keeper_run(keeper, IDGEN_EVENT_TICK, &wait);
 *			sleep as "wait" says, or until woken;
 *		}
 */
#ifndef IDGEN_KEEPER_H
#define IDGEN_KEEPER_H

#include "core/lease.h"
#include "registry/link.h"

typedef void (*IdgenNoticeSink)(void *argument, const IdgenNotice *notice);

/* Makes a call to the embedded registry, and returns when it has committed. */
typedef void (*IdgenLocalRegistry)(const IdgenCall *call, IdgenReply *reply);

typedef struct IdgenKeeper
{
	IdgenLease lease;
	IdgenWork work;
	IdgenNoticeSink sink;
	void *sink_argument;
	int64_t give_up_at; /* on the release, once stopping */

	/* One or the other is in use. */
	int link_count;
	IdgenLink links[IDGEN_MAX_REGISTRIES];
	IdgenLocalRegistry local;

	bool local_answered;
	IdgenReply local_reply;
} IdgenKeeper;

typedef struct IdgenWait
{
	int timeout_ms;
	int socket_count;
	struct pollfd sockets[IDGEN_MAX_REGISTRIES];
} IdgenWait;

extern void idgen_keeper_init(IdgenKeeper *keeper, IdgenGenerator *generator,
							  IdgenNoticeSink sink, void *sink_argument);
extern void idgen_keeper_set_clock_limits(IdgenKeeper *keeper, int max_wait_ms,
										  int max_lead_ms);
extern void idgen_keeper_use_local(IdgenKeeper *keeper, const char *name,
								   IdgenLocalRegistry local);
extern bool idgen_keeper_use_list(IdgenKeeper *keeper,
								  const IdgenRegistryList *list);
extern bool idgen_keeper_run(IdgenKeeper *keeper, IdgenEventKind event,
							 IdgenWait *wait);

#endif /* IDGEN_KEEPER_H */
