/*
 * accepted_clock.c
 *		Telling each database's consumers that the generator has gone back.
 *
 * The generator is the server's, and remembers that only until a restart.
 * Consumers need a record in their own database; see sql/common/consumers.  It
 * is made by idgen_accept_clock(), and in any other database by the first use
 * of a consumer or of a guard, and so before a row can commit below a position.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "extension/id_time.h"
#include "extension/polling/accepted_clock.h"
#include "extension/polling/as_owner.h"
#include "extension/shared_memory.h"

PG_FUNCTION_INFO_V1(idgen_copy_accepted_clock);

static int64 recorded_ms = 0;

void
idgen_record_accepted_clock(void)
{
	int64 ms = atomic_load(&idgen_shared->generator.rewound_to_ms);
	Oid sequence;

	if (ms == 0 || XactReadOnly)
		return;

	/* Before version 1.3 of the extension, there are no consumers. */
	sequence = get_relname_relid("latest_accepted_position",
								 get_namespace_oid("idgen_internal", true));
	if (OidIsValid(sequence))
		idgen_query_as_owner(
			sequence, "SELECT idgen_internal.note_accepted_clock($1)",
			TIMESTAMPTZOID, TimestampTzGetDatum(idgen_ms_to_timestamp(ms)));
	recorded_ms = ms;
}

void
idgen_record_new_accepted_clock(void)
{
	if (recorded_ms != atomic_load(&idgen_shared->generator.rewound_to_ms))
		idgen_record_accepted_clock();
}

Datum
idgen_copy_accepted_clock(PG_FUNCTION_ARGS)
{
	idgen_require_preload();
	idgen_record_accepted_clock();
	PG_RETURN_VOID();
}
