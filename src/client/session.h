/*
 * session.h
 *		Requests to one shared registry over libpq, without blocking.
 */
#ifndef IDGEN_SESSION_H
#define IDGEN_SESSION_H

#include "client/connector.h"

typedef enum IdgenSessionState
{
	IDGEN_SESSION_IDLE,
	IDGEN_SESSION_CONNECTING,
	IDGEN_SESSION_WAITING,
	IDGEN_SESSION_ANSWERED
} IdgenSessionState;

/* Zero it, then set its entry.  It must not move while connected. */
typedef struct IdgenSession
{
	IdgenConnector connector;
	IdgenSessionState state;
	PGconn *connection;
	short awaited_events;
	int doublings; /* of the next request's timeout */

	/* On the monotonic clock */
	int64_t deadline_at;
	int64_t connected_at;
	int64_t used_at;

	IdgenRequest request;
	IdgenReply reply;
	char error[IDGEN_DETAIL_SIZE]; /* the request's first error or warning */
} IdgenSession;

extern void idgen_session_send(IdgenSession *session,
							   const IdgenRequest *request);
extern bool idgen_session_receive(IdgenSession *session, IdgenReply *reply);
extern bool idgen_session_awaits(const IdgenSession *session,
								 struct pollfd *socket, int64_t *deadline_at);
extern void idgen_session_close(IdgenSession *session);

#endif /* IDGEN_SESSION_H */
