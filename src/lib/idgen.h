/*
 * idgen.h
 *		64-bit, time-ordered, fleet-wide unique IDs.
 *
 * A handle leases a worker ID from a registry, and a thread of its own keeps
 * the lease; making an ID touches only memory and the clock.  Any number of
 * threads may use one handle, until one of them closes it.
 *
 * A handle does not cross fork().  In the child, every call on it fails with
 * IDGEN_ERROR_FORKED, and idgen_close() leaves the parent's lease alone; the
 * child calls idgen_open() for a lease of its own.
 *
 * The library never exits, prints, or installs a signal handler.
 */
#ifndef IDGEN_H
#define IDGEN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define IDGEN_API extern "C" __attribute__((visibility("default")))
#else
#define IDGEN_API extern __attribute__((visibility("default")))
#endif

/* Limits of the arguments */
#define IDGEN_MIN_SEQUENCE_BITS 8
#define IDGEN_MAX_SEQUENCE_BITS 16
#define IDGEN_MAX_CLOCK_LEAD_MS 3600000
#define IDGEN_MAX_BATCH 1000000
#define IDGEN_MIN_KEY_SIZE 16

/* The 13 characters of a public form, and a terminator */
#define IDGEN_TEXT_SIZE 14

typedef struct idgen idgen;

typedef enum idgen_result
{
	IDGEN_OK = 0,
	IDGEN_ERROR_NO_LEASE = 1,	  /* temporary; SQLSTATE ID001 */
	IDGEN_ERROR_CLOCK_BEHIND = 2, /* temporary; SQLSTATE ID002 */
	IDGEN_ERROR_TIME_RANGE = 3,	  /* the clock is wrong; ID003 */
	IDGEN_ERROR_ARGUMENT = 4,
	IDGEN_ERROR_FORKED = 5,
	IDGEN_ERROR_SYSTEM = 6,
	IDGEN_ERROR_CLOSED = 7 /* after idgen_shutdown() */
} idgen_result;

typedef enum idgen_level
{
	IDGEN_LEVEL_INFO = 0,
	IDGEN_LEVEL_ALERT = 1
} idgen_level;

/*
 * Receives a log message.  It runs on the handle's thread, so it must return
 * quickly, and must not close the handle.
 */
typedef void (*idgen_log_function)(void *argument, idgen_level level,
								   const char *message);

/* Start from IDGEN_OPTIONS_INIT.  idgen_open() refuses any other "size". */
typedef struct idgen_options
{
	size_t size;
	int sequence_bits;	   /* 8 to 16; must be the registry's */
	int max_clock_wait_ms; /* a call waits this long beyond the lead */
	int lease_wait_ms;	   /* how long a call waits when there is no lease */
	idgen_log_function log;
	void *log_argument;
	int64_t max_clock_lead_ms; /* IDs go on through a step back of this size */
	int64_t shutdown_at_exit;  /* if not 0, exit() calls idgen_shutdown() */
} idgen_options;

#define IDGEN_OPTIONS_INIT                                                     \
	{                                                                          \
		sizeof(idgen_options), 12, 10, 5000, NULL, NULL, 5000, 0               \
	}

typedef struct idgen_id_parts
{
	int64_t unix_ms;
	int datacenter;
	int worker_id; /* the datacenter's bits included */
	int sequence;
} idgen_id_parts;

typedef struct idgen_status_report
{
	const char *state; /* ready, no_lease, clock_behind or clock_out_of_range */
	int worker_id;	   /* -1 without a lease, as is the next */
	int datacenter;
	int64_t lease_remaining_ms;
	int64_t clock_skew_ms; /* this clock minus the registry's */
	int64_t clock_behind_ms;
	int64_t sequence_waits;
	int64_t clock_waits;
	int64_t clock_refusals;
	int64_t lease_refusals;
	int64_t claims;
	int64_t renewals;
	int64_t registry_failures;
	char registry[160];	   /* empty without a lease */
	char last_error[1024]; /* the latest error from a registry, or empty */
	int64_t clock_lead_ms; /* how far IDs are running ahead of the clock */
} idgen_status_report;

/*
 * Opens a handle.  "registries" is libpq connection strings separated by ";",
 * the nearest first.  "options" may be NULL.  It returns at once; the first
 * call for an ID waits for the lease.
 */
IDGEN_API idgen_result idgen_open(const char *registries,
								  const idgen_options *options, idgen **handle);

/*
 * Releases the lease, waiting a second at most, and frees the handle.  NULL is
 * ignored.
 */
IDGEN_API void idgen_close(idgen *handle);

/*
 * Releases the lease as idgen_close() does, but does not free the handle, so
 * other threads may be using it.  Their calls for IDs then fail with
 * IDGEN_ERROR_CLOSED.  It may be called more than once.
 */
IDGEN_API void idgen_shutdown(idgen *handle);

/* Calls idgen_shutdown() on every open handle; not from a signal handler. */
IDGEN_API void idgen_shutdown_all(void);

/* Makes one ID. */
IDGEN_API idgen_result idgen_next(idgen *handle, int64_t *id);

/* Makes up to 1,000,000 ascending IDs.  After an error, use none of them. */
IDGEN_API idgen_result idgen_next_batch(idgen *handle, int64_t *ids,
										size_t count);

/* Reports the state, the lease and the counters.  "size" is sizeof(*status). */
IDGEN_API idgen_result idgen_status(idgen *handle, idgen_status_report *status,
									size_t size);

/* Returns the time at which an ID was made, in Unix milliseconds. */
IDGEN_API int64_t idgen_timestamp(int64_t id);

/* Decodes all the fields of an ID. */
IDGEN_API idgen_result idgen_parts(int64_t id, int sequence_bits,
								   idgen_id_parts *parts);

/*
 * The public forms, which need no handle.  Every int64_t has both.  The text
 * form sorts like the ID, unless that is negative.  Reading takes "length"
 * bytes, in either case, with any hyphens, and with white space around them.
 * Other text is IDGEN_ERROR_ARGUMENT, as is a key shorter than
 * IDGEN_MIN_KEY_SIZE bytes.
 */
IDGEN_API idgen_result idgen_to_text(int64_t id, char text[IDGEN_TEXT_SIZE]);

IDGEN_API idgen_result idgen_from_text(const char *text, size_t length,
									   int64_t *id);

/* Writes the hidden form, which shows neither time nor order. */
IDGEN_API idgen_result idgen_hide(int64_t id, const void *key, size_t key_size,
								  char text[IDGEN_TEXT_SIZE]);

/*
 * Reads the hidden form.  A wrong key or a made-up text is not an error: it
 * gives some other number.
 */
IDGEN_API idgen_result idgen_reveal(const char *text, size_t length,
									const void *key, size_t key_size,
									int64_t *id);

/* Describes this thread's latest error, until its next one. */
IDGEN_API const char *idgen_error_message(void);

/* Returns the library's version, as "MAJOR.MINOR.PATCH". */
IDGEN_API const char *idgen_version(void);

#endif /* IDGEN_H */
