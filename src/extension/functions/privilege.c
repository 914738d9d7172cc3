/*
 * privilege.c
 *		The check on functions that are for operators alone.
 *
 * A trusted extension puts a superuser's functions into a user's schema.  There
 * GRANT ... ON ALL FUNCTIONS fails if the user has no privilege at all on one
 *of them.  So PUBLIC keeps EXECUTE, and such a function does not count it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "extension/functions/privilege.h"

/* Whether the user owns a function, or has EXECUTE other than through PUBLIC */
static bool
has_grant(HeapTuple function)
{
	Oid user = GetUserId();
	bool is_null;
	Datum datum;
	const Acl *acl;

	if (has_privs_of_role(user, ((Form_pg_proc) GETSTRUCT(function))->proowner))
		return true;

	datum = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_proacl, &is_null);
	if (is_null)
		return false;

	acl = DatumGetAclP(datum);
	for (int i = 0; i < ACL_NUM(acl); i++)
	{
		const AclItem *item = &ACL_DAT(acl)[i];

		if (item->ai_grantee != ACL_ID_PUBLIC &&
			(ACLITEM_GET_PRIVS(*item) & ACL_EXECUTE) != 0 &&
			has_privs_of_role(user, item->ai_grantee))
			return true;
	}
	return false;
}

/* Refuse the call unless the function was granted to one of the user's roles.
 */
void
idgen_require_grant(FunctionCallInfo fcinfo)
{
	Oid oid = fcinfo->flinfo->fn_oid;
	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(oid));
	bool granted;

	if (!HeapTupleIsValid(function))
		elog(ERROR, "cache lookup failed for function %u", oid);
	granted = has_grant(function);
	ReleaseSysCache(function);

	if (!granted)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(oid));
}
