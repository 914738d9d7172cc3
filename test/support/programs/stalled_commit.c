/*
 * stalled_commit.c
 *		A module that stalls its session's next commit until a reload.
 *
 * The commit is then visible, but other sessions have not yet been told of its
 * changes to the catalog.
 */
#include "postgres.h"

#include "fmgr.h"
#include "postmaster/interrupt.h"
#include "utils/resowner.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static void
stall(ResourceReleasePhase phase, bool is_commit, bool is_top_level,
	  void *argument)
{
	static bool has_stalled = false;

	if (!is_commit || !is_top_level || has_stalled)
		return;
	has_stalled = true;
	while (!ConfigReloadPending)
		pg_usleep(1000);
}

void
_PG_init(void)
{
	RegisterResourceReleaseCallback(stall, NULL);
}
