/*
 * copies.c
 *		Usage: copies REGISTRIES
 *
 * Obtains a lease, and then forks, as restoring a snapshot of a machine twice
 * would.  Each copy prints its log, and a line for each confirmed renewal,
 * until it is killed.  libidgen itself would notice the fork, so this goes
 * beneath it.
 */
#include <stdio.h>
#include <unistd.h>

#include "client/keeper.h"

static IdgenGenerator generator;
static IdgenKeeper keeper;
static IdgenRegistryList list;
static const char *name = "before";

static void
print_notice(void *argument, const IdgenNotice *notice)
{
	printf("%s: %s\n", name, notice->message);
}

static void
run_until_renewed(void)
{
	int64_t renewals = keeper.state.report.renewals;
	IdgenWait wait;

	while (idgen_keeper_run(&keeper, IDGEN_EVENT_TICK, &wait) &&
		   keeper.state.report.renewals == renewals)
		poll(wait.sockets, wait.socket_count, wait.timeout_ms);
	printf("%s: renewed worker ID %d\n", name, keeper.state.lease.worker_id);
}

int
main(int argc, char **argv)
{
	char error[IDGEN_DETAIL_SIZE];

	if (argc != 2 || !idgen_list_parse(&list, argv[1], error, sizeof(error)))
		return 2;
	setvbuf(stdout, NULL, _IOLBF, 0);
	idgen_generator_init(&generator, IDGEN_DEFAULT_SEQUENCE_BITS);
	idgen_keeper_init(&keeper, &generator, print_notice, NULL);
	idgen_keeper_use_list(&keeper, &list);
	run_until_renewed();

	/* No connection survives a snapshot. */
	idgen_session_close(&keeper.sessions[0]);
	name = fork() == 0 ? "first" : "second";
	for (;;)
		run_until_renewed();
}
