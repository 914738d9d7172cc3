/*
 * api.c
 *		Usage: api REGISTRY UNREACHABLE_REGISTRY [fork]
 *
 * Tests libidgen through its header alone.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "lib/idgen.h"
#include "support/compare_ids.h"
#include "unit/tap.h"

#define DRAWERS 4
#define IDS_EACH 50000

static const char *registry;
static idgen *shared_handle;
static int64_t (*ids)[IDS_EACH]; /* a row for each drawer, and one more */
static _Atomic int alerts;

static void
count_alerts(void *counter, idgen_level level, const char *message)
{
	if (level == IDGEN_LEVEL_ALERT &&
		strstr(message, "could not lease") != NULL)
		++*(_Atomic int *) counter;
}

static bool
failed_with(idgen_result result, idgen_result expected, const char *words)
{
	return result == expected && strstr(idgen_error_message(), words) != NULL;
}

/* Half singly, half as a batch. */
static bool
draw_row(idgen *handle, int64_t *row)
{
	bool good = true;

	for (int i = 0; i < IDS_EACH / 2; i++)
		good = good && idgen_next(handle, &row[i]) == IDGEN_OK;
	good = good && idgen_next_batch(handle, row + IDS_EACH / 2, IDS_EACH / 2) ==
					   IDGEN_OK;
	for (int i = 1; i < IDS_EACH; i++)
		good = good && row[i] > row[i - 1];
	return good;
}

/* Leaves the rows sorted as one. */
static int
count_duplicates(int rows)
{
	int64_t *all = (int64_t *) ids;
	int count = rows * IDS_EACH;
	int duplicates = 0;

	qsort(all, count, sizeof(*all), compare_ids);
	for (int i = 1; i < count; i++)
		duplicates += all[i] == all[i - 1];
	return duplicates;
}

static void
rejects_bad_arguments(void)
{
	idgen_options options = IDGEN_OPTIONS_INIT;
	const idgen_result bad = IDGEN_ERROR_ARGUMENT;
	idgen *handle = shared_handle;
	idgen_status_report status;
	idgen_id_parts parts;
	int64_t id;

	CHECK(failed_with(idgen_open(" ", NULL, &handle), bad, "empty") &&
		  handle == NULL);
	CHECK(failed_with(idgen_open("host=a; b", NULL, &handle), bad, "entry 2"));
	CHECK(failed_with(idgen_open(NULL, NULL, &handle), bad, "NULL"));
	CHECK(failed_with(idgen_open(registry, &(idgen_options){0}, &handle), bad,
					  "IDGEN_OPTIONS_INIT"));
	options.size = offsetof(idgen_options, max_clock_lead_ms);
	CHECK(failed_with(idgen_open(registry, &options, &handle), bad,
					  "IDGEN_OPTIONS_INIT"));
	options.size = sizeof(options) + sizeof(int64_t);
	CHECK(failed_with(idgen_open(registry, &options, &handle), bad,
					  "IDGEN_OPTIONS_INIT"));
	options.size = sizeof(options);
	options.sequence_bits = 17;
	CHECK(failed_with(idgen_open(registry, &options, &handle), bad, "8 to 16"));

	CHECK(idgen_next(NULL, &id) == bad &&
		  idgen_next(shared_handle, NULL) == bad);
	CHECK(failed_with(idgen_next_batch(shared_handle, &id, 1000001), bad,
					  "at most"));
	CHECK(idgen_next_batch(shared_handle, NULL, 0) == IDGEN_OK);
	CHECK(
		failed_with(idgen_status(shared_handle, &status,
								 offsetof(idgen_status_report, clock_lead_ms)),
					bad, "must be its size"));
	CHECK(idgen_parts(1, 7, &parts) == bad);
	idgen_close(NULL);
}

static void
decodes_its_own_ids(void)
{
	idgen_status_report status;
	idgen_id_parts parts;
	int64_t id = 0;

	CHECK(idgen_next(shared_handle, &id) == IDGEN_OK);
	CHECK(llabs(idgen_timestamp(id) / 1000 - time(NULL)) < 600);
	CHECK(idgen_status(shared_handle, &status, sizeof(status)) == IDGEN_OK);
	CHECK(strcmp(status.state, "ready") == 0 && status.lease_remaining_ms > 0);
	CHECK(idgen_parts(id, 12, &parts) == IDGEN_OK);
	CHECK(parts.worker_id == status.worker_id && parts.datacenter == 1 &&
		  parts.unix_ms == idgen_timestamp(id));
}

static void
says_why_it_has_no_lease(const char *unreachable)
{
	idgen_options options = IDGEN_OPTIONS_INIT;
	idgen *handle;
	int64_t id;

	options.lease_wait_ms = 50;
	options.log = count_alerts;
	options.log_argument = &alerts;
	CHECK(idgen_open(unreachable, &options, &handle) == IDGEN_OK);
	while (idgen_next(handle, &id) == IDGEN_ERROR_NO_LEASE &&
		   strstr(idgen_error_message(), "yet") != NULL)
		continue;
	CHECK(failed_with(idgen_next(handle, &id), IDGEN_ERROR_NO_LEASE, "failed"));
	idgen_close(handle);
	CHECK(alerts == 1);

	/* Waiting would not help, so it does not. */
	options.lease_wait_ms = 3600000;
	options.sequence_bits = 10;
	CHECK(idgen_open(registry, &options, &handle) == IDGEN_OK);
	CHECK(failed_with(idgen_next(handle, &id), IDGEN_ERROR_NO_LEASE,
					  "10 sequence bits"));
	idgen_close(handle);
}

static void *
draw_in_thread(void *row)
{
	return draw_row(shared_handle, row) ? row : NULL;
}

static void
serves_many_threads(void)
{
	pthread_t threads[DRAWERS];
	void *result;

	for (int i = 0; i < DRAWERS; i++)
		pthread_create(&threads[i], NULL, draw_in_thread, ids[i]);
	for (int i = 0; i < DRAWERS; i++)
		CHECK(pthread_join(threads[i], &result) == 0 && result != NULL);
	CHECK(count_duplicates(DRAWERS) == 0);
}

static bool
live_as_child(int64_t *row)
{
	idgen_status_report status;
	idgen *own = NULL;
	bool good = failed_with(idgen_next(shared_handle, row), IDGEN_ERROR_FORKED,
							"fork") &&
				idgen_status(shared_handle, &status, sizeof(status)) ==
					IDGEN_ERROR_FORKED;

	idgen_close(shared_handle);
	good = good && idgen_open(registry, NULL, &own) == IDGEN_OK &&
		   draw_row(own, row);
	idgen_close(own);
	return good;
}

static void
survives_four_children(void)
{
	idgen_status_report before;
	idgen_status_report after;
	int status;

	fflush(stdout);
	for (int i = 0; i < DRAWERS; i++)
		if (fork() == 0)
			exit(live_as_child(ids[i]) ? 0 : 1);
	CHECK(draw_row(shared_handle, ids[DRAWERS]));
	for (int i = 0; i < DRAWERS; i++)
		CHECK(wait(&status) > 0 && status == 0);
	CHECK(count_duplicates(DRAWERS + 1) == 0);

	/* Had a child ended the lease or its session, this renewal would fail. */
	idgen_status(shared_handle, &before, sizeof(before));
	do
	{
		usleep(10000);
		idgen_status(shared_handle, &after, sizeof(after));
	} while (after.renewals == before.renewals &&
			 after.claims == before.claims);
	CHECK(after.claims == 1 && after.registry_failures == 0);
}

static void *
draw_until_error(void *handle)
{
	int64_t id;
	idgen_result result;

	do
		result = idgen_next(handle, &id);
	while (result == IDGEN_OK);
	return result == IDGEN_ERROR_CLOSED ? handle : NULL;
}

/* Other threads are making IDs, or waiting for a lease that will not come. */
static void
shuts_down_while_in_use(const char *registries)
{
	idgen_options options = IDGEN_OPTIONS_INIT;
	idgen *handle;
	pthread_t threads[DRAWERS];
	idgen_status_report status;

	options.lease_wait_ms = 3600000;
	options.shutdown_at_exit = 1;
	if (!CHECK(idgen_open(registries, &options, &handle) == IDGEN_OK))
		return;
	for (int i = 0; i < DRAWERS; i++)
		pthread_create(&threads[i], NULL, draw_until_error, handle);
	do
	{
		usleep(10000);
		idgen_status(handle, &status, sizeof(status));
	} while (status.claims + status.registry_failures == 0);

	idgen_shutdown(handle);
	idgen_shutdown(handle);
	for (int i = 0; i < DRAWERS; i++)
	{
		void *saw_closed;

		CHECK(pthread_join(threads[i], &saw_closed) == 0 && saw_closed);
	}
	idgen_close(handle);
}

int
main(int argc, char **argv)
{
	alarm(120);
	ids = mmap(NULL, (DRAWERS + 1) * sizeof(*ids), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	registry = argv[1];
	if (!CHECK(argc >= 3 &&
			   idgen_open(registry, NULL, &shared_handle) == IDGEN_OK))
		return tap_finish();

	decodes_its_own_ids();
	rejects_bad_arguments();
	says_why_it_has_no_lease(argv[2]);
	serves_many_threads();
	shuts_down_while_in_use(registry);
	shuts_down_while_in_use(argv[2]);
	if (argc > 3)
		survives_four_children();

	idgen_shutdown_all();
	CHECK(idgen_next(shared_handle, ids[0]) == IDGEN_ERROR_CLOSED);
	idgen_close(shared_handle);
	return tap_finish();
}
