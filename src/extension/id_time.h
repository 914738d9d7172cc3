/*
 * id_time.h
 *		Between the milliseconds of an ID and timestamptz.
 */
#ifndef IDGEN_ID_TIME_H
#define IDGEN_ID_TIME_H

#include "datatype/timestamp.h"

#include "core/layout.h"
#include "extension/compat.h"

#define IDGEN_USECS_PER_MS INT64CONST(1000)

/* The epoch, in milliseconds from PostgreSQL's own. */
#define IDGEN_EPOCH_POSTGRES_MS                                                \
	(IDGEN_EPOCH_MS -                                                          \
	 (int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY * 1000)

static inline TimestampTz
idgen_ms_to_timestamp(int64 ms)
{
	return (ms + IDGEN_EPOCH_POSTGRES_MS) * IDGEN_USECS_PER_MS;
}

/* These two divide first, so no timestamp overflows, not even an infinity. */
static inline int64
idgen_timestamp_floor_ms(TimestampTz time)
{
	return time / IDGEN_USECS_PER_MS - (time % IDGEN_USECS_PER_MS < 0) -
		   IDGEN_EPOCH_POSTGRES_MS;
}

static inline int64
idgen_timestamp_ceil_ms(TimestampTz time)
{
	return idgen_timestamp_floor_ms(time) + (time % IDGEN_USECS_PER_MS != 0);
}

#endif /* IDGEN_ID_TIME_H */
