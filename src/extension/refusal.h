/*
 * refusal.h
 *		Why no ID can be made, and the errors that say so.
 */
#ifndef IDGEN_REFUSAL_H
#define IDGEN_REFUSAL_H

#include "core/lease.h"

#define ERRCODE_IDGEN_NO_LEASE MAKE_SQLSTATE('I', 'D', '0', '0', '1')
#define ERRCODE_IDGEN_CLOCK_BEHIND MAKE_SQLSTATE('I', 'D', '0', '0', '2')
#define ERRCODE_IDGEN_TIME_OUT_OF_RANGE MAKE_SQLSTATE('I', 'D', '0', '0', '3')

typedef struct IdgenObstacle
{
	const char *detail;
	const char *hint;
} IdgenObstacle;

extern bool idgen_awaiting_promotion(void);
extern bool idgen_find_lasting_obstacle(IdgenObstacle *obstacle);
extern void idgen_refuse_no_lease(void);
extern void idgen_refuse_clock(IdgenVerdict verdict, const IdgenDraw *draw);
extern int idgen_errhint_clock_behind(void);
extern int idgen_errdetail_time_range(TimestampTz time);

#endif /* IDGEN_REFUSAL_H */
