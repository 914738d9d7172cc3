/*
 * embedded.h
 *		Calls to the embedded registry, through SPI.
 */
#ifndef IDGEN_EMBEDDED_H
#define IDGEN_EMBEDDED_H

#include "core/call.h"

extern void idgen_embedded_pin_settings(void);
extern void idgen_embedded_call(const IdgenCall *call, IdgenReply *reply);

#endif /* IDGEN_EMBEDDED_H */
