/*
 * settings.c
 *		The settings of the generator.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "core/generator.h"
#include "extension/settings.h"

char *idgen_database = NULL;
int idgen_sequence_bits = IDGEN_DEFAULT_SEQUENCE_BITS;
int idgen_max_clock_wait_ms = IDGEN_DEFAULT_CLOCK_WAIT_MS;
int idgen_max_clock_lead_ms = IDGEN_DEFAULT_CLOCK_LEAD_MS;
int idgen_lease_wait_ms = IDGEN_DEFAULT_LEASE_WAIT_MS;
bool idgen_require_shared = false;

void
idgen_define_settings(void)
{
	idgen_define_registry_setting();

	DefineCustomBoolVariable(
		"idgen.require_shared",
		"Refuses to make IDs rather than use the embedded registry.",
		"Guards a member of a fleet against an idgen.registry that is missing or misspelled.",
		&idgen_require_shared, false, PGC_SIGHUP, 0, NULL, NULL, NULL);

	DefineCustomStringVariable(
		"idgen.database", "Sets the database that holds the embedded registry.",
		"Not used when idgen.registry is set.", &idgen_database, "postgres",
		PGC_SIGHUP, GUC_IS_NAME, NULL, NULL, NULL);

	DefineCustomIntVariable(
		"idgen.sequence_bits",
		"Sets how many bits of an ID count within a millisecond.",
		"Each further bit doubles the highest rate and halves the number of worker IDs.",
		&idgen_sequence_bits, IDGEN_DEFAULT_SEQUENCE_BITS,
		IDGEN_MIN_SEQUENCE_BITS, IDGEN_MAX_SEQUENCE_BITS, PGC_POSTMASTER, 0,
		NULL, NULL, NULL);

	DefineCustomIntVariable(
		"idgen.max_clock_wait",
		"Sets how far beyond the lead the clock may be behind for a call to wait.",
		"If it is further behind, the call fails at once.",
		&idgen_max_clock_wait_ms, IDGEN_DEFAULT_CLOCK_WAIT_MS, 0,
		IDGEN_MAX_CLOCK_WAIT_MS, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);

	DefineCustomIntVariable(
		"idgen.max_clock_lead",
		"Sets how far IDs may run ahead of a clock that has stepped back.",
		"0 makes calls fail until the clock catches up.",
		&idgen_max_clock_lead_ms, IDGEN_DEFAULT_CLOCK_LEAD_MS, 0,
		IDGEN_MAX_CLOCK_LEAD_MS, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);

	DefineCustomIntVariable(
		"idgen.lease_wait",
		"Sets how long a call waits when there is no lease.",
		"0 makes it fail at once.", &idgen_lease_wait_ms,
		IDGEN_DEFAULT_LEASE_WAIT_MS, 0, IDGEN_MAX_LEASE_WAIT_MS, PGC_USERSET,
		GUC_UNIT_MS, NULL, NULL, NULL);
}
