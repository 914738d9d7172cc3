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

#define IDGEN_CLOCK_BEHIND_HINT                                                \
	"IDs resume when the clock catches up. To go on through such a step, raise \"idgen.max_clock_lead\". If the clock is right now and was ahead before, call idgen_accept_clock()."

/* Why there is no lease, and the cure.  The detail is NULL if unknown. */
typedef struct IdgenCause
{
	const char *detail;
	const char *hint;
} IdgenCause;

extern bool idgen_awaiting_promotion(void);
extern const char *idgen_registry_hint(const IdgenLeaseReport *report,
									   const char *embedded_hint);
extern IdgenCause idgen_find_setting_error(void);
extern IdgenCause idgen_find_lasting_cause(void);
extern IdgenCause idgen_find_keeper_fault(void);
extern void idgen_refuse_no_lease(void);
extern const char *idgen_datacenter_detail(int datacenter);
extern void idgen_refuse_datacenter(int datacenter);
extern void idgen_refuse_clock(IdgenDrawStatus status, const IdgenDraw *draw);
extern int idgen_errdetail_time_range(TimestampTz time);

#endif /* IDGEN_REFUSAL_H */
