/*
 * worker.c
 *		The background worker that keeps the lease.
 *
 * It always exits with 1, since a worker that exits with 0 is not restarted.
 * Should it die without releasing, the generator runs on to its ceiling, and
 * the next worker replaces that grant with a new one.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/bgworker_internals.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "extension/compat.h"
#include "extension/embedded.h"
#include "extension/refusal.h"
#include "extension/settings.h"
#include "extension/shared.h"
#include "extension/worker.h"
#include "registry/clock.h"
#include "registry/keeper.h"

#define PROMOTION_POLL_MS 200
#define RECONNECT_PAUSE_MS 30000

bool idgen_worker_registered = false;

static IdgenKeeper keeper;

/* Where our embedded registry is, or NULL if the registries are shared. */
static char *embedded_database = NULL;

void
idgen_register_worker(void)
{
	BackgroundWorker worker = {
		.bgw_name = "idgen lease keeper",
		.bgw_type = "idgen lease keeper",
		.bgw_flags =
			BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = 1,
		.bgw_library_name = "idgen",
		.bgw_function_name = "idgen_worker_main",
	};
	const void *newest = BackgroundWorkerList.head.next;

	/* Nothing may be leased or written while pg_upgrade runs the server. */
	if (IsBinaryUpgrade)
		return;

	/* A lack of slots is only logged; the list shows whether we got one. */
	RegisterBackgroundWorker(&worker);
	idgen_worker_registered = BackgroundWorkerList.head.next != newest;
}

static void
log_notice(void *argument, const IdgenNotice *notice)
{
	bool server_scope =
		notice->kind == IDGEN_NOTICE_LEASED && embedded_database != NULL;

	ereport(
		idgen_notice_is_alert(notice) ? WARNING : LOG,
		errmsg("idgen: %s", notice->message),
		server_scope ? errdetail("IDs are unique within this server only.") : 0,
		server_scope
			? errhint(
				  "For IDs that are unique across servers, set \"idgen.registry\".")
			: 0,
		notice->kind == IDGEN_NOTICE_CLOCK_BEHIND ? idgen_errhint_clock_behind()
												  : 0);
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
 * With shared registries we join no database, so that any may be dropped or
 * copied.  A failure to connect is FATAL; lest that fill the log every second,
 * the next worker first waits for a caller or a reload.
 */
static void
connect_worker(void)
{
	while (idgen_registry_is_embedded() && RecoveryInProgress())
		pause_before_connecting(PROMOTION_POLL_MS);

	if (atomic_exchange(&idgen_shared->worker_connecting, true) &&
		idgen_registry_is_embedded())
		pause_before_connecting(RECONNECT_PAUSE_MS);

	if (idgen_registry_is_embedded())
		embedded_database =
			MemoryContextStrdup(TopMemoryContext, idgen_database);
	BackgroundWorkerInitializeConnection(embedded_database, NULL, 0);
	atomic_store(&idgen_shared->worker_connecting, false);
}

/* A process cannot change its database, so some reloads need a new worker. */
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
	if (keeper.lease.stopping || ShutdownRequestPending ||
		connection_outdated())
		return IDGEN_EVENT_STOP;

	keeper.lease.clock_watch.max_wait_ms = idgen_max_clock_wait_ms;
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

static void
start_keeper(void)
{
	idgen_keeper_init(&keeper, &idgen_shared->generator, log_notice, NULL);

	/* The counters and the last error carry on from the previous worker. */
	idgen_read_report(&keeper.lease.report);

	if (embedded_database != NULL)
	{
		idgen_embedded_pin_settings();
		idgen_keeper_use_local(&keeper, "embedded", idgen_embedded_call);
	}
	else if (idgen_registry->error[0] != '\0')
		ereport(
			WARNING,
			errmsg("idgen: refusing to make IDs: %s", idgen_registry->error),
			errhint("Correct \"idgen.registry\" and reload."));
}

static void
withdraw_latch(int code, Datum argument)
{
	atomic_store(&idgen_shared->worker_latch, NULL);
}

void
idgen_worker_main(Datum argument)
{
	MemoryContext round_context;
	IdgenWait wait;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();

	before_shmem_exit(withdraw_latch, 0);
	atomic_store(&idgen_shared->worker_latch, MyLatch);

	connect_worker();
	start_keeper();

	round_context = AllocSetContextCreate(TopMemoryContext, "idgen keeper",
										  ALLOCSET_SMALL_SIZES);
	for (;;)
	{
		bool running;

		MemoryContextSwitchTo(round_context);
		MemoryContextReset(round_context);

		running = idgen_keeper_run(&keeper, next_event(), &wait);
		idgen_publish_report(&keeper.lease.report, embedded_database != NULL);
		if (!running)
			proc_exit(1);
		sleep_until_event(&wait);
	}
}
