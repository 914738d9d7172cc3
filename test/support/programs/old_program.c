/*
 * old_program.c
 *		Usage: old_program REGISTRY
 *
 * A program as version 1.0's header compiled it, so with its own declarations.
 * They must never change.
 */
#include <stdint.h>
#include <string.h>

#include "unit/tap.h"

typedef struct Options
{
	size_t size;
	int sequence_bits;
	int max_clock_wait_ms;
	int lease_wait_ms;
	void (*log)(void *argument, int level, const char *message);
	void *log_argument;
} Options;

typedef struct Status
{
	const char *state;
	int worker_id;
	int datacenter;
	int64_t lease_remaining_ms;
	int64_t clock_skew_ms;
	int64_t clock_behind_ms;
	int64_t sequence_waits;
	int64_t clock_waits;
	int64_t clock_refusals;
	int64_t lease_refusals;
	int64_t claims;
	int64_t renewals;
	int64_t registry_failures;
	char registry[160];
	char last_error[1024];
} Status;

extern int idgen_open(const char *registries, const Options *options,
					  void **handle);
extern int idgen_next(void *handle, int64_t *id);
extern int idgen_status(void *handle, Status *status, size_t size);
extern void idgen_close(void *handle);

int
main(int argc, char **argv)
{
	/* The library must neither read nor write what follows each struct. */
	struct
	{
		Options options;
		int64_t after_options;
		Status status;
		int64_t after_status;
	} memory = {{sizeof(Options), 12, 10, 60000, NULL, NULL}, -1, {0}, -1};
	void *handle;
	int64_t id;

	if (!CHECK(argc == 2 && idgen_open(argv[1], &memory.options, &handle) == 0))
		return tap_finish();
	CHECK(idgen_next(handle, &id) == 0);
	CHECK(idgen_status(handle, &memory.status, sizeof(Status)) == 0);
	CHECK(strcmp(memory.status.state, "ready") == 0);
	CHECK(memory.status.worker_id == (id >> 12 & 1023));
	CHECK(memory.after_status == -1);
	idgen_close(handle);
	return tap_finish();
}
