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
#include "client/session.h"

typedef void (*IdgenNoticeSink)(void *argument, const IdgenNotice *notice);

/* Runs a request at the embedded registry, up to its commit. */
typedef void (*IdgenEmbeddedRegistry)(const IdgenRequest *request,
									  IdgenReply *reply);

typedef struct IdgenKeeper
{
	IdgenLeaseState state;
	IdgenWork work;
	IdgenNoticeSink sink;
	void *sink_argument;
	int64_t give_up_at; /* on the release, once stopping */

	/* One or the other is in use. */
	int session_count;
	IdgenSession sessions[IDGEN_MAX_REGISTRIES];
	IdgenEmbeddedRegistry embedded;

	bool embedded_answered;
	IdgenReply embedded_reply;
} IdgenKeeper;

typedef struct IdgenWait
{
	int timeout_ms;
	int socket_count;
	struct pollfd sockets[IDGEN_MAX_REGISTRIES];
} IdgenWait;

static inline const IdgenLeaseReport *
idgen_keeper_report(const IdgenKeeper *keeper)
{
	return &keeper->state.report;
}

extern IdgenTimes idgen_read_times(const IdgenGenerator *generator);
extern void idgen_keeper_init(IdgenKeeper *keeper, IdgenGenerator *generator,
							  IdgenNoticeSink sink, void *sink_argument);
extern void idgen_keeper_set_clock_limits(IdgenKeeper *keeper, int max_wait_ms,
										  int max_lead_ms);
extern void idgen_keeper_use_embedded(IdgenKeeper *keeper, const char *name,
									  IdgenEmbeddedRegistry embedded);
extern bool idgen_keeper_use_list(IdgenKeeper *keeper,
								  const IdgenRegistryList *list);
extern bool idgen_keeper_run(IdgenKeeper *keeper, IdgenEventKind event,
							 IdgenWait *wait);

#endif /* IDGEN_KEEPER_H */
