/*
 * layout.h
 *		The bits of an ID.
 *
 *		bit 63   62 ........ 22   21 .... 17   16 .... 12   11 ...... 0
 *		  0      ms since epoch   datacenter     machine      sequence
 *		                          \------ worker ID -----/
 *
 * Only the border between machine and sequence moves.  Throughout idgen, a
 * wall-clock time in a variable named *_ms counts from the epoch below.
 */
#ifndef IDGEN_LAYOUT_H
#define IDGEN_LAYOUT_H

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

/* Unix time of the epoch in milliseconds; the Makefile holds its default. */
#ifndef IDGEN_EPOCH_MS
#error "IDGEN_EPOCH_MS must be defined"
#endif

#define IDGEN_TIME_SHIFT 22
#define IDGEN_DATACENTER_SHIFT 17
#define IDGEN_DATACENTERS 32
#define IDGEN_MAX_MS ((INT64_C(1) << 41) - 1)

#define IDGEN_MIN_SEQUENCE_BITS 8
#define IDGEN_DEFAULT_SEQUENCE_BITS 12
#define IDGEN_MAX_SEQUENCE_BITS 16

static_assert(IDGEN_EPOCH_MS >= 0 && IDGEN_EPOCH_MS <= INT64_C(4102444800000),
			  "EPOCH_MS must be Unix milliseconds between 1970 and 2100");
static_assert(IDGEN_MAX_MS == INT64_MAX >> IDGEN_TIME_SHIFT,
			  "time fills the bits above the worker ID");
static_assert(IDGEN_DATACENTERS << IDGEN_DATACENTER_SHIFT ==
				  1 << IDGEN_TIME_SHIFT,
			  "the datacenter lies just below the time");
static_assert(IDGEN_MAX_SEQUENCE_BITS < IDGEN_DATACENTER_SHIFT,
			  "the sequence always leaves a machine bit");
static_assert((INT64_C(-1) >> 1) == -1, "right shifts must round down");

static inline int64_t
idgen_min(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static inline int64_t
idgen_max(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

static inline bool
idgen_sequence_bits_valid(int sequence_bits)
{
	return sequence_bits >= IDGEN_MIN_SEQUENCE_BITS &&
		   sequence_bits <= IDGEN_MAX_SEQUENCE_BITS;
}

static inline bool
idgen_ms_in_range(int64_t ms)
{
	return ms >= 0 && ms <= IDGEN_MAX_MS;
}

static inline int
idgen_max_sequence(int sequence_bits)
{
	return (1 << sequence_bits) - 1;
}

static inline int
idgen_max_worker_id(int sequence_bits)
{
	return (1 << (IDGEN_TIME_SHIFT - sequence_bits)) - 1;
}

/* The caller has checked that each field is in range. */
static inline int64_t
idgen_id_compose(int64_t ms, int worker_id, int sequence, int sequence_bits)
{
	return ms << IDGEN_TIME_SHIFT | (int64_t) worker_id << sequence_bits |
		   sequence;
}

/* Monotone over every int64: a negative value falls before the epoch. */
static inline int64_t
idgen_id_ms(int64_t id)
{
	return id >> IDGEN_TIME_SHIFT;
}

static inline int
idgen_id_datacenter(int64_t id)
{
	return (int) (id >> IDGEN_DATACENTER_SHIFT & (IDGEN_DATACENTERS - 1));
}

static inline int
idgen_id_worker_id(int64_t id, int sequence_bits)
{
	return (int) (id >> sequence_bits & idgen_max_worker_id(sequence_bits));
}

static inline int
idgen_id_sequence(int64_t id, int sequence_bits)
{
	return (int) (id & idgen_max_sequence(sequence_bits));
}

/* The lowest value whose time is at or after ms, saturating at both ends. */
static inline int64_t
idgen_id_bound(int64_t ms)
{
	if (ms > IDGEN_MAX_MS)
		return INT64_MAX;
	if (ms < -IDGEN_MAX_MS)
		return INT64_MIN;
	return ms * (INT64_C(1) << IDGEN_TIME_SHIFT);
}

#endif /* IDGEN_LAYOUT_H */
