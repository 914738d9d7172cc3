/*
 * settings.h
 *		The settings of the generator.
 */
#ifndef IDGEN_SETTINGS_H
#define IDGEN_SETTINGS_H

#include "client/registry_list.h"

/* idgen.registry, parsed.  It has an error only if it was bad at start. */
typedef struct IdgenRegistrySetting
{
	IdgenRegistryList list;
	char error[IDGEN_DETAIL_SIZE];
} IdgenRegistrySetting;

extern const IdgenRegistrySetting *idgen_registry;
extern char *idgen_database;
extern int idgen_sequence_bits;
extern int idgen_max_clock_wait_ms;
extern int idgen_max_clock_lead_ms;
extern int idgen_lease_wait_ms;
extern bool idgen_require_shared;

static inline bool
idgen_registry_is_embedded(void)
{
	return idgen_registry->list.count == 0 &&
		   idgen_registry->error[0] == '\0' && !idgen_require_shared;
}

extern void idgen_define_settings(void);
extern void idgen_define_registry_setting(void);

#endif /* IDGEN_SETTINGS_H */
