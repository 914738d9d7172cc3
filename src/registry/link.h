/*
 * link.h
 *		Calls to one shared registry over libpq, without blocking.
 */
#ifndef IDGEN_LINK_H
#define IDGEN_LINK_H

#include "registry/dialer.h"

typedef enum IdgenLinkState
{
	IDGEN_LINK_IDLE,
	IDGEN_LINK_CONNECTING,
	IDGEN_LINK_CALLING,
	IDGEN_LINK_ANSWERED
} IdgenLinkState;

/* Zero it, then set its entry and format.  It must not move while connected. */
typedef struct IdgenLink
{
	IdgenDialer dialer;
	IdgenLinkState state;
	PGconn *connection;
	short awaited_events;
	int format;	   /* the registry's, as it last said */
	int doublings; /* of the next call's timeout */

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
extern bool idgen_link_awaits(const IdgenLink *link, struct pollfd *socket,
							  int64_t *deadline_at);
extern void idgen_link_close(IdgenLink *link);

#endif /* IDGEN_LINK_H */
