/*
 * registry_list.h
 *		A list of registries: libpq connection strings separated by ";".
 */
#ifndef IDGEN_REGISTRY_LIST_H
#define IDGEN_REGISTRY_LIST_H

#include <libpq-fe.h>
#include <stddef.h>

#include "core/protocol.h"

#define IDGEN_CONNINFO_SIZE 1024
#define IDGEN_MAX_HOSTS 16

typedef struct IdgenListEntry
{
	char conninfo[IDGEN_CONNINFO_SIZE]; /* may hold secrets */
	char name[IDGEN_NAME_SIZE];			/* never does */
	bool has_secret;
	int host_count;
	int connect_timeout_s; /* 0 if not given */
} IdgenListEntry;

typedef struct IdgenHost
{
	char name[IDGEN_CONNINFO_SIZE];
	char address[IDGEN_CONNINFO_SIZE];
	char port[IDGEN_CONNINFO_SIZE];
} IdgenHost;

typedef struct IdgenRegistryList
{
	int count;
	IdgenListEntry entries[IDGEN_MAX_REGISTRIES];
} IdgenRegistryList;

/* Blank text is an empty list.  The error never quotes the text. */
extern bool idgen_list_parse(IdgenRegistryList *list, const char *text,
							 char *error, size_t error_size);

/* One of the hosts of an entry's options; what they do not give is empty. */
extern void idgen_list_host(const PQconninfoOption *options, int position,
							IdgenHost *host);

#endif /* IDGEN_REGISTRY_LIST_H */
