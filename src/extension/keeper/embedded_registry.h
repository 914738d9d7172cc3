/*
 * embedded_registry.h
 *		Requests to the embedded registry, through SPI.
 */
#ifndef IDGEN_EMBEDDED_REGISTRY_H
#define IDGEN_EMBEDDED_REGISTRY_H

#include "core/protocol.h"

/* What a reply has no room for, when a request fails with an error */
typedef struct IdgenEmbeddedError
{
	int sqlerrcode; /* 0 if the last request succeeded */
	char hint[IDGEN_DETAIL_SIZE];
} IdgenEmbeddedError;

extern IdgenEmbeddedError idgen_embedded_error;

extern void idgen_embedded_pin_settings(void);
extern void idgen_embedded_request(const IdgenRequest *request,
								   IdgenReply *reply);

#endif /* IDGEN_EMBEDDED_REGISTRY_H */
