/*
 * privilege.h
 *		The check on functions that are for operators alone.
 */
#ifndef IDGEN_PRIVILEGE_H
#define IDGEN_PRIVILEGE_H

#include "fmgr.h"

extern void idgen_require_grant(FunctionCallInfo fcinfo);

#endif
