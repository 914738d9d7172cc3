/*
 * layout.c
 *		Properties of the ID's layout, for any number of sequence bits.
 */
#include "core/layout.h"
#include "core/random.h"
#include "unit/tap.h"

#define TRIALS 100000

static uint64_t seed = 1;

/* The ends of a range turn up as often as its inside. */
static int64_t
pick(int64_t high)
{
	int64_t choices[] = {0, 1, high - 1, high};
	int64_t choice = idgen_random_between(&seed, 0, 7);

	return choice < 4 ? choices[choice] : idgen_random_between(&seed, 0, high);
}

static void
fields_survive_and_sort(int bits)
{
	int changed = 0;
	int missorted = 0;
	int64_t previous_id = 0;
	int64_t previous_ms = 0;

	for (int i = 0; i < TRIALS; i++)
	{
		int64_t ms = pick(IDGEN_MAX_MS);
		int worker = (int) pick(idgen_max_worker_id(bits));
		int sequence = (int) pick(idgen_max_sequence(bits));
		int64_t id = idgen_id_compose(ms, worker, sequence, bits);

		changed += id < 0 || idgen_id_ms(id) != ms ||
				   idgen_id_worker_id(id, bits) != worker ||
				   idgen_id_sequence(id, bits) != sequence ||
				   idgen_id_datacenter(id) != worker / (1 << (17 - bits));
		missorted +=
			ms != previous_ms && (ms < previous_ms) != (id < previous_id);
		previous_id = id;
		previous_ms = ms;
	}
	CHECK(changed == 0);
	CHECK(missorted == 0);
	CHECK(idgen_id_compose(IDGEN_MAX_MS, idgen_max_worker_id(bits),
						   idgen_max_sequence(bits), bits) == INT64_MAX);
}

static void
bound_is_the_lowest_id(void)
{
	int wrong = 0;

	for (int i = 0; i < TRIALS; i++)
	{
		int64_t ms = pick(2 * IDGEN_MAX_MS) - IDGEN_MAX_MS;
		int64_t bound = idgen_id_bound(ms);

		wrong += idgen_id_ms(bound) != ms || idgen_id_ms(bound - 1) != ms - 1;
	}
	CHECK(wrong == 0);
	CHECK(idgen_id_bound(IDGEN_MAX_MS + 1) == INT64_MAX);
	CHECK(idgen_id_bound(-IDGEN_MAX_MS - 1) == INT64_MIN);
	CHECK(idgen_id_bound(INT64_MIN) == INT64_MIN);
}

int
main(void)
{
	for (int bits = IDGEN_MIN_SEQUENCE_BITS; bits <= IDGEN_MAX_SEQUENCE_BITS;
		 bits++)
		fields_survive_and_sort(bits);
	bound_is_the_lowest_id();
	return tap_finish();
}
