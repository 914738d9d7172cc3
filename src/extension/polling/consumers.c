/*
 * consumers.c
 *		What sql/common/consumers needs of this edition.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "extension/compat.h"
#include "extension/kind.h"
#include "extension/polling/accepted_clock.h"
#include "extension/polling/as_owner.h"
#include "extension/polling/horizon.h"
#include "extension/polling/in_flight.h"
#include "extension/shared_memory.h"
#include "system/clock.h"

PG_FUNCTION_INFO_V1(idgen_pause);
PG_FUNCTION_INFO_V1(idgen_consumers_as_owner);

/*
 * The guard's test.  No horizon has passed this transaction's claim, which its
 * parallel workers share, and none will until it ends.  An ID that has not been
 * made yet would not be missed, but might not be delivered for years.
 */
static Datum
is_held_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	int64 id = PG_GETARG_INT64(0);
	int64 claim;

	idgen_require_preload();
	claim = atomic_load(&idgen_backend(MyProc)->lowest_id);
	if (PG_ARGISNULL(0) || claim == IDGEN_NO_ID)
		PG_RETURN_BOOL(false);

	idgen_record_new_accepted_clock();
	PG_RETURN_BOOL(id >= idgen_kind_first_id_from(kind, claim) &&
				   id < idgen_kind_first_id_from(kind, idgen_lowest_next_id()));
}
IDGEN_FUNCTION_OF_EACH_KIND(is_held);

static Datum
bound_for_poll_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	idgen_check_can_poll();
	idgen_check_position(kind, PG_GETARG_INT64(0));
	PG_RETURN_INT64(idgen_kind_first_id_from(kind, idgen_read_horizon()));
}
IDGEN_FUNCTION_OF_EACH_KIND(bound_for_poll);

/* pg_sleep() would sleep on for as long as the system clock was set back. */
Datum
idgen_pause(PG_FUNCTION_ARGS)
{
	int64 deadline_at = idgen_monotonic_ms() + PG_GETARG_INT32(0);
	int64 remaining_ms;

	while ((remaining_ms = deadline_at - idgen_monotonic_ms()) >= 0)
	{
		(void) WaitLatch(
			MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
			Max(remaining_ms, 1), idgen_wait_event("IdgenConsume"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	PG_RETURN_VOID();
}

Datum
idgen_consumers_as_owner(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	char *result;

	if (!has_privs_of_role(GetUserId(), idgen_relation_owner(table)) &&
		!has_privs_of_role(GetUserId(), ROLE_PG_MONITOR))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(table));

	result = idgen_query_as_owner(
		table, "SELECT idgen_internal.describe_consumers($1)", REGCLASSOID,
		ObjectIdGetDatum(table));
	if (result == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(result));
}
