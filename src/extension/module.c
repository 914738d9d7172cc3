/*
 * module.c
 *		What happens when the library is loaded.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "extension/compat.h"
#include "extension/settings.h"
#include "extension/shared_memory.h"
#include "extension/keeper/background_worker.h"
#include "extension/planner/hooks.h"
#include "extension/polling/in_flight.h"

IDGEN_MODULE_MAGIC;

void
_PG_init(void)
{
	idgen_hook_planner();

	/* Decoding needs none of the rest, and making IDs says what is missing. */
	if (!process_shared_preload_libraries_in_progress)
		return;

	idgen_define_settings();
	MarkGUCPrefixReserved("idgen");
	idgen_request_shared();
	idgen_track_transactions();
	idgen_register_keeper();
}
