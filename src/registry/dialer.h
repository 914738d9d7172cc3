/*
 * dialer.h
 *		Connects to the primary among a registry's hosts, without blocking.
 */
#ifndef IDGEN_DIALER_H
#define IDGEN_DIALER_H

#include <poll.h>

#include "registry/list.h"
#include "registry/lookup.h"

typedef enum IdgenDialResult
{
	IDGEN_DIAL_WAITING, /* for "awaited", until "deadline_at" */
	IDGEN_DIAL_CONNECTED,
	IDGEN_DIAL_FAILED
} IdgenDialResult;

/* Zero it and set "entry". */
typedef struct IdgenDialer
{
	IdgenListEntry entry;
	int host; /* the one in use, or to try next */
	int hosts_tried;
	int addresses_tried;

	/* One that misses its deadline stays, to serve the next attempt. */
	IdgenLookup *lookups[IDGEN_MAX_HOSTS];

	PGconn *connection;
	struct pollfd awaited;
	int64_t deadline_at;			 /* on the monotonic clock */
	char trouble[IDGEN_DETAIL_SIZE]; /* the first */
} IdgenDialer;

extern void idgen_dial_start(IdgenDialer *dialer);
extern IdgenDialResult idgen_dial_continue(IdgenDialer *dialer,
										   PGconn **connection);
extern void idgen_dial_leave_host(IdgenDialer *dialer);
extern void idgen_dial_cancel(IdgenDialer *dialer);

#endif /* IDGEN_DIALER_H */
