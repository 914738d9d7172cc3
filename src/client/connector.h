/*
 * connector.h
 *		Connects to the primary among a registry's hosts, without blocking.
 */
#ifndef IDGEN_CONNECTOR_H
#define IDGEN_CONNECTOR_H

#include <poll.h>

#include "client/registry_list.h"
#include "client/lookup.h"

typedef enum IdgenConnectResult
{
	IDGEN_CONNECT_WAITING, /* for "awaited", until "deadline_at" */
	IDGEN_CONNECT_CONNECTED,
	IDGEN_CONNECT_FAILED
} IdgenConnectResult;

/* Zero it and set "entry". */
typedef struct IdgenConnector
{
	IdgenListEntry entry;
	int host; /* the one in use, or to try next */
	int hosts_tried;
	int addresses_tried;

	/* One that misses its deadline stays, to serve the next attempt. */
	IdgenLookup *lookups[IDGEN_MAX_HOSTS];

	PGconn *connection;
	struct pollfd awaited;
	int64_t deadline_at;		   /* on the monotonic clock */
	char error[IDGEN_DETAIL_SIZE]; /* the first */
} IdgenConnector;

extern void idgen_connector_start(IdgenConnector *connector);
extern IdgenConnectResult idgen_connector_continue(IdgenConnector *connector,
												   PGconn **connection);
extern void idgen_connector_leave_host(IdgenConnector *connector);
extern void idgen_connector_cancel(IdgenConnector *connector);

#endif /* IDGEN_CONNECTOR_H */
