/*
 * generate.c
 *		The SQL functions that make IDs.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/array.h"
#include "utils/timestamp.h"

#include "extension/functions/citus.h"
#include "extension/compat.h"
#include "extension/functions/generate.h"
#include "extension/functions/privilege.h"
#include "extension/functions/refusal.h"
#include "extension/keeper/restart_order.h"
#include "extension/kind.h"
#include "extension/polling/accepted_clock.h"
#include "extension/polling/in_flight.h"
#include "extension/settings.h"
#include "extension/shared_memory.h"
#include "system/clock.h"

/* A waiter looks again this often, in case its call reached no worker. */
#define RECHECK_MS 100

PG_FUNCTION_INFO_V1(idgen_next);
PG_FUNCTION_INFO_V1(idgen53_next);
PG_FUNCTION_INFO_V1(idgen_last);

static int64 last_id = -1;
static _Atomic int64_t *ids_issued = NULL;
static bool citus_is_loaded = false;

static void
set_up_session(void)
{
	idgen_require_preload();
	ids_issued = &idgen_backend(MyProc)->ids_issued;
	citus_is_loaded = idgen_citus_is_loaded();
}

static IdgenGeneratorView
current_view(void)
{
	return idgen_generator_view(&idgen_shared->generator, idgen_wall_clock,
								idgen_max_clock_wait_ms);
}

/* Sleep while the generator has this status; fail at the deadline. */
static void
await_keeper(IdgenDrawStatus status, int64 deadline_at)
{
	ConditionVariablePrepareToSleep(&idgen_shared->keeper_news);
	idgen_wake_keeper();
	while (current_view().status == status)
	{
		int64 remaining_ms = deadline_at - idgen_monotonic_ms();

		if (remaining_ms <= 0 || idgen_find_lasting_cause().detail != NULL)
		{
			ConditionVariableCancelSleep();
			idgen_refuse_no_lease();
		}
		if (ConditionVariableTimedSleep(&idgen_shared->keeper_news,
										Min(remaining_ms, RECHECK_MS),
										idgen_wait_event("IdgenLease")))
			idgen_wake_keeper();
	}
	ConditionVariableCancelSleep();
}

/* A draw was declined: wait until another is worth trying, or refuse. */
static pg_noinline void
wait_or_refuse(IdgenDrawStatus status, const IdgenDraw *draw)
{
	if (status == IDGEN_DRAW_WAIT)
	{
		static uint32 wait_event = 0;

		if (wait_event == 0)
			wait_event = idgen_wait_event("IdgenNextMillisecond");
		pgstat_report_wait_start(wait_event);
		idgen_sleep_ns(draw->wait_ns);
		pgstat_report_wait_end();
	}
	else if (status == IDGEN_DRAW_NO_LEASE)
		await_keeper(status, idgen_monotonic_ms() + idgen_lease_wait_ms);
	else
	{
		/* The worker raises the alert. */
		idgen_wake_keeper();
		idgen_refuse_clock(status, draw);
	}
	CHECK_FOR_INTERRUPTS();
}

static pg_attribute_always_inline IdgenDrawStatus
try_draw(int wanted, IdgenDraw *draw)
{
	return idgen_generator_draw(&idgen_shared->generator, idgen_wall_clock,
								wanted, idgen_max_clock_wait_ms, draw);
}

/*
 * Take between 1 and "wanted" IDs, and hold the horizon back for them, or raise
 * an error.  IDs that the announcement did not cover are thrown away, and so
 * are those that could be below an old primary's.
 */
static void
draw_from_generator(int wanted, IdgenDraw *draw)
{
	for (;;)
	{
		bool in_order = idgen_follow_old_primary();
		int64 bound = idgen_announce_draw();
		IdgenDrawStatus status = try_draw(wanted, draw);
		bool usable =
			in_order && status == IDGEN_DRAW_READY && draw->first >= bound;

		idgen_finish_draw(usable ? draw->first : IDGEN_NO_ID);
		if (usable)
			return;
		if (status != IDGEN_DRAW_READY)
			wait_or_refuse(status, draw);
	}
}

void
idgen_skip_id(void)
{
	IdgenDrawStatus status;
	IdgenDraw draw;

	while ((status = try_draw(1, &draw)) != IDGEN_DRAW_READY)
		wait_or_refuse(status, &draw);
}

/*
 * Was this ID, just drawn, made under a lease from a shared registry?  The
 * embedded registry uses only datacenter 0, but a shared one may own that too.
 */
static bool
is_from_shared_registry(int64 id)
{
	IdgenLeaseReport report;

	return idgen_id_datacenter(id) != 0 ||
		   (!idgen_read_report(&report) && report.registry[0] != '\0' &&
			current_view().worker_id ==
				idgen_id_worker_id(id, idgen_sequence_bits));
}

/*
 * Take IDs that are unique across servers, or raise an error.  The setting is
 * no proof of that: a reload reaches the background worker and this session at
 * different times.  So check each ID, and wait while the lease is changing.
 */
static void
draw_on_citus_worker(int wanted, IdgenDraw *draw)
{
	int64 deadline_at = 0;

	if (idgen_registry_is_embedded())
		idgen_refuse_citus_worker();

	for (;;)
	{
		draw_from_generator(wanted, draw);
		if (is_from_shared_registry(draw->first))
			return;

		if (deadline_at == 0)
			deadline_at = idgen_monotonic_ms() + idgen_lease_wait_ms;
		if (idgen_monotonic_ms() >= deadline_at)
			idgen_refuse_citus_worker();

		ConditionVariablePrepareToSleep(&idgen_shared->keeper_news);
		ConditionVariableTimedSleep(&idgen_shared->keeper_news, RECHECK_MS,
									idgen_wait_event("IdgenLease"));
		ConditionVariableCancelSleep();
	}
}

/* Record that this session hands out so many IDs, up to this one. */
static pg_attribute_always_inline void
count_ids(int count, int64 last)
{
	last_id = last;
	atomic_store_explicit(
		ids_issued,
		atomic_load_explicit(ids_issued, memory_order_relaxed) + count,
		memory_order_relaxed);
}

static pg_noinline void
draw_with_checks(int wanted, IdgenDraw *draw)
{
	if (ids_issued == NULL)
		set_up_session();

	if (citus_is_loaded && idgen_on_citus_worker())
		draw_on_citus_worker(wanted, draw);
	else
		draw_from_generator(wanted, draw);
}

/*
 * The fast path is for a transaction that already holds the horizon back.  Its
 * claim covers every later ID, unless idgen_accept_clock() has lowered them.
 */
static pg_attribute_always_inline IdgenDraw
draw_ids(int wanted)
{
	IdgenDraw draw;

	if (unlikely(idgen_my_lowest_id == IDGEN_NO_ID || citus_is_loaded))
		draw_with_checks(wanted, &draw);
	else
	{
		IdgenDrawStatus status;

		while (unlikely((status = try_draw(wanted, &draw)) != IDGEN_DRAW_READY))
			wait_or_refuse(status, &draw);
		if (unlikely(draw.first < idgen_my_lowest_id))
			draw_with_checks(wanted, &draw);
	}
	return draw;
}

/* Store between 1 and "wanted" new IDs, and return how many. */
static pg_attribute_always_inline int
make_ids(int64 *ids, int wanted)
{
	IdgenDraw draw = draw_ids(wanted);

	for (int i = 0; i < draw.count; i++)
		ids[i] = draw.first + i;
	count_ids(draw.count, draw.first + draw.count - 1);
	return draw.count;
}

/*
 * The same for short IDs.  The lease can change at any moment, so each draw is
 * checked.  One that fits may still give no ID, and is then repeated.
 */
static pg_attribute_always_inline int
make_short_ids(int64 *ids, int wanted)
{
	int count = 0;

	while (count == 0)
	{
		IdgenDraw draw = draw_ids(wanted * IDGEN_SHORT_STEP);
		int datacenter = idgen_id_datacenter(draw.first);
		IdgenShortIds drawn = idgen_short_ids_of(draw.first, draw.count);
		int64_t id;

		if (unlikely(!idgen_short_datacenter_fits(datacenter)))
			idgen_refuse_datacenter(datacenter);
		while (idgen_short_take(&drawn, &id))
			ids[count++] = id;
	}
	count_ids(count, ids[count - 1]);
	return count;
}

Datum
idgen_next(PG_FUNCTION_ARGS)
{
	int64 id = draw_ids(1).first;

	count_ids(1, id);
	PG_RETURN_INT64(id);
}

Datum
idgen53_next(PG_FUNCTION_ARGS)
{
	int64 id;

	make_short_ids(&id, 1);
	PG_RETURN_INT64(id);
}

/* Built in place: construct_array would zero and copy up to 8 MB. */
static ArrayType *
allocate_id_array(int count)
{
	Size size = ARR_OVERHEAD_NONULLS(1) + count * sizeof(int64);
	ArrayType *array = palloc(size);

	memset(array, 0, ARR_OVERHEAD_NONULLS(1));
	SET_VARSIZE(array, size);
	ARR_NDIM(array) = 1;
	ARR_ELEMTYPE(array) = INT8OID;
	ARR_DIMS(array)[0] = count;
	ARR_LBOUND(array)[0] = 1;
	return array;
}

static Datum
next_batch_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	int32 count = PG_GETARG_INT32(0);
	ArrayType *array;
	int64 *ids;

	if (count < 0 || count > IDGEN_MAX_BATCH)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("batch size %d is out of range", count),
				errhint("Ask for 0 to %d IDs at a time.", IDGEN_MAX_BATCH));
	if (count == 0)
		PG_RETURN_ARRAYTYPE_P(construct_empty_array(INT8OID));

	array = allocate_id_array(count);
	ids = (int64 *) ARR_DATA_PTR(array);
	while (count > 0)
	{
		int made = kind == IDGEN_KIND_53 ? make_short_ids(ids, count)
										 : make_ids(ids, count);

		ids += made;
		count -= made;
	}
	PG_RETURN_ARRAYTYPE_P(array);
}
IDGEN_FUNCTION_OF_EACH_KIND(next_batch);

Datum
idgen_last(PG_FUNCTION_ARGS)
{
	idgen_require_preload();
	if (last_id < 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("this session has not drawn an ID yet"),
			errhint("Call idgen_next() first, or use INSERT ... RETURNING."));
	PG_RETURN_INT64(last_id);
}

/* No ID from the accepted clock can be as low as this position. */
static void
warn_readers(int64 position)
{
	ereport(
		WARNING, errmsg("new IDs sort before some older ones"),
		errhint(
			"Set each reader that polls by ID back to position %lld, if it is past that.",
			(long long) position));
}

static Datum
accept_clock_of_kind(FunctionCallInfo fcinfo, IdgenKind kind)
{
	int64 deadline_at = idgen_monotonic_ms() + IDGEN_ACCEPT_WINDOW_MS;
	int64 clock_ms = idgen_wall_clock().ms;

	idgen_require_grant(fcinfo);
	idgen_require_preload();

	/* Just after a start, only the registry knows that the clock is behind. */
	await_keeper(IDGEN_DRAW_NO_LEASE, deadline_at);
	if (current_view().status != IDGEN_DRAW_CLOCK_BEHIND)
	{
		/* An earlier call may have left some consumers out. */
		idgen_set_back_consumers();
		PG_RETURN_BOOL(false);
	}

	deadline_at = idgen_monotonic_ms() + IDGEN_ACCEPT_WINDOW_MS;
	atomic_store(&idgen_shared->accept_clock_by, deadline_at);
	await_keeper(IDGEN_DRAW_CLOCK_BEHIND, deadline_at);
	warn_readers(idgen_kind_bound(kind, clock_ms) - 1);
	idgen_set_back_consumers();
	PG_RETURN_BOOL(true);
}
IDGEN_FUNCTION_OF_EACH_KIND(accept_clock);
