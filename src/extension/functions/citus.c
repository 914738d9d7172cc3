/*
 * citus.c
 *		Recognizing a Citus worker, which must not use its embedded registry.
 *
 * Citus evaluates some defaults on its workers, and embedded registries know
 * nothing of each other, so two workers could make the same IDs.  The
 * coordinator may keep its embedded registry, since no other node then does.
 *
 * We read Citus's catalogs and call none of its code.  A server can have a
 * different role in each database, so each session looks for itself.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_namespace.h"
#include "executor/spi.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "extension/functions/citus.h"
#include "extension/functions/refusal.h"
#include "extension/shared_memory.h"

/* How application_name begins in the sessions that Citus opens to shards */
#define INTERNAL_SESSION_PREFIX "citus_internal gpid="

typedef enum CitusRole
{
	ROLE_NONE, /* this database does not have the extension */
	ROLE_COORDINATOR,
	ROLE_WORKER,
	ROLE_NO_METADATA /* a lone node, or a worker with metadata sync off */
} CitusRole;

static uint64 invalidations = 0;

bool
idgen_citus_is_loaded(void)
{
	return GetConfigOption("citus.version", true, false) != NULL;
}

/* Read the integer that a catalog's first row starts with; false if empty. */
static bool
read_first_integer(Oid catalog, int32 *value)
{
	Relation relation = table_open(catalog, AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(relation, InvalidOid, false, NULL, 0, NULL);
	HeapTuple row = systable_getnext(scan);
	bool found = HeapTupleIsValid(row);
	bool is_null;

	if (found)
		*value = DatumGetInt32(
			SPI_getbinval(row, RelationGetDescr(relation), 1, &is_null));
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return found;
}

/* A node is in group 0 until a coordinator sends it the cluster's metadata. */
static CitusRole
read_role(void)
{
	Oid local_group =
		get_relname_relid("pg_dist_local_group", PG_CATALOG_NAMESPACE);
	Oid nodes = get_relname_relid("pg_dist_node", PG_CATALOG_NAMESPACE);
	int32 group_id;
	int32 node_id;

	if (!OidIsValid(local_group) || !OidIsValid(nodes))
		return ROLE_NONE;
	if (read_first_integer(local_group, &group_id) && group_id != 0)
		return ROLE_WORKER;
	return read_first_integer(nodes, &node_id) ? ROLE_COORDINATOR
											   : ROLE_NO_METADATA;
}

static void
count_invalidation(Datum argument, Oid relation)
{
	invalidations++;
}

/*
 * Return the role, reading it again after any relcache invalidation.  Citus
 * sends one with each change to either catalog, as does CREATE EXTENSION, so a
 * session that was open before its node joined a cluster learns of that.
 */
static CitusRole
current_role(void)
{
	static uint64 role_read_at = 0;
	static CitusRole role;

	if (invalidations == 0)
	{
		CacheRegisterRelcacheCallback(count_invalidation, 0);
		invalidations++;
	}
	if (role_read_at != invalidations)
	{
		/* Reading takes locks, and so may process more invalidations. */
		uint64 before = invalidations;

		role = read_role();
		role_read_at = before;
	}
	return role;
}

/*
 * A coordinator that holds shards opens sessions to itself too, but it knows of
 * at least one node.  A node that knows of none is serving another coordinator.
 */
bool
idgen_on_citus_worker(void)
{
	CitusRole role = current_role();

	return role == ROLE_WORKER ||
		   (role == ROLE_NO_METADATA &&
			strncmp(application_name, INTERNAL_SESSION_PREFIX,
					strlen(INTERNAL_SESSION_PREFIX)) == 0);
}

void
idgen_refuse_citus_worker(void)
{
	atomic_fetch_add(&idgen_shared->lease_refusals, 1);
	ereport(
		ERROR, errcode(ERRCODE_IDGEN_NO_LEASE),
		errmsg("cannot make an ID: a Citus worker needs a shared registry"),
		errdetail(IDGEN_CITUS_WORKER_DETAIL),
		errhint(
			"Give every node a shared registry in \"idgen.registry\", as under \"Citus\" in idgen's manual, docs/fleet.md."));
}
