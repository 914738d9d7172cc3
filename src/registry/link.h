/*
 * link.h
 *		Calls to one shared registry over libpq, without blocking.
 */
#ifndef IDGEN_LINK_H
#define IDGEN_LINK_H

#include <poll.h>

#include "registry/list.h"

typedef enum IdgenLinkState
{
	IDGEN_LINK_IDLE,
	IDGEN_LINK_CONNECTING,
	IDGEN_LINK_CALLING,
	IDGEN_LINK_ANSWERED
} IdgenLinkState;

/* Zero it and set "entry".  libpq keeps its address, so it must not move. */
typedef struct IdgenLink
{
	IdgenListEntry entry;
	IdgenLinkState state;
	PGconn *connection;
	short awaited_events;
	int host;		 /* the one in use, or to try next */
	int hosts_tried; /* for this call */

	/* On the monotonic clock */
	int64_t deadline_at;
	int64_t connected_at;
	int64_t used_at;

	IdgenCall call;
	IdgenReply reply;
	char trouble[IDGEN_DETAIL_SIZE]; /* the call's first error or warning */
} IdgenLink;

extern void idgen_link_send(IdgenLink *link, const IdgenCall *call);
extern bool idgen_link_receive(IdgenLink *link, IdgenReply *reply);
extern bool idgen_link_awaits(const IdgenLink *link, struct pollfd *socket);
extern void idgen_link_close(IdgenLink *link);

#endif /* IDGEN_LINK_H */
