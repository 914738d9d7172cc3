/*
 * short_id.h
 *		The 53-bit IDs of the extension idgen53.
 *
 *		bit 52 ........ 12   11 ..... 7   6 ....... 0
 *		  ms since epoch      worker ID     sequence
 *
 * A short ID stands for one 64-bit ID: one in datacenter 0 whose lowest five
 * bits are zero.  It is that ID without those ten bits.  So distinct IDs give
 * distinct short IDs, in the same order, and one generator serves both kinds.
 * A caller takes 32 consecutive IDs, of which one has a short form.
 *
 * With no datacenter to spare, the last of every 128 short IDs is left to
 * idgen_backfill_id().  That costs each worker ID little, whatever the sequence
 * bits.  sql/layout.txt has these constants for SQL.
 */
#ifndef IDGEN_SHORT_ID_H
#define IDGEN_SHORT_ID_H

#include "core/layout.h"

#define IDGEN_SHORT_DROPPED_BITS 5
#define IDGEN_SHORT_STEP (1 << IDGEN_SHORT_DROPPED_BITS)
#define IDGEN_SHORT_TIME_SHIFT                                                 \
	(IDGEN_DATACENTER_SHIFT - IDGEN_SHORT_DROPPED_BITS)
#define IDGEN_SHORT_BACKFILL_MASK 127
#define IDGEN_SHORT_MAX_ID ((INT64_C(1) << 53) - 1)

static_assert((IDGEN_MAX_MS + 1) << IDGEN_SHORT_TIME_SHIFT ==
				  IDGEN_SHORT_MAX_ID + 1,
			  "time fills the bits above the worker ID");
static_assert(IDGEN_MIN_SEQUENCE_BITS > IDGEN_SHORT_DROPPED_BITS + 1,
			  "a short ID keeps its worker ID, and backfill takes none whole");

/* The short IDs from "next" up to, but not including, "end". */
typedef struct IdgenShortIds
{
	int64_t next;
	int64_t end;
} IdgenShortIds;

/* Can a generator with this datacenter number make short IDs? */
static inline bool
idgen_short_datacenter_fits(int datacenter)
{
	return datacenter == 0;
}

/* The lowest short ID that stands for this ID, not negative, or a higher one.
 */
static inline int64_t
idgen_short_first_from(int64_t id)
{
	int64_t below_time = idgen_min(id & ((1 << IDGEN_TIME_SHIFT) - 1),
								   1 << IDGEN_DATACENTER_SHIFT);

	return (idgen_id_ms(id) << IDGEN_SHORT_TIME_SHIFT) +
		   ((below_time + IDGEN_SHORT_STEP - 1) >> IDGEN_SHORT_DROPPED_BITS);
}

/* The short IDs that a draw's IDs give, which outside datacenter 0 are none. */
static inline IdgenShortIds
idgen_short_ids_of(int64_t first, int count)
{
	return (IdgenShortIds){idgen_short_first_from(first),
						   idgen_short_first_from(first + count)};
}

/* Take the next short ID that is not left to backfill, if there is one. */
static inline bool
idgen_short_take(IdgenShortIds *ids, int64_t *id)
{
	ids->next += (~ids->next & IDGEN_SHORT_BACKFILL_MASK) == 0;
	*id = ids->next++;
	return *id < ids->end;
}

#endif /* IDGEN_SHORT_ID_H */
