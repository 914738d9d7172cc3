/*
 * as_owner.h
 *		Running a query of idgen's own with the rights of a relation's owner.
 */
#ifndef IDGEN_AS_OWNER_H
#define IDGEN_AS_OWNER_H

extern Oid idgen_relation_owner(Oid relation);

/*
 * Run a query that has one parameter and qualifies every name, and return its
 * only value as text, or NULL.
 */
extern char *idgen_query_as_owner(Oid relation, const char *query, Oid type,
								  Datum parameter);

#endif /* IDGEN_AS_OWNER_H */
