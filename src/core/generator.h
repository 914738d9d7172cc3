/*
 * generator.h
 *		The lock-free generator.
 *
 * Any number of threads or processes draw; one keeper opens, extends and
 * closes.  The struct holds no pointer, so it can live in shared memory.
 */
#ifndef IDGEN_GENERATOR_H
#define IDGEN_GENERATOR_H

#include <stdalign.h>
#include <stdatomic.h>

#include "core/layout.h"

#define IDGEN_CACHE_LINE 128
#define IDGEN_NS_PER_MS 1000000

/* Defaults and limits of a caller's patience, alike for every front end. */
#define IDGEN_DEFAULT_CLOCK_WAIT_MS 10
#define IDGEN_MAX_CLOCK_WAIT_MS 10000
#define IDGEN_DEFAULT_CLOCK_LEAD_MS 5000
#define IDGEN_MAX_CLOCK_LEAD_MS 3600000
#define IDGEN_DEFAULT_LEASE_WAIT_MS 5000
#define IDGEN_MAX_LEASE_WAIT_MS 3600000
#define IDGEN_MAX_BATCH 1000000

static_assert(ATOMIC_LLONG_LOCK_FREE == 2,
			  "atomics shared between processes must be lock-free");

/* A reading of the wall clock. */
typedef struct IdgenWallTime
{
	int64_t ms;
	int32_t ns; /* into that millisecond */
} IdgenWallTime;

typedef IdgenWallTime (*IdgenClock)(void);

typedef struct IdgenGenerator
{
	/* The last ID, whole; the sign bit means closed. */
	alignas(IDGEN_CACHE_LINE) _Atomic int64_t word;

	alignas(IDGEN_CACHE_LINE) _Atomic int64_t ceiling_ms;
	int sequence_bits;

	/* How far an ID's time may be ahead of a clock that has stepped back */
	_Atomic int max_lead_ms;

	/* For choosing where a millisecond's sequence starts */
	_Atomic uint64_t seed;
	_Atomic int64_t opened_word;

	/* Where the last accepted clock set the word back to, or 0 */
	_Atomic int64_t rewound_to_ms;

	/* The rest is written only by draws that leave the fast path. */
	alignas(IDGEN_CACHE_LINE) _Atomic int64_t sequence_waits;
	_Atomic int64_t clock_waits;
	_Atomic int64_t clock_refusals;

	/* When a draw last found the clock behind, for a keeper that looks later */
	_Atomic int64_t lagged_last_ms;
	_Atomic int64_t lagged_behind_ms;
} IdgenGenerator;

typedef enum IdgenDrawStatus
{
	IDGEN_DRAW_READY,
	IDGEN_DRAW_WAIT, /* sleep for wait_ns and draw again */
	IDGEN_DRAW_NO_LEASE,
	IDGEN_DRAW_CLOCK_BEHIND,
	IDGEN_DRAW_OUT_OF_RANGE
} IdgenDrawStatus;

typedef struct IdgenDraw
{
	/* READY: the IDs first to first + count - 1 are the caller's */
	int64_t first;
	int count;

	/* any other status */
	int64_t clock_ms;
	int64_t behind_ms;
	int64_t wait_ns;
} IdgenDraw;

/* What a draw would find, for status displays. */
typedef struct IdgenGeneratorView
{
	IdgenDrawStatus status; /* never WAIT */
	int64_t behind_ms;
	bool leased; /* open, and the ceiling is not yet passed */
	int worker_id;
	int datacenter;
	int64_t remaining_ms;
} IdgenGeneratorView;

extern void idgen_generator_init(IdgenGenerator *generator, int sequence_bits);
extern void idgen_generator_open(IdgenGenerator *generator, int worker_id,
								 int64_t floor_ms, int64_t ceiling_ms);
extern void idgen_generator_extend(IdgenGenerator *generator,
								   int64_t ceiling_ms);
extern int64_t idgen_generator_close(IdgenGenerator *generator, bool reopening);
extern void idgen_generator_set_last_ms(IdgenGenerator *generator,
										int64_t last_ms);
extern bool idgen_generator_take_lead(IdgenGenerator *generator,
									  IdgenWallTime now);
extern int64_t idgen_generator_last_ms(const IdgenGenerator *generator);
extern IdgenGeneratorView idgen_generator_view(const IdgenGenerator *generator,
											   IdgenClock clock,
											   int max_wait_ms);
extern const char *idgen_state_name(IdgenDrawStatus status);
extern int64_t idgen_generator_first_in(const IdgenGenerator *generator,
										int64_t word, IdgenWallTime time);
extern int64_t idgen_generator_next_ahead(IdgenGenerator *generator,
										  int64_t word, int64_t ceiling_ms,
										  IdgenWallTime now, int max_wait_ms);
extern IdgenDrawStatus idgen_generator_decline(IdgenGenerator *generator,
											   int64_t word, int64_t ceiling_ms,
											   IdgenWallTime now,
											   int max_wait_ms,
											   IdgenDraw *draw);

/*
 * Take between 1 and "wanted" consecutive IDs, all in one millisecond.
 *
 * A swap that succeeds proves that there was no draw and no change of lease
 * since the word was loaded, so the ceiling loaded after it belongs to the
 * word's worker ID.  That is because the word does not return to an earlier
 * value. Draws and changes of lease raise it.  Accepting a clock lowers it, but
 * into a new lease, at a time that its worker ID has not used.
 *
 * The clock is read last.  Were it read first, others could draw later IDs
 * while we are preempted, and that would look like a step back.
 */
static inline IdgenDrawStatus
idgen_generator_draw(IdgenGenerator *generator, IdgenClock clock, int wanted,
					 int max_wait_ms, IdgenDraw *draw)
{
	const int64_t max_sequence = idgen_max_sequence(generator->sequence_bits);
	int64_t word = atomic_load(&generator->word);

	for (;;)
	{
		int64_t ceiling_ms = atomic_load(&generator->ceiling_ms);
		IdgenWallTime now = clock();
		int64_t first;
		uint32_t more; /* unsigned, so it folds to 0 when one ID is wanted */

		if (__builtin_expect(word < 0 || now.ms > ceiling_ms ||
								 now.ms < idgen_id_ms(word) ||
								 (now.ms == idgen_id_ms(word) &&
								  (~word & max_sequence) == 0),
							 false))
		{
			first = idgen_generator_next_ahead(generator, word, ceiling_ms, now,
											   max_wait_ms);
			if (first < 0)
				return idgen_generator_decline(generator, word, ceiling_ms, now,
											   max_wait_ms, draw);
		}
		else if (now.ms == idgen_id_ms(word))
			first = word + 1;
		else
			first = idgen_generator_first_in(generator, word, now);

		more = (uint32_t) (~first & max_sequence);
		if (more > (uint32_t) wanted - 1)
			more = wanted - 1;

		if (atomic_compare_exchange_weak(&generator->word, &word, first + more))
		{
			draw->first = first;
			draw->count = (int) more + 1;
			return IDGEN_DRAW_READY;
		}
	}
}

#endif /* IDGEN_GENERATOR_H */
