/*
 * module.c
 *		A server module that uses libidgen, as a procedural language might.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"

#include "lib/idgen.h"

PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(library_id);

/* Calls each function whose name the extension has too; returns the last ID. */
Datum
library_id(PG_FUNCTION_ARGS)
{
	idgen *handle;
	idgen_id_parts parts;
	int64_t id;
	bool good = idgen_open(text_to_cstring(PG_GETARG_TEXT_PP(0)), NULL,
						   &handle) == IDGEN_OK &&
				idgen_next(handle, &id) == IDGEN_OK &&
				idgen_next_batch(handle, &id, 1) == IDGEN_OK &&
				idgen_parts(id, 12, &parts) == IDGEN_OK &&
				idgen_timestamp(id) == parts.unix_ms;

	idgen_close(handle);
	if (!good)
		elog(ERROR, "libidgen failed: %s", idgen_error_message());
	PG_RETURN_INT64(id);
}
