/*
 * generator.c
 *		Changes of lease, and the slow paths of a draw.
 */
#include "core/generator.h"

#include "core/random.h"

#define CLOSED INT64_MIN

/* A caller that slept through a full millisecond may wake this much later. */
#define BUSY_GAP_MS 2

static int64_t
word_ms(int64_t word)
{
	return idgen_id_ms(word & ~CLOSED);
}

void
idgen_generator_init(IdgenGenerator *generator, int sequence_bits)
{
	*generator = (IdgenGenerator){
		.word = CLOSED,
		.ceiling_ms = -1,
		.sequence_bits = sequence_bits,
		.lagged_last_ms = -1,
	};
}

/*
 * Stop all draws, and return a millisecond that no ID so far exceeds.  When
 * another lease is about to follow, the ceiling stays, which tells callers to
 * wait rather than look for a lease.
 */
int64_t
idgen_generator_close(IdgenGenerator *generator, bool reopening)
{
	int64_t word = atomic_fetch_or(&generator->word, CLOSED);

	if (!reopening)
		atomic_store(&generator->ceiling_ms, -1);
	return word_ms(word);
}

/*
 * Switch to the lease (worker_id, floor_ms, ceiling_ms].
 *
 * The new word has the highest sequence, so the next ID falls in a later
 * millisecond: above the floor, and above the last ID whichever worker ID is
 * the greater.  It also lies a millisecond past the old word.  Otherwise a
 * change from worker A to B and back could restore the very word that a
 * stalled draw had loaded, and let it swap with B's ceiling in hand.
 */
void
idgen_generator_open(IdgenGenerator *generator, int worker_id, int64_t floor_ms,
					 int64_t ceiling_ms)
{
	int bits = generator->sequence_bits;
	int64_t start_ms = idgen_generator_close(generator, true) + 1;
	int64_t word;

	if (start_ms < floor_ms)
		start_ms = floor_ms;
	if (start_ms > IDGEN_MAX_MS)
	{
		idgen_generator_close(generator, false);
		return;
	}

	word =
		idgen_id_compose(start_ms, worker_id, idgen_max_sequence(bits), bits);
	idgen_generator_extend(generator, ceiling_ms);
	atomic_store(&generator->opened_word, word);
	atomic_store(&generator->word, word);
}

/* Set the ceiling, clamped so that a draw need not test the ID's range. */
void
idgen_generator_extend(IdgenGenerator *generator, int64_t ceiling_ms)
{
	atomic_store(&generator->ceiling_ms,
				 ceiling_ms < IDGEN_MAX_MS ? ceiling_ms : IDGEN_MAX_MS);
}

/*
 * Take last_ms for the time of a closed generator's last ID.  Lowering it gives
 * up order; uniqueness rests on the next lease's floor alone.
 */
void
idgen_generator_set_last_ms(IdgenGenerator *generator, int64_t last_ms)
{
	atomic_store(&generator->word, idgen_id_bound(last_ms) | CLOSED);
}

int64_t
idgen_generator_last_ms(const IdgenGenerator *generator)
{
	return word_ms(atomic_load(&generator->word));
}

/*
 * Return the first ID of a millisecond after the word's.
 *
 * Its sequence number is random, so that id % n is even, and generators that
 * share no registry seldom meet.  Only the lower half is skipped, and nothing
 * after a millisecond that reached the upper half, so the peak rate holds.
 */
int64_t
idgen_generator_first_in(const IdgenGenerator *generator, int64_t word,
						 IdgenWallTime time)
{
	int bits = generator->sequence_bits;
	int lower_half = idgen_max_sequence(bits - 1);
	int64_t first =
		idgen_id_compose(time.ms, idgen_id_worker_id(word, bits), 0, bits);
	uint64_t random =
		atomic_load(&generator->seed) + (uint64_t) first + (uint64_t) time.ns;

	if (idgen_id_sequence(word, bits) > lower_half &&
		time.ms - word_ms(word) <= BUSY_GAP_MS &&
		word != atomic_load(&generator->opened_word))
		return first;
	return first | (int64_t) (idgen_random_next(&random) & lower_half);
}

/*
 * Move the generator a whole lead ahead of the clock, or to its ceiling if that
 * comes first.  Return false if it has no lease for the present time.
 *
 * This is a draw whose ID is thrown away, so any caller may do it.
 */
bool
idgen_generator_take_lead(IdgenGenerator *generator, IdgenWallTime now)
{
	int64_t lead_ms = now.ms + atomic_load(&generator->max_lead_ms);
	int64_t word = atomic_load(&generator->word);

	for (;;)
	{
		int64_t ceiling_ms = atomic_load(&generator->ceiling_ms);
		IdgenWallTime time = {lead_ms < ceiling_ms ? lead_ms : ceiling_ms,
							  now.ns};

		if (word < 0 || now.ms > ceiling_ms)
			return false;
		if (word_ms(word) >= time.ms ||
			atomic_compare_exchange_weak(
				&generator->word, &word,
				idgen_generator_first_in(generator, word, time)))
			return true;
	}
}

/* Has the word's millisecond no sequence number left? */
static bool
is_full(const IdgenGenerator *generator, int64_t word)
{
	return (~word & idgen_max_sequence(generator->sequence_bits)) == 0;
}

/*
 * Is the clock further behind the word than a call waits for?  A word just
 * opened is full, and a millisecond ahead even of a sound clock.
 */
static bool
beyond_wait(const IdgenGenerator *generator, int64_t word, int64_t now_ms,
			int max_wait_ms)
{
	return word_ms(word) - now_ms > max_wait_ms + is_full(generator, word);
}

static void
note_lag(IdgenGenerator *generator, int64_t word, int64_t now_ms)
{
	atomic_store(&generator->lagged_behind_ms, word_ms(word) - now_ms);
	atomic_store(&generator->lagged_last_ms, word_ms(word));
}

/*
 * Return the ID after the word, if the clock is behind it and max_lead_ms lets
 * IDs go on; otherwise -1.
 *
 * A full millisecond is left only when the clock is too far behind to wait for.
 * Otherwise load alone would push IDs ahead of a sound clock.
 */
int64_t
idgen_generator_next_ahead(IdgenGenerator *generator, int64_t word,
						   int64_t ceiling_ms, IdgenWallTime now,
						   int max_wait_ms)
{
	bool full = is_full(generator, word);
	IdgenWallTime next = {word_ms(word) + full, now.ns};

	if (word < 0 || now.ms < 0 || now.ms >= word_ms(word) ||
		next.ms > ceiling_ms ||
		next.ms - now.ms > atomic_load(&generator->max_lead_ms))
		return -1;

	if (beyond_wait(generator, word, now.ms, max_wait_ms))
		note_lag(generator, word, now.ms);
	else if (full)
		return -1;

	return full ? idgen_generator_first_in(generator, word, next) : word + 1;
}

/* Say what a draw would find.  One that needs a short sleep is ready. */
static IdgenDrawStatus
classify(const IdgenGenerator *generator, int64_t word, int64_t ceiling_ms,
		 int64_t now_ms, int max_wait_ms)
{
	int max_lead_ms = atomic_load(&generator->max_lead_ms);

	if (!idgen_ms_in_range(now_ms))
		return IDGEN_DRAW_OUT_OF_RANGE;
	if (beyond_wait(generator, word, now_ms, max_lead_ms + max_wait_ms))
		return IDGEN_DRAW_CLOCK_BEHIND;
	if (now_ms > ceiling_ms ||
		(beyond_wait(generator, word, now_ms, max_wait_ms) &&
		 word_ms(word) + is_full(generator, word) > ceiling_ms))
		return IDGEN_DRAW_NO_LEASE;
	return IDGEN_DRAW_READY;
}

/* The slow half of idgen_generator_draw: say why it made no ID. */
IdgenDrawStatus
idgen_generator_decline(IdgenGenerator *generator, int64_t word,
						int64_t ceiling_ms, IdgenWallTime now, int max_wait_ms,
						IdgenDraw *draw)
{
	IdgenDrawStatus status =
		classify(generator, word, ceiling_ms, now.ms, max_wait_ms);

	draw->clock_ms = now.ms;
	draw->behind_ms = word_ms(word) - now.ms;

	if (status == IDGEN_DRAW_CLOCK_BEHIND)
	{
		atomic_fetch_add(&generator->clock_refusals, 1);
		note_lag(generator, word, now.ms);
	}
	if (status != IDGEN_DRAW_READY)
		return status;

	/* A millisecond at a time, so that a mended clock is seen at once. */
	draw->wait_ns = IDGEN_NS_PER_MS - now.ns;
	atomic_fetch_add(draw->behind_ms > 0 ? &generator->clock_waits
										 : &generator->sequence_waits,
					 1);
	return IDGEN_DRAW_WAIT;
}

IdgenGeneratorView
idgen_generator_view(const IdgenGenerator *generator, IdgenClock clock,
					 int max_wait_ms)
{
	int64_t word = atomic_load(&generator->word);
	int64_t ceiling_ms = atomic_load(&generator->ceiling_ms);
	int64_t now_ms = clock().ms;
	bool leased = word >= 0 && now_ms <= ceiling_ms;

	return (IdgenGeneratorView){
		.status = classify(generator, word, ceiling_ms, now_ms, max_wait_ms),
		.behind_ms = word_ms(word) > now_ms ? word_ms(word) - now_ms : 0,
		.leased = leased,
		.worker_id =
			leased ? idgen_id_worker_id(word, generator->sequence_bits) : -1,
		.datacenter = leased ? idgen_id_datacenter(word) : -1,
		.remaining_ms = leased ? ceiling_ms - now_ms : 0,
	};
}

/* Return the state as users see it, in SQL and over HTTP. */
const char *
idgen_state_name(IdgenDrawStatus status)
{
	static const char *const names[] = {
		[IDGEN_DRAW_READY] = "ready",
		[IDGEN_DRAW_WAIT] = "ready",
		[IDGEN_DRAW_NO_LEASE] = "no_lease",
		[IDGEN_DRAW_CLOCK_BEHIND] = "clock_behind",
		[IDGEN_DRAW_OUT_OF_RANGE] = "clock_out_of_range",
	};

	return names[status];
}
