/*
 * background_worker.c
 *		The background worker that keeps the lease.
 *
 * It always exits with 1, since a worker that exits with 0 is not restarted.
 * Only a shutdown or a move to another registry releases the lease.  After any
 * other exit the generator stays open, and the next worker takes the lease
 * over.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "extension/compat.h"
#include "extension/keeper/embedded_registry.h"
#include "extension/keeper/restart_order.h"
#include "extension/functions/refusal.h"
#include "extension/settings.h"
#include "extension/shared_memory.h"
#include "extension/keeper/background_worker.h"
#include "system/clock.h"
#include "client/keeper.h"

#define PROMOTION_POLL_MS 200
#define RECONNECT_PAUSE_MS 30000

static IdgenKeeper keeper;

/* Where our embedded registry is, or NULL if the registries are shared. */
static char *embedded_database = NULL;

/* Whether the postmaster sent the SIGTERM, and so the server is stopping */
static volatile sig_atomic_t server_stopping = false;

void
idgen_register_keeper(void)
{
	BackgroundWorker worker = {
		.bgw_name = "idgen lease keeper",
		.bgw_type = "idgen lease keeper",
		.bgw_flags =
			BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = 1,
		.bgw_library_name = "idgen",
		.bgw_function_name = "idgen_keeper_main",
	};

	/* Nothing may be leased or written while pg_upgrade runs the server. */
	if (!IsBinaryUpgrade)
		RegisterBackgroundWorker(&worker);
}

static void
log_notice(void *argument, const IdgenNotice *notice)
{
	const char *detail = NULL;
	const char *hint = NULL;
	int sqlerrcode = 0;

	if (notice->kind == IDGEN_NOTICE_CLOCK_BEHIND)
		hint = IDGEN_CLOCK_BEHIND_HINT;
	else if (notice->kind == IDGEN_NOTICE_REGISTRY_FAILED)
	{
		sqlerrcode = idgen_embedded_error.sqlerrcode;
		hint = idgen_registry_hint(idgen_keeper_report(&keeper),
								   idgen_embedded_error.hint);
	}
	else if (notice->kind == IDGEN_NOTICE_LEASED && embedded_database != NULL)
	{
		detail =
			"IDs are unique within this server only, and the standbys that succeed it.";
		hint =
			"For IDs that are unique across servers, set \"idgen.registry\".";
	}

	ereport(idgen_notice_is_alert(notice) ? WARNING : LOG,
			sqlerrcode != 0 ? errcode(sqlerrcode) : 0,
			errmsg("idgen: %s", notice->message),
			detail != NULL ? errdetail_internal("%s", detail) : 0,
			hint != NULL ? errhint("%s", hint) : 0);
}

/* Warn once if a failover of this cluster would leave no registry usable. */
static void
warn_of_own_cluster(void)
{
	static bool warned = false;
	bool own_cluster = (uint64) idgen_keeper_report(&keeper)->common_cluster ==
					   GetSystemIdentifier();

	if (own_cluster && !warned)
		ereport(
			WARNING,
			errmsg(
				"idgen: every registry of this server is in its own cluster"),
			errdetail(
				"After a failover, the new primary may have no lease until the registry's quarantine ends. The longer the outage, the longer that takes."),
			errhint(
				"For one primary and its standbys, leave \"idgen.registry\" empty. Otherwise list a second registry, in another cluster."));
	warned = own_cluster;
}

static void
sleep_until_event(const IdgenWait *wait)
{
	WaitEventSet *set = idgen_create_wait_set(wait->socket_count + 2);
	WaitEvent event;

	AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	for (int i = 0; i < wait->socket_count; i++)
	{
		const struct pollfd *socket = &wait->sockets[i];

		AddWaitEventToSet(
			set,
			(socket->events & POLLIN ? WL_SOCKET_READABLE : 0) |
				(socket->events & POLLOUT ? WL_SOCKET_WRITEABLE : 0),
			socket->fd, NULL, NULL);
	}
	WaitEventSetWait(set, wait->timeout_ms, &event, 1,
					 idgen_wait_event("IdgenKeeperMain"));
	FreeWaitEventSet(set);

	ResetLatch(MyLatch);
	atomic_store(&idgen_shared->keeper_awake_at, idgen_monotonic_ms());
	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
}

static void
pause_before_connecting(int timeout_ms)
{
	sleep_until_event(&(IdgenWait){.timeout_ms = timeout_ms});
	if (ShutdownRequestPending)
		proc_exit(1);
}

/*
 * Connect to the embedded registry's database, once this server is a primary.
 *
 * With shared registries we join no database, so that any may be dropped or
 * copied.  A failure to connect is FATAL; lest that fill the log every second,
 * the next worker first waits for a caller or a reload.
 */
static void
connect_to_database(void)
{
	while (idgen_registry_is_embedded() && RecoveryInProgress())
		pause_before_connecting(PROMOTION_POLL_MS);

	if (atomic_exchange(&idgen_shared->keeper_connecting, true) &&
		idgen_registry_is_embedded())
		pause_before_connecting(RECONNECT_PAUSE_MS);

	if (idgen_registry_is_embedded())
		embedded_database =
			MemoryContextStrdup(TopMemoryContext, idgen_database);
	BackgroundWorkerInitializeConnection(embedded_database, NULL, 0);
	atomic_store(&idgen_shared->keeper_connecting, false);
}

/* Has a reload named another database?  Only a new process can join it. */
static bool
connection_outdated(void)
{
	if (embedded_database == NULL)
		return idgen_registry_is_embedded();
	return !idgen_registry_is_embedded() ||
		   strcmp(embedded_database, idgen_database) != 0;
}

static IdgenEventKind
next_event(void)
{
	if (keeper.state.stopping || server_stopping || connection_outdated())
		return IDGEN_EVENT_STOP;
	if (ShutdownRequestPending)
		proc_exit(1);

	idgen_keeper_set_clock_limits(&keeper, idgen_max_clock_wait_ms,
								  idgen_max_clock_lead_ms);
	if (embedded_database == NULL &&
		idgen_keeper_use_list(&keeper, &idgen_registry->list))
		for (int i = 0; i < idgen_registry->list.count; i++)
			ereport(LOG, errmsg("idgen: registry %d of %d is \"%s\"", i + 1,
								idgen_registry->list.count,
								idgen_registry->list.entries[i].name));

	if (atomic_exchange(&idgen_shared->accept_clock_by, 0) >
		idgen_monotonic_ms())
		return IDGEN_EVENT_ACCEPT_CLOCK;
	return IDGEN_EVENT_TICK;
}

/*
 * At exit, leave the lease for the next worker.  No exit can interrupt a step
 * of the lease, so it agrees with the generator here.
 */
static void
hand_over_lease(int code, Datum argument)
{
	idgen_shared->handover = idgen_lease_hand_over(&keeper.state);
	idgen_shared->handover_is_embedded = embedded_database != NULL;
}

/* Go on with the last worker's lease, if its kind of registry is ours. */
static void
take_over_lease(void)
{
	IdgenHandover *handover = &idgen_shared->handover;

	if (idgen_shared->handover_is_embedded != (embedded_database != NULL))
	{
		idgen_generator_close(&idgen_shared->generator, false);
		handover->holding = false;
	}
	idgen_lease_take_over(&keeper.state, handover);
	before_shmem_exit(hand_over_lease, 0);
}

static void
start_keeper(void)
{
	idgen_keeper_init(&keeper, &idgen_shared->generator, log_notice, NULL);
	idgen_keeper_set_clock_limits(&keeper, idgen_max_clock_wait_ms,
								  idgen_max_clock_lead_ms);
	take_over_lease();
	idgen_follow_earlier_ids(&keeper.state);

	if (embedded_database != NULL)
	{
		idgen_embedded_pin_settings();
		idgen_keeper_use_embedded(&keeper, "embedded", idgen_embedded_request);
	}
	else if (idgen_registry->list.count == 0)
	{
		IdgenCause cause = idgen_find_setting_error();

		ereport(WARNING, errmsg("idgen: refusing to make IDs"),
				errdetail_internal("%s", cause.detail),
				errhint("%s", cause.hint));
	}
}

static void
detach_keeper(int code, Datum argument)
{
	atomic_store(&idgen_shared->keeper, NULL);
}

/* As SignalHandlerForShutdownRequest, but noting who sent the signal. */
static void
handle_sigterm(int signal_number, siginfo_t *sender, void *context)
{
	int saved_errno = errno;

	if (sender->si_pid == PostmasterPid)
		server_stopping = true;
	ShutdownRequestPending = true;
	SetLatch(MyLatch);
	errno = saved_errno;
}

void
idgen_keeper_main(Datum argument)
{
	MemoryContext round_context;
	IdgenWait wait;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	sigaction(SIGTERM,
			  &(struct sigaction){.sa_sigaction = handle_sigterm,
								  .sa_flags = SA_SIGINFO | SA_RESTART},
			  NULL);
	BackgroundWorkerUnblockSignals();

	before_shmem_exit(detach_keeper, 0);
	atomic_store(&idgen_shared->keeper_awake_at, idgen_monotonic_ms());
	atomic_store(&idgen_shared->keeper, MyProc);

	connect_to_database();
	start_keeper();

	round_context = AllocSetContextCreate(TopMemoryContext, "idgen keeper",
										  ALLOCSET_SMALL_SIZES);
	for (;;)
	{
		bool running;

		MemoryContextSwitchTo(round_context);
		MemoryContextReset(round_context);

		idgen_watch_for_promotion(&keeper.state);
		running = idgen_keeper_run(&keeper, next_event(), &wait);
		idgen_watch_for_promotion(&keeper.state);
		idgen_note_reach(&keeper.state);
		idgen_publish_report(idgen_keeper_report(&keeper),
							 embedded_database != NULL,
							 idgen_embedded_error.hint);
		warn_of_own_cluster();
		if (!running)
			proc_exit(1);
		sleep_until_event(&wait);
	}
}
